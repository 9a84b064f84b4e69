"""The step that calibrates a model's limits of T² and Q on its own rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices, Mask, select_rows
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.scaling import compute_row_factor, get_column_indexer
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.partial_sample import read_partial_sample
from pcaflow.pipeline.resampling import RawRows, take_rows
from pcaflow.pipeline.tables import PreprocessedTable
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.settings.steps import PreprocessorSettings
from pcaflow.statistics.control_limits import (
    LimitEstimator,
    explain_missing_limits,
    matches_expected_means,
)
from pcaflow.statistics.downdating import compute_held_out_distances
from pcaflow.statistics.gaussian_limits import compute_prediction_ratios
from pcaflow.statistics.outliers import compute_distances
from pcaflow.statistics.sampling import sample_sorted_indices

FOLD_COUNT = 10
MAX_REFIT_ELEMENTS = 100_000  # a larger table is downdated, with its preprocessing fixed
MIN_TALL_ROWS, MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS = 2_000, 20_000, 4_000_000
# The number of rows that are expected above a limit, which sets the size of a sample.
SAMPLE_EXCEEDANCES, SMALL_TABLE_EXCEEDANCES, LARGE_TABLE_EXCEEDANCES = 20, 5, 1
SHAPE_SAMPLE_ROWS = 64  # enough to tell whether the columns are tied or heavy-tailed
SAMPLE_SEED = 0  # not the setting `seed`, so that changing it does not rerun the fit


@dataclass(frozen=True)
class CalibrationRows:
    """Lazy access to the retained rows, outliers included."""

    open_raw: Callable[[], RawRows]
    read_preprocessed: Callable[[Indices], RowBatch]  # at sorted indices
    # About the given number of preprocessed rows without a pass over the table, or None if a pass is cheap.
    read_partial_sample: Callable[[int], RowBatch | None] = lambda _: None

    @staticmethod
    def from_table(rows: PreprocessedTable, settings: PreprocessorSettings) -> CalibrationRows:
        """Wrap the stored `rows`. `settings` are those of a refit."""
        raw_rows, transform = (
            RawRows.from_stream(rows.table, rows.build_stream(), settings),
            rows.preprocessor.transform,
        )

        def read_sample(sample_size: int) -> RowBatch | None:
            sample = read_partial_sample(rows, sample_size, SAMPLE_SEED)
            return None if sample is None else transform(sample)

        return CalibrationRows(lambda: raw_rows, lambda indices: transform(raw_rows.read_rows(indices)), read_sample)


def calibrate_limits(model: Model, fit: Fit, rows: CalibrationRows, thread_count: int | None = 1) -> Model:
    """Return `model` with limits at its level `alpha`, or with the reason why it has none."""
    limits = model.limits.copy()
    alpha = limits["alpha"]
    if reason := explain_missing_limits(model.row_count, model.component_count, alpha):
        return replace(model, limits=limits | {"reason": reason})
    with limit_blas_threads():
        calibration = _Calibration(model, fit, rows, thread_count)
        training_limits, prediction_limits = calibration.compute_limits()
    limits["t2"], limits["t2_new"] = training_limits[0], prediction_limits[0]
    if calibration.statistic_count == 2:
        limits["q"], limits["q_new"] = training_limits[1], prediction_limits[1]
    return replace(model, limits=limits)


@dataclass(frozen=True)
class _Sample:
    """Rows scored by the full model."""

    distances: Array  # (2, rows): T² and Q
    inlier_mask: Mask
    weights: Array | None
    scaled: Array  # every row or, if the fit holds the rows, SHAPE_SAMPLE_ROWS of them


@dataclass(frozen=True)
class _Calibration:
    model: Model
    fit: Fit
    rows: CalibrationRows
    thread_count: int | None

    @property
    def alpha(self) -> float:
        return self.model.limits["alpha"]

    @property
    def row_count(self) -> int:
        return self.model.row_count + self.model.preprocessor.outlier_count

    @property
    def statistic_count(self) -> int:
        """1 if the components leave no residual, and so no Q."""
        return 2 if self.model.component_count < self.fit.spectrum.rank else 1

    @property
    def divisor_ratio(self) -> float:
        return self.fit.moments.variance_divisor / self.fit.moments.total_weight

    @property
    def variance_factor(self) -> float:
        """The factor by which frequency weights multiply every variance. Refits assume relative weights."""
        return (1 - 1 / self.model.row_count) / self.divisor_ratio

    def compute_limits(self) -> tuple[list[float], list[float]]:
        """Return the limits for training rows and for new rows, each with one item per statistic."""
        is_tall = self.row_count >= MIN_TALL_ROWS and not len(self.fit.gram.factor)
        sample = self._sample_tall_table() if is_tall else self._score_all_rows()
        distances = sample.distances[: self.statistic_count]
        estimator = training_estimator = LimitEstimator.from_rows(_thin_rows(sample.scaled), self.alpha)
        if excluded_fraction := 1 - sample.inlier_mask.mean():
            # A subset may hold more than its share of the rows that `robust` excludes.
            fraction = max(estimator.max_outlier_fraction, 1.5 * excluded_fraction)
            estimator = replace(estimator, max_outlier_fraction=fraction)
        if is_tall:
            limits = estimator.compute_training_limits(distances)
            ratios = compute_prediction_ratios(self.fit, self.model.component_count, self.alpha)
            return limits, np.multiply(limits, ratios).tolist()
        held_out = self._compute_held_out(sample)[: self.statistic_count]
        if excluded_fraction:
            # Exclusion from the fit opens a gap by itself, so only the held-out distances can confirm outliers.
            fraction = 1.2 * estimator.find_outliers(held_out).mean()
            training_estimator = replace(estimator, max_outlier_fraction=fraction)
        return training_estimator.compute_training_limits(distances), estimator.compute_prediction_limits(held_out)

    def _score_rows(self, rows: RowBatch) -> _Sample:
        model = self.model
        values = rows.values[:, get_column_indexer(model.scaling.variables, model.preprocessor.output_names)]
        scaled = model.scaling.transform(values)
        distances = compute_distances(scaled, model.eigenvalues, model.components)
        return _Sample(np.array([distances.t2, distances.q]), rows.fit_mask, rows.weights, scaled)

    def _score_all_rows(self) -> _Sample:
        model, gram = self.model, self.fit.gram
        if not len(gram.factor) or model.preprocessor.outlier_count:
            return self._score_rows(self.rows.read_preprocessed(np.arange(self.row_count)))
        distances = compute_distances(gram.factor, model.eigenvalues, model.components)
        multipliers = self.divisor_ratio / gram.weight_fractions
        scaled = _thin_rows(gram.factor) * np.sqrt(_thin_rows(multipliers))[:, None]
        return _Sample(np.array([distances.t2, distances.q]) * multipliers, np.ones(self.row_count, bool), None, scaled)

    def _sample_tall_table(self) -> _Sample:
        model = self.model
        bounded_size = min(self.row_count // 40, MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS // len(model.components))
        size = max(bounded_size, math.ceil(SAMPLE_EXCEEDANCES / self.alpha))
        if (rows := self.rows.read_partial_sample(size)) is not None:
            sample = self._score_rows(rows)
            means = np.array([model.component_count, model.total_variance - model.eigenvalues.sum()])
            inliers, weights = select_rows(sample.inlier_mask, sample.distances.T, sample.weights)
            count = self.statistic_count
            if matches_expected_means(inliers.T[:count], weights, means[:count] * self.divisor_ratio):
                return sample
        return self._score_rows(self.rows.read_preprocessed(sample_sorted_indices(self.row_count, size, SAMPLE_SEED)))

    def _compute_held_out(self, sample: _Sample) -> Array:
        """Return T² and Q of rows under models fitted without them, of shape (2, rows)."""
        model = self.model
        is_small = self.row_count * max(len(model.input_names), len(model.components)) <= MAX_REFIT_ELEMENTS
        target_count = math.ceil((SMALL_TABLE_EXCEEDANCES if is_small else LARGE_TABLE_EXCEEDANCES) / self.alpha)
        if is_small and model.preprocessor.steps and (distances := self._refit_folds(target_count)) is not None:
            q_factor = self.variance_factor if model.scaling.method == "standardize" else 1.0
            return distances / np.array([[self.variance_factor], [q_factor]])
        fit = self.fit
        if not len(fit.gram.factor):
            scaled, weights = select_rows(sample.inlier_mask, sample.scaled, sample.weights)
            factor = compute_row_factor(scaled.copy(), weights, fit.moments.variance_divisor)
            fractions = (np.ones(len(factor)) if weights is None else weights) / fit.moments.total_weight
            fit = replace(fit, gram=replace(fit.gram, factor=factor, weight_fractions=fractions))
        distances = compute_held_out_distances(fit, model.component_count, self.thread_count, target_count)
        # The rows that `robust` excludes are held out already.
        outliers = sample.distances[:, ~sample.inlier_mask]
        outlier_count = round(outliers.shape[1] * distances.shape[1] / model.row_count)
        outlier_indices = sample_sorted_indices(outliers.shape[1], outlier_count, SAMPLE_SEED)
        return np.hstack([distances / self.variance_factor, outliers[:, outlier_indices]])

    def _refit_folds(self, target_count: int) -> Array | None:
        """Return the held-out distances under refits of the whole pipeline, or None if a fold cannot be fitted."""
        raw_rows = self.rows.open_raw()
        rows, distances = raw_rows.read_all(), []
        fold_indices = np.arange(self.row_count) % FOLD_COUNT
        for fold_index in range(min(FOLD_COUNT, math.ceil(FOLD_COUNT * target_count / self.row_count))):
            train_rows = take_rows(rows, np.flatnonzero(fold_indices != fold_index))
            try:
                refit = raw_rows.refit_model(train_rows, self.model.component_count)
                scored = refit.score_rows(take_rows(rows, np.flatnonzero(fold_indices == fold_index)))
            except PcaflowError:
                return None
            distances.append([scored.t2, scored.q])
        return np.hstack(distances)


def _thin_rows(rows: Array) -> Array:
    return rows[:: max(1, len(rows) // SHAPE_SAMPLE_ROWS)]
