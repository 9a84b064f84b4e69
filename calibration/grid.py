"""Run a statistic's simulation in each cell of the grid, and judge its rates against their bounds."""

import pkgutil
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import product

import numpy as np
from scipy.stats import binom, t

from calibration import statistics
from calibration.tables import DISTRIBUTIONS, METHODS, SHAPES, Cell
from pcaflow.errors import PcaflowError
from pcaflow.numerics.threads import limit_blas_threads

# A cell fails if a rate that is exactly at its bound would give such a result with at most this probability.
SIGNIFICANCE_LEVEL = 0.01
CELLS = [Cell(*values) for values in product(METHODS, SHAPES, DISTRIBUTIONS)]


@dataclass(frozen=True)
class Metric:
    """A rate in [0, 1]. Without a bound it is only reported, as power is."""

    name: str
    maximum: float | None = None
    minimum: float | None = None

    def is_met(self, values: Sequence[float]) -> bool:
        """Return whether the mean of `values`, one per table, is within its bound up to simulation error."""
        if self.maximum is not None:
            return _is_at_most(np.array(values, float), self.maximum)
        return self.minimum is None or _is_at_most(1 - np.array(values, float), 1 - self.minimum)


@dataclass(frozen=True)
class Statistic:
    title: str
    metrics: Sequence[Metric]
    # Simulates one replicate, and returns each metric's value by name. It omits a metric whose statistic is absent.
    simulate: Callable[[Cell, np.random.Generator], Mapping[str, float]]
    get_replicate_count: Callable[[Cell], int]
    quick_cells: Sequence[Cell]  # the subset that the test suite runs
    quick_replicate_count: int = 10
    get_skip_reason: Callable[[Cell], str | None] = lambda _: None


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    replicate_count: int = 0
    values: Mapping[str, list[float]] = field(default_factory=dict)  # by metric, one per table that has it
    failed_metrics: Sequence[str] = ()
    errors: Sequence[str] = ()  # of the tables that the pipeline rejected
    skip_reason: str | None = None


def load_statistics() -> dict[str, Statistic]:
    names = [module.name for module in pkgutil.iter_modules(statistics.__path__)]
    return {name: import_module(f"{statistics.__name__}.{name}").STATISTIC for name in names}


def run_cell(statistic: Statistic, cell: Cell, replicate_count: int | None = None, seed: int = 0) -> CellResult:
    """Simulate `cell`. A replicate's data depend only on `seed`, the cell and the replicate's index."""
    if reason := cell.get_skip_reason() or statistic.get_skip_reason(cell):
        return CellResult(cell, skip_reason=reason)
    replicate_count = replicate_count or statistic.get_replicate_count(cell)
    values, errors = defaultdict(list), []
    with limit_blas_threads():
        for index in range(replicate_count):
            rng = np.random.default_rng([seed, zlib.crc32(str(cell).encode()), index])
            try:
                for name, value in statistic.simulate(cell, rng).items():
                    values[name].append(float(value))
            except PcaflowError as error:
                errors.append(str(error))
    failed = [metric.name for metric in statistic.metrics if not metric.is_met(values.get(metric.name, []))]
    return CellResult(cell, replicate_count, dict(values), failed, errors)


def _is_at_most(values: np.ndarray, bound: float) -> bool:
    """Apply a one-sided test: binomial for outcomes of 0 or 1, and Student's t for a rate per table."""
    if not len(values) or values.mean() <= bound:
        return True
    if np.isin(values, (0, 1)).all():
        return bool(binom.sf(values.sum() - 1, len(values), bound) > SIGNIFICANCE_LEVEL)
    if len(values) == 1:
        return False
    margin = t.isf(SIGNIFICANCE_LEVEL, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return bool(values.mean() - margin <= bound)
