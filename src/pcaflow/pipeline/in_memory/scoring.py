"""The `project` step for a data frame or an array. A row's result depends on no other row."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.inference.schema_matching import iter_matched_batches
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.threads import limit_blas_threads, make_cache_sized_slices, map_in_threads
from pcaflow.pipeline.component_statistics import compute_noise_variance
from pcaflow.pipeline.in_memory.decomposition import SOURCE_NAME
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.pipeline.in_memory.reading import convert_to_shard, reshape_data
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.scored_rows import ScoredRows
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.readers.memory import ArrayAdapter, Matrix, TableAdapter
from pcaflow.table.column_names import NameIndex


def match_columns(data: TableAdapter, fitted: FittedModel) -> TableAdapter:
    """Return `data` with the model's columns: an array's are named by position, and a frame may be reshaped.

    The other functions of this module expect its result as their `data`.
    """
    model, settings = fitted.model, fitted.settings
    # A model fitted on an array has only the generated names x1, x2, ….
    has_unknown_names = fitted.is_array and not NameIndex(data.names).match_names(model.required_columns)
    if isinstance(data, ArrayAdapter) or has_unknown_names:
        for names in (fitted.input_names, model.input_names, model.required_columns):
            if len(names) == len(data.headers):
                return data.rename_columns(names)
        raise PcaflowError(
            f"X has {len(data.headers)} features, but PCA is expecting {len(fitted.input_names)} features as input. "
            f"An array's {len(data.headers)} columns are matched by position."
        )
    is_reshaped = settings.pivot or settings.samples == "columns"
    if is_reshaped and len(NameIndex(data.names).match_names(model.required_columns)) < len(model.required_columns):
        return reshape_data(data, settings, fitted.decimal_separator)
    return data


def compute_scores(data: TableAdapter, fitted: FittedModel, rotation: Array | None = None) -> Array:
    """Return the scores, of shape (rows, components), multiplied by `rotation` if it is given."""

    def select_scores(scored: ScoredRows) -> Array:
        return scored.scores if rotation is None else scored.scores @ rotation

    return _score_rows(data, fitted, select_scores, fitted.model.component_count)


def compute_distances(data: TableAdapter, fitted: FittedModel) -> Array:
    """Return T² and Q, of shape (2, rows)."""
    return _score_rows(data, fitted, lambda scored: np.column_stack([scored.t2, scored.q]), 2).T


def compute_diagnostics(data: TableAdapter, fitted: FittedModel, is_new: bool) -> dict[str, Matrix]:
    """Return T², Q and whether each exceeds its limit, by column name. `is_new` selects the limits for new rows."""

    def select_diagnostics(scored: ScoredRows) -> Array:
        return np.column_stack([scored.t2, scored.q, scored.t2_exceeds_limit, scored.q_exceeds_limit])

    if reason := fitted.model.limits["reason"]:
        warnings.warn(reason, stacklevel=3)
    t2, q, t2_flags, q_flags = _score_rows(data, fitted, select_diagnostics, 4, is_new).T
    return {"T2": t2, "Q": q, "T2_beyond_limit": t2_flags == 1, "Q_beyond_limit": q_flags == 1}


def compute_log_likelihoods(data: TableAdapter, fitted: FittedModel) -> Array:
    """Return each row's log-likelihood under probabilistic PCA.

    The density is that of the unscaled values, so that models with different scales can be compared.
    """
    model, noise_variance = fitted.model, compute_noise_variance(fitted.model)
    residual_dimension = len(model.components) - model.component_count
    if residual_dimension and not noise_variance:
        raise PcaflowError("The components hold all the variance, so rows have no likelihood. Keep fewer.")
    t2, q = compute_distances(data, fitted)
    residual_term = q / noise_variance + residual_dimension * np.log(noise_variance) if residual_dimension else 0.0
    log_determinant = np.log(model.eigenvalues).sum() + 2 * np.log(model.scaling.scale).sum()
    return np.asarray(-0.5 * (t2 + residual_term + log_determinant + len(model.components) * np.log(2 * np.pi)))


def _score_rows(
    data: TableAdapter,
    fitted: FittedModel,
    select_output: Callable[[ScoredRows], Array],
    column_count: int,
    is_new: bool = True,
) -> Array:
    """Return `select_output` of every block, of shape (rows, column_count), with NaN where a row cannot be scored."""
    model, output = fitted.model, np.empty((data.row_count, column_count), order="F")
    matrix = _get_numeric_matrix(data, model)

    def score_finite_block(block: slice) -> bool:
        assert matrix is not None
        values = matrix[block]
        if not np.isfinite(values).all():
            return False
        values = np.asarray(values, np.float64) if model.preprocessor.steps else values
        rows = RowBatch(values, row_numbers=np.arange(block.start + 1, block.start + 1 + len(values)))
        output[block] = select_output(model.score_rows(rows, SOURCE_NAME, is_new))
        return True

    # Each block rescales the components, so a minimum row count amortizes that cost.
    blocks = make_cache_sized_slices(
        data.row_count, len(model.input_names), min_slice_length=max(128, 4 * model.component_count)
    )
    if matrix is not None and all(list(map_in_threads(score_finite_block, blocks))):
        return output
    output.fill(np.nan)
    schema = replace(model.schema, variables=model.required_columns)
    with limit_blas_threads():
        for block in iter_matched_batches(convert_to_shard(data, fitted.decimal_separator), schema, SOURCE_NAME):
            output[block.row_numbers - 1] = select_output(model.score_rows(block, SOURCE_NAME, is_new, warnings.warn))
    return output


def _get_numeric_matrix(data: TableAdapter, model: Model) -> Matrix | None:
    """Return the model's columns of `data`, or None if they are not numeric or a cleaning rule may apply to them."""
    cleaning = model.schema.cleaning
    if cleaning.drop_rows or cleaning.missing_values or cleaning.column_sentinels or model.schema.categories:
        return None
    if data.names == model.input_names:
        return data.matrix
    matches = NameIndex(data.names).match_names([*model.input_names, *model.labels, *model.schema.excluded_columns])
    if not all(name in matches for name in model.required_columns):
        return None
    index_by_name = {name: index for index, name in enumerate(data.names)}
    return data.to_matrix([index_by_name[matches[name]] for name in model.required_columns])
