"""Score plots and biplots."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle

from pcaflow.errors import format_count
from pcaflow.figures import scatter, style
from pcaflow.figures.arrows import draw_arrows
from pcaflow.figures.label_placement import label_points
from pcaflow.figures.legends import Legend, build_legends, create_figure_with_legends, draw_legends
from pcaflow.figures.name_abbreviation import abbreviate_names
from pcaflow.figures.scatter import ComponentPair, ScatterData, select_component_pair
from pcaflow.numerics.arrays import Array, Indices, divide_or_zero
from pcaflow.statistics.ellipses import Ellipse, Region, compute_ellipse

LABELED_OUTLIER_COUNT = 6  # rows labeled when there are too many to label all
MARKER_SIZE_FRACTION = 0.015  # relative to the range of the data
HEIGHT, OVERVIEW_HEIGHT = 3.9, 2.2
ELLIPSE_DESCRIPTIONS = {"mean": ", with 95% confidence ellipses", "rows": ", with 95% Gaussian data ellipses"}


@dataclass(frozen=True)
class _PlotLayout:
    """The content of one component pair's plot, computed first because it determines the figure's height."""

    pair: ComponentPair
    points: Array
    view: list[tuple[float, float]]
    inlier_indices: Indices
    ellipses: dict[int, Ellipse]  # by the code of each nonempty color group
    legends: list[Legend]

    @property
    def outlier_count(self) -> int:
        return len(self.points) - len(self.inlier_indices)

    @property
    def height(self) -> float:
        overview_height = style.TOP_MARGIN + OVERVIEW_HEIGHT + style.BOTTOM_MARGIN if self.outlier_count else 0
        return (
            style.TOP_MARGIN
            + HEIGHT
            + style.BOTTOM_MARGIN
            + sum(legend.height for legend in self.legends)
            + overview_height
        )


@style.apply_style
def plot_score_planes(
    scatter_data: ScatterData,
    pairs: Sequence[ComponentPair] = ((0, 1),),
    ellipse_region: Region = "mean",
    *,
    axes: Axes | None = None,
) -> Figure:
    """Draw one score plot for each of `pairs`.

    If outliers dominate the range, the plot shows the inliers, and an overview below it shows all rows. The caller's
    `axes` show all rows on the first pair.
    """
    layouts = [_compute_layout(scatter_data, pair, ellipse_region, can_zoom=axes is None) for pair in pairs]
    if axes is not None:
        axis_labels = scatter_data.get_axis_labels(pairs[0])
        figure, axes = create_figure_with_legends(*axis_labels, HEIGHT, layouts[0].legends, axes)
        _draw_scores(axes, scatter_data, layouts[0], "")
        return figure
    figure, top = style.create_figure(sum(layout.height for layout in layouts)), style.TOP_MARGIN
    has_several_panels = len(layouts) > 1 or layouts[0].outlier_count
    panel_prefixes = (f"({letter}) " if has_several_panels else "" for letter in ascii_lowercase)
    for layout in layouts:
        axes = style.add_panel(figure, top, HEIGHT)
        _draw_scores(axes, scatter_data, layout, next(panel_prefixes))
        draw_legends(figure, layout.legends, top + HEIGHT + style.BOTTOM_MARGIN)
        top += layout.height
        if layout.outlier_count:
            overview_top = top - style.TOP_MARGIN - OVERVIEW_HEIGHT - style.BOTTOM_MARGIN
            axes = style.add_panel(figure, overview_top, OVERVIEW_HEIGHT)
            _draw_overview(axes, scatter_data, layout, next(panel_prefixes))
    return figure


def _draw_scores(axes: Axes, scatter_data: ScatterData, layout: _PlotLayout, title_prefix: str) -> None:
    _set_up_panel(axes, scatter_data, layout.pair, layout.view)
    displayed_indices = layout.inlier_indices[scatter.downsample_points(layout.points[layout.inlier_indices])]
    _plot_rows(axes, scatter_data, layout.points, displayed_indices)
    _draw_ellipses(axes, scatter_data, layout.ellipses)
    note = scatter.format_sample_note(len(displayed_indices), max(scatter_data.total_row_count, len(layout.points)))
    style.draw_title(axes, f"{title_prefix}Score plot{', central region' if layout.outlier_count else ''}{note}")
    if not layout.outlier_count:
        _label_rows(axes, scatter_data, layout.points)


def _plot_rows(axes: Axes, scatter_data: ScatterData, points: Array, indices: Indices) -> None:
    groups = scatter_data.color_groups, scatter_data.shape_groups
    scatter.plot_grouped_points(axes, points, indices, *groups, scatter_data.color)


def _compute_layout(scatter_data: ScatterData, pair: ComponentPair, region: Region, can_zoom: bool) -> _PlotLayout:
    points, color_groups = select_component_pair(scatter_data.scores, pair), scatter_data.color_groups
    ellipses = {}
    if color_groups and not color_groups.is_ordered:
        weights = np.ones(len(points)) if scatter_data.weights is None else scatter_data.weights
        group_masks = [color_groups.codes == code for code in range(color_groups.regular_group_count)]
        ellipses = {
            code: compute_ellipse(points[mask], weights[mask], region)
            for code, mask in enumerate(group_masks)
            if mask.any()
        }
    compute_range = scatter.compute_inlier_range if can_zoom else scatter.compute_full_range
    view = [compute_range(values) for values in points.T]
    inlier_indices = np.flatnonzero(scatter.is_in_view(points, view))
    if len(inlier_indices) == len(points):
        outlines = np.vstack([points, *(ellipse.outline for ellipse in ellipses.values())])
        view = [scatter.compute_full_range(values) for values in outlines.T]
    mean_notes = [_format_mean(ellipses.get(code)) for code in range(max(ellipses, default=-1) + 1)]
    ellipse_note = ELLIPSE_DESCRIPTIONS[region] if any(len(ellipse.outline) for ellipse in ellipses.values()) else ""
    title_note = f"\n✕ group means (x, y){ellipse_note}" if ellipses else ""
    return _PlotLayout(
        pair,
        points,
        view,
        inlier_indices,
        ellipses,
        build_legends(color_groups, scatter_data.shape_groups, mean_notes, title_note),
    )


def _format_mean(ellipse: Ellipse | None) -> str:
    return "" if ellipse is None else f" ({', '.join(style.format_number(value, 2) for value in ellipse.center)})"


def _set_up_panel(
    axes: Axes, scatter_data: ScatterData, pair: ComponentPair, view: Sequence[tuple[float, float]]
) -> None:
    style.set_axis_labels(axes, *scatter_data.get_axis_labels(pair))
    axes.set(xlim=view[0], ylim=view[1])
    style.draw_zero_lines(axes)


def _draw_ellipses(axes: Axes, scatter_data: ScatterData, ellipses: dict[int, Ellipse]) -> None:
    colors = scatter_data.color_groups.colors if scatter_data.color_groups else []
    for code, ellipse in ellipses.items():
        color = colors[code]
        if len(ellipse.outline):
            is_inside_view = scatter.is_in_view(ellipse.outline, [axes.get_xlim(), axes.get_ylim()]).all()
            # Filling an ellipse that exceeds a zoomed view would tint the whole plot.
            face_color = f"{color}22" if is_inside_view else "none"
            axes.add_artist(Polygon(ellipse.outline, facecolor=face_color, edgecolor=color, linewidth=1, zorder=2.5))
        axes.plot(
            *ellipse.center, "X", color=color, markersize=7, markeredgecolor="black", markeredgewidth=0.6, zorder=3
        )


def _draw_overview(axes: Axes, scatter_data: ScatterData, layout: _PlotLayout, title_prefix: str) -> None:
    """Draw the full range, with a rectangle around the inlier view."""
    _set_up_panel(axes, scatter_data, layout.pair, [scatter.compute_full_range(values) for values in layout.points.T])
    # The inliers cover a small area here, so a tenth of MAX_POINT_COUNT is enough.
    outlier_indices = np.flatnonzero(~scatter.is_in_view(layout.points, layout.view))
    sampled_inliers = layout.inlier_indices[:: 1 + 10 * len(layout.inlier_indices) // scatter.MAX_POINT_COUNT]
    _plot_rows(axes, scatter_data, layout.points, np.union1d(sampled_inliers, outlier_indices))
    (x_min, x_max), (y_min, y_max) = layout.view
    axes.add_artist(Rectangle((x_min, y_min), x_max - x_min, y_max - y_min, fill=False, edgecolor=style.RED, zorder=3))
    outside_note = f"{format_count(layout.outlier_count, 'row')} outside the central region"
    style.draw_title(axes, f"{title_prefix}Full range, with {outside_note}")
    _label_rows(axes, scatter_data, layout.points)


def _label_rows(axes: Axes, scatter_data: ScatterData, points: Array) -> None:
    if scatter_data.get_row_name:
        is_small = len(points) <= scatter.MAX_LABELED_POINT_COUNT
        indices = (
            np.arange(len(points))
            if is_small
            else _drop_overlapping(points, scatter.find_farthest_points(points, LABELED_OUTLIER_COUNT))
        )
        names = abbreviate_names(
            [scatter_data.get_row_name(index) for index in indices.tolist()], 18 if is_small else 34
        )
        label_points(axes, points[indices], names, is_highlighted=not is_small)


def _drop_overlapping(points: Array, indices: Indices) -> Indices:
    """Return `indices` without the points whose marker overlaps that of an earlier one."""
    normalized = divide_or_zero(points[indices], np.ptp(points, axis=0))
    overlaps = np.linalg.norm(normalized[:, None] - normalized, axis=2) < MARKER_SIZE_FRACTION
    return indices[~np.tril(overlaps, -1).any(axis=1)]


@style.apply_style
def plot_biplot(
    scatter_data: ScatterData,
    names: Sequence[str],
    loadings: Array,
    pair: ComponentPair = (0, 1),
    *,
    axes: Axes | None = None,
) -> Figure:
    """Plot the scores with `loadings`, the components times their standard deviations, as arrows.

    The x and y axes have the same scale, so angles are preserved.
    """
    points, arrows = select_component_pair(scatter_data.scores, pair), select_component_pair(loadings, pair)
    inlier_view = [scatter.compute_inlier_range(values) for values in points.T]
    tips = arrows * (0.8 * np.abs(inlier_view).max() / (np.abs(arrows).max() or 1.0))
    view = scatter.compute_square_view(np.vstack([np.transpose(inlier_view), tips, [0, 0]]), margin=0.06)
    legends = build_legends(scatter_data.color_groups, scatter_data.shape_groups)
    figure, axes = create_figure_with_legends("", "", style.SQUARE_SIDE, legends, axes)
    _set_up_panel(axes, scatter_data, pair, view)
    axes.set_aspect("equal")
    inlier_indices = np.flatnonzero(scatter.is_in_view(points, view))
    displayed_indices = inlier_indices[scatter.downsample_points(points[inlier_indices])]
    _plot_rows(axes, scatter_data, points, displayed_indices)
    arrow_note = draw_arrows(axes, names, tips, style.TEXT_COLOR)
    sample_note = scatter.format_sample_note(len(displayed_indices), max(scatter_data.total_row_count, len(points)))
    title = "Biplot" if len(inlier_indices) == len(points) else "Biplot, central region"
    style.draw_title(axes, title + (sample_note or arrow_note))
    return figure
