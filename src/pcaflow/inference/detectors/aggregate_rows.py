"""Detect totals, subtotals and other aggregate rows, which are dropped if their values verify arithmetically.

`summary_rows: keep` retains all of them, and `summary_rows: verified` those that would raise a question.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.inference.column_ranges import ColumnRanges
from pcaflow.inference.column_subsets import HEAD_ROW_COUNT, ColumnSubset, concat_subsets
from pcaflow.inference.detectors.aggregate_labels import (
    MAX_BLOCK_ROW_COUNT,
    TOTAL,
    classify_row_labels,
    find_labelled_aggregates,
    find_trailing_statistics,
)
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.detectors.sum_rows import SumRows, find_sum_rows
from pcaflow.inference.detectors.suspect_rows import detect_suspect_rows
from pcaflow.inference.profile import ColumnProfile
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.numerics.arrays import Array, Indices, Mask, divide_or_zero
from pcaflow.questions import Question
from pcaflow.table.columns import (
    DTYPE_FLOAT,
    ROLE_ANALYZED,
    ROLE_ANALYZED_CATEGORY,
    ROLE_LABEL,
    ROLE_SUPPLEMENTARY,
    ROLE_SUPPLEMENTARY_CATEGORY,
    ROLE_WEIGHT,
)

# The first rows of this many files are always searched. Other data is reread only if the scan found a hint.
ALWAYS_SEARCHED_FILE_COUNT = 3
MAX_COLUMN_COUNT, MIN_COLUMN_COUNT, MAX_LABEL_COUNT = 24, 6, 8
# In a larger file, only the first and last batches are searched, and the others are summed into one row.
MAX_ELEMENT_COUNT = 6_000_000
MAX_NESTING_DEPTH = 6  # each level of totals adds the column's maximum to its sum once more
MAX_GROUP_CODE = 100

RowMatch = tuple[int, str, str]  # an aggregate's row number, reason and display name


@dataclass
class AggregateRows:
    # Shard ID → reason → row numbers within the shard.
    rows_by_shard: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)  # about the rows that could not be verified


def find_aggregate_rows(context: DetectorContext) -> AggregateRows:
    """Return the verified aggregate rows of all files, with a note for the user."""
    aggregates = AggregateRows()
    row_names: list[str] = []
    numeric_names = context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT)
    if context.settings.summary_rows == "keep" or not numeric_names:
        return aggregates
    label_names = _select_grouping_columns(context)
    with np.errstate(all="ignore"):
        for file_index, file_shards in enumerate(context.shards.file_groups):
            has_hint = bool(row_names) or _has_aggregate_hint(file_shards)
            if has_hint or file_index < ALWAYS_SEARCHED_FILE_COUNT:
                subset, sum_rows, matches = _search_selection(
                    context, file_shards, numeric_names, label_names, has_hint
                )
                if not aggregates.questions:
                    aggregates.questions = _build_questions(context, file_shards, subset, sum_rows)
                for row_number, reason, row_name in matches:
                    shard = next(shard for shard in reversed(file_shards) if shard.row_offset < row_number)
                    rows_by_reason = aggregates.rows_by_shard.setdefault(shard.shard_id, {})
                    rows_by_reason.setdefault(reason, []).append(row_number - shard.row_offset)
                    row_names.append(row_name)
    if row_names:
        aggregates.notes.append(
            f"Dropped {format_count(len(row_names), 'row')} whose values aggregate "
            f"other rows: {format_list(row_names, 6)}."
            " `summary_rows: keep` retains such rows."
        )
    return aggregates


def may_contain_sum_rows(head: Array, profile: ColumnProfile) -> bool:
    """Return whether an all-numeric table, whose first rows are `head`, may contain sums of other rows."""
    with np.errstate(all="ignore"):
        if profile.row_count > len(head) and _are_sums_multiples_of_extremes(profile.ranges, profile.row_count):
            return True
        keys = [head[:, index].astype(np.int64) for index in _find_group_code_columns(profile)]
        values = head[:, _sample_columns(profile.ranges, np.arange(head.shape[1]), MAX_COLUMN_COUNT)].astype(np.float64)
        return len(head) >= 3 and bool(find_sum_rows(values, keys, np.zeros(len(head), dtype=bool), {}).reasons)


def _find_group_code_columns(profile: ColumnProfile) -> Indices:
    """Return the indices, among the first three columns, of small integers that may be group codes."""
    is_small_integer = (
        ~profile.has_fraction & (profile.ranges.minimum >= 0) & (profile.ranges.maximum <= MAX_GROUP_CODE)
    )
    return np.flatnonzero(is_small_integer[:3])


def _select_grouping_columns(context: DetectorContext) -> list[str]:
    """Return the columns that may name an aggregate row or its group."""
    label_names = [
        column.name
        for column in context.columns
        if column.role in (ROLE_LABEL, ROLE_SUPPLEMENTARY_CATEGORY, ROLE_ANALYZED_CATEGORY)
        and column.dtype != DTYPE_FLOAT
    ]
    code_names = [context.profile.column_names[index] for index in _find_group_code_columns(context.profile)]
    return list(dict.fromkeys([*label_names, *code_names]))[:MAX_LABEL_COUNT]


def _has_aggregate_hint(file_shards: Sequence[ScannedShard]) -> bool:
    if any(shard.statistics.has_aggregate_label for shard in file_shards):
        return True
    shard_ranges = [shard.statistics.profile.ranges for shard in file_shards]
    ranges = shard_ranges[0] if len(file_shards) == 1 else ColumnRanges.from_ranges(shard_ranges)
    return _are_sums_multiples_of_extremes(ranges, sum(shard.statistics.profile.row_count for shard in file_shards))


def _are_sums_multiples_of_extremes(ranges: ColumnRanges, row_count: int) -> bool:
    """Return whether enough column sums are small multiples of the extreme value, as with a grand total row."""
    extremes = np.where(ranges.sums > 0, ranges.maximum, ranges.minimum)
    # Small extremes divide the sum by chance.
    multiples = divide_or_zero(ranges.sums, np.where(np.isin(np.abs(extremes), (1, 2, 3)), 0, extremes))
    tolerance = 0.1 if row_count > HEAD_ROW_COUNT else 0.001
    is_multiple = (
        (np.abs(multiples - np.rint(multiples)) < tolerance) & (multiples > 1.5) & (multiples < MAX_NESTING_DEPTH + 1.5)
    )
    return bool(np.count_nonzero(is_multiple) >= max(2, np.count_nonzero(ranges.sums) / 4))


def _search_selection(
    context: DetectorContext,
    file_shards: Sequence[ScannedShard],
    numeric_names: list[str],
    label_names: list[str],
    has_hint: bool,
) -> tuple[ColumnSubset, SumRows, list[RowMatch]]:
    """Search the selected rows of one file, and then all: a selection may retain a total without all of its members."""
    row_count = sum(shard.statistics.profile.row_count for shard in file_shards)
    subset, sum_rows = _search_file(context, file_shards, numeric_names, label_names, has_hint, row_count)
    matches = {match[0]: match for match in _iter_matches(subset, sum_rows.reasons)}
    rules = context.cleaning.drop_rows
    selection_rules = [rule for rule in rules if rule.is_inverted or rule.has_range]
    reasons = sorted({rule.reason for rule in selection_rules})
    counts = (shard.statistics.dropped_row_counts.get(reason, 0) for shard in file_shards for reason in reasons)
    if unselected_count := sum(counts):
        cleaning = replace(context.cleaning, drop_rows=[rule for rule in rules if rule not in selection_rules])
        context = replace(context, subset_reader=replace(context.subset_reader, cleaning=cleaning))
        row_count += unselected_count
        all_rows, all_sums = _search_file(context, file_shards, numeric_names, label_names, has_hint, row_count)
        all_matches = list(_iter_matches(all_rows, all_sums.reasons))
        is_selected = ~_match_dropped_rows(file_shards, [match[0] for match in all_matches], reasons)
        matches |= {match[0]: match for match in compress(all_matches, is_selected)}
        indices = np.flatnonzero(np.isin(subset.row_numbers, list(matches))).tolist()
        sum_rows = sum_rows._replace(reasons={index: matches[subset.row_numbers[index]][1] for index in indices})
    return subset, sum_rows, sorted(matches.values())


def _match_dropped_rows(file_shards: Sequence[ScannedShard], row_numbers: list[int], reasons: list[str]) -> Mask:
    """Return the mask of the `row_numbers` of one file that were dropped for one of `reasons`."""
    is_dropped = np.zeros(len(row_numbers), dtype=bool)
    for shard in file_shards if row_numbers else []:
        dropped_rows = shard.scan_result.load_dropped_rows()
        dropped_numbers = dropped_rows["row"].filter(pc.is_in(dropped_rows["reason"], pa.array(reasons))).to_numpy()
        is_dropped |= np.isin(row_numbers, dropped_numbers + shard.row_offset)
    return is_dropped


def _search_file(
    context: DetectorContext,
    file_shards: Sequence[ScannedShard],
    numeric_names: list[str],
    label_names: list[str],
    has_hint: bool,
    row_count: int,
) -> tuple[ColumnSubset, SumRows]:
    """Return those of the `row_count` rows of one file that were searched, and the aggregates among them."""
    shard_metadata = [shard.metadata for shard in file_shards]
    numeric_indices = np.array([context.column_indices[name] for name in numeric_names])

    def select_names(column_count: int) -> list[str]:
        indices = _sample_columns(context.profile.ranges, numeric_indices, column_count)
        return [context.profile.column_names[index] for index in indices]

    if not has_hint or row_count <= HEAD_ROW_COUNT:
        subset = context.subset_reader.read_head(shard_metadata, select_names(MAX_COLUMN_COUNT), label_names)
        sum_rows = _search_subset(subset, np.isfinite(subset.values).astype(np.float64), row_count <= HEAD_ROW_COUNT)
        if row_count <= HEAD_ROW_COUNT or not sum_rows.reasons:
            return subset, sum_rows
    selected_names = select_names(int(np.clip(MAX_ELEMENT_COUNT // row_count, MIN_COLUMN_COUNT, MAX_COLUMN_COUNT)))
    subsets = context.subset_reader.iter_subsets(shard_metadata, selected_names, label_names)
    subset, value_counts = _collect_subsets(subsets, row_count * len(selected_names) > MAX_ELEMENT_COUNT)
    is_complete = bool(subset.row_numbers.all())
    sum_rows = _search_subset(subset, value_counts, is_complete)
    if not is_complete and len(sum_rows.reasons) > 2 * MAX_BLOCK_ROW_COUNT:
        raise PcaflowError(
            f"{file_shards[0].file_name} has subtotals, as in row {subset.row_numbers[min(sum_rows.reasons)]},"
            " but too many rows to verify all of them. Remove them with `drop_rows`, or set `summary_rows: keep`."
        )
    return subset, sum_rows


def _build_questions(
    context: DetectorContext, file_shards: Sequence[ScannedShard], subset: ColumnSubset, sum_rows: SumRows
) -> list[Question]:
    """Ask only about a short file, all of whose rows are in `subset`, and only if a label can identify the rows."""
    row_count = sum(shard.statistics.profile.row_count for shard in file_shards)
    variables = set(context.get_column_names(ROLE_ANALYZED))
    labels = {name: column for name, column in subset.labels.items() if name not in variables}
    if context.settings.summary_rows != "auto" or row_count > HEAD_ROW_COUNT or not labels:
        return []
    return detect_suspect_rows(
        replace(subset, labels=labels), list(sum_rows.reasons), sum_rows.coincidence_indices, file_shards[0].file_name
    )


def _iter_matches(subset: ColumnSubset, reasons: dict[int, str]) -> Iterator[RowMatch]:
    for index, reason in sorted(reasons.items()):
        if row_number := int(subset.row_numbers[index]):
            texts = (column[index].as_py() or "" for column in subset.labels.values())
            row_names = (repr(text[:60]) for text in texts if any(map(str.isalpha, text)))
            yield row_number, reason, next(row_names, f"row {row_number}")


def _sample_columns(ranges: ColumnRanges, indices: Indices, sample_size: int) -> Indices:
    """Return evenly spaced `indices`, and those whose maximum is the largest part of the sum, as among rates."""
    if len(indices) <= sample_size:
        return indices
    is_varied = ranges.maximum[indices] > 10  # in sparse counts, a single value is much of the sum
    is_eligible = is_varied & (ranges.minimum[indices] > 0)
    maximum_shares = np.where(is_eligible, ranges.maximum[indices] / ranges.sums[indices], 0)
    additive_count = min(sample_size // 4, int(is_eligible.sum()))
    additive_offsets = np.argsort(-maximum_shares, kind="stable")[:additive_count]
    spaced_offsets = np.linspace(0, len(indices) - 1, sample_size - additive_count).round().astype(np.int64)
    return indices[np.union1d(additive_offsets, spaced_offsets)]


def _collect_subsets(subsets: Iterator[ColumnSubset], is_long: bool) -> tuple[ColumnSubset, Array]:
    """Concatenate `subsets`, and return the result with the number of source values that each element sums.

    If `is_long`, the batches between the first and the last two are summed into one row with row number 0.
    """
    first_batch = next(subsets)
    last_batches: deque[ColumnSubset] = deque()
    sums, value_counts = np.zeros((2, 1, first_batch.values.shape[1]))
    for batch in subsets:
        last_batches.append(batch)
        if is_long and len(last_batches) > 2:
            values = last_batches.popleft().values
            sums, value_counts = sums + np.nansum(values, axis=0), value_counts + np.isfinite(values).sum(axis=0)
    collapsed_row = ColumnSubset(
        np.zeros(1, dtype=np.int64), sums, dict.fromkeys(first_batch.labels, pa.nulls(1, pa.string()))
    )
    subset = concat_subsets(
        [first_batch, collapsed_row, *last_batches] if value_counts.any() else [first_batch, *last_batches]
    )
    element_counts = np.isfinite(subset.values).astype(np.float64)
    element_counts[subset.row_numbers == 0] = value_counts
    return subset, element_counts


def _search_subset(subset: ColumnSubset, value_counts: Array, is_complete: bool) -> SumRows:
    if len(subset.row_numbers) < 3:
        return SumRows({}, [])
    label_types = classify_row_labels(subset.labels.values(), len(subset.row_numbers))
    keys = [_encode_levels(column) for column in subset.labels.values()]
    labelled_aggregates = find_labelled_aggregates(subset.values, value_counts, label_types)
    if is_complete and subset.labels:
        labelled_aggregates |= find_trailing_statistics(subset.values)
    return find_sum_rows(
        subset.values, [*keys, *_iter_leave_one_out_keys(keys)], label_types == TOTAL, labelled_aggregates
    )


def _encode_levels(column: pa.Array) -> Indices:
    return pc.dictionary_encode(column.fill_null("")).indices.to_numpy().astype(np.int64)


def _iter_leave_one_out_keys(keys: list[Indices]) -> Iterator[Indices]:
    """Yield the combinations of the repeating `keys` that omit one key each.

    In a table by country, year and sex, a total over the sexes shares the other two keys with its members.
    """
    repeating_keys = [key for key in keys if 0 < key.max() < len(key) / 2]
    for omitted_index in range(len(repeating_keys)) if len(repeating_keys) >= 3 else ():
        combined_key = np.zeros(len(keys[0]), dtype=np.int64)
        for key in repeating_keys[:omitted_index] + repeating_keys[omitted_index + 1 :]:
            combined_key = np.unique(combined_key * (key.max() + 1) + key, return_inverse=True)[1]
        yield combined_key
