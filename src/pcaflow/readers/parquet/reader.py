"""Open a shard of a Parquet file in place, without conversion."""

from pathlib import Path

from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import MappedParquetFile, ShardReader


def open_parquet_shard(
    path: Path, decimal: str | None, shard_index: int = 0, shard_count: int = 1, relative_path: str = ""
) -> ShardReader:
    """Open the row groups of shard `shard_index` of `shard_count`.

    `relative_path` is the file's path within its directory or glob, and supplies the partition columns.
    """
    mapped_file = MappedParquetFile(path)
    metadata = mapped_file.parquet_file.metadata
    row_groups = range(
        metadata.num_row_groups * shard_index // shard_count, metadata.num_row_groups * (shard_index + 1) // shard_count
    )
    row_count = sum(metadata.row_group(index).num_rows for index in row_groups)
    shard_reader = ShardReader(mapped_file, ReadMetadata("parquet", row_count=row_count), row_groups)
    return shard_reader.resolve_decimal_separator(decimal).detect_label_columns().add_partition_columns(relative_path)
