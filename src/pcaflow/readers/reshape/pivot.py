"""`pivot`: convert a long table, with one row per sample and variable, to a wide table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.numerics.arrays import Array, Indices, Mask, divide_or_zero
from pcaflow.questions import Question, Questions
from pcaflow.readers.conversion import TableStream, find_redacted_columns
from pcaflow.readers.reshape.common import SourceRowFilter, WideTable, normalize_keys
from pcaflow.settings.reading import Pivot
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.column_names import NameIndex, normalize_name
from pcaflow.table.limits import check_column_count
from pcaflow.table.parsing import ParseOptions, ValueType, convert_to_text, parse_columns
from pcaflow.table.read_metadata import PIVOTED, ReadMetadata
from pcaflow.table.shard_reader import ShardReader

MAX_ELEMENT_COUNT = 500_000_000  # of the wide table, which is built in memory
UNIT_COLUMN_SUFFIXES = ("unit", "units", "uom", "einheit", "unité")


def pivot_table(shard_reader: ShardReader, options: ReadOptions) -> tuple[TableStream, ReadMetadata]:
    """Return the wide table and its metadata. Columns that are constant within each sample become labels."""
    pivot_settings = options.pivot
    assert pivot_settings
    keys = [
        shard_reader.name_index.require_name(name, "pivot")
        for name in (pivot_settings.names, pivot_settings.values, *pivot_settings.by)
    ]
    redacted_columns = find_redacted_columns(shard_reader.name_index, options)
    for name in redacted_columns.intersection(keys[:2]):
        raise PcaflowError(f"pivot: {name!r} is the `names` or `values` column, so it cannot be excluded.")
    other_columns = [
        name
        for name in shard_reader.names
        if name not in {*keys, *redacted_columns} and shard_reader.has_scalar_dtype(name)
    ]
    row_filter = SourceRowFilter(shard_reader, options)
    long_table = _LongTable(row_filter, keys, other_columns)
    wide_table = long_table.build_wide_table(
        pivot_settings, shard_reader.read_metadata.decimal_separator, redacted_columns
    )
    unit_column = next(
        (name for name in other_columns if name.casefold().rpartition(" ")[2].endswith(UNIT_COLUMN_SUFFIXES)), None
    )
    passthrough_columns = [
        name for name in other_columns if name != unit_column and long_table.is_constant(name, long_table.samples)
    ]
    wide_table.labels = {
        name: long_table.columns[name].take(long_table.samples.first_indices)
        for name in [*keys[2:], *passthrough_columns]
    }
    table_stream = wide_table.to_stream(shard_reader.read_metadata.decimal_separator)
    column_lookup = NameIndex(table_stream.column_names)
    read_metadata = row_filter.build_metadata(
        PIVOTED,
        len(long_table.row_numbers),
        len(wide_table.values),
        keys,
        lambda selector: (
            bool(shard_reader.name_index.select_names(selector)) and not column_lookup.select_names(selector)
        ),
    )
    read_metadata.label_reasons = dict.fromkeys(passthrough_columns, "it describes the samples")
    read_metadata.label_reasons |= dict.fromkeys(keys[2:], "it names the samples")
    read_metadata.value_labels = {
        name: value_labels
        for name, value_labels in shard_reader.read_metadata.value_labels.items()
        if name in wide_table.labels
    }
    if unit_column:
        variable_units = zip(
            table_stream.column_names[len(wide_table.labels) :], long_table.get_units(unit_column), strict=True
        )
        read_metadata.units = {name: unit for name, unit in variable_units if unit}
    read_metadata.notes = long_table.build_notes(
        pivot_settings,
        [name for name in other_columns if name != unit_column and name not in passthrough_columns],
        redacted_columns,
    )
    return table_stream, read_metadata


class _RowGroups:
    """Groups the rows by their values in `columns`. Group IDs are in order of first occurrence."""

    def __init__(self, columns: Sequence[pa.Array]) -> None:
        codes = np.zeros(len(columns[0]), dtype=np.int64)
        for column in columns:
            encoded = pc.dictionary_encode(normalize_keys(column))
            codes = pc.dictionary_encode(codes * len(encoded.dictionary) + encoded.indices.to_numpy()).indices
            codes = codes.to_numpy().astype(np.int64)
        self.group_ids: Indices = codes
        self.first_indices: Indices = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _convert_to_text(column: pa.Array) -> pa.Array:
    return convert_to_text(column).fill_null("")


def _is_missing(column: pa.Array) -> Mask:
    return pc.equal(_convert_to_text(column), "").to_numpy(zero_copy_only=False)


class _LongTable:
    """The retained source rows, each with its flat index in the wide table."""

    def __init__(self, row_filter: SourceRowFilter, keys: list[str], other_columns: list[str]) -> None:
        self.row_filter, (self.names_column, self.values_column, *self.by_columns) = row_filter, keys
        chunks: dict[str, list[pa.Array]] = {name: [] for name in [*keys, *other_columns]}
        row_numbers = []
        for batch, row_mask in row_filter.iter_batches(list(chunks)):
            has_no_variable = _is_missing(batch.columns[self.names_column])
            has_no_sample = np.all([_is_missing(column) for column in batch.get_columns(self.by_columns)], axis=0)
            has_no_value = _is_missing(batch.columns[self.values_column])
            row_filter.drop_rows(batch, row_mask, has_no_variable & has_no_sample & has_no_value, "empty row")
            row_filter.drop_rows(batch, row_mask, has_no_variable, f"missing value in {self.names_column}")
            row_filter.drop_rows(batch, row_mask, has_no_sample, f"missing value in {format_list(self.by_columns)}")
            row_numbers.append(batch.row_numbers[row_mask])
            for name, column_chunks in chunks.items():
                column_chunks.append(batch.columns[name].filter(row_mask))
        if not sum(map(len, row_numbers)):
            raise PcaflowError(f"pivot: the table has no data rows{row_filter.describe_rules()}.")
        self.row_numbers = np.concatenate(row_numbers)
        self.columns = {name: pa.concat_arrays(column_chunks) for name, column_chunks in chunks.items()}
        self.samples = _RowGroups([self.columns[name] for name in self.by_columns])
        self.variables = _RowGroups([self.columns[self.names_column]])
        self.shape = sample_count, variable_count = len(self.samples.first_indices), len(self.variables.first_indices)
        check_column_count(variable_count)
        if sample_count * variable_count > MAX_ELEMENT_COUNT:
            raise PcaflowError(
                f"pivot: {sample_count:,} samples × {variable_count:,} variables "
                f"exceeds the limit of {MAX_ELEMENT_COUNT:,} values."
            )
        self.flat_indices = self.samples.group_ids * variable_count + self.variables.group_ids
        self.unique_flat_indices, self.first_indices, counts = np.unique(
            self.flat_indices, return_index=True, return_counts=True
        )
        self.duplicate_indices = np.sort(self.first_indices[counts > 1])

    def build_wide_table(self, pivot_settings: Pivot, decimal: str, redacted_columns: set[str]) -> WideTable:
        """Aggregate duplicate (sample, variable) pairs by `pivot_settings.repeats`, or raise Questions if it is unset.

        With `mean`, a pair that has no numeric value keeps its first text value, such as <0.5.
        """
        aggregation = pivot_settings.repeats
        if len(self.duplicate_indices) and not aggregation:
            answers = [
                {"pivot": pivot_settings.replace(repeats=method).to_json()} for method in ("mean", "first", "last")
            ]
            text = (
                f"{self._describe_duplicates(redacted_columns)} If another column distinguishes them, add it to `by`."
            )
            raise Questions([Question(text, answers[0], answers[1:])])
        parsed, value_types = parse_columns([self.columns[self.values_column]], ParseOptions(decimal))
        numbers = parsed[:, 0]
        nonmissing_indices = (
            np.arange(len(numbers)) if value_types is None else np.flatnonzero(value_types[:, 0] != ValueType.MISSING)
        )
        ordered_indices = nonmissing_indices[::-1] if aggregation == "last" else nonmissing_indices
        selected_indices = ordered_indices[np.unique(self.flat_indices[ordered_indices], return_index=True)[1]]
        values = np.full(self.shape, np.nan)
        values.flat[self.flat_indices[selected_indices]] = numbers[selected_indices]
        if aggregation == "mean":
            self._assign_means(values, numbers)
        value_labels = self.row_filter.shard_reader.read_metadata.value_labels.get(self.names_column, {})
        source_names = _convert_to_text(self.columns[self.names_column].take(self.variables.first_indices)).to_pylist()
        wide_table = WideTable({}, [value_labels.get(name, name) for name in source_names], values)
        non_numeric_indices = selected_indices[np.isnan(values.flat[self.flat_indices[selected_indices]])]
        for flat_index, text in zip(
            self.flat_indices[non_numeric_indices].tolist(),
            _convert_to_text(self.columns[self.values_column].take(non_numeric_indices)).to_pylist(),
            strict=True,
        ):
            wide_table.text_values[flat_index % self.shape[1]][flat_index // self.shape[1]] = text
        return wide_table

    def _assign_means(self, values: Array, numbers: Array) -> None:
        is_numeric = ~np.isnan(numbers)
        flat_indices, group_ids = np.unique(self.flat_indices[is_numeric], return_inverse=True)
        values.flat[flat_indices] = divide_or_zero(
            np.bincount(group_ids, numbers[is_numeric]).astype(float), np.bincount(group_ids).astype(float)
        )

    def _describe_duplicates(self, redacted_columns: set[str]) -> str:
        def format_pair(row_index: int) -> str:
            displayed_columns = [name for name in [*self.by_columns, self.names_column] if name not in redacted_columns]
            label = " · ".join(
                _convert_to_text(self.columns[name][row_index : row_index + 1])[0].as_py() for name in displayed_columns
            )
            row_numbers = self.row_numbers[self.flat_indices == self.flat_indices[row_index]]
            return f"{label} (rows {format_list(row_numbers.tolist(), 3)})"

        duplicate_count = len(self.duplicate_indices)
        examples = "; ".join(map(format_pair, self.duplicate_indices[:5].tolist()))
        suffix = f"; and {duplicate_count - 5:,} more" if duplicate_count > 5 else ""
        return (
            f"The file has {format_count(duplicate_count, 'duplicate pair')} "
            f"of sample and variable: {examples}{suffix}."
        )

    def is_constant(self, name: str, groups: _RowGroups) -> bool:
        text = _convert_to_text(self.columns[name])
        return bool(text.equals(text.take(groups.first_indices[groups.group_ids])))

    def get_units(self, name: str) -> list[str]:
        """Return each variable's unit from column `name`. Raise PcaflowError if one mixes units, as mg/L and µg/L."""
        units = [""] * self.shape[1]
        text = _convert_to_text(self.columns[name])
        for row_index in _RowGroups([self.columns[self.names_column], text]).first_indices.tolist():
            variable_index, unit = self.variables.group_ids[row_index], normalize_name(text[row_index].as_py())
            if unit and units[variable_index] and unit.replace("L", "l") != units[variable_index].replace("L", "l"):
                variable_name = _convert_to_text(self.columns[self.names_column])[row_index].as_py()
                raise PcaflowError(
                    f"pivot: row {self.row_numbers[row_index]} has {variable_name!r} in {unit}, "
                    f"but an earlier row has it in {units[variable_index]}. Convert the values, remove rows with "
                    f"`drop_rows`, or exclude {name!r} if the units are equivalent."
                )
            units[variable_index] = units[variable_index] or unit
        return units

    def _find_near_duplicates(self, name: str) -> list[str]:
        """Return up to 8 values of column `name` that differ only in case or punctuation.

        They may be typos, but are not merged: Co and CO are different variables.
        """
        column = self.columns[name]
        spellings = _convert_to_text(column.take(_RowGroups([column]).first_indices))
        group_ids = _RowGroups([pc.utf8_trim(pc.utf8_lower(spellings), " .,;:")]).group_ids
        return [repr(spelling) for spelling in spellings.filter(np.bincount(group_ids)[group_ids] > 1)[:8].to_pylist()]

    def build_notes(self, pivot_settings: Pivot, unused_columns: list[str], redacted_columns: set[str]) -> list[str]:
        sample_count, variable_count = self.shape
        notes = [
            f"The table was pivoted: {len(self.row_numbers):,} rows of the file became "
            f"{format_count(sample_count, 'sample')} × {format_count(variable_count, 'variable')}, "
            f"named by {self.names_column!r}."
        ]
        if dropped_count := len(self.row_filter.dropped_rows):
            notes.append(f"Before pivoting, {format_count(dropped_count, 'row')} of the file had been dropped.")
        if missing_count := sample_count * variable_count - len(self.unique_flat_indices):
            notes.append(
                f"The file lacks {format_count(missing_count, 'pair')} of sample and variable; each is a missing value."
            )
        if len(self.duplicate_indices):
            notes.append(
                f"{self._describe_duplicates(redacted_columns)} The {pivot_settings.repeats} of each was taken."
            )
        for name in (self.names_column, self.by_columns[0]):
            if name not in redacted_columns and (near_duplicates := format_list(self._find_near_duplicates(name))):
                notes.append(
                    f"Names in {name!r} differ only in case or punctuation, and were not merged: {near_duplicates}."
                )
        if unused_columns:
            notes.append(
                "Columns that vary within a sample were dropped: "
                f"{format_list([repr(name) for name in unused_columns])}."
            )
        return notes
