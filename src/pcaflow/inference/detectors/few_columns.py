"""Detect tables with fewer than two variables. The `include` or `categories` setting resolves the question."""

import pyarrow.compute as pc

from pcaflow.errors import format_list
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.detectors.label_columns import CLASS_CODE, DATE_PART
from pcaflow.questions import Question
from pcaflow.table.columns import (
    DTYPE_TEXT,
    REASON_CONFIGURED,
    REASON_COORDINATES,
    ROLE_ANALYZED,
    ROLE_ANALYZED_CATEGORY,
    ROLE_LABEL,
)

MAX_LEVEL_COUNT = 20  # of a label that is proposed as a category
MIN_CATEGORY_COUNT, MAX_CATEGORY_COUNT = 3, 500


def detect_too_few_columns(context: DetectorContext) -> list[Question]:
    """Propose analysing the numeric columns inferred as labels, or else the text columns with few levels."""
    analysed_names = context.get_column_names(ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY)
    if len(analysed_names) >= 2 or context.cleaning.variables:
        return []
    prefix = f"PCA needs at least two numeric columns, but the table has {'only one' if analysed_names else 'none'}."
    label_columns = [column for column in context.columns if column.role == ROLE_LABEL]
    numeric_names = [
        column.name
        for column in label_columns
        if column.reason in (REASON_COORDINATES, DATE_PART, CLASS_CODE) and column.dtype != DTYPE_TEXT
    ]
    if len(analysed_names) + len(numeric_names) >= 2:
        formatted_names = format_list([repr(name) for name in numeric_names])
        message = f"{prefix} Should {formatted_names}, which look like labels, be analysed?"
        return [Question(message, {"include": numeric_names})]
    text_names = [
        column.name for column in label_columns if column.dtype == DTYPE_TEXT and column.reason != REASON_CONFIGURED
    ]
    shard_metadata = [shard.metadata for shard in context.shards]
    head = context.subset_reader.read_head(shard_metadata, [], text_names[:MAX_CATEGORY_COUNT]).labels
    level_counts = {name: pc.count_distinct(column_values).as_py() for name, column_values in head.items()}
    categories = [
        name for name, count in level_counts.items() if 2 <= count <= min(MAX_LEVEL_COUNT, len(head[name]) / 5)
    ]
    if len(categories) < MIN_CATEGORY_COUNT:
        return []
    formatted_names = format_list([repr(name) for name in categories])
    message = f"{prefix} Should the text of {formatted_names} be analysed as categories?"
    return [Question(message, {"categories": categories})]
