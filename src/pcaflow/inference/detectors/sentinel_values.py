"""Detect sentinel values: numbers such as −200 or 9999 that lie far outside a column's range and mean NA.

`missing_values` declares a sentinel value, and `gap_codes: keep` treats every number as a measurement.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from pcaflow.errors import format_count, format_list
from pcaflow.inference.column_ranges import FAR_DISTANCE, MAX_SENTINELS_PER_BOUND, is_common_sentinel
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.profile import ColumnProfile
from pcaflow.questions import Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT
from pcaflow.table.parsing import ValueType
from pcaflow.table.sentinels import MIN_FILL_VALUE, expand_sentinels, shorten_sentinel

# Distances from a column's inliers are in multiples of the inlier range. Any value may be a sentinel at
# `FAR_DISTANCE`.
# For a repeated common sentinel. It is scaled up below `SMALL_SAMPLE_SIZE`, where the range is unreliable.
REPEATED_DISTANCE = 0.5
SMALL_SAMPLE_SIZE = 30
CORROBORATED_DISTANCE = 0.1  # for a sentinel already detected in another column
FILL_VALUE_DISTANCE = 1e6  # for a huge value, because measurements can be huge too
MIN_INLIER_COUNT = 5  # to estimate a range
MIN_REPEAT_COUNT = 3  # for an uncommon sentinel, or a short one such as 9 or −1
MAX_UNCOMMON_FRACTION = 0.3  # a more frequent uncommon value is a valid level, such as a default
MIN_LONG_SENTINEL = 900  # values from here on are unlikely to equal a sentinel by chance
SKEWED_MEAN_FRACTION = 0.2  # if the mean is this low in the range, large values are expected
MIN_COLUMN_FRACTION = 0.02  # of the columns that could contain the value
CONCLUSIVE_REPEAT_COUNT = 10  # in one column; unlikely by chance for any column count


@dataclass(frozen=True)
class SentinelCandidate:
    """A value outside the range of its column's inliers."""

    column_name: str
    value: float
    occurrence_count: int
    inlier_minimum: float
    inlier_maximum: float
    inlier_mean: float
    inlier_count: int
    is_integer: bool

    @property
    def distance(self) -> float:
        return max(self.inlier_minimum - self.value, self.value - self.inlier_maximum)

    def exceeds_distance(self, range_multiple: float) -> bool:
        """Return whether `distance` exceeds `range_multiple` inlier ranges, and also 1 in an integer column."""
        return self.distance > range_multiple * (self.inlier_maximum - self.inlier_minimum) and self.distance > (
            1 if self.is_integer else 0
        )

    @property
    def has_wrong_sign(self) -> bool:
        return self.value < 0 <= self.inlier_minimum and self.exceeds_distance(0)

    @property
    def is_plausible(self) -> bool:
        """Whether the value is a sentinel, given that it is one in another column.

        This is true for −1 among counts that start at 0, but not for the scale −1, 0, 1.
        """
        return (
            self.has_wrong_sign
            or self.exceeds_distance(CORROBORATED_DISTANCE)
            or (self.value < 0 <= self.inlier_minimum and self.inlier_maximum > -FAR_DISTANCE * self.value)
        )

    def has_sufficient_evidence(self, total_count: int) -> bool:
        """Return whether this column alone indicates a sentinel. `total_count` is its count over all columns."""
        if self.inlier_count < MIN_INLIER_COUNT or self.inlier_minimum == self.inlier_maximum:
            return False
        if abs(self.value) >= MIN_FILL_VALUE:
            return (
                self.exceeds_distance(FILL_VALUE_DISTANCE)
                and max(abs(self.inlier_minimum), abs(self.inlier_maximum)) < MIN_FILL_VALUE
            )
        min_distance = REPEATED_DISTANCE * max(1, SMALL_SAMPLE_SIZE / self.inlier_count)
        is_skewed = (
            self.value > self.inlier_maximum
            and self.inlier_mean - self.inlier_minimum
            < SKEWED_MEAN_FRACTION * (self.inlier_maximum - self.inlier_minimum)
        )
        if not is_common_sentinel(self.value):
            is_rare = (
                MIN_REPEAT_COUNT
                <= self.occurrence_count
                <= MAX_UNCOMMON_FRACTION * (self.inlier_count + self.occurrence_count)
            )
            return is_rare and self.exceeds_distance(FAR_DISTANCE) and not is_skewed
        if abs(self.value) >= MIN_LONG_SENTINEL or self.value <= -99:
            is_isolated = self.exceeds_distance(FAR_DISTANCE) or (
                self.has_wrong_sign and self.exceeds_distance(min_distance)
            )
            is_repeated = self.occurrence_count > 1 or (total_count > 1 and not is_skewed)
            return is_isolated or (is_repeated and (self.has_wrong_sign or self.exceeds_distance(min_distance)))
        min_repeat_count = MIN_REPEAT_COUNT if abs(self.value) < 10 and self.value % 1 == 0 else 2
        is_repeated = self.occurrence_count >= min_repeat_count or (
            total_count >= min_repeat_count and (self.has_wrong_sign or self.exceeds_distance(FAR_DISTANCE))
        )
        # Count data has long tails. A scale that starts at 1, as in a questionnaire, does not.
        may_be_tail = is_skewed or (
            self.is_integer
            and self.inlier_minimum == 0
            and 0 < self.value < 10
            and not self.exceeds_distance(FAR_DISTANCE)
        )
        return is_repeated and not may_be_tail and (self.has_wrong_sign or self.exceeds_distance(min_distance))


def detect_sentinel_values(context: DetectorContext) -> list[Question]:
    if context.settings.gap_codes == "keep":
        return []
    return build_sentinel_questions(
        context.profile, context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT)
    )


def build_sentinel_questions(profile: ColumnProfile, numeric_names: list[str]) -> list[Question]:
    """Return one question per probable sentinel value in the columns `numeric_names`."""
    if not profile.ranges.sentinel_candidates:
        return []
    selected_names = set(numeric_names)
    indices = [index for index, name in enumerate(profile.column_names) if name in selected_names]
    minima, maxima = profile.ranges.minimum[indices], profile.ranges.maximum[indices]
    candidates_by_value: dict[float, list[SentinelCandidate]] = defaultdict(list)
    for candidate in _find_candidates(profile, set(indices)):
        candidates_by_value[shorten_sentinel(candidate.value)].append(candidate)
    sentinel_questions = []
    for value, candidates in sorted(candidates_by_value.items()):
        plausible_candidates = [candidate for candidate in candidates if candidate.is_plausible]
        total_count = sum(candidate.occurrence_count for candidate in plausible_candidates)
        if strong_candidates := [
            candidate for candidate in plausible_candidates if candidate.has_sufficient_evidence(total_count)
        ]:
            best_candidate = max(strong_candidates, key=lambda candidate: candidate.occurrence_count)
            variants = expand_sentinels([value])
            spanning_count = int(np.count_nonzero((minima <= variants[-1]) & (variants[0] <= maxima)))
            # Among thousands of columns, some contain any given number, so require a fraction of the eligible ones.
            eligible_count = len(numeric_names) if 0 < value < MIN_LONG_SENTINEL else spanning_count
            is_conclusive = (
                best_candidate.occurrence_count >= CONCLUSIVE_REPEAT_COUNT
                and best_candidate.exceeds_distance(FAR_DISTANCE)
            )
            if len(strong_candidates) >= MIN_COLUMN_FRACTION * eligible_count or is_conclusive:
                sentinel_questions.append(
                    _build_question(
                        plausible_candidates,
                        best_candidate,
                        is_ordinary_elsewhere=spanning_count > len(plausible_candidates),
                    )
                )
    return sentinel_questions


def _find_candidates(profile: ColumnProfile, column_indices: set[int]) -> list[SentinelCandidate]:
    ranges = profile.ranges
    counts_by_column: dict[int, Counter[float]] = defaultdict(Counter)
    for index, value, count in ranges.sentinel_candidates:
        if index in column_indices:
            counts_by_column[index][value] += count
    number_counts = profile.count_values(
        ValueType.NUMBER, ValueType.CODE, ValueType.LEFT_CENSORED, ValueType.RIGHT_CENSORED, ValueType.FLAGGED
    )
    candidates = []
    for index, counts in sorted(counts_by_column.items()):
        minimum, maximum = float(ranges.inlier_minimum[index]), float(ranges.inlier_maximum[index])
        if minimum > maximum:
            continue
        # A candidate from one batch, or one that occurs once by chance, may be an inlier of the full column.
        outside_values = [value for value in counts if not minimum <= value <= maximum]
        sentinels = [value for value in outside_values if is_common_sentinel(value) or counts[value] > 1]
        if profile.type_counts[index, ValueType.RIGHT_CENSORED]:  # the limit in >999 is not a sentinel
            sentinels = [value for value in sentinels if value < minimum]
        if profile.type_counts[index, ValueType.LEFT_CENSORED]:
            sentinels = [value for value in sentinels if value > maximum or value < 0]
        inliers = [minimum, maximum, *set(outside_values).difference(sentinels)]
        minimum, maximum = min(inliers), max(inliers)
        sentinels = [value for value in sentinels if not minimum <= value <= maximum][: 2 * MAX_SENTINELS_PER_BOUND]
        inlier_count = int(number_counts[index]) - sum(counts[value] for value in sentinels)
        sentinel_sum = sum(value * counts[value] for value in sentinels)
        mean = (float(ranges.sums[index]) - sentinel_sum) / max(inlier_count, 1)
        name, is_integer = profile.column_names[index], not profile.has_fraction[index]
        candidates += [
            SentinelCandidate(name, value, counts[value], minimum, maximum, mean, inlier_count, is_integer)
            for value in sentinels
        ]
    return candidates


def _build_question(
    plausible_candidates: list[SentinelCandidate], best_candidate: SentinelCandidate, is_ordinary_elsewhere: bool
) -> Question:
    value, column_names = (
        shorten_sentinel(best_candidate.value),
        [candidate.column_name for candidate in plausible_candidates],
    )
    sentinel = int(value) if value % 1 == 0 and abs(value) < 1e15 else value
    total_count = sum(candidate.occurrence_count for candidate in plausible_candidates)
    return Question(
        f"{sentinel} occurs in {format_count(total_count, 'cell')} of "
        f"{format_list([repr(name) for name in column_names])},"
        f" far from all other values: those of {best_candidate.column_name!r} range"
        f" from {best_candidate.inlier_minimum:g} to {best_candidate.inlier_maximum:g}."
        " Is it a sentinel for a missing value?",
        {"missing_values": [{"value": sentinel, "columns": column_names} if is_ordinary_elsewhere else sentinel]},
        [{"gap_codes": "keep"}],
    )
