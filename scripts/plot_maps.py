"""Map the scores, if the labels locate the rows."""

from pcaflow.execution.figure_output import save_maps
from pcaflow.execution.job import Job
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.map_figures import plot_maps
from pcaflow.settings.steps import MapSettings
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.plot_points import PlotPoints
from pcaflow.storage.rows import load_table


def run(job: Job) -> None:
    model = load_model(job)
    points = PlotPoints.from_files(job, load_table(job), model)
    axes = ComponentAxes(model, load_spectrum(job).explained_variance_ratio)
    maps = plot_maps(job, points, axes, MapSettings.from_params(job.params).map, job.params["synthetic"])
    job.save_output("places", maps.locations)
    save_maps(job, maps.figures)
    if maps.county_means is not None:
        maps.county_means.write_csv(job.get_output_path("counties"))
