"""Compare the reconstruction error with scikit-learn's, and fail if they differ."""

from pcaflow.execution.job import Job
from pcaflow.numerics.moments import unpack_moments
from pcaflow.numerics.scaling import Scaling
from pcaflow.numerics.spectrum import count_retained_components
from pcaflow.numerics.verification import Verification, require_passed
from pcaflow.pipeline.comparison import compare_solvers
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.result_tables import write_reconstruction_errors
from pcaflow.storage.sample import load_sample


def run(job: Job) -> None:
    eigenproblem = (
        (job.load_input("gram"), job.load_input("eigenvalues"), job.load_input("vectors"))
        if job.params["textbook"]
        else None
    )
    require_passed(job.load_record(Verification, "verification").checks)
    scaling, spectrum = job.load_record(Scaling, "scaling"), load_spectrum(job)
    if job.has_input("model"):
        retained_count = load_model(job).component_count
    else:
        retained_count = count_retained_components(spectrum, job.params["components"])
    row_count = unpack_moments(job.load_input("moments")).row_count
    errors, comparison = compare_solvers(scaling, spectrum, retained_count, row_count, load_sample(job), eigenproblem)
    write_reconstruction_errors(job.get_output_path("comparison"), errors)
    job.save_output("comparison_facts", comparison)
