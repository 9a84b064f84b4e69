"""A cleaned table as streams of row blocks: raw, preprocessed or scaled. Its shards may be files or in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcaflow.numerics import arrays
from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.numerics.gram import concatenate_blocks
from pcaflow.numerics.scaling import Scaling, get_column_indexer
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.table.columns import ROLE_SUPPLEMENTARY
from pcaflow.table.row_filter import CleanBatch
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import ShardMetadata, Table

type CleanBatches = Iterator[tuple[ShardMetadata, CleanBatch]]
type ShardNames = Sequence[str] | None  # None selects every shard


@dataclass(frozen=True)
class RawTable:
    table: Table
    open_shard: Callable[[str], ShardReader]

    def read_raw_blocks(self, with_labels: bool = False, shards: ShardNames = None) -> CleanBatches:
        """Yield the retained rows of `shards` in input order, with the columns `table.variables`."""
        return self.table.iter_batches(self.open_shard, with_labels, shards)

    def build_stream(self) -> BatchStream:
        """Return the raw rows as a stream that preprocessing can read repeatedly."""
        table = self.table

        def read_blocks() -> Iterator[RowBatch]:
            return (RowBatch.from_input(block, shard_metadata.file) for shard_metadata, block in self.read_raw_blocks())

        def read_supplementary_blocks() -> Iterator[RowBatch]:
            for shard_metadata, block in self.read_raw_blocks(with_labels=True):
                yield RowBatch.from_input(table.select_supplementary(block), shard_metadata.file)

        names = table.get_names_by_role(ROLE_SUPPLEMENTARY)
        stream = BatchStream(
            read_blocks,
            table.variables,
            table.retained_row_count,
            table.categories,
            table.missing_counts,
            table.censored_counts,
        )
        return (
            replace(stream, supplementary=BatchStream(read_supplementary_blocks, names, table.retained_row_count))
            if names
            else stream
        )


@dataclass(frozen=True)
class PreprocessedTable(RawTable):
    preprocessor: Preprocessor

    @property
    def inlier_count(self) -> int:
        """The number of rows in the fit: those retained, less the outliers that `robust` excludes."""
        return self.table.retained_row_count - self.preprocessor.outlier_count

    def read_preprocessed_blocks(
        self, with_labels: bool = False, shards: ShardNames = None
    ) -> Iterator[tuple[ShardMetadata, CleanBatch, Mask]]:
        """Yield every retained row, with the columns `preprocessor.names`, and each block's inlier mask."""
        for shard_metadata, block in self.read_raw_blocks(with_labels, shards):
            rows = self.preprocessor.transform(block, shard_metadata.file)
            yield (
                shard_metadata,
                replace(block, values=rows.values, censoring_direction=None, categories={}),
                rows.fit_mask,
            )

    def read_inlier_blocks(self, with_labels: bool = False, shards: ShardNames = None) -> CleanBatches:
        """Yield the preprocessed rows that are in the fit."""
        for shard_metadata, block, inlier_mask in self.read_preprocessed_blocks(with_labels, shards):
            if inlier_mask.any():
                yield shard_metadata, block.filter_rows(inlier_mask)

    def list_outliers(self) -> Iterator[tuple[str, int, str]]:
        """Yield (file, row number, row name) for each row that is scored but excluded from the fit."""
        for shard_metadata, block, inlier_mask in self.read_preprocessed_blocks(with_labels=True):
            outliers = block.filter_rows(~inlier_mask)
            label_columns = [column.to_pylist() for column in self.table.get_label_arrays(outliers)]
            for row_number, *labels in zip(outliers.row_numbers.tolist(), *label_columns, strict=True):
                yield shard_metadata.file, row_number, self.table.format_row_name(labels, row_number)


@dataclass(frozen=True)
class ScaledTable(PreprocessedTable):
    scaling: Scaling

    @cached_property
    def _column_indices(self) -> Indices | slice:
        return get_column_indexer(self.scaling.variables, self.preprocessor.output_names)

    def scale_block(self, block: CleanBatch) -> Array:
        """Return the scaled columns `scaling.variables` of a preprocessed `block`."""
        return self.scaling.transform(block.values[:, self._column_indices])

    def read_scaled_blocks(self, with_labels: bool = False) -> CleanBatches:
        """Yield the scaled rows that are in the fit."""
        for shard_metadata, block in self.read_inlier_blocks(with_labels):
            yield shard_metadata, replace(block, values=self.scale_block(block))

    def read_scaled_matrix(self) -> arrays.WeightedRows:
        """Return the scaled rows that are in the fit, of shape (inlier_count, variables), and their weights."""
        blocks = ((block.values, block.weights) for _, block in self.read_scaled_blocks())
        return concatenate_blocks(blocks, np.empty((self.inlier_count, len(self.scaling.variables))))
