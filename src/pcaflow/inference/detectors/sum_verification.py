"""Score a row's match with a sum of other rows against chance.

Small numbers and correlated columns can add up by chance. Every column contributes the log odds against matching so
closely, and the total must exceed the log of the number of sums tested by a margin.
"""

import math
from functools import cached_property

import numpy as np

from pcaflow.numerics.arrays import Array, Indices, Mask

LOG_ODDS_MARGIN = 10.0  # about one false positive in e¹⁰ tables
MARGIN_REDUCTION = 5.0  # once for a row labelled as a total, and once if the table has a verified sum
COLUMN_PENALTY = 1.0  # subtracted from each column's log odds
SEARCH_COLUMN_COUNT = 3  # columns searched for a sum, before it is verified in the others
RELATIVE_TOLERANCE = 2e-7  # covers float32, and the usual number of printed digits
NOISE_TOLERANCE = 0.02  # a smaller relative difference from a sum is measurement noise, not a rate
MIN_MANY_MEMBER_COUNT = 5  # a mixture has fewer


class SumVerifier:
    """Scores candidate sums against the probability of a chance match."""

    def __init__(self, values: Array, has_total_label: Mask) -> None:
        self.values = np.asfortranarray(values if np.isfinite(values).all() else np.nan_to_num(values))
        self.has_total_label, self.has_verified_sum = has_total_label, False
        self.members_by_row: dict[int, Indices] = {}  # of each verified sum
        self.sample = self.values[:: max(1, len(values) // 256)]
        self.rounding_units = np.zeros(values.shape[1])  # place value of the last printed digit
        for decimal_places in range(6, -1, -1):
            scaled = self.sample * 10.0**decimal_places
            is_rounded = (np.abs(scaled - np.rint(scaled)) <= 1e-12 * np.abs(scaled)).all(axis=0)
            self.rounding_units[is_rounded] = 10.0**-decimal_places
        level_counts = 1 + np.count_nonzero(np.diff(np.sort(self.sample, axis=0), axis=0), axis=0)
        # A column with few distinct values matches easily by chance.
        self.max_log_odds = np.where(level_counts < len(self.sample) / 2, np.log(level_counts), np.inf)
        is_unsuitable = (self.sample < 0).any(axis=0) | (level_counts < len(self.sample) / 2)
        self.search_columns = np.lexsort((-level_counts, is_unsuitable))[:SEARCH_COLUMN_COUNT]

    @cached_property
    def independence(self) -> Array:
        """For each column, the smallest interquartile range of its log ratio to an earlier column, at most 1."""
        independence = np.ones(self.sample.shape[1])
        logs = np.log(np.where(self.sample > 0, self.sample, np.nan))
        for column_index in range(1, len(independence)):
            log_ratios = np.sort(logs[:, :column_index] - logs[:, column_index, None], axis=0)
            finite_counts, earlier_indices = np.count_nonzero(np.isfinite(log_ratios), axis=0), np.arange(column_index)
            interquartile_ranges = (
                log_ratios[3 * finite_counts // 4, earlier_indices] - log_ratios[finite_counts // 4, earlier_indices]
            )
            independence[column_index] = interquartile_ranges[finite_counts >= len(logs) / 2].min(initial=1)
        return independence

    def has_few_components(self) -> bool:
        """Return whether the rows are mixtures of a few components, in which case some are sums of others."""
        noise_levels = np.fmax(self.rounding_units, 1e-6 * np.abs(self.sample).max(axis=0))
        scaled = self.sample[:, noise_levels > 0] / noise_levels[noise_levels > 0]
        rank = np.count_nonzero(np.linalg.svd(scaled, compute_uv=False) > 2 * np.sqrt(scaled.shape).sum())
        return bool(rank <= min(scaled.shape) / 2)

    def match_sums(
        self, reported: Array, sums: Array, group_sizes: Array, column_indices: Indices | slice = slice(None)
    ) -> Mask:
        """Return a mask of the nonzero `reported` values that equal `sums` within the members' rounding error."""
        rounding_error = self.rounding_units[column_indices] * np.sqrt(group_sizes) * 0.9
        tolerance = rounding_error + RELATIVE_TOLERANCE * np.abs(reported)
        return (np.abs(reported - sums) <= tolerance) & (reported != 0)

    def screen_candidates(self, row_indices: Indices, sums: Array, group_sizes: Array, trial_count: float) -> Mask:
        """Return a mask of the candidates that pass a vectorized test, which is necessary for `verify_sum`."""
        reported = self.values[row_indices]
        match_mask = self.match_sums(reported, sums, group_sizes[:, None])
        is_candidate = (group_sizes >= 2) & (match_mask.sum(axis=1) >= 2)
        if is_candidate.any():
            log_odds = self._compute_log_odds(reported[is_candidate], sums[is_candidate], match_mask[is_candidate])
            is_candidate[is_candidate] = log_odds >= self._compute_threshold(row_indices[is_candidate], trial_count)
        return is_candidate

    def verify_sum(self, row_index: int, member_indices: Indices, trial_count: float) -> bool:
        """Return whether row `row_index` is the sum of rows `member_indices`, given `trial_count` tested sums."""
        reported, member_values = self.values[row_index], self.values[member_indices]
        sums, magnitudes = member_values.sum(axis=0), np.abs(member_values)
        # A copy of a single value is not a sum.
        has_multiple_terms = magnitudes.sum(axis=0) > (1 + 10 * RELATIVE_TOLERANCE) * magnitudes.max(axis=0)
        match_mask = (
            self.match_sums(reported, sums, np.array(len(member_indices), dtype=np.float64)) & has_multiple_terms
        )
        match_count, nonzero_count = int(match_mask.sum()), int(np.count_nonzero(reported))
        if match_count < 2 or (match_count < 3 and match_count < nonzero_count / 2):
            return False
        is_noisy = ~match_mask & has_multiple_terms & (np.abs(reported - sums) < NOISE_TOLERANCE * np.abs(reported))
        may_be_mixture = len(member_indices) < MIN_MANY_MEMBER_COUNT and not self.has_total_label[row_index]
        if may_be_mixture and is_noisy.sum() > match_count / 2 and np.count_nonzero(reported) > 12:
            return False
        # Any subset of the columns could have matched, because the others may be rates.
        subset_count = math.comb(nonzero_count, match_count)
        threshold = self._compute_threshold(np.array(row_index), trial_count * subset_count)
        if self._compute_log_odds(reported, sums, match_mask) < threshold:
            return False
        self.members_by_row[int(row_index)] = member_indices
        return True

    def _compute_log_odds(self, reported: Array, sums: Array, match_mask: Mask) -> Array:
        error = 2 * np.abs(reported - sums) + self.rounding_units + RELATIVE_TOLERANCE * np.abs(reported)
        odds = np.where(match_mask, np.abs(reported) * self.independence / error, 1)
        return (np.minimum(np.log(np.fmax(odds, 1)), self.max_log_odds) - COLUMN_PENALTY).clip(min=0).sum(axis=-1)

    def _compute_threshold(self, row_indices: Indices, trial_count: float) -> Array:
        margin = LOG_ODDS_MARGIN - MARGIN_REDUCTION if self.has_verified_sum else LOG_ODDS_MARGIN
        return math.log(trial_count) + np.where(self.has_total_label[row_indices], margin - MARGIN_REDUCTION, margin)
