"""Write a synthetic example."""

from pcaflow.execution.job import Job
from pcaflow.readers.examples import write_correlated_gaussian, write_nata_workbook


def run(job: Job) -> None:
    path = job.get_output_path("source")
    if path.suffix == ".xlsx":
        write_nata_workbook(path)
    else:
        write_correlated_gaussian(path)
