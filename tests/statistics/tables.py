"""Synthetic tables, and helpers that fit them in memory or through the workflow."""

import numpy as np
import pandas as pd

from pcaflow.pipeline.in_memory.decomposition import RawData, decompose_matrix
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.settings.analysis import validate_settings
from tests.support import run_rules

STATISTICS_OUTPUTS = [
    "scores.parquet",
    *(f"steps/{name}.json" for name in ("interpretation", "supplement", "diagnosis", "stability")),
]


def make_low_rank_matrix(row_count, column_count, rank, seed=0, strength=1.0):
    """Return a signal of the given `rank` plus standard normal noise. The loadings do not depend on `row_count`."""
    rng = np.random.default_rng(seed)
    loadings = strength * rng.normal(size=(rank, column_count))
    return rng.normal(size=(row_count, rank)) @ loadings + rng.normal(size=(row_count, column_count))


def make_column_names(values):
    return [f"c{index}" for index in range(values.shape[1])]


def fit_matrix(values, method="standardize", components=None, weights=None):
    return decompose_matrix(values, weights, make_column_names(values), method, components, thread_count=1)


def fit_rows(values, weights=None, **settings):
    data = RawData.from_rows(RowBatch(values, weights), make_column_names(values))
    return fit_model(data, validate_settings(**settings), verify=False, thread_count=1)


def assert_limits_close(actual, expected, tolerance):
    pd.testing.assert_series_equal(pd.Series(actual), pd.Series(expected), rtol=tolerance, atol=0)


def make_frame(values, **labels):
    return pd.DataFrame(values, columns=make_column_names(values)).assign(**labels)


def run_workflow(project_directory, frame, *targets, name="t", **settings):
    """Write `frame` as CSV, build `targets` with `settings`, and return the results directory."""
    frame.to_csv(project_directory / f"{name}.csv", index=False)
    return run_rules(project_directory, *targets, report=bool(targets), name=name, source=f"{name}.csv", **settings)
