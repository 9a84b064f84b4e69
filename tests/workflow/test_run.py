"""End-to-end tests of `pcaflow run` and `pcaflow apply`."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml

from tests.support import (
    ROOT,
    JobTracker,
    compute_reference_eigenvalues,
    hash_result_files,
    make_example_frame,
    read_csv,
    read_eigenvalues,
    run_cli,
    run_pcaflow,
    run_snakemake,
    write_config,
)

FRAME = make_example_frame()


def test_table_runs_without_config_and_with_saved_config(tmp_path):
    FRAME.assign(id=range(1, 41), level=14.62).to_excel(tmp_path / "survey.xlsx", index=False)
    output = run_pcaflow(tmp_path, "run", "survey.xlsx")
    expected = (
        "40 retained",
        "depth, flow, load, ph",
        "id (it counts the rows)",
        "level (it is constant)",
        "results/survey/report.html",
    )
    assert [phrase for phrase in expected if phrase not in output] == []
    assert "jobid" not in output
    results, saved_config_path = tmp_path / "results/survey", tmp_path / "results/survey.yaml"
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(FRAME), rtol=1e-13)
    job_tracker, scores_hash = JobTracker(results), hash_result_files(results)["scores.parquet"]
    assert "Nothing to be done" in run_pcaflow(tmp_path, "run", "survey.xlsx")
    assert job_tracker.poll_jobs() == set()

    run_cli(tmp_path, "run", saved_config_path, "--no-report")
    assert hash_result_files(results)["scores.parquet"] == scores_hash
    config = yaml.safe_load(saved_config_path.read_text())
    config["analyses"]["survey"] |= {"labels": ["site"], "include": ["id"]}
    saved_config_path.write_text(edited_text := yaml.safe_dump(config))
    assert "ph, id" in run_cli(tmp_path, "run", saved_config_path, "--no-report")
    assert "left alone" in run_cli(tmp_path, "run", "survey.xlsx", "--no-report")
    assert saved_config_path.read_text() == edited_text
    assert not (results / "report.html").exists()


def test_special_characters_in_paths_and_values_are_escaped(tmp_path):
    directory = tmp_path / 'Jo\'s "café" {data} $HOME'
    directory.mkdir()
    names = {"depth": "=1+1", "flow": "$a_b$", "load": "<b>load</b>", "ph": "_pH\x1b 值"}
    frame = FRAME.assign(site=["=cmd()", "$\\frac$", "@x", "_low"] * 10).rename(columns=names)
    frame.to_csv(directory / "é {x} [1]; it's.csv", index=False)
    run_pcaflow(
        directory,
        "run",
        "é {x} [1]; it's.csv",
        "--out",
        "out {put} é's",
        "--name",
        "odd",
        "--set",
        "plots={colour: site}",
    )
    results = directory / "out {put} é's/odd"
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(FRAME), rtol=1e-13)
    assert "$a_b$" in (results / "figures/circle.svg").read_text()
    assert all(label in (results / "figures/scores.svg").read_text() for label in (">$\\frac$ (", ">_low ("))
    assert "&lt;b&gt;load" in (results / "report.html").read_text()
    cells = [cell for sheet in openpyxl.load_workbook(results / "results.xlsx") for row in sheet for cell in row]
    assert {"=1+1", "=cmd()"} <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" for cell in cells)
    assert read_csv(results / "eigenvectors.csv")["variable"][0] == "'=1+1"
    run_cli(directory, "apply", results, "é {x} [1]; it's.csv", "-o", "new {1}.csv")
    assert read_csv(directory / "new {1}.csv")["site"][0] == "'=cmd()"
    run_cli(directory, "audit", results, "--deep")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["survy.csv"], "Did you mean 'survey.csv'"),
        (["survey.csv", "--components", "9"], "at most 4"),
        (["survey.csv", "--components", "many"], "must be a count"),
        (["survey.csv", "--", "--no-such-option"], "--no-such-option"),
        (["none-*.csv"], "No file matches"),
        (["none.yaml"], "does not exist"),
        (["--name", "bostn"], "Did you mean 'boston'"),
    ],
)
def test_error_output_has_at_most_two_lines(tmp_path, arguments, expected_message):
    FRAME.to_csv(tmp_path / "survey.csv", index=False)
    runner = run_pcaflow if "--" in arguments else run_cli
    lines = [
        line
        for line in runner(tmp_path, "run", *arguments, expect_success=False).splitlines()
        if not line.startswith("[")
    ]
    assert len(lines) <= 2
    assert expected_message in lines[0]


def test_uncentered_boston_builds_requested_targets(tmp_path):
    targets = [f"results/boston/{name}" for name in ("comparison.csv", "cleaned.parquet", "scaled.parquet")]
    run_pcaflow(tmp_path, "run", "--name", "boston", "--scaling", "none", "--", *targets)
    assert read_csv(tmp_path / targets[0])["mse_ours"][1] == pytest.approx(1261.144176, abs=5e-7)
    source = read_csv(ROOT / "resources/boston_house_prices.csv")
    for target in targets[1:]:
        np.testing.assert_array_equal(pd.read_parquet(tmp_path / target)[source.columns], source)


def test_snakemake_runs_only_configured_analyses_and_builds_its_report(completed_project, tmp_path):
    (tmp_path / "project").mkdir()
    for name in ("config.yaml", "survey.csv"):
        shutil.copy(completed_project / name, tmp_path / "project")
    output = run_snakemake(tmp_path, "--cores", 1, "--configfile", "project/config.yaml")
    assert "eligible for caching" not in output
    assert sorted(path.name for path in (tmp_path / "results").glob("[!.]*")) == ["index.html", "survey"]
    # The output is byte-identical across directories, entry points and core counts.
    assert hash_result_files(tmp_path / "results/survey") == hash_result_files(completed_project / "results/survey")
    assert "Nothing to be done" in run_pcaflow(tmp_path, "run", "project/config.yaml")
    run_snakemake(tmp_path, "--report", "report.html", "--configfile", "project/config.yaml")
    assert "biplot" in (tmp_path / "report.html").read_text()


def test_module_reads_output_of_upstream_rule(tmp_path):
    (tmp_path / "Snakefile").write_text(f"""
module pca:
    snakefile: {str(ROOT / "workflow/Snakefile")!r}
    config: {{"analyses": {{"made": {{"source": "made.csv"}}}}, "report": False, "results": "pca"}}

use rule * from pca as pca_*

rule make_table:
    input: "raw.csv"
    output: "made.csv"
    shell: "cp {{input}} {{output}}"
""")
    for frame in (FRAME, make_example_frame(seed=1)):
        frame.to_csv(tmp_path / "raw.csv", index=False)
        run_snakemake(tmp_path, "--cores", 2, root=tmp_path)
        np.testing.assert_allclose(
            read_eigenvalues(tmp_path / "pca/made"), compute_reference_eigenvalues(frame), rtol=1e-13
        )
    assert "Nothing to be done" in run_snakemake(tmp_path, "--cores", 2, root=tmp_path)


def test_both_entry_points_reject_invalid_config_before_any_job(tmp_path):
    write_config(tmp_path, survey={"source": "a.csv", "scalling": "none"})
    assert len(run_cli(tmp_path, "run", "config.yaml", expect_success=False).splitlines()) == 1
    assert "Did you mean 'scaling'" in run_snakemake(tmp_path, "--configfile", "config.yaml", expect_success=False)
    assert not (tmp_path / "results").exists()
