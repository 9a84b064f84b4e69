"""Convert one shard of the source to Parquet, reshaped as the settings specify."""

from importlib import import_module

from pcaflow.execution.job import Job
from pcaflow.readers.dispatch import read_source
from pcaflow.settings.steps import ReadOptions


def warm_up() -> None:
    import_module("pcaflow.readers.excel.reader")
    import_module("pcaflow.readers.delimited.dialect").warm_up()


def run(job: Job) -> None:
    for shard, split in job.params["splits"].items():
        source, options = (
            job.get_input_path("source", shard),
            ReadOptions.from_json(job.params["options"][split["format"]]),
        )
        job.log("parsing %s", source.name)
        metadata_path = job.get_input_path("metadata") if options.metadata else None
        converted_path = job.get_output_path("converted", shard)
        read_metadata = read_source(
            source,
            split["format"],
            converted_path,
            options,
            split["index"],
            split["count"],
            metadata_path,
            split["file"],
        )
        job.save_output("reading", read_metadata, shard)
