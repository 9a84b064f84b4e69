"""Control limits for T² and Q, from the distances of rows. From 1/alpha rows on, they assume no distribution."""

import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from pcaflow.numerics.arrays import Array, Mask, compute_squared_norms, divide_or_zero
from pcaflow.statistics.power_normal import compute_normal_prediction_limit, compute_normal_training_limit

# A limit is extrapolated to at most a tenth of the rate that its rows resolve.
MIN_ROW_COUNT, MIN_EXPECTED_EXCEEDANCES = 10, 0.1
MAX_TAIL_SIZE, MAX_REFERENCE_SPACINGS = 15, 50
MAX_OUTLIER_FRACTION, GAP_SIGNIFICANCE = 0.1, 0.05
MAX_STANDARD_ERRORS = 5
OFFSET_FRACTION = 0.9  # of the smallest distance; below 1, so that every logarithm stays finite
MAX_LIGHT_TAIL_KURTOSIS = 3.5  # a Gaussian column has 3
# Keeps rows whose distances differ only by rounding error on the same side of a limit.
ROUNDING_MARGIN = 1e-6


class ControlLimits(TypedDict):
    """Limits for training rows (`t2`, `q`) and for new rows. None where undefined."""

    alpha: float
    t2: float | None
    t2_new: float | None
    q: float | None
    q_new: float | None
    reason: str | None  # why no limit can be calibrated, if so


def make_empty_limits(alpha: float) -> ControlLimits:
    return ControlLimits(alpha=alpha, t2=None, t2_new=None, q=None, q_new=None, reason=None)


def explain_missing_limits(row_count: int, component_count: int, alpha: float) -> str | None:
    """Return why `row_count` rows cannot calibrate limits at level `alpha`, or None if they can."""
    required_count = max(MIN_ROW_COUNT, math.ceil(MIN_EXPECTED_EXCEEDANCES / alpha - 1e-9))
    if row_count < required_count:
        return f"T² and Q have no limits: alpha = {alpha:g} needs at least {required_count:,} rows, got {row_count:,}."
    if component_count >= row_count - 1:
        return f"T² and Q have no limits: {component_count:,} components fit all {row_count:,} rows exactly."
    return None


@dataclass(frozen=True)
class LimitEstimator:
    """Estimates one limit for each statistic of `distances`, whose shape is (statistics, rows)."""

    alpha: float
    max_outlier_fraction: float  # of the rows, that a limit may ignore
    is_light_tailed: bool

    @staticmethod
    def from_rows(scaled: Array, alpha: float) -> LimitEstimator:
        """Configure an estimator from `scaled`, a sample of the rows."""
        # A column that is mostly one value, such as a category indicator, separates ordinary rows by gaps too.
        has_tied_column = (_are_close(scaled[1:], scaled[:-1], 1e-12).mean(axis=0) > 0.5).any()
        squares = (scaled - scaled.mean(axis=0)) ** 2
        squares *= divide_or_zero(np.ones(scaled.shape[1]), squares.mean(axis=0))
        kurtoses = compute_squared_norms(squares.T) / len(scaled)
        # The low kurtosis of indicator columns must not offset that of skewed columns.
        is_extreme = _are_close(scaled, scaled.min(axis=0), 1e-5) | _are_close(scaled, scaled.max(axis=0), 1e-5)
        non_binary_kurtoses = kurtoses[~is_extreme.all(axis=0)]
        kurtosis = max(kurtoses.mean(), non_binary_kurtoses.mean() if len(non_binary_kurtoses) else 0)
        return LimitEstimator(
            alpha, alpha / 2 if has_tied_column else MAX_OUTLIER_FRACTION, bool(kurtosis <= MAX_LIGHT_TAIL_KURTOSIS)
        )

    def find_outliers(self, distances: Array) -> Mask:
        """Return the mask of the rows that a gap separates from the others, in any statistic."""
        max_count = max(1, int(self.max_outlier_fraction * distances.shape[1] + 1e-9))
        return np.asarray(np.any([_find_gap_outliers(logs, max_count) for logs in _compute_logs(distances)], axis=0))

    def compute_training_limits(self, distances: Array) -> list[float]:
        """Return the limits for the rows of `distances` themselves."""
        return [self._compute_training_limit(logs) for logs in self._sort_inlier_logs(distances)]

    def compute_prediction_limits(self, distances: Array) -> list[float]:
        """Return the limits for new rows, from held-out `distances`."""
        return [self._compute_prediction_limit(logs) for logs in self._sort_inlier_logs(distances)]

    def _sort_inlier_logs(self, distances: Array) -> Array:
        return -np.sort(-_compute_logs(distances)[:, ~self.find_outliers(distances)], axis=1)

    def _compute_training_limit(self, sorted_logs: Array) -> float:
        expected_count = self.alpha * len(sorted_logs) + 1e-9
        if expected_count >= 1:
            return _interpolate_rank(sorted_logs, math.floor(expected_count) + 0.5)
        if self.is_light_tailed:
            return compute_normal_training_limit(np.exp(sorted_logs), self.alpha) * (1 + ROUNDING_MARGIN)
        # The largest row exceeds this limit, which the other rows set, with probability `expected_count`.
        spacings = _compute_spacings(sorted_logs)[1 : _get_tail_size(sorted_logs) + 1]
        return _extrapolate_tail(sorted_logs[1], spacings, expected_count)

    def _compute_prediction_limit(self, sorted_logs: Array) -> float:
        """A new row exceeds the r-th largest of n exchangeable rows with probability r/(n + 1)."""
        rank = self.alpha * (len(sorted_logs) + 1)
        if rank >= 1:
            return _interpolate_rank(sorted_logs, rank)
        # Many light-tailed columns add a nearly constant term, which would make the tail of the sum look lighter.
        has_long_tail = not self.is_light_tailed or _is_right_skewed(sorted_logs)
        offset = OFFSET_FRACTION * math.exp(sorted_logs[-1]) if has_long_tail else 0.0
        return offset + self._extrapolate_prediction_limit(np.log(np.exp(sorted_logs) - offset), rank)

    def _extrapolate_prediction_limit(self, sorted_logs: Array, rank: float) -> float:
        limit = _interpolate_rank(sorted_logs, rank)
        if self.is_light_tailed:
            normal_limit = compute_normal_prediction_limit(np.exp(sorted_logs), self.alpha)
            # From rank 0.5 on, the largest row bounds the rate by 2·alpha whatever the distribution.
            return max(limit, normal_limit) if rank >= 0.5 else normal_limit
        tail_size = _get_tail_size(sorted_logs)
        spacings = _compute_spacings(sorted_logs)[:tail_size]
        return max(limit, _extrapolate_tail(sorted_logs[tail_size], spacings, rank / (tail_size + 1)))


def _is_right_skewed(values: Array) -> bool:
    """Return whether the skewness of `values` exceeds that of a Gaussian sample at the 5% level."""
    deviations = values - values.mean()
    return bool(np.mean(deviations**3) > 1.645 * math.sqrt(6 / len(values)) * np.mean(deviations**2) ** 1.5)


def _are_close(values: Array, references: Array, relative_tolerance: float) -> Mask:
    """Return `np.isclose` for finite values, in a third of its time."""
    return np.abs(values - references) <= relative_tolerance * np.abs(references)


def _extrapolate_tail(log_threshold: float, spacings: Array, probability: float) -> float:
    """Return the value that a Pareto variable above the threshold exceeds with `probability`.

    The tail index is Hill's estimate from `spacings`, and its sampling error is included. A lighter tail, such as a
    lognormal one, exceeds the value less often.
    """
    return math.exp(log_threshold + spacings.sum() * (probability ** (-1 / len(spacings)) - 1) + ROUNDING_MARGIN)


def _compute_logs(distances: Array) -> Array:
    return np.log(np.maximum(distances, 1e-12 * distances.max(axis=1, keepdims=True) + np.finfo(float).tiny))


def _compute_spacings(descending: Array) -> Array:
    """Return the normalized spacings, which are independent and exponential under an exponential tail (Rényi)."""
    return -np.diff(descending) * np.arange(1, len(descending))


def _find_gap_outliers(logs: Array, max_count: int) -> Mask:
    """Return the mask of the at most `max_count` largest `logs` above a gap that a Pareto tail does not explain."""
    sorted_logs = -np.sort(-logs)
    spacings, reference_count = _compute_spacings(sorted_logs), min(len(logs) // 4, MAX_REFERENCE_SPACINGS)
    counts = np.arange(1, min(max_count, len(logs) // 4) + 1)
    cumulative = spacings.cumsum()
    reference_sums = cumulative[counts - 1 + reference_count] - cumulative[counts - 1] + ROUNDING_MARGIN
    p_values = (1 + spacings[counts - 1] / reference_sums) ** -reference_count
    significant_counts = counts[p_values < GAP_SIGNIFICANCE / (counts * (counts + 1))]  # the levels sum to at most it
    return logs > sorted_logs[significant_counts.max(initial=0)]


def _get_tail_size(sorted_logs: Array) -> int:
    return min(max(3, len(sorted_logs) // 4), MAX_TAIL_SIZE)


def _interpolate_rank(sorted_logs: Array, rank: float) -> float:
    """Return the value at the 1-based, fractional `rank`."""
    return math.exp(np.interp(rank - 1, np.arange(len(sorted_logs)), sorted_logs) + ROUNDING_MARGIN)


def matches_expected_means(distances: Array, weights: Array | None, expected_means: Array) -> bool:
    """Return whether each row of the sampled `distances` has the weighted mean that the whole table has."""
    deviations = (distances - expected_means[:, None]) * (1 if weights is None else weights)
    standard_errors = deviations.std(axis=1) / math.sqrt(max(deviations.shape[1], 1))
    return bool((np.abs(deviations.mean(axis=1)) <= MAX_STANDARD_ERRORS * standard_errors).all())
