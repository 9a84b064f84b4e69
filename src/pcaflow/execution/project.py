"""The job graphs of one config's analyses, and which of their jobs are up to date."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pcaflow.errors import PcaflowError, format_list, print_message
from pcaflow.execution.cleanup import (
    back_up_user_files,
    back_up_verified_model,
    delete_outdated_results,
    delete_path,
    read_written_checksums,
)
from pcaflow.execution.freshness import Freshness
from pcaflow.execution.job_graph import ExecutionPlan, JobGraph, JobSpec
from pcaflow.execution.rule_declarations import GraphBuilder, RuleDeclaration
from pcaflow.planning.analyses import Analyses
from pcaflow.planning.ownership import check_index
from pcaflow.provenance.files import write_json
from pcaflow.storage.manifest import REPORT
from pcaflow.storage.plan import Plan
from pcaflow.storage.state import INDEX_NAME, SOURCES_DIRECTORY

FINDINGS = "steps/findings.json"


class Project(Analyses):
    """The mappings are keyed like `plans`: by analysis, by `_sources/KEY` for a source to fetch, and by `_index`."""

    def __init__(self, config: Mapping[str, Any], config_file: Path | None, is_module: bool = False) -> None:
        super().__init__(config, config_file, is_module)
        self.is_module = is_module
        self.execution_plans: dict[str, ExecutionPlan] = {}
        self.freshness: dict[str, Freshness] = {}

    def check_jobs(self, rules: list[RuleDeclaration], environment: str = "") -> None:
        """Build every job graph and check its freshness, changing no result. Raise if an analysis is refused."""
        for name, plan in list(self.plans.items()):
            try:
                if name.startswith(SOURCES_DIRECTORY):
                    fetch_rules = [rule for rule in rules if rule.name == self.sources[name].rule]
                    self._check_graph(plan, GraphBuilder(fetch_rules, plan, SOURCES_DIRECTORY).build_graph())
                else:
                    self.check_ownership_and_checksum(name)
                    self._check_analysis(GraphBuilder(rules, plan, environment=environment))
            except PcaflowError as error:
                self.errors[name] = error
        if refused_names := [name for name in self.build_names if name in self.errors]:
            raise PcaflowError(f"{refused_names[0]}: {self.errors[refused_names[0]]}")
        self._check_index(rules)

    def _check_analysis(self, builder: GraphBuilder) -> None:
        """The manifest lists the required outputs and all others that are up to date, so it is resolved twice."""
        plan, graph = builder.plan, builder.build_graph()
        required_names = {job.name for job in graph.get_upstream("manifest")}
        builder.graph = graph.exclude_downstream("manifest")
        freshness = Freshness(self.get_state(plan.name), plan.paths).check_jobs(builder.graph.jobs.values())
        listed_names = required_names | freshness.up_to_date.keys()
        listed_jobs = (job for name, job in builder.graph.jobs.items() if name in listed_names)
        plan.artifacts = [path for job in listed_jobs for path in job.outputs.values()]
        graph = builder.build_graph()
        self._add_graph(plan, graph, freshness.check_jobs(graph.get_downstream("manifest")))

    def _check_index(self, rules: list[RuleDeclaration]) -> None:
        results = self.results_directory
        if self.writes_index:
            check_index(results)
        names = {path.parent.name for path in results.glob(f"*/{REPORT}") if (path.parent / FINDINGS).is_file()}
        names.update(self.build_names if self.config.report else [])
        paths = {name: str(results / name / FINDINGS) for name in sorted(names)}
        plan = self.plans[INDEX_NAME] = Plan(INDEX_NAME, self.plans[self.build_names[0]].settings, paths=paths)
        self._check_graph(plan, GraphBuilder(rules, plan, INDEX_NAME).build_graph())

    def _check_graph(self, plan: Plan, graph: JobGraph) -> None:
        self._add_graph(plan, graph, Freshness(self.get_state(plan.name), plan.paths).check_jobs(graph.jobs.values()))

    def _add_graph(self, plan: Plan, graph: JobGraph, freshness: Freshness) -> None:
        self.freshness[plan.name] = freshness
        self.execution_plans[plan.name] = ExecutionPlan(plan, graph, read_written_checksums(freshness), self.is_module)

    def get_outdated_jobs(self, name: str) -> list[JobSpec]:
        up_to_date = self.freshness[name].up_to_date
        return [job for job in self.execution_plans[name].graph.jobs.values() if job.name not in up_to_date]

    def prepare_run(self, name: str) -> None:
        """Store the execution plan of `name` and back up its model. The results directory must be locked."""
        state, freshness = self.get_state(name), self.freshness[name]
        for path in (state.question_directory, state.temporary_directory, state.refusal_marker):
            delete_path(path)
        delete_path(state.state_directory / "orders.json")  # version 0.2 could store a URL's password there
        write_json(state.execution_plan_path, self.execution_plans[name])
        if name in self.config.analyses:
            self.claim_directory(name)
            self.print_download_date(name)
            if "manifest" not in freshness.up_to_date:
                back_up_verified_model(state)
            if damaged := [text for descriptions in freshness.damaged_outputs.values() for text in descriptions]:
                print_message(f"{format_list(damaged, 5)}; rebuilding.")

    def prepare_job(self, name: str, job: JobSpec) -> None:
        """Back up the user files at the declared outputs of `job`, which Snakemake deletes before it runs."""
        if name != INDEX_NAME:  # an edited index is refused
            paths = [path for path in job.outputs.values() if path not in job.optional_outputs]
            back_up_user_files(self.get_state(name), paths, self.execution_plans[name].written_checksums)

    def delete_outdated_results(self, name: str) -> None:
        if name in self.config.analyses:
            delete_outdated_results(self.freshness[name], self.execution_plans[name].written_checksums)
