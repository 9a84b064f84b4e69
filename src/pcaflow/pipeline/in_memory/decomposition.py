"""Preprocess and decompose rows in memory: the steps that a fit shares with each refit of resampled rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pcaflow.numerics import arrays
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.fitting import Fit, compute_moments, scale_rows
from pcaflow.numerics.gram import concatenate_blocks
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import Scaling, get_column_indexer, select_analyzed_moments
from pcaflow.numerics.spectrum import ComponentsSetting, check_problem_size
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.numerics.verification import VerificationCheck
from pcaflow.pipeline.decomposition import Alignment, compute_gram, decompose_gram, scale_columns, verify_decomposition
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.preprocessing import fit_preprocessor
from pcaflow.pipeline.tables import RawTable
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.settings.steps import PreprocessorSettings
from pcaflow.table.parsing import select_rows
from pcaflow.table.table import ShardMetadata, Table, make_numeric_table

SOURCE_NAME = "The data"  # stands for the file name in messages


@dataclass(frozen=True)
class RawData:
    """Cleaned rows that are not yet preprocessed, and their table."""

    table: Table
    rows: RowBatch | BatchStream  # `Rows` only if they have no categories and no censored values
    moments: Moments | None = None  # of `rows`, if they are already computed
    source: RawTable | None = None  # the same rows with their labels, if the data were scanned

    @staticmethod
    def from_rows(rows: RowBatch, columns: Table | Sequence[str]) -> RawData:
        """Wrap `rows`, such as a fold or a permutation. `columns` is their table, or the names of `rows.values`."""
        row_count = len(rows.values)
        if isinstance(columns, Table):
            table = replace(columns, shards=[ShardMetadata("", "", 0, row_count)])
        else:
            table = make_numeric_table(columns, row_count)
            table = replace(table, cleaning=replace(table.cleaning, categories=list(rows.categories)))
        is_numeric = rows.censoring_direction is None and not rows.categories
        return RawData(table, rows if is_numeric else BatchStream.from_batch(rows, table.variables))


def decompose_matrix(
    values: Array,
    weights: Array | None,
    names: Sequence[str],
    scaling_method: str,
    components: ComponentsSetting,
    *,
    fixed_scales: Mapping[str, float] | None = None,
    moments: Moments | None = None,
    reference: Model | None = None,
    preprocessing_checks: Sequence[VerificationCheck] = (),
    verify: bool = True,
    thread_count: int | None = None,
) -> Fit:
    """Run scale, gram, eigen and verify on preprocessed `values`, of shape (rows, len(names)).

    `moments` are those of `values`, if they are already computed. The other options are those of `fit_model`.
    """
    check_problem_size(min(values.shape), components)
    moments = moments or compute_moments(values, weights, thread_count)
    scaling = scale_columns(moments, names, scaling_method, fixed_scales)
    moments = select_analyzed_moments(moments, names, scaling)
    alignment = Alignment(scaling.variables, reference.scaling.variables, reference.components) if reference else None

    def read_scaled_matrix() -> arrays.WeightedRows:
        return scale_matrix(values, names, scaling, thread_count), weights

    with limit_blas_threads():
        gram = compute_gram(moments, scaling, read_scaled_matrix, thread_count)
        matrix, factor = gram.matrix, gram.dual_factor
        pairs, spectrum, _ = decompose_gram(
            matrix, gram.metadata.total_variance, factor, components, alignment, thread_count
        )
        verification = None
        if verify:
            verification = verify_decomposition(matrix, factor, pairs, spectrum, preprocessing_checks, thread_count)
    return Fit(moments, scaling, gram, spectrum, pairs.method, verification)


def preprocess_rows(data: RawData, settings: PreprocessorSettings) -> tuple[Preprocessor, RowBatch]:
    """Return the fitted preprocessor and the preprocessed inliers. Rows that it leaves unchanged are not copied."""
    table, rows = data.table, data.rows
    if isinstance(rows, BatchStream):
        stream = rows
    elif settings.has_preprocessing_method:
        stream = BatchStream.from_batch(replace(rows, values=np.asarray(rows.values, np.float64)), table.variables)
    else:
        return Preprocessor(table.variables), rows
    preprocessor = fit_preprocessor(table, stream, settings)
    if isinstance(rows, RowBatch) and not preprocessor.has_effect:
        return preprocessor, rows
    blocks = (preprocessor.transform(block, SOURCE_NAME) for block in stream.iter_batches())
    inliers = (
        (select_rows(block.values, block.fit_mask), None if block.weights is None else block.weights[block.fit_mask])
        for block in blocks
    )
    buffer = np.empty((stream.row_count - preprocessor.outlier_count, len(preprocessor.output_names)), order="F")
    return preprocessor, RowBatch(*concatenate_blocks(inliers, buffer))


def scale_matrix(values: Array, names: Sequence[str], scaling: Scaling, thread_count: int | None) -> Array:
    return scale_rows(values[:, get_column_indexer(scaling.variables, names)], scaling, thread_count)
