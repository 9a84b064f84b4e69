"""Credential redaction, invalidation of outdated reports, and interrupt handling."""

import os
import re
import shutil
import signal
import subprocess
import time
import zipfile

import numpy as np
import pytest

from tests.server import MockServer, make_ok_response
from tests.support import (
    BIN_DIRECTORY,
    compute_reference_eigenvalues,
    hash_result_files,
    make_example_frame,
    read_eigenvalues,
    read_json,
    run_cli,
    run_pcaflow,
)


def iter_file_contents(directory):
    for path in directory.rglob("*"):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                yield from ((name, archive.read(name)) for name in archive.namelist())
        elif path.is_file():
            yield str(path), path.read_bytes()


def test_url_credentials_are_redacted_and_queries_distinguish_sources(tmp_path):
    frames = make_example_frame(seed=1), make_example_frame(seed=2)
    with MockServer(data=[make_ok_response(frame.to_csv(index=False).encode()) for frame in frames]) as server:
        url = server.get_url("data/t.csv?token=s3cret-token&year=").replace("//", "//s3cret-user:s3cret-password@")
        run_pcaflow(tmp_path, "run", f"{url}2020", "--no-report", "--", "archive")
        assert "results/t-2" in run_cli(tmp_path, "run", f"{url}2021", "--no-report")
        assert [name for name, content in iter_file_contents(tmp_path) if re.search(b"s3cret|year=", content)] == []
        for name, frame in zip(("t", "t-2"), frames, strict=True):
            np.testing.assert_allclose(
                read_eigenvalues(tmp_path / "results" / name), compute_reference_eigenvalues(frame), rtol=1e-13
            )
        first_url, second_url = (
            read_json(path)["source"]["address"] for path in tmp_path.glob("results/*/manifest.json")
        )
        assert first_url != second_url

        assert "Using the download" in run_cli(tmp_path, "run", "results/t-2.yaml", "--no-report")
        shutil.rmtree(tmp_path / "results/_sources")
        [variable_name] = re.findall(r"PCAFLOW_ADDRESS_\w+", (tmp_path / "results/t-2.yaml").read_text())
        assert variable_name in run_cli(tmp_path, "run", "results/t-2.yaml", "--no-report", expect_success=False)
        run_pcaflow(tmp_path, "run", "results/t-2.yaml", "--no-report", env={variable_name: f"{url}2021"})
    assert len(server.requested_routes) == 3


@pytest.mark.parametrize("invalid_part", ["source", "setting"])
def test_rejected_run_marks_report_outdated(completed_project, tmp_path, invalid_part):
    project = shutil.copytree(completed_project, tmp_path / "copy")
    results, config = project / "results/survey", (project / "config.yaml").read_text()
    (project / "config.yaml").write_text(
        config.replace(*{"source": ("survey.csv", "gone.csv"), "setting": ("varimax", "varymax")}[invalid_part])
    )
    assert "no longer current" in run_cli(project, "run", "config.yaml", expect_success=False)
    assert not (results / "report.html").exists()
    assert not (project / "results/index.html").exists()
    assert (results / "report.outdated.html").read_bytes() == (
        completed_project / "results/survey/report.html"
    ).read_bytes()
    if invalid_part == "source":
        (project / "config.yaml").write_text(config)
        run_pcaflow(project, "run", "config.yaml")
        assert hash_result_files(results) == hash_result_files(completed_project / "results/survey")


def test_early_sigint_is_reported_as_interrupt(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    process = subprocess.Popen(
        [BIN_DIRECTORY / "pcaflow", "run", "t.csv"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while not (tmp_path / "results/.pcaflow/snakemake.log").exists():
        assert process.poll() is None
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[1].splitlines()[-1].endswith("Interrupted. Run the same command to resume.")
    assert process.returncode == 130
