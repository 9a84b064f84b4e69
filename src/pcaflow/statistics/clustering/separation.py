"""Test whether clusters are separated by regions of low density. A unimodal distribution has none, however skewed.

The rows of two clusters are projected on the line through their centers, which are at positions 0 and 1. If the
projection is unimodal, a window between the centers has at least the weight of the window at one of the centers.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pcaflow.numerics.arrays import Array, Indices, compute_squared_norms, divide_or_zero
from pcaflow.statistics.clustering.partition import Partition, WeightedPoints

MIN_CLUSTER_ROWS = 5  # smaller clusters are outliers, and neither pass nor fail the test
WINDOW_WIDTH = 0.4
MAX_SHIFT = 0.1  # of the middle window, which then adjoins the window of a center
NOMINAL_DISTANCE = 5  # in standard deviations; about the smallest that the test detects


@dataclass(frozen=True)
class _Thresholds:
    max_density_ratio: float
    min_z_score: float


# Chosen by simulation, as the clusters are fitted to the rows that test them. `make calibration` measures the result.
# Categories are discrete, so they have shallow density minima even without clusters.
NUMERIC_THRESHOLDS, CATEGORICAL_THRESHOLDS = _Thresholds(0.5, 2.2), _Thresholds(0.2, 2.8)


def count_separated_clusters(data: WeightedPoints, partition: Partition, is_categorical: bool) -> int:
    """Return the number of clusters with at least MIN_CLUSTER_ROWS rows if every pair of them is separated, else 0.

    Unless `is_categorical`, identical rows are a single observation. In numeric data they come from zeros, detection
    limits or rounding, which would otherwise each make a cluster.
    """
    tested_indices = np.flatnonzero(np.bincount(partition.cluster_indices, data.row_counts) >= MIN_CLUSTER_ROWS)
    # The nearest pair is the likeliest to fail.
    pairs = sorted(combinations(tested_indices.tolist(), 2), key=lambda pair: math.dist(*partition.centers[list(pair)]))
    is_separated = pairs and all(_is_pair_separated(data, partition, *pair, is_categorical) for pair in pairs)
    return len(tested_indices) if is_separated else 0


def _is_pair_separated(
    data: WeightedPoints, partition: Partition, first_index: int, second_index: int, is_categorical: bool
) -> bool:
    thresholds = CATEGORICAL_THRESHOLDS if is_categorical else NUMERIC_THRESHOLDS
    mask = (partition.cluster_indices == first_index) | (partition.cluster_indices == second_index)
    weights, sides = data.weights[mask], (partition.cluster_indices[mask] == second_index).astype(np.int64)
    positions = _project_held_out(data.points[mask], weights, sides, partition.centers[[first_index, second_index]])
    cluster_weights = np.bincount(sides, weights)
    start, stop = np.bincount(sides, weights * positions) / cluster_weights
    # The minimum density of two Gaussians is nearer to the smaller one, by their log-ratio over the squared distance.
    shift = np.clip(np.log(cluster_weights[0] / cluster_weights[1]) / NOMINAL_DISTANCE**2, -MAX_SHIFT, MAX_SHIFT)
    window_centers = start + (stop - start) * np.array([0, 1, 0.5 + shift])
    windows = np.abs(positions - window_centers[:, None]) < (stop - start) * WINDOW_WIDTH / 2
    totals, variances = windows @ weights, windows @ (data.squared_weights[mask] if is_categorical else weights**2)
    is_low = totals[2] <= thresholds.max_density_ratio * totals[:2]
    is_significant = totals[:2] - totals[2] > thresholds.min_z_score * np.sqrt(variances[:2] + variances[2])
    return bool((is_low & is_significant).all())


def _project_held_out(points: Array, weights: Array, sides: Indices, centers: Array) -> Array:
    """Return each point's position along the two `centers`, less the part that is due to its effect on its own center.

    With many components and few rows, that effect alone would separate any two sets of rows.
    """
    direction, residuals = centers[1] - centers[0], points - centers[sides]
    squared_length = direction @ direction
    offsets = residuals @ direction / squared_length
    squared_deviations = compute_squared_norms(residuals) / squared_length - offsets**2
    leverages = divide_or_zero(weights, np.bincount(sides, weights)[sides] - weights)
    return sides + offsets + (1 - 2 * sides) * leverages * squared_deviations
