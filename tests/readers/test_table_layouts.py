"""Rows around the header, stacked tables, mixed delimiters and special values, through the reader and the audit."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.questions import Questions
from tests.reading import build_and_audit, read_table, read_with_answers, write_file
from tests.support import make_example_frame, read_and_clean_table, read_csv, run_cli

FRAME = make_example_frame()
NUMERIC_FRAME = FRAME.iloc[:, 1:]
HEADER_LINE, _, DATA_TEXT = FRAME.to_csv(index=False).partition("\n")
SECOND_FRAME = make_example_frame(9, seed=1).assign(extra=np.arange(9) ** 2 / 7)
STACKED_TEXT = f"Monthly\n{FRAME.to_csv(index=False)}\nAnnual\n{SECOND_FRAME.to_csv(index=False)}"


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("Nr.,1,2,3,4\n", ""),
        ("0,1,2,3,4\n", ""),
        ("A title\n,,(1),(2),(3)\n", ""),
        ("", "1,2,3,4,5\n"),
        ("", "А,1,2,3,4\n"),
        ("", "(1),(2),(3),(4),(5)\n"),
        ("", "15s,8n,8n,8n,8n\n"),
        ("", "A10,F8.2,F8.2,F8.2,F8.2\n"),
        ("", "string,float,float,float,float\n"),
        ("", "地点,01 深さ,02 流量,03 負荷,04 酸度\n"),
        ("", "Name,No of metres,Speed,Mass,Acidity\n"),
        ("", ",m,l/s,kg,pH\n1,2,3,4,5\n"),
    ],
)
def test_rows_around_the_header_are_not_data(tmp_path, above, below):
    cleaned = read_and_clean_table(write_file(tmp_path, f"{above}{HEADER_LINE}\n{below}{DATA_TEXT}"))
    assert cleaned.table.variables == list(NUMERIC_FRAME)
    np.testing.assert_array_equal(cleaned.values, NUMERIC_FRAME)


def test_first_answers_that_resemble_column_numbers_are_data(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (30, 5))).add_prefix("q")
    frame.loc[0] = [1, 2, 3, 4, 5]
    assert len(read_table(write_file(tmp_path, frame.to_csv(index=False))).frame) == 30


@pytest.mark.parametrize("frame", [FRAME, NUMERIC_FRAME], ids=["with text", "numeric"])
@pytest.mark.parametrize("has_index", [True, False])
def test_default_header_of_pandas_is_detected(tmp_path, frame, has_index):
    text = frame.set_axis(range(frame.shape[1]), axis=1).to_csv(index=has_index)
    np.testing.assert_array_equal(read_and_clean_table(write_file(tmp_path, text)).values, NUMERIC_FRAME)


def write_stacked_file(directory, suffix):
    if suffix == "csv":
        return write_file(directory, STACKED_TEXT)
    rows = [
        [float(cell) if cell[0].isdigit() else cell for cell in row] for row in csv.reader(io.StringIO(STACKED_TEXT))
    ]
    pd.DataFrame([dict(enumerate(row)) for row in rows]).to_excel(directory / "table.xlsx", header=False, index=False)
    return directory / "table.xlsx"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_each_stacked_table_can_be_selected(tmp_path, suffix):
    path = write_stacked_file(tmp_path, suffix)
    with pytest.raises(Questions, match=r"2 tables, .* rows 1 to 42, 43 to 54.*Likeliest: `table: 1`"):
        read_table(path)
    for number, frame in enumerate([FRAME, SECOND_FRAME], 1):
        np.testing.assert_allclose(read_and_clean_table(path, table=number).values, frame.iloc[:, 1:], rtol=1e-14)
        build_and_audit(tmp_path, source=path.name, table=number, name=f"t{number}")
    with pytest.raises(PcaflowError, match="table: expected at most 2"):
        read_table(path, table=3)


def test_stacked_table_beyond_the_preview_is_found_by_every_shard(tmp_path):
    text = make_example_frame(900).set_axis(["site", 2001, 2002, 2003, 2004], axis=1).to_csv(index=False)
    path = write_file(tmp_path, f"{text},,,,\n{text}")
    assert len(read_with_answers(path)[1].frame) == 900
    assert [read_table(path, index, 2, table=2).read_metadata.row_count for index in range(2)] == [1803, 0]


@pytest.mark.parametrize("inserted", ["\n", "Lowland sites\n", "\nx,ND,ND,ND,ND\n", "\nx,,,,lost\n"])
def test_gap_within_a_table_does_not_start_another(tmp_path, inserted):
    text = f"Gain,1.5\nOffset,0\nRange,9\n\n{HEADER_LINE}\n{DATA_TEXT}{inserted}{DATA_TEXT}"
    assert read_table(write_file(tmp_path, text)).frame["site"].str.startswith("Zürich").sum() == 80


def test_numbers_separated_by_spaces_before_a_tab_raise_a_question(tmp_path):
    lines = [f'{"   ".join(map(str, row[1:]))}\t"{row[0]}"\n' for row in FRAME.to_numpy()]
    path = write_file(tmp_path, "".join(lines))
    with pytest.raises(Questions, match="Likeliest: `delimiter: whitespace`"):
        read_table(path)
    np.testing.assert_array_equal(read_and_clean_table(path, delimiter="whitespace", header=0).values, NUMERIC_FRAME)


@pytest.mark.parametrize(("delimiter", "separator"), [("\t", ";"), ("\t", ","), ("\t", "|"), (",", ";"), (";", "|")])
def test_lists_within_fields_do_not_determine_the_delimiter(tmp_path, delimiter, separator):
    rng = np.random.default_rng(0)
    lists = [separator.join(f"P{item}" for item in rng.integers(999, size=rng.integers(6, 14))) for _ in range(40)]
    path = write_file(tmp_path, FRAME.assign(members=lists).to_csv(index=False, sep=delimiter))
    np.testing.assert_array_equal(read_and_clean_table(path).values, NUMERIC_FRAME)


@pytest.mark.parametrize(("delimiter", "decimal", "suffix"), [(",", ".", "%"), (";", ",", "\u00a0%")])
def test_percentages_are_numbers_as_written(tmp_path, delimiter, decimal, suffix):
    frame = NUMERIC_FRAME.map(lambda value: f"{value}{suffix}".replace(".", decimal))
    path = write_file(tmp_path, frame.to_csv(index=False, sep=delimiter))
    np.testing.assert_array_equal(read_and_clean_table(path).values, NUMERIC_FRAME)


def test_special_values_agree_in_the_fit_the_audit_and_apply(tmp_path):
    frame = FRAME.assign(load=FRAME["load"].astype(str) + "%", ph=["T", "tr", *FRAME["ph"][2:]], wet=["T", "F"] * 20)
    frame.loc[5, "flow"] = -np.inf
    path = write_file(tmp_path, frame.to_csv(index=False))
    with pytest.raises(Questions) as error_info:
        read_and_clean_table(path)
    settings = {key: value for question in error_info.value.questions for key, value in question.answer.items()}
    assert settings == {"nondetects": "zero", "missing_values": ["-inf"]}
    expected = NUMERIC_FRAME.assign(ph=[0, 0, *FRAME["ph"][2:]]).drop(5)
    np.testing.assert_array_equal(read_and_clean_table(path, **settings).values, expected)
    with pytest.raises(PcaflowError, match="'T' is a trace with no limit"):
        read_and_clean_table(path, **settings | {"nondetects": "model"})
    results = build_and_audit(tmp_path, source=path.name, **settings)
    write_file(tmp_path, frame[:1].to_csv(index=False), "new.csv")
    run_cli(tmp_path, "apply", results, "new.csv", "-o", "scores.csv")
    expected_score = pd.read_parquet(results / "scores.parquet")["PC1"][0]
    assert read_csv(tmp_path / "scores.csv")["PC1"].tolist() == pytest.approx([expected_score])
