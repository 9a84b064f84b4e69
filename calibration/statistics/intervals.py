"""Coverage and width of the 95% intervals of two planted components."""

from functools import cache

import numpy as np

from calibration.grid import Metric, Statistic
from calibration.tables import Cell, Population
from pcaflow.numerics.angles import match_components
from pcaflow.pipeline.component_statistics import compute_variable_statistics
from pcaflow.pipeline.in_memory.decomposition import scale_matrix
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.pipeline.intervals import bootstrap_intervals
from pcaflow.pipeline.resampling import RawRows
from pcaflow.pipeline.sampling import ScaledRows
from pcaflow.preprocessing.rows import BatchStream
from pcaflow.settings.steps import build_refit_settings

FACTOR_COUNT, RESAMPLE_COUNT = 2, 60
# The analysis of this many rows stands for that of the population. Its error is a tenth of that of a simulated table.
POPULATION_SIZE_FACTOR = 100
# Replicates of a cell that is not wide, and of one that is, for the methods whose refits are slow.
REPLICATE_COUNTS = {
    **dict.fromkeys(("rank", "missing_mean", "top"), (20, 5)),
    **dict.fromkeys(("missing_model", "robust", "mca", "famd"), (5, 2)),
    **dict.fromkeys(("nondetects_model", "vst"), (2, 2)),
}


def fit_rows(population, rows, seed=0):
    settings = population.build_settings(components=FACTOR_COUNT, seed=seed)
    data = population.wrap_rows(rows)
    return data, settings, fit_model(data, settings, verify=False, compute_limits=False, thread_count=1)


@cache
def fit_population(cell):
    population = Population(cell, FACTOR_COUNT)
    rows = population.draw_rows(np.random.default_rng(0), POPULATION_SIZE_FACTOR * population.row_count)
    return fit_rows(population, rows)[2]


def simulate_intervals(cell, rng):
    population = Population(cell, FACTOR_COUNT)
    rows = population.draw_rows(rng)
    data, settings, result = fit_rows(population, rows, int(rng.integers(2**31)))
    model, fit = result.model, result.fit
    stream = BatchStream.from_batch(rows, data.table.variables)
    raw_rows = RawRows.from_stream(data.table, stream, build_refit_settings(settings))
    preprocessor, inliers = raw_rows.fit_preprocessor(rows)
    scaled = ScaledRows.from_matrix(scale_matrix(inliers.values, preprocessor.output_names, fit.scaling, 1), None, 0)
    _, intervals = bootstrap_intervals(model, fit.spectrum, fit.moments, raw_rows, scaled, list, RESAMPLE_COUNT)
    is_present = np.array(intervals.absence_reasons) == ""
    values = {"present": is_present.mean()}
    if not is_present.any():
        return values

    truth = fit_population(cell)
    _, indices, true_indices = np.intersect1d(
        model.scaling.variables, truth.model.scaling.variables, return_indices=True
    )
    cosines = model.components[indices].T @ truth.model.components[true_indices]
    matches = match_components(cosines)
    true_loadings = compute_variable_statistics(truth.model, truth.fit.moments).loadings[true_indices][:, matches]
    for name, limits, expected in (
        ("share", intervals.explained_variance_ratio, truth.fit.spectrum.explained_variance_ratio[matches]),
        ("loading", intervals.loadings[:, indices], true_loadings * np.sign(cosines[range(FACTOR_COUNT), matches])),
    ):
        lower, upper = limits
        values[f"{name} coverage"] = ((lower <= expected) & (expected <= upper))[..., is_present].mean()
        values[f"{name} width"] = (upper - lower)[..., is_present].mean() / (2 if name == "loading" else 1)
    return values


def get_replicate_count(cell):
    return REPLICATE_COUNTS.get(cell.method, (20, 20))[cell.shape == "wide"]


def get_skip_reason(cell):
    is_undefined = cell == Cell("nondetects_model", "wide", "lognormal")
    return "`nondetects: model` does not converge on the wide lognormal population" if is_undefined else None


STATISTIC = Statistic(
    title="95% intervals",
    metrics=[
        Metric("share coverage", minimum=0.9),
        Metric("loading coverage", minimum=0.9),
        Metric("share width"),
        Metric("loading width"),  # as a fraction of [−1, 1]
        Metric("present"),
    ],
    simulate=simulate_intervals,
    get_replicate_count=get_replicate_count,
    get_skip_reason=get_skip_reason,
    quick_cells=[
        Cell("none", "tall", "lognormal"),
        Cell("rank", "tall", "zero_inflated"),
        Cell("missing_mean", "tall", "gaussian"),
    ],
)
