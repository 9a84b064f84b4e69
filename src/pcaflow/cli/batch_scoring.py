"""Validate and score the shards of new files in one pass, then join the scores with their labels.

A column's role and dtype depend on all rows. So the scores and the unanalyzed columns wait in a spool file.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import IO

import numpy as np
import pyarrow as pa

from pcaflow.cli.new_tables import NewShard
from pcaflow.errors import format_count, format_list
from pcaflow.inference.row_names import iter_dropped_rows
from pcaflow.inference.schema_matching import build_matched_table, scan_matched_shard
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.projection import build_score_schema, compute_score_columns
from pcaflow.pipeline.scored_rows import ScoredRows
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.columns import DTYPE_FLOAT, DTYPE_INTEGER, DTYPE_TEXT
from pcaflow.table.row_filter import CleanBatch, iter_clean_batches
from pcaflow.table.schema import TableSchema
from pcaflow.table.table import Table, make_float_fields, make_numeric_table

DIAGNOSTIC_FIELDS = (
    *make_float_fields(["T2", "Q"]),
    *(pa.field(name, pa.bool_()) for name in ("T2_beyond_limit", "Q_beyond_limit")),
)


@dataclass
class _ScoredFile:
    schema: TableSchema
    cleaning: CleaningOptions
    shards: list[ScannedShard] = field(default_factory=list)
    source_row_count: int = 0
    batch_count: int = 0  # in the spool


class BatchScorer:
    """Score shards in input order. `spool` is an empty temporary file that only this process can access."""

    def __init__(self, model: Model, spool: IO[bytes]) -> None:
        self._model, self._spool = model, spool
        self._unlabeled_schema = build_score_schema(make_numeric_table([], 0), model, *DIAGNOSTIC_FIELDS)
        self._files: dict[str, _ScoredFile] = {}
        self._dropped_rows: dict[tuple[str, str], list[int]] = defaultdict(list)  # by location and reason
        self.messages: list[str] = []
        self.scored_row_count = self.outlier_count = 0

    @property
    def dropped_row_messages(self) -> list[str]:
        return [
            f"{location}, {format_count(len(row_numbers), 'row')}: {reason} (row {format_list(row_numbers, 20)})"
            for (location, reason), row_numbers in self._dropped_rows.items()
        ]

    def score_shard(self, shard: NewShard) -> Iterator[tuple[pa.RecordBatch, ScoredRows]]:
        """Validate `shard`, then yield each batch's output columns without labels, and its scores."""
        file, scanned = self._scan_shard(shard)
        variables, model_inputs = file.schema.variables, set(self._model.input_names)
        other_names = [name for name in scanned.statistics.profile.column_names if name not in model_inputs]
        for block in iter_clean_batches(
            shard.reader, file.cleaning, variables, scanned.statistics.aggregate_rows, other_names
        ):
            block = replace(block, row_numbers=block.row_numbers + scanned.row_offset)
            scored = self._model.score_rows(block, shard.file, shard.training_name is None, self._add_message)
            diagnostics = [scored.t2, scored.q, scored.t2_exceeds_limit, scored.q_exceeds_limit]
            batch = pa.record_batch(
                [block.row_numbers, *compute_score_columns(self._model, scored), *diagnostics],
                schema=self._unlabeled_schema,
            )
            pickle.dump((_remove_values(block), batch), self._spool)
            file.batch_count += 1
            self.scored_row_count += len(batch)
            self.outlier_count += int((scored.t2_exceeds_limit | scored.q_exceeds_limit).sum())
            yield batch, scored

    def read_labeled_batches(self) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Return the output's schema and batches, after every shard has been scored."""
        tables = _select_common_labels(
            [build_matched_table(file.shards, file.schema, file.cleaning) for file in self._files.values()],
            set(self._model.input_names),
        )
        file_fields = [pa.field("file", pa.string())] if len(tables) > 1 else []
        schema = build_score_schema(tables[0], self._model, *DIAGNOSTIC_FIELDS, *file_fields)

        def iter_batches() -> Iterator[pa.RecordBatch]:
            self._spool.seek(0)
            for (name, file), table in zip(self._files.items(), tables, strict=True):
                for _ in range(file.batch_count):
                    block, batch = pickle.load(self._spool)
                    file_columns = [pa.repeat(name, len(batch)) for _ in file_fields]
                    yield table.make_labeled_batch(schema, block, *batch.columns, *file_columns)

        return schema, iter_batches()

    def _scan_shard(self, shard: NewShard) -> tuple[_ScoredFile, ScannedShard]:
        file, schema = self._files.get(shard.file), self._model.schema
        schema = replace(
            schema,
            variables=self._model.input_names if shard.training_name else self._model.required_columns,
            excluded_columns=[*schema.excluded_columns, *sorted(shard.redacted_columns - set(schema.excluded_columns))],
            aggregate_rows={shard.file: schema.aggregate_rows.get(shard.training_name or "", {})},
        )
        scanned, cleaning = scan_matched_shard(
            shard.reader, schema, shard.file, shard.training_name is not None, file.source_row_count if file else 0
        )
        file = self._files.setdefault(shard.file, _ScoredFile(schema, cleaning))
        file.shards.append(scanned)
        file.source_row_count += shard.reader.read_metadata.row_count
        for location, row_number, reason, _ in iter_dropped_rows(scanned, None, lambda _: shard.reader):
            self._dropped_rows[location, reason].append(row_number)
        for message in shard.messages:
            self._add_message(message)
        return file, scanned

    def _add_message(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)


def _remove_values(block: CleanBatch) -> CleanBatch:
    """Return only what labels need of `block`. Columns are copied, because pickling a slice stores its whole buffer."""
    columns = {name: pa.concat_arrays([column]) for name, column in block.passthrough_columns.items()}
    return CleanBatch(
        block.row_numbers, np.empty(0), None, columns, block.parse_options, value_labels=block.value_labels
    )


def _select_common_labels(tables: list[Table], model_inputs: set[str]) -> list[Table]:
    """Keep the labels common to all files, in the first file's order and with a common dtype.

    A variable of the fit is never a label, even if no score depends on it.
    """
    label_dtypes = [{column.name: column.dtype for column in table.labels} for table in tables]
    labels = []
    for column in tables[0].labels:
        dtypes = {file_dtypes.get(column.name) for file_dtypes in label_dtypes}
        if None not in dtypes and column.name not in model_inputs:
            common_dtype = DTYPE_FLOAT if dtypes == {DTYPE_FLOAT, DTYPE_INTEGER} else DTYPE_TEXT
            labels.append(column if len(dtypes) == 1 else replace(column, dtype=common_dtype))
    return [replace(table, columns=labels) for table in tables]
