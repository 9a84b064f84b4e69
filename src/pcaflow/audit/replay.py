"""Rerun a job with the current code on its stored inputs, and compare its outputs with the stored ones."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pcaflow.audit.file_comparison import DifferenceType, compare_files
from pcaflow.audit.inference_changes import InferenceChanges
from pcaflow.audit.revisions import Effect, find_revisions
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import PcaflowError, format_list
from pcaflow.execution.job import Job
from pcaflow.execution.job_graph import JobSpec
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.platform_signature import get_platform_signature
from pcaflow.provenance.records import RecordError


@dataclass
class AuditResult:
    """The audit status of artifacts, by path."""

    identical: set[str] = field(default_factory=set)
    close: set[str] = field(default_factory=set)  # equal within the tolerance
    verified: set[str] = field(default_factory=set)  # completely checked by invariants
    unconfirmed_reasons: dict[str, str] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)  # copy to original, whose status it inherits
    extended: set[str] = field(default_factory=set)  # close, and the recomputed file has additional fields

    def merge_result(self, other: AuditResult) -> None:
        self.identical |= other.identical
        self.close |= other.close
        self.verified |= other.verified
        self.unconfirmed_reasons |= other.unconfirmed_reasons
        self.copies |= other.copies
        self.extended |= other.extended


class InputUnavailableError(Exception):
    """A job requires a file that is unavailable to the audit."""


@contextmanager
def _delete_files_on_exit(temporary_directory: Path) -> Iterator[Path]:
    """Delete the files in `temporary_directory` on exit. Subdirectories stay, as removing them is slow."""
    try:
        yield temporary_directory
    finally:
        for directory, _, names in os.walk(temporary_directory):
            for name in names:
                Path(directory, name).unlink()


class StagingArea:
    """Symlinks to the stored files, plus recomputed files that the current steps require and the results lack."""

    def __init__(self, stored: StoredResults, directory: Path) -> None:
        self.stored, self.directory = stored, directory
        self.revisions = find_revisions(stored)
        self.unavailable_reasons = dict.fromkeys(stored.source_errors, "it requires a source that is unavailable")
        self.retired_reasons: dict[str, str] = {}
        for path in stored.manifest.artifacts:
            reasons = {revision.effect: revision.reason for revision in self.revisions if revision.covers_file(path)}
            if Effect.RETIRED in reasons:
                self.retired_reasons[path] = reasons[Effect.RETIRED]
            elif Effect.UNREADABLE not in reasons:
                self._prepare_path(path).symlink_to(stored.get_artifact_path(path))

    def _prepare_path(self, path: str) -> Path:
        (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
        return self.directory / path

    def list_artifacts(self, job: JobSpec) -> list[str]:
        """Return the manifest's artifacts that `job` declares, directly or within an output directory."""
        artifacts = self.stored.manifest.artifacts
        file_paths = [path for path in job.outputs.values() if path in artifacts]
        directory_prefixes = tuple(f"{path}/" for path in job.outputs.values() if (self.stored.path / path).is_dir())
        partition_paths = (
            [path for path in artifacts if path.startswith(directory_prefixes)] if directory_prefixes else []
        )
        return [path for path in file_paths + partition_paths if path not in self.retired_reasons]

    def has_same_code(self, job: JobSpec) -> bool:
        job_record = self.stored.manifest.jobs.get(job.name)
        return job_record is not None and job_record.code == job.code

    def is_exact(self, job: JobSpec) -> bool:
        """Return whether `job` must reproduce its outputs byte for byte."""
        manifest = self.stored.manifest
        is_same_platform = manifest.run.platform_signatures == [get_platform_signature()]
        return is_same_platform and self.has_same_code(job) and manifest.jobs[job.name].libraries == job.libraries

    def replay_job(self, job: JobSpec) -> AuditResult:
        """Rerun `job` and classify its outputs. Raise BadArtifactError if one conflicts with the stored file."""
        listed_paths = self.list_artifacts(job)
        with _delete_files_on_exit(self.directory.parent / f"scratch-{os.getpid()}") as temporary_directory:
            try:
                completed_job = self._run_job(job, temporary_directory)
            except InputUnavailableError as error:
                if not self.has_same_code(job):
                    staged = (path for path in job.outputs.values() if not (self.directory / path).exists())
                    self.unavailable_reasons |= dict.fromkeys(staged, str(error))
                return AuditResult(unconfirmed_reasons=dict.fromkeys(listed_paths, str(error)))
            written, result = completed_job.written_paths, AuditResult(copies=completed_job.published_paths)
            for path in sorted(written.symmetric_difference(listed_paths)) if self.has_same_code(job) else []:
                verb = "writes" if path in written else "does not write"
                raise BadArtifactError(path, f"{job.rule} {verb} it, against the manifest")
            changes = InferenceChanges(self.stored, completed_job)
            for path in (path for path in listed_paths if (temporary_directory / path).exists()):
                result.merge_result(self._compare_artifact(job, path, temporary_directory / path, changes))
            if not self.has_same_code(job):
                self._stage_recomputed_files(job, temporary_directory, result.extended)
        return result

    def _stage_recomputed_files(self, job: JobSpec, temporary_directory: Path, extended: set[str]) -> None:
        """Stage the outputs of `job` that are missing or in `extended`, for later steps to read."""
        missing_paths = {path for path in job.outputs.values() if not (self.directory / path).exists()}
        for path in (path for path in missing_paths | extended if (temporary_directory / path).exists()):
            self._prepare_path(path).unlink(missing_ok=True)
            (temporary_directory / path).replace(self.directory / path)

    def _run_job(self, job: JobSpec, temporary_directory: Path) -> Job:
        def require_available(path: str) -> None:
            if path in self.unavailable_reasons:
                raise InputUnavailableError(self.unavailable_reasons[path])

        # A job may not need a declared source, but would treat an unavailable file as an absent optional input.
        for path in sorted(job.input_paths - self.stored.sources.keys()):
            require_available(path)
        running_job = Job(
            self.directory, job, self.stored.graph, self.stored.plan.paths, temporary_directory, require_available
        )
        running_job.format_version = self.stored.manifest.format_version
        try:
            running_job.run()
        except PcaflowError as error:
            lacks_library = isinstance(error.__cause__, ImportError)
            if (self.has_same_code(job) and not lacks_library) or isinstance(error, RecordError):
                raise
            raise InputUnavailableError(f"the current {job.rule} fails: {str(error).splitlines()[0]}") from error
        except KeyError as error:
            if self.has_same_code(job) or not self.stored.source_errors:
                raise
            raise InputUnavailableError(
                "it requires a newer field of a file, which only the source could supply"
            ) from error
        return running_job

    def _compare_artifact(
        self, job: JobSpec, path: str, recomputed_path: Path, changes: InferenceChanges
    ) -> AuditResult:
        if recomputed_path.is_file() and compute_sha256(recomputed_path) == self.stored.manifest.artifacts[path].sha256:
            return AuditResult(identical={path})
        problem = f"running {job.rule} again on its stored inputs gives different output"
        if self.is_exact(job):
            raise BadArtifactError(path, problem)
        fields_by_reason: dict[str, list[str]] = {}
        extended = set()
        for difference in compare_files(self.stored.get_artifact_path(path), recomputed_path):
            revisions = [revision for revision in self.revisions if revision.covers_field(path, difference.field)]
            revisions = [revision for revision in revisions if revision.has_evidence(changes)]
            if any(revision.effect is Effect.EQUIVALENT for revision in revisions):
                return AuditResult(close={path})
            if difference.difference_type is DifferenceType.ADDED and revisions:
                extended.add(path)
                continue
            reason = next((revision.reason for revision in revisions if revision.effect is not Effect.ADDED), None)
            if reason is None and difference.difference_type is DifferenceType.CONFLICT:
                raise BadArtifactError(path, f"{problem}: {difference.field or 'it'} {difference.description}")
            fields_by_reason.setdefault(reason or f"it {difference.description}", []).append(difference.field)
        reasons = [
            f"{description} ({format_list(fields, 4)})" if all(fields) else description
            for description, fields in fields_by_reason.items()
        ]
        return (
            AuditResult(unconfirmed_reasons={path: "; ".join(reasons)})
            if reasons
            else AuditResult(close={path}, extended=extended)
        )
