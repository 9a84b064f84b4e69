"""Sharded, partitioned, wide and sampled tables, with the in-process executor."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from tests.support import (
    compute_reference_eigenvalues,
    hash_result_files,
    make_example_frame,
    read_csv,
    read_eigenvalues,
    read_json,
    read_page_text,
    run_cli,
    run_rules,
    write_config,
)


def run_analysis(directory, *options, expect_success=True, runner=run_cli, **settings):
    write_config(directory, t=settings)
    return runner(directory, "run", "config.yaml", "--no-report", *options, expect_success=expect_success)


def assert_audit_passes(results, deep=False):
    stored_results = StoredResults(results, None)
    assert run_audit(stored_results).unconfirmed == {}
    assert not deep or "SVD" in run_deep_audit(stored_results)[0]


def test_medium_csv_uses_two_shards_and_one_scores_file(tmp_path):
    frame, results = make_example_frame(200_000).assign(note="x" * 150), tmp_path / "results/t"
    frame.loc[199_000, "note"] = "Crème"
    frame.assign(site="plain").to_csv(tmp_path / "t.csv", index=False, encoding="cp1252")
    run_analysis(tmp_path, source="t.csv")
    assert len(read_json(results / "manifest.json")["shards"]) == 2
    assert (results / "scores.parquet").is_file()
    assert pd.read_parquet(results / "scores.parquet")["note"].tolist() == frame["note"].tolist()
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(frame), rtol=1e-12)


def test_invalid_value_in_later_shard_reports_source_row(tmp_path):
    frame = make_example_frame(3000).astype({"flow": object})
    frame.loc[2498, "flow"] = "<0.5"
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert "t.csv, row 2500, column 'flow': '<0.5'" in run_analysis(
        tmp_path, expect_success=False, source="t.csv", shard_mb=0.04
    )


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_schema_is_inferred_across_partitions(tmp_path, missing):
    """Partition a has codes with leading zeros, b has uppercase names in reverse order, and c is empty."""
    first = make_example_frame(30, 1).assign(area=["01001", "01003"] * 15)
    second = make_example_frame(30, 2).assign(area=["48001", None, "48007"] * 10)
    second.loc[4, "flow"] = None
    first.to_parquet(tmp_path / "a.parquet")
    second.iloc[:, ::-1].rename(columns=str.upper).to_parquet(tmp_path / "b.parquet")
    first[:0].to_parquet(tmp_path / "c.parquet")
    run_analysis(tmp_path, source="*.parquet", missing=missing)
    expected = pd.concat([first, second])
    expected = (
        expected.dropna(subset="flow") if missing == "drop" else expected.fillna({"flow": expected["flow"].mean()})
    )
    np.testing.assert_allclose(
        read_eigenvalues(tmp_path / "results/t"), compute_reference_eigenvalues(expected), rtol=1e-13
    )
    assert pd.read_parquet(tmp_path / "results/t/scores.parquet")["area"].iloc[[0, -1]].tolist() == ["01001", "48007"]
    first.drop(columns="ph").to_parquet(tmp_path / "d.parquet")
    assert "d.parquet lacks 'ph'" in run_analysis(tmp_path, expect_success=False, source="*.parquet", missing=missing)


def test_toggling_report_matches_clean_run(tmp_path):
    def run_and_hash(directory, report):
        return hash_result_files(
            run_rules(tmp_path / directory, source="../t.csv", shard_mb=0.01, resamples=20, report=report)
        )

    make_example_frame(600).to_csv(tmp_path / "t.csv", index=False)
    for directory in ("reused", "with", "without"):
        (tmp_path / directory).mkdir()
    assert "steps/scores/part-00001.parquet" in run_and_hash("reused", report=False)
    expected = run_and_hash("with", report=True)
    assert run_and_hash("reused", report=True) == expected
    assert run_and_hash("reused", report=False) == expected
    make_example_frame(600, seed=1).to_csv(tmp_path / "t.csv", index=False)
    assert run_and_hash("reused", report=False) == run_and_hash("without", report=False)


def test_wide_table_uses_row_gram_matrix_and_partial_spectrum(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(620, 3)) @ rng.normal(size=(3, 800)) + rng.normal(size=(620, 800))
    pd.DataFrame(values).add_prefix("gene ").to_parquet(tmp_path / "t.parquet")
    assert "619, explaining 100.0%" in run_cli(tmp_path, "run", "t.parquet", "--components", "all", "--no-report")
    run_cli(tmp_path, "run", "t.parquet", "--components", 5)
    results = tmp_path / "results/t"
    assert np.load(results / "steps/gram.npy").shape == (620, 620)
    np.testing.assert_allclose(
        read_csv(results / "variance.csv")["proportion"], compute_reference_eigenvalues(values)[:11] / 800, rtol=1e-12
    )
    verification = read_json(results / "verification.json")
    assert (verification["passed"], verification["complete"]) == (True, False)
    assert "800 variables: 50 drawn" in (results / "figures/biplot.svg").read_text()
    assert "percentages are of the total variance" in read_page_text(results / "report.html")
    assert_audit_passes(results, deep=True)


def test_sampling_is_reported_and_retains_outliers(tmp_path):
    frame = make_example_frame(120_000).assign(spill=0.0)
    frame.loc[[11, 70_000, 119_000], "spill"] = [9.5, 7.5, 8.5]
    frame.to_parquet(tmp_path / "t.parquet")
    run_cli(tmp_path, "run", "t.parquet", "--components", 3)
    text = " ".join(read_page_text(tmp_path / "results/t/report.html").split())
    assert "sample of 100,000 of the 120,000 rows" in text
    assert "resamples of all 120,000 rows" in text
    assert "influential rows contribute most of the variance of PC2" in text
    assert "The largest T² is that of Zürich 11. Its main contributions: spill high" in text
    figure = (tmp_path / "results/t/figures/scores.svg").read_text()
    assert all(phrase in figure for phrase in ("of 120,000 rows", ">Zürich 11<", ">Zürich 70000<", ">Zürich 119000<"))
