"""`n_components`, `whiten` and the errors about NaN. All generated data are synthetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import pcaflow

WINE = load_wine(as_frame=True).data


def make_low_rank_matrix(seed=0, rank=3, row_count=120, noise=0.5):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, rank)) @ rng.normal(size=(rank, 12)) + noise * rng.normal(size=(row_count, 12))


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_components", [2, np.int64(4), 0.95, None, "mle"])
def test_scores_and_reconstruction_match_scikit_learn(n_components, whiten):
    values = make_low_rank_matrix()
    actual = pcaflow.PCA(n_components=n_components, whiten=whiten, scaling="center")
    expected = decomposition.PCA(n_components=n_components, whiten=whiten, svd_solver="full")
    scores = actual.fit_transform(values)
    np.testing.assert_allclose(scores, expected.fit_transform(values), atol=1e-9)
    np.testing.assert_allclose(actual.inverse_transform(scores), expected.inverse_transform(scores), atol=1e-9)
    assert actual.get_params()["n_components"] is n_components


def test_mle_matches_scikit_learn_near_the_detection_threshold():
    counts = set()
    for seed in range(12):
        values = make_low_rank_matrix(seed, rank=1 + seed % 8, row_count=30, noise=1.5)
        expected_count = decomposition.PCA("mle").fit(values).n_components_
        assert pcaflow.PCA(n_components="mle", scaling="center").fit(values).n_components_ == expected_count
        counts.add(expected_count)
    assert len(counts) > 2


def test_mle_returns_the_rank_without_noise_and_rejects_wide_data():
    assert pcaflow.fit(make_low_rank_matrix(noise=0), n_components="mle", varimax=True).n_components_ == 3
    with pytest.raises(ValueError, match="more rows than variables, got 8 rows and 12"):
        pcaflow.PCA(n_components="mle").fit(make_low_rank_matrix(row_count=8))


@pytest.mark.parametrize(
    ("name", "value"), [*(("n_components", value) for value in (0, -1, 2.5, True, "two", [2])), ("whiten", "no")]
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name}: expected"):
        pcaflow.PCA(**{name: value}).fit(WINE)


def test_n_components_overrides_components_with_a_warning():
    with pytest.warns(UserWarning, match="n_components=3 overrides components=2"):
        assert pcaflow.PCA(2, n_components=3).fit(WINE).n_components_ == 3


def test_grid_search_on_n_components_recovers_true_rank():
    search = GridSearchCV(pcaflow.PCA(scaling="center", whiten=True), {"n_components": [1, 3, 8]}, cv=3)
    assert search.fit(make_low_rank_matrix()).best_params_ == {"n_components": 3}


def test_whiten_survives_clone_pickle_and_save(tmp_path):
    estimator = pcaflow.fit(WINE, n_components=3, whiten=True, oblimin=True)
    scores = estimator.transform(WINE)
    np.testing.assert_allclose(scores.cov(), np.eye(3), atol=1e-12)
    estimator.save(tmp_path / "model")
    for copy in (clone(estimator).fit(WINE), pickle.loads(pickle.dumps(estimator)), pcaflow.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(copy.transform(WINE), scores)
    expected = pcaflow.fit(WINE, 3)
    for whitened_or_rotated in (scores, estimator.rotated_scores(WINE)):
        pd.testing.assert_frame_equal(
            estimator.inverse_transform(whitened_or_rotated), expected.inverse_transform(expected.transform(WINE))
        )
    expected.save(tmp_path / "model")
    assert pcaflow.load(tmp_path / "model").whiten is False


def test_nan_in_a_pipeline_raises_an_error_that_names_missing():
    values = make_low_rank_matrix()
    target, incomplete_values = values[:, 0], values.copy()
    incomplete_values[5, 2] = np.nan
    pipeline = make_pipeline(pcaflow.PCA(n_components=2), Ridge())
    expected_message = r"row 6, column 'x3'.*NaN.*`missing` set to 'mean' or 'model'"
    with pytest.raises(ValueError, match=expected_message):
        pipeline.fit(incomplete_values, target)
    with pytest.raises(ValueError, match=expected_message):
        pipeline.fit(values, target).predict(incomplete_values)
    pipeline.set_params(pca__missing="mean").fit(incomplete_values, target)
    assert np.isfinite(pipeline.predict(incomplete_values)).all()
    for estimator, y in ((pcaflow.PCA(2, missing="drop"), target), (pcaflow.PCA(2), None)):
        assert np.flatnonzero(np.isnan(estimator.fit_transform(incomplete_values, y)[:, 0])).tolist() == [5]
