"""`pcaflow run` and `pcaflow apply`, with the in-process executor."""

import sys

import numpy as np
import pandas as pd
import pytest

from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from tests.support import (
    hash_result_files,
    make_example_frame,
    read_csv,
    read_json,
    read_page_text,
    run_cli,
    run_subprocess,
    write_config,
)

FRAME = make_example_frame()


def test_run_never_overwrites_user_files_or_other_analyses(tmp_path):
    for seed, directory in enumerate(("a", "b")):
        make_example_frame(seed=seed).to_csv(
            write_config(tmp_path / directory, survey={"source": "survey.csv"}).with_name("survey.csv"), index=False
        )
    run_cli(tmp_path, "run", "a/survey.csv", "--no-report")
    expected_checksums = hash_result_files(tmp_path / "results/survey")
    assert "results/survey-2" in run_cli(tmp_path, "run", "b/survey.csv", "--no-report")
    assert "another source" in run_cli(tmp_path, "run", "b/config.yaml", expect_success=False)
    assert hash_result_files(tmp_path / "results/survey") == expected_checksums
    assert "did not write" in run_cli(
        tmp_path, "run", "b/survey.csv", "--out", ".", "--name", "a", expect_success=False
    )
    (tmp_path / "index.html").write_text("mine")
    assert "not written by pcaflow" in run_cli(tmp_path, "run", "b/survey.csv", "--out", ".", expect_success=False)
    assert (tmp_path / "index.html").read_text() == "mine"


EDGE_CASES = {
    "two rows": (FRAME[:2], {}),
    "one component": (
        FRAME.assign(basin=["a", "b"] * 20),
        {"components": 1, "supplementary": ["basin", "ph"], "varimax": True},
    ),
    "rank one": (FRAME[["depth"]].assign(twice=2 * FRAME["depth"]), {}),
    "constant kept": (
        FRAME.assign(level=14.62, total=FRAME["depth"] + FRAME["flow"]),
        {"scaling": "center", "components": "all"},
    ),
    "wide and weighted": (
        pd.concat(
            [make_example_frame(12, seed).iloc[:, 1:].add_suffix(f" {seed}") for seed in range(9)], axis=1
        ).assign(w=np.arange(12) + 0.5),
        {"weights": "w", "scaling": "none", "components": "parallel"},
    ),
    "labels named as outputs": (
        FRAME.assign(PC1="a", row="b", file="c", T2="d", weight="e"),
        {"resamples": 0, "permutations": 0},
    ),
}


@pytest.fixture(scope="module")
def edge_case_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("unusual")
    analyses = {}
    for case, (frame, settings) in EDGE_CASES.items():
        frame.to_csv(directory / f"{case}.csv", index=False)
        analyses[case.replace(" ", "_")] = {"source": f"{case}.csv", "resamples": 20, **settings}
    run_cli(directory, "run", write_config(directory, **analyses))
    return directory / "results"


@pytest.mark.xdist_group("edge_cases")
@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_cases_produce_auditable_reports(edge_case_results, case):
    results_directory = edge_case_results / case.replace(" ", "_")
    assert not {"nan", "nan%", "inf", "None"} & set(read_page_text(results_directory / "report.html").split())
    assert "Warning" not in "".join(log.read_text() for log in (results_directory / "logs").iterdir())
    stored = StoredResults(results_directory, None)
    assert run_audit(stored).unconfirmed == {}
    assert "SVD" in " ".join(run_deep_audit(stored))


def test_comparison_is_truncated_to_numerical_rank(tmp_path):
    values = np.random.default_rng(0).normal(size=(400, 150)) * [8e6, *[1] * 149]
    pd.DataFrame(values).add_prefix("v").to_parquet(tmp_path / "t.parquet")
    run_cli(tmp_path, "run", "t.parquet", "--scaling", "center", "--", "results/t/comparison.csv")
    rank = read_json(tmp_path / "results/t/verification.json")["rank"]
    assert len(read_csv(tmp_path / "results/t/comparison.csv")) == rank < 150


def test_parallel_analysis_selects_component_count(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 3))[:, np.arange(12) % 3] + rng.normal(size=(300, 12))
    pd.DataFrame(values).add_prefix("v").to_parquet(tmp_path / "t.parquet")
    run_cli(tmp_path, "run", "t.parquet", "--components", "parallel", "--no-report")
    assert len(read_json(tmp_path / "results/t/model.json")["eigenvalues"]) == 3
    assert not (tmp_path / "results/t/figures").exists()


def test_apply_scores_new_rows_and_validates_paths_and_columns(completed_project, tmp_path):
    results_directory, frame = completed_project / "results/survey", read_csv(completed_project / "survey.csv")
    assert "missing value in flow (row 9)" in run_cli(
        tmp_path, "apply", results_directory, completed_project / "survey.csv", "-o", "same.csv"
    )
    stored_scores = pd.read_parquet(results_directory / "scores.parquet")
    pd.testing.assert_frame_equal(
        read_csv(tmp_path / "same.csv")[stored_scores.columns], stored_scores, check_exact=True
    )

    new_rows = frame.loc[:2, ["ph", "load", "site", "flow", "depth"]].rename(columns=str.upper)
    new_rows.loc[2, "LOAD"] += 500
    new_rows.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    assert "exists" in run_cli(tmp_path, "apply", results_directory, "new.csv", "-o", "same.csv", expect_success=False)
    assert "is the input" in run_cli(
        tmp_path, "apply", results_directory, "new.csv", "-o", "new.csv", "--force", expect_success=False
    )
    run_cli(tmp_path, "apply", results_directory, "new.csv", "-o", "new.parquet")
    scores = pd.read_parquet(tmp_path / "new.parquet")
    np.testing.assert_allclose(scores.loc[:1, ["PC1", "PC2"]], stored_scores.loc[:1, ["PC1", "PC2"]], atol=1e-13)
    assert scores["T2_beyond_limit"].tolist() == scores["Q_beyond_limit"].tolist() == [False, False, True]

    new_rows.drop(columns=["PH", "FLOW"]).to_csv(tmp_path / "short.csv", index=False)
    assert "'flow', 'ph'" in run_cli(
        tmp_path, "apply", results_directory, "short.csv", "-o", "x.csv", expect_success=False
    )
    assert not (tmp_path / "x.csv").exists()


@pytest.mark.parametrize(
    "python_arguments", [["-m", "pcaflow", "--help"], ["-c", "import pcaflow.execution.project, pcaflow.cli.run"]]
)
def test_startup_imports_no_numerical_library(tmp_path, python_arguments):
    imported_modules = {
        line.rpartition("|")[2].strip()
        for line in run_subprocess([sys.executable, "-X", "importtime", *python_arguments], tmp_path).splitlines()
    }
    assert "pcaflow.errors" in imported_modules
    assert not imported_modules & {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "matplotlib"}
