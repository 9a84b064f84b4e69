"""Each column's sum and range, with candidate sentinel values counted separately from the inliers.

Only the minimum and maximum of a batch can become candidates, so a clean column adds no cost per row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.numerics.moments import Moments
from pcaflow.table.sentinels import MIN_FILL_VALUE, expand_sentinels, round_sentinels

MAX_FLOAT = float(np.finfo(np.float64).max)  # replaces infinity, which JSON cannot represent
MAX_SENTINELS_PER_BOUND = 3  # for example 97, 98 and 99
# Distance from the inliers, in inlier ranges, beyond which any value may be a sentinel.
FAR_DISTANCE = 3
PREVIEW_ROW_COUNT = 32

_NINES = [10**digit_count - 1 for digit_count in range(1, 11)]
_NONRESPONSE_CODES = [code for nines in _NINES[1:6] for code in (nines - 1, nines - 2, nines // 9 * 8, nines // 9 * 7)]
_DECIMAL_NINES = [
    nines / 10**decimal_places for nines in _NINES[1:8] for decimal_places in (1, 2, 3) if nines > 10**decimal_places
]
_UNSIGNED_SENTINELS = [*_NINES, *_NONRESPONSE_CODES, *_DECIMAL_NINES, 32767]
_SENTINELS = [*_UNSIGNED_SENTINELS, *(-code for code in _UNSIGNED_SENTINELS), 65535, 2**31 - 1, -(2**31), -32768]
_SENTINELS += [-1, -7, -8, -100, -200, -1000]
# In float16, most other sentinels round to ordinary values such as 10.
COMMON_SENTINELS = np.unique(
    [
        *expand_sentinels(_SENTINELS),
        *round_sentinels(_SENTINELS, np.float32),
        *round_sentinels([-99.9, -9999], np.float16),
    ]
)
_COMMON_SENTINEL_SET = frozenset(COMMON_SENTINELS.tolist())


def is_common_sentinel(value: float) -> bool:
    return value in _COMMON_SENTINEL_SET or abs(value) >= MIN_FILL_VALUE


def _match_common_sentinels(values: Array) -> Mask:
    nearest = COMMON_SENTINELS[np.searchsorted(COMMON_SENTINELS, values).clip(max=len(COMMON_SENTINELS) - 1)]
    return (nearest == values) | (np.abs(values) >= MIN_FILL_VALUE)


@dataclass(frozen=True)
class BatchRanges:
    """The sum, minimum and maximum of each column of one batch. The bounds of an all-NaN column are NaN."""

    sums: Array
    minimum: Array
    maximum: Array

    @staticmethod
    def from_values(values: Array) -> BatchRanges:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = values.sum(axis=0)
            has_nan = np.isnan(sums)
            sums[has_nan] = np.nansum(values[:, has_nan], axis=0)
        return BatchRanges(sums, np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0))

    @staticmethod
    def from_moments(moments: Moments) -> BatchRanges:
        """Derive the ranges from `moments`, which must be unweighted."""
        with np.errstate(over="ignore", invalid="ignore"):
            return BatchRanges(moments.mean * moments.row_count, moments.minimum, moments.maximum)


@dataclass
class ColumnRanges:
    """Running sums and bounds by column. The inliers are the values that are not in `sentinel_candidates`."""

    sums: Annotated[Array, Field(alias="total")]
    minimum: Annotated[Array, Field(alias="smallest")]
    maximum: Annotated[Array, Field(alias="largest")]
    inlier_minimum: Annotated[Array, Field(alias="low")]
    inlier_maximum: Annotated[Array, Field(alias="high")]
    # (column index, value, count). The same column and value may occur more than once.
    sentinel_candidates: Annotated[list[tuple[int, float, int]], Field(alias="apart")]

    @staticmethod
    def create_empty(column_count: int) -> ColumnRanges:
        minima, maxima = np.full((2, column_count), MAX_FLOAT), np.full((2, column_count), -MAX_FLOAT)
        return ColumnRanges(np.zeros(column_count), minima[0], maxima[0], minima[1], maxima[1], [])

    @staticmethod
    def from_ranges(shard_ranges: Sequence[ColumnRanges]) -> ColumnRanges:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.nan_to_num(np.sum([ranges.sums for ranges in shard_ranges], axis=0))
        return ColumnRanges(
            sums,
            np.min([ranges.minimum for ranges in shard_ranges], axis=0),
            np.max([ranges.maximum for ranges in shard_ranges], axis=0),
            np.min([ranges.inlier_minimum for ranges in shard_ranges], axis=0),
            np.max([ranges.inlier_maximum for ranges in shard_ranges], axis=0),
            [candidate for ranges in shard_ranges for candidate in ranges.sentinel_candidates],
        )

    def reorder_columns(self, column_order: Sequence[int]) -> ColumnRanges:
        new_indices = {old_index: new_index for new_index, old_index in enumerate(column_order)}
        candidates = [(new_indices[old_index], value, count) for old_index, value, count in self.sentinel_candidates]
        indices = list(column_order)
        return ColumnRanges(
            self.sums[indices],
            self.minimum[indices],
            self.maximum[indices],
            self.inlier_minimum[indices],
            self.inlier_maximum[indices],
            candidates,
        )

    def add_batch(self, values: Array, batch_ranges: BatchRanges) -> None:
        """Update from `values`, of shape (row_count, column_count), whose sums and bounds are `batch_ranges`."""
        with np.errstate(over="ignore", invalid="ignore"):
            self.sums = np.nan_to_num(self.sums + batch_ranges.sums)
            self.minimum = np.fmin(self.minimum, batch_ranges.minimum)
            self.maximum = np.fmax(self.maximum, batch_ranges.maximum)
            minimum, maximum = batch_ranges.minimum.astype(np.float64), batch_ranges.maximum.astype(np.float64)
            for bound in (minimum, maximum):
                indices = np.flatnonzero(np.isfinite(bound))
                for _ in range(MAX_SENTINELS_PER_BOUND):
                    indices = self._extract_candidates(values, indices, minimum, maximum, bound)
            self.inlier_minimum = np.fmin(self.inlier_minimum, minimum)
            self.inlier_maximum = np.fmax(self.inlier_maximum, maximum)

    def _extract_candidates(
        self, values: Array, indices: Indices, minimum: Array, maximum: Array, bound: Array
    ) -> Indices:
        """Record candidate sentinels at `bound` in the columns `indices`, and return the indices that had one.

        `bound` is either `minimum` or `maximum`. These are narrowed in place to exclude the candidates.
        """
        if not len(indices):
            return indices
        extremes = bound[indices]
        previous_range = self.inlier_maximum[indices] - self.inlier_minimum[indices]
        distances = np.fmax(self.inlier_minimum[indices] - extremes, extremes - self.inlier_maximum[indices])
        is_far = (previous_range > 0) & (distances > FAR_DISTANCE * previous_range)
        is_candidate = _match_common_sentinels(extremes) | is_far
        # Without a range from earlier batches, a value is a candidate unless the preview has other values near it.
        is_undecided = (previous_range <= 0) & ~is_candidate
        preview = values[:: 1 + len(values) // PREVIEW_ROW_COUNT][:, indices[is_undecided]]
        preview_distances = np.abs(preview - extremes[is_undecided])
        near_distance = (maximum - minimum)[indices[is_undecided]] * FAR_DISTANCE / (FAR_DISTANCE + 1)
        has_neighbor = ((preview_distances > 0) & (preview_distances < near_distance)).any(axis=0)
        is_undecided[is_undecided] = ~has_neighbor & (near_distance > 0)
        mask = (is_candidate | is_undecided) & (extremes != 0) & np.isfinite(extremes)
        if not mask.any():
            return indices[mask]
        indices, extremes, is_candidate = indices[mask], extremes[mask], is_candidate[mask]
        if len(indices) > len(bound) / 4:  # faster than fancy indexing
            counts = np.count_nonzero(values == bound, axis=0)[indices]
        else:
            counts = np.count_nonzero(values[:, indices] == extremes, axis=0)
        mask = is_candidate | (counts > 1)
        indices, extremes = indices[mask], extremes[mask]
        is_candidate, counts = is_candidate[mask], counts[mask]
        new_minimum, new_maximum = _compute_range_without(
            values[:, indices], extremes, minimum[indices], maximum[indices]
        )
        distances = np.fmax(new_minimum - extremes, extremes - new_maximum)
        is_extracted = is_candidate | (
            (new_maximum > new_minimum) & (distances > FAR_DISTANCE * (new_maximum - new_minimum))
        )
        indices = indices[is_extracted]
        minimum[indices], maximum[indices] = new_minimum[is_extracted], new_maximum[is_extracted]
        self.sentinel_candidates += zip(
            indices.tolist(), extremes[is_extracted].tolist(), counts[is_extracted].tolist(), strict=True
        )
        return indices


def _compute_range_without(
    values: Array, excluded_values: Array, minimum: Array, maximum: Array
) -> tuple[Array, Array]:
    remaining_values = np.where(
        (values != excluded_values) & (values >= minimum) & (values <= maximum), values, np.float64("nan")
    )
    return np.fmin.reduce(remaining_values, axis=0), np.fmax.reduce(remaining_values, axis=0)
