"""Describe each cluster by its size, stability, variables, labels and typical rows."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.cluster_descriptions import describe_clusters, iter_labeled_batches
from pcaflow.pipeline.cluster_tables import build_contrast_columns, build_summary_columns
from pcaflow.statistics.clustering.records import Clustering
from pcaflow.storage.model import load_model
from pcaflow.storage.rows import open_raw_table
from pcaflow.table.writing import write_csv


def run(job: Job) -> None:
    rows, stability = open_raw_table(job), job.load_record(Clustering, "clustering").stability
    descriptions = describe_clusters(load_model(job), rows.table, iter_labeled_batches(rows), stability)
    job.save_output("cluster_descriptions", descriptions)
    has_several_files = len({shard.file for shard in rows.table.shards}) > 1
    for name, columns in (
        ("cluster_summary", build_summary_columns(descriptions, has_several_files)),
        ("cluster_variables", build_contrast_columns(descriptions)),
    ):
        write_csv(job.get_output_path(name), list(columns), zip(*columns.values(), strict=True))
