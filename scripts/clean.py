"""Infer the schema from the shards' scans, and merge their moments and dropped rows."""

from functools import partial

from pcaflow.execution.job import Job
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.numerics.moments import pack_moments
from pcaflow.pipeline.cleaning import clean_table
from pcaflow.settings.steps import InferenceSettings
from pcaflow.storage.scans import iter_scans
from pcaflow.storage.shards import open_stored_shard
from pcaflow.table.writing import write_csv


def run(job: Job) -> None:
    scans_by_shard = dict(iter_scans(job))
    scans = [ScannedShard(shard, file, scans_by_shard[shard]) for shard, file in job.params["files"].items()]
    settings = InferenceSettings.from_params(job.params)
    table, raw_moments, dropped_rows = clean_table(scans, settings, partial(open_stored_shard, job))
    job.save_output("table", table.to_json())
    job.save_output("raw_moments", pack_moments(raw_moments))
    write_csv(job.get_output_path("dropped"), ["file", "row", "reason", "label"], dropped_rows)
    job.log("kept %d of %d rows and %d columns", table.retained_row_count, table.source_row_count, len(table.variables))
