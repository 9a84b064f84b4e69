"""Reconstruction error by component count, for pcaflow, scikit-learn and uncentered PCA."""

import numpy as np
from sklearn.decomposition import PCA

from pcaflow.numerics.arrays import TOLERANCE, Array, compute_squared_norms
from pcaflow.numerics.fitting import compute_verified_spectrum
from pcaflow.numerics.scaling import Scaling, is_wide
from pcaflow.numerics.spectrum import MAX_DEFAULT_COMPONENTS, MAX_FULL_SOLVE_SIZE, Spectrum
from pcaflow.numerics.verification import VerificationCheck, make_check

# Above this many columns per row, the SVD is several times faster in an orthonormal basis of the row space.
MAX_DIRECT_SVD_ASPECT_RATIO = 2
# Above both limits, most of the SVD's time would go to the left singular vectors, which are not used.
MIN_REDUCED_ASPECT_RATIO, MAX_UNREDUCED_COLUMNS = 6, 100


def compare_reconstruction_errors(
    rows: Array, weights: Array | None, is_sample: bool, scaling: Scaling, spectrum: Spectrum, retained_count: int
) -> tuple[Array, VerificationCheck]:
    """Return the reconstruction errors of the scaled `rows`, and a check that pcaflow's match scikit-learn's.

    The errors have one row per component count and three columns: pcaflow, scikit-learn and uncentered PCA.
    """
    is_centered = scaling.method != "none"
    uncentered_rows = rows + scaling.center / scaling.scale
    if is_sample and is_centered:
        rows = rows - np.average(rows, axis=0, weights=weights)
    if weights is not None:
        sqrt_weights = np.sqrt(weights / weights.mean())[:, None]
        rows, uncentered_rows = rows * sqrt_weights, uncentered_rows * sqrt_weights
    max_rank = min(rows.shape)
    max_count = int(np.clip(retained_count, 10, MAX_DEFAULT_COMPONENTS)) if max_rank > MAX_FULL_SOLVE_SIZE else max_rank
    component_count = min(spectrum.components.shape[1], max_rank, max_count)
    # Both libraries are refitted to a sample, so that they must still agree to rounding error.
    components = (
        compute_uncentered_components(rows, component_count) if is_sample else spectrum.components[:, :component_count]
    )
    component_count = components.shape[1]  # there are no components beyond the numerical rank
    pcaflow_errors = compute_reconstruction_errors(rows, components, component_count)
    sklearn_errors = compute_sklearn_errors(rows, component_count, is_centered and weights is None)
    uncentered_components = compute_uncentered_components(uncentered_rows, component_count)
    uncentered_errors = compute_reconstruction_errors(uncentered_rows, uncentered_components, component_count)
    difference = np.abs(pcaflow_errors - sklearn_errors).max() / (compute_squared_norms(rows).mean() or 1.0)
    agreement = make_check("scikit-learn", "max |ours − scikit-learn's MSE| / total", difference, 10 * TOLERANCE)
    return np.column_stack([pcaflow_errors, sklearn_errors, uncentered_errors]), agreement


def compute_reconstruction_errors(rows: Array, components: Array, component_count: int) -> Array:
    """Return the mean squared residual norm of `rows` using the first 1, 2, … `component_count` components.

    Each error is the residual with all `components` plus the variance of the omitted scores, which avoids cancellation.
    """
    scores = rows @ components
    residual = compute_squared_norms(rows - scores @ components.T).mean()
    explained_variance = np.pad(
        compute_squared_norms(scores.T) / len(rows), (0, max(0, component_count - components.shape[1]) + 1)
    )
    return residual + np.cumsum(explained_variance[::-1])[::-1][1 : component_count + 1]


def compute_uncentered_components(rows: Array, component_count: int) -> Array:
    """Return the leading eigenvectors of XᵀX for X = `rows`, using pcaflow's solver."""
    factor = rows if is_wide(*rows.shape) else None
    gram = rows.T @ rows if factor is None else rows @ rows.T
    return compute_verified_spectrum(gram, float(np.trace(gram)), component_count, factor)[0].components[
        :, :component_count
    ]


def compute_sklearn_errors(rows: Array, component_count: int, is_centered: bool) -> Array:
    """Return the reconstruction errors of `rows` under scikit-learn's first 1, 2, … `component_count` components.

    scikit-learn always centers and accepts no weights. Unless `is_centered`, `rows` is stacked with its negation, which
    has zero mean and the same components, so the weighted and uncentered problems can be solved too.
    """
    if rows.shape[1] > MAX_DIRECT_SVD_ASPECT_RATIO * len(rows):
        rows = np.linalg.qr(rows.T, mode="r").T  # an orthonormal change of basis leaves the errors unchanged
    fitted_rows = rows
    if len(rows) > MIN_REDUCED_ASPECT_RATIO * rows.shape[1] and rows.shape[1] > MAX_UNREDUCED_COLUMNS:
        fitted_rows, is_centered = np.linalg.qr(rows, mode="r"), False  # R has the same right singular vectors
    pca = PCA(n_components=component_count, svd_solver="full")
    pca.fit(fitted_rows if is_centered else np.vstack([fitted_rows, -fitted_rows]))
    return compute_reconstruction_errors(rows, pca.components_.T, component_count)
