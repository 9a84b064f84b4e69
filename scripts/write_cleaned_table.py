"""Write the preprocessed rows. The fit does not read this file."""

from pcaflow.execution.job import Job
from pcaflow.storage.rows import open_preprocessed_table, write_rows


def run(job: Job) -> None:
    rows = open_preprocessed_table(job)
    batches = ((shard_metadata, batch) for shard_metadata, batch, _ in rows.read_preprocessed_blocks(with_labels=True))
    write_rows(job.get_output_path("cleaned"), rows.table, rows.preprocessor.output_names, batches)
