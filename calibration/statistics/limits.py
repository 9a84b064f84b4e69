"""False positive rates of the T² and Q limits, and their power against two kinds of outlier."""

import numpy as np

from calibration.grid import Metric, Statistic
from calibration.tables import Cell, Population
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.pipeline.resampling import ignore_warning

FACTOR_COUNT, NEW_ROW_COUNT, OUTLIER_COUNT = 2, 600, 50
FACTOR_SHIFT, NOISE_DEVIATION = 5.0, 2.0  # in standard deviations of a factor, and of a latent column


def simulate_limits(cell: Cell, rng: np.random.Generator) -> dict[str, float]:
    population = Population(cell, FACTOR_COUNT)
    training_rows = population.draw_rows(rng)
    settings = population.build_settings(components=FACTOR_COUNT)
    model = fit_model(population.wrap_rows(training_rows), settings, verify=False, thread_count=1).model
    if model.limits["reason"]:
        return {}
    latent = population.draw_latent(rng, NEW_ROW_COUNT + 2 * OUTLIER_COUNT)
    shifted, noisy, ordinary = (
        slice(OUTLIER_COUNT),
        slice(OUTLIER_COUNT, 2 * OUTLIER_COUNT),
        slice(-NEW_ROW_COUNT, None),
    )
    latent[shifted] += FACTOR_SHIFT * population.loadings[:, 0]
    latent[noisy] += rng.normal(0, NOISE_DEVIATION, latent[noisy].shape)
    training = model.score_rows(training_rows, is_new=False)
    new = model.score_rows(population.convert_latent(latent, rng), warn=ignore_warning)
    is_flagged = new.t2_exceeds_limit | new.q_exceeds_limit
    return {
        "fitted T²": training.t2_exceeds_limit.mean(),
        "fitted Q": training.q_exceeds_limit.mean(),
        "new T²": new.t2_exceeds_limit[ordinary].mean(),
        "new Q": new.q_exceeds_limit[ordinary].mean(),
        "power for a shift": is_flagged[shifted].mean(),
        "power for noise": is_flagged[noisy].mean(),
    }


def get_replicate_count(cell: Cell) -> int:
    if cell.method in ("missing_model", "nondetects_model", "vst") or cell.shape == "wide":
        return 5
    return 12


STATISTIC = Statistic(
    "Rows above a limit at `alpha: 0.01`",
    [
        *(Metric(name, maximum=0.02) for name in ("fitted T²", "fitted Q", "new T²", "new Q")),
        Metric("power for a shift"),
        Metric("power for noise"),
    ],
    simulate_limits,
    get_replicate_count,
    [
        Cell("none", "tall", "lognormal"),
        Cell("none", "wide", "lognormal"),
        Cell("rank", "tall", "zero_inflated"),
        Cell("missing_mean", "small", "gaussian"),
        Cell("mca", "tall", "gaussian"),
    ],
    quick_replicate_count=6,
)
