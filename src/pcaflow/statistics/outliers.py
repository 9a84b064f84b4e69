"""Hotelling's T² and the squared residual Q of rows, and the contribution of each variable to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcaflow.numerics.arrays import Array, Indices, compute_squared_norms, divide_or_zero

MAX_CONTRIBUTORS, MIN_CONTRIBUTION_FRACTION = 3, 0.05
# Below this fraction of a row's squared norm, subtraction loses digits of Q, so Q is computed from the residuals.
CANCELLATION_THRESHOLD = 1e-3


@dataclass(frozen=True)
class Distances:
    scaled: Array
    components: Array
    scores: Array
    t2: Array  # squared Mahalanobis distance from the center, within the model subspace
    q: Array  # squared distance from the model subspace

    @property
    def residuals(self) -> Array:
        return _compute_residuals(self.scaled, self.components)


def compute_distances(scaled: Array, eigenvalues: Array, components: Array, scores: Array | None = None) -> Distances:
    """Return T² and Q for the rows of `scaled`. `scores` is computed unless given."""
    scores = (components.T @ scaled.T).T if scores is None else scores  # column-major, as consumed
    squared_scores, squared_norms = scores**2, compute_squared_norms(scaled)
    q = squared_norms - squared_scores.sum(axis=1)
    inexact_indices = np.flatnonzero(q < CANCELLATION_THRESHOLD * squared_norms)
    q[inexact_indices] = compute_squared_norms(_compute_residuals(scaled[inexact_indices], components))
    return Distances(scaled, components, scores, squared_scores @ (1 / eigenvalues), q)


def _compute_residuals(scaled: Array, components: Array) -> Array:
    # If all components are retained, the residual is only rounding error and must not be reported as an outlier.
    return (
        scaled - scaled @ components @ components.T if components.shape[1] < len(components) else np.zeros_like(scaled)
    )


def compute_t2_contributions(scaled: Array, eigenvalues: Array, components: Array) -> Array:
    """Return each variable's contribution to T². Contributions are non-negative and sum to T²."""
    return ((scaled @ components / np.sqrt(eigenvalues)) @ components.T) ** 2


def format_top_contributors(
    scaled: Array, eigenvalues: Array, components: Array, variable_names: Sequence[str], statistic: str
) -> str:
    """Return text naming the variables that contribute most to `statistic` ("t2" or "q") for one `scaled` row."""
    if statistic == "q":
        directions = _compute_residuals(scaled, components)
        contributions = directions**2
        above_text, below_text = "higher than the components predict", "lower than the components predict"
    else:
        directions, contributions = scaled, compute_t2_contributions(scaled, eigenvalues, components)
        above_text, below_text = "high", "low"
    fractions = divide_or_zero(contributions, float(contributions.sum()))
    return "; ".join(
        f"{variable_names[index]} {above_text if directions[index] > 0 else below_text} ({fractions[index]:.0%})"
        for rank, index in enumerate(find_largest_indices(fractions, MAX_CONTRIBUTORS))
        if rank == 0 or fractions[index] >= MIN_CONTRIBUTION_FRACTION
    )


def find_largest_indices(values: Array, count: int) -> Indices:
    """Return the indices of the `count` largest `values` in descending order. Ties go to the lower index."""
    threshold = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    candidates = np.flatnonzero(values >= threshold)
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def exceeds_expected_count(observed_count: int, row_count: int, alpha: float) -> bool:
    """Return whether `observed_count` is over 1.5 times the count expected above a limit, and significantly so."""
    expected_count = row_count * alpha
    return bool(observed_count > max(1.5 * expected_count, expected_count + 3 * np.sqrt(expected_count) + 1))
