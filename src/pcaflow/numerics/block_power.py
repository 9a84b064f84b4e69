"""The leading eigenpairs of a large Gram matrix: block power iteration with a Chebyshev filter."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from pcaflow.numerics.arrays import TOLERANCE, Array, compute_binary_scale
from pcaflow.numerics.power_iteration import Eigenpairs, make_convergence_error
from pcaflow.numerics.threads import make_slices, map_in_threads

BlockOperator = Callable[[Array], Array]  # multiplies a matrix by a block of column vectors

MAX_ITERATIONS = 100
MAX_DEGREE = 30
# If the filter amplifies one direction by more than this, its rounding error dominates the others.
MAX_GAIN = 1e7
# Stricter than TOLERANCE, because the errors of locked pairs accumulate in later pairs.
LOCKING_TOLERANCE = TOLERANCE / 10
# After this many iterations without locking a pair, the block is inside an eigenvalue cluster and is enlarged.
MAX_STALLED_ITERATIONS = 8
ROWS_PER_TASK = 1024  # large enough to amortize the threading overhead


def compute_leading_eigenpairs(
    gram: Array,
    pair_count: int,
    max_iterations: int = MAX_ITERATIONS,
    relative_tolerance: float = 0.0,
    thread_count: int | None = 1,
) -> Eigenpairs:
    """Return the `pair_count` largest eigenpairs of `gram`.

    A pair is also accepted once its residual is below `relative_tolerance` times the smallest requested eigenvalue.
    Raise `ConvergenceError` after `max_iterations`.
    """
    size, scale = len(gram), compute_binary_scale(gram)
    matrix = gram / scale
    rng = np.random.default_rng(0)
    locked_vectors, eigenvalues = np.empty((size, 0)), np.empty(0)
    block_size = 8 * math.ceil((pair_count + max(10, pair_count // 2)) / 8)  # BLAS processes 8 columns at a time
    block = matrix @ rng.standard_normal((size, min(size, block_size)))
    residual_history: list[list[float]] = [[] for _ in range(pair_count)]
    max_eigenvalue, stalled_iterations = 0.0, 0
    for _ in range(max_iterations):
        ritz_values, block, product = _compute_ritz_pairs(
            partial(_multiply_deflated, matrix, locked_vectors, thread_count), locked_vectors, block
        )
        max_eigenvalue = max(max_eigenvalue, ritz_values[0]) or 1.0
        remaining_count = pair_count - len(eigenvalues)
        residuals = np.linalg.norm((product - block * ritz_values)[:, :remaining_count], axis=0) / max_eigenvalue
        for pair_history, residual in zip(residual_history[len(eigenvalues) :], residuals, strict=True):
            pair_history.append(float(residual))
        tolerance = max(LOCKING_TOLERANCE, relative_tolerance * ritz_values[remaining_count - 1] / max_eigenvalue)
        converged_count = int(np.cumprod(residuals <= tolerance).sum())
        locked_vectors = np.hstack([locked_vectors, block[:, :converged_count]])
        eigenvalues = np.append(eigenvalues, ritz_values[:converged_count])
        if converged_count == remaining_count:
            order = np.argsort(-eigenvalues, kind="stable")
            return Eigenpairs(
                eigenvalues[order] * scale,
                locked_vectors[:, order],
                [residual_history[index] for index in order],
                "block iteration",
            )
        degree = _select_filter_degree(
            ritz_values[converged_count], ritz_values[remaining_count - 1], ritz_values[-1], residuals.max() / tolerance
        )
        multiply = partial(_multiply_deflated, matrix, locked_vectors, thread_count)
        block = _apply_chebyshev_filter(
            multiply, block[:, converged_count:], product[:, converged_count:], ritz_values[-1], degree
        )
        stalled_iterations = 0 if converged_count else stalled_iterations + 1
        if stalled_iterations == MAX_STALLED_ITERATIONS:
            extra_count = min(block.shape[1], size - len(eigenvalues) - block.shape[1])
            block, stalled_iterations = np.hstack([block, rng.standard_normal((size, extra_count))]), 0
    raise make_convergence_error(len(eigenvalues) + 1, residual_history[len(eigenvalues)][-1])


def _compute_ritz_pairs(multiply: BlockOperator, locked_vectors: Array, block: Array) -> tuple[Array, Array, Array]:
    """Return the Ritz values of `block` in descending order, the Ritz vectors, and `multiply` of those vectors."""
    basis = np.linalg.qr(np.hstack([locked_vectors, block]))[0][:, locked_vectors.shape[1] :]
    product = multiply(basis)
    ritz_values, rotation = np.linalg.eigh(basis.T @ product)
    rotation = np.ascontiguousarray(rotation[:, ::-1])
    return ritz_values[::-1], basis @ rotation, product @ rotation


def _multiply_deflated(matrix: Array, locked_vectors: Array, thread_count: int | None, block: Array) -> Array:
    """Return `matrix @ block`, orthogonal to `locked_vectors`.

    The product is computed as (blockᵀ·matrix)ᵀ, which is faster and equal because `matrix` is symmetric.
    """
    partial_products = map_in_threads(
        lambda row_slice: block[row_slice].T @ matrix[row_slice], make_slices(len(matrix), ROWS_PER_TASK), thread_count
    )
    product = reduce(np.add, partial_products).T
    return product - locked_vectors @ (locked_vectors.T @ product)


def _select_filter_degree(max_ritz_value: float, min_ritz_value: float, cutoff: float, residual_ratio: float) -> int:
    """Return the Chebyshev degree, or 0 if no filter is numerically safe.

    The gain at `max_ritz_value` stays below `MAX_GAIN`. The degree is no higher than is needed to reduce the residual
    at `min_ritz_value` by `residual_ratio`.
    """
    if max_ritz_value <= 0 or cutoff <= max_ritz_value / MAX_GAIN:
        return 0
    growth_rates = np.arccosh(np.maximum(2 * np.array([max_ritz_value, min_ritz_value]) / cutoff - 1, 1 + 1e-9))
    max_degree, required_degree = np.log([MAX_GAIN, 10 * residual_ratio]) / growth_rates
    return int(np.clip(min(max_degree, required_degree + 1), 1, MAX_DEGREE))


def _apply_chebyshev_filter(multiply: BlockOperator, block: Array, product: Array, cutoff: float, degree: int) -> Array:
    """Apply to `block` the Chebyshev polynomial that is bounded on [0, `cutoff`] and grows fastest above it.

    `product` is `multiply(block)`, already computed.
    """
    if degree == 0:
        return product
    half_width = cutoff / 2
    previous_term, current_term = block, product / half_width - block
    for _ in range(degree - 1):
        next_term = 2 * (multiply(current_term) / half_width - current_term) - previous_term
        previous_term, current_term = current_term, next_term
    return current_term
