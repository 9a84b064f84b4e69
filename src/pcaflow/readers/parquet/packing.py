"""Repack a Parquet file of thousands of small column chunks, so that later passes avoid the per-chunk overhead."""

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array
from pcaflow.readers.conversion import TableStream, select_columns, stream_matrix
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.batches import MIN_MATRIX_COLUMNS
from pcaflow.table.columns import MIN_LONG_CODE
from pcaflow.table.shard_reader import ShardReader


def repack_shard(shard_reader: ShardReader, options: ReadOptions) -> TableStream:
    """Load the entire shard, and move into one matrix the columns that float64 represents losslessly."""
    row_groups = [
        batch.columns
        for batch in shard_reader.iter_batches(shard_reader.names, max(shard_reader.read_metadata.row_count, 1))
    ]
    if not row_groups:
        return TableStream(
            shard_reader.names, [pa.field(name, dtype) for name, dtype in shard_reader.arrow_dtypes.items()], []
        )
    columns = (
        row_groups[0]
        if len(row_groups) == 1
        else {name: pa.concat_arrays([row_group[name] for row_group in row_groups]) for name in shard_reader.names}
    )
    text_columns = {
        *shard_reader.read_metadata.label_reasons,
        *select_columns(shard_reader.name_index, options.text_columns),
    }
    float_columns = {name: _convert_to_float64(column) for name, column in columns.items() if name not in text_columns}
    matrix_columns = {name: values for name, values in float_columns.items() if values is not None}
    matrix_columns = matrix_columns if len(matrix_columns) >= MIN_MATRIX_COLUMNS else {}
    arrow_columns = {name: column for name, column in columns.items() if name not in matrix_columns}
    matrix = (
        np.array(list(matrix_columns.values())).reshape(len(matrix_columns), shard_reader.read_metadata.row_count).T
    )
    return stream_matrix(shard_reader.names, arrow_columns, matrix)


def _convert_to_float64(column: pa.Array) -> Array | None:
    """Return None if `column` is not numeric, or has integers long enough to be identifier codes."""
    if not isinstance(column, pa.FloatingPointArray | pa.IntegerArray):
        return None
    values = column.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    return None if isinstance(column, pa.IntegerArray) and (np.abs(values) >= MIN_LONG_CODE).any() else values
