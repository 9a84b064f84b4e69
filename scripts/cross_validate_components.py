"""Compute the error of held-out values for each component count."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.retention import cross_validate_components
from pcaflow.storage.rows import open_scaled_table
from pcaflow.storage.sample import open_raw_rows, open_scaled_rows


def run(job: Job) -> None:
    table = open_scaled_table(job)
    result = cross_validate_components(
        open_scaled_rows(job, table), open_raw_rows(job), table.preprocessor, table.scaling
    )
    job.save_output("cross_validation", result)
