"""The figures of the rows: score plots, the biplot and the outliers."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.figure import Figure

from pcaflow.figures.row_diagnostics import plot_outliers, plot_rotation
from pcaflow.figures.scatter import ScatterData
from pcaflow.figures.scores import plot_biplot, plot_score_planes
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.display_names import DisplayNames
from pcaflow.report.plot_options import build_color_and_shape_groups, is_colored_by_cluster
from pcaflow.report.row_names import format_row_name
from pcaflow.settings.report import Plots
from pcaflow.storage.plot_points import PlotPoints


def plot_scores(
    points: PlotPoints,
    axes: ComponentAxes,
    spectrum: Spectrum,
    options: Plots,
    display_names: DisplayNames,
    county_column: str | None,
) -> Iterator[tuple[str, Figure]]:
    """Yield each figure of `points` with its output name."""
    model, pairs, row_count = axes.model, axes.get_pairs(options), points.table.retained_row_count
    names, get_row_name = display_names.get_names(model.scaling.variables), _build_name_getter(points, county_column)
    color, shape = build_color_and_shape_groups(points, options, display_names)
    scatter_data = ScatterData(
        axes.extend_scores(points.scores), axes.labels, get_row_name, color, shape, points.weights, row_count
    )
    deviations = np.sqrt(spectrum.component_variances)
    # Clusters are derived from the scores, so a confidence region of their means would be invalid.
    has_cluster_default = is_colored_by_cluster(points, options) and "ellipses" not in options.model_fields_set
    yield "scores", plot_score_planes(scatter_data, pairs, "rows" if has_cluster_default else options.ellipses)
    yield "biplot", plot_biplot(scatter_data, names, axes.extend_arrows(spectrum.components * deviations), pairs[0])
    limits, alpha = (model.limits["t2"], model.limits["q"]), model.limits["alpha"]
    yield (
        "outliers",
        plot_outliers(points.t2, points.q, limits, get_row_name, points.row_numbers, row_count, alpha=alpha),
    )
    if spectrum.components.shape == (2, 2):
        scaled = points.scores @ spectrum.components.T
        yield "rotation", plot_rotation(scaled, spectrum.components, deviations, names, points.weights)


def _build_name_getter(points: PlotPoints, county_column: str | None) -> Callable[[int], str]:
    def get_row_name(point_index: int) -> str:
        label_values = [values[point_index].as_py() for values in points.labels.values()]
        return format_row_name(points.table, county_column, label_values, int(points.row_numbers[point_index]))

    return get_row_name
