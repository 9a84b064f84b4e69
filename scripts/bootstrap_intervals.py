"""Compute bootstrap intervals for the explained variance ratios and the loadings."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.intervals import bootstrap_intervals
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.result_tables import write_variance_intervals
from pcaflow.storage.rows import load_moments, open_scaled_table
from pcaflow.storage.sample import open_raw_rows, open_scaled_rows
from pcaflow.table.writing import write_matrix


def run(job: Job) -> None:
    model, spectrum, rows = load_model(job), load_spectrum(job), open_scaled_rows(job, open_scaled_table(job))
    resampling, intervals = bootstrap_intervals(
        model,
        spectrum,
        load_moments(job),
        open_raw_rows(job),
        rows,
        lambda: [job.load_input("group_sums", batch) for batch in job.list_partitions("group_sums")],
        job.params["resamples"],
    )
    job.save_output("stability", resampling)
    if intervals is not None:
        write_variance_intervals(job.get_output_path("share_intervals"), spectrum, intervals)
        write_matrix(job.get_output_path("loadings_lower"), model.scaling.variables, intervals.loadings[0])
        write_matrix(job.get_output_path("loadings_upper"), model.scaling.variables, intervals.loadings[1])
