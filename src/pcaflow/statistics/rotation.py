"""Rotation of the retained components to simple structure: orthogonal (varimax) or oblique (oblimin)."""

from dataclasses import dataclass

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, compute_binary_scale, compute_squared_norms, divide_or_zero
from pcaflow.numerics.spectrum import compute_signs

MAX_SWEEPS, MAX_ITERATIONS = 2000, 5000
# Once the gradient is near √ε, changes in the criterion are rounding error, so the tolerance cannot be much lower.
GRADIENT_TOLERANCE = 1e-6


@dataclass(frozen=True)
class RotatedStructure:
    """The quantities derived from a matrix that maps scores to rotated scores of unit variance."""

    pattern: Array  # the coefficients of each scaled variable on the rotated scores
    correlations: Array  # between the rotated components
    variances: Array  # explained by each rotated component; they sum to the sum of the eigenvalues

    @staticmethod
    def from_rotation(eigenvalues: Array, components: Array, score_rotation: Array) -> RotatedStructure:
        rotation_matrix = score_rotation * np.sqrt(eigenvalues)[:, None]
        pattern = components * np.sqrt(eigenvalues) @ np.linalg.inv(rotation_matrix).T
        correlations = rotation_matrix.T @ rotation_matrix
        return RotatedStructure(pattern, correlations, np.diag(correlations @ pattern.T @ pattern).copy())


def compute_rotation_matrix(eigenvalues: Array, components: Array, method: str) -> Array:
    """Return M such that `scores @ M` are the rotated scores. As in R, the covariance loadings are rotated."""
    sqrt_eigenvalues = np.sqrt(eigenvalues)
    loadings = components * sqrt_eigenvalues
    pattern = rotate_varimax(loadings) if method == "varimax" else rotate_oblimin(loadings)
    # pattern = loadings·T⁻ᵀ, and the components are orthonormal.
    return np.linalg.inv((components.T @ pattern / sqrt_eigenvalues[:, None]).T) / sqrt_eigenvalues[:, None]


def rotate_varimax(loadings: Array) -> Array:
    """Return `loadings` after varimax with Kaiser normalization, sorted by variance and with normalized signs.

    Each plane is rotated by its closed-form optimal angle, which cannot oscillate or stall at the starting point.
    """
    norms = np.linalg.norm(loadings / compute_binary_scale(loadings), axis=1)[:, None] * compute_binary_scale(loadings)
    rotated = np.asfortranarray(divide_or_zero(loadings, norms))
    variable_count, component_count = rotated.shape
    schedule = [*range(component_count), -1] if component_count % 2 else list(range(component_count))
    for _ in range(MAX_SWEEPS):
        max_improvement = 0.0
        for _ in range(len(schedule) - 1):  # round-robin: all pairs, in rounds of disjoint planes
            pairs = [
                (a, b) for a, b in zip(schedule[: len(schedule) // 2], schedule[::-1], strict=False) if min(a, b) >= 0
            ]
            left, right = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
            plane = rotated[:, left] + 1j * rotated[:, right]
            criterion_term = (plane**4).sum(axis=0) - (plane**2).sum(axis=0) ** 2 / variable_count
            angle = np.where(np.abs(criterion_term) > 1e-12 * variable_count, np.angle(criterion_term) / 4, 0)
            plane *= np.exp(-1j * angle)
            rotated[:, left], rotated[:, right] = plane.real, plane.imag
            max_improvement = max(
                max_improvement, float(np.abs(angle * criterion_term).max(initial=0)) / variable_count
            )
            schedule.insert(1, schedule.pop())
        if max_improvement < 1e-12:
            rotated *= norms
            rotated = rotated[:, np.argsort(-compute_squared_norms(rotated.T), kind="stable")]
            return rotated * compute_signs(rotated)
    raise _make_convergence_error("varimax")


def rotate_oblimin(loadings: Array) -> Array:
    """Return the pattern matrix of direct oblimin (γ = 0, no normalization, as in psych), ordered like varimax.

    Signs are normalized. The criterion has local minima, so the search starts from both `loadings` and their varimax
    rotation.
    """
    loading_scale = np.sqrt(
        compute_squared_norms(loadings / compute_binary_scale(loadings)).mean()
    ) * compute_binary_scale(loadings)
    results = [_minimize_quartimin(start / loading_scale) for start in (rotate_varimax(loadings), loadings)]
    converged = [result for result in results if result is not None]
    if not converged:
        raise _make_convergence_error("oblimin")
    _, pattern, rotation_matrix = min(converged, key=lambda result: result[0])
    variances = np.diag(rotation_matrix.T @ rotation_matrix @ pattern.T @ pattern)
    pattern = pattern[:, np.argsort(-variances, kind="stable")] * loading_scale
    return pattern * compute_signs(pattern)


def _evaluate_quartimin(loadings: Array, rotation_matrix: Array) -> tuple[float, Array, Array]:
    """Return the mean criterion per variable, the pattern, and the gradient constrained to unit-norm columns."""
    inverse = np.linalg.inv(rotation_matrix)
    pattern = loadings @ inverse.T
    squared_pattern = pattern**2
    complement_sums = (squared_pattern @ (1 - np.eye(len(rotation_matrix)))) / len(pattern)
    gradient = -(pattern.T @ (pattern * complement_sums) @ inverse).T
    projected_gradient = gradient - rotation_matrix * (rotation_matrix * gradient).sum(axis=0)
    return float((squared_pattern * complement_sums).sum() / 4), pattern, projected_gradient


def _minimize_quartimin(loadings: Array) -> tuple[float, Array, Array] | None:
    """Return the criterion, pattern and rotation matrix at a local minimum, or None if not converged."""
    from scipy.optimize import minimize  # slow to import, and only oblimin needs it

    component_count = loadings.shape[1]

    def evaluate_objective(parameters: Array) -> tuple[float, Array]:
        norms = np.linalg.norm(parameters.reshape(component_count, component_count), axis=0)
        criterion, _, gradient = _evaluate_quartimin(
            loadings, parameters.reshape(component_count, component_count) / norms
        )
        return criterion, (gradient / norms).ravel()

    options = {"maxiter": MAX_ITERATIONS, "maxfun": 2 * MAX_ITERATIONS, "ftol": 0, "gtol": 1e-12, "maxcor": 30}
    result = minimize(evaluate_objective, np.eye(component_count).ravel(), jac=True, method="L-BFGS-B", options=options)
    unnormalized = result.x.reshape(component_count, component_count)
    rotation_matrix = unnormalized / np.linalg.norm(unnormalized, axis=0)
    criterion, pattern, gradient = _evaluate_quartimin(loadings, rotation_matrix)
    return (criterion, pattern, rotation_matrix) if np.abs(gradient).max() <= GRADIENT_TOLERANCE else None


def _make_convergence_error(method: str) -> PcaflowError:
    return PcaflowError(f"The {method} rotation did not converge. Reduce `components`, or set `{method}: false`.")
