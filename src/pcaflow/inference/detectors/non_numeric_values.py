"""Run the detectors of non-numeric values in numeric columns, and describe how those values were parsed."""

from pcaflow.errors import format_count, format_list
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.detectors.decimal_separator import detect_ambiguous_decimal_separator
from pcaflow.inference.detectors.flags import detect_flagged_values
from pcaflow.inference.detectors.na_strings import detect_infinite_values, detect_na_strings
from pcaflow.inference.detectors.nondetects import (
    CENSORED_TYPES,
    detect_censored_values,
    detect_mostly_censored_columns,
)
from pcaflow.inference.detectors.repeated_header import detect_repeated_header
from pcaflow.questions import Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT
from pcaflow.table.parsing import ValueType


def detect_non_numeric_values(context: DetectorContext) -> list[Question]:
    return [
        *detect_censored_values(context),
        *detect_mostly_censored_columns(context),
        *detect_flagged_values(context),
        *detect_infinite_values(context),
        *(detect_repeated_header(context) or detect_na_strings(context)),
        *detect_ambiguous_decimal_separator(context),
    ]


def describe_non_numeric_values(context: DetectorContext) -> list[str]:
    """Return notes on how NA strings, declared sentinels, flags and supplementary non-detects were parsed."""
    cleaning, numeric_names = context.cleaning, context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT)
    messages = []
    if na_counts := context.count_values(numeric_names, ValueType.NA_SYMBOL):
        na_values = dict.fromkeys(repr(context.find_first_value(name, ValueType.NA_SYMBOL)[1]) for name in na_counts)
        messages.append(
            f"Read {format_list(list(na_values))} as missing, in {format_count(sum(na_counts.values()), 'cell')}."
        )
    if cleaning.missing_values:
        messages.append(f"Read {format_list(cleaning.missing_values)} as missing, as set in `missing_values`.")
    for sentinel in dict.fromkeys(
        sentinel for sentinels in cleaning.column_sentinels.values() for sentinel in sentinels
    ):
        column_names = [repr(name) for name, sentinels in cleaning.column_sentinels.items() if sentinel in sentinels]
        messages.append(f"Read {sentinel:.15g} as missing in {format_list(column_names)}, as set in `missing_values`.")
    if flagged_counts := context.count_values(numeric_names, ValueType.FLAGGED):
        example = context.find_first_value(next(iter(flagged_counts)), ValueType.FLAGGED)[1]
        treatment = "Kept the number and dropped the flag" if cleaning.flags == "strip" else "Read the value as missing"
        messages.append(
            f"{treatment} in {format_count(sum(flagged_counts.values()), 'flagged cell')}, such as {example!r}."
        )
    if censored_counts := context.count_values(context.get_column_names(ROLE_SUPPLEMENTARY), *CENSORED_TYPES):
        formatted_names = format_list([repr(name) for name in censored_counts])
        messages.append(f"Non-detects are replaced by their limit in the supplementary {formatted_names}.")
    return messages
