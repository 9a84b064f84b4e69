"""A serial, in-process replacement for `run_snakemake`, using the real planning, freshness checks, jobs and cleanup."""

import argparse
import logging
import os
from contextlib import chdir, contextmanager, redirect_stderr
from io import BytesIO, StringIO
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pyarrow as pa
from snakemake.settings.types import DeploymentSettings, StorageSettings

from pcaflow.bundle import SNAKEFILE
from pcaflow.cli.driver import RunResult, _OutputMonitor
from pcaflow.execution.rule_functions import load_rule_declarations
from pcaflow.execution.runner import run_job
from pcaflow.execution.workflow_run import WorkflowRun
from pcaflow.provenance.files import read_json
from pcaflow.storage.state import INDEX_NAME, SOURCES_DIRECTORY


def run_in_process(options, log_path, *, verbose, early_scripts):
    """Accept file targets, `archive` and the options that `pcaflow run` adds. Any other option needs Snakemake."""
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--keep-going", action="store_true")
    for option in ("--snakefile", "--directory", "--configfile", "--workflow-profile", "--cores"):
        parser.add_argument(option)
    arguments, outcome = parser.parse_args(options), RunResult()
    with chdir(arguments.directory), patch.dict(os.environ), redirect_stderr(StringIO()) as output:
        try:
            _run_workflow(arguments, outcome)
        except SystemExit:  # validation of the config or an analysis failed
            outcome.exit_code = 1
    log_path.write_text(output.getvalue())
    watcher = _OutputMonitor(BytesIO(), verbose, outcome)
    for line in output.getvalue().splitlines():
        watcher._handle_line(line)
    return outcome


def _run_workflow(arguments, outcome):
    executor_settings = SimpleNamespace(dryrun_exec=False, touch_exec=False, local_exec=False)  # so no pool starts
    workflow = SimpleNamespace(
        main_snakefile=SNAKEFILE,
        configfiles=[arguments.configfile],
        deployment_settings=DeploymentSettings(),
        storage_settings=StorageSettings(),
        executor_plugin=SimpleNamespace(common_settings=executor_settings),
    )
    run = WorkflowRun(workflow, read_json(Path(arguments.configfile)))
    run.rules = load_rule_declarations()
    required_jobs = _list_required_jobs(run, arguments.targets)
    for name, job in required_jobs:
        run.track_job(name, job)
    outdated_jobs = [(name, job) for name, job in required_jobs if job in run.project.get_outdated_jobs(name)]
    if not outdated_jobs:
        return
    outcome.is_up_to_date = False
    run.handle_start()
    failed_jobs = set()
    for name, job in outdated_jobs:
        is_blocked = any((name, dependency) in failed_jobs for dependency in job.dependencies)
        if is_blocked or _run_job(run.get_state(name), job):
            failed_jobs.add((name, job.name))
            if not arguments.keep_going:
                break
    if failed_jobs:
        outcome.exit_code = 1
        run.handle_error()


def _list_required_jobs(run, targets):
    """Return (plan name, job) pairs in topological order: the sources, the analyses, and the index."""
    plans, project = run.execution_plans, run.project
    builds_all = targets in ([], ["archive"])
    if builds_all:
        file_name = "ro-crate.zip" if targets else "manifest.json"
        targets = [run.get_state(name).output_directory / file_name for name in project.build_names]
    producers = {
        run.get_state(name).output_directory / path: (name, job.name)
        for name, plan in plans.items()
        for job in plan.graph.jobs.values()
        for path in job.outputs.values()
    }
    target_jobs = [producers[Path(target)] for target in targets]
    source_names = [
        f"{SOURCES_DIRECTORY}/{project.sources[name].key}" for name, _ in target_jobs if project.is_fetched(name)
    ]
    source_jobs = [(name, job) for name in source_names for job in plans[name].graph.jobs.values()]
    analysis_jobs = [(name, job) for name, target in target_jobs for job in plans[name].graph.get_upstream(target)]
    index_jobs = [
        (INDEX_NAME, job) for job in plans[INDEX_NAME].graph.jobs.values() if builds_all and project.writes_index
    ]
    return list({(name, job.name): (name, job) for name, job in source_jobs + analysis_jobs + index_jobs}.values())


def _run_job(state, job):
    log_directory = state.state_directory if state.name.startswith("_") else state.output_directory / "logs"
    log_directory.mkdir(parents=True, exist_ok=True)
    with _restore_process_settings():
        status = run_job(job.script, str(state.get_record_path(job.name)), str(log_directory / f"{job.name}.log"), "1")
    for path in job.outputs.values():
        if not status and (state.output_directory / path).is_dir():  # Snakemake marks each `directory()` output
            (state.output_directory / path / ".snakemake_timestamp").touch()
    return status


@contextmanager
def _restore_process_settings():
    """`run_job` configures logging and Arrow for a process of its own."""
    cpu_count = pa.cpu_count()
    with patch.object(logging.root, "handlers", []):
        try:
            yield
        finally:
            for handler in logging.root.handlers:
                handler.close()
            logging.captureWarnings(False)
            pa.set_cpu_count(cpu_count)
