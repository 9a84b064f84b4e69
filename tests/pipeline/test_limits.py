"""Control limits through the whole pipeline: outliers, absence, and the samples of tall tables."""

import numpy as np
import pytest

import pcaflow
from pcaflow.pipeline.tables import RawTable
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.provenance.files import read_json
from pcaflow.statistics.control_limits import LimitEstimator
from tests.statistics.tables import assert_limits_close, fit_rows, make_frame, make_low_rank_matrix
from tests.support import run_rules

LIMIT_KEYS = ("t2", "t2_new", "q", "q_new")


def compute_exceedance_rates(model, values, is_new):
    scored = model.score_rows(RowBatch(values), is_new=is_new)
    return [scored.t2_exceeds_limit.mean(), scored.q_exceeds_limit.mean()]


@pytest.mark.parametrize(
    ("row_count", "outlier_count", "settings"),
    [(300, 12, {}), (3000, 120, {}), (60, 10, {"robust": True}), (300, 50, {"robust": True})],
)
def test_separated_outliers_are_flagged_and_do_not_widen_the_limits(row_count, outlier_count, settings):
    values, rng = make_low_rank_matrix(row_count + 50, 30, 2), np.random.default_rng(1)
    training, noisy = values[:row_count], values[row_count:] + 2 * rng.normal(size=(50, 30))
    training[:outlier_count] += 4 * rng.normal(size=(outlier_count, 30))
    model = fit_rows(training, components=2, **settings).model
    assert compute_exceedance_rates(model, training[:outlier_count], False)[1] == 1
    assert compute_exceedance_rates(model, training[outlier_count:], False)[1] <= 0.03
    assert compute_exceedance_rates(model, noisy, True)[1] >= 0.9


@pytest.mark.parametrize(("row_count", "column_count"), [(2000, 12), (1200, 100), (200, 600)])
def test_limits_without_refits_hold_for_lognormal_rows(row_count, column_count):
    rates = []
    for seed in range(6):
        values = np.exp(make_low_rank_matrix(row_count + 1000, column_count, 2, seed, 0.5))
        model = fit_rows(values[:row_count], components=2).model
        rates.append(
            compute_exceedance_rates(model, values[:row_count], False)
            + compute_exceedance_rates(model, values[row_count:], True)
        )
    assert np.mean(rates, axis=0) == pytest.approx([0.011] * 4, abs=0.009)


@pytest.mark.parametrize(("row_count", "alpha", "required_count"), [(8, 0.01, 10), (60, 0.001, 100)])
def test_too_few_rows_give_a_reason_instead_of_limits(tmp_path, row_count, alpha, required_count):
    frame = make_frame(make_low_rank_matrix(row_count, 5, 2))
    frame.to_csv(tmp_path / "t.csv", index=False)
    directory = run_rules(tmp_path, source="t.csv", components=2, alpha=alpha)
    reason = f"T² and Q have no limits: alpha = {alpha} needs at least {required_count} rows, got {row_count}."
    expected = {"alpha": alpha, "reason": reason} | dict.fromkeys(LIMIT_KEYS)
    assert read_json(directory / "model.json")["limits"] == expected
    for estimator in (pcaflow.load(directory), pcaflow.PCA(2, alpha=alpha).fit(frame)):
        assert estimator.limits == expected
        with pytest.warns(UserWarning, match="have no limits"):
            estimator.diagnose(frame)


@pytest.mark.parametrize(("row_count", "column_count"), [(5000, 6), (30, 50)])
@pytest.mark.parametrize("settings", [{}, {"robust": True, "transform": "log"}], ids=["plain", "robust"])
def test_workflow_and_estimator_agree(tmp_path, row_count, column_count, settings):
    values = make_low_rank_matrix(row_count, column_count, 2, strength=0.5)
    values[:2] *= 5
    frame = make_frame(np.exp(values))
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=700)
    directory = run_rules(tmp_path, source="t.parquet", components=2, **settings)
    expected = pcaflow.PCA(2, **settings).fit(frame).limits
    assert_limits_close(read_json(directory / "model.json")["limits"], expected, 1e-8)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_huge_table_is_read_in_part_unless_that_is_unrepresentative(tmp_path, monkeypatch, is_sorted):
    monkeypatch.setattr("pcaflow.pipeline.partial_sample.MAX_FULL_READ_ELEMENTS", 0)
    passes, read_raw_blocks = [], RawTable.read_raw_blocks
    monkeypatch.setattr(
        RawTable, "read_raw_blocks", lambda *args, **kwargs: passes.append(1) or read_raw_blocks(*args, **kwargs)
    )
    values = make_low_rank_matrix(20_000, 6, 2)
    values[:4000] *= 3 if is_sorted else 1
    make_frame(values).to_parquet(tmp_path / "t.parquet", row_group_size=4000)
    model = pcaflow.load(run_rules(tmp_path, source="t.parquet", components=2)).model
    assert len(passes) == 1 + is_sorted  # `project` makes one
    assert compute_exceedance_rates(model, values, False) == pytest.approx([0.01, 0.01], abs=0.006)


def test_indicator_columns_do_not_hide_heavy_tails():
    rng = np.random.default_rng(0)
    indicators = rng.random((40, 60)) < 0.4
    assert LimitEstimator.from_rows(np.hstack([indicators, rng.normal(size=(40, 10))]), 0.01).is_light_tailed
    assert not LimitEstimator.from_rows(np.hstack([indicators, rng.lognormal(size=(40, 10))]), 0.01).is_light_tailed


def test_robust_excludes_one_percent_of_small_clean_tables():
    counts = [
        fit_rows(
            make_low_rank_matrix(20 + seed % 11, 8, seed % 3, seed), robust=True, alpha=0.001
        ).model.preprocessor.outlier_count
        for seed in range(200)
    ]
    assert 0.003 <= np.mean(counts) / 25 <= 0.02
