"""Means and centered cross-products of row blocks, merged pairwise (Chan, Golub and LeVeque)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pcaflow.numerics.arrays import Array

ELEMENTS_PER_REDUCTION_ROW = 1024


@dataclass(frozen=True)
class Moments:
    """Weighted column statistics of a set of rows.

    The mean is stored as `origin + offset`: one float64 near 1e9 is too imprecise to merge blocks of variance 1.
    """

    row_count: int
    total_weight: float
    squared_weight_sum: float
    origin: Array
    offset: Array
    minimum: Array
    maximum: Array
    scatter: Array  # Σ w (x − mean)(x − mean)ᵀ, or only its diagonal

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def has_cross_products(self) -> bool:
        return self.scatter.ndim == 2

    @property
    def sum_of_squares(self) -> Array:
        return np.diag(self.scatter) if self.has_cross_products else self.scatter

    @property
    def variance_divisor(self) -> float:
        """The equivalent of n − 1 for weights normalized to a mean of 1."""
        return self.total_weight * (self.row_count - 1) / self.row_count

    @property
    def standard_deviation(self) -> Array:
        return np.sqrt(np.maximum(self.sum_of_squares, 0) / self.variance_divisor)

    @property
    def effective_sample_size(self) -> float:
        """Kish's effective sample size."""
        return self.total_weight**2 / self.squared_weight_sum

    def select_columns(self, column_indices: Sequence[int], with_cross_products: bool) -> Moments:
        indices = np.asarray(column_indices, dtype=np.int64)
        scatter = self.scatter[np.ix_(indices, indices)] if with_cross_products else self.sum_of_squares[indices]
        vectors = {name: getattr(self, name)[indices] for name in ("origin", "offset", "minimum", "maximum")}
        return replace(self, scatter=scatter, **vectors)


def pack_moments(moments: Moments | None) -> Array:
    """Return `moments` as one matrix with a column per variable: 7 rows of fields, then the scatter. Empty for None."""
    if moments is None:
        return np.empty((0, 0))
    counts = np.outer(
        [moments.row_count, moments.total_weight, moments.squared_weight_sum], np.ones(len(moments.origin))
    )
    return np.vstack([counts, moments.origin, moments.offset, moments.minimum, moments.maximum, moments.scatter])


def unpack_moments(packed: Array) -> Moments:
    """Return the moments in a non-empty result of `pack_moments`."""
    row_count, total_weight, squared_weight_sum = packed[:3, 0].tolist()
    scatter = packed[7:] if len(packed) - 7 == packed.shape[1] else packed[7]
    return Moments(
        int(row_count), total_weight, squared_weight_sum, packed[3], packed[4], packed[5], packed[6], scatter
    )


def compute_row_block_moments(values: Array, weights: Array | None = None, with_cross_products: bool = True) -> Moments:
    """Return the moments of `values`, a non-empty block of shape (rows, columns), centered before multiplication."""
    row_weights = np.ones(len(values)) if weights is None else weights
    total_weight = float(row_weights.sum())
    with np.errstate(over="ignore", invalid="ignore"):  # fit_scaling reports the columns that overflow
        origin = row_weights @ values / total_weight
        centered = values - origin
        offset = row_weights @ centered / total_weight
        if weights is not None:
            centered *= np.sqrt(weights)[:, None]
        cross_products = centered.T @ centered if with_cross_products else np.einsum("ij,ij->j", centered, centered)
        scatter = cross_products - total_weight * _compute_self_product(offset, with_cross_products)
        squared_weight_sum = float(row_weights @ row_weights)
    extrema = _reduce_columns(np.minimum, values), _reduce_columns(np.maximum, values)
    return Moments(len(values), total_weight, squared_weight_sum, origin, offset, *extrema, scatter)


def _reduce_columns(ufunc: np.ufunc, values: Array) -> Array:
    """Return `ufunc.reduce(values, axis=0)`.

    NumPy has a per-row overhead on C-contiguous arrays, so short rows are first reshaped into longer ones.
    """
    row_count, column_count = values.shape
    group_size = ELEMENTS_PER_REDUCTION_ROW // max(column_count, 1)
    if values.flags.c_contiguous and 1 < group_size < row_count:
        grouped_row_count = row_count - row_count % group_size
        reduced = ufunc.reduce(values[:grouped_row_count].reshape(grouped_row_count // group_size, -1)).reshape(
            group_size, column_count
        )
        values = np.vstack([reduced, values[grouped_row_count:]])
    return np.asarray(ufunc.reduce(values))


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Return the moments of the union of two disjoint sets of rows."""
    total_weight = first.total_weight + second.total_weight
    with np.errstate(over="ignore", invalid="ignore"):
        delta = (second.origin - first.origin) + (second.offset - first.offset)
        between_scatter = _compute_self_product(delta, first.has_cross_products) * (
            first.total_weight * second.total_weight / total_weight
        )
        return Moments(
            row_count=first.row_count + second.row_count,
            total_weight=total_weight,
            squared_weight_sum=first.squared_weight_sum + second.squared_weight_sum,
            origin=first.origin,
            offset=first.offset + delta * (second.total_weight / total_weight),
            minimum=np.minimum(first.minimum, second.minimum),
            maximum=np.maximum(first.maximum, second.maximum),
            scatter=first.scatter + second.scatter + between_scatter,
        )


def merge_all_moments(blocks: Iterable[Moments]) -> Moments | None:
    """Merge `blocks` as a balanced tree, with O(log n) partial results in memory. Return None if there are none."""
    pending: list[Moments] = []
    for block_number, merged in enumerate(blocks, start=1):
        while block_number % 2 == 0:
            merged = merge_moments(pending.pop(), merged)
            block_number //= 2
        pending.append(merged)
    return reduce(lambda later, earlier: merge_moments(earlier, later), reversed(pending)) if pending else None


def _compute_self_product(vector: Array, is_outer: bool) -> Array:
    return np.outer(vector, vector) if is_outer else vector * vector
