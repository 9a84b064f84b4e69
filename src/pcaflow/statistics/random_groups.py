"""Assign rows at random to groups of equal size, and accumulate Σ w·[1, z][1, z]ᵀ per group.

Groups of independent rows are independent, so resampling them estimates the sampling variance of the full table from a
single pass. With a basis V, the right factor is [1, zV], and one more column has Σ w·[1, z]².
"""

import numpy as np

from pcaflow.numerics.arrays import Array, Indices, WeightedRows, compute_squared_norms

# Multiplying a few rows costs as much as multiplying dozens, so rows are buffered until each group receives this many.
BUFFERED_ROWS_PER_GROUP = 96
# A variance estimate needs at least 2 groups.
MIN_GROUPS = 2


def compute_stratum_group_count(group_count: int, row_count: int, total_row_count: int) -> int:
    """Return how many of `group_count` groups belong to a stratum with `row_count` of `total_row_count` rows."""
    return min(row_count, max(MIN_GROUPS, round(group_count * row_count / total_row_count)))


class GroupSums:
    """An accumulator of weighted cross-products for `group_count` random groups of rows."""

    def __init__(
        self, group_count: int, column_count: int, rng: np.random.Generator, basis: Array | None = None
    ) -> None:
        self._sums = np.zeros(
            (group_count, column_count + 1, column_count + 1 if basis is None else basis.shape[1] + 2)
        )
        self._basis = basis
        self._rng = rng
        self._buffer: list[WeightedRows] = []
        self._buffered_row_count = self._assigned_row_count = 0

    def add_rows(self, scaled: Array, weights: Array | None) -> None:
        self._buffer.append((scaled, weights))
        self._buffered_row_count += len(scaled)
        if self._buffered_row_count >= BUFFERED_ROWS_PER_GROUP * len(self._sums):
            self._assign_groups()

    def compute_sums(self) -> Array:
        """Flush the buffer and return the sums of non-empty groups, with shape (groups, columns + 1, products)."""
        self._assign_groups()
        return self._sums[: self._assigned_row_count]

    def _assign_groups(self) -> None:
        if not self._buffered_row_count:
            return
        group_count, order = len(self._sums), self._rng.permutation(self._buffered_row_count)
        blocks = [scaled for scaled, _ in self._buffer]
        shuffled_columns = _shuffle_with_ones(blocks[0] if len(blocks) == 1 else np.vstack(blocks), order).T
        if weights := [weights for _, weights in self._buffer if weights is not None]:
            shuffled_columns *= np.sqrt(np.concatenate(weights))[order]
        # The first chunks are the larger ones, so start at the groups that received fewer rows last time.
        for chunk_index, chunk in enumerate(
            np.array_split(shuffled_columns, group_count, axis=1), start=self._assigned_row_count
        ):
            self._sums[chunk_index % group_count] += self._compute_products(chunk)
        self._assigned_row_count += self._buffered_row_count
        self._buffer, self._buffered_row_count = [], 0

    def _compute_products(self, chunk: Array) -> Array:
        if self._basis is None:
            return chunk @ chunk.T
        projected = np.vstack([chunk[0], self._basis.T @ chunk[1:]])
        return np.column_stack([chunk @ projected.T, compute_squared_norms(chunk)])


def _shuffle_with_ones(rows: Array, order: Indices) -> Array:
    """Return a column of ones beside `rows[order]`, in the memory layout of `rows`, which stays within the cache."""
    shuffled = np.empty_like(rows, shape=(len(rows), rows.shape[1] + 1))
    shuffled[:, 0] = 1
    if rows.flags.f_contiguous:
        np.take(rows.T, order, axis=1, out=shuffled.T[1:], mode="clip")
    else:
        shuffled[np.argsort(order), 1:] = rows
    return shuffled
