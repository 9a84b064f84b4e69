"""Partition weighted points as FactoMineR's HCPC does: Ward's method, consolidated by k-means."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.statistics.clustering.records import compute_center_distances
from pcaflow.statistics.clustering.ward import cut_ward_tree

# Ward's method needs memory quadratic in its points, so more points than this are pre-clustered by k-means.
MAX_WARD_POINTS, PRECLUSTER_COUNT, PRECLUSTER_ITERATIONS = 1000, 200, 5
MAX_LLOYD_ITERATIONS = 1000
TRANSFER_TOLERANCE = 1e-9  # the relative gain below which a transfer is rounding error


@dataclass(frozen=True)
class WeightedPoints:
    """The distinct rows of a matrix of scores."""

    points: Array  # (points, components)
    weights: Array  # the total weight of the rows at each point
    squared_weights: Array  # the sum over those rows
    row_counts: Indices


@dataclass(frozen=True)
class Partition:
    cluster_indices: Indices  # one per point
    centers: Array  # (clusters, components), the weighted means


def compute_preclusters(points: Array, weights: Array, seed: int) -> Indices:
    """Return the index of each point's leaf in Ward's tree. Up to MAX_WARD_POINTS, each point is a leaf."""
    if len(points) <= MAX_WARD_POINTS:
        return np.arange(len(points))
    random_state = np.random.RandomState(np.random.MT19937(seed))
    centers, _ = kmeans_plusplus(
        points, PRECLUSTER_COUNT, sample_weight=weights, random_state=random_state, n_local_trials=1
    )
    return _run_lloyd(points, weights, centers, PRECLUSTER_ITERATIONS)


def cut_preclusters(
    points: Array, weights: Array, precluster_indices: Indices, cluster_counts: Iterable[int]
) -> dict[int, Array]:
    """Return the centers of Ward's clusters for each of `cluster_counts`, or of every precluster if they are fewer."""
    leaves, leaf_weights = compute_means(points, weights, precluster_indices)
    feasible_counts = {count: min(count, len(leaves)) for count in cluster_counts}
    assignments = cut_ward_tree(leaves, leaf_weights, set(feasible_counts.values()))
    return {
        count: compute_means(leaves, leaf_weights, assignments[feasible_count])[0]
        for count, feasible_count in feasible_counts.items()
    }


def consolidate_clusters(points: Array, weights: Array, initial_centers: Array) -> Partition:
    """Run k-means from `initial_centers`."""
    cluster_indices = _run_lloyd(points, weights, initial_centers, MAX_LLOYD_ITERATIONS)
    if len(points) <= MAX_WARD_POINTS:  # with more points, one transfer hardly moves a center
        _transfer_points(points, weights, cluster_indices)
    return Partition(cluster_indices, compute_means(points, weights, cluster_indices)[0])


def compute_means(points: Array, weights: Array, group_indices: Indices) -> tuple[Array, Array]:
    """Return the weighted mean and the total weight of each group that has a point, by increasing group index."""
    totals = np.bincount(group_indices, weights)
    sums = csc_array((weights, group_indices, np.arange(len(points) + 1))) @ points
    return sums[totals > 0] / totals[totals > 0, None], totals[totals > 0]


def _run_lloyd(points: Array, weights: Array, centers: Array, max_iterations: int) -> Indices:
    estimator = KMeans(len(centers), init=centers, n_init=1, max_iter=max_iterations, tol=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it reports an empty cluster
        cluster_indices = estimator.fit_predict(points, sample_weight=weights)
    return np.cumsum(np.bincount(cluster_indices) > 0)[cluster_indices] - 1


def _transfer_points(points: Array, weights: Array, cluster_indices: Indices) -> None:
    """Apply Hartigan's transfers to `cluster_indices` in place, until none reduces the within-cluster sum of squares.

    R's kmeans, which HCPC calls, has this stopping rule. Lloyd's algorithm stops earlier, as it ignores that a point
    moves both centers.
    """
    point_indices = np.arange(len(points))
    while True:
        centers, totals = compute_means(points, weights, cluster_indices)
        distances, own_totals = compute_center_distances(points, centers), totals[cluster_indices]
        remaining_totals = np.where(own_totals > weights, own_totals - weights, np.inf)  # a last point stays
        removal_gains = distances[cluster_indices, point_indices] * own_totals / remaining_totals
        insertion_costs = distances * totals[:, None] / (totals[:, None] + weights)
        insertion_costs[cluster_indices, point_indices] = np.inf
        gains = weights * ((1 - TRANSFER_TOLERANCE) * removal_gains - insertion_costs.min(axis=0))
        if gains[best_index := gains.argmax()] <= 0:
            return
        cluster_indices[best_index] = insertion_costs[:, best_index].argmin()
