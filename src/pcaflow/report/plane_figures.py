"""The figures of the variables on the first pair in `plots.axes`: the correlation circle and the category map."""

from typing import Any

from matplotlib.figure import Figure

from pcaflow.figures.categories import plot_category_map
from pcaflow.figures.scatter import ComponentPair, select_component_pair
from pcaflow.figures.variables import plot_correlation_circle
from pcaflow.numerics.scaling import compute_scaled_variances
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.report.category_coordinates import CategoryCoordinates
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.display_names import DisplayNames
from pcaflow.statistics.interpretation import compute_correlation_loadings
from pcaflow.storage.files import InputFiles
from pcaflow.storage.rows import load_moments
from pcaflow.table.writing import read_matrix


def plot_circle(
    files: InputFiles, axes: ComponentAxes, spectrum: Spectrum, pair: ComponentPair, display_names: DisplayNames
) -> Figure:
    model, supplementary = axes.model, None
    variances = compute_scaled_variances(load_moments(files), model.scaling)
    loadings = compute_correlation_loadings(spectrum.component_variances, spectrum.components, variances)
    # Supplementary variables have coordinates on the retained components only.
    if files.has_input("supplementary") and model.component_count > 1:
        names, correlations = read_matrix(files.get_input_path("supplementary"))
        supplementary = display_names.get_names(names), correlations
    return plot_correlation_circle(
        display_names.get_names(model.scaling.variables),
        axes.extend_correlations(loadings),
        axes.labels,
        pair,
        supplementary,
        is_oblique=axes.are_correlated(pair),
    )


def plot_categories(
    categories: CategoryCoordinates,
    components: ComponentAxes,
    pair: ComponentPair,
    display_names: DisplayNames,
    **options: Any,
) -> Figure:
    """`options` are the keyword arguments of `plot_category_map`."""
    return plot_category_map(
        categories.method,
        categories.format_labels(display_names),
        display_names.get_names(categories.variables),
        select_component_pair(categories.coordinates, pair),
        categories.fractions,
        (components.labels[pair[0]], components.labels[pair[1]]),
        **options,
    )
