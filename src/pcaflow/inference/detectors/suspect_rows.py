"""Ask about rows that resemble aggregates, where arithmetic does not identify all of them.

A `drop_rows` rule resolves the question, or else `summary_rows: verified`.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from pcaflow.errors import format_list
from pcaflow.inference.column_subsets import ColumnSubset
from pcaflow.inference.detectors.aggregate_labels import MEAN, TOTAL, classify_row_labels
from pcaflow.inference.detectors.overlapping_sums import find_overlapping_aggregates
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Answer, Question, build_row_rule

MIN_ROW_COUNT = 8
MAX_DOMINANT_PROBABILITY = 1e-4  # that a data row is as large, and as similar to the sum of the others
MAX_CENTRAL_DISTANCE = 0.4  # in standard deviations, of a weighted mean from the plain one
MAX_LABELLED_ROW_COUNT = 3  # more rows with such a label are a category
NEIGHBOR_COUNT = 6  # of the next largest rows, to which the largest is compared
KEEP_ANSWER: Answer = {"summary_rows": "verified"}


def detect_suspect_rows(
    subset: ColumnSubset, verified_indices: list[int], coincidence_indices: list[int], file_name: str
) -> list[Question]:
    """Return at most one question about `subset`, a whole file. `verified_indices` are dropped without asking."""
    for indices, evidence, is_likely in _iter_suspects(subset, verified_indices, coincidence_indices):
        for column_name, labels in subset.labels.items():
            texts = list(dict.fromkeys(labels.take(indices).fill_null("").to_pylist()))
            is_matched = pc.is_in(labels.fill_null(""), labels.take(indices).fill_null(""))
            if set(np.flatnonzero(is_matched).tolist()) <= {*indices, *verified_indices}:
                drop_answer = {"drop_rows": [build_row_rule(column_name, texts, "an aggregate of other rows")]}
                names = format_list(list(map(repr, texts)), 12)
                text = f"{file_name}: {evidence}: {names}. Are these aggregates? Add any others to the rule."
                answers = [drop_answer, KEEP_ANSWER] if is_likely else [KEEP_ANSWER, drop_answer]
                return [Question(text, answers[0], answers[1:])]
    return []


def _iter_suspects(
    subset: ColumnSubset, verified_indices: list[int], coincidence_indices: list[int]
) -> Iterator[tuple[list[int], str, bool]]:
    """Yield the row indices, the evidence, and whether the rows are more likely aggregates than data."""
    remaining_indices = np.delete(np.arange(len(subset.values)), verified_indices)
    if len(remaining_indices) >= MIN_ROW_COUNT:
        values = subset.values[remaining_indices]
        if indices := find_overlapping_aggregates(subset.values, verified_indices):
            yield indices, "The largest rows are sums of other rows, or differ from such sums by whole rows", True
        if (index := _find_dominant_row(values)) is not None:
            yield [int(remaining_indices[index])], "One row is far above all others in every column", True
        label_types = classify_row_labels(subset.labels.values(), len(subset.values))[remaining_indices]
        if indices := remaining_indices[_find_inexact_aggregates(values, label_types)].tolist():
            yield indices, "The label names a total or a mean, and the values are close to one", True
    if coincidence_indices:
        yield coincidence_indices, "A row equals the sum of a few others, but most rows are in no sum", False


def _find_dominant_row(values: Array) -> int | None:
    """Return the index of a row that is the size of all others together, beyond what skewed sizes explain."""
    values = values[:, (np.fmin.reduce(values) >= 0) & (np.fmax.reduce(values) > 0)]
    if values.shape[1] < 3:
        return None
    sizes = np.nansum(values / np.nanmean(values, axis=0), axis=1)
    top_index, *next_indices = np.argsort(-sizes)[: NEIGHBOR_COUNT + 2].tolist()
    is_present = np.isfinite(values[top_index])
    top_row, other_rows = values[top_index, is_present], np.delete(values, top_index, axis=0)[:, is_present]
    other_sums = np.nansum(other_rows, axis=0)
    if len(top_row) < 3 or not ((top_row > 1.5 * np.fmax.reduce(other_rows)) & (top_row >= 0.5 * other_sums)).all():
        return None
    # In a Pareto tail, the spacings of the log sizes times their ranks are exponential with one scale.
    spacings = -np.diff(np.log(sizes[[top_index, *next_indices]])) * np.arange(1, len(next_indices) + 1)
    size_probability = (1 + spacings[0] / spacings[1:].sum()) ** -(len(spacings) - 1)
    # An aggregate has nearly the proportions of the column sums, and a data row has its own.
    shares = values[[top_index, *next_indices]][:, is_present] / other_sums
    spreads = np.nanstd(shares, axis=1) / np.nanmean(shares, axis=1)
    shape_probability = np.fmin(2 * spreads[0] / np.nanmedian(spreads[1:]), 1) ** min(len(top_row) - 1, 6)
    return top_index if size_probability * shape_probability < MAX_DOMINANT_PROBABILITY else None


def _find_inexact_aggregates(values: Array, label_types: np.ndarray) -> list[int]:
    """Return the labelled rows that are the largest in most columns, or are central in all, as weighted means are."""
    is_labelled = label_types >= MEAN
    if not 0 < is_labelled.sum() <= MAX_LABELLED_ROW_COUNT or values.shape[1] < 3:
        return []
    data_rows, labelled_rows = values[~is_labelled], values[is_labelled]
    value_counts = np.isfinite(data_rows).sum(axis=0)
    means = np.nansum(data_rows, axis=0) / value_counts
    deviations = np.sqrt(np.nansum((data_rows - means) ** 2, axis=0) / value_counts)
    is_central = np.abs(labelled_rows - means) <= MAX_CENTRAL_DISTANCE * deviations
    is_largest = (labelled_rows > np.fmax.reduce(data_rows)) & (labelled_rows >= 0.5 * means * value_counts)
    is_explained = is_central | (is_largest & (label_types[is_labelled] == TOTAL)[:, None])
    is_aggregate = is_explained.sum(axis=1) >= np.maximum(0.8 * np.isfinite(labelled_rows).sum(axis=1), 3)
    return np.flatnonzero(is_labelled)[is_aggregate].tolist()
