"""The bootstrap stability of each cluster: its mean Jaccard index with the closest cluster of a resample."""

import numpy as np

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.statistics.clustering.partition import WeightedPoints, consolidate_clusters, cut_preclusters

MAX_STRATUM_POINTS = 20


def compute_stability(
    data: WeightedPoints,
    precluster_indices: Indices,
    cluster_indices: Indices,
    resample_count: int,
    seed: int,
) -> list[float]:
    """Return the stability of each cluster.

    Each resample is clustered again, from the same preclusters. One that has no row of a cluster scores 0 for it.
    """
    points, weights, row_counts = data.points, data.weights, data.row_counts
    cluster_count, rng = int(cluster_indices.max()) + 1, np.random.default_rng([seed, 1])
    strata = precluster_indices * cluster_count + cluster_indices
    selected, expansion_factors = _subsample_strata(strata, rng)
    probabilities = row_counts[selected] * expansion_factors
    row_weights, row_count = (weights / row_counts)[selected], int(row_counts.sum())
    jaccard_sums = np.zeros(cluster_count)
    for _ in range(resample_count):
        draw_counts = rng.multinomial(row_count, probabilities / probabilities.sum())
        drawn, drawn_weights = selected[draw_counts > 0], (draw_counts * row_weights)[draw_counts > 0]
        if len(np.unique(precluster_indices[drawn])) < 2:
            continue
        centers = cut_preclusters(points[drawn], drawn_weights, precluster_indices[drawn], [cluster_count])
        partition = consolidate_clusters(points[drawn], drawn_weights, centers[cluster_count])
        overlaps = np.zeros((cluster_count, len(partition.centers)))
        np.add.at(overlaps, (cluster_indices[drawn], partition.cluster_indices), drawn_weights)
        jaccard_sums += (overlaps / (np.add.outer(overlaps.sum(axis=1), overlaps.sum(axis=0)) - overlaps)).max(axis=1)
    return (jaccard_sums / resample_count).tolist() if resample_count else []


def _subsample_strata(strata: Indices, rng: np.random.Generator) -> tuple[Indices, Array]:
    """Return the indices of at most MAX_STRATUM_POINTS points per stratum, and how many points each represents.

    This bounds the cost of a resample. A simple random sample would omit the small clusters of a skewed table.
    """
    order = np.lexsort([rng.random(len(strata)), strata])
    ranks = np.arange(len(strata)) - np.searchsorted(strata[order], strata[order])
    selected = np.sort(order[ranks < MAX_STRATUM_POINTS])
    return selected, np.maximum(np.bincount(strata)[strata[selected]] / MAX_STRATUM_POINTS, 1)
