"""The fit's single pass over a shard: profile the columns, record dropped rows and compute the others' moments.

The analysed columns are known only after all shards are scanned. A scan therefore computes the moments of every column
that is numeric in its first batch, and `InferenceResult` rescans in the rare case that they are unusable.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.inference.column_ranges import BatchRanges
from pcaflow.inference.detectors.aggregate_labels import has_aggregate_label
from pcaflow.inference.profile import ColumnProfile
from pcaflow.inference.roles import detect_numeric_columns
from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.numerics.moments import Moments, compute_row_block_moments, merge_all_moments
from pcaflow.numerics.scaling import MAX_GRAM_SIZE, check_gram_size, is_wide
from pcaflow.settings.steps import ScanSettings
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.parsing import ParsedValues, ValueType, ValueTypes, is_number_type, select_rows
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.row_filter import (
    RowFilter,
    compute_censoring_direction,
    compute_missing_mask,
    get_parse_options,
    list_required_columns,
    parse_batch_columns,
    parse_categories,
)
from pcaflow.table.shard_reader import RawBatch, ShardReader

DROPPED_ROWS_SCHEMA = pa.schema([("row", pa.int64()), ("reason", pa.string())])
# Up to this width, a short partition still computes cross products, because the full table is probably tall.
MAX_NARROW_COLUMN_COUNT = 1000
# Moments are computed in chunks that fit in the CPU cache, but with enough rows to amortize a merge.
CHUNK_ELEMENT_COUNT, MIN_CHUNK_ROW_COUNT = 2**17, 4096


@dataclass
class ScanStatistics:
    """The results of scanning a shard, apart from its moments and dropped rows."""

    column_names: Annotated[list[str], Field(alias="names")]  # all columns of the shard
    read_metadata: Annotated[ReadMetadata, Field(alias="reading")]
    profile: ColumnProfile
    # The Arrow type of each integer or decimal column.
    exact_dtypes: Annotated[dict[str, str], Field(alias="exact")]
    aggregate_rows: Annotated[dict[str, list[int]], Field(alias="summaries")]  # dropped row numbers, by reason
    # Whether a label in the first or last batches contains a word such as "total" or "mean".
    has_aggregate_label: Annotated[bool, Field(alias="names_summaries")] = False
    variables: list[str] = field(default_factory=list)
    has_cross_products: Annotated[bool, Field(alias="cross")] = False
    retained_row_count: Annotated[int, Field(alias="kept")] = 0
    incomplete_row_count: Annotated[int, Field(alias="incomplete")] = 0  # dropped for a missing value
    dropped_row_counts: Annotated[dict[str, int], Field(alias="dropped")] = field(default_factory=dict)  # by reason
    # By column, over the rows that no rule dropped.
    missing_counts: Annotated[dict[str, int], Field(alias="blanks")] = field(default_factory=dict)
    # These two are by column, over the retained rows.
    retained_missing_counts: Annotated[dict[str, int], Field(alias="gaps")] = field(default_factory=dict)
    censored_counts: Annotated[dict[str, int], Field(alias="censored")] = field(default_factory=dict)
    negative_weight: tuple[int, float] | None = None  # the first (row number, weight)


@dataclass(frozen=True)
class ScanResult:
    statistics: ScanStatistics
    # Loaded lazily, so that the results of thousands of shards are never in memory at once.
    load_moments: Callable[[], Moments | None]
    load_dropped_rows: Callable[[], pa.Table]


@dataclass(frozen=True)
class ScanOptions:
    """Decisions made before a scan. The scan infers `variables` and `with_cross_products` if they are None."""

    has_multiple_shards: bool = False
    variables: Sequence[str] | None = None
    with_cross_products: bool | None = None
    aggregate_rows: dict[str, list[int]] = field(default_factory=dict)


def scan_batches(
    reader: ShardReader,
    settings: ScanSettings,
    options: ScanOptions,
    literal_levels: dict[str, list[str]] | None = None,
) -> ScanResult:
    """Scan every scalar column of `reader` that `settings` do not exclude."""
    cleaning = CleaningOptions.from_settings(
        reader.read_metadata.remove_applied_settings(settings), reader.name_index, literal_levels
    )
    skipped_names = cleaning.skipped_columns
    skipped_names |= {name for name in reader.arrow_dtypes if not reader.has_scalar_dtype(name)}
    column_names = [name for name in reader.names if name not in skipped_names]
    if not column_names:
        raise PcaflowError(
            "Expected at least one column to analyse, but all are excluded or have nested or binary data."
        )
    return scan_columns(reader, cleaning, column_names, options, may_select_columns=bool(settings.top))


def scan_columns(
    reader: ShardReader,
    cleaning: CleaningOptions,
    column_names: Sequence[str],
    options: ScanOptions,
    may_select_columns: bool = True,
) -> ScanResult:
    """Scan the columns `column_names` of `reader`.

    Unless `may_select_columns` (a later step may keep fewer columns), a table with both too many rows and too many
    columns is rejected at the first batch.
    """
    scanner = _Scanner(reader, cleaning, column_names, options, may_select_columns)
    moments = merge_all_moments(scanner.iter_moments())
    dropped_rows = scanner.build_dropped_rows()
    return ScanResult(scanner.statistics, lambda: moments, lambda: dropped_rows)


class _Scanner:
    def __init__(
        self,
        reader: ShardReader,
        cleaning: CleaningOptions,
        column_names: Sequence[str],
        options: ScanOptions,
        may_select_columns: bool,
    ) -> None:
        self.reader, self.cleaning, self.options = reader, cleaning, options
        self.may_select_columns = may_select_columns
        float64 = pa.float64()
        typed_names = (
            (name, reader.get_dtype(reader.name_index.require_name(name, "part")))
            for name in column_names
            if name not in reader.matrix_columns
        )
        arrow_dtypes = {name: dtype for name, dtype in typed_names if dtype != float64}
        exact_dtypes = {
            name: str(dtype)
            for name, dtype in arrow_dtypes.items()
            if is_number_type(dtype) and not pa.types.is_floating(dtype)
        }
        self.text_column_names = [name for name, dtype in arrow_dtypes.items() if not is_number_type(dtype)]
        self.statistics = ScanStatistics(
            reader.names,
            reader.read_metadata,
            ColumnProfile.create_empty(column_names),
            exact_dtypes,
            options.aggregate_rows,
        )
        self.column_indices = {name: index for index, name in enumerate(column_names)}
        self.variable_indices: Indices | None = None
        self.previous_row: Array | None = None  # the last row with a number
        self.dropped_rows = [
            (np.array([row_number]), reason) for row_number, reason in reader.read_metadata.skipped_rows
        ]

    def iter_moments(self) -> Iterator[Moments]:
        last_batches: deque[RawBatch] = deque(maxlen=2)
        for batch_index, batch in enumerate(
            self.reader.iter_batches(list_required_columns(self.cleaning, *self.column_indices))
        ):
            if batch_index:
                last_batches.append(batch)
            else:
                self._detect_aggregate_labels(batch)
            if moments := self._process_batch(batch):
                yield moments
        for batch in last_batches:
            self._detect_aggregate_labels(batch)

    def _detect_aggregate_labels(self, batch: RawBatch) -> None:
        self.statistics.has_aggregate_label |= has_aggregate_label(batch.get_columns(self.text_column_names))

    def _process_batch(self, batch: RawBatch) -> Moments | None:
        cleaning, profile = self.cleaning, self.statistics.profile
        parse_options = get_parse_options(self.reader, cleaning)
        parsed = parse_batch_columns(batch, profile.column_names, cleaning, parse_options)
        categories = parse_categories(batch, cleaning, parse_options)
        self._mark_levels_as_text(parsed, categories)
        row_filter = RowFilter(batch.row_numbers)
        if parsed.value_types is not None:
            row_filter.drop_rows((parsed.value_types == int(ValueType.MISSING)).all(axis=1), "empty row")
        row_filter.drop_by_rules(batch, cleaning, parse_options, self.options.aggregate_rows)
        self.dropped_rows += row_filter.dropped_rows
        if not row_filter.row_mask.any():
            return None
        row_numbers, parsed = batch.row_numbers[row_filter.row_mask], parsed.filter_rows(row_filter.row_mask)
        profile.add_batch(row_numbers, parsed, batch.columns, np.flatnonzero(row_filter.row_mask))
        self._update_label_statistics(batch, parsed)
        categories = {name: levels.filter(row_filter.row_mask) for name, levels in categories.items()}
        moments = self._compute_moments(row_numbers, parsed, categories)
        profile.ranges.add_batch(parsed.values, self._compute_ranges(parsed.values, moments))
        return moments

    def _mark_levels_as_text(self, parsed: ParsedValues, categories: dict[str, pa.Array]) -> None:
        """Retype category levels such as `none`, which parse as NA, so that they are not counted as missing values."""
        if parsed.value_types is None:
            return
        for name in categories.keys() & self.column_indices.keys():
            value_types = parsed.value_types[:, self.column_indices[name]]
            is_level = categories[name].is_valid().to_numpy(zero_copy_only=False)
            value_types[np.isin(value_types, (ValueType.MISSING, ValueType.NA_SYMBOL)) & is_level] = ValueType.TEXT

    def _update_label_statistics(self, batch: RawBatch, parsed: ParsedValues) -> None:
        profile = self.statistics.profile
        numeric_rows = parsed.values
        if parsed.value_types is not None:
            numeric_rows = select_rows(numeric_rows, _detect_rows_with_numbers(parsed.value_types))
        if len(numeric_rows):
            profile.monotonicity.add_rows(numeric_rows, self.previous_row, profile.has_fraction)
            self.previous_row = numeric_rows[-1].copy()
        for name in set(self.text_column_names).intersection(
            [*self.cleaning.labels, *self.reader.read_metadata.label_reasons]
        ):
            if profile.has_fraction[self.column_indices[name]]:
                profile.record_decimal_format(name, batch.columns[name])

    def _compute_ranges(self, values: Array, moments: Moments | None) -> BatchRanges:
        """Return the sum and range of each column of `values`, reusing `moments` if they cover all rows unweighted."""
        if moments is None or moments.row_count < len(values) or self.cleaning.weights is not None:
            return BatchRanges.from_values(values)
        non_variable_mask = np.ones(values.shape[1], dtype=bool)
        non_variable_mask[self.variable_indices] = False
        ranges = np.empty((3, len(non_variable_mask)))
        variable_ranges, other_ranges = (
            BatchRanges.from_moments(moments),
            BatchRanges.from_values(values[:, non_variable_mask]),
        )
        ranges[:, non_variable_mask] = other_ranges.sums, other_ranges.minimum, other_ranges.maximum
        ranges[:, self.variable_indices] = variable_ranges.sums, variable_ranges.minimum, variable_ranges.maximum
        return BatchRanges(*ranges)

    def _select_variables(self) -> Indices:
        """Set the variables and `has_cross_products` in the statistics, and return the variables' column indices."""
        options, statistics = self.options, self.statistics
        if options.variables is None:
            statistics.variables = self._guess_variables()
        else:
            names_by_source_name = {
                self.reader.name_index.require_name(name, "part"): name for name in self.column_indices
            }
            statistics.variables = [
                names_by_source_name[self.reader.name_index.require_name(name, "part")] for name in options.variables
            ]
        row_count, column_count = self.reader.read_metadata.row_count, len(statistics.variables)
        if not self.may_select_columns:
            check_gram_size(min(row_count, column_count))
        is_narrow_partition = options.has_multiple_shards and column_count <= MAX_NARROW_COLUMN_COUNT
        is_tall = not is_wide(row_count, column_count) or is_narrow_partition
        statistics.has_cross_products = (
            (is_tall and column_count <= MAX_GRAM_SIZE)
            if options.with_cross_products is None
            else options.with_cross_products
        )
        return np.array([self.column_indices[name] for name in statistics.variables], dtype=np.int64)

    def _guess_variables(self) -> list[str]:
        cleaning, profile = self.cleaning, self.statistics.profile
        non_variable_names = {
            *cleaning.labels,
            *cleaning.supplementary,
            *cleaning.categories,
            *self.reader.read_metadata.label_reasons,
        }
        numeric_flags = zip(profile.column_names, detect_numeric_columns(profile).tolist(), strict=True)
        numeric_names = set() if cleaning.variables else {name for name, is_numeric in numeric_flags if is_numeric}
        selected_names = cleaning.forced_numeric_columns | (numeric_names - non_variable_names - {cleaning.weights})
        return [name for name in profile.column_names if name in selected_names]

    def _select_variable_values(self, all_parsed: ParsedValues) -> ParsedValues:
        if self.variable_indices is None:
            self.variable_indices = self._select_variables()
        indexer: Indices | slice = self.variable_indices
        # A slice of adjacent columns avoids a copy.
        if len(self.variable_indices) and (np.diff(self.variable_indices) == 1).all():
            indexer = slice(self.variable_indices[0], self.variable_indices[-1] + 1)
        value_types = None if all_parsed.value_types is None else all_parsed.value_types[:, indexer]
        return ParsedValues(
            all_parsed.values[:, indexer], value_types if value_types is not None and value_types.any() else None
        )

    def _compute_moments(
        self, row_numbers: Indices, all_parsed: ParsedValues, categories: dict[str, pa.Array]
    ) -> Moments | None:
        """Drop incomplete rows, update the counts, and return the moments of the retained rows.

        Returns None if there is no variable or retained row, or if a variable has retained a missing value so far.
        """
        cleaning, statistics = self.cleaning, self.statistics
        parsed = self._select_variable_values(all_parsed)
        weights = None if cleaning.weights is None else all_parsed.values[:, self.column_indices[cleaning.weights]]
        if weights is not None and (weights < 0).any() and statistics.negative_weight is None:
            statistics.negative_weight = int(row_numbers[weights < 0][0]), float(weights[weights < 0][0])
        if not (statistics.variables or categories):
            return None
        row_filter = RowFilter(row_numbers)
        row_filter.drop_incomplete_rows(cleaning, statistics.variables, parsed, categories, weights)
        self.dropped_rows += row_filter.dropped_rows
        statistics.incomplete_row_count += row_filter.incomplete_row_count
        statistics.retained_row_count += int(np.count_nonzero(row_filter.row_mask))
        if parsed.value_types is not None or categories:
            names, missing_mask = [*statistics.variables, *categories], compute_missing_mask(parsed, categories)
            _increment_counts(statistics.missing_counts, names, missing_mask)
            _increment_counts(statistics.retained_missing_counts, names, select_rows(missing_mask, row_filter.row_mask))
            if (censoring := compute_censoring_direction(parsed)) is not None:
                _increment_counts(
                    statistics.censored_counts, statistics.variables, select_rows(censoring, row_filter.row_mask)
                )
        if (
            not (statistics.variables and row_filter.row_mask.any())
            or statistics.retained_missing_counts.keys() - categories.keys()
        ):
            return None
        values = select_rows(parsed.values, row_filter.row_mask)
        chunk_size = max(MIN_CHUNK_ROW_COUNT, CHUNK_ELEMENT_COUNT // len(statistics.variables))
        weights = None if weights is None else weights[row_filter.row_mask]
        return merge_all_moments(
            compute_row_block_moments(
                values[start : start + chunk_size],
                None if weights is None else weights[start : start + chunk_size],
                statistics.has_cross_products,
            )
            for start in range(0, len(values), chunk_size)
        )

    def build_dropped_rows(self) -> pa.Table:
        """Count the dropped rows by reason in the statistics, and return them sorted by row number."""
        for row_numbers, reason in self.dropped_rows:
            self.statistics.dropped_row_counts[reason] = self.statistics.dropped_row_counts.get(reason, 0) + len(
                row_numbers
            )
        if not self.dropped_rows:
            return DROPPED_ROWS_SCHEMA.empty_table()
        all_row_numbers = np.concatenate([row_numbers for row_numbers, _ in self.dropped_rows])
        reason_indices = np.repeat(
            np.arange(len(self.dropped_rows)), [len(row_numbers) for row_numbers, _ in self.dropped_rows]
        )
        sort_order = np.argsort(all_row_numbers, kind="stable")
        reasons = pa.array([reason for _, reason in self.dropped_rows]).take(reason_indices[sort_order])
        return pa.table([all_row_numbers[sort_order], reasons], schema=DROPPED_ROWS_SCHEMA)


def _detect_rows_with_numbers(value_types: ValueTypes) -> Mask:
    return value_types.min(axis=1) <= int(ValueType.CODE)


def _increment_counts(counts: dict[str, int], column_names: Sequence[str], mask: NDArray[Any]) -> None:
    increments = np.count_nonzero(mask, axis=0)
    for index in np.flatnonzero(increments).tolist():
        counts[column_names[index]] = counts.get(column_names[index], 0) + int(increments[index])
