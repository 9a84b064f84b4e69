"""The rows with the highest and the lowest scores on each component. Accumulators of consecutive rows can be merged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.statistics.outliers import find_largest_indices

TOP_ROW_COUNT = 20
END_SIGNS = {"highest": 1, "lowest": -1}
# Identical rows can differ in the last bits of their scores. Scores that agree to this many decimals of a standard
# deviation are tied, and keep their input order on every platform.
TIE_DECIMALS = 9


class TopRow(NamedTuple):
    """A record of top_rows.csv."""

    component: str
    end: str
    rank: int
    row: int
    name: str
    score: float


@dataclass(frozen=True)
class RowIdentity:
    file: str
    row_number: Annotated[int, Field(alias="row")]
    labels: dict[str, str | int | float | None]  # only those that may name the row


@dataclass
class TopRowAccumulator:
    """`scores` and `row_indices` have shape (ends, components, ranks), with the ends in the order of END_SIGNS."""

    standard_deviations: Array  # of the components
    rows: list[RowIdentity]
    scores: Array
    row_indices: Indices  # into `rows`

    @staticmethod
    def create_empty(standard_deviations: Array) -> TopRowAccumulator:
        shape = (len(END_SIGNS), len(standard_deviations), 0)
        return TopRowAccumulator(standard_deviations, [], np.empty(shape), np.empty(shape, np.int64))

    def add_rows(self, scores: Array, identify_rows: Callable[[Indices], list[RowIdentity]]) -> None:
        """Add `scores`, of shape (rows, components). `identify_rows` takes indices into `scores`."""
        if self.scores.shape[2] < TOP_ROW_COUNT:
            candidates = np.arange(len(scores))
        else:
            min_highest, max_lowest = self.scores[:, :, -1]
            candidates = np.flatnonzero(((scores > min_highest) | (scores < max_lowest)).any(axis=1))
        if not len(candidates):
            return
        keys = self._compute_sort_keys(scores[candidates].T)
        top_indices = candidates[
            np.array([[find_largest_indices(sign * row, TOP_ROW_COUNT) for row in keys] for sign in END_SIGNS.values()])
        ]
        top_scores = scores[top_indices, np.arange(scores.shape[1])[:, None]]
        unique_indices, row_indices = np.unique(top_indices, return_inverse=True)
        self.merge_accumulator(
            TopRowAccumulator(self.standard_deviations, identify_rows(unique_indices), top_scores, row_indices)
        )

    def merge_accumulator(self, other: TopRowAccumulator) -> None:
        """Merge `other`, whose rows must follow the rows already accumulated."""
        scores = np.concatenate([self.scores, other.scores], axis=2)
        row_indices = np.concatenate([self.row_indices, other.row_indices + len(self.rows)], axis=2)
        signs = np.reshape(list(END_SIGNS.values()), (-1, 1, 1))
        order = np.argsort(-signs * self._compute_sort_keys(scores), kind="stable")[:, :, :TOP_ROW_COUNT]
        retained_indices, self.row_indices = np.unique(np.take_along_axis(row_indices, order, 2), return_inverse=True)
        rows = self.rows + other.rows
        self.rows = [rows[index] for index in retained_indices.tolist()]
        self.scores = np.take_along_axis(scores, order, 2)

    def iter_top_rows(self, component_names: Sequence[str], row_names: Sequence[str]) -> Iterator[TopRow]:
        """Yield the rows by component, end and rank. `row_names` correspond to `rows`."""
        for component_index, component in enumerate(component_names):
            for end, row_indices, scores in zip(
                END_SIGNS, self.row_indices[:, component_index], self.scores[:, component_index], strict=True
            ):
                for rank, (index, score) in enumerate(zip(row_indices.tolist(), scores.tolist(), strict=True), 1):
                    yield TopRow(component, end, rank, self.rows[index].row_number, row_names[index], score)

    def _compute_sort_keys(self, scores: Array) -> Array:
        """Return `scores`, whose last two axes are (components, rows), standardized and rounded."""
        return np.round(scores / self.standard_deviations[:, None], TIE_DECIMALS)
