"""Read the rules' inputs, outputs and params, and resolve them for one plan into a job graph."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcaflow.execution.job_graph import JobGraph, JobSpec, get_script_path
from pcaflow.provenance.code import compute_fingerprint
from pcaflow.provenance.files import convert_to_builtin
from pcaflow.settings.analysis import Settings
from pcaflow.settings.variants import Variant
from pcaflow.storage.plan import Plan, format_job_name
from pcaflow.storage.state import INDEX_NAME, SOURCES_DIRECTORY

ANALYSIS_PREFIX = "<analysis>/"
# Declared for Snakemake, and never shown to a script.
TRACKING_NAMES = ("fingerprint", "record", "cache_key")

# One path, or one for each shard or batch. A path without ANALYSIS_PREFIX is the key of a source file.
type InputPaths = str | Mapping[str, str] | None


@dataclass(frozen=True)
class JobContext:
    """The argument of a rule's input and params functions."""

    plan: Plan
    wildcard_name: str = ""
    wildcard_value: str = ""

    @property
    def variant(self) -> Variant:
        return self.plan.variants[self.wildcard_value]

    @property
    def settings(self) -> Settings:
        return self.variant.settings if self.wildcard_name == "variant" else self.plan.settings

    @property
    def shards(self) -> list[str]:
        """The shards that the job covers."""
        if self.wildcard_name == "shard":
            return self.plan.shard_groups.get(self.wildcard_value, [self.wildcard_value])
        return self.plan.batches[self.wildcard_value] if self.wildcard_name == "batch" else list(self.plan.shards)


@dataclass(frozen=True)
class RuleDeclaration:
    """A rule, with its path patterns relative to the directory of its `scope`."""

    name: str
    scope: str  # "analysis", SOURCES or INDEX
    wildcard_name: str  # distinguishes the jobs of one scope; "" if there is one job
    inputs: dict[str, str | Callable[[JobContext], InputPaths]]
    outputs: dict[str, str]
    optional_outputs: dict[str, str]
    params: dict[str, Any]


def read_declaration(
    name: str, rule: Any, results_directory: Path, optional_outputs: Mapping[str, dict[str, str]]
) -> RuleDeclaration:
    """Convert `rule`, which is Snakemake's `rules.NAME`.

    `optional_outputs` maps each directory of optional outputs to the names and patterns of its files. Such a
    directory, as an input or an output, stands for those files.
    """
    wildcard_names = set(re.findall(r"\{(\w+)", rule.output.record))
    scope = "analysis" if "analysis" in wildcard_names else SOURCES_DIRECTORY if "key" in wildcard_names else INDEX_NAME
    scope_directory = (
        results_directory
        / {"analysis": "{analysis}", SOURCES_DIRECTORY: f"{SOURCES_DIRECTORY}/{{key}}", INDEX_NAME: ""}[scope]
    )

    def split_patterns(declared: Any) -> tuple[dict[str, Any], dict[str, str]]:
        required: dict[str, Any] = {}
        optional: dict[str, str] = {}
        for key, value in declared.items():
            if key in TRACKING_NAMES:
                continue
            if callable(value):
                required[key] = value
            elif (pattern := _strip_constraints(value)) in optional_outputs:
                optional |= {key: path.removeprefix(ANALYSIS_PREFIX) for key, path in optional_outputs[pattern].items()}
            else:
                required[key] = Path(pattern).relative_to(scope_directory).as_posix()
        return required, optional

    (inputs, optional_inputs), outputs = split_patterns(rule.input), split_patterns(rule.output)
    params = {key: value for key, value in rule.params.items() if key not in TRACKING_NAMES}
    wildcard_name = "".join(wildcard_names - {"analysis", "key"})
    return RuleDeclaration(name, scope, wildcard_name, inputs | optional_inputs, *outputs, params)


def _strip_constraints(pattern: str) -> str:
    return re.sub(r"\{(\w+),[^{}]*\}", r"{\1}", pattern)


class GraphBuilder:
    def __init__(
        self, rules: Iterable[RuleDeclaration], plan: Plan, scope: str = "analysis", environment: str = ""
    ) -> None:
        """`environment` is the digest of the conda environment, which then replaces the host's library versions."""
        self.plan, self.environment, self.graph = plan, environment, JobGraph()
        self.rules = [rule for rule in rules if rule.scope == scope]
        self.producers = {
            path: (rule, value)
            for rule in self.rules
            for value in plan.get_wildcard_values(rule.wildcard_name)
            for path in _expand_outputs(rule, value).values()
        }

    def build_graph(self) -> JobGraph:
        """Add every missing job. A job for a shard or a batch exists only if another job depends on it."""
        for rule in self.rules:
            if rule.wildcard_name not in ("shard", "batch"):
                for value in self.plan.get_wildcard_values(rule.wildcard_name):
                    self.add_job(rule, value)
        return self.graph

    def add_job(self, rule: RuleDeclaration, wildcard_value: str = "") -> JobSpec:
        """Add the job after its dependencies, unless the graph has it."""
        name = format_job_name(rule.name, wildcard_value)
        if name in self.graph.jobs:
            return self.graph.jobs[name]
        context = JobContext(self.plan, rule.wildcard_name, wildcard_value)
        inputs = {
            key: expand_input(paths(context) if callable(paths) else paths, context)
            for key, paths in rule.inputs.items()
        }
        artifacts = [path for paths in inputs.values() for path in paths.values() if path not in self.plan.paths]
        producers = (self.producers.get(path) or self.producers[path.rpartition("/")[0]] for path in artifacts)
        dependencies = list(dict.fromkeys(self.add_job(*producer).name for producer in producers))
        params = {key: value(context) if callable(value) else value for key, value in rule.params.items()}
        script_fingerprint = compute_fingerprint(get_script_path(rule.name))
        self.graph.jobs[name] = JobSpec(
            rule=rule.name,
            wildcard_value=wildcard_value,
            params=convert_to_builtin(params),
            inputs=inputs,
            outputs=(outputs := _expand_outputs(rule, wildcard_value)),
            optional_outputs=[outputs[key] for key in rule.optional_outputs],
            dependencies=dependencies,
            code=script_fingerprint.code,
            libraries={"environment": self.environment} if self.environment else script_fingerprint.libraries,
        )
        return self.graph.jobs[name]


def expand_input(paths: InputPaths, context: JobContext) -> dict[str, str]:
    """Return the paths by wildcard value, relative to the analysis directory."""
    wildcard = f"{{{context.wildcard_name}}}"
    if isinstance(paths, str):
        paths = {context.wildcard_value if wildcard in paths else "": paths}
    return {
        value: path.removeprefix(ANALYSIS_PREFIX).replace(wildcard, context.wildcard_value)
        for value, path in (paths or {}).items()
    }


def _expand_outputs(rule: RuleDeclaration, wildcard_value: str) -> dict[str, str]:
    patterns = rule.outputs | rule.optional_outputs
    return {key: path.replace(f"{{{rule.wildcard_name}}}", wildcard_value) for key, path in patterns.items()}
