"""The step that compares a decomposition with scikit-learn and with the textbook solver."""

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.reconstruction import compare_reconstruction_errors
from pcaflow.numerics.scaling import Scaling
from pcaflow.numerics.spectrum import MAX_FULL_SOLVE_SIZE, Spectrum
from pcaflow.numerics.verification import require_passed
from pcaflow.pipeline.sampling import Sample
from pcaflow.statistics.comparison import Comparison, measure_solver_accuracies


def compare_solvers(
    scaling: Scaling,
    spectrum: Spectrum,
    retained_count: int,
    row_count: int,
    sample: Sample,
    eigenproblem: tuple[Array, Array, Array] | None = None,
) -> tuple[Array, Comparison]:
    """Return the reconstruction errors, of shape (component counts, 3), and a summary. Raises if scikit-learn differs.

    Given `eigenproblem`, as (Gram matrix, eigenvalues, eigenvectors), it runs the textbook solver on a small matrix.
    """
    is_partial = len(sample.values) < row_count
    errors, agreement = compare_reconstruction_errors(
        sample.values, sample.weights, is_partial, scaling, spectrum, retained_count
    )
    require_passed([agreement])
    accuracies = None
    if eigenproblem is not None and len(eigenproblem[0]) <= MAX_FULL_SOLVE_SIZE:
        accuracies = measure_solver_accuracies(*eigenproblem, row_count)
    return errors, Comparison(len(sample.values), agreement, accuracies)
