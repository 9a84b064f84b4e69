"""Write the result tables as one spreadsheet."""

from pcaflow.execution.job import Job
from pcaflow.report.workbook import build_workbook


def run(job: Job) -> None:
    build_workbook(job).write_workbook(job.get_output_path("workbook"))
