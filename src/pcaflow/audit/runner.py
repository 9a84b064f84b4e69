"""Run the audit: hashes first, then each job in dependency order, so that the first invalid artifact is reported."""

import multiprocessing
import signal
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pcaflow.audit import format_1
from pcaflow.audit.hashes import check_hashes, check_settings, check_unlisted_files
from pcaflow.audit.invariants import INVARIANT_CHECKS, StagedFiles
from pcaflow.audit.replay import AuditResult, InputUnavailableError, StagingArea
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import PcaflowError
from pcaflow.execution.job_graph import JobSpec
from pcaflow.execution.processes import exit_when_closed
from pcaflow.storage.manifest import MANIFEST, REPORT

_worker_stages: list[StagingArea] = []  # set once per worker, so that a large manifest is not pickled per task


@dataclass(frozen=True)
class Task:
    job_name: str
    output_name: str | None = None  # the output whose invariants to check, or None to replay the job


@dataclass(frozen=True)
class Coverage:
    """A partition of the artifact paths by audit status."""

    identical: set[str]
    close: set[str]
    verified: set[str]
    unconfirmed: dict[str, str]  # with the reason


def run_audit(stored: StoredResults, worker_count: int = 1) -> Coverage:
    """Audit `stored` in `worker_count` processes. Raise BadArtifactError for the first invalid artifact."""
    with stage_results(stored) as stage:
        jobs = _find_required_jobs(stage)
        tasks = [
            Task(job.name, output_name)
            for job in jobs
            for output_name in (None, *(o for o in job.outputs if o in INVARIANT_CHECKS and not job.is_variant))
        ]
        # If the code differs, jobs may need files that earlier replays stage, so run them in order.
        if worker_count == 1 or not all(map(stage.has_same_code, jobs)):
            outcomes = [run_task(stage, task) for task in tasks]
        else:
            outcomes = _run_tasks_in_parallel(stage, tasks, worker_count)
        if stored.manifest.format_version == 1:
            with attribute_errors_to(REPORT):
                format_1.check_report(StagedFiles(stage))
    combined = AuditResult(unconfirmed_reasons=stage.retired_reasons)
    for outcome in outcomes:
        combined.merge_result(outcome)
    for copy, original in combined.copies.items():
        if original in combined.unconfirmed_reasons:
            combined.identical.discard(copy)
            combined.unconfirmed_reasons[copy] = combined.unconfirmed_reasons[original]
    recomputed, listed = combined.identical | combined.close, stored.manifest.artifacts
    verified = (combined.verified & listed.keys()) - recomputed
    remaining_paths = [path for path in listed if path not in recomputed and path not in verified]
    unconfirmed = {
        path: combined.unconfirmed_reasons.get(path, "no step of this release writes it") for path in remaining_paths
    }
    return Coverage(combined.identical, combined.close, verified, unconfirmed)


@contextmanager
def stage_results(stored: StoredResults) -> Iterator[StagingArea]:
    with attribute_errors_to(MANIFEST):
        check_hashes(stored)
        stored.add_unlisted_exports()
        check_unlisted_files(stored)
        check_settings(stored)
    with tempfile.TemporaryDirectory(prefix="pcaflow-audit-") as temporary_directory:
        with attribute_errors_to(MANIFEST):
            stage = StagingArea(stored, Path(temporary_directory) / "results")
        if stored.manifest.format_version == 1:
            with attribute_errors_to("steps/table.json"):
                format_1.stage_raw_moments(StagedFiles(stage))
            with attribute_errors_to("model.json"):
                format_1.add_rotation(StagedFiles(stage))
        yield stage


def _find_required_jobs(stage: StagingArea) -> list[JobSpec]:
    """Return the jobs that write listed artifacts or scores, and their dependencies."""
    graph = stage.stored.graph
    return graph.get_upstream(
        *(name for name, job in graph.jobs.items() if stage.list_artifacts(job) or "scores" in job.outputs)
    )


@contextmanager
def attribute_errors_to(artifact: str) -> Iterator[None]:
    try:
        yield
    except BadArtifactError, MemoryError:
        raise
    except Exception as error:  # a tampered file can make a reader raise any exception
        raise BadArtifactError(artifact, f"it cannot be checked ({type(error).__name__}: {error})") from error


def run_task(stage: StagingArea, task: Task) -> AuditResult:
    job = stage.stored.graph.jobs[task.job_name]
    with attribute_errors_to(", ".join(stage.list_artifacts(job) or job.outputs.values())):
        if task.output_name is None:
            return stage.replay_job(job)
        result, checks = AuditResult(), [INVARIANT_CHECKS[task.output_name]]
        if task.output_name == "model" and stage.stored.manifest.format_version == 1:
            checks.insert(0, format_1.verify_model)
        for check in checks:
            with suppress(InputUnavailableError):
                result.verified.update(check(StagedFiles(stage)))
        return result


def _run_tasks_in_parallel(stage: StagingArea, tasks: list[Task], worker_count: int) -> list[AuditResult]:
    """Run `tasks`, which are independent as they read only stored files. Errors are raised in task order."""
    try:
        with ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=(stage,)) as pool:
            return list(pool.map(_run_worker_task, tasks))
    except BrokenProcessPool:
        raise PcaflowError("The audit was killed; it may have run out of memory. Try --cores 1.") from None


def _initialize_worker(stage: StagingArea) -> None:
    """Make the worker exit with its parent or on SIGINT. The parent deletes temporary files."""
    if parent := multiprocessing.parent_process():
        exit_when_closed(parent.sentinel)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    tempfile.tempdir = str(stage.directory.parent)
    pa.set_cpu_count(1)
    _worker_stages.append(stage)


def _run_worker_task(task: Task) -> AuditResult:
    return run_task(_worker_stages[0], task)
