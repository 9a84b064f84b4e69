"""Influential rows, label associations and recommendations, on synthetic tables."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.stats import f_oneway

from pcaflow.errors import PcaflowError
from pcaflow.statistics.influential_rows import (
    MIN_TOTAL_CONTRIBUTION,
    find_unstable_components,
    list_influential_rows,
)
from pcaflow.statistics.label_association import apply_holm_correction, compute_label_effects, compute_power_sums
from pcaflow.statistics.supplementary import GroupMeans
from tests.statistics.tables import STATISTICS_OUTPUTS, fit_matrix, make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_csv, read_json, run_rules


def analyze_influential_rows(values, method="standardize", component_count=3):
    """Return the percent contribution of the top 5 rows to each component, and the unstable components."""
    fit = fit_matrix(values, method, component_count)
    influential_rows = list_influential_rows(fit, fit.scaling.transform(values), np.ones(len(values)), component_count)
    contributions = np.array([row.contributions for row in influential_rows])
    return np.sort(contributions, axis=0)[-5:].sum(axis=0), find_unstable_components(fit, influential_rows)


def test_gaussian_rows_rarely_yield_unstable_components():
    results = [analyze_influential_rows(make_low_rank_matrix(50, 8, 2, seed)) for seed in range(60)]
    assert np.mean([top_contributions > 50 for top_contributions, _ in results]) > 0.05
    assert sum(len(unstable_components) for _, unstable_components in results) <= 1


def test_outliers_along_component_do_not_make_it_unstable():
    values = make_low_rank_matrix(200, 8, 1, strength=3)
    values[:5] += 100 * fit_matrix(values, "center").spectrum.components[:, 0]
    top_contributions, unstable_components = analyze_influential_rows(values, "center", 1)
    assert top_contributions[0] > MIN_TOTAL_CONTRIBUTION
    assert unstable_components == []


@pytest.mark.parametrize("column_count", [10, 300])
@pytest.mark.parametrize("method", ["standardize", "center"])
def test_downdate_angle_matches_refit_without_influential_rows(column_count, method):
    values = make_low_rank_matrix(120, column_count, 1, strength=0.5)
    values[:5] += 15 * np.random.default_rng(5).normal(size=column_count)
    actual = analyze_influential_rows(values, method)[1][0]
    cosines = (
        fit_matrix(values, method).spectrum.components[:, 0] @ fit_matrix(values[5:], method).spectrum.components[:, :6]
    )
    assert (actual.component_index, sorted(actual.row_names)) == (0, list("01234"))
    assert actual.angle_degrees == pytest.approx(np.degrees(np.arccos(np.abs(cosines).max())), rel=1e-8)


def compute_label_effect(codes, scores, weights=None):
    group_means = GroupMeans()
    group_means.add_rows([str(code) for code in range(codes.max() + 1)], codes, scores, weights)
    center, ones = np.average(scores, axis=0, weights=weights), np.ones(scores.shape[1])
    return compute_label_effects({"label": group_means}, compute_power_sums(scores, weights, center, ones), ones)[0]


def test_label_p_value_matches_f_test_up_to_kurtosis_correction():
    codes = np.arange(60) % 4
    scores = np.random.default_rng(0).normal(size=(60, 1)) + 0.4 * codes[:, None]
    expected, actual = f_oneway(*(scores[codes == code, 0] for code in range(4))), compute_label_effect(codes, scores)
    assert expected.pvalue <= actual.p_values[0] <= 1.01 * expected.pvalue
    assert actual.eta_squared[0] == pytest.approx(3 * expected.statistic / (3 * expected.statistic + 56))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_independent_label_with_many_groups_has_nominal_false_positive_rate(is_weighted):
    rng, codes = np.random.default_rng(0), np.arange(100) % 40
    weights = rng.lognormal(size=100) if is_weighted else None
    p_values = [compute_label_effect(codes, rng.normal(size=(100, 1)), weights).p_values[0] for _ in range(600)]
    rate = np.mean(np.less(p_values, 0.05))
    assert rate <= 0.08
    assert is_weighted or rate >= 0.025  # Kish's effective sample size is conservative for small groups


def test_label_test_is_robust_to_outlier_in_singleton_group():
    codes, tables = np.minimum(np.arange(100), 8), np.random.default_rng(0).lognormal(0, 1.5, (100, 400))
    assert np.mean(f_oneway(*(tables[codes == code] for code in range(9))).pvalue < 0.01) > 0.05
    assert np.mean([compute_label_effect(codes, scores[:, None]).p_values[0] < 0.01 for scores in tables.T]) <= 0.01


def test_holm_correction_adjusts_p_values():
    assert apply_holm_correction(np.array([0.04, 0.01, 0.03, 0.5])) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.fixture(scope="module")
def results_directories(tmp_path_factory):
    """The results of one table, analyzed as a single shard and as several shards."""
    project_directory, rng = tmp_path_factory.mktemp("batches"), np.random.default_rng(0)
    values, plate = make_low_rank_matrix(2400, 6, 1, strength=0.3), np.arange(2400) // 600
    values[:, :3] += 3 * plate[:, None]
    values[[5, 900, 2300], 3:5] += [70, -70]
    labels = {"name": [f"n{row}" for row in range(2400)], "plate": [f"p{number}" for number in plate]}
    frame = make_frame(values, **labels, shift=rng.choice(["day", "night"], 2400), extra=values[:, 0] ** 2)
    settings = {"components": 3, "supplementary": ["extra", "shift"], "resamples": 50}
    return [
        run_workflow(project_directory, frame, *STATISTICS_OUTPUTS, name=f"t{size}", shard_mb=size / 10, **settings)
        for size in (100, 1)
    ]


def test_batch_effect_is_detected_in_ordinary_label(results_directories):
    labels = {label["name"]: label for label in read_json(results_directories[0] / "steps/supplement.json")["labels"]}
    scores = pd.read_parquet(results_directories[0] / "scores.parquet")
    expected = scores.groupby("plate")["PC1"].transform("mean").var() / scores["PC1"].var()
    assert {name: label["explains"] for name, label in labels.items()} == {"plate": [0], "shift": []}
    assert labels["plate"]["eta_squared"][0] == pytest.approx(expected, rel=1e-10)


def test_sharded_statistics_match_unsharded(results_directories):
    unsharded, sharded = results_directories
    assert (unsharded / "rows.parquet").is_file()
    assert len(list((sharded / "rows.parquet").iterdir())) > 2
    for name in ("scores.parquet", "rows.parquet", "steps/sample_rows.parquet"):
        actual, expected = (
            pd.read_parquet(results_directory / name).drop(columns="file", errors="ignore")
            for results_directory in results_directories
        )
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-7)
        assert actual["row"].tolist() == list(range(2, 2402))
    for name in ("outliers.csv", "groups.csv", "supplementary.csv"):
        actual, expected = (
            read_csv(results_directory / name).drop(columns="file", errors="ignore")
            for results_directory in results_directories
        )
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-7)
    actual, expected = (
        read_json(results_directory / "steps/diagnosis.json") for results_directory in results_directories
    )
    assert actual["beyond"] == expected["beyond"]
    assert actual["fragile"][0]["turn"] == pytest.approx(expected["fragile"][0]["turn"])
    assert [{name.split()[0] for name in component["rows"]} for component in actual["fragile"]] == [
        {"n5", "n900", "n2300"}
    ]
    intervals = read_csv(sharded / "variance_intervals.csv").query("reason.isna()")
    assert len(intervals) >= 1
    assert intervals["proportion"].between(intervals["lower"], intervals["upper"]).all()


def collect_recommended_settings(project_directory, values, *targets, **settings):
    results = run_workflow(project_directory, make_frame(values), *targets, components=2, **settings)
    recommendations = read_json(results / "steps/advice.json")
    recommendations += read_json(results / "steps/diagnosis.json")["advice"] if targets else []
    assert all(f"`{entry['setting']}`" in entry["text"] for entry in recommendations if entry["setting"])
    return [entry["setting"] for entry in recommendations]


def add_outliers(values):
    values[:3, :3] = np.linspace(38, 42, 9).reshape(3, 3) * np.abs(values).max()
    return values


RECOMMENDATION_CASES = {
    "clean": (lambda rng: make_low_rank_matrix(200, 6, 2), []),
    "ratings": (lambda rng: rng.integers(1, 6, (200, 6)), []),
    "integer measurements": (lambda rng: (1000 + 100 * make_low_rank_matrix(200, 6, 2)).astype(int), []),
    "missing values": (
        lambda rng: np.where(rng.random((200, 6)) < 0.03, np.nan, make_low_rank_matrix(200, 6, 2)),
        ["missing: model"],
    ),
    "genes": (
        lambda rng: rng.negative_binomial(2, 2 / (2 + rng.lognormal(3, 2, 300)), (8, 300)),
        ["transform: vst"],
    ),
    "counts": (lambda rng: rng.negative_binomial(1, 0.02, (200, 6)), ["transform: log1p"]),
    "positive": (lambda rng: np.exp(1.5 * make_low_rank_matrix(200, 6, 2)), ["transform: log"]),
    "zeros": (lambda rng: add_outliers(np.maximum(rng.lognormal(size=(200, 6)) - 1, 0)), ["transform: rank"]),
    "outliers": (lambda rng: add_outliers(make_low_rank_matrix(200, 8, 1, strength=0.3)), ["robust: true"]),
}


@pytest.mark.parametrize("case", RECOMMENDATION_CASES)
def test_recommendation_names_expected_setting(tmp_path, case):
    make_values, expected = RECOMMENDATION_CASES[case]
    assert (
        collect_recommended_settings(tmp_path, make_values(np.random.default_rng(0)), "steps/diagnosis.json")
        == expected
    )


def test_missing_value_recommendation_does_not_require_report(tmp_path):
    assert collect_recommended_settings(
        tmp_path, RECOMMENDATION_CASES["missing values"][0](np.random.default_rng(0))
    ) == ["missing: model"]


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_bootstrap_caveat_reports_imputed_values(tmp_path, missing):
    values = make_low_rank_matrix(60, 4, 1)
    values[[3, 9], 1] = np.nan
    results = run_workflow(tmp_path, make_frame(values), "steps/stability.json", missing=missing, resamples=20)
    assert ("imputed values (2)" in read_json(results / "steps/stability.json")["caveat"]) == (missing == "mean")


def test_varimax_with_oblimin_raises(tmp_path):
    with pytest.raises(PcaflowError, match="oblimin: cannot be combined with `varimax`"):
        run_workflow(tmp_path, make_frame(make_low_rank_matrix(20, 4, 1)), varimax=True, oblimin=True)


def test_categories_keep_scale_in_bootstrap_and_are_excluded_from_label_tests(tmp_path):
    rng = np.random.default_rng(0)
    latent_codes = rng.integers(3, size=400)
    codes_by_column = {name: np.where(rng.random(400) < 0.7, latent_codes, rng.integers(3, size=400)) for name in "abc"}
    frame = make_frame(
        make_low_rank_matrix(400, 4, 1),
        **{name: np.array(list("xyz"))[codes] for name, codes in codes_by_column.items()},
    )
    results = run_workflow(tmp_path, frame, *STATISTICS_OUTPUTS, categories=list("abc"), components="all")
    intervals = read_csv(results / "variance_intervals.csv").query("reason.isna()")
    assert len(intervals) >= 3
    assert intervals["proportion"].between(intervals["lower"], intervals["upper"]).all()
    assert (intervals["lower"] > intervals["proportion"] / 2).all()
    assert read_json(results / "steps/supplement.json")["labels"] == []


def test_decimal_label_of_outlier_keeps_precision(tmp_path):
    codes = [Decimal(10**20 + 7 * row) for row in range(30)]
    make_frame(make_low_rank_matrix(30, 4, 1), code=codes).to_parquet(tmp_path / "t.parquet")
    results = run_rules(tmp_path, "steps/diagnosis.json", report=True, source="t.parquet", labels=["code"])
    top_outlier = read_json(results / "steps/diagnosis.json")["top"]["t2"][0]
    assert top_outlier["labels"] == [str(codes[top_outlier["row"] - 1])]
