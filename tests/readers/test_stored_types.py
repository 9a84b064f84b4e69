"""Dates, extension types, narrow floats and integrity checks in typed files. Every table here is synthetic."""

import struct
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from pcaflow import PCA
from pcaflow.cli import apply
from pcaflow.cli.main import build_parser
from pcaflow.errors import PcaflowError
from pcaflow.questions import Questions
from pcaflow.table.sentinels import expand_sentinels, shorten_sentinel
from pcaflow.table.shard_reader import open_memory_shard
from tests.reading import build_and_audit, convert_to_frame, read_table, read_with_answers
from tests.support import (
    compute_reference_eigenvalues,
    make_example_frame,
    read_and_clean_table,
    read_eigenvalues,
    run_rules,
    run_subprocess,
)

FRAME = make_example_frame().assign(site=[f"s{row}" for row in range(40)])
VARIABLES = ["depth", "flow", "load", "ph"]
WRITERS = {
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
}
SPSS_SECONDS = (datetime(2020, 5, 17) - datetime(1582, 10, 14)).total_seconds()
DAYS = (datetime(2020, 5, 17) - datetime(1960, 1, 1)).days
# Display format -> stored number, expected label.
SPSS_CASES = {
    "ADATE10": (SPSS_SECONDS, "2020-05-17"),
    "MOYR8": (SPSS_SECONDS, "2020-05"),
    "QYR8": (SPSS_SECONDS, "2020Q2"),
    "WKYR10": (SPSS_SECONDS, "2020-05-17"),
    "DATETIME20": (SPSS_SECONDS + 3661, "2020-05-17 01:01:01"),
    "TIME8": (90_000, "25:00:00"),
    "DTIME14.2": (-180_010.5, "-50:00:10.5"),
    "WKDAY3": (3, 3),
    "SDATE10": (1e14, 10**14),
}
TEMPORAL_CASES = {
    "sav": SPSS_CASES,
    "dta": {
        "%tdDD/NN/CCYY": (DAYS, "2020-05-17"),
        "%-td": (-1, "1959-12-31"),
        "%tw": (60 * 52 + 4, "2020w05"),
        "%tm": (-1, "1959-12"),
        "%tq": (241, "2020Q2"),
        "%th": (121, "2020H2"),
        "%ty": (2020, 2020),
        "%tc": (DAYS * 86_400_000 + 1000, "2020-05-17 00:00:01"),
        "%tC": (DAYS * 86_400_000 + 28_000, "2020-05-17 00:00:01"),
        "%tcHH:MM": (3_600_000, "01:00:00"),
    },
    "xpt": {
        "MONYY7.": (DAYS, "2020-05-17"),
        "E8601DA10.": (DAYS, "2020-05-17"),
        "YEAR4.": (DAYS, "2020-05-17"),
        "DTDATE9.": (DAYS * 86_400 + 60, "2020-05-17 00:01:00"),
        "TIME8.": (90_000, "25:00:00"),
        "MMSS5.": (70, "00:01:10"),
        "TOD8.": (DAYS * 86_400 + 60, "00:01:00"),
    },
}


@pytest.mark.parametrize("file_format", TEMPORAL_CASES)
def test_temporal_display_formats_become_labels(tmp_path, file_format):
    cases = TEMPORAL_CASES[file_format]
    formats = {f"v{letter}": display_format for letter, display_format in zip("abcdefghij", cases, strict=False)}
    frame = FRAME.assign(**{name: [float(cases[key][0])] * 39 + [np.nan] for name, key in formats.items()})
    WRITERS[file_format](
        frame,
        tmp_path / f"t.{file_format}",
        variable_format=formats | {"flow": "%9.2f" if file_format == "dta" else "F8.2"},
    )
    cleaned = read_and_clean_table(tmp_path / f"t.{file_format}")
    assert cleaned.table.variables == VARIABLES
    for name, key in formats.items():
        assert cleaned.labels[name] == [cases[key][1]] * 39 + [None], key
    np.testing.assert_allclose(
        read_eigenvalues(build_and_audit(tmp_path, source=f"t.{file_format}")), compute_reference_eigenvalues(FRAME)
    )


def make_extension_frame():
    return FRAME.assign(
        issued=pd.PeriodIndex(["2020-05", None, "1969-12", "2021-01"] * 10, freq="M"),
        fiscal=pd.PeriodIndex(["2020", "2023", "2019", "2021"] * 10, freq="Y"),
        band=pd.arrays.IntervalArray.from_tuples([(0, 1.5), None, (2, 3), (0, 1.5)] * 10),
        duration=pd.to_timedelta([90_000, None, 1.5, -60] * 10, unit="s"),
    )


EXTENSION_LABELS = {
    "issued": ["2020-05", None, "1969-12", "2021-01"],
    "fiscal": [2020, 2023, 2019, 2021],
    "band": ["(0.0, 1.5]", None, "(2.0, 3.0]", "(0.0, 1.5]"],
    "duration": ["25:00:00", None, "00:00:01.5", "-00:01:00"],
}


def test_extension_types_in_parquet_are_labels(tmp_path):
    make_extension_frame().to_parquet(tmp_path / "t.parquet", row_group_size=15)
    results = build_and_audit(tmp_path, source="t.parquet")
    assert pq.read_table(results / "scores.parquet", columns=list(EXTENSION_LABELS))[:4].to_pydict() == EXTENSION_LABELS
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(FRAME))


def test_periods_are_read_without_the_registered_extension_type(tmp_path):
    make_extension_frame().to_parquet(tmp_path / "t.parquet")
    script = """
from pathlib import Path
from pcaflow.readers.parquet.reader import open_parquet_shard
part = open_parquet_shard(Path("t.parquet"), None)
columns = next(part.iter_batches(part.names)).columns
print(list(part.read_metadata.label_reasons), columns["issued"][0], columns["band"][0])
"""
    output = run_subprocess([sys.executable, "-c", script], tmp_path)
    assert output.strip() == "['issued', 'fiscal', 'band', 'duration'] 2020-05 (0.0, 1.5]"


def test_extension_types_in_a_frame_are_labels():
    frame = make_extension_frame().assign(level=lambda frame: frame["issued"].astype("category"))
    model = PCA().fit(frame)
    assert list(model.loadings.index) == VARIABLES
    shard_reader = open_memory_shard(pa.table(frame))
    assert convert_to_frame(shard_reader)["level"].iloc[[0, 2]].tolist() == ["2020-05", "1969-12"]


def test_an_unknown_integer_extension_is_a_label(tmp_path):
    field = pa.field("address", pa.int64(), metadata={"ARROW:extension:name": "example.ipv4"})
    values = np.random.default_rng(0).integers(1, 30, 40)
    pq.write_table(pa.table(FRAME).append_column(field, pa.array(values)), tmp_path / "t.parquet")
    assert read_and_clean_table(tmp_path / "t.parquet").labels["address"] == values.tolist()


def make_sentinel_frame(sentinel, dtype="float32"):
    frame = FRAME.astype(dict.fromkeys(VARIABLES, dtype))
    frame.loc[[3, 17], "flow"] = np.dtype(dtype).type(sentinel)
    return frame


def write_typed_file(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".dta":
        frame.to_stata(path, write_index=False)
    else:
        WRITERS[path.suffix[1:]](frame, path)


@pytest.mark.parametrize("file_format", ["parquet", "dta", "sav", "xpt"])
@pytest.mark.parametrize("sentinel", [-999.9, 9999.99, 1e20])
def test_single_precision_sentinels_are_detected(tmp_path, file_format, sentinel):
    write_typed_file(make_sentinel_frame(sentinel), path := tmp_path / f"t.{file_format}")
    with pytest.raises(Questions) as exception_info:
        read_and_clean_table(path)
    assert [question.answer for question in exception_info.value.questions] == [{"missing_values": [sentinel]}]
    assert len(read_and_clean_table(path, missing_values=[sentinel]).values) == 38


@pytest.mark.parametrize(
    ("file_format", "dtype", "sentinel", "is_per_column"),
    [
        ("parquet", "float32", -999.9, False),
        ("parquet", "float32", 99_999_999, True),
        ("parquet", "float16", 9999, False),
        ("dta", "float32", 99_999_999, False),
        ("sav", "float32", -99.9, True),
    ],
)
def test_configured_sentinels_match_in_the_stored_precision(tmp_path, file_format, dtype, sentinel, is_per_column):
    frame = make_sentinel_frame(sentinel, dtype)
    write_typed_file(frame, tmp_path / f"t.{file_format}")
    missing_values = [{"value": sentinel, "columns": ["flow"]} if is_per_column else sentinel]
    results = build_and_audit(tmp_path, source=f"t.{file_format}", missing_values=missing_values)
    np.testing.assert_allclose(
        read_eigenvalues(results), compute_reference_eigenvalues(frame[VARIABLES].drop(index=[3, 17]).astype(float))
    )
    model = PCA(missing_values=missing_values).fit(frame)
    assert np.flatnonzero(model.transform(frame).isna().all(axis=1)).tolist() == [3, 17]


def test_a_numeric_frame_with_a_single_precision_sentinel_raises_a_question():
    with pytest.raises(PcaflowError, match=r"-999\.9 occurs in 2 cells"):
        PCA().fit(make_sentinel_frame(-999.9)[VARIABLES])


def test_apply_matches_a_single_precision_sentinel(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, source="t.csv", missing_values=[-999.9], resamples=0, permutations=0)
    make_sentinel_frame(-999.9).to_parquet(tmp_path / "new.parquet")
    apply.main(
        build_parser().parse_args(
            ["apply", str(results), str(tmp_path / "new.parquet"), "-o", str(tmp_path / "out.csv")]
        )
    )
    assert pd.read_csv(tmp_path / "out.csv")["site"].tolist() == FRAME["site"].drop([3, 17]).tolist()


def test_rounded_integer_sentinel_does_not_match_float64(tmp_path):
    make_sentinel_frame(1e8, "float64").to_parquet(tmp_path / "t.parquet")
    assert len(read_and_clean_table(tmp_path / "t.parquet", missing_values=[99_999_999], gap_codes="keep").values) == 40


def test_sentinels_match_in_four_byte_sas_variables():
    sas7bdat_value = struct.unpack(">d", struct.pack(">d", -999.9)[:4] + bytes(4))[0]
    xpt_value = -0x3E7E66 / 16**3
    assert {sas7bdat_value, xpt_value} <= set(expand_sentinels([-999.9]))
    assert shorten_sentinel(sas7bdat_value) == shorten_sentinel(xpt_value) == -999.9


@pytest.mark.parametrize("role", ["labels", "categories", "supplementary"])
def test_float16_passthrough_columns_are_preserved(tmp_path, role):
    FRAME.assign(dose=np.float16([0.5, 2, 0.1, 2] * 10)).to_parquet(tmp_path / "t.parquet")
    results = build_and_audit(tmp_path, source="t.parquet", **{role: ["dose"]})
    np.testing.assert_allclose(
        pd.read_parquet(results / "scores.parquet")["dose"][:3].astype(float), [0.5, 2, 0.1], 1e-3
    )


def make_transport_library(directory, frame, name, version):
    pyreadstat.write_xport(frame, directory / "member.xpt", table_name=name, file_format_version=version)
    return (directory / "member.xpt").read_bytes()


@pytest.mark.parametrize("version", [5, 8])
def test_transport_library_member_is_selected_by_sheet(tmp_path, version):
    second_frame = FRAME[:25].drop(columns="ph")
    path = tmp_path / "t.xpt"
    path.write_bytes(
        make_transport_library(tmp_path, FRAME, "RIVERS", version)
        + make_transport_library(tmp_path, second_frame, "LAKES", version)[240:]
    )
    questions, table = read_with_answers(path)
    assert (questions[0].answer, questions[0].alternatives) == ({"sheet": "RIVERS"}, [{"sheet": "LAKES"}])
    assert table.frame.shape == (40, 5)
    assert read_table(path, sheet=2).frame.shape == (25, 4)
    with pytest.raises(PcaflowError, match=r"sheet is 3.*'RIVERS'.*'LAKES'"):
        read_table(path, sheet=3)
    np.testing.assert_allclose(
        read_eigenvalues(build_and_audit(tmp_path, source="t.xpt", sheet="lakes")),
        compute_reference_eigenvalues(second_frame),
    )


@pytest.mark.parametrize("version", [5, 8])
def test_transport_file_truncated_at_a_record_boundary_is_rejected(tmp_path, version):
    content = make_transport_library(tmp_path, FRAME, "RIVERS", version)
    for size in (80, 320, 800, len(content) - 160, len(content) - 80):
        (tmp_path / "t.xpt").write_bytes(content[:size])
        with pytest.raises(PcaflowError, match="truncated"):
            read_table(tmp_path / "t.xpt")


@pytest.mark.parametrize("settings", [{}, {"samples": "columns"}])
def test_parquet_page_checksums_are_verified(tmp_path, settings):
    path = tmp_path / "t.parquet"
    FRAME.to_parquet(path, compression=None, use_dictionary=False, write_page_checksum=True, write_statistics=False)
    assert len(read_and_clean_table(path).values) == 40
    original, corrupted = (struct.pack("<d", FRAME["flow"][7] + offset) for offset in (0, 1))
    path.write_bytes(path.read_bytes().replace(original, corrupted))
    with pytest.raises(PcaflowError, match=r"corrupt.*checksum"):
        read_and_clean_table(path, **settings)
