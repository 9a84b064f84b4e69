"""Sums by cluster, and the variables and label levels that distinguish each cluster from all rows."""

import numpy as np
from scipy.stats import hypergeom

from pcaflow.numerics.arrays import Array, Indices, divide_or_zero
from pcaflow.statistics.clustering.records import Contrast

SIGNIFICANCE_LEVEL, MIN_V_TEST = 0.05, 1.96
MAX_CONTRAST_COUNT = 50  # of the variables of one cluster, and of its levels


class VariableSums:
    """Weighted sums of numeric columns by cluster, without missing values."""

    def __init__(self, cluster_count: int, column_count: int) -> None:
        # Rows, weights, squared weights, values and squared values.
        self._sums = np.zeros((5, cluster_count, column_count))
        self._offsets = np.full(column_count, np.nan)  # a value of each column, subtracted to avoid cancellation

    def add_rows(self, values: Array, weights: Array, cluster_indices: Indices) -> None:
        if np.isnan(self._offsets).any():
            self._offsets = np.where(np.isnan(self._offsets), np.fmin.reduce(values), self._offsets)
        is_present = ~np.isnan(values)
        deviations = np.where(is_present, values - self._offsets, 0)
        members = cluster_indices == np.arange(self._sums.shape[1])[:, None]
        member_weights = members * weights
        self._sums[:3] += np.stack([members, member_weights, member_weights * weights]) @ is_present.astype(np.float64)
        self._sums[3] += member_weights @ deviations
        self._sums[4] += member_weights @ deviations**2

    def compute_means(self) -> tuple[Array, Array]:
        """Return the means by cluster, with NaN where it has no value, and the means of all rows."""
        _, weights, _, sums, _ = self._sums
        means = np.where(weights > 0, divide_or_zero(sums, weights), np.nan)
        return self._offsets + means, self._offsets + divide_or_zero(sums.sum(axis=0), weights.sum(axis=0))

    def compute_v_tests(self) -> Array:
        row_counts, weights, squared_weights, sums, squares = self._sums
        return _compute_v_tests(row_counts.sum(axis=0), weights, squared_weights, sums, squares.sum(axis=0))


class LevelSums:
    """The rows, weights and squared weights of each level of one label, by cluster."""

    def __init__(self, cluster_count: int) -> None:
        self.index_by_level: dict[str, int] = {}
        self._sums = np.zeros((3, cluster_count, 0))

    def add_rows(self, levels: list[str], level_indices: Indices, weights: Array, cluster_indices: Indices) -> None:
        """Add rows whose levels are `levels[level_indices]`."""
        stored_indices = np.array([self.index_by_level.setdefault(level, len(self.index_by_level)) for level in levels])
        sums = np.pad(self._sums, [(0, 0), (0, 0), (0, len(self.index_by_level) - self._sums.shape[2])])
        flat_indices = cluster_indices * sums.shape[2] + stored_indices[level_indices]
        for power, matrix in enumerate(sums):
            matrix += np.bincount(flat_indices, weights**power, matrix.size).reshape(matrix.shape)
        self._sums = sums

    def count_testable_levels(self) -> int:
        """Return the number of levels with several rows, as an identifier must not weaken the other labels' tests."""
        return int((self._sums[0].sum(axis=0) > 1).sum())

    def list_contrasts(self, column: str, test_count: int) -> list[list[Contrast]]:
        """Return each cluster's over-represented levels, by a hypergeometric test adjusted for `test_count` tests."""
        counts, level_weights, _ = self._sums
        row_counts, weights, squared_weights = self._sums.sum(axis=2, keepdims=True)
        v_tests = _compute_v_tests(counts.sum(), weights, squared_weights, level_weights, level_weights.sum(axis=0))
        p_values = hypergeom.sf(counts - 1, counts.sum(), counts.sum(axis=0), row_counts)
        is_listed = (p_values * test_count < SIGNIFICANCE_LEVEL) & (v_tests > MIN_V_TEST) & (counts > 1)
        fractions, overall_fractions = divide_or_zero(level_weights, weights), level_weights.sum(axis=0) / weights.sum()
        levels, contrasts = list(self.index_by_level), [list[Contrast]() for _ in counts]
        for cluster_index, index in np.argwhere(is_listed):
            if levels[index]:  # a missing label is the empty level
                statistics = fractions[cluster_index, index], overall_fractions[index], v_tests[cluster_index, index]
                contrasts[cluster_index].append(Contrast(column, levels[index], *statistics))
        return contrasts


def list_variable_contrasts(names: list[str], source: VariableSums, analyzed: VariableSums) -> list[list[Contrast]]:
    """Return each cluster's variables that differ in `analyzed`, with their means in `source`."""
    means, overall_means = source.compute_means()
    return [
        sort_contrasts(
            [
                Contrast(names[index], None, cluster_means[index], overall_means[index], v_tests[index])
                for index in np.flatnonzero((np.abs(v_tests) > MIN_V_TEST) & ~np.isnan(cluster_means))
            ]
        )
        for cluster_means, v_tests in zip(means, analyzed.compute_v_tests(), strict=True)
    ]


def sort_contrasts(contrasts: list[Contrast]) -> list[Contrast]:
    """Return the strongest `contrasts`. Tests are compared in single precision, so rounding error breaks no tie."""
    ranked = sorted(contrasts, key=lambda item: (-np.float32(abs(item.v_test)), item.column, item.level))
    return ranked[:MAX_CONTRAST_COUNT]


def _compute_v_tests(
    row_counts: Array | float, weights: Array, squared_weights: Array, sums: Array, total_squares: Array
) -> Array:
    """Return the v-tests of FactoMineR's `catdes`, of shape (clusters, columns), with effective sizes for weights.

    `weights`, `squared_weights` and `sums` are by cluster, and `row_counts` and `total_squares` over all clusters.
    """
    total_weights = weights.sum(axis=0)
    overall_means = divide_or_zero(sums.sum(axis=0), total_weights)
    variances = np.maximum(divide_or_zero(total_squares, total_weights) - overall_means**2, 0)
    # The difference from the overall mean, times the cluster's weight, is a weighted sum of the rows' values.
    fractions = divide_or_zero(weights, total_weights)
    squared_coefficients = (1 - fractions) ** 2 * squared_weights + fractions**2 * (
        squared_weights.sum(axis=0) - squared_weights
    )
    sum_variances = squared_coefficients * variances * row_counts / np.maximum(row_counts - 1, 1)
    return divide_or_zero(sums - weights * overall_means, np.sqrt(sum_variances))
