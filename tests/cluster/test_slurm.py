"""Test the slurm profile on the temporary single-node cluster that `make test-slurm` starts."""

import os
import subprocess
import time

import pytest

from tests.support import (
    BIN_DIRECTORY,
    ROOT,
    hash_result_files,
    make_example_frame,
    run_pcaflow,
    run_subprocess,
    write_config,
)

pytestmark = pytest.mark.skipif(
    not os.environ.get("IN_SLURM_NS"),
    reason="requires the temporary Slurm cluster that `make test-slurm` starts (as root)",
)


def list_slurm_jobs(directory):
    squeue_output = run_subprocess(
        ["squeue", "--noheader", "--states=all", "--sort=i", "--format=%i|%T|%m|%l|%k"], directory
    )
    return [
        dict(zip(("id", "state", "memory", "time", "comment"), line.split("|"), strict=True))
        for line in squeue_output.splitlines()
    ]


def test_sharded_run_retries_cancelled_job(tmp_path):
    make_example_frame(3000).to_csv(tmp_path / "t.csv", index=False)
    write_config(tmp_path, t={"source": "t.csv", "shard_mb": 0.05, "resamples": 20, "permutations": 20})
    command = [
        *(
            "timeout",
            "-k",
            "10",
            "600",
            BIN_DIRECTORY / "snakemake",
            "-s",
            ROOT / "Snakefile",
            "--configfile",
            "config.yaml",
        ),
        *("--profile", ROOT / "profiles/slurm"),
        # The test cluster has no accounting database and needs no polling delay.
        *("--slurm-status-command", "squeue", "--slurm-init-seconds-before-status-checks", "1"),
    ]
    with (tmp_path / "output").open("w") as output:
        process = subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=subprocess.STDOUT)
        while not (running_jobs := [job for job in list_slurm_jobs(tmp_path) if job["state"] == "RUNNING"]):
            assert process.poll() is None, (tmp_path / "output").read_text()
            time.sleep(0.05)
        run_subprocess(["scancel", running_jobs[0]["id"]], tmp_path)
        assert process.wait() == 0, (tmp_path / "output").read_text()

    jobs, shard_count = list_slurm_jobs(tmp_path), len(list(tmp_path.glob("results/t/steps/scan/*.json")))
    print(*jobs, sep="\n")
    assert shard_count == 3
    assert [job["id"] for job in jobs if job["state"] != "COMPLETED"] == [running_jobs[0]["id"]]
    logs = {path.stem: path.read_text() for path in (tmp_path / "results/t/logs").iterdir()}
    slurm_job_ids = {name: log.partition("in Slurm job ")[2].split()[0] for name, log in logs.items()}
    assert set(slurm_job_ids.values()) == {job["id"] for job in jobs if job["state"] == "COMPLETED"}
    assert len({slurm_job_ids[f"scan.all-{index:03d}"] for index in range(shard_count)}) == shard_count
    assert len({slurm_job_ids[f"summarize_rows.part-{index:05d}"] for index in range(shard_count)}) == shard_count
    assert len({slurm_job_ids[f"project.part-{index:05d}"] for index in range(shard_count)}) == shard_count
    assert len({slurm_job_ids[name] for name in ("clean", "scale", "gram", "eigen", "verify", "model")}) == 1

    run_pcaflow(tmp_path, "run", "config.yaml", "--out", "local")
    assert hash_result_files(tmp_path / "results/t") == hash_result_files(tmp_path / "local/t")
