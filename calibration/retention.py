"""The simulation that parallel analysis and cross-validation share."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow.compute as pc

from calibration.grid import Metric, Statistic
from calibration.tables import Cell, Population
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics.model_selection import count_significant_components

PLANTED_COUNT = 2
METRICS = [
    Metric("any component in noise", maximum=0.1),
    Metric("more than the 2 planted", maximum=0.1),
    Metric("exactly the 2 planted", minimum=0.8),
]


class BlockPopulation(Population):
    """Each factor spans 40% of the columns with one sign, and the rest are noise. Planted categories are binary.

    Opposite signs or a third level would give a skewed or categorical table further true components.
    """

    @cached_property
    def loadings(self) -> Array:
        # A row transform removes what most columns share, so its factors span a third each.
        fraction = 1 / 3 if self.cell.method in ("clr", "snv", "vst") else 0.4
        block_indices = np.arange(self.column_count) // round(fraction * self.column_count)
        return np.sqrt(0.85) * np.equal.outer(block_indices, np.arange(self.factor_count))

    def convert_latent(self, latent: Array, rng: np.random.Generator) -> RowBatch:
        rows = super().convert_latent(latent, rng)
        if not self.factor_count:
            return rows
        binary = {name: pc.replace_substring(column, "middle", "low") for name, column in rows.categories.items()}
        return replace(rows, categories=binary)


def simulate_rule(rule: str, cell: Cell, rng: np.random.Generator) -> dict[str, float]:
    """Apply `components: rule` to one table of noise and one with planted factors, with the fewest permutations."""

    def count_components(factor_count: int) -> int:
        population = BlockPopulation(cell, factor_count)
        settings = population.build_settings(components=rule, permutations=20, seed=int(rng.integers(2**31)))
        data = population.wrap_rows(population.draw_rows(rng))
        result = fit_model(data, settings, verify=False, compute_limits=False, thread_count=1)
        assert result.evidence is not None
        return count_significant_components(result.evidence, result.fit.spectrum.eigenvalues)

    noise_count, planted_count = count_components(0), count_components(PLANTED_COUNT)
    outcomes = noise_count > 0, planted_count > PLANTED_COUNT, planted_count == PLANTED_COUNT
    return {metric.name: outcome for metric, outcome in zip(METRICS, outcomes, strict=True)}


def get_replicate_count(cell: Cell) -> int:
    """The methods that are slow to fit get fewer tables."""
    if cell.method in ("missing_model", "nondetects_model", "robust", "vst"):
        return 4 if cell.shape == "wide" else 8
    return 20


def build_rule_statistic(title: str, rule: str) -> Statistic:
    """Return the statistic that counts false and planted components under `components: rule`."""
    return Statistic(
        title,
        METRICS,
        partial(simulate_rule, rule),
        get_replicate_count,
        quick_cells=[
            Cell("none", "small", "gaussian"),
            Cell("clr", "tall", "lognormal"),
            Cell("savgol", "tall", "gaussian"),
            Cell("mca", "tall", "gaussian"),
            Cell("missing_model", "tall", "gaussian"),
        ],
        quick_replicate_count=4,
    )
