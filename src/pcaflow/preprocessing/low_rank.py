"""The regularized PCA model that predicts missing values from the observed values of their row."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Mask, compute_squared_norms, divide_or_zero
from pcaflow.numerics.fitting import MIN_ROWS_PER_BLOCK
from pcaflow.numerics.scaling import is_wide
from pcaflow.numerics.threads import make_cache_sized_slices
from pcaflow.preprocessing.iteration import compute_eigenpairs, compute_leading_components
from pcaflow.preprocessing.rows import BatchStream

MAX_COMPONENTS = 50
# Without noise, a row with fewer observed values than components would have no unique imputation.
MIN_NOISE_FRACTION = 1e-9


@dataclass(frozen=True)
class LowRankModel:
    """Predict a scaled row z as LLᵀz, where the columns of L = `loadings` are the components × √((λ − noise)/λ)."""

    center: Annotated[Array, Field(alias="centre")]
    scale: Array
    loadings: Array

    def predict_missing(self, values: Array, missing_mask: Mask) -> Array:
        """Return the self-consistent predictions for the entries of `values` in `missing_mask`, in row-major order."""
        column_count, component_count = self.loadings.shape
        projection, reconstruction = self.loadings.T / self.scale, self.loadings.T * self.scale
        predictions = [np.empty(0)]
        for row_slice in make_cache_sized_slices(
            len(values), max(column_count, component_count * component_count), min_slice_length=1
        ):
            flat_indices = np.flatnonzero(
                missing_mask[row_slice]
            )  # several times faster than a mask with a random pattern
            centered = np.subtract(values[row_slice], self.center, order="C")
            centered.put(flat_indices, 0)
            systems = np.eye(component_count)[:, :, None] - self._compute_missing_cross_products(
                missing_mask[row_slice]
            )
            scores = _solve_batched(systems, projection @ centered.T)
            predictions.append((scores.T @ reconstruction + self.center).take(flat_indices))
        return np.concatenate(predictions)

    def _compute_missing_cross_products(self, missing_mask: Mask) -> Array:
        """Return LᵀL over each row's missing columns, with shape (component_count, component_count, row_count)."""
        loadings, component_count = self.loadings, self.loadings.shape[1]
        if len(missing_mask) < component_count:  # a wide table, whose per-column products would not fit in memory
            return np.stack([loadings[row_mask].T @ loadings[row_mask] for row_mask in missing_mask], axis=-1)
        products = (loadings[:, :, None] * loadings[:, None, :]).reshape(
            len(loadings), component_count * component_count
        )
        return (products.T @ missing_mask.T.astype(np.float64)).reshape(
            component_count, component_count, len(missing_mask)
        )


@dataclass(frozen=True)
class LowRankFitter:
    """Fit a LowRankModel repeatedly, with the weights and scaling rules that are constant across iterations."""

    normalized_weights: Array  # by row; they sum to 1
    dimension_count: int  # of the space that the columns span
    standardized_mask: Mask
    fixed_scales: Array  # of the columns that are not standardized

    @staticmethod
    def from_stream(
        stream: BatchStream, centered: Array, means: Array, weights: Array, standardize: bool
    ) -> LowRankFitter:
        """Return the fitter. An indicator is scaled by √(its mean), and each categorical variable loses a dimension."""
        is_indicator, has_variance = (
            np.array([name in stream.indicator_variables for name in stream.names]),
            centered.any(axis=0),
        )
        variables = {
            stream.indicator_variables[stream.names[index]]
            for index in np.flatnonzero(is_indicator & has_variance).tolist()
        }
        fixed_scales = np.sqrt(np.where(is_indicator & has_variance, means, 1))
        standardized_mask = has_variance & ~is_indicator & standardize
        return LowRankFitter(
            weights / weights.sum(), int(has_variance.sum()) - len(variables), standardized_mask, fixed_scales
        )

    def fit(self, values: Array, component_count: int) -> LowRankModel:
        center, scale, eigenvalues, components = self._decompose_values(values, component_count)
        row_count, dimension_count = len(values), self.dimension_count
        leading, trailing = eigenvalues[:component_count], eigenvalues[component_count:]
        # missMDA's estimate: the residual sum of squares over the residual degrees of freedom.
        degrees_of_freedom = (row_count - 1 - component_count) * (dimension_count - component_count)
        degrees_of_freedom *= min(dimension_count, row_count - 1)
        noise = min(row_count * dimension_count * trailing.sum() / max(degrees_of_freedom, 1), trailing.max(initial=0))
        shrinkage = np.minimum(divide_or_zero(leading - noise, leading), 1 - MIN_NOISE_FRACTION)
        return LowRankModel(center, scale, components * np.sqrt(shrinkage))

    def choose_component_count(self, values: Array, requested_count: object) -> int:
        """Return `requested_count` if it is an integer, or else the number of eigenvalues above the noise level.

        That level is the Marchenko–Pastur upper edge for a correlation matrix. The result is capped by the shape.
        """
        if not isinstance(requested_count, int):
            correlation_fitter = replace(self, standardized_mask=values.any(axis=0) & (self.fixed_scales == 1))
            eigenvalues = correlation_fitter._decompose_values(values, 0)[2]
            upper_edge = (1 + np.sqrt(self.dimension_count / len(values))) ** 2
            requested_count = max(1, int(np.count_nonzero(eigenvalues > upper_edge)))
        return max(0, min(requested_count, len(values) - 2, self.dimension_count - 1, MAX_COMPONENTS))

    def _decompose_values(self, values: Array, component_count: int) -> tuple[Array, Array, Array, Array]:
        """Return the center, the scale, and the eigenvalues and components of the scaled covariance (divisor n)."""
        center, sqrt_weights = self.normalized_weights @ values, np.sqrt(self.normalized_weights)[:, None]
        if is_wide(*values.shape):
            factor = (values - center) * sqrt_weights
            scale = self._compute_scale(compute_squared_norms(factor.T))
            return center, scale, *compute_leading_components(factor / scale, component_count)
        blocks = (
            (values[row_slice] - center) * sqrt_weights[row_slice]
            for row_slice in make_cache_sized_slices(len(values), len(center), MIN_ROWS_PER_BLOCK)
        )
        covariance = reduce(np.add, (block.T @ block for block in blocks))
        scale = self._compute_scale(np.diag(covariance))
        return center, scale, *compute_eigenpairs(covariance / np.outer(scale, scale), component_count)

    def _compute_scale(self, variances: Array) -> Array:
        return np.where(self.standardized_mask, np.sqrt(variances), self.fixed_scales)


def _solve_batched(systems: Array, right_hand_sides: Array) -> Array:
    """Solve many small positive definite systems by Gaussian elimination, in place. LAPACK would loop over them.

    `systems` has shape (k, k, system_count), and `right_hand_sides` (k, system_count).
    """
    for pivot in range(len(right_hand_sides)):
        multipliers = systems[pivot + 1 :, pivot] / systems[pivot, pivot]
        systems[pivot + 1 :, pivot + 1 :] -= multipliers[:, None] * systems[pivot, pivot + 1 :]
        right_hand_sides[pivot + 1 :] -= multipliers * right_hand_sides[pivot]
    for pivot in reversed(range(len(right_hand_sides))):
        right_hand_sides[pivot] /= systems[pivot, pivot]
        right_hand_sides[:pivot] -= systems[:pivot, pivot] * right_hand_sides[pivot]
    return right_hand_sides
