"""Series are matched by index, and score columns by name. Every table here is synthetic."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pcaflow
from pcaflow.errors import PcaflowError
from tests.support import make_example_frame

FRAME = make_example_frame().set_index("site")
GROUPS = pd.Series(np.where(FRAME["load"] > 100, "high", "low"), FRAME.index, name="group")
WEIGHTS = pd.Series(np.random.default_rng(0).uniform(1, 9, len(FRAME)), FRAME.index)
LONG_FRAME = FRAME.reset_index().melt("site", var_name="analyte")
LAYOUTS = {
    "rows": (FRAME, {}),
    "columns": (FRAME.T, {"samples": "columns"}),
    "polars_columns": (pl.from_pandas(FRAME.T.reset_index()), {"samples": "columns"}),
    "pivot": (LONG_FRAME, {"pivot": {"names": "analyte", "values": "value", "by": ["site"]}}),
}


def shuffle_and_extend(series):
    return pd.concat([series, series[:1].set_axis(["absent"])]).sample(frac=1, random_state=0)


def render_scores(model, data, **arguments):
    buffer = io.BytesIO()
    model.plot("scores", data, **arguments).savefig(buffer, format="raw", dpi=40)
    return buffer.getvalue()


@pytest.mark.parametrize("argument", ["colour", "shape"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_plot_matches_series_by_index(layout, argument):
    data, settings = LAYOUTS[layout]
    model = pcaflow.fit(data, 2, **settings)
    expected = render_scores(model, data, **{argument: GROUPS.rename(None).to_numpy()})
    assert render_scores(model, data, **{argument: shuffle_and_extend(GROUPS).rename(None)}) == expected
    assert render_scores(model, data, **{argument: GROUPS.to_numpy()[::-1]}) != expected
    with pytest.raises(PcaflowError, match=f"index of {argument}"):
        model.plot("scores", data, **{argument: GROUPS.reset_index(drop=True)})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_match_samples_by_index(layout):
    data, settings = LAYOUTS[layout]
    expected = pcaflow.fit(FRAME, 2, weights=WEIGHTS.to_numpy()).eigenvalues
    weights = shuffle_and_extend(WEIGHTS)
    np.testing.assert_allclose(pcaflow.fit(data, 2, weights=weights, **settings).eigenvalues, expected)
    np.testing.assert_allclose(pcaflow.PCA(2, **settings).fit(data, sample_weight=weights).eigenvalues, expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(40) * 7 + 100),
        pd.date_range("2020-01-01", periods=40),
        pd.MultiIndex.from_product([["a", "b"], range(20)]),
    ],
)
def test_weights_match_sample_headers_that_are_not_strings(index):
    expected = pcaflow.fit(FRAME, 2, weights=WEIGHTS).eigenvalues
    actual = pcaflow.fit(FRAME.set_axis(index).T, 2, samples="columns", weights=WEIGHTS.set_axis(index)[::-1])
    np.testing.assert_allclose(actual.eigenvalues, expected)


@pytest.mark.parametrize("rotation", ["varimax", "oblimin"])
def test_inverse_transform_accepts_rotated_scores(rotation):
    model = pcaflow.fit(FRAME, 2, **{rotation: True})
    expected = model.inverse_transform(model.transform(FRAME))
    pd.testing.assert_frame_equal(model.inverse_transform(model.rotated_scores(FRAME)[["RC2", "RC1"]]), expected)
    with pytest.raises(PcaflowError, match="Expected the score columns PC1, PC2, got RC1, RC2"):
        pcaflow.fit(FRAME, 2).inverse_transform(model.rotated_scores(FRAME))


@pytest.mark.parametrize("transform", [None, "log", "rank"])
def test_inverse_transform_keeps_constant_columns(transform, tmp_path):
    frame = FRAME.abs().assign(offset=7.5, gain=3.0)[["depth", "offset", "flow", "load", "gain", "ph"]]
    model = pcaflow.fit(frame, "all", transform=transform)
    for estimator in (model, pcaflow.load(model.save(tmp_path / "model"))):
        pd.testing.assert_frame_equal(estimator.inverse_transform(estimator.transform(frame)), frame)


def test_model_fitted_on_array_matches_frame_columns_by_position():
    model = pcaflow.fit(FRAME.to_numpy(), 2)
    expected = pd.DataFrame(model.transform(FRAME.to_numpy()), FRAME.index, ["PC1", "PC2"])
    pd.testing.assert_frame_equal(model.transform(FRAME), expected)
    pd.testing.assert_frame_equal(model.transform(FRAME.set_axis(model.variables, axis=1).iloc[:, ::-1]), expected)
    with pytest.raises(PcaflowError, match="X has 3 features"):
        model.transform(FRAME.iloc[:, :3])
