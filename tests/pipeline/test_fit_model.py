"""`fit_model` against the workflow, the estimator and LAPACK."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pcaflow
from pcaflow.errors import PcaflowError
from pcaflow.pipeline.in_memory.decomposition import RawData
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.settings.analysis import validate_settings
from tests.support import read_and_clean_table, run_rules

VARIABLES = ["depth", "flow", "load", "salt", "silt", "zinc"]
RNG = np.random.default_rng(0)
VALUES = np.exp(0.3 * (RNG.normal(size=(60, 2)) @ RNG.normal(size=(2, 6)) + 0.4 * RNG.normal(size=(60, 6))))


def fit_values(values, **settings):
    return fit_model(RawData.from_rows(RowBatch(values), VARIABLES), validate_settings(**settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"components": 2, "varimax": True},
        {"components": 2, "transform": "log", "missing": "model"},
        {"components": "parallel", "robust": True},
        {"components": "cv", "scaling": "center", "transform": "clr"},
    ],
    ids=["varimax", "log_imputed", "robust_parallel", "clr_cv"],
)
def test_fit_model_equals_workflow_and_estimator(tmp_path, settings):
    values = VALUES.copy()
    if "missing" in settings:
        values[::7, 1] = np.nan
    if "robust" in settings:
        values[:3] *= [9, 1, 9, 1, 9, 1]
    frame = pd.DataFrame(values, columns=VARIABLES)
    frame.to_parquet(tmp_path / "t.parquet")
    results_directory = run_rules(tmp_path, source="t.parquet", **settings)
    model = fit_values(values, **settings).model
    scores = model.score_rows(RowBatch(values)).scores

    assert (model.row_count < len(values)) == ("robust" in settings)
    for expected in (pcaflow.load(results_directory), pcaflow.PCA(**settings).fit(frame)):
        assert model.row_count == expected.n_samples_
        pd.testing.assert_series_equal(pd.Series(model.limits), pd.Series(expected.limits), rtol=1e-9, atol=0)
        np.testing.assert_allclose(model.eigenvalues, expected.eigenvalues, rtol=1e-10)
        np.testing.assert_allclose(scores, expected.transform(frame), atol=1e-9)
    stored_scores = pd.read_parquet(results_directory / "scores.parquet").filter(like="PC")
    np.testing.assert_allclose(scores, stored_scores, atol=1e-9)


def test_held_out_rows_are_preprocessed_with_training_statistics():
    training_values, test_values = VALUES[:40], VALUES[40:].copy()
    test_values[0, 2] = np.nan
    model = fit_values(training_values, components=2, transform="log", missing="mean").model

    logarithms = np.log(training_values)
    scaled = np.nan_to_num((np.log(test_values) - logarithms.mean(axis=0)) / logarithms.std(axis=0, ddof=1))
    eigenvectors = np.linalg.eigh(np.corrcoef(logarithms.T))[1][:, :-3:-1]
    actual = model.score_rows(RowBatch(test_values)).scores
    np.testing.assert_allclose(np.abs(actual), np.abs(scaled @ eigenvectors), atol=1e-10)


def test_skipping_verification_and_limits_changes_no_component():
    expected = fit_values(VALUES, components=2)
    data, settings = RawData.from_rows(RowBatch(VALUES), VARIABLES), validate_settings(components=2)
    actual = fit_model(data, settings, verify=False, compute_limits=False, thread_count=1)

    assert expected.fit.verification.passed
    assert actual.fit.verification is None
    assert actual.model.limits == {"alpha": 0.01, "t2": None, "t2_new": None, "q": None, "q_new": None, "reason": None}
    np.testing.assert_array_equal(actual.model.components, expected.model.components)


def test_fit_model_encodes_categories():
    levels = np.random.default_rng(1).choice(["clay", "loam", "sand"], len(VALUES)).tolist()
    rows = RowBatch(VALUES, categories={"soil": pa.array(levels)})
    model = fit_model(RawData.from_rows(rows, VARIABLES), validate_settings(components=3, categories=["soil"])).model

    expected = pcaflow.fit(pd.DataFrame(VALUES, columns=VARIABLES).assign(soil=levels), 3, categories=["soil"])
    np.testing.assert_allclose(model.eigenvalues, expected.eigenvalues, rtol=1e-10)


def test_subset_of_a_table_keeps_its_schema(tmp_path):
    pd.DataFrame(VALUES, columns=VARIABLES).to_parquet(tmp_path / "t.parquet")
    settings = {"components": 2, "supplementary": ["zinc"], "transform": {"flow": "log", "zinc": "log"}}
    cleaned = read_and_clean_table(tmp_path / "t.parquet", **settings)
    model = fit_model(
        RawData.from_rows(RowBatch(cleaned.values[::2]), cleaned.table), validate_settings(**settings)
    ).model

    expected = pcaflow.fit(pd.DataFrame(VALUES[::2], columns=VARIABLES), **settings)
    assert (model.row_count, model.labels) == (30, ["zinc"])
    np.testing.assert_allclose(model.eigenvalues, expected.eigenvalues, rtol=1e-10)


def test_missing_values_without_imputation_raise():
    values = VALUES.copy()
    values[3, 1] = np.nan
    with pytest.raises(PcaflowError, match="missing values in 'flow'"):
        fit_values(values)
