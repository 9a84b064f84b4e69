"""Many decimal columns are stored as one matrix, and a wide table's profile in compact arrays."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.provenance.records import RecordError
from pcaflow.storage.compact_arrays import decode_arrays, encode_arrays
from tests.audit.tampering import (
    edit_json,
    find_first_invalid_artifact,
    simulate_other_platform,
    tamper_with_artifact,
)
from tests.support import compute_reference_eigenvalues, read_and_clean_table, read_eigenvalues, run_rules


def make_frame(row_count, column_count):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, column_count)).round(4)).add_prefix("v")


@pytest.mark.parametrize("has_other_columns", [False, True])
def test_decimal_matrix_keeps_values_and_row_numbers(tmp_path, monkeypatch, has_other_columns):
    monkeypatch.setattr("pcaflow.readers.delimited.reader.ROW_GROUP_BYTES", 2**18)
    frame = make_frame(700, 130)
    frame.loc[[5, 650], "v7"] = np.nan
    labels = {"site": [f"s{index}" for index in range(700)], "count": np.arange(700) ** 2 % 1013.0}
    frame = frame.assign(**labels) if has_other_columns else frame
    lines = frame.to_csv(index=False, float_format="%g").splitlines(keepends=True)
    (tmp_path / "t.csv").write_text("".join([*lines[:400], "# a note in the middle\n", *lines[400:]]))
    settings = {"exclude": ["v3"], "drop_rows": [{"column": "v3", "min": 2}]}
    results = run_rules(tmp_path, source="t.csv", components=2, **settings)
    assert pq.ParquetFile(results / "steps/read/all.parquet").metadata.num_columns <= 5
    expected = frame[frame["v3"] < 2].drop(columns="v3").dropna()
    assert read_eigenvalues(results)[:2] == pytest.approx(compute_reference_eigenvalues(expected)[:2])
    assert run_deep_audit(StoredResults(results, None))


def test_late_text_in_a_decimal_matrix_is_parsed(tmp_path):
    frame = make_frame(600, 130).astype(object)
    frame.loc[590, "v9"] = "refused"
    frame.to_csv(tmp_path / "t.csv", index=False)
    cleaned = read_and_clean_table(tmp_path / "t.csv", missing_values=["refused"])
    np.testing.assert_array_equal(cleaned.values, frame.drop(index=590).astype(float))


@pytest.mark.parametrize("array", [np.arange(3000).reshape(-1, 3), -np.arange(1000), np.arange(1000) % 3 > 0])
def test_encoded_array_round_trips(array):
    encoded = encode_arrays(array)
    np.testing.assert_array_equal(decode_arrays(encoded | {"shape": list(array.shape)}, "t.json"), array)
    with pytest.raises(RecordError, match=r"t\.json is damaged"):
        decode_arrays(encoded | {"shape": [7]}, "t.json")


def test_encoded_profile_is_audited_to_the_tolerance(tmp_path):
    def scale_sums(factor):
        def update_scan(scan):
            extremes = scan["profile"]["extremes"]
            extremes["total"] = encode_arrays(factor * decode_arrays(extremes["total"], ""))

        tamper_with_artifact(results, "steps/scan/all.json", lambda path: edit_json(path, update_scan))

    make_frame(12, 1000).to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, source="t.csv", components=2)
    simulate_other_platform(results, has_other_code=False)
    scale_sums(1 + 1e-12)
    assert find_first_invalid_artifact(results) is None
    scale_sums(1.01)
    assert find_first_invalid_artifact(results) == "steps/scan/all.json"
