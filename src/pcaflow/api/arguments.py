"""Convert Python arguments to the settings of an analysis."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.in_memory.inference import FrameQuestions
from pcaflow.pipeline.in_memory.reading import reshape_data
from pcaflow.questions import Questions, apply_answers
from pcaflow.readers.memory import ArrayAdapter, TableAdapter
from pcaflow.settings.analysis import Settings, validate_settings
from pcaflow.settings.table import ColumnPattern

COLUMN_LIST_KEYS = ("labels", "include", "exclude", "variables", "categories", "supplementary")
ALL_COLUMNS = ColumnPattern(matches=".")


def build_settings(arguments: Mapping[str, Any], data: TableAdapter) -> Settings:
    """Validate `arguments` like a config. A column may be given by its header, such as a number or a tuple."""
    values = dict(arguments)
    for key in COLUMN_LIST_KEYS:
        if key in values:
            values[key] = [_normalize_selector(entry) for entry in _convert_to_list(values[key], data)]
    for key in ("missing_values", "drop_rows", "keep_rows"):
        if key in values:
            values[key] = _convert_to_list(values[key], data)
    if values.get("weights") is not None:
        if not is_header(values["weights"]):
            raise PcaflowError("weights: expected a column name. Pass per-row weights to `fit` as sample_weight.")
        values["weights"] = str(values["weights"])
    settings = validate_settings(**{key: _convert_to_builtin(value) for key, value in values.items()})
    if isinstance(data, ArrayAdapter):  # an array has no column names, so inference is disabled
        include = settings.include if settings.variables else [*settings.include, ALL_COLUMNS]
        settings = disable_row_inference(settings).replace(gap_codes="keep", include=include)
    return settings


def resolve_component_request(components: Any, n_components: Any) -> Any:
    """Return the components to retain. `n_components` overrides `components` unless it is "auto"."""
    match n_components := _convert_to_builtin(n_components):
        case "auto":
            return components
        case None:
            request: object = "all"
        case "mle" | "all" | "parallel" | "cv":
            request = n_components
        case int() if n_components >= 1 and not isinstance(n_components, bool):
            request = n_components
        case float() if 0 < n_components <= 1:
            request = n_components
        case _:
            raise PcaflowError(
                "n_components: expected an integer of at least 1, a fraction in (0, 1], None, 'mle', 'all', "
                f"'parallel', 'cv' or 'auto', got {n_components!r}."
            )
    if components is not None and components != request:
        warnings.warn(f"n_components={n_components!r} overrides components={components!r}.", stacklevel=4)
    return request


def validate_whiten(whiten: object) -> bool:
    if not isinstance(whiten, bool | np.bool_):
        raise PcaflowError(f"whiten: expected True or False, got {whiten!r}.")
    return bool(whiten)


def disable_row_inference(settings: Settings) -> Settings:
    """Return `settings` with reshaping and aggregate row detection disabled, so that each row is a sample."""
    if settings.samples == "columns" or settings.pivot:
        raise PcaflowError(
            "`samples` and `pivot` reshape a frame. They cannot be used with an array or with a target `y`."
        )
    return settings.replace(summary_rows="keep", samples="rows", pivot=False)


def is_header(value: object) -> bool:
    """Return whether `value` is a column header rather than a sequence of per-row values."""
    return isinstance(value, str | int | float | np.number) or (
        isinstance(value, tuple) and any(isinstance(level, str) for level in value)
    )


def get_sample_weights(sample_weight: Any, data: TableAdapter, settings: Settings) -> Array:
    """Return one weight per sample. Under `samples` or `pivot`, those are the rows after reshaping."""
    if not settings.needs_reshaping:
        return validate_row_weights(sample_weight, data)
    try:
        return validate_row_weights(sample_weight, reshape_data(data, settings, settings.decimal))
    except Questions as error:
        answered_settings = apply_answers(settings.to_json(), error.questions)
        raise FrameQuestions.from_settings(error.questions, settings, answered_settings) from None


def validate_row_weights(values: Any, data: TableAdapter) -> Array:
    """Return one weight per row of `data`. A Series is aligned by index if `data` has one, else by position."""
    if isinstance(values, pd.Series):
        values = data.align_series(values, "weights")
    try:
        weights = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise PcaflowError(f"The weights must be numbers ({error}).") from None
    if weights.shape != (data.row_count,):
        raise PcaflowError(f"The weights have shape {weights.shape}, but there are {data.row_count} rows.")
    if not weights.any():
        raise PcaflowError("Every weight is zero.")
    return weights


def _convert_to_list(value: Any, data: TableAdapter) -> list[Any]:
    if value is None:
        return []
    is_single_item = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if is_single_item or (isinstance(value, tuple) and value and value in data.headers) else list(value)


def _normalize_selector(entry: Any) -> Any:
    return entry if isinstance(entry, Mapping) else str(entry)


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_builtin(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
