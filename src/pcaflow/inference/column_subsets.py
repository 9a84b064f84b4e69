"""Reread a subset of a file's columns into memory, for the detectors that compare rows with each other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.parsing import convert_to_text
from pcaflow.table.row_filter import RowFilter, get_parse_options, list_required_columns, parse_batch_columns
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import ShardMetadata

HEAD_ROW_COUNT = 5000  # rows that are always inspected, whatever the table's length


@dataclass(frozen=True)
class ColumnSubset:
    row_numbers: Indices  # 1-based, within the file
    values: Array  # shape (row_count, numeric_column_count)
    labels: dict[str, pa.Array]  # cast to strings

    def __getitem__(self, row_slice: slice) -> ColumnSubset:
        return ColumnSubset(
            self.row_numbers[row_slice],
            self.values[row_slice],
            {name: label_values[row_slice] for name, label_values in self.labels.items()},
        )


def concat_subsets(subsets: Sequence[ColumnSubset]) -> ColumnSubset:
    labels = {name: pa.concat_arrays([subset.labels[name] for subset in subsets]) for name in subsets[0].labels}
    return ColumnSubset(
        np.concatenate([subset.row_numbers for subset in subsets]),
        np.vstack([subset.values for subset in subsets]),
        labels,
    )


@dataclass(frozen=True)
class SubsetReader:
    """Reads the rows that remain after the row rules, without the known aggregate rows."""

    open_shard: Callable[[str], ShardReader]
    cleaning: CleaningOptions

    def iter_subsets(
        self,
        shards: Sequence[ShardMetadata],
        numeric_names: Sequence[str],
        label_names: Sequence[str],
        batch_size: int | None = None,
    ) -> Iterator[ColumnSubset]:
        """Yield the columns `numeric_names` and `label_names` by batch, skipping rows whose numbers are all NaN."""
        for shard in shards:
            reader = self.open_shard(shard.shard)
            parse_options = get_parse_options(reader, self.cleaning)
            for batch in reader.iter_batches(
                list_required_columns(self.cleaning, *numeric_names, *label_names), batch_size
            ):
                row_filter = RowFilter(batch.row_numbers)
                row_filter.drop_by_rules(batch, self.cleaning, parse_options, shard.aggregate_rows)
                values = parse_batch_columns(batch, numeric_names, self.cleaning, parse_options).values
                if numeric_names:
                    row_filter.drop_rows(np.isnan(values).all(axis=1), "no number")
                labels = {
                    name: convert_to_text(batch.columns[name].filter(row_filter.row_mask)) for name in label_names
                }
                yield ColumnSubset(
                    batch.row_numbers[row_filter.row_mask] + shard.row_offset, values[row_filter.row_mask], labels
                )

    def read_head(
        self,
        shards: Sequence[ShardMetadata],
        numeric_names: Sequence[str],
        label_names: Sequence[str],
        max_row_count: int = HEAD_ROW_COUNT,
    ) -> ColumnSubset:
        """Return the first `max_row_count` rows that `iter_subsets` yields."""
        empty_labels = dict.fromkeys(label_names, pa.array([], pa.string()))
        subsets = [ColumnSubset(np.empty(0, dtype=np.int64), np.empty((0, len(numeric_names))), empty_labels)]
        row_count = 0
        for subset in self.iter_subsets(shards, numeric_names, label_names, min(max_row_count, HEAD_ROW_COUNT)):
            subsets.append(subset)
            row_count += len(subset.row_numbers)
            if row_count >= max_row_count:
                break
        return concat_subsets(subsets)[:max_row_count]
