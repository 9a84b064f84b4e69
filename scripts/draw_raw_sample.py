"""Draw one batch's rows of the seeded sample of raw rows."""

import numpy as np

from pcaflow.execution.job import Job
from pcaflow.pipeline.resampling import draw_raw_sample
from pcaflow.storage.rows import open_raw_table
from pcaflow.storage.sample import write_raw_columns


def run(job: Job) -> None:
    rows = draw_raw_sample(open_raw_table(job), job.params["seed"], job.params["shards"])
    censoring = np.empty(0, np.int8) if rows.censoring_direction is None else rows.censoring_direction
    job.save_output("raw_values", rows.values)
    job.save_output("raw_censoring", censoring)
    write_raw_columns(job.get_output_path("raw_columns"), rows)
