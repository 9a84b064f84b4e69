"""Parallel analysis of long tables, and cross-validation."""

import numpy as np
import pandas as pd
import pytest

import pcaflow
from pcaflow.statistics.cross_validation import cross_validate
from pcaflow.statistics.parallel_analysis import TailThresholds, compute_parallel_analysis
from pcaflow.statistics.retention import (
    NullModel,
    compute_permutation_thresholds,
    count_leading_above,
    make_replicate_rng,
)
from tests.statistics.tables import fit_matrix, make_column_names, make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_json

SHAPE = (6000, 40)
NOISE_GENERATORS = {
    "gaussian": lambda rng: rng.normal(size=SHAPE),
    "lognormal": lambda rng: rng.lognormal(0, 1.5, SHAPE),
    "sparse": lambda rng: rng.binomial(1, 0.003, SHAPE).astype(float),
    "sparse lognormal": lambda rng: rng.binomial(1, 0.02, SHAPE) * rng.lognormal(size=SHAPE),
}


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr("pcaflow.statistics.sampling.MAX_SAMPLE_ROWS", 600)


def fit_with_simulated_thresholds(values, weights=None, replicate_count=100, indicator_groups=None):
    fit = fit_matrix(values, components=1, weights=weights)
    rows = fit.scaling.transform(values), weights
    extremes = TailThresholds.from_moments(fit.moments, fit.scaling).find_extreme_values(*rows)
    result = compute_parallel_analysis(
        fit.moments, fit.scaling, lambda: rows, lambda: extremes, replicate_count, 0, indicator_groups=indicator_groups
    )
    assert result.is_simulated
    return fit, result.thresholds


@pytest.mark.parametrize(
    ("distribution", "is_weighted"), [*((distribution, False) for distribution in NOISE_GENERATORS), ("gaussian", True)]
)
def test_simulated_thresholds_have_nominal_exceedance_rate(small_sample, distribution, is_weighted):
    rng = np.random.default_rng(0)
    values, weights = NOISE_GENERATORS[distribution](rng), rng.lognormal(size=SHAPE[0]) if is_weighted else None
    thresholds = fit_with_simulated_thresholds(values, weights, 300)[1]
    spectra = []
    for _ in range(80):
        covariance = np.cov(rng.permuted(values.T, axis=1), aweights=weights)
        spectra.append(np.linalg.eigvalsh(covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)))[::-1])
    exceedance_rates = np.mean(spectra > thresholds, axis=0)
    print(f"exceedance rate: first eigenvalue {exceedance_rates[0]:.1%}, first ten {exceedance_rates[:10].mean():.1%}")
    assert exceedance_rates[0] <= 0.13
    assert 0.02 <= exceedance_rates[:10].mean() <= 0.09


def test_simulation_detects_weak_factor_in_tall_sparse_table(small_sample):
    rng = np.random.default_rng(0)
    values = NOISE_GENERATORS["sparse"](rng)
    values[:8, :2] = 1
    fit, thresholds = fit_with_simulated_thresholds(values)
    assert count_leading_above(fit.spectrum.eigenvalues, thresholds) == 1


def test_grouped_indicators_yield_no_spurious_component(small_sample):
    codes = np.random.default_rng(0).choice(3, (4000, 4), p=[0.6, 0.3, 0.1])
    values = np.hstack([np.eye(3)[column] for column in codes.T])
    indicator_groups = {name: f"v{index // 3}" for index, name in enumerate(make_column_names(values))}
    fit, thresholds = fit_with_simulated_thresholds(values, indicator_groups=indicator_groups)
    null_model = NullModel.from_moments(fit.moments, fit.scaling, indicator_groups)
    expected = compute_permutation_thresholds(fit.scaling.transform(values), None, null_model, 12, 100, 0)
    np.testing.assert_allclose(thresholds, expected, atol=0.02)
    assert count_leading_above(fit.spectrum.eigenvalues, expected) == 0
    assert count_leading_above(fit.spectrum.eigenvalues, fit_with_simulated_thresholds(values)[1]) == 8


@pytest.mark.parametrize(
    ("row_count", "column_count", "rank"),
    [(300, 20, 3), (2000, 100, 12), (60, 60, 5), (40, 600, 4), (20, 3000, 2), (40, 600, 0)],
)
def test_cross_validation_recovers_true_rank(row_count, column_count, rank):
    for seed in range(3):
        values = make_low_rank_matrix(row_count, column_count, rank, seed, 0.8) + 5
        assert cross_validate(values / values.std(axis=0), None, True, seed).component_count == rank


def test_cross_validation_selects_rank_of_noiseless_matrix():
    rng = np.random.default_rng(0)
    assert cross_validate(rng.normal(size=(80, 3)) @ rng.normal(size=(3, 15)), None, True, 0).component_count == 3


def test_cross_validation_errors_match_explicit_leave_one_out():
    values = make_low_rank_matrix(30, 6, 2)
    errors = np.zeros(4)
    for test_fold in np.array_split(make_replicate_rng(0, 4, 0).permutation(30), 10):
        components = np.linalg.svd(np.delete(values, test_fold, axis=0))[2].T
        for component_count, column in np.ndindex(4, 6):
            design = np.delete(components[:, :component_count], column, axis=0)
            targets = np.delete(values[test_fold], column, axis=1).T
            predicted = components[column, :component_count] @ np.linalg.lstsq(design, targets)[0]
            errors[component_count] += ((values[test_fold, column] - predicted) ** 2).sum()
    np.testing.assert_allclose(cross_validate(values, None, False, 0).errors[:4], errors / (values**2).sum(), rtol=1e-9)


@pytest.mark.parametrize("rule", ["cv", "parallel"])
def test_workflow_retention_on_sharded_sample_matches_in_memory(tmp_path, small_sample, rule):
    values = make_low_rank_matrix(3000, 12, 2)
    values[::97] *= 4
    frame = make_frame(values, twice=2 * values[:, 0])
    results = run_workflow(
        tmp_path, frame, "steps/interpretation.json", components=rule, shard_mb=0.25, supplementary=["twice"]
    )
    sample = pd.read_parquet(results / "steps/sample_rows.parquet")
    assert len(sample) == 600
    np.testing.assert_allclose(sample["twice"], 2 * values[sample["row"] - 2, 0])
    interpretation = read_json(results / "steps/interpretation.json")
    assert len(list(results.glob("steps/draw/*.parquet"))) > 1
    assert (interpretation["kept_by"], interpretation["worth_by"], interpretation["worth"]) == (rule, rule, 2)
    assert list(pd.read_csv(results / "eigenvectors.csv")) == ["variable", "PC1", "PC2"]
    expected = pcaflow.fit(values, "parallel").evidence.thresholds
    np.testing.assert_allclose(read_json(results / "steps/parallel.json")["thresholds"], expected, rtol=1e-6)
    if rule == "cv":
        expected = pcaflow.fit(values, "cv").evidence.errors
        np.testing.assert_allclose(read_json(results / "steps/cross_validation.json")["errors"], expected, rtol=1e-6)
