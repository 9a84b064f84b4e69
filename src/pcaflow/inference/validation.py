"""Raise errors that name the row, column and value for data that cannot be analysed under the settings."""

import re
from collections.abc import Collection, Sequence

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.inference.profile import ColumnProfile
from pcaflow.inference.scan import ScanStatistics
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY, Column
from pcaflow.table.parsing import NONDETECT_WITHOUT_LIMIT_PATTERN, UNCACHED_FORMULA, ValueType


def format_location(file_name: str, row_number: int, column_name: str | None = None) -> str:
    return f"{file_name}, row {row_number}" + ("" if column_name is None else f", column {column_name!r}")


def check_structure(file_name: str, row_offset: int, statistics: ScanStatistics) -> None:
    """Raise an error for the shard's first malformed row. `row_offset` is the number of earlier rows in the file."""
    if statistics.read_metadata.malformed_row:
        row_number, problem = statistics.read_metadata.malformed_row
        raise PcaflowError(f"{format_location(file_name, row_offset + row_number)}: {problem}.")


def check_numeric_values(
    file_name: str, row_offset: int, profile: ColumnProfile, numeric_names: Collection[str], cleaning: CleaningOptions
) -> None:
    """Raise an error for the first value in the columns `numeric_names` that `cleaning` cannot convert to a number."""
    invalid_types = [ValueType.INVALID_NUMBER, ValueType.TEXT]
    if not cleaning.flags:
        invalid_types.append(ValueType.FLAGGED)
    invalid_examples = []
    for name in (name for name in profile.examples if name in numeric_names):
        censored_types = (
            ()
            if cleaning.nondetects and name != cleaning.weights
            else (ValueType.LEFT_CENSORED, ValueType.RIGHT_CENSORED)
        )
        if example := profile.find_example(name, *invalid_types, *censored_types):
            invalid_examples.append((name, example))
    if invalid_examples:
        name, first_example = min(invalid_examples, key=lambda item: item[1].row_number)
        invalid_count = sum(example.row_number == first_example.row_number for _, example in invalid_examples)
        is_entire_row = len(numeric_names) > 1 and invalid_count == len(numeric_names)
        description = _describe_invalid_value(first_example.value_type, first_example.text, is_entire_row)
        raise PcaflowError(f"{format_location(file_name, row_offset + first_example.row_number, name)}: {description}")


def check_no_missing_values(
    file_name: str, row_offset: int, profile: ColumnProfile, required_names: Collection[str], cleaning: CleaningOptions
) -> None:
    """Under `missing: error`, raise an error for the first missing value in the columns `required_names`."""
    if cleaning.missing != "error":
        return
    missing_types = (
        [ValueType.MISSING, ValueType.NA_SYMBOL, ValueType.FLAGGED]
        if cleaning.flags == "missing"
        else [ValueType.MISSING, ValueType.NA_SYMBOL]
    )
    missing_locations = [
        (example.row_number, name)
        for name in profile.examples
        if name in required_names and (example := profile.find_example(name, *missing_types))
    ]
    if missing_locations:
        row_number, name = min(missing_locations)
        location = format_location(file_name, row_offset + row_number, name)
        raise PcaflowError(
            f"{location}: the value is missing, which `missing: error` does not allow. To impute NaN and empty values, "
            "fit with `missing` set to 'mean' or 'model'. To omit their rows, set it to 'drop'."
        )


def _describe_invalid_value(value_type: int, text: str, is_entire_row: bool) -> str:
    if value_type in (ValueType.LEFT_CENSORED, ValueType.RIGHT_CENSORED):
        return f"{text!r} is a censored value, which requires `nondetects` in the fit and is invalid as a weight."
    if value_type == ValueType.FLAGGED:
        return f"{text!r} has a flag after the number, which requires `flags` in the fit."
    if text == UNCACHED_FORMULA:
        return "the formula has no stored value. Open the workbook in a spreadsheet program, recalculate and save it."
    if re.fullmatch(r"[-+]?\d[\d.,' ]*[.,]\d+", text):
        return f'{text!r} is ambiguous, or does not match the file\'s decimal separator. Set `decimal` to "." or ",".'
    if NONDETECT_WITHOUT_LIMIT_PATTERN.fullmatch(text):
        return (
            f"{text!r} looks like a non-detect, but gives no limit. Write it with its limit, as in <0.5, or list the"
            " column under `exclude`. A missing value would bias the result, because the value is known to be small."
        )
    if is_entire_row:
        return (
            f"{text!r} is not a number, nor is any value in this row. If it contains units or names, remove it with"
            " `drop_rows` or set `header`."
        )
    return f"{text!r} is not a number. Correct it, or list the column under `labels` or `exclude`."


def check_weights(file_name: str, row_offset: int, statistics: ScanStatistics, cleaning: CleaningOptions) -> None:
    if statistics.negative_weight:
        row_number, weight = statistics.negative_weight
        location = format_location(file_name, row_offset + row_number, cleaning.weights)
        raise PcaflowError(f"{location}: the weight {weight:g} is negative; `weights` expects values >= 0.")


def check_row_count(source_description: str, row_count: int) -> None:
    if row_count < 2:
        raise PcaflowError(
            f"{source_description}: PCA needs at least two rows of data,"
            f" but the table has {format_count(row_count, 'usable row')}."
        )


def check_column_count(source_description: str, columns: Sequence[Column]) -> None:
    analysed_count = sum(column.role in (ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY) for column in columns)
    if analysed_count < 2:
        other_columns = [
            f"{column.name!r} ({column.reason})"
            for column in columns
            if column.role not in (ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY)
        ]
        advice = (
            f" Not analysed: {format_list(other_columns, 5)}. List numbers under `include`, or text under `categories`."
        )
        raise PcaflowError(
            f"{source_description}: PCA needs at least two numeric columns, but the table has "
            f"{'only one' if analysed_count else 'none'}.{advice if other_columns else ''}"
        )
