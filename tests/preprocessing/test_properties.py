"""Invariants and input validation of every transformer."""

import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from pcaflow.errors import PcaflowError
from pcaflow.preprocessing import censored_normal, imputation
from pcaflow.preprocessing import rows as rows_module
from pcaflow.preprocessing.preprocessor import TRANSFORMER_CLASSES
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.provenance.files import to_json
from pcaflow.questions import Questions
from pcaflow.settings.analysis import validate_settings
from tests.preprocessing.support import (
    censor_tails,
    fit_and_reload,
    fit_transform,
    insert_missing_values,
    make_correlated_matrix,
    take_rows,
)

POSITIVE = np.exp(make_correlated_matrix(0, 80, 7) / 2)
INCOMPLETE = insert_missing_values(POSITIVE, 0.15)
SOILS = {"soil": pa.array(["clay", "loam", "sand", None] * 20)}
CASES = [
    (censor_tails(POSITIVE, 0.3, 0.1), {"nondetects": "half", "transform": "clr"}),
    (censor_tails(POSITIVE, 0.3), {"nondetects": "model", "transform": "clr"}),
    (censor_tails(INCOMPLETE, 0.3, 0.1), {"nondetects": "model", "transform": "log10", "missing": "model"}),
    (RowBatch(INCOMPLETE), {"transform": {"x1": "rank", "x2": "log1p"}, "top": 5, "missing": "mean"}),
    (RowBatch(INCOMPLETE), {"transform": "rank", "missing": "model", "robust": True}),
    (RowBatch(POSITIVE), {"transform": "snv", "savgol": {"window": 5, "derivative": 1}}),
    (RowBatch(np.round(POSITIVE * 50)), {"transform": "vst"}),
    (RowBatch(INCOMPLETE, categories=SOILS), {"missing": "mean"}),
    (RowBatch(INCOMPLETE, categories=SOILS), {"missing": "model"}),
    (RowBatch(POSITIVE, categories={"soil": pa.array(["1", "2"] * 40)}, value_labels={"soil": {"1": "clay"}}), {}),
    (RowBatch(POSITIVE), {"robust": True, "components": 2}),
]


def test_row_transform_is_independent_of_batch_and_order():
    pytest.importorskip("pydeseq2")
    rng, covered_classes = np.random.default_rng(0), set()
    for batch, settings in CASES:
        original_values = batch.values.copy()
        preprocessor = fit_and_reload(batch, **settings)
        expected = preprocessor.transform(batch)
        assert np.isfinite(expected.values).all() and expected.values.shape[1] == len(preprocessor.output_names)
        assert_array_equal(batch.values, original_values)
        for indices in [*([row] for row in range(0, 80, 7)), rng.permutation(80), rng.integers(80, size=200)]:
            actual = preprocessor.transform(take_rows(batch, indices))
            assert_allclose(actual.values, expected.values[indices], rtol=0, atol=1e-10, err_msg=str(settings))
            assert (
                actual.inlier_mask is expected.inlier_mask
                or actual.inlier_mask.tolist() == expected.inlier_mask[indices].tolist()
            )
        covered_classes |= {type(step) for step in preprocessor.steps}
    assert covered_classes == set(TRANSFORMER_CLASSES)


@pytest.mark.parametrize(
    "settings", [{"missing": "mean"}, {"missing": "model"}, {"nondetects": "half"}, {"nondetects": "model"}]
)
@pytest.mark.parametrize("shape", [(80, 7), (2, 2), (3, 7)])
def test_imputation_leaves_complete_data_unchanged(settings, shape):
    values = POSITIVE[: shape[0], : shape[1]]
    preprocessor = fit_and_reload(values, **settings)
    assert_array_equal(preprocessor.transform(RowBatch(values)).values, values)
    assert (preprocessor.has_effect, preprocessor.imputed_counts, preprocessor.format_notes()) == (False, {}, [])


def test_low_rank_imputation_of_new_rows_has_lower_error_than_mean():
    train_values, test_values = np.split(make_correlated_matrix(1, 600, 10), 2)
    errors = [
        np.linalg.norm(
            fit_and_reload(train_values, missing=rule)
            .transform(RowBatch(insert_missing_values(test_values, 0.2)))
            .values
            - test_values
        )
        for rule in ("model", "mean")
    ]
    assert errors[0] < 0.55 * errors[1]


def test_missing_level_is_predicted_from_numeric_columns():
    values = make_correlated_matrix(7, 400, 5, rank=1)
    is_wet, is_missing = values[:, np.abs(values).mean(axis=0).argmax()] > 0, np.arange(400) % 5 == 0
    batch = RowBatch(values, categories={"wet": pa.array(np.where(is_wet, "yes", "no"), mask=is_missing)})
    no_indicator, yes_indicator = fit_transform(batch, missing="model")[is_missing, 5:].T
    assert_allclose(no_indicator + yes_indicator, 1, atol=1e-9)
    assert ((yes_indicator > no_indicator) == is_wet[is_missing]).mean() > 0.8


@pytest.mark.parametrize("settings", [{"missing": "model"}, {"nondetects": "model"}, {"robust": True}])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_values_whose_squares_overflow_or_underflow_are_rejected(settings, scale):
    with pytest.raises(PcaflowError, match="Change their units"):
        fit_and_reload(POSITIVE * scale, **settings)


def test_imputation_is_invariant_to_scale_offset_and_constant_column():
    rescaled = np.column_stack([INCOMPLETE * 1e-3 + 1e4, insert_missing_values(np.full((80, 2), 14.62), 0.2)[:, 1]])
    imputed = fit_transform(rescaled, missing="model", components=2)
    assert_allclose((imputed[:, :7] - 1e4) * 1e3, fit_transform(INCOMPLETE, missing="model", components=2), atol=1e-7)
    assert set(imputed[:, 7]) == {14.62}


def test_imputation_recovers_noiseless_low_rank_data():
    expected = make_correlated_matrix(2, 100, 12, noise=0)
    assert_allclose(
        fit_transform(insert_missing_values(expected, 0.1), missing="model", components=2), expected, atol=1e-6
    )


@pytest.mark.parametrize(("module", "case"), [(imputation, CASES[4]), (censored_normal, CASES[1])])
def test_unconverged_iteration_raises_error(monkeypatch, module, case):
    with monkeypatch.context() as patch, pytest.raises(PcaflowError, match="did not converge"):
        patch.setattr(module, "MAX_ITERATIONS", 3)
        fit_and_reload(case[0], **case[1])
    monkeypatch.setattr(module, "TOLERANCE", 0.1)
    with pytest.raises(PcaflowError, match=r"Verification failed: \w+_fixed_point"):
        fit_and_reload(case[0], **case[1])


@pytest.mark.parametrize("transform", ["log", "log10", "log2", "log1p", "rank", "clr"])
def test_inverse_transform_round_trip(transform):
    proportions = POSITIVE / POSITIVE.sum(axis=1, keepdims=True)
    preprocessor = fit_and_reload(proportions, transform=transform)
    assert_allclose(
        preprocessor.inverse_transform(preprocessor.transform(RowBatch(proportions)).values, preprocessor.output_names),
        proportions,
        rtol=1e-12,
    )


@pytest.mark.parametrize(("row_count", "column_count"), [(2_000, 20), (100, 5), (50, 400)])
@pytest.mark.parametrize("scaling", ["center", "standardize"])
@pytest.mark.parametrize("outlier_type", ["cluster", "scatter", "within subspace"])
def test_robust_detects_20_percent_contamination(row_count, column_count, scaling, outlier_type):
    values, outlier_count, rng = (
        make_correlated_matrix(3, row_count, column_count),
        row_count // 5,
        np.random.default_rng(4),
    )
    if outlier_type == "within subspace":
        values[:outlier_count] += 12 * np.linalg.svd(values, full_matrices=False)[2][0] * np.sqrt(column_count)
    else:
        shifts = rng.choice([-8, 8], size=(1 if outlier_type == "cluster" else outlier_count, column_count))
        values[:outlier_count] += shifts
    inlier_mask = (
        fit_and_reload(values, robust=True, components=2, scaling=scaling).transform(RowBatch(values)).inlier_mask
    )
    assert not inlier_mask[:outlier_count].any()
    assert inlier_mask[outlier_count:].mean() >= 0.95


def test_robust_false_positive_rate_is_about_1_percent():
    assert (
        0.005 < fit_and_reload(make_correlated_matrix(5, 5_000, 15), robust=True).steps[0].outlier_count / 5_000 < 0.02
    )


@pytest.mark.parametrize("scaling", ["center", "standardize"])
def test_robust_rejects_mostly_zero_columns_and_suggests_rank(scaling):
    with pytest.raises(Questions, match=r"because of ties or zeros.*'x1'.*transform: rank"):
        fit_and_reload(np.where(np.isnan(INCOMPLETE), POSITIVE, 0), robust=True, scaling=scaling)


def test_large_table_is_fitted_to_seeded_sample_and_reported(monkeypatch):
    values = insert_missing_values(make_correlated_matrix(6, 4_000, 6), 0.1)
    batch, settings = censor_tails(values, 0.1), {"nondetects": "model", "missing": "model", "robust": True}
    unsampled_values, unsampled_ranks = fit_transform(batch, **settings), fit_transform(values, transform="rank")
    limits = {"MAX_UNSAMPLED_ROWS": 100, "MAX_UNSAMPLED_ELEMENTS": 10_000, "SAMPLE_ELEMENT_COUNT": 9_000}
    for name, value in limits.items():
        monkeypatch.setattr(rows_module, name, value)
    preprocessor = fit_and_reload(batch, **settings)
    assert sum("seeded sample of 1,500 rows" in note for note in preprocessor.format_notes()) == 3
    assert 0 < np.abs(preprocessor.transform(batch).values - unsampled_values).mean() < 0.01
    assert_array_equal(fit_transform(batch, **settings), preprocessor.transform(batch).values)
    assert 0 < np.nanmax(np.abs(fit_transform(values, transform="rank") - unsampled_ranks)) < 0.05 * 4_000


def test_notes_count_censored_values_and_name_uninformative_columns():
    direction = np.zeros(POSITIVE.shape, dtype=np.int8)
    direction[:72, 2], direction[:8, 0] = -1, 1
    counts_note, uninformative_note = fit_and_reload(
        RowBatch(POSITIVE, censoring_direction=direction), nondetects="half"
    ).format_notes()
    assert "80 censored values" in counts_note and "x3 90.0%, x1 10.0%" in counts_note
    assert ": x3. " in uninformative_note and "`exclude`" in uninformative_note


def test_fully_censored_column_cannot_be_modeled():
    direction = np.zeros(POSITIVE.shape, dtype=np.int8)
    direction[:, 2] = -1
    with pytest.raises(Questions) as error_info:
        fit_and_reload(RowBatch(POSITIVE, censoring_direction=direction), nondetects="model")
    assert error_info.value.questions[0].answer == {"exclude": ["x3"]}


@pytest.mark.parametrize(
    ("settings", "value", "value_direction", "expected_message"),
    [
        ({"transform": "log"}, 0, 0, "log requires values > 0, got 0. log1p accepts zeros"),
        ({"transform": "log1p"}, -1, 0, "log1p requires values > -1, got -1"),
        ({"transform": "clr"}, 0, 0, "clr requires values > 0"),
        ({"nondetects": "half"}, -5, -1, "`nondetects: half` would put <-5 above its limit"),
        ({}, 5, -1, "the value is censored at 5"),
    ],
)
def test_domain_error_names_file_row_and_column(settings, value, value_direction, expected_message):
    values, direction = POSITIVE[:3].copy(), np.zeros((3, 7), dtype=np.int8)
    values[1:, 4], direction[1:, 4] = value, value_direction
    with pytest.raises(PcaflowError, match=f"^new.csv, row 12, column 'x5': {expected_message}"):
        fit_and_reload(POSITIVE, **settings).transform(
            RowBatch(values, censoring_direction=direction, row_numbers=np.array([10, 12, 13])), "new.csv"
        )


def test_unknown_level_raises_error_or_warns():
    batch = RowBatch(POSITIVE, categories=SOILS)
    new_batch = replace(take_rows(batch, [0, 1]), categories={"soil": pa.array(["clay", "peat"])})
    with pytest.raises(
        PcaflowError, match=r"row 2, column 'soil': unknown level 'peat'; expected one of 'clay', 'loam', 'sand'"
    ):
        fit_and_reload(batch, missing="mean").transform(new_batch)
    warnings = []
    actual = fit_and_reload(batch, missing="mean").transform(new_batch, warn=warnings.append)
    assert len(warnings) == 1 and "'peat'" in warnings[0]
    assert_allclose(actual.values[:, 7:], [[1, 0, 0], [1 / 3] * 3])


def test_vst_requires_raw_counts_and_pydeseq2(monkeypatch):
    with pytest.raises(PcaflowError, match="row 1, column 'x1': vst requires raw counts"):
        fit_and_reload(POSITIVE, transform="vst")
    monkeypatch.setitem(sys.modules, "pydeseq2.distributions", None)
    with pytest.raises(PcaflowError, match=r"needs PyDESeq2.*pip install 'pydeseq2.*Python 3\.15"):
        fit_and_reload(np.ceil(POSITIVE), transform="vst")


@pytest.mark.parametrize(
    "settings",
    [
        {"nondetects": "zero", "transform": "log"},
        {"nondetects": "half", "transform": "vst"},
        {"nondetects": "model", "transform": {"a": "rank"}},
        {"missing": "mean", "transform": "clr"},
        {"missing": "model", "savgol": {"window": 5}},
        {"robust": True, "weights": "w"},
        {"robust": True, "categories": ["soil"]},
        {"scaling": "center", "categories": ["soil"]},
        {"savgol": {"window": 4}},
        {"savgol": {"window": 3, "degree": 3}},
        {"savgol": {"window": 5, "derivative": 3}},
    ],
)
def test_incompatible_settings_are_rejected_by_name(settings):
    with pytest.raises(PcaflowError) as error_info:
        validate_settings(**settings)
    assert all(key in str(error_info.value) for key in settings) and "unknown" not in str(error_info.value).lower()


def test_serialized_preprocessor_is_independent_of_thread_count():
    values, serializations = insert_missing_values(make_correlated_matrix(8, 1_500, 150), 0.02), set()
    for thread_count in (1, 3):
        with threadpool_limits(thread_count):
            serializations.add(to_json(fit_and_reload(values, missing="model", robust=True, components=2).to_json()))
    assert len(serializations) == 1
