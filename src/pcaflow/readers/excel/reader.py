"""Convert one sheet of an xlsx, xls or ods workbook to Parquet. The sheet is usually parsed only once."""

import logging
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError, format_list
from pcaflow.questions import Question, Questions
from pcaflow.readers.conversion import format_number_as_text, stream_columns, write_table_stream
from pcaflow.readers.excel.preflight import WorkbookInspection, inspect_workbook
from pcaflow.readers.excel.sheet_xml import SheetMarkup, read_markup, repair_workbook
from pcaflow.readers.formats import MAX_UNCOMPRESSED_BYTES
from pcaflow.readers.header_detection import Header, HeaderDetector
from pcaflow.readers.stacked_tables import select_table
from pcaflow.readers.table_buffer import Destination
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.column_names import NameIndex, make_column_names
from pcaflow.table.limits import PREVIEW_COLUMN_COUNT, PREVIEW_ROW_COUNT, check_column_count
from pcaflow.table.parsing import (
    UNCACHED_FORMULA,
    ParseOptions,
    ValueType,
    convert_to_text,
    infer_decimal_separator,
    match_regex,
    parse_text,
)
from pcaflow.table.read_metadata import ReadMetadata, TextGrid
from pcaflow.table.temporal import REASON_DURATIONS

EXCEL_ERROR_TEXTS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
    "Value": "#VALUE!",
}
DEFAULT_HEADER = Header(1)
MAX_STACKED_ELEMENT_COUNT = 200_000  # a larger sheet is not searched for stacked tables
TIME_OF_DAY_REASON = "it holds times of day"
_ISO_DURATION_PATTERN = re.compile(r"^PT0?(\d+)H(\d\d)M([\d.]+)S$")  # how ods stores a time
_GENERATED_NAME_SEPARATOR = "\x1f"  # precedes fastexcel's suffix for an empty or duplicate name; invalid in XML


@dataclass
class Sheet:
    """A loaded sheet, split into its header and its data columns."""

    name: str
    header: Header
    source_names: list[str]  # the header cells
    column_indices: list[int]  # 0-based, in the sheet
    columns: list[pa.Array]  # below the header
    overrides: dict[int, dict[int, str]]  # column index → row index → replacement text
    epoch: str | None  # the date that fastexcel assigns to a time of day

    def get_preview(
        self, max_row_count: int = PREVIEW_ROW_COUNT, max_column_count: int | None = PREVIEW_COLUMN_COUNT
    ) -> TextGrid:
        """Return the header row and the first data rows as text."""
        columns = [
            convert_to_text(_format_times(column[:max_row_count], self.epoch)).to_pylist()
            for column in self.columns[:max_column_count]
        ]
        for index, column in enumerate(columns):
            for row_index, text in self.overrides.get(index, {}).items():
                if row_index < len(column):
                    column[row_index] = text
        return [self.source_names, *zip(*columns, strict=True)]


def read_workbook(path: Path, output_path: Destination, options: ReadOptions, file_format: str) -> ReadMetadata:
    """Convert the selected sheet to Parquet at `output_path`."""
    logging.getLogger("fastexcel").setLevel(logging.ERROR)
    try:
        _check_uncompressed_size(path)
        with ThreadPoolExecutor(1) as executor:
            markup_future = executor.submit(read_markup, path)
            workbook, sheet = _open_workbook(path, options, inspect_workbook(path))
            table_range = select_table(_get_rows_if_all_text(sheet), options)
            preview = sheet.get_preview(
                PREVIEW_ROW_COUNT + (options.header or (table_range.start if table_range else 0))
            )
            header = HeaderDetector(table_range.mask_other_rows(preview) if table_range else preview).detect_header(
                options.header, options.header_rows
            )
            top_rows = sheet.get_preview(max(header.last_row_number - 1, 0), None)
            if header != sheet.header:
                sheet = _load_sheet(workbook, sheet.name, sheet.epoch, header)
            markup = markup_future.result().get(sheet.name, SheetMarkup())
        for row_number, sheet_column_index in markup.uncached_formulas:
            if row_number > header.last_row_number and sheet_column_index in sheet.column_indices:
                index = sheet.column_indices.index(sheet_column_index)
                sheet.overrides.setdefault(index, {})[row_number - header.last_row_number - 1] = UNCACHED_FORMULA
        decimal = options.decimal or _infer_text_decimal(sheet)
        _restore_numbers(workbook, sheet, decimal)
        if markup.may_contain_booleans:
            _restore_booleans(workbook, sheet)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, SyntaxError, KeyError) as error:
        cause = str(error).splitlines()[0]
        if isinstance(error, fastexcel.FastExcelError) and "Error while loading sheet" in str(error):
            raise PcaflowError(f"A sheet cannot be read ({cause}). Save that sheet as CSV.") from error
        raise PcaflowError(f"The file is truncated, password-protected or not a workbook ({cause}).") from error
    row_count = max([0, *map(len, sheet.columns[:1]), *(max(overrides) + 1 for overrides in sheet.overrides.values())])
    columns = [
        _apply_overrides(_format_times(column, sheet.epoch), sheet.overrides.get(index), row_count, decimal)
        for index, column in enumerate(sheet.columns)
    ]
    source_names = (
        header.get_source_names(
            [*top_rows[: header.row_number - 1], sheet.source_names, *top_rows[header.row_number :]]
        )
        if header.row_number
        else sheet.source_names
    )
    _expand_merged_cells(sheet, markup, top_rows, source_names, columns)
    if table_range:
        columns = [column[: table_range.stop - header.last_row_number] for column in columns]
    names = make_column_names(source_names)
    read_metadata = ReadMetadata(
        file_format, row_count=header.last_row_number + row_count, decimal_separator=decimal, sheet=sheet.name
    )
    header.update_metadata(read_metadata, top_rows, source_names, names)
    if table_range:
        table_range.update_metadata(read_metadata)
    read_metadata.label_reasons = {
        name: REASON_DURATIONS
        for name, column in zip(names, sheet.columns, strict=True)
        if pa.types.is_duration(column.type)
    }
    read_metadata.label_reasons |= {
        name: TIME_OF_DAY_REASON
        for name, column in zip(names, sheet.columns, strict=True)
        if _has_time_of_day(column, sheet.epoch)
    }
    write_table_stream(output_path, stream_columns(names, columns, header.last_row_number + 1), read_metadata, options)
    return read_metadata


def _get_rows_if_all_text(sheet: Sheet) -> TextGrid:
    """Return all rows of a small sheet that may have a second header, which leaves no column with only numbers."""
    element_count = sum(map(len, sheet.columns))
    if element_count > MAX_STACKED_ELEMENT_COUNT or any(pa.types.is_floating(column.type) for column in sheet.columns):
        return []
    return sheet.get_preview(element_count)


def _open_workbook(
    path: Path, options: ReadOptions, inspection: WorkbookInspection
) -> tuple[fastexcel.ExcelReader, Sheet]:
    workbook = fastexcel.read_excel(path.read_bytes())  # given bytes, fastexcel detects the format from the content
    try:
        return workbook, _select_sheet(workbook, inspection, options.sheet, options.default_sheet)
    except fastexcel.CalamineError:
        if not zipfile.is_zipfile(path):
            raise
    workbook = fastexcel.read_excel(repair_workbook(path))
    return workbook, _select_sheet(workbook, inspection, options.sheet, options.default_sheet)


def _check_uncompressed_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size_bytes = sum(member.file_size for member in archive.infolist())
        if size_bytes > MAX_UNCOMPRESSED_BYTES:
            raise PcaflowError(
                f"Expected an uncompressed size of at most {MAX_UNCOMPRESSED_BYTES >> 30} GB, "
                f"got {size_bytes / 2**30:.1f} GB. Use CSV or Parquet."
            )


def _select_sheet(
    workbook: fastexcel.ExcelReader,
    inspection: WorkbookInspection,
    requested_sheet: str | int | None,
    default_sheet: str | int | None,
) -> Sheet:
    """Load `requested_sheet`, else `default_sheet` if it exists, else the only visible sheet that contains a table.

    A sheet is specified by name or 1-based position. Raise Questions if the selection is ambiguous.
    """

    def load_sheet(name: str) -> Sheet:
        if name in inspection.range_errors:
            raise PcaflowError(inspection.range_errors[name])
        return _load_sheet(workbook, name, inspection.epoch)

    names = workbook.sheet_names
    if requested_sheet is None and (
        default_sheet in names or (isinstance(default_sheet, int) and default_sheet <= len(names))
    ):
        requested_sheet = default_sheet
    if isinstance(requested_sheet, int) and 1 <= requested_sheet <= len(names):
        return load_sheet(names[requested_sheet - 1])
    if requested_sheet is not None:
        return load_sheet(NameIndex(names, "sheet").require_name(requested_sheet, "sheet"))
    visibility = inspection.visibility or {
        name: workbook.load_sheet(name, n_rows=0, dtypes="string").visible for name in names
    }
    sheets = [load_sheet(name) for name in names if visibility.get(name) == "visible"]
    nonempty_sheets = [sheet for sheet in sheets if any(cell for row in sheet.get_preview() for cell in row)]
    hidden_names = [name for name in names if visibility.get(name) == "hidden"]
    if hidden_names and not any(HeaderDetector(sheet.get_preview()).contains_table() for sheet in nonempty_sheets):
        table_names = [name for name in hidden_names if HeaderDetector(load_sheet(name).get_preview()).contains_table()]
        if table_names:
            answers = [{"sheet": name} for name in [*table_names, *(sheet.name for sheet in nonempty_sheets)]]
            text = (
                f"Only hidden sheets contain a table: {format_list(list(map(repr, table_names)))}. "
                "Which is to be analysed?"
            )
            raise Questions([Question(text, answers[0], answers[1:9])])
    if not nonempty_sheets and len(sheets) < len(names):
        raise PcaflowError(f"No visible sheet has data. Set `sheet` to one of {format_list(list(map(repr, names)))}.")
    table_sheets = (
        [sheet for sheet in nonempty_sheets if HeaderDetector(sheet.get_preview()).contains_table()]
        if len(nonempty_sheets) > 1
        else nonempty_sheets
    )
    if len(table_sheets) > 1:
        largest, *other_sheets = sorted(table_sheets, key=lambda sheet: -len(sheet.columns) * len(sheet.columns[0]))
        sizes = [f"{sheet.name!r} ({len(sheet.columns[0]):,} × {len(sheet.columns):,})" for sheet in table_sheets]
        text = f"Several sheets contain tables: {format_list(sizes)}. Which is to be analysed?"
        raise Questions(
            [Question(text, {"sheet": largest.name}, [{"sheet": sheet.name} for sheet in other_sheets[:8]])]
        )
    return (table_sheets or nonempty_sheets or sheets)[0]


def _open_sheet(
    workbook: fastexcel.ExcelReader, name: str, header_row: int, skip_rows: int = 0, **options: Any
) -> fastexcel.ExcelSheet:
    return workbook.load_sheet(
        name,
        header_row=header_row - 1 if header_row else None,
        skip_rows=skip_rows,  # an explicit value preserves leading empty rows, and thus row numbers
        schema_sample_rows=None,  # otherwise late text in a numeric column becomes null
        duplicate_column_separator=_GENERATED_NAME_SEPARATOR,
        unnamed_column_prefix=_GENERATED_NAME_SEPARATOR,
        **options,
    )


def _open_typed_sheet(
    workbook: fastexcel.ExcelReader, name: str, header_row: int, skip_rows: int, **options: Any
) -> fastexcel.ExcelSheet:
    """Open the sheet with inferred column types, or as text if a column's types are incompatible."""
    try:
        return _open_sheet(workbook, name, header_row, skip_rows, **options)
    except fastexcel.UnsupportedColumnTypeCombinationError:  # such as a duration below a title
        return _open_sheet(workbook, name, header_row, skip_rows, dtypes="string", **options)


def _load_sheet(
    workbook: fastexcel.ExcelReader, name: str, epoch: str | None, header: Header = DEFAULT_HEADER
) -> Sheet:
    excel_sheet = _open_typed_sheet(workbook, name, header.row_number, len(header.extra_row_types))
    check_column_count(excel_sheet.width)
    if not excel_sheet.width:
        return Sheet(name, header, [], [], [], {}, epoch)
    batch, errors = excel_sheet.to_arrow_with_errors()
    overrides: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else []:
        row_index, column = error.offset_position
        match = re.search(r"got '(Error|String|DurationIso|DateTimeIso)\(\"?(.*?)\"?\)'$", error.detail, re.DOTALL)
        text = (
            "#ERROR!"
            if match is None
            else EXCEL_ERROR_TEXTS.get(match[2], "#ERROR!")
            if match[1] == "Error"
            else match[2]
        )
        overrides.setdefault(column, {})[row_index] = _ISO_DURATION_PATTERN.sub(r"\1:\2:\3", text)
    source_names = [cell.partition(_GENERATED_NAME_SEPARATOR)[0] for cell in batch.schema.names]
    column_indices = [column.absolute_index for column in excel_sheet.selected_columns]
    unnamed_columns = [column for cell, column in zip(source_names[1:], batch.columns[1:], strict=True) if not cell]
    if header.row_number and any(pa.types.is_floating(column.type) for column in unnamed_columns):
        # fastexcel reads a date in the header as empty, so the header row is reread as data.
        header_sheet = _open_typed_sheet(workbook, name, 0, header.row_number - 1, n_rows=1)
        header_cells = zip(header_sheet.selected_columns, header_sheet.to_arrow().columns, strict=True)
        names_by_index = {
            column.absolute_index: convert_to_text(_format_times(cell, epoch))[0].as_py()
            for column, cell in header_cells
        }
        source_names = [
            cell or names_by_index.get(sheet_column_index) or ""
            for cell, sheet_column_index in zip(source_names, column_indices, strict=True)
        ]
    return Sheet(name, header, source_names, column_indices, batch.columns, overrides, epoch)


def _infer_text_decimal(sheet: Sheet) -> str:
    text_columns = [column[: 10 * PREVIEW_ROW_COUNT] for column in sheet.columns if column.type == pa.string()]
    return infer_decimal_separator(pa.concat_arrays(text_columns)) if text_columns else "."


def _restore_numbers(workbook: fastexcel.ExcelReader, sheet: Sheet, decimal: str) -> None:
    """Reread the numbers in columns that also contain text, which fastexcel rounds to 9 decimal places."""
    parsed_columns = {
        index: parse_text(column, ParseOptions())
        for index, column in enumerate(sheet.columns)
        if column.type == pa.string()
    }
    mixed_indices = [
        index
        for index, (values, value_types) in parsed_columns.items()
        if (value_types == ValueType.NUMBER).any()
        and (not (value_types == ValueType.CODE).any() or (values % 1 > 0).any())
    ]
    if not mixed_indices:
        return
    float_batch = _open_sheet(
        workbook, sheet.name, sheet.header.row_number, len(sheet.header.extra_row_types), dtypes="float"
    ).to_arrow()
    for index in mixed_indices:
        numbers = float_batch.column(index).to_numpy(zero_copy_only=False)
        rounded_numbers, value_types = parsed_columns[index]
        for row_index in np.flatnonzero(
            (value_types == ValueType.NUMBER) & np.isfinite(numbers) & (numbers != rounded_numbers)
        ):
            sheet.overrides.setdefault(index, {})[int(row_index)] = format_number_as_text(
                float(numbers[row_index]), decimal
            )


def _restore_booleans(workbook: fastexcel.ExcelReader, sheet: Sheet) -> None:
    """Restore TRUE and FALSE in numeric columns, which fastexcel reads as 1 and 0, so that validation reports them."""
    candidate_indices = [
        index
        for index, column in enumerate(sheet.columns)
        if column.type == pa.float64() and pc.any(pc.is_in(column, pa.array([0.0, 1.0]))).as_py()
    ]
    if candidate_indices:
        text_batch = _open_sheet(
            workbook, sheet.name, sheet.header.row_number, len(sheet.header.extra_row_types), dtypes="string"
        ).to_arrow()
        for index in candidate_indices:
            for row_index in np.flatnonzero(match_regex(text_batch.column(index), "^(true|false)$")).tolist():
                sheet.overrides.setdefault(index, {})[row_index] = text_batch.column(index)[row_index].as_py().upper()


def _expand_merged_cells(
    sheet: Sheet, markup: SheetMarkup, top_rows: TextGrid, source_names: list[str], columns: list[pa.Array]
) -> None:
    """Copy each merged value to all rows of its range, in place. A name merged into the header names its column."""
    header, indices = (
        sheet.header,
        {sheet_column_index: index for index, sheet_column_index in enumerate(sheet.column_indices)},
    )
    source_indices_by_column: dict[int, Any] = {}
    for first_row, last_row, sheet_column_index in markup.merged_ranges:
        if last_row == first_row or (index := indices.get(sheet_column_index)) is None:
            continue
        if first_row < header.row_number <= last_row:
            source_names[index] = source_names[index] or top_rows[first_row - 1][index] or ""
        elif first_row > header.last_row_number:
            if index not in source_indices_by_column:
                source_indices_by_column[index] = np.arange(len(columns[index]))
            source_indices_by_column[index][first_row - header.last_row_number : last_row - header.last_row_number] = (
                first_row - header.last_row_number - 1
            )
    for index, source_indices in source_indices_by_column.items():
        columns[index] = columns[index].take(source_indices)


def _has_time_of_day(column: pa.Array, epoch: str | None) -> bool:
    if epoch is None or not pa.types.is_timestamp(column.type):
        return False
    return bool(pc.any(pc.equal(column.cast(pa.date32()), date.fromisoformat(epoch))).as_py())


def _format_times(column: pa.Array, epoch: str | None) -> pa.Array:
    """Format times of day and durations as a spreadsheet displays them, such as 09:30:00 and 26:03:00."""
    if _has_time_of_day(column, epoch):
        without_epoch = pc.replace_substring_regex(column.cast(pa.string()), f"^{epoch} ", "")
        return pc.replace_substring_regex(without_epoch, r"( 00:00:00)?\.0+$", "")
    if epoch and column.type == pa.string():  # in a text column, both are timestamps on the epoch date
        return pc.replace_substring_regex(column, rf"^{epoch} 0?(\d+:)", r"\1")
    if not pa.types.is_duration(column.type):
        return column

    def format_duration(duration: timedelta) -> str:
        minutes, seconds = divmod(abs(duration).total_seconds(), 60)
        text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return f"-{text}" if duration.days < 0 else text

    return pa.array([None if cell is None else format_duration(cell) for cell in column.to_pylist()], pa.string())


def _apply_overrides(column: pa.Array, overrides: dict[int, str] | None, row_count: int, decimal: str) -> pa.Array:
    """Pad `column` with nulls to `row_count`. If there are `overrides`, convert it to text and apply them."""
    column = pa.concat_arrays([column, pa.nulls(row_count - len(column), column.type)])
    if not overrides:
        return column
    values = convert_to_text(column).to_pylist()
    if pa.types.is_floating(column.type) and decimal != ".":
        values = [None if number is None else format_number_as_text(number, decimal) for number in column.to_pylist()]
    for row_index, text in overrides.items():
        values[row_index] = text
    return pa.array(values, pa.string())
