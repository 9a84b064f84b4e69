"""Dialect detection, header detection, errors and sharding for delimited text."""

import csv
import gzip
import itertools

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcaflow.errors import PcaflowError
from pcaflow.readers.delimited.reader import read_delimited
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.steps import build_read_options
from tests.reading import write_file
from tests.support import make_example_frame, read_and_clean_table

FRAME = make_example_frame()
VALUES = FRAME.iloc[:, 1:].to_numpy()
CSV_TEXT = FRAME.to_csv(index=False)
LINES = CSV_TEXT.splitlines(keepends=True)
SEMICOLON_TEXT = FRAME.to_csv(index=False, sep=";", decimal=",")
TOTALS_LINE = "Total," + ",".join(f"{total:.2f}" for total in VALUES.sum(axis=0)) + "\n"

EQUIVALENT_FILES = {
    "default": CSV_TEXT,
    "semicolons and decimal commas": SEMICOLON_TEXT,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "tabs and decimal commas": FRAME.to_csv(index=False, sep="\t", decimal=","),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "single spaces": FRAME.to_csv(index=False, sep=" "),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "BOM": CSV_TEXT.encode("utf-8-sig"),
    "Windows-1252": SEMICOLON_TEXT.encode("cp1252"),
    "UTF-16": CSV_TEXT.replace(",", "\t").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CSV_TEXT).encode("utf-16-be"),
    "CRLF": CSV_TEXT.replace("\n", "\r\n"),
    "CR": CSV_TEXT.replace("\n", "\r"),
    "no final newline": CSV_TEXT.rstrip(),
    "title": "River survey, 2026\n\n" + CSV_TEXT,
    "title padded with separators": "River survey;;;;\n;;;;\n" + SEMICOLON_TEXT,
    "export metadata": "Exported by,logger\nRows,40\n\n" + CSV_TEXT,
    "separator line": "sep=;\n" + SEMICOLON_TEXT,
    "group names above": ",water,,chemistry,\n" + CSV_TEXT,
    "empty rows": "".join(["\n", *LINES[:5], "\n", ",,,,\n", "  \n", *LINES[5:], "\n\n"]),
    "empty columns": "".join(f",{line.rstrip().replace(',', ',,', 1)},\n" for line in LINES),
    "separator after the data only": LINES[0] + "".join(line.replace("\n", ",\n") for line in LINES[1:]),
    "spaces": CSV_TEXT.replace(",", " , "),
    "numbers as text": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "space before quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "exponents": FRAME.to_csv(index=False, float_format="%.10E"),
    "footnote": CSV_TEXT + "\nSource: invented for this test\n",
    "totals row": CSV_TEXT + TOTALS_LINE,
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_equivalent_dialects_yield_the_same_table(tmp_path, variant):
    cleaned = read_and_clean_table(write_file(tmp_path, EQUIVALENT_FILES[variant]))
    assert cleaned.table.variables == ["depth", "flow", "load", "ph"]
    assert cleaned.labels == {"site": FRAME["site"].tolist()}
    np.testing.assert_array_equal(cleaned.values, VALUES)


@pytest.mark.parametrize("delimiter", ["\t", " "])
@pytest.mark.parametrize("names", [FRAME["site"], range(1, 41)], ids=["text", "counter"])
def test_r_row_names_without_a_header_field_become_labels(tmp_path, delimiter, names):
    frame = FRAME.iloc[:, 1:].set_axis(list(map(str, names)))
    cleaned = read_and_clean_table(
        write_file(tmp_path, frame.to_csv(sep=delimiter, index_label=False, quoting=csv.QUOTE_NONNUMERIC))
    )
    assert cleaned.table.variables == ["depth", "flow", "load", "ph"]
    assert cleaned.labels == {"column 1": list(names)}
    np.testing.assert_array_equal(cleaned.values, VALUES)


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ","), ("\t", ","), (" ", "."), (",", ",")])
def test_dialect_is_detected_for_a_wide_table(tmp_path, delimiter, decimal):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 3000)).round(4)).add_prefix("gene ")
    cleaned = read_and_clean_table(
        write_file(tmp_path, "A title\n" + frame.to_csv(index=False, sep=delimiter, decimal=decimal))
    )
    assert cleaned.table.variables == frame.columns.tolist()
    np.testing.assert_array_equal(cleaned.values, frame)


@pytest.mark.parametrize("name", ["t.csv.gz", "T.TSV.GZ"])
def test_gzip_file_is_decompressed(tmp_path, name):
    np.testing.assert_array_equal(
        read_and_clean_table(write_file(tmp_path, gzip.compress(SEMICOLON_TEXT.encode("utf-16")), name)).values, VALUES
    )


def test_dropped_rows_have_row_numbers_and_reasons(tmp_path):
    text = "".join(["Title\n", "\n", *LINES[:3], "\n", 'a,1,NA,3,4\n"two\nlines",1,2,,4\n', *LINES[3:]])
    assert read_and_clean_table(write_file(tmp_path, text)).dropped_rows == [
        (1, "above the header"),
        (2, "empty row"),
        (6, "empty row"),
        (7, "missing value in flow"),
        (8, "missing value in load"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"1,234.5",2.5\n"12,000",3\n7,4.5\n', [1234.5, 12000, 7]),
        ("a;b\n1.234,5;2,5\n12.000;3\n7;4,5\n", [1234.5, 12000, 7]),
        ("a;b\n1 234,5;2,5\n−3;3\n+7;4,5\n", [1234.5, -3, 7]),
        ("a;b\n1,234;2,500\n5,678;3,100\n7,000;4,500\n", [1.234, 5.678, 7]),
    ],
)
def test_thousands_separators_are_parsed(tmp_path, text, expected):
    assert read_and_clean_table(write_file(tmp_path, text)).values[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("text", "setting", "expected_first_value"),
    [
        ('a,b\n"1,234",20\n"5,678",3\n900,45\n', {"decimal": "."}, 1234),
        ("a;b\n1.234;20\n5.678;3\n900;45\n", {"decimal": ","}, 1234),
        ("5.1,3.5,1.4\n4.9,3.0,1.5\n4.7,3.2,1.3\n", {"header": 0}, 5.1),
        ("x, cm;y, cm\n1,5;2,5\n3,5;4,5\n2,5;7,5\n", {"delimiter": ";"}, 1.5),
    ],
)
def test_ambiguity_names_the_setting_that_resolves_it(tmp_path, text, setting, expected_first_value):
    with pytest.raises(PcaflowError, match=f"`{next(iter(setting))}"):
        read_and_clean_table(write_file(tmp_path, text))
    assert read_and_clean_table(write_file(tmp_path, text), **setting).values[0, 0] == expected_first_value


def test_encoding_setting_enables_other_code_pages(tmp_path):
    path = write_file(tmp_path, CSV_TEXT.replace("Zürich", "Волга").encode("cp1251"))
    assert read_and_clean_table(path, encoding="cp1251").labels["site"][0] == "Волга 0"


def test_cp1252_is_detected_from_a_late_non_ascii_byte(tmp_path):
    frame = make_example_frame(30_000).assign(site="ascii")
    frame.loc[29_990, "site"] = "Crème"
    assert (
        read_and_clean_table(write_file(tmp_path, frame.to_csv(index=False).encode("cp1252"))).labels["site"][29_990]
        == "Crème"
    )


def test_late_multi_megabyte_field_is_read(tmp_path):
    frame = make_example_frame(9000)
    frame.loc[8000, "site"] = note = "word\n" * 2_500_000 + "end"
    cleaned = read_and_clean_table(write_file(tmp_path, frame.to_csv(index=False)))
    assert cleaned.labels["site"][8000] == note
    np.testing.assert_array_equal(cleaned.values, frame.iloc[:, 1:])


@pytest.mark.parametrize("names", [[2019, 2020, 2021, 2022], [400, 402, 404, 406], [0, 1, 2, 3]])
def test_numeric_header_is_detected(tmp_path, names):
    cleaned = read_and_clean_table(write_file(tmp_path, pd.DataFrame(VALUES, columns=names).to_csv(index=False)))
    assert cleaned.table.variables == list(map(str, names))
    assert len(cleaned.values) == 40


@pytest.mark.parametrize(
    ("content", "name", "expected_message"),
    [
        ("", "t.csv", "empty"),
        ("\n\n", "t.csv", "empty"),
        (LINES[0], "t.csv", "no row of data"),
        ("".join(LINES[:2]), "t.csv", "at least two rows"),
        ("a,b\nx,y\nz,w\n", "t.csv", "numeric columns, but the table has none"),
        ("a\n1.5\n2.5\n7\n", "t.csv", "only one"),
        (CSV_TEXT[: CSV_TEXT.rindex(",")], "t.csv", "row 41: expected 5 fields as in the header, got 4.*truncated"),
        (CSV_TEXT + "x,1,2,3,4,5\n", "t.csv", "row 42: expected 5 fields as in the header, got 6"),
        ("".join([*LINES[:9], '"open,1,2,3,4\n', *LINES[9:]]), "t.csv", "row 10.*quote"),
        (gzip.compress(CSV_TEXT.encode(), mtime=0)[:-30], "t.csv.gz", "truncated"),
        (CSV_TEXT.replace(",ph", ""), "t.csv", "row 2: expected 4 fields as in the header, got 5"),
        (FRAME.iloc[:, 1:].to_csv(sep="\t", index=False).replace("\tph", ""), "t.tsv", "in the header, got 4"),
        (FRAME.to_string(), "t.txt", "aligned with runs of spaces"),
        (CSV_TEXT, "t.csv.gz", "not gzip"),
        (CSV_TEXT, "t.parquet", "not Parquet"),
        (CSV_TEXT, "t.xlsx", "not a workbook"),
        (bytes(range(256)) * 20, "t.csv", "text"),
        ("a," * 200_001 + "\n" + "1," * 200_001, "t.csv", "the limit is 200,000"),
        ("a" * 2**24, "t.csv", "longer than the limit"),
    ],
    ids=itertools.count(),
)
def test_invalid_file_raises_an_error_with_its_name(tmp_path, content, name, expected_message):
    with pytest.raises(PcaflowError, match=expected_message) as exception_info:
        read_and_clean_table(write_file(tmp_path, content, name))
    assert name in str(exception_info.value)


def test_shard_never_starts_inside_a_quoted_field(tmp_path):
    notes = ["Weather:\n" + "rain, wind, hail, sleet, snow, fog\n" * 5 + "end", "dry"] * 75
    path, default_settings = (
        write_file(tmp_path, make_example_frame(150).assign(note=notes).to_csv(index=False)),
        validate_settings(),
    )
    for index in range(7):
        read_delimited(path, tmp_path / str(index), build_read_options(default_settings, "csv"), False, index, 7)
    notes_by_shard = [pq.read_table(tmp_path / str(index))["note"].to_pylist() for index in range(7)]
    assert all(notes_by_shard)
    assert list(itertools.chain(*notes_by_shard)) == notes


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('ab ,"\n', max_size=8), min_size=5, max_size=5), st.integers(2, 9))
def test_byte_ranges_cover_each_record_once(tmp_path_factory, notes, shard_count):
    directory = tmp_path_factory.mktemp("ranges")
    frame = make_example_frame(150).assign(note=[f"x{note}x" for note in notes] * 30)
    path = write_file(directory, "A title\n" + frame.to_csv(index=False))
    options = build_read_options(validate_settings(), "csv")
    shard_metadata = [
        read_delimited(path, directory / str(index), options, False, index, shard_count) for index in range(shard_count)
    ]
    actual = pd.concat(pq.read_table(directory / str(index)).to_pandas() for index in range(shard_count))
    assert sum(read_metadata.row_count for read_metadata in shard_metadata) == 152
    assert actual["note"].tolist() == frame["note"].tolist()
    assert actual["load"].tolist() == frame["load"].tolist()
