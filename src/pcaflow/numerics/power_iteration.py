"""All eigenpairs of a small Gram matrix: power iteration by repeated squaring, with Householder deflation."""

from dataclasses import dataclass

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import EPSILON, TOLERANCE, Array, compute_binary_scale

# 2⁶⁴ power steps separate any two eigenvalues that are distinct in double precision.
MAX_SQUARINGS = 64


@dataclass(frozen=True)
class Eigenpairs:
    eigenvalues: Array
    eigenvectors: Array  # one per column
    residual_history: list[list[float]]  # per pair, the residual relative to λ₁ after each iteration
    method: str = "repeated squaring"


class ConvergenceError(PcaflowError):
    """A solver reached its iteration limit."""


def make_convergence_error(pair_number: int, residual: float) -> ConvergenceError:
    return ConvergenceError(
        f"Power iteration did not converge on eigenpair {pair_number}: "
        f"expected a residual of at most {TOLERANCE:.0e}·λ₁, got {residual:.1e}·λ₁."
    )


def compute_all_eigenpairs(gram: Array, max_squarings: int = MAX_SQUARINGS) -> Eigenpairs:
    """Return all eigenpairs of `gram` in descending order, or raise `ConvergenceError`.

    A Householder reflection maps each eigenvector to the first coordinate, which is then removed, so later eigenvectors
    are orthogonal to it.
    """
    size, scale = len(gram), compute_binary_scale(gram)
    deflated = gram / scale
    basis = np.eye(size)
    eigenvalues, residuals = np.zeros(size), []
    for pair_index in range(size):
        vector, pair_history = _compute_dominant_eigenvector(deflated, max_squarings)
        residuals.append(pair_history)
        householder_vector = vector.copy()
        householder_vector[0] += np.copysign(1.0, vector[0])
        householder_vector /= np.linalg.norm(householder_vector)
        basis[:, pair_index:] -= 2 * np.outer(basis[:, pair_index:] @ householder_vector, householder_vector)
        product = deflated @ householder_vector
        update = 2 * np.outer(householder_vector, product - (householder_vector @ product) * householder_vector)
        deflated = deflated - (update + update.T)
        eigenvalues[pair_index] = deflated[0, 0]
        deflated = deflated[1:, 1:]
    order = np.argsort(-eigenvalues, kind="stable")
    max_eigenvalue = float(np.abs(eigenvalues).max()) or 1.0
    residual_history = [[residual / max_eigenvalue for residual in residuals[index]] for index in order]
    for pair_number, pair_history in enumerate(residual_history, start=1):
        if not min(pair_history) <= TOLERANCE:
            raise make_convergence_error(pair_number, min(pair_history))
    return Eigenpairs(eigenvalues[order] * scale, basis[:, order], residual_history)


def _compute_dominant_eigenvector(matrix: Array, max_squarings: int) -> tuple[Array, list[float]]:
    """Return the dominant eigenvector of `matrix` and the residual after each squaring.

    Squaring the matrix iterates on every basis vector at once, so no start vector can miss the eigenvector.
    """
    scale = compute_binary_scale(matrix)
    matrix = matrix / scale
    power, best_vector, min_residual = matrix, np.eye(len(matrix))[0], np.inf
    residual_history: list[float] = []
    if not matrix.any():
        return best_vector, [0.0]
    for _ in range(max_squarings):
        power = power @ power.T
        power /= np.trace(power)
        power[np.abs(power) < 1e-100] = 0  # subnormal numbers would make the next product 100 times slower
        vector = power[:, np.argmax(np.diag(power))]
        vector = vector / np.linalg.norm(vector)
        product = matrix @ vector
        eigenvalue = vector @ product
        residual = float(np.linalg.norm(product - eigenvalue * vector))
        residual_history.append(residual * scale)
        if residual < min_residual:
            best_vector, min_residual = vector, residual
        if residual <= 8 * EPSILON * abs(eigenvalue):
            break
    return best_vector, residual_history
