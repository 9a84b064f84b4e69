"""The matrix that is decomposed: ZᵀZ/(n − 1) from the moments or, for a wide table, ZZᵀ/(n − 1) from the rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, WeightedRows
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import (
    Scaling,
    compute_column_gram,
    compute_relative_sum_of_squares,
    compute_row_factor,
    compute_scaled_variances,
)
from pcaflow.numerics.threads import make_slices, map_in_threads

# Below either limit a table is short: its spectrum alone does not predict the residual of a new row.
MIN_SPECTRAL_ROWS, MIN_SPECTRAL_ROWS_PER_COLUMN = 100, 5
MAX_FACTOR_ELEMENTS = 2**24
ROWS_PER_TILE = 512


@dataclass(frozen=True)
class GramMetadata:
    is_wide: Annotated[bool, Field(alias="wide")]
    total_variance: Annotated[float, Field(alias="total")]  # the trace of the Gram matrix
    relative_sum_of_squares: Annotated[float, Field(alias="relative_squares")]
    size: int | None  # the order of the Gram matrix; formats 1 and 2 do not store it


@dataclass(frozen=True)
class Gram:
    matrix: Array
    metadata: GramMetadata
    factor: Array  # F with FᵀF = ZᵀZ/(n − 1); has no rows unless the table is wide or short
    weight_fractions: Array  # for each row of `factor`, its fraction of the total weight

    @property
    def dual_factor(self) -> Array | None:
        """F if the matrix is FFᵀ, whose eigenvectors must be mapped back to the variables; otherwise None."""
        return self.factor if self.metadata.is_wide else None


def requires_rows(moments: Moments) -> bool:
    """Return whether the table is wide or short, so that `Gram.factor` must contain its rows."""
    column_count = len(moments.origin)
    is_short = moments.effective_sample_size < max(MIN_SPECTRAL_ROWS, MIN_SPECTRAL_ROWS_PER_COLUMN * column_count)
    return not moments.has_cross_products or (is_short and moments.row_count * column_count <= MAX_FACTOR_ELEMENTS)


def concatenate_blocks(blocks: Iterable[WeightedRows], values: Array) -> WeightedRows:
    """Copy `blocks` into the preallocated matrix `values`, and return it with the concatenated weights."""
    weights, row_offset = [], 0
    for block, block_weights in blocks:
        values[row_offset : row_offset + len(block)] = block
        row_offset += len(block)
        if block_weights is not None:
            weights.append(block_weights)
    return values, np.concatenate(weights) if weights else None


def build_gram(
    moments: Moments, scaling: Scaling, load_scaled_rows: Callable[[], WeightedRows], thread_count: int | None = 1
) -> Gram:
    """Return the Gram matrix of the scaled table.

    `load_scaled_rows` is called only if `requires_rows(moments)`, and the values that it returns are overwritten.
    """
    factor, weight_fractions = np.empty((0, len(scaling.variables))), np.empty(0)
    if requires_rows(moments):
        scaled, weights = load_scaled_rows()
        factor = compute_row_factor(scaled, weights, moments.variance_divisor)
        weight_fractions = (np.ones(len(factor)) if weights is None else weights) / moments.total_weight
    matrix = (
        compute_column_gram(moments, scaling) if moments.has_cross_products else compute_row_gram(factor, thread_count)
    )
    total_variance = float(compute_scaled_variances(moments, scaling).sum())
    relative_sum_of_squares = compute_relative_sum_of_squares(matrix, total_variance)
    return Gram(
        matrix,
        GramMetadata(not moments.has_cross_products, total_variance, relative_sum_of_squares, len(matrix)),
        factor,
        weight_fractions,
    )


def compute_row_gram(factor: Array, thread_count: int | None = 1) -> Array:
    """Return FFᵀ for F = `factor`, computed in tiles."""
    gram = np.empty((len(factor), len(factor)))

    def compute_tile(tile: tuple[slice, slice]) -> None:
        row_slice, column_slice = tile
        gram[row_slice, column_slice] = product = factor[row_slice] @ factor[column_slice].T
        gram[column_slice, row_slice] = product.T

    tiles = list(combinations_with_replacement(make_slices(len(factor), ROWS_PER_TILE), 2))
    list(map_in_threads(compute_tile, tiles, thread_count))
    return gram
