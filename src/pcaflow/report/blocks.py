"""The content blocks of a page. Their text is unescaped; the template escapes it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_TABLE_ROW_COUNT = 100


class TableCell(NamedTuple):
    text: str
    is_numeric: bool = False
    is_emphasized: bool = False


def format_cell(value: object, format_spec: str = ".4g", is_emphasized: bool = False) -> TableCell:
    """Convert `value` to a table cell. `format_spec` applies to floats; NaN and None give an empty cell."""
    if isinstance(value, float):
        if math.isnan(value):
            return TableCell("")
        return TableCell(format_signed_number(value, format_spec), True, is_emphasized)
    if isinstance(value, TableCell):
        return value
    if isinstance(value, bool):
        return TableCell("yes" if value else "no")
    if isinstance(value, int):
        return TableCell(f"{value:,}", True)
    return TableCell("" if value is None else str(value))


def format_signed_number(value: float, format_spec: str) -> str:
    """Format `value` with a Unicode minus sign."""
    return format(value, format_spec).replace("-", "−")


@dataclass(frozen=True)
class TextBlock:
    text: str
    block_type: str = "text"  # or "heading"


@dataclass(frozen=True)
class ListBlock:
    items: Sequence[str]
    block_type: str = "bullets"  # or "verdict", the CSS class that emphasizes the first item


@dataclass
class FigureBlock:
    name: str
    caption: str
    alt_text: str
    source_files: Sequence[str] = ()  # the data files behind the figure
    block_type: str = "figure"
    number: int = 0

    @property
    def files(self) -> list[str]:
        return [f"figures/{self.name}.svg", f"figures/{self.name}.png", *self.source_files]


@dataclass
class ReportTable:
    caption: str
    header: Sequence[str]
    values: Sequence[Sequence[object]]
    files: Sequence[str] = ()
    format_spec: str = ".4g"
    total_row_count: int = 0  # of the full table, if `values` is a subset
    is_collapsed: bool = False
    max_row_count: int = MAX_TABLE_ROW_COUNT
    block_type: str = "table"
    number: int = 0
    rows: list[list[TableCell]] = field(init=False)

    def __post_init__(self) -> None:
        self.rows = [
            [format_cell(value, self.format_spec) for value in row] for row in self.values[: self.max_row_count]
        ]
        self.total_row_count = max(self.total_row_count, len(self.values))
        self.is_numeric_column = [any(row[index].is_numeric for row in self.rows) for index in range(len(self.header))]


@dataclass(frozen=True)
class CollapsibleBlock:
    """Blocks that are hidden until the reader expands them or prints the page."""

    summary: str
    blocks: Sequence[Block]
    block_type: str = "collapsible"


@dataclass(frozen=True)
class TemplateBlock:
    """A placeholder for content that has its own template, such as the explorer."""

    block_type: str


Block = TextBlock | ListBlock | FigureBlock | ReportTable | CollapsibleBlock | TemplateBlock


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]


def assign_block_numbers(sections: Sequence[Section]) -> list[FigureBlock | ReportTable]:
    """Number the figures and tables in place, and return them. CSS counters would skip collapsed blocks."""
    captioned_blocks = [block for section in sections for block in _iter_captioned_blocks(section.blocks)]
    for block_class in (FigureBlock, ReportTable):
        matching_blocks = (block for block in captioned_blocks if isinstance(block, block_class))
        for number, block in enumerate(matching_blocks, start=1):
            block.number = number
    return captioned_blocks


def _iter_captioned_blocks(blocks: Sequence[Block]) -> Iterator[FigureBlock | ReportTable]:
    for block in blocks:
        if isinstance(block, CollapsibleBlock):
            yield from _iter_captioned_blocks(block.blocks)
        elif isinstance(block, FigureBlock | ReportTable):
            yield block
