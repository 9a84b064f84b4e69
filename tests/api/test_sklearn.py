"""Compatibility of `PCA` with scikit-learn. All generated data are synthetic."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import pcaflow
from tests.api.test_api import insert_missing_values, make_two_factor_frame
from tests.support import make_example_frame

WINE = load_wine(as_frame=True).data


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", [pcaflow.PCA(components=3), pcaflow.PCA(scaling="center", missing="mean")])
def test_scikit_learn_estimator_checks_pass(estimator):
    estimator_checks.check_estimator(estimator)
    for check_name in (
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ):
        getattr(estimator_checks, check_name)("PCA", estimator)


def test_fitted_attributes_match_scikit_learn():
    digits = load_digits().data[:300]  # some pixels are constant zero
    actual = pcaflow.PCA(5, scaling="center").fit(digits)
    expected = decomposition.PCA(5, svd_solver="full").fit(digits)
    for name in ("components_", "mean_", "explained_variance_", "explained_variance_ratio_", "singular_values_"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-9, err_msg=name)
    for name in ("noise_variance_", "n_components_", "n_samples_", "n_features_in_"):
        assert getattr(actual, name) == pytest.approx(getattr(expected, name), rel=1e-10), name
    np.testing.assert_allclose(actual.score_samples(digits), expected.score_samples(digits), rtol=1e-10)


def test_constant_array_columns_keep_their_indices():
    values = np.insert(WINE.to_numpy(), 2, 7.5, axis=1)
    estimator = pcaflow.PCA("all", transform="log").fit(values)
    scores = estimator.transform(values)
    np.testing.assert_allclose(
        (np.log(values) - estimator.mean_) / estimator.scale_ @ estimator.components_.T, scores, atol=1e-9
    )
    np.testing.assert_allclose(estimator.inverse_transform(scores), values, rtol=1e-10)


def test_params_named_like_attributes_survive_clone_and_pickle():
    estimator = pcaflow.PCA(2, transform="log", labels=["ash"])
    cloned = clone(estimator).set_params(transform="rank", variables=["hue", "alcohol", "proline"])
    assert (estimator.get_params()["transform"], cloned.get_params()["transform"]) == ("log", "rank")
    assert repr(estimator) == "PCA(components=2, labels=['ash'], transform='log')"
    cloned = pickle.loads(pickle.dumps(cloned.fit(WINE)))
    assert (cloned.variables, cloned.labels) == (["alcohol", "hue", "proline"], ["ash"])
    expected = np.linalg.eigvalsh(WINE[cloned.variables].corr("spearman"))[:0:-1]
    np.testing.assert_allclose(cloned.transform(WINE).var(), expected)


def test_clone_preserves_align_reference():
    reference = pcaflow.fit(WINE, 2)
    assert clone(make_pipeline(pcaflow.PCA(2, align=reference)))[0].align is reference


def test_failed_refit_clears_fitted_attributes():
    estimator = pcaflow.PCA(2).fit(WINE)
    with pytest.raises(ValueError, match="constant"):
        estimator.fit(np.ones((5, 3)))
    assert not hasattr(estimator, "components_")


def test_output_follows_set_output():
    pipeline = make_pipeline(StandardScaler(), pcaflow.PCA(2)).set_output(transform="polars")
    scores = pipeline.fit_transform(WINE.to_numpy())
    assert isinstance(scores, pl.DataFrame)
    assert scores.columns == list(pipeline.get_feature_names_out()) == ["PC1", "PC2"]
    for data in (WINE.to_numpy(), pl.from_pandas(WINE), pl.from_pandas(WINE).to_arrow()):
        actual = pcaflow.PCA(2).set_output(transform="pandas").fit_transform(data)
        pd.testing.assert_frame_equal(actual, scores.to_pandas(), atol=1e-12)


@pytest.mark.parametrize("scaling", ["standardize", "center"])
@pytest.mark.parametrize("row_count", [5, 90])
def test_integer_sample_weights_equal_repeated_rows(scaling, row_count):
    frame, counts = make_two_factor_frame(row_count)[list("abcdef")], np.random.default_rng(0).integers(1, 5, row_count)
    frequency_weighted = pcaflow.PCA(2, scaling=scaling).fit(frame, sample_weight=counts)
    repeated = pcaflow.PCA(2, scaling=scaling).fit(frame.loc[frame.index.repeat(counts)])
    np.testing.assert_allclose(frequency_weighted.transform(frame), repeated.transform(frame), atol=1e-12)
    np.testing.assert_allclose(frequency_weighted.loadings, repeated.loadings, atol=1e-12)
    # The ratios of T² and Q to their limits do not depend on the covariance divisor.
    relative_weighted = pcaflow.fit(frame, 2, scaling=scaling, weights=counts)
    assert (
        (relative_weighted.limits["reason"] is None)
        == (frequency_weighted.limits["reason"] is None)
        == (row_count == 90)
    )
    for column, limit in (("T2", "t2"), ("T2", "t2_new"), ("Q", "q"), ("Q", "q_new")) if row_count == 90 else ():
        limit_ratios = [
            model.diagnose(frame)[column] / model.limits[limit] for model in (frequency_weighted, relative_weighted)
        ]
        np.testing.assert_allclose(*limit_ratios, rtol=1e-9)
    fractional = pcaflow.PCA(2, scaling=scaling).fit(frame, sample_weight=counts / counts.sum())
    np.testing.assert_allclose(fractional.transform(frame), relative_weighted.transform(frame), atol=1e-12)


def test_each_fold_fits_its_own_preprocessor_and_accepts_unseen_level():
    frame = insert_missing_values(make_two_factor_frame())
    frame.loc[3, "soil"] = "peat"
    settings = {"components": 2, "missing": "mean", "transform": "rank", "categories": "soil"}
    with pytest.warns(UserWarning, match="'peat'"):
        cv_results = cross_validate(
            make_pipeline(pcaflow.PCA(**settings), Ridge()),
            frame,
            frame["c"],
            cv=3,
            return_estimator=True,
            error_score="raise",
        )
    for pipeline, (training_indices, _) in zip(cv_results["estimator"], KFold(3).split(frame), strict=True):
        expected = pcaflow.fit(frame.iloc[training_indices], **settings)
        np.testing.assert_array_equal(pipeline[0].eigenvalues, expected.eigenvalues)


def test_fit_with_target_retains_aggregate_rows_and_warns_instead_of_raising():
    frame = make_two_factor_frame()[list("abcdef")]
    frame.loc[len(frame)] = frame.sum()
    assert pcaflow.PCA(2).fit(frame).n_samples_ == 90
    assert pcaflow.PCA(2).fit(frame, frame["a"]).n_samples_ == 91
    frame = frame[:90].assign(b=frame["b"].mask(frame.index % 10 == 0, -999))
    with pytest.raises(pcaflow.Questions, match="-999"):
        pcaflow.PCA(2).fit(frame)
    with pytest.warns(UserWarning, match="-999"):
        assert pcaflow.PCA(2).fit(frame, frame["a"]).n_samples_ == 90


@pytest.mark.parametrize("missing", ["mean", "model"])
def test_missing_fraction_may_differ_between_fit_and_transform(missing):
    complete_frame = make_two_factor_frame()[list("abcdef")]
    frame_with_nans = complete_frame.assign(f=complete_frame["f"].mask(complete_frame.index % 3 > 0))
    assert pcaflow.PCA(2, missing=missing).fit(complete_frame).transform(frame_with_nans).notna().all(axis=None)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert pcaflow.PCA(2, missing=missing).fit(frame_with_nans, complete_frame["a"]).variables == list(
            complete_frame
        )


def test_grid_search_on_likelihood_recovers_true_rank():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 12)) + 0.5 * rng.normal(size=(300, 12))
    search = GridSearchCV(pcaflow.PCA(scaling="center"), {"components": [1, 2, 3, 5, 8]}, cv=3).fit(values)
    assert search.best_params_ == {"components": 3}


@pytest.mark.parametrize("has_text", [False, True])
def test_every_numeric_column_is_analysed_with_target(has_text):
    rows = np.arange(40)
    frame = make_example_frame().assign(batch=rows % 2, id=rows, year=2000 + rows % 7, bloc=rows % 5, level=rows // 8)
    numeric_names = list(frame)[1:]
    frame = frame.set_axis(3 * rows + 1) if has_text else frame[numeric_names]
    assert pcaflow.PCA(2).fit(frame, rows).variables == numeric_names
    fitted = pcaflow.PCA(2, labels=["ID"], exclude=[{"matches": "^b"}]).fit(frame, rows)
    assert fitted.variables == ["depth", "flow", "load", "ph", "year", "level"]
    assert pcaflow.PCA(2, variables=["batch", "ph"]).fit(frame, rows).variables == ["ph", "batch"]
