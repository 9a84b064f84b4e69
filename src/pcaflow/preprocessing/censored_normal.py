"""A multivariate normal fitted to censored data by EM.

The exact expectation over several censored values of one row has no closed form. The mean-field approximation sets each
to the mean of its own truncated normal, given the others at their means, and iterates to convergence.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, pairwise

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.preprocessing.iteration import find_fixed_point
from pcaflow.preprocessing.rows import CensoringDirection

# In standard deviations. The convergence tolerance is much tighter than the one that is verified.
TOLERANCE, VERIFICATION_TOLERANCE, MAX_ITERATIONS = 1e-8, 1e-5, 3_000
ROW_TOLERANCE, MAX_SWEEPS = 1e-11, 100_000
SWEEPS_PER_CHECK = 4  # finding the rows that have not converged costs as much as a sweep
COLUMNS_PER_BLOCK = 12  # one pass over the values serves the updates of this many columns
# Shrinkage towards the identity: enough to invert with duplicate columns, and more as columns approach rows in number.
MIN_SHRINKAGE, MAX_SHRINKAGE = 1e-3, 0.5


@dataclass(frozen=True)
class UnobservedValues:
    """The censored and missing values of one column. A missing value has censoring direction 0."""

    column_index: int
    row_indices: Indices
    limits: Array
    censoring_direction: Array

    def compute_truncated_moments(self, means: Array, standard_deviation: float) -> tuple[Array, Array]:
        """Return the means and variances of normal variables, given that they are beyond `limits`."""
        from scipy.special import erfcx

        direction = self.censoring_direction
        standardized_limits = direction * (self.limits - means) * (1 / standard_deviation)
        hazards = np.abs(direction) * math.sqrt(2 / math.pi) / erfcx(standardized_limits * math.sqrt(0.5))
        variances = np.maximum(1 - hazards * (hazards - standardized_limits), 0) * standard_deviation**2
        return means + direction * hazards * standard_deviation, variances


@dataclass(frozen=True)
class MultivariateNormal:
    mean: Array
    covariance: Array

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance).astype(np.float64)

    def update_expectations(self, columns: Array, unobserved_columns: list[UnobservedValues]) -> list[Array]:
        """Set each unobserved entry to its conditional mean, in place, column by column. Return their variances.

        `columns` has shape (column_count, row_count).
        """
        variances = []
        for block in batched(unobserved_columns, COLUMNS_PER_BLOCK, strict=False):
            column_indices = [unobserved.column_index for unobserved in block]
            diagonal = self.precision[column_indices, column_indices]
            slopes = self.precision[column_indices] / diagonal[:, None]
            residuals, intercepts, block_slopes = slopes @ columns, slopes @ self.mean, slopes[:, column_indices]
            changes = np.zeros_like(residuals)
            for index, unobserved in enumerate(block):
                column, row_indices = columns[unobserved.column_index], unobserved.row_indices
                residuals[index] += block_slopes[index, :index] @ changes[:index]
                previous = column.take(row_indices)
                means, column_variances = unobserved.compute_truncated_moments(
                    previous - residuals[index].take(row_indices) + intercepts[index], diagonal[index] ** -0.5
                )
                column[row_indices], changes[index][row_indices] = means, means - previous
                variances.append(column_variances)
        return variances

    def compute_expectations(self, values: Array, direction: CensoringDirection, initial: Array | None = None) -> Array:
        """Return `values` with each censored or missing entry replaced by its conditional mean.

        Each row is iterated from `initial` to its own convergence, so its result does not depend on the other rows.
        """
        expectations = np.nan_to_num(values if initial is None else initial)
        active_indices = np.flatnonzero((direction != 0).any(axis=1) | np.isnan(values).any(axis=1))
        checked_count = 0
        for _ in range(MAX_SWEEPS // SWEEPS_PER_CHECK):
            if not active_indices.size:
                return expectations
            if len(active_indices) != checked_count:
                columns, checked_count = np.ascontiguousarray(expectations[active_indices].T), len(active_indices)
                unobserved_columns = _find_unobserved(values[active_indices], direction[active_indices])
            for _ in range(SWEEPS_PER_CHECK - 1):
                self.update_expectations(columns, unobserved_columns)
            previous = columns.copy()
            self.update_expectations(columns, unobserved_columns)
            has_changed = (np.abs(columns - previous) > ROW_TOLERANCE * (1 + np.abs(columns))).any(axis=0)
            if not has_changed.all():
                expectations[active_indices] = columns.T
                active_indices = active_indices[has_changed]
        raise PcaflowError(
            f"nondetects: model did not converge for a row in {MAX_SWEEPS:,} sweeps. Use `nondetects: half`."
        )


def fit_censored_normal(
    values: Array, direction: CensoringDirection, weights: Array
) -> tuple[MultivariateNormal, float]:
    """Return the distribution fitted to the standardized `values`, and the largest change in one more EM step.

    `values` and `direction` have shape (row_count, column_count), and `weights` (row_count,).
    """
    row_count, column_count = values.shape
    normalized_weights = weights / weights.sum()
    unobserved_columns, imputed = _find_unobserved(values, direction), np.nan_to_num(np.ascontiguousarray(values.T))
    flat_indices, sqrt_weights = np.flatnonzero(((direction != 0) | np.isnan(values)).T), np.sqrt(normalized_weights)
    shrinkage = np.clip((column_count / row_count) ** 2, MIN_SHRINKAGE, MAX_SHRINKAGE)

    # `state` is the imputed values, followed by each column's mean conditional variance.
    def estimate_distribution(state: Array) -> MultivariateNormal:
        imputed.reshape(-1)[flat_indices] = state[: len(flat_indices)]
        # The values are standardized, so subtracting the mean afterwards loses no precision.
        mean, factor = imputed @ normalized_weights, imputed * sqrt_weights
        covariance = factor @ factor.T - np.outer(mean, mean) + np.diag(np.abs(state[len(flat_indices) :]))
        return MultivariateNormal(mean, (1 - shrinkage) * covariance + shrinkage * np.eye(column_count))

    def run_em_step(state: Array) -> Array:
        conditional_variances = np.zeros(column_count)
        for unobserved, variances in zip(
            unobserved_columns,
            estimate_distribution(state).update_expectations(imputed, unobserved_columns),
            strict=True,
        ):
            conditional_variances[unobserved.column_index] = normalized_weights[unobserved.row_indices] @ variances
        return np.append(imputed.reshape(-1)[flat_indices], conditional_variances)

    failure_message = (
        "nondetects: model did not converge. Exclude the most censored columns, or use `nondetects: half`."
    )
    initial_state = np.append(imputed.reshape(-1)[flat_indices], np.zeros(column_count))
    state = find_fixed_point(run_em_step, initial_state, TOLERANCE, MAX_ITERATIONS, failure_message)
    distribution = estimate_distribution(state)
    state[: len(flat_indices)] = distribution.compute_expectations(values, direction, imputed.T).T.take(flat_indices)
    return distribution, float(np.abs(run_em_step(state) - state).max())


def _find_unobserved(values: Array, direction: CensoringDirection) -> list[UnobservedValues]:
    unobserved_mask = np.ascontiguousarray(((direction != 0) | np.isnan(values)).T)
    column_indices, row_indices = np.nonzero(unobserved_mask)
    limits = np.nan_to_num(values[row_indices, column_indices])
    directions = direction[row_indices, column_indices].astype(np.float64)
    boundaries = np.searchsorted(column_indices, np.arange(values.shape[1] + 1)).tolist()
    return [
        UnobservedValues(index, row_indices[start:stop].copy(), limits[start:stop], directions[start:stop])
        for index, (start, stop) in enumerate(pairwise(boundaries))
        if start < stop
    ]
