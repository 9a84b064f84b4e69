"""Compare the order of the rows on a component with their order on its match in a variant.

Rank 1 is the highest score, and tied rows share their lowest rank number. Every array of the table's length comes from
an allocator, and is otherwise processed in blocks, so that it can be on disk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.statistics.top_rows import TIE_DECIMALS

BLOCK_ROW_COUNT = 2**18
MAX_TOP_ROW_COUNT, TOP_ROW_FRACTION = 100, 0.1


class ArrayAllocator:
    """Allocates in memory. A subclass may map files instead."""

    def allocate_array(self, row_count: int, dtype: DTypeLike) -> NDArray[Any]:
        return np.empty(row_count, dtype)

    def release_pages(self) -> None:
        """Called between blocks of a pass over many arrays. Their content does not change."""


@dataclass(frozen=True)
class RankAgreement:
    spearman: float | None  # None if either fit gives every shared row the same score
    top_overlap: float  # the fraction of the highest rows that both fits have
    top_row_count: int


def compute_sort_keys(standardized_scores: Array) -> Array:
    """Return the keys whose ascending order is that of the ranks."""
    return -np.round(standardized_scores, TIE_DECIMALS)


def iter_row_slices(row_count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROW_COUNT) for start in range(0, row_count, BLOCK_ROW_COUNT))


class RankRanges:
    """The rank of each row on one component, and its range over the variants added so far."""

    def __init__(self, keys: Array, allocator: ArrayAllocator) -> None:
        """`keys` are from `compute_sort_keys`."""
        self._keys, self._allocator = keys, allocator
        self._sorted_keys = self._sort_keys(keys, keys)
        self.ranks, self.min_ranks, self.max_ranks, self._tie_stops = (
            allocator.allocate_array(len(keys), np.int32 if len(keys) < 2**30 else np.int64) for _ in range(4)
        )
        for rows in iter_row_slices(len(keys)):
            start, self._tie_stops[rows] = _find_tie_bounds(self._sorted_keys, keys[rows])
            self.ranks[rows] = self.min_ranks[rows] = self.max_ranks[rows] = start + 1

    def add_variant(self, variant_keys: Array) -> RankAgreement:
        """Widen the ranges by a variant, whose keys are NaN for the rows that it lacks.

        The shared rows exchange their own ranks in the variant's order, so that dropping a row moves no other.
        """
        sorted_variant = self._sort_keys(variant_keys, variant_keys)
        shared_count = len(sorted_variant)
        is_complete = shared_count == len(self._keys)
        sorted_shared = self._sorted_keys if is_complete else self._sort_keys(self._keys, variant_keys)
        top_row_count = min(MAX_TOP_ROW_COUNT, max(1, int(TOP_ROW_FRACTION * shared_count)))
        cross_products, top_counts = np.zeros((2, 2)), np.zeros(3)
        for rows in iter_row_slices(len(variant_keys)):
            indices = rows.start + np.flatnonzero(~np.isnan(variant_keys[rows]))
            if is_complete:
                start, stop = self.ranks[rows] - 1, self._tie_stops[rows]
            else:
                start, stop = _find_tie_bounds(sorted_shared, self._keys[indices])
            variant_start, variant_stop = _find_tie_bounds(sorted_variant, variant_keys[indices])
            centered_ranks = np.array([start + stop, variant_start + variant_stop], np.float64) - shared_count
            cross_products += centered_ranks @ centered_ranks.T
            is_top, is_variant_top = start < top_row_count, variant_start < top_row_count
            top_counts += [is_top.sum(), is_variant_top.sum(), (is_top & is_variant_top).sum()]
            ranks = 1 + (
                variant_start if is_complete else _find_tie_bounds(self._sorted_keys, sorted_shared[variant_start])[0]
            )
            self.min_ranks[indices] = np.minimum(self.min_ranks[indices], ranks)
            self.max_ranks[indices] = np.maximum(self.max_ranks[indices], ranks)
        scale = np.sqrt(cross_products[0, 0] * cross_products[1, 1])
        spearman = float(np.clip(cross_products[0, 1] / scale, -1, 1)) if scale else None
        return RankAgreement(spearman, float(top_counts[2] / top_counts[:2].max()), top_row_count)

    def _sort_keys(self, keys: Array, variant_keys: Array) -> Array:
        """Return the sorted `keys` of the rows whose `variant_keys` are not NaN."""
        sorted_keys, count = self._allocator.allocate_array(len(keys), np.float64), 0
        for rows in iter_row_slices(len(keys)):
            block = keys[rows][~np.isnan(variant_keys[rows])]
            sorted_keys[count : count + len(block)] = block
            count += len(block)
        sorted_keys[:count].sort()
        return sorted_keys[:count]


def _find_tie_bounds(sorted_keys: Array, keys: Array) -> tuple[Indices, Indices]:
    """Return the index in `sorted_keys` of the first occurrence of each of `keys`, and the index after the last."""
    order = np.argsort(keys)  # searchsorted is several times faster on sorted input
    start, stop = np.empty((2, len(keys)), np.int64)
    start[order] = np.searchsorted(sorted_keys, keys[order])
    stop[:] = start + 1
    tied_indices = order[sorted_keys.take(stop[order], mode="clip") == keys[order]]
    stop[tied_indices] = np.searchsorted(sorted_keys, keys[tied_indices], "right")
    return start, stop
