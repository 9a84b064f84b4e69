"""A pickled or copied estimator keeps its behavior, and depends on no internal module."""

import copy
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pcaflow
from pcaflow.provenance.files import to_json
from tests.support import make_example_frame

FRAME = make_example_frame(60)
NUMBERS = FRAME.drop(columns="site")
WITH_NANS = FRAME.assign(flow=FRAME["flow"].mask(FRAME.index % 15 == 0), soil=["clay", "loam", "sand"] * 20)
CASES = {
    "array": (NUMBERS.to_numpy(), {"components": "cv"}),
    "dropped_rows": (WITH_NANS, {"components": "parallel"}),
    "preprocessed": (WITH_NANS, {"components": 2, "missing": "mean", "categories": ["soil"], "oblimin": True}),
    "polars": (pl.from_pandas(FRAME), {"components": 2, "transform": "rank"}),
    "tuple_headers": (
        NUMBERS.set_axis(pd.MultiIndex.from_product([["a", "b"], ["x", "y"]]), axis=1),
        {"components": 2},
    ),
    "aligned": (FRAME, {"components": 2, "align": pcaflow.fit(FRAME[::2], 2)}),
}


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, content):
        super().__init__(io.BytesIO(content))
        self.global_names = set()

    def find_class(self, module, name):
        self.global_names.add(f"{module}.{name}")
        return super().find_class(module, name)


def describe_estimator(estimator, data):
    scores = estimator.transform(data)
    tables = [scores, estimator.diagnose(data), estimator.inverse_transform(scores), estimator.loadings]
    records = [estimator.verification, estimator.evidence, estimator.adequacy, estimator.limits, estimator.dropped]
    return {
        "tables": [(type(table), repr(table), str(np.asarray(table).tolist())) for table in tables],
        "records": [to_json(record) for record in records],
        "text": [estimator.notes, estimator.labels, estimator._repr_html_(), estimator.n_features_in_],
        "feature_names": list(getattr(estimator, "feature_names_in_", [])),
        "means": estimator.mean_.tolist(),
    }


@pytest.mark.parametrize("case", CASES)
def test_pickle_and_deepcopy_preserve_results(case):
    data, arguments = CASES[case]
    estimator = pcaflow.PCA(**arguments).fit(data)
    unpickler = RecordingUnpickler(pickle.dumps(estimator))
    expected = describe_estimator(estimator, data)

    for restored in (unpickler.load(), copy.deepcopy(estimator)):
        assert describe_estimator(restored, data) == expected
        assert describe_estimator(restored.fit(data), data) == expected
    assert {name for name in unpickler.global_names if name.startswith("pcaflow")} == {"pcaflow.PCA"}


def test_unpickled_estimator_keeps_output_config_and_can_be_saved(tmp_path):
    estimator = pcaflow.PCA(2, varimax=True).set_output(transform="polars").fit(NUMBERS)
    restored = pickle.loads(pickle.dumps(estimator))
    assert isinstance(restored.transform(NUMBERS), pl.DataFrame)

    loaded = pickle.loads(pickle.dumps(pcaflow.load(restored.save(tmp_path / "model"))))
    pd.testing.assert_frame_equal(loaded.rotated_scores(NUMBERS), estimator.rotated_scores(NUMBERS))


def test_unfitted_estimator_keeps_its_arguments():
    estimator = pcaflow.PCA(3, transform="log")
    restored = pickle.loads(pickle.dumps(estimator))
    assert restored.get_params() == estimator.get_params()
    assert not restored.__sklearn_is_fitted__()
