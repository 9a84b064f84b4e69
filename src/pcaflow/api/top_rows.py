"""Rank the rows of a data frame or an array by their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.pipeline.in_memory import scoring
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.pipeline.rotated_components import append_rotated_scores, compute_score_deviations, list_score_names
from pcaflow.readers.memory import TableAdapter, build_native_frame
from pcaflow.statistics.top_rows import RowIdentity, TopRow, TopRowAccumulator


def build_top_row_frame(data: TableAdapter, fitted: FittedModel) -> Any:
    """Return the table of top_rows.csv for the rows of `data` that have scores."""
    model, matched = fitted.model, scoring.match_columns(data, fitted)
    scores = append_rotated_scores(model, scoring.compute_scores(matched, fitted))
    scored_indices = np.flatnonzero(~np.isnan(scores[:, 0]))
    if not len(scored_indices):
        raise PcaflowError("X: expected at least 1 row with scores, but each has a missing value or is dropped.")
    accumulator = TopRowAccumulator.create_empty(compute_score_deviations(model))
    accumulator.add_rows(
        scores[scored_indices], lambda indices: [RowIdentity("", i + 1, {}) for i in scored_indices[indices].tolist()]
    )
    all_names = _find_row_names(matched, model.labels)
    names = [
        f"row {row.row_number}" if all_names is None else str(all_names[row.row_number - 1]) for row in accumulator.rows
    ]
    columns = zip(*accumulator.iter_top_rows(list_score_names(model), names), strict=True)
    return build_native_frame(dict(zip(TopRow._fields, map(list, columns), strict=True)), data.backend)


def _find_row_names(data: TableAdapter, labels: Sequence[str]) -> Any:
    """Return the index of `data`, or else the first of `labels` that identifies its rows, or None."""
    if data.row_names is not None:
        return data.row_names
    columns = (data.get_column(data.names.index(name)) for name in labels if name in data.names)
    return next((column for column in columns if len(column.unique().drop_null()) == data.row_count), None)
