"""Draw the report's figures for an in-memory model."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_hex
from matplotlib.figure import Figure

from pcaflow.api.arguments import is_header
from pcaflow.api.results import compute_fitted_statistics
from pcaflow.errors import PcaflowError, format_count, format_suggestion
from pcaflow.figures import groups, row_diagnostics, scores, style, variables, variance
from pcaflow.figures.scatter import ComponentPair, ScatterData
from pcaflow.numerics.arrays import Indices
from pcaflow.pipeline.in_memory import scoring
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.preprocessing.levels import map_levels, normalize_level
from pcaflow.readers.memory import TableAdapter, convert_to_arrow_column, extract_index_columns
from pcaflow.report.category_coordinates import CategoryCoordinates
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.display_names import DisplayNames
from pcaflow.report.locations import find_county_column, look_up_county_names
from pcaflow.report.plane_figures import plot_categories
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.table.column_names import NameIndex
from pcaflow.table.parsing import convert_to_text, is_number_type

MODEL_PLOT_KINDS = ("variance", "cumulative", "cross_validation", "eigenvectors", "circle", "curves", "categories")
ROW_PLOT_KINDS = ("scores", "biplot", "outliers", "control")
KIND_BY_ALIAS = {
    "scree": "variance",
    "explained_variance": "variance",
    "cumulative_variance": "cumulative",
    "correlation_circle": "circle",
    "heatmap": "eigenvectors",
    "influence": "outliers",
    "control_chart": "control",
}


def draw_figure(
    kind: str,
    fitted: FittedModel,
    data: TableAdapter | None,
    axes: Sequence[int | str],
    color: Any,
    shape: Any,
    ax: Any = None,
) -> Figure:
    """Validate the arguments of `PCA.plot` and return the figure. `axes` are one-based numbers or component names."""
    kind = _resolve_kind(kind, fitted)
    components = ComponentAxes(fitted.model, fitted.all_eigenvalues / fitted.model.total_variance)
    pair, panels = _resolve_pair(axes, components), _validate_panels(ax, kind)
    panel = panels[0] if panels else None
    if kind in MODEL_PLOT_KINDS:
        return _plot_model(kind, fitted, components, pair, _validate_single_color(color, kind), panel)
    if data is None:
        raise PcaflowError(f"A model stores no rows, so this figure requires `X`: plot({kind!r}, data).")
    data = scoring.match_columns(data, fitted)
    if kind in ("outliers", "control"):
        return _plot_distances(kind, fitted, data, _validate_single_color(color, kind), panels)
    model, row_scores = fitted.model, scoring.compute_scores(data, fitted)
    row_indices = _find_scored_rows(row_scores[:, 0])
    row_scores, single_color = row_scores[row_indices], _parse_single_color(color, data)
    color_groups = None if single_color else _build_groups("colour", color, data, row_indices)
    if is_clustered := color is None and model.cluster_centers is not None:
        color_groups = groups.group_by_cluster(model.assign_clusters(row_scores))
    scatter_data = ScatterData(
        scores=components.extend_scores(row_scores),
        axis_labels=components.labels,
        get_row_name=_build_row_name_getter(data, fitted, row_indices),
        color_groups=color_groups,
        shape_groups=_build_groups("shape", shape, data, row_indices),
        color=single_color or style.BLUE,
    )
    if kind == "scores":
        return scores.plot_score_planes(scatter_data, [pair], "rows" if is_clustered else "mean", axes=panel)
    arrows = components.extend_arrows(model.components * np.sqrt(model.eigenvalues))
    return scores.plot_biplot(scatter_data, model.scaling.variables, arrows, pair, axes=panel)


def _resolve_kind(kind: str, fitted: FittedModel) -> str:
    if kind == "loadings":  # the usual loading plot of spectra is a curve for each component
        model = fitted.model
        is_ordered = model.preprocessor.has_ordered_columns
        positions = variables.infer_variable_positions(model.scaling.variables, model.components, is_ordered)
        return "circle" if positions is None else "curves"
    if kind not in (kinds := (*MODEL_PLOT_KINDS, *ROW_PLOT_KINDS, "loadings", *KIND_BY_ALIAS)):
        raise PcaflowError(f"There is no figure {kind!r}. {format_suggestion(str(kind), kinds)}")
    return KIND_BY_ALIAS.get(kind, kind)


def _resolve_pair(axes: Any, components: ComponentAxes) -> ComponentPair:
    if isinstance(axes, Axes):
        raise PcaflowError("axes: expected two components, got a matplotlib Axes. Pass that as `ax`.")
    numbers = range(1, components.principal_count + 1)
    if np.shape(axes) != (2,) or not all(item in numbers or _is_component_name(item) for item in axes):
        raise PcaflowError(
            f"axes: expected two component numbers from 1 to {numbers[-1]}, or names such as 'RC1', got {axes!r}."
        )
    pair = components.resolve_pair([item if isinstance(item, str) else int(item) for item in axes], "axes")
    if len({components.names[index][:2] for index in pair}) > 1:
        raise PcaflowError(f"axes: expected two principal or two rotated components, got {axes!r}.")
    return pair


def _is_component_name(item: Any) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"(?i)[PR]C[1-9][0-9]*", item))


def _validate_panels(ax: Any, kind: str) -> list[Axes]:
    panels = [] if ax is None else list(np.ravel(np.array(ax, dtype=object)))
    if ax is not None and not (
        all(isinstance(panel, Axes) for panel in panels) and 0 < len(panels) <= (2 if kind == "control" else 1)
    ):
        raise PcaflowError(f"ax: expected {'two' if kind == 'control' else 'one'} matplotlib Axes, got {ax!r}.")
    return panels


def _validate_single_color(color: Any, kind: str) -> str | None:
    """Return `color` in hex. Values by row color only scores and biplots, and are ignored elsewhere."""
    if not is_color_like(color):
        if isinstance(color, str) and kind in MODEL_PLOT_KINDS:
            raise PcaflowError(f"color: expected a matplotlib color for figure {kind!r}, got {color!r}.")
        return None
    if kind in ("eigenvectors", "curves"):
        raise PcaflowError(f"color: figure {kind!r} has several colors, so it takes no `color`.")
    return to_hex(color, keep_alpha=True)


def _parse_single_color(color: Any, data: TableAdapter) -> str | None:
    """Return `color` in hex if it is a matplotlib color. A column's name and a value for each row take precedence."""
    if isinstance(color, str):
        is_grouping = NameIndex([*data.names, *extract_index_columns(data)]).find_name(color) is not None
    else:
        is_grouping = not isinstance(color, tuple) or len(color) == data.row_count
    return None if is_grouping or not is_color_like(color) else to_hex(color, keep_alpha=True)


def _plot_model(
    kind: str, fitted: FittedModel, components: ComponentAxes, pair: ComponentPair, color: str | None, ax: Axes | None
) -> Figure:
    model, evidence = fitted.model, fitted.evidence
    names, ratios = model.scaling.variables, components.explained_variance_ratio
    match kind:
        case "variance":
            thresholds = evidence.thresholds / model.total_variance if isinstance(evidence, ParallelAnalysis) else None
            return variance.plot_variance(ratios, model.component_count, None, thresholds, color=color, axes=ax)
        case "cumulative":
            return variance.plot_cumulative_variance(ratios, model.component_count, color=color, axes=ax)
        case "cross_validation":
            if not isinstance(evidence, CrossValidation):
                raise PcaflowError('The cross_validation figure requires a fit with components="cv".')
            return variance.plot_cross_validation(evidence.errors, evidence.component_count, color=color, axes=ax)
        case "eigenvectors":
            return variables.plot_eigenvectors(names, model.components, axes=ax)
        case "circle":
            loadings = components.extend_correlations(compute_fitted_statistics(fitted).loadings)
            is_oblique = components.are_correlated(pair)
            return variables.plot_correlation_circle(
                names, loadings, components.labels, pair, is_oblique=is_oblique, color=color, axes=ax
            )
        case "categories":
            categories = CategoryCoordinates.from_components(components, model.eigenvalues, model.components)
            if categories is None:
                raise PcaflowError("The categories figure requires a fit with `categories`.")
            return plot_categories(categories, components, pair, DisplayNames(), color=color, axes=ax)
    x_values = variables.infer_variable_positions(names, model.components, True)
    assert x_values is not None
    return variables.plot_loading_curves(x_values, model.components, components.labels, axes=ax)


def _plot_distances(
    kind: str, fitted: FittedModel, data: TableAdapter, color: str | None, panels: list[Axes]
) -> Figure:
    """Plot T² and Q, with the limits for training rows ("outliers") or for new rows ("control")."""
    (t2, q), limits = scoring.compute_distances(data, fitted), fitted.model.limits
    row_indices = _find_scored_rows(t2)
    t2, q, row_numbers = t2[row_indices], q[row_indices], row_indices + 1
    if kind == "control":
        if len(panels) == 1 and q.any():
            raise PcaflowError("ax: expected two matplotlib Axes, for Hotelling's T² and the Q residual, got one.")
        new_limits = limits["t2_new"], limits["q_new"]
        return row_diagnostics.plot_control_chart(
            row_numbers.astype(np.float64), t2, q, new_limits, color=color, panels=panels
        )
    return row_diagnostics.plot_outliers(
        t2,
        q,
        (limits["t2"], limits["q"]),
        _build_row_name_getter(data, fitted, row_indices),
        row_numbers,
        alpha=limits["alpha"],
        color=color,
        axes=panels[0] if panels else None,
    )


def _find_scored_rows(values: Any) -> Indices:
    row_indices = np.flatnonzero(~np.isnan(values))
    if not len(row_indices):
        raise PcaflowError("No row of `X` can be scored, so there is nothing to plot.")
    return row_indices


def _build_row_name_getter(data: TableAdapter, fitted: FittedModel, row_indices: Indices) -> Callable[[int], str]:
    """Return a function that names a point by a unique label, the pandas index, or the row number."""
    label_names = NameIndex(data.names).match_names(fitted.model.labels).values()
    columns = extract_index_columns(data)
    if not data.has_named_rows:
        labels = ((name, data.get_column(data.names.index(name))) for name in label_names)
        columns = next(
            ({name: column} for name, column in labels if len(_decode_column(column).unique()) == data.row_count),
            columns,
        )
    return partial(_format_row_name, [_replace_county_codes(*item) for item in columns.items()], row_indices)


def _replace_county_codes(name: str, column: pa.Array) -> pa.Array:
    """Return the county names in place of the codes, if `column` has one five-digit FIPS code for each row."""
    if pa.types.is_floating(column.type) or len(convert_to_text(_decode_column(column[:1]))[0].as_py() or "") > 5:
        return column
    codes = convert_to_text(_decode_column(column))
    return pc.coalesce(look_up_county_names(codes), codes) if find_county_column({name: codes}, True) else column


def _format_row_name(labels: list[pa.Array], row_indices: Indices, point_index: int) -> str:
    row_index = int(row_indices[point_index])
    label_texts = (convert_to_text(_decode_column(column[row_index : row_index + 1]))[0].as_py() for column in labels)
    return " · ".join(filter(None, label_texts)) or f"row {row_index + 1}"


def _build_groups(setting: str, grouping: Any, data: TableAdapter, row_indices: Indices) -> groups.Groups | None:
    """Return the plot groups of `row_indices`. `grouping` is a column header or one value per row."""
    if grouping is None:
        return None
    if isinstance(grouping, pd.Series):
        grouping = data.align_series(grouping, setting)
    if is_header(grouping):
        index = extract_index_columns(data)
        title = NameIndex([*data.names, *index]).require_name(grouping, setting)
        column = index[title] if title in index else data.get_column(data.names.index(title))
    elif np.shape(grouping) == (data.row_count,):
        title = str(getattr(grouping, "name", None) or "")
        column = convert_to_arrow_column(
            pd.Series(grouping if isinstance(grouping, pd.Series | pd.Categorical) else np.asarray(grouping))
        )
    else:
        raise PcaflowError(
            f"{setting} must name a column, or have a value for each of {format_count(data.row_count, 'row')}; "
            f"got shape {np.shape(grouping)}."
        )
    is_quantity = setting == "colour" and is_number_type(column.type) and len(column.unique()) > groups.MAX_COLOR_COUNT
    column = _decode_column(column).take(row_indices)
    if is_quantity:
        return groups.group_by_quantile(title, column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return groups.group_by_category(title, map_levels(convert_to_text(column), normalize_level))


def _decode_column(column: pa.Array) -> pa.Array:
    column = column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column
    return column.cast(pa.large_string()) if isinstance(column, pa.StringViewArray) else column
