"""Ask about columns in which most values are missing. The `exclude` or `include` setting resolves the question."""

from pcaflow.errors import format_list
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.questions import Answer, Question

MAX_MISSING_FRACTION = 0.5


def build_sparse_columns_question(context: DetectorContext, missing_counts: dict[str, int]) -> Question:
    formatted_fractions = [
        f"{name!r} ({count / context.profile.row_count:.0%})" for name, count in missing_counts.items()
    ]
    include_answer: Answer = {"include": list(missing_counts)} | (
        {} if context.cleaning.is_imputation_enabled else {"missing": "model"}
    )
    return Question(
        f"Most values are missing in {format_list(formatted_fractions)}.",
        {"exclude": list(missing_counts)},
        [include_answer],
    )
