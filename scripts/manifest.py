"""Record the hash, origin and settings of every artifact."""

from pcaflow.execution.job import Job
from pcaflow.execution.manifest_builder import build_manifest


def run(job: Job) -> None:
    job.save_output("manifest", build_manifest(job))
