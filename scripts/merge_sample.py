"""Merge the batches' rows of the seeded sample."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.sampling import merge_samples
from pcaflow.storage.sample import load_stored_sample, write_sample_rows


def run(job: Job) -> None:
    batches = job.list_partitions("drawn")
    sample, extremes = merge_samples(
        [load_stored_sample(job, "drawn", batch) for batch in batches],
        [job.load_input("drawn_extremes", batch) for batch in batches],
    )
    if len(batches) == 1:
        job.link_output("sample", "drawn")
    else:
        job.save_output("sample", sample.values)
    write_sample_rows(job.get_output_path("sample_rows"), sample)
    job.save_output("extremes", extremes)
