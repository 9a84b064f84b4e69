"""The deep audit's reader must not allocate the range up to an empty, formatted cell."""

import sys

import pytest

from tests.readers.test_workbooks import ROWS, replace_in_archive, write_workbook
from tests.support import ROOT, run_subprocess

REREAD_WITH_MEMORY_LIMIT = """
import resource, sys
from pathlib import Path
from pcaflow.audit.reference_readers import read_with_reference_reader, read_with_workflow_reader
from pcaflow.settings.analysis import validate_settings
path = Path(sys.argv[1])
reading = read_with_workflow_reader(path, "xlsx", validate_settings())[1]
used_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 300 * 2**20,) * 2)
frame = read_with_reference_reader(path, "xlsx", path.name, reading, validate_settings())
print(frame.shape, frame["site"].iloc[-1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit is derived from /proc")
def test_reread_ignores_empty_far_cells_and_clips_merged_ranges(tmp_path):
    empty_rows = "".join(f'<row r="{row}"><c r="XFD{row}" s="0"/></row>' for row in [*range(50, 3050), 1_048_576])
    merged_ranges = '<mergeCells><mergeCell ref="A40:A41"/><mergeCell ref="G9000:XFD1048575"/></mergeCells>'
    path = write_workbook(tmp_path, [*ROWS[:-1], [None, *ROWS[-1][1:]]])
    replace_in_archive(path, b"</sheetData>", f"{empty_rows}</sheetData>{merged_ranges}".encode())
    assert run_subprocess([sys.executable, "-c", REREAD_WITH_MEMORY_LIMIT, path], ROOT).strip() == "(40, 5) Zürich 38"
