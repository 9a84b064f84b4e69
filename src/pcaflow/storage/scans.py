"""Save and load the scans of the shards. A shard group shares its files, which take as long as a small scan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.inference.scan import DROPPED_ROWS_SCHEMA, ScanResult, ScanStatistics
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.moments import Moments, pack_moments, unpack_moments
from pcaflow.provenance.files import to_json
from pcaflow.provenance.records import validate_record
from pcaflow.storage.compact_arrays import decode_arrays, encode_arrays
from pcaflow.storage.files import InputFiles
from pcaflow.table.writing import open_parquet_writer, write_parquet

GROUP_KEY = "shards"


@dataclass(frozen=True)
class GroupMember:
    """One shard's scan, and its ranges in the flattened moments and in the dropped rows of its group."""

    scan: ScanStatistics
    moments_offset: int
    moments_shape: tuple[int, int]
    dropped_offset: int


def save_scan(scan: ScanResult, statistics_path: Path, moments_path: Path, dropped_path: Path) -> None:
    statistics_path.write_text(to_json(encode_arrays(scan.statistics)) + "\n", encoding="utf-8")
    np.save(moments_path, np.ascontiguousarray(pack_moments(scan.load_moments())), allow_pickle=False)
    write_parquet(dropped_path, DROPPED_ROWS_SCHEMA, scan.load_dropped_rows().to_batches())


def save_scan_group(
    scans: Iterable[tuple[str, ScanResult]], statistics_path: Path, moments_path: Path, dropped_path: Path
) -> None:
    """Save the `scans`, given with their shard names, with only one scan's moments in memory at a time."""
    members, value_count, dropped_count = {}, 0, 0
    with moments_path.open("wb") as moments_file, open_parquet_writer(dropped_path, DROPPED_ROWS_SCHEMA) as write_batch:

        def write_header() -> None:  # NumPy pads the header, so its size does not depend on `value_count`
            moments_file.seek(0)
            header = {"descr": "<f8", "fortran_order": False, "shape": (value_count,)}
            np.lib.format.write_array_header_1_0(moments_file, header)

        write_header()
        for shard, scan in scans:
            packed, dropped_rows = pack_moments(scan.load_moments()), scan.load_dropped_rows()
            members[shard] = encode_arrays(GroupMember(scan.statistics, value_count, packed.shape, dropped_count))
            moments_file.write(packed.astype("<f8").tobytes())
            for batch in filter(len, dropped_rows.to_batches()):
                write_batch(batch)
            value_count, dropped_count = value_count + packed.size, dropped_count + len(dropped_rows)
        write_header()
    statistics_path.write_text(to_json({GROUP_KEY: members}) + "\n", encoding="utf-8")


def iter_scans(files: InputFiles) -> Iterator[tuple[str, ScanResult]]:
    """Yield the name and the scan of each shard. Its moments and its dropped rows are read on demand."""
    # The members of a group are consecutive.
    load_values = lru_cache(maxsize=1)(partial(files.load_input, "scan_moments"))

    @lru_cache(maxsize=1)
    def load_dropped_rows(partition: str) -> pa.Table:
        with files.get_input_path("ledger", partition).open("rb") as file:
            return pq.ParquetFile(file).read()

    def load_member_values(partition: str, member: GroupMember) -> Array:
        values = load_values(partition)[member.moments_offset :]
        return values[: member.moments_shape[0] * member.moments_shape[1]].reshape(member.moments_shape)

    def load_member_rows(partition: str, member: GroupMember) -> pa.Table:
        return load_dropped_rows(partition).slice(member.dropped_offset, sum(member.scan.dropped_row_counts.values()))

    for partition in files.list_partitions("scan"):
        path = files.get_relative_path("scan", partition)
        stored: Any = files.load_migrated_input("scan", partition)
        if not (isinstance(stored, dict) and stored.keys() == {GROUP_KEY}):
            statistics = validate_record(ScanStatistics, decode_arrays(stored, path), path)
            load_moments = partial(_load_moments, partial(load_values, partition))
            yield partition, ScanResult(statistics, load_moments, partial(load_dropped_rows, partition))
            continue
        members = validate_record(dict[str, GroupMember], decode_arrays(stored[GROUP_KEY], path), path, [GROUP_KEY])
        for shard, member in members.items():
            load_moments = partial(_load_moments, partial(load_member_values, partition, member))
            yield shard, ScanResult(member.scan, load_moments, partial(load_member_rows, partition, member))


def _load_moments(load_packed: Callable[[], Array]) -> Moments | None:
    packed = load_packed()
    return unpack_moments(packed) if packed.size else None
