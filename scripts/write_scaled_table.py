"""Write the scaled matrix Z. The fit does not read this file."""

from pcaflow.execution.job import Job
from pcaflow.storage.rows import open_scaled_table, write_rows


def run(job: Job) -> None:
    rows = open_scaled_table(job)
    write_rows(
        job.get_output_path("scaled"), rows.table, rows.scaling.variables, rows.read_scaled_blocks(with_labels=True)
    )
