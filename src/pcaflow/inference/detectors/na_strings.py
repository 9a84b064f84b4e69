"""Detect strings that mean NA in numeric columns. The `missing_values` setting resolves the question."""

import re

from pcaflow.errors import format_list
from pcaflow.inference.detectors.context import DetectorContext, format_column_counts
from pcaflow.questions import Answer, Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT
from pcaflow.table.parsing import INFINITY_PATTERN, NONDETECT_WITHOUT_LIMIT_PATTERN, ValueType

MAX_NA_STRING_COUNT = 6  # distinct strings per table

# These denote a value or an error, not a missing value.
_NON_NA_STRING = re.compile(r"(?is).*\d.*|.{40,}|#.*|true|false|yes|no|nil|zero|neg(ative)?|pos(itive)?|tntc")


def detect_infinite_values(context: DetectorContext) -> list[Question]:
    """Propose treating infinity, such as the logarithm of zero, as a missing value."""
    numeric_names = context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT)
    first_values = {
        name: first_value
        for name in context.count_values(numeric_names, ValueType.INVALID_NUMBER)
        if INFINITY_PATTERN.fullmatch((first_value := context.find_first_value(name, ValueType.INVALID_NUMBER))[1])
    }
    if not first_values:
        return []
    location, text = next(iter(first_values.values()))
    message = (
        f"{location}: {text!r} is infinite, as is the logarithm of zero or a division by zero."
        f" Do the infinite values in {format_list(list(map(repr, first_values)))} denote missing values?"
    )
    spellings = list(dict.fromkeys(text for _, text in first_values.values()))
    return [Question(message, {"missing_values": spellings}, _build_label_answers(context, list(first_values)))]


def _build_label_answers(context: DetectorContext, names: list[str]) -> list[Answer]:
    """Return the answer that makes `names` labels, unless a setting gives one of them another role."""
    inferred_names = set(context.get_column_names(ROLE_ANALYZED)) - context.cleaning.forced_numeric_columns
    return [{"labels": names}] if inferred_names.issuperset(names) else []


def detect_na_strings(context: DetectorContext) -> list[Question]:
    """Propose treating text in numeric columns, such as "refused", as missing values."""
    numeric_names = context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT)
    text_counts = context.count_values(numeric_names, ValueType.TEXT)
    first_values = {name: context.find_first_value(name, ValueType.TEXT) for name in text_counts}
    texts = list(dict.fromkeys(text for _, text in first_values.values()))
    is_text_row = len(texts) == len(numeric_names) > 1  # such as a second header row
    is_free_text = len(texts) + len(context.cleaning.missing_values) > MAX_NA_STRING_COUNT
    all_have_numbers = len(context.count_values(list(text_counts), ValueType.NUMBER)) == len(text_counts)
    if not (text_counts and all_have_numbers) or is_text_row or is_free_text:
        return []
    if any(_NON_NA_STRING.fullmatch(text) or NONDETECT_WITHOUT_LIMIT_PATTERN.fullmatch(text) for text in texts):
        return []
    location, text = next(iter(first_values.values()))
    return [
        Question(
            f"{location}: {text!r} is not a number."
            f" Does the text in numeric columns ({format_list(format_column_counts(text_counts))}) "
            "denote missing values?",
            {"missing_values": texts},
            _build_label_answers(context, list(text_counts)),
        )
    ]
