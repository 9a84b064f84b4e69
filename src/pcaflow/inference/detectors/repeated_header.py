"""Detect a header row repeated among the data rows. The `drop_rows` setting resolves the question."""

from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.questions import Question, build_row_rule
from pcaflow.table.columns import ROLE_ANALYZED
from pcaflow.table.parsing import ValueType


def detect_repeated_header(context: DetectorContext) -> list[Question]:
    """Propose dropping the rows that repeat the header, as in concatenated files."""
    for name in context.count_values(context.get_column_names(ROLE_ANALYZED), ValueType.TEXT):
        location, text = context.find_first_value(name, ValueType.TEXT)
        if text == name:
            rule = build_row_rule(name, [name], "a repeated header")
            return [Question(f"{location}: the header is repeated.", {"drop_rows": [rule]})]
    return []
