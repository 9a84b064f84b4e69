"""Plots of the variables: eigenvectors, the correlation circle, loading intervals and loading curves."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pcaflow.figures import style
from pcaflow.figures.arrows import draw_arrows, select_top_rows
from pcaflow.figures.legends import Legend, create_figure_with_legends
from pcaflow.figures.name_abbreviation import abbreviate_names, estimate_text_width
from pcaflow.figures.scatter import ComponentPair, select_component_pair
from pcaflow.numerics.arrays import Array

MAX_VARIABLE_COUNT, MAX_COMPONENT_COUNT, MAX_PANEL_COUNT = 50, 50, 4
LINE_HEIGHT = 0.14  # inches per variable name
MIN_ORDERED_VARIABLE_COUNT, MIN_AUTOCORRELATION = 12, 0.8
_NUMBERED_NAME = re.compile(r"(\D*?)(-?\d+(?:[.,]\d+)?)(\D.*|)")


def format_variable_count_note(displayed_count: int, total_count: int) -> str:
    return f" (top {displayed_count} of {total_count:,} variables)" if displayed_count < total_count else ""


def _create_figure_with_row_labels(
    title: str, xlabel: str, names: Sequence[str], right: float, axes: Axes | None = None
) -> tuple[Figure, Axes]:
    left = min(estimate_text_width(names) + 0.15, style.FIGURE_WIDTH - right - 1.2)
    figure, axes = style.create_single_panel_figure(
        title, xlabel, "", max(1.3, LINE_HEIGHT * len(names)), left, right, axes=axes
    )
    style.draw_row_labels(axes, names)
    return figure, axes


@style.apply_style
def plot_eigenvectors(names: Sequence[str], components: Array, *, axes: Axes | None = None) -> Figure:
    """Draw a heat map of `components`, of shape (variable_count, component_count), for the top variables."""
    components = components[:, :MAX_COMPONENT_COUNT]
    variable_indices = np.sort(select_top_rows(components, MAX_VARIABLE_COUNT))
    labels = abbreviate_names(names, 36 if components.shape[1] <= 12 else 26)
    title = f"Eigenvectors{format_variable_count_note(len(variable_indices), len(names))}"
    figure, axes = _create_figure_with_row_labels(
        title, "Principal component", [labels[index] for index in variable_indices], right=0.75, axes=axes
    )
    style.draw_heat_map(axes, components[variable_indices], np.abs(components).max(), "Weight")
    return figure


@style.apply_style
def plot_correlation_circle(
    names: Sequence[str],
    loadings: Array,
    axis_labels: Sequence[str],
    pair: ComponentPair = (0, 1),
    supplementary: tuple[Sequence[str], Array] | None = None,
    *,
    is_oblique: bool = False,
    color: str | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Draw `loadings`, the correlations of the variables with the components, as arrows in the unit circle.

    `supplementary` holds the names and correlations of the supplementary variables. If `is_oblique`, the components
    are correlated, so the circle is no bound and is omitted.
    """
    color = color or style.BLUE
    legends = [Legend("", ["Active", "Supplementary"], [color, style.RED], [">", ">"])] if supplementary else []
    xlabel, ylabel = (axis_labels[index] for index in pair)
    figure, axes = create_figure_with_legends(xlabel, ylabel, style.SQUARE_SIDE, legends, axes)
    style.draw_zero_lines(axes)
    if not is_oblique:
        axes.add_artist(Circle((0, 0), 1, fill=False, color=style.GRAY, linewidth=0.8))
    axes.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    supplementary_arrows = supplementary and (supplementary[0], select_component_pair(supplementary[1], pair))
    note = draw_arrows(axes, names, select_component_pair(loadings, pair), color, supplementary_arrows)
    style.draw_title(axes, ("Structure loadings" if is_oblique else "Loadings: correlation circle") + note)
    return figure


@style.apply_style
def plot_loading_intervals(names: Sequence[str], loadings: Array, lower: Array, upper: Array) -> Figure:
    """Plot `loadings` with their `lower` and `upper` bounds, each of shape (variable_count, component_count).

    All components share one Axes, which is faster to draw than one Axes each.
    """
    component_count, variable_labels = min(loadings.shape[1], MAX_PANEL_COUNT), abbreviate_names(names, 30)
    variable_indices = select_top_rows(loadings[:, :component_count], MAX_VARIABLE_COUNT)
    variable_indices = variable_indices[np.argsort(-loadings[variable_indices, 0], kind="stable")]
    title = f"Loadings with 95% confidence intervals{format_variable_count_note(len(variable_indices), len(names))}"
    figure, axes = _create_figure_with_row_labels(
        title, "", [variable_labels[variable] for variable in variable_indices], style.RIGHT_MARGIN
    )
    centers = 2.7 * np.arange(component_count)
    y_positions, offsets = (
        grid.ravel() for grid in np.meshgrid(np.arange(1, len(variable_indices) + 1), centers, indexing="ij")
    )
    lower_x, estimate_x, upper_x = (
        matrix[variable_indices, :component_count].ravel() + offsets for matrix in (lower, loadings, upper)
    )
    axes.hlines(y_positions, offsets - 1, offsets + 1, color="#E6E6E6", linewidth=0.5)
    axes.vlines(centers, 0.5, len(variable_indices) + 0.5, color=style.LIGHT_GRAY, linewidth=0.6)
    axes.hlines(y_positions, lower_x, upper_x, color=style.SKY_BLUE, linewidth=2.5)
    axes.plot(estimate_x, y_positions, "o", color=style.BLUE, markersize=2.8)
    axes.set(xlim=(-1.2, centers[-1] + 1.2), ylim=(len(variable_indices) + 0.5, 0.5))
    tick_labels = [label for index in range(component_count) for label in ("−1", f"0\nPC{index + 1}", "1")]
    style.set_fixed_ticks(axes.xaxis, np.add.outer(centers, [-1, 0, 1]).ravel().tolist(), tick_labels)
    return figure


def infer_variable_positions(names: Sequence[str], components: Array, is_ordered: bool = False) -> Array | None:
    """Return the x coordinates of ordered variables, such as wavelengths, or None if they are unordered.

    Numbers in `names` may be serial numbers, so unless `is_ordered` is set, one of the first two `components` must also
    have a lag-1 autocorrelation above MIN_AUTOCORRELATION.
    """
    coordinates = _parse_name_numbers(names)
    if is_ordered:
        return np.arange(1.0, len(names) + 1) if coordinates is None else coordinates
    leading = components[:, :2]  # the first is often nearly constant, and then uninformative
    weights = leading - leading.mean(axis=0)
    is_smooth = (weights[1:] * weights[:-1]).sum(axis=0) > MIN_AUTOCORRELATION * (weights**2).sum(axis=0)
    return coordinates if is_smooth.any() else None


def _parse_name_numbers(names: Sequence[str]) -> Array | None:
    """Return the number in each name, or None unless `names` differ only in a strictly monotonic number."""
    matches = [_NUMBERED_NAME.fullmatch(name) for name in names]
    parts = [match.groups() for match in matches if match]
    if (
        len(parts) < max(len(names), MIN_ORDERED_VARIABLE_COUNT)
        or len({(prefix, suffix) for prefix, _, suffix in parts}) > 1
    ):
        return None
    numbers = np.array([float(digits.replace(",", ".")) for _, digits, _ in parts])
    return numbers if (np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all() else None


@style.apply_style
def plot_loading_curves(
    coordinates: Array, components: Array, axis_labels: Sequence[str], *, axes: Axes | None = None
) -> Figure:
    """Plot the leading `components` against the `coordinates` from `infer_variable_positions`.

    Each has its own panel, unless the caller gives `axes`.
    """
    curve_count, height, gap = min(components.shape[1], MAX_PANEL_COUNT), 1.0, 0.12
    if axes is None:
        figure = style.create_figure(style.TOP_MARGIN + curve_count * (height + gap) + style.BOTTOM_MARGIN - gap)
        panels = [style.add_panel(figure, style.TOP_MARGIN + i * (height + gap), height) for i in range(curve_count)]
        for panel, label in zip(panels, axis_labels, strict=False):
            panel.set_ylabel(label)
            panel.locator_params(axis="y", nbins=3)
            panel.tick_params(labelbottom=panel is panels[-1])
    else:
        figure, panels = style.get_root_figure(axes), [axes] * curve_count
    for index, panel in enumerate(panels):
        panel.axhline(0, color=style.LIGHT_GRAY, linewidth=0.6, zorder=0)
        panel.plot(coordinates, components[:, index], color=style.PALETTE[index], lw=1.1, label=axis_labels[index])
        panel.set_xlim(coordinates[0], coordinates[-1])
    if axes is not None:
        axes.set_ylabel("Eigenvector coefficient")
        axes.legend()
    panels[-1].set_xlabel("Variable")
    style.draw_title(panels[0], "Loading curves (eigenvector coefficients)")
    return figure
