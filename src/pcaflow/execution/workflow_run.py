"""One invocation of Snakemake, as the Snakefile sees it.

Of Snakemake's `workflow` object this reads `configfiles`, and the properties that the executor plugin interface
declares. It changes none.
"""

import gc
import os
import sys
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from snakemake_interface_executor_plugins.settings import DeploymentMethod, SharedFSUsage

from pcaflow.bundle import BUNDLED_CONFIG, CONDA_ENVIRONMENT, PACKAGE_DIRECTORY, ROOT, SNAKEFILE
from pcaflow.errors import ERROR_PREFIX, PcaflowError
from pcaflow.execution.cleanup import clean_up_after_jobs, describe_outdated_model
from pcaflow.execution.fingerprints import accept_fingerprint, update_fingerprint_file
from pcaflow.execution.job_graph import ExecutionPlan, JobSpec
from pcaflow.execution.launcher import POOL_VARIABLE
from pcaflow.execution.pool import start_pool
from pcaflow.execution.project import Project
from pcaflow.execution.rule_declarations import RuleDeclaration
from pcaflow.planning.ownership import lock_results, mark_reports_outdated
from pcaflow.provenance.checksums import MAX_UNCACHED_BYTES, compute_json_digest, compute_sha256, map_concurrently
from pcaflow.provenance.files import read_json
from pcaflow.provenance.records import validate_record
from pcaflow.settings.config import read_config
from pcaflow.storage.plan import Plan
from pcaflow.storage.state import INDEX_NAME, AnalysisState

# Digests of the results directories that a parent process is scheduling. A cluster job parses the Snakefile again.
ACTIVE_RUNS_VARIABLE = "PCAFLOW_ACTIVE_RUNS"


class WorkflowRun:
    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow = workflow
        self.results_directory = Path(str(config.get("results", "results")))
        self.is_module = Path(workflow.main_snakefile).resolve() not in (SNAKEFILE, ROOT / "Snakefile")
        self.uses_cache = "SNAKEMAKE_OUTPUT_CACHE" in os.environ
        self.uses_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
        self.rules: list[RuleDeclaration] = []
        self.project: Project | None = None  # None in a cluster job, and for an invalid config
        self.plans: dict[str, Plan] = {}
        self._config_file: Path | None = None
        self._config_error: Exception | None = None  # reported once it is known whether jobs would run
        self._stored_plans: dict[str, ExecutionPlan] = {}
        self._prepared_names: list[str] = []
        self._tracked_jobs: set[tuple[str, str]] = set()
        self._run_id = compute_json_digest(str(self.results_directory.resolve()))[:16]
        self._set_environment()
        try:
            self._plan_analyses(config)
        except (PcaflowError, OSError) as error:
            self._config_error = error

    def _set_environment(self) -> None:
        """The shell command is part of a shared cache's key, so installation paths go through the environment."""
        os.environ["PCAFLOW_PYTHON"] = "python" if self.uses_conda else sys.executable
        os.environ["PCAFLOW_LAUNCHER"] = str(PACKAGE_DIRECTORY / "execution" / "launcher.py")
        os.environ.setdefault(ACTIVE_RUNS_VARIABLE, "0")
        os.environ.pop(POOL_VARIABLE, None)  # that of an enclosing run

    def _plan_analyses(self, config: dict[str, Any]) -> None:
        storage = self._workflow.storage_settings
        if storage.default_storage_provider or SharedFSUsage.INPUT_OUTPUT not in storage.shared_fs_usage:
            raise PcaflowError("The jobs need a shared file system, so results cannot go through a storage provider.")
        config, self._config_file = _select_config(
            config, [Path(file).absolute() for file in self._workflow.configfiles]
        )
        if self._run_id in os.environ[ACTIVE_RUNS_VARIABLE]:
            stored = {str(name): read_json(self.get_state(name).execution_plan_path) for name in config["analyses"]}
            self._stored_plans = {name: validate_record(ExecutionPlan, plan) for name, plan in stored.items() if plan}
            self.plans = {name: execution_plan.plan for name, execution_plan in self._stored_plans.items()}
        else:
            self.project = Project(config, self._config_file, self.is_module)
            self.plans = self.project.plans

    def get_state(self, name: str) -> AnalysisState:
        return AnalysisState(self.results_directory, str(name))

    @property
    def executor(self) -> Any:
        """The executor's `CommonSettings`. None while parsing, and for a listing such as `--summary`."""
        plugin = self._workflow.executor_plugin
        return plugin and plugin.common_settings

    @property
    def runs_jobs(self) -> bool:
        return bool(self.executor and not self.executor.dryrun_exec and not self.executor.touch_exec)

    @cached_property
    def execution_plans(self) -> dict[str, ExecutionPlan]:
        """First evaluated by an input function, while Snakemake builds its DAG. A refusal ends the process."""
        if self._config_error:
            self._exit_with_error(self._config_error)
        if self.project is None:
            return self._stored_plans
        try:
            if self.executor and not self.executor.dryrun_exec:
                lock_results(self.results_directory)
            self.project.check_jobs(self.rules, compute_sha256(CONDA_ENVIRONMENT)[:16] if self.uses_conda else "")
        except (PcaflowError, OSError) as error:
            self._exit_with_error(error)
        os.environ[ACTIVE_RUNS_VARIABLE] += f",{self._run_id}"
        return self.project.execution_plans

    def get_execution_plan(self, name: str) -> ExecutionPlan:
        if name not in self.execution_plans and self.project:  # refused, and requested although not in `build`
            self._exit_with_error(PcaflowError(f"{name}: {self.project.errors[name]}"))
        return self.execution_plans[name]

    def _exit_with_error(self, error: Exception) -> NoReturn:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr, flush=True)
        if self.runs_jobs and self.project:
            self.project.mark_refused_reports_outdated()
        elif self.runs_jobs:
            mark_reports_outdated(self.results_directory, self._config_file)
        sys.exit(1)  # Snakemake would print any other exception of an input function with a traceback

    def track_job(self, name: str, job: JobSpec) -> bool:
        """Note that `job` is in Snakemake's DAG, update its fingerprint file, and return whether it is outdated."""
        if self.project is None:
            return False
        freshness = self.project.freshness[name]
        if (name, job.name) not in self._tracked_jobs:
            self._tracked_jobs.add((name, job.name))
            try:
                update_fingerprint_file(job, freshness, self.uses_cache)
                if self.runs_jobs:
                    self._prepare_job(self.project, name, job)
                elif self.executor and self.executor.touch_exec:
                    accept_fingerprint(job, freshness)
            except OSError as error:
                self._exit_with_error(error)
            if reason := freshness.reasons.get(job.name):
                print(f"Job {job.name} of {name} is outdated: {reason}.", file=sys.stderr)
        return job.name in freshness.reasons

    def _prepare_job(self, project: Project, name: str, job: JobSpec) -> None:
        is_outdated = job.name not in project.freshness[name].up_to_date
        if is_outdated:
            self._start_pool(project)
            project.prepare_job(name, job)
        if name not in self._prepared_names:
            self._prepared_names.append(name)
            project.prepare_run(name)

    def _start_pool(self, project: Project) -> None:
        """Start the pool unless the jobs run elsewhere, and preload the outdated jobs of the default target."""
        is_local = self.executor.local_exec and not self._workflow.deployment_settings.deployment_method
        if POOL_VARIABLE in os.environ or not is_local or (pool := start_pool()) is None:
            return
        os.environ[POOL_VARIABLE] = pool.socket_path
        for name in [*project.build_names, *([INDEX_NAME] if project.writes_index else [])]:
            graph = project.execution_plans[name].graph
            required_jobs = graph.get_upstream("manifest") if "manifest" in graph.jobs else graph.jobs.values()
            required_names = {job.name for job in required_jobs}
            pool.preload_scripts(job.script for job in project.get_outdated_jobs(name) if job.name in required_names)

    def handle_start(self) -> None:
        """The `onstart` handler: delete what is outdated, and hash large sources while the first jobs run."""
        if not (self.project and self.runs_jobs):
            return
        self._start_pool(self.project)
        for name in self._prepared_names:
            self.project.delete_outdated_results(name)
        plans = [self.plans[name] for name in self._prepared_names]
        paths = {
            Path(plan.paths[key]) for plan in plans for key, size in plan.sizes.items() if size > MAX_UNCACHED_BYTES
        }
        threading.Thread(
            target=map_concurrently, args=(self.get_state(INDEX_NAME).checksum_cache.get_checksum, paths), daemon=True
        ).start()

    def handle_error(self) -> None:
        """The `onerror` handler."""
        for state in map(self.get_state, self._prepared_names):
            with suppress(OSError):  # the job's error is the one to show
                if state.refusal_marker.exists():
                    clean_up_after_jobs(state, self.execution_plans[state.name])
            if message := describe_outdated_model(state):
                print(message, file=sys.stderr)
        self.handle_success()

    def handle_success(self) -> None:
        """The `onsuccess` handler. Pending timers, such as the rate limiter's, would delay the interpreter's exit."""
        gc.freeze()  # so would its final garbage collection
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()


def _select_config(config: dict[str, Any], config_files: list[Path]) -> tuple[dict[str, Any], Path | None]:
    """Return the config and its file. The bundled one applies only if there is no other, as Snakemake would merge."""
    if "analyses" not in config and not config_files:
        return read_config(BUNDLED_CONFIG) | config, BUNDLED_CONFIG
    if "base" in config:
        return config, None
    return config, next((file for file in reversed(config_files) if "analyses" in read_config(file)), None)
