"""The clustering steps for rows in memory, in the order in which the workflow runs them as rules."""

from dataclasses import replace

from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.cluster_descriptions import describe_clusters, iter_labeled_batches
from pcaflow.pipeline.clustering import fit_clusters
from pcaflow.pipeline.in_memory.decomposition import RawData
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.rows import BatchStream
from pcaflow.readers.memory import TableAdapter
from pcaflow.settings.analysis import Settings
from pcaflow.statistics.clustering.records import ClusterDescription


def add_clusters(
    model: Model, data: TableAdapter, raw_data: RawData, settings: Settings
) -> tuple[Model, list[ClusterDescription]]:
    """Return `model` with the cluster centers, and the clusters' descriptions. `raw_data` is `data` after cleaning."""
    assert settings.clusters is not None
    table, rows = raw_data.table, raw_data.rows
    stream = rows if isinstance(rows, BatchStream) else BatchStream.from_batch(rows, table.variables)
    with limit_blas_threads():
        clustering = fit_clusters(model, stream, settings.clusters, settings.resamples, settings.seed)
        model = replace(model, cluster_centers=clustering.centers)
        batches = (
            iter_labeled_batches(raw_data.source)
            if raw_data.source
            else ((batch, []) for batch in stream.iter_batches())
        )
        descriptions = describe_clusters(model, table, batches, clustering.stability)
    if (index := data.row_names) is not None and not settings.needs_reshaping:  # the table omits a frame's index
        for description in descriptions:
            description.typical_rows[:] = [
                replace(row, name=str(index[row.row_number - 1]))
                if data.has_named_rows or row.name == table.format_row_name([None] * len(row.labels), row.row_number)
                else row
                for row in description.typical_rows
            ]
    return model, descriptions
