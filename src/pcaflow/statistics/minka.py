"""Minka's (2000) choice of the number of components, by the Laplace approximation to probabilistic PCA's evidence."""

import math

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array


def estimate_component_count(eigenvalues: Array, row_count: int, variable_count: int) -> int:
    """Return the count with the largest evidence. `eigenvalues` are all the positive ones, in descending order."""
    if row_count <= variable_count:
        raise PcaflowError(
            f"n_components='mle': expected more rows than variables, got {row_count:,} rows and {variable_count:,} "
            "variables. Use 'parallel' or 'cv'."
        )
    if len(eigenvalues) < max(variable_count, 2):  # the noise variance is zero at the rank, so its evidence is infinite
        return len(eigenvalues)
    log_evidences = _compute_log_evidences(eigenvalues / eigenvalues[0], row_count)
    return 1 + int(np.argmax(np.where(np.isfinite(log_evidences), log_evidences, -np.inf)))


def _compute_log_evidences(eigenvalues: Array, row_count: int) -> Array:
    """Return the log evidence of each count from 1 to len(eigenvalues) - 1. It is not finite past a tie."""
    variable_count, log_evidences = len(eigenvalues), []
    log_prior = log_gap_sum = log_inverse_gap_sum = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for count in range(1, variable_count):
            retained, discarded = eigenvalues[:count], eigenvalues[count:]
            noise_variance, half_dimension = discarded.mean(), (len(discarded) + 1) / 2
            log_prior += math.lgamma(half_dimension) - half_dimension * math.log(math.pi) - math.log(2)
            log_gap_sum += np.log(retained[-1] - discarded).sum()
            log_inverse_gap_sum += np.log(1 / retained[-1] - 1 / retained[:-1]).sum()
            rotation_parameter_count = variable_count * count - count * (count + 1) / 2
            log_hessian_determinant = (
                log_gap_sum
                + log_inverse_gap_sum
                + len(discarded) * np.log(1 / noise_variance - 1 / retained).sum()
                + rotation_parameter_count * math.log(row_count)
            )
            log_evidences.append(
                log_prior
                - row_count / 2 * (np.log(retained).sum() + len(discarded) * np.log(noise_variance))
                + (rotation_parameter_count + count) / 2 * math.log(2 * math.pi)
                - log_hessian_determinant / 2
                - count / 2 * math.log(row_count)
            )
    return np.array(log_evidences)
