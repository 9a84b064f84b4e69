"""Refit a PCA without some of its rows by downdating the Gram matrix."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from pcaflow.numerics.arrays import EPSILON, Array, Indices, compute_squared_norms, divide_or_zero
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.gram import Gram
from pcaflow.numerics.scaling import compute_scaled_variances
from pcaflow.numerics.spectrum import compute_numerical_rank, estimate_leading_eigenpairs
from pcaflow.numerics.threads import make_slices, map_in_threads

FOLD_COUNT = 20
# This many held-out rows estimate a control limit well enough, so a longer table skips its later folds.
TARGET_HELD_OUT_ROWS = 200
COLUMNS_PER_BLOCK = 2048


class _WideProjection(NamedTuple):
    """A fold's rows under the components of the others. Vectors are coefficients of the rows of `Gram.factor`."""

    whitened_scores: Array
    whitening: Array  # the components, divided by the standard deviations of their scores
    residuals: Array


def compute_refit_scale(variances: Array, sum_of_squares: Array, scaling_method: str, target_variances: Array) -> Array:
    """Return the multiplier of each column in a refit.

    "standardize" restores `target_variances`, which are 1 except for category indicators. A sparse column can be
    constant in the refit; its multiplier is then 0, which avoids dividing by rounding error.
    """
    non_constant_mask = np.where(variances > 64 * EPSILON * sum_of_squares, 1.0, 0.0)
    if scaling_method != "standardize":
        return non_constant_mask
    return np.sqrt(divide_or_zero(non_constant_mask * target_variances, np.abs(variances)))


def compute_training_q(fit: Fit, component_count: int) -> Array:
    """Return Q for each training row. `fit.gram.factor` must contain the rows."""
    gram, row_count = fit.gram, fit.moments.row_count
    components = fit.spectrum.components[:, :component_count]
    squared_residuals = np.maximum(
        compute_squared_norms(gram.factor) - compute_squared_norms(gram.factor @ components), 0
    )
    return divide_or_zero(squared_residuals, gram.weight_fractions) * (row_count - 1) / row_count


def compute_held_out_distances(
    fit: Fit, component_count: int, thread_count: int | None = 1, target_row_count: int = TARGET_HELD_OUT_ROWS
) -> Array:
    """Return T² and Q of held-out rows, fold by fold, with center, scale and components refitted without their fold.

    The shape is (2, rows). `fit.gram.factor` must contain the rows, or for a tall table a sample of them.
    """
    row_count, factor_row_count = fit.moments.row_count, len(fit.gram.factor)
    all_folds = [np.arange(index, factor_row_count, FOLD_COUNT) for index in range(min(FOLD_COUNT, factor_row_count))]
    folds = all_folds[: -(-target_row_count * FOLD_COUNT // factor_row_count)]
    if fit.gram.metadata.is_wide:
        t2, q = _compute_wide_distances(fit, folds, component_count, thread_count)
        return np.array([t2, q * (row_count - 1) / row_count])
    order, fold_indices = _concatenate_folds(folds)
    factor, weight_fractions = fit.gram.factor[order], fit.gram.weight_fractions[order]
    rows, distances_by_fold = divide_or_zero(factor, np.sqrt(weight_fractions)[:, None]), []
    refits = _refit_tall(fit, factor, weight_fractions, fold_indices, component_count)
    for fold_index, (center, scale, eigenvalues, components) in enumerate(refits):
        test_rows = (rows[fold_indices == fold_index] - center) * scale
        scores, train_count = test_rows @ components, row_count - len(test_rows)
        t2 = scores**2 @ (1 / eigenvalues) * (train_count - 1) / train_count
        q = compute_squared_norms(test_rows - scores @ components.T) * (row_count - 1) / row_count
        distances_by_fold.append([t2, q])
    return np.hstack(distances_by_fold)


def _concatenate_folds(folds: list[Indices]) -> tuple[Indices, Indices]:
    """Return the row indices of all `folds`, and the fold index of each."""
    return np.concatenate(folds), np.repeat(np.arange(len(folds)), [len(test_fold) for test_fold in folds])


def downdate_components(
    fit: Fit, row_indices: Indices, scaled: Array, weight_fractions: Array, component_count: int
) -> Array:
    """Return the first `component_count` components refitted without the rows at `row_indices`.

    `scaled` contains those rows, and `weight_fractions` their fractions of the total weight.
    """
    gram, row_count, scaling_method = fit.gram, fit.moments.row_count, fit.scaling.method
    if not gram.metadata.is_wide:
        removed_factor = scaled * np.sqrt(weight_fractions * row_count / (row_count - 1))[:, None]
        fold_indices = np.zeros(len(scaled), np.int64)
        return next(_refit_tall(fit, removed_factor, weight_fractions, fold_indices, component_count))[3]
    factor, sqrt_weights = (
        np.delete(gram.factor, row_indices, axis=0),
        np.sqrt(np.delete(gram.weight_fractions, row_indices)),
    )
    sum_of_squares = compute_squared_norms(factor.T)
    if scaling_method != "none":
        factor -= np.outer(sqrt_weights, sqrt_weights @ factor / (sqrt_weights @ sqrt_weights))
    target_variances = compute_scaled_variances(fit.moments, fit.scaling)
    factor *= compute_refit_scale(compute_squared_norms(factor.T), sum_of_squares, scaling_method, target_variances)
    eigenvalues, eigenvectors = _compute_nonzero_eigenpairs(factor @ factor.T, component_count)
    return factor.T @ eigenvectors / np.sqrt(eigenvalues)


def _compute_nonzero_eigenpairs(matrix: Array, component_count: int) -> tuple[Array, Array]:
    eigenvalues, eigenvectors = estimate_leading_eigenpairs(matrix, component_count)
    rank = compute_numerical_rank(eigenvalues, len(matrix))
    return eigenvalues[:rank], eigenvectors[:, :rank]


def _downdate_scaling(
    fit: Fit, sum_of_squares: Array, removed_factor: Array, weight_fractions: Array, fold_indices: Indices
) -> tuple[Array, Array, Array]:
    """Return the weight fraction, center and column multipliers that remain without each fold, with one row per fold.

    `fold_indices` assigns the rows of `removed_factor` to folds. `sum_of_squares` covers all rows.
    """
    row_count, scaling_method = fit.moments.row_count, fit.scaling.method
    membership = np.equal.outer(np.arange(fold_indices.max(initial=0) + 1), fold_indices).astype(np.float64)
    remaining_weights = np.maximum(1 - membership @ weight_fractions, EPSILON)[:, None]
    # The mean of the remaining rows follows from the removed ones, because the full mean is zero.
    centers = -(membership * np.sqrt(weight_fractions) / remaining_weights) @ removed_factor
    if scaling_method != "standardize":
        return remaining_weights, centers * (scaling_method != "none"), np.ones(centers.shape)
    variances = (sum_of_squares - membership @ removed_factor**2) / remaining_weights - centers**2
    remaining_counts = np.maximum(row_count - membership.sum(axis=1, keepdims=True), 2)
    variances *= (row_count - 1) / row_count * remaining_counts / (remaining_counts - 1)
    scales = compute_refit_scale(variances, sum_of_squares / remaining_weights, scaling_method, sum_of_squares)
    return remaining_weights, centers, scales


def _refit_tall(
    fit: Fit, removed_factor: Array, weight_fractions: Array, fold_indices: Indices, component_count: int
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Yield the center, column multipliers and eigenpairs of a tall table without each fold of `removed_factor`."""
    matrix = fit.gram.matrix
    scalings = _downdate_scaling(fit, np.diag(matrix), removed_factor, weight_fractions, fold_indices)
    for fold_index, (remaining_weight, center, scale) in enumerate(zip(*scalings, strict=True)):
        fold_factor = removed_factor[fold_indices == fold_index]
        downdated_gram = (matrix - fold_factor.T @ fold_factor) / remaining_weight - center[:, None] * center
        yield center, scale, *_compute_nonzero_eigenpairs(downdated_gram * scale[:, None] * scale, component_count)


def _compute_wide_distances(
    fit: Fit, folds: list[Indices], component_count: int, thread_count: int | None
) -> tuple[Array, Array]:
    """Return the held-out T² and Q of a wide table.

    Rescaling each fold would need a new Gram matrix. The components are therefore refitted in the scale of the full
    table, and only the scores and residuals of the held-out rows, where the scale matters most, are rescaled per fold.
    """
    gram, is_centered = fit.gram, fit.scaling.method != "none"
    projections = list(
        map_in_threads(
            lambda test_fold: _project_wide_fold(gram, test_fold, component_count, is_centered), folds, thread_count
        )
    )
    coefficients = np.vstack([projection.residuals for projection in projections])
    if fit.scaling.method != "standardize":
        t2 = np.concatenate([compute_squared_norms(projection.whitened_scores) for projection in projections])
        return t2, np.asarray(np.maximum(np.einsum("ij,ij->i", coefficients @ gram.matrix, coefficients), 0))
    sum_of_squares = compute_scaled_variances(fit.moments, fit.scaling)
    order, fold_indices = _concatenate_folds(folds)
    weight_fractions = gram.weight_fractions[order]
    inverse_sqrt_weights = divide_or_zero(np.ones(len(order)), np.sqrt(weight_fractions))[:, None]
    whitenings = np.hstack([projection.whitening for projection in projections])

    def compute_block_terms(column_slice: slice) -> Array:
        """Return the block's terms of Q (column 0), and of the change in the whitened scores under every fold."""
        factor = gram.factor[:, column_slice]
        test_rows = factor[order]
        _, centers, scales = _downdate_scaling(
            fit, sum_of_squares[column_slice], test_rows, weight_fractions, fold_indices
        )
        residuals = coefficients @ factor
        residuals *= scales[fold_indices]
        test_rows *= inverse_sqrt_weights
        test_rows -= centers[fold_indices]
        # A column's multiplier applies to both the row and the column's entry in a component.
        test_rows *= (scales**2 - 1)[fold_indices]
        score_changes = np.linalg.multi_dot([test_rows, factor.T, whitenings])
        return np.column_stack([compute_squared_norms(residuals), score_changes])

    blocks = map_in_threads(compute_block_terms, make_slices(len(sum_of_squares), COLUMNS_PER_BLOCK), thread_count)
    sums = reduce(np.add, blocks)
    boundaries = np.cumsum([projection.whitening.shape[1] for projection in projections])[:-1]
    t2_by_fold = [
        compute_squared_norms(projection.whitened_scores + changes[fold_indices == fold_index])
        for fold_index, (projection, changes) in enumerate(
            zip(projections, np.hsplit(sums[:, 1:], boundaries), strict=True)
        )
    ]
    return np.concatenate(t2_by_fold), sums[:, 0]


def _project_wide_fold(gram: Gram, test_fold: Indices, component_count: int, is_centered: bool) -> _WideProjection:
    """Project the rows of `test_fold` on the components of the other rows."""
    sqrt_weights = np.sqrt(gram.weight_fractions)
    train_indices = np.delete(np.arange(len(sqrt_weights)), test_fold)
    mean = np.zeros(len(sqrt_weights))
    if is_centered:
        mean[train_indices] = sqrt_weights[train_indices] / gram.weight_fractions[train_indices].sum()
    test_rows = np.tile(-mean, (len(test_fold), 1))
    test_rows[np.arange(len(test_fold)), test_fold] += divide_or_zero(np.ones(len(test_fold)), sqrt_weights[test_fold])
    # The centered training rows are F − sqrt_weights·meanᵀF, so all their products follow from FFᵀ.
    mean_product = gram.matrix @ mean
    rank_two_update = np.array(
        [
            sqrt_weights[train_indices],
            mean_product[train_indices] - sqrt_weights[train_indices] * (mean @ mean_product) / 2,
        ]
    )
    train_gram = gram.matrix[train_indices].take(train_indices, axis=1)
    train_gram -= rank_two_update.T @ rank_two_update[::-1]
    eigenvalues, eigenvectors = _compute_nonzero_eigenpairs(train_gram, component_count)
    components = -np.outer(mean, sqrt_weights[train_indices] @ eigenvectors)
    components[train_indices] += eigenvectors
    components /= np.sqrt(eigenvalues)
    scores, train_count = test_rows @ gram.matrix @ components, len(train_indices)
    variances = eigenvalues / gram.weight_fractions[train_indices].sum() * train_count / max(train_count - 1, 1)
    return _WideProjection(
        scores / np.sqrt(variances), components / np.sqrt(variances), test_rows - scores @ components.T
    )
