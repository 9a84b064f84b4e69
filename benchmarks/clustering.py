"""Time clustering against FactoMineR's HCPC, and on ten times the rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import pcaflow
from benchmarks.in_memory import time_r_call
from benchmarks.measure import benchmark_calls, print_ratio
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.cluster_descriptions import describe_clusters
from pcaflow.pipeline.clustering import fit_clusters
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.readers.examples import NATA_FULL_SIZE, simulate_hazards
from pcaflow.table.table import make_numeric_table

POLLUTANT_COUNT, CLUSTER_COUNT = 43, 5


def _make_table(row_count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return simulate_hazards(rng, rng.integers(NATA_FULL_SIZE["states"], size=row_count), POLLUTANT_COUNT)


def _run_clustering_steps(model: Model, values: np.ndarray, clusters: int | str) -> None:
    """Project, cluster, bootstrap, assign and describe the rows, as the two rules do."""
    rows = BatchStream.from_batch(RowBatch(values), model.input_names)
    with limit_blas_threads():
        clustering = fit_clusters(model, rows, clusters, resample_count=None, seed=0)
        table, batches = make_numeric_table(rows.names, len(values)), ((batch, []) for batch in rows.iter_batches())
        describe_clusters(replace(model, cluster_centers=clustering.centers), table, batches, clustering.stability)


def benchmark_clustering(directory: Path) -> None:
    """Clustering NATA's 73,450 × 43 synthetic tracts in memory, and ten times as many. No time includes the PCA"""
    values, long_values = (_make_table(factor * NATA_FULL_SIZE["tracts"]) for factor in (1, 10))
    estimator = pcaflow.fit(values)
    long_model = pcaflow.fit(long_values, estimator.n_components_).model
    calls = {
        f"{clusters}{suffix}": partial(_run_clustering_steps, model, table, clusters)
        for clusters in (CLUSTER_COUNT, "auto")
        for suffix, model, table in (("", estimator.model, values), (", 10× rows", long_model, long_values))
    }
    seconds, _ = benchmark_calls(2, **calls)
    # With `kk`, HCPC skips the consolidation. Its description of the clusters does not finish at this size.
    options = "kk = 100, consol = FALSE, graph = FALSE, description = FALSE"
    call = f"HCPC(as.data.frame(x), {CLUSTER_COUNT}, {options})$data.clust$clust"
    baseline = time_r_call(directory, estimator.transform(values), "FactoMineR", call)
    for name in (str(CLUSTER_COUNT), "auto"):
        if baseline:
            print_ratio(f"clusters: {name} / HCPC with kk = 100", seconds[name] / baseline[0], max_ratio=0.5)
        print_ratio(f"clusters: {name}, ten times the rows", seconds[f"{name}, 10× rows"] / seconds[name], max_ratio=10)
