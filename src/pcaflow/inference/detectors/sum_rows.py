"""Detect rows that are the sum of other rows, regardless of their labels."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcaflow.inference.detectors.aggregate_labels import AGGREGATE_OF_ROWS_ABOVE, TOTAL_OF_ROWS_BELOW
from pcaflow.inference.detectors.sum_verification import MIN_MANY_MEMBER_COUNT, RELATIVE_TOLERANCE, SumVerifier
from pcaflow.numerics.arrays import Array, Indices, Mask

# The largest rows are compared with every contiguous range of rows, not only with adjacent ranges.
MAX_DISTANT_CANDIDATE_COUNT = 24
MAX_RANGE_COUNT = 2**16  # compared at once
# A longer table is searched for distant sums only if it has a verified sum.
MAX_SMALL_TABLE_ROW_COUNT = 500

SUBTOTAL_OF_OTHER_ROWS = "a subtotal of other rows"
SumMatch = tuple[int, Indices, str]  # the sum's row index, its members' indices, the reason


class SumRows(NamedTuple):
    reasons: dict[int, str]  # of the aggregates, by row index
    coincidence_indices: list[int]  # of sums that may be data, such as the 100% beside two complementary shares


def find_sum_rows(
    values: Array, keys: Sequence[Indices], has_total_label: Mask, known_reasons: dict[int, str]
) -> SumRows:
    """Return the rows that are sums, including those in `known_reasons`.

    `values` has shape (row_count, column_count). Each of `keys` has one integer group code per row.
    """
    reasons, verifier = dict(known_reasons), SumVerifier(values, has_total_label)
    while True:
        remaining_indices = np.delete(np.arange(len(values)), list(reasons))
        verifier.has_verified_sum = bool(reasons)
        search = _SumSearch(verifier, remaining_indices)
        verified_rows = (
            search.find_boundary_total()
            or search.find_adjacent_sums()
            or search.find_group_sums(keys)
            or search.find_distant_sums()
        )
        if not verified_rows:
            break
        reasons |= verified_rows
    members_by_row = {index: members for index, members in verifier.members_by_row.items() if index in reasons}
    is_conclusive = (
        not members_by_row
        or known_reasons
        or any(has_total_label[index] or len(members) == len(values) - 1 for index, members in members_by_row.items())
    )
    if is_conclusive:
        return SumRows(reasons, [])
    max_member_count = max(map(len, members_by_row.values()))
    if max_member_count < MIN_MANY_MEMBER_COUNT and verifier.has_few_components():
        return SumRows({}, [])
    related_count = len(np.unique(np.concatenate([list(reasons), *members_by_row.values()])))
    is_constant = all(np.ptp(verifier.values[index]) == 0 for index in reasons)
    is_isolated = related_count < len(values) / 2 and (is_constant or (max_member_count == 2 and len(reasons) < 3))
    return SumRows({}, sorted(reasons)) if is_isolated else SumRows(reasons, [])


class _SumSearch:
    """Searches the rows `remaining_indices`, which are not yet known to be sums."""

    def __init__(self, verifier: SumVerifier, remaining_indices: Indices) -> None:
        self.verifier, self.remaining_indices, self.row_count = verifier, remaining_indices, len(remaining_indices)
        self.values = verifier.values if self.row_count == len(verifier.values) else verifier.values[remaining_indices]
        self.cumulative_sums = np.zeros((self.row_count + 1, self.values.shape[1]), order="F")
        self.values.cumsum(axis=0, out=self.cumulative_sums[1:])

    def find_boundary_total(self) -> dict[int, str]:
        """Find a first or last row that is the exact sum of all others. It needs no scoring, even for small values."""
        for index, reason in ((0, TOTAL_OF_ROWS_BELOW), (-1, AGGREGATE_OF_ROWS_ABOVE)) if self.row_count >= 6 else ():
            reported = self.values[index]
            is_exact = np.abs(2 * reported - self.cumulative_sums[-1]) <= RELATIVE_TOLERANCE * np.abs(reported)
            if np.count_nonzero(is_exact) < 3:
                continue
            magnitudes = np.abs(self.values[:, is_exact])
            is_largest = np.count_nonzero(magnitudes >= magnitudes[index], axis=0) == 1
            is_exact[is_exact] = is_largest & (np.count_nonzero(magnitudes, axis=0) > 3)
            if np.count_nonzero(is_exact & (reported != 0)) >= max(3, np.count_nonzero(reported) / 2):
                row_index = int(self.remaining_indices[index])
                self.verifier.members_by_row[row_index] = np.delete(self.remaining_indices, index)
                return {row_index: reason}
        return {}

    def find_adjacent_sums(self) -> dict[int, str]:
        """Find sums of the rows directly below or above them."""
        indices = np.arange(self.row_count)
        matches: list[SumMatch] = []
        for search_column in self.verifier.search_columns:
            cumulative, reported = self.cumulative_sums[:, search_column], self.values[:, search_column]
            stops = self._find_nearest_indices(search_column, cumulative[1:] + reported)
            starts = self._find_nearest_indices(search_column, cumulative[:-1] - reported)
            matches += self._iter_range_matches(
                search_column, indices, indices + 1, stops, TOTAL_OF_ROWS_BELOW, self.row_count**2
            )
            matches += self._iter_range_matches(
                search_column, indices, starts, indices, AGGREGATE_OF_ROWS_ABOVE, self.row_count**2
            )
        return self._get_reasons_by_row(matches) | self._find_singleton_subtotals(matches)

    def find_distant_sums(self) -> dict[int, str]:
        """Find sums of any contiguous range of rows, as when all regions are listed above all of their districts."""
        if self.row_count > MAX_SMALL_TABLE_ROW_COUNT and not self.verifier.has_verified_sum:
            return {}
        search_column = self.verifier.search_columns[0]
        matches: list[SumMatch] = []
        candidates = np.argsort(-np.abs(self.values[:, search_column]), kind="stable")[:MAX_DISTANT_CANDIDATE_COUNT]
        chunk_size = max(1, MAX_RANGE_COUNT // self.row_count)
        for chunk in np.split(candidates, range(chunk_size, len(candidates), chunk_size)):
            row_indices, starts = np.repeat(chunk, self.row_count), np.tile(np.arange(self.row_count), len(chunk))
            stops = self._find_nearest_indices(
                search_column, self.cumulative_sums[starts, search_column] + self.values[row_indices, search_column]
            )
            is_outside = (row_indices < starts) | (row_indices >= stops)
            matches += self._iter_range_matches(
                search_column,
                row_indices[is_outside],
                starts[is_outside],
                stops[is_outside],
                SUBTOTAL_OF_OTHER_ROWS,
                self.row_count**3 / 2,
            )
        return self._get_reasons_by_row(matches)

    def find_group_sums(self, keys: Sequence[Indices]) -> dict[int, str]:
        """Find sums of all other rows, or of the other rows with the same code in one of `keys`."""
        groupings = [np.zeros(self.row_count, dtype=np.int64), *(key[self.remaining_indices] for key in keys)]
        for key in groupings:
            group_sizes = np.bincount(key)
            if group_sizes.max(initial=0) < 3:
                continue
            if len(group_sizes) == 1:
                other_sums = self.cumulative_sums[-1] - self.values
            else:
                other_sums = np.column_stack([np.bincount(key, column) for column in self.values.T])[key] - self.values
            trial_count = self.row_count * len(groupings)
            row_indices = np.flatnonzero(
                self.verifier.screen_candidates(self.remaining_indices, other_sums, group_sizes[key] - 1.0, trial_count)
            )
            if not len(row_indices):
                continue
            sort_order, group_stops = np.argsort(key, kind="stable"), np.cumsum(group_sizes)
            group_starts = group_stops - group_sizes
            groups = ((index, sort_order[group_starts[key[index]] : group_stops[key[index]]]) for index in row_indices)
            matches = [
                (int(row_index), group[group != row_index], SUBTOTAL_OF_OTHER_ROWS) for row_index, group in groups
            ]
            matches = [match for match in matches if self._verify_match(match, trial_count)]
            if verified_rows := self._get_reasons_by_row(matches):
                return verified_rows
        return {}

    @cached_property
    def _sorted_cumulative_sums(self) -> dict[int, tuple[Indices, Array]]:
        orders = {
            column: np.argsort(self.cumulative_sums[:, column], kind="stable")
            for column in self.verifier.search_columns
        }
        return {column: (order, self.cumulative_sums[order, column]) for column, order in orders.items()}

    def _find_nearest_indices(self, search_column: int, targets: Array) -> Indices:
        """Return the index at which the cumulative sum of `search_column` is closest to each of `targets`."""
        order, sorted_sums = self._sorted_cumulative_sums[search_column]
        upper_indices = np.searchsorted(sorted_sums, targets).clip(1, self.row_count)
        is_upper_nearer = sorted_sums[upper_indices] - targets < targets - sorted_sums[upper_indices - 1]
        return order[np.where(is_upper_nearer, upper_indices, upper_indices - 1)]

    def _iter_range_matches(
        self, search_column: int, row_indices: Indices, starts: Indices, stops: Indices, reason: str, trial_count: float
    ) -> Iterator[SumMatch]:
        group_sizes = np.maximum(stops - starts, 0).astype(np.float64)
        sums = self.cumulative_sums[stops, search_column] - self.cumulative_sums[starts, search_column]
        match_mask = self.verifier.match_sums(
            self.values[row_indices, search_column], sums, group_sizes, np.array(search_column)
        )
        candidates = np.flatnonzero(match_mask & (group_sizes >= 2))
        if len(candidates):
            sums = self.cumulative_sums[stops[candidates]] - self.cumulative_sums[starts[candidates]]
            table_indices = self.remaining_indices[row_indices[candidates]]
            is_candidate = self.verifier.screen_candidates(table_indices, sums, group_sizes[candidates], trial_count)
            candidates = candidates[is_candidate]
        matches = ((row_indices[index], np.arange(starts[index], stops[index]), reason) for index in candidates)
        return (match for match in matches if self._verify_match(match, trial_count))

    def _verify_match(self, match: SumMatch, trial_count: float) -> bool:
        return self.verifier.verify_sum(self.remaining_indices[match[0]], self.remaining_indices[match[1]], trial_count)

    def _get_reasons_by_row(self, matches: Sequence[SumMatch]) -> dict[int, str]:
        return {int(self.remaining_indices[row_index]): reason for row_index, _, reason in matches}

    def _find_singleton_subtotals(self, matches: Sequence[SumMatch]) -> dict[int, str]:
        """Find subtotals of single-row groups: consecutive duplicate rows between the groups of `matches`."""
        if len({row_index for row_index, _, _ in matches}) < 2 or len({reason for _, _, reason in matches}) > 1:
            return {}
        is_unassigned = np.count_nonzero(self.values, axis=1) > 0
        for row_index, member_indices, _ in matches:
            is_unassigned[row_index] = is_unassigned[member_indices] = False
        duplicate_indices = np.flatnonzero(
            is_unassigned[:-1] & is_unassigned[1:] & (self.values[:-1] == self.values[1:]).all(axis=1)
        )
        reason = matches[0][2]
        return dict.fromkeys(
            self.remaining_indices[
                duplicate_indices if reason == TOTAL_OF_ROWS_BELOW else duplicate_indices + 1
            ].tolist(),
            reason,
        )
