"""Read from a workbook's XML what fastexcel does not report: uncached formulas, merged cells and booleans."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

_FORMULA_CELL_PATTERN = re.compile(
    rb'<(?:\w+:)?c\b(?P<attributes>[^>]*\br="(?P<column>[A-Z]+)(?P<row>\d+)"[^>]*)>\s*'
    rb"<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)\s*(?:<(?:\w+:)?v>(?P<value>[^<]*))?"
)
_MERGED_RANGE_PATTERN = re.compile(rb'mergeCell\s+ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_UNSUPPORTED_ERROR_PATTERN = re.compile(
    rb'\bt="e"(?=[^>]*>(?:(?!</(?:\w+:)?c>).)*?v>#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!))', re.S
)
_PADDED_NUMBER_PATTERN = re.compile(rb"([<:]v>)\s*([-+.\deE]+)\s*(?=</)")
ODS_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class SheetMarkup:
    """Cell properties of one sheet. Rows are 1-based and columns are 0-based."""

    uncached_formulas: list[tuple[int, int]] = field(default_factory=list)  # (row number, column index)
    merged_ranges: list[tuple[int, int, int]] = field(default_factory=list)  # (first row, last row, first column)
    may_contain_booleans: bool = True


def read_markup(path: Path) -> dict[str, SheetMarkup]:
    """Return the markup by sheet name. It is empty for xls, which has no XML."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _read_xlsx_markup(archive)
        return _read_ods_markup(archive.read("content.xml")) if "content.xml" in archive.namelist() else {}


def repair_workbook(path: Path) -> bytes:
    """Return a copy without what fastexcel rejects: spaces around numbers, and newer errors such as #SPILL!."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w") as destination:
        for name in source.namelist():
            content = source.read(name)
            if "worksheets/" in name:
                content = _PADDED_NUMBER_PATTERN.sub(rb"\1\2", _UNSUPPORTED_ERROR_PATTERN.sub(b't="str"', content))
            destination.writestr(name, content)
    return buffer.getvalue()


def find_xlsx_sheets(archive: zipfile.ZipFile) -> Iterator[tuple[ElementTree.Element, str]]:
    """Yield each <sheet> element of the workbook, with the name of the archive member that has its cells."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        # A VBA module is listed as a sheet with an empty relationship ID.
        if target := next((targets.get(value) for key, value in sheet.items() if key.endswith("}id")), None):
            yield sheet, target[1:] if target.startswith("/") else f"xl/{target}"


def _read_xlsx_markup(archive: zipfile.ZipFile) -> dict[str, SheetMarkup]:
    workbook_xml = archive.read("xl/workbook.xml")
    markup_by_sheet = {}
    for sheet, member_name in find_xlsx_sheets(archive):
        markup = SheetMarkup(may_contain_booleans=False)
        formulas: list[tuple[int, int, bytes | None]] = []
        with archive.open(member_name) as xml:
            for chunk in iter_row_chunks(xml):
                formulas += _iter_formula_cells(chunk)
                markup.may_contain_booleans |= b"b" in chunk and b't="b"' in chunk
                # Search every chunk: merged ranges precede form control anchors, which contain <xdr:row> elements.
                markup.merged_ranges += [
                    (int(first_row), int(last_row), parse_column_index(letters))
                    for letters, first_row, last_row in _MERGED_RANGE_PATTERN.findall(chunk)
                ]
        # XlsxWriter caches 0 for every formula, and sets fullCalcOnLoad so that Excel recalculates.
        has_placeholder_results = b"fullCalcOnLoad" in workbook_xml and all(value == b"0" for _, _, value in formulas)
        markup.uncached_formulas = [
            (row, column) for row, column, value in formulas if has_placeholder_results or not value
        ]
        markup_by_sheet[sheet.get("name", "")] = markup
    return markup_by_sheet


def iter_row_chunks(xml: IO[bytes]) -> Iterator[bytes]:
    """Yield the sheet's XML in chunks that never split a row."""
    pending = b""
    while chunk := xml.read(2**19):  # within the CPU cache
        rows, _, pending = (pending + chunk).rpartition(b"row>")
        yield rows
    yield pending


def _iter_formula_cells(chunk: bytes) -> Iterator[tuple[int, int, bytes | None]]:
    """Yield the row number, column index and cached result of each formula in `chunk`."""
    if b"f" in chunk and any(tag in chunk for tag in (b"<f>", b"<f ", b":f>", b":f ")):
        for cell in _FORMULA_CELL_PATTERN.finditer(chunk):
            if cell["value"] or b't="str"' not in cell["attributes"]:  # ="" has a stored, empty result
                yield int(cell["row"]), parse_column_index(cell["column"]), cell["value"]


def parse_column_index(letters: bytes) -> int:
    return sum((letter - 64) * 26**exponent for exponent, letter in enumerate(letters[::-1])) - 1


def _read_ods_markup(content: bytes) -> dict[str, SheetMarkup]:
    markup_by_sheet = {}
    for sheet in (
        ElementTree.fromstring(content).iter(f"{ODS_TABLE_NAMESPACE}table") if b"rows-spanned" in content else []
    ):
        markup, first_row = SheetMarkup(), 1
        for row in sheet.iter(f"{ODS_TABLE_NAMESPACE}table-row"):
            column_index = 0
            for cell in row:
                if row_span := cell.get(f"{ODS_TABLE_NAMESPACE}number-rows-spanned"):
                    markup.merged_ranges.append((first_row, first_row + int(row_span) - 1, column_index))
                column_index += int(cell.get(f"{ODS_TABLE_NAMESPACE}number-columns-repeated", 1))
            first_row += int(row.get(f"{ODS_TABLE_NAMESPACE}number-rows-repeated", 1))
        markup_by_sheet[sheet.get(f"{ODS_TABLE_NAMESPACE}name", "")] = markup
    return markup_by_sheet
