"""Recovery from SIGKILL and a full disk, and locking against concurrent runs."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from tests.fork_server import start_script, wait_for_exit
from tests.support import BIN_DIRECTORY, hash_result_files, read_json, run_forked_script, run_pcaflow, run_subprocess

COMMAND = [BIN_DIRECTORY / "pcaflow", "run", "config.yaml"]


@pytest.fixture
def project(completed_project, tmp_path):
    for name in ("config.yaml", "survey.csv"):
        shutil.copy(completed_project / name, tmp_path)
    return tmp_path


def start_run(directory, job_count, *options):
    """Start `pcaflow run` and return the process once `job_count` jobs have started."""
    process = start_script([*COMMAND, *options], directory)
    deadline = time.monotonic() + 120
    while (
        not (directory / "results/.pcaflow/lock").exists()
        or len(list(directory.glob("results/survey/logs/*"))) < job_count
    ):
        assert process.is_alive()
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return process


@pytest.mark.parametrize("kill_point", range(20))
def test_run_resumes_after_sigkill(project, completed_project, project_without_report, kill_point):
    """`kill_point` selects a job count, not a delay, so the signal arrives mid-run at any machine speed."""
    options = ["--no-report"] * (kill_point < 16)  # the fit has twelve jobs, and the report thirteen more
    process = start_run(project, [*range(9), *range(2, 9), 11, 14, 17, 20][kill_point], *options)
    time.sleep(random.Random(kill_point).uniform(0, 0.03))
    (os.killpg if kill_point % 2 else os.kill)(process.pid, signal.SIGKILL)
    assert wait_for_exit(process) == -signal.SIGKILL
    expected_hashes = hash_result_files((project_without_report if options else completed_project) / "results/survey")
    assert hash_result_files(project / "results/survey").items() <= expected_hashes.items()
    run_forked_script([*COMMAND, *options], project)
    artifacts = read_json(project / "results/survey/manifest.json")["artifacts"]
    assert ("report.html" in artifacts, "scores.parquet" in artifacts) == (not options, True)
    assert hash_result_files(project / "results/survey") == {name: expected_hashes[name] for name in artifacts}


def test_concurrent_run_is_rejected_while_lock_is_held(project):
    first_process = start_run(project, 1)
    os.killpg(first_process.pid, signal.SIGSTOP)
    try:
        assert "Another run is working" in run_pcaflow(project, "run", "config.yaml", expect_success=False)
    finally:
        os.killpg(first_process.pid, signal.SIGCONT)
    assert wait_for_exit(first_process) == 0


def test_run_resumes_after_disk_full_error(project, completed_project):
    unshare_command = ["unshare", "--map-root-user", "--mount"] if os.geteuid() else ["unshare", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare_command, "true"], check=False).returncode:
        pytest.skip("mounting a size-limited tmpfs requires `unshare --mount`")
    script = """
        mkdir results && mount -t tmpfs -o size=900k tmpfs results || exit
        "$@" && exit 1
        cp -r results/survey partial
        mount -o remount,size=50m results && "$@" && cp -r results/survey complete
    """
    assert "The disk is full" in run_subprocess([*unshare_command, "sh", "-c", script, "sh", *COMMAND], project)
    expected_hashes = hash_result_files(completed_project / "results/survey")
    assert hash_result_files(project / "partial").items() < expected_hashes.items()
    assert hash_result_files(project / "complete") == expected_hashes
