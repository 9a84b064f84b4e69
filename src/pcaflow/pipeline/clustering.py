"""The step that clusters the fitted rows by their scores."""

from typing import Literal

import numpy as np

from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.rows import BatchStream
from pcaflow.statistics.clustering.fitting import cluster_scores
from pcaflow.statistics.clustering.records import Clustering
from pcaflow.statistics.sampling import MAX_SAMPLE_ROWS, sample_sorted_indices

MAX_SCORE_ELEMENTS, MIN_SAMPLE_ROWS = 10_000_000, 10_000


def fit_clusters(
    model: Model, rows: BatchStream, clusters: int | Literal["auto"], resample_count: int | None, seed: int
) -> Clustering:
    """Cluster the inliers among the raw `rows`, or a seeded sample of them that does not depend on the shards."""
    sample_size = min(MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SCORE_ELEMENTS // model.component_count))
    sampled_indices = sample_sorted_indices(rows.row_count, sample_size, seed)
    scores, weights, offset = [], [], 0
    for batch in rows.iter_batches():
        scored = model.score_rows(batch, batch.file, is_new=False)
        start, stop = np.searchsorted(sampled_indices, [offset, offset + len(batch.values)])
        indices = sampled_indices[start:stop] - offset
        indices = indices[scored.inlier_mask[indices]]
        scores.append(scored.scores[indices])
        weights.append(batch.row_weights[indices])
        offset += len(batch.values)
    is_categorical = bool(rows.categories)
    return cluster_scores(np.vstack(scores), np.concatenate(weights), clusters, resample_count, seed, is_categorical)
