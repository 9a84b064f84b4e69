"""Comparison of the result with scikit-learn's, and of the solver with the textbook algorithm."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.textbook import SolverAccuracy, compute_textbook_eigenpairs, measure_accuracy
from pcaflow.numerics.verification import VerificationCheck


@dataclass(frozen=True)
class Comparison:
    row_count: Annotated[int, Field(alias="rows")]
    agreement: VerificationCheck
    solver_accuracies: Annotated[dict[str, SolverAccuracy] | None, Field(alias="solvers")]


def measure_solver_accuracies(
    gram: Array, eigenvalues: Array, eigenvectors: Array, row_count: int
) -> dict[str, SolverAccuracy]:
    """Return, by solver name, the accuracy of the given eigenpairs of `gram` and of the textbook solver's."""
    # The article decomposes MᵀM without dividing by n − 1.
    textbook_values, textbook_vectors = compute_textbook_eigenpairs(gram * (row_count - 1))
    return {
        "pcaflow": measure_accuracy(gram, eigenvalues, eigenvectors, eigenvalues[0]),
        "textbook": measure_accuracy(gram, textbook_values / (row_count - 1), textbook_vectors, eigenvalues[0]),
    }
