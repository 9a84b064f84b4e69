"""The functions that the rules in workflow/rules/ call.

An input or params function is written for a `JobContext`. Snakemake calls it with wildcards, and the graph builder
with a context, so the rules are the only declaration of what a job reads and writes.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import chdir, redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any

from snakemake.io import ancient, directory

from pcaflow.bundle import SNAKEFILE
from pcaflow.execution.job_graph import JobSpec
from pcaflow.execution.rule_declarations import (
    InputPaths,
    JobContext,
    RuleDeclaration,
    expand_input,
    read_declaration,
)
from pcaflow.execution.workflow_run import WorkflowRun
from pcaflow.planning.resources import ResourceRequest, estimate_job_resources
from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.provenance.code import compute_fingerprint
from pcaflow.provenance.files import convert_to_builtin
from pcaflow.storage.manifest import MANIFEST
from pcaflow.storage.plan import Plan, format_job_name
from pcaflow.storage.state import INDEX_NAME, SOURCES_DIRECTORY

# Snakemake spends a millisecond on each input, so the records of their jobs stand for a longer list.
MAX_LISTED_INPUTS = 20
# Snakemake stores a job's params with each of its outputs, so a longer value is shown as its digest.
MAX_PARAM_LENGTH = 500
JOB_WILDCARDS = ("shard", "batch", "rotation", "variant", "file")
_parsed_declarations: list[RuleDeclaration] = []  # the same for every config


class RuleFunctions:
    def __init__(self, run: WorkflowRun) -> None:
        self.run = run
        self._tracked_rules: list[str] = []
        self._optional_outputs: dict[str, dict[str, str]] = {}  # by directory pattern

    def register_rules(self, rules: Any) -> None:
        """Read the declarations from Snakemake's `rules`. The Snakefile calls this after the last rule."""
        self.run.rules = _parsed_declarations[:] = [
            read_declaration(name, getattr(rules, name), self.run.results_directory, self._optional_outputs)
            for name in self._tracked_rules
        ]

    def _get_context(self, wildcards: Any) -> JobContext:
        name = wildcards.get("analysis") or (
            f"{SOURCES_DIRECTORY}/{wildcards.key}" if wildcards.get("key") else INDEX_NAME
        )
        wildcard_name = next((key for key in JOB_WILDCARDS if wildcards.get(key)), "")
        return JobContext(self.run.get_execution_plan(name).plan, wildcard_name, wildcards.get(wildcard_name, ""))

    def _get_job(self, rule_name: str, context: JobContext) -> JobSpec:
        return self.run.get_execution_plan(context.plan.name).graph.jobs[
            format_job_name(rule_name, context.wildcard_value)
        ]

    # Inputs

    def track_changes(self, rule_name: str) -> Callable[[Any], list[Any]]:
        """Return the input function that makes Snakemake rerun the rule by content.

        It gives the job's fingerprint file and the records of its dependencies. The data inputs are `ancient`.
        """
        self._tracked_rules.append(rule_name)

        def list_tracking_files(wildcards: Any) -> list[Any]:
            context = self._get_context(wildcards)
            job, state = self._get_job(rule_name, context), self.run.get_state(context.plan.name)
            is_outdated, path = self.run.track_job(state.name, job), str(state.get_fingerprint_path(job.name))
            jobs = self.run.get_execution_plan(state.name).graph.jobs
            indirect = {name for dependency in job.dependencies for name in jobs[dependency].dependencies}
            records = [str(state.get_record_path(name)) for name in job.dependencies if name not in indirect]
            if state.name == INDEX_NAME:
                records = self.list_built_files(MANIFEST)(wildcards)
            return [path if is_outdated else ancient(path), *records]

        return list_tracking_files

    def define_input(self, get_paths: Callable[[JobContext], InputPaths]) -> Callable[[Any], Any]:
        """Turn a function of a `JobContext` into an input function."""

        def list_files(wildcards: Any) -> Any:
            if isinstance(wildcards, JobContext):
                return get_paths(wildcards) or {}
            context = self._get_context(wildcards)
            plan, paths = context.plan, expand_input(get_paths(context), context).values()
            if plan.name == INDEX_NAME:
                return []
            sources = [file for path in paths if path in plan.paths for file in self._list_source(plan.paths[path])]
            artifacts = self._list_artifacts(plan, [path for path in paths if path not in plan.paths])
            has_few_sources = len(plan.paths) <= MAX_LISTED_INPUTS
            return [*(sources if has_few_sources else []), *(artifacts if len(artifacts) <= MAX_LISTED_INPUTS else [])]

        return list_files

    def _list_artifacts(self, plan: Plan, paths: list[str]) -> list[Any]:
        """Snakemake knows a shard group's files by their directory, and optional outputs not at all."""
        optional_paths = self._list_optional_paths(plan.name)
        declared = (os.path.dirname(path) if Path(path).parent.suffix else path for path in paths)  # noqa: PTH120
        output_directory = self.run.get_state(plan.name).output_directory
        return [ancient(str(output_directory / path)) for path in dict.fromkeys(declared) if path not in optional_paths]

    def _list_optional_paths(self, name: str) -> set[str]:
        return {path for job in self.run.get_execution_plan(name).graph.jobs.values() for path in job.optional_outputs}

    def _list_source(self, source_path: str) -> list[Any]:
        """Content decides whether a source has changed, unless a rule may rewrite it during the run."""
        absolute = Path(source_path).absolute()
        is_result = absolute.is_relative_to(results := self.run.results_directory.absolute())
        path = self.run.results_directory / absolute.relative_to(results) if is_result else absolute
        if not is_result and absolute.is_relative_to(Path.cwd()):
            path = absolute.relative_to(Path.cwd())
        if set(str(path)) & set("{}<>"):  # Snakemake would read them as wildcards or path variables
            return []
        owner = absolute.relative_to(results).parts[0] if is_result else None
        if owner == SOURCES_DIRECTORY:
            # Snakemake checks no job downstream of one that must run, and an `ancient` input would not trigger it.
            is_fetched = absolute.parent.relative_to(results).as_posix() in self.run.plans
            return [str(path) if is_fetched else ancient(str(path))]
        if owner in self.run.plans or self.run.is_module:
            return [str(path)]
        return [] if self.run.uses_cache else [ancient(str(path))]  # the cache would hash it again for each job

    def list_built_files(self, path: str) -> Callable[[Any], list[str]]:
        """Return an input function for `path` in each analysis that the config builds."""
        return lambda _: [str(self.run.get_state(name).output_directory / path) for name in self._get_built_names()]

    def _get_built_names(self) -> list[str]:
        return self.run.project.build_names if self.run.execution_plans and self.run.project else []

    def list_index(self, _: Any) -> list[str]:
        writes_index = self._get_built_names() and self.run.project and self.run.project.writes_index
        return [str(self.run.results_directory / "index.html")] if writes_index else []

    # Outputs

    def declare_optional_outputs(self, rule_name: str, **patterns: str) -> Any:
        """Return the `directory` output that holds the files which only some tables have.

        The job also links each file that it writes to its pattern. A rule that takes the directory as an input
        reads the files by their names in `patterns`.
        """
        pattern = str(self.run.get_state("{analysis}").get_optional_directory(rule_name))
        self._optional_outputs[pattern] = patterns
        return directory(f"<state>/optional/{rule_name}")

    def get_optional_paths(self) -> dict[str, str]:
        """Return the directory pattern of each optional output, by its path in the analysis directory."""
        return {
            path.removeprefix("<analysis>/"): pattern
            for pattern, paths in self._optional_outputs.items()
            for path in paths.values()
        }

    def list_optional_outputs(self, _: Any) -> list[str]:
        """Show the recorded optional outputs to a listing such as `--summary` or `--delete-all-output`."""
        if self.run.executor or not self.run.project:
            return []
        states = map(self.run.get_state, self._get_built_names())
        return [
            str(state.output_directory / path)
            for state in states
            for record in filter(None, state.read_records().values())
            for path in record.outputs.keys() & self._list_optional_paths(state.name)
        ]

    # Params and resources

    def define_param(self, get_value: Callable[[JobContext], Any]) -> Callable[[Any], Any]:
        """Turn a function of a `JobContext` into a params function."""

        def get_param(wildcards: Any) -> Any:
            if isinstance(wildcards, JobContext):
                return get_value(wildcards)
            value = convert_to_builtin(get_value(self._get_context(wildcards)))
            return value if len(str(value)) < MAX_PARAM_LENGTH else compute_json_digest(value)

        return get_param

    def compute_cache_key(self, rule_name: str) -> Callable[..., str]:
        """Return the params function that ties a shared cache entry to the upstream jobs and the sources' content."""

        # A function of `input` is evaluated after any download, and is no rerun trigger.
        def get_cache_key(wildcards: Any, input: Any) -> str:
            if not self.run.uses_cache:
                return ""
            context = self._get_context(wildcards)
            graph, paths = self.run.get_execution_plan(context.plan.name).graph, context.plan.paths
            jobs = graph.get_upstream(self._get_job(rule_name, context).name)
            source_keys = sorted({key for job in jobs for key in job.input_paths if key in paths})
            checksums = [
                self.run.get_state(INDEX_NAME).checksum_cache.get_checksum(Path(paths[key])) for key in source_keys
            ]
            return compute_json_digest([[job.fingerprint for job in jobs], checksums])

        return get_cache_key

    def _estimate_request(self, wildcards: Any, reads_rows: bool, attempt: int) -> ResourceRequest:
        context = self._get_context(wildcards)
        return estimate_job_resources(context.plan, context.shards, reads_rows, attempt)

    def estimate_threads(self, wildcards: Any) -> int:
        return self._estimate_request(wildcards, True, 1).threads

    def estimate_resources(self, reads_rows: bool = False) -> dict[str, Callable[..., int]]:
        """`reads_rows`: the job makes a pass over the rows, so its run time grows with their number."""
        return {
            "mem_mb": lambda wildcards, attempt: self._estimate_request(wildcards, reads_rows, attempt).mem_mb,
            "runtime": lambda wildcards, attempt: self._estimate_request(wildcards, reads_rows, attempt).runtime,
        }

    # Wildcard constraints

    def get_path_variables(self, condition: Callable[[Plan], bool] = lambda _: True) -> dict[str, str]:
        """Return <analysis> and <state>, with their wildcard constrained to the analyses that meet `condition`."""
        names = [name for name, plan in self.run.plans.items() if not name.startswith("_") and condition(plan)]
        # Without plans any name matches, so that a request for a file reports the config's error.
        pattern = join_alternatives(names) if self.run.plans else r"[^_./][^/]*"
        state = self.run.get_state(f"{{analysis,{pattern}}}")
        return {"analysis": str(state.output_directory), "state": str(state.state_directory)}

    def match_sources(self, rule_name: str) -> str:
        """Match the sources that `rule_name` must fetch. No other matches, so no flag can discard a download."""
        sources = self.run.project.sources if self.run.project else {}
        names = [
            name for name, source in sources.items() if name.startswith(SOURCES_DIRECTORY) and source.rule == rule_name
        ]
        return join_alternatives(sources[name].key for name in names)


def join_alternatives(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, names)) or "(?!)"


def run_script(script: str) -> str:
    """Return the shell command that runs `script`. Its code digest makes `--list-changes code` cover the imports."""
    launcher = '"$PCAFLOW_PYTHON" -S -P "$PCAFLOW_LAUNCHER"'
    return f"{launcher} {script} {{output.record:q}} {{log:q}} {{threads}} # {compute_fingerprint(script).code[:12]}"


@cache
def load_rule_declarations() -> list[RuleDeclaration]:
    """Parse the Snakefile outside a run, as the audit must, and return its rules."""
    from snakemake.api import SnakemakeApi
    from snakemake.settings.types import ConfigSettings, OutputSettings, ResourceSettings

    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        chdir(temporary_directory),
        redirect_stdout(StringIO()),
        SnakemakeApi(OutputSettings(enable_file_logging=False)) as api,
    ):
        api.workflow(ResourceSettings(), ConfigSettings(config={"analyses": {}}), snakefile=SNAKEFILE).list_rules()
    return list(_parsed_declarations)
