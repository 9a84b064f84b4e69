"""Row filtering and the wide result table, shared by transposing and pivoting."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.numerics.arrays import Array, Mask
from pcaflow.readers.conversion import TableStream, format_number_as_text, resolve_source_rules, stream_matrix
from pcaflow.settings.base import convert_to_json
from pcaflow.settings.steps import ReadOptions
from pcaflow.settings.table import RowRule
from pcaflow.table.batches import RawBatch
from pcaflow.table.column_names import make_column_names
from pcaflow.table.parsing import convert_to_text
from pcaflow.table.read_metadata import ReadMetadata, ReshapeMetadata
from pcaflow.table.row_filter import RowFilter
from pcaflow.table.row_rules import describe_applied_rules
from pcaflow.table.shard_reader import ShardReader

COLUMN_LIST_SETTINGS = ("labels", "exclude", "include", "variables", "drop_rows")


def normalize_keys(column: pa.Array) -> pa.Array:
    """Return `column` as text with Unicode and whitespace normalized, so that the number 7 equals the text "7".

    Case is preserved: Co and CO are different keys.
    """
    encoded = pc.dictionary_encode(convert_to_text(column).cast(pa.string()).fill_null(""))
    normalized = pc.replace_substring_regex(pc.utf8_normalize(encoded.dictionary, "NFKD"), r"\s+", " ")
    return normalized.take(encoded.indices)


class SourceRowFilter:
    """Applies the row rules to the source before reshaping, and records the dropped rows."""

    def __init__(self, shard_reader: ShardReader, options: ReadOptions) -> None:
        self.shard_reader, self.options = shard_reader, options
        self.dropped_rows = list(shard_reader.read_metadata.skipped_rows)
        self.row_rules = list(resolve_source_rules(shard_reader.name_index, options, shard_reader.read_metadata))

    def iter_batches(self, names: Sequence[str]) -> Iterator[tuple[RawBatch, Mask]]:
        """Yield each batch of the columns `names`, with a mask of its retained rows."""
        for batch in self.shard_reader.iter_batches([*names, *(rule.column for rule, _ in self.row_rules)]):
            row_filter = RowFilter(batch.row_numbers)
            for rule, value_options in self.row_rules:
                row_filter.apply_rule(rule, batch, value_options)
            for row_numbers, reason in row_filter.dropped_rows:
                self.dropped_rows += [(row_number, reason) for row_number in row_numbers.tolist()]
            yield batch, row_filter.row_mask

    def describe_rules(self) -> str:
        return describe_applied_rules([rule for rule, _ in self.row_rules])

    def drop_rows(self, batch: RawBatch, row_mask: Mask, drop_mask: Mask, reason: str) -> None:
        """Clear `row_mask` in place where `drop_mask` is true, and record `reason` for those rows."""
        self.dropped_rows += [(row_number, reason) for row_number in batch.row_numbers[row_mask & drop_mask].tolist()]
        row_mask &= ~drop_mask

    def build_metadata(
        self, operation: str, used_row_count: int, row_count: int, keys: list[str], is_applied: Callable[[Any], bool]
    ) -> ReadMetadata:
        """Return the metadata of the reshaped table, which has `row_count` rows.

        `is_applied` returns whether a column selector was already applied to the source.
        """
        source_metadata = self.shard_reader.read_metadata
        applied_settings = {
            key: [
                convert_to_json(entry)
                for entry in getattr(self.options, key)
                if is_applied(entry.column if isinstance(entry, RowRule) else entry)
            ]
            for key in (*COLUMN_LIST_SETTINGS, *(["keep_rows"] if self.options.keep_rows else []))
        }
        reshape_metadata = ReshapeMetadata(
            operation,
            source_metadata.row_count,
            source_metadata.header_row,
            used_row_count,
            sorted(self.dropped_rows),
            applied_settings,
            keys,
        )
        empty_fields: dict[str, Any] = {key: {} for key in ("units", "descriptions", "value_labels", "label_reasons")}
        return replace(
            source_metadata,
            row_count=row_count,
            header_row=0,
            skipped_rows=[],
            duplicate_names=[],
            notes=[],
            reshape_metadata=reshape_metadata,
            **empty_fields,
        )


@dataclass
class WideTable:
    """A table with `values` of shape (sample_count, variable_count), preceded by label columns."""

    labels: dict[str, pa.Array]
    variable_names: Sequence[str | None]
    values: Array
    # Variable index → sample index → non-numeric value, such as <0.5, which is validated later like any other.
    text_values: dict[int, dict[int, str]] = field(default_factory=lambda: defaultdict(dict))

    def to_stream(self, decimal: str) -> TableStream:
        names = make_column_names([*self.labels, *self.variable_names])
        variable_names = names[len(self.labels) :]
        arrow_columns = dict(zip(names, self.labels.values(), strict=False))
        for variable_index, texts in sorted(self.text_values.items()):
            numbers = enumerate(self.values[:, variable_index].tolist())
            column_values = [
                texts.get(row_index, None if number != number else format_number_as_text(number, decimal))
                for row_index, number in numbers
            ]
            arrow_columns[variable_names[variable_index]] = pa.array(column_values, pa.string())
        return stream_matrix(
            names, arrow_columns, np.delete(self.values, list(self.text_values), 1) if self.text_values else self.values
        )
