"""Filter the rows of a batch, and record why each is dropped. Every pass over a table uses this module."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.parsing import (
    DEFAULT_NA_VALUES,
    ParsedValues,
    ParseOptions,
    ValueType,
    convert_to_text,
    normalize_na_value,
    parse_annotated_columns,
    parse_sentinel_values,
    parse_text,
    select_rows,
)
from pcaflow.table.row_rules import ResolvedRowRule, RuleValueOptions, match_conditions
from pcaflow.table.sentinels import match_sentinels
from pcaflow.table.shard_reader import RawBatch, ShardReader

# In a categorical column, "none" and a dash are ordinary levels.
_CATEGORY_NA_VALUES = tuple(value for value in DEFAULT_NA_VALUES if value not in ("none", "-", "--", "missing"))


@dataclass(frozen=True)
class CleanBatch:
    """The retained rows of a batch, parsed but not preprocessed."""

    row_numbers: Indices
    values: Array  # (row_count, variable_count); NaN if missing, and the limit if censored
    weights: Array | None
    passthrough_columns: dict[str, pa.Array]  # not analyzed, but written to the output
    parse_options: ParseOptions
    censoring_direction: NDArray[np.int8] | None = None  # −1 for <x, 1 for >x; None if nothing is censored
    categories: dict[str, pa.Array] = field(default_factory=dict)  # strings; null if missing
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # of the file, by column and code

    def filter_rows(self, row_mask: Mask) -> CleanBatch:
        if row_mask.all():
            return self
        return replace(
            self,
            row_numbers=self.row_numbers[row_mask],
            values=select_rows(self.values, row_mask),
            weights=None if self.weights is None else self.weights[row_mask],
            passthrough_columns={name: column.filter(row_mask) for name, column in self.passthrough_columns.items()},
            censoring_direction=None
            if self.censoring_direction is None
            else select_rows(self.censoring_direction, row_mask),
            categories={name: column.filter(row_mask) for name, column in self.categories.items()},
        )


def get_parse_options(reader: ShardReader, cleaning: CleaningOptions) -> ParseOptions:
    return ParseOptions(reader.read_metadata.decimal_separator, tuple(cleaning.missing_values))


def parse_batch_columns(
    batch: RawBatch, names: Sequence[str], cleaning: CleaningOptions, parse_options: ParseOptions
) -> ParsedValues:
    """Parse the columns `names`. Per-column sentinels, and flagged values under `flags: missing`, become NaN.

    A boolean column is 0 and 1 if a setting selects it for analysis, and otherwise text.
    """
    if not names:
        return ParsedValues(np.empty((len(batch.row_numbers), 0)), None)
    matrix, arrow_columns = batch.split_columns(names)
    if boolean_indices := [index for index, column in arrow_columns.items() if isinstance(column, pa.BooleanArray)]:
        forced_names = cleaning.forced_numeric_columns
        for index in (index for index in boolean_indices if names[index] in forced_names):
            arrow_columns[index] = arrow_columns[index].cast(pa.float64())
    parsed = parse_annotated_columns(matrix, arrow_columns, parse_options)
    values, value_types = parsed.values, parsed.value_types
    if value_types is not None and cleaning.flags == "missing":
        values[value_types == ValueType.FLAGGED] = np.nan
    for index, name in enumerate(names if cleaning.column_sentinels else []):
        sentinels = cleaning.column_sentinels.get(name)
        if not sentinels:
            continue
        is_sentinel = match_sentinels(values[:, [index]], sentinels, {0: batch.columns[name]})[:, 0]
        if is_sentinel.any():
            value_types = np.zeros_like(values, dtype=np.uint8) if value_types is None else value_types
            values[is_sentinel, index], value_types[is_sentinel, index] = np.nan, ValueType.MISSING
    return ParsedValues(values, value_types)


def is_missing_level(text: str) -> bool:
    return text.lower() in _CATEGORY_NA_VALUES


def parse_categories(batch: RawBatch, cleaning: CleaningOptions, parse_options: ParseOptions) -> dict[str, pa.Array]:
    """Return each categorical column as strings, with null for a missing value."""
    if not cleaning.categories:
        return {}
    na_values = pa.array(
        [normalize_na_value(na_value) for na_value in (*_CATEGORY_NA_VALUES, *cleaning.missing_values)]
    )

    def read_levels(name: str) -> pa.Array:
        text = convert_to_text(batch.columns[name])
        is_literal = pc.is_in(text, pa.array(cleaning.literal_levels.get(name, []), pa.string()))
        is_missing = pc.and_not(pc.is_in(pc.utf8_lower(text), na_values), is_literal)
        # Compared as numbers, so that the sentinel 99 also matches 99.0.
        if sentinels := [*parse_sentinel_values(parse_options.na_values), *cleaning.column_sentinels.get(name, [])]:
            numbers = parse_text(text, ParseOptions(parse_options.decimal_separator))[0]
            is_missing = pc.or_(is_missing, np.isin(numbers, sentinels))
        return pc.if_else(is_missing, None, text)

    return {name: read_levels(name) for name in cleaning.categories}


def get_value_labels(reader: ShardReader, names: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the shard's value labels, keyed by the spelling in `names`."""
    labels = reader.read_metadata.value_labels
    return {name: labels[source_name] for name in names if (source_name := reader.name_index.find_name(name)) in labels}


class RowFilter:
    """The row mask of one batch. Each dropped row is recorded with the first reason that applies to it."""

    def __init__(self, row_numbers: Indices) -> None:
        self.row_numbers = row_numbers
        self.row_mask: Mask = np.ones(len(row_numbers), dtype=bool)
        self.dropped_rows: list[tuple[Indices, str]] = []
        self.incomplete_row_count = 0  # rows dropped for a missing value

    def drop_rows(self, drop_mask: Any, reason: str) -> None:
        if len(row_numbers := self.row_numbers[self.row_mask & drop_mask]):
            self.dropped_rows.append((row_numbers, reason))
            self.row_mask &= ~drop_mask

    def apply_rule(self, rule: ResolvedRowRule, batch: RawBatch, value_options: RuleValueOptions) -> None:
        is_match = match_conditions(rule, batch.columns[rule.column], self.row_mask, value_options)
        self.drop_rows(is_match != rule.is_inverted, rule.reason)

    def drop_by_rules(
        self,
        batch: RawBatch,
        cleaning: CleaningOptions,
        parse_options: ParseOptions,
        aggregate_rows: Mapping[str, Sequence[int]],
    ) -> None:
        """Apply `drop_rows` and `keep_rows`, then drop `aggregate_rows` (row numbers by reason)."""
        for rule in cleaning.drop_rows:
            sentinels = cleaning.column_sentinels.get(rule.column, ())
            self.apply_rule(rule, batch, RuleValueOptions(parse_options, sentinels, cleaning.flags))
        for reason, row_numbers in aggregate_rows.items():
            self.drop_rows(np.isin(self.row_numbers, row_numbers), reason)

    def drop_incomplete_rows(
        self,
        cleaning: CleaningOptions,
        names: Sequence[str],
        parsed: ParsedValues,
        categories: Mapping[str, pa.Array],
        weights: Array | None,
    ) -> None:
        """Drop the rows with a non-positive or missing weight, then those with missing values that are not imputed."""
        if weights is not None:
            self.drop_rows(weights <= 0, "its weight is zero")
        previous_count = np.count_nonzero(self.row_mask)
        if weights is not None:
            self.drop_rows(np.isnan(weights), f"missing value in {cleaning.weights}")
        if parsed.value_types is not None or categories:
            self._drop_by_missing_mask(cleaning, [*names, *categories], compute_missing_mask(parsed, categories))
        self.incomplete_row_count += int(previous_count - np.count_nonzero(self.row_mask))

    def _drop_by_missing_mask(self, cleaning: CleaningOptions, names: Sequence[str], missing_mask: Mask) -> None:
        if not missing_mask.any():
            return
        self.drop_rows(missing_mask.all(axis=1), "no value in any analysed column")
        if not cleaning.is_imputation_enabled:
            incomplete_indices = np.flatnonzero(missing_mask.any(axis=1) & self.row_mask)
            first_missing_column = missing_mask[incomplete_indices].argmax(axis=1)
            self.dropped_rows += [
                (
                    self.row_numbers[incomplete_indices[first_missing_column == index]],
                    f"missing value in {names[index]}",
                )
                for index in np.unique(first_missing_column)
            ]
            self.row_mask[incomplete_indices] = False


def compute_missing_mask(parsed: ParsedValues, categories: Mapping[str, pa.Array]) -> Mask:
    """Return the (row_count, column_count) mask of missing values: numeric variables first, then `categories`."""
    category_masks = [text.is_null().to_numpy(zero_copy_only=False) for text in categories.values()]
    return np.column_stack([np.isnan(parsed.values), *category_masks]) if category_masks else np.isnan(parsed.values)


def compute_censoring_direction(parsed: ParsedValues) -> NDArray[np.int8] | None:
    """Return −1 for each `<x`, 1 for each `>x` and 0 elsewhere, or None if no value is censored."""
    if parsed.value_types is None or parsed.value_types.max() < ValueType.LEFT_CENSORED:
        return None
    direction = (parsed.value_types == ValueType.RIGHT_CENSORED).view(np.int8) - (
        parsed.value_types == ValueType.LEFT_CENSORED
    ).view(np.int8)
    return direction if direction.any() else None


def list_required_columns(cleaning: CleaningOptions, *names: str) -> list[str]:
    """Return `names`, the categorical columns, and the columns that filter or weight the rows."""
    weights = [] if cleaning.weights is None else [cleaning.weights]
    return [*names, *cleaning.categories, *(rule.column for rule in cleaning.drop_rows), *weights]


def make_clean_batch(
    batch: RawBatch,
    parsed: ParsedValues,
    cleaning: CleaningOptions,
    parse_options: ParseOptions,
    variables: Sequence[str],
    aggregate_rows: Mapping[str, Sequence[int]],
    passthrough_names: Sequence[str] = (),
) -> CleanBatch:
    """Return the retained rows of `batch`. `parsed` has the values of its `variables`."""
    categories = parse_categories(batch, cleaning, parse_options)
    weights = None
    if cleaning.weights is not None:
        weights = parse_batch_columns(batch, [cleaning.weights], cleaning, parse_options).values[:, 0]
    row_filter = RowFilter(batch.row_numbers)
    row_filter.drop_by_rules(batch, cleaning, parse_options, aggregate_rows)
    row_filter.drop_incomplete_rows(cleaning, variables, parsed, categories, weights)
    passthrough_columns = {name: batch.columns[name] for name in passthrough_names}
    direction = compute_censoring_direction(parsed)
    unfiltered = CleanBatch(
        batch.row_numbers, parsed.values, weights, passthrough_columns, parse_options, direction, categories
    )
    return unfiltered.filter_rows(row_filter.row_mask)


def iter_clean_batches(
    reader: ShardReader,
    cleaning: CleaningOptions,
    variables: Sequence[str],
    aggregate_rows: Mapping[str, Sequence[int]],
    passthrough_names: Sequence[str],
) -> Iterator[CleanBatch]:
    """Yield the non-empty batches of retained rows. A scan must already have validated the shard's values."""
    parse_options = get_parse_options(reader, cleaning)
    value_labels = get_value_labels(reader, [*cleaning.categories, *passthrough_names])
    for batch in reader.iter_batches(list_required_columns(cleaning, *variables, *passthrough_names)):
        parsed = parse_batch_columns(batch, variables, cleaning, parse_options)
        clean_batch = make_clean_batch(
            batch, parsed, cleaning, parse_options, variables, aggregate_rows, passthrough_names
        )
        if len(clean_batch.row_numbers):
            yield replace(clean_batch, value_labels=value_labels)
