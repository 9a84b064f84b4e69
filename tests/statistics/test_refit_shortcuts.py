"""Each shortcut for resamples and permutations against the computation that it replaces."""

import numpy as np
import pytest

from pcaflow.statistics import retention
from pcaflow.statistics.bootstrap import get_group_basis
from pcaflow.statistics.random_groups import GroupSums
from pcaflow.statistics.replicates import draw_sample_counts, make_group_refitter, make_subspace_refitter
from tests.statistics.tables import fit_matrix, make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_csv


def make_factor_matrix(row_count, column_count, distribution):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(row_count, 12)) * 0.6 ** np.arange(1, 13)
    latent = factors @ rng.normal(size=(12, column_count)) + rng.normal(size=(row_count, column_count))
    if distribution == "gaussian":
        return latent + 0.5
    values = np.exp(latent / latent.std(axis=0)) * (latent > 0)
    values[1:, 0], values[0, 0] = 0, 1  # constant in a third of the resamples
    return values


@pytest.mark.parametrize("method", ["standardize", "center", "none"])
@pytest.mark.parametrize("distribution", ["gaussian", "zero_inflated"])
def test_subspace_resamples_match_full_resamples(method, distribution):
    values, weights = make_factor_matrix(2000, 120, distribution), np.linspace(0.5, 1.5, 2000)
    fit = fit_matrix(values, method, "all", weights)
    basis = get_group_basis(fit.spectrum.components, 2)
    full, projected = (GroupSums(100, 120, np.random.default_rng(0), group_basis) for group_basis in (None, basis))
    for accumulator in (full, projected):
        accumulator.add_rows(fit.scaling.transform(values), weights)
    counts = [draw_sample_counts(np.random.default_rng(seed), [100]) for seed in range(20)]
    expected = list(map(make_group_refitter(full.compute_sums(), method, basis), counts))
    actual = list(map(make_subspace_refitter(projected.compute_sums(), fit.gram.matrix, method, basis), counts))
    for name in ("explained_variance_ratio", "loadings", "projected_gram"):
        exact, approximate = (
            np.array([getattr(item, name)[..., :2] for item in items]) for items in (expected, actual)
        )
        # An independent error of this size changes the width of an interval by 1%.
        assert np.sqrt(np.mean((approximate - exact) ** 2)) < 0.15 * exact.std(axis=0).mean()


def test_workflow_stores_projected_sums_for_many_columns(tmp_path):
    frame = make_frame(make_factor_matrix(1200, 110, "gaussian"))
    results = run_workflow(tmp_path, frame, "steps/stability.json", components=2, resamples=50)
    assert [np.load(path).shape[1:] for path in results.glob("steps/survey/*.sums.npy")] == [(111, 7)]
    intervals = read_csv(results / "variance_intervals.csv")
    assert (intervals["upper"] - intervals["lower"]).between(0.001, 0.05).all()


@pytest.mark.parametrize("method", ["standardize", "none"])
def test_block_permutations_match_column_permutations(monkeypatch, method):
    values = np.random.default_rng(0).lognormal(size=(12, 600))
    fit = fit_matrix(values, method)
    arguments = fit.scaling.transform(values), None, retention.NullModel.from_moments(fit.moments, fit.scaling)
    actual = retention.compute_permutation_thresholds(*arguments, 5, 200, 0)
    monkeypatch.setattr(retention, "COLUMN_BLOCK_COUNT", 10**6)
    np.testing.assert_allclose(actual, retention.compute_permutation_thresholds(*arguments, 5, 200, 0), rtol=0.03)


@pytest.mark.parametrize("settings", [{}, {"transform": "snv"}], ids=str)
def test_changing_components_does_not_rerun_the_permutations(tmp_path, settings):
    frame = make_frame(make_low_rank_matrix(60, 8, 2))

    def get_modification_time(component_count):
        results = run_workflow(tmp_path, frame, "retention.csv", components=component_count, **settings)
        return (results / "steps/parallel.json").stat().st_mtime_ns

    assert get_modification_time(3) == get_modification_time(2)
