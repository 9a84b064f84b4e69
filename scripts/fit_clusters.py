"""Cluster the rows by their scores on the retained components."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.clustering import fit_clusters
from pcaflow.pipeline.model_selection import select_model
from pcaflow.storage.fit_results import load_cross_validation, load_fit, load_parallel_analysis
from pcaflow.storage.rows import open_preprocessed_table


def run(job: Job) -> None:
    rows, params = open_preprocessed_table(job), job.params
    evidence = load_parallel_analysis(job) if job.has_input("parallel") else load_cross_validation(job)
    # Neither the limits nor a rotation affect the scores, so `alpha` is arbitrary.
    model = select_model(rows.table, rows.preprocessor, load_fit(job), params["components"], 0.01, evidence=evidence)
    clustering = fit_clusters(model, rows.build_stream(), params["clusters"], params["resamples"], params["seed"])
    job.save_output("clustering", clustering)
