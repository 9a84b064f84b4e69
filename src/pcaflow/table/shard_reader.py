"""Read one shard of a table as batches of columns, from a converted file, a Parquet source or memory."""

import json
import mmap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.errors import PcaflowError, format_list
from pcaflow.numerics.arrays import Array, compute_block_row_count
from pcaflow.table.batches import MatrixColumns, RawBatch
from pcaflow.table.column_names import NameIndex, make_column_names
from pcaflow.table.decoding import find_decoders
from pcaflow.table.limits import PREVIEW_ROW_COUNT, check_column_count
from pcaflow.table.parsing import infer_decimal_separator, match_regex
from pcaflow.table.read_metadata import ROW_NUMBER_COLUMN, ReadMetadata

__all__ = [
    "LAYOUT_METADATA_KEY",
    "MATRIX_COLUMN",
    "RawBatch",
    "ShardReader",
    "open_converted_shard",
    "open_memory_shard",
]

MATRIX_COLUMN = " numbers"  # each value is the bytes of one row of the matrix columns
LAYOUT_METADATA_KEY = b"pcaflow.layout"  # in a converted file: all column names in order, and the matrix columns
# Mapped pages count as resident memory, so they are released after this many elements.
MAX_RESIDENT_ELEMENTS = 2**22

_BINARY_TYPE_IDS = {dtype.id for dtype in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1))}
_STRING_TYPE_IDS = {dtype.id for dtype in (pa.string(), pa.large_string(), pa.string_view())}


class MappedParquetFile:
    """A memory-mapped Parquet file, which Arrow decodes twice as fast as a buffered one."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self.memory_map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            reader = pa.BufferReader(pa.py_buffer(self.memory_map))
            self.parquet_file = pq.ParquetFile(reader, pre_buffer=False, page_checksum_verification=True)
        except (ValueError, OSError) as error:
            raise PcaflowError(f"{path.name}: The file is empty, truncated or not Parquet ({error})") from error

    def iter_batches(
        self, row_groups: Sequence[int] | None, columns: list[str] | None, batch_size: int
    ) -> Iterator[pa.RecordBatch]:
        resident_element_count = 0
        # One row group at a time, because the reader otherwise retains the buffers of all previous groups.
        for row_group in range(self.parquet_file.num_row_groups) if row_groups is None else row_groups:
            for batch in self.parquet_file.iter_batches(
                batch_size, [row_group], columns, use_threads=pa.cpu_count() > 1
            ):
                resident_element_count += max(len(batch) * batch.num_columns, batch.get_total_buffer_size() // 8)
                if resident_element_count >= MAX_RESIDENT_ELEMENTS:
                    self.memory_map.madvise(mmap.MADV_DONTNEED)
                    resident_element_count = 0
                yield batch


class ShardReader:
    """Read the columns of one shard by normalized name. `row_groups` restricts a file to those Parquet row groups."""

    def __init__(
        self, source: MappedParquetFile | pa.Table, read_metadata: ReadMetadata, row_groups: Sequence[int] | None = None
    ) -> None:
        self.source, self.read_metadata, self.row_groups = source, read_metadata, row_groups
        self.schema = source.schema if isinstance(source, pa.Table) else source.parquet_file.schema_arrow
        field_names: list[str] = self.schema.names
        dtypes = dict(zip(field_names, self.schema.types, strict=True))
        if len(dtypes) < len(field_names):
            duplicate_names = [repr(name) for name, count in Counter(field_names).items() if count > 1]
            raise PcaflowError(f"More than one column is named {format_list(duplicate_names)}.")
        self.decoders = find_decoders(self.schema)
        dtypes |= dict.fromkeys(self.decoders, pa.string())
        self.has_row_numbers = dtypes.pop(ROW_NUMBER_COLUMN, None) is not None
        check_column_count(len(dtypes))
        self.matrix_columns: dict[str, int] = {}  # name → column index in the matrix
        self.partition_values: dict[str, str | None] = {}  # from the names of partition directories
        if self.has_row_numbers and LAYOUT_METADATA_KEY in (self.schema.metadata or {}):
            self._apply_layout(json.loads(self.schema.metadata[LAYOUT_METADATA_KEY]), dtypes)
        else:
            self.names = make_column_names(list(dtypes))
            self.source_names = dict(zip(self.names, dtypes, strict=True))  # normalized name → name in the source
            self.arrow_dtypes = dict(zip(self.names, dtypes.values(), strict=True))
        self.name_index = NameIndex(self.names)

    def get_dtype(self, name: str) -> pa.DataType:
        return pa.float64() if name in self.matrix_columns else self.arrow_dtypes.get(name, pa.null())

    def _apply_layout(self, layout: dict[str, list[str]], dtypes: dict[str, pa.DataType]) -> None:
        """Set the names and dtypes from `layout`. A column that is not in the file was redacted, and reads as null."""
        dtypes.pop(MATRIX_COLUMN, None)
        self.names = layout["names"]
        self.matrix_columns = dict(zip(layout["packed"], range(len(layout["packed"])), strict=True))
        self.source_names = {name: name for name in dtypes}
        self.arrow_dtypes = dtypes

    def has_scalar_dtype(self, name: str) -> bool:
        """Return whether column `name` has a type other than binary, nested or extension."""
        if name in self.matrix_columns:
            return True
        dtype = self.get_dtype(name)
        dtype = dtype.value_type if isinstance(dtype, pa.DictionaryType) else dtype
        return not (
            dtype.id in _BINARY_TYPE_IDS or pa.types.is_nested(dtype) or isinstance(dtype, pa.BaseExtensionType)
        )

    def iter_batches(self, names: Sequence[str], batch_size: int | None = None) -> Iterator[RawBatch]:
        """Yield batches of the columns `names`, which may differ in letter case from the shard's own names."""
        resolved_names = {
            name: self.name_index.require_name(name, "part") for name in names if name not in self.matrix_columns
        }
        aliases = {
            name: self.matrix_columns[resolved]
            for name, resolved in resolved_names.items()
            if resolved in self.matrix_columns
        }
        matrix_indices = self.matrix_columns | aliases if aliases else self.matrix_columns
        arrow_names = {
            name: resolved for name, resolved in resolved_names.items() if resolved not in self.matrix_columns
        }
        field_names = list(
            dict.fromkeys(
                self.source_names[resolved] for resolved in arrow_names.values() if resolved in self.source_names
            )
        )
        needs_matrix = any(name not in arrow_names for name in names)
        if needs_matrix:
            field_names.append(MATRIX_COLUMN)
        if self.has_row_numbers:
            field_names.append(ROW_NUMBER_COLUMN)
        row_offset = 0
        try:
            for batch in self._iter_record_batches(field_names, batch_size or compute_block_row_count(len(self.names))):
                source_columns, row_count = dict(zip(batch.schema.names, batch.columns, strict=True)), len(batch)
                row_numbers = (
                    source_columns[ROW_NUMBER_COLUMN].to_numpy()
                    if self.has_row_numbers
                    else np.arange(row_offset + 1, row_offset + 1 + row_count)
                )
                row_offset += row_count
                if row_count:
                    columns = {
                        name: self._get_column(resolved, source_columns, row_count)
                        for name, resolved in arrow_names.items()
                    }
                    if needs_matrix:
                        columns = MatrixColumns(columns, matrix_indices, _view_as_matrix(source_columns[MATRIX_COLUMN]))
                    yield RawBatch(row_numbers, columns)
        except (pa.ArrowInvalid, OSError) as error:
            raise PcaflowError(f"The Parquet data are corrupt ({error}).") from error

    def _get_column(self, name: str, source_columns: dict[str, pa.Array], row_count: int) -> pa.Array:
        if name in self.source_names:
            field_name = self.source_names[name]
            column = source_columns[field_name]
            return (
                self.decoders[field_name].decode_column(column)
                if field_name in self.decoders
                else _decode_storage(column)
            )
        return pa.repeat(pa.scalar(self.partition_values.get(name), pa.string()), row_count)

    def _iter_record_batches(self, field_names: list[str], batch_size: int) -> Iterator[pa.RecordBatch]:
        if isinstance(self.source, pa.Table):
            return iter(self.source.select(field_names).to_batches(batch_size))
        is_all_columns = len(field_names) == len(self.schema)  # selection by name is slow
        return self.source.iter_batches(self.row_groups, None if is_all_columns else field_names, batch_size)

    def resolve_decimal_separator(self, configured_separator: str | None) -> ShardReader:
        """Set the decimal separator of a typed source to `configured_separator`, or infer it from text columns."""
        text_columns = [name for name, dtype in self.arrow_dtypes.items() if dtype.id in _STRING_TYPE_IDS]
        preview = (
            next(self.iter_batches(text_columns, PREVIEW_ROW_COUNT), None)
            if text_columns and not configured_separator
            else None
        )
        self.read_metadata.decimal_separator = configured_separator or "."
        if preview:
            text_values = pa.concat_arrays([column.cast(pa.string()) for column in preview.columns.values()])
            if match_regex(text_values, r",\d|\.\d{3}\.").any():
                self.read_metadata.decimal_separator = infer_decimal_separator(text_values)
        return self

    def detect_label_columns(self) -> ShardReader:
        """Record the columns that a typed source declares as an index, as categorical or with a decoded type."""
        pandas_metadata = self.schema.pandas_metadata or {}
        categorical_fields = {
            column.get("field_name")
            for column in pandas_metadata.get("columns", [])
            if column.get("pandas_type") == "categorical"
        }
        index_fields = pandas_metadata.get("index_columns", [])
        for name, field_name in self.source_names.items():
            if field_name in index_fields:
                self.read_metadata.label_reasons[name] = "it is the stored index"
            elif field_name in categorical_fields or isinstance(self.arrow_dtypes[name], pa.DictionaryType):
                self.read_metadata.label_reasons[name] = "it is stored as categories"
            elif field_name in self.decoders:
                self.read_metadata.label_reasons[name] = self.decoders[field_name].reason
        return self

    def add_partition_columns(self, file: str) -> ShardReader:
        """Add a constant label column for each Hive partition directory, such as `year=2020`, in the path `file`."""
        for directory in PurePath(file).parent.parts:
            key, separator, value = directory.partition("=")
            if key and separator:
                name = make_column_names([unquote(key)])[0]
                self.read_metadata.label_reasons[name] = "it names the partition"
                if name not in self.name_index.names:
                    self.names, self.arrow_dtypes[name] = [*self.names, name], pa.string()
                    self.partition_values[name] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                    self.name_index = NameIndex(self.names)
        return self


def _decode_storage(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.StringViewArray):  # few Arrow functions accept views
        return column.cast(pa.large_string())
    return column.dictionary_decode() if isinstance(column, pa.DictionaryArray) else column


def _view_as_matrix(column: pa.Array) -> Array:
    """Return a zero-copy (row_count, column_count) view of a binary column whose values are rows of float64."""
    _, offsets, data = column.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[column.offset, column.offset + len(column)]].tolist()
    return np.frombuffer(data[start:stop], "<f8").reshape(len(column), -1)


def open_converted_shard(path: Path, read_metadata: ReadMetadata) -> ShardReader:
    return ShardReader(MappedParquetFile(path), read_metadata)


def open_memory_shard(table: pa.Table) -> ShardReader:
    return (
        ShardReader(table, ReadMetadata("memory", row_count=len(table)))
        .resolve_decimal_separator(None)
        .detect_label_columns()
    )
