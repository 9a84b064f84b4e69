"""A change to a reader or a detector excuses only the differences that it causes in an older result."""

import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.inference.detectors import aggregate_rows
from pcaflow.readers.header_detection import HeaderDetector
from tests.audit.tampering import find_first_invalid_artifact, simulate_other_platform, tamper_with_artifact
from tests.support import make_example_frame, run_rules


def simulate_format_2(results, monkeypatch):
    simulate_other_platform(results, has_other_code=True)
    monkeypatch.setattr(StoredResults, "release", (2, 0, 2, 0))


def test_revised_aggregate_detector_explains_only_the_row_selection(tmp_path, monkeypatch):
    frame = make_example_frame().set_index("site")
    frame.loc["all sites"] = frame.sum()
    frame.to_csv(tmp_path / "t.csv")
    with monkeypatch.context() as patch:
        patch.setattr(aggregate_rows, "find_aggregate_rows", lambda _: aggregate_rows.AggregateRows())
        results = run_rules(tmp_path, source="t.csv", components=2)
    simulate_format_2(results, monkeypatch)
    unconfirmed = run_audit(StoredResults(results, None)).unconfirmed
    assert set(unconfirmed) == {"dropped_rows.csv", "steps/raw_moments.npy", "steps/table.json"}
    tamper_with_artifact(results, "steps/read/all.parquet")
    assert find_first_invalid_artifact(results) == "steps/read/all.parquet"


def test_revised_header_detection_explains_only_the_cells_of_the_source(tmp_path, monkeypatch):
    header, body = make_example_frame().to_csv(index=False).split("\n", 1)
    (tmp_path / "t.csv").write_text(f"{header}\n(1),(2),(3),(4),(5)\n{body}")
    with monkeypatch.context() as patch:
        patch.setattr(HeaderDetector, "_is_numbering_below_names", lambda *_: False)
        results = run_rules(tmp_path, source="t.csv", components=2, drop_rows=[{"column": "site", "matches": "^.1"}])
    simulate_format_2(results, monkeypatch)
    assert "steps/read/all.parquet" in run_audit(StoredResults(results, None)).unconfirmed
    tamper_with_artifact(results, "steps/read/all.parquet", reverse_stored_labels)
    assert find_first_invalid_artifact(results) == "steps/read/all.parquet"


def reverse_stored_labels(path):
    table = pq.read_table(path)
    pq.write_table(table.set_column(1, "site", pa.array(table["site"].to_pylist()[::-1])), path)


def test_older_layout_of_the_same_cells_is_confirmed(tmp_path, monkeypatch):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, source="t.csv", components=2)
    simulate_format_2(results, monkeypatch)
    monkeypatch.setattr("pcaflow.readers.delimited.reader.MIN_DECIMAL_MATRIX_COLUMNS", 2)
    assert "steps/read/all.parquet" in run_audit(StoredResults(results, None)).close
