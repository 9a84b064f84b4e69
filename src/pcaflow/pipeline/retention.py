"""The steps that estimate how many components to retain: parallel analysis and cross-validation."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Mask, select_rows
from pcaflow.numerics.fitting import compute_moments
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import Scaling, is_wide
from pcaflow.numerics.spectrum import MAX_DEFAULT_COMPONENTS
from pcaflow.pipeline.decomposition import scale_columns
from pcaflow.pipeline.in_memory.decomposition import scale_matrix
from pcaflow.pipeline.permutations import run_permutation_test, select_refit_rows
from pcaflow.pipeline.resampling import RawRows, ignore_warning, take_rows
from pcaflow.pipeline.sampling import ScaledRows
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics.cross_validation import (
    CrossValidation,
    cross_validate,
    cross_validate_refits,
    is_sample_sufficient,
)
from pcaflow.statistics.parallel_analysis import TailThresholds, compute_parallel_analysis
from pcaflow.statistics.retention import ParallelAnalysis, get_variable_indices


def cross_validate_components(
    rows: ScaledRows, raw_rows: RawRows, preprocessor: Preprocessor, scaling: Scaling
) -> CrossValidation:
    """Return the error of held-out values for each component count, from the sample of `rows` if that suffices.

    If `preprocessor` couples the columns, a held-out value has leaked into the rest of its row, and noise is
    predictable. Only the components that exceed those of permuted raw columns are then candidates.
    """
    settings, max_count = raw_rows.settings, MAX_DEFAULT_COMPONENTS
    if preprocessor.couples_columns:
        test = run_permutation_test(raw_rows, preprocessor, None, is_required=True)
        _require_permutations(test.failure, "cv")
        max_count = min(max_count, test.component_count)
    is_centered = settings.scaling != "none"
    # Without estimates, every fold has the same scaled rows. A wide table holds out columns, and so keeps every row.
    if preprocessor.refit_cost and not is_wide(*rows.shape):
        sample = select_refit_rows(raw_rows, preprocessor)
        if not is_wide(len(sample.values), rows.shape[1]):
            refit_fold = partial(_refit_fold, raw_rows, preprocessor, sample)
            return cross_validate_refits(refit_fold, len(sample.values), is_centered, settings.seed, max_count)
    values, weights = rows.read_sample() if is_sample_sufficient(*rows.shape) else rows.read_all()
    variable_indices = get_variable_indices(scaling.variables, preprocessor.indicator_variables)
    return cross_validate(values, weights, is_centered, settings.seed, max_count, variable_indices)


def _refit_fold(
    raw_rows: RawRows, preprocessor: Preprocessor, rows: RowBatch, test_mask: Mask
) -> tuple[Array, Array | None, Mask]:
    """Return the scaled inliers, their weights and their `test_mask`, with preprocessing fitted to the other `rows`.

    All rows set the scale, as it is the unit of the errors. If the fold cannot be fitted, `preprocessor` is used.
    """
    try:
        fold_preprocessor = raw_rows.fit_preprocessor(take_rows(rows, np.flatnonzero(~test_mask)))[0]
        transformed = fold_preprocessor.transform(rows, warn=ignore_warning)
    except PcaflowError:
        fold_preprocessor, transformed = preprocessor, preprocessor.transform(rows, warn=ignore_warning)
    values, weights = select_rows(transformed.fit_mask, transformed.values, transformed.weights)
    names, moments = fold_preprocessor.output_names, compute_moments(values, weights, 1, False)
    scaling = scale_columns(moments, names, raw_rows.settings.scaling, fold_preprocessor.fixed_scales)
    return scale_matrix(values, names, scaling, 1), weights, test_mask[transformed.fit_mask]


def run_parallel_analysis(
    rows: ScaledRows,
    raw_rows: RawRows,
    preprocessor: Preprocessor,
    moments: Moments,
    scaling: Scaling,
    read_gram: Callable[[], Array],
    permutations: int | None,
    selects_components: bool = False,
) -> ParallelAnalysis:
    """Return the eigenvalue thresholds of independent raw columns with the same distributions as `raw_rows`.

    `permutations` of None chooses a count by cost. Unless `preprocessor` couples the columns, permuting the scaled
    `rows` gives the same distribution, and is faster.
    """
    if preprocessor.couples_columns:
        test = run_permutation_test(raw_rows, preprocessor, permutations, selects_components)
        if selects_components:
            _require_permutations(test.failure, "parallel")
        return test.to_parallel_analysis(read_gram())

    def find_extremes() -> Array:
        return TailThresholds.from_moments(moments, scaling).find_extreme_values(*rows.read_all())

    return compute_parallel_analysis(
        moments,
        scaling,
        rows.read_all,
        rows.read_extremes or find_extremes,
        permutations,
        raw_rows.settings.seed,
        selects_components,
        preprocessor.indicator_variables,
    )


def _require_permutations(failure: str, rule: str) -> None:
    if failure:
        raise PcaflowError(f"components: {rule} needs permutations, but {failure} Set `components` to a count.")
