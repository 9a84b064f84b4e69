"""Plot the error of held-out values against the number of components."""

from pcaflow.execution.figure_output import save_figure
from pcaflow.execution.job import Job
from pcaflow.figures.variance import plot_cross_validation
from pcaflow.statistics.cross_validation import CrossValidation


def run(job: Job) -> None:
    validation = job.load_record(CrossValidation, "cross_validation")
    save_figure(job, "cross_validation", plot_cross_validation(validation.errors, validation.component_count))
