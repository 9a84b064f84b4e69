"""The step that computes bootstrap intervals for the explained variance ratios and the loadings."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, compute_squared_norms, divide_or_zero, select_rows
from pcaflow.numerics.fitting import compute_moments
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import compute_column_gram, compute_scaled_variances
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.pipeline.decomposition import scale_columns
from pcaflow.pipeline.in_memory.decomposition import scale_matrix
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.resampling import RawRows, take_rows
from pcaflow.pipeline.sampling import ScaledRows
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics import bootstrap
from pcaflow.statistics.bootstrap import BootstrapDistribution, BootstrapIntervals, BootstrapMetadata
from pcaflow.statistics.interpretation import compute_correlation_loadings
from pcaflow.statistics.replicates import (
    Refitter,
    Replicate,
    decompose_factor,
    make_group_refitter,
    make_row_refitter,
    make_subspace_refitter,
)

# The limit on resamples × raw values × `Preprocessor.refit_cost`.
REFIT_BUDGET = 2_000_000
# Above that budget, the effect of refitting is measured on this many paired resamples of a bounded sample.
PAIRED_RESAMPLES, PAIRED_SAMPLE_ELEMENTS, MIN_PAIRED_ROWS = 20, 20_000, 100
DEFAULT_PAIRED_BUDGET = 100_000_000  # above this, the intervals are computed only if `resamples` is set


def bootstrap_intervals(
    model: Model,
    spectrum: Spectrum,
    moments: Moments,
    raw_rows: RawRows,
    scaled_rows: ScaledRows,
    read_group_sums: Callable[[], Sequence[Array]],
    resamples: int | None,
) -> tuple[BootstrapMetadata, BootstrapIntervals | None]:
    """Return how the rows were resampled, and the intervals, which are None if no resamples were planned.

    A long table is resampled in groups: `read_group_sums` returns `RowSummary.group_sums` for each batch.
    """
    variable_count, component_count = model.components.shape
    plan = bootstrap.plan_resampling(model.row_count, variable_count, component_count, resamples)
    if not plan.resample_count:
        return plan, None
    if round(moments.effective_sample_size) < bootstrap.MIN_ROWS:
        return _create_absent_result(model, bootstrap.TOO_FEW_ROWS)
    components, method = bootstrap.get_reference_components(spectrum, component_count), model.scaling.method

    def run_resamples(refit: Refitter, stratum_sizes: list[int], count: int) -> BootstrapDistribution | None:
        return bootstrap.run_resamples(refit, stratum_sizes, spectrum, component_count, count, raw_rows.settings.seed)

    row_count = raw_rows.table.retained_row_count
    column_count = len(raw_rows.table.variables) + len(raw_rows.table.categories)
    # Resampling the scaled rows gives the same distribution only if the preprocessing estimates nothing.
    row_cost = column_count * model.preprocessor.refit_cost
    is_within_budget = (
        row_count <= bootstrap.MAX_UNGROUPED_ROWS and plan.resample_count * row_count * row_cost <= REFIT_BUDGET
    )
    inflation_factors = np.ones(1)
    if row_cost and not is_within_budget:
        sample = raw_rows.draw_subsample(max(MIN_PAIRED_ROWS, PAIRED_SAMPLE_ELEMENTS // column_count))
        if resamples is None and PAIRED_RESAMPLES * len(sample.values) * row_cost > DEFAULT_PAIRED_BUDGET:
            return BootstrapMetadata(0, None), None
        sizes = [len(sample.values)]
        refitted = run_resamples(_make_raw_refitter(raw_rows, sample, model, components), sizes, PAIRED_RESAMPLES)
        fixed = run_resamples(_make_fixed_refitter(sample, model, components), sizes, PAIRED_RESAMPLES)
        if refitted is None or fixed is None:
            return _create_absent_result(model, bootstrap.FAILED_REFITS)
        inflation_factors = bootstrap.compute_inflation_factors(refitted, fixed)
    if row_cost and is_within_budget:  # the sample then has every row
        refit, stratum_sizes = _make_raw_refitter(raw_rows, raw_rows.sample, model, components), [row_count]
        plan = replace(plan, group_count=None)
    elif plan.group_count is None:
        refit, stratum_sizes = make_row_refitter(*scaled_rows.read_all(), method, components), [model.row_count]
    else:
        strata = [group_sums for group_sums in read_group_sums() if len(group_sums)]
        sums = strata[0] if len(strata) == 1 else np.concatenate(strata)
        if sums.shape[1] == sums.shape[2]:
            refit = make_group_refitter(sums, method, components)
        else:
            refit = make_subspace_refitter(sums, compute_column_gram(moments, model.scaling), method, components)
        stratum_sizes = list(map(len, strata))
        plan = replace(plan, group_count=sum(stratum_sizes))
    if (distribution := run_resamples(refit, stratum_sizes, plan.resample_count)) is None:
        return _create_absent_result(model, bootstrap.FAILED_REFITS)
    variances = compute_scaled_variances(moments, model.scaling)
    loadings = compute_correlation_loadings(spectrum.eigenvalues[: components.shape[1]], components, variances)
    intervals = bootstrap.compute_intervals(
        distribution, spectrum, loadings, moments.effective_sample_size, inflation_factors
    )
    caveat = bootstrap.format_imputation_caveat(sum(model.preprocessor.imputed_counts.values()))
    plan = replace(plan, is_distinct=intervals.is_distinct, caveat=caveat, absence_reasons=intervals.absence_reasons)
    return plan, intervals


def _create_absent_result(model: Model, reason: str) -> tuple[BootstrapMetadata, BootstrapIntervals]:
    intervals = BootstrapIntervals.create_absent(len(model.components), model.component_count, reason)
    return BootstrapMetadata(0, None, absence_reasons=intervals.absence_reasons), intervals


def _make_raw_refitter(raw_rows: RawRows, rows: RowBatch, model: Model, components: Array) -> Refitter:
    """Return a function that refits preprocessing, scaling and components to a resample of the raw `rows`."""
    variable_indices = {name: index for index, name in enumerate(model.scaling.variables)}

    def refit_resample(sample_counts: Array) -> Replicate | None:
        resample = take_rows(rows, np.repeat(np.arange(len(sample_counts)), sample_counts.astype(int)))
        try:
            preprocessor, inliers = raw_rows.fit_preprocessor(resample)
            names, moments = preprocessor.output_names, compute_moments(inliers.values, inliers.weights, 1, False)
            scaling = scale_columns(moments, names, model.scaling.method, preprocessor.fixed_scales)
        except PcaflowError:
            return None
        factor = scale_matrix(inliers.values, names, scaling, 1) * np.sqrt(inliers.row_weights)[:, None]
        # The refit may have other variables, as `top` selects columns and a resample can lack a level.
        indices = np.array([variable_indices.get(name, -1) for name in scaling.variables])
        is_shared = indices >= 0
        shared_components = components[indices] * is_shared[:, None]
        norms = np.sqrt(compute_squared_norms(shared_components.T))
        replicate = decompose_factor(factor, divide_or_zero(shared_components, norms))
        loadings = np.full(components.shape, np.nan)
        loadings[indices[is_shared]] = replicate.loadings[is_shared]
        return replace(replicate, loadings=loadings)

    return refit_resample


def _make_fixed_refitter(rows: RowBatch, model: Model, components: Array) -> Refitter:
    """Return a function like that of `_make_raw_refitter`, which keeps the preprocessor of `model`."""
    scored = model.score_rows(rows)
    refit = make_row_refitter(
        *select_rows(scored.inlier_mask, scored.scaled, rows.weights), model.scaling.method, components
    )
    return lambda sample_counts: refit(sample_counts[scored.inlier_mask])
