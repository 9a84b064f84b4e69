"""Detect the header in the first rows of a sheet or file: column names below a title, and units below the names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Question, Questions
from pcaflow.table.column_names import normalize_name
from pcaflow.table.limits import PREVIEW_COLUMN_COUNT
from pcaflow.table.parsing import ParseOptions, ValueType, infer_decimal_separator, parse_text
from pcaflow.table.read_metadata import ReadMetadata, TextGrid

UNITS_ROW, DESCRIPTIONS_ROW, SECOND_NAMES_ROW = (
    "the units",
    "a further row of the header",
    "the second row of the names",
)
NUMBERING_ROW, FORMATS_ROW = "the column numbers", "the field formats"

_COLUMN_NUMBER_PATTERN = re.compile(r"[(\[-]?(\d{1,3})[)\].]?")  # a spreadsheet stores (1) as -1
# Widths as in 12s, F8.2 and %5.1f, or data types.
_FORMAT_PATTERN = re.compile(
    r"(?i)\d+[sdn]|[aif]\d+(\.\d+)?|%[\d.]*[a-z]|<?(str(ing)?|text|chr|u?int(eger)?|float|double|dbl|numeric|date)\d*>?"
)
_UNIT_PATTERN = re.compile(
    r"(?i)[(\[].{1,30}[)\]]|(deg\w* ?|°|º)[cfk]?|[^\s\d]{0,10} ?/ ?[\w³²µ^/ .-]{1,14}|.{0,8}[%‰²³].{0,6}"
    r"|(\S+ )?[a-zµμ]+-[123]|ph( units?)?|[nf]tu|psu|ha|db|lbs?|ft|in|oz|[rb]pm|mmhg|percent|usd|eur|[$€£]"
    r"|[kmcdnpµμuh]?(m[23]?|g|l|s|v|w|j|pa|hz|mol|bar|wh|cal)|[tkhdcfa]|pp[mbt]v?"
    r"|1[ .,']?000 \D{1,12}|min|sec|hrs?|yrs?|(second|minute|hour|day|week|month|year|count|degree|unit|point)s?"
)
# A first row in which every value is censored or flagged is data, not a header.
_RESULT_PATTERN = re.compile(
    r"(?i)[<>≤≥]|[-+]?[\d.,]+\s*\S{0,3}$|(n\.?[dq]\.?|b[dq]l|lo[dq]|trace|true|false|not? .*)$"
)
# 01 穀類 is a short name and 1000 t is a unit, not flagged values.
_NUMBERED_PATTERN = re.compile(r"[\d.]+\s*[^\x00-\u036f\u2000-\u2bff]{2}|1[ .,']?000 \D+$")


@dataclass(frozen=True)
class Header:
    """The position and structure of a table's header."""

    row_number: int  # 1-based; 0 if the table has no header
    extra_row_types: tuple[str, ...] = ()  # of each header row below `row_number`

    @property
    def last_row_number(self) -> int:
        return self.row_number + len(self.extra_row_types)

    def get_source_names(self, grid: TextGrid) -> list[str]:
        """Return the column names as in the file. In a two-row header, a group name extends over empty cells."""
        first_row = [cell or "" for cell in grid[self.row_number - 1]] if self.row_number else []
        if SECOND_NAMES_ROW not in self.extra_row_types:
            return first_row
        joined_names, group_name = [], ""
        for index, subheading in enumerate(grid[self.row_number]):
            group_name = (first_row[index].strip() if index < len(first_row) else "") or group_name
            joined_names.append(f"{group_name} {subheading or ''}".strip())
        return joined_names

    def update_metadata(
        self, read_metadata: ReadMetadata, grid: TextGrid, source_names: Sequence[str], names: Sequence[str]
    ) -> None:
        """Record the header rows, duplicate names, units and descriptions in `read_metadata`."""
        read_metadata.set_header(self.row_number, grid)
        if len(set(source_names)) < len(source_names) or list(source_names) != list(names):
            read_metadata.duplicate_names = [
                name for name, count in Counter(map(normalize_name, source_names)).items() if name and count > 1
            ]
        for row_number, row_type in enumerate(self.extra_row_types, start=self.row_number + 1):
            read_metadata.skipped_rows.append((row_number, row_type))
            texts = {name: normalize_name(cell or "") for name, cell in zip(names, grid[row_number - 1], strict=False)}
            if row_type == UNITS_ROW and not read_metadata.units:
                read_metadata.units = {name: _strip_brackets(text) for name, text in texts.items() if text}
            elif row_type == DESCRIPTIONS_ROW and not read_metadata.descriptions:
                read_metadata.descriptions = {name: text for name, text in texts.items() if text}


def _strip_brackets(unit: str) -> str:
    return re.sub(r"^[(\[]([^()\[\]]*)[)\]]$", r"\1", unit)


class HeaderDetector:
    """Detects the header from the value types in the first rows and columns of a table."""

    def __init__(self, grid: TextGrid, decimal: str | None = None, delimiter: str | None = None) -> None:
        column_count = min(max(map(len, grid), default=0), PREVIEW_COLUMN_COUNT)
        cells: list[str | None] = []
        for row in grid:
            cells += row[:column_count]
            cells += [""] * (column_count - len(row))
        texts = [cell.strip() if cell else "" for cell in cells]
        if not any(texts):
            raise PcaflowError("The table is empty.")
        self.flat_values = pa.array(texts, pa.string())
        self.text = np.array(texts, dtype=object).reshape(-1, column_count)
        self.decimal = decimal or infer_decimal_separator(self.flat_values, delimiter)
        parsed = parse_text(self.flat_values, ParseOptions(self.decimal))
        self.values: Array = parsed[0].reshape(-1, column_count)
        value_types = parsed[1].reshape(-1, column_count)
        self.is_text = value_types == ValueType.TEXT
        self.is_number_like = ~self.is_text & (value_types != ValueType.MISSING)  # valid or invalid numbers
        self.is_nonempty = self.text != ""
        nonempty_counts = self.is_nonempty.sum(axis=1)
        # Titles and footnotes have one non-empty cell.
        row_indices = np.flatnonzero(nonempty_counts >= min(2, nonempty_counts.max()))
        body_indices = row_indices[len(row_indices) // 2 :]
        self.is_used_column = self.is_nonempty[body_indices].mean(axis=0) >= 0.5
        self.is_numeric_column = self.is_number_like[body_indices].sum(axis=0) > self.is_text[body_indices].sum(axis=0)

    def contains_table(self) -> bool:
        """Return whether at least 2 rows have at least 2 finite values in numeric columns."""
        return bool(np.count_nonzero(np.isfinite(self.values[:, self.is_numeric_column]).sum(axis=1) >= 2) >= 2)

    def contains_named_table(self) -> bool:
        """Return whether there is a table whose first data row is preceded by distinct names."""
        try:
            row_number = self._find_names_row()
        except Questions:
            return False
        if not (self.contains_table() and row_number):
            return False
        names = self.text[row_number - 1, self.is_numeric_column & self.is_text[row_number - 1]].tolist()
        is_numeric_header = self._is_numeric_header(row_number - 1)
        return is_numeric_header or (len(set(names)) > 1 and not all(map(_RESULT_PATTERN.match, names)))

    def detect_header(self, header_row: int | None, header_row_count: int | None) -> Header:
        """Return the header. The arguments are the settings `header` and `header_rows`, detected if None."""
        row_number = self._find_names_row() if header_row is None else header_row
        if header_row_count is not None:
            extra_indices = range(row_number, min(row_number + header_row_count - 1, len(self.text)))
            return Header(row_number, tuple(self._classify_row(index) or DESCRIPTIONS_ROW for index in extra_indices))
        extra_row_types: list[str] = []
        while (
            row_number
            and row_number + len(extra_row_types) < len(self.text) - 1
            and (row_type := self._classify_row(row_number + len(extra_row_types)))
        ):
            extra_row_types.append(row_type)
        # Duplicate or empty names are group names above the column names.
        if extra_row_types[:1] == [DESCRIPTIONS_ROW] and not self._has_unique_names(row_number - 1):
            if self._has_unique_names(row_number) and header_row is None:
                return Header(row_number + 1, tuple(extra_row_types[1:]))
            extra_row_types[0] = SECOND_NAMES_ROW
        return Header(row_number, tuple(extra_row_types))

    def _classify_row(self, row_index: int) -> str | None:
        """Return the header row type if the row has text where the data have numbers, or None for a data row."""
        texts = self.text[row_index, self.is_numeric_column & self.is_text[row_index]].tolist()
        has_numbers = self.is_number_like[row_index + 1 :].any(axis=1)
        later_values = self.text[row_index + 1 :, self.is_numeric_column][has_numbers]
        if self._is_numbering_below_names(row_index):
            return NUMBERING_ROW
        number_count = self.is_number_like[row_index, self.is_numeric_column].sum()
        if not texts or 4 * number_count > len(set(texts)) or not set(texts).isdisjoint(later_values.flat):
            return None
        cells = self.text[row_index, self.is_nonempty[row_index]]
        if all(map(_FORMAT_PATTERN.fullmatch, cells)) and not any(map(_FORMAT_PATTERN.fullmatch, later_values.flat)):
            return FORMATS_ROW
        result_count = sum(bool(_RESULT_PATTERN.match(text)) for text in texts if not _NUMBERED_PATTERN.match(text))
        if 2 * result_count >= len(texts) and not all(map(_UNIT_PATTERN.fullmatch, texts)):
            return None
        if 2 * sum(bool(_UNIT_PATTERN.fullmatch(text)) for text in texts) >= len(texts):
            return UNITS_ROW
        is_description = len(set(texts)) > 1 and len(texts) >= 0.6 * self.is_numeric_column.sum()
        return DESCRIPTIONS_ROW if is_description else None

    def _find_column_numbers(self, row_index: int) -> list[int]:
        """Return the indices of the cells that number the columns consecutively, or [] if other numbers occur."""
        cells = self.text[row_index]
        indices = np.flatnonzero(self.is_number_like[row_index]).tolist()
        numbers = []
        for index in indices:
            if not (match := _COLUMN_NUMBER_PATTERN.fullmatch(cells[index])):
                return []
            numbers.append(int(match[1]))
        is_numbering = len(numbers) >= 3 and numbers[0] <= indices[0] + 1 and (np.diff(numbers) == 1).all()
        return indices if is_numbering else []

    def _is_numbering_below_names(self, row_index: int) -> bool:
        """Detect column numbers that cannot be data, unlike 1, 2, 3 among the answers on a scale."""
        indices = self._find_column_numbers(row_index)
        later_values = self.values[row_index + 1 :, indices]
        later_values = later_values[np.isfinite(later_values).any(axis=1)]
        if len(later_values) < 5:
            return False
        if self.text[row_index, indices[-1]].endswith(")"):
            return True
        numbers = self.values[row_index, indices]
        is_implausible = (
            ~self.is_numeric_column[indices]
            | ((later_values % 1 > 0).mean(axis=0) > 0.7)
            | (np.fmin.reduce(np.abs(later_values)) > 5 * (np.abs(numbers) + 1))
        )
        numbers_text_column = not self.is_number_like[row_index + 1 :, indices].any(axis=0).all()
        return bool(numbers_text_column or is_implausible.sum() >= max(3, 0.6 * len(indices)))

    def _has_unique_names(self, row_index: int) -> bool:
        names = self.text[row_index, self.is_numeric_column & self.is_used_column].tolist()
        return all(names[1:]) and len(set(names)) == len(names)

    def _find_names_row(self) -> int:
        """Return the 1-based number of the row of column names. Raise Questions if there may be none."""
        nonempty_counts = self.is_nonempty[:, self.is_used_column].sum(axis=1)
        column_count = int(self.is_used_column.sum())
        is_full_row = nonempty_counts >= max(min(2, column_count), 0.6 * column_count)
        is_text_row = self.is_text[:, self.is_numeric_column].any(axis=1) & ~self._find_measurement_rows()
        # Column numbers above a row of names are not the header.
        is_names_row = is_full_row & is_text_row & ~self.is_number_like[:, self.is_numeric_column].any(axis=1)
        first_index = int(np.argmax(is_names_row))
        is_numbered = first_index and self._find_column_numbers(first_index - 1)
        if is_numbered and not is_full_row[: first_index - 1].any() and self._classify_row(first_index) != UNITS_ROW:
            is_full_row[first_index - 1] = is_text_row[first_index - 1] = False
        if not (is_full_row & is_text_row).any() and not self.is_numeric_column.any():
            return int(np.argmax(is_full_row)) + 1
        first_data_index = (
            int(np.argmax(is_full_row & ~is_text_row)) if (is_full_row & ~is_text_row).any() else len(is_full_row)
        )
        candidate_indices = [
            index
            for index in range(first_data_index)
            if nonempty_counts[index] >= min(2, column_count) and is_text_row[index]
        ]
        if not any(is_full_row[index] for index in candidate_indices) and self._is_numeric_header(first_data_index):
            return first_data_index + 1
        if not candidate_indices:
            raise Questions([self._build_header_question(first_data_index)])
        # An empty row separates export metadata from the header, but not the names from units or data.
        fullest_indices = [
            index for index in candidate_indices if nonempty_counts[index] == nonempty_counts[candidate_indices].max()
        ]
        empty_row_indices = [index for index in range(fullest_indices[-1]) if not self.is_nonempty[index].any()]
        row_index = next(index for index in fullest_indices if not empty_row_indices or index > empty_row_indices[-1])
        return (
            row_index
            if row_index - 1 in candidate_indices and self._is_second_header_row(row_index, is_full_row[row_index - 1])
            else row_index + 1
        )

    def _is_second_header_row(self, row_index: int, is_previous_row_full: bool) -> bool:
        """Detect units below a row whose first cell is empty, or names such as `mean, sd, mean, sd` below groups."""
        if self._classify_row(row_index) == UNITS_ROW:
            return is_previous_row_full and self._has_unique_names(row_index - 1)
        names = self.text[row_index, self.is_numeric_column].tolist()
        return 2 * len(set(names)) <= len(names) and self._classify_row(row_index) == DESCRIPTIONS_ROW

    def _find_measurement_rows(self) -> np.ndarray:
        """Return a mask of the mostly numeric rows. One that has text must also have fractions and be unsorted."""
        values = self.values[:, self.is_numeric_column]
        is_measurement = np.isfinite(values).sum(axis=1) > self.is_text[:, self.is_numeric_column].sum(axis=1)
        for row_index in np.flatnonzero(is_measurement & self.is_text[:, self.is_numeric_column].any(axis=1)):
            numbers = values[row_index][np.isfinite(values[row_index])]
            differences = np.diff(numbers)
            is_measurement[row_index] = (numbers % 1 > 0).any() and (differences > 0).any() and (differences < 0).any()
        return is_measurement

    def _build_header_question(self, row_index: int) -> Question:
        """Propose a header first if the row has increasing integers above fractional values."""
        row_values = self.values[row_index : row_index + 1, self.is_numeric_column]
        later_values = self.values[row_index + 1 :, self.is_numeric_column]
        is_likely_header = (
            (row_values % 1 == 0).all() and (np.diff(row_values) > 0).all() and (later_values % 1 > 0).any(axis=0).all()
        )
        answers = (
            [{"header": row_index + 1}, {"header": 0}]
            if is_likely_header
            else [{"header": 0}, {"header": row_index + 1}]
        )
        text = f"Row {row_index + 1} contains numbers where column names are expected. Does the table have no header?"
        return Question(text, answers[0], answers[1:])

    def _is_numeric_header(self, row_index: int) -> bool:
        """Detect years, wavelengths and positions, which increase in even steps. Measurements rarely do."""
        if row_index >= len(self.values):
            return False
        cells = self.text[row_index, self.is_nonempty[row_index]].tolist()
        if len(cells) > 2 and cells == list(map(str, range(len(cells)))):  # the default names of pandas
            return True
        is_named = self.is_numeric_column.copy()
        is_named[0] &= self.is_nonempty[row_index, 0]  # an index column has no name
        names = self.values[row_index, is_named]
        differences = np.diff(names)
        if len(names) < 2 or not (differences > 0).all():
            return False
        is_year_sequence = bool(((names >= 1800) & (names <= 2200) & (names % 1 == 0)).all())
        is_zero_based_range = names[0] == 0 and (differences == 1).all()
        later_differences = np.diff(self.values[row_index + 1 :, is_named], axis=1)
        is_evenly_spaced = (
            len(names) >= 4 and differences.max() <= 1.1 * differences.min() and not (later_differences > 0).all()
        )
        return bool(is_year_sequence or is_zero_based_range or is_evenly_spaced)
