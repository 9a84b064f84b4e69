"""Jobs start from a pool of preloaded workers, or in new interpreters if the pool is unavailable."""

import shutil

import pytest

from tests.support import BIN_DIRECTORY, ROOT, hash_result_files, run_subprocess

# Each interpreter that imports the steps logs IMPORT_TRACE_LINE once; its forks do not.
IMPORT_TRACE_ENV = {"PYTHONPROFILEIMPORTTIME": "1"}
IMPORT_TRACE_LINE = "| pcaflow.storage.artifact_shapes"


@pytest.fixture
def run_with_import_trace(completed_project, tmp_path):
    def run_with_import_trace(*options, **env):
        command = [BIN_DIRECTORY / "snakemake", *options, "--configfile", "config.yaml", "--config", "report=False"]
        output = run_subprocess([*command, "-s", ROOT / "Snakefile"], tmp_path, env=IMPORT_TRACE_ENV | env)
        return " ".join(output.split())

    for name in ("config.yaml", "survey.csv"):
        shutil.copy(completed_project / name, tmp_path)
    return run_with_import_trace


def test_snakemake_imports_steps_once_and_not_in_dry_run(run_with_import_trace):
    assert IMPORT_TRACE_LINE not in run_with_import_trace("--dry-run")
    output = run_with_import_trace("--cores", 1, "results/survey/scores.parquet", "results/survey/loadings.csv")
    assert output.count(IMPORT_TRACE_LINE) == 1


def test_user_rate_limit_is_respected(run_with_import_trace):
    assert "Submitting maximum 50 job(s)" in run_with_import_trace(
        "--verbose", "--max-jobs-per-timespan", "50/1s", "--until", "read"
    )


def test_results_are_identical_without_worker_pool(run_with_import_trace, project_without_report, tmp_path):
    # This TMPDIR exceeds the maximum length of a Unix socket path, so the pool cannot start.
    (long_temporary_directory := tmp_path / ("x" * 120)).mkdir()
    assert run_with_import_trace(TMPDIR=str(long_temporary_directory)).count(IMPORT_TRACE_LINE) == 12
    actual_hashes = hash_result_files(tmp_path / "results/survey")
    assert "scores.parquet" in actual_hashes
    assert actual_hashes == hash_result_files(project_without_report / "results/survey")
