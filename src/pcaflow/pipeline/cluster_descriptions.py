"""The step that describes each cluster by its size, variables, labels and typical rows, in one pass over the rows."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.numerics.arrays import Array, Indices, compute_squared_norms
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.tables import RawTable
from pcaflow.preprocessing.levels import normalize_level
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics.clustering.contrasts import LevelSums, VariableSums, list_variable_contrasts, sort_contrasts
from pcaflow.statistics.clustering.records import ClusterDescription, TypicalRow
from pcaflow.table.columns import ROLE_SUPPLEMENTARY
from pcaflow.table.parsing import convert_to_text
from pcaflow.table.table import Table

type LabeledBatch = tuple[RowBatch, list[pa.Array]]  # raw rows, and their columns `table.labels`

TYPICAL_ROW_COUNT = 5
MAX_LEVEL_COUNT = 1000  # a label with more levels identifies rows


def iter_labeled_batches(rows: RawTable) -> Iterator[LabeledBatch]:
    for shard_metadata, block in rows.read_raw_blocks(with_labels=True):
        yield RowBatch.from_input(block, shard_metadata.file), rows.table.get_label_arrays(block)


def describe_clusters(
    model: Model, table: Table, batches: Iterable[LabeledBatch], stability: list[float]
) -> list[ClusterDescription]:
    """Describe the clusters of `model`, if it has any. `stability` has a value for each cluster, or is empty."""
    if model.cluster_centers is None:
        return []
    accumulator = _ClusterAccumulator(model, table, model.cluster_centers)
    for batch, labels in batches:
        accumulator.add_batch(batch, labels)
    return accumulator.build_descriptions(stability)


class _ClusterAccumulator:
    def __init__(self, model: Model, table: Table, centers: Array) -> None:
        self._model, self._table, self._centers, cluster_count = model, table, centers, len(centers)
        source_indices = {name: index for index, name in enumerate(table.variables)}
        analyzed = [(index, name) for index, name in enumerate(model.scaling.variables) if name in source_indices]
        self._analyzed_indices = [index for index, _ in analyzed]
        self._source_indices = [source_indices[name] for _, name in analyzed]
        self._supplementary_names = table.get_names_by_role(ROLE_SUPPLEMENTARY)
        self._names = [*(name for _, name in analyzed), *self._supplementary_names]
        self._source_sums, self._analyzed_sums = (VariableSums(cluster_count, len(self._names)) for _ in range(2))
        self._level_sums = {
            column.name: LevelSums(cluster_count) for column in table.labels if column.role != ROLE_SUPPLEMENTARY
        }
        self._row_counts, self._weights = np.zeros(cluster_count, np.int64), np.zeros(cluster_count)
        self._nearest_rows: list[list[tuple[float, TypicalRow]]] = [[] for _ in centers]

    def add_batch(self, batch: RowBatch, labels: list[pa.Array]) -> None:
        scored = self._model.score_rows(batch, batch.file, is_new=False)
        cluster_indices = self._model.assign_clusters(scored.scores) - 1
        self._row_counts += np.bincount(cluster_indices, minlength=len(self._centers))
        if not scored.inlier_mask.any():
            return
        # Relative to the variance and in single precision, so that rounding error breaks no tie.
        distances = compute_squared_norms(scored.scores - self._centers[cluster_indices]) / self._model.total_variance
        distances = distances.astype(np.float32).astype(np.float64)
        self._add_typical_rows(batch, labels, np.where(scored.inlier_mask, cluster_indices, -1), distances)

        mask = scored.inlier_mask
        weights, cluster_indices = batch.row_weights[mask], cluster_indices[mask]
        self._weights += np.bincount(cluster_indices, weights, len(self._centers))
        columns = {column.name: values.filter(mask) for column, values in zip(self._table.labels, labels, strict=True)}
        supplementary = [
            pc.cast(columns[name], pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            for name in self._supplementary_names
        ]
        for sums, values in (
            (self._source_sums, batch.values[:, self._source_indices]),
            (self._analyzed_sums, scored.scaled[:, self._analyzed_indices]),
        ):
            sums.add_rows(np.column_stack([values[mask], *supplementary]), weights, cluster_indices)
        for name in list(self._level_sums):
            self._add_levels(name, columns[name], weights, cluster_indices)

    def _add_levels(self, name: str, values: pa.Array, weights: Array, cluster_indices: Indices) -> None:
        encoded, sums = pc.dictionary_encode(values, "encode"), self._level_sums[name]
        if len(encoded.dictionary) <= MAX_LEVEL_COUNT:
            levels = list(map(normalize_level, convert_to_text(encoded.dictionary).fill_null("").to_pylist()))
            sums.add_rows(levels, encoded.indices.to_numpy(), weights, cluster_indices)
        if max(len(encoded.dictionary), len(sums.index_by_level)) > MAX_LEVEL_COUNT:
            del self._level_sums[name]

    def _add_typical_rows(
        self, batch: RowBatch, labels: list[pa.Array], cluster_indices: Indices, distances: Array
    ) -> None:
        assert batch.row_numbers is not None
        for cluster_index, nearest_rows in enumerate(self._nearest_rows):
            members = np.flatnonzero(cluster_indices == cluster_index)
            for index in members[np.argsort(distances[members], kind="stable")[:TYPICAL_ROW_COUNT]]:
                values, row_number = [column[index].as_py() for column in labels], int(batch.row_numbers[index])
                name = self._table.format_row_name(values, row_number)
                nearest_rows.append((distances[index], TypicalRow(name, batch.file, row_number, values)))
            nearest_rows[:] = sorted(nearest_rows, key=lambda item: item[0])[:TYPICAL_ROW_COUNT]

    def build_descriptions(self, stability: list[float]) -> list[ClusterDescription]:
        variables = list_variable_contrasts(self._names, self._source_sums, self._analyzed_sums)
        test_count = len(self._centers) * sum(sums.count_testable_levels() for sums in self._level_sums.values())
        levels = [sums.list_contrasts(name, test_count) for name, sums in self._level_sums.items()]
        return [
            ClusterDescription(
                number=index + 1,
                row_count=int(self._row_counts[index]),
                fraction=float(self._weights[index] / self._weights.sum()),
                stability=stability[index] if stability else None,
                variables=variables[index],
                levels=sort_contrasts([contrast for by_cluster in levels for contrast in by_cluster[index]]),
                typical_rows=[row for _, row in self._nearest_rows[index]],
            )
            for index in range(len(self._centers))
        ]
