"""Read SPSS, Stata and SAS files. User-defined missing values become nulls."""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyreadstat

from pcaflow.errors import PcaflowError
from pcaflow.readers.conversion import stream_columns, write_table_stream
from pcaflow.readers.readstat.xport import select_member, split_members
from pcaflow.readers.table_buffer import Destination
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.column_names import make_column_names, normalize_name
from pcaflow.table.limits import check_column_count
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.temporal import TemporalFormat, find_temporal_format

READERS_BY_FORMAT: dict[str, tuple[str, Any]] = {
    "sav": ("an SPSS", pyreadstat.read_sav),
    "por": ("a portable SPSS", pyreadstat.read_por),
    "dta": ("a Stata", pyreadstat.read_dta),
    "sas7bdat": ("a SAS", pyreadstat.read_sas7bdat),
    "xpt": ("a SAS transport", pyreadstat.read_xport),
}


def load_variables(
    path: Path, file_format: str, encoding: str | None, sheet: str | int | None
) -> tuple[dict[str, Any], Any]:
    """Return the stored values by variable, with dates as numbers, and pyreadstat's metadata."""
    format_description, read_file = READERS_BY_FORMAT[file_format]
    arguments = {"encoding": encoding} if encoding and file_format != "por" else {}
    member = select_member(split_members(path.read_bytes()), sheet) if file_format == "xpt" else None
    try:
        with io.BytesIO(member.content) if member else path.open("rb") as file:
            variables, metadata = read_file(file, output_format="dict", disable_datetime_conversion=True, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise PcaflowError(
            f"The file is truncated, requires `encoding`, or is not {format_description} file ({error})."
        ) from error
    if member:
        member.check_complete(sum(metadata.variable_storage_width.values()))
    return variables, metadata


def read_readstat_file(path: Path, output_path: Destination, options: ReadOptions, file_format: str) -> ReadMetadata:
    """Convert the file to Parquet at `output_path`. Return its metadata, with variable and value labels."""
    sheet = options.default_sheet if options.sheet is None else options.sheet
    variables, metadata = load_variables(path, file_format, options.encoding, sheet)
    check_column_count(len(variables))
    names = make_column_names(list(variables))
    read_metadata = ReadMetadata(
        file_format, row_count=len(next(iter(variables.values()), [])), decimal_separator=options.decimal or "."
    )
    columns = []
    for name, source_name in zip(names, variables, strict=True):
        column = pa.array(variables[source_name], from_pandas=True)
        if metadata.readstat_variable_types[source_name] == "float":
            column = column.cast(pa.float32())
        elif column.type == pa.null():
            column = column.cast(pa.float64())
        if description := normalize_name(metadata.column_names_to_labels.get(source_name) or ""):
            read_metadata.descriptions[name] = description
        value_labels = metadata.variable_value_labels.get(source_name, {})
        if temporal_format := find_variable_format(file_format, metadata, source_name):
            column, read_metadata.label_reasons[name] = temporal_format.format_column(column), temporal_format.reason
            codes = [code for code in value_labels if not isinstance(code, str)]
            keys = temporal_format.format_column(pa.array(codes, pa.float64())).to_pylist()
            value_labels = {key: value_labels[code] for key, code in zip(keys, codes, strict=True)}
        if value_labels:
            read_metadata.value_labels[name] = {
                _format_code(value): str(label) for value, label in value_labels.items()
            }
        columns.append(column)
    _mark_nominal_columns(read_metadata, dict(zip(names, map(metadata.variable_measure.get, variables), strict=True)))
    write_table_stream(output_path, stream_columns(names, columns, 1), read_metadata, options)
    return read_metadata


def find_variable_format(file_format: str, metadata: Any, variable: str) -> TemporalFormat | None:
    """Return the date or time format of a numeric variable, if it has one."""
    if metadata.readstat_variable_types[variable] == "string":
        return None
    return find_temporal_format(file_format, metadata.original_variable_types.get(variable))


def _format_code(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _mark_nominal_columns(read_metadata: ReadMetadata, measures: dict[str, str | None]) -> None:
    """Mark the variables declared nominal as label columns.

    SPSS declares any short scale nominal by default, so 3 or more items with the same value labels are exempt.
    """
    label_sets = list(read_metadata.value_labels.values())
    if {"scale", "ordinal"} & set(measures.values()):
        for name, value_labels in read_metadata.value_labels.items():
            if measures[name] == "nominal" and len(value_labels) > 1 and label_sets.count(value_labels) < 3:
                read_metadata.label_reasons[name] = "the file declares it nominal"
