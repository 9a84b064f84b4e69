import time

import numpy as np
import openpyxl
import pytest

from pcaflow.report.spreadsheet import Spreadsheet, compute_displayed_row_count


def write_table(path, header, rows, row_count=None):
    spreadsheet = Spreadsheet(is_synthetic=False)
    spreadsheet.add_table("Table", "A table.", "table.csv", header, rows, row_count or len(rows))
    spreadsheet.write_workbook(path)
    return openpyxl.load_workbook(path)


def test_table_with_a_row_per_county_is_complete(tmp_path):
    rows = [(f"{index:05d}", *[index + 0.5] * 12) for index in range(3233)]
    workbook = write_table(tmp_path / "t.xlsx", list("abcdefghijklm"), rows)
    assert list(workbook["Table"].values)[1:] == rows
    assert workbook["About"]["B1"].value == "A table. From table.csv."


@pytest.mark.parametrize(
    ("row_count", "column_count", "expected"), [(50_000, 10, 50_000), (50_001, 10, 2000), (999, 9999, 20), (0, 3, 0)]
)
def test_displayed_row_count(row_count, column_count, expected):
    assert compute_displayed_row_count(row_count, column_count) == expected


def test_oversized_table_is_a_labelled_preview(tmp_path):
    workbook = write_table(tmp_path / "t.xlsx", ["a", "b"], ([index, 1] for index in range(10**9)), 10**9)
    expected = "Only the first 10,000 of 1,000,000,000 rows are here; table.csv has all."
    assert workbook["Table"]["A10002"].value == expected
    assert workbook["About"]["B1"].value.endswith(expected)


def test_columns_beyond_the_excel_limit_are_reported(tmp_path):
    sheet = write_table(tmp_path / "t.xlsx", ["a"] * 16_385, [range(16_385)])["Table"]
    assert sheet["XFD2"].value == 16_383
    assert "16,384 of 16,385 columns" in sheet["A3"].value


def test_numbers_round_trip_exactly(tmp_path):
    values = [0.1 + 0.2, 5e-324, 1.7976931348623157e308, *np.random.default_rng(0).normal(size=200)]
    sheet = write_table(tmp_path / "t.xlsx", ["x"], [[value] for value in values])["Table"]
    assert [cell.value for cell in sheet["A"][1:]] == values


def test_text_is_never_a_formula_a_link_or_markup(tmp_path):
    texts = ["=1+1", "{=SUM(A1)}", "https://example.org", "007", " padded ", "<r><t>a & b</t></r>"]
    sheet = write_table(tmp_path / "t.xlsx", texts, [texts])["Table"]
    assert list(sheet.values) == [tuple(texts)] * 2
    assert {(cell.data_type, cell.hyperlink) for row in sheet for cell in row} == {("s", None)}


def test_values_that_excel_cannot_store(tmp_path):
    sheet = write_table(tmp_path / "t.xlsx", list("abcde"), [[np.nan, np.inf, 10**15, "a\x1bb", "x" * 40_000]])["Table"]
    assert [cell.value for cell in sheet[2]] == [None, None, str(10**15), "a b", "x" * 32_767]


def test_bytes_do_not_depend_on_the_clock(tmp_path):
    write_table(tmp_path / "first.xlsx", ["a"], [[1.5]])
    time.sleep(2)  # the resolution of ZIP timestamps
    write_table(tmp_path / "second.xlsx", ["a"], [[1.5]])
    assert (tmp_path / "first.xlsx").read_bytes() == (tmp_path / "second.xlsx").read_bytes()
