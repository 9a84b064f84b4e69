"""Control limits for T² and Q of Gaussian rows.

Formats 1 and 2 store these, and the audit recomputes them. Current models use only the ratio between the limits for
new and for training rows, on tall tables.
"""

import numpy as np
from scipy.special import betaincinv, chdtri, fdtri

from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.statistics.control_limits import ControlLimits, make_empty_limits
from pcaflow.statistics.downdating import compute_held_out_distances, compute_training_q
from pcaflow.statistics.power_normal import compute_normal_prediction_limit, compute_normal_training_limit


def compute_gaussian_limits(
    fit: Fit, component_count: int, alpha: float, thread_count: int | None = 1
) -> ControlLimits:
    """Return the limits at significance level `alpha` for the first `component_count` components of `fit`."""
    limits = _compute_t2_limits(component_count, fit.moments.effective_sample_size, alpha)
    if limits["t2"] is None or component_count >= fit.spectrum.rank:
        return limits
    if len(fit.gram.factor):
        limits["q"] = compute_normal_training_limit(compute_training_q(fit, component_count), alpha)
        held_out_q = compute_held_out_distances(fit, component_count, thread_count)[1]
        limits["q_new"] = compute_normal_prediction_limit(held_out_q, alpha)
    else:
        limits["q"], limits["q_new"] = _compute_spectral_limits(fit, component_count, alpha)
    return limits


def compute_prediction_ratios(fit: Fit, component_count: int, alpha: float) -> list[float]:
    """Return the limit for new rows divided by that for training rows: for T², and for Q if there is a residual."""
    limits = _compute_t2_limits(component_count, fit.moments.effective_sample_size, alpha)
    ratios = [limits["t2_new"] / limits["t2"] if limits["t2"] and limits["t2_new"] else 1.0]
    if component_count < fit.spectrum.rank:
        training_limit, prediction_limit = _compute_spectral_limits(fit, component_count, alpha)
        ratios.append(prediction_limit / training_limit)
    return ratios


def compute_box_limits(
    spectrum: Spectrum, component_count: int, sample_size: float, relative_sum_of_squares: float, alpha: float
) -> ControlLimits:
    """Return the limits that format 1 models store: Box's formula on the uncorrected sample eigenvalues."""
    limits = _compute_t2_limits(component_count, sample_size, alpha)
    if limits["t2"] is not None and component_count < spectrum.rank:
        uncomputed_sum, uncomputed_square_sum = _compute_uncomputed_sums(spectrum, relative_sum_of_squares)
        residual_ratios = spectrum.explained_variance_ratio[component_count:]
        theta1, theta2 = residual_ratios.sum() + uncomputed_sum, (residual_ratios**2).sum() + uncomputed_square_sum
        q = float(spectrum.total_variance * theta2 / theta1 * chdtri(theta1**2 / theta2, alpha))
        limits["q"] = q * (sample_size - 1) / sample_size
        inflation = ((sample_size - 1) / (sample_size - component_count - 1)) ** 2
        limits["q_new"] = q * (sample_size + 1) / sample_size * inflation
    return limits


def _compute_t2_limits(component_count: int, sample_size: float, alpha: float) -> ControlLimits:
    """Return the T² limits of Tracy, Young and Mason: Beta for training rows, F for new rows."""
    limits = make_empty_limits(alpha)
    degrees_of_freedom = sample_size - component_count - 1
    if degrees_of_freedom >= 1:
        beta_quantile = betaincinv(component_count / 2, degrees_of_freedom / 2, 1 - alpha)
        limits["t2"] = float((sample_size - 1) ** 2 / sample_size * beta_quantile)
        f_quantile = fdtri(component_count, sample_size - component_count, 1 - alpha)
        f_scale = component_count * (sample_size**2 - 1) / (sample_size * (sample_size - component_count))
        limits["t2_new"] = float(f_scale * f_quantile)
    return limits


def _compute_uncomputed_sums(spectrum: Spectrum, relative_sum_of_squares: float) -> tuple[float, float]:
    """Return the sum and the sum of squares of the uncomputed variance ratios, from the trace and Frobenius norm."""
    ratios = spectrum.explained_variance_ratio
    uncomputed_sum = max(1 - ratios.sum(), 0) if ratios[-1] > 0 and len(ratios) < len(spectrum.components) else 0
    return uncomputed_sum, min(max(relative_sum_of_squares - (ratios**2).sum(), 0), uncomputed_sum * ratios[-1])


def _compute_spectral_limits(fit: Fit, component_count: int, alpha: float) -> tuple[float, float]:
    """Return the Q limits for training and new rows.

    Box approximates Q by a scaled χ² with the same mean and variance. Both are corrected here for sampling error.
    """
    spectrum, sample_size = fit.spectrum, fit.moments.effective_sample_size
    retained_ratios = spectrum.explained_variance_ratio[:component_count]
    residual_ratios = spectrum.explained_variance_ratio[component_count : spectrum.rank]
    uncomputed_sum, uncomputed_square_sum = _compute_uncomputed_sums(
        spectrum, fit.gram.metadata.relative_sum_of_squares
    )
    theta1, theta2 = residual_ratios.sum() + uncomputed_sum, (residual_ratios**2).sum() + uncomputed_square_sum
    # Model the uncomputed eigenvalues as one repeated eigenvalue with the same sum and sum of squares.
    multiplicities = np.ones(len(residual_ratios))
    if uncomputed_square_sum > 0:
        residual_ratios = np.append(residual_ratios, uncomputed_square_sum / uncomputed_sum)
        multiplicities = np.append(multiplicities, uncomputed_sum**2 / uncomputed_square_sum)
    # Overfitting rotates each retained component towards each residual one, more so for a small eigengap. This lowers Q
    # for training rows and raises it equally for new rows. The effect is capped at that of an exact tie.
    coupling = 2 * np.outer(retained_ratios, residual_ratios) / sample_size
    eigengaps = np.subtract.outer(retained_ratios, residual_ratios)
    optimism = (coupling / np.maximum(eigengaps, np.sqrt(coupling))).sum(axis=0) @ multiplicities
    inflation = np.exp(optimism / theta1)  # for large eigengaps, about ((n − 1)/(n − k − 1))²
    training_mean = theta1 * (sample_size - 1) / sample_size
    new_mean = theta1 * inflation * (sample_size + 1) / sample_size
    # Sampling error disperses the eigenvalues, which adds theta1²/n to their sum of squares.
    residual_degrees_of_freedom = sample_size - component_count - 1
    residual_dimension = len(spectrum.components) - component_count
    degrees_of_freedom = 1 / max(theta2 / theta1**2 - 1 / residual_degrees_of_freedom, 1 / residual_dimension)
    # A row of low weight barely influences the fit, so its Q is distributed like that of a new row.
    weighted_training_mean = new_mean - (new_mean - training_mean) * sample_size / fit.moments.row_count
    f_quantile = fdtri(degrees_of_freedom, degrees_of_freedom * residual_degrees_of_freedom, 1 - alpha)
    return (
        float(
            spectrum.total_variance * weighted_training_mean * chdtri(degrees_of_freedom, alpha) / degrees_of_freedom
        ),
        float(spectrum.total_variance * new_mean * f_quantile),
    )
