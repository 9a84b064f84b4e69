"""Component retention rules: Horn's parallel analysis by permutation, and the broken-stick model."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Indices, compute_correlations, compute_squared_norms, divide_or_zero
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import Scaling, is_wide
from pcaflow.numerics.spectrum import compute_lapack_eigenpairs

QUANTILE = 0.95
MIN_PERMUTATIONS, DEFAULT_PERMUTATIONS = 20, 100
# In arithmetic operations: the target cost of the default, and the cost above which the analysis runs only on request.
OPERATION_BUDGET, MAX_DEFAULT_OPERATIONS = 1e10, 2e11
# With fewer rows, too many replicates would give a pair of columns the same relative shift.
MIN_ROWS_FOR_CYCLIC_SHIFT = 200
# Replicates that permute this many blocks of shuffled columns have 98% of the variance of independent ones.
COLUMN_BLOCK_COUNT = 50


@dataclass(frozen=True)
class ParallelAnalysis:
    replicate_count: Annotated[int, Field(alias="permutations")]
    row_count: Annotated[int, Field(alias="rows")]
    thresholds: Array  # the eigenvalue that each component must exceed; empty if there are no replicates
    is_simulated: Annotated[bool, Field(alias="simulated")] = False  # the table had too many rows to permute
    failure: str = ""  # why there are no replicates, if they were attempted


@dataclass(frozen=True)
class NullModel:
    """A table with the observed column means and variances, but independent variables."""

    standard_deviation: Array  # of each scaled column
    mean: Array  # multiplied by √(n/(n − 1)); zero unless the analysis is uncentered
    variable_indices: Indices  # per column; the indicators of one categorical variable share an index

    @staticmethod
    def from_moments(
        moments: Moments, scaling: Scaling, indicator_groups: Mapping[str, str] | None = None
    ) -> NullModel:
        mean = moments.mean if scaling.method == "none" else np.zeros(len(scaling.scale))
        bessel_correction = np.sqrt(moments.row_count / (moments.row_count - 1))
        return NullModel(
            moments.standard_deviation / scaling.scale,
            mean * bessel_correction,
            get_variable_indices(scaling.variables, indicator_groups or {}),
        )

    def compute_gram(self, cross_products: Array) -> Array:
        """Return the Gram matrix of a null table with the correlations of the centered `cross_products`."""
        return compute_correlations(cross_products) * np.outer(
            self.standard_deviation, self.standard_deviation
        ) + np.outer(self.mean, self.mean)


def get_variable_indices(column_names: Sequence[str], indicator_groups: Mapping[str, str]) -> Indices:
    """Return the index of each column's variable. The indicators of one categorical variable share an index."""
    indices: dict[str, int] = {}
    return np.array([indices.setdefault(indicator_groups.get(name, name), len(indices)) for name in column_names])


def make_replicate_rng(seed: int, stream_id: int, replicate_index: int) -> np.random.Generator:
    """Return an independent generator per replicate, so results do not depend on execution order or worker count."""
    return np.random.default_rng([seed, stream_id, replicate_index])


def estimate_decomposition_cost(row_count: int, column_count: int) -> float:
    """Return the approximate operation count to copy a table and to form and decompose its smaller Gram matrix."""
    size = min(row_count, column_count)
    return float(row_count * column_count * (size + 60) + 8 * size**3)


def select_replicate_count(requested_count: int | None, cost: float, is_required: bool) -> int:
    """Return `requested_count`, or if it is None a default based on the `cost` of one replicate.

    If `is_required`, the component count depends on the analysis, so at least `MIN_PERMUTATIONS` run at any cost.
    """
    if requested_count is None:
        requested_count = int(np.clip(OPERATION_BUDGET / cost, MIN_PERMUTATIONS, DEFAULT_PERMUTATIONS))
        requested_count -= requested_count % MIN_PERMUTATIONS  # the counts in between only raise the thresholds
        if requested_count * cost > MAX_DEFAULT_OPERATIONS:
            requested_count = 0
    return max(requested_count, MIN_PERMUTATIONS) if is_required else requested_count


def compute_permutation_thresholds(
    scaled: Array, weights: Array | None, null_model: NullModel, component_count: int, replicate_count: int, seed: int
) -> Array:
    """Return the 95th percentile of each leading eigenvalue when the variables of `scaled` are permuted separately."""
    row_count, column_count = scaled.shape
    mean = np.average(scaled, axis=0, weights=weights)
    standardized = divide_or_zero(scaled - mean, scaled.std(axis=0))
    rng = make_replicate_rng(seed, 0, 0)
    shuffled = _permute_columns(np.ascontiguousarray(standardized.T), null_model.variable_indices, rng)
    rngs = (make_replicate_rng(seed, 1, replicate_index) for replicate_index in range(replicate_count))
    if weights is None and column_count >= COLUMN_BLOCK_COUNT * row_count:
        grams = _permute_block_grams(shuffled, null_model, rngs)
    else:
        grams = _compute_permuted_grams(shuffled, weights, null_model, rngs)
    spectra = np.zeros((replicate_count, component_count))
    for spectrum, gram in zip(spectra, grams, strict=True):
        eigenvalues = np.linalg.eigvalsh(gram)[::-1][:component_count]
        spectrum[: len(eigenvalues)] = np.maximum(eigenvalues, 0)
    return compute_rank_thresholds(spectra)


def _compute_permuted_grams(
    shuffled: Array, weights: Array | None, null_model: NullModel, rngs: Iterable[np.random.Generator]
) -> Iterator[Array]:
    """Yield the Gram matrix of one permutation of `shuffled`, of shape (columns, rows), for each of `rngs`."""
    column_count, row_count = shuffled.shape
    # A cyclic shift of a shuffled column is again a uniform permutation, and costs only a copy.
    cyclic_shifts = np.lib.stride_tricks.sliding_window_view(np.tile(shuffled, 2), row_count, axis=1)
    for rng in rngs:
        if row_count < MIN_ROWS_FOR_CYCLIC_SHIFT:
            permuted = _permute_columns(shuffled, null_model.variable_indices, rng)
        else:
            offsets = rng.integers(0, row_count, (column_count,))[null_model.variable_indices]
            permuted = cyclic_shifts[np.arange(column_count), offsets]
        if weights is not None:
            permuted -= (permuted @ weights / weights.sum())[:, None]
            permuted *= np.sqrt(weights)
        yield _compute_null_gram(permuted, weights, null_model)


def _permute_block_grams(
    shuffled: Array, null_model: NullModel, rngs: Iterable[np.random.Generator]
) -> Iterator[Array]:
    """Yield the same distribution as `_compute_permuted_grams` for a very wide table, from a single product.

    Permuting the rows of a block of shuffled columns again permutes each of them uniformly, and only reorders the
    block's term of the Gram matrix.
    """
    # The variables are assigned in order of variance, so that the dominant ones are permuted independently.
    variances = np.bincount(null_model.variable_indices, null_model.standard_deviation**2)
    ranks = np.argsort(np.argsort(-(variances / variances.max()).round(9), kind="stable"))
    block_indices = ranks[null_model.variable_indices] % COLUMN_BLOCK_COUNT
    terms = []
    for mask in (block_indices == index for index in range(COLUMN_BLOCK_COUNT)):
        block_model = NullModel(*(array[mask] for array in vars(null_model).values()))
        terms.append(_compute_row_gram(shuffled[mask], None, block_model))
    for rng in rngs:
        gram = np.zeros_like(terms[0])
        for term in terms:
            order = rng.permutation(len(gram))
            gram += term.take(order, axis=0).take(order, axis=1)
        yield gram


def raise_thresholds_above_row_noise(factor: Array, thresholds: Array, seed: int) -> Array:
    """Return `thresholds`, raised for the last significant eigenvalues of FFᵀ if noisy rows explain them. F = `factor`.

    The imputation error of a row grows with its scores, and in a wide table one such row is an eigenvector. Permuting
    spreads that error over the rows, but flipping the signs of the residuals keeps it in its row.
    """
    eigenvalues, eigenvectors = compute_lapack_eigenpairs(factor @ factor.T)
    thresholds = thresholds.copy()
    for index in range(count_leading_above(eigenvalues, thresholds) - 1, 0, -1):
        leading = eigenvectors[:, :index]
        # The leading components have absorbed a fraction of each row's noise that equals its leverage.
        complements = np.maximum(1 - 1 / len(factor) - compute_squared_norms(leading), 1 / len(factor))
        residuals = (factor - leading @ (leading.T @ factor)) / np.sqrt(complements)[:, None]
        for replicate_index in range(MIN_PERMUTATIONS):
            flipped = residuals * make_replicate_rng(seed, 5, replicate_index).choice([-1.0, 1.0], residuals.shape)
            thresholds[index] = max(thresholds[index], np.linalg.eigvalsh(flipped @ flipped.T)[-1])
            if thresholds[index] >= eigenvalues[index]:
                break
        else:
            break
    return thresholds


def compute_rank_thresholds(spectra: Array) -> Array:
    """Return each column's ⌈0.95(m + 1)⌉-th smallest of m replicates, which one more exceeds with probability ≤ 5%."""
    rank = min(math.ceil(QUANTILE * (len(spectra) + 1)), len(spectra))
    return np.sort(spectra, axis=0)[rank - 1]


def _permute_columns(columns: Array, variable_indices: Indices, rng: np.random.Generator) -> Array:
    """Permute `columns`, of shape (columns, rows). Equal `variable_indices` get the same permutation."""
    variable_count = int(variable_indices.max()) + 1
    if variable_count == len(columns):
        return rng.permuted(columns, axis=1)
    orders = rng.permuted(np.tile(np.arange(columns.shape[1]), (variable_count, 1)), axis=1)
    return np.take_along_axis(columns, orders[variable_indices], axis=1)


def _compute_null_gram(permuted: Array, weights: Array | None, null_model: NullModel) -> Array:
    column_count, row_count = permuted.shape
    if is_wide(row_count, column_count):
        return _compute_row_gram(permuted, weights, null_model)
    return null_model.compute_gram(permuted @ permuted.T)


def _compute_row_gram(permuted: Array, weights: Array | None, null_model: NullModel) -> Array:
    """Return the Gram matrix of the rows. `permuted`, of shape (columns, rows), is overwritten."""
    row_count = permuted.shape[1]
    sqrt_weights = np.sqrt(np.full(row_count, 1 / row_count) if weights is None else weights / weights.sum())
    permuted *= divide_or_zero(null_model.standard_deviation, np.sqrt(compute_squared_norms(permuted)))[:, None]
    if null_model.mean.any():
        permuted += np.outer(null_model.mean, sqrt_weights)
    return permuted.T @ permuted


def count_leading_above(eigenvalues: Array, thresholds: Array) -> int:
    """Return the number of consecutive leading `eigenvalues` that exceed their `thresholds`."""
    component_count = min(len(eigenvalues), len(thresholds))
    return int(np.cumprod(eigenvalues[:component_count] > thresholds[:component_count] * (1 + 1e-12)).sum())


def compute_broken_stick(segment_count: int, component_count: int) -> Array:
    """Return the expected lengths of the `component_count` longest of `segment_count` random unit-interval segments."""
    return (np.cumsum(1 / np.arange(segment_count, 0, -1))[::-1] / segment_count)[:component_count]
