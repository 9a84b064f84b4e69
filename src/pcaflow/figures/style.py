"""Shared figure style and layout helpers. The width and font sizes suit a phone screen or a text column."""

import io
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from typing import ParamSpec

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends import backend_agg, backend_svg  # noqa: F401  # imported before any fork
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox, TransformedBbox

from pcaflow.figures.fonts import add_fallback_fonts
from pcaflow.numerics.arrays import Array

# The colorblind-safe Okabe-Ito palette, followed by four of Paul Tol's colors.
BLUE, ORANGE, RED, SKY_BLUE, BLACK = "#0072B2", "#E69F00", "#D55E00", "#56B4E9", "#000000"
PALETTE = (
    BLUE,
    ORANGE,
    "#009E73",
    RED,
    "#CC79A7",
    SKY_BLUE,
    "#B8A800",
    BLACK,
    "#882255",
    "#332288",
    "#44AA99",
    "#8C6D31",
)
TEXT_COLOR, GRAY, LIGHT_GRAY = "#222222", "#666666", "#BBBBBB"
MARKERS = "os^Dv<>P"
DIVERGING_COLORMAP = "RdBu_r"
SMALL_FONT_SIZE = 8.5  # points
FIGURE_WIDTH = 5.4  # inches
LEFT_MARGIN, RIGHT_MARGIN, BOTTOM_MARGIN, TOP_MARGIN = 0.75, 0.15, 0.5, 0.44  # inches around a panel
SQUARE_SIDE = FIGURE_WIDTH - LEFT_MARGIN - RIGHT_MARGIN

_RC_PARAMS = {
    "text.parse_math": False,  # a column name such as $a_b$ is literal text
    "text.hinting": "no_hinting",  # it is invisible at print resolution, and a third of the cost of text
    "svg.fonttype": "none",
    "svg.hashsalt": "pcaflow",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial", "Helvetica"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # automatic title placement needs an extra layout pass
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 5),
    "legend.frameon": False,
    "legend.fontsize": SMALL_FONT_SIZE,
    "legend.title_fontsize": SMALL_FONT_SIZE,
}

Arguments = ParamSpec("Arguments")


class NotebookFigure(Figure):
    """A figure that a notebook can display without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with use_style():
            self.savefig(buffer, format="png")
        return buffer.getvalue()


def get_marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def use_style() -> AbstractContextManager[None]:
    """Return a context manager that applies pcaflow's rcParams, and restores the user's on exit."""
    return matplotlib.style.context(["default", _RC_PARAMS])


def apply_style[**Arguments](plot_function: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Decorate `plot_function` to run under `use_style` and to add fallback fonts to its figure."""

    @wraps(plot_function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with use_style():
            figure = plot_function(*args, **kwargs)
            add_fallback_fonts(figure)
        return figure

    return wrapper


def create_figure(height: float) -> Figure:
    figure = NotebookFigure(figsize=(FIGURE_WIDTH, height), dpi=130)
    backend_agg.FigureCanvasAgg(figure)
    return figure


def add_panel(
    figure: Figure, top: float, height: float, left: float = LEFT_MARGIN, right: float = RIGHT_MARGIN
) -> Axes:
    """Add axes positioned in inches from the top left of `figure`. Automatic layout would draw each figure twice."""
    figure_height = figure.get_figheight()
    axes = figure.add_axes(
        (
            left / FIGURE_WIDTH,
            1 - (top + height) / figure_height,
            1 - (left + right) / FIGURE_WIDTH,
            height / figure_height,
        )
    )
    axes.xaxis.set_label_coords(0.5, -0.27 / height)
    axes.yaxis.set_label_coords(-(LEFT_MARGIN - 0.19) / (FIGURE_WIDTH - left - right), 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(nbins=6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value, 6)))
    return axes


def create_single_panel_figure(
    title: str,
    xlabel: str,
    ylabel: str,
    height: float = 2.6,
    left: float = LEFT_MARGIN,
    right: float = RIGHT_MARGIN,
    *,
    footer_height: float = 0,
    axes: Axes | None = None,
) -> tuple[Figure, Axes]:
    """Return a new figure and its panel, or the caller's `axes` and their figure. Sizes are in inches."""
    if axes is None:
        figure = create_figure(TOP_MARGIN + height + BOTTOM_MARGIN + footer_height)
        axes = add_panel(figure, TOP_MARGIN, height, left, right)
    set_axis_labels(axes, xlabel, ylabel)
    if title:
        draw_title(axes, title)
    return get_root_figure(axes), axes


def set_axis_labels(axes: Axes, xlabel: str, ylabel: str) -> None:
    """The caller's axes were created under other rcParams, so mathtext is disabled explicitly."""
    axes.set_xlabel(xlabel, parse_math=False)
    axes.set_ylabel(ylabel, parse_math=False)


def draw_title(axes: Axes, title: str) -> None:
    """Draw `title` above `axes`. In pcaflow's own figures it starts at the left edge, so that a long one fits."""
    figure = get_root_figure(axes)
    if isinstance(figure, NotebookFigure):
        figure.text(0.08 / FIGURE_WIDTH, axes.get_position().y1 + 0.1 / figure.get_figheight(), title, size=10)
    else:
        axes.set_title(title, loc="center", size=10, parse_math=False)


def get_root_figure(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure


def get_axes_size(axes: Axes) -> Array:
    """Return the width and height of `axes` in inches."""
    axes.apply_aspect()
    return np.array(axes.bbox.size) / get_root_figure(axes).dpi


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits for a tick or a legend: 0.25, 12,000, 3e-5."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    if rounded and not 1e-3 <= abs(rounded) < 1e6 and digits < 7:
        return np.format_float_scientific(rounded, trim="-", exp_digits=1).replace("e+", "e").replace("-", "−")
    return format(rounded, ",.15g" if abs(rounded) >= 1e4 else ".15g").replace("-", "−")


def format_component_label(index: int, variance_ratios: Array, prefix: str = "PC") -> str:
    return f"{prefix}{index + 1} ({variance_ratios[index] if index < len(variance_ratios) else 0:.1%})"


def set_fixed_ticks(axis: Axis, locations: Sequence[float], labels: Sequence[str] = ()) -> None:
    """Set tick `locations` and `labels` without creating the tick objects, as `Axis.set_ticks` would."""
    axis.set_major_locator(FixedLocator(locations))
    if labels:
        axis.set_major_formatter(FixedFormatter(labels))


def set_integer_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(nbins=7, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def set_plain_tick_labels(axis: Axis) -> None:
    """Format ticks as plain text. Matplotlib's logarithmic formatter needs mathtext, which is disabled."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value, 6)))
    axis.set_minor_locator(NullLocator())


def draw_zero_lines(axes: Axes) -> None:
    axes.axhline(0, color=LIGHT_GRAY, linewidth=0.6, zorder=0)
    axes.axvline(0, color=LIGHT_GRAY, linewidth=0.6, zorder=0)


def apply_colormap(values: Array, colormap: str = "viridis") -> Array:
    """Return RGBA bytes for `values` in [0, 1]."""
    return matplotlib.colormaps[colormap](values, bytes=True)


def get_color_palette(color_count: int, colormap: str = "viridis", span: tuple[float, float] = (0, 0.93)) -> list[str]:
    """Return hex colors from `span` of `colormap`. The default omits the lightest yellow, illegible on white."""
    return ["#{:02X}{:02X}{:02X}".format(*color) for color in apply_colormap(np.linspace(*span, color_count), colormap)]


def draw_heat_map(axes: Axes, matrix: Array, limit: float, label: str) -> None:
    """Draw `matrix` with cells centered on 1, 2, …, colored from blue at `-limit` to red at `limit`.

    The colorbar needs a right margin of 0.75 inches. It is drawn in `axes`, as creating another Axes is slow.
    """
    width, height = get_axes_size(axes)
    left, right, top, bottom = 1 + 0.1 / width, 1 + 0.22 / width, 1 - 0.2 / height, max(1 - 1.8 / height, 0)
    gradient = apply_colormap(np.linspace(1, 0, 41)[:, None], DIVERGING_COLORMAP)
    pixels = apply_colormap(0.5 + 0.5 * matrix / limit, DIVERGING_COLORMAP)
    extent = (0.5, matrix.shape[1] + 0.5, len(matrix) + 0.5, 0.5)
    axes.imshow(pixels, extent=extent, aspect="auto", interpolation="none")
    axes.set(xlim=extent[:2], ylim=extent[2:])
    set_integer_ticks(axes.xaxis)
    colorbar = BboxImage(TransformedBbox(Bbox.from_extents(left, bottom, right, top), axes.transAxes), clip_on=False)
    colorbar.set(data=gradient, interpolation="nearest")
    axes.add_artist(colorbar)
    axes.text(left, top + 0.1 / height, label, size=SMALL_FONT_SIZE, transform=axes.transAxes)
    for value, y in ((-limit, bottom), (0, (bottom + top) / 2), (limit, top)):
        text = format_number(value, 2)
        axes.text(right + 0.04 / width, y, text, size=SMALL_FONT_SIZE, va="center", transform=axes.transAxes)


def draw_row_labels(axes: Axes, names: Sequence[str]) -> None:
    """Draw `names` at y = 1, 2, … as Text objects, which are several times faster to draw than tick labels."""
    set_fixed_ticks(axes.yaxis, [])
    x_offset = -0.05 / get_axes_size(axes)[0]
    for row, name in enumerate(names, start=1):
        axes.text(
            x_offset, row, name, transform=axes.get_yaxis_transform(), ha="right", va="center", size=SMALL_FONT_SIZE
        )
