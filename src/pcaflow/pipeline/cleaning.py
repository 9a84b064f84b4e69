"""The steps that scan shards, infer the schema and select the rows to retain."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from pcaflow.inference.row_names import DroppedRow
from pcaflow.inference.scan import ScanOptions, ScanResult, scan_batches
from pcaflow.inference.schema_inference import InferenceResult
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.numerics.moments import Moments
from pcaflow.settings.steps import InferenceSettings, ScanSettings
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import Table


class CleaningResult(NamedTuple):
    table: Table
    raw_moments: Moments | None  # None if a retained row has a missing value
    dropped_rows: Iterator[DroppedRow]  # (file, row, reason, label); reads the shards when iterated


def scan_shard(shard: ShardReader, settings: ScanSettings, has_other_shards: bool = False) -> ScanResult:
    """Return the column profile, the dropped rows and the moments of `shard`."""
    return scan_batches(shard, settings, ScanOptions(has_other_shards))


def clean_table(
    scans: list[ScannedShard], settings: InferenceSettings, open_shard: Callable[[str], ShardReader]
) -> CleaningResult:
    """Infer the schema from the `scans` of all shards, and select the rows. Raises Questions if that is ambiguous."""
    inference = InferenceResult(scans, settings, open_shard)
    table, raw_moments = inference.build_table()
    return CleaningResult(table, raw_moments, inference.iter_dropped_rows())
