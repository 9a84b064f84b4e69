"""The destination of a converted table: a Parquet file, or a buffer for a table that is read only once or twice."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa

from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import ShardReader, open_converted_shard
from pcaflow.table.writing import write_parquet

MAX_BUFFER_BYTES = 2**27


class TableBuffer:
    """Hold a converted table in memory. One larger than MAX_BUFFER_BYTES spills to Parquet at `spill_path`."""

    def __init__(self, spill_path: Path) -> None:
        self._spill_path = spill_path
        self._table: pa.Table | None = None

    def write_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Replace the content with `batches`."""
        self._table, remaining_batches, buffered_batches, byte_count = None, iter(batches), [], 0
        for batch in remaining_batches:
            buffered_batches.append(batch)
            byte_count += batch.get_total_buffer_size()
            if byte_count > MAX_BUFFER_BYTES:
                write_parquet(self._spill_path, schema, chain(buffered_batches, remaining_batches))
                return
        self._table = pa.Table.from_batches(buffered_batches, schema)

    def open_reader(self, read_metadata: ReadMetadata) -> ShardReader:
        if self._table is not None:
            return ShardReader(self._table, read_metadata)
        reader = open_converted_shard(self._spill_path, read_metadata)
        self._spill_path.unlink()  # the memory map outlives the file
        return reader


type Destination = Path | TableBuffer


def write_destination(destination: Destination, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    if isinstance(destination, TableBuffer):
        destination.write_batches(schema, batches)
    else:
        write_parquet(destination, schema, batches)
