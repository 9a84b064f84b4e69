"""The result of a decomposition, and threaded operations on a matrix in memory."""

from dataclasses import dataclass, replace

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.gram import Gram
from pcaflow.numerics.moments import Moments, compute_row_block_moments, merge_all_moments, pack_moments, unpack_moments
from pcaflow.numerics.scaling import Scaling, is_wide
from pcaflow.numerics.spectrum import ComponentsSetting, Spectrum, compute_spectrum, solve_eigenproblem
from pcaflow.numerics.threads import make_cache_sized_slices, map_in_threads
from pcaflow.numerics.verification import Verification, require_passed, verify_eigenpairs

# Merging a block's cross-products costs as much as multiplying about 50 rows, so blocks must be much larger.
MIN_ROWS_PER_BLOCK = 2048


@dataclass(frozen=True)
class Fit:
    moments: Moments  # of the analyzed columns
    scaling: Scaling
    gram: Gram
    spectrum: Spectrum
    solver: str
    verification: Verification | None  # None if it was skipped


def compute_verified_spectrum(
    gram: Array,
    total_variance: float,
    requested_components: ComponentsSetting,
    factor: Array | None,
    thread_count: int | None = 1,
) -> tuple[Spectrum, Verification]:
    """Return the spectrum of `gram` and its verification, or raise `PcaflowError`. `factor` is F if `gram` is FFᵀ."""
    eigenpairs = solve_eigenproblem(gram, requested_components, thread_count)
    spectrum = compute_spectrum(eigenpairs, total_variance, factor, requested_components)
    verification = verify_eigenpairs(
        gram, eigenpairs.eigenvalues, eigenpairs.eigenvectors, spectrum, factor, eigenpairs.method, thread_count
    )
    require_passed(verification.checks)
    return spectrum, verification


def compute_moments(
    values: Array, weights: Array | None = None, thread_count: int | None = None, with_cross_products: bool = True
) -> Moments:
    """Return the moments of `values`, of shape (rows, columns), in one pass.

    NaN and infinity propagate to the column's `minimum` or `maximum`, so no separate scan for them is needed.
    """
    row_count, column_count = values.shape
    if is_wide(row_count, column_count):
        return _compute_moments_by_column_block(values, weights, thread_count)

    def compute_slice_moments(row_slice: slice) -> Moments:
        return compute_row_block_moments(
            _convert_to_float64(values[row_slice]), None if weights is None else weights[row_slice], with_cross_products
        )

    moments = merge_all_moments(
        map_in_threads(
            compute_slice_moments, make_cache_sized_slices(row_count, column_count, MIN_ROWS_PER_BLOCK), thread_count
        )
    )
    assert moments is not None
    return moments


def scale_rows(values: Array, scaling: Scaling, thread_count: int | None = None) -> Array:
    """Return `scaling.transform(values)`, with the same memory layout as `values`."""
    scaled = np.empty_like(values, dtype=np.float64, subok=False)

    def scale_row_block(block: slice) -> None:
        scaling.transform(values[block], scaled[block])

    def scale_column_block(block: slice) -> None:
        _slice_scaling(scaling, block).transform(values[:, block], scaled[:, block])

    if _is_column_major(values):
        list(map_in_threads(scale_column_block, make_cache_sized_slices(*values.shape[::-1]), thread_count))
    else:
        list(map_in_threads(scale_row_block, make_cache_sized_slices(*values.shape), thread_count))
    return scaled


def _compute_moments_by_column_block(values: Array, weights: Array | None, thread_count: int | None) -> Moments:
    """Return moments without cross-products, for which column blocks are independent."""

    def compute_slice_moments(column_slice: slice) -> Moments:
        return compute_row_block_moments(
            _convert_to_float64(values[:, column_slice]), weights, with_cross_products=False
        )

    blocks = list(
        map_in_threads(compute_slice_moments, make_cache_sized_slices(values.shape[1], len(values), 256), thread_count)
    )
    return unpack_moments(np.hstack([pack_moments(column_slice) for column_slice in blocks]))


def _is_column_major(values: Array) -> bool:
    return abs(values.strides[0]) < abs(values.strides[1])


def _slice_scaling(scaling: Scaling, block: slice) -> Scaling:
    return replace(
        scaling,
        variables=scaling.variables[block],
        center=scaling.center[block],
        center_low=scaling.center_low[block],
        scale=scaling.scale[block],
    )


def _convert_to_float64(values: Array) -> Array:
    return np.asarray(values, dtype=np.float64)
