"""pandas, Polars and Arrow input, and the independence of row scores. All data are synthetic."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pcaflow
from tests.api.test_api import VARIABLES, insert_missing_values, insert_nondetects, make_two_factor_frame
from tests.support import compute_reference_eigenvalues, make_example_frame

FRAME_CONVERTERS = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def convert_to_pandas(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize("convert", FRAME_CONVERTERS.values(), ids=list(FRAME_CONVERTERS))
def test_columns_are_matched_by_name_and_frame_type_is_preserved(convert, has_labels):
    frame = make_example_frame().assign(id=range(40)) if has_labels else make_example_frame()[VARIABLES]
    estimator, frame_type = pcaflow.fit(convert(frame), "all"), type(convert(frame))
    assert (estimator.variables, list(estimator.feature_names_in_)) == (VARIABLES, list(frame))
    np.testing.assert_allclose(estimator.eigenvalues, compute_reference_eigenvalues(frame), rtol=1e-12)
    scores = estimator.transform(convert(frame.iloc[:, ::-1].assign(extra=1.5)))
    results = [scores, estimator.inverse_transform(scores), estimator.diagnose(convert(frame)), estimator.loadings]
    assert [type(result) for result in results] == [frame_type] * 4
    pd.testing.assert_frame_equal(convert_to_pandas(results[1]), frame[VARIABLES])
    assert len(estimator.transform(convert(frame[:0]))) == 0


@pytest.mark.parametrize("convert", FRAME_CONVERTERS.values(), ids=list(FRAME_CONVERTERS))
def test_nullable_and_narrow_dtypes_are_supported(convert):
    frame = (
        (make_example_frame()[VARIABLES] * 2 + 20)
        .round()
        .astype({"depth": "uint8", "flow": "float32", "load": "Int64"})
    )
    expected = pcaflow.fit(frame.to_numpy(float), 2).eigenvalues
    np.testing.assert_allclose(pcaflow.fit(convert(frame), 2).eigenvalues, expected, rtol=1e-12)
    np.testing.assert_allclose(pcaflow.fit(convert(frame.astype("uint16")), 2).eigenvalues, expected, rtol=1e-12)
    frame.loc[5, "load"] = pd.NA
    estimator = pcaflow.fit(convert(frame), 2)
    assert estimator.dropped == {"missing value in load": 1}
    assert np.flatnonzero(convert_to_pandas(estimator.transform(convert(frame)))["PC1"].isna()).tolist() == [5]


def test_lazy_frame_with_categorical_and_date_columns():
    frame = pl.from_pandas(make_two_factor_frame()).with_columns(
        pl.col("soil").cast(pl.Categorical), day=pl.date(2020, 1, 1)
    )
    estimator = pcaflow.fit(frame.lazy(), 2, categories="soil")
    assert estimator.labels == ["soil", "day"]
    np.testing.assert_allclose(
        estimator.transform(frame),
        pcaflow.fit(make_two_factor_frame(), 2, categories="soil").transform(make_two_factor_frame()),
    )


def test_arrow_index_and_int128_columns_are_labels():
    frame = make_example_frame()[VARIABLES].set_axis(pd.Index(np.random.default_rng(0).permutation(40) * 7, name="k"))
    assert pcaflow.fit(pa.Table.from_pandas(frame)).labels == ["k"]
    accounts = pl.Series([10**25 + index**2 for index in range(40)], dtype=pl.Int128)
    assert pcaflow.fit(pl.from_pandas(make_example_frame()).with_columns(account=accounts)).labels == [
        "site",
        "account",
    ]


def test_multiindex_columns_with_weights():
    flat_frame, weights = make_example_frame()[VARIABLES], np.linspace(1, 3, 40)
    frame = flat_frame.set_axis(pd.MultiIndex.from_product([["wet", "dry"], [2019, 2020]]), axis=1)
    weighted_frame = frame.copy()
    weighted_frame["people", ""] = weights
    expected = pcaflow.fit(flat_frame, "all", weights=weights).transform(flat_frame)
    for estimator in (
        pcaflow.fit(frame, "all", weights=weights),
        pcaflow.fit(weighted_frame, "all", weights=("people", "")),
        pcaflow.fit(weighted_frame, "all", weights=pd.Series(weights), exclude=("people", "")),
    ):
        scores = estimator.transform(frame.iloc[:, ::-1])
        pd.testing.assert_frame_equal(scores, expected, atol=1e-12)
        pd.testing.assert_frame_equal(estimator.inverse_transform(scores), frame)
        assert estimator.loadings.index.equals(frame.columns)


def test_array_input_skips_row_and_column_inference():
    frame = make_example_frame()[VARIABLES].abs()
    frame.loc[::8, "ph"] = -999
    frame.loc[40] = frame.sum()
    values = np.column_stack([np.arange(41), frame])
    for settings in ({}, {"missing_values": [12345]}):  # without the scan, and with it
        estimator = pcaflow.fit(values, "all", **settings)
        np.testing.assert_allclose(estimator.eigenvalues, compute_reference_eigenvalues(values), atol=1e-12)


def test_aggregate_row_in_index_is_excluded_from_fit_but_scored():
    frame = make_example_frame().set_index("site").abs()
    estimator = pcaflow.fit(frame_with_mean := pd.concat([frame, frame.mean().round(2).to_frame("Average").T]), 2)
    assert (estimator.n_samples_, estimator.labels) == (40, [])
    assert estimator.transform(frame_with_mean).notna().all(axis=None)


def test_all_questions_are_raised_together_and_answers_are_valid_arguments():
    frame = insert_nondetects(make_two_factor_frame()).assign(
        e=lambda f: f["e"].mask(f.index % 9 == 0, -200), f=[1.5, 2.5, *[None] * 88]
    )
    with pytest.raises(pcaflow.Questions) as error:
        pcaflow.fit(frame, exclude=["w"])
    answers = pickle.loads(pickle.dumps(error.value)).answers
    assert answers == {"missing_values": [-200], "nondetects": "half", "exclude": ["w", "f"]}
    assert pcaflow.fit(frame, **answers).dropped == {"missing value in e": 10}


@pytest.mark.parametrize("convert", FRAME_CONVERTERS.values(), ids=list(FRAME_CONVERTERS))
def test_samples_in_columns_raise_question_and_are_transposed(convert):
    counts = np.random.default_rng(0).lognormal(3, 1, (30, 6)).round(2)
    frame = pd.DataFrame(counts).add_prefix("s").assign(gene=[f"ENSG{index:011}" for index in range(30)])
    data = frame.set_index("gene") if convert(frame) is frame else convert(frame)
    with pytest.raises(pcaflow.Questions, match="samples='columns'"):
        pcaflow.fit(data)
    scores = convert_to_pandas(pcaflow.PCA(2, samples="columns").fit_transform(data)).reset_index()
    assert scores["sample"].tolist() == [f"s{index}" for index in range(6)]
    np.testing.assert_allclose(scores[["PC1", "PC2"]], pcaflow.PCA(2).fit_transform(counts.T), atol=1e-10)


def test_long_frame_is_pivoted():
    wide_frame = make_example_frame().set_index("site")
    long_frame = wide_frame.reset_index().melt("site", var_name="analyte")
    estimator = pcaflow.fit(long_frame, 2, pivot={"names": "analyte", "values": "value", "by": ["site"]})
    for data in (long_frame, wide_frame):
        pd.testing.assert_frame_equal(
            estimator.transform(data), pcaflow.fit(wide_frame, 2).transform(wide_frame), atol=1e-12
        )


def test_numeric_frame_is_not_copied():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 40))).add_prefix("v")
    pcaflow.fit(frame[:50])
    tracemalloc.start()
    pcaflow.fit(frame, 2).transform(frame)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < frame.to_numpy().nbytes / 2


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_imputation_does_not_change_complete_data(convert):
    values = np.random.default_rng(0).uniform(1, 2, (30, 4))
    values[-1] = values[:-1].sum(axis=0)
    drop_estimator, impute_estimator = (
        pcaflow.fit(convert(values), 2, missing=missing) for missing in ("drop", "mean")
    )
    np.testing.assert_array_equal(
        drop_estimator.transform(convert(values)), impute_estimator.transform(convert(values))
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"missing": "mean", "transform": "rank"},
        {"missing": "model", "transform": "log"},
        {"nondetects": "model", "transform": "log10"},
        {"categories": "soil", "missing": "mean"},
        {"transform": "clr", "top": 4},
        {"transform": "snv", "savgol": {"window": 3, "degree": 1}},
        {"robust": True},
    ],
    ids=lambda settings: "-".join(settings) or "default",
)
def test_row_scores_are_independent_of_other_rows(settings):
    apply_censoring = insert_nondetects if "nondetects" in settings else lambda frame: frame
    estimator = pcaflow.fit(apply_censoring(insert_missing_values(make_two_factor_frame())), 2, **settings)
    rows = make_two_factor_frame(12, seed=1)
    for label, aggregates in (("Total", rows.sum(numeric_only=True)), ("Mean", rows.mean(numeric_only=True))):
        rows.loc[len(rows)] = aggregates.to_dict() | {"soil": "clay" if "categories" in settings else label}
    rows = apply_censoring(rows.assign(a=rows["a"].mask(rows.index == 2)))
    expected = estimator.transform(rows)
    assert expected.index[expected["PC1"].isna()].tolist() == ([] if "missing" in settings else [2])
    rng, other_rows = (
        np.random.default_rng(0),
        apply_censoring(insert_missing_values(make_two_factor_frame(30, seed=2))).rename(index=lambda row: row + 100),
    )
    batches = [rows.loc[[row]] for row in (0, 2, 12, 13)]
    batches += [pd.concat([rows, other_rows[: rng.integers(30)]]).sample(frac=0.7, random_state=rng) for _ in range(4)]
    for batch in batches:
        common_index = batch.index.intersection(rows.index)
        np.testing.assert_allclose(
            estimator.transform(batch).loc[common_index], expected.loc[common_index], rtol=1e-9, atol=1e-11
        )
