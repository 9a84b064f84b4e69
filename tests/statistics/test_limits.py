"""False positive rates of the T² and Q control limits on synthetic rows, at alpha = 0.01."""

import numpy as np
import pytest
from scipy.stats import chi2

from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics.downdating import FOLD_COUNT, compute_held_out_distances
from pcaflow.statistics.gaussian_limits import compute_box_limits
from pcaflow.statistics.outliers import compute_distances, format_top_contributors
from tests.statistics.tables import fit_matrix, fit_rows, make_low_rank_matrix
from tests.support import make_symmetric_matrix


def compute_row_distances(fit, component_count, values):
    return compute_distances(
        fit.scaling.transform(values),
        fit.spectrum.eigenvalues[:component_count],
        fit.spectrum.components[:, :component_count],
    )


def simulate_alarm_rates(row_count, column_count, rank, method, components, table_count, is_weighted=False):
    """Return the rates at which Q flags new in-distribution rows, and new rows with twice the noise variance."""
    rates = []
    for seed in range(table_count):
        values, rng = make_low_rank_matrix(row_count + 250, column_count, rank, seed), np.random.default_rng([seed, 1])
        weights = rng.lognormal(size=row_count) if is_weighted else None
        model = fit_rows(values[:row_count], weights, scaling=method, components=components).model
        test_sets = values[row_count:], values[row_count : row_count + 20] + rng.normal(size=(20, column_count))
        rates.append([model.score_rows(RowBatch(rows)).q_exceeds_limit.mean() for rows in test_sets])
    return np.mean(rates, axis=0)


@pytest.mark.parametrize(
    ("row_count", "column_count", "rank", "method", "components", "table_count", "is_weighted"),
    [
        (200, 10, 3, "standardize", 3, 20, False),
        (200, 10, 3, "standardize", 3, 20, True),
        (100, 100, 3, "center", 3, 6, False),
        (520, 101, 3, "standardize", None, 10, False),  # most retained components are noise
        (520, 101, 3, "standardize", 3, 10, True),
        (40, 300, 0, "center", 3, 25, False),
        (40, 300, 3, "standardize", None, 25, False),
        (40, 300, 3, "none", 3, 25, False),
        (40, 5000, 3, "standardize", 3, 12, False),
    ],
)
def test_q_limit_detects_noisy_rows_at_nominal_false_positive_rate(
    row_count, column_count, rank, method, components, table_count, is_weighted
):
    false_positive_rate, detection_rate = simulate_alarm_rates(
        row_count, column_count, rank, method, components, table_count, is_weighted
    )
    print(f"false positive rate {false_positive_rate:.1%}, detection rate {detection_rate:.0%}")
    assert 0.003 <= false_positive_rate <= 0.03
    assert detection_rate >= (0.98 if column_count >= 300 else 0.8 if column_count >= 100 else 0.1)


@pytest.mark.parametrize("row_count", [100, 2000])
def test_tall_table_limits_have_nominal_false_positive_rates(row_count):
    cholesky_factor = np.linalg.cholesky(make_symmetric_matrix(np.array([20, 12, 8, *np.linspace(1.2, 0.5, 9)]))).T
    rates = []
    for seed in range(60_000 // row_count):
        values = np.random.default_rng([seed, row_count]).normal(size=(row_count + 1001, 12)) @ cholesky_factor
        result = fit_rows(values[:row_count], components=3)
        fit, limits = result.fit, result.model.limits
        training = compute_row_distances(fit, 3, values[:row_count])
        new = compute_row_distances(fit, 3, values[row_count:])
        statistics = {"t2": training.t2, "q": training.q, "t2_new": new.t2, "q_new": new.q}
        rates.append([np.mean(distance > limits[name]) for name, distance in statistics.items()])
    print("false positive rates (T², Q, new T², new Q):", np.mean(rates, axis=0).round(4))
    assert len(fit.gram.factor) == 0
    assert np.mean(rates, axis=0) == pytest.approx([0.01] * 4, abs=0.004)


def test_q_limit_flags_noisy_training_row_in_wide_table():
    values = make_low_rank_matrix(40, 300, 3)
    values[7] += np.random.default_rng(1).normal(size=300)
    model = fit_rows(values, scaling="center", components=3).model
    assert np.flatnonzero(model.score_rows(RowBatch(values), is_new=False).q_exceeds_limit).tolist() == [7]


@pytest.mark.parametrize(
    ("column_count", "method"), [(20, "standardize"), (20, "center"), (20, "none"), (90, "center"), (90, "none")]
)
def test_held_out_distances_match_refit_without_test_fold(column_count, method):
    values, weights = make_low_rank_matrix(45, column_count, 2) + 1, np.random.default_rng(0).lognormal(size=45)
    expected = []
    for fold_index in range(FOLD_COUNT):
        test_mask = np.arange(45) % FOLD_COUNT == fold_index
        refit = fit_matrix(values[~test_mask], method, "all", weights[~test_mask])
        distances = compute_row_distances(refit, 2, values[test_mask])
        expected.append([distances.t2, distances.q])
    actual = compute_held_out_distances(fit_matrix(values, method, "all", weights), 2)
    np.testing.assert_allclose(actual, np.hstack(expected), rtol=1e-9)


def test_format_1_q_limit_is_exact_for_partial_spectrum():
    values = make_low_rank_matrix(900, 300, 3)
    fit = fit_matrix(values, "center", 3)
    residual_eigenvalues = np.linalg.eigvalsh(np.cov(values.T))[:-3]
    theta1, theta2 = residual_eigenvalues.sum(), (residual_eigenvalues**2).sum()
    expected = theta2 / theta1 * chi2.isf(0.01, theta1**2 / theta2) * 899 / 900
    limits = compute_box_limits(fit.spectrum, 3, 900, fit.gram.metadata.relative_sum_of_squares, 0.01)
    assert limits["q"] == pytest.approx(expected, rel=1e-10)


def test_q_contributor_direction_follows_residual_sign():
    row, model = np.array([9.0, 9.0, 6.0]), (np.ones(1), np.full((3, 1), 3**-0.5), ["a", "b", "c"])
    assert format_top_contributors(row, *model, "q").startswith(
        "c lower than the components predict (67%); a higher than"
    )
    assert "c high (33%)" in format_top_contributors(row, *model, "t2")


def test_iterative_refit_matches_svd_within_tolerance():
    """Three of the six components are noise, where block iteration converges most slowly."""
    values = make_low_rank_matrix(700, 1500, 3, 0)
    test_rows, train_rows = values[::FOLD_COUNT], np.delete(values, np.s_[::FOLD_COUNT], axis=0)
    components = np.linalg.svd(train_rows - train_rows.mean(axis=0), full_matrices=False)[2][:6]
    test_rows = test_rows - train_rows.mean(axis=0)
    expected = ((test_rows - test_rows @ components.T @ components) ** 2).sum(axis=1)
    np.testing.assert_allclose(
        compute_held_out_distances(fit_matrix(values, "center", 6, None), 6)[1, : len(test_rows)], expected, rtol=1e-4
    )
