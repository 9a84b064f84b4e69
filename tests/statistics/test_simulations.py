"""Seeded simulations. Each accepted range is about 3 standard errors around the nominal rate, or as documented."""

import numpy as np
import pytest

from pcaflow.numerics.scaling import compute_scaled_variances
from pcaflow.pipeline.in_memory.decomposition import decompose_matrix
from pcaflow.statistics.bootstrap import compute_intervals, get_reference_components, run_resamples
from pcaflow.statistics.gaussian_limits import compute_gaussian_limits
from pcaflow.statistics.interpretation import compute_correlation_loadings
from pcaflow.statistics.outliers import compute_distances, compute_t2_contributions, exceeds_expected_count
from pcaflow.statistics.random_groups import GroupSums
from pcaflow.statistics.replicates import make_group_refitter, make_row_refitter
from pcaflow.statistics.retention import (
    MIN_ROWS_FOR_CYCLIC_SHIFT,
    NullModel,
    compute_broken_stick,
    compute_permutation_thresholds,
    compute_rank_thresholds,
    count_leading_above,
)
from pcaflow.statistics.rotation import rotate_varimax
from tests.support import make_symmetric_matrix


def sample_gaussian(covariance, row_count, seed):
    rng = np.random.default_rng([seed, row_count])
    return rng.normal(size=(row_count, len(covariance))) @ np.linalg.cholesky(covariance).T


def fit_all_components(values, method="standardize", weights=None):
    return decompose_matrix(values, weights, [str(index) for index in range(values.shape[1])], method, "all")


def run_bootstrap(values, method, group_count, seed, weights=None, stratum_count=1):
    fit = fit_all_components(values, method, weights)
    scaled, components = fit.scaling.transform(values), get_reference_components(fit.spectrum, 2)
    variances = compute_scaled_variances(fit.moments, fit.scaling)
    loadings = compute_correlation_loadings(fit.spectrum.eigenvalues[: components.shape[1]], components, variances)

    def resample(refit, stratum_sizes):
        distribution = run_resamples(refit, stratum_sizes, fit.spectrum, 2, 200, seed)
        return compute_intervals(distribution, fit.spectrum, loadings, len(values))

    if not group_count:
        return fit, resample(make_row_refitter(scaled, weights, method, components), [len(scaled)])
    strata = []
    for stratum_index, row_indices in enumerate(np.array_split(np.arange(len(values)), stratum_count)):
        group_sums = GroupSums(
            group_count // stratum_count, values.shape[1], np.random.default_rng([seed, stratum_index])
        )
        group_sums.add_rows(scaled[row_indices], None if weights is None else weights[row_indices])
        strata.append(group_sums.compute_sums())
    return fit, resample(make_group_refitter(np.concatenate(strata), method, components), list(map(len, strata)))


@pytest.mark.parametrize(
    ("method", "row_count", "group_count", "is_weighted", "stratum_count"),
    [("standardize", 300, None, False, 1), ("center", 4000, 100, False, 50), ("standardize", 4000, 500, True, 1)],
)
def test_bootstrap_intervals_have_nominal_coverage(method, row_count, group_count, is_weighted, stratum_count):
    covariance = make_symmetric_matrix(np.array([8, 3, 1, 0.7, 0.4]), seed=3)
    scale = np.sqrt(np.diag(covariance)) if method == "standardize" else np.ones(5)
    population = covariance / np.outer(scale, scale)
    eigenvalues, components = (array[..., ::-1][..., :2] for array in np.linalg.eigh(population))
    ratio_coverage, loading_coverage = [], []
    for seed in range(150):
        weights = np.random.default_rng(seed).lognormal(0, 0.7, row_count) if is_weighted else None
        fit, intervals = run_bootstrap(
            sample_gaussian(covariance, row_count, seed), method, group_count, seed, weights, stratum_count
        )
        aligned_components = components * np.sign((components * fit.spectrum.components[:, :2]).sum(axis=0))
        true_values = (
            eigenvalues / np.trace(population),
            compute_correlation_loadings(eigenvalues, aligned_components, np.diag(population)),
        )
        for coverage, limits, true_value in zip(
            (ratio_coverage, loading_coverage),
            (intervals.explained_variance_ratio, intervals.loadings),
            true_values,
            strict=True,
        ):
            coverage.append((limits[0] <= true_value) & (true_value <= limits[1]))
    print(f"coverage: variance ratios {np.mean(ratio_coverage):.3f}, loadings {np.mean(loading_coverage):.3f}")
    assert 0.91 <= np.mean(ratio_coverage) <= 0.985
    assert 0.91 <= np.mean(loading_coverage) <= 0.985


def test_tied_eigenvalues_are_not_reported_as_distinct():
    covariance = make_symmetric_matrix(np.array([9.0, 3, 3, 1, 0.5]))
    is_distinct = np.array(
        [
            run_bootstrap(sample_gaussian(covariance, 1500, seed), "center", 100, seed)[1].is_distinct
            for seed in range(100)
        ]
    )
    assert is_distinct[:, 0].all()
    assert is_distinct[:, 1].mean() <= 0.12


def test_wide_bootstrap_replicate_matches_correlation_eigenvalues():
    values = sample_gaussian(make_symmetric_matrix(np.linspace(9, 1, 30)), 12, 0)
    fit = fit_all_components(values)
    scaled, components, sample_counts = fit.scaling.transform(values), fit.spectrum.components[:, :2], np.arange(12) % 3
    replicate = make_row_refitter(scaled, None, "standardize", components)(sample_counts)
    expected = np.linalg.eigvalsh(np.corrcoef(np.repeat(values, sample_counts, axis=0).T))[::-1]
    actual = 30 * replicate.explained_variance_ratio
    np.testing.assert_allclose(actual, expected[np.abs(actual[:, None] - expected[:4]).argmin(axis=1)], rtol=1e-10)


@pytest.mark.parametrize("is_skewed", [False, True])
def test_skewed_data_exceed_only_the_gaussian_t2_limit(is_skewed):
    values = sample_gaussian(make_symmetric_matrix(np.linspace(2, 0.5, 8)), 5000, 0)
    values = np.exp(values) if is_skewed else values
    fit = fit_all_components(values)
    model = fit.scaling.transform(values), fit.spectrum.eigenvalues[:3], fit.spectrum.components[:, :3]
    actual = compute_distances(*model)
    assert (
        exceeds_expected_count(np.count_nonzero(actual.t2 > compute_gaussian_limits(fit, 3, 0.01)["t2"]), 5000, 0.01)
        == is_skewed
    )
    np.testing.assert_allclose(compute_t2_contributions(*model).sum(axis=1), actual.t2)


def compute_eigenvalues_and_thresholds(values, weights=None, seed=0):
    fit = fit_all_components(values, weights=weights)
    scaled = fit.scaling.transform(values)
    return fit.spectrum.eigenvalues, compute_permutation_thresholds(
        scaled, weights, NullModel.from_moments(fit.moments, fit.scaling), 10, 100, seed
    )


@pytest.mark.parametrize(("row_count", "column_count"), [(500, 12), (60, 12), (40, 100)])
def test_parallel_analysis_recovers_true_factor_count(row_count, column_count):
    rng = np.random.default_rng(0)
    values = 1.5 * rng.normal(size=(row_count, 3))[:, np.arange(column_count) % 3] + rng.normal(
        size=(row_count, column_count)
    )
    assert count_leading_above(*compute_eigenvalues_and_thresholds(values)) == 3


@pytest.mark.parametrize("is_weighted", [False, True])
def test_parallel_analysis_has_nominal_false_positive_rate(is_weighted):
    weights = np.random.default_rng(1).lognormal(size=200) if is_weighted else None
    false_positives = [
        count_leading_above(*compute_eigenvalues_and_thresholds(sample_gaussian(np.eye(10), 200, seed), weights, seed))
        > 0
        for seed in range(120)
    ]
    assert 0.005 <= np.mean(false_positives) <= 0.12


@pytest.mark.parametrize("column_count", [30, 500])
def test_cyclic_shift_thresholds_match_independent_permutations(column_count):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(MIN_ROWS_FOR_CYCLIC_SHIFT, column_count)) + rng.normal(
        size=(MIN_ROWS_FOR_CYCLIC_SHIFT, 1)
    )
    scaled = (values - values.mean(axis=0)) / values.std(axis=0) / np.sqrt(len(values))
    spectra = [np.linalg.svdvals(rng.permuted(scaled, axis=0))[:10] ** 2 for _ in range(300)]
    errors = (compute_eigenvalues_and_thresholds(values)[1] - compute_rank_thresholds(np.array(spectra))) / np.std(
        spectra, axis=0
    )
    assert np.abs(errors).max() < 0.9  # the difference of the two estimates has a standard error below 0.3


def test_broken_stick_matches_closed_form():
    assert compute_broken_stick(3, 3) == pytest.approx([11 / 18, 5 / 18, 2 / 18])


@pytest.mark.parametrize("component_count", [1, 2, 3, 8])
def test_varimax_recovers_simple_structure(component_count):
    expected = np.kron(np.diag(np.linspace(1, 0.5, component_count)), np.array([[0.9], [0.8], [0.6]]))
    rotation_matrix = np.linalg.qr(np.random.default_rng(0).normal(size=(component_count, component_count)))[0]
    np.testing.assert_allclose(rotate_varimax(expected @ rotation_matrix), expected, atol=1e-8)
