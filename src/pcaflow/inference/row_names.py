"""Select the label column that best identifies rows, and attach its values to the dropped rows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.inference.column_subsets import HEAD_ROW_COUNT
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.table.columns import DTYPE_FLOAT, DTYPE_TEXT, ROLE_SUPPLEMENTARY, Column
from pcaflow.table.parsing import convert_to_text
from pcaflow.table.shard_reader import ShardReader

# Verifying uniqueness requires rereading the labels, which is skipped for larger tables.
MAX_ROW_COUNT, MAX_SHARD_COUNT, MAX_CANDIDATE_COUNT = 250_000, 16, 12
# A label with fewer levels than this, and at most one level per two rows, identifies groups instead of rows.
MIN_LEVEL_COUNT = 20

DroppedRow = tuple[str, int, str, str]  # file name, row number, reason, label


def select_row_labels(
    label_columns: Sequence[Column], shards: Sequence[ScannedShard], open_shard: Callable[[str], ShardReader]
) -> tuple[str | None, str | None]:
    """Return the column names (key, caption), of which at least one is None.

    The key is verified to be unique over all retained rows. Without a key, the caption is the column that best
    distinguishes rows, if any does.
    """
    candidates = [
        column.name for column in label_columns if column.role != ROLE_SUPPLEMENTARY and column.dtype != DTYPE_FLOAT
    ]
    candidates = candidates[:MAX_CANDIDATE_COUNT]
    nonempty_shards = [shard for shard in shards if shard.statistics.retained_row_count]
    if not (candidates and nonempty_shards):
        return None, None
    retained_row_count = sum(shard.statistics.retained_row_count for shard in nonempty_shards)
    is_complete = retained_row_count <= MAX_ROW_COUNT and len(nonempty_shards) <= MAX_SHARD_COUNT
    label_table = _read_retained_labels(
        candidates,
        nonempty_shards if is_complete else nonempty_shards[:1],
        open_shard,
        MAX_ROW_COUNT if is_complete else HEAD_ROW_COUNT,
    )
    level_counts = {
        name: pc.count_distinct(pc.if_else(pc.equal(label_table[name], ""), None, label_table[name])).as_py()
        for name in candidates
    }
    dtypes = {column.name: column.dtype for column in label_columns}
    # Prefer text columns, then columns whose values contain letters, to plain numbers.
    candidates.sort(key=lambda name: (dtypes[name] != DTYPE_TEXT, not _contains_letters(label_table[name])))
    unique_name = next((name for name in candidates if level_counts[name] == len(label_table)), None)
    if unique_name and is_complete:
        return unique_name, None
    best_name = unique_name or max(
        candidates, key=lambda name: level_counts[name] * (2 if dtypes[name] == DTYPE_TEXT else 1)
    )
    level_count = level_counts[best_name]
    is_diverse_text = level_count >= MIN_LEVEL_COUNT and dtypes[best_name] == DTYPE_TEXT
    is_informative = level_count > len(label_table) / 2 or is_diverse_text
    return None, best_name if is_informative else None


def _contains_letters(column_values: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(column_values[:10], r"\pL")).as_py())


def _read_retained_labels(
    column_names: list[str],
    shards: Sequence[ScannedShard],
    open_shard: Callable[[str], ShardReader],
    max_row_count: int,
) -> pa.Table:
    batches, row_count = [], 0
    for shard in shards:
        dropped_row_numbers = (
            shard.scan_result.load_dropped_rows()["row"].to_numpy() if shard.statistics.dropped_row_counts else []
        )
        for batch in open_shard(shard.shard_id).iter_batches(column_names, HEAD_ROW_COUNT):
            row_mask = ~np.isin(batch.row_numbers, dropped_row_numbers)
            labels = [
                convert_to_text(column_values.filter(row_mask)) for column_values in batch.get_columns(column_names)
            ]
            batches.append(pa.record_batch(labels, column_names))
            row_count += len(batches[-1])
            if row_count >= max_row_count:
                return pa.Table.from_batches(batches)
    return pa.Table.from_batches(batches)


def iter_dropped_rows(
    shard: ScannedShard, label_name: str | None, open_shard: Callable[[str], ShardReader]
) -> Iterator[DroppedRow]:
    """Yield the dropped rows of `shard`, each with its value in the column `label_name`."""
    if shard.row_offset == 0:
        for file_name, row_number, reason in shard.statistics.read_metadata.iter_source_dropped_rows(shard.file_name):
            yield file_name, row_number, reason, ""
    if not shard.statistics.dropped_row_counts:
        return
    dropped_rows = shard.scan_result.load_dropped_rows()
    dropped_rows = dropped_rows.append_column(
        "label", _read_row_labels(dropped_rows["row"].combine_chunks(), label_name, shard, open_shard)
    )
    for batch in dropped_rows.to_batches(2**16):
        for row_number, reason, row_label in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            yield shard.file_name, shard.row_offset + row_number, reason, row_label


def _read_row_labels(
    row_numbers: pa.Array, label_name: str | None, shard: ScannedShard, open_shard: Callable[[str], ShardReader]
) -> pa.Array:
    """Return the value of `label_name` for each of the sorted `row_numbers`, or "" where it is unavailable."""
    requested_rows = row_numbers.to_numpy()
    matched_rows, label_chunks = [np.empty(0, dtype=np.int64)], [pa.array([], pa.string())]
    for batch in open_shard(shard.shard_id).iter_batches([label_name]) if label_name else []:
        start, stop = np.searchsorted(requested_rows, [batch.row_numbers[0], batch.row_numbers[-1] + 1])
        row_mask = np.isin(batch.row_numbers, requested_rows[start:stop])
        matched_rows.append(batch.row_numbers[row_mask])
        label_chunks.append(convert_to_text(batch.columns[str(label_name)].filter(row_mask)))
    label_indices = pc.index_in(row_numbers, pa.array(np.concatenate(matched_rows)))
    return pa.concat_arrays(label_chunks).take(label_indices).fill_null("")
