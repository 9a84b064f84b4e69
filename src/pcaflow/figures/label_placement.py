"""Position text labels next to points and arrow tips without overlaps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from pcaflow.figures import style
from pcaflow.figures.name_abbreviation import estimate_text_width
from pcaflow.numerics.arrays import Array

# Candidate distances from a point, in inches. A label beyond the smallest gets a leader line.
POINT_LABEL_RADII, ARROW_LABEL_RADII = (0.045, 0.14, 0.26, 0.42, 0.65, 0.95, 1.3), (0.03, 0.12, 0.22, 0.33)
LINE_HEIGHT = 0.13
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# Cost of a candidate position, in inches of distance, per covered point and per overlapped label.
COVERED_POINT_COST, COLLISION_COST = 0.12, 100.0
MAX_NEARBY_COST = 0.45


def label_points(axes: Axes, points: Array, names: Sequence[str], is_highlighted: bool = False) -> None:
    """Label every one of `points`, and circle them if `is_highlighted`. The limits of `axes` must be final."""
    if is_highlighted:
        axes.plot(*points.T, "o", color=style.BLACK, fillstyle="none", markersize=6, markeredgewidth=0.6)
    layout = _LabelLayout(axes, POINT_LABEL_RADII, points)
    for point, name in zip(layout.convert_to_inches(points), names, strict=True):
        layout.draw_label(
            name,
            point,
            layout.find_best_position(name, point, np.array([0.3, 0.0]))[0],
            style.TEXT_COLOR,
            has_background=is_highlighted,
        )
    layout.draw_leader_lines()


def label_nearby_points(axes: Axes, points: Array, names: Sequence[str], obstacles: Array) -> int:
    """Label `points`, which are sorted by importance, where there is a free position nearby. Return the count."""
    layout = _LabelLayout(axes, POINT_LABEL_RADII[:4], obstacles)
    for point, name in zip(layout.convert_to_inches(points), names, strict=True):
        center, cost = layout.find_best_position(name, point, np.array([0.3, 0.0]))
        if cost < MAX_NEARBY_COST:
            layout.draw_label(name, point, center, style.TEXT_COLOR, has_background=False)
    layout.draw_leader_lines()
    return len(layout.box_centers)


def label_arrows(
    axes: Axes, tips: Array, names: Sequence[str], colors: Sequence[str], has_background: bool
) -> list[bool]:
    """Label `tips`, which are sorted by importance, and return whether each was labeled.

    A label with no free position near its tip is omitted, because a distant one would mislead.
    """
    layout = _LabelLayout(
        axes, ARROW_LABEL_RADII, np.vstack([fraction * tips for fraction in (1, 0.9, 0.8, 0.65, 0.5)])
    )
    [origin], is_labeled = layout.convert_to_inches(np.zeros((1, 2))), []
    for tip, name, color in zip(layout.convert_to_inches(tips), names, colors, strict=True):
        center, cost = layout.find_best_position(name, tip, (tip - origin) / (np.hypot(*(tip - origin)) or 1))
        is_labeled.append(cost < COLLISION_COST)
        if is_labeled[-1]:
            layout.draw_label(name, tip, center, color, has_background)
    layout.draw_leader_lines()
    return is_labeled


class _LabelLayout:
    """The bounding boxes of the labels drawn so far, in inches from the lower left corner of the axes."""

    def __init__(self, axes: Axes, radii: Sequence[float], obstacles: Array) -> None:
        self.axes, self.size = axes, style.get_axes_size(axes)
        self.obstacles = self.convert_to_inches(obstacles)
        self.directions, self.radii = np.tile(_DIRECTIONS, (len(radii), 1)), np.repeat(radii, len(_DIRECTIONS))
        self.box_centers, self.box_half_sizes = np.empty((0, 2)), np.empty((0, 2))
        self.leader_lines: list[Array] = []

    def convert_to_inches(self, points: Array) -> Array:
        return (self.axes.transScale + self.axes.transLimits).transform(points.reshape(-1, 2)) * self.size

    def find_best_position(self, name: str, point: Array, preferred_direction: Array) -> tuple[Array, float]:
        """Return the center and cost of the lowest-cost box whose edge is at a candidate radius from `point`."""
        half_size = _estimate_half_size(name)
        edge_offsets = np.clip(2 * self.directions, -1, 1) * half_size
        centers = np.clip(
            point + self.radii[:, None] * self.directions + edge_offsets, half_size, self.size - half_size
        )
        distance = np.hypot(*np.maximum(np.abs(centers - point) - half_size, 0).T)
        covered_counts = (np.abs(centers[:, None] - self.obstacles) < half_size + 0.02).all(axis=2).sum(axis=1)
        collision_counts = (
            (np.abs(centers[:, None] - self.box_centers) < half_size + self.box_half_sizes).all(axis=2).sum(axis=1)
        )
        costs = (
            distance
            + COVERED_POINT_COST * covered_counts
            + COLLISION_COST * collision_counts
            + 0.08 * (1 - self.directions @ preferred_direction)
        )
        return centers[costs.argmin()], float(costs.min())

    def draw_label(self, name: str, point: Array, center: Array, color: str, has_background: bool) -> None:
        half_size = _estimate_half_size(name)
        self.box_centers = np.vstack([self.box_centers, center])
        self.box_half_sizes = np.vstack([self.box_half_sizes, half_size])
        nearest = np.clip(point, center - half_size, center + half_size)
        if np.hypot(*(nearest - point)) > 0.08:
            self.leader_lines.append(np.array([point, nearest]) / self.size)
        # The width is an estimate, so the text is anchored at the end nearest to its point.
        side = int(np.sign(nearest[0] - center[0])) if abs(nearest[0] - center[0]) > 0.9 * half_size[0] else 0
        x, y = (center + np.array([side * half_size[0], 0])) / self.size
        self.axes.text(
            x,
            y,
            name,
            transform=self.axes.transAxes,
            ha=("left", "center", "right")[side + 1],
            va="center",
            size=style.SMALL_FONT_SIZE,
            color=color,
            zorder=5,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3} if has_background else None,
        )

    def draw_leader_lines(self) -> None:
        if not self.leader_lines:
            return
        lines = LineCollection(
            self.leader_lines, transform=self.axes.transAxes, color=style.GRAY, linewidth=0.4, zorder=4
        )
        self.axes.add_collection(lines, autolim=False)


def _estimate_half_size(name: str) -> Array:
    return np.array([estimate_text_width([name]) + 0.02, LINE_HEIGHT]) / 2
