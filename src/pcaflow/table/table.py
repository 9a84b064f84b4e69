"""The inferred description of a table, and iteration over its retained rows. No inference happens from here on."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.provenance.records import get_stored_fields, split_record, validate_record
from pcaflow.table.batches import RawBatch
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN
from pcaflow.table.columns import (
    DTYPE_FLOAT,
    DTYPE_INTEGER,
    DTYPE_TEXT,
    ROLE_ANALYZED,
    ROLE_ANALYZED_CATEGORY,
    ROLE_EXCLUDED,
    ROLE_LABEL,
    ROLE_SUPPLEMENTARY,
    ROLE_SUPPLEMENTARY_CATEGORY,
    ROLE_WEIGHT,
    Column,
)
from pcaflow.table.parsing import ParseOptions, convert_to_text, parse_columns
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.row_filter import CleanBatch, iter_clean_batches, parse_batch_columns
from pcaflow.table.schema import TableSchema
from pcaflow.table.shard_reader import ShardReader

_ARROW_TYPES = {DTYPE_TEXT: pa.string(), DTYPE_FLOAT: pa.float64(), DTYPE_INTEGER: pa.int64(), "uint64": pa.uint64()}
MAX_ROW_NAME_LENGTH = 300


@dataclass(frozen=True)
class ShardMetadata:
    """The row offset and retained row count of one shard."""

    shard: str
    file: str
    row_offset: Annotated[int, Field(alias="offset")]  # the number of rows of its file that precede it
    retained_row_count: Annotated[int, Field(alias="kept")]
    # reason → row numbers in the shard
    aggregate_rows: Annotated[dict[str, list[int]], Field(alias="summaries")] = field(default_factory=dict)


@dataclass(frozen=True)
class SourceFormat:
    """The format and dialect of the first shard."""

    file_format: Annotated[str, Field(alias="format")] = "memory"
    header_row: Annotated[int, Field(alias="header")] = 0
    decimal_separator: Annotated[str, Field(alias="decimal")] = "."
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None

    @staticmethod
    def from_read_metadata(metadata: ReadMetadata) -> SourceFormat:
        return SourceFormat(
            metadata.file_format,
            metadata.header_row,
            metadata.decimal_separator,
            metadata.sheet,
            metadata.encoding,
            metadata.delimiter,
        )


class _StoredColumns(Sequence[Column]):
    """A lazily built list. Most columns of a wide table match `default_column`, so only their names are stored."""

    def __init__(self, names: list[str], default_column: Column, explicit_columns: list[Column]) -> None:
        self.names, self.default_column, self.explicit_columns = (
            names,
            default_column,
            {column.name: column for column in explicit_columns},
        )

    @cached_property
    def _columns(self) -> list[Column]:
        role, reason, missing_count, dtype = (
            self.default_column.role,
            self.default_column.reason,
            self.default_column.missing_count,
            self.default_column.dtype,
        )
        return [
            self.explicit_columns.get(name) or Column(name, role, reason, missing_count, dtype) for name in self.names
        ]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        return self._columns[index]

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._columns == list(other)


@dataclass(frozen=True)
class Table:
    """The columns, roles and shards of a table, with its counts of dropped rows and missing values."""

    columns: Sequence[Column]
    cleaning: CleaningOptions
    shards: Annotated[list[ShardMetadata], Field(alias="segments")]
    source_row_count: Annotated[int, Field(alias="source_rows")]
    header_row_count: Annotated[int, Field(alias="header_rows")] = 0
    source_format: Annotated[SourceFormat, Field(alias="reading")] = field(default_factory=SourceFormat)
    dropped_counts: Annotated[dict[str, int], Field(alias="dropped")] = field(default_factory=dict)  # rows, by reason
    # by column, in the retained rows
    missing_counts: Annotated[dict[str, int], Field(alias="gaps")] = field(default_factory=dict)
    # by column, in the retained rows
    censored_counts: Annotated[dict[str, int], Field(alias="censored")] = field(default_factory=dict)
    # the label that is known to be unique in the retained rows
    key_column: Annotated[str | None, Field(alias="key")] = None
    # otherwise, the label that best distinguishes rows
    caption_column: Annotated[str | None, Field(alias="caption")] = None
    notes: list[str] = field(default_factory=list)  # messages from the reader and the detectors
    units: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # column → code → label

    @staticmethod
    def from_json(stored: Any, path: Path | str = "") -> Table:
        """Validate the content of steps/table.json. Errors name `path`."""
        column_items, table_items = split_record(stored, ["names", "usual_column"], path)
        names = validate_record(list[str], column_items["names"], path, ["names"])
        default_column = validate_record(Column, column_items["usual_column"], path, ["usual_column"])
        table = validate_record(Table, table_items, path)
        return replace(table, columns=_StoredColumns(names, default_column, list(table.columns)))

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. `columns` omits the analyzed columns that equal `usual_column` except in name."""
        signatures = [(column.role, column.reason, column.missing_count, column.dtype) for column in self.columns]
        signature_counts = Counter(signature for signature in signatures if signature[0] == ROLE_ANALYZED)
        default_signature = max(
            signature_counts,
            key=lambda signature: signature_counts[signature],
            default=(ROLE_ANALYZED, "", 0, DTYPE_FLOAT),
        )
        return get_stored_fields(self) | {
            "columns": [
                column
                for column, signature in zip(self.columns, signatures, strict=True)
                if signature != default_signature
            ],
            "usual_column": Column("", *default_signature),
            "names": self.names,
        }

    @property
    def names(self) -> list[str]:
        columns = self.columns
        return columns.names if isinstance(columns, _StoredColumns) else [column.name for column in columns]

    @cached_property
    def non_variable_columns(self) -> list[Column]:
        """The columns that are not numeric variables."""
        columns = self.columns.explicit_columns.values() if isinstance(self.columns, _StoredColumns) else self.columns
        return [column for column in columns if column.role != ROLE_ANALYZED]

    def get_names_by_role(self, *roles: str) -> list[str]:
        """Return the names of the columns that have one of `roles`, in table order."""
        if ROLE_ANALYZED not in roles:
            return [column.name for column in self.non_variable_columns if column.role in roles]
        other_names = {column.name for column in self.non_variable_columns if column.role not in roles}
        return [name for name in self.names if name not in other_names]

    @cached_property
    def variables(self) -> list[str]:
        return self.get_names_by_role(ROLE_ANALYZED)

    @property
    def categories(self) -> list[str]:
        return self.cleaning.categories

    @cached_property
    def labels(self) -> list[Column]:
        """The passthrough columns that are written with the scores."""
        return [
            column
            for column in self.non_variable_columns
            if column.role in (ROLE_LABEL, ROLE_SUPPLEMENTARY_CATEGORY, ROLE_SUPPLEMENTARY, ROLE_ANALYZED_CATEGORY)
        ]

    @property
    def retained_row_count(self) -> int:
        return sum(shard.retained_row_count for shard in self.shards)

    @property
    def schema(self) -> TableSchema:
        aggregate_rows: dict[str, dict[str, list[int]]] = {}
        for shard in self.shards:
            for reason, row_numbers in shard.aggregate_rows.items():
                file_row_numbers = aggregate_rows.setdefault(shard.file, {}).setdefault(reason, [])
                file_row_numbers += [shard.row_offset + row_number for row_number in row_numbers]
        labels = [column.name for column in self.labels]
        return TableSchema(
            self.cleaning,
            self.variables,
            self.categories,
            labels,
            self.get_names_by_role(ROLE_EXCLUDED, ROLE_WEIGHT),
            aggregate_rows,
        )

    def iter_batches(
        self, open_shard: Callable[[str], ShardReader], with_labels: bool = False, shards: Sequence[str] | None = None
    ) -> Iterator[tuple[ShardMetadata, CleanBatch]]:
        """Yield the retained rows in input order, not preprocessed, with row numbers relative to their file.

        `with_labels` adds the label columns, and `shards` restricts the iteration to the named shards.
        """
        passthrough_names = [column.name for column in self.labels] if with_labels else []
        requested_shards = None if shards is None else set(shards)
        for shard in self.shards:
            if shard.retained_row_count and (requested_shards is None or shard.shard in requested_shards):
                reader = open_shard(shard.shard)
                for batch in iter_clean_batches(
                    reader, self.cleaning, self.variables, shard.aggregate_rows, passthrough_names
                ):
                    yield shard, replace(batch, row_numbers=batch.row_numbers + shard.row_offset)

    def select_supplementary(self, batch: CleanBatch) -> CleanBatch:
        """Return `batch` with the supplementary variables as its values. It must have been read `with_labels`."""
        raw_batch = RawBatch(batch.row_numbers, batch.passthrough_columns)
        values = parse_batch_columns(
            raw_batch, self.get_names_by_role(ROLE_SUPPLEMENTARY), self.cleaning, batch.parse_options
        ).values
        return replace(batch, values=values, censoring_direction=None, categories={})

    def get_label_arrays(self, batch: CleanBatch) -> list[pa.Array]:
        """Return the label columns of `batch`, each cast to the dtype that was inferred over all shards."""
        return [self._convert_label_column(column, batch) for column in self.labels]

    def _convert_label_column(self, column: Column, batch: CleanBatch) -> pa.Array:
        values, target_type = batch.passthrough_columns[column.name], get_arrow_type(column.dtype)
        if column.dtype == DTYPE_TEXT:
            return self.format_label_column(column.name, values, batch.value_labels.get(column.name))
        if column.role == ROLE_SUPPLEMENTARY or column.dtype == DTYPE_FLOAT:
            raw_batch = RawBatch(batch.row_numbers, batch.passthrough_columns)
            numbers = parse_batch_columns(raw_batch, [column.name], self.cleaning, batch.parse_options).values
        elif pa.types.is_integer(values.type) or pa.types.is_decimal(values.type):
            return pc.cast(values, target_type)  # not through float64, which would round long identifiers
        else:  # without NA values: 999 may be a sentinel in a measurement, but valid in an identifier
            numbers = parse_columns([values], ParseOptions(batch.parse_options.decimal_separator))[0]
        return pc.cast(pa.array(numbers[:, 0], from_pandas=True), target_type, safe=False)

    def format_label_column(
        self, name: str, values: pa.Array, file_labels: Mapping[str, str] | None = None
    ) -> pa.Array:
        """Return `values` as text, with codes replaced by `file_labels`, or else by the first file's value labels."""
        text = convert_to_text(values)
        if value_labels := file_labels or self.value_labels.get(name):
            indices = pc.index_in(text, pa.array(list(value_labels), pa.string()))
            return pc.coalesce(pa.array(list(value_labels.values()), pa.string()).take(indices), text)
        return text

    def get_row_labels(self, batch: CleanBatch, index: int) -> list[Any]:
        """Return the label values of row `index` of `batch`, as Python objects."""
        passthrough_columns = {name: values[index : index + 1] for name, values in batch.passthrough_columns.items()}
        single_row = replace(
            batch, row_numbers=batch.row_numbers[index : index + 1], passthrough_columns=passthrough_columns
        )
        return [array[0].as_py() for array in self.get_label_arrays(single_row)]

    def format_row_name(self, label_values: Sequence[Any], row_number: int) -> str:
        """Return a display name, unique within its file, for the row with `label_values` and `row_number`."""
        for column, value in zip(self.labels, label_values, strict=True):
            if column.name in (self.key_column, self.caption_column) and value not in (None, ""):
                name = str(value)[:MAX_ROW_NAME_LENGTH]
                if name.isdigit() or column.dtype != DTYPE_TEXT:
                    name = f"{'no.' if UNNAMED_COLUMN_PATTERN.fullmatch(column.name) else column.name} {name}"
                return name if column.name == self.key_column else f"{name} (row {row_number})"
        return f"row {row_number}"

    def make_labeled_schema(self, result_fields: Sequence[pa.Field]) -> pa.Schema:
        """Return the label fields, then `result_fields`. A label whose name collides gets the suffix ` (label)`."""
        result_names = {field.name for field in result_fields}
        label_fields = [
            pa.field(
                f"{column.name} (label)" if column.name in result_names else column.name, get_arrow_type(column.dtype)
            )
            for column in self.labels
        ]
        return pa.schema([*label_fields, *result_fields])

    def make_labeled_batch(self, schema: pa.Schema, batch: CleanBatch, *columns: Any) -> pa.RecordBatch:
        return pa.record_batch([*self.get_label_arrays(batch), *columns], schema=schema)


def make_numeric_table(names: Sequence[str], row_count: int) -> Table:
    """Return the Table of an array of finite numbers, which needs no inference."""
    return Table(
        [Column(name, ROLE_ANALYZED) for name in names],
        CleaningOptions(),
        [ShardMetadata("", "", 0, row_count)],
        row_count,
    )


def get_arrow_type(dtype: str) -> pa.DataType:
    """Return the Arrow type for a `Column.dtype`."""
    if match := re.fullmatch(r"decimal\d+\((\d+), (-?\d+)\)", dtype):
        precision, scale = map(int, match.groups())
        return pa.decimal128(precision, scale) if precision <= 38 else pa.decimal256(precision, scale)
    return _ARROW_TYPES[dtype]


def make_float_fields(names: Sequence[str]) -> list[pa.Field]:
    return [pa.field(name, pa.float64(), nullable=False) for name in names]
