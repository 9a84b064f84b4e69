"""Ask when too many rows have missing values. The `missing` or `max_dropped` setting resolves the question."""

import math

from pcaflow.errors import format_list
from pcaflow.inference.detectors.context import DetectorContext, format_column_counts
from pcaflow.questions import Answer, Question

MAX_ACCEPTABLE_DROP_FRACTION = 1 / 3  # up to this fraction of rows, dropping them is the default answer
MAX_EXCLUDED_COLUMN_FRACTION = 0.25  # of the columns, which may be proposed for exclusion to retain rows


def build_incomplete_rows_question(
    context: DetectorContext,
    missing_counts: dict[str, int],
    excludable_names: set[str],
    column_count: int,
    incomplete_row_count: int,
    row_count: int,
) -> Question:
    """Return a question that proposes excluding columns, imputing values or raising `max_dropped`.

    `missing_counts` is by column, in descending order.
    """
    max_dropped = context.settings.max_dropped
    drop_fraction = incomplete_row_count / row_count if incomplete_row_count < row_count else None
    drop_answer: Answer = {"max_dropped": 1 if drop_fraction is None else math.floor(drop_fraction * 20 + 1) / 20}
    excluded_names = _select_columns_to_exclude(missing_counts, excludable_names, max_dropped * row_count)
    answers: list[Answer] = []
    if excluded_names and len(excluded_names) <= min(MAX_EXCLUDED_COLUMN_FRACTION * column_count, column_count - 2):
        answers.append({"exclude": excluded_names})
    if not context.cleaning.is_imputation_enabled:
        answers += [{"missing": "model"}, {"missing": "mean"}]
    if incomplete_row_count <= MAX_ACCEPTABLE_DROP_FRACTION * row_count:
        answers.insert(0, drop_answer)
    elif row_count - incomplete_row_count >= 2 or not answers:
        answers.append(drop_answer)
    message = (
        f"{incomplete_row_count:,} of {row_count:,} rows would be dropped for missing values,"
        f" more than {max_dropped:.0%} (`max_dropped`)."
        f" Missing values by column: {format_list(format_column_counts(missing_counts))}."
    )
    return Question(message, answers[0], answers[1:])


def _select_columns_to_exclude(
    missing_counts: dict[str, int], excludable_names: set[str], max_missing_count: float
) -> list[str]:
    """Return the fewest columns whose exclusion leaves at most `max_missing_count` missing values, or []."""
    remaining_count, excluded_names = sum(missing_counts.values()), []
    for name in (name for name in missing_counts if name in excludable_names):
        excluded_names.append(name)
        remaining_count -= missing_counts[name]
        if remaining_count <= max_missing_count:
            return excluded_names
    return []
