"""Effect size (η²) and significance of the association between each label and each component."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import betainc

from pcaflow.numerics.arrays import Array, divide_or_zero
from pcaflow.statistics.supplementary import GroupMeans

# A label with more groups is treated as a row identifier, unless it is declared supplementary.
MAX_GROUPS = 200
SIGNIFICANCE_LEVEL = 0.05
# With many rows even a negligible effect is significant, so η² adjusted for chance must also reach this value.
MIN_EFFECT_SIZE = 0.1


@dataclass(frozen=True)
class LabelEffect:
    name: str
    group_count: Annotated[int, Field(alias="groups")]
    eta_squared: Array
    p_values: Array  # Holm-adjusted over all labels and components tested
    associated_components: Annotated[list[int], Field(alias="explains")]


@dataclass(frozen=True)
class SupplementaryStatistics:
    variables: list[str]
    eta_squared: dict[str, Array]  # of the supplementary categories
    label_effects: Annotated[list[LabelEffect], Field(alias="labels")] = field(default_factory=list)
    rotated_label_effects: Annotated[list[LabelEffect], Field(alias="rotated_labels")] = field(default_factory=list)


def compute_power_sums(scores: Array, weights: Array | None, center: Array, eigenvalues: Array) -> Array:
    """Return Σw·t² and Σw·t⁴ per component, where t = (`scores` − `center`) / √`eigenvalues`."""
    squared_scores = (scores - center) ** 2 / eigenvalues
    weights = np.ones(len(scores)) if weights is None else weights
    return np.array([weights @ squared_scores, weights @ squared_scores**2])


def compute_eta_squared(group_means: GroupMeans, score_power_sums: Array, eigenvalues: Array) -> Array:
    """Return η², the between-group fraction of each component's variance."""
    return np.minimum(
        divide_or_zero(group_means.compute_between_sum_of_squares(), score_power_sums[0] * eigenvalues), 1
    )


def compute_label_effects(
    labels: Mapping[str, GroupMeans], score_power_sums: Array, eigenvalues: Array
) -> list[LabelEffect]:
    """Return the effect of each label with at least 2 groups and at least 2 rows per group on average.

    `score_power_sums` is from `compute_power_sums`, and `eigenvalues` are those of the retained components.
    """
    component_count = len(eigenvalues)
    testable_labels = {name: group_means for name, group_means in labels.items() if group_means.has_replicates}
    if not testable_labels:
        return []
    effect_sizes = [
        compute_eta_squared(group_means, score_power_sums, eigenvalues) for group_means in testable_labels.values()
    ]
    test_results = [
        _compute_p_values(group_means, eta_squared, score_power_sums)
        for group_means, eta_squared in zip(testable_labels.values(), effect_sizes, strict=True)
    ]
    adjusted_p_values = apply_holm_correction(np.concatenate([p_values for p_values, _ in test_results])).reshape(
        -1, component_count
    )
    effects = []
    for (name, group_means), eta_squared, (_, null_mean), p_values in zip(
        testable_labels.items(), effect_sizes, test_results, adjusted_p_values, strict=True
    ):
        associated_components = np.flatnonzero(
            (p_values < SIGNIFICANCE_LEVEL) & (eta_squared - null_mean >= MIN_EFFECT_SIZE * (1 - null_mean))
        )
        effects.append(LabelEffect(name, len(group_means.sums), eta_squared, p_values, associated_components.tolist()))
    return effects


def apply_holm_correction(p_values: Array) -> Array:
    """Return `p_values` adjusted by Holm's step-down method."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def _compute_p_values(group_means: GroupMeans, eta_squared: Array, score_power_sums: Array) -> tuple[Array, float]:
    """Return the p-value of each `eta_squared` under random permutation of the label, and the null mean of η².

    For Gaussian scores this is the F test. One outlier in a very small group would make that significant, so the
    variance of its Beta distribution is inflated to the permutation variance (Box and Watson).
    """
    group_sizes, (weight_sums, squared_weight_sums) = group_means.compute_means()[1], group_means.get_weight_sums()
    total_weight = weight_sums.sum()
    n, r = float(group_sizes.sum()), len(group_sizes) - 1  # the row count and the between-group degrees of freedom
    effective_sample_size = total_weight**2 / squared_weight_sums.sum()
    null_mean = float(
        ((squared_weight_sums / weight_sums).sum() - squared_weight_sums.sum() / total_weight)
        / (total_weight - squared_weight_sums.sum() / total_weight)
    )
    if effective_sample_size < 3 or not 0 < null_mean < 1:
        return np.ones(len(eta_squared)), 0.0
    kurtosis = divide_or_zero(score_power_sums[1] * total_weight, score_power_sums[0] ** 2)
    score_kurtosis_term = (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * kurtosis - 3 * (n - 1))
    leverage_term = (group_sizes * (1 / group_sizes - 1 / n) ** 2).sum() - r * (r + 2) * (n - 1) / (n * (n + 1))
    variance_inflation = np.maximum(1 + (n + 1) * leverage_term * score_kurtosis_term / (2 * r * (n - r - 1)), 1)
    # The two parameters of a Beta distribution sum to mean·(1 − mean)/variance − 1.
    concentration = np.maximum((effective_sample_size + 1) / 2 / variance_inflation - 1, 1e-3)
    return betainc(concentration * (1 - null_mean), concentration * null_mean, 1 - eta_squared), null_mean
