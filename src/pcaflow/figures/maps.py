"""Maps of one component's scores, or of clusters: county choropleths and point maps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from pcaflow.figures import scatter, style
from pcaflow.figures.groups import Groups
from pcaflow.figures.legends import Legend, create_figure_with_legends
from pcaflow.figures.polygons import Polygons
from pcaflow.numerics.arrays import Array

# The tails get their own bins, because readers search a map for extremes.
QUANTILES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.95)
NO_DATA_COLOR, BORDER_COLOR = "#D0D0D0", "#444444"
MARGIN, MIN_HEIGHT, MAX_HEIGHT = 0.08, 1.5, 5.4  # inches


@style.apply_style
def plot_county_map(polygons: Polygons, groups: Groups, title: str) -> Figure:
    """Draw a choropleth of `groups`, which has one code per area. Its other group is the areas without data."""
    codes = groups.codes[polygons.area_indices]
    vertices_with_data = polygons.vertices[codes < groups.regular_group_count]
    view = np.array([scatter.compute_full_range(values) for values in vertices_with_data.T])
    view = np.clip(view, polygons.vertices.min(axis=0)[:, None], polygons.vertices.max(axis=0)[:, None])
    height, legend = _compute_height(view, style.FIGURE_WIDTH - 2 * MARGIN, 1.0), build_map_legend(groups, "s")
    figure = style.create_figure(style.TOP_MARGIN + height + MARGIN + legend.height)
    axes = style.add_panel(figure, style.TOP_MARGIN, height, MARGIN, MARGIN)
    axes.set_axis_off()
    _set_aspect_ratio(axes, view, 1.0)
    path_codes = np.where(polygons.is_ring_start, Path.MOVETO, Path.LINETO).astype(np.uint8)
    # One path per bin is much faster than one per area.
    for code, color in enumerate(legend.colors):
        outline = Path(polygons.vertices[codes == code], path_codes[codes == code])
        # Antialiasing would leave seams between the bins and triple the file size.
        axes.add_artist(PathPatch(outline, facecolor=color, linewidth=0, antialiased=False, rasterized=True))
    _draw_borders(axes, polygons.borders, BORDER_COLOR)
    style.draw_title(axes, title)
    legend.draw(figure, style.TOP_MARGIN + height + MARGIN)
    return figure


@style.apply_style
def plot_point_map(
    longitudes: Array, latitudes: Array, groups: Groups, title: str, borders: Sequence[Array] = ()
) -> Figure:
    """Draw a point map of `groups`. The coordinates and the `borders` polylines are in degrees."""
    if np.ptp(longitudes % 360) < np.ptp(longitudes) - 1:  # the points straddle the antimeridian
        longitudes = longitudes % 360
    points = np.column_stack([longitudes, latitudes])
    view = np.array([scatter.compute_full_range(values) for values in points.T])
    # A degree of longitude is shorter towards the poles.
    aspect_ratio = 1 / max(np.cos(np.radians(view[1].mean())), 0.1)
    height, legend = _compute_height(view, style.SQUARE_SIDE, aspect_ratio), build_map_legend(groups, "o", 0.22)
    figure, axes = create_figure_with_legends("Longitude (°)", "Latitude (°)", height, [legend])
    _set_aspect_ratio(axes, view, aspect_ratio)
    _draw_borders(axes, borders, style.LIGHT_GRAY)
    indices, bin_count = scatter.downsample_points(points), len(legend.colors)
    size_count = min(len(indices), scatter.DENSE_POINT_COUNT)  # smaller points would hide their color
    # The extreme bins are drawn last, on top.
    for code in sorted(range(bin_count), key=lambda code: abs(2 * code + 1 - bin_count)):
        bin_points = points[indices[groups.codes[indices] == code]]
        scatter.plot_points(axes, bin_points, size_count, legend.colors[code], alpha=1)
    style.draw_title(axes, title)
    return figure


def build_map_legend(groups: Groups, marker: str, lightest: float = 0.03) -> Legend:
    """Ordered bins go from light to dark, so that they survive grayscale printing. `lightest` is in [0, 1]."""
    count = groups.regular_group_count
    colors = style.get_color_palette(count, "YlGnBu", (lightest, 1)) if groups.is_ordered else groups.colors[:count]
    names = [*groups.names[:count], "No data"][: len(groups.names)]
    return Legend(groups.title, names, [*colors, NO_DATA_COLOR][: len(names)], [marker for _ in names], 9)


def _compute_height(view: Array, width: float, aspect_ratio: float) -> float:
    x_span, y_span = np.ptp(view, axis=1)
    return float(np.clip(width * aspect_ratio * y_span / x_span, MIN_HEIGHT, MAX_HEIGHT))


def _set_aspect_ratio(axes: Axes, view: Array, aspect_ratio: float) -> None:
    """Expand `view` until a y unit is `aspect_ratio` times as long as an x unit, and apply it to `axes`."""
    axes_size = style.get_axes_size(axes) / [1, aspect_ratio]
    half_span = axes_size * (np.ptp(view, axis=1) / axes_size).max() / 2
    (left, bottom), (right, top) = view.mean(axis=1) - half_span, view.mean(axis=1) + half_span
    axes.set(xlim=(left, right), ylim=(bottom, top))


def _draw_borders(axes: Axes, borders: Sequence[Array], color: str) -> None:
    if len(borders):
        lines = LineCollection(borders, color=color, linewidth=0.35, antialiased=False, rasterized=True, zorder=1.5)
        axes.add_collection(lines, autolim=False)
