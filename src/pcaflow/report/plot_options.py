"""Resolve the `plots` setting and its defaults: the labels for color and shape."""

from dataclasses import replace

import pyarrow as pa

from pcaflow.figures.groups import (
    MAX_COLOR_COUNT,
    MAX_SHAPE_COUNT,
    Groups,
    group_by_category,
    group_by_cluster,
    group_by_quantile,
)
from pcaflow.preprocessing.levels import map_levels, normalize_level
from pcaflow.report.display_names import DisplayNames
from pcaflow.settings.report import Plots
from pcaflow.storage.plot_points import PlotPoints, cast_to_floats
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN, NameIndex
from pcaflow.table.columns import ROLE_SUPPLEMENTARY, ROLE_SUPPLEMENTARY_CATEGORY
from pcaflow.table.parsing import convert_to_text


def format_display_name(name: str) -> str:
    """Return `name`, or a descriptive replacement if it is the positional name of a column without a header."""
    if not UNNAMED_COLUMN_PATTERN.fullmatch(name):
        return name
    return "Row name" if name == "column 1" else f"Unnamed {name}"


def is_continuous_label(points: PlotPoints, name: str) -> bool:
    """Return whether label `name` is colored by bins: it is a supplementary variable, or numeric with many levels."""
    role = next(column.role for column in points.table.labels if column.name == name)
    column_values = points.labels[name]
    if role in (ROLE_SUPPLEMENTARY, ROLE_SUPPLEMENTARY_CATEGORY):
        return role == ROLE_SUPPLEMENTARY
    return points.level_counts[name] > MAX_COLOR_COUNT and not pa.types.is_string(column_values.type)


def _group_by_level(points: PlotPoints, name: str, max_levels: int) -> Groups:
    return group_by_category(
        format_display_name(name), map_levels(convert_to_text(points.labels[name]), normalize_level), max_levels
    )


def group_by_label(points: PlotPoints, name: str, max_groups: int = MAX_COLOR_COUNT) -> Groups:
    """Group the points by label `name`: into quantile bins if it is continuous, else into `max_groups` categories."""
    values = cast_to_floats(points.labels[name]) if is_continuous_label(points, name) else None
    # A numeric code with few levels, such as a batch number, is categorical.
    if values is None or points.level_counts[name] <= min(max_groups, 4):
        return _group_by_level(points, name, max_groups)
    return group_by_quantile(format_display_name(name), values)


def select_plot_labels(points: PlotPoints, plots: Plots) -> tuple[str | None, str | None]:
    """Return the names of the labels for color and shape.

    Each defaults to the first suitable supplementary column. Color falls back to any label with few levels, and is
    None if the clusters set it.
    """
    if is_colored_by_cluster(points, plots):
        plots = plots.replace(colour=False)
    requested_labels = {"colour": plots.colour, "shape": plots.shape}
    color_label, shape_label = (
        points.resolve_label(name, f"plots: {key}") if name else None for key, name in requested_labels.items()
    )
    level_counts = points.level_counts
    supplementary = [name for name in points.table.cleaning.supplementary if level_counts.get(name, 0) > 1]
    if plots.colour is None:
        candidates = [
            name for name in supplementary if level_counts[name] <= MAX_COLOR_COUNT or is_continuous_label(points, name)
        ]
        candidates += [
            name
            for name in level_counts
            if 1 < level_counts[name] <= min(MAX_COLOR_COUNT, len(points.row_numbers) // 2)
        ]
        color_label = next((name for name in candidates if name != shape_label), None)
    if plots.shape is None:
        shape_label = next(
            (name for name in supplementary if name != color_label and level_counts[name] < MAX_SHAPE_COUNT), None
        )
    return color_label, shape_label


def is_colored_by_cluster(points: PlotPoints, plots: Plots) -> bool:
    """Return whether clusters set the color: by default, or under `colour: cluster` if no label has that name."""
    is_requested = plots.colour == "cluster" and not NameIndex(points.labels).find_name("cluster")
    return points.clusters is not None and (plots.colour is None or is_requested)


def build_color_and_shape_groups(
    points: PlotPoints, plots: Plots, display_names: DisplayNames
) -> tuple[Groups | None, Groups | None]:
    def set_title(groups: Groups, name: str) -> Groups:
        return replace(groups, title=format_display_name(display_names.get_name(name)))

    color_label, shape_label = select_plot_labels(points, plots)
    color = set_title(group_by_label(points, color_label), color_label) if color_label else None
    if points.clusters is not None and is_colored_by_cluster(points, plots):
        color = group_by_cluster(points.clusters)
    if shape_label is None:
        return color, None
    return color, set_title(_group_by_level(points, shape_label, MAX_SHAPE_COUNT - 1), shape_label)
