"""Inspect a workbook before fastexcel loads it: hidden sheets, the date system and each sheet's used range.

fastexcel allocates the whole rectangle from A1 to the last used cell, and aborts the process if that fails.
"""

import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from pcaflow.errors import PcaflowError
from pcaflow.readers.excel import biff
from pcaflow.readers.excel.sheet_xml import ODS_TABLE_NAMESPACE, find_xlsx_sheets, iter_row_chunks, parse_column_index

# MIN_CELL_LIMIT cells are always allowed. A larger range must be 1% non-empty, with at most MAX_EMPTY_CELL_COUNT empty.
MIN_CELL_LIMIT, MAX_CELLS_PER_VALUE, MAX_EMPTY_CELL_COUNT = 10_000_000, 100, 50_000_000
EPOCH_1900, EPOCH_1904 = "1899-12-31", "1904-01-01"  # the date that fastexcel assigns to a time of day
_CELL_REFERENCE = re.compile(rb"([A-Z]*)(\d+)")
_FILEPASS, _DATEMODE, _BOUNDSHEET, _MULRK = 0x002F, 0x0022, 0x0085, 0x00BD
_VALUE_RECORDS = {0x0006, _MULRK, 0x00D6, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E}

type Cell = tuple[int, int]  # row number and column number, from 1


@dataclass
class WorkbookInspection:
    epoch: str | None = None  # ods stores a time of day as a duration
    # xlsx only, by sheet name. The other formats are loaded at once, and fastexcel then reports the visibility.
    visibility: dict[str, str] = field(default_factory=dict)
    range_errors: dict[str, str] = field(default_factory=dict)


def inspect_workbook(path: Path) -> WorkbookInspection:
    """Raise PcaflowError for an oversized range in xls or ods. xlsx is loaded by sheet, so its errors are returned."""
    with path.open("rb") as file:
        is_compound_file = file.read(4) == biff.OLE_SIGNATURE
    if is_compound_file:
        try:
            return _inspect_xls(biff.read_workbook_stream(path.read_bytes()))
        except (struct.error, IndexError, ValueError) as error:
            raise PcaflowError("The file is truncated or corrupt: its xls structure is invalid.") from error
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return _inspect_xlsx(archive)
            if "content.xml" in archive.namelist():
                with archive.open("content.xml") as xml:
                    _check_ods_ranges(xml)
    return WorkbookInspection()


def _compute_cell_limit(value_count: int) -> int:
    return min(max(MIN_CELL_LIMIT, MAX_CELLS_PER_VALUE * value_count), value_count + MAX_EMPTY_CELL_COUNT)


def _find_range_error(sheet_name: str, cells: Iterable[Cell]) -> str | None:
    """Return an error message if the rectangle around the non-empty `cells` is oversized."""
    bottom_cell = rightmost_cell = (0, 0)
    value_count = 0
    for cell in cells:
        value_count += 1
        if cell > bottom_cell:
            bottom_cell = cell
        if cell[1] >= rightmost_cell[1]:
            rightmost_cell = cell
    row_count, column_count = bottom_cell[0], rightmost_cell[1]
    if row_count * column_count <= _compute_cell_limit(value_count):
        return None
    references = " and cell ".join(dict.fromkeys(map(_format_reference, (bottom_cell, rightmost_cell))))
    return (
        f"Sheet {sheet_name!r} extends to cell {references}: {row_count:,} rows × {column_count:,} columns for "
        f"{value_count:,} stored values, which is too sparse to load. Clear the cells outside the table, or save the "
        "table as CSV."
    )


def _format_reference(cell: Cell) -> str:
    (row_number, column_number), letters = cell, ""
    while column_number:
        column_number, letter_index = divmod(column_number - 1, 26)
        letters = chr(ord("A") + letter_index) + letters
    return f"{letters}{row_number}"


def _inspect_xlsx(archive: zipfile.ZipFile) -> WorkbookInspection:
    properties = ElementTree.fromstring(archive.read("xl/workbook.xml")).find("{*}workbookPr")
    uses_1904 = properties is not None and properties.get("date1904") in ("1", "true")
    inspection = WorkbookInspection(EPOCH_1904 if uses_1904 else EPOCH_1900)
    for sheet, member_name in find_xlsx_sheets(archive):
        name = sheet.get("name", "")
        inspection.visibility[name] = sheet.get("state", "visible").lower()
        with archive.open(member_name) as xml:
            if _may_exceed_cell_limit(xml):
                xml.seek(0)
                if message := _find_range_error(name, _iter_xlsx_cells(xml)):
                    inspection.range_errors[name] = message
    return inspection


def _may_exceed_cell_limit(xml: IO[bytes]) -> bool:
    """Bound the range by the last cell of each row, even if it is empty. The <dimension> element is unreliable."""
    row_count = column_count = value_count = 0
    for chunk in iter_row_chunks(xml):
        value_count += chunk.count(b"c>")
        for row in chunk.split(b"row>"):
            offset = row.rfind(b' r="')
            reference = _CELL_REFERENCE.match(row, offset + 4) if offset >= 0 else None
            if not reference and b" r='" in row:
                return True
            row_count = max(row_count, int(reference[2])) if reference else row_count + 1
            if reference and reference[1]:
                column_count = max(column_count, parse_column_index(reference[1]) + 1)
            else:  # cell references are optional
                column_count = max(column_count, row.count(b"<"))
    return row_count * column_count > _compute_cell_limit(value_count)


def _iter_xlsx_cells(xml: IO[bytes]) -> Iterator[Cell]:
    row_number = 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag.endswith("}row") and element.get("r", "0").isdigit():
            row_number, column_number = int(element.get("r", row_number + 1)), 0
            for cell in element:
                column_number += 1
                if reference := _CELL_REFERENCE.match(cell.get("r", "").encode()):
                    row_number, column_number = int(reference[2]), parse_column_index(reference[1]) + 1
                if len(cell):
                    yield row_number, column_number
            element.clear()


def _check_ods_ranges(xml: IO[bytes]) -> None:
    cells: list[Cell] = []
    row_number = 0
    for _, element in ElementTree.iterparse(xml):
        if element.tag == f"{ODS_TABLE_NAMESPACE}table-row":
            row_number += int(element.get(f"{ODS_TABLE_NAMESPACE}number-rows-repeated", 1))
            column_number = 0
            for cell in element:
                column_number += int(cell.get(f"{ODS_TABLE_NAMESPACE}number-columns-repeated", 1))
                if any(key.endswith(("value", "}value-type", "}formula")) for key in cell.attrib):
                    cells.append((row_number, column_number))
            element.clear()
        elif element.tag == f"{ODS_TABLE_NAMESPACE}table":
            if message := _find_range_error(element.get(f"{ODS_TABLE_NAMESPACE}name", ""), cells):
                raise PcaflowError(message)
            cells, row_number = [], 0


def _inspect_xls(stream: bytes) -> WorkbookInspection:
    inspection = WorkbookInspection(EPOCH_1900)
    is_biff8 = stream[4:6] == b"\x00\x06"
    for record_type, payload in biff.iter_records(stream):
        if record_type == _FILEPASS:  # encrypted, which fastexcel reports
            break
        if record_type == _DATEMODE and payload[0]:
            inspection.epoch = EPOCH_1904
        elif record_type == _BOUNDSHEET:
            encoding = "utf-16-le" if is_biff8 and payload[7] & 1 else "latin-1"
            name = payload[8 if is_biff8 else 7 :].decode(encoding, "replace")
            if message := _find_range_error(name, _iter_xls_cells(stream, int.from_bytes(payload[:4], "little"))):
                raise PcaflowError(message)
    return inspection


def _iter_xls_cells(stream: bytes, offset: int) -> Iterator[Cell]:
    for record_type, payload in biff.iter_records(stream, offset):
        if record_type in _VALUE_RECORDS:
            row_index, column_index = struct.unpack_from("<HH", payload)
            value_count = (len(payload) - 6) // 6 if record_type == _MULRK else 1
            for column_offset in range(value_count):
                yield row_index + 1, column_index + column_offset + 1
