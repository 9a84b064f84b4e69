"""The maximum table width, and the size of the preview from which the header and decimal separator are detected."""

from pcaflow.errors import PcaflowError

MAX_COLUMNS = 200_000
PREVIEW_ROW_COUNT, PREVIEW_COLUMN_COUNT = 200, 300


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise PcaflowError(f"The table has {column_count:,} columns; the limit is {MAX_COLUMNS:,}.")
