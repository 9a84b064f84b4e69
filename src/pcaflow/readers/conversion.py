"""Write a converted table to Parquet, with the values of its excluded columns redacted."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, compute_block_row_count
from pcaflow.readers.table_buffer import Destination, write_destination
from pcaflow.settings.steps import ReadOptions
from pcaflow.settings.table import ColumnSelector, ColumnSentinel
from pcaflow.table.batches import MatrixColumns, RawBatch
from pcaflow.table.column_names import NameIndex
from pcaflow.table.parsing import ParseOptions
from pcaflow.table.read_metadata import ROW_NUMBER_COLUMN, ReadMetadata
from pcaflow.table.row_rules import (
    ROW_RULE_SETTINGS,
    ResolvedRowRule,
    RuleValueOptions,
    match_conditions,
    resolve_row_rule,
)
from pcaflow.table.shard_reader import LAYOUT_METADATA_KEY, MATRIX_COLUMN, ShardReader

# Up to this column count a table may be tall, and its cross-products need full-size batches.
MAX_TALL_COLUMN_COUNT = 10_000
WIDE_BATCH_ELEMENT_COUNT = 2**21  # wider tables use small batches, which reuse memory


@dataclass(frozen=True)
class TableStream:
    """A table's schema and its lazily produced batches."""

    column_names: list[str]
    arrow_fields: list[pa.Field]  # of the columns that are not in the matrix
    batches: Iterable[RawBatch]
    matrix_columns: list[str] = field(default_factory=list)  # in the column order of each batch's matrix


def compute_batch_size(column_count: int) -> int:
    """Return the number of rows per batch for a table that is stored as a matrix."""
    return (
        compute_block_row_count(column_count)
        if column_count <= MAX_TALL_COLUMN_COUNT
        else max(1, WIDE_BATCH_ELEMENT_COUNT // column_count)
    )


def select_columns(column_lookup: NameIndex, selectors: Iterable[ColumnSelector]) -> list[str]:
    """Return the distinct column names that match `selectors`, in order of first match."""
    return list(dict.fromkeys(name for selector in selectors for name in column_lookup.select_names(selector)))


def find_redacted_columns(column_lookup: NameIndex, options: ReadOptions) -> set[str]:
    """Return the excluded columns that no other setting requires. Their values must not be stored."""
    return set(select_columns(column_lookup, options.exclude)) - set(
        select_columns(column_lookup, options.required_columns)
    )


def resolve_source_rules(
    column_lookup: NameIndex, options: ReadOptions, read_metadata: ReadMetadata
) -> Iterator[tuple[ResolvedRowRule, RuleValueOptions]]:
    """Yield the row rules whose column is in `column_lookup`, each with the options for parsing that column."""
    na_values = tuple(str(entry) for entry in options.missing_values if not isinstance(entry, ColumnSentinel))
    for key in ROW_RULE_SETTINGS:
        for rule in getattr(options, key):
            if name := column_lookup.find_name(str(rule.column)):
                sentinels = [
                    entry.value
                    for entry in options.missing_values
                    if isinstance(entry, ColumnSentinel) and name in select_columns(column_lookup, entry.columns)
                ]
                parse_options = ParseOptions(read_metadata.decimal_separator, na_values)
                is_redacted = name in find_redacted_columns(column_lookup, options)
                yield (
                    resolve_row_rule(rule, name, is_inverted=key == "keep_rows"),
                    RuleValueOptions(parse_options, sentinels, options.flags, is_redacted),
                )


def format_number_as_text(number: float, decimal: str) -> str:
    """Format `number` losslessly for a text column, with `decimal` as the decimal separator.

    Unless `decimal` is ".", an exponent prevents the separator from being parsed as a thousands separator.
    """
    text = repr(number) if decimal == "." else f"{number:.17e}"
    return text.replace(".", ",") if decimal == "," else text


def write_table_stream(
    output_path: Destination, table_stream: TableStream, read_metadata: ReadMetadata, options: ReadOptions
) -> None:
    """Write `table_stream` to `output_path`, and remove the redacted columns from `read_metadata`.

    If a row rule refers to a redacted column, one boolean per rule is stored instead of the value.
    """
    column_lookup = NameIndex(table_stream.column_names)
    redacted_columns = find_redacted_columns(column_lookup, options)
    redacted_rules: dict[str, dict[str, tuple[ResolvedRowRule, RuleValueOptions]]] = {}
    for rule, value_options in resolve_source_rules(column_lookup, options, read_metadata):
        if value_options.is_redacted:
            redacted_rules.setdefault(rule.column, {})[rule.condition_key] = rule, value_options
    arrow_fields = [field for field in table_stream.arrow_fields if field.name not in redacted_columns]
    matrix_columns = [name for name in table_stream.matrix_columns if name not in redacted_columns]
    match_fields = [
        pa.field(name, pa.struct([(key, pa.bool_()) for key in rules])) for name, rules in redacted_rules.items()
    ]
    schema = pa.schema([pa.field(ROW_NUMBER_COLUMN, pa.int64(), nullable=False), *arrow_fields, *match_fields])
    if matrix_columns:
        schema = schema.append(pa.field(MATRIX_COLUMN, pa.large_binary(), nullable=False))
    if matrix_columns or redacted_columns:
        schema = schema.with_metadata(
            {LAYOUT_METADATA_KEY: json.dumps({"names": table_stream.column_names, "packed": matrix_columns})}
        )

    def build_record_batch(batch: RawBatch) -> pa.RecordBatch:
        columns = [pa.array(batch.row_numbers), *batch.get_columns([field.name for field in arrow_fields])]
        for name, rules in redacted_rules.items():
            row_mask = np.ones(len(batch.row_numbers), dtype=bool)
            masks = [
                match_conditions(rule, batch.columns[name], row_mask, value_options)
                for rule, value_options in rules.values()
            ]
            columns.append(pa.StructArray.from_arrays(masks, list(rules)))
        if matrix_columns:
            assert isinstance(batch.columns, MatrixColumns)
            is_full_matrix = len(matrix_columns) == len(table_stream.matrix_columns)
            columns.append(
                _serialize_rows(batch.columns.matrix if is_full_matrix else batch.split_columns(matrix_columns)[0])
            )
        return pa.record_batch(columns, schema=schema)

    write_destination(output_path, schema, map(build_record_batch, table_stream.batches))
    for name in redacted_columns:
        for column_metadata in (read_metadata.units, read_metadata.descriptions, read_metadata.value_labels):
            column_metadata.pop(name, None)


def open_matrix_shard(names: list[str], matrix: Array, arrow_columns: dict[str, pa.Array]) -> ShardReader:
    """Return a reader for a wide in-memory table.

    `names` are normalized and unique. Those not in `arrow_columns` name the columns of `matrix`, in order.
    """
    layout = {"names": names, "packed": [name for name in names if name not in arrow_columns]}
    columns = {
        ROW_NUMBER_COLUMN: np.arange(1, len(matrix) + 1),
        **arrow_columns,
        MATRIX_COLUMN: _serialize_rows(matrix),
    }
    table = pa.table(columns, metadata={LAYOUT_METADATA_KEY: json.dumps(layout)})
    return (
        ShardReader(table, ReadMetadata("memory", row_count=len(matrix)))
        .resolve_decimal_separator(None)
        .detect_label_columns()
    )


def _serialize_rows(matrix: Array) -> pa.Array:
    """Return one binary value per row of `matrix`, as little-endian float64."""
    rows = np.ascontiguousarray(matrix, "<f8")
    offsets = np.arange(len(rows) + 1, dtype=np.int64) * (8 * rows.shape[1])
    return pa.Array.from_buffers(pa.large_binary(), len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(rows)])


def stream_matrix(names: list[str], arrow_columns: dict[str, pa.Array], matrix: Array) -> TableStream:
    """Split an in-memory table into batches. `names` not in `arrow_columns` name the columns of `matrix`, in order."""
    matrix_columns = [name for name in names if name not in arrow_columns]
    matrix_indices = {name: index for index, name in enumerate(matrix_columns)}

    def iter_batches() -> Iterator[RawBatch]:
        batch_size = compute_batch_size(len(names))
        for start in range(0, len(matrix), batch_size):
            block = matrix[start : start + batch_size]
            columns = {name: column[start : start + batch_size] for name, column in arrow_columns.items()}
            yield RawBatch(np.arange(start + 1, start + 1 + len(block)), MatrixColumns(columns, matrix_indices, block))

    return TableStream(
        names, [pa.field(name, column.type) for name, column in arrow_columns.items()], iter_batches(), matrix_columns
    )


def stream_columns(names: Sequence[str], columns: Sequence[pa.Array], first_row_number: int) -> TableStream:
    """Split in-memory `columns` into batches, whose row numbers start at `first_row_number`."""
    batch_size, row_count = compute_block_row_count(len(columns)), len(columns[0]) if columns else 0
    batches = (
        RawBatch(
            np.arange(start, min(start + batch_size, row_count)) + first_row_number,
            {name: column[start : start + batch_size] for name, column in zip(names, columns, strict=True)},
        )
        for start in range(0, row_count, batch_size)
    )
    fields = [pa.field(name, column.type) for name, column in zip(names, columns, strict=True)]
    return TableStream(list(names), fields, batches)
