"""Parse the scores passed to `inverse_transform`."""

import re

import numpy as np

from pcaflow.errors import PcaflowError, format_list
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.model import Model
from pcaflow.readers.memory import TableAdapter
from pcaflow.table.writing import make_component_names


def extract_scores(data: TableAdapter, model: Model, is_whitened: bool) -> Array:
    """Return unrotated scores from the columns PC1, …, or else RC1, …. Columns named otherwise are taken as PC1, ….

    If `is_whitened`, the columns PC1, … have unit variance. Rotated scores always have.
    """
    score_scale = np.sqrt(model.eigenvalues) if is_whitened else 1.0
    names, rotated_names = (
        make_component_names(model.component_count),
        make_component_names(model.component_count, "RC"),
    )
    if set(names) <= set(data.names):
        return _select_scores(data, names, names) * score_scale
    if model.rotation is not None and set(rotated_names) <= set(data.names):
        return np.linalg.solve(model.rotation.T, _select_scores(data, rotated_names, rotated_names).T).T
    if any(re.fullmatch(r"(?i)[PR]C\d+", name) for name in data.names):
        expected = format_list(names) + ("" if model.rotation is None else f", or {format_list(rotated_names)}")
        raise PcaflowError(f"Expected the score columns {expected}, got {format_list(data.names)}.")
    return _select_scores(data, data.names, names) * score_scale


def _select_scores(data: TableAdapter, names: list[str], expected_names: list[str]) -> Array:
    values = data.to_matrix(None if names == data.names else [data.names.index(name) for name in names])
    if values is None or len(names) != len(expected_names):
        raise PcaflowError(
            f"Expected the numeric score columns {format_list(expected_names)}, got {len(data.names)} columns."
        )
    return np.asarray(values, np.float64)
