"""Build the manifest of an analysis from the records of its jobs."""

import os
import platform
from datetime import UTC, datetime

from pcaflow.execution.job import Job
from pcaflow.execution.manifest_records import collect_records
from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.provenance.records import validate_record
from pcaflow.settings.analysis import Settings
from pcaflow.storage.manifest import Manifest, RunRecord, SourceFile, SourceRecord
from pcaflow.storage.migrations import FORMAT_VERSION
from pcaflow.storage.plan import Shard


def build_manifest(job: Job) -> Manifest:
    """Return the checksum, origin and settings of every artifact that the `manifest` rule declares."""
    params, records = job.params, collect_records(job)
    settings = Settings.from_json(params["settings"])
    shards = validate_record(dict[str, Shard], params["shards"])
    files = {
        shard.source_key: SourceFile(shard.file_name, records.source_checksums[shard.source_key])
        for shard in shards.values()
    }
    paths = {key: job.get_input_path("sources", key) for key in job.list_partitions("sources")}
    auxiliary_inputs = {
        key: SourceFile(path.name, records.source_checksums[key]) for key, path in paths.items() if key not in files
    }
    libraries = {name: version for record in records.jobs.values() for name, version in record.libraries.items()}
    return Manifest(
        format_version=FORMAT_VERSION,
        name=params["name"],
        source=SourceRecord(settings.source, params["is_glob"], files, auxiliary_inputs),
        settings=settings,
        shards=shards,
        batches=params["batches"],
        shard_groups=params["shard_groups"],
        runs_textbook_solver=params["runs_textbook_solver"],
        versions=params["versions"] | libraries,
        code=compute_json_digest({record.rule: record.code for record in records.jobs.values()}),
        jobs=records.jobs,
        artifacts=records.artifacts,
        run=RunRecord(
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
            host=platform.node(),
            platform_signatures=sorted(records.platform_signatures),
            source_paths={key: os.path.relpath(path, job.directory) for key, path in paths.items()},
        ),
    )
