"""The `read` step for a data frame or an array: its conversion to a shard in memory."""

import pyarrow as pa

from pcaflow.numerics.arrays import Array
from pcaflow.readers.conversion import open_matrix_shard
from pcaflow.readers.dispatch import reshape_in_memory
from pcaflow.readers.memory import ReshapedAdapter, TableAdapter, extract_index_columns
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import build_read_options
from pcaflow.table.batches import MIN_MATRIX_COLUMNS
from pcaflow.table.read_metadata import ROW_NUMBER_COLUMN
from pcaflow.table.shard_reader import ShardReader, open_memory_shard

WEIGHT_COLUMN = "(weights)"


def convert_to_shard(data: TableAdapter, decimal_separator: str | None, weights: Array | None = None) -> ShardReader:
    """Return `data` as a shard, with `weights` as WEIGHT_COLUMN.

    A pandas index becomes labels, as it may identify an aggregate row or the variables of a transposed table.
    """
    if isinstance(data, ReshapedAdapter):
        return data.part
    index = extract_index_columns(data)
    extra_columns = index | ({} if weights is None else {WEIGHT_COLUMN: pa.array(weights)})
    can_pack = len(data.names) >= MIN_MATRIX_COLUMNS and (bool(index) or not data.has_named_rows)
    if can_pack and (values := data.matrix) is not None and values.dtype.kind == "f":
        shard = open_matrix_shard([*data.names, *extra_columns], values, extra_columns)
    else:
        shard = open_memory_shard(data.to_arrow_with_columns(extra_columns))
    shard.read_metadata.label_reasons |= dict.fromkeys(index, "it is the index")
    shard.read_metadata.decimal_separator = decimal_separator or shard.read_metadata.decimal_separator
    return shard


def reshape_shard(shard: ShardReader, settings: Settings) -> ShardReader:
    """Return `shard` transposed or pivoted, if `settings` request it."""
    return reshape_in_memory(shard, build_read_options(settings.replace(metadata=None), "memory"))


def reshape_data(data: TableAdapter, settings: Settings, decimal_separator: str | None) -> ReshapedAdapter:
    """Return `data` transposed or pivoted, with one row per sample."""
    shard = reshape_shard(convert_to_shard(data, decimal_separator), settings)
    key_column_count = len(settings.pivot.by) if settings.pivot else 1
    return ReshapedAdapter(shard, shard.names[:key_column_count], data.backend)


def append_weights(shard: ShardReader, weights: Array) -> ShardReader:
    """Return a copy of the reshaped `shard`, with `weights` as WEIGHT_COLUMN."""
    names = shard.names
    batches = [
        pa.record_batch([batch.row_numbers, *batch.get_columns(names)], [ROW_NUMBER_COLUMN, *names])
        for batch in shard.iter_batches(names)
    ]
    return ShardReader(
        pa.Table.from_batches(batches).append_column(WEIGHT_COLUMN, pa.array(weights)), shard.read_metadata
    )
