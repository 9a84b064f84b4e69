"""The category map of MCA and FAMD."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcaflow.figures import scatter, style
from pcaflow.figures.arrows import select_top_rows
from pcaflow.figures.groups import MAX_COLOR_COUNT, group_by_category
from pcaflow.figures.label_placement import label_nearby_points
from pcaflow.figures.legends import build_legends, create_figure_with_legends
from pcaflow.figures.name_abbreviation import abbreviate_names
from pcaflow.numerics.arrays import Array

MAX_LABEL_COUNT = 50


@style.apply_style
def plot_category_map(
    method: str,
    labels: Sequence[str],
    variables: Sequence[str],
    points: Array,
    fractions: Array,
    axis_labels: tuple[str, str],
    *,
    color: str | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Plot the categories at `points`, of shape (category_count, 2), on equal scales and colored by `variables`.

    Labels are assigned by contribution, which is the squared coordinate times the category's fraction of the rows.
    """
    is_grouped = color is None and 1 < len(set(variables)) <= MAX_COLOR_COUNT
    groups = group_by_category("Variable", pa.array(variables, pa.string())) if is_grouped else None
    view = scatter.compute_square_view(np.vstack([points, [0, 0]]), margin=0.07)
    figure, axes = create_figure_with_legends(*axis_labels, style.SQUARE_SIDE, build_legends(groups, None), axes)
    axes.set(xlim=view[0], ylim=view[1], aspect="equal")
    style.draw_zero_lines(axes)
    scatter.plot_grouped_points(axes, points, np.arange(len(points)), groups, None, color or style.BLUE)
    indices = select_top_rows(points * np.sqrt(fractions)[:, None], MAX_LABEL_COUNT)
    names = abbreviate_names(labels, 26)
    label_count = label_nearby_points(axes, points[indices], [names[index] for index in indices], points)
    note = f" ({label_count} of {len(points):,} labelled)" if label_count < len(points) else ""
    style.draw_title(axes, f"{method} category map{note}")
    return figure
