"""Render the HTML templates into a self-contained page, with all text escaped."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from pcaflow.report.blocks import FigureBlock, Section, assign_block_numbers
from pcaflow.report.downloads import encode_data_url, pack_downloads

ASSET_DIRECTORY = Path(__file__).with_name("page_assets")
EXPLORER_CSV_NAME = "scores.csv"  # generated in the browser from the explorer's data
EXPLORER_SIZE_FRACTIONS = (1, 0.8, 0.6, 0.4, 0.2, 0.05)
MAX_PAGE_BYTES = 9_800_000
TEMPLATE_OVERHEAD_BYTES = 330_000  # scripts, styles and the download list


@dataclass(frozen=True)
class Page:
    page_type: str  # displayed above the title
    title: str
    is_synthetic: bool
    description: str | None
    sections: Sequence[Section]
    extra_files: Sequence[str] = ()  # downloads that no block refers to
    directory_name: str = ""  # the page's directory, whose parent has index.html


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(ASSET_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["read_asset"] = lambda file: Markup((ASSET_DIRECTORY / file).read_text(encoding="utf-8"))
    environment.filters["inline_code"] = _format_inline_code
    environment.filters["file_anchor"] = lambda file: "file-" + quote(file.replace("/", "-"))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def _format_inline_code(text: str) -> Markup:
    """Escape `text`, and wrap each backtick-quoted setting in a <code> element."""
    return Markup(re.sub(r"`([a-z_]+(?:: [\w.]+)?|&[lg]t;x)`", r"<code>\1</code>", str(escape(text))))


def load_template(name: str) -> Template:
    return _get_environment().get_template(name)


def write_page(
    path: Path,
    page: Page,
    get_file: Callable[[str], Path | bytes],
    build_explorer: Callable[[float], object] | None = None,
    **template_variables: object,
) -> None:
    """Write `page` to `path`, embedding its figures and as many downloads as fit in MAX_PAGE_BYTES.

    `get_file` returns the path or content for a file name used in a block. `build_explorer` is called with each of
    EXPLORER_SIZE_FRACTIONS until the page fits.
    """
    captioned_blocks = assign_block_numbers(page.sections)
    svg_figures = {block.files[0]: block.name for block in captioned_blocks if isinstance(block, FigureBlock)}
    images = {name: encode_data_url(file, _read_bytes(get_file(file))) for file, name in svg_figures.items()}
    for size_fraction in EXPLORER_SIZE_FRACTIONS:
        explorer = build_explorer and build_explorer(size_fraction)
        main_html = load_template("sections.html.j2").render(
            page=page, images=images, explorer=explorer, **template_variables
        )
        byte_budget = MAX_PAGE_BYTES - TEMPLATE_OVERHEAD_BYTES - len(main_html.encode())
        if byte_budget >= 0:
            break
    files = dict.fromkeys([*page.extra_files, *(file for block in captioned_blocks for file in block.files)])
    downloads = pack_downloads(
        {file: get_file(file) for file in files if file not in (*svg_figures, EXPLORER_CSV_NAME)}, byte_budget
    )
    html = load_template("page.html.j2").render(
        page=page,
        main=Markup(main_html),
        downloads=downloads,
        svg_figures=svg_figures,
        explorer=explorer,
    )
    path.write_text(html, encoding="utf-8")


def _read_bytes(source: Path | bytes) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()
