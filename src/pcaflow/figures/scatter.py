"""Scatter plot helpers: view limits, downsampling, colors and markers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcaflow.figures import style
from pcaflow.figures.groups import Groups
from pcaflow.numerics.arrays import Array, Indices, Mask, divide_or_zero

ComponentPair = tuple[int, int]  # zero-based component indices for x and y
MAX_POINT_COUNT, MAX_LABELED_POINT_COUNT = 10_000, 60
DENSE_POINT_COUNT, INTERLEAVED_PASS_COUNT = 2000, 4
# The view zooms in on the inliers if the full range exceeds this multiple of the central 90% range.
MAX_RANGE_RATIO, MIN_ZOOM_POINT_COUNT = 4, 100


@dataclass(frozen=True)
class ScatterData:
    scores: Array  # shape (point_count, component_count)
    axis_labels: Sequence[str]  # one per component
    get_row_name: Callable[[int], str] | None = None  # maps a row index of `scores` to a label
    color_groups: Groups | None = None
    shape_groups: Groups | None = None
    weights: Array | None = None
    total_row_count: int = 0  # rows in the table, if `scores` is a sample
    color: str = style.BLUE  # of all points, without `color_groups`

    def get_axis_labels(self, pair: ComponentPair) -> tuple[str, str]:
        return self.axis_labels[pair[0]], self.axis_labels[pair[1]]


def select_component_pair(matrix: Array, pair: ComponentPair) -> Array:
    """Return the two columns of `matrix` in `pair`. An absent column, as at rank 1, is filled with zeros."""
    return np.column_stack([matrix[:, index] if index < matrix.shape[1] else np.zeros(len(matrix)) for index in pair])


def format_sample_note(displayed_count: int, total_count: int) -> str:
    return f" ({displayed_count:,} of {total_count:,} rows)" if displayed_count < total_count else ""


def compute_full_range(values: Array) -> tuple[float, float]:
    """Return axis limits that include all `values`, with a 5% margin."""
    low, high = float(values.min()), float(values.max())
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def compute_inlier_range(values: Array) -> tuple[float, float]:
    """Return axis limits for the inliers if a few outliers dominate the range of `values`, else the full range."""
    if len(values) >= MIN_ZOOM_POINT_COUNT:
        for tail_fraction in (0.05, 0.01):  # the central 90% may be constant
            low, high = np.quantile(values, [tail_fraction, 1 - tail_fraction])
            if 1e-9 * np.ptp(values) < high - low < np.ptp(values) / MAX_RANGE_RATIO:
                margin = 0.4 * (high - low)
                return compute_full_range(np.clip([low - margin, high + margin], values.min(), values.max()))
            if high - low > 1e-9 * np.ptp(values):
                break
    return compute_full_range(values)


def compute_square_view(points: Array, margin: float) -> list[tuple[float, float]]:
    """Return x and y limits of equal span around `points`. `margin` is a fraction of their larger range."""
    half_span = (0.5 + margin) * np.ptp(points, axis=0).max() or 1.0
    return [(center - half_span, center + half_span) for center in (points.max(axis=0) + points.min(axis=0)) / 2]


def is_in_view(points: Array, view: Sequence[tuple[float, float]]) -> Mask:
    """Return a mask of the `points` inside `view`, which has a (min, max) pair per column."""
    low, high = np.transpose(view)
    return ((points >= low) & (points <= high)).all(axis=1)


def find_farthest_points(points: Array, count: int) -> Indices:
    """Return the indices of the `count` points with the largest standardized distance from the mean."""
    distances = np.hypot(*divide_or_zero(points - points.mean(axis=0), points.std(axis=0)).T)
    return np.argsort(-distances, kind="stable")[:count]


def downsample_points(points: Array) -> Indices:
    """Return the indices to draw: a seeded sample of MAX_POINT_COUNT, plus the farthest points, which must appear."""
    if len(points) <= MAX_POINT_COUNT:
        return np.arange(len(points))
    return np.union1d(
        np.random.default_rng(0).choice(len(points), MAX_POINT_COUNT, replace=False), find_farthest_points(points, 200)
    )


def plot_points(axes: Axes, points: Array, total_count: int, color: str, marker: str = "o", **options: Any) -> None:
    """Plot `points`, smaller and more transparent as `total_count`, the number of points in `axes`, grows.

    Dense plots are rasterized to keep the SVG small. `options` override the arguments of `Axes.plot`.
    """
    size, alpha = (4.5, 0.9) if total_count <= 200 else (3.2, 0.7) if total_count <= DENSE_POINT_COUNT else (2.2, 0.55)
    defaults: dict[str, Any] = {
        "markersize": size,
        "markeredgewidth": 0,
        "alpha": alpha,
        "rasterized": total_count > 1000,
    }
    axes.plot(points[:, 0], points[:, 1], marker, color=color, **defaults | options)


def plot_grouped_points(
    axes: Axes,
    points: Array,
    indices: Indices,
    color_groups: Groups | None,
    shape_groups: Groups | None,
    color: str = style.BLUE,
) -> None:
    """Plot `points[indices]` by group. Without `shape_groups`, markers follow the colors, for grayscale printing."""
    color_codes = color_groups.codes[indices] if color_groups else np.zeros(len(indices), dtype=np.int64)
    shape_codes = (
        shape_groups.codes[indices]
        if shape_groups
        else np.zeros_like(color_codes)
        if color_groups and color_groups.is_ordered
        else color_codes
    )
    palette = color_groups.colors if color_groups else [color]
    style_codes = 100 * color_codes + shape_codes
    # The group of missing values and rare categories is drawn first, underneath.
    draw_order = sorted(np.unique(style_codes).tolist(), key=lambda code: palette[code // 100] != style.LIGHT_GRAY)
    # In a dense plot the last group would hide the others, so the groups are interleaved.
    pass_count = INTERLEAVED_PASS_COUNT if len(indices) > DENSE_POINT_COUNT and len(draw_order) > 1 else 1
    for offset in range(pass_count):
        pass_indices, pass_codes = indices[offset::pass_count], style_codes[offset::pass_count]
        for code in draw_order:
            plot_points(
                axes,
                points[pass_indices[pass_codes == code]],
                len(indices),
                palette[code // 100],
                style.get_marker(code % 100),
            )
