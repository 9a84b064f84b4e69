"""Sheet selection, headers, cell errors and merged cells in xlsx, xls and ods workbooks."""

import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.readers.excel import reader as excel_reader
from tests.reading import read_table
from tests.support import make_example_frame, read_and_clean_table
from tests.workbooks import WRITERS

FRAME = make_example_frame()
VALUES = FRAME.iloc[:, 1:].to_numpy()
ROWS = [FRAME.columns.tolist(), *FRAME.to_numpy().tolist()]
NOTE_ROWS = [["About this survey"], ["Version", 2], ["All values are invented."]]


def write_workbook(tmp_path, sheets, suffix="xlsx"):
    path = tmp_path / f"book.{suffix}"
    WRITERS[suffix](path, sheets if isinstance(sheets, dict) else {"Data": sheets})
    return path


def replace_cell(value, row=7, column=2, rows=ROWS):
    """Return a copy of `rows` with `value` at the 1-based `row` and the 0-based `column`."""
    return [
        [value if (row_index, column_index) == (row - 1, column) else cell for column_index, cell in enumerate(cells)]
        for row_index, cells in enumerate(rows)
    ]


EQUIVALENT_SHEETS = {
    "default": ROWS,
    "title": [["River survey"], [], *ROWS],
    "offset": [[], [], *([None, None, *row] for row in ROWS)],
    "empty rows and columns": [[row[0], None, *row[1:]] if row else [] for row in [*ROWS[:9], [], *ROWS[9:]]],
    "numbers as text": [[f" {cell} " for cell in row] for row in ROWS],
    "decimal commas as text": [[str(cell).replace(".", ",") for cell in row] for row in ROWS],
    "one number as text": replace_cell(str(ROWS[6][2])),
    "notes first": {"Notes": NOTE_ROWS, "Empty": [], "Data": ROWS},
}


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
@pytest.mark.parametrize("variant", EQUIVALENT_SHEETS)
def test_equivalent_layouts_yield_the_same_table(tmp_path, variant, suffix):
    cleaned = read_and_clean_table(write_workbook(tmp_path, EQUIVALENT_SHEETS[variant], suffix))
    assert cleaned.labels == {"site": FRAME["site"].tolist()}
    np.testing.assert_array_equal(cleaned.values, VALUES)


@pytest.mark.parametrize("leading_rows", [[], [["River survey"], []], [[], []]], ids=["default", "title", "empty rows"])
@pytest.mark.parametrize("leading_cells", [[], [None, None]], ids=["unindented", "indented"])
def test_dates_in_the_header_become_column_names(tmp_path, leading_rows, leading_cells):
    header = ["site", *(datetime(2026, month, 1) for month in (1, 2, 3, 4))]
    cleaned = read_and_clean_table(
        write_workbook(tmp_path, [*leading_rows, *(leading_cells + row for row in [header, *ROWS[1:]])])
    )
    assert cleaned.table.variables == ["2026-01-01", "2026-02-01", "2026-03-01", "2026-04-01"]
    np.testing.assert_array_equal(cleaned.values, VALUES)


@pytest.mark.parametrize("text", ["0.5", "0,5", "n/a", "-"])
def test_numbers_in_a_mixed_column_are_not_rounded(tmp_path, text):
    small_value_rows = [
        ROWS[0],
        *([*row[:2], float(f"{row[2] * 1e-12:.8e}"), row[3] + 1 / 8, row[4]] for row in ROWS[1:]),
    ]
    cleaned = read_and_clean_table(write_workbook(tmp_path, replace_cell(text, row=41, rows=small_value_rows)))
    assert cleaned.values[:39, 1].tolist() == [row[2] for row in small_value_rows[1:40]]


def test_codes_and_dates_are_labels(tmp_path):
    rows = [
        [*ROWS[0], "fips", "when"],
        *([*row, f"0100{index % 10}", datetime(2026, 1, 1 + index % 28)] for index, row in enumerate(ROWS[1:])),
    ]
    cleaned = read_and_clean_table(write_workbook(tmp_path, rows))
    assert cleaned.labels["fips"][:2] == ["01000", "01001"]
    assert (cleaned.get_column("when").reason, cleaned.labels["when"][0]) == ("it holds dates", "2026-01-01")
    np.testing.assert_array_equal(cleaned.values, VALUES)


@pytest.mark.parametrize(
    ("value", "expected_message"),
    [
        ("#REF!", "#REF!"),
        ("#DIV/0!", "#DIV/0!"),
        ("=B2+B3", "no stored value"),
        ("inf", "inf"),
        ("<0.5", "<0.5"),
        (datetime(2026, 3, 1), "2026"),
    ],
)
@pytest.mark.parametrize("title_rows", [[], [["Title"], []]])
def test_invalid_cell_is_reported_with_its_location(tmp_path, value, expected_message, title_rows):
    with pytest.raises(PcaflowError, match=f"book.xlsx, row {7 + len(title_rows)}, column 'flow'.*{expected_message}"):
        read_and_clean_table(write_workbook(tmp_path, title_rows + replace_cell(value)))


def test_late_text_is_not_read_as_a_missing_value(tmp_path):
    rows = replace_cell("<0.5", row=5000, rows=[ROWS[0], *make_example_frame(5200).to_numpy().tolist()])
    with pytest.raises(PcaflowError, match=r"row 5000, column 'flow': '<0.5'"):
        read_and_clean_table(write_workbook(tmp_path, rows))


def replace_in_archive(path, old_bytes, new_bytes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old_bytes in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old_bytes, new_bytes))
    return path


def test_formulas_require_cached_results(tmp_path):
    path = write_workbook(tmp_path, [[*ROWS[0], "twice"], *([*row, "=2*B2"] for row in ROWS[1:])])
    with pytest.raises(PcaflowError, match=r"row 2, column 'twice'.*no stored value"):
        read_and_clean_table(path)
    with pytest.raises(PcaflowError, match="no stored value"):  # XlsxWriter's placeholder
        read_and_clean_table(replace_in_archive(path, b"</f><v />", b"</f><v>0</v>"))
    assert read_and_clean_table(replace_in_archive(path, b"</f><v>0</v>", b"</f><v>2.5</v>")).values[0, -1] == 2.5


def test_na_error_is_a_missing_value(tmp_path):
    assert read_and_clean_table(write_workbook(tmp_path, replace_cell("#N/A"))).dropped_rows == [
        (7, "missing value in flow")
    ]


def test_sheet_is_selected_by_name_or_position(tmp_path):
    path = write_workbook(tmp_path, {"Results": ROWS, "Repeat": ROWS[:11]})
    with pytest.raises(PcaflowError, match=r"'Results' .*'Repeat' .*Likeliest: `sheet: .Results"):
        read_and_clean_table(path)
    with pytest.raises(PcaflowError, match=r"no sheet 'Resutls'. Did you mean 'Results'"):
        read_and_clean_table(path, sheet="Resutls")
    assert [len(read_and_clean_table(path, sheet=sheet).values) for sheet in ("REPEAT", 1)] == [10, 40]


def test_duplicate_column_names_are_numbered(tmp_path):
    assert read_and_clean_table(write_workbook(tmp_path, replace_cell("depth", row=1))).table.variables == [
        "depth",
        "depth (2)",
        "load",
        "ph",
    ]


def test_empty_or_truncated_workbook_is_rejected(tmp_path):
    with pytest.raises(PcaflowError, match="empty"):
        read_and_clean_table(write_workbook(tmp_path, []))
    path = write_workbook(tmp_path, ROWS)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(PcaflowError, match="truncated"):
        read_and_clean_table(path)


def test_uncompressed_size_is_checked_before_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(excel_reader, "MAX_UNCOMPRESSED_BYTES", 1000)
    monkeypatch.setattr(excel_reader.fastexcel, "read_excel", None)
    with pytest.raises(PcaflowError, match="uncompressed size of at most"):
        read_and_clean_table(write_workbook(tmp_path, ROWS))


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
@pytest.mark.parametrize("title_rows", [[], [["Title"], []]])
def test_boolean_in_a_numeric_column_is_reported(tmp_path, suffix, title_rows):
    with pytest.raises(PcaflowError, match=f"row {7 + len(title_rows)}, column 'flow'.*FALSE"):
        read_and_clean_table(write_workbook(tmp_path, title_rows + replace_cell(False), suffix))


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!", b"#GETTING_DATA"])
def test_newer_excel_errors_are_reported(tmp_path, error):
    path = replace_in_archive(
        write_workbook(tmp_path, replace_cell("#REF!", rows=replace_cell("#N/A", row=3))), b"#REF!", error
    )
    with pytest.raises(PcaflowError, match=f"row 7, column 'flow'.*{error.decode()}"):
        read_and_clean_table(path)


@pytest.mark.parametrize("last_value", [timedelta(hours=26, seconds=5), "DNF"])
def test_durations_are_labels(tmp_path, last_value):
    times = ["time", *[timedelta(hours=2, minutes=row) for row in range(39)], last_value]
    cleaned = read_and_clean_table(
        write_workbook(tmp_path, [["Race"], [], *([*row, time] for row, time in zip(ROWS, times, strict=True))])
    )
    assert cleaned.labels["time"][1] == "2:01:00"
    assert cleaned.labels["time"][-1] in ("26:00:05", "DNF")
    np.testing.assert_array_equal(cleaned.values, VALUES)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_units_row_is_detected(tmp_path, suffix):
    rows = [["Title"], ROWS[0], [None, "m", "l/s", None, None], *replace_cell("n/a")[1:]]
    table = read_table(write_workbook(tmp_path, rows, suffix))
    assert table.read_metadata.units == {"depth": "m", "flow": "l/s"}
    assert table.frame["depth"].to_dict() == dict(enumerate(VALUES[:, 0], start=4))
    assert table.frame["flow"][9] == "n/a"


def test_error_row_number_includes_the_units_row(tmp_path):
    with pytest.raises(PcaflowError, match=r"row 8, column 'flow'.*#REF!"):
        read_and_clean_table(write_workbook(tmp_path, [ROWS[0], [None, "m", "l/s"], *replace_cell("#REF!")[1:]]))


def test_merged_value_is_copied_to_its_rows(tmp_path):
    path = write_workbook(tmp_path, [[None, *row] for row in [["site", "water"], [None, *ROWS[0][1:]], *ROWS[1:]]])
    workbook = openpyxl.load_workbook(path)
    for cell_range in ("B1:B2", "C1:F1", "B3:B4", "D6:D8"):
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    cleaned, expected = read_and_clean_table(path), VALUES.copy()
    expected[4:6, 1] = expected[3, 1]
    assert cleaned.labels["site"][:3] == ["Zürich 0", "Zürich 0", "Zürich 2"]
    np.testing.assert_array_equal(cleaned.values, expected)


def test_merged_value_is_copied_to_its_rows_in_ods(tmp_path):
    path = write_workbook(tmp_path, replace_cell(None, row=8, rows=replace_cell(77.5)), "ods")
    table = read_table(
        replace_in_archive(path, b'office:value="77.5"', b'office:value="77.5" table:number-rows-spanned="2"')
    )
    assert table.frame["flow"].loc[7:9].tolist() == [77.5, 77.5, VALUES[7, 1]]


def test_spaces_around_a_stored_number_are_ignored(tmp_path):
    path = replace_in_archive(write_workbook(tmp_path, replace_cell(77)), b"<v>77</v>", b"<v> 77</v>")
    assert read_and_clean_table(path).values[5, 1] == 77
