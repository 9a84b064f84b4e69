"""Compare each transformer with another program or a closed form. reference.R generates the stored values."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, signal, stats

from pcaflow.audit.reference_preprocessing import fit_local_polynomials
from pcaflow.preprocessing.rows import RowBatch
from tests.preprocessing.support import (
    REFERENCE,
    censor_tails,
    fit_and_reload,
    fit_transform,
    make_correlated_matrix,
    transform_and_standardize,
)

WEIGHTS = np.array(REFERENCE["gaps"]["weights"])


@pytest.mark.parametrize(
    ("reference_key", "dataset_name", "weights", "settings"),
    [
        ("standardized", "wine", None, {"components": 3}),
        ("weighted", "wine", WEIGHTS, {"components": 2}),
        ("wide_standardized", "wide", None, {"components": 2}),
        ("wide_centred", "wide", None, {"components": 2, "scaling": "center"}),
    ],
)
def test_low_rank_imputation_matches_missmda(reference_key, dataset_name, weights, settings):
    values = np.array(REFERENCE["gaps"][dataset_name], dtype=float)
    imputed, missing_mask = fit_transform(RowBatch(values, weights), missing="model", **settings), np.isnan(values)
    assert_allclose(imputed[missing_mask], REFERENCE["gaps"][reference_key], rtol=0, atol=1e-6)
    assert_array_equal(imputed[~missing_mask], values[~missing_mask])


@pytest.mark.parametrize(
    ("reference_key", "numeric_column_count", "weights"),
    [("famd", 2, None), ("weighted", 2, WEIGHTS), ("mca", 0, None)],
)
def test_categories_match_factominer(reference_key, numeric_column_count, weights):
    table, expected = REFERENCE["categories"]["table"], REFERENCE["categories"][reference_key]
    levels = {name: pa.array(table[name]) for name in ("soil", "crop", "wet")}
    batch = RowBatch(
        np.column_stack([table["ph"], table["depth"]])[:, :numeric_column_count], weights, categories=levels
    )
    scaled, row_count = transform_and_standardize(batch, fit_and_reload(batch)), len(batch.values)
    eigenvalues, components = np.linalg.eigh(np.cov(scaled.T, aweights=weights, ddof=0) * row_count / (row_count - 1))
    assert_allclose(eigenvalues[::-1][:4], expected["eigenvalues"], rtol=1e-9)
    scores = scaled @ components[:, ::-1][:, :4] * np.sqrt(row_count / (row_count - 1))  # FactoMineR divides by n
    assert_allclose(scores * np.sign((scores * expected["scores"]).sum(axis=0)), expected["scores"], atol=1e-9)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_inliers_match_pcahubert(shape):
    expected = REFERENCE["robust"][shape]
    values = np.array(expected["table"])
    inlier_mask = (
        fit_and_reload(values, robust=True, components=2, scaling="center").transform(RowBatch(values)).inlier_mask
    )
    assert not inlier_mask[: expected["planted"]].any()
    assert not (~inlier_mask & ~np.array(expected["flagged"])).any()  # pcaflow's limits are wider

    def compute_angle_degrees(matrix):
        components = np.linalg.svd(matrix - matrix.mean(axis=0))[2][:2].T
        return np.degrees(linalg.subspace_angles(components, np.array(expected["axes"])).max())

    assert compute_angle_degrees(values[inlier_mask]) < 3 and compute_angle_degrees(values) > 45


def test_counts_match_deseq2():
    pytest.importorskip("pydeseq2")
    counts = np.array(REFERENCE["vst"]["counts"], dtype=float)
    preprocessor = fit_and_reload(counts, transform="vst", top=200)
    stabilized = preprocessor.transform(RowBatch(counts)).values
    variances = np.linalg.svd(stabilized - stabilized.mean(axis=0))[1] ** 2
    assert_allclose(variances / variances.sum(), REFERENCE["vst"]["shares"], atol=0.01)
    selected_indices = [preprocessor.input_names.index(name) for name in preprocessor.output_names]
    assert_allclose(stabilized[0], np.array(REFERENCE["vst"]["first_sample"])[selected_indices], atol=0.25)
    # A new sample is transformed independently of other samples and of its sequencing depth.
    assert_allclose(preprocessor.transform(RowBatch(3 * counts[5:6])).values, stabilized[5:6], rtol=1e-12)
    size_factors = counts[:, selected_indices] / preprocessor.inverse_transform(
        stabilized, preprocessor.output_names
    ).clip(1e-9)
    assert np.ptp(size_factors[0][counts[0, selected_indices] > 0]) < 1e-9


def test_ranks_give_spearman_correlations():
    values = np.maximum(make_correlated_matrix(0, 300, 5).round(1), 0) ** 3
    ranks = fit_transform(values, transform="rank")
    assert_allclose(ranks, stats.rankdata(values, axis=0), rtol=1e-14)
    assert_allclose(np.corrcoef(ranks.T), stats.spearmanr(values).statistic, atol=1e-14)


def test_integer_weights_rank_like_repeated_rows():
    values, repeat_counts = make_correlated_matrix(1, 50, 3).round(1), np.arange(50) % 3 + 1
    weighted = np.repeat(
        fit_transform(RowBatch(values, repeat_counts.astype(float)), transform="rank"), repeat_counts, axis=0
    )
    repeated = stats.rankdata(np.repeat(values, repeat_counts, axis=0), axis=0)
    assert_allclose((weighted - 0.5) / 50, (repeated - 0.5) / repeat_counts.sum(), atol=1e-14)


def test_new_values_are_ranked_by_stored_distribution():
    preprocessor = fit_and_reload(np.array([[0.0, 1], [0, 2], [0, 3], [9, 4]]), transform={"x1": "rank"})
    new_values = np.column_stack([[-1, 0, 0.1, 9, 10], np.full(5, 7)])
    assert preprocessor.transform(RowBatch(new_values)).values.T.tolist() == [[0.5, 2, 3.5, 4, 4.5], [7] * 5]


def test_clr_and_snv_match_their_closed_forms():
    values = np.exp(make_correlated_matrix(2, 20, 6))
    assert_allclose(
        fit_transform(values, transform="clr"), np.log(values / stats.gmean(values, axis=1)[:, None]), atol=1e-13
    )
    expected = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, ddof=1, keepdims=True)
    for scale in (1e-200, 1, 1e200):
        assert_allclose(fit_transform(values * scale, transform="snv"), expected, atol=1e-13)


@pytest.mark.parametrize(("window", "degree", "derivative"), [(3, 0, 0), (11, 2, 0), (11, 2, 1), (9, 4, 2), (31, 3, 3)])
def test_savgol_matches_scipy(window, degree, derivative):
    values = make_correlated_matrix(3, 5, 31).cumsum(axis=1)
    actual = fit_transform(values, savgol={"window": window, "degree": degree, "derivative": derivative})
    assert_allclose(actual, signal.savgol_filter(values, window, degree, derivative), atol=1e-10)


@pytest.mark.parametrize(("window", "degree", "derivative"), [(5, 2, 1), (101, 10, 0), (201, 8, 2), (401, 7, 1)])
def test_savgol_and_its_audit_are_exact_for_polynomials(window, degree, derivative):
    """SciPy's savgol_filter fails all but the first case."""
    positions = np.arange(401.0)
    polynomial = np.polynomial.Chebyshev(np.ones(degree + 1), domain=[0, 400])
    values, expected = np.tile(polynomial(positions), (2, 1)), polynomial.deriv(derivative)(positions)
    filtered = fit_transform(values, savgol={"window": window, "degree": degree, "derivative": derivative})
    for actual in (filtered, fit_local_polynomials(values, window, degree, derivative)):
        assert_allclose(actual[0], expected, rtol=0, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("settings", [{"transform": "snv"}, {"savgol": {"window": 31, "derivative": 1}}])
def test_spectrum_is_bitwise_independent_of_its_batch(settings):
    values = make_correlated_matrix(3, 70, 201).cumsum(axis=1)
    preprocessor = fit_and_reload(values, **settings)
    expected = np.vstack([preprocessor.transform(RowBatch(row[None])).values for row in values])
    for batch in (values, np.asfortranarray(values), values[:7], values[:0]):
        assert_array_equal(preprocessor.transform(RowBatch(batch)).values, expected[: len(batch)])


def test_top_selects_highest_variance_columns_after_transform():
    values = np.exp(np.random.default_rng(0).normal(size=(200, 5)) * [1, 0.1, 2, 0.2, 0.5] + [0, 20, 0, 0, 0])
    assert fit_and_reload(values, top=3, transform="log").output_names == ["x1", "x3", "x5"]


@pytest.mark.parametrize(("rule", "expected"), [("half", [0.25, 2]), ("limit", [0.5, 4]), ("zero", [0, 0])])
def test_substitution_uses_limit_of_each_value(rule, expected):
    batch = RowBatch(
        np.array([[0.5, 1], [4, 90], [7, 3]]), censoring_direction=np.array([[-1, 0], [-1, 1], [0, 0]], dtype=np.int8)
    )
    assert fit_transform(batch, nondetects=rule).T.tolist() == [[*expected, 7], [1, 90, 3]]


def test_single_censored_value_is_imputed_with_truncated_normal_mean():
    preprocessor = fit_and_reload(censor_tails(make_correlated_matrix(4, 500, 3), 0.2), nondetects="model")
    step, row = preprocessor.steps[0], np.array([[-0.3, 0.4, 1.0]])
    mean = step.center + step.distribution.mean * step.scale
    covariance = step.distribution.covariance * np.outer(step.scale, step.scale)
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    conditional_distribution = stats.norm(
        mean[0] + slopes @ (row[0, 1:] - mean[1:]), np.sqrt(covariance[0, 0] - slopes @ covariance[1:, 0])
    )
    for direction, bounds in ((-1, {"ub": -0.3}), (1, {"lb": -0.3})):
        actual = preprocessor.transform(
            RowBatch(row, censoring_direction=np.array([[direction, 0, 0]], dtype=np.int8))
        ).values[0, 0]
        assert actual == pytest.approx(conditional_distribution.expect(conditional=True, **bounds), abs=1e-7)


@pytest.mark.parametrize(("left_fraction", "right_fraction"), [(0.2, 0), (0.4, 0), (0.6, 0), (0.2, 0.2)])
@pytest.mark.parametrize("shape", [(600, 8), (100, 20), (40, 100)])
def test_modeled_nondetects_recover_correlations_better_than_half(left_fraction, right_fraction, shape):
    """This holds for strongly correlated columns. With weak correlations, half can be as good: see the docs."""
    logs = make_correlated_matrix(5, *shape)
    batch = censor_tails(np.exp(logs), left_fraction, right_fraction)
    substituted, modeled = (fit_transform(batch, nondetects=rule, transform="log") for rule in ("half", "model"))
    errors = [np.linalg.norm(np.corrcoef(imputed.T) - np.corrcoef(logs.T)) for imputed in (substituted, modeled)]
    assert errors[1] < errors[0]
    assert_array_equal(np.sign(modeled - np.log(batch.values)), batch.censoring_direction)
