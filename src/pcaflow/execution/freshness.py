"""Decide by content which jobs are up to date. Nothing here changes a file.

A job is up to date when its record has today's fingerprint, its inputs and outputs have the recorded checksums, and
its dependencies are up to date. Modification times play no part.
"""

from collections.abc import Iterable
from pathlib import Path

from pcaflow.errors import format_list
from pcaflow.execution.job_graph import JobSpec
from pcaflow.storage.manifest import OUTDATED_REPORT, REPORT
from pcaflow.storage.state import AnalysisState, ChecksumRecord


class Freshness:
    """The result of `check_jobs`.

    A job that is in neither `up_to_date` nor `reasons` is outdated only because one of its dependencies is.
    """

    def __init__(self, state: AnalysisState, source_paths: dict[str, str]) -> None:
        self.state, self.source_paths = state, source_paths
        self.records = state.read_records()
        self.up_to_date: dict[str, ChecksumRecord] = {}
        self.reasons: dict[str, str] = {}  # job name → why it must run; "" if it has no record
        self.damaged_outputs: dict[str, list[str]] = {}  # job name → a description of each

    def check_jobs(self, jobs: Iterable[JobSpec]) -> Freshness:
        """`jobs` must be in topological order."""
        for job in jobs:
            record = self.records.get(job.name)
            if record is None or not self.state.output_directory.is_dir():
                self.reasons[job.name] = ""
            elif reason := (
                _describe_changed_spec(job, record)
                or self._describe_damaged_outputs(job, record)
                or self._describe_changed_inputs(job, record)
            ):
                self.reasons[job.name] = reason
            elif self._has_up_to_date_dependencies(job):
                self.up_to_date[job.name] = record
        return self

    def _has_up_to_date_dependencies(self, job: JobSpec) -> bool:
        return all(name in self.up_to_date for name in job.dependencies)

    def _describe_damaged_outputs(self, job: JobSpec, record: ChecksumRecord) -> str:
        directory = self.state.output_directory
        actual = {path: self.state.checksum_cache.get_checksum(directory / path) for path in record.outputs}
        damaged = [path for path, checksum in actual.items() if checksum != record.outputs[path].sha256]
        if damaged == [REPORT] and (directory / OUTDATED_REPORT).exists():
            return "a refused run marked the report as outdated"
        descriptions = [f"{directory / path} {'was altered' if actual[path] else 'is missing'}" for path in damaged]
        if descriptions:
            self.damaged_outputs[job.name] = descriptions
        return format_list(descriptions, 3)

    def _describe_changed_inputs(self, job: JobSpec, record: ChecksumRecord) -> str:
        if not self._has_up_to_date_dependencies(job):
            return ""
        outputs = {path: output for name in job.dependencies for path, output in self.up_to_date[name].outputs.items()}
        changed = [path for path in job.filter_inputs(outputs) if record.inputs.get(path) != outputs[path].sha256]
        for key in sorted(job.input_paths & self.source_paths.keys()):
            path = Path(self.source_paths[key])
            if not (
                self.state.checksum_cache.matches_signature(path, record.inputs[key])
                if key in record.inputs
                else not path.exists()
            ):
                changed.append(str(path))
        return f"the content of {format_list(changed, 3)} changed" if changed else ""


def _describe_changed_spec(job: JobSpec, record: ChecksumRecord) -> str:
    if job.fingerprint == record.fingerprint:
        return ""
    if params := [key for key, value in job.params.items() if record.params.get(key) != value]:
        return f"params changed ({format_list(params)})"
    if job.code != record.code:
        return f"{job.script} or a module that it imports changed"
    if libraries := [name for name, version in job.libraries.items() if record.libraries.get(name) != version]:
        return f"library versions changed ({format_list(libraries)})"
    return "its set of inputs or outputs changed"
