"""Populations with a planted number of factors, for each preprocessing method, shape and distribution."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import ndtri
from scipy.stats import nbinom, norm

from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.in_memory.decomposition import RawData
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.settings.analysis import Settings, validate_settings

SHAPES = {"tall": (300, 12), "small": (30, 10), "wide": (40, 120)}
DISTRIBUTIONS = ("gaussian", "lognormal", "zero_inflated")
# The settings of each method. Those of `top` and `categories` depend on the shape.
METHODS: dict[str, dict[str, Any]] = {
    "none": {},
    "log": {"transform": "log1p"},
    "rank": {"transform": "rank"},
    "clr": {"transform": "clr"},
    "snv": {"transform": "snv"},
    "savgol": {"savgol": {"window": 5, "degree": 2}},
    "top": {},
    "vst": {"transform": "vst"},
    "missing_mean": {"missing": "mean"},
    "missing_model": {"missing": "model"},
    "nondetects_half": {"nondetects": "half"},
    "nondetects_model": {"nondetects": "model"},
    "robust": {"robust": True},
    "mca": {},
    "famd": {},
}
GAUSSIAN_MEAN = 10.0  # in standard deviations, so that every value has a logarithm
ZERO_FRACTION, MISSING_FRACTION, CENSORED_FRACTION = 0.5, 0.2, 0.3
TOP_SCALE_RANGE = (0.25, 4.0)
LEVEL_BOUNDARIES = ndtri([0.3, 0.7])


@dataclass(frozen=True)
class Cell:
    method: str
    shape: str
    distribution: str

    def __str__(self) -> str:
        return f"{self.method}-{self.shape}-{self.distribution}"

    def get_skip_reason(self) -> str | None:
        """Return why the method does not apply to such tables, or None if it does."""
        if self.method == "clr" and self.distribution == "zero_inflated":
            return "zero has no log-ratio"
        if self.method.startswith("nondetects") and self.distribution == "zero_inflated":
            return "a zero is not a censored value"
        if self.method == "mca" and self.distribution != "gaussian":
            return "categories have no numeric distribution"
        if self.method == "vst" and self.distribution != "lognormal":
            return "vst requires overdispersed counts"
        return None


@dataclass(frozen=True)
class Population:
    """Rows whose latent Gaussian columns follow a factor model. Without factors, the columns are independent.

    Column j loads on factor j mod `factor_count`, with alternating signs so that row centering keeps the factors.
    """

    cell: Cell
    factor_count: int = 0
    communalities: tuple[float, ...] = (0.85, 0.7, 0.6)  # of the columns of each factor

    @property
    def row_count(self) -> int:
        return SHAPES[self.cell.shape][0]

    @property
    def column_count(self) -> int:
        return SHAPES[self.cell.shape][1]

    @property
    def numeric_count(self) -> int:
        return {"mca": 0, "famd": self.column_count // 2}.get(self.cell.method, self.column_count)

    @cached_property
    def loadings(self) -> Array:
        """The latent loadings, of shape (column_count, factor_count)."""
        loadings = np.zeros((self.column_count, self.factor_count))
        for factor_index in range(self.factor_count):
            column = loadings[factor_index :: self.factor_count, factor_index]
            column[:] = np.sqrt(self.communalities[factor_index]) * (-1) ** np.arange(len(column))
        return loadings

    def build_settings(self, **overrides: Any) -> Settings:
        values = dict(METHODS[self.cell.method])
        if self.cell.method == "top":
            values["top"] = 3 * self.column_count // 4
        values["categories"] = [f"c{index + 1}" for index in range(self.column_count - self.numeric_count)]
        return validate_settings(**values | overrides)

    def draw_latent(self, rng: np.random.Generator, row_count: int | None = None) -> Array:
        """Return standard normal columns with the planted correlations. Change them to plant an outlier."""
        row_count = row_count or self.row_count
        noise = rng.standard_normal((row_count, self.column_count)) * np.sqrt(1 - (self.loadings**2).sum(axis=1))
        return rng.standard_normal((row_count, self.factor_count)) @ self.loadings.T + noise

    def convert_latent(self, latent: Array, rng: np.random.Generator) -> RowBatch:
        """Return the raw rows for `latent`, with the cell's distribution, categories, censoring and missing values."""
        values, censoring = self._apply_distribution(latent[:, : self.numeric_count]), None
        categories = {
            f"c{index + 1}": pa.array(["low", "middle", "high"]).take(np.digitize(column, LEVEL_BOUNDARIES))
            for index, column in enumerate(latent[:, self.numeric_count :].T)
        }
        if self.cell.method == "top":
            values *= self._compute_graded_scales()
        if self.cell.method.startswith("missing"):
            values[rng.random(values.shape) < MISSING_FRACTION] = np.nan
        if self.cell.method.startswith("nondetects"):
            limit = self._apply_distribution(np.array([ndtri(CENSORED_FRACTION)]))
            values, censoring = np.maximum(values, limit), -(values < limit).astype(np.int8)
        return RowBatch(values, None, censoring, categories)

    def draw_rows(self, rng: np.random.Generator, row_count: int | None = None) -> RowBatch:
        return self.convert_latent(self.draw_latent(rng, row_count), rng)

    def wrap_rows(self, rows: RowBatch) -> RawData:
        """Return `rows` as the input of `fit_model`."""
        return RawData.from_rows(rows, [f"x{index + 1}" for index in range(self.numeric_count)])

    def _compute_graded_scales(self) -> Array:
        """Return closely spaced scales, the lowest for every fourth column.

        With equal variances, the columns that `top` selects from the population, and so the truth, are undefined.
        """
        ranks = np.argsort(np.argsort(np.arange(self.column_count) % 4, kind="stable"))
        return np.geomspace(*TOP_SCALE_RANGE, self.column_count)[ranks]

    def _apply_distribution(self, latent: Array) -> Array:
        if self.cell.method == "vst":
            means = np.geomspace(20, 2000, latent.shape[1])
            sizes = 1 / (0.1 + 2 / means)
            return nbinom.ppf(norm.cdf(np.clip(latent, -7, 7)), sizes, sizes / (sizes + means))
        if self.cell.distribution == "gaussian":
            return latent + GAUSSIAN_MEAN
        if self.cell.distribution == "lognormal":
            return np.exp(latent)
        return np.where(latent > ndtri(ZERO_FRACTION), np.exp(latent), 0.0)
