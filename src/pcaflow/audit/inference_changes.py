"""Test whether a change to a reader or a detector explains why an older result differs from its recomputation.

The evidence comes from the source and the recomputed files wherever possible, so that an edit cannot supply it.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.audit.stored_results import StoredResults
from pcaflow.errors import PcaflowError
from pcaflow.execution.job import Job
from pcaflow.inference.column_ranges import is_common_sentinel
from pcaflow.inference.detectors.label_columns import CLASS_CODE, DATE_PART, IDENTIFIER
from pcaflow.numerics.arrays import compute_block_row_count
from pcaflow.provenance.files import read_json
from pcaflow.provenance.records import validate_record
from pcaflow.readers.dispatch import read_source
from pcaflow.readers.formats import WORKBOOK_FORMATS
from pcaflow.settings.steps import ReadOptions
from pcaflow.storage.files import InputFiles
from pcaflow.storage.rows import load_table
from pcaflow.storage.shards import open_stored_shard
from pcaflow.table.columns import (
    DTYPE_TEXT,
    REASON_CONFIGURED,
    REASON_COORDINATES,
    REASON_DATES,
    ROLE_ANALYZED,
    ROLE_LABEL,
    Column,
)
from pcaflow.table.parsing import TRACE_PATTERN, ParseOptions, convert_to_text, match_regex, parse_columns
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import ShardReader, open_converted_shard
from pcaflow.table.table import Table
from pcaflow.table.temporal import REASON_DURATIONS, REASON_TIMES

MAX_SHEET_ROW_COUNT = 2**20
# The reasons for which a name alone made a numeric column a label before format 3.
_NAME_REASONS = (IDENTIFIER, DATE_PART, CLASS_CODE, REASON_COORDINATES, REASON_DATES, "it holds serial numbers")
_TEMPORAL_REASONS = (REASON_DATES, REASON_DURATIONS, REASON_TIMES)
# Percentages, traces and infinities were errors or text.
_REINTERPRETED_PATTERN = rf"\d\s*[%％]$|^%\s*-?\d|(?i:^[-+−]?(inf|infinity|∞)$)|{TRACE_PATTERN.pattern}"


@dataclass
class InferenceChanges:
    """The evidence about the replayed `job`, which is `read`, `scan` or `clean`. Each item is computed on demand."""

    stored: StoredResults
    job: Job

    @cached_property
    def has_same_cells(self) -> bool:
        """Whether `read` stores the same cells as before, if in another layout."""
        return all(_compare_shards(*pair, is_exact=True) for pair in self._iter_converted_shards())

    @cached_property
    def has_revised_reading(self) -> bool:
        """Whether `read` stores other cells now, but the source has the stored ones under the stored dialect."""
        return not self.has_same_cells and all(
            _compare_shards(stored_shard, recomputed_shard, is_exact=False) or self._check_dialect(name, stored_shard)
            for name, (stored_shard, recomputed_shard) in zip(
                self.job.params["splits"], self._iter_converted_shards(), strict=True
            )
        )

    @cached_property
    def has_reinterpreted_values(self) -> bool:
        """Whether the rows that the job read have values that are parsed differently now."""
        shards = (open_stored_shard(self.job, name) for name in self.job.list_partitions("rows"))
        return any(_has_reinterpreted_values(shard, bool(self.job.params["missing_values"])) for shard in shards)

    @cached_property
    def has_sentinel_candidate(self) -> bool:
        """Whether `scan` finds a common sentinel value, of which there are more now."""
        candidates = read_json(self.job.get_output_path("scan"))["profile"]["extremes"]["apart"]
        return any(is_common_sentinel(value) for _, value, _ in candidates)

    @cached_property
    def has_explicable_columns(self) -> bool:
        """Whether each column has its stored role, or one that a revised detector explains."""
        stored, recomputed = self._tables
        return stored.names == recomputed.names and all(
            _is_revised_role(*pair)
            or (pair[0].role, pair[0].dtype == DTYPE_TEXT) == (pair[1].role, pair[1].dtype == DTYPE_TEXT)
            for pair in zip(stored.columns, recomputed.columns, strict=True)
        )

    @cached_property
    def has_revised_roles(self) -> bool:
        stored, recomputed = self._tables
        return self.has_explicable_columns and any(
            map(_is_revised_role, stored.columns, recomputed.columns, strict=True)
        )

    @cached_property
    def has_named_label(self) -> bool:
        """Whether a name made a label of a column, for which the current detectors may give another reason."""
        return self.has_explicable_columns and any(map(_was_named_label, self._tables[0].columns))

    @cached_property
    def has_revised_aggregates(self) -> bool:
        stored, recomputed = self._tables
        return self.has_explicable_columns and stored.schema.aggregate_rows != recomputed.schema.aggregate_rows

    @cached_property
    def _stored_files(self) -> InputFiles:
        return self.stored.create_files(self.stored.path)

    @cached_property
    def _tables(self) -> tuple[Table, Table]:
        return load_table(self._stored_files), Table.from_json(read_json(self.job.get_output_path("table")))

    def _iter_converted_shards(self) -> Iterator[tuple[ShardReader, ShardReader]]:
        for name in self.job.params["splits"]:
            read_metadata = validate_record(ReadMetadata, read_json(self.job.get_output_path("reading", name)))
            yield (
                open_stored_shard(self._stored_files, name),
                open_converted_shard(self.job.get_output_path("converted", name), read_metadata),
            )

    def _check_dialect(self, name: str, stored_shard: ShardReader) -> bool:
        """Return whether reading the source with the stored header, delimiter and sheet gives `stored_shard`."""
        split, first_name = self.job.params["splits"][name], self._find_first_shard(name)
        metadata = self._stored_files.load_record(ReadMetadata, "reading", first_name)
        layout = metadata.reshape_metadata or metadata
        skipped_numbers = {row_number for row_number, reason in layout.skipped_rows if reason != "empty row"}
        header_row_count = 1
        while layout.header_row + header_row_count in skipped_numbers:
            header_row_count += 1
        options = ReadOptions.from_json(self.job.params["options"][split["format"]]).replace(
            header=layout.header_row,
            header_rows=header_row_count if layout.header_row else None,
            delimiter=metadata.delimiter,
            sheet=metadata.sheet,
            table="all",
        )
        source = self.job.get_input_path("source", name)
        metadata_path = self.job.get_input_path("metadata") if options.metadata else None
        with tempfile.TemporaryDirectory(prefix="pcaflow-") as directory:
            path = Path(directory, "table")
            try:
                read_metadata = read_source(
                    source, split["format"], path, options, split["index"], split["count"], metadata_path, split["file"]
                )
            except PcaflowError:
                return False
            return _compare_shards(stored_shard, open_converted_shard(path, read_metadata), is_exact=False)

    def _find_first_shard(self, name: str) -> str:
        shards = self.stored.plan.shards
        return next(other for other, shard in shards.items() if shard.source_key == shards[name].source_key)


def _was_named_label(stored: Column) -> bool:
    return stored.role == ROLE_LABEL and stored.reason in _NAME_REASONS and stored.dtype != DTYPE_TEXT


def _is_revised_role(stored: Column, recomputed: Column) -> bool:
    if recomputed.reason == REASON_CONFIGURED or recomputed.dtype == DTYPE_TEXT:
        return False
    if recomputed.role == ROLE_LABEL:
        return stored.role == ROLE_ANALYZED
    return _was_named_label(stored)


def _has_reinterpreted_values(shard: ShardReader, has_missing_values: bool) -> bool:
    dtypes = shard.arrow_dtypes
    has_single_precision = has_missing_values and not {pa.float16(), pa.float32()}.isdisjoint(dtypes.values())
    is_temporal = any(reason in _TEMPORAL_REASONS for reason in shard.read_metadata.label_reasons.values())
    text_names = [name for name, dtype in dtypes.items() if dtype in (pa.string(), pa.large_string())]
    columns = (column for batch in shard.iter_batches(text_names) for column in batch.columns.values())
    return (
        bool(shard.decoders)
        or has_single_precision
        or is_temporal
        or any(match_regex(convert_to_text(column), _REINTERPRETED_PATTERN).any() for column in columns)
    )


def _compare_shards(stored: ShardReader, recomputed: ShardReader, is_exact: bool) -> bool:
    """Return whether the shards have the same rows and cells.

    Unless `is_exact`, cells may differ as the readers have changed, and a reshaped table may have other labels.
    """
    metadata, names = recomputed.read_metadata, stored.names
    if metadata.reshape_metadata and not is_exact:
        label_names = {*metadata.label_reasons}.symmetric_difference(stored.read_metadata.label_reasons)
        names = [name for name in names if name not in label_names or stored.get_dtype(name) != pa.string()]
        if names != [name for name in recomputed.names if name not in label_names]:
            return False
    elif names != recomputed.names:
        return False
    for stored_rows, rows in zip_longest(_iter_row_blocks(stored, names), _iter_row_blocks(recomputed, names)):
        if stored_rows is None or rows is None or not stored_rows.column(0).equals(rows.column(0)):
            return False
        for name, stored_column, column in zip(names, stored_rows.columns[1:], rows.columns[1:], strict=True):
            revisable_name = None if is_exact else name
            if not _compare_cells(stored_column.combine_chunks(), column.combine_chunks(), revisable_name, metadata):
                return False
    return True


def _iter_row_blocks(shard: ShardReader, names: list[str]) -> Iterator[pa.Table]:
    """Yield the row numbers and the columns `names`, in blocks that do not depend on the file's row groups."""
    is_workbook = shard.read_metadata.file_format in WORKBOOK_FORMATS  # a merged cell could span two blocks
    block_size = MAX_SHEET_ROW_COUNT if is_workbook else compute_block_row_count(len(names))
    pending: list[pa.RecordBatch] = []
    for batch in shard.iter_batches(names):
        pending.append(pa.record_batch([batch.row_numbers, *batch.get_columns(names)], ["", *names]))
        while sum(map(len, pending)) >= block_size:
            table = pa.Table.from_batches(pending)
            yield table[:block_size]
            pending = table[block_size:].to_batches()
    if sum(map(len, pending)):
        yield pa.Table.from_batches(pending)


def _compare_cells(stored: pa.Array, recomputed: pa.Array, revisable_name: str | None, metadata: ReadMetadata) -> bool:
    if stored.equals(recomputed):
        return True
    if pa.types.is_floating(stored.type) and stored.type == recomputed.type:
        is_equal = pc.equal(stored, recomputed).fill_null(False)
        is_equal = pc.or_(is_equal, pc.and_(stored.is_null(nan_is_null=True), recomputed.is_null(nan_is_null=True)))
        if is_equal.false_count == 0:
            return True
    if revisable_name is None:
        return False
    if metadata.label_reasons.get(revisable_name) in _TEMPORAL_REASONS:
        return True
    texts = [convert_to_text(column).cast(pa.string()).fill_null("") for column in (stored, recomputed)]
    values = parse_columns([stored, recomputed], ParseOptions(metadata.decimal_separator))[0]
    if recomputed.type == pa.float32():  # it was widened
        values = values.astype(np.float32)
    is_same = (values[:, 0] == values[:, 1]) | pc.equal(*texts).to_numpy(zero_copy_only=False)
    if metadata.file_format in WORKBOOK_FORMATS:  # merged cells were not filled down, and a time of day had a date
        is_repeated = np.append(False, pc.equal(texts[1][1:], texts[1][:-1]).to_numpy(zero_copy_only=False))
        is_same |= is_repeated | match_regex(texts[1], r"^-?\d+:\d\d")
    return bool(is_same.all())
