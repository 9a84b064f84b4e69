"""Split a source into shards and batches. The split depends on the files only, never on the core count."""

import csv
import math
import os
from pathlib import Path

from pcaflow.errors import PcaflowError
from pcaflow.planning.sources import Source, get_auxiliary_inputs, slugify
from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.readers.formats import detect_format
from pcaflow.settings.analysis import Settings
from pcaflow.storage.plan import SINGLE_PARTITION, Plan, Shard

# Above this count, shards grow instead: a scheduler handles hundreds of jobs better than thousands.
MAX_SHARDS_PER_FILE = 256
# From this size, parsing text on two cores saves more than a second job costs.
MIN_SPLIT_CSV_BYTES = 2**25
# Scheduling a job takes longer than scanning a small partition, so many small shards are grouped.
MAX_UNGROUPED_SHARDS, MAX_SHARDS_PER_GROUP = 16, 250
# Beyond both limits, per-chunk overhead dominates the time to read a Parquet file.
MIN_REPACK_FOOTER_BYTES, MAX_BYTES_PER_FOOTER_BYTE = 2**18, 200


def make_plan(name: str, settings: Settings, source: Source, base_directory: Path, may_be_built: bool = False) -> Plan:
    """Return the plan of analysis `name`. If `may_be_built`, an enclosing workflow may still write the source."""
    if settings.sha256 and source.is_glob:
        raise PcaflowError("sha256 is the hash of one file, and cannot be set for a glob.")
    plan = Plan(name, _build_recorded_settings(settings, source, base_directory), is_glob=source.is_glob)
    shard_bytes = settings.shard_mb * 2**20
    for file, path in source.files.items():
        # A partition is named after its file, so that adding a file does not invalidate other jobs.
        partition = f"{slugify(file)[:40]}-{compute_json_digest(file)[:8]}" if source.is_glob else SINGLE_PARTITION
        key = f"source:{partition}" if source.is_glob else "source"
        file_format = detect_format(file, settings.format)
        plan.paths[key], plan.sizes[key] = str(path), path.stat().st_size if path.exists() else 0
        # A download's size is unknown on the first run, and the second must plan the same jobs.
        is_splittable = file_format in ("csv", "parquet") and source.rule is None and not settings.needs_reshaping
        shard_count = min(max(1, math.ceil(plan.sizes[key] / shard_bytes)), MAX_SHARDS_PER_FILE) if is_splittable else 1
        can_split_in_two = (
            shard_count == 1 and is_splittable and file_format == "csv" and not (source.is_glob or may_be_built)
        )
        if can_split_in_two and plan.sizes[key] >= MIN_SPLIT_CSV_BYTES and _is_narrow(path):
            shard_count = 2
        needs_repacking = (
            is_splittable
            and file_format == "parquet"
            and not may_be_built
            and _has_small_column_chunks(path, plan.sizes[key])
        )
        for index in range(shard_count):
            plan.shards[partition if shard_count == 1 else f"{partition}-{index:03d}"] = Shard(
                key, file, file_format, index, shard_count, needs_repacking
            )
    plan.paths |= {key: str(path) for key, path in get_auxiliary_inputs(settings, base_directory).items()}
    batches = _group_shards(plan, list(plan.shards), shard_bytes if source.rule is None else math.inf)
    plan.batches = (
        {SINGLE_PARTITION: batches[0]}
        if len(batches) == 1
        else {f"part-{index:05d}": shards for index, shards in enumerate(batches)}
    )
    small_shards = [name for name in plan.shards if source.is_glob and plan.get_shard_size(name) < shard_bytes / 8]
    if len(small_shards) > MAX_UNGROUPED_SHARDS:
        groups = _group_shards(
            plan, small_shards, shard_bytes, min(MAX_SHARDS_PER_GROUP, math.ceil(len(small_shards) / 4))
        )
        plan.shard_groups = {f"_group-{index:05d}": shards for index, shards in enumerate(groups)}
    return plan


def _is_narrow(path: Path) -> bool:
    """Return whether the CSV has short lines. A wide table's per-column cost would double with two shards."""
    with path.open("rb") as file:
        return file.read(2**17).count(b"\n") >= 16


def _has_small_column_chunks(path: Path, size: int) -> bool:
    """Return whether the Parquet footer, which describes every column chunk, is large for `size` bytes."""
    if size < MIN_REPACK_FOOTER_BYTES:
        return False
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        footer_bytes, has_magic_bytes = int.from_bytes(file.read(4), "little"), file.read() == b"PAR1"
    return has_magic_bytes and footer_bytes >= max(MIN_REPACK_FOOTER_BYTES, size / MAX_BYTES_PER_FOOTER_BYTE)


def _group_shards(
    plan: Plan, shards: list[str], max_bytes: float, max_shard_count: float = math.inf
) -> list[list[str]]:
    """Group consecutive `shards`, with at most `max_bytes` and `max_shard_count` per group."""
    groups: list[list[str]] = []
    group_bytes = 0
    for name in shards:
        if not groups or group_bytes + plan.get_shard_size(name) > max_bytes or len(groups[-1]) >= max_shard_count:
            groups.append([])
            group_bytes = 0
        groups[-1].append(name)
        group_bytes += plan.get_shard_size(name)
    return groups


def _build_recorded_settings(settings: Settings, source: Source, base_directory: Path) -> Settings:
    """Return the settings to record, with URLs redacted and `published.shares` read from its file."""
    published = settings.published
    if published and isinstance(published.shares, str):
        published = published.replace(shares=_read_variance_ratios(base_directory / published.shares))
    return settings.replace(
        source=source.urls or settings.source,
        synthetic=settings.synthetic or source.rule == "generate",
        published=published,
    )


def _read_variance_ratios(path: Path) -> list[float]:
    try:
        ratios = [float(row[-1]) for row in list(csv.reader(path.read_text(encoding="utf-8").splitlines()))[1:] if row]
    except (OSError, ValueError) as error:
        raise PcaflowError(
            f"published.shares: {path} must be a CSV file whose last column holds the shares."
        ) from error
    if not ratios or not all(0 <= ratio <= 1 for ratio in ratios):
        raise PcaflowError(f"published.shares: the last column of {path} must hold shares between 0 and 1.")
    return ratios
