"""False clusters in a single cloud, and planted clusters found, under `clusters: auto`."""

from dataclasses import replace

import numpy as np
from sklearn.metrics import adjusted_rand_score

from calibration.grid import Metric, Statistic
from calibration.tables import Cell, Population
from pcaflow.numerics.arrays import Indices
from pcaflow.pipeline.clustering import fit_clusters
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.preprocessing.rows import BatchStream, RowBatch

CENTER_DISTANCE = 10.0  # between planted clusters, in standard deviations of a column within a cluster
MIN_PLANTED_ROWS, MAX_PLANTED_CLUSTERS = 13, 4
MIN_RAND_INDEX = 0.9
MEAN_CURVE_AMPLITUDE = 5.0  # in standard deviations of a column


def assign_clusters(population: Population, rows: RowBatch) -> Indices | None:
    """Return the cluster of each of `rows` with the default `components`, or None if `auto` finds no clusters."""
    if population.cell.method == "snv":
        # Spectra share a mean curve. Without one, dividing by the row's scale splits a one-factor cloud by its sign.
        curve = MEAN_CURVE_AMPLITUDE * np.sin(np.linspace(0, 2 * np.pi, population.column_count))
        rows = replace(rows, values=rows.values + curve * rows.values.std(axis=0).mean())
    data = population.wrap_rows(rows)
    model = fit_model(data, population.build_settings(), verify=False, compute_limits=False, thread_count=1).model
    stream = BatchStream.from_batch(rows, data.table.variables)
    model = replace(model, cluster_centers=fit_clusters(model, stream, "auto", resample_count=0, seed=0).centers)
    return None if model.cluster_centers is None else model.assign_clusters(model.score_rows(rows).scores)


def plant_clusters(population: Population, rng: np.random.Generator) -> tuple[RowBatch, Indices]:
    """Return rows in clusters of equal size, and their clusters. Each cluster is higher in its own columns."""
    row_count, column_count, numeric_count = population.row_count, population.column_count, population.numeric_count
    cluster_count = rng.integers(2, min(MAX_PLANTED_CLUSTERS, row_count // MIN_PLANTED_ROWS) + 1)
    cluster_indices = np.arange(row_count) % cluster_count
    is_shifted = cluster_indices[:, None] == np.arange(column_count) % cluster_count
    shifts = is_shifted * CENTER_DISTANCE / np.sqrt(2 * column_count / cluster_count)
    latent = population.draw_latent(rng)
    latent[:, numeric_count:] += shifts[:, numeric_count:] - shifts.max() / 2
    rows = population.convert_latent(latent, rng)
    # Numeric columns are shifted after the distribution is applied, so that every cluster has the same shape.
    numeric_shifts = shifts[:, :numeric_count] * np.nanstd(rows.values, axis=0)
    values = rows.values + (numeric_shifts.round() if population.cell.method == "vst" else numeric_shifts)
    return replace(rows, values=values), cluster_indices


def simulate_clusters(cell: Cell, rng: np.random.Generator) -> dict[str, float]:
    single_cloud, independent_columns = Population(cell, int(rng.integers(4))), Population(cell)
    false_clusters = assign_clusters(single_cloud, single_cloud.draw_rows(rng))
    rows, expected = plant_clusters(independent_columns, rng)
    actual = assign_clusters(independent_columns, rows)
    return {
        "false clusters": false_clusters is not None,
        "planted clusters found": actual is not None and adjusted_rand_score(expected, actual) >= MIN_RAND_INDEX,
    }


STATISTIC = Statistic(
    "`clusters: auto`",
    [Metric("false clusters", maximum=0.1), Metric("planted clusters found")],
    simulate_clusters,
    lambda cell: 100 if cell.method == "none" else 30,
    [Cell("none", "tall", "lognormal"), Cell("none", "small", "zero_inflated"), Cell("none", "wide", "gaussian")],
)
