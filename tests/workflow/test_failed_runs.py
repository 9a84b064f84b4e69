"""A run preserves the last verified model, and leaves no credentials, rejected data or child processes."""

import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest

import pcaflow as api
from tests.server import MockServer, make_ok_response
from tests.support import BIN_DIRECTORY, ROOT, make_example_frame, run_pcaflow, run_snakemake, write_config
from tests.workflow.test_safety import iter_file_contents


def write_module_snakefile(directory, target, **settings):
    (directory / "Snakefile").write_text(f"""
rule all:
    input: {target!r}

module pca:
    snakefile: {str(ROOT / "workflow/Snakefile")!r}
    config: {{"analyses": {{"t": {settings!r}}}, "report": False}}

use rule * from pca as pca_*
""")


def write_ambiguous_table(path):
    frame = make_example_frame(60, seed=1)
    frame.loc[[3, 20, 41], "flow"] = -999
    frame.to_csv(path, index=False)


def test_snakemake_run_with_report_stores_no_credentials(tmp_path):
    with MockServer(data=[make_ok_response(make_example_frame().to_csv(index=False).encode())]) as server:
        url = server.get_url("data/t.csv?token=s3cret-token").replace("//", "//s3cret-user:s3cret-password@")
        config_path = write_config(tmp_path / "private", t={"source": url, "resamples": 20})
        (working_directory := tmp_path / "work").mkdir()
        output = run_snakemake(working_directory, "archive", "--configfile", config_path)
    assert (working_directory / "results/index.html").exists()
    assert "s3cret" not in output
    assert [name for name, content in iter_file_contents(working_directory) if b"s3cret" in content] == []


def test_module_writes_no_url_secret(tmp_path):
    with MockServer(data=[make_ok_response(make_example_frame().to_csv(index=False).encode())]) as server:
        url = server.get_url("data/t.csv?token=s3cret-token").replace("//", "//s3cret-user:s3cret-password@")
        write_module_snakefile(tmp_path, "results/t/manifest.json", source=url)
        run_snakemake(tmp_path, "--cores", 2, root=tmp_path)
    assert (tmp_path / "results/t/scores.parquet").exists()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()] == [
        tmp_path / "Snakefile"
    ]


@pytest.mark.parametrize("entry_point", ["pcaflow", "module"])
def test_last_verified_model_is_retained_until_rerun_completes(tmp_path, entry_point):
    def run_workflow(**options):
        if entry_point == "pcaflow":
            return run_pcaflow(tmp_path, "run", "t.csv", "--no-report", **options)
        write_module_snakefile(tmp_path, "results/t/manifest.json", source="t.csv")
        return run_snakemake(tmp_path, "--cores", 2, root=tmp_path, **options)

    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    run_workflow()
    expected = api.load(tmp_path / "results/t").transform(make_example_frame())
    write_ambiguous_table(tmp_path / "t.csv")
    assert "last verified model is now in results/_outdated/t" in run_workflow(expect_success=False)
    # The trial of the likeliest answers writes these two.
    assert {path.name for path in (tmp_path / "results/t").glob("*.*")} <= {"dropped_rows.csv", "columns.csv"}
    pd.testing.assert_frame_equal(api.load(tmp_path / "results/_outdated/t").transform(make_example_frame()), expected)
    make_example_frame(seed=2).to_csv(tmp_path / "t.csv", index=False)
    assert "_outdated" not in run_workflow()
    assert not (tmp_path / "results/_outdated").exists()


def test_rejected_table_leaves_no_converted_copy(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    assert "flw" in run_pcaflow(tmp_path, "run", "t.csv", "--no-report", "--set", "weights=flw", expect_success=False)
    assert [path for path in (tmp_path / "results").rglob("*") if path.suffix in (".parquet", ".npy")] == []


def test_dry_run_prints_no_summary_and_saves_no_config(project_without_report, tmp_path):
    project = shutil.copytree(project_without_report, tmp_path / "copy")
    assert "verified" not in run_pcaflow(project, "run", "survey.csv", "--scaling", "none", "--", "-pn").split()
    assert not (project / "results/survey.yaml").exists()


def test_sigint_to_parent_terminates_all_descendants(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    process = subprocess.Popen(
        [BIN_DIRECTORY / "pcaflow", "run", "t.csv"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    )
    while not (tmp_path / "results/t/logs/clean.log").exists():
        assert process.poll() is None
        time.sleep(0.005)
    descendants = psutil.Process(process.pid).children(recursive=True)
    os.kill(process.pid, signal.SIGINT)
    assert "Interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert not (tmp_path / "results/t/report.html").exists()
    assert [child for child in psutil.wait_procs(descendants, timeout=10)[1] if child.status() != "zombie"] == []
