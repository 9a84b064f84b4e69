"""A Parquet file of many small column chunks is repacked once, with the same results as reading it in place."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.errors import PcaflowError
from tests.support import make_example_frame, read_csv, read_eigenvalues, run_rules


def make_wide_frame():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 1500)) + rng.normal(size=(30, 1500))
    frame = pd.DataFrame(values, index=pd.Index(np.arange(30) * 7, name="specimen")).add_prefix("g")
    frame = frame.assign(
        g1=np.float32(values[:, 1]),
        g2=rng.integers(0, 90, 30),
        barcode=2**60 + rng.integers(0, 10**6, 30),
        batch=pd.Categorical(["a", "b"] * 15),
        dose=np.random.default_rng(0).choice(np.float32([0.1, 0.2, 0.3]), 30),
        nested=[[1]] * 30,
        secret=np.full(30, 123456.789),
    )
    frame.loc[14, "g5"] = None
    return frame


def build_packed_and_in_place(tmp_path, monkeypatch, **settings):
    """Assert that both read paths give the same results. Return the repacked results directory and scores."""
    packed_results = run_rules(tmp_path, name="packed", **settings)
    monkeypatch.setattr("pcaflow.planning.shards.MIN_REPACK_FOOTER_BYTES", 2**40)
    in_place_results = run_rules(tmp_path, name="in_place", **settings)
    assert ((packed_results / "steps/read").exists(), (in_place_results / "steps/read").exists()) == (True, False)
    np.testing.assert_allclose(read_eigenvalues(packed_results), read_eigenvalues(in_place_results), rtol=0, atol=1e-10)
    for name in ("columns.csv", "dropped_rows.csv"):
        pd.testing.assert_frame_equal(read_csv(packed_results / name), read_csv(in_place_results / name))
    packed_scores, in_place_scores = (
        pd.read_parquet(results / "scores.parquet") for results in (packed_results, in_place_results)
    )
    pd.testing.assert_frame_equal(packed_scores, in_place_scores, rtol=0, atol=1e-9)
    return packed_results, packed_scores


@pytest.mark.parametrize("row_group_size", [30, 8])
def test_repacked_wide_table_matches_reading_in_place(tmp_path, monkeypatch, row_group_size):
    (frame := make_wide_frame()).to_parquet(tmp_path / "t.parquet", row_group_size=row_group_size)
    results, scores = build_packed_and_in_place(
        tmp_path, monkeypatch, source="t.parquet", exclude=["secret"], categories=["dose"]
    )
    assert scores["barcode"].tolist() == frame["barcode"].drop(14).tolist()
    assert pq.read_metadata(results / "steps/read/all.parquet").num_columns < 10
    assert np.float64(123456.789).tobytes() not in (results / "steps/read/all.parquet").read_bytes()
    assert run_audit(StoredResults(results, None)).unconfirmed == {}
    assert "SVD" in run_deep_audit(StoredResults(results, None))[0]


def test_partitions_with_small_row_groups_are_repacked_in_shards(tmp_path, monkeypatch):
    for year in (2020, 2021):
        (tmp_path / f"t/year={year}").mkdir(parents=True)
        make_example_frame(1600, year).to_parquet(tmp_path / f"t/year={year}/part.parquet", row_group_size=2)
    _, scores = build_packed_and_in_place(tmp_path, monkeypatch, source="t", shard_mb=0.4)
    assert scores["year"].iloc[[0, -1]].astype(int).tolist() == [2020, 2021]
    assert scores["row"].tolist() == [*range(1, 1601)] * 2


def test_infinite_value_is_reported_with_its_location(tmp_path):
    frame = make_wide_frame()
    frame.loc[21, "g9"] = np.inf
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(PcaflowError, match="row 4, column 'g9'"):
        run_rules(tmp_path, source="t.parquet")


def test_tail_of_a_truncated_file_is_not_parsed_as_a_footer(tmp_path):
    (tmp_path / "t.parquet").write_bytes(b"PAR1" + b"\x7f" * 2**19)
    with pytest.raises(PcaflowError, match=r"^t\.parquet: The file is empty, truncated"):
        run_rules(tmp_path, source="t.parquet")
