"""Find the tables that are stacked in one file or sheet, and select one. The `table` setting resolves the question."""

import re
from dataclasses import dataclass
from itertools import pairwise

from pcaflow.errors import PcaflowError, format_list
from pcaflow.questions import Answer, Question, Questions
from pcaflow.readers.header_detection import HeaderDetector
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.read_metadata import ReadMetadata, TextGrid

OTHER_TABLE_ROW = "part of another table"
SAMPLE_ROW_COUNT = 20  # examined to confirm that a block of rows is a table
MAX_CANDIDATE_COUNT = 200

_NUMBER_PATTERN = re.compile(r"[-+−<>]?[\d.,' ]*\d([eE][-+]?\d+)? ?%?")


@dataclass(frozen=True)
class TableRange:
    """The rows of one table, with its title, as 0-based indices into the `total_row_count` rows of the source."""

    start: int
    stop: int
    total_row_count: int

    def mask_other_rows(self, grid: TextGrid) -> list[list[str]]:
        """Return `grid` with empty rows above the table, which preserves row numbers, and no rows below it."""
        rows = [[cell or "" for cell in row] for row in grid[self.start : self.stop]]
        return [[] for _ in range(self.start)] + rows

    def update_metadata(self, read_metadata: ReadMetadata) -> None:
        """Record the rows outside the table as skipped."""
        own_rows = [(number, reason) for number, reason in read_metadata.skipped_rows if number > self.start]
        other_numbers = [*range(1, self.start + 1), *range(self.stop + 1, self.total_row_count + 1)]
        read_metadata.skipped_rows = sorted([*own_rows, *((number, OTHER_TABLE_ROW) for number in other_numbers)])
        read_metadata.row_count = self.total_row_count
        read_metadata.notes.append(
            f"Read the table in rows {self.start + 1:,} to {self.stop:,} of {self.total_row_count:,}."
            " `table` selects another."
        )


def select_table(grid: TextGrid, options: ReadOptions) -> TableRange | None:
    """Return the range that `options.table` selects, or None to read all of `grid`. Raise Questions if it is unset."""
    if options.table == "all":
        return None
    starts = _find_table_starts(grid)
    ranges = [TableRange(start, stop, len(grid)) for start, stop in pairwise([*starts, len(grid)])]
    if options.table is not None:
        if options.table > len(ranges):
            raise PcaflowError(f"table: expected at most {len(ranges)}, the number of tables; got {options.table}.")
        return ranges[options.table - 1] if len(ranges) > 1 else None
    header_row = options.header or 0
    answers: list[Answer] = [{"table": number} for number, rows in enumerate(ranges, 1) if rows.stop >= header_row]
    if len(answers) < 2:
        return None
    row_spans = format_list([f"{rows.start + 1:,} to {rows.stop:,}" for rows in ranges])
    text = f"It has {len(ranges)} tables, each with a header, in rows {row_spans}. Which is to be analysed?"
    raise Questions([Question(text, answers[0], [*answers[1:8], {"table": "all"}])])


def _find_table_starts(grid: TextGrid) -> list[int]:
    """Return 0, and the index of each empty row or title that separates one table from the header of the next."""
    starts, candidate_count, separator_index = [0], 0, None
    header_cells: list[str] = []
    for index, row in enumerate(grid):
        cells = [text for cell in row if cell and (text := cell.strip())]
        if len(cells) < 2:
            separator_index = index if separator_index is None else separator_index
            continue
        if not header_cells:
            header_cells = cells
        elif separator_index is not None and candidate_count < MAX_CANDIDATE_COUNT:
            # A header of years is recognized only as a repetition of the first.
            is_repeated = len(cells) > 2 and cells[1:] == header_cells[1:]
            if is_repeated or not any(map(_NUMBER_PATTERN.fullmatch, cells)):
                candidate_count += 1
                if _is_table(grid[starts[-1] : separator_index]) and _is_table(grid[index : index + SAMPLE_ROW_COUNT]):
                    starts.append(separator_index)
        separator_index = None
    return starts


def _is_table(rows: TextGrid) -> bool:
    """Return whether `rows` are numbers below distinct names, unlike export metadata or a row of non-detects."""
    sample = [row for row in rows if sum(map(bool, row)) > 1][:SAMPLE_ROW_COUNT]
    return len(sample) > 2 and HeaderDetector(sample).contains_named_table()
