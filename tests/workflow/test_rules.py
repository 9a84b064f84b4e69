"""Snakemake integration: read-only DAG inspection, linting, and use as a module."""

import os
import shutil
import signal
import sysconfig

import numpy as np
import pandas as pd

from tests.fork_server import wait_for_exit
from tests.server import MockServer, make_ok_response
from tests.support import (
    BIN_DIRECTORY,
    ROOT,
    hash_result_files,
    make_example_frame,
    run_cli,
    run_pcaflow,
    run_snakemake,
    run_subprocess,
    write_config,
)
from tests.workflow.test_recovery import start_run

# Large files are hashed through a memory map.
LOG_MEMORY_MAPS = """
import os, sys
def log_memory_map(event, arguments):
    if event == "mmap.__new__" and arguments[0] >= 0:
        with open("mapped.txt", "a") as log:
            print(os.path.basename(os.readlink(f"/proc/self/fd/{arguments[0]}")), file=log)
sys.addaudithook(log_memory_map)
"""


def snapshot_files(directory):
    files = (
        path for path in directory.rglob("*") if path.is_file() and not {".pcaflow", ".snakemake"} & set(path.parts)
    )
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def test_inspection_options_modify_no_files(tmp_path):
    with MockServer(data=[make_ok_response(make_example_frame().to_csv(index=False).encode())]) as server:
        write_config(tmp_path, t={"source": server.get_url("data/t.csv")})
        run_cli(tmp_path, "run", "config.yaml", "--no-report")
    [download_path] = tmp_path.glob("results/_sources/*/t.csv")
    download_path.write_text("altered")
    original_snapshot, record_hashes = (
        snapshot_files(tmp_path),
        hash_result_files(tmp_path / "results/.pcaflow/t/records"),
    )
    expected_texts = {"-n": "download", "--dag": "eigen", "--rulegraph": "eigen", "--summary": "gram.npy"}
    for option, expected_text in expected_texts.items():
        assert expected_text in run_snakemake(tmp_path, option, "--configfile", "config.yaml")
    assert snapshot_files(tmp_path) == original_snapshot
    assert hash_result_files(tmp_path / "results/.pcaflow/t/records") == record_hashes


def test_dry_run_succeeds_during_active_run(project_without_report, tmp_path):
    for name in ("config.yaml", "survey.csv"):
        shutil.copy(project_without_report / name, tmp_path)
    process = start_run(tmp_path, 2, "--no-report")
    os.killpg(process.pid, signal.SIGSTOP)
    try:
        assert "rule eigen" in run_pcaflow(tmp_path, "run", "config.yaml", "--scaling", "none", "--", "-n")
    finally:
        os.killpg(process.pid, signal.SIGCONT)
    assert wait_for_exit(process) == 0
    assert hash_result_files(tmp_path / "results/survey") == hash_result_files(
        project_without_report / "results/survey"
    )


def test_lint_passes_in_a_clone_where_pcaflow_is_not_installed(tmp_path):
    for name in ("src", "scripts", "workflow", "envs", "profiles", "config", "resources"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "config.yaml", tmp_path)
    # Without `site`, the path file of the editable install is not read.
    command = [BIN_DIRECTORY / "python", "-S", "-m", "snakemake", "--lint"]
    assert "good condition" in run_subprocess(command, tmp_path, env={"PYTHONPATH": sysconfig.get_path("purelib")})
    assert not (tmp_path / "results").exists()


def test_module_preserves_default_target_and_provides_fresh_verified_scores(tmp_path):
    (tmp_path / "Snakefile").write_text(f"""
rule all:
    input: "copy.parquet"

module pca:
    snakefile: {str(ROOT / "workflow/Snakefile")!r}
    config: {{"analyses": {{"t": {{"source": "t.csv"}}}}, "results": "results/pca"}}

use rule * from pca as pca_*

rule use_scores:
    input: "results/pca/t/scores.parquet"
    output: "copy.parquet"
    shell: "test -s results/pca/t/steps/score_checks.json && cp {{input}} {{output}}"
""")
    for seed, options in enumerate([[], ["--rerun-triggers", "mtime"], []]):
        make_example_frame(seed=seed).to_csv(tmp_path / "t.csv", index=False)
        os.utime(tmp_path / "t.csv", (1e9, 1e9))
        run_snakemake(tmp_path, *options, "--cores", 2, root=tmp_path)
        scores = pd.read_parquet(tmp_path / "copy.parquet")["PC1"]
        assert abs(np.corrcoef(scores, make_example_frame(seed=seed)["load"])[0, 1]) > 0.8
        if options:
            shutil.rmtree(tmp_path / ".snakemake")
    assert not (tmp_path / "results/pca/t/report.html").exists()
    assert "Nothing to be done" in run_snakemake(tmp_path, "--cores", 2, root=tmp_path)


def test_delete_all_output_leaves_only_logs(completed_project, tmp_path):
    project = shutil.copytree(completed_project, tmp_path / "copy")
    run_pcaflow(project, "run", "config.yaml", "--", "--delete-all-output")
    assert hash_result_files(project / "results/survey") == {}


def test_storage_provider_is_rejected_before_any_job(tmp_path):
    output = run_snakemake(
        tmp_path, "--shared-fs-usage", "none", "--default-storage-prefix", "x", "-n", expect_success=False
    )
    assert "storage provider" in output
    assert not (tmp_path / "results").exists()


def test_source_is_not_a_declared_input_when_caching(completed_project, tmp_path):
    """Otherwise Snakemake would rehash the full source for each shard."""
    project = shutil.copytree(completed_project, tmp_path / "copy")
    uncached_output, cached_output = (
        run_pcaflow(project, "run", "config.yaml", "--", "-n", "--forceall", *options, "--until", "read", env=env)
        for options, env in (([], {}), (["--cache"], {"SNAKEMAKE_OUTPUT_CACHE": str(tmp_path)}))
    )
    assert ("input: survey.csv" in uncached_output, "input: survey.csv" in cached_output) == (True, False)


def test_large_output_is_not_rehashed_after_snakemake_touches_it(tmp_path):
    make_example_frame(100_000).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "sitecustomize.py").write_text(LOG_MEMORY_MAPS)
    run_subprocess(
        [BIN_DIRECTORY / "pcaflow", "run", "t.parquet", "--no-report"], tmp_path, env={"PYTHONPATH": str(tmp_path)}
    )
    hashed_files = (tmp_path / "mapped.txt").read_text().split()
    assert [name for name in hashed_files if name != "t.parquet"] == ["all.parquet"]


def test_forwarded_options_can_use_snakemake_plugins(completed_project, tmp_path):
    project = shutil.copytree(completed_project, tmp_path / "copy")
    assert "Nothing to be done" in run_pcaflow(project, "run", "config.yaml", "--", "-n", "--slurm-requeue")
