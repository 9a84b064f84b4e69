"""Write the loadings after a varimax or oblimin rotation."""

from pcaflow.execution.job import Job
from pcaflow.pipeline.component_statistics import compute_rotated_loadings
from pcaflow.storage.model import load_model
from pcaflow.storage.rows import load_moments
from pcaflow.table.writing import write_matrix


def run(job: Job) -> None:
    model = load_model(job)
    loadings = compute_rotated_loadings(model, load_moments(job))
    write_matrix(job.get_output_path("rotated_loadings"), model.scaling.variables, loadings, "RC")
