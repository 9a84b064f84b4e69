"""Take folds, resamples and permutations of the raw rows through the whole pipeline, preprocessing included."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.spectrum import ComponentsSetting
from pcaflow.pipeline.in_memory.decomposition import RawData, decompose_matrix, preprocess_rows
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.scored_rows import ScoredRows
from pcaflow.pipeline.tables import RawTable, ShardNames
from pcaflow.preprocessing.categories import decode_value_labels
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.settings.steps import PreprocessorSettings
from pcaflow.statistics.model_selection import select_model_parameters
from pcaflow.statistics.sampling import compute_raw_sample_size, sample_sorted_indices
from pcaflow.table.table import Table


@dataclass(frozen=True)
class Refit:
    """An unverified fit of resampled rows. Its variables may be fewer than those of the full fit, or others."""

    model: Model  # without limits or rotation
    fit: Fit

    def score_rows(self, rows: RowBatch) -> ScoredRows:
        """Score other raw `rows`. A category level that the refit lacks is imputed."""
        return self.model.score_rows(rows, warn=ignore_warning)


@dataclass(frozen=True)
class RawRows:
    """Lazy access to the cleaned rows before preprocessing, and the pipeline that is fitted to them."""

    table: Table
    settings: PreprocessorSettings  # from `build_refit_settings`
    read_all: Callable[[], RowBatch]
    read_sample: Callable[[], RowBatch]
    read_rows: Callable[[Indices], RowBatch]  # at sorted indices

    @staticmethod
    def from_stream(table: Table, stream: BatchStream, settings: PreprocessorSettings) -> RawRows:
        def read_rows(indices: Indices) -> RowBatch:
            return concatenate_rows(select_from_batches(stream.iter_batches(), indices))

        return RawRows(
            table,
            settings,
            lambda: read_rows(np.arange(stream.row_count)),
            lambda: read_rows(_select_sample_indices(table, settings.seed)),
            read_rows,
        )

    @cached_property
    def sample(self) -> RowBatch:
        """The seeded sample in table order, outliers included. Up to `compute_raw_sample_size`, it has every row."""
        return self.read_sample()

    def draw_subsample(self, max_row_count: int) -> RowBatch:
        """Return at most `max_row_count` seeded rows of `sample`, to bound the cost of refits."""
        return take_rows(self.sample, sample_sorted_indices(len(self.sample.values), max_row_count, self.settings.seed))

    def fit_preprocessor(self, rows: RowBatch) -> tuple[Preprocessor, RowBatch]:
        """Return the preprocessor fitted to the raw `rows`, and its output for their inliers."""
        return preprocess_rows(RawData.from_rows(rows, self.table), self.settings)

    def refit_model(self, rows: RowBatch, components: ComponentsSetting) -> Refit:
        """Fit preprocessing, scaling and at most `components` components to the raw `rows`.

        Raises PcaflowError if `rows` cannot be fitted, as when a resample has no observed value in a column.
        """
        data = RawData.from_rows(rows, self.table)
        preprocessor, inliers = preprocess_rows(data, self.settings)
        if isinstance(components, int):
            components = min(components, *inliers.values.shape)
        fit = decompose_matrix(
            inliers.values,
            inliers.weights,
            preprocessor.output_names,
            self.settings.scaling,
            components,
            fixed_scales=preprocessor.fixed_scales,
            verify=False,
            thread_count=1,
        )
        if isinstance(components, int):
            components = min(components, len(fit.spectrum.eigenvalues))
        selection = select_model_parameters(fit, components, alpha=0.01)
        return Refit(Model.from_fit(data.table, preprocessor, fit.scaling, fit.spectrum, selection), fit)


def ignore_warning(message: str) -> None:
    """Discard `message`, which is about a resample and not about the user's table."""


def take_rows(rows: RowBatch, indices: Indices) -> RowBatch:
    """Return the raw `rows` at `indices`, which may repeat: a fold, a subsample or a bootstrap resample."""
    return RowBatch(
        rows.values[indices],
        None if rows.weights is None else rows.weights[indices],
        None if rows.censoring_direction is None else rows.censoring_direction[indices],
        {name: column.take(indices) for name, column in rows.categories.items()},
    )


def permute_columns(rows: RowBatch, rng: np.random.Generator) -> RowBatch:
    """Permute the observed values of each column of the raw `rows` independently.

    Censoring moves with its value. Weights and missing values do not move, so rows keep their pattern of them.
    """
    orders = _draw_orders(np.isnan(rows.values).T, rng).T
    return RowBatch(
        np.take_along_axis(rows.values, orders, axis=0),
        rows.weights,
        None if rows.censoring_direction is None else np.take_along_axis(rows.censoring_direction, orders, axis=0),
        {
            name: column.take(_draw_orders(column.is_null().to_numpy(zero_copy_only=False)[None], rng)[0])
            for name, column in rows.categories.items()
        },
    )


def _draw_orders(missing_mask: Mask, rng: np.random.Generator) -> Indices:
    """Return a permutation for each column that fixes its missing values. Both arrays have shape (columns, rows)."""
    orders = np.tile(np.arange(missing_mask.shape[1]), (len(missing_mask), 1))
    if not missing_mask.any():
        return rng.permuted(orders, axis=1, out=orders)
    for order, is_observed in zip(orders, ~missing_mask, strict=True):
        order[is_observed] = rng.permutation(order[is_observed])
    return orders


def concatenate_rows(batches: Sequence[RowBatch]) -> RowBatch:
    """Concatenate raw `batches`, of which at least one has rows."""
    batches = [batch for batch in batches if len(batch.values)]
    weights: Array | None = None
    if batches[0].weights is not None:
        weights = np.concatenate([batch.row_weights for batch in batches])
    directions = [
        np.zeros(batch.values.shape, np.int8) if batch.censoring_direction is None else batch.censoring_direction
        for batch in batches
    ]
    return RowBatch(
        np.ascontiguousarray(np.vstack([batch.values for batch in batches]), np.float64),
        weights,
        np.vstack(directions) if any(direction.any() for direction in directions) else None,
        {name: pa.concat_arrays([batch.categories[name] for batch in batches]) for name in batches[0].categories},
    )


def draw_raw_sample(rows: RawTable, seed: int, shards: ShardNames = None) -> RowBatch:
    """Return the rows of `RawRows.sample` that are in `shards`. The sample does not depend on the sharding."""
    table, batches = rows.table, []
    indices = _select_sample_indices(table, seed)
    offsets = accumulate((shard.retained_row_count for shard in table.shards), initial=0)
    for shard, offset in zip(table.shards, offsets, strict=False):
        if shards is None or shard.shard in shards:
            blocks = (RowBatch.from_input(block) for _, block in rows.read_raw_blocks(shards=[shard.shard]))
            batches += select_from_batches(blocks, indices - offset)
    return concatenate_rows(batches) if batches else RowBatch(np.empty((0, len(table.variables))))


def _select_sample_indices(table: Table, seed: int) -> Indices:
    row_count, column_count = table.retained_row_count, len(table.variables) + len(table.categories)
    return sample_sorted_indices(row_count, compute_raw_sample_size(row_count, column_count), seed)


def select_from_batches(batches: Iterable[RowBatch], indices: Indices) -> list[RowBatch]:
    """Return the non-empty parts of consecutive `batches` at the sorted `indices`, with value labels decoded."""
    selected, offset = [], 0
    for batch in batches:
        start, stop = np.searchsorted(indices, [offset, offset + len(batch.values)])
        if start < stop:
            decoded = replace(batch, categories=decode_value_labels(batch))
            selected.append(take_rows(decoded, indices[start:stop] - offset))
        offset += len(batch.values)
    return selected
