"""A results directory under audit, which may have been moved."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pcaflow.audit.rebuild_inputs import check_file_names
from pcaflow.errors import PcaflowError
from pcaflow.execution.job_graph import JobGraph, JobSpec
from pcaflow.execution.rule_declarations import GraphBuilder
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.storage.artifact_shapes import read_shape
from pcaflow.storage.files import InputFiles, PathsByName
from pcaflow.storage.manifest import MANIFEST, OUTDATED_REPORT, REPORT, Artifact, Manifest, SourceFile, load_manifest

REPORT_RULE = "write_report"
EXPORT_RULES = ("write_cleaned_table", "write_scaled_table")
FORMAT_2_PATHS = {
    "steps/scores/{}.parquet": "steps/surveyed_scores/{}.parquet",
    "steps/scores/{}.moments.npy": "steps/surveyed_scores/{}.moments.npy",
    "steps/draw/{}.npy": "steps/survey/{}.sample.npy",
    "steps/draw/{}.parquet": "steps/survey/{}.sample.parquet",
    "steps/draw/{}.extremes.npy": "steps/survey/{}.extremes.npy",
}


class BadArtifactError(PcaflowError):
    def __init__(self, artifact: str, problem: str) -> None:
        super().__init__(artifact, problem)  # required for unpickling from a worker
        self.artifact, self.problem = artifact, problem

    def __str__(self) -> str:
        return f"Audit failed at {self.artifact}: {self.problem}."


def require_results(path: Path, manifest: Manifest) -> None:
    if not manifest.source.files:
        raise PcaflowError(
            f"{path} holds a saved model, with no source to check it by. From Python, pcaflow.run(frame, directory)"
            " writes complete results."
        )


def _check_partitions(manifest: Manifest) -> None:
    """Replayed jobs build their input and output paths from these names, so none may leave the directory."""
    groups = [*manifest.batches.values(), *manifest.shard_groups.values()]
    if not (
        all(re.fullmatch(r"[\w.-]+", name) for name in (*manifest.shards, *manifest.batches, *manifest.shard_groups))
        and all(shard.source_key in manifest.source.files for shard in manifest.shards.values())
        and all(name in manifest.shards for group in groups for name in group)
    ):
        raise BadArtifactError(MANIFEST, "it has an invalid name of a shard, a batch or a source")


class StoredResults:
    def __init__(
        self, path: Path, source: Path | None, auxiliary_paths: Sequence[Path] = (), is_trusted: bool = True
    ) -> None:
        """Inputs are searched at their recorded paths only if `is_trusted`, as those can point anywhere."""
        self.path, self.manifest = path.absolute(), load_manifest(path)
        self._auxiliary_paths, self._is_trusted = auxiliary_paths, is_trusted
        if not is_trusted:
            check_file_names(self.manifest)
        self.sources = self.manifest.source.files | self.manifest.source.auxiliary_inputs
        require_results(path, self.manifest)
        _check_partitions(self.manifest)
        self.plan = self.manifest.build_plan()
        self.source_errors: dict[str, str] = {}  # source key to the reason that it is unusable
        for key, file in self.sources.items():
            self._locate_source(key, file, source)
        if source and (invalid_keys := [key for key in self.source_errors if key in self.manifest.source.files]):
            raise PcaflowError(self.source_errors[invalid_keys[0]].removesuffix("; name it with --source."))

    def _locate_source(self, key: str, file: SourceFile, source: Path | None) -> None:
        """Find `file` by its SHA-256. An auxiliary input is also searched next to `source`."""
        recorded_path = self.path / self.manifest.run.source_paths.get(key, file.name)
        candidates = [recorded_path] if self._is_trusted else []
        if source and key in self.manifest.source.files:
            candidates = [source / file.name if source.is_dir() else source]
        elif source:
            candidates.insert(0, (source if source.is_dir() else source.parent) / file.name)
        if key not in self.manifest.source.files:
            candidates += self._auxiliary_paths
        option = "--source" if key in self.manifest.source.files else "--input"
        if not candidates:
            self.plan.paths[key] = str(self.path / file.name)
            self.source_errors[key] = f"The source {file.name} is not in the archive; name it with {option}."
            return
        candidates = [Path(os.path.normpath(candidate.absolute())) for candidate in candidates]
        existing_paths = [candidate for candidate in candidates if candidate.is_file()]
        matching_path = next(
            (candidate for candidate in existing_paths if compute_sha256(candidate) == file.sha256), None
        )
        self.plan.paths[key] = str(matching_path or candidates[0])
        if not existing_paths:
            self.source_errors[key] = f"The source {file.name} is not at {candidates[0]}; name it with {option}."
        elif not matching_path:
            self.source_errors[key] = f"{existing_paths[0]} is not the source that was analysed: its SHA-256 differs."

    def get_artifact_path(self, artifact: str) -> Path:
        """Return the path of `artifact`. A failed run renames the report, but it still matches the manifest."""
        path, outdated_path = self.path / artifact, self.path / OUTDATED_REPORT
        return outdated_path if artifact == REPORT and not path.exists() and outdated_path.exists() else path

    @property
    def release(self) -> tuple[int, ...]:
        """The format, then the version of pcaflow that the manifest claims."""
        numbers = re.findall(r"\d+", self.manifest.versions.get("pcaflow") or "")
        return (self.manifest.format_version, *map(int, numbers[:3]))

    @cached_property
    def graph(self) -> JobGraph:
        """The jobs that the current rules declare up to the manifest. Recorded jobs do not affect it."""
        from pcaflow.execution.rule_functions import load_rule_declarations  # Snakemake takes a second to import

        graph = GraphBuilder(load_rule_declarations(), self.plan).build_graph().exclude_downstream("manifest")
        if report_job := graph.jobs.get(REPORT_RULE):
            graph.jobs[REPORT_RULE] = self._restore_cited_versions(report_job)
        if renamed_paths := self._find_format_2_paths():
            return JobGraph({name: _rename_paths(job, renamed_paths) for name, job in graph.jobs.items()})
        return graph

    def _restore_cited_versions(self, job: JobSpec) -> JobSpec:
        """The methods paragraph states the versions that ran, which may not be those of the audit."""
        job_record = self.manifest.jobs.get(job.name)
        versions = job_record and job_record.settings.get("versions")
        return replace(job, params=job.params | {"versions": versions}) if versions else job

    def _find_format_2_paths(self) -> dict[str, str]:
        """Map current paths to those at which format 2 stored the same files, if its report's pass wrote them."""
        candidates = {
            current.format(batch): stored.format(batch)
            for batch in self.manifest.batches
            for current, stored in FORMAT_2_PATHS.items()
        }
        return {current: stored for current, stored in candidates.items() if stored in self.manifest.artifacts}

    def add_unlisted_exports(self) -> None:
        """Tables that were requested after the manifest was written are replayed like its artifacts."""
        for job in (job for job in self.graph.jobs.values() if job.rule in EXPORT_RULES):
            for path in job.outputs.values():
                if path not in self.manifest.artifacts and (file := self.path / path).is_file():
                    self.manifest.artifacts[path] = Artifact(compute_sha256(file), read_shape(file), job.rule, job.name)

    def create_files(self, directory: Path) -> InputFiles:
        """Return the files by their names in the rules, with `directory` as the results directory."""
        paths_by_name: PathsByName = {}
        for job in (job for job in self.graph.jobs.values() if not job.is_variant):
            for name, paths in job.inputs.items():
                paths_by_name.setdefault(name, {}).update(paths)
            for name, path in job.outputs.items():
                if job.wildcard_value not in self.plan.shard_groups:  # the inputs name each file of a group
                    paths_by_name.setdefault(name, {})[job.wildcard_value] = path
        global_params = [
            job.params for job in self.graph.jobs.values() if not job.wildcard_value and "layout" in job.params
        ]
        files = InputFiles(directory, paths_by_name, self.plan.paths, global_params[0])
        files.format_version = self.manifest.format_version
        return files


def _rename_paths(job: JobSpec, renamed_paths: dict[str, str]) -> JobSpec:
    def rename_values(paths: dict[str, str]) -> dict[str, str]:
        return {key: renamed_paths.get(path, path) for key, path in paths.items()}

    inputs = {name: rename_values(paths) for name, paths in job.inputs.items()}
    return replace(job, inputs=inputs, outputs=rename_values(job.outputs))
