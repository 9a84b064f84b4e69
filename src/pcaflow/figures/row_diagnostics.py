"""Plots of outliers, of new rows against a model's limits, and of the rotation of a two-column table."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure

from pcaflow.figures import scatter, style
from pcaflow.figures.label_placement import label_points
from pcaflow.figures.legends import Legend, create_figure_with_legends
from pcaflow.figures.name_abbreviation import abbreviate_names
from pcaflow.figures.scatter import plot_points
from pcaflow.numerics.arrays import Array, Indices, Mask

ControlLimits = tuple[float | None, float | None]  # for T² and Q
T2_LABEL, Q_LABEL = "Hotelling's T²", "Q residual"
LABELED_OUTLIER_COUNT = 3  # per statistic


@style.apply_style
def plot_outliers(
    t2: Array,
    q: Array,
    limits: ControlLimits,
    get_row_name: Callable[[int], str] | None = None,
    row_numbers: Indices | None = None,
    total_row_count: int = 0,
    *,
    alpha: float | None = None,
    color: str | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Plot `q` against `t2`, or `t2` against `row_numbers` if there is no Q limit.

    `get_row_name` maps an index into `t2` to a label. `total_row_count` is the table's, if the arrays are a sample.
    `alpha` is the significance level of `limits`.
    """
    axis_limits: ControlLimits
    if limits[1] is None:
        points = np.column_stack([np.arange(1, len(t2) + 1) if row_numbers is None else row_numbers, t2])
        labels, axis_limits, statistics = ("Row", T2_LABEL), (None, limits[0]), [t2]
    else:
        points, labels, axis_limits, statistics = np.column_stack([t2, q]), (T2_LABEL, Q_LABEL), limits, [t2, q]
    labeled_indices = np.unique([np.argsort(-values, kind="stable")[:LABELED_OUTLIER_COUNT] for values in statistics])
    displayed_points = points[np.union1d(scatter.downsample_points(points), labeled_indices)]
    sample_note = scatter.format_sample_note(len(displayed_points), max(total_row_count, len(t2)))
    color, limit_name = color or style.BLUE, "control limit" if alpha is None else f"{100 * (1 - alpha):g}% limit"
    legend = Legend("", ["Inlier", f"Outlier: beyond a dashed {limit_name}"], [color, style.RED], ["o", "^"])
    figure, axes = create_figure_with_legends(*labels, 3.4, [] if limits == (None, None) else [legend], axes)
    style.draw_title(axes, f"Outliers by {T2_LABEL}{'' if limits[1] is None else f' and {Q_LABEL}'}{sample_note}")
    x_limit, y_limit = (np.inf if limit is None else limit for limit in axis_limits)
    _plot_flagged_points(
        axes, displayed_points, (displayed_points[:, 0] > x_limit) | (displayed_points[:, 1] > y_limit), color
    )
    _draw_limit(axes.xaxis, axis_limits[0], points[:, 0])
    _draw_limit(axes.yaxis, axis_limits[1], points[:, 1])
    if get_row_name:
        label_points(
            axes,
            points[labeled_indices],
            abbreviate_names([get_row_name(row) for row in labeled_indices.tolist()], 34),
            is_highlighted=True,
        )
    return figure


def _plot_flagged_points(axes: Axes, points: Array, exceeds_limit: Mask, color: str) -> None:
    plot_points(axes, points[~exceeds_limit], len(points), color)
    plot_points(axes, points[exceeds_limit], len(points), style.RED, "^")


def _draw_limit(axis: Axis, limit: float | None, values: Array) -> None:
    """Draw a line at `limit`, and set the range and scale of `axis` to include `values`."""
    axes, is_x_axis = axis.axes, isinstance(axis, XAxis)
    set_range = axes.set_xlim if is_x_axis else axes.set_ylim
    if limit is None:
        set_range(scatter.compute_full_range(values))
        return
    (axes.axvline if is_x_axis else axes.axhline)(limit, color=style.GRAY, linestyle="--", linewidth=1)
    max_value = float(values.max())
    if not 0 < 10 * limit < max_value:
        set_range(scatter.compute_full_range(np.array([0, limit, 1.06 * max_value])))
        return
    # On a linear scale, extreme outliers would compress the other points into a corner.
    step = 10 ** np.floor(np.log10(limit))
    (axes.set_xscale if is_x_axis else axes.set_yscale)("asinh", linear_width=step / 2)
    exponents = np.arange(np.log10(max_value / step))
    style.set_fixed_ticks(axis, [0, *(step * 10.0 ** exponents[:: 1 + len(exponents) // 7])])
    style.set_plain_tick_labels(axis)
    set_range(-0.15 * step, 1.6 * max_value)


@style.apply_style
def plot_control_chart(
    row_numbers: Array,
    t2: Array,
    q: Array,
    limits: ControlLimits,
    total_row_count: int = 0,
    *,
    color: str | None = None,
    panels: Sequence[Axes] = (),
) -> Figure:
    """Plot `t2` and `q` with their `limits` against `row_numbers`, in new panels or in the caller's `panels`."""
    charts = [(T2_LABEL, t2, limits[0]), (Q_LABEL, q, limits[1])][: 2 if q.any() else 1]
    if not panels:
        height = 1.8
        pitch = style.TOP_MARGIN + height + style.BOTTOM_MARGIN
        figure = style.create_figure(len(charts) * pitch)
        panels = [style.add_panel(figure, style.TOP_MARGIN + index * pitch, height) for index in range(len(charts))]
    for axes, (name, values, limit) in zip(panels, charts, strict=False):
        axes.set(xlabel="Row", ylabel=name, xlim=scatter.compute_full_range(row_numbers))
        style.set_integer_ticks(axes.xaxis)
        if len(row_numbers) <= 500:
            axes.plot(row_numbers, values, color=style.LIGHT_GRAY, linewidth=0.6)
        exceeds_limit = values > (np.inf if limit is None else limit)
        _plot_flagged_points(axes, np.column_stack([row_numbers, values]), exceeds_limit, color or style.BLUE)
        _draw_limit(axes.yaxis, limit, values)
        limit_note = "no control limit" if limit is None else f"control limit {style.format_number(limit, 4)}"
        style.draw_title(axes, f"{name}, {limit_note}{scatter.format_sample_note(len(row_numbers), total_row_count)}")
    return style.get_root_figure(panels[0])


@style.apply_style
def plot_new_scores(new_scores: Array, exceeds_limit: Mask, fitted_scores: Array, variance_ratios: Array) -> Figure:
    """Plot `new_scores` over `fitted_scores`, both of shape (row_count, 2).

    A second panel zooms in on the inliers if outliers dominate the range.
    """
    all_scores = np.vstack([fitted_scores, new_scores])
    views = {"Score plot of the new rows": [scatter.compute_full_range(values) for values in all_scores.T]}
    inlier_view = [scatter.compute_inlier_range(values) for values in all_scores.T]
    if not scatter.is_in_view(all_scores, inlier_view).all():
        views["Central region"] = inlier_view
    series = [
        ("Training rows", fitted_scores, style.LIGHT_GRAY, "o"),
        ("New rows", new_scores[~exceeds_limit], style.BLUE, "o"),
        ("New outliers", new_scores[exceeds_limit], style.RED, "^"),
    ]
    labels, point_sets, colors, markers = map(list, zip(*(entry for entry in series if len(entry[1])), strict=True))
    legend, panel_height = Legend("", labels, colors, markers), style.TOP_MARGIN + 3.4 + style.BOTTOM_MARGIN
    figure = style.create_figure(len(views) * panel_height + legend.height)
    for index, (title, view) in enumerate(views.items()):
        axes = style.add_panel(figure, style.TOP_MARGIN + index * panel_height, 3.4)
        axes.set(
            xlabel=style.format_component_label(0, variance_ratios),
            ylabel=style.format_component_label(1, variance_ratios),
        )
        axes.set(xlim=view[0], ylim=view[1])
        style.draw_zero_lines(axes)
        for points, color, marker in zip(point_sets, colors, markers, strict=True):
            plot_points(axes, points, len(points), color, marker)
        style.draw_title(axes, title)
    legend.draw(figure, len(views) * panel_height)
    return figure


@style.apply_style
def plot_rotation(
    points: Array, components: Array, standard_deviations: Array, names: Sequence[str], weights: Array | None = None
) -> Figure:
    """Plot `points`, of shape (row_count, 2), before and after rotation onto `components`.

    Each panel shows both principal axes and the regression line of the second column on the first.
    """
    side_length = style.FIGURE_WIDTH / 2 - style.LEFT_MARGIN - 0.05
    figure = style.create_figure(style.TOP_MARGIN + side_length + style.BOTTOM_MARGIN + 0.45)
    mean, direction = np.average(points, axis=0, weights=weights), np.cov(points.T, aweights=weights)[0]
    direction = direction / np.hypot(*direction) if direction.any() else np.array([1.0, 0.0])
    points = points[scatter.downsample_points(points)]
    radius = 1.08 * np.linalg.norm(points, axis=1).max()
    regression_line = np.array([mean - 2 * radius * direction, mean + 2 * radius * direction])
    views = [
        ("Before rotation", np.eye(2), abbreviate_names(names, 26)),
        ("After rotation", components, ["PC1", "PC2"]),
    ]
    for index, (title, rotation_matrix, labels) in enumerate(views):
        left = style.LEFT_MARGIN + index * style.FIGURE_WIDTH / 2
        axes = style.add_panel(figure, style.TOP_MARGIN, side_length, left, style.FIGURE_WIDTH - left - side_length)
        plot_points(axes, points @ rotation_matrix, len(points), style.LIGHT_GRAY)
        axes.plot(
            *(regression_line @ rotation_matrix).T,
            "--",
            color=style.BLACK,
            linewidth=1,
            label="Regression line (vertical distances)",
        )
        for component, color, line_style in ((0, style.RED, "-"), (1, style.BLUE, "-.")):
            endpoints = (
                np.outer([-2.5, 2.5], components[:, component] * standard_deviations[component]) @ rotation_matrix
            )
            axes.plot(*endpoints.T, line_style, color=color, linewidth=1.8, label=f"PC{component + 1}, ±2.5 sd")
        axes.set(title=title, xlabel=labels[0], ylabel=labels[1], xlim=(-radius, radius), ylim=(-radius, radius))
        axes.locator_params(nbins=4)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=2)
    return figure
