"""Bootstrap intervals for explained variance ratios and loadings, and tests for tied adjacent eigenvalues."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import EPSILON, Array
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.statistics.replicates import Refitter, draw_sample_counts
from pcaflow.statistics.retention import estimate_decomposition_cost, make_replicate_rng

CONFIDENCE_LEVEL, NORMAL_QUANTILE = 0.95, 1.96
DEFAULT_RESAMPLES, MIN_RESAMPLES = 200, 50
OPERATION_BUDGET = 1e11  # arithmetic operations allowed for the default resample count
# Coverage falls below 90% with fewer rows, and for the components of a larger group of tied eigenvalues.
MIN_ROWS, MAX_TIED_COMPONENTS = 20, 3
MAX_FAILED_FRACTION = 0.1  # of the resamples; the others are not representative if more cannot be fitted
# Longer tables are resampled in random groups of rows, provided that the groups' cross-products fit in memory.
MAX_UNGROUPED_ROWS, MAX_GROUPED_COLUMNS = 1000, 700
MAX_FULL_PRODUCT_COLUMNS = 100  # with more, a group stores only its products with the leading components
MAX_IN_MEMORY_ELEMENTS = 2**27
MAX_CORRELATION = 1 - 1e-6  # keeps Fisher's z finite, and insensitive to single-precision rounding

TOO_FEW_ROWS = f"fewer than {MIN_ROWS} rows cannot give 95% coverage"
TIED_COMPONENTS = "several components have indistinguishable variances, which biases their estimates"
FAILED_REFITS = "the preprocessing cannot be fitted to over a tenth of the resamples"


@dataclass(frozen=True)
class BootstrapMetadata:
    resample_count: Annotated[int, Field(alias="resamples")]
    group_count: Annotated[int | None, Field(alias="groups")]  # None if individual rows are resampled
    # as in `BootstrapIntervals`
    is_distinct: Annotated[list[bool], Field(alias="distinct")] = field(default_factory=list)
    caveat: str = ""
    absence_reasons: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BootstrapIntervals:
    """Lower and upper limits, which are NaN for a component with an absence reason."""

    explained_variance_ratio: Array  # shape (2, components)
    loadings: Array  # shape (2, variables, components)
    is_distinct: list[bool]  # per component, whether its eigenvalue differs significantly from the next
    absence_reasons: list[str]  # per component, why it has no intervals; empty if it has them

    @staticmethod
    def create_absent(variable_count: int, component_count: int, reason: str) -> BootstrapIntervals:
        limits = np.full((2, 1 + variable_count, component_count), np.nan)
        return BootstrapIntervals(limits[:, 0], limits[:, 1:], [], [reason] * component_count)


@dataclass(frozen=True)
class BootstrapDistribution:
    # shape (resamples, 1 + variables, components), as `stack_statistics` orders them
    statistics: NDArray[np.floating]
    null_eigengaps: Array  # shape (resamples, reference components − 1)


def plan_resampling(
    row_count: int, column_count: int, component_count: int, requested_count: int | None
) -> BootstrapMetadata:
    """Return the resample and group counts. If `requested_count` is None, fit them to `OPERATION_BUDGET`."""
    is_grouped = row_count > MAX_UNGROUPED_ROWS and column_count <= MAX_GROUPED_COLUMNS
    if not is_grouped:
        cost = estimate_decomposition_cost(row_count, column_count) + 300 * row_count * column_count
    elif uses_subspace(column_count, component_count):
        basis_size = component_count + MAX_TIED_COMPONENTS
        group_count = int(np.clip(1e6 / (column_count * basis_size), 100, 500))
        cost = 20.0 * column_count * basis_size * (group_count + 5 * column_count)
    else:
        group_count = int(np.clip(1e7 / column_count**2, 100, 500))
        cost = 8.0 * column_count**3 + 20 * group_count * column_count**2
    resample_count = (
        int(min(OPERATION_BUDGET / cost, DEFAULT_RESAMPLES)) if requested_count is None else requested_count
    )
    if requested_count is None and resample_count < MIN_RESAMPLES:
        resample_count = 0
    table_size = 0 if is_grouped else row_count * column_count
    if (
        resample_count
        and max(table_size, resample_count * column_count * component_count // 4) > MAX_IN_MEMORY_ELEMENTS
    ):
        raise PcaflowError(
            f"resamples: a table of {row_count:,} × {column_count:,} is too large for {resample_count} resamples. "
            "Set `resamples: 0`."
        )
    return BootstrapMetadata(resample_count, group_count if is_grouped else None)


def uses_subspace(column_count: int, component_count: int) -> bool:
    return column_count > max(MAX_FULL_PRODUCT_COLUMNS, 3 * (component_count + MAX_TIED_COMPONENTS))


def get_group_basis(components: Array, component_count: int) -> Array | None:
    """Return the basis of `GroupSums` among all computed `components`, or None if it needs the full products."""
    is_projected = uses_subspace(len(components), component_count)
    return components[:, : component_count + MAX_TIED_COMPONENTS] if is_projected else None


def format_imputation_caveat(imputed_count: int) -> str:
    if not imputed_count:
        return ""
    return (
        f"The intervals cover the result of this analysis, with its imputed values ({imputed_count:,}), on the whole "
        "population. Imputation biases that result, so they need not cover the result for complete data."
    )


def get_reference_components(spectrum: Spectrum, component_count: int) -> Array:
    """Return enough components to find the size of a tied group that contains the last retained one."""
    return np.ascontiguousarray(spectrum.components[:, : component_count + MAX_TIED_COMPONENTS])


def stack_statistics(explained_variance_ratio: Array, loadings: Array) -> Array:
    """Return the ratios, mapped to [−1, 1], as a row above the `loadings`. Fisher's z of that row is half its logit."""
    return np.vstack([2 * explained_variance_ratio - 1, loadings])


def run_resamples(
    refit: Refitter,
    stratum_sizes: Sequence[int],
    spectrum: Spectrum,
    component_count: int,
    resample_count: int,
    seed: int,
) -> BootstrapDistribution | None:
    """Return the statistics of each resample, or None if too many fail. `stratum_sizes` counts rows or groups."""
    statistics = np.full((resample_count, 1 + len(spectrum.components), component_count), np.nan, np.float32)
    null_eigengaps, failed_count = [], 0
    for index in range(resample_count):
        if (replicate := refit(draw_sample_counts(make_replicate_rng(seed, 3, index), stratum_sizes))) is None:
            if (failed_count := failed_count + 1) > MAX_FAILED_FRACTION * resample_count:
                return None
            continue
        stacked = stack_statistics(replicate.explained_variance_ratio, replicate.loadings)
        statistics[index] = stacked[:, :component_count]
        # If two population eigenvalues were tied, their sample eigengap would be distributed like this norm.
        projected = replicate.projected_gram
        errors = np.diag(projected) - spectrum.explained_variance_ratio[: len(projected)]
        null_eigengaps.append(np.hypot(np.diff(errors), 2 * np.diag(projected, 1)))
    return BootstrapDistribution(statistics, np.array(null_eigengaps))


def compute_inflation_factors(refitted: BootstrapDistribution, fixed: BootstrapDistribution) -> Array:
    """Return how much refitting the preprocessing spreads each statistic, at least 1. The resamples must be paired."""
    paired = np.ma.masked_invalid(_compute_fisher_z(np.array([refitted.statistics, fixed.statistics])))
    paired[1, np.ma.getmaskarray(paired[0])] = np.ma.masked
    refitted_deviation, fixed_deviation = paired.std(axis=1)
    return np.maximum(np.ma.filled(refitted_deviation / np.ma.masked_less(fixed_deviation, 1e-6), 1.0), 1.0)


def compute_intervals(
    distribution: BootstrapDistribution,
    spectrum: Spectrum,
    loadings: Array,
    row_count: float,
    inflation_factors: Array | float = 1.0,
) -> BootstrapIntervals:
    """Return the intervals about the ratios in `spectrum` and the `loadings` of the reference components.

    Each is the smallest that contains the percentile and the basic interval on Fisher's z scale. The first misses if
    the estimate is biased, and the second if it is skewed.
    """
    component_count, ratios = distribution.statistics.shape[2], spectrum.explained_variance_ratio
    estimates = stack_statistics(ratios[:component_count], loadings[:, :component_count])
    centers, quantiles = _compute_fisher_z(estimates), _compute_tail_quantiles(distribution.statistics)
    half_widths = np.nan_to_num(np.abs(_compute_fisher_z(quantiles) - centers).max(axis=0), nan=np.inf)
    half_widths *= inflation_factors * _compute_small_sample_factor(row_count)
    thresholds = np.quantile(distribution.null_eigengaps, CONFIDENCE_LEVEL, axis=0, method="weibull")
    is_distinct = (-np.diff(ratios[: len(thresholds) + 1]) > thresholds + 64 * EPSILON).tolist()
    limits = np.tanh([centers - half_widths, centers + half_widths])
    limits = np.array([np.minimum(limits[0], estimates), np.maximum(limits[1], estimates)])
    reasons = [""] * component_count
    reference_count = len(is_distinct) + 1
    for start, stop in pairwise([0, *(np.flatnonzero(is_distinct) + 1).tolist(), reference_count]):
        # The last group may continue among the components that were not tested.
        is_open = stop == reference_count and ratios[:stop].sum() < 1 - 1e-9
        for index in range(start, min(stop, component_count)):
            if is_open or stop - start > MAX_TIED_COMPONENTS:
                limits[..., index], reasons[index] = np.nan, TIED_COMPONENTS
            elif stop - start > 1:
                _include_rotations(limits[:, 1:, index], loadings[:, start:stop], index - start, row_count)
                # Sampling spreads tied eigenvalues about their mean, which may be the value of each.
                center = _compute_fisher_z(np.array(2 * ratios[start:stop].mean() - 1))
                limits[0, 0, index] = min(limits[0, 0, index], np.tanh(center - half_widths[0, index]))
                limits[1, 0, index] = max(limits[1, 0, index], np.tanh(center + half_widths[0, index]))
    return BootstrapIntervals((limits[:, 0] + 1) / 2, limits[:, 1:], is_distinct[:component_count], reasons)


def _compute_small_sample_factor(row_count: float) -> float:
    """Return √(n/(n − 1))·t/z to first order. The bootstrap divides by n, and treats its own spread as known."""
    return 1 + (NORMAL_QUANTILE**2 + 3) / (4 * (row_count - 1))


def _compute_fisher_z(correlations: NDArray[np.floating]) -> Array:
    return np.arctanh(np.clip(correlations.astype(np.float64), -MAX_CORRELATION, MAX_CORRELATION))


def _compute_tail_quantiles(statistics: NDArray[np.floating]) -> Array:
    """Return both tail quantiles along axis 0, ignoring NaN. `np.nanquantile` would loop over the statistics."""
    ordered, counts = np.sort(statistics, axis=0), np.count_nonzero(~np.isnan(statistics), axis=0)
    probabilities = np.array([1 - CONFIDENCE_LEVEL, 1 + CONFIDENCE_LEVEL])[:, None, None] / 2
    # Weibull plotting positions are unbiased for the tail probability; NumPy's default narrows the interval.
    positions = np.clip(probabilities * (counts + 1) - 1, 0, np.maximum(counts - 1, 0))
    below, above = (np.take_along_axis(ordered, bound(positions).astype(int), 0) for bound in (np.floor, np.ceil))
    return below + (positions % 1) * (above - below)


def _include_rotations(limits: Array, group_loadings: Array, index: int, row_count: float) -> None:
    """Widen `limits` in place to the loadings of component `index` turned by 45° towards each that it is tied with.

    The closest population axis may be anywhere in that range, but matched resamples concentrate near the estimate.
    """
    offsets = np.abs(np.delete(group_loadings, index, axis=1)).max(axis=1)
    lowest, highest = _compute_fisher_z((group_loadings[:, index] + np.array([-offsets, offsets])) / np.sqrt(2))
    margin = NORMAL_QUANTILE / np.sqrt(row_count - 3)  # Fisher's 95% margin, as the turned loadings are estimates too
    limits[0] = np.minimum(limits[0], np.tanh(lowest - margin))
    limits[1] = np.maximum(limits[1], np.tanh(highest + margin))
