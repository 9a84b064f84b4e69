"""Draw one batch's rows of the seeded sample."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.sampling import draw_sample, duplicates_factor
from pcaflow.storage.rows import load_moments, open_scaled_table
from pcaflow.storage.sample import write_sample_rows


def run(job: Job) -> None:
    rows, moments = open_scaled_table(job), load_moments(job)
    with_values = job.format_version < 3 or not duplicates_factor(rows.table, moments)  # formats 1 and 2 stored both
    sample, extremes = draw_sample(rows, moments, job.params["seed"], job.params["shards"], with_values)
    job.save_output("drawn", sample.values)
    write_sample_rows(job.get_output_path("drawn_rows"), sample)
    job.save_output("drawn_extremes", extremes)
