"""Compute the moments of one batch's preprocessed rows, unless preprocessing changes nothing."""

from pcaflow.execution.job import Job
from pcaflow.numerics.moments import pack_moments
from pcaflow.pipeline.preprocessing import compute_preprocessed_moments
from pcaflow.storage.rows import open_preprocessed_table


def run(job: Job) -> None:
    job.save_output(
        "measured", pack_moments(compute_preprocessed_moments(open_preprocessed_table(job), job.params["shards"]))
    )
