"""Check that the variances of the scores, over all batches, equal the eigenvalues."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.projection import verify_scores
from pcaflow.storage.model import load_model
from pcaflow.storage.rows import load_batch_moments


def run(job: Job) -> None:
    job.save_output("score_checks", verify_scores(load_model(job), load_batch_moments(job, "score_moments")))
    job.link_output("scores", "score_part")
