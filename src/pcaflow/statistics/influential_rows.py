"""Detect unstable components: five rows contribute most of the variance, and removing them rotates the component."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.fitting import Fit
from pcaflow.statistics.downdating import downdate_components
from pcaflow.statistics.interpretation import compute_row_contributions
from pcaflow.statistics.outliers import find_largest_indices
from pcaflow.statistics.retention import make_replicate_rng
from pcaflow.statistics.top_rows import RowIdentity

INFLUENTIAL_ROW_COUNT = 5
# The test is meaningful only if the table has many more rows than INFLUENTIAL_ROW_COUNT.
MIN_ROWS = 50
# In percent of a component's variance: the minimum for the top rows together, and for a row to be removed.
MIN_TOTAL_CONTRIBUTION, MIN_ROW_CONTRIBUTION = 50, 1
# With this many Gaussian rows, the top five never reach MIN_TOTAL_CONTRIBUTION by chance.
MIN_ROWS_TO_SKIP_SIMULATION = 150
MIN_ANGLE_DEGREES = 20  # degrees
MAX_TRACKED_COMPONENTS, MAX_REFITS = 50, 10


@dataclass(frozen=True)
class InfluentialRow:
    name: str
    row_index: Annotated[int, Field(alias="place")]  # among the training rows
    weight_fraction: Annotated[float, Field(alias="weight")]  # fraction of the total weight
    contributions: Array  # percent of each tracked component's variance
    scaled_values: Annotated[Array, Field(alias="scaled")]  # empty for a wide table, whose rows are in `Gram.factor`
    identity: RowIdentity | None = None


@dataclass(frozen=True)
class UnstableComponent:
    component_index: Annotated[int, Field(alias="component")]
    contribution_percent: Annotated[float, Field(alias="share")]  # percent of the component's variance
    # degrees to the closest component of the refit without these rows
    angle_degrees: Annotated[float, Field(alias="turn")]
    row_names: Annotated[list[str], Field(alias="rows")]


def find_influential_indices(contributions: Array) -> list[int]:
    """Return the sorted indices of the top contributing rows of any component.

    `contributions` is in percent, with shape (rows, components). Rows below `MIN_ROW_CONTRIBUTION` are ignored.
    """
    candidates = np.flatnonzero((contributions >= MIN_ROW_CONTRIBUTION).any(axis=1))
    return sorted(
        {int(candidates[index]) for column in contributions[candidates].T for index in _find_top_indices(column)}
    )


def list_influential_rows(fit: Fit, scaled: Array, weights: Array, component_count: int) -> list[InfluentialRow]:
    """Return the top contributors among `scaled`, which are all the rows of `fit`, named by their indices."""
    count = min(component_count, MAX_TRACKED_COMPONENTS)
    scores, eigenvalues = scaled @ fit.spectrum.components[:, :count], fit.spectrum.eigenvalues[:count]
    contributions = compute_row_contributions(scores, weights, eigenvalues, fit.moments.variance_divisor)
    return [
        InfluentialRow(str(index), index, weights[index] / weights.sum(), contributions[index], scaled[index])
        for index in find_influential_indices(contributions)
    ]


def find_unstable_components(fit: Fit, influential_rows: list[InfluentialRow]) -> list[UnstableComponent]:
    """Return the components that rotate by at least `MIN_ANGLE_DEGREES` when their top rows are removed."""
    if fit.moments.row_count < MIN_ROWS or not influential_rows:
        return []
    contributions = np.array([row.contributions for row in influential_rows])
    threshold = max(MIN_TOTAL_CONTRIBUTION, _simulate_null_contribution(fit.moments.row_count))
    total_contributions = np.sort(contributions, axis=0)[-INFLUENTIAL_ROW_COUNT:].sum(axis=0)
    unstable = []
    for component_index in np.flatnonzero(total_contributions > threshold)[:MAX_REFITS].tolist():
        top_rows = [influential_rows[index] for index in _find_top_indices(contributions[:, component_index])]
        angle_degrees = _compute_downdate_angle(fit, component_index, top_rows)
        if angle_degrees >= MIN_ANGLE_DEGREES:
            row_names = [row.name for row in top_rows]
            unstable.append(
                UnstableComponent(
                    component_index, float(total_contributions[component_index]), angle_degrees, row_names
                )
            )
    return unstable


def _find_top_indices(contributions: Array) -> list[int]:
    return [
        index
        for index in find_largest_indices(contributions, INFLUENTIAL_ROW_COUNT).tolist()
        if contributions[index] >= MIN_ROW_CONTRIBUTION
    ]


def _simulate_null_contribution(row_count: int) -> float:
    """Return the 99.9th percentile of the top rows' total contribution to a Gaussian component, in percent.

    With a small eigengap, removing any rows rotates a component, so the angle alone is not evidence.
    """
    if row_count >= MIN_ROWS_TO_SKIP_SIMULATION:
        return 0.0
    squared_scores = np.sort(make_replicate_rng(0, 5, 0).chisquare(1, (4000, row_count - 1)), axis=1)
    return float(
        100 * np.quantile(squared_scores[:, -INFLUENTIAL_ROW_COUNT:].sum(axis=1) / squared_scores.sum(axis=1), 0.999)
    )


def _compute_downdate_angle(fit: Fit, component_index: int, removed_rows: list[InfluentialRow]) -> float:
    """Return the angle in degrees between a component and its closest match in a refit without `removed_rows`."""
    row_indices = np.array([row.row_index for row in removed_rows])
    weight_fractions = np.array([row.weight_fraction for row in removed_rows])
    scaled = np.array([row.scaled_values for row in removed_rows])
    # Refit extra components, because one that only drops in the order has not rotated.
    refit_components = downdate_components(
        fit, row_indices, scaled, weight_fractions, component_index + 1 + INFLUENTIAL_ROW_COUNT
    )
    max_cosine = float(np.abs(fit.spectrum.components[:, component_index] @ refit_components).max(initial=0))
    return float(np.degrees(np.arccos(min(max_cosine, 1))))
