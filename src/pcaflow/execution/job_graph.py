"""The jobs of one analysis, each with the files and params that its rule declares."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.storage.plan import Plan, format_job_name


@dataclass(frozen=True)
class JobSpec:
    """One job. Paths are relative to the analysis directory; a source file is named by its key in `Plan.paths`."""

    rule: str
    wildcard_value: str  # the shard or batch, or "" for a rule with one job
    params: dict[str, Any]
    inputs: dict[str, dict[str, str]]  # input name → wildcard value → path
    outputs: dict[str, str]  # output name → path, optional outputs included
    optional_outputs: list[str]  # the paths that only some tables have
    dependencies: list[str]  # the names of the jobs that write its inputs
    code: str  # digest of the script and the pcaflow modules that it imports
    libraries: dict[str, str]  # distribution → version

    @property
    def name(self) -> str:
        return format_job_name(self.rule, self.wildcard_value)

    @property
    def script(self) -> str:
        return get_script_path(self.rule)

    @property
    def is_variant(self) -> bool:
        """Whether the job fits a variant of the analysis. See workflow/rules/sensitivity.smk."""
        return "status" in self.outputs

    @cached_property
    def fingerprint(self) -> str:
        """Digest of everything that determines the outputs, apart from the content of the inputs."""
        return compute_json_digest([self.rule, self.params, self.inputs, self.outputs, self.code, self.libraries])

    @cached_property
    def input_paths(self) -> set[str]:
        return {path for paths in self.inputs.values() for path in paths.values()}

    def filter_inputs(self, paths: Iterable[str]) -> list[str]:
        """Return those of `paths` that are inputs, or files in an input directory."""
        return [path for path in paths if path in self.input_paths or path.rpartition("/")[0] in self.input_paths]


@dataclass
class JobGraph:
    jobs: dict[str, JobSpec] = field(default_factory=dict)  # by name, in topological order

    def get_upstream(self, *names: str) -> list[JobSpec]:
        """Return the named jobs and their transitive dependencies, in topological order."""
        selected = set(names)
        for name, job in reversed(self.jobs.items()):
            if name in selected:
                selected.update(job.dependencies)
        return [job for name, job in self.jobs.items() if name in selected]

    def get_downstream(self, *names: str) -> list[JobSpec]:
        """Return the named jobs and their transitive dependents, in topological order."""
        selected = set(names)
        for name, job in self.jobs.items():
            if selected.intersection(job.dependencies):
                selected.add(name)
        return [job for name, job in self.jobs.items() if name in selected]

    def exclude_downstream(self, *names: str) -> JobGraph:
        """Return the graph without the named jobs and their transitive dependents."""
        excluded = {job.name for job in self.get_downstream(*names)}
        return JobGraph({name: job for name, job in self.jobs.items() if name not in excluded})


@dataclass
class ExecutionPlan:
    """What the scheduling process stores for the jobs, which may run on other machines."""

    plan: Plan
    graph: JobGraph
    written_checksums: dict[str, list[str]]  # path → the SHA-256 values that pcaflow has recorded for it
    is_module: bool  # Snakemake runs no `onstart` or `onerror` handler of a module, so its jobs clean up


def get_script_path(rule_name: str) -> str:
    return f"scripts/{rule_name.removesuffix('_for_variant')}.py"
