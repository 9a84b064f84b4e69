"""Fit and apply preprocessors on arrays. The data generated here are synthetic."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from pcaflow.numerics.moments import compute_row_block_moments
from pcaflow.numerics.scaling import fit_scaling
from pcaflow.preprocessing.preprocessor import Preprocessor, fit_transformers
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.provenance.files import to_json
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.steps import PreprocessorSettings

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())


def make_variable_names(batch: RowBatch) -> list[str]:
    return [f"x{number}" for number in range(1, batch.values.shape[1] + 1)]


def fit_and_reload(batch: RowBatch | np.ndarray, **settings) -> Preprocessor:
    """Return the preprocessor fitted to `batch`, after a round trip through JSON."""
    batch = batch if isinstance(batch, RowBatch) else RowBatch(batch)
    preprocessor = fit_transformers(
        BatchStream.from_batch(batch, make_variable_names(batch)),
        PreprocessorSettings.from_settings(validate_settings(**settings)),
    )
    return Preprocessor.from_json(json.loads(to_json(preprocessor.to_json())))


def fit_transform(batch: RowBatch | np.ndarray, **settings) -> np.ndarray:
    batch = batch if isinstance(batch, RowBatch) else RowBatch(batch)
    return fit_and_reload(batch, **settings).transform(batch).values


def transform_and_standardize(batch: RowBatch, preprocessor: Preprocessor) -> np.ndarray:
    values = preprocessor.transform(batch).values
    scaling = fit_scaling(
        compute_row_block_moments(values, batch.weights),
        preprocessor.output_names,
        "standardize",
        preprocessor.fixed_scales,
    )
    return scaling.transform(values)


def make_correlated_matrix(
    seed: int, row_count: int, column_count: int, rank: int = 2, noise: float = 0.5
) -> np.ndarray:
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(row_count, rank)) @ rng.normal(size=(rank, column_count))
    return signal + noise * rng.normal(size=(row_count, column_count))


def insert_missing_values(values: np.ndarray, missing_fraction: float, seed: int = 0) -> np.ndarray:
    missing_mask = np.random.default_rng(seed).random(values.shape) < missing_fraction
    missing_mask[missing_mask.all(axis=1), 0] = False
    return np.where(missing_mask, np.nan, values)


def censor_tails(values: np.ndarray, left_fraction: float, right_fraction: float = 0) -> RowBatch:
    """Return `values` with `left_fraction` and `right_fraction` of each column censored."""
    lower_limits, upper_limits = np.nanquantile(values, [left_fraction, 1 - right_fraction], axis=0)
    return RowBatch(
        np.clip(values, lower_limits, upper_limits),
        censoring_direction=(values > upper_limits).astype(np.int8) - (values < lower_limits),
    )


def take_rows(batch: RowBatch, indices) -> RowBatch:
    direction = (
        None
        if batch.censoring_direction is None or not batch.censoring_direction[indices].any()
        else batch.censoring_direction[indices]
    )
    return RowBatch(
        batch.values[indices],
        None,
        direction,
        {name: column.take(pa.array(indices)) for name, column in batch.categories.items()},
    )
