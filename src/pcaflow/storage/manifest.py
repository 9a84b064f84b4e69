"""The record of a finished analysis."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.files import read_json
from pcaflow.provenance.records import validate_record
from pcaflow.settings.analysis import StoredSettings
from pcaflow.storage.migrations import get_format_version, migrate_record
from pcaflow.storage.plan import Plan, Shard

MANIFEST, SCORES = "manifest.json", "scores.parquet"
REPORT, OUTDATED_REPORT = "report.html", "report.outdated.html"


@dataclass(frozen=True)
class SourceFile:
    name: str
    sha256: str


@dataclass(frozen=True)
class SourceRecord:
    location: Annotated[str | list[str], Field(alias="address")]
    is_glob: bool
    files: dict[str, SourceFile]  # the partitions of the table, by key
    # the metadata, and the model to align to
    auxiliary_inputs: Annotated[dict[str, SourceFile], Field(alias="companions")] = field(default_factory=dict)


@dataclass(frozen=True)
class JobRecord:
    rule: str
    settings: dict[str, Any]  # the rule's params
    code: str
    libraries: dict[str, str]
    inputs: dict[str, str]  # path or key → SHA-256
    outputs: list[str]


@dataclass(frozen=True)
class Artifact:
    sha256: str
    shape: list[int] | None
    rule: str
    job: str


@dataclass(frozen=True)
class RunRecord:
    finished_at: Annotated[str, Field(alias="finished")]
    host: str
    platform_signatures: Annotated[list[str], Field(alias="arithmetic")]
    source_paths: dict[str, str]  # relative to the output directory, by key


@dataclass(frozen=True)
class Manifest:
    format_version: int
    name: str
    source: SourceRecord
    settings: StoredSettings
    shards: dict[str, Shard]
    batches: dict[str, list[str]]
    versions: dict[str, str | None]
    code: str
    jobs: dict[str, JobRecord]
    artifacts: dict[str, Artifact]
    run: RunRecord
    # Since format 3.
    shard_groups: dict[str, list[str]] = field(default_factory=dict)
    runs_textbook_solver: bool = True

    def build_plan(self) -> Plan:
        """Return the plan that produced the results, without source paths."""
        plan = Plan(self.name, self.settings, self.shards, self.batches, self.shard_groups, is_glob=self.source.is_glob)
        plan.report, plan.runs_textbook_solver = REPORT in self.artifacts, self.runs_textbook_solver
        return plan


def is_contained_path(path: str) -> bool:
    return not PurePosixPath(path).is_absolute() and ".." not in PurePosixPath(path).parts


def load_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST
    if not path.is_file():
        raise PcaflowError(
            f"{directory} has no {MANIFEST}. Expected the directory of one finished analysis, such as results/NAME."
        )
    stored = read_json(path)
    manifest = validate_record(Manifest, migrate_record(stored, MANIFEST, get_format_version(stored, path), path), path)
    paths = [*manifest.artifacts, *manifest.shards, *manifest.batches]
    if not all(map(is_contained_path, paths)):
        raise PcaflowError(f"{MANIFEST} in {directory} lists a file outside its directory.")
    return manifest


def get_verified_path(directory: Path, manifest: Manifest, path: str) -> Path:
    """Return `directory / path` after verifying its SHA-256 against `manifest`."""
    file, artifact = directory / path, manifest.artifacts.get(path)
    if not (file.is_file() and artifact and compute_sha256(file) == artifact.sha256):
        raise PcaflowError(f"{file} is missing, or is not the file that the manifest records. Run the analysis again.")
    return file
