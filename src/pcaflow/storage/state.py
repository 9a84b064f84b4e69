"""The workflow state in `results/.pcaflow/`. Deleting it only causes a rerun."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pcaflow.provenance.checksums import ChecksumCache
from pcaflow.provenance.files import read_json
from pcaflow.provenance.records import RecordError, validate_record

STATE_DIRECTORY = ".pcaflow"
# No analysis has a name that starts with an underscore.
INDEX_NAME = "_index"  # stands for the results directory itself
SOURCES_DIRECTORY, OUTDATED_MODELS_DIRECTORY, BACKUPS_DIRECTORY = "_sources", "_outdated", "_backups"


@dataclass(frozen=True)
class OutputRecord:
    sha256: str
    shape: list[int] | None


@dataclass(frozen=True)
class ChecksumRecord:
    """The params, code, inputs and outputs of a finished job."""

    fingerprint: str
    params: dict[str, Any]
    code: str
    libraries: dict[str, str]
    platform_signature: str
    inputs: dict[str, str]  # path or source key → SHA-256, or the file signature of a large source
    outputs: dict[str, OutputRecord]


@dataclass(frozen=True)
class AnalysisState:
    """The paths of one analysis. `name` may also be INDEX, or `_sources/KEY` for a fetched source."""

    results_directory: Path
    name: str

    @staticmethod
    def from_record_path(record_path: Path) -> AnalysisState:
        root = next(parent for parent in record_path.parents if parent.name == STATE_DIRECTORY)
        return AnalysisState(root.parent, record_path.parent.parent.relative_to(root).as_posix())

    @cached_property
    def output_directory(self) -> Path:
        return self.results_directory if self.name == INDEX_NAME else self.results_directory / self.name

    @cached_property
    def state_directory(self) -> Path:
        return self.results_directory / STATE_DIRECTORY / self.name

    @property
    def outdated_model_directory(self) -> Path:
        return self.results_directory / OUTDATED_MODELS_DIRECTORY / self.name

    @property
    def backup_directory(self) -> Path:
        return self.results_directory / BACKUPS_DIRECTORY / self.name

    @property
    def execution_plan_path(self) -> Path:
        return self.state_directory / "execution_plan.json"

    @property
    def question_directory(self) -> Path:
        return self.state_directory / "questions"

    @property
    def temporary_directory(self) -> Path:
        return self.state_directory / "temporary"

    @property
    def refusal_marker(self) -> Path:
        """Exists once a job of this run has rejected the table."""
        return self.state_directory / "refused"

    @cached_property
    def checksum_cache(self) -> ChecksumCache:
        return ChecksumCache(self.results_directory / STATE_DIRECTORY / "_digests")

    def get_fingerprint_path(self, job_name: str) -> Path:
        return self.state_directory / f"fingerprints/{job_name}.json"

    def get_optional_directory(self, rule_name: str) -> Path:
        return self.state_directory / f"optional/{rule_name}"

    def get_record_path(self, job_name: str) -> Path:
        return self.state_directory / f"records/{job_name}.json"

    def read_record(self, job_name: str) -> ChecksumRecord | None:
        """Return None if the record is missing or damaged."""
        try:
            return validate_record(ChecksumRecord, read_json(self.get_record_path(job_name)))
        except RecordError:
            return None

    def read_records(self) -> dict[str, ChecksumRecord | None]:
        return {
            path.stem: self.read_record(path.stem) for path in (self.state_directory / "records").glob("[!.]*.json")
        }
