"""SPSS, Stata, SAS and Parquet files, which declare their column types. Every table here is synthetic."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.readers.parquet.reader import open_parquet_shard
from tests.reading import convert_to_frame, read_table
from tests.support import compute_reference_eigenvalues, make_example_frame, read_eigenvalues, run_rules

FRAME = make_example_frame().assign(site=[f"s{row}" for row in range(40)])
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}


@pytest.mark.parametrize("file_format", WRITERS)
def test_readstat_file_round_trips_and_truncation_is_detected(tmp_path, file_format):
    path, frame = tmp_path / f"table.{file_format}", FRAME.assign(ph=FRAME["ph"].mask(FRAME.index == 3))
    WRITERS[file_format](frame, path, column_labels={"flow": "Flow of the river"})
    table = read_table(path)
    pd.testing.assert_frame_equal(table.frame, frame.set_axis(range(1, 41)), check_index_type=False)
    assert table.read_metadata.descriptions == {"flow": "Flow of the river"}
    path.write_bytes(path.read_bytes()[:-333])
    with pytest.raises(PcaflowError, match=f"table.{file_format}: .*truncated"):
        read_table(path)


def test_declared_missing_values_and_value_labels_are_read(tmp_path):
    scale = {1: "no", 2: "maybe", 3: "yes", 9: "not asked"}
    frame = pd.DataFrame(dict.fromkeys("abc", (1, 9, 3)) | {"sex": [1, 2, 1], "age": [30, -1, -2]}, dtype=float)
    pyreadstat.write_sav(
        frame,
        tmp_path / "t.sav",
        missing_ranges={"a": [9], "age": [{"lo": -9, "hi": -1}]},
        variable_value_labels=dict.fromkeys("abc", scale) | {"sex": {1: "f", 2: "m"}},
        variable_measure=dict.fromkeys([*"abc", "sex"], "nominal") | {"age": "scale"},
    )
    table = read_table(tmp_path / "t.sav")
    assert table.frame.isna().sum().to_dict() == {"a": 1, "b": 0, "c": 0, "sex": 0, "age": 2}
    assert table.read_metadata.value_labels["sex"] == {"1": "f", "2": "m"}
    assert list(table.read_metadata.label_reasons) == ["sex"]  # items with shared value labels remain variables


def test_pandas_index_categoricals_and_durations_are_labels(tmp_path):
    frame = FRAME.assign(grade=pd.Categorical([1, 2] * 20), duration=pd.to_timedelta(range(40), unit="s"))
    frame.set_axis(pd.Index(np.arange(40) ** 2, name="plant")).to_parquet(tmp_path / "t.parquet")
    assert set(open_parquet_shard(tmp_path / "t.parquet", None).read_metadata.label_reasons) == {
        "grade",
        "duration",
        "plant",
    }


def test_partition_directories_become_labels(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    shard_reader = open_parquet_shard(
        tmp_path / "t.parquet",
        None,
        relative_path="x/year=2020/city=S%C3%A3o%20Paulo/lab=__HIVE_DEFAULT_PARTITION__/a=b.parquet",
    )
    assert list(shard_reader.read_metadata.label_reasons) == ["year", "city", "lab"]
    assert convert_to_frame(shard_reader).iloc[-1, -3:].tolist() == ["2020", "São Paulo", None]


def test_partitioned_directory_is_read_as_one_table(tmp_path):
    FRAME.assign(dose=[10, 25] * 20).to_parquet(tmp_path / "parts", partition_cols=["dose"], index=False)
    results = run_rules(tmp_path, source="parts", components="all")
    assert pd.read_parquet(results / "scores.parquet")["dose"].tolist() == [10] * 20 + [25] * 20
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(FRAME))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_resident_memory_of_a_mapped_file_is_bounded(tmp_path):
    block = pa.table({name: np.arange(2.0**18) for name in "abcdefgh"})
    with pq.ParquetWriter(tmp_path / "t.parquet", block.schema, compression="none", use_dictionary=False) as writer:
        for _ in range(12):  # 200 MB
            writer.write_table(block)
    script = """
import pathlib, re, sys
from pcaflow.readers.parquet.reader import open_parquet_shard
get_mapped_kb = lambda: int(re.search(r"RssFile:\\s+(\\d+)", open("/proc/self/status").read())[1])
shard_reader, initial_kb = open_parquet_shard(pathlib.Path(sys.argv[1]), None), get_mapped_kb()
print(max(get_mapped_kb() for _ in shard_reader.iter_batches(shard_reader.names)) - initial_kb)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.parquet"])) < 80_000
