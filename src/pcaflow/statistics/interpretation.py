"""Loadings, contributions, cos² and η², as FactoMineR defines them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcaflow.numerics.arrays import Array, compute_squared_norms, divide_or_zero


@dataclass(frozen=True)
class VariableStatistics:
    loadings: Array  # the correlation of each variable with each component
    contributions: Array  # each variable's percentage of each component
    cos2: Array  # the fraction of each variable's variance that each component explains


def compute_correlation_loadings(eigenvalues: Array, components: Array, variances: Array) -> Array:
    """Return the correlation of each variable with each component, with shape (variables, components)."""
    return divide_or_zero(components * np.sqrt(eigenvalues), np.sqrt(variances)[:, None])


def describe_variables(eigenvalues: Array, components: Array, variances: Array) -> VariableStatistics:
    loadings = compute_correlation_loadings(eigenvalues, components, variances)
    return VariableStatistics(loadings, 100 * components**2, loadings**2)


def sum_by_variable(variables: Sequence[str], values: Array) -> tuple[list[str], Array]:
    """Return the distinct `variables` in order, and the sum of the rows of `values` for each."""
    index_by_variable = {variable: index for index, variable in enumerate(dict.fromkeys(variables))}
    sums = np.zeros((len(index_by_variable), values.shape[1]))
    np.add.at(sums, [index_by_variable[variable] for variable in variables], values)
    return list(index_by_variable), sums


def compute_row_cos2(scores: Array, scaled: Array) -> Array:
    """Return the fraction of each row's squared norm that lies along each component."""
    return divide_or_zero(scores**2, compute_squared_norms(scaled)[:, None])


def compute_row_contributions(
    scores: Array, weights: Array | None, eigenvalues: Array, variance_divisor: float
) -> Array:
    """Return the percentage of each component's variance that each row contributes."""
    return 100 * scores**2 * (1.0 if weights is None else weights[:, None]) / (eigenvalues * variance_divisor)
