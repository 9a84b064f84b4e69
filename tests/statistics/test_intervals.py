"""Intervals through preprocessing, and the reasons that replace them."""

import numpy as np
import pytest

from pcaflow.pipeline import intervals as interval_step
from pcaflow.preprocessing.imputation import LowRankImputer
from pcaflow.statistics.bootstrap import FAILED_REFITS, TIED_COMPONENTS, TOO_FEW_ROWS
from tests.statistics.tables import make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_csv, read_json

STABILITY = "steps/stability.json"


def test_eight_rows_give_a_reason_in_the_files_and_the_report(tmp_path):
    results = run_workflow(
        tmp_path, make_frame(make_low_rank_matrix(8, 50, 1)), "report.html", components=2, permutations=0
    )
    intervals = read_csv(results / "variance_intervals.csv")
    assert intervals["reason"].tolist() == [TOO_FEW_ROWS] * 2
    assert intervals[["lower", "upper"]].isna().all(axis=None)
    assert read_csv(results / "loadings_lower.csv")[["PC1", "PC2"]].isna().all(axis=None)
    assert f"No confidence intervals are given for PC1 and PC2: {TOO_FEW_ROWS}" in (results / "report.html").read_text()


def test_noise_components_have_no_intervals(tmp_path):
    results = run_workflow(tmp_path, make_frame(make_low_rank_matrix(300, 20, 1)), STABILITY, scaling="center")
    reasons, intervals = read_json(results / STABILITY)["absence_reasons"], read_csv(results / "variance_intervals.csv")
    assert reasons[:4] == ["", *[TIED_COMPONENTS] * 3]
    assert intervals["lower"].isna().tolist() == list(map(bool, reasons))


def test_frequently_failing_refits_give_a_reason(tmp_path):
    values = make_low_rank_matrix(60, 4, 1)
    values[1:, 0] = np.nan  # a third of the resamples have no value to impute from
    settings = {"missing": "mean", "include": ["c0"], "scaling": "center", "components": 1}
    results = run_workflow(tmp_path, make_frame(values), STABILITY, **settings)
    assert read_json(results / STABILITY)["absence_reasons"] == [FAILED_REFITS]


@pytest.mark.parametrize("refit_budget", [0, 10**9], ids=["paired sample", "every resample"])
def test_refitting_the_imputation_widens_the_interval_of_a_sparse_column(tmp_path, monkeypatch, refit_budget):
    monkeypatch.setattr(interval_step, "REFIT_BUDGET", refit_budget)
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 1)) + rng.normal(size=(200, 6))
    values[80:, 0] = np.nan
    settings = {"missing": "model", "include": ["c0"], "components": 1, "resamples": 40}

    def compute_width(name):
        results = run_workflow(tmp_path, make_frame(values), STABILITY, name=name, **settings)
        lower, upper = (read_csv(results / f"loadings_{end}.csv")["PC1"].iloc[0] for end in ("lower", "upper"))
        return upper - lower

    refitted_width = compute_width("refitted")
    monkeypatch.setattr(LowRankImputer, "relative_fit_cost", 0)
    assert refitted_width > 1.2 * compute_width("fixed")
