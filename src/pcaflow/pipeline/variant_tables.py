"""The step that selects a variant's rows and columns from the shards that the analysis has read."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.numerics.moments import Moments, compute_row_block_moments, merge_all_moments
from pcaflow.numerics.scaling import MAX_GRAM_SIZE, is_wide
from pcaflow.pipeline.cleaning import CleaningResult, clean_table, scan_shard
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.projection import score_table
from pcaflow.pipeline.tables import RawTable
from pcaflow.preprocessing.rows import count_by_column
from pcaflow.settings.steps import InferenceSettings
from pcaflow.statistics.influential_rows import INFLUENTIAL_ROW_COUNT
from pcaflow.statistics.outliers import find_largest_indices
from pcaflow.statistics.sensitivity import MAX_COMPARED_COMPONENTS
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.column_names import NameIndex
from pcaflow.table.columns import DTYPE_FLOAT
from pcaflow.table.table import ShardMetadata, Table

INFLUENTIAL_ROW_REASON = "it is among the most influential rows"
MAX_INFLUENTIAL_FRACTION = 0.05


class InfluentialCandidate(NamedTuple):
    contribution: float  # to one component, up to a constant factor
    shard_index: int
    row_number: int
    name: str


def check_applicability(table: Table, keys: Collection[str]) -> None:
    """Raise if an automatic variant that overrides `keys` would only repeat the analysis of `table`."""
    has_dropped_values = any(f"missing value in {name}" in table.dropped_counts for name in table.variables)
    has_dropped_levels = any(f"missing value in {name}" in table.dropped_counts for name in table.categories)
    if "missing" in keys and not (table.missing_counts or has_dropped_values or has_dropped_levels):
        raise PcaflowError("No value is missing.")
    if "nondetects" in keys and not table.censored_counts:
        raise PcaflowError("No value is censored.")
    if "transform" in keys and not table.variables:
        raise PcaflowError("No variable is numeric.")


def clean_variant(rows: RawTable, settings: InferenceSettings) -> CleaningResult:
    """Scan and clean the shards of `rows` again, under a variant's `settings`."""
    shards = rows.table.shards
    read_metadata = rows.open_shard(shards[0].shard).read_metadata
    cleaning = CleaningOptions.from_settings(
        read_metadata.remove_applied_settings(settings), NameIndex(rows.table.names)
    )
    _check_columns_were_read(rows.table, cleaning)
    scans = [
        ScannedShard(shard.shard, shard.file, scan_shard(rows.open_shard(shard.shard), settings, len(shards) > 1))
        for shard in shards
    ]
    return clean_table(scans, settings, rows.open_shard)


def _check_columns_were_read(table: Table, cleaning: CleaningOptions) -> None:
    """Reading omits the values of an excluded column, and the spelling of a number that is no label."""
    original = table.cleaning
    new_rules = [rule for rule in cleaning.drop_rows if rule not in original.drop_rows]
    if names := sorted(original.skipped_columns - (cleaning.skipped_columns - {rule.column for rule in new_rules})):
        raise PcaflowError(
            f"The analysis excludes {names[0]!r}, so its values were not read. Repeat it under the variant's `exclude`,"
            " or list it under the analysis's `labels` instead."
        )
    text_columns = {
        *original.labels,
        *original.categories,
        *(rule.column for rule in original.drop_rows if rule.matches),
    }
    required_columns = {*cleaning.categories, *(rule.column for rule in new_rules if rule.matches)} - text_columns
    for column in table.columns if required_columns else []:
        if column.name in required_columns and column.dtype == DTYPE_FLOAT:
            raise PcaflowError(
                f"It needs the text of {column.name!r}, which was read as numbers."
                " List it under the analysis's `labels`."
            )


def drop_influential_rows(rows: RawTable, model: Model) -> CleaningResult:
    """Drop the top contributors to the compared components. `dropped_rows` has only those rows."""
    table, influential_rows = rows.table, sorted(_find_influential_rows(rows, model).items())
    shards = [
        _drop_shard_rows(shard, [number for (shard_index, number), _ in influential_rows if shard_index == index])
        for index, shard in enumerate(table.shards)
    ]
    dropped_counts = table.dropped_counts | {INFLUENTIAL_ROW_REASON: len(influential_rows)}
    table, moments = _measure_rows(
        RawTable(replace(table, shards=shards, dropped_counts=dropped_counts), rows.open_shard)
    )
    dropped_rows = (
        (table.shards[index].file, number, INFLUENTIAL_ROW_REASON, name) for (index, number), name in influential_rows
    )
    return CleaningResult(table, moments, dropped_rows)


def _find_influential_rows(rows: RawTable, model: Model) -> dict[tuple[int, int], str]:
    """Return the names by shard index and row number: each component's largest contributor, then its second, …"""
    table, count = rows.table, min(MAX_COMPARED_COMPONENTS, model.component_count)
    shard_indices = {shard.shard: index for index, shard in enumerate(table.shards)}
    top_rows: list[list[InfluentialCandidate]] = [[] for _ in range(count)]
    for shard, block, scored in score_table(model, rows):
        weights = scored.inlier_mask * (1.0 if block.weights is None else block.weights)
        for candidates, scores in zip(top_rows, scored.scores.T, strict=False):
            contributions = weights * scores**2
            threshold = candidates[-1].contribution if len(candidates) == INFLUENTIAL_ROW_COUNT else 0
            for index in find_largest_indices(contributions, INFLUENTIAL_ROW_COUNT).tolist():
                if contributions[index] > threshold:
                    number = int(block.row_numbers[index])
                    name = table.format_row_name(table.get_row_labels(block, index), number)
                    candidates.append(
                        InfluentialCandidate(contributions[index], shard_indices[shard.shard], number, name)
                    )
            candidates[:] = sorted(candidates, key=lambda row: -row.contribution)[:INFLUENTIAL_ROW_COUNT]
    names = {
        (row.shard_index, row.row_number): row.name
        for position in range(INFLUENTIAL_ROW_COUNT)
        for candidates in top_rows
        for row in candidates[position : position + 1]
    }
    return dict(list(names.items())[: max(1, int(MAX_INFLUENTIAL_FRACTION * table.retained_row_count))])


def _drop_shard_rows(shard: ShardMetadata, row_numbers: list[int]) -> ShardMetadata:
    if not row_numbers:
        return shard
    aggregate_rows = shard.aggregate_rows | {INFLUENTIAL_ROW_REASON: [row - shard.row_offset for row in row_numbers]}
    return replace(shard, retained_row_count=shard.retained_row_count - len(row_numbers), aggregate_rows=aggregate_rows)


def _measure_rows(rows: RawTable) -> tuple[Table, Moments | None]:
    """Return the table with its missing and censored values counted again, and its moments if no number is missing."""
    table, names = rows.table, rows.table.variables
    missing_counts: Counter[str] = Counter()
    censored_counts: Counter[str] = Counter()
    with_cross_products = not is_wide(table.retained_row_count, len(names)) and len(names) <= MAX_GRAM_SIZE

    def iter_block_moments() -> Iterator[Moments]:
        for _, block in rows.read_raw_blocks():
            missing_counts.update(block_counts := count_by_column(names, np.isnan(block.values)))
            missing_counts.update({name: levels.null_count for name, levels in block.categories.items()})
            if block.censoring_direction is not None:
                censored_counts.update(count_by_column(names, block.censoring_direction != 0))
            if names and not block_counts:
                yield compute_row_block_moments(block.values, block.weights, with_cross_products)

    moments = merge_all_moments(iter_block_moments())
    table = replace(table, missing_counts=dict(+missing_counts), censored_counts=dict(censored_counts))
    return table, moments if table.missing_counts.keys().isdisjoint(names) else None
