"""Open one stored shard of the table. workflow/rules/common.smk declares the required inputs."""

from pcaflow.readers.parquet.reader import open_parquet_shard
from pcaflow.storage.files import InputFiles
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import ShardReader, open_converted_shard


def open_stored_shard(files: InputFiles, shard: str) -> ShardReader:
    layout = files.params["layout"]
    if shard in layout["in_place"]:
        return open_parquet_shard(files.get_input_path("rows", shard), layout["decimal"], *layout["in_place"][shard])
    return open_converted_shard(files.get_input_path("rows", shard), files.load_record(ReadMetadata, "reading", shard))
