"""Count the missing values by column, and choose between the sparse-column and incomplete-row questions."""

from collections.abc import Mapping

from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.detectors.incomplete_rows import build_incomplete_rows_question
from pcaflow.inference.detectors.sparse_columns import MAX_MISSING_FRACTION, build_sparse_columns_question
from pcaflow.questions import Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY, ROLE_WEIGHT


def detect_excess_missing_values(
    context: DetectorContext, missing_counts: Mapping[str, int], retained_row_count: int, incomplete_row_count: int
) -> list[Question]:
    """Return at most one question. Sparse columns come first, because excluding them changes the dropped rows."""
    cleaning, row_count = context.cleaning, retained_row_count + incomplete_row_count
    exceeds_max_dropped = incomplete_row_count > context.settings.max_dropped * row_count
    if not (exceeds_max_dropped or (cleaning.missing == "model" and missing_counts)):
        return []
    analysed_names = set(context.get_column_names(ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY))
    counts_by_name = {name: count for name, count in missing_counts.items() if name in analysed_names}
    counts_by_name |= {
        column.name: column.missing_count
        for column in context.columns
        if column.role == ROLE_WEIGHT and column.missing_count
    }
    counts_by_name = dict(sorted(counts_by_name.items(), key=lambda item: -item[1]))
    excludable_names = set(context.get_column_names(ROLE_ANALYZED)) - cleaning.forced_numeric_columns
    sparse_names = [
        name
        for name, count in counts_by_name.items()
        if count > MAX_MISSING_FRACTION * context.profile.row_count and name in excludable_names
    ]
    if sparse_names and len(analysed_names) - len(sparse_names) >= 2:
        return [build_sparse_columns_question(context, {name: counts_by_name[name] for name in sparse_names})]
    return (
        [
            build_incomplete_rows_question(
                context, counts_by_name, excludable_names, len(analysed_names), incomplete_row_count, row_count
            )
        ]
        if exceeds_max_dropped
        else []
    )
