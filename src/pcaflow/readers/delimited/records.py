"""Read text record by record, for dialects that Arrow cannot parse and for wide tables, where it is slow."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.numerics.arrays import Array, Mask
from pcaflow.readers.conversion import compute_batch_size
from pcaflow.readers.delimited.dialect import BYTE_ORDER_MARK, Dialect, FieldSplitter
from pcaflow.readers.delimited.line_validation import handle_invalid_record
from pcaflow.settings.reading import WHITESPACE
from pcaflow.table.batches import MatrixColumns, RawBatch
from pcaflow.table.parsing import DEFAULT_NA_VALUES, ParseOptions, ValueType, parse_text
from pcaflow.table.read_metadata import ReadMetadata

NA_SPELLINGS = sorted(
    {convert_case(na_value) for na_value in DEFAULT_NA_VALUES for convert_case in (str.lower, str.upper, str.title)}
    | {"NaN"}
)
CHUNK_ELEMENT_COUNT = 2**16  # converted together, while they are in the CPU cache
MIN_LONG_LINE_LENGTH = 2**12  # from this length, splitting is faster in Arrow than in Python


class NonNumericValueError(Exception):
    """The columns at `column_indices` are numeric in the first rows, but have non-numeric values later."""

    def __init__(self, column_indices: Sequence[int]) -> None:
        self.column_indices = column_indices


def parse_numbers(raw_values: pa.Array, decimal: str) -> tuple[Array, Mask]:
    """Return the float64 values, and a mask of the `raw_values` that are neither numbers nor missing."""
    with suppress(pa.ArrowInvalid):
        values = _cast_to_float(raw_values, decimal)
        if not _may_contain_codes(raw_values, values):
            return values, np.zeros(len(raw_values), dtype=bool)
    parsed = parse_text(raw_values, ParseOptions(decimal))
    return parsed[0], (parsed[1] != ValueType.NUMBER) & (parsed[1] != ValueType.MISSING)


def _cast_to_float(raw_values: pa.Array, decimal: str) -> Array:
    if decimal == ",":  # "." can only be a thousands separator, which the cast must reject
        raw_values = pc.replace_substring(pc.replace_substring(raw_values, ".", "_"), ",", ".")
    try:
        numbers = pc.cast(raw_values, pa.float64())
    except pa.ArrowInvalid:
        trimmed = pc.utf8_trim_whitespace(raw_values)
        numbers = pc.cast(pc.if_else(pc.is_in(trimmed, pa.array(NA_SPELLINGS)), None, trimmed), pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _may_contain_codes(raw_values: pa.Array, values: Array) -> bool:
    """Return whether an integer has a leading zero or more than 15 digits, as identifier codes do."""
    is_integer = np.floor(values) == values
    if not is_integer.any():
        return False
    _, offsets, data = raw_values.buffers()
    value_offsets = np.frombuffer(offsets, np.int32)[raw_values.offset : raw_values.offset + len(raw_values) + 1]
    starts = value_offsets[:-1][is_integer & (np.diff(value_offsets) > 1)]
    character_codes = np.frombuffer(data, np.uint8)
    second_characters = character_codes[
        starts[character_codes[starts] <= ord("0")] + 1
    ]  # the byte after a leading zero, sign or space
    may_have_leading_zero = ((second_characters >= ord("0")) & (second_characters <= ord("9"))).any()
    has_leading_zero = (
        may_have_leading_zero and pc.any(pc.match_substring_regex(raw_values.filter(is_integer), r"^\s*0\d")).as_py()
    )
    return bool(has_leading_zero or np.abs(values[is_integer]).max() >= 1e15)


def iter_record_batches(
    stream: pa.NativeFile,
    dialect: Dialect,
    read_metadata: ReadMetadata,
    numeric_indices: Sequence[int],
    as_matrix: bool,
) -> Iterator[RawBatch]:
    """Yield batches with the columns at `numeric_indices` parsed as numbers, in one matrix if `as_matrix` is true.

    Raise NonNumericValueError after the last batch if any of those columns has a non-numeric value.
    """
    names, column_count = dialect.column_names, len(dialect.column_names)
    is_numeric_column = np.zeros(column_count, dtype=bool)
    is_numeric_column[list(numeric_indices)] = True
    text_indices = np.flatnonzero(~is_numeric_column).tolist()
    matrix_indices = {names[index]: offset for offset, index in enumerate(numeric_indices)}
    is_invalid_column = np.zeros(len(numeric_indices), dtype=bool)
    records = _iter_records(stream, dialect, read_metadata)
    batch_size, chunk_size = compute_batch_size(column_count), max(1, CHUNK_ELEMENT_COUNT // column_count)
    while True:
        row_numbers: list[int] = []
        text_chunks, matrix = [], np.empty((batch_size, len(numeric_indices)))
        while chunk := list(islice(records, min(chunk_size, batch_size - len(row_numbers)))):
            raw_values = _flatten_records([fields for _, fields in chunk])
            is_numeric_value = np.tile(is_numeric_column, len(chunk))
            if numeric_indices:
                values, is_invalid = parse_numbers(
                    raw_values.filter(is_numeric_value) if text_indices else raw_values, dialect.decimal
                )
                matrix[len(row_numbers) : len(row_numbers) + len(chunk)] = values.reshape(len(chunk), -1)
                is_invalid_column |= is_invalid.reshape(len(chunk), -1).any(axis=0)
            text_chunks.append(raw_values.filter(~is_numeric_value))
            row_numbers += [row_number for row_number, _ in chunk]
        if not row_numbers:
            break
        text_values = pa.concat_arrays(text_chunks)
        columns = {
            names[index]: text_values.take(np.arange(offset, len(text_values), len(text_indices)))
            for offset, index in enumerate(text_indices)
        }
        batch = RawBatch(np.array(row_numbers), MatrixColumns(columns, matrix_indices, matrix[: len(row_numbers)]))
        yield (
            batch if as_matrix else RawBatch(batch.row_numbers, dict(zip(names, batch.get_columns(names), strict=True)))
        )
    if is_invalid_column.any():
        raise NonNumericValueError(np.array(numeric_indices)[is_invalid_column].tolist())


def _flatten_records(records: list[list[str] | pa.Array]) -> pa.Array:
    if all(isinstance(fields, list) for fields in records):
        return pa.array(list(chain.from_iterable(records)), pa.string())
    arrays = [pa.array(fields, pa.string()) if isinstance(fields, list) else fields for fields in records]
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def _iter_records(
    stream: pa.NativeFile, dialect: Dialect, read_metadata: ReadMetadata
) -> Iterator[tuple[int, list[str] | pa.Array]]:
    """Yield the row number and fields of each record that has the header's field count."""
    text_stream = io.TextIOWrapper(io.BufferedReader(stream, 2**20), dialect.encoding, newline="")
    lines = chain((line.removeprefix(BYTE_ORDER_MARK) for line in islice(text_stream, 1)), text_stream)
    for _ in islice(lines, dialect.header_line_count if read_metadata.header_row else 0):
        pass
    consumed_lines: list[str] = []

    def track_lines(first_line: str) -> Iterator[str]:
        for line in chain([first_line], lines):
            consumed_lines.append(line)
            yield line

    for line in lines:
        if dialect.table_range and read_metadata.row_count >= dialect.table_range.stop:
            return
        read_metadata.row_count += 1
        consumed_lines.clear()
        fields = _split_long_line(line, dialect.splitter) if len(line) >= MIN_LONG_LINE_LENGTH else None
        if fields is None:
            fields = next(dialect.splitter.parse_records(track_lines(line)))
        if len(fields) == len(dialect.column_names):
            yield read_metadata.row_count, fields
        else:
            handle_invalid_record(
                read_metadata.row_count,
                ("".join(consumed_lines) or line).rstrip("\r\n"),
                len(fields),
                dialect,
                read_metadata,
            )
            if read_metadata.malformed_row:
                return


def _split_long_line(line: str, splitter: FieldSplitter) -> pa.Array | None:
    """Return the fields of `line`, or None if the record may continue on the next line or is whitespace-delimited.

    Only the prefix up to the last quote requires a CSV parser.
    """
    delimiter = splitter.delimiter
    quote_end = line.rfind('"') + 1
    prefix_end = line.find(delimiter, quote_end) if quote_end else -1
    if delimiter == WHITESPACE or (quote_end and (prefix_end < 0 or line.count('"', 0, quote_end) % 2)):
        return None
    remaining_text = line[prefix_end + 1 :].rstrip("\r\n")
    remaining_fields = pc.split_pattern(pa.array([remaining_text], pa.string()), delimiter).values
    return (
        pa.concat_arrays([pa.array(splitter.split_fields(line[:prefix_end]), pa.string()), remaining_fields])
        if quote_end
        else remaining_fields
    )
