"""A large wide table stores its scaled rows once, and only its leading components."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.execution.rule_functions import load_rule_declarations
from tests.support import read_csv, run_rules

ROW_COUNT, COLUMN_COUNT = 30, 80


def test_every_reader_of_the_sample_declares_the_factor():
    assert not [rule.name for rule in load_rule_declarations() if {"sample", "factor"} & set(rule.inputs) == {"sample"}]


@pytest.mark.parametrize("settings", [{"components": 2, "varimax": True}, {"components": 3, "robust": True}])
def test_results_equal_those_with_every_array_stored(tmp_path, monkeypatch, settings):
    rng = np.random.default_rng(0)
    values = 2 * rng.normal(size=(ROW_COUNT, 3)) @ rng.normal(size=(3, COLUMN_COUNT))
    values += rng.normal(size=values.shape)
    values[4] += 30 * rng.normal(size=COLUMN_COUNT)
    pd.DataFrame(values).add_prefix("v").to_csv(tmp_path / "synthetic.csv", index=False)
    settings = settings | {"source": "synthetic.csv", "synthetic": True, "resamples": 20, "permutations": 20}
    expected = run_rules(tmp_path, "loadings.csv", "outliers.csv", "comparison.csv", name="expected", **settings)
    monkeypatch.setattr("pcaflow.numerics.spectrum.MAX_MAPPED_ELEMENTS", 0)
    monkeypatch.setattr("pcaflow.pipeline.sampling.MAX_DUPLICATED_ELEMENTS", 0)
    actual = run_rules(tmp_path, name="actual", report=True, **settings)

    assert np.load(actual / "steps/sample.npy").size == 0 < np.load(expected / "steps/sample.npy").size
    assert np.load(actual / "steps/axes.npy").shape == (COLUMN_COUNT, 20)
    for name in ("variance.csv", "loadings.csv", "retention.csv", "outliers.csv", "comparison.csv"):
        actual_values, expected_values = (read_csv(path / name).select_dtypes("number") for path in (actual, expected))
        row_count = 20 if name == "comparison.csv" else len(expected_values)
        assert_allclose(actual_values, expected_values[:row_count], rtol=1e-9, atol=1e-12, err_msg=name)
    assert run_audit(StoredResults(actual, None)).unconfirmed == {}
