"""Run one job: verify its inputs, call its script, record the checksums and move the outputs to their paths."""

import errno
import logging
import os
import shutil
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from pcaflow.errors import ERROR_PREFIX, QUESTION_PREFIX, DamagedInputError, PcaflowError, print_message
from pcaflow.execution.cleanup import (
    back_up_user_files,
    clean_up_after_jobs,
    delete_outdated_model,
    delete_path,
    describe_outdated_model,
    is_user_file,
)
from pcaflow.execution.job import Job, link_or_copy
from pcaflow.execution.job_graph import ExecutionPlan
from pcaflow.execution.memory import configure_memory
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.code import compute_fingerprint
from pcaflow.provenance.files import read_json, write_json
from pcaflow.provenance.platform_signature import get_platform_signature
from pcaflow.provenance.records import prebuild_validators, validate_record
from pcaflow.questions import Questions
from pcaflow.storage.artifact_shapes import read_shape
from pcaflow.storage.state import SOURCES_DIRECTORY, AnalysisState, ChecksumRecord, OutputRecord

# An error in one of these refuses the table itself, so its converted copy is deleted.
TABLE_RULES = ("read", "scan", "clean", "prepare", "measure", "scale", "gram")
logger = logging.getLogger("pcaflow")


def warm_up() -> None:
    """Do once, in the worker pool, what every job would otherwise repeat."""
    prebuild_validators(ExecutionPlan, ChecksumRecord)
    get_platform_signature()


def run_job(script: str, record_path: str, log_path: str, threads: str) -> int:
    """Return the exit status. A failure is one line on standard error, with any traceback in the log."""
    state, name = AnalysisState.from_record_path(Path(record_path)), Path(record_path).stem
    start_time, execution_plan = time.perf_counter(), None
    try:
        _configure_process(log_path, int(threads))
        location = f" in Slurm job {os.environ['SLURM_JOB_ID']}" if "SLURM_JOB_ID" in os.environ else ""
        logger.info("%s started with %s thread(s)%s", script, threads, location)
        execution_plan = validate_record(ExecutionPlan, read_json(state.execution_plan_path), state.execution_plan_path)
        JobRunner(state, execution_plan, name).run()
        logger.info("finished in %.2f s", time.perf_counter() - start_time)
        return 0
    except Exception as error:
        _report_error(error, state, name, log_path)
        if execution_plan and execution_plan.is_module and not state.name.startswith("_"):
            with suppress(OSError):
                clean_up_after_jobs(state, execution_plan)
            if message := describe_outdated_model(state):
                print_message(message)
        return 1


def _configure_process(log_path: str, thread_count: int) -> None:
    logging.raiseExceptions = False
    logging.basicConfig(filename=log_path, filemode="w", encoding="utf-8", format="%(asctime)s %(message)s", force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)
    pa.set_cpu_count(thread_count)
    configure_memory()


def _report_error(error: Exception, state: AnalysisState, job_name: str, log_path: str) -> None:
    message, prefix = _describe_error(error, job_name, log_path), ERROR_PREFIX
    logger.error(message if isinstance(error, PcaflowError) else traceback.format_exc())
    if isinstance(error, Questions):
        write_json(state.question_directory / f"{job_name}.json", error.questions)
        prefix = QUESTION_PREFIX
    elif isinstance(error, DamagedInputError):
        pass  # the record of its job must stay, so that the next run bypasses a damaged cache entry
    elif isinstance(error, PcaflowError) and job_name.partition(".")[0] in TABLE_RULES:
        state.refusal_marker.touch()
    subject = "" if state.name.startswith("_") else f"{state.name}: "
    # One write that starts a new line, as Snakemake may be in the middle of one on the same stream.
    lines = "".join(f"{prefix}{line}\n" for line in f"{subject}{message}".splitlines())
    print(f"\n{lines}", end="", file=sys.stderr, flush=True)


def _describe_error(error: Exception, job_name: str, log_path: str) -> str:
    if isinstance(error, PcaflowError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{job_name} ran out of memory."
    if isinstance(error, OSError):
        # NumPy reports a short write without an error number.
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or "requested and" in str(error):
            return f"The disk is full ({job_name}). Free some space and run again."
        return f"{job_name}: {error}"
    return f"{job_name} failed unexpectedly ({type(error).__name__}: {error}). The details are in {log_path}."


class JobRunner:
    def __init__(self, state: AnalysisState, execution_plan: ExecutionPlan, job_name: str) -> None:
        self.state, self.execution_plan = state, execution_plan
        self.spec, self.source_paths = execution_plan.graph.jobs[job_name], execution_plan.plan.paths
        self.producers: dict[str, str] = {}  # input path → the job that wrote it
        self.input_records: dict[str, OutputRecord] = {}
        dependencies = set(self.spec.dependencies)
        for name in [name for name in execution_plan.graph.jobs if name in dependencies]:  # in topological order
            if (record := state.read_record(name)) is None:
                raise DamagedInputError(f"{state.get_record_path(name)} is missing or damaged. Run again.")
            for path in self.spec.filter_inputs(record.outputs):
                self.producers[path], self.input_records[path] = name, record.outputs[path]
        self._last_producers = {
            record.sha256: self.producers[path] for path, record in self.input_records.items()
        }  # by checksum
        source_keys = self.spec.input_paths & self.source_paths.keys()
        self.source_signatures = {
            key: state.checksum_cache.get_file_signature(Path(self.source_paths[key])) for key in source_keys
        }

    def run(self) -> Job:
        graph = self.execution_plan.graph
        optional_paths = {path for name in self.spec.dependencies for path in graph.jobs[name].optional_outputs}
        job = Job(
            self.state.output_directory,
            self.spec,
            graph,
            self.source_paths,
            self.state.temporary_directory / f"{self.spec.name}-{os.getpid()}",
            self._verify_input,
            absent_inputs=optional_paths - self.producers.keys(),
        )
        try:
            job.run()
            record = self._create_record(job)
            # The record comes first, so that after a crash no output can be taken for a user's file.
            write_json(self.state.get_record_path(self.spec.name), record)
            self._move_outputs(job, record)
        finally:
            shutil.rmtree(job.temporary_directory, ignore_errors=True)
        if self.spec.rule == "manifest":
            delete_outdated_model(self.state)
            if self.execution_plan.is_module:
                clean_up_after_jobs(self.state, self.execution_plan)
        return job

    def _verify_input(self, input_path: str) -> None:
        if input_path in self.source_signatures:
            if self.source_signatures[input_path] is None:
                raise PcaflowError(f"{self.source_paths[input_path]} does not exist.")
            return
        is_file = input_path in self.producers
        for path in [input_path] if is_file else [path for path in self.producers if path.startswith(f"{input_path}/")]:
            file, expected = self.state.output_directory / path, self.input_records[path].sha256
            if self._is_unchanged_in_this_run(path):
                self.state.checksum_cache.store_checksum(file, expected)
            elif self.state.checksum_cache.get_checksum(file) != expected:
                raise DamagedInputError(
                    f"{file} does not have the checksum that {self.producers[path]} recorded. Run again to rebuild it."
                )

    def _is_unchanged_in_this_run(self, path: str) -> bool:
        """Snakemake touches a finished job's outputs, and the record last. That alone must not cost a second hash."""
        file, checksum = self.state.output_directory / path, self.input_records[path].sha256
        # A published file is a hard link, so the job that published it has changed the status time of both.
        record_path = self.state.get_record_path(self._last_producers[checksum])
        if file.is_symlink() or record_path.is_symlink() or not file.is_file():  # a link leads into a shared cache
            return False
        run_start = self.state.execution_plan_path.stat().st_mtime_ns
        return run_start < file.stat().st_ctime_ns <= record_path.stat().st_mtime_ns

    def _create_record(self, job: Job) -> ChecksumRecord:
        inputs = {key: signature for key, signature in self.source_signatures.items() if signature}
        for key in job.read_paths & inputs.keys():
            if not self.state.checksum_cache.matches_signature(Path(self.source_paths[key]), inputs[key]):
                raise PcaflowError(f"{self.source_paths[key]} changed while it was being read. Run again.")
        inputs |= {path: input_record.sha256 for path, input_record in self.input_records.items()}
        libraries = self.spec.libraries
        if "environment" in libraries:  # only the job can see the versions in its conda environment
            libraries = compute_fingerprint(self.spec.script).libraries | libraries
        return ChecksumRecord(
            fingerprint=self.spec.fingerprint,
            params=self.spec.params,
            code=self.spec.code,
            libraries=libraries,
            platform_signature=get_platform_signature(),
            inputs=dict(sorted(inputs.items())),
            outputs={path: self._describe_output(job, path) for path in sorted(job.written_paths)},
        )

    def _describe_output(self, job: Job, path: str) -> OutputRecord:
        if path in job.published_paths:
            return self.input_records[job.published_paths[path]]
        file = job.temporary_directory / path
        return OutputRecord(
            compute_sha256(file), None if self.state.name.startswith(SOURCES_DIRECTORY) else read_shape(file)
        )

    def _move_outputs(self, job: Job, record: ChecksumRecord) -> None:
        state, optional_paths = self.state, self.spec.optional_outputs
        checksums = self.execution_plan.written_checksums
        back_up_user_files(state, record.outputs.keys() & optional_paths, checksums)
        for path in self.spec.outputs.values():
            if path not in optional_paths or path in record.outputs or not is_user_file(state, path, checksums):
                delete_path(state.output_directory / path)
        if optional_paths:
            delete_path(optional_directory := state.get_optional_directory(self.spec.name))
            optional_directory.mkdir(parents=True)
            for path in record.outputs.keys() & optional_paths:
                link_or_copy(job.temporary_directory / path, optional_directory / path)
        for path, output in record.outputs.items():
            file = state.output_directory / path
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(job.temporary_directory / path, file)
            state.checksum_cache.store_checksum(file, output.sha256)
            logger.info("wrote %s %s", path, output.shape or "")
