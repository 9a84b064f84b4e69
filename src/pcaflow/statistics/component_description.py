"""The top loadings of each component, and the recommended number of components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, divide_or_zero
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import Scaling, compute_scaled_variances
from pcaflow.numerics.spectrum import (
    DEFAULT_VARIANCE_RATIO,
    Spectrum,
    count_components_for_ratio,
    reaches_variance_ratio,
)
from pcaflow.statistics.adequacy import SamplingAdequacy, compute_sampling_adequacy
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.interpretation import VariableStatistics, describe_variables
from pcaflow.statistics.outliers import find_largest_indices
from pcaflow.statistics.retention import ParallelAnalysis, compute_broken_stick, count_leading_above
from pcaflow.statistics.rotation import RotatedStructure

TOP_LOADING_COUNT = 4
MIN_RELATIVE_CONTRIBUTION = 0.2  # as a fraction of the component's largest contribution
# The retention rules that can set the recommended component count, in order of preference.
RULE_PRIORITY = ("cv", "parallel", "broken_stick")


@dataclass(frozen=True)
class RuleCount:
    component_count: Annotated[int, Field(alias="count")]
    is_lower_bound: Annotated[bool, Field(alias="at_least")]  # the rule retained every computed component


@dataclass(frozen=True)
class TopLoading:
    name: str
    loading: float
    contribution: float  # percent


@dataclass(frozen=True)
class RotationSummary:
    method: str
    explained_variance_ratio: Annotated[list[float], Field(alias="shares")]  # relative to the total variance
    correlations: Array
    top_loadings: Annotated[list[list[TopLoading]], Field(alias="drivers")]


@dataclass(frozen=True)
class Interpretation:
    rule_counts: Annotated[dict[str, RuleCount], Field(alias="rules")]
    top_loadings: Annotated[list[list[TopLoading]], Field(alias="drivers")]
    # Per component, the number of variables that reach MIN_RELATIVE_CONTRIBUTION.
    strong_variable_counts: Annotated[list[int], Field(alias="strong")] = field(default_factory=list)
    selection_rule: Annotated[str, Field(alias="kept_by")] = ""
    recommended_component_count: Annotated[int, Field(alias="worth")] = 0
    recommendation_rule: Annotated[str, Field(alias="worth_by")] = ""
    adequacy: SamplingAdequacy | None = None
    rotation: RotationSummary | None = None


@dataclass(frozen=True)
class ComponentDescription:
    interpretation: Interpretation
    variable_statistics: VariableStatistics
    thresholds: dict[str, Array]  # per rule, the eigenvalue each component must exceed; empty if not run
    rotated_loadings: Array | None

    @property
    def communalities(self) -> Array:
        """The fraction of each variable's variance explained by the retained components; invariant to rotation."""
        return np.asarray(self.variable_statistics.cos2.sum(axis=1))


def describe_components(
    moments: Moments,
    scaling: Scaling,
    spectrum: Spectrum,
    component_count: int,
    selection_rule: str,
    parallel: ParallelAnalysis,
    cross_validation: CrossValidation | None = None,
    rotation: tuple[str, Array] | None = None,
    indicator_variables: Mapping[str, str] | None = None,
) -> ComponentDescription:
    """Return the description of the first `component_count` components. `rotation` is (method, rotation matrix).

    `indicator_variables` maps each indicator column to its variable, whose indicators span one dimension less.
    """
    variable_names, variances = scaling.variables, compute_scaled_variances(moments, scaling)
    eigenvalues, components = spectrum.eigenvalues[:component_count], spectrum.components[:, :component_count]
    variable_statistics = describe_variables(eigenvalues, components, variances)
    indicator_variables, computed_count = indicator_variables or {}, len(spectrum.eigenvalues)
    categorical_count = len({indicator_variables[name] for name in variable_names if name in indicator_variables})
    max_rank = max(1, min(len(variable_names) - categorical_count, moments.row_count))
    broken_stick = compute_broken_stick(max_rank, computed_count)
    thresholds = {
        "parallel": parallel.thresholds[:computed_count],
        "kaiser": np.full(computed_count, spectrum.total_variance / max_rank),
        "broken_stick": np.pad(broken_stick, (0, computed_count - len(broken_stick))) * spectrum.total_variance,
    }
    rule_counts = _apply_retention_rules(spectrum, thresholds, max_rank, cross_validation)
    recommendation_rule = next(rule for rule in RULE_PRIORITY if rule in rule_counts)
    rotation_summary, pattern = None, None
    if rotation is not None:
        structure = RotatedStructure.from_rotation(eigenvalues, components, rotation[1])
        pattern = compute_standardized_pattern(structure, variances)
        rotated_contributions = 100 * structure.pattern**2 / (structure.pattern**2).sum(axis=0)
        variance_ratios = (structure.variances / spectrum.total_variance).tolist()
        top_loadings = _find_top_loadings(variable_names, pattern, rotated_contributions)
        rotation_summary = RotationSummary(rotation[0], variance_ratios, structure.correlations, top_loadings)
    contributions = variable_statistics.contributions
    interpretation = Interpretation(
        rule_counts=rule_counts,
        top_loadings=_find_top_loadings(variable_names, variable_statistics.loadings, contributions),
        strong_variable_counts=(contributions >= MIN_RELATIVE_CONTRIBUTION * contributions.max(axis=0))
        .sum(axis=0)
        .tolist(),
        selection_rule=selection_rule,
        recommended_component_count=rule_counts[recommendation_rule].component_count,
        recommendation_rule=recommendation_rule,
        adequacy=compute_sampling_adequacy(moments),
        rotation=rotation_summary,
    )
    return ComponentDescription(interpretation, variable_statistics, thresholds, pattern)


def compute_standardized_pattern(structure: RotatedStructure, variances: Array) -> Array:
    """Return the pattern matrix for unit-variance variables. Under varimax its entries are correlations."""
    return divide_or_zero(structure.pattern, np.sqrt(variances)[:, None])


def _apply_retention_rules(
    spectrum: Spectrum, thresholds: dict[str, Array], max_rank: int, cross_validation: CrossValidation | None
) -> dict[str, RuleCount]:
    eigenvalues = spectrum.eigenvalues
    retained_counts = {
        rule: count_leading_above(eigenvalues, rule_thresholds)
        for rule, rule_thresholds in thresholds.items()
        if len(rule_thresholds)
    }
    rule_counts = {
        rule: RuleCount(component_count, component_count == len(eigenvalues) < max_rank)
        for rule, component_count in retained_counts.items()
    }
    reaches_ratio = reaches_variance_ratio(eigenvalues, spectrum.total_variance, DEFAULT_VARIANCE_RATIO)
    rule_counts["share"] = RuleCount(count_components_for_ratio(spectrum, DEFAULT_VARIANCE_RATIO), not reaches_ratio)
    if cross_validation is not None:
        rule_counts["cv"] = RuleCount(cross_validation.component_count, cross_validation.is_lower_bound)
    return rule_counts


def _find_top_loadings(variable_names: Sequence[str], loadings: Array, contributions: Array) -> list[list[TopLoading]]:
    return [
        [
            TopLoading(variable_names[index], float(component_loadings[index]), float(component_contributions[index]))
            for index in find_largest_indices(component_contributions.round(9), TOP_LOADING_COUNT).tolist()
        ]
        for component_loadings, component_contributions in zip(loadings.T, contributions.T, strict=True)
    ]
