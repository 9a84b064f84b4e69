"""The steps that score rows with a model, and check the scores of the fitted rows."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices, select_rows
from pcaflow.numerics.moments import Moments, compute_row_block_moments, merge_all_moments
from pcaflow.numerics.verification import ScoreChecks, check_scores, make_check, require_passed
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.scored_rows import ScoredRows
from pcaflow.pipeline.tables import RawTable, ShardNames
from pcaflow.preprocessing.rows import WarningCallback
from pcaflow.statistics.clustering.records import CLUSTER_COLUMN
from pcaflow.table.row_filter import CleanBatch
from pcaflow.table.table import ShardMetadata, Table, make_float_fields
from pcaflow.table.writing import make_component_names

type BatchConsumer = Callable[[pa.RecordBatch], object]


def score_table(
    model: Model,
    rows: RawTable,
    shards: ShardNames = None,
    *,
    is_new: bool = False,
    warn: WarningCallback | None = None,
) -> Iterator[tuple[ShardMetadata, CleanBatch, ScoredRows]]:
    """Yield each labeled block of `shards` with its scores. `is_new` selects the limits for rows not in the fit."""
    for shard_metadata, block in rows.read_raw_blocks(with_labels=True, shards=shards):
        yield shard_metadata, block, model.score_rows(block, shard_metadata.file, is_new, warn)


def build_score_schema(table: Table, model: Model, *extra_fields: pa.Field) -> pa.Schema:
    """Return the schema: labels, `row`, PC1, …, then RC1, … and `cluster` if `model` has them, `extra_fields`."""
    rotated_names = [] if model.rotation is None else make_component_names(model.component_count, "RC")
    score_fields = make_float_fields([*make_component_names(model.component_count), *rotated_names])
    if model.cluster_centers is not None:
        score_fields.append(pa.field(CLUSTER_COLUMN, pa.int64(), nullable=False))
    return table.make_labeled_schema([pa.field("row", pa.int64()), *score_fields, *extra_fields])


def compute_score_columns(model: Model, scored: ScoredRows) -> list[Array | Indices]:
    """Return one array for each score field of `build_score_schema`."""
    rotated_columns = [] if model.rotation is None else list(model.rotation.T @ scored.scores.T)
    cluster_columns = [] if model.cluster_centers is None else [model.assign_clusters(scored.scores)]
    return [*scored.scores.T, *rotated_columns, *cluster_columns]


def project_table(model: Model, rows: RawTable, shards: ShardNames, consume_batch: BatchConsumer) -> Moments | None:
    """Pass the scores of `shards` to `consume_batch`. Return the moments of the inliers' scores, if there are any."""
    schema = build_score_schema(rows.table, model)

    def compute_block_moments() -> Iterator[Moments]:
        for _, block, scored in score_table(model, rows, shards):
            consume_batch(
                rows.table.make_labeled_batch(schema, block, block.row_numbers, *compute_score_columns(model, scored))
            )
            if scored.inlier_mask.any():
                yield compute_row_block_moments(*select_rows(scored.inlier_mask, scored.scores, block.weights))

    return merge_all_moments(compute_block_moments())


def verify_scores(model: Model, batch_moments: Iterable[Moments]) -> ScoreChecks:
    """Check that the scores' variances, from `batch_moments`, equal the eigenvalues. Raises if any check fails."""
    moments = merge_all_moments(batch_moments)
    assert moments is not None
    checks = [
        make_check(
            "score_rows", "rows scored beyond or short of those fitted", abs(moments.row_count - model.row_count), 0
        ),
        *check_scores(moments, model.eigenvalues, is_centered=model.scaling.method != "none"),
    ]
    require_passed(checks)
    return ScoreChecks(True, checks)
