"""Render a figure to SVG and PNG with reproducible bytes."""

import io
import warnings
from dataclasses import dataclass

from matplotlib.figure import Figure

from pcaflow.figures import style
from pcaflow.figures.fonts import escape_missing_glyphs, iter_texts

PRINT_DPI = 300
PNG_OPTIONS = {"compress_level": 2}  # the default level takes longer than drawing
SVG_RASTER_DPI = 170  # for the dense scatter plots that an SVG embeds as images


@dataclass(frozen=True)
class RenderedFigure:
    svg: bytes
    png: bytes


def render_figure(figure: Figure, is_synthetic: bool = False, raster_dpi: int = SVG_RASTER_DPI) -> RenderedFigure:
    """Render `figure` in both formats. This modifies its text, so it must not be reused.

    `raster_dpi` is the resolution of the images in the SVG.
    """
    with style.use_style():
        if is_synthetic:
            label_position = (1 - 0.05 / style.FIGURE_WIDTH, 1 - 0.03 / figure.get_figheight())
            figure.text(*label_position, "Synthetic data", ha="right", va="top", color=style.RED, weight="bold", size=9)
        return RenderedFigure(_render_svg(figure, raster_dpi), _render_png(figure))


def load_backends() -> None:
    """Render a small figure, which imports both backends and loads the fonts."""
    with style.use_style():
        figure = Figure(figsize=(1, 1))
        figure.subplots().set_title("x")
    render_figure(figure)


def _render_svg(figure: Figure, raster_dpi: int) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG stores text, which the browser's fonts render
        figure.savefig(buffer, format="svg", dpi=raster_dpi, metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _render_png(figure: Figure) -> bytes:
    for text in iter_texts(figure):
        text.set_text(escape_missing_glyphs(text.get_text()))
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=PRINT_DPI, metadata={"Software": None}, pil_kwargs=dict(PNG_OPTIONS))
    return buffer.getvalue()
