"""Verify eigenpairs against the matrix, independently of the solver's own diagnostics."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import call
from typing import Any

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import EPSILON, TOLERANCE, Array, compute_binary_scale, compute_squared_norms
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.spectrum import Spectrum, compute_numerical_rank, compute_rank_tolerance, count_mapped_components
from pcaflow.numerics.threads import map_in_threads

MAX_SERIAL_SIZE = 500  # rows of the Gram matrix


@dataclass(frozen=True)
class VerificationCheck:
    name: str
    meaning: str
    value: float
    bound: float
    passed: bool


@dataclass(frozen=True)
class Verification:
    passed: bool
    checks: list[VerificationCheck]
    rank: int  # of the computed pairs; a lower bound on the matrix rank unless `complete`
    complete: bool
    resolution: float  # eigenvalues below this are rounding error
    axis_error_bounds: list[float]  # per component, an upper bound on sin(error angle); 1 if undetermined
    solver: str = ""  # informational: no check depends on it


@dataclass(frozen=True)
class ScoreChecks:
    passed: bool
    checks: list[VerificationCheck]


def make_check(name: str, description: str, value: float, tolerance: float) -> VerificationCheck:
    return VerificationCheck(name, description, float(value), float(tolerance), bool(value <= tolerance))  # NaN fails


def require_passed(checks: list[VerificationCheck]) -> None:
    """Raise `PcaflowError` listing every check that failed."""
    failures = [
        f"{result.name} is {result.value:.2e}, above the tolerance {result.bound:.2e}"
        for result in checks
        if not result.passed
    ]
    if failures:
        raise PcaflowError(f"Verification failed: {'; '.join(failures)}.")


def compute_orthogonality_error(eigenvectors: Array) -> Array:
    return eigenvectors.T @ eigenvectors - np.eye(eigenvectors.shape[1])


def compute_residual_norms(product: Array, eigenvectors: Array, eigenvalues: Array) -> Array:
    """Return ‖Ge − λe‖ for each eigenpair, where `product` is G @ `eigenvectors`."""
    residuals = eigenvectors * eigenvalues
    residuals -= product
    return np.sqrt(compute_squared_norms(residuals.T))


def verify_eigenpairs(
    gram: Array,
    eigenvalues: Array,
    eigenvectors: Array,
    spectrum: Spectrum,
    factor: Array | None = None,
    solver: str = "",
    thread_count: int | None = 1,
) -> Verification:
    """Check the eigenpairs of `gram` and the `spectrum` derived from them. `factor` is F if `gram` is FFᵀ."""
    size, pair_count = eigenvectors.shape
    scale = compute_binary_scale(gram)
    gram, eigenvalues, total_variance = gram / scale, eigenvalues / scale, spectrum.total_variance / scale
    trace = float(np.trace(gram))
    # λ₁ is at least the largest diagonal entry. Capping it at the trace stops an inflated eigenvalue from loosening the
    # checks.
    max_eigenvalue = min(max(eigenvalues.max(), np.diag(gram).max()), trace) or 1.0
    residuals = compute_residual_norms(gram @ eigenvectors, eigenvectors, eigenvalues) / max_eigenvalue
    tolerance = TOLERANCE * np.sqrt(pair_count) + compute_rank_tolerance(size)
    trace_excess = (eigenvalues.sum() - trace) / (total_variance or 1.0)
    components, nonzero_eigenvalues = spectrum.components, spectrum.component_variances / scale
    tasks: list[Callable[[], Any]] = [
        lambda: gram @ components if factor is None else factor.T @ (factor @ components / scale),
        lambda: _compute_missed_eigenvalue_excess(gram, eigenvalues, eigenvectors, tolerance * max_eigenvalue),
    ]
    product, missed_excess = map_in_threads(call, tasks, thread_count if size > MAX_SERIAL_SIZE else 1)
    component_residuals = compute_residual_norms(product, components, nonzero_eigenvalues) / max_eigenvalue
    rank = compute_numerical_rank(eigenvalues, size)
    min_component_count = rank if factor is None else count_mapped_components(rank, len(components), 0)
    rank_error = max(components.shape[1] - rank, min_component_count - components.shape[1], abs(spectrum.rank - rank))
    checks = [
        make_check(
            "orthonormality", "max |EᵀE − I|", _compute_max_abs(compute_orthogonality_error(eigenvectors)), TOLERANCE
        ),
        make_check("residual", "max ‖Ge − λe‖ / λ₁", residuals.max(), TOLERANCE),
        make_check(
            "order", "largest rise to the next eigenvalue / λ₁", np.diff(eigenvalues).max(initial=0) / max_eigenvalue, 0
        ),
        make_check(
            "trace",
            "|Σλ − trace G| / total" if pair_count == size else "excess of Σλ over trace G / total",
            abs(trace_excess) if pair_count == size else max(trace_excess, 0),
            tolerance,
        ),
        make_check(
            "total",
            "|trace G − total variance| / total",
            abs(trace - total_variance) / (total_variance or 1.0),
            tolerance,
        ),
        make_check(
            "none_missed",
            "excess of any eigenvalue left over the smallest found / λ₁",
            missed_excess / max_eigenvalue,
            tolerance,
        ),
        make_check("rank", "axes reported beyond or short of the numerical rank", rank_error, 0),
        make_check(
            "axes_orthonormality",
            "max |VᵀV − I| of the principal axes",
            _compute_max_abs(compute_orthogonality_error(components)),
            TOLERANCE,
        ),
        make_check("axes_residual", "max ‖ZᵀZv/(n−1) − λv‖ / λ₁", component_residuals.max(initial=0), TOLERANCE),
    ]
    error_bounds = _compute_component_error_bounds(
        eigenvalues / max_eigenvalue, component_residuals, float(residuals.max()), pair_count == size
    )
    rank_tolerance = compute_rank_tolerance(size) * max_eigenvalue * scale
    passed = all(result.passed for result in checks)
    return Verification(passed, checks, rank, pair_count == size, rank_tolerance, error_bounds, solver)


def check_scores(score_moments: Moments, eigenvalues: Array, is_centered: bool) -> list[VerificationCheck]:
    """Check that the scores are uncorrelated and that their variances equal `eigenvalues`."""
    covariance = score_moments.scatter
    if not is_centered:
        covariance = covariance + score_moments.total_weight * np.outer(score_moments.mean, score_moments.mean)
    errors = np.abs(covariance / score_moments.variance_divisor - np.diag(eigenvalues)) / eigenvalues[0]
    return [
        make_check("score_variances", "max |var(score) − λ| / λ₁", np.diag(errors).max(), 10 * TOLERANCE),
        make_check("score_covariances", "max |cov(scores) − Λ| / λ₁", errors.max(), 10 * TOLERANCE),
    ]


def _compute_max_abs(errors: Array) -> float:
    return float(np.abs(errors).max(initial=0))


def _compute_missed_eigenvalue_excess(gram: Array, eigenvalues: Array, eigenvectors: Array, tolerance: float) -> float:
    """Return by how much an eigenvalue missing from `eigenvalues` exceeds their minimum, or 0 within `tolerance`.

    If τI − (G − EΛEᵀ) has a Cholesky factor, the deflated matrix has no eigenvalue above τ.
    """
    min_eigenvalue = max(eigenvalues.min(), 0)
    shifted = (eigenvectors * eigenvalues) @ eigenvectors.T
    shifted -= gram
    if not np.isfinite(shifted).all():
        return np.inf
    shifted[np.diag_indices_from(shifted)] += min_eigenvalue + tolerance
    try:
        np.linalg.cholesky(shifted.T)
    except np.linalg.LinAlgError:
        return max(tolerance - float(np.linalg.eigvalsh(shifted)[0]), 2 * tolerance)
    return 0.0


def _compute_component_error_bounds(
    eigenvalues: Array, residuals: Array, eigenvalue_error: float, is_complete: bool
) -> list[float]:
    """Return the Davis-Kahan bounds sin θ ≤ residual / eigengap. The last eigengap is unknown unless `is_complete`."""
    differences = np.abs(np.diff(eigenvalues))
    eigengaps = np.minimum(np.append(np.inf, differences), np.append(differences, np.inf if is_complete else 0))
    eigengaps = eigengaps[: len(residuals)] - 2 * eigenvalue_error
    errors = residuals + 8 * EPSILON  # the residual has its own rounding error
    return (errors / np.maximum(eigengaps, errors)).tolist()
