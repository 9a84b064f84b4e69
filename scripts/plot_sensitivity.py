"""Plot the agreement of each component with its match in each variant."""

from pcaflow.execution.figure_output import save_figure
from pcaflow.execution.job import Job
from pcaflow.figures.sensitivity import plot_sensitivity
from pcaflow.statistics.sensitivity import Sensitivity


def run(job: Job) -> None:
    save_figure(job, "sensitivity", plot_sensitivity(job.load_record(Sensitivity, "sensitivity_summary")))
