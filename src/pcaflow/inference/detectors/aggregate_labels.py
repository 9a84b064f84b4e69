"""Detect rows whose label names a statistic and whose values match that statistic of the adjacent rows.

A label alone is insufficient: Max can be a name, and Average a rating. Each row is verified separately.
"""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices, divide_or_zero
from pcaflow.table.parsing import match_regex

RELATIVE_TOLERANCE = 0.01  # reported values are rounded
EXACT_TOLERANCE = 2e-4  # for a total among rates, which matches in few columns
MEAN_TOLERANCE = 0.1  # in mean absolute deviations, because any data row is within a few
MAX_BLOCK_ROW_COUNT = 12  # consecutive rows of statistics
MIN_MATCHING_FRACTION = 0.8  # of blocks, for any interior block to be accepted
MIN_MEAN_LOG_ODDS = 14.0  # against a chance match, for a mean with no recognized label

AGGREGATE_OF_ROWS_ABOVE, TOTAL_OF_ROWS_BELOW = "a summary of the rows above", "a total of the rows below"
NONE, OTHER, MEAN, TOTAL = range(4)
_TOTAL_WORDS = r"((grand|sub)[- ]?)?totals?|sum"
_MEAN_WORDS = r"mean|average|avg"
_PATTERNS = {
    OTHER: r"(?i)^\W*(s\.?[de]|sem|st(an)?d\w*|variance|cv|median|min(imum)?|max(imum)?|range|count|n)\b",
    MEAN: rf"(?i)^\W*({_MEAN_WORDS})\b|\b({_MEAN_WORDS})\W*$",
    TOTAL: rf"(?i)^\W*({_TOTAL_WORDS})\b|\b({_TOTAL_WORDS})\W*$|^((?-i:[Aa]ll)|overall)$",
}


def has_aggregate_label(label_columns: Sequence[pa.Array]) -> bool:
    """Return whether any string in `label_columns` names a mean or a total."""
    text_columns = [
        column.cast(pa.large_string()) for column in label_columns if column.type in (pa.string(), pa.large_string())
    ]
    pattern = f"{_PATTERNS[MEAN]}|{_PATTERNS[TOTAL]}"
    return bool(text_columns) and bool(match_regex(pa.concat_arrays(text_columns), pattern).any())


def classify_row_labels(label_columns: Iterable[pa.Array], row_count: int) -> Indices:
    """Return the statistic that each row's labels name: NONE, OTHER, MEAN or TOTAL. Later ones take precedence."""
    label_types = np.full(row_count, NONE)
    for column in label_columns:
        for label_type, pattern in _PATTERNS.items():
            label_types = np.maximum(label_types, np.where(match_regex(column, pattern), label_type, NONE))
    return label_types


def find_trailing_statistics(values: Array) -> dict[int, str]:
    """Return the last rows if one is provably the mean of all rows above them, and each other is a statistic too."""
    row_count = len(values)
    first_split = max(5, row_count - MAX_BLOCK_ROW_COUNT)
    if row_count <= first_split:
        return {}
    head, tail = values[:first_split], values[first_split:]
    sums, value_counts = np.nansum(head, axis=0), np.isfinite(head).sum(axis=0, dtype=np.float64)
    tolerances = _compute_rounding_errors(tail)
    first_index = row_count
    for offset, row in enumerate(tail):
        is_match = np.abs(tail[offset:] - divide_or_zero(sums, value_counts)) <= tolerances[offset:]
        for match_offset in np.flatnonzero(is_match.mean(axis=1) >= 0.8):
            split_index, columns = first_split + offset, is_match[match_offset]
            members = values[:split_index]
            # Correlated columns match together, so only their independent variation is evidence.
            centered = np.nan_to_num(members[:, columns] - np.nanmean(members[:, columns], axis=0))
            scaled = centered / tolerances[offset + match_offset, columns].clip(min=np.finfo(np.float64).tiny ** 0.25)
            spreads = np.linalg.svd(scaled, compute_uv=False) / np.sqrt(split_index)
            is_proven = np.log(spreads[spreads > 2]).sum() >= MIN_MEAN_LOG_ODDS
            if is_proven and all(_match_any_statistic(reported, members) for reported in tail[offset:]):
                first_index = min(first_index, split_index)
        sums, value_counts = sums + np.nan_to_num(row), value_counts + np.isfinite(row)
    return dict.fromkeys(range(first_index, row_count), AGGREGATE_OF_ROWS_ABOVE)


def _compute_rounding_errors(values: Array) -> Array:
    """Return half the place value of the last nonzero decimal of each of `values`, or 0.5 for an integer."""
    errors = np.zeros_like(values)
    for decimal_places in range(9, -1, -1):
        errors[values == values.round(decimal_places)] = 0.5 * 10.0**-decimal_places
    return errors + 1e-12 * np.abs(values)


def _match_any_statistic(reported: Array, members: Array, is_sample: bool = False) -> bool:
    """Return whether most values of `reported` are one descriptive statistic of the columns of `members`.

    If `is_sample`, `members` are only some of the rows, which bound the extremes and approximate the rest.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a column may be empty
        counts, means = np.isfinite(members).sum(axis=0), np.nanmean(members, axis=0)
        minima, *quartiles, maxima = np.nanpercentile(members, [0, 25, 50, 75, 100], axis=0)
        deviations = [np.nanstd(members, axis=0, ddof=ddof) for ddof in (0, 1)]
    if is_sample:
        minima, maxima, counts = np.fmin(minima, reported), np.fmax(maxima, reported), np.fmax(counts, reported)
    statistics = [counts, means, means * counts, minima, *quartiles, maxima, maxima - minima]
    for deviation in deviations:
        statistics += [deviation, deviation**2, deviation / np.sqrt(counts), deviation / means, 100 * deviation / means]
    tolerances = _compute_rounding_errors(reported) + (0.1 if is_sample else 1e-3) * np.abs(reported)
    match_counts = (np.abs(reported - np.array(statistics)) <= tolerances).sum(axis=1)
    return bool(match_counts.max() > 0.6 * np.isfinite(reported).sum())


def find_labelled_aggregates(values: Array, value_counts: Array, label_types: Indices) -> dict[int, str]:
    """Return the reason for each labelled aggregate row, keyed by row index.

    `values` and `value_counts` have shape (row_count, column_count); the latter is the number of source values that
    each element sums. `label_types` is the result of `classify_row_labels`.
    """
    if label_types.max(initial=NONE) < MEAN:
        return {}
    edges = np.flatnonzero(np.diff(label_types != NONE, prepend=False, append=False)).tolist()
    spans = [span for span in zip(edges[::2], edges[1::2], strict=True) if label_types[slice(*span)].max() >= MEAN]
    matcher, row_count = _AggregateMatcher(values, value_counts, label_types, spans), len(label_types)
    starts, stops = zip(*spans, strict=True)
    boundary_rows: dict[int, str] = {}
    interior_rows: dict[int, str] = {}
    match_count = mismatch_count = 0
    blocks = zip(starts, stops, [0, *stops[:-1]], [*starts[1:], row_count], strict=True)
    for start, stop, previous_stop, next_start in blocks:
        is_boundary = start == 0 or stop == row_count
        if is_boundary or mismatch_count <= max(20, match_count):
            matched_rows = matcher.match_preceding_rows(previous_stop, start, stop)
            if not matched_rows:
                matched_rows = matcher.match_following_rows(start, stop, next_start)
            (boundary_rows if is_boundary else interior_rows).update(matched_rows)
            if matched_rows:
                match_count += 1
            else:
                mismatch_count += 1
    if match_count >= MIN_MATCHING_FRACTION * (match_count + mismatch_count):
        return boundary_rows | interior_rows
    is_rating = mismatch_count >= 3 and TOTAL not in label_types[list(boundary_rows)]
    return {} if is_rating else boundary_rows


class _AggregateMatcher:
    """Verifies the rows of `spans`, the ranges of labelled rows, against the data rows outside them."""

    def __init__(
        self, values: Array, value_counts: Array, label_types: Indices, spans: Sequence[tuple[int, int]]
    ) -> None:
        self.values, self.value_counts, self.label_types = values, value_counts, label_types
        self.is_data_row = np.ones(len(values), dtype=bool)
        for start, stop in spans:
            self.is_data_row[start:stop] = False
        # Shape (row_count, 3, column_count): the sum, value count and row count.
        self.row_sums = np.stack([np.nan_to_num(values), value_counts, np.ones_like(values)], axis=1)
        data_row_sums = np.where(self.is_data_row[:, None, None], self.row_sums, 0)
        self.cumulative_sums = np.concatenate([np.zeros_like(data_row_sums[:1]), data_row_sums.cumsum(axis=0)])
        is_single_value = value_counts == 1
        single_counts = is_single_value.sum(axis=0, dtype=np.float64)
        means = divide_or_zero(np.where(is_single_value, values, 0).sum(axis=0), single_counts)
        self.mean_deviations = divide_or_zero(
            np.where(is_single_value, np.abs(values - means), 0).sum(axis=0), single_counts
        )

    def match_preceding_rows(self, previous_stop: int, start: int, stop: int) -> dict[int, str]:
        """Return the rows in [start, stop) that aggregate the rows from `previous_stop`, or all preceding rows."""
        splits = range(stop - 1, max(start, stop - MAX_BLOCK_ROW_COUNT) - 1, -1)
        partitions = [(slice(split, stop), slice(start, split)) for split in splits]
        groups = [slice(previous_stop, start), slice(0, start)]
        return dict.fromkeys(self._match_rows(partitions, groups), AGGREGATE_OF_ROWS_ABOVE)

    def match_following_rows(self, start: int, stop: int, next_start: int) -> dict[int, str]:
        """Return the rows in [start, stop) that aggregate the rows up to `next_start`, or all following rows."""
        splits = range(start + 1, min(stop, start + MAX_BLOCK_ROW_COUNT) + 1)
        partitions = [(slice(start, split), slice(split, stop)) for split in splits]
        groups = [slice(stop, next_start), slice(stop, len(self.values))]
        return dict.fromkeys(self._match_rows(partitions, groups), TOTAL_OF_ROWS_BELOW)

    def _match_rows(self, partitions: list[tuple[slice, slice]], groups: list[slice]) -> list[int]:
        """Return the indices of the verified rows in the best of `partitions`, which split a block in two.

        The first part has the candidate rows. The second has data rows, which belong to each of `groups`.
        """
        best_match, max_error = None, 1.0
        for candidates, extra_members in partitions:
            extra_sums = self.row_sums[extra_members].sum(axis=0)
            group_sums = [self.cumulative_sums[group.stop] - self.cumulative_sums[group.start] for group in groups]
            errors = {
                index: min(self._compute_error(index, sums + extra_sums) for sums in group_sums)
                for index in range(candidates.start, candidates.stop)
            }
            # A larger set of candidates must reduce the error substantially.
            if (error := min(errors.values())) < max_error:
                best_match, max_error = (errors, extra_members), error / 4
        if best_match is None:
            return []
        errors, extra_members = best_match
        return [
            index
            for index, error in errors.items()
            if error < 1 or any(self._is_statistic(index, group, extra_members) for group in groups)
        ]

    def _is_statistic(self, row_index: int, group: slice, extra_members: slice) -> bool:
        indices = np.r_[group.start + np.flatnonzero(self.is_data_row[group]), extra_members]
        is_collapsed = (self.value_counts[indices] > 1).any(axis=1)
        members = self.values[indices[~is_collapsed]]
        return len(members) >= 2 and _match_any_statistic(self.values[row_index], members, bool(is_collapsed.any()))

    def _compute_error(self, row_index: int, group_sums: Array) -> float:
        """Return the error, in tolerances, of the total or mean in row `row_index` against `group_sums`."""
        sums, value_counts, row_counts = group_sums
        reported, label_type = self.values[row_index], self.label_types[row_index]
        if label_type < MEAN or row_counts[0] < 2:
            return np.inf
        tolerances = RELATIVE_TOLERANCE * np.abs(reported)
        if label_type == MEAN:
            errors = np.abs(reported - divide_or_zero(sums, value_counts))
            tolerances = np.minimum(tolerances, MEAN_TOLERANCE * self.mean_deviations)
        else:
            errors = np.abs(reported - sums)
        scaled_errors = np.sort(errors[tolerances > 0] / tolerances[tolerances > 0])
        if not len(scaled_errors):
            return np.inf
        # Half of the columns must match, and at least two, because a row of totals may average the others.
        error = scaled_errors[max((len(scaled_errors) - 1) // 2, min(1, len(scaled_errors) - 1))]
        if label_type == TOTAL:
            # Among rates, one sum suffices if it is exact and too large to match by chance.
            is_large = (np.abs(reported) >= 100) & (value_counts >= 3)
            error = min(error, (errors / (EXACT_TOLERANCE * np.abs(reported)))[is_large].min(initial=np.inf))
        return float(error)
