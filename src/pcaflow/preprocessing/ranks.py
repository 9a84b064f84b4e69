"""Replace values by their average ranks, which gives a PCA of Spearman's correlations."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pcaflow.errors import format_count, format_list
from pcaflow.numerics.arrays import Array
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.preprocessing.transformer import Transformer, format_sampling_notes
from pcaflow.settings.steps import PreprocessorSettings


@dataclass(frozen=True)
class EmpiricalDistribution:
    """A weighted empirical distribution. Fields are base64 of little-endian float64: JSON numbers load too slowly."""

    values: str  # unique and ascending
    tied_indices: Annotated[str, Field(alias="tied")]  # the indices in `values` whose total weight is not 1
    tied_weights: Annotated[str, Field(alias="weights")]  # the total weights at those indices

    @staticmethod
    def from_column(column: Array, weights: Array | None) -> EmpiricalDistribution:
        is_observed = ~np.isnan(column)
        if weights is None:
            values, counts = np.unique(column[is_observed] + 0.0, return_counts=True)
            total_weights = counts.astype(np.float64)
        else:
            values, inverse_indices = np.unique(column[is_observed] + 0.0, return_inverse=True)
            total_weights = np.bincount(inverse_indices, weights[is_observed])
        tied_indices = np.flatnonzero(total_weights != 1)
        return EmpiricalDistribution(
            *(
                b64encode(array.astype("<f8").tobytes()).decode()
                for array in (values, tied_indices, total_weights[tied_indices])
            )
        )

    @cached_property
    def _cdf_table(self) -> tuple[Array, Array]:
        """The values, ending with infinity, and the fraction of the weight below each, ending with 1."""
        values, tied_indices, tied_weights = (
            np.frombuffer(b64decode(encoded), "<f8") for encoded in (self.values, self.tied_indices, self.tied_weights)
        )
        total_weights = np.ones(len(values))
        total_weights[tied_indices.astype(np.int64)] = tied_weights
        cumulative = np.append(0, total_weights.cumsum())
        return np.append(values, np.inf), cumulative / (cumulative[-1] or 1)

    def compute_mid_cdf(self, column: Array) -> Array:
        """Return the fraction of the weight below each value of `column`, plus half of the fraction tied with it."""
        values, cumulative = self._cdf_table
        order = np.argsort(column)  # searchsorted is several times faster on sorted input
        indices = np.empty(len(column), dtype=np.int64)
        indices[order] = np.searchsorted(values[:-1], column[order])
        midpoints = (cumulative[indices] + cumulative[indices + (values[indices] == column)]) / 2
        return np.where(np.isnan(column), np.nan, midpoints)

    def compute_quantiles(self, probabilities: Array) -> Array:
        values, cumulative = self._cdf_table
        return np.where(np.isnan(probabilities), np.nan, values[np.searchsorted(cumulative[1:-1], probabilities)])


@dataclass(frozen=True)
class RankTransformer(Transformer):
    name = "rank"
    is_columnwise = True

    distributions: dict[str, EmpiricalDistribution]
    row_count: Annotated[int, Field(alias="rows")]  # ranks range from 1 to this, even in a column with missing values
    sample_size: Annotated[int | None, Field(alias="sampled")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        column_indices = {
            name: index for index, name in enumerate(stream.names) if settings.get_column_transform(name) == "rank"
        }
        if not column_indices:
            return None
        sample = stream.load_sample(settings.seed)
        distributions = {
            name: EmpiricalDistribution.from_column(sample.values[:, index], sample.weights)
            for name, index in column_indices.items()
        }
        return cls(distributions, stream.row_count, stream.get_sample_size(sample))

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        values = batch.values.copy(order="F")
        for index, distribution in self._iter_ranked_columns(names):
            values[:, index] = distribution.compute_mid_cdf(values[:, index]) * self.row_count + 0.5
        return replace(batch, values=values)

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array:
        values = values.copy(order="F")
        for index, distribution in self._iter_ranked_columns(names):
            values[:, index] = distribution.compute_quantiles((values[:, index] - 0.5) / self.row_count)
        return values

    def format_notes(self) -> list[str]:
        names = list(self.distributions)
        message = (
            f"Every value in {format_count(len(names), 'column')} was replaced "
            f"by its average rank: {format_list(names, 5)}."
        )
        return [message, *format_sampling_notes("The empirical distributions of the ranks were", self.sample_size)]

    def _iter_ranked_columns(self, names: Sequence[str]) -> Iterator[tuple[int, EmpiricalDistribution]]:
        return ((index, self.distributions[name]) for index, name in enumerate(names) if name in self.distributions)
