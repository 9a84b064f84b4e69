"""Read a source with readers independent of the workflow's, into a frame indexed by row number."""

import csv
import gzip
import re
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.stored_results import BadArtifactError
from pcaflow.readers.delimited.dialect import BYTE_ORDER_MARK
from pcaflow.readers.dispatch import read_source
from pcaflow.readers.excel.sheet_xml import find_xlsx_sheets
from pcaflow.readers.formats import MAX_LINE_BYTES, READSTAT_FORMATS
from pcaflow.readers.header_detection import SECOND_NAMES_ROW
from pcaflow.readers.stacked_tables import OTHER_TABLE_ROW
from pcaflow.settings.analysis import Settings, validate_settings
from pcaflow.settings.reading import DIALECT_KEYS, WHITESPACE
from pcaflow.settings.steps import build_read_options
from pcaflow.table.column_names import make_column_names
from pcaflow.table.decoding import find_decoders
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import open_converted_shard

Grid = list[list[Any]]
READER_NAMES = {
    "parquet": "pandas",
    "dta": "pandas",
    "xlsx": "openpyxl",
    "csv": "Python's csv module",
    "csv.gz": "Python's csv module",
    "xls": "fastexcel again (openpyxl cannot read xls)",
    "ods": "fastexcel again (openpyxl cannot read ods)",
} | {file_format: "pyreadstat again" for file_format in READSTAT_FORMATS if file_format != "dta"}


def read_with_reference_reader(
    path: Path, file_format: str, file: str, read_metadata: ReadMetadata, settings: Settings
) -> pd.DataFrame:
    """Return all rows below the header, using the sheet, dialect and header rows in `read_metadata`."""
    if file_format in ("xls", "ods"):
        return read_with_workflow_reader(path, file_format, settings)[0]
    if file_format == "xlsx":
        return _build_frame(_read_sheet(path, read_metadata), read_metadata)
    if file_format.startswith("csv"):
        return _build_frame(_read_records(path, file_format, read_metadata, settings.quoting is None), read_metadata)
    frame = _read_parquet(path) if file_format == "parquet" else _read_data_set(path, file_format, settings)
    frame = frame.set_axis(make_column_names(list(frame.columns)), axis=1).set_axis(range(1, len(frame) + 1))
    for key, value in re.findall(r"([^/=]+)=([^/]*)/", file) if file_format == "parquet" else []:
        if unquote(key) not in frame:
            frame[unquote(key)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return frame


def read_with_workflow_reader(path: Path, file_format: str, settings: Settings) -> tuple[pd.DataFrame, ReadMetadata]:
    """Read every column of `path` with the workflow's reader, without reshaping."""
    dialect_settings = validate_settings(**{key: getattr(settings, key) for key in DIALECT_KEYS})
    with tempfile.TemporaryDirectory() as temporary_directory:
        target = Path(temporary_directory) / "table"
        read_metadata = read_source(path, file_format, target, build_read_options(dialect_settings, file_format))
        shard_reader = open_converted_shard(target, read_metadata)
        frames = [
            pd.DataFrame(
                {name: batch.columns[name].to_pylist() for name in shard_reader.names}, batch.row_numbers, dtype=object
            )
            for batch in shard_reader.iter_batches(shard_reader.names)
        ]
    return pd.concat(frames).reindex(range(read_metadata.header_row + 1, read_metadata.row_count + 1)), read_metadata


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        table = pq.ParquetFile(file, page_checksum_verification=True).read()
    for name, decoder in find_decoders(table.schema).items():
        column = pa.chunked_array(map(decoder.decode_column, table[name].chunks), pa.string())
        table = table.set_column(table.schema.get_field_index(name), name, column)
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _read_data_set(path: Path, file_format: str, settings: Settings) -> pd.DataFrame:
    from pcaflow.readers.readstat.reader import find_variable_format, load_variables

    variables, metadata = load_variables(path, file_format, settings.encoding, settings.sheet)
    with path.open("rb") as file:
        is_stata = file_format == "dta"
        frame = (
            pd.read_stata(file, convert_categoricals=False, convert_dates=False)
            if is_stata
            else pd.DataFrame(variables)
        )
    for name in frame.columns:
        if temporal := find_variable_format(file_format, metadata, name):
            frame[name] = temporal.format_column(pa.array(frame[name], from_pandas=True)).to_pylist()
    return frame


def _read_sheet(path: Path, read_metadata: ReadMetadata) -> Grid:
    """Outside read-only mode, openpyxl allocates every cell up to the last formatted or merged one."""
    import openpyxl
    from openpyxl.utils import range_boundaries

    rows: Grid = []
    with path.open("rb") as file:
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[read_metadata.sheet]
        sheet.reset_dimensions()
        for values in sheet.iter_rows(values_only=True):
            is_empty = values.count(None) == len(values)
            width = 0 if is_empty else next(i for i in range(len(values), 0, -1) if values[i - 1] is not None)
            rows.append(list(values[:width]))
    while not rows[-1]:
        rows.pop()
    with zipfile.ZipFile(path) as archive:
        member_names = {element.get("name"): member_name for element, member_name in find_xlsx_sheets(archive)}
        merged_ranges = re.findall(rb'mergeCell\s+ref="(\w+:\w+)"', archive.read(member_names[read_metadata.sheet]))
    for merged_range in merged_ranges:
        column_number, first_row, _, last_row = range_boundaries(merged_range.decode())
        if first_row <= len(rows) and column_number <= len(rows[first_row - 1]):
            for row in rows[
                first_row : last_row
                if first_row > read_metadata.header_row
                else min(last_row, read_metadata.header_row)
            ]:
                row.extend([None] * (column_number - len(row)))
                row[column_number - 1] = rows[first_row - 1][column_number - 1]
    first_column_index = min(next((i for i, cell in enumerate(row) if cell is not None), 2**14) for row in rows)
    column_count = max(map(len, rows))
    return [[*row, *[None] * (column_count - len(row))][first_column_index:] for row in rows]


def _read_records(path: Path, file_format: str, read_metadata: ReadMetadata, check_stray_quotes: bool) -> Grid:
    delimiter, record_lines, records = read_metadata.delimiter or ",", [], []
    opener: Any = gzip.open if file_format == "csv.gz" else open

    def iterate_lines() -> Iterator[str]:
        with opener(path, "rt", encoding=read_metadata.encoding, newline="") as text:
            for line in chain([text.readline().removeprefix(BYTE_ORDER_MARK)], text):
                record_lines.append(
                    line.replace("\t", " ").strip() + "\n" if read_metadata.delimiter == WHITESPACE else line
                )
                yield record_lines[-1]

    if delimiter == WHITESPACE:
        delimiter = " "
    csv.field_size_limit(MAX_LINE_BYTES)
    quoting: Any = csv.QUOTE_MINIMAL if read_metadata.has_quoting else csv.QUOTE_NONE
    reader = csv.reader(iterate_lines(), delimiter=delimiter, skipinitialspace=True, quoting=quoting)
    for record in reader:
        # A valid multiline field spreads one record's delimiters over its lines.
        are_complete_rows = len(record_lines) > 1 and all(
            line.count(delimiter) == len(record) - 1 > 1 for line in record_lines
        )
        if are_complete_rows and check_stray_quotes:
            span = f"lines {reader.line_num - len(record_lines) + 1} to {reader.line_num}"
            raise BadArtifactError(
                "dropped_rows.csv", f"{span} of {path.name} are whole rows that a stray quote joined"
            )
        record_lines.clear()
        if record and delimiter != ",":
            record[-1] = record[-1].rstrip(",") if record[-1].endswith(",,") else record[-1]
        records.append(record)
    return records


def _build_frame(records: Grid, read_metadata: ReadMetadata) -> pd.DataFrame:
    header = read_metadata.header_row
    other_rows = (row for row, reason in read_metadata.skipped_rows if reason == OTHER_TABLE_ROW and row > header)
    records = records[: min(other_rows, default=len(records) + 1) - 1]
    column_count = max(map(len, records[header:]), default=0)
    rows = [record + [None] * (column_count - len(record)) for record in records[header:]]
    frame = pd.DataFrame(rows, index=range(header + 1, len(records) + 1), dtype=object)
    header_names = [format_value(cell) for cell in records[header - 1]] if header else []
    if (header + 1, SECOND_NAMES_ROW) in read_metadata.skipped_rows:
        groups = (
            pd.Series([cell or None for cell in header_names], dtype=object).reindex(frame.columns).ffill().fillna("")
        )
        header_names = [f"{group} {format_value(cell)}" for group, cell in zip(groups, records[header], strict=False)]
    if read_metadata.delimiter and len(header_names) == frame.shape[1] - 1 and frame.iloc[:, -1].map(bool).mean() > 0.5:
        header_names.insert(0, "")  # row names have no header cell
    if not read_metadata.has_quoting:
        body = frame.drop(index=[row for row, _ in read_metadata.skipped_rows], errors="ignore")
        ditto_source_rows = pd.DataFrame(dict.fromkeys(body, body.index), body.index).mask(body == '"').ffill()
        for column in body.columns[(body == '"').any()]:
            frame.loc[body.index, column] = body[column].reindex(ditto_source_rows[column]).to_numpy()
    return frame.set_axis(make_column_names([*header_names, *[""] * frame.shape[1]][: frame.shape[1]]), axis=1)


def format_value(value: Any) -> str:
    """Format `value` as text: empty if missing, integers without a fraction, dates without a midnight time."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip().removesuffix(" 00:00:00")
