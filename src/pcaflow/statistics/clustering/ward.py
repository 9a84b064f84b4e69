"""Ward's hierarchy of weighted points, cut at several cluster counts."""

from collections.abc import Iterable

import numpy as np
from scipy.cluster.hierarchy import DisjointSet, linkage
from scipy.spatial.distance import cdist

from pcaflow.numerics.arrays import Array, Indices


def cut_ward_tree(points: Array, weights: Array, cluster_counts: Iterable[int]) -> dict[int, Indices]:
    """Return each point's cluster index, for each of `cluster_counts`, none of which may exceed `len(points)`."""
    merges = _list_unweighted_merges(points) if np.ptp(weights) == 0 else _list_weighted_merges(points, weights)
    clusters, merge_count, assignments = DisjointSet(range(len(points))), 0, {}
    for cluster_count in sorted(cluster_counts, reverse=True):
        for first, second in merges[merge_count : len(points) - cluster_count]:
            clusters.merge(first, second)
        merge_count = len(points) - cluster_count
        assignments[cluster_count] = np.unique([clusters[index] for index in clusters], return_inverse=True)[1]
    return assignments


def _list_unweighted_merges(points: Array) -> list[tuple[int, int]]:
    """Return the merges by increasing cost, each as the indices of one point of either cluster."""
    point_indices, merges = list(range(len(points))), []
    for first, second in linkage(points, "ward")[:, :2].astype(int).tolist():
        merges.append((point_indices[first], point_indices[second]))
        point_indices.append(point_indices[first])
    return merges


def _list_weighted_merges(points: Array, weights: Array) -> list[tuple[int, int]]:
    """Like `_list_unweighted_merges`, as neither SciPy nor scikit-learn accepts weights.

    Ward's criterion is reducible, so all pairs of mutual nearest neighbors can be merged in the same iteration.
    """
    centers, weights, point_indices = points.copy(), weights.copy(), np.arange(len(points))
    merges: list[tuple[float, int, int]] = []
    while len(centers) > 1:
        costs = cdist(centers, centers, "sqeuclidean") / np.add.outer(1 / weights, 1 / weights)
        np.fill_diagonal(costs, np.inf)
        indices, nearest = np.arange(len(centers)), costs.argmin(axis=1)
        first = np.flatnonzero((nearest[nearest] == indices) & (indices < nearest))
        second = nearest[first]
        merges += zip(costs[first, second], point_indices[first].tolist(), point_indices[second].tolist(), strict=True)
        weights[first] += weights[second]
        centers[first] += (centers[second] - centers[first]) * (weights[second] / weights[first])[:, None]
        remaining = np.delete(indices, second)
        centers, weights, point_indices = centers[remaining], weights[remaining], point_indices[remaining]
    return [(first_index, second_index) for _, first_index, second_index in sorted(merges)]
