"""Limits for distances of which some power is Gaussian, as it is for T² and Q of light-tailed rows."""

import numpy as np
import scipy  # loads `special` on first use, which scoring never reaches

from pcaflow.numerics.arrays import Array

# The cube root of a χ² variable is nearly Gaussian (Wilson and Hilferty). The last exponent approximates a logarithm.
TRANSFORM_EXPONENTS = [1 / 3, 1 / 4, 1 / 5, 1 / 7, 1 / 10, 1 / 20]


def compute_normal_training_limit(distances: Array, alpha: float) -> float:
    """Return the limit for training rows, each of which contributes to the mean and deviation of `distances`."""
    sample_size = len(distances)
    t_quantile = scipy.special.stdtrit(sample_size - 2, 1 - alpha)
    z_score = t_quantile * (sample_size - 1) / np.sqrt(sample_size * (sample_size - 2 + t_quantile**2))
    return _compute_power_normal_limit(distances, TRANSFORM_EXPONENTS[0], z_score)


def compute_normal_prediction_limit(distances: Array, alpha: float) -> float:
    """Return the limit for new rows, from the held-out `distances`.

    A few large residual eigenvalues skew Q further, so use the largest exponent that removes the right skew.
    """
    exponent = next(
        (
            exponent
            for exponent in TRANSFORM_EXPONENTS
            if ((distances**exponent - (distances**exponent).mean()) ** 3).sum() <= 0
        ),
        TRANSFORM_EXPONENTS[-1],
    )
    return _compute_power_normal_limit(
        distances, exponent, scipy.special.stdtrit(len(distances) - 1, 1 - alpha) * np.sqrt(1 + 1 / len(distances))
    )


def _compute_power_normal_limit(distances: Array, exponent: float, z_score: float) -> float:
    """Return the value whose `exponent`-th power is `z_score` standard deviations above the mean power."""
    transformed = distances**exponent
    # The margin keeps rows whose distances differ only by rounding error on the same side of the limit.
    return float((transformed.mean() + z_score * transformed.std(ddof=1)) ** (1 / exponent) * (1 + 1e-9))
