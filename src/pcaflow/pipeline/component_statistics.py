"""The steps that describe the components of a model: loadings and retention rules."""

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import compute_scaled_variances
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.rotated_components import append_rotated_scores, compute_score_deviations
from pcaflow.statistics.component_description import (
    ComponentDescription,
    compute_standardized_pattern,
    describe_components,
)
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.interpretation import VariableStatistics, describe_variables, sum_by_variable
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.statistics.rotation import RotatedStructure


def compute_variable_statistics(model: Model, moments: Moments) -> VariableStatistics:
    """Return the loadings, contributions and cos², each of shape (variables, components)."""
    return describe_variables(model.eigenvalues, model.components, compute_scaled_variances(moments, model.scaling))


def compute_rotated_structure(model: Model) -> RotatedStructure:
    """Return the pattern and the correlations of the rotated components. `model` must have a rotation."""
    assert model.rotation is not None
    return RotatedStructure.from_rotation(model.eigenvalues, model.components, model.rotation)


def compute_rotated_loadings(model: Model, moments: Moments) -> Array:
    """Return the rotated loadings, of shape (variables, components). `model` must have a rotation."""
    return compute_standardized_pattern(
        compute_rotated_structure(model), compute_scaled_variances(moments, model.scaling)
    )


def compute_variable_eta_squared(model: Model, moments: Moments) -> tuple[list[str], Array]:
    """Return the source variables, and the η² of each on the principal components, then on any rotated ones.

    That of a numeric variable is its squared correlation. For a categorical one, a level with frequency p and an
    indicator correlated by r with the component adds r²·var(indicator)/p to the between-level fraction of variance.
    """
    names, indicator_variables = model.scaling.variables, model.preprocessor.indicator_variables
    covariances = compute_variable_statistics(model, moments).loadings * np.sqrt(model.eigenvalues)
    terms = (append_rotated_scores(model, covariances) / compute_score_deviations(model)) ** 2
    is_indicator = np.array([name in indicator_variables for name in names])
    level_weights = moments.total_weight * moments.mean[is_indicator]
    terms[is_indicator] *= (moments.sum_of_squares[is_indicator] / level_weights)[:, None]
    return sum_by_variable([indicator_variables.get(name, name) for name in names], terms)


def compute_noise_variance(model: Model) -> float:
    """Return the mean of the eigenvalues that `model` does not retain, or 0 if it retains all."""
    remaining_count = min(model.row_count, len(model.components)) - model.component_count
    remaining_variance = max(model.total_variance - float(model.eigenvalues.sum()), 0.0)
    return remaining_variance / remaining_count if remaining_count > 0 else 0.0


def interpret_components(
    model: Model,
    moments: Moments,
    spectrum: Spectrum,
    parallel: ParallelAnalysis,
    cross_validation: CrossValidation | None,
    rotation_method: str | None,
) -> ComponentDescription:
    """Return the variable statistics and top loadings of `model`, and the component count by each retention rule."""
    rotation = None if rotation_method is None or model.rotation is None else (rotation_method, model.rotation)
    return describe_components(
        moments,
        model.scaling,
        spectrum,
        model.component_count,
        model.selection_rule,
        parallel,
        cross_validation,
        rotation,
        model.preprocessor.indicator_variables,
    )
