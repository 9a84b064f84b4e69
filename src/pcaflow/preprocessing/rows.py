"""The row batches that pass through a preprocessor, and the stream of batches that a transformer is fitted to."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices, Mask, compute_block_row_count
from pcaflow.numerics.scaling import check_value_range

CensoringDirection = NDArray[np.int8]  # −1 for `<x`, +1 for `>x`, 0 if not censored
WarningCallback = Callable[[str], None]

# A transformer that needs its rows in memory gets the full table within either limit, and otherwise a sample.
MAX_UNSAMPLED_ELEMENTS, MAX_UNSAMPLED_ROWS = 10_000_000, 10_000
SAMPLE_ELEMENT_COUNT = 4_000_000


class InputBatch(Protocol):
    """Rows before preprocessing: a missing value is NaN, and a censored value is its limit."""

    @property
    def values(self) -> Array: ...
    @property
    def weights(self) -> Array | None: ...
    @property
    def censoring_direction(self) -> CensoringDirection | None: ...
    @property
    def categories(self) -> Mapping[str, pa.Array]: ...
    @property
    def row_numbers(self) -> Indices | None: ...
    @property
    def value_labels(self) -> Mapping[str, Mapping[str, str]]: ...


@dataclass(frozen=True)
class RowBatch:
    """A batch of rows at any stage of preprocessing."""

    values: Array  # (row_count, column_count)
    weights: Array | None = None
    censoring_direction: CensoringDirection | None = None
    categories: Mapping[str, pa.Array] = field(default_factory=dict)
    row_numbers: Indices | None = None  # for error messages; by default 1, 2, …
    file: str = ""
    inlier_mask: Mask | None = None  # the rows that the PCA is fitted to; by default all
    warn: WarningCallback | None = (
        None  # if set, a row that can be scored only approximately is a warning, not an error
    )
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of the file, by column and code

    @staticmethod
    def from_input(batch: InputBatch, file: str = "", warn: WarningCallback | None = None) -> RowBatch:
        return RowBatch(
            batch.values,
            batch.weights,
            batch.censoring_direction,
            batch.categories,
            batch.row_numbers,
            file,
            warn=warn,
            value_labels=batch.value_labels,
        )

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def fit_mask(self) -> Mask:
        return np.ones(len(self.values), dtype=bool) if self.inlier_mask is None else self.inlier_mask

    def make_error(self, index: int, column: str | None, message: str) -> PcaflowError:
        """Return an error with `message`, prefixed by the file, the number of row `index`, and `column`."""
        row_label = f"row {index + 1 if self.row_numbers is None else self.row_numbers[index]}"
        location = f"{self.file or 'The data'}, {row_label}" + ("" if column is None else f", column {column!r}")
        return PcaflowError(f"{location}: {message}")

    def warn_or_raise(self, index: int, column: str, message: str, fallback_message: str) -> None:
        """Raise an error with `message`, or if `warn` is set, pass it `message` and `fallback_message`."""
        error = self.make_error(index, column, message)
        if self.warn is None:
            raise error
        self.warn(f"{error} {fallback_message}")

    def reject_invalid(
        self, invalid_mask: Mask, names: Sequence[str], format_message: Callable[[str, float], str]
    ) -> None:
        """Raise an error for the first True in `invalid_mask`, if any, with `format_message(column name, value)`."""
        if invalid_mask.any():
            row_index, column_index = divmod(int(invalid_mask.argmax()), invalid_mask.shape[1])
            message = format_message(names[column_index], float(self.values[row_index, column_index]))
            raise self.make_error(row_index, names[column_index], message)


@dataclass(frozen=True)
class BatchStream:
    """A re-iterable sequence of row batches, with the column names and counts of the whole table."""

    iter_batches: Callable[[], Iterable[RowBatch]]  # yields the same rows on every call
    names: list[str]
    row_count: int
    categories: list[str] = field(default_factory=list)
    missing_counts: Mapping[str, int] = field(default_factory=dict)  # by column
    censored_counts: Mapping[str, int] = field(default_factory=dict)
    indicator_variables: Mapping[str, str] = field(default_factory=dict)  # indicator column → source variable
    supplementary: BatchStream | None = None  # the supplementary variables of the same rows

    @staticmethod
    def from_batch(batch: RowBatch, names: Sequence[str]) -> BatchStream:
        """Return a stream over the in-memory `batch`, whose numeric columns are `names`."""
        row_count, batch_size = len(batch.values), compute_block_row_count(len(names))
        row_numbers = np.arange(1, row_count + 1) if batch.row_numbers is None else batch.row_numbers

        def iter_batches() -> Iterator[RowBatch]:
            for row_slice in (slice(start, start + batch_size) for start in range(0, row_count, batch_size)):
                yield RowBatch(
                    batch.values[row_slice],
                    None if batch.weights is None else batch.weights[row_slice],
                    None if batch.censoring_direction is None else batch.censoring_direction[row_slice],
                    {name: column[row_slice] for name, column in batch.categories.items()},
                    row_numbers[row_slice],
                    batch.file,
                    value_labels=batch.value_labels,
                )

        missing_counts = count_by_column(names, np.isnan(batch.values))
        missing_counts |= {name: column.null_count for name, column in batch.categories.items() if column.null_count}
        censored_counts = (
            {} if batch.censoring_direction is None else count_by_column(names, batch.censoring_direction != 0)
        )
        return BatchStream(
            iter_batches, list(names), row_count, list(batch.categories), missing_counts, censored_counts
        )

    def map_batches(self, function: Callable[[RowBatch], RowBatch]) -> BatchStream:
        return replace(self, iter_batches=lambda: map(function, self.iter_batches()))

    def load_sample(self, seed: int) -> RowBatch:
        """Return the numeric columns of all rows or, above the size limits, of a sample drawn with `seed`."""
        column_count = len(self.names)
        row_indices = np.arange(self.row_count) if self._fits_in_memory() else self._sample_row_indices(seed)
        values, weights = np.empty((len(row_indices), column_count)), np.ones(len(row_indices))
        direction = np.zeros(values.shape, dtype=np.int8)
        row_offset, has_weights = 0, False
        for batch in self.iter_batches():
            start, stop = np.searchsorted(row_indices, [row_offset, row_offset + len(batch.values)])
            batch_indices = row_indices[start:stop] - row_offset
            row_offset += len(batch.values)
            values[start:stop] = batch.values[batch_indices]
            if batch.weights is not None:
                weights[start:stop], has_weights = batch.weights[batch_indices], True
            if batch.censoring_direction is not None:
                direction[start:stop] = batch.censoring_direction[batch_indices]
        return RowBatch(values, weights if has_weights else None, direction if direction.any() else None)

    def load_range_checked_sample(self, seed: int) -> RowBatch:
        """Return `load_sample(seed)`, after checking that products of its values neither overflow nor underflow."""
        sample = self.load_sample(seed)
        check_value_range(np.fmin.reduce(sample.values), np.fmax.reduce(sample.values), self.names)
        return sample

    def get_sample_size(self, sample: RowBatch) -> int | None:
        """Return the row count of `sample`, or None if it is the full table."""
        return len(sample.values) if len(sample.values) < self.row_count else None

    def _fits_in_memory(self) -> bool:
        return self.row_count <= MAX_UNSAMPLED_ROWS or self.row_count * len(self.names) <= MAX_UNSAMPLED_ELEMENTS

    def _sample_row_indices(self, seed: int) -> Indices:
        sample_size = max(MAX_UNSAMPLED_ROWS, SAMPLE_ELEMENT_COUNT // len(self.names))
        return np.sort(np.random.default_rng(seed).choice(self.row_count, sample_size, replace=False))


def count_by_column(names: Sequence[str], mask: Mask) -> dict[str, int]:
    """Return the number of True entries in each column of `mask` that has any, by name."""
    return {name: count for name, count in zip(names, mask.sum(axis=0).tolist(), strict=True) if count}


def compute_observed_means(batches: Iterable[RowBatch]) -> Array:
    """Return the weighted mean of each column's non-missing values, or NaN for a column that has none."""
    weighted_sum, weight_sum = np.zeros(1), np.zeros(1)
    minima, maxima = np.full(1, np.nan), np.full(1, np.nan)
    for batch in batches:
        is_observed = ~np.isnan(batch.values)
        weighted_sum = weighted_sum + batch.row_weights @ np.where(is_observed, batch.values, 0)
        weight_sum = weight_sum + batch.row_weights @ is_observed
        minima, maxima = np.fmin(minima, np.fmin.reduce(batch.values)), np.fmax(maxima, np.fmax.reduce(batch.values))
    # Clipped, because a mean with rounding error would give a constant column a variance once it is imputed.
    return np.clip(weighted_sum / np.where(weight_sum > 0, weight_sum, np.nan), minima, maxima)
