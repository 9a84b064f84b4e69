"""Sample a huge table from the first batches of evenly spaced row groups, without a pass over its rows."""

import numpy as np

from pcaflow.numerics.arrays import compute_block_row_count
from pcaflow.pipeline.resampling import concatenate_rows, select_from_batches
from pcaflow.pipeline.tables import RawTable
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics.sampling import sample_sorted_indices
from pcaflow.table.row_filter import iter_clean_batches
from pcaflow.table.shard_reader import MappedParquetFile

MAX_FULL_READ_ELEMENTS = 2**24
MAX_BATCH_COUNT, MAX_READ_FRACTION = 32, 1 / 8


def read_partial_sample(rows: RawTable, sample_size: int, seed: int) -> RowBatch | None:
    """Return about `sample_size` raw rows, or None if the table is small enough to read in full or they are too few.

    The sample of a sorted table may not be representative, so the caller must check it.
    """
    table = rows.table
    row_count, column_count = table.retained_row_count, len(table.variables) + len(table.categories)
    if row_count * column_count <= MAX_FULL_READ_ELEMENTS:
        return None
    affordable_count = int(MAX_READ_FRACTION * row_count / compute_block_row_count(column_count))
    batch_count = min(max(affordable_count, 1), MAX_BATCH_COUNT)
    stop_indices = np.cumsum([shard.retained_row_count for shard in table.shards])
    row_indices = (np.arange(batch_count) + 0.5) * row_count / batch_count
    shard_indices = np.searchsorted(stop_indices, row_indices, side="right")
    samples = []
    for shard_index in np.unique(shard_indices):
        shard = table.shards[shard_index]
        reader = rows.open_shard(shard.shard)
        assert isinstance(reader.source, MappedParquetFile)
        row_groups = reader.row_groups or range(reader.source.parquet_file.num_row_groups)
        fractions = (
            1 - (stop_indices[shard_index] - row_indices[shard_indices == shard_index]) / shard.retained_row_count
        )
        for group_index, count in zip(
            *np.unique((fractions * len(row_groups)).astype(int), return_counts=True), strict=True
        ):
            reader.row_groups = [row_groups[group_index]]
            if block := next(
                iter_clean_batches(reader, table.cleaning, table.variables, shard.aggregate_rows, []), None
            ):
                indices = sample_sorted_indices(len(block.values), -(-sample_size * int(count) // batch_count), seed)
                samples += select_from_batches([RowBatch.from_input(block)], indices)
    return concatenate_rows(samples) if 2 * sum(len(sample.values) for sample in samples) >= sample_size else None
