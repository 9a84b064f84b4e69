"""The steps that draw the seeded sample of scaled rows. Up to a fixed size, the sample is the whole table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, WeightedRows, select_rows
from pcaflow.numerics.moments import Moments
from pcaflow.pipeline.tables import ScaledTable, ShardNames
from pcaflow.statistics.parallel_analysis import TailThresholds, is_simulated
from pcaflow.statistics.sampling import compute_sample_size, sample_row_indices
from pcaflow.table.columns import ROLE_WEIGHT
from pcaflow.table.table import Table

MAX_DUPLICATED_ELEMENTS = 2**20
SAMPLE_FIELDS = [("file", pa.string()), ("row", pa.int64()), ("weight", pa.float64()), ("draw", pa.int64())]


@dataclass(frozen=True)
class Sample:
    values: Array  # (sampled rows, variables), scaled
    rows: pa.Table  # the labels, then SAMPLE_FIELDS; `draw` is the row's index in a random order

    @property
    def weights(self) -> Array | None:
        return None if self.rows["weight"].null_count else self.rows["weight"].to_numpy()


@dataclass(frozen=True)
class ScaledRows:
    """Lazy access to the scaled rows of a fit and their weights, whether they are stored or in memory."""

    shape: tuple[int, int]  # (rows, variables)
    read_all: Callable[[], WeightedRows]
    read_sample: Callable[[], WeightedRows]
    read_extremes: Callable[[], Array] | None = None  # as `draw_sample` returns them, if they are precomputed

    @staticmethod
    def from_matrix(values: Array, weights: Array | None, seed: int) -> ScaledRows:
        """Wrap the scaled matrix `values`. `seed` selects the sample, as in `draw_sample`."""
        row_count, column_count = values.shape

        def read_sample() -> WeightedRows:
            indices = np.sort(sample_row_indices(row_count, column_count, seed))
            return values[indices], None if weights is None else weights[indices]

        return ScaledRows((row_count, column_count), lambda: (values, weights), read_sample)


def duplicates_factor(table: Table, moments: Moments) -> bool:
    """Return whether the sample is a large, unweighted, wide table in full, and so a multiple of `Gram.factor`."""
    shape = table.retained_row_count, len(moments.mean)
    is_large_and_wide = not moments.has_cross_products and math.prod(shape) > MAX_DUPLICATED_ELEMENTS
    return is_large_and_wide and not table.get_names_by_role(ROLE_WEIGHT) and compute_sample_size(*shape) == shape[0]


def draw_sample(
    rows: ScaledTable, moments: Moments, seed: int, shards: ShardNames = None, with_values: bool = True
) -> tuple[Sample, Array]:
    """Return the sampled inliers in `shards`, and their extreme values for parallel analysis, of shape (count, 3).

    The merged sample does not depend on how the table is sharded. Its `values` have no rows unless `with_values`.
    """
    table, column_count = rows.table, len(rows.scaling.variables)
    sampled_indices = sample_row_indices(table.retained_row_count, column_count, seed)
    draw_order = np.argsort(sampled_indices)
    sorted_indices = sampled_indices[draw_order]
    start_indices = accumulate((shard_metadata.retained_row_count for shard_metadata in table.shards), initial=0)
    offsets = {shard_metadata.shard: start for shard_metadata, start in zip(table.shards, start_indices, strict=False)}
    schema = table.make_labeled_schema([pa.field(*field) for field in SAMPLE_FIELDS])
    tails = _find_reachable_tails(rows, moments)
    values, extremes, batches = [np.empty((0, column_count))], [np.empty((0, 3))], []

    for shard_metadata, block, inlier_mask in rows.read_preprocessed_blocks(with_labels=True, shards=shards):
        offset = offsets[shard_metadata.shard]
        offsets[shard_metadata.shard] += len(block.values)
        start, stop = np.searchsorted(sorted_indices, [offset, offset + len(block.values)])
        indices, draws = sorted_indices[start:stop] - offset, draw_order[start:stop]
        indices, draws = indices[inlier_mask[indices]], draws[inlier_mask[indices]]
        labels = {name: column.take(indices) for name, column in block.passthrough_columns.items()}
        sampled = replace(block, row_numbers=block.row_numbers[indices], passthrough_columns=labels)
        weights = pa.nulls(len(indices), pa.float64()) if block.weights is None else block.weights[indices]
        files = pa.repeat(shard_metadata.file, len(indices))
        batches.append(table.make_labeled_batch(schema, sampled, files, sampled.row_numbers, weights, draws))
        if with_values:
            values.append(rows.scale_block(replace(block, values=block.values[indices])))
        if tails is not None and inlier_mask.any():
            extremes.append(
                tails.find_extreme_values(*select_rows(inlier_mask, rows.scale_block(block), block.weights))
            )
    return Sample(np.vstack(values), pa.Table.from_batches(batches, schema)), np.vstack(extremes)


def _find_reachable_tails(rows: ScaledTable, moments: Moments) -> TailThresholds | None:
    """Return None if parallel analysis needs no extreme values, or the columns' ranges show that there are none."""
    if not is_simulated(moments):
        return None
    tails = TailThresholds.from_moments(moments, rows.scaling)
    scaled_ranges = rows.scaling.transform(np.array([moments.minimum, moments.maximum]))
    is_reachable = rows.table.get_names_by_role(ROLE_WEIGHT) or len(tails.find_extreme_values(scaled_ranges, None))
    return tails if is_reachable else None


def merge_samples(samples: Sequence[Sample], extremes: Sequence[Array]) -> tuple[Sample, Array]:
    """Concatenate the results of `draw_sample` for consecutive batches of shards."""
    values, rows = [sample.values for sample in samples], [sample.rows for sample in samples]
    return Sample(np.vstack(values), pa.concat_tables(rows)), np.vstack(extremes)
