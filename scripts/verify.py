"""Verify the stored eigenpairs against the stored Gram matrix, and record the preprocessor's checks."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.decomposition import verify_decomposition
from pcaflow.storage.fit_results import load_eigenpairs, load_gram_metadata
from pcaflow.storage.model import load_spectrum
from pcaflow.storage.rows import load_preprocessor


def run(job: Job) -> None:
    gram, factor = job.load_input("gram"), job.load_input("factor") if load_gram_metadata(job).is_wide else None
    preprocessing_checks = load_preprocessor(job).get_checks()
    verification = verify_decomposition(gram, factor, load_eigenpairs(job), load_spectrum(job), preprocessing_checks)
    for check in verification.checks:
        job.log("%s: %.3g against a bound of %.3g", check.name, check.value, check.bound)
    job.save_output("verification", verification)
