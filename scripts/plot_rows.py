"""Draw the figures that depend on `plots`, and the outliers."""

from pcaflow.execution.figure_output import save_figure
from pcaflow.execution.job import Job
from pcaflow.figures.saving import load_backends
from pcaflow.report.category_coordinates import CategoryCoordinates
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.display_names import load_display_names
from pcaflow.report.map_figures import find_county_column
from pcaflow.report.plane_figures import plot_categories, plot_circle
from pcaflow.report.row_figures import plot_scores
from pcaflow.settings.report import Plots
from pcaflow.settings.steps import MapSettings
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.plot_points import PlotPoints
from pcaflow.storage.rows import load_table


def warm_up() -> None:
    load_backends()


def run(job: Job) -> None:
    table, model, spectrum = load_table(job), load_model(job), load_spectrum(job)
    axes, options = ComponentAxes(model, spectrum.explained_variance_ratio), Plots.from_json(job.params["plots"])
    points, pair = PlotPoints.from_files(job, table, model), axes.get_pairs(options)[0]
    display_names = load_display_names(job, table, model)
    county_column = find_county_column(job, points, MapSettings.from_params(job.params).map, job.params["synthetic"])
    for name, figure in plot_scores(points, axes, spectrum, options, display_names, county_column):
        save_figure(job, name, figure)
    save_figure(job, "circle", plot_circle(job, axes, spectrum, pair, display_names))
    if categories := CategoryCoordinates.from_components(axes, spectrum.eigenvalues, spectrum.components):
        categories.write_csv(job.get_output_path("categories"), axes.names)
        save_figure(job, "categories", plot_categories(categories, axes, pair, display_names))
