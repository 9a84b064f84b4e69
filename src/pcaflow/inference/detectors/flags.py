"""Detect numbers followed by a flag, such as `12.5 J`. The `flags` setting resolves the question."""

from pcaflow.errors import format_count, format_list
from pcaflow.inference.detectors.context import DetectorContext, format_column_counts
from pcaflow.questions import Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT
from pcaflow.table.parsing import ValueType


def detect_flagged_values(context: DetectorContext) -> list[Question]:
    flagged_counts = context.count_values(
        context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT), ValueType.FLAGGED
    )
    if not flagged_counts or context.cleaning.flags:
        return []
    location, text = context.find_first_value(next(iter(flagged_counts)), ValueType.FLAGGED)
    return [
        Question(
            f"{location}: {text!r} has a flag after the number. Should the"
            f" {format_count(sum(flagged_counts.values()), 'flagged value')}"
            f" ({format_list(format_column_counts(flagged_counts))}) be used?",
            {"flags": "strip"},
            [{"flags": "missing"}],
        )
    ]
