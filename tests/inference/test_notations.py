"""Booleans, and the notations of percentages and units in other languages."""

import numpy as np
import pandas as pd
import pytest

from pcaflow import PCA
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import StoredResults
from tests.support import (
    compute_reference_eigenvalues,
    make_example_frame,
    read_and_clean_table,
    read_eigenvalues,
    run_rules,
)

FRAME = make_example_frame()
IS_SMOKER = FRAME["depth"] > 5


@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_boolean_column_is_analysed_with_a_target(dtype):
    frame, target = FRAME.assign(smoker=IS_SMOKER.astype(dtype)), np.arange(40)
    expected = PCA(2).fit_transform(frame.astype({"smoker": float}), target)
    np.testing.assert_allclose(PCA(2).fit(frame, target).transform(frame), expected)
    assert "smoker" not in PCA(2).fit(frame).variables
    assert "smoker" not in PCA(2, labels=["smoker"]).fit(frame, target).variables


def test_included_boolean_column_of_a_file_is_zero_and_one(tmp_path):
    frame = FRAME.assign(smoker=pd.array([None, *IS_SMOKER[1:]], "boolean"))
    frame.to_parquet(tmp_path / "t.parquet")
    results = run_rules(tmp_path, source="t.parquet", include=["smoker"], components=2)
    assert read_eigenvalues(results) == pytest.approx(
        compute_reference_eigenvalues(frame[1:].astype({"smoker": float}))
    )
    assert run_deep_audit(StoredResults(results, None))


@pytest.mark.parametrize("template", ["{}％", "%{}"])
def test_percent_sign_may_be_full_width_or_come_first(tmp_path, template):
    FRAME.assign(load=FRAME["load"].map(template.format)).to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, source="t.csv", components=2)
    assert read_eigenvalues(results) == pytest.approx(compute_reference_eigenvalues(FRAME))
    assert run_deep_audit(StoredResults(results, None))


def test_units_in_thousands_are_a_header_row(tmp_path):
    header, body = FRAME.to_csv(index=False).split("\n", 1)
    (tmp_path / "t.csv").write_text(f"{header}\n,1000 EUR,1 000 t,1000 ha,je Einwohner\n{body}")
    assert read_and_clean_table(tmp_path / "t.csv").table.units["depth"] == "1000 EUR"
