"""Horn's parallel analysis: by permutation if the table fits in memory, and by simulation otherwise.

Permuting a sample would bias the thresholds. In sparse or skewed columns, the largest chance correlations come from two
extreme values in the same row, and a sample has different extremes and gives them more weight. The extreme values of
the full table are therefore assigned to random rows of a table of the full size. The remaining values are numerous and
small, so they are modeled as Gaussian, whose cross-products can be sampled without generating rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pcaflow.numerics.arrays import EPSILON, Array, Indices, WeightedRows, compute_correlations
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import Scaling, find_constant_columns
from pcaflow.statistics.retention import (
    NullModel,
    ParallelAnalysis,
    compute_permutation_thresholds,
    compute_rank_thresholds,
    estimate_decomposition_cost,
    make_replicate_rng,
    select_replicate_count,
)
from pcaflow.statistics.sampling import compute_sample_size

CHOLESKY_JITTER = 1e-9  # relative to the variance of a column
EXTREME_WEIGHT_COLUMN = -1  # a sentinel column index that denotes a row of extreme weight


@dataclass(frozen=True)
class TailThresholds:
    """Thresholds for the extreme values of scaled rows, and for extreme row weights."""

    lower: Array
    upper: Array
    mean: Array
    standard_deviation: Array
    total_weight: float  # of the full table
    weight_fraction_threshold: float  # a row above this fraction of the total weight is extreme

    @staticmethod
    def from_moments(moments: Moments, scaling: Scaling) -> TailThresholds:
        # Two values at this distance in one row add 1/9 of the typical chance correlation 1/√n.
        # A column has fewer than 9√n of them.
        unscaled_distance = np.where(
            find_constant_columns(moments), np.inf, moments.row_count**0.25 / 3 * moments.standard_deviation
        )
        max_distance = unscaled_distance / scaling.scale
        # A row of this weight raises an eigenvalue by 1/6 of the sampling error. There are fewer than 9 per column.
        weight_threshold = 1 / (3 * np.sqrt(len(max_distance) * moments.effective_sample_size))
        mean, standard_deviation = scaling.transform(moments.mean), moments.standard_deviation / scaling.scale
        return TailThresholds(
            mean - max_distance,
            mean + max_distance,
            mean,
            standard_deviation,
            moments.total_weight,
            max(weight_threshold, 2 / moments.row_count),
        )

    def find_extreme_values(self, scaled: Array, weights: Array | None) -> Array:
        """Return one record per extreme value or weight: column index, z-score and the row's weight fraction."""
        weight_fractions = (np.ones(len(scaled)) if weights is None else weights) / self.total_weight
        extreme_weights = weight_fractions[weight_fractions > self.weight_fraction_threshold]
        records = [
            np.column_stack(
                [np.full(len(extreme_weights), EXTREME_WEIGHT_COLUMN), np.zeros(len(extreme_weights)), extreme_weights]
            )
        ]
        has_extreme_values = (scaled.max(axis=0) > self.upper) | (scaled.min(axis=0) < self.lower)
        for column_index in np.flatnonzero(has_extreme_values).tolist():
            values = scaled[:, column_index]
            row_indices = np.flatnonzero((values > self.upper[column_index]) | (values < self.lower[column_index]))
            z_scores = (values[row_indices] - self.mean[column_index]) / self.standard_deviation[column_index]
            records.append(
                np.column_stack([np.full(len(row_indices), column_index), z_scores, weight_fractions[row_indices]])
            )
        return np.vstack(records)


def is_simulated(moments: Moments) -> bool:
    """Return whether the table is tall and exceeds the sample size, so that its thresholds are simulated."""
    return (
        moments.has_cross_products and compute_sample_size(moments.row_count, len(moments.origin)) < moments.row_count
    )


def compute_parallel_analysis(
    moments: Moments,
    scaling: Scaling,
    load_scaled_rows: Callable[[], WeightedRows],
    load_extreme_values: Callable[[], Array],
    replicate_count: int | None,
    seed: int,
    is_required: bool = False,
    indicator_groups: Mapping[str, str] | None = None,
) -> ParallelAnalysis:
    """Return the eigenvalue thresholds of parallel analysis.

    At most one of the two loaders is called. `load_extreme_values` returns `TailThresholds.find_extreme_values` of the
    full table. `indicator_groups` maps each indicator column to its categorical variable, whose columns are permuted
    together. `replicate_count` and `is_required` are as in `select_replicate_count`.
    """
    row_count, column_count = moments.row_count, len(scaling.variables)
    should_simulate, null_model = is_simulated(moments), NullModel.from_moments(moments, scaling, indicator_groups)
    cost = estimate_decomposition_cost(2 * column_count if should_simulate else row_count, column_count)
    replicate_count = select_replicate_count(replicate_count, cost, is_required)
    if not replicate_count:
        thresholds = np.empty(0)
    elif should_simulate:
        thresholds = simulate_thresholds(load_extreme_values(), null_model, moments, replicate_count, seed)
    else:
        thresholds = compute_permutation_thresholds(
            *load_scaled_rows(), null_model, min(row_count, column_count), replicate_count, seed
        )
    return ParallelAnalysis(replicate_count, row_count, thresholds, should_simulate)


def simulate_thresholds(
    records: Array, null_model: NullModel, moments: Moments, replicate_count: int, seed: int
) -> Array:
    """Return the 95th percentile of each null eigenvalue. `records` is from `TailThresholds.find_extreme_values`."""
    row_count, column_count = moments.row_count, len(null_model.standard_deviation)
    records = records[np.argsort(records[:, 0], kind="stable")]  # independent of the block size
    heavy_weights, records = (
        records[records[:, 0] == EXTREME_WEIGHT_COLUMN, 2],
        records[records[:, 0] != EXTREME_WEIGHT_COLUMN],
    )
    column_indices, values, weight_fractions = records[:, 0].astype(np.int64), records[:, 1], records[:, 2]
    tail_weight, tail_sum, tail_square_sum = (
        np.bincount(column_indices, weight_fractions * values**power, column_count) for power in range(3)
    )
    # Shift the origin to the mean of each column's inliers, and compute their standard deviation.
    inlier_weight = np.maximum(1 - tail_weight, EPSILON)
    values = values + (tail_sum / inlier_weight)[column_indices]
    inlier_mean_square = ((row_count - 1) / row_count - tail_square_sum) / inlier_weight
    inlier_scale = np.sqrt(np.maximum(inlier_mean_square - (tail_sum / inlier_weight) ** 2, 0))
    regular_weight = max(1 - heavy_weights.sum(), EPSILON)
    regular_sample_size = min(
        regular_weight**2 / max(1 / moments.effective_sample_size - heavy_weights @ heavy_weights, EPSILON), row_count
    )
    weight_variance = (row_count - len(heavy_weights)) / regular_sample_size - 1
    tail_counts = np.bincount(column_indices, minlength=column_count).tolist()
    mixing_matrix = _compute_mixing_matrix(null_model, moments)
    spectra = np.empty((replicate_count, column_count))
    for replicate_index in range(replicate_count):
        rng = make_replicate_rng(seed, 1, replicate_index)
        row_indices = np.concatenate([rng.choice(row_count, count, replace=False) for count in tail_counts])
        is_heavy = row_indices < len(heavy_weights)
        heavy_rows = rng.standard_normal((len(heavy_weights), column_count)) * inlier_scale
        heavy_rows[row_indices[is_heavy], column_indices[is_heavy]] = values[is_heavy]
        row_indices = row_indices[~is_heavy]
        weighted_values = _apply_random_weights(row_indices, values[~is_heavy], weight_variance, rng)
        tail_covariance = _compute_sparse_covariance(
            row_indices, column_indices[~is_heavy], weighted_values, row_count - len(heavy_weights), column_count
        )
        degrees_of_freedom = max(round(regular_sample_size) - 1, column_count)
        cross_products = regular_weight * _add_gaussian_noise(tail_covariance, inlier_scale, degrees_of_freedom, rng)
        cross_products += (heavy_rows.T * heavy_weights) @ heavy_rows
        if mixing_matrix is not None:
            correlations = _compute_between_variable_correlations(cross_products, null_model.variable_indices)
            cross_products = mixing_matrix @ correlations @ mixing_matrix
        spectra[replicate_index] = np.linalg.eigvalsh(null_model.compute_gram(cross_products))[::-1]
    return compute_rank_thresholds(np.maximum(spectra, 0))


def _apply_random_weights(row_indices: Indices, values: Array, variance: float, rng: np.random.Generator) -> Array:
    """Multiply `values` by the square root of a gamma-distributed weight per row, with mean 1 and `variance`."""
    if variance < 1e-6:
        return values
    unique_rows, inverse_indices = np.unique(row_indices, return_inverse=True)
    return values * np.sqrt(rng.gamma(1 / variance, variance, len(unique_rows)))[inverse_indices]


def _compute_mixing_matrix(null_model: NullModel, moments: Moments) -> Array | None:
    """Return the matrix that restores the correlations among indicators of one variable, or None if there are none."""
    if null_model.variable_indices.max() == len(null_model.variable_indices) - 1:
        return None
    is_same_variable = np.equal.outer(null_model.variable_indices, null_model.variable_indices)
    return _compute_matrix_sqrt(np.where(is_same_variable, compute_correlations(moments.scatter), 0))


def _compute_between_variable_correlations(cross_products: Array, variable_indices: Indices) -> Array:
    """Return the correlation matrix, with zeros between different columns of the same variable."""
    is_same_variable = np.equal.outer(variable_indices, variable_indices)
    return np.where(is_same_variable, np.eye(len(cross_products)), compute_correlations(cross_products))


def _compute_matrix_sqrt(matrix: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T


def _compute_sparse_covariance(
    row_indices: Indices, column_indices: Indices, values: Array, row_count: int, column_count: int
) -> Array:
    """Return the covariance matrix of a sparse table given in coordinate format."""
    order = np.argsort(row_indices * column_count + column_indices)
    row_indices, column_indices, values = row_indices[order], column_indices[order], values[order]
    cross_products = np.zeros(column_count * column_count)
    # Entries of the same row are now adjacent. Pair each with the entry `offset` positions later, while one exists.
    first, offset = np.arange(len(row_indices)), 1
    while len(first := first[first + offset < len(row_indices)]):
        first = first[row_indices[first] == row_indices[first + offset]]
        flat_indices = column_indices[first] * column_count + column_indices[first + offset]
        np.add.at(cross_products, flat_indices, values[first] * values[first + offset])
        offset += 1
    upper_triangle = cross_products.reshape(column_count, column_count)
    column_sums = np.bincount(column_indices, values, column_count)
    diagonal = np.diag(np.bincount(column_indices, values**2, column_count))
    return (upper_triangle + upper_triangle.T + diagonal - np.outer(column_sums, column_sums) / row_count) / row_count


def _add_gaussian_noise(
    tail_covariance: Array, inlier_scale: Array, degrees_of_freedom: int, rng: np.random.Generator
) -> Array:
    """Return the covariance after adding Gaussian noise with standard deviation `inlier_scale` to every element.

    The noise is invariant to rotation of the rows, so use a basis in which the extreme values occupy only the first
    rows.
    """
    column_count = len(inlier_scale)
    leading_rows = rng.standard_normal((column_count, column_count)) * (inlier_scale / np.sqrt(degrees_of_freedom))
    if tail_covariance.any():
        # The matrix is singular if a column has no extreme values.
        leading_rows += np.linalg.cholesky(tail_covariance + CHOLESKY_JITTER * np.eye(column_count), upper=True)
    # Bartlett decomposition: the remaining rows have the same cross-products as this triangular matrix.
    triangle_row_count = min(degrees_of_freedom - column_count, column_count)
    triangle = np.triu(rng.standard_normal((triangle_row_count, column_count)), 1)
    indices = np.arange(triangle_row_count)
    triangle[indices, indices] = np.sqrt(rng.chisquare(degrees_of_freedom - column_count - indices))
    triangle *= inlier_scale / np.sqrt(degrees_of_freedom)
    return leading_rows.T @ leading_rows + triangle.T @ triangle
