"""Check the clusters against the stored scores and, for `--deep`, against the source. No clustering code is reused."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.stored_results import BadArtifactError
from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.statistics.clustering.records import CLUSTER_COLUMN, Clustering
from pcaflow.storage.files import InputFiles
from pcaflow.storage.manifest import SCORES
from pcaflow.storage.model import load_model
from pcaflow.table.writing import make_component_names, read_csv

TOLERANCE = 1e-9
CENTER_TOLERANCE = 1e-7  # the clusters are fitted to rounded scores


def verify_clusters(files: InputFiles) -> list[str]:
    """Check that each row has the cluster of its nearest center in the model, and that clusters.csv counts them."""
    centers = load_model(files).cluster_centers
    if files.load_input("model")["cluster_centers"] != files.load_input("clustering")["centers"]:
        raise BadArtifactError("model.json", "its cluster centers are not those that were fitted")
    row_counts = np.zeros(0 if centers is None else len(centers), np.int64)
    for partition in files.list_input_files("scores") if centers is not None else []:
        assert centers is not None
        names = make_component_names(centers.shape[1])
        for batch in pq.ParquetFile(pa.OSFile(str(partition))).iter_batches(columns=[*names, CLUSTER_COLUMN]):
            cluster_indices = batch[CLUSTER_COLUMN].to_numpy() - 1
            _check_assignment(np.column_stack([batch[name].to_numpy() for name in names]), centers, cluster_indices)
            row_counts += np.bincount(cluster_indices, minlength=len(centers))
    header, records = read_csv(files.get_input_path("cluster_summary"))
    if [int(record[header.index("size")]) for record in records] != row_counts.tolist():
        raise BadArtifactError("clusters.csv", f"its sizes are not those in {SCORES}")
    return []


def check_source_clusters(
    files: InputFiles,
    cluster_numbers: Indices,
    scores: Array,
    weights: Array,
    inlier_mask: Mask,
    names: Sequence[str],
    source_values: Array,
) -> str:
    """Check the stored `cluster_numbers` against `scores` and the columns `names` of `source_values`.

    Both were recomputed from the source. Returns a line on what was compared.
    """
    clustering = files.load_record(Clustering, "clustering")
    assert clustering.centers is not None
    _check_assignment(scores, clustering.centers, cluster_numbers - 1)
    member_weights = (cluster_numbers == np.arange(1, clustering.cluster_count + 1)[:, None]) * weights * inlier_mask
    is_sampled = clustering.row_count < inlier_mask.sum()
    if not is_sampled:
        _check_centers(scores, clustering.centers, member_weights)
    index_by_name = {name: index for index, name in enumerate(names)}
    for number, name, level, mean, overall_mean, _ in read_csv(files.get_input_path("cluster_variables"))[1]:
        if not level and name in index_by_name:
            is_present = ~np.isnan(column := source_values[:, index_by_name[name]])
            for stored, row_weights in ((mean, member_weights[int(number) - 1]), (overall_mean, weights * inlier_mask)):
                expected = np.average(column[is_present], weights=row_weights[is_present])
                if not abs(float(stored) - expected) <= TOLERANCE * np.abs(column[is_present]).max():
                    raise BadArtifactError("cluster_variables.csv", f"the source gives {name!r} another mean")
    return "every row is in the cluster of its nearest centre, and the variables' means by cluster agree; " + (
        "the centres, which a sample gave, are taken from the results"
        if is_sampled
        else "each centre is the mean of its rows"
    )


def _compute_distances(scores: Array, centers: Array) -> Array:
    return np.array([np.linalg.norm(scores - center, axis=1) for center in centers])


def _check_centers(scores: Array, centers: Array, member_weights: Array) -> None:
    """Check that `centers` are the weighted means. A row on a boundary may have been fitted in either cluster."""
    distances, totals = _compute_distances(scores, centers), member_weights.sum(axis=1)
    tolerance = CENTER_TOLERANCE * np.abs(scores).max()
    is_nearest = distances <= distances.min(axis=0) + tolerance
    boundary_weights = member_weights.sum(axis=0) * (is_nearest.sum(axis=0) > 1)
    errors = np.linalg.norm(member_weights @ scores - totals[:, None] * centers, axis=1)
    if not (errors <= tolerance * totals + (is_nearest * distances) @ boundary_weights).all():
        raise BadArtifactError("model.json", "its cluster centers are not the means of their rows")


def _check_assignment(scores: Array, centers: Array, cluster_indices: Indices) -> None:
    distances = _compute_distances(scores, centers)
    is_valid = (cluster_indices >= 0) & (cluster_indices < len(centers))
    if not is_valid.all() or not np.all(
        distances[cluster_indices, np.arange(len(scores))] <= distances.min(axis=0) + TOLERANCE * distances.max()
    ):
        raise BadArtifactError(SCORES, "a row is not in the cluster of its nearest center")
