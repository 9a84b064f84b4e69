"""The solver of Palya's article, including its defects, as a baseline for accuracy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, compute_binary_scale
from pcaflow.numerics.verification import compute_orthogonality_error, compute_residual_norms

MAX_ITERATIONS, STEP_TOLERANCE, MIN_EIGENVALUE = 100, 1e-5, 1e-5


@dataclass(frozen=True)
class SolverAccuracy:
    pair_count: Annotated[int, Field(alias="pairs")]
    orthonormality_error: Annotated[float, Field(alias="orthonormality")]
    max_residual: Annotated[float, Field(alias="residual")]
    out_of_order_count: Annotated[int, Field(alias="out_of_order")]


def compute_textbook_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Return eigenvalues and eigenvectors by plain power iteration with Hotelling deflation (subtracting λxxᵀ).

    Each iteration starts from a vector of ones and stops at `STEP_TOLERANCE` or `MAX_ITERATIONS`. Eigenvalues below
    `MIN_EIGENVALUE` are discarded.
    """
    scale = compute_binary_scale(matrix)
    deflated = matrix / scale
    eigenvalues, eigenvectors = np.zeros(len(matrix)), np.zeros_like(matrix)
    for index in range(len(matrix)):
        vector = np.ones(len(matrix))
        for _ in range(MAX_ITERATIONS):
            product = deflated @ vector
            previous_vector, vector = vector, product / (np.linalg.norm(product) or 1.0)
            if np.linalg.norm(vector - previous_vector) < STEP_TOLERANCE:
                break
        eigenvalues[index], eigenvectors[:, index] = vector @ deflated @ vector, vector
        deflated -= eigenvalues[index] * np.outer(vector, vector)
    is_retained = eigenvalues * scale >= MIN_EIGENVALUE
    return eigenvalues[is_retained] * scale, eigenvectors[:, is_retained]


def measure_accuracy(matrix: Array, eigenvalues: Array, eigenvectors: Array, max_eigenvalue: float) -> SolverAccuracy:
    """Return the errors of eigenpairs of `matrix`, with residuals relative to `max_eigenvalue`."""
    residuals = compute_residual_norms(
        matrix / max_eigenvalue @ eigenvectors, eigenvectors, eigenvalues / max_eigenvalue
    )
    return SolverAccuracy(
        pair_count=len(eigenvalues),
        orthonormality_error=float(np.abs(compute_orthogonality_error(eigenvectors)).max(initial=0)),
        max_residual=float(residuals.max(initial=0)),
        out_of_order_count=int(np.count_nonzero(np.diff(eigenvalues) > 0)),
    )
