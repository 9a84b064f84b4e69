"""Compute ZᵀZ/(n − 1) from the moments or, for a wide table, ZZᵀ/(n − 1) from the rows."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.decomposition import compute_gram
from pcaflow.storage.rows import load_moments, open_scaled_table


def run(job: Job) -> None:
    table = open_scaled_table(job)
    gram = compute_gram(load_moments(job), table.scaling, table.read_scaled_matrix)
    job.save_output("gram", gram.matrix)
    job.save_output("gram_facts", gram.metadata)
    job.save_output("factor", gram.factor)
    job.save_output("row_weights", gram.weight_fractions)
