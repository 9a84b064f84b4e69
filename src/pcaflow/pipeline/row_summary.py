"""The step that computes T² and Q for each row, and all of the report's sums, in one pass over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices, Mask, select_rows
from pcaflow.numerics.moments import Moments
from pcaflow.pipeline.county_sums import CountySums
from pcaflow.pipeline.label_sums import LabelSums
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.projection import BatchConsumer, score_table
from pcaflow.pipeline.rotated_components import append_rotated_scores, compute_score_deviations
from pcaflow.pipeline.row_statistics import convert_label_value, identify_rows
from pcaflow.pipeline.scored_rows import ScoredRows
from pcaflow.pipeline.tables import RawTable
from pcaflow.statistics.bootstrap import get_group_basis, plan_resampling
from pcaflow.statistics.influential_rows import MAX_TRACKED_COMPONENTS, InfluentialRow
from pcaflow.statistics.interpretation import compute_row_contributions, compute_row_cos2
from pcaflow.statistics.outliers import Distances, format_top_contributors
from pcaflow.statistics.random_groups import GroupSums, compute_stratum_group_count
from pcaflow.statistics.retention import make_replicate_rng
from pcaflow.statistics.row_diagnostics import DiagnosticsAccumulator, Outlier, is_detailed
from pcaflow.statistics.top_rows import RowIdentity, TopRowAccumulator
from pcaflow.table.row_filter import CleanBatch
from pcaflow.table.table import ShardMetadata, Table, make_float_fields
from pcaflow.table.writing import make_component_names


@dataclass(frozen=True)
class RowSummary:
    diagnostics: DiagnosticsAccumulator
    top_rows: TopRowAccumulator
    label_sums: LabelSums
    county_sums: CountySums
    group_sums: Array  # for the bootstrap; empty if it resamples single rows


def build_distance_schema(table: Table, model: Model) -> pa.Schema:
    """Return the schema of rows.parquet. It has cos² and contributions unless the table is too large for them."""
    names = ["T2", "Q"]
    if is_detailed(table.retained_row_count, model.component_count):
        names += [
            f"{prefix}_{name}"
            for prefix in ("cos2", "contribution")
            for name in make_component_names(model.component_count)
        ]
    return table.make_labeled_schema([pa.field("row", pa.int64()), *make_float_fields(names)])


def summarize_rows(
    model: Model,
    rows: RawTable,
    moments: Moments,
    components: Array,
    consume_batch: BatchConsumer,
    *,
    shards: Sequence[str],
    resamples: int | None,
    seed: int,
    county_label: str | bool,
) -> RowSummary:
    """Pass the distances of the rows in `shards` to `consume_batch`, and return their sums.

    `components` are all that were computed, of shape (variables, rank): plots need two even if one is retained.
    `county_label` names the label with county codes, or says whether to detect one.
    """
    table = rows.table
    accumulator = _RowAccumulator(table, model, moments, components, county_label)
    bootstrap_sums = _create_group_sums(table, model, moments, components, shards, resamples, seed)
    for shard_metadata, batch, scored in score_table(model, rows, shards):
        consume_batch(accumulator.add_batch(shard_metadata, batch, scored))
        if bootstrap_sums is not None:
            bootstrap_sums.add_rows(*select_rows(scored.inlier_mask, scored.scaled, batch.weights))
    group_sums = np.empty((0, 0, 0)) if bootstrap_sums is None else bootstrap_sums.compute_sums()
    return RowSummary(
        accumulator.diagnostics, accumulator.top_rows, accumulator.label_sums, accumulator.county_sums, group_sums
    )


def _create_group_sums(
    table: Table,
    model: Model,
    moments: Moments,
    components: Array,
    shards: Sequence[str],
    resamples: int | None,
    seed: int,
) -> GroupSums | None:
    column_count, shard_names = len(model.components), set(shards)
    plan = plan_resampling(moments.row_count, column_count, model.component_count, resamples)
    if not plan.resample_count or plan.group_count is None:
        return None
    row_counts = {
        index: shard_metadata.retained_row_count
        for index, shard_metadata in enumerate(table.shards)
        if shard_metadata.shard in shard_names
    }
    group_count = compute_stratum_group_count(plan.group_count, sum(row_counts.values()), table.retained_row_count)
    if not group_count:
        return None
    basis = get_group_basis(components, model.component_count)
    return GroupSums(group_count, column_count, make_replicate_rng(seed, 2, min(row_counts)), basis)


class _RowAccumulator:
    def __init__(
        self, table: Table, model: Model, moments: Moments, components: Array, county_label: str | bool
    ) -> None:
        self._table, self._model, self._moments = table, model, moments
        self._plotted_components = components[:, : max(2, model.component_count)]
        self._mean_scores = model.scaling.project_rows(moments.mean[None], model.components)[0]
        self._is_detailed = is_detailed(table.retained_row_count, model.component_count)
        self._schema = build_distance_schema(table, model)
        self.diagnostics = DiagnosticsAccumulator.create_empty(model.component_count)
        self.top_rows = TopRowAccumulator.create_empty(compute_score_deviations(model))
        self.label_sums = LabelSums.create_empty(table, model)
        self.county_sums = CountySums.create_empty(table, county_label)

    def add_batch(self, shard_metadata: ShardMetadata, batch: CleanBatch, scored: ScoredRows) -> pa.RecordBatch:
        """Add `batch` to the sums, and return its distances. A row excluded from the fit has zero contributions."""
        eigenvalues, label_columns = self._model.eigenvalues, self._table.get_label_arrays(batch)
        scaled, inlier_mask, distances, scores = (
            scored.scaled,
            scored.inlier_mask,
            scored.distances,
            scored.distances.scores,
        )
        contributions = compute_row_contributions(scores, batch.weights, eigenvalues, self._moments.variance_divisor)
        contributions[~inlier_mask] = 0
        statistics = (("t2", distances.t2, scored.t2_exceeds_limit), ("q", distances.q, scored.q_exceeds_limit))
        for name, values, exceeds_limit in statistics:
            self.diagnostics.count_exceedances(name, exceeds_limit, inlier_mask)
            self.diagnostics.update_outliers(
                name, values, partial(self._describe_outlier, shard_metadata, batch, distances, name)
            )
        labels = {column.name: values for column, values in zip(self._table.labels, label_columns, strict=True)}
        self.county_sums.add_rows(labels, scores, batch.weights, self._model)
        name_columns = {self._table.key_column, self._table.caption_column, *self.county_sums.means_by_label}
        name_labels = {name: values for name, values in labels.items() if name in name_columns}
        identify = partial(identify_rows, shard_metadata.file, batch.row_numbers, name_labels)
        self.top_rows.add_rows(append_rotated_scores(self._model, scores), identify)
        describe_contributor = partial(self._describe_contributor, batch, scaled, contributions, inlier_mask, identify)
        self.diagnostics.update_contributions(select_rows(inlier_mask, contributions, None)[0], describe_contributor)
        transformed_labels = labels | self._transform_supplementary(shard_metadata, batch)
        self.label_sums.add_rows(transformed_labels, inlier_mask, scores, batch.weights, self._mean_scores, self._model)
        details = [*compute_row_cos2(scores, scaled).T, *contributions.T] if self._is_detailed else []
        return pa.record_batch(
            [*label_columns, batch.row_numbers, distances.t2, distances.q, *details], schema=self._schema
        )

    def _transform_supplementary(self, shard_metadata: ShardMetadata, batch: CleanBatch) -> dict[str, pa.Array]:
        if (preprocessor := self._model.preprocessor.supplementary) is None:
            return {}
        values = preprocessor.transform(self._table.select_supplementary(batch), shard_metadata.file).values
        return {name: pa.array(column) for name, column in zip(preprocessor.output_names, values.T, strict=True)}

    def _describe_outlier(
        self, shard_metadata: ShardMetadata, batch: CleanBatch, distances: Distances, statistic: str, index: int
    ) -> Outlier:
        model, row_number, labels = self._model, int(batch.row_numbers[index]), self._table.get_row_labels(batch, index)
        scaled = distances.scaled[index]
        return Outlier(
            file=shard_metadata.file,
            row_number=row_number,
            label=self._table.format_row_name(labels, row_number),
            labels=[convert_label_value(label) for label in labels],
            t2=float(distances.t2[index]),
            q=float(distances.q[index]),
            top_contributors=format_top_contributors(
                scaled, model.eigenvalues, model.components, model.scaling.variables, statistic
            ),
            scores=scaled @ self._plotted_components,
        )

    def _describe_contributor(
        self,
        batch: CleanBatch,
        scaled: Array,
        contributions: Array,
        inlier_mask: Mask,
        identify: Callable[[Indices], list[RowIdentity]],
        inlier_index: int,
    ) -> InfluentialRow:
        index = int(np.flatnonzero(inlier_mask)[inlier_index])
        return InfluentialRow(
            name=self._table.format_row_name(self._table.get_row_labels(batch, index), int(batch.row_numbers[index])),
            row_index=inlier_index,
            weight_fraction=(1.0 if batch.weights is None else float(batch.weights[index]))
            / self._moments.total_weight,
            contributions=contributions[index, :MAX_TRACKED_COMPONENTS].copy(),
            scaled_values=scaled[index].copy() if self._moments.has_cross_products else np.empty(0),
            identity=identify(np.array([index]))[0],
        )
