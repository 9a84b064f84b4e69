"""Plot the explained variance, the loadings and the solver's checks."""

from pcaflow.execution.figure_output import save_figure
from pcaflow.execution.job import Job
from pcaflow.figures.saving import load_backends
from pcaflow.report.component_figures import plot_components


def warm_up() -> None:
    load_backends()


def run(job: Job) -> None:
    published_ratios = (job.params["published"] or {}).get("shares", [])
    for name, figure in plot_components(job, published_ratios):
        save_figure(job, name, figure)
