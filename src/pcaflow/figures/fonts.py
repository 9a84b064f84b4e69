"""Find fallback fonts for characters that matplotlib's default font lacks, to avoid missing-glyph boxes."""

from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from matplotlib import font_manager, get_data_path
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def iter_texts(figure: Figure) -> Iterator[Text]:
    """Yield every Text that can contain user input. `Figure.findobj` is avoided because it creates the ticks."""
    yield from figure.texts
    for legend in (*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))):
        yield from (*legend.texts, legend.get_title())
    for axes in figure.axes:
        yield from (*axes.texts, axes.xaxis.label, axes.yaxis.label, axes.title)


def add_fallback_fonts(figure: Figure) -> None:
    """Add fallback font families to each text of `figure` that the default font cannot render."""
    for text in iter_texts(figure):
        if families := {
            family for character in _find_missing_glyphs(text.get_text()) if (family := _find_font_family(character))
        }:
            text.set_fontfamily(["sans-serif", *sorted(families)])


def escape_missing_glyphs(text: str) -> str:
    """Return `text` with each character that no font supports replaced by its code point."""
    return text.translate(
        {ord(char): f"‹U+{ord(char):04X}›" for char in _find_missing_glyphs(text) if not _find_font_family(char)}
    )


def _find_missing_glyphs(text: str) -> set[str]:
    """Return the characters of `text` that the default font lacks."""
    default_font = Path(get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
    return (
        set()
        if text.isascii()
        else {char for char in text if ord(char) not in _read_code_points(default_font)} - {"\n"}
    )


@cache
def _find_font_family(character: str) -> str | None:
    for font_path in _iter_font_paths():
        if ord(character) in _read_code_points(font_path):
            return _register_font(font_path)
    return None


def _iter_font_paths() -> Iterator[Path]:
    """Yield the Japanese font installed with pcaflow first, as it renders identically everywhere, then system fonts."""
    package = find_spec("matplotlib_fontja")  # importing it would change the user's matplotlib settings
    if package and package.origin:
        yield Path(package.origin).with_name("fonts") / "ipaexg.ttf"
    yield from _list_system_fonts()


@cache
def _list_system_fonts() -> list[Path]:
    return sorted(map(Path, font_manager.findSystemFonts()), key=lambda path: ("Regular" not in path.name, path.name))


@cache
def _read_code_points(font_path: Path) -> frozenset[int]:
    try:
        font = FT2Font(str(font_path))
    except OSError, RuntimeError:  # not every installed font can be read
        return frozenset()
    # Bitmap fonts, such as emoji, cannot be scaled.
    return frozenset(() if font.num_fixed_sizes else font.get_charmap())


@cache
def _register_font(font_path: Path) -> str:
    """Register the font with matplotlib and return its family name."""
    font_manager.fontManager.addfont(font_path)
    return FT2Font(str(font_path)).family_name
