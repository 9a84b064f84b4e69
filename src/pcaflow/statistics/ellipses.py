"""The centroid and 95% ellipse of a group of points in two dimensions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pcaflow.numerics.arrays import Array

Region = Literal["mean", "rows", "none"]
CONFIDENCE_LEVEL = 0.95
MIN_ROWS = 6  # the ellipse of the mean extends to 1.7 standard deviations; with 4 rows, to 3.8


@dataclass(frozen=True)
class Ellipse:
    center: Array
    outline: Array  # shape (points, 2); empty if the group is too small


def compute_ellipse(points: Array, weights: Array, region: Region) -> Ellipse:
    """Return Hotelling's confidence region of the mean, or the 95% contour of the fitted Gaussian, per `region`."""
    weights = weights if weights.any() else np.ones(len(weights))
    center = np.average(points, axis=0, weights=weights)
    sample_size = weights.sum() ** 2 / (weights**2).sum()  # Kish's effective sample size
    if region == "none" or sample_size < MIN_ROWS - 1e-9:
        return Ellipse(center, np.empty((0, 2)))
    # With two degrees of freedom the F and χ² quantiles have closed forms, which avoids importing scipy.stats.
    if region == "mean":
        t_squared = (sample_size - 1) * ((1 - CONFIDENCE_LEVEL) ** (-2 / (sample_size - 2)) - 1)
        squared_radius = t_squared / sample_size
    else:
        squared_radius = -2 * np.log(1 - CONFIDENCE_LEVEL)
    variances, eigenvectors = np.linalg.eigh(np.cov(points.T, aweights=weights))
    angles = np.linspace(0, 2 * np.pi, 73)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return Ellipse(center, center + (circle * np.sqrt(squared_radius * np.maximum(variances, 0))) @ eigenvectors.T)
