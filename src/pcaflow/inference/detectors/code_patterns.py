"""Find value patterns that measurements have only by chance: designs, grids, counters, runs and unique integers.

Each test bounds the probability of its pattern in independent draws, so a short table gives no evidence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import lgamma, log, pi

import numpy as np

from pcaflow.numerics.arrays import Array, Indices

MAX_LOG_PROBABILITY = log(1e-4)
# For patterns that are tested only in a column whose range no other column shares, of which a table has few.
MAX_ISOLATED_LOG_PROBABILITY = log(3e-3)
MAX_PAIR_LOG_PROBABILITY = log(1e-5)  # a table has many pairs of columns
MIN_RUN_LENGTH = 3
MAX_PERIOD_COUNT = 100  # tested for copies of the table
LEADING_COLUMN_COUNT = 3  # further right, consecutive integers are identifiers only if numbered from 1, 101 and so on
MIN_COUNTER_FRACTION = 0.9  # of steps that add 1 or restart; the others allow for deleted rows
MIN_ID_ROW_COUNT, MIN_ID_VALUE = 15, 1000
MAX_ID_KURTOSIS = 2.5  # 1.8 for a uniform distribution, 3 for a normal one
MAX_ID_T_STATISTIC = 2.5  # of the correlation with the other columns
MIN_YEAR, MAX_RECENT_YEAR, MAX_YEAR = 1900, 2050, 2100
MIN_YEAR_ROW_COUNT = 8
MIN_DEGREE_DECIMALS, MAX_DEGREE_DECIMALS = 4, 8  # a computed ratio has more
UNIQUE_INTEGERS = "has a different integer in every row"


@dataclass(frozen=True)
class ColumnSample:
    """The non-missing values in the first rows of a numeric column."""

    values: Array
    index: int  # of the column in the table
    has_peers: bool  # whether other variables have the same range, as the items of a questionnaire do
    is_in_count_table: bool  # whether all variables are non-negative integers

    @cached_property
    def _frequency_table(self) -> tuple[Array, Indices]:
        return np.unique(self.values, return_counts=True)

    @property
    def levels(self) -> Array:
        return self._frequency_table[0]

    @property
    def counts(self) -> Indices:
        return self._frequency_table[1]

    @cached_property
    def run_starts(self) -> Indices:
        return np.flatnonzero(np.diff(self.values, prepend=np.nan) != 0)

    @property
    def is_first(self) -> bool:
        return self.index == 0

    @cached_property
    def is_integer(self) -> bool:
        return bool((np.floor(self.levels) == self.levels).all())

    @property
    def is_unique(self) -> bool:
        return len(self.levels) == len(self.values)

    @property
    def is_sorted(self) -> bool:
        steps = np.diff(self.values)
        return bool((steps >= 0).all() or (steps <= 0).all())

    @property
    def is_dense(self) -> bool:
        """Whether the levels are at least half of the integers in their range."""
        return self.is_integer and 2 * len(self.levels) > self.levels[-1] - self.levels[0] + 1

    @property
    def is_fixed_width(self) -> bool:
        """Whether the values are positive and have the same number of digits."""
        return self.levels[0] > 0 and len(f"{self.levels[0]:.0f}") == len(f"{self.levels[-1]:.0f}")


def describe_pattern(sample: ColumnSample) -> str:
    """Return the pattern of codes in `sample` as a verb phrase, or "" if it has none."""
    if len(sample.levels) < 2:
        return ""
    if _has_years(sample):
        return "has only years"
    if sample.is_unique:
        return UNIQUE_INTEGERS if _is_identifier(sample) else ""
    if _is_restarting_counter(sample):
        return "is a counter that restarts"
    if (sample.is_integer or sample.index < LEADING_COLUMN_COUNT) and _is_periodic(sample):
        return "repeats one sequence of values"
    if _is_grouped(sample):
        return f"has {len(sample.levels):,} values, each in one run of rows"
    is_replicated = sample.is_dense and sample.counts.min() >= MIN_RUN_LENGTH
    if is_replicated and _compute_balance_log_probability(sample.counts) < MAX_LOG_PROBABILITY:
        return f"has each of {len(sample.levels):,} values about equally often"
    return ""


def find_crossed_columns(columns: Mapping[str, Array]) -> set[str]:
    """Return the `columns` that form a balanced design or a grid, with every combination of values equally often."""
    factors = {}
    for name, values in columns.items():
        levels, counts = np.unique(values, return_counts=True)
        if 2 <= len(levels) <= len(values) / 2 and counts.max() <= 2 * counts.min() and np.isfinite(levels).all():
            factors[name] = np.searchsorted(levels, values)
    crossed_names = {
        name
        for pair in combinations(factors, 2)
        if _are_nearly_crossed(factors[pair[0]], factors[pair[1]])
        for name in pair
    }
    # Factors of few levels are evidence only jointly.
    factors = {name: codes for name, codes in factors.items() if np.ptp(np.bincount(codes)) == 0}
    for first_name, cells in factors.items():
        names = [first_name]
        for name, codes in factors.items():
            cell_count = (cells.max() + 1) * (codes.max() + 1)
            if cell_count <= len(cells):
                combined_cells = cells * (codes.max() + 1) + codes
                if np.ptp(np.bincount(combined_cells, minlength=cell_count)) == 0:
                    cells, names = combined_cells, [*names, name]
        if len(names) > 1 and _compute_balance_log_probability(np.bincount(cells)) < MAX_LOG_PROBABILITY:
            crossed_names.update(names)
    return crossed_names


def _are_nearly_crossed(first_codes: Indices, second_codes: Indices) -> bool:
    """Return whether two factors combine more evenly than by chance, as in a design or a grid with missing rows."""
    row_count, first_count, second_count = len(first_codes), int(first_codes.max()) + 1, int(second_codes.max()) + 1
    if first_count * second_count > 1.5 * row_count:
        return False
    cell_counts = np.bincount(first_codes * second_count + second_codes, minlength=first_count * second_count)
    counts = cell_counts.reshape(first_count, second_count)
    expected_counts = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / row_count
    degrees_of_freedom = (first_count - 1) * (second_count - 1)
    return _compute_fit_log_probability(counts, expected_counts, degrees_of_freedom) < MAX_PAIR_LOG_PROBABILITY


def _compute_fit_log_probability(counts: Indices, expected_counts: Array, degrees_of_freedom: int) -> float:
    """Approximate the log of the lower tail probability of Pearson's χ², with a continuity correction."""
    statistic = (np.square(counts - expected_counts) / expected_counts).sum()
    ratio = min(1.0, float(statistic / degrees_of_freedom + 1 / (12 * expected_counts.mean())))
    return (degrees_of_freedom * (log(ratio) + 1 - ratio) - log(pi * degrees_of_freedom)) / 2


def _compute_log_permutation_count(counts: Indices) -> float:
    return lgamma(counts.sum() + 1) - sum(lgamma(count + 1) for count in counts.tolist())


def _compute_balance_log_probability(counts: Indices) -> float:
    """Return the log probability that equally likely levels have `counts` as equal as these."""
    if counts.min() < counts.max():
        return _compute_fit_log_probability(counts, np.full(len(counts), counts.mean()), len(counts) - 1)
    return _compute_log_permutation_count(counts) - int(counts.sum()) * log(len(counts))


def _has_years(sample: ColumnSample) -> bool:
    """Return whether the values are in the range of recent years, and repeat or increase evenly."""
    levels = sample.levels
    if not (levels[0] >= MIN_YEAR and levels[-1] <= MAX_RECENT_YEAR and sample.is_integer) or sample.has_peers:
        return False
    is_repeated = 2 * len(levels) <= len(sample.values)
    is_series = sample.is_sorted and np.ptp(np.diff(levels)) == 0
    return len(sample.values) >= MIN_YEAR_ROW_COUNT and bool(is_series or (is_repeated and sample.is_dense))


def _is_restarting_counter(sample: ColumnSample) -> bool:
    values, start = sample.values, sample.levels[0]
    is_increment, is_start = np.diff(values) == 1, values[1:] == start
    fraction = float(np.mean(is_increment | is_start))
    # With one restart, the column may be the ranks within two groups.
    if fraction < MIN_COUNTER_FRACTION or is_increment.mean() < 0.4 or np.count_nonzero(is_start) < 2:
        return False
    frequencies = sample.counts / len(values)
    chance = frequencies[0] + (frequencies[1:] * frequencies[:-1])[np.diff(sample.levels) == 1].sum()
    # Chernoff's bound on the binomial tail.
    divergence = sum(p * log(p / q) for p, q in ((fraction, chance), (1 - fraction, 1 - chance)) if p)
    return fraction > chance and -len(is_start) * divergence < MAX_LOG_PROBABILITY


def _is_periodic(sample: ColumnSample) -> bool:
    values = sample.values
    cycle_starts = sample.run_starts[values[sample.run_starts] == values[0]]
    if len(cycle_starts) < 2 or 2 * (period := int(cycle_starts[1])) > len(values):
        return False
    match_probability = float(np.square(sample.counts / len(values)).sum())
    return (
        bool((values[period:] == values[:-period]).all())
        and (len(values) - period) * log(match_probability) < MAX_LOG_PROBABILITY
    )


def _is_grouped(sample: ColumnSample) -> bool:
    """Return whether each level is one run of rows, and the column is unlike a sorted measurement."""
    levels, counts = sample.levels, sample.counts
    if len(sample.run_starts) > len(levels) or sample.has_peers or not sample.is_integer:
        return False
    if sample.is_in_count_table and levels[0] == 0 and counts[0] >= 2 * counts[1:].max():  # a rare species
        return False
    is_numbering = sample.is_dense and (levels[0] == 0 or levels[0] % 100 == 1 or MIN_YEAR <= levels[0] <= MAX_YEAR)
    has_equal_runs = len(levels) > 3 and np.ptp(counts[:-1]) == 0  # the sample may truncate the last run
    is_identifier = sample.is_first and len(levels) >= 5 and (has_equal_runs or not sample.is_sorted)
    # A sorted measurement has short runs in its tails.
    has_long_runs = counts.min() >= max(MIN_RUN_LENGTH, counts.max() / 20)
    log_probability = lgamma(len(levels) + 1) - _compute_log_permutation_count(counts)
    return (
        bool((is_numbering and (has_long_runs or has_equal_runs)) or is_identifier)
        and float(np.median(counts)) >= 2
        and log_probability < MAX_ISOLATED_LOG_PROBABILITY
    )


def _is_identifier(sample: ColumnSample) -> bool:
    """Return whether unique values are too dense to be unique by chance."""
    levels = sample.levels
    if sample.has_peers or not sample.is_integer or levels[0] < 0 or (sample.is_sorted and not sample.is_first):
        return False
    integer_count = levels[-1] - levels[0] + 1
    log_probability = float(np.log1p(-np.arange(len(levels)) / integer_count).sum())
    if sample.is_sorted:  # a growing quantity is unique too
        return sample.is_dense and log_probability < MAX_LOG_PROBABILITY
    return log_probability < MAX_LOG_PROBABILITY and bool(
        sample.index < LEADING_COLUMN_COUNT or levels[0] % 100 == 1 or not sample.is_dense
    )


def is_random_code(sample: ColumnSample, column: Array, other_columns: Sequence[Array]) -> bool:
    """Return whether `column` has unique long integers that are uniform, and unrelated to `other_columns`."""
    levels = sample.levels
    is_long_code = sample.is_unique and sample.is_integer and sample.is_fixed_width and levels[0] >= MIN_ID_VALUE
    if not is_long_code or sample.has_peers or len(levels) < MIN_ID_ROW_COUNT:
        return False
    if np.diff(sample.values).var() < sample.values.var():  # a time series or a sorted column changes gradually
        return False
    squares = np.square(levels - levels.mean())
    if np.square(squares).mean() / squares.mean() ** 2 >= MAX_ID_KURTOSIS:
        return False
    other_columns = [values for values in other_columns if not np.array_equal(values, column, equal_nan=True)]
    if not other_columns:
        return True
    # Ranks, in which missing values come last, are bounded and need no scaling.
    ranks = np.array([_compute_centered_ranks(values[np.isfinite(column)]) for values in (column, *other_columns)])
    first_component = np.linalg.svd(ranks[1:], full_matrices=False)[2][0]
    r_squared = float(ranks[0] @ first_component) ** 2 / float(ranks[0] @ ranks[0])
    # In a long table, a weak relation such as a trend over recruitment does not make a measurement.
    return r_squared < 0.1 or (len(levels) - 2) * r_squared < MAX_ID_T_STATISTIC**2 * (1 - r_squared)


def is_hierarchical_code(sample: ColumnSample) -> bool:
    """Return whether unique integers form clusters too dense to be unique by chance, as districts within states do."""
    if (
        not (sample.is_unique and sample.is_integer and sample.levels[0] >= 100)
        or len(sample.levels) < MIN_ID_ROW_COUNT
    ):
        return False
    steps = np.diff(sample.levels)
    # Among independent values, there is about one tie for every four steps of 1 or 2.
    log_probability = -np.count_nonzero(steps <= 2) / 4
    median_step = np.median(steps)
    is_sorted_code = sample.is_sorted and median_step <= 5 and sample.levels[0] >= MIN_ID_VALUE
    return bool(steps.mean() > 10 * median_step and (is_sorted_code or log_probability < MAX_ISOLATED_LOG_PROBABILITY))


def find_geographic_pair(samples: Mapping[str, ColumnSample]) -> list[str]:
    """Return two adjacent columns in the range of degrees, if they alone have the decimal places of coordinates."""
    if len(samples) < 4 or min(len(sample.values) for sample in samples.values()) < MIN_ID_ROW_COUNT:
        return []
    heads = np.array([sample.values[:MIN_ID_ROW_COUNT] for sample in samples.values()])
    with np.errstate(all="ignore"):
        scaled = heads * 10.0 ** np.arange(MAX_DEGREE_DECIMALS + 1)[:, None, None]
        decimal_counts = (np.abs(scaled - np.rint(scaled)) > 1e-14 * np.abs(scaled)).any(axis=2).sum(axis=0)
    order = np.argsort(decimal_counts, kind="stable")
    third_count, low_count, high_count = decimal_counts[order[-3:]]
    if low_count < max(MIN_DEGREE_DECIMALS, third_count + 2) or high_count > MAX_DEGREE_DECIMALS:
        return []
    names = [list(samples)[index] for index in sorted(order[-2:])]
    first, second = (samples[name] for name in names)
    bounds = np.array([first.levels[[0, -1]], second.levels[[0, -1]]])
    magnitudes = np.abs(bounds).max(axis=1)
    is_in_range = magnitudes.min() <= 90 and 10 <= magnitudes.max() <= 180
    # The sites of a study cover a small part of the distance from the equator or the prime meridian.
    is_local = (np.ptp(bounds, axis=1) < magnitudes / 2).any()
    return names if second.index == first.index + 1 and is_in_range and is_local else []


def _compute_centered_ranks(values: Array) -> Array:
    _, level_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[level_indices] - len(values) / 2


def find_original_rows(columns: Sequence[Array]) -> Indices | None:
    """Return the indices of one copy of the rows, if `columns` consist of several copies of the same rows."""
    rows = np.column_stack(columns)
    keys = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_inverse=True)[1]
    for period in np.flatnonzero(keys[1 : len(keys) // 2 + 1] == keys[0])[:MAX_PERIOD_COUNT] + 1:
        if (keys[period:] == keys[:-period]).all():
            return np.arange(period)
    counts = np.bincount(keys)
    copy_count = np.gcd.reduce(np.delete(counts, keys[-1]))  # the sample may truncate the copies of the last row
    return np.sort(np.argsort(keys, kind="stable")[::copy_count]) if copy_count > 1 and len(counts) > 2 else None
