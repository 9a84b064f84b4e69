"""Running per-column statistics, from which each column's role is inferred."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.inference.column_ranges import ColumnRanges
from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.table.parsing import ParsedValues, ValueType, ValueTypes, convert_to_text, match_regex


@dataclass(frozen=True)
class ValueExample:
    """The first value of one `ValueType` in a column."""

    row_number: Annotated[int, Field(alias="row")]
    value_type: Annotated[int, Field(alias="kind")]
    text: str


@dataclass
class Monotonicity:
    """Whether each integer column is strictly monotonic over the rows. Other columns are not tracked."""

    is_increasing: Annotated[Mask, Field(alias="rises")]
    is_decreasing: Annotated[Mask, Field(alias="falls")]
    step_count: Annotated[int, Field(alias="steps")]
    unit_step_counts: Annotated[Indices, Field(alias="unit_steps")]

    def add_rows(self, values: Array, previous_row: Array | None, has_fraction: Mask) -> None:
        """Update from `values`, of shape (row_count, column_count). `previous_row` precedes its first row."""
        self.is_increasing &= ~has_fraction
        self.is_decreasing &= ~has_fraction
        self.step_count += len(values) - 1 if previous_row is None else len(values)
        for sample in (values[:4], values):  # a few rows rule out most columns
            indices = np.flatnonzero(self.is_increasing | self.is_decreasing)
            columns = sample[:, indices]
            if previous_row is not None:
                columns = np.vstack([previous_row[indices], columns])
            differences = np.diff(columns, axis=0)
            self.is_increasing[indices] &= (differences > 0).all(axis=0)
            self.is_decreasing[indices] &= (differences < 0).all(axis=0)
        self.unit_step_counts[indices] += np.count_nonzero(np.abs(differences) == 1, axis=0)


@dataclass
class ColumnProfile:
    """Value counts, ranges and examples of a table's columns. Every array has one entry per column."""

    column_names: Annotated[list[str], Field(alias="names")]
    row_count: Annotated[int, Field(alias="rows")]
    type_counts: Annotated[Indices, Field(alias="counts")]  # shape (column_count, len(ValueType))
    has_fraction: Annotated[Mask, Field(alias="fractional")]  # whether any value is not an integer
    is_date_like: Annotated[Mask, Field(alias="dated")]  # integers such as 20260131
    monotonicity: Annotated[Monotonicity, Field(alias="order")]
    ranges: Annotated[ColumnRanges, Field(alias="extremes")]
    examples: dict[str, list[ValueExample]]  # of values that are not plain numbers
    # For labels with a fractional part: (min decimal places, max decimal places, has a trailing zero).
    decimal_formats: Annotated[dict[str, tuple[int, int, bool]], Field(alias="places")]

    @staticmethod
    def create_empty(column_names: Sequence[str]) -> ColumnProfile:
        column_count = len(column_names)
        monotonicity = Monotonicity(
            np.ones(column_count, dtype=bool),
            np.ones(column_count, dtype=bool),
            0,
            np.zeros(column_count, dtype=np.int64),
        )
        type_counts = np.zeros((column_count, len(ValueType)), dtype=np.int64)
        has_fraction, is_date_like = np.zeros(column_count, dtype=bool), np.ones(column_count, dtype=bool)
        return ColumnProfile(
            list(column_names),
            0,
            type_counts,
            has_fraction,
            is_date_like,
            monotonicity,
            ColumnRanges.create_empty(column_count),
            {},
            {},
        )

    @staticmethod
    def from_profiles(profiles: Sequence[ColumnProfile]) -> ColumnProfile:
        """Merge the `profiles` of shards with the same column order. Example row numbers stay relative to shards."""
        if len(profiles) == 1:
            return profiles[0]
        monotonicities = [profile.monotonicity for profile in profiles]
        examples: dict[str, list[ValueExample]] = {}
        decimal_formats: dict[str, tuple[int, int, bool]] = {}
        for profile in profiles:
            for name, shard_examples in profile.examples.items():
                merged_examples = examples.setdefault(name, [])
                merged_examples += [
                    example
                    for example in shard_examples
                    if all(example.value_type != other.value_type for other in merged_examples)
                ]
            for name, decimal_format in profile.decimal_formats.items():
                decimal_formats[name] = _merge_decimal_formats(
                    decimal_formats.get(name, decimal_format), decimal_format
                )
        return ColumnProfile(
            column_names=profiles[0].column_names,
            row_count=sum(profile.row_count for profile in profiles),
            type_counts=np.sum([profile.type_counts for profile in profiles], axis=0),
            has_fraction=np.any([profile.has_fraction for profile in profiles], axis=0),
            is_date_like=np.all([profile.is_date_like for profile in profiles], axis=0),
            monotonicity=Monotonicity(
                np.all([monotonicity.is_increasing for monotonicity in monotonicities], axis=0),
                np.all([monotonicity.is_decreasing for monotonicity in monotonicities], axis=0),
                sum(monotonicity.step_count for monotonicity in monotonicities),
                np.sum([monotonicity.unit_step_counts for monotonicity in monotonicities], axis=0),
            ),
            ranges=ColumnRanges.from_ranges([profile.ranges for profile in profiles]),
            examples=examples,
            decimal_formats=decimal_formats,
        )

    def count_values(self, *value_types: ValueType) -> Indices:
        """Return the number of values of any of `value_types` in each column."""
        return self.type_counts[:, list(value_types)].sum(axis=1)

    def find_example(self, name: str, *value_types: ValueType) -> ValueExample | None:
        """Return the first value of any of `value_types` in the column `name`, or None."""
        candidates = (example for example in self.examples.get(name, []) if example.value_type in value_types)
        return min(candidates, key=lambda example: example.row_number, default=None)

    def add_batch(
        self, row_numbers: Indices, parsed: ParsedValues, columns: Mapping[str, pa.Array], row_indices: Indices
    ) -> None:
        """Update from the `parsed` values of a batch. `row_indices` has the index of each of its rows in `columns`."""
        self.row_count += len(row_numbers)
        self._update_integer_flags(parsed.values)
        self.type_counts[:, ValueType.NUMBER] += len(row_numbers)
        if parsed.value_types is not None:
            self._count_value_types(row_numbers, parsed.value_types, columns, row_indices)

    def _update_integer_flags(self, values: Array) -> None:
        for sample in (values[:2], values):  # two rows rule out most columns
            candidates = sample[:, ~self.has_fraction]
            self.has_fraction[~self.has_fraction] = (np.floor(candidates) < candidates).any(axis=0)
            self.is_date_like &= ~self.has_fraction
            if self.is_date_like.any():
                self.is_date_like[self.is_date_like] = _detect_date_numbers(sample[:, self.is_date_like]).all(axis=0)

    def _count_value_types(
        self, row_numbers: Indices, value_types: ValueTypes, columns: Mapping[str, pa.Array], row_indices: Indices
    ) -> None:
        mixed_indices = np.flatnonzero(value_types.max(axis=0))
        value_types = value_types[:, mixed_indices]
        for value_type in range(ValueType.CODE, int(value_types.max(initial=0)) + 1):
            type_mask = value_types == value_type
            counts = np.count_nonzero(type_mask, axis=0)
            unseen_indices = np.flatnonzero((counts > 0) & (self.type_counts[mixed_indices, value_type] == 0))
            self.type_counts[mixed_indices, value_type] += counts
            self.type_counts[mixed_indices, ValueType.NUMBER] -= counts
            first_indices = type_mask[:, unseen_indices].argmax(axis=0).tolist()
            for column_index, first_index in zip(mixed_indices[unseen_indices].tolist(), first_indices, strict=True):
                name = self.column_names[column_index]
                text = (
                    "" if value_type <= ValueType.MISSING else _get_value_text(columns[name], row_indices[first_index])
                )
                self.examples.setdefault(name, []).append(ValueExample(int(row_numbers[first_index]), value_type, text))

    def record_decimal_format(self, name: str, column_values: pa.Array) -> None:
        """Update the `decimal_formats` entry of the column `name` from the text of `column_values`."""
        decimals = pc.struct_field(
            pc.extract_regex(convert_to_text(column_values), r"[.,](?P<decimals>\d+)$"), 0
        ).drop_null()
        if len(decimals):
            lengths = pc.utf8_length(decimals).to_numpy()
            decimal_format = int(lengths.min()), int(lengths.max()), bool(match_regex(decimals, r".0$").any())
            self.decimal_formats[name] = _merge_decimal_formats(
                self.decimal_formats.get(name, decimal_format), decimal_format
            )

    def reindex_columns(self, source_names: Mapping[str, str]) -> ColumnProfile:
        """Return a renamed and reordered copy. `source_names` maps each new name, in order, to its current name."""
        column_indices = {name: index for index, name in enumerate(self.column_names)}
        indices = [column_indices[source_name] for source_name in source_names.values()]

        def rename_keys(values_by_name: dict[str, Any]) -> dict[str, Any]:
            return {
                name: values_by_name[source_name]
                for name, source_name in source_names.items()
                if source_name in values_by_name
            }

        return replace(
            self,
            column_names=list(source_names),
            type_counts=self.type_counts[indices],
            has_fraction=self.has_fraction[indices],
            is_date_like=self.is_date_like[indices],
            monotonicity=Monotonicity(
                self.monotonicity.is_increasing[indices],
                self.monotonicity.is_decreasing[indices],
                self.monotonicity.step_count,
                self.monotonicity.unit_step_counts[indices],
            ),
            ranges=self.ranges.reorder_columns(indices),
            examples=rename_keys(self.examples),
            decimal_formats=rename_keys(self.decimal_formats),
        )


def _merge_decimal_formats(first: tuple[int, int, bool], second: tuple[int, int, bool]) -> tuple[int, int, bool]:
    return min(first[0], second[0]), max(first[1], second[1]), first[2] or second[2]


def _get_value_text(column: pa.Array, index: int) -> str:
    return str(convert_to_text(column[index : index + 1])[0].as_py())[:200]


def _detect_date_numbers(values: Array) -> Mask:
    """Return a mask of the `values` that are NaN or an integer of the form YYYYMM[DD[hh[mm[ss]]]]."""
    is_date = np.isnan(values)
    numbers = np.fmax(values[~is_date], 1)
    digit_counts = np.floor(np.log10(numbers)) + 1
    yyyymmdd = np.where(digit_counts == 6, 1 + 100 * numbers.clip(max=1e6), numbers // 10 ** (digit_counts - 8))
    year, month, day = yyyymmdd // 10_000, yyyymmdd // 100 % 100, yyyymmdd % 100
    is_valid = (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    is_date[~is_date] = is_valid & np.isin(digit_counts, (6, 8, 10, 12, 14))
    return is_date
