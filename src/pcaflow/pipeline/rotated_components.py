"""Extend statistics of the principal components with those of the rotated ones, if the model has a rotation."""

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.model import Model
from pcaflow.table.writing import make_component_names


def list_score_names(model: Model) -> list[str]:
    """Return PC1, …, then RC1, … if `model` is rotated."""
    rotated_names = [] if model.rotation is None else make_component_names(model.component_count, "RC")
    return [*make_component_names(model.component_count), *rotated_names]


def append_rotated_scores(model: Model, scores: Array) -> Array:
    """Return `scores`, of shape (rows, components), with a column for each of `list_score_names`."""
    return scores if model.rotation is None else np.hstack([scores, scores @ model.rotation])


def compute_score_deviations(model: Model) -> Array:
    """Return the standard deviation of each of `list_score_names`. Rotated scores have unit variance."""
    rotated_count = 0 if model.rotation is None else model.component_count
    return np.concatenate([np.sqrt(model.eigenvalues), np.ones(rotated_count)])
