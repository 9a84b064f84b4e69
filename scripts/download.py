"""Download a source. The job's checksum record stores its SHA-256."""

from pcaflow.errors import PcaflowError
from pcaflow.execution.job import Job
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.urls import get_full_url, get_url_variable, strip_credentials
from pcaflow.readers.download import download_file


def run(job: Job) -> None:
    mirrors = [url for mirror in job.params["mirrors"] if (url := get_full_url(mirror))]
    if not mirrors:
        first_mirror = job.params["mirrors"][0]
        raise PcaflowError(
            f"The login or query of {strip_credentials(first_mirror)} is not stored. Put the full URL in `source`,"
            f" or in the environment variable {get_url_variable(first_mirror)}."
        )
    [shard], temporary_path = job.params["shards"].values(), job.get_output_path("source")
    served_url = download_file(
        mirrors,
        temporary_path,
        shard["format"],
        job.params["sha256"],
        (job.directory / job.spec.wildcard_value).absolute(),
    )
    job.log("fetched %s with SHA-256 %s", strip_credentials(served_url), compute_sha256(temporary_path))
