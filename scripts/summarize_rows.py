"""Compute T² and Q for each row of one batch, and sum its rows by label, county and bootstrap group."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.row_summary import build_distance_schema, summarize_rows
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.rows import load_moments, open_raw_table
from pcaflow.table.writing import open_parquet_writer


def run(job: Job) -> None:
    model, rows, moments, components = (
        load_model(job),
        open_raw_table(job),
        load_moments(job),
        load_spectrum(job).components,
    )
    options = {key: job.params[key] for key in ("shards", "resamples", "seed")}
    with open_parquet_writer(
        job.get_output_path("distance_part"), build_distance_schema(rows.table, model)
    ) as write_batch:
        summary = summarize_rows(
            model, rows, moments, components, write_batch, county_label=job.params["counties"], **options
        )
    job.save_output("tally", summary.diagnostics)
    job.save_output("top_part", summary.top_rows)
    job.save_output("label_sums", summary.label_sums)
    job.save_output("county_sums", summary.county_sums)
    job.save_output("group_sums", summary.group_sums)
