"""The retention rules under preprocessing and exact linear dependences."""

import numpy as np
import pandas as pd
import pytest

import pcaflow
from calibration.retention import simulate_rule
from calibration.tables import Cell
from pcaflow.errors import PcaflowError
from pcaflow.preprocessing.ranks import RankTransformer
from pcaflow.statistics.cross_validation import cross_validate
from pcaflow.statistics.retention import compute_rank_thresholds, count_leading_above
from tests.statistics.tables import make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_json, read_page_text, run_cli, write_config

FINDING = "No component stands out from noise"


def make_independent_parts(row_count=400):
    return np.random.default_rng(1).lognormal(0, np.linspace(0.3, 1.5, 9), (row_count, 9))


@pytest.mark.parametrize("replicate_count", [20, 39, 58, 100])
def test_threshold_is_exceeded_by_at_most_5_percent_of_exchangeable_values(replicate_count):
    values = np.arange(replicate_count + 1.0)
    exceeds = [value > compute_rank_thresholds(np.delete(values, index)[:, None]) for index, value in enumerate(values)]
    assert np.sum(exceeds) == (replicate_count + 1) // 20


@pytest.mark.parametrize("rule", ["parallel", "cv"])
def test_independent_parts_are_reported_as_noise(tmp_path, rule):
    frame = make_frame(make_independent_parts())
    frame.to_csv(tmp_path / "t.csv", index=False)
    write_config(tmp_path, t={"source": "t.csv", "transform": "clr", "components": rule})
    assert FINDING in run_cli(tmp_path, "run", "config.yaml", *([] if rule == "cv" else ["--no-report"]))
    results = tmp_path / "results/t"
    assert read_json(results / "model.json")["kept_by"] == "minimum"
    assert FINDING in pcaflow.load(results).notes[-1]
    assert FINDING in pcaflow.fit(frame, rule, transform="clr").notes[-1]
    if rule == "cv":
        assert FINDING in read_page_text(results / "report.html")
        assert set(pd.read_csv(results / "retention.csv")["is_signal"]) == {0}


@pytest.mark.parametrize("settings", [{"transform": "snv"}, {"missing": "model"}], ids=str)
def test_workflow_on_sharded_raw_sample_matches_in_memory(tmp_path, monkeypatch, settings):
    monkeypatch.setattr("pcaflow.statistics.sampling.MAX_RAW_SAMPLE_ROWS", 300)
    values = make_low_rank_matrix(3000, 12, 2, strength=1.5)
    if "missing" in settings:
        values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    frame = make_frame(values)
    results = run_workflow(tmp_path, frame, "model.json", components="parallel", shard_mb=0.25, **settings)
    stored, estimator = read_json(results / "steps/parallel.json"), pcaflow.fit(frame, "parallel", **settings)
    assert len(list(results.glob("steps/raw_sample/*.parquet"))) > 1
    assert (stored["rows"], estimator.n_components_) == (300, 2)
    np.testing.assert_allclose(stored["thresholds"], estimator.evidence.thresholds, rtol=1e-6, atol=1e-9)


def test_columns_missing_in_the_same_rows_yield_no_component():
    rng, false_count = np.random.default_rng(0), 0
    for _ in range(10):
        values = rng.normal(size=(200, 10))
        values[:140, :8] = np.nan
        estimator = pcaflow.fit(values, "parallel", missing="mean", permutations=20)
        false_count += count_leading_above(estimator.eigenvalues, estimator.evidence.thresholds)
    assert false_count <= 2


def test_rejected_permutations_give_a_reason_instead_of_thresholds(tmp_path):
    """Each row has one non-zero value, so nearly every permutation has a constant row."""
    rng = np.random.default_rng(0)
    frame = make_frame(np.eye(6)[rng.integers(0, 6, 60)] * rng.lognormal(size=(60, 1)))
    stored = read_json(run_workflow(tmp_path, frame, "steps/parallel.json", transform="snv") / "steps/parallel.json")
    assert stored["thresholds"] == [] and "preprocessing rejects" in stored["failure"]
    with pytest.raises(PcaflowError, match="Set `components` to a count"):
        pcaflow.fit(frame, "parallel", transform="snv")


@pytest.mark.parametrize("dependence", ["total", "rounded total", "row centering"])
def test_cross_validation_ignores_linear_dependence(dependence):
    for seed in range(5):
        values = make_low_rank_matrix(300, 9, 2, seed, 2.0)
        if dependence == "row centering":
            values -= values.mean(axis=1, keepdims=True)
        else:
            values = np.column_stack([values, values.sum(axis=1)]).round(1 if dependence == "rounded total" else 15)
        assert cross_validate(values / values.std(axis=0), None, True, 0).component_count == 2


def test_mca_rules_count_one_dimension_less_per_variable(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).choice(["red", "green", "blue"], (300, 8)), columns=list("abcdefgh"))
    results = run_workflow(tmp_path, frame, "retention.csv", categories=list(frame), components="cv")
    retention, rules = pd.read_csv(results / "retention.csv"), read_json(results / "steps/interpretation.json")["rules"]
    np.testing.assert_allclose(retention["kaiser"], 1 / 8)
    assert rules["kaiser"]["count"] == (retention["eigenvalue"] > 1 / 8).sum()
    assert (rules["broken_stick"]["count"], rules["cv"]["count"]) == (0, 0)


def test_imputation_error_of_extreme_rows_is_no_component():
    cell = Cell("missing_mean", "wide", "lognormal")
    outcomes = [simulate_rule("parallel", cell, np.random.default_rng(seed)) for seed in range(8)]
    assert all(outcome["exactly the 2 planted"] for outcome in outcomes)


def test_cross_validation_fits_preprocessing_without_the_test_rows(monkeypatch):
    row_counts, fit_ranks = [], RankTransformer.fit

    def record_row_count(stream, settings):
        row_counts.append(stream.row_count)
        return fit_ranks(stream, settings)

    monkeypatch.setattr(RankTransformer, "fit", record_row_count)
    estimator = pcaflow.fit(np.exp(make_low_rank_matrix(2000, 12, 2)), "cv", transform="rank")
    assert (estimator.n_components_, row_counts) == (2, [2000] + [1800] * 10)


def test_cross_validation_keeps_the_preprocessor_for_a_fold_that_cannot_be_fitted():
    values = make_low_rank_matrix(100, 12, 2)
    values[1:, 0] = np.nan
    assert pcaflow.fit(values, "cv", missing="mean", scaling="center").n_components_ == 2


def test_wide_cross_validation_holds_out_indicators_together():
    values = np.repeat(np.random.default_rng(0).normal(size=(40, 45)), 4, axis=1)
    assert cross_validate(values, None, True, 0).component_count > 0
    assert cross_validate(values, None, True, 0, variable_indices=np.arange(180) // 4).component_count == 0
