"""Hidden sheets, form controls, times of day and cells far outside the table."""

import struct
import sys
from datetime import datetime, time

import numpy as np
import openpyxl
import pytest
import xlwt
import xlwt.CompoundDoc
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from pcaflow.errors import PcaflowError
from pcaflow.questions import Questions
from pcaflow.readers.excel.biff import read_workbook_stream
from tests.readers.test_workbooks import NOTE_ROWS, ROWS, VALUES, replace_cell, replace_in_archive, write_workbook
from tests.support import ROOT, make_example_frame, read_and_clean_table, run_subprocess

# RLIMIT_DATA ignores reserved address space, so the limit does not depend on the thread count.
CLEAN_WITH_MEMORY_LIMIT = """
import resource, sys
from pathlib import Path
from pcaflow.errors import PcaflowError
from tests.support import read_and_clean_table
used_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 400 * 2**20,) * 2)
for path in map(Path, sys.argv[1:]):
    try:
        print(path.name, read_and_clean_table(path).values.shape)
    except PcaflowError as error:
        print(error)
"""
DISTANT_XLSX_ROW = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'


def write_xls_workbook(path, sheets, visibility=None, has_distant_cell=False, uses_1904=False):
    workbook = xlwt.Workbook()
    workbook.dates_1904 = uses_1904
    time_style = xlwt.easyxf(num_format_str="hh:mm:ss")
    for name, rows in sheets.items():
        sheet = workbook.add_sheet(name)
        sheet.visibility = ["visible", "hidden", "veryHidden"].index((visibility or {}).get(name, "visible"))
        for row_index, row in enumerate(rows):
            for column_index, value in enumerate(row):
                sheet.write(row_index, column_index, value, *[time_style] * isinstance(value, time))
        if has_distant_cell:
            sheet.write(65_535, 255, 1)
    workbook.save(path)
    return path


def write_with_hidden_sheet(directory, suffix, state, visible_rows):
    sheets = {"Lookup": [ROWS[0], *make_example_frame(80, seed=1).to_numpy().tolist()], "Data": visible_rows}
    if suffix == "xls":
        return write_xls_workbook(directory / "book.xls", sheets, {"Lookup": state})
    path = write_workbook(directory, sheets, suffix)
    if suffix == "xlsx":
        return replace_in_archive(path, b'sheetId="1" state="visible"', f'sheetId="1" state="{state}"'.encode())
    style = (
        b'<office:automatic-styles xmlns:style="urn:oasis:names:tc:opendocument:xmlns:style:1.0">'
        b'<style:style style:name="ta2" style:family="table"><style:table-properties table:display="false"/>'
        b"</style:style></office:automatic-styles>"
    )
    replace_in_archive(path, b"<office:body>", style + b"<office:body>")
    return replace_in_archive(path, b'table:name="Lookup"', b'table:name="Lookup" table:style-name="ta2"')


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_on_request(tmp_path, suffix, state):
    path = write_with_hidden_sheet(tmp_path, suffix, state, ROWS)
    np.testing.assert_array_equal(read_and_clean_table(path).values, VALUES)
    assert len(read_and_clean_table(path, sheet="Lookup").values) == 80


def test_hidden_sheet_is_proposed_only_without_a_visible_table(tmp_path):
    with pytest.raises(Questions) as exception_info:
        read_and_clean_table(write_with_hidden_sheet(tmp_path, "xlsx", "hidden", NOTE_ROWS))
    assert "Only hidden sheets contain a table: 'Lookup'" in exception_info.value.questions[0].text
    with pytest.raises(PcaflowError, match="No visible sheet has data"):
        read_and_clean_table(write_with_hidden_sheet(tmp_path, "xlsx", "veryHidden", []))


def test_form_control_does_not_hide_merged_cells(tmp_path):
    path = write_workbook(tmp_path, replace_cell(None, row=3, column=0))
    replace_in_archive(path, b"</sheetData>", b'</sheetData><mergeCells><mergeCell ref="A2:A3"/></mergeCells>')
    control = b'<controls xmlns:xdr="urn:drawing"><control><from><xdr:row>1</xdr:row></from></control></controls>'
    replace_in_archive(path, b"</worksheet>", control + b"</worksheet>")
    assert read_and_clean_table(path).labels["site"][:3] == ["Zürich 0", "Zürich 0", "Zürich 2"]


@pytest.mark.parametrize("suffix", ["xlsx", "xls"])
@pytest.mark.parametrize("uses_1904", [False, True])
def test_time_of_day_has_no_date(tmp_path, suffix, uses_1904):
    header = ["site", time(6), time(12), time(18), time(21), "start", "end"]
    times = [time(index % 24, 30 * (index % 2)) for index in range(40)]
    rows = [
        header,
        *([*row, start, end] for row, start, end in zip(ROWS[1:], times, [*times[:-1], "late"], strict=True)),
    ]
    path = tmp_path / f"book.{suffix}"
    if suffix == "xls":
        write_xls_workbook(path, {"Data": rows}, uses_1904=uses_1904)
    else:
        workbook = openpyxl.Workbook()
        if uses_1904:
            workbook.epoch = CALENDAR_MAC_1904
        for row in rows:
            workbook.active.append(row)
        workbook.save(path)
    cleaned = read_and_clean_table(path)
    assert cleaned.labels["start"] == [str(start) for start in times]
    assert cleaned.labels["end"][:2] == ["0:00:00", "1:30:00"]
    assert cleaned.table.variables == ["06:00:00", "12:00:00", "18:00:00", "21:00:00"]


def test_time_of_day_in_a_date_column_has_no_date(tmp_path):
    values = ["when", time(9, 30), datetime(2026, 1, 2), *[datetime(2026, 1, 2, 3)] * 38]
    cleaned = read_and_clean_table(
        write_workbook(tmp_path, [[*row, value] for row, value in zip(ROWS, values, strict=True)])
    )
    assert cleaned.labels["when"][:3] == ["09:30:00", "2026-01-02", "2026-01-02 03:00:00"]


def test_time_of_day_in_an_ods_text_column_is_formatted(tmp_path):
    path = write_workbook(tmp_path, replace_cell(77.5, row=2, column=0), "ods")
    replace_in_archive(path, b'"float" office:value="77.5"', b'"time" office:time-value="PT09H30M00S"')
    assert read_and_clean_table(path).labels["site"][0] == "9:30:00"


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit is derived from /proc")
def test_distant_cell_is_reported_within_a_memory_limit(tmp_path):
    def write_xlsx(name, extra_rows):
        path = replace_in_archive(write_workbook(tmp_path, ROWS), b"</sheetData>", extra_rows + b"</sheetData>")
        return path.rename(tmp_path / name)

    distant_ods_row = (
        b'<table:table-row table:number-rows-repeated="1048534"><table:table-cell/></table:table-row><table:table-row>'
        b'<table:table-cell table:number-columns-repeated="16383"/>'
        b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row></table:table>'
    )
    two_distant_cells = b'<row r="50"><c r="XFD50"><v>1</v></c></row><row r="99999"><c><v>1</v></c></row>'
    hidden_path = write_with_hidden_sheet(tmp_path, "xlsx", "veryHidden", ROWS[:-1])
    replace_in_archive(hidden_path, b'<row r="81">', DISTANT_XLSX_ROW + b'<row r="81">')
    expected_messages = {
        hidden_path.rename(tmp_path / "hidden.xlsx"): "(39, 4)",
        write_xlsx("far.xlsx", DISTANT_XLSX_ROW): "Sheet 'Data' extends to cell XFD1048576:",
        write_xlsx("quotes.xlsx", DISTANT_XLSX_ROW.replace(b'"', b"'")): "cell XFD1048576:",
        write_xlsx("two.xlsx", two_distant_cells): "cell A99999 and cell XFD50:",
        write_xlsx("style.xlsx", b'<row r="1048576"><c r="XFD1048576" s="0"/></row>'): "(40, 4)",
        replace_in_archive(
            write_workbook(tmp_path, ROWS, "ods"), b"</table:table>", distant_ods_row
        ): "cell XFD1048576:",
        write_xls_workbook(
            tmp_path / "far.xls", {"Données 值": ROWS}, has_distant_cell=True
        ): "'Données 值' extends to cell IV65536:",
    }
    output = run_subprocess([sys.executable, "-c", CLEAN_WITH_MEMORY_LIMIT, *expected_messages], ROOT)
    for line, expected_message in zip(output.splitlines(), expected_messages.values(), strict=True):
        assert expected_message in line


@pytest.mark.parametrize("size", [100, 600, 5000])
def test_truncated_xls_is_reported(tmp_path, size):
    path = write_workbook(tmp_path, ROWS, "xls")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(PcaflowError, match="truncated"):
        read_and_clean_table(path)


def test_xls_stream_is_read_with_an_extended_allocation_table(tmp_path):
    stream = np.random.default_rng(0).bytes(8 * 2**20)  # the header lists the allocation table of the first 7 MB only
    xlwt.CompoundDoc.XlsDoc().save(str(tmp_path / "large.xls"), stream)
    assert read_workbook_stream((tmp_path / "large.xls").read_bytes()).startswith(stream)


def test_xls_stream_is_read_from_mini_sectors():
    end_of_chain, stream = 0xFFFFFFFE, bytes(range(100))
    header = struct.pack("<30xH16xI4xII4xIII", 9, 1, 4096, 2, end_of_chain, 0, 0)
    allocation_table = struct.pack("<4I", 0xFFFFFFFD, *[end_of_chain] * 3)
    entries = [("Root Entry", 3, 128), ("Workbook", 0, len(stream))]
    directory = b"".join(struct.pack("<64s52xII4x", name.encode("utf-16-le"), *extent) for name, *extent in entries)
    sectors = [header, allocation_table, directory, struct.pack("<2I", 1, end_of_chain), stream]
    assert read_workbook_stream(b"".join(sector.ljust(512, b"\xff") for sector in sectors)) == stream
