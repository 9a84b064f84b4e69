"""Compute each column's center and scale."""

from pcaflow.execution.job import Job
from pcaflow.numerics.moments import merge_all_moments, pack_moments, unpack_moments
from pcaflow.numerics.scaling import Scaling
from pcaflow.pipeline.decomposition import scale_columns
from pcaflow.provenance.records import prebuild_validators
from pcaflow.storage.columns import write_columns
from pcaflow.storage.rows import load_batch_moments, load_preprocessor, load_table
from pcaflow.table.columns import Column
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.table import Table


def warm_up() -> None:
    prebuild_validators(Table, Column, ReadMetadata, Scaling)


def run(job: Job) -> None:
    preprocessor = load_preprocessor(job)
    moments = merge_all_moments(load_batch_moments(job, "measured")) or unpack_moments(job.load_input("raw_moments"))
    job.save_output("moments", pack_moments(moments))
    job.save_output(
        "scaling", scale_columns(moments, preprocessor.output_names, job.params["scaling"], preprocessor.fixed_scales)
    )
    write_columns(job.get_output_path("columns"), load_table(job), preprocessor, moments)
