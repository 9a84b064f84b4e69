"""Snakemake's `--dry-run`, `--list-changes`, `--touch` and `--forcerun` are consistent with a real run."""

import os
import re
import shutil
import time

import pytest

from tests.support import JobTracker, hash_result_files, make_example_frame, run_snakemake, write_config


@pytest.fixture(scope="module")
def template_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tools")
    make_example_frame().to_csv(directory / "t.csv", index=False)
    write_config(directory, t={"source": "t.csv", "components": 2})
    run_workflow(directory)
    return directory


@pytest.fixture
def project(template_project, tmp_path):
    return shutil.copytree(template_project, tmp_path / "copy")


def run_workflow(directory, *arguments, **options):
    return run_snakemake(directory, *arguments, "--configfile", "config.yaml", "--config", "report=False", **options)


def parse_reasons(dry_run_output):
    return dict(re.findall(r"^ *rule (\w+):\n(?:.+\n)*? +reason: (.*)", dry_run_output, re.MULTILINE))


def test_dry_run_and_list_changes_name_the_changed_setting(project):
    write_config(project, t={"source": "t.csv", "components": "all"})
    output = run_workflow(project, "--dry-run")
    reasons = parse_reasons(output)
    assert "Job eigen of t is outdated: params changed (components)." in output
    assert reasons["eigen"] == "Updated input files: results/.pcaflow/t/fingerprints/eigen.json"
    assert reasons["verify"].startswith("Input files updated by another job")
    assert "gram" not in reasons
    assert "Forced" not in output
    changed_outputs = run_workflow(project, "--list-changes", "params").split()
    assert "results/t/steps/eigenvalues.npy" in changed_outputs
    assert "results/t/steps/gram.npy" not in changed_outputs


def test_touch_accepts_a_changed_setting_but_not_a_changed_source(project):
    original_hashes = hash_result_files(project / "results/t")
    write_config(project, t={"source": "t.csv", "components": 3})
    run_workflow(project, "--touch")
    assert "Nothing to be done" in run_workflow(project)
    assert hash_result_files(project / "results/t") == original_hashes
    make_example_frame(seed=1).to_csv(project / "t.csv", index=False)
    run_workflow(project, "--touch")
    assert "t.csv changed" in run_workflow(project, "--dry-run")


def test_forcerun_reruns_the_downstream_jobs(project):
    job_tracker = JobTracker(project / "results/t")
    run_workflow(project, "--forcerun", "model")
    assert job_tracker.poll_rules() == {"model", "project", "check_scores", "manifest"}


def test_future_output_mtimes_do_not_mask_source_change(project):
    for path in (project / "results").rglob("*"):
        os.utime(path, (time.time() + 3600,) * 2)
    make_example_frame(seed=1).to_csv(project / "t.csv", index=False)
    assert "read" in parse_reasons(run_workflow(project, "--dry-run"))


def test_an_optional_output_can_be_requested_by_name(project):
    run_workflow(project, "results/t/variance_intervals.csv")
    assert (project / "results/t/variance_intervals.csv").read_text().startswith("component,proportion,lower,upper")
    assert "This analysis has no groups.csv" in run_workflow(project, "results/t/groups.csv", expect_success=False)
