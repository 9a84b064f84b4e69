"""The steps from raw rows in memory to a model, in the order in which the workflow runs them as rules."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcaflow.errors import PcaflowError, format_list
from pcaflow.numerics.arrays import Indices
from pcaflow.numerics.fitting import Fit, compute_moments
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.spectrum import ComponentsSetting, check_problem_size
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.in_memory.decomposition import RawData, decompose_matrix, preprocess_rows, scale_matrix
from pcaflow.pipeline.limits import CalibrationRows, calibrate_limits
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.model_selection import select_model
from pcaflow.pipeline.resampling import RawRows, take_rows
from pcaflow.pipeline.retention import cross_validate_components, run_parallel_analysis
from pcaflow.pipeline.sampling import ScaledRows
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import PreprocessorSettings, build_refit_settings
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.retention import ParallelAnalysis


@dataclass(frozen=True)
class FitResult:
    model: Model  # `model.score_rows(rows)` scores other raw rows
    fit: Fit
    moments: Moments  # of the preprocessed columns `model.preprocessor.output_names`
    evidence: ParallelAnalysis | CrossValidation | None  # if `components` is "parallel" or "cv"


class _FrequencyMoments(Moments):
    """Moments of rows whose weights are frequencies, as in scikit-learn."""

    @property
    def variance_divisor(self) -> float:
        return self.total_weight - 1


def fit_model(
    data: RawData,
    settings: Settings,
    *,
    verify: bool = True,
    compute_limits: bool = True,
    reference: Model | None = None,
    has_frequency_weights: bool = False,
    clamp_components: bool = False,
    thread_count: int | None = None,
) -> FitResult:
    """Fit the preprocessor and the model that `settings` describe to `data`.

    Args:
        verify: Whether to check the eigenpairs. If not, `fit.verification` is None.
        compute_limits: Whether to compute the limits of T² and Q. If not, they are None.
        reference: The model from whose components the new ones take their signs.
        has_frequency_weights: Whether the weights count rows, instead of being relative.
        clamp_components: Whether a `components` above the maximum is reduced with a warning, instead of raising.
        thread_count: The thread count, or None for all cores. It does not affect the result.
    """
    with limit_blas_threads():
        preprocessor, rows = preprocess_rows(data, PreprocessorSettings.from_settings(settings))
    components = _validate_components(settings.components, min(rows.values.shape), clamp_components)
    moments = None if preprocessor.has_effect or settings.top else data.moments
    moments = moments or compute_moments(rows.values, rows.weights, thread_count)
    _check_no_missing_values(moments, preprocessor.output_names)
    # Frequency weights change only the divisor, and so multiply every variance by one factor.
    variance_factor = moments.variance_divisor / (moments.total_weight - 1) if has_frequency_weights else 1.0
    fit = decompose_matrix(
        rows.values,
        rows.weights,
        preprocessor.output_names,
        settings.scaling,
        components,
        fixed_scales={name: scale * variance_factor**0.5 for name, scale in preprocessor.fixed_scales.items()},
        moments=_FrequencyMoments(**vars(moments)) if has_frequency_weights else moments,
        reference=reference,
        preprocessing_checks=preprocessor.get_checks(),
        verify=verify,
        thread_count=thread_count,
    )
    evidence = _estimate_component_count(data, fit, rows, preprocessor, settings, thread_count)
    model = select_model(data.table, preprocessor, fit, components, settings.alpha, settings.rotation_method, evidence)
    if compute_limits:
        model = calibrate_limits(model, fit, _open_calibration_rows(data, settings, preprocessor, rows), thread_count)
    return FitResult(model, fit, moments, evidence)


def _validate_components(components: ComponentsSetting, max_components: int, clamp: bool) -> ComponentsSetting:
    if clamp and isinstance(components, int) and components > max_components:
        warnings.warn(f"components is {components}, but these data have only {max_components}.", stacklevel=3)
        components = max_components
    check_problem_size(max_components, components)
    return components


def _check_no_missing_values(moments: Moments, names: Sequence[str]) -> None:
    if indices := np.flatnonzero(np.isnan(moments.minimum)).tolist():
        columns = format_list([repr(names[index]) for index in indices])
        raise PcaflowError(f"missing: expected 'mean' or 'model', as the rows have missing values in {columns}.")


def _estimate_component_count(
    data: RawData, fit: Fit, rows: RowBatch, preprocessor: Preprocessor, settings: Settings, thread_count: int | None
) -> ParallelAnalysis | CrossValidation | None:
    if settings.components not in ("parallel", "cv"):
        return None
    scaled_values = scale_matrix(rows.values, preprocessor.output_names, fit.scaling, thread_count)
    scaled_rows = ScaledRows.from_matrix(scaled_values, rows.weights, settings.seed)
    raw_rows = open_raw_rows(data, settings)
    with limit_blas_threads():
        if settings.components == "cv":
            return cross_validate_components(scaled_rows, raw_rows, preprocessor, fit.scaling)
        return run_parallel_analysis(
            scaled_rows,
            raw_rows,
            preprocessor,
            fit.moments,
            fit.scaling,
            lambda: fit.gram.matrix,
            settings.permutations,
            selects_components=True,
        )


def _open_calibration_rows(
    data: RawData, settings: Settings, preprocessor: Preprocessor, inliers: RowBatch
) -> CalibrationRows:
    def read_preprocessed(indices: Indices) -> RowBatch:
        if preprocessor.outlier_count:
            return preprocessor.transform(open_raw_rows(data, settings).read_rows(indices))
        return take_rows(inliers, indices)

    return CalibrationRows(lambda: open_raw_rows(data, settings), read_preprocessed)


def open_raw_rows(data: RawData, settings: Settings) -> RawRows:
    """Return lazy access to the rows of `data`, with the same sample as in the workflow."""
    stream = (
        data.rows if isinstance(data.rows, BatchStream) else BatchStream.from_batch(data.rows, data.table.variables)
    )
    return RawRows.from_stream(data.table, stream, build_refit_settings(settings))
