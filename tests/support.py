"""Shared test helpers. All generated data are synthetic."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

from pcaflow.cli.main import main
from pcaflow.execution.project import Project
from pcaflow.execution.rule_functions import load_rule_declarations
from pcaflow.execution.runner import JobRunner
from pcaflow.inference.schema_inference import infer_schema
from pcaflow.pipeline.in_memory.decomposition import decompose_matrix
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.locks import close_inherited_locks
from pcaflow.readers.dispatch import read_source
from pcaflow.readers.formats import detect_format
from pcaflow.readers.parquet.reader import open_parquet_shard
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.steps import build_read_options
from pcaflow.table.shard_reader import open_converted_shard
from tests.executor import run_in_process
from tests.fork_server import start_script, wait_for_exit

ROOT = Path(__file__).resolve().parents[1]
USED_INPUTS_BY_RULE = {}  # rule name -> input names that its script accessed under `run_rules`
BIN_DIRECTORY = Path(sys.executable).parent


def make_symmetric_matrix(spectrum, seed=0):
    """Return a random symmetric matrix whose eigenvalues are `spectrum`."""
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(spectrum), len(spectrum))))[0]
    matrix = (basis * spectrum) @ basis.T
    return (matrix + matrix.T) / 2


def make_example_frame(row_count=40, seed=0):
    """Return a frame with one label column, `site`, and four correlated float columns."""
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(row_count, 4)) @ np.triu(np.ones((4, 4))) * [1, 3, 10, 0.5] + [5, 20, 100, 2]).round(4)
    frame = pd.DataFrame(values, columns=["depth", "flow", "load", "ph"])
    frame.insert(0, "site", [f"Zürich {index}" for index in range(row_count)])
    return frame


def compute_reference_eigenvalues(frame):
    """Return the descending LAPACK eigenvalues of the correlation matrix of the float columns of `frame`."""
    values = frame.select_dtypes("float").to_numpy() if isinstance(frame, pd.DataFrame) else frame
    return np.linalg.eigvalsh(np.corrcoef(values.T))[::-1]


@dataclass
class CleanedTable:
    table: object
    values: np.ndarray
    labels: dict
    dropped_rows: list

    def get_column(self, name):
        return next(column for column in self.table.columns if column.name == name)

    def fit_pca(self, scaling="standardize"):
        return decompose_matrix(self.values, None, self.table.variables, scaling, "all")


def read_and_clean_table(path, **settings):
    """Read and clean `path` in process, and assert that each source row is retained, dropped or a header."""
    settings, file_format = validate_settings(**settings), detect_format(path.name, settings.get("format"))
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not settings.needs_conversion(file_format):
            shard_reader = open_parquet_shard(path, settings.decimal)
        else:
            converted_path = Path(temporary_directory) / "table"
            metadata = settings.metadata and path.parent / settings.metadata.source
            read_metadata = read_source(
                path, file_format, converted_path, build_read_options(settings, file_format), metadata_path=metadata
            )
            shard_reader = open_converted_shard(converted_path, read_metadata)
        inference_result = infer_schema(shard_reader, path.name, settings)
        table, _ = inference_result.build_table()
        blocks = [block for _, block in table.iter_batches(lambda _: shard_reader, with_labels=True)]
    dropped_rows = [(row, reason) for file, row, reason, _ in inference_result.iter_dropped_rows() if file == path.name]
    retained_rows = [row for block in blocks for row in block.row_numbers.tolist()]
    accounted_rows = sorted(
        [*retained_rows, *(row for row, _ in dropped_rows), *[table.source_format.header_row] * table.header_row_count]
    )
    assert accounted_rows == list(range(1, table.source_row_count + 1))
    labels = {
        column.name: [value for block in blocks for value in table.get_label_arrays(block)[index].to_pylist()]
        for index, column in enumerate(table.labels)
    }
    return CleanedTable(table, np.vstack([block.values for block in blocks]), labels, dropped_rows)


def run_subprocess(command, directory, expect_success=True, env=None, timeout=300):
    """Return the stdout and stderr of `command`. Assert no traceback, and exit code 0 iff `expect_success`."""
    process = subprocess.run(
        [str(argument) for argument in command],
        cwd=directory,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )
    return _check_output(process.returncode, process.stdout, expect_success)


def _check_output(exit_code, output, expect_success):
    assert expect_success is None or (exit_code == 0) == expect_success, output
    assert "Traceback" not in output, output
    return output


def run_forked_script(command, directory, expect_success=True, env=None, timeout=300):
    """Like `run_subprocess`, for a console script, in a process from the fork server."""
    with tempfile.NamedTemporaryFile("r") as output:
        exit_code = wait_for_exit(start_script(command, directory, env, output.name), timeout)
        return _check_output(exit_code, output.read(), expect_success)


def run_cli(directory, *arguments, expect_success=True, env=None):
    """Run the `pcaflow` CLI in process, with tests/executor.py replacing Snakemake, and return its output.

    Snakemake's metadata is not updated, so a later `run_pcaflow` call in `directory` may detect changed params.
    """
    load_rule_declarations()  # Snakemake's logger must not keep the redirected streams
    with (
        chdir(directory),
        patch.dict(os.environ, env or {}),
        patch.object(sys, "argv", ["pcaflow", *map(str, arguments)]),
        patch("pcaflow.cli.run.run_snakemake", run_in_process),
        redirect_stdout(StringIO()) as output,
        redirect_stderr(output),
    ):
        try:
            main()
        except SystemExit as exit_request:
            exit_code = exit_request.code or 0
        finally:
            close_inherited_locks()
    if isinstance(exit_code, str):  # the interpreter would print it
        print(exit_code, file=output)
    return _check_output(exit_code, output.getvalue(), expect_success)


def run_pcaflow(directory, *arguments, **options):
    """Run `pcaflow` with the real Snakemake. Prefer `run_cli` unless the test depends on Snakemake or the pool."""
    return run_forked_script([BIN_DIRECTORY / "pcaflow", *arguments], directory, **options)


def run_snakemake(directory, *arguments, root=ROOT, **options):
    return run_forked_script([BIN_DIRECTORY / "snakemake", *arguments, "-s", root / "Snakefile"], directory, **options)


def run_rules(directory, *output_files, report=False, name="t", **settings):
    """Run the jobs that `output_files` require (default: all jobs) in process, and return the output directory.

    Paths in `settings` are relative to `directory`. Exceptions raised by a job propagate.
    """
    config = {
        "analyses": {name: settings},
        "base": str(directory),
        "results": str(directory / "results"),
        "report": report,
    }
    project = Project(config, None)
    project.check_jobs(load_rule_declarations())
    graph = project.execution_plans[name].graph
    target_files = set(output_files or ["manifest.json"])
    targets = [job.name for job in graph.jobs.values() if target_files & set(job.outputs.values())]
    required_jobs = graph.get_upstream(*targets)
    source_plan_names = [plan_name for plan_name in project.execution_plans if plan_name.startswith("_sources")]
    for plan_name in [*source_plan_names, name]:
        state, execution_plan = project.get_state(plan_name), project.execution_plans[plan_name]
        jobs = [job for job in project.get_outdated_jobs(plan_name) if plan_name != name or job in required_jobs]
        project.prepare_run(plan_name)
        for job in jobs:
            project.prepare_job(plan_name, job)
        project.delete_outdated_results(plan_name)
        for job in jobs:
            USED_INPUTS_BY_RULE.setdefault(job.rule, set()).update(
                JobRunner(state, execution_plan, job.name).run().used_input_names
            )
    return project.get_state(name).output_directory


def write_config(directory, name="config.yaml", **analyses):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(yaml.safe_dump({"analyses": analyses}, sort_keys=False))
    return directory / name


def read_csv(path, **options):
    return pd.read_csv(path, **options)


def read_json(path):
    return json.loads(path.read_text())


def read_eigenvalues(results_directory):
    return read_csv(results_directory / "variance.csv")["eigenvalue"].to_numpy()


def hash_result_files(results_directory):
    """Return the SHA-256 of each file by relative path, excluding logs and the manifest, which have timestamps."""
    files = (path for path in sorted(results_directory.rglob("*")) if path.is_file() and path.parent.name != "logs")
    return {
        str(path.relative_to(results_directory)): compute_sha256(path) for path in files if path.name != "manifest.json"
    }


class JobTracker:
    """Detect executed jobs from the modification times of their logs. A cache hit has an empty log and is ignored."""

    def __init__(self, results_directory):
        self._log_directory = results_directory / "logs"
        self._log_mtimes = {}
        self.poll_jobs()

    def poll_jobs(self):
        """Return the names of the jobs executed since the previous poll."""
        previous_mtimes = self._log_mtimes
        self._log_mtimes = {path.stem: path.stat().st_mtime_ns for path in self._log_directory.glob("*.log")}
        return {
            job
            for job, mtime_ns in self._log_mtimes.items()
            if previous_mtimes.get(job) != mtime_ns and (self._log_directory / f"{job}.log").stat().st_size
        }

    def poll_rules(self):
        return {job.partition(".")[0] for job in self.poll_jobs()}


def read_page_text(path):
    """Return the HTML at `path` without tags, scripts and styles."""
    return re.sub(r"<script.*?</script>|<style.*?</style>|<[^>]*>", " ", path.read_text(), flags=re.DOTALL)
