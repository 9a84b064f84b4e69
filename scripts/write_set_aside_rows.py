"""List the rows that are scored but excluded from the fit."""

from pcaflow.execution.job import Job
from pcaflow.storage.rows import open_preprocessed_table
from pcaflow.table.writing import write_csv


def run(job: Job) -> None:
    write_csv(job.get_output_path("set_aside"), ["file", "row", "name"], open_preprocessed_table(job).list_outliers())
