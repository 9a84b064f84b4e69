"""Run Horn's parallel analysis: compute the eigenvalues of independent columns."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.retention import run_parallel_analysis
from pcaflow.storage.rows import load_moments, open_scaled_table
from pcaflow.storage.sample import open_raw_rows, open_scaled_rows


def run(job: Job) -> None:
    table = open_scaled_table(job)
    parallel = run_parallel_analysis(
        open_scaled_rows(job, table),
        open_raw_rows(job),
        table.preprocessor,
        load_moments(job),
        table.scaling,
        lambda: job.load_input("gram"),
        job.params["permutations"],
        selects_components=job.params["selects"],
    )
    job.save_output("parallel", parallel)
