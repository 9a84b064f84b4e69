"""Write tables to an xlsx file with reproducible bytes, exact numbers and no formulas."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

# A table above MAX_CELL_COUNT is slow to write and to open, so its sheet is only a preview.
# The limit also keeps every sheet below Excel's 1,048,576 rows.
MAX_CELL_COUNT = 500_000
PREVIEW_CELL_COUNT, MIN_PREVIEW_ROW_COUNT = 20_000, 20
MAX_COLUMN_COUNT = 16_384  # Excel's limit
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel displays 15 significant digits
_CREATION_DATE = datetime(1980, 1, 1, tzinfo=UTC)
_INVALID_XML_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _RoundTripFloat(float):
    """XlsxWriter formats numbers with 16 significant digits, but a float64 can need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(self)


class Spreadsheet:
    """A workbook whose first sheet, About, describes the others."""

    def __init__(self, is_synthetic: bool) -> None:
        self._buffer = io.BytesIO()
        options = {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
        self._workbook = Workbook(self._buffer, options)
        self._workbook.set_properties({"created": _CREATION_DATE})
        self._bold_format = self._workbook.add_format({"bold": True})
        self._title_suffix = " (synthetic)" if is_synthetic else ""
        self._about_sheet = self._workbook.add_worksheet("About")
        self._about_sheet.set_column(0, 0, 24)
        self._about_sheet.set_column(1, 1, 110)
        self._note_count = 0

    def add_note(self, topic: str, text: str) -> None:
        _write_cell(self._about_sheet, self._note_count, 0, topic, self._bold_format)
        _write_cell(self._about_sheet, self._note_count, 1, text)
        self._note_count += 1

    def add_table(
        self,
        title: str,
        description: str,
        source_file: str,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        row_count: int,
    ) -> None:
        """Add a sheet. If the table is truncated, the last row and the About sheet refer to `source_file`."""
        sheet = self._workbook.add_worksheet(title + self._title_suffix)
        displayed_rows = list(islice(rows, compute_displayed_row_count(row_count, len(header))))
        sheet.freeze_panes(1, 1)
        for column_index, name in enumerate(header[:MAX_COLUMN_COUNT]):
            texts = [name, *(value for row in displayed_rows[:200] if isinstance(value := row[column_index], str))]
            sheet.set_column(column_index, column_index, min(max(max(map(len, texts)) + 3, 12), 60))
            _write_cell(sheet, 0, column_index, name, self._bold_format)
        for row_index, row in enumerate(displayed_rows, start=1):
            for column_index, value in enumerate(row[:MAX_COLUMN_COUNT]):
                _write_cell(sheet, row_index, column_index, value)
        truncations = []
        if len(displayed_rows) < row_count:
            truncations.append(f"{len(displayed_rows):,} of {row_count:,} rows")
        if len(header) > MAX_COLUMN_COUNT:
            truncations.append(f"{MAX_COLUMN_COUNT:,} of {len(header):,} columns")
        source_note = f"From {source_file}."
        if truncations:
            source_note = f"Only the first {' and '.join(truncations)} are here; {source_file} has all."
            _write_cell(sheet, len(displayed_rows) + 1, 0, source_note)
        self.add_note(title, f"{description} {source_note}")

    def write_workbook(self, path: Path) -> None:
        self._workbook.close()
        path.write_bytes(self._buffer.getbuffer())


def compute_displayed_row_count(row_count: int, column_count: int) -> int:
    if row_count * column_count <= MAX_CELL_COUNT:
        return row_count
    return min(row_count, max(MIN_PREVIEW_ROW_COUNT, PREVIEW_CELL_COUNT // column_count))


def _write_cell(
    sheet: Worksheet, row_index: int, column_index: int, value: object, cell_format: Format | None = None
) -> None:
    """Leave missing and non-finite values blank. `write_string` truncates text at Excel's 32,767 characters."""
    if isinstance(value, float):
        if math.isfinite(value):
            sheet.write_number(row_index, column_index, _RoundTripFloat(value), cell_format)
    elif type(value) is int and abs(value) <= _MAX_EXACT_INTEGER:
        sheet.write_number(row_index, column_index, value, cell_format)
    elif value is not None:
        sheet.write_string(row_index, column_index, _INVALID_XML_CHARACTERS.sub(" ", str(value)), cell_format)
