"""Estimate the resources of a cluster job from its input size. Each retry doubles memory and runtime."""

import math
from dataclasses import dataclass

from pcaflow.storage.plan import Plan

# Bytes of memory per source byte, for a step that loads its full input.
EXPANSION_FACTORS = {"xlsx": 30, "ods": 60, "xls": 10, "csv.gz": 4, "csv": 1, "parquet": 2}
DEFAULT_EXPANSION_FACTOR = 10
STREAMED_FORMATS = ("csv", "csv.gz", "parquet")
DEFAULT_SOURCE_MB = 64  # assumed for a source that is still to be downloaded


@dataclass(frozen=True)
class ResourceRequest:
    threads: int
    mem_mb: int
    runtime: int  # minutes


def estimate_job_resources(plan: Plan, shards: list[str], reads_rows: bool, attempt: int) -> ResourceRequest:
    """Return the resources for a job over `shards`. `reads_rows` is true if the job reads their rows."""
    # Repacked Parquet is loaded in full, like any format that is not streamed.
    formats = ["packed" if plan.shards[name].needs_repacking else plan.shards[name].format for name in shards]
    sizes = [plan.get_shard_size(name) / 2**20 or DEFAULT_SOURCE_MB for name in shards]
    expanded_mb = sum(
        size * EXPANSION_FACTORS.get(file_format, DEFAULT_EXPANSION_FACTOR)
        for size, file_format in zip(sizes, formats, strict=True)
    )
    is_in_memory = reads_rows and (
        plan.settings.needs_reshaping or any(file_format not in STREAMED_FORMATS for file_format in formats)
    )
    # Streaming memory is bounded by blocks and row groups. Wide tables are loaded in full, but are rarely large.
    memory_mb = expanded_mb if is_in_memory else min(expanded_mb, 1000 if reads_rows else 2000)
    seconds = expanded_mb / 50 if reads_rows else min(expanded_mb, 2000) / 10
    retry_factor = 2 ** (attempt - 1)
    thread_count = min(4, 1 + int(expanded_mb // 1000)) if reads_rows and not is_in_memory else 1
    return ResourceRequest(
        thread_count, math.ceil(500 + memory_mb) * retry_factor, math.ceil(1 + seconds / 60) * retry_factor
    )
