"""Convert a delimited text file, or one byte range of it, to Parquet."""

import csv
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.readers.conversion import TableStream, select_columns, write_table_stream
from pcaflow.readers.delimited.dialect import Dialect, detect_dialect, detect_encoding, open_binary_stream
from pcaflow.readers.delimited.line_validation import NUMBER_LIKE_PATTERN, handle_invalid_record, repair_batches
from pcaflow.readers.delimited.records import NA_SPELLINGS, NonNumericValueError, iter_record_batches, parse_numbers
from pcaflow.readers.detection_cache import DetectionCache
from pcaflow.readers.formats import MAX_LINE_BYTES
from pcaflow.readers.table_buffer import Destination
from pcaflow.settings.reading import WHITESPACE
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.batches import MIN_MATRIX_COLUMNS, MatrixColumns, RawBatch
from pcaflow.table.column_names import NameIndex
from pcaflow.table.parsing import UNKNOWN_DECIMAL_SEPARATOR, ParseOptions, ValueType, parse_text
from pcaflow.table.read_metadata import ReadMetadata

# Arrow converts a block column by column, which is about 25% faster if the block fits in the CPU cache.
CACHE_BLOCK_BYTES, ROW_GROUP_BYTES = 2**18, 2**23
# From this many columns on, every later pass decodes one matrix faster than the separate Parquet columns.
MIN_DECIMAL_MATRIX_COLUMNS = 128
SHARED_HEAD_BYTES = 2**24  # every shard of a file examines this prefix for the encoding
TYPE_INFERENCE_ELEMENT_COUNT = 2**16  # values sampled to infer the numeric columns


class SpaceBeforeQuoteError(Exception):
    """A quote follows a space, so Arrow would parse it as a literal character."""


@dataclass(frozen=True)
class _Conversion:
    path: Path
    is_compressed: bool
    dialect: Dialect
    options: ReadOptions
    byte_range: tuple[int, int] | None
    inferred_numeric_indices: list[int]  # columns that are numeric in the first rows

    def write_parquet(self, output_path: Destination, float_indices: list[int]) -> ReadMetadata:
        """Write the columns at `float_indices` as float64, and retry with fewer if parsing fails."""
        try:
            return self._write_once(output_path, float_indices)
        except SpaceBeforeQuoteError:
            return replace(self, dialect=replace(self.dialect, has_space_before_quotes=True)).write_parquet(
                output_path, float_indices
            )
        except NonNumericValueError as error:
            return self.write_parquet(output_path, sorted(set(float_indices) - set(error.column_indices)))
        except pa.ArrowInvalid:
            if not float_indices:
                raise
            return self.write_parquet(output_path, [])

    def _write_once(self, output_path: Destination, float_indices: list[int]) -> ReadMetadata:
        dialect, names, splitter = self.dialect, self.dialect.column_names, self.dialect.splitter
        read_metadata = ReadMetadata("csv", decimal_separator=dialect.decimal, encoding=dialect.encoding.lower())
        read_metadata.delimiter, read_metadata.has_quoting = splitter.delimiter, splitter.has_quoting
        if self.byte_range is None or self.byte_range[0] == 0:
            dialect.header.update_metadata(read_metadata, dialect.preview_rows, dialect.source_names, names)
            read_metadata.row_count = dialect.header.last_row_number
        is_wide = len(float_indices) >= MIN_MATRIX_COLUMNS
        needs_records = dialect.has_space_before_quotes or dialect.table_range or splitter.delimiter == WHITESPACE
        # Integers may be identifier codes, so Arrow parses only the columns with a decimal separator in the preview.
        decimal_indices = [] if is_wide or needs_records else _find_decimal_indices(dialect, float_indices)
        has_decimal_matrix = len(decimal_indices) >= MIN_DECIMAL_MATRIX_COLUMNS
        matrix_indices = float_indices if is_wide else decimal_indices if has_decimal_matrix else []
        matrix_columns = [names[index] for index in matrix_indices]
        float_index_set, matrix_index_set = set(float_indices), set(matrix_indices)
        # Missing numbers are stored as NaN, because a nullable column takes twice as long to write.
        fields = [
            pa.field(name, pa.float64(), nullable=False) if index in float_index_set else pa.field(name, pa.string())
            for index, name in enumerate(names)
            if index not in matrix_index_set
        ]
        with open_binary_stream(self.path, self.is_compressed) as file:
            stream = (
                file
                if self.byte_range is None
                else file.get_stream(self.byte_range[0], self.byte_range[1] - self.byte_range[0])
            )
            has_data = len(dialect.preview_rows) > dialect.header.last_row_number and (
                self.byte_range is None or self.byte_range[1] > self.byte_range[0]
            )
            batches: Iterable[RawBatch] = []
            if has_data and (is_wide or needs_records):
                batches = iter_record_batches(stream, dialect, read_metadata, float_indices, is_wide)
            elif has_data:
                batches = _iter_arrow_batches(
                    stream, dialect, read_metadata, float_indices, decimal_indices, matrix_columns
                )
            write_table_stream(
                output_path,
                TableStream(
                    names, fields, repair_batches(batches, dialect, self.inferred_numeric_indices), matrix_columns
                ),
                read_metadata,
                self.options,
            )
        if dialect.table_range and read_metadata.row_count:
            dialect.table_range.update_metadata(read_metadata)
        return read_metadata


def read_delimited(
    path: Path,
    output_path: Destination,
    options: ReadOptions,
    is_compressed: bool,
    shard_index: int = 0,
    shard_count: int = 1,
    cache: DetectionCache | None = None,
) -> ReadMetadata:
    """Convert shard `shard_index` of `shard_count` to Parquet at `output_path`."""
    head_range = (0, math.inf if shard_count == 1 else SHARED_HEAD_BYTES)

    def detect_layout() -> tuple[Dialect, list[int]]:
        encoding = options.encoding or detect_encoding(path, is_compressed, [head_range])
        dialect = detect_dialect(path, is_compressed, options, encoding)
        return dialect, _infer_numeric_indices(dialect)

    try:
        dialect, numeric_indices = (cache or DetectionCache()).get_or_detect(options, detect_layout)
        start, stop = (
            _find_shard_offset(path, dialect, numeric_indices, index, shard_count)
            for index in (shard_index, shard_index + 1)
        )
        if shard_count > 1 and not options.encoding:  # the first non-ASCII byte may be in this shard
            dialect = replace(dialect, encoding=detect_encoding(path, is_compressed, [head_range, (start, stop)]))
        conversion = _Conversion(
            path, is_compressed, dialect, options, None if shard_count == 1 else (start, stop), numeric_indices
        )
        text_columns = set(select_columns(NameIndex(dialect.column_names), options.text_columns))
        if dialect.has_trailing_commas:
            text_columns.add(dialect.column_names[-1])
        float_indices = [index for index in numeric_indices if dialect.column_names[index] not in text_columns]
        return conversion.write_parquet(
            output_path,
            float_indices if dialect.decimal != UNKNOWN_DECIMAL_SEPARATOR and dialect.splitter.has_quoting else [],
        )
    except (UnicodeError, pa.ArrowInvalid, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise PcaflowError("The file cannot be decoded as text. Set `encoding`, for example to cp1251.") from error
        raise PcaflowError(f"The file cannot be parsed as CSV; check for an unclosed quote ({error}).") from error
    except OSError as error:
        if error.errno is None and is_compressed:
            raise PcaflowError(f"The file is truncated or not gzip ({error}).") from error
        raise


def _infer_numeric_indices(dialect: Dialect) -> list[int]:
    column_count = len(dialect.column_names)
    preview_rows = dialect.preview_data_rows[: max(1, TYPE_INFERENCE_ELEMENT_COUNT // column_count)]
    if not preview_rows:
        return []
    raw_values = pa.array(list(chain.from_iterable(preview_rows)), pa.string())
    value_types = parse_text(raw_values, ParseOptions(dialect.decimal))[1].reshape(-1, column_count)
    is_numeric = np.isin(value_types, (ValueType.NUMBER, ValueType.MISSING)).all(axis=0)
    if column_count < MIN_MATRIX_COLUMNS:  # the sample of a wider table has too few rows to infer an empty column
        is_numeric &= (value_types == ValueType.NUMBER).any(axis=0)
    return np.flatnonzero(is_numeric).tolist()


def _find_decimal_indices(dialect: Dialect, float_indices: list[int]) -> list[int]:
    preview_rows = dialect.preview_data_rows
    return [index for index in float_indices if any(dialect.decimal in row[index] for row in preview_rows)]


def _find_shard_offset(
    path: Path, dialect: Dialect, numeric_indices: list[int], shard_index: int, shard_count: int
) -> int:
    """Return the byte offset of the first complete record at or after the fraction `shard_index / shard_count`.

    A line inside a quoted field has unbalanced quotes, an unexpected field count, or text in a numeric column.
    If one passes these checks anyway, the previous shard ends in an unclosed quote and raises an error.
    """
    file_size = path.stat().st_size
    if shard_index == 0:
        return 0
    if dialect.table_range:  # the first shard reads the whole table
        return file_size
    if shard_index == shard_count or "\n".encode(dialect.encoding.removesuffix("-sig").removesuffix("-SIG")) != b"\n":
        return file_size
    with path.open("rb") as file:
        file.seek(
            max(file_size * shard_index // shard_count, 4 * dialect.max_line_length * (dialect.header_line_count + 1))
        )
        file.readline()
        while line := file.readline():
            fields, quote_count = dialect.splitter.split_fields(line.decode("latin-1")), line.count(b'"')
            # A ditto mark depends on the previous row, so its line cannot start a shard.
            has_valid_quotes = quote_count % 2 == 0 if dialect.splitter.has_quoting else not quote_count
            is_valid_record = has_valid_quotes and len(fields) == len(dialect.column_names)
            if is_valid_record and all(
                NUMBER_LIKE_PATTERN.fullmatch(fields[index]) or fields[index] in NA_SPELLINGS
                for index in numeric_indices
            ):
                return file.tell() - len(line)
    return file_size


def _iter_arrow_batches(
    stream: pa.NativeFile,
    dialect: Dialect,
    read_metadata: ReadMetadata,
    float_indices: list[int],
    decimal_indices: list[int],
    matrix_columns: list[str],
) -> Iterator[RawBatch]:
    """Yield batches from Arrow's CSV reader, with the columns at `float_indices` as float64.

    Arrow itself converts those at `decimal_indices`, which include `matrix_columns`.
    """
    names, row_offset = dialect.column_names, read_metadata.row_count
    skipped_line_count = dialect.header_line_count if read_metadata.header_row else 0
    invalid_row_numbers: list[int] = []
    handler_errors: list[Exception] = []  # Arrow would print a handler's exception, and raise its own

    def handle_invalid_row(row: Any) -> str:
        invalid_row_numbers.append(row.number - skipped_line_count + row_offset)
        try:
            if (
                ' "' in row.text
                and len(dialect.splitter.split_fields(row.text)) == len(names)
                and not dialect.token_count
            ):
                raise SpaceBeforeQuoteError
            handle_invalid_record(invalid_row_numbers[-1], row.text, row.actual_columns, dialect, read_metadata)
        except (PcaflowError, SpaceBeforeQuoteError) as error:
            handler_errors.append(error)
        return "skip"

    integer_names = [names[index] for index in sorted(set(float_indices) - set(decimal_indices))]
    # A line longer than a small block raises the same error as an invalid number; the retry as text uses large blocks.
    block_bytes = max(CACHE_BLOCK_BYTES if float_indices else MAX_LINE_BYTES, 256 * dialect.max_line_length)
    reader = pyarrow.csv.open_csv(
        stream,
        pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=skipped_line_count,
            encoding="utf8" if dialect.encoding.lower().startswith("utf-8") else dialect.encoding,
            use_threads=False,  # row numbers require sequential parsing; shards provide the parallelism
            block_size=min(block_bytes, 8 * MAX_LINE_BYTES),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.splitter.delimiter,
            quote_char='"' if dialect.splitter.has_quoting else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=handle_invalid_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()) | {names[index]: pa.float64() for index in decimal_indices},
            null_values=NA_SPELLINGS,
            decimal_point="," if dialect.decimal == "," else ".",
        ),
    )
    matrix_indices = {name: index for index, name in enumerate(matrix_columns)}
    for batch, matrix in _iter_row_groups(reader, matrix_indices):
        if read_metadata.malformed_row or handler_errors:
            break
        columns = {
            name: column.fill_null(np.nan) if column.null_count else column
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        }
        for name in integer_names:
            values, is_invalid = parse_numbers(columns[name], dialect.decimal)
            if is_invalid.any():
                raise NonNumericValueError(float_indices)
            columns[name] = pa.array(values)
        row_numbers = np.arange(
            read_metadata.row_count + 1, read_metadata.row_count + 1 + len(batch) + len(invalid_row_numbers)
        )
        if invalid_row_numbers:
            row_numbers = row_numbers[~np.isin(row_numbers, invalid_row_numbers)][: len(batch)]
        read_metadata.row_count = int(row_numbers[-1])
        yield RawBatch(row_numbers, columns if matrix is None else MatrixColumns(columns, matrix_indices, matrix))
    if handler_errors:
        raise handler_errors[0]
    read_metadata.row_count = max([read_metadata.row_count, *invalid_row_numbers[-1:]])


def _iter_row_groups(reader: Any, matrix_columns: Collection[str]) -> Iterator[tuple[pa.RecordBatch, Array | None]]:
    """Concatenate the batches of `reader` up to ROW_GROUP_BYTES, and move `matrix_columns` into a row-major matrix."""
    is_matrix_column = np.array([name in matrix_columns for name in reader.schema.names])
    matrix_indices, other_indices = (np.flatnonzero(mask).tolist() for mask in (is_matrix_column, ~is_matrix_column))
    batches: list[pa.RecordBatch] = []
    matrices: list[Array] = []
    buffer_bytes = 0
    for batch in chain((batch for batch in reader if len(batch)), [None]):
        if batch is not None:
            buffer_bytes += batch.get_total_buffer_size()
            batches.append(batch.select(other_indices) if matrix_indices else batch)
            if matrix_indices:
                matrices.append(batch.select(matrix_indices).to_tensor(null_to_nan=True).to_numpy())
        if batches and (batch is None or buffer_bytes >= ROW_GROUP_BYTES):
            yield pa.concat_batches(batches), np.concatenate(matrices) if matrices else None
            batches, matrices, buffer_bytes = [], [], 0
