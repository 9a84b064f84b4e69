"""The figures of the explained variance, the loadings and the solver's checks."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from pcaflow.figures import checks, variables, variance
from pcaflow.figures.scatter import format_sample_note
from pcaflow.numerics.scaling import compute_scaled_variances
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.numerics.verification import compute_orthogonality_error
from pcaflow.pipeline.model import Model
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.display_names import DisplayNames, load_display_names
from pcaflow.statistics.interpretation import compute_correlation_loadings
from pcaflow.storage.files import InputFiles
from pcaflow.storage.fit_results import load_comparison, load_convergence, load_parallel_analysis
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.result_tables import read_variance_intervals
from pcaflow.storage.rows import load_moments, load_table
from pcaflow.table.writing import read_matrix

type NamedFigures = Iterator[tuple[str, Figure]]


def plot_components(files: InputFiles, published_ratios: list[float]) -> NamedFigures:
    """Yield each figure with its output name. `published_ratios` are explained variance ratios to compare with."""
    model, spectrum = load_model(files), load_spectrum(files)
    yield from _plot_variance(files, model, spectrum, published_ratios)
    yield from _plot_variables(files, model, spectrum)
    yield from _plot_checks(files, model)


def _plot_variance(files: InputFiles, model: Model, spectrum: Spectrum, published_ratios: list[float]) -> NamedFigures:
    intervals = None
    if files.has_input("share_intervals"):
        limits = read_variance_intervals(files.get_input_path("share_intervals"))[:, 1:]
        intervals = None if np.isnan(limits).all() else limits
    thresholds = load_parallel_analysis(files).thresholds / spectrum.total_variance
    yield (
        "variance",
        variance.plot_variance(
            spectrum.explained_variance_ratio, model.component_count, intervals, thresholds, np.array(published_ratios)
        ),
    )
    yield "cumulative", variance.plot_cumulative_variance(spectrum.explained_variance_ratio, model.component_count)


def _plot_variables(files: InputFiles, model: Model, spectrum: Spectrum) -> NamedFigures:
    # Only display names need the table, which is slow to load if it is wide.
    display_names = (
        load_display_names(files, load_table(files), model) if files.params["display_names"] else DisplayNames()
    )
    names = display_names.get_names(model.scaling.variables)
    variances = compute_scaled_variances(load_moments(files), model.scaling)
    loadings = compute_correlation_loadings(spectrum.component_variances, spectrum.components, variances)
    yield "eigenvectors", variables.plot_eigenvectors(names, model.components)
    if files.has_input("loadings_lower"):
        lower, upper = (read_matrix(files.get_input_path(name))[1] for name in ("loadings_lower", "loadings_upper"))
        if not np.isnan(lower).all():
            yield (
                "intervals",
                variables.plot_loading_intervals(names, loadings[:, : model.component_count], lower, upper),
            )
    is_ordered = model.preprocessor.has_ordered_columns
    if (
        x_values := variables.infer_variable_positions(model.scaling.variables, model.components, is_ordered)
    ) is not None:
        labels = ComponentAxes(model, spectrum.explained_variance_ratio).labels
        yield "curves", variables.plot_loading_curves(x_values, model.components, labels)


def _plot_checks(files: InputFiles, model: Model) -> NamedFigures:
    yield "orthogonality", checks.plot_orthogonality(compute_orthogonality_error(files.load_input("vectors")))
    convergence = load_convergence(files)
    yield "convergence", checks.plot_convergence(convergence.residual_history, convergence.method)
    counts, errors = read_matrix(files.get_input_path("comparison"))
    caption = format_sample_note(load_comparison(files).row_count, model.row_count)
    yield (
        "comparison",
        checks.plot_comparison(list(map(int, counts)), errors[:, 0], errors[:, 1], errors[:, 2], caption),
    )
