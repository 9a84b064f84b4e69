"""`pcaflow apply` gives the same output however a file is split into shards. All data are synthetic."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.readers.delimited import reader as delimited_reader
from tests.cli.test_apply import assert_same_scores, fit_frame, run_apply
from tests.support import make_example_frame

FRAME = make_example_frame(600).assign(load=lambda frame: frame["load"].abs() + 1)


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory):
    total = pd.DataFrame([["Total", *FRAME.iloc[:, 1:].sum()]], columns=FRAME.columns)
    return fit_frame(tmp_path_factory.mktemp("shards"), pd.concat([FRAME, total]), transform={"load": "log"})


@pytest.fixture
def use_small_shards(monkeypatch):
    return lambda: monkeypatch.setattr("pcaflow.cli.new_tables.SHARD_BYTES", 6000)


def test_shards_keep_row_numbers_labels_and_messages(results_directory, use_small_shards, monkeypatch, capsys):
    frame = FRAME.assign(note="first line\nsecond, line", lot=[*map(str, range(599)), "A7"], extra=FRAME["ph"] * 2)
    frame.loc[[3, 450], "flow"] = None
    expected, expected_messages = run_apply(results_directory, frame), capsys.readouterr().err
    assert "(row 5 and 452)" in expected_messages.replace("5, 452", "5 and 452")
    assert list(expected)[:4] == ["site", "note", "lot", "row"]
    use_small_shards()
    detections, detect_dialect = [], delimited_reader.detect_dialect
    monkeypatch.setattr(delimited_reader, "detect_dialect", lambda *args: detections.append(1) or detect_dialect(*args))
    actual = run_apply(results_directory, frame)
    pd.testing.assert_frame_equal(actual, expected, atol=1e-12, rtol=0)
    assert (capsys.readouterr().err, len(detections)) == (expected_messages, 1)

    monkeypatch.setattr("pcaflow.cli.new_tables.MAX_PARSER_THREADS", 1)
    monkeypatch.setattr("pcaflow.readers.table_buffer.MAX_BUFFER_BYTES", 0)
    monkeypatch.setattr("pcaflow.cli.apply.MAX_SPOOL_MEMORY_BYTES", 1)
    pd.testing.assert_frame_equal(run_apply(results_directory, frame), actual, check_exact=True)


def test_total_row_of_training_file_is_dropped_from_last_shard(results_directory, use_small_shards, monkeypatch):
    use_small_shards()
    monkeypatch.delattr("pcaflow.readers.table_buffer.write_parquet")  # no copy of the table is written
    scores = run_apply(results_directory, results_directory.parents[1] / "old.csv")
    assert scores["row"].tolist() == list(range(2, 602))
    assert_same_scores(scores, results_directory, "site")


@pytest.mark.parametrize(("column", "value"), [("flow", "12..5"), ("load", -1.0), ("ph", "1,2")])
def test_error_in_late_shard_names_source_row(results_directory, use_small_shards, column, value):
    use_small_shards()
    frame, path = FRAME.astype(object), results_directory.parents[1] / "invalid.csv"
    frame.loc[500, column] = value
    path.write_text(frame.to_csv(index=False).replace('"', ""), encoding="utf-8")
    with pytest.raises(PcaflowError, match=r"invalid\.csv, row 502\b"):
        run_apply(results_directory, path)
    assert not list(path.parent.glob(".pcaflow-*"))


def test_variable_without_effect_is_not_passed_through(tmp_path):
    frame = FRAME.assign(constant=7.0)
    scores = run_apply(fit_frame(tmp_path, frame), frame[:20].assign(constant=np.nan))
    assert list(scores)[:2] == ["site", "row"]
    assert len(scores) == 20


def test_importing_apply_loads_no_statistics_or_plotting_library():
    modules = {"scipy.special", "scipy.linalg", "sklearn", "matplotlib", "snakemake"}
    code = f"import sys, pcaflow.cli.apply; sys.exit(', '.join({modules} & set(sys.modules)) or None)"
    subprocess.run([sys.executable, "-c", code], check=True)
