"""Collect the checksum records of an analysis for its manifest, and refuse any that are inconsistent."""

from dataclasses import dataclass, field

from pcaflow.errors import PcaflowError
from pcaflow.execution.job import Job
from pcaflow.storage.manifest import Artifact, JobRecord
from pcaflow.storage.state import AnalysisState


@dataclass
class ManifestRecords:
    source_checksums: dict[str, str]  # by key
    jobs: dict[str, JobRecord] = field(default_factory=dict)
    artifacts: dict[str, Artifact] = field(default_factory=dict)
    platform_signatures: set[str] = field(default_factory=set)


def collect_records(job: Job) -> ManifestRecords:
    """Return the records of the jobs upstream of `job`, after verifying every artifact against them."""
    state = AnalysisState(job.directory.parent, job.directory.name)
    for path in job.list_partitions("artifacts"):
        job.get_input_path("artifacts", path)  # verifies its checksum
    records = ManifestRecords(
        {
            key: state.checksum_cache.get_checksum(job.get_input_path("sources", key)) or ""
            for key in job.list_partitions("sources")
        }
    )
    current_checksums = dict(records.source_checksums)
    for spec in job.graph.get_upstream(*job.spec.dependencies):
        record = state.read_record(spec.name)
        if record is None or record.fingerprint != spec.fingerprint:
            raise PcaflowError(f"{spec.name} was completed by an earlier run with other settings. Run again.")
        inputs = {path: state.checksum_cache.resolve_signature(signature) for path, signature in record.inputs.items()}
        # A source that was replaced during the run would leave shards of two different files.
        for path in (path for path, checksum in inputs.items() if current_checksums.get(path) != checksum):
            raise PcaflowError(f"{job.resolve_path(path)} changed after {spec.name} had read it. Run again.")
        outputs = list(record.outputs)
        records.jobs[spec.name] = JobRecord(spec.rule, record.params, record.code, record.libraries, inputs, outputs)
        for path, output in record.outputs.items():
            records.artifacts[path] = Artifact(output.sha256, output.shape, spec.rule, spec.name)
            current_checksums[path] = output.sha256
        records.platform_signatures.add(record.platform_signature)
    return records
