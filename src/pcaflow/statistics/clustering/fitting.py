"""Cluster a matrix of scores: a given number of clusters, or as many as are separated."""

from dataclasses import replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, compute_binary_scale
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.statistics.clustering.partition import (
    MAX_WARD_POINTS,
    WeightedPoints,
    compute_preclusters,
    consolidate_clusters,
    cut_preclusters,
)
from pcaflow.statistics.clustering.records import Clustering
from pcaflow.statistics.clustering.separation import MIN_CLUSTER_ROWS, count_separated_clusters
from pcaflow.statistics.clustering.stability import compute_stability

MAX_AUTO_CLUSTERS, DEFAULT_RESAMPLE_COUNT = 10, 50
# Scores are rounded to this many bits, so that rounding error, which varies with the shards, breaks no tie.
SCORE_BITS = 32


def cluster_scores(
    scores: Array,
    row_weights: Array,
    clusters: int | Literal["auto"],
    resample_count: int | None = None,
    seed: int = 0,
    is_categorical: bool = False,
) -> Clustering:
    """Cluster the rows of `scores`. `resample_count` is that of the bootstrap: None for the default, 0 for none."""
    offsets, row_weights = scores.mean(axis=0), row_weights / row_weights.max()  # uncentered scores have a large mean
    scale = compute_binary_scale(scores - offsets)
    rounded_scores = np.round((scores - offsets) / scale * 2**SCORE_BITS) / 2**SCORE_BITS
    points, point_indices = np.unique(rounded_scores, axis=0, return_inverse=True)
    weights = np.bincount(point_indices, row_weights)
    data = WeightedPoints(points, weights, np.bincount(point_indices, row_weights**2), np.bincount(point_indices))
    no_clusters = Clustering(None, [], 0, len(scores), clusters == "auto", len(points) > MAX_WARD_POINTS, False)
    if not (cluster_counts := _list_cluster_counts(clusters, len(points), len(scores))):
        return no_clusters
    # The sums of scikit-learn's k-means depend on its thread count.
    with limit_blas_threads(), threadpool_limits(1, "openmp"):
        precluster_indices = compute_preclusters(points, weights, seed)
        ward_centers = cut_preclusters(points, weights, precluster_indices, cluster_counts)
        partitions = [consolidate_clusters(points, weights, ward_centers[count]) for count in cluster_counts]
        separated_counts = [count_separated_clusters(data, partition, is_categorical) for partition in partitions]
        if clusters == "auto" and not any(separated_counts):
            return no_clusters
        partition = partitions[np.argmax(separated_counts)]
        order = np.lexsort(partition.centers.T[::-1])
        cluster_indices = np.argsort(order)[partition.cluster_indices]
        resample_count = DEFAULT_RESAMPLE_COUNT if resample_count is None else resample_count
        stability = compute_stability(data, precluster_indices, cluster_indices, resample_count, seed)
    return replace(
        no_clusters,
        centers=partition.centers[order] * scale + offsets,
        stability=stability,
        resample_count=resample_count,
        is_separated=any(separated_counts),
    )


def _list_cluster_counts(clusters: int | Literal["auto"], point_count: int, row_count: int) -> range:
    if clusters == "auto":
        return range(2, min(MAX_AUTO_CLUSTERS, point_count, row_count // MIN_CLUSTER_ROWS) + 1)
    if clusters > point_count:
        raise PcaflowError(
            f"clusters: expected at most {point_count}, the number of rows with distinct scores, got {clusters}."
        )
    return range(clusters, clusters + 1)
