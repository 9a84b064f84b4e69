"""Numerical routines shared by the iterative transformers: a fixed-point solver and leading eigenpairs."""

from collections.abc import Callable

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.spectrum import compute_lapack_eigenpairs

ANDERSON_HISTORY_SIZE = 6
# Extrapolation far from convergence could reach a different fixed point than unaccelerated iteration does.
WARMUP_ITERATIONS = 4


def find_fixed_point(
    step: Callable[[Array], Array], initial: Array, tolerance: float, max_iterations: int, failure_message: str
) -> Array:
    """Iterate `step` from `initial`, with Anderson acceleration, until no entry changes by more than `tolerance`.

    Raise PcaflowError, starting with `failure_message`, after `max_iterations`.
    """
    iterates: list[Array] = []
    residuals: list[Array] = []
    current, max_residual, remaining_warmup = initial, np.inf, WARMUP_ITERATIONS
    for _ in range(max_iterations):
        iterate = step(current)
        residual = iterate - current
        max_residual = float(np.abs(residual).max(initial=0))
        if max_residual <= tolerance:
            return iterate
        if remaining_warmup < 0 and not residual @ residual < residuals[-1] @ residuals[-1]:
            # The extrapolation did not reduce the residual, so it is reverted.
            current, iterates, residuals, remaining_warmup = iterates[-1], [], [], WARMUP_ITERATIONS
            continue
        remaining_warmup -= 1
        current = iterate if remaining_warmup >= 0 else _extrapolate_iterate(iterates, residuals, iterate, residual)
        iterates = [*iterates[1 - ANDERSON_HISTORY_SIZE :], iterate]
        residuals = [*residuals[1 - ANDERSON_HISTORY_SIZE :], residual]
    raise PcaflowError(
        f"{failure_message} After {max_iterations:,} iterations, the largest change is {max_residual:.1e} "
        f"standard deviations; expected at most {tolerance:.0e}."
    )


def _extrapolate_iterate(iterates: list[Array], residuals: list[Array], iterate: Array, residual: Array) -> Array:
    """Return the affine combination of the recent iterates that minimizes the norm of the combined residual."""
    differences = np.empty((len(residuals), len(residual)))
    for difference, previous in zip(differences, residuals, strict=True):
        np.subtract(residual, previous, out=difference)
    coefficients = np.linalg.lstsq(differences @ differences.T, differences @ residual, rcond=1e-14)[0]
    extrapolated = iterate * (1 - coefficients.sum())
    for coefficient, previous in zip(coefficients, iterates, strict=True):
        extrapolated += coefficient * previous
    return extrapolated


def compute_eigenpairs(matrix: Array, component_count: int) -> tuple[Array, Array]:
    """Return all eigenvalues of the symmetric `matrix`, descending, and the first `component_count` eigenvectors."""
    eigenvalues, eigenvectors = compute_lapack_eigenpairs(matrix)
    return np.maximum(eigenvalues, 0), np.ascontiguousarray(eigenvectors[:, :component_count])


def compute_leading_components(factor: Array, component_count: int) -> tuple[Array, Array]:
    """Return the min(factor.shape) largest eigenvalues of factorᵀ·factor, and `component_count` eigenvectors."""
    is_wide = factor.shape[1] > len(factor)
    eigenvalues, eigenvectors = compute_eigenpairs(factor @ factor.T if is_wide else factor.T @ factor, component_count)
    return eigenvalues, np.linalg.qr(factor.T @ eigenvectors)[0] if is_wide else eigenvectors
