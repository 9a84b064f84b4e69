"""Select the component count by element-wise cross-validation.

The rows are split into folds. Components are fitted without the test fold, and each of its elements is predicted from
the rest of its row (the "eigenvector" method of Bro et al.). A superfluous component raises the error by only about 1/p
for p columns, which is undetectable for large p, so a wide table is split by columns instead.

An exact linear dependence, such as a total column, log-ratios or indicators, would reveal the element that is left out.
The element's direction within the span of the data is therefore left out, which removes it from the other columns too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Indices, Mask, divide_or_zero
from pcaflow.numerics.scaling import is_wide
from pcaflow.numerics.spectrum import (
    MAX_DEFAULT_COMPONENTS,
    compute_lapack_eigenpairs,
    compute_numerical_rank,
    estimate_leading_eigenpairs,
)
from pcaflow.statistics.retention import make_replicate_rng
from pcaflow.statistics.sampling import compute_sample_size

FOLD_COUNT = 10
# An element with leverage 1 cannot be predicted from the others. This lower bound keeps its error finite.
MIN_LEVERAGE_COMPLEMENT = 1e-8
# A correlation eigenvalue below this fraction of their median is an exact dependence, up to the data's rounding.
MAX_DEPENDENCE_RATIO = 0.01


@dataclass(frozen=True)
class CrossValidation:
    row_count: Annotated[int, Field(alias="rows")]
    fold_count: Annotated[int, Field(alias="folds")]
    errors: Array  # for 0, 1, 2, … components, relative to the total sum of squares
    component_count: Annotated[int, Field(alias="count")]  # the count that minimizes the error
    # the minimum is at the largest count tested, and the table has more components
    is_lower_bound: Annotated[bool, Field(alias="at_least")]


def is_sample_sufficient(row_count: int, column_count: int) -> bool:
    """Return whether the sample can replace the table: it is the full table, or it is not wide."""
    sample_row_count = compute_sample_size(row_count, column_count)
    return sample_row_count == row_count or not is_wide(sample_row_count, column_count)


def cross_validate(
    scaled: Array,
    weights: Array | None,
    is_centered: bool,
    seed: int,
    max_count: int = MAX_DEFAULT_COMPONENTS,
    variable_indices: Indices | None = None,
) -> CrossValidation:
    """Return the prediction error of up to `max_count` components for `scaled`, of shape (rows, columns).

    Columns with equal `variable_indices` are held out together, as one indicator would reveal the others.
    """
    factor = _compute_factor(scaled, weights, is_centered)
    observations = _Observations.from_factor(factor.T if is_wide(*scaled.shape) else factor)
    masks = _draw_test_masks(len(observations.values), seed)
    if is_wide(*scaled.shape) and variable_indices is not None:
        masks = [mask[variable_indices] for mask in _draw_test_masks(int(variable_indices.max()) + 1, seed)]
    curves = [observations.compute_errors(mask, max_count) for mask in masks]
    return _sum_error_curves(curves, len(scaled))


def cross_validate_refits(
    refit_fold: Callable[[Mask], tuple[Array, Array | None, Mask]],
    row_count: int,
    is_centered: bool,
    seed: int,
    max_count: int,
) -> CrossValidation:
    """Return the result of `cross_validate` for a tall table whose scaled rows depend on the fold.

    `refit_fold` takes the mask of the test rows, and returns the scaled rows, their weights and their test mask.
    """
    curves = [
        _Observations.from_factor(_compute_factor(scaled, weights, is_centered)).compute_errors(test_mask, max_count)
        for scaled, weights, test_mask in map(refit_fold, _draw_test_masks(row_count, seed))
    ]
    return _sum_error_curves(curves, row_count)


@dataclass(frozen=True)
class _Observations:
    """The units that the folds split, projected off their exact linear dependences."""

    values: Array
    products: Array
    dependences: Array

    @staticmethod
    def from_factor(factor: Array) -> _Observations:
        products = factor.T @ factor
        dependences = _find_dependences(products)
        if dependences.size:
            factor = factor - factor @ dependences @ dependences.T
            products = factor.T @ factor
        return _Observations(factor, products, dependences)

    def compute_errors(self, test_mask: Mask, max_count: int) -> Array:
        """Return the errors of the units in `test_mask`, relative to the total sum of squares."""
        max_leverage = np.maximum(1 - (self.dependences**2).sum(axis=1), MIN_LEVERAGE_COMPLEMENT)
        # At least one degree of freedom must remain for the element that is left out.
        max_count = min(max_count, len(self.products) - self.dependences.shape[1] - 1)
        errors = _compute_fold_errors(self.products, self.values[test_mask], max_leverage, max_count)
        return divide_or_zero(errors, float(np.trace(self.products)))


def _compute_factor(scaled: Array, weights: Array | None, is_centered: bool) -> Array:
    sqrt_weights = np.sqrt(np.full(len(scaled), 1 / len(scaled)) if weights is None else weights / weights.sum())
    factor = (scaled - sqrt_weights**2 @ scaled if is_centered else scaled) * sqrt_weights[:, None]
    factor /= np.abs(factor).max() or 1.0
    return factor


def _draw_test_masks(unit_count: int, seed: int) -> list[Mask]:
    folds = np.array_split(make_replicate_rng(seed, 4, 0).permutation(unit_count), min(FOLD_COUNT, unit_count))
    return [np.bincount(fold, minlength=unit_count) > 0 for fold in folds]


def _sum_error_curves(curves: list[Array], row_count: int) -> CrossValidation:
    curve_length = min(map(len, curves))
    errors = np.sum([curve[:curve_length] for curve in curves], axis=0)
    # After an exact fit, differences are rounding error.
    component_count = int(np.argmax(errors <= errors.min() + 1e-12))
    return CrossValidation(row_count, len(curves), errors, component_count, component_count == MAX_DEFAULT_COMPONENTS)


def _find_dependences(products: Array) -> Array:
    """Return an orthonormal basis, of shape (columns, count), of the linear combinations that have no variance.

    It is empty if most combinations have none: the table is then a noiseless one of low rank.
    """
    norms = np.sqrt(np.diag(products))
    norms = np.where(norms > 0, norms, 1)
    eigenvalues, eigenvectors = compute_lapack_eigenpairs(products / np.outer(norms, norms))
    median_index = (len(eigenvalues) - 1) // 2
    if compute_numerical_rank(eigenvalues, len(eigenvalues)) <= median_index:
        return np.empty((len(products), 0))
    is_dependence = eigenvalues < MAX_DEPENDENCE_RATIO * eigenvalues[median_index]
    return np.linalg.qr(eigenvectors[:, is_dependence] / norms[:, None])[0]


def _compute_fold_errors(full_products: Array, test_fold: Array, max_leverage: Array, max_count: int) -> Array:
    """Return the squared prediction error of `test_fold` for 0, 1, 2, … components.

    The leave-one-out residual of an element is its ordinary residual divided by (1 − leverage/`max_leverage`).
    """
    test_products = test_fold.T @ test_fold
    eigenvalues, components = estimate_leading_eigenpairs(full_products - test_products, max(max_count, 1))
    components = components[:, : min(max_count, compute_numerical_rank(eigenvalues, len(full_products)))]
    product = test_products @ components
    projected_products = components.T @ product
    # The change that each additional component makes to diag((I − VVᵀ)·test_products·(I − VVᵀ)).
    changes = components * (components @ (np.triu(projected_products) + np.triu(projected_products, 1)) - 2 * product)
    residuals = np.cumsum(np.column_stack([np.diag(test_products), changes]), axis=1)
    leverage = np.cumsum(np.column_stack([np.zeros(len(components)), components**2]), axis=1)
    leverage_complement = 1 - leverage / max_leverage[:, None]
    min_residuals = 1e-14 * np.diag(test_products)[:, None]  # cancellation must not produce a zero error
    errors = np.maximum(residuals, min_residuals) / np.maximum(leverage_complement, MIN_LEVERAGE_COMPLEMENT) ** 2
    return np.asarray(errors.sum(axis=0))
