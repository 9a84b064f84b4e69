"""Negative binomial dispersions of sequencing counts, and their trend over the mean."""

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array

# The thresholds of DESeq2's parametric fit.
MIN_DISPERSION = 1e-6  # smaller estimates lie at the optimizer's lower bound
MIN_TREND_RATIO, MAX_TREND_RATIO = 1e-4, 15  # a dispersion outside these multiples of the trend is an outlier
INITIAL_COEFFICIENTS = (0.1, 1.0)
TREND_TOLERANCE = 1e-3

GLM_TOLERANCE = 1e-10
MAX_ITERATIONS = 1_000
MIN_GENES = 3  # one more than the trend has coefficients

# PyDESeq2's bounds on a dispersion and on a fitted mean. The upper bound is raised to the row count.
MIN_ESTIMATE, MAX_ESTIMATE, MIN_FITTED_MEAN = 1e-8, 10.0, 0.5
GRID_SIZE, LOG_DISPERSION_TOLERANCE = 12, 1e-5


def estimate_dispersions(counts: Array, size_factors: Array) -> Array:
    """Return the Cox–Reid dispersion of each column of `counts`, under an intercept-only design.

    This is the objective of PyDESeq2's gene-wise estimate, minimized for all columns at once instead of in a loop.
    """
    try:
        from pydeseq2.distributions import nb_nll
    except ImportError as error:
        raise PcaflowError(
            "transform: vst needs PyDESeq2. Install it with `pip install 'pydeseq2>=0.7'`, under Python 3.14: "
            "its dependency h5py has no build for Python 3.15."
        ) from error
    from scipy.optimize.elementwise import find_minimum

    normalized = counts / size_factors[:, None]
    fitted_means = np.maximum(np.outer(size_factors, normalized.mean(axis=0)), MIN_FITTED_MEAN)

    def compute_losses(log_dispersions: Array, column_indices: Array) -> Array:
        indices, dispersions = column_indices.astype(np.int64), np.exp(log_dispersions)
        means = fitted_means[:, indices]
        adjustment = np.log((means / (1 + means * dispersions)).sum(axis=0)) / 2
        return np.asarray(nb_nll(counts[:, indices], means, dispersions) + adjustment)

    grid = np.linspace(np.log(MIN_ESTIMATE), np.log(max(MAX_ESTIMATE, len(counts))), GRID_SIZE)
    # A minimum between the upper bound and the previous grid point needs a bracket too.
    grid = np.insert(grid, -1, grid[-1] - 0.01)
    # DESeq2 starts from a moment estimate, and does not leave the lower bound, where the objective is flat.
    is_overdispersed = _estimate_by_moments(normalized, size_factors) > MIN_ESTIMATE
    columns = np.flatnonzero(is_overdispersed).astype(np.float64)
    if not columns.size:
        return np.full(counts.shape[1], MIN_ESTIMATE)
    best_indices = np.argmin([compute_losses(np.full(len(columns), point), columns) for point in grid], axis=0)
    log_dispersions, is_bracketed = grid[best_indices], (best_indices > 0) & (best_indices < len(grid) - 1)
    if is_bracketed.any():
        bracket = [grid[best_indices[is_bracketed] + offset] for offset in (-1, 0, 1)]
        tolerances = {"xatol": LOG_DISPERSION_TOLERANCE}
        result = find_minimum(compute_losses, bracket, args=(columns[is_bracketed],), tolerances=tolerances)
        # Rounding error can invalidate the bracket of a flat objective.
        log_dispersions[is_bracketed] = np.where(result.success, result.x, bracket[1])
    estimates = np.full(counts.shape[1], MIN_ESTIMATE)
    estimates[is_overdispersed] = np.exp(log_dispersions)
    return estimates


def _estimate_by_moments(normalized: Array, size_factors: Array) -> Array:
    """Return the smaller of DESeq2's rough and moment estimates for each column of the `normalized` counts."""
    means = normalized.mean(axis=0)
    floored_means = np.maximum(means, 1)
    rough = (((normalized - floored_means) ** 2 - floored_means) / floored_means**2).sum(axis=0) / (len(normalized) - 1)
    return np.minimum(rough, (normalized.var(axis=0, ddof=1) - means * np.mean(1 / size_factors)) / means**2)


def fit_dispersion_trend(means: Array, dispersions: Array) -> tuple[float, float]:
    """Return the intercept and slope of `dispersions` over 1 / `means`, with outliers removed iteratively.

    This is DESeq2's parametric fit, with the slope constrained to be non-negative. PyDESeq2's version keeps the
    estimates below MIN_DISPERSION, and so fails on low counts.
    """
    design = np.column_stack([np.ones(len(means)), 1 / means])
    coefficients = np.array(INITIAL_COEFFICIENTS)
    for _ in range(MAX_ITERATIONS):
        ratios = dispersions / (design @ coefficients)
        inliers = (dispersions > MIN_DISPERSION) & (ratios > MIN_TREND_RATIO) & (ratios < MAX_TREND_RATIO)
        if inliers.sum() < MIN_GENES:
            raise _create_trend_error(
                f"{inliers.sum()} of {len(means):,} columns have a usable dispersion, and it needs {MIN_GENES}"
            )
        previous, coefficients = coefficients, _fit_gamma_glm(design[inliers], dispersions[inliers], coefficients)
        if np.allclose(coefficients, previous, rtol=TREND_TOLERANCE, atol=0):
            break
    else:
        raise _create_trend_error(f"outlier removal did not converge in {MAX_ITERATIONS:,} iterations")
    intercept, slope = coefficients.tolist()
    if intercept == 0:
        raise _create_trend_error("the asymptotic dispersion is 0, as for Poisson counts")
    return intercept, slope


def _fit_gamma_glm(design: Array, response: Array, initial_coefficients: Array) -> Array:
    """Return the non-negative coefficients of a gamma GLM with identity link, by reweighted least squares."""
    from scipy.optimize import nnls  # slow to import

    fitted = design @ initial_coefficients
    for _ in range(MAX_ITERATIONS):
        coefficients, _ = nnls(design / fitted[:, None], response / fitted)
        updated = design @ coefficients
        if np.allclose(updated, fitted, rtol=GLM_TOLERANCE, atol=0):
            return coefficients
        fitted = (fitted + updated) / 2  # full steps can oscillate under the identity link
    raise _create_trend_error(f"the gamma regression did not converge in {MAX_ITERATIONS:,} iterations")


def _create_trend_error(reason: str) -> PcaflowError:
    return PcaflowError(f"transform: vst cannot fit a dispersion trend: {reason}. Use `transform: log1p`.")
