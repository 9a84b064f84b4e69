"""Derive a model from a verified fit: the retained component count and the rotation."""

from dataclasses import dataclass

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.spectrum import ComponentsSetting, count_retained_components
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.statistics.control_limits import ControlLimits, make_empty_limits
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.retention import ParallelAnalysis, count_leading_above
from pcaflow.statistics.rotation import compute_rotation_matrix

MINIMUM_RULE = "minimum"  # `parallel` or `cv` found no component, and the model retains one all the same


@dataclass(frozen=True)
class ModelSelection:
    component_count: int
    selection_rule: str  # "default", "count", "share", "all", "parallel", "cv" or MINIMUM_RULE
    limits: ControlLimits
    rotation: Array | None  # the rotated scores are `scores @ rotation`
    solver: str


def select_model_parameters(
    fit: Fit,
    requested_components: ComponentsSetting,
    alpha: float,
    rotation: str | None = None,
    rule_result: ParallelAnalysis | CrossValidation | None = None,
) -> ModelSelection:
    """Return the model for `requested_components`, with empty control limits at significance level `alpha`.

    `rule_result` is required for `components: parallel` or `cv`, which retain at least one component.
    """
    resolved_request, selection_rule = requested_components, _get_selection_rule(requested_components)
    if requested_components in ("parallel", "cv"):
        assert rule_result is not None
        significant_count = count_significant_components(rule_result, fit.spectrum.eigenvalues)
        resolved_request, selection_rule = (
            max(1, significant_count),
            selection_rule if significant_count else MINIMUM_RULE,
        )
    component_count = count_retained_components(fit.spectrum, resolved_request)
    with limit_blas_threads():
        eigenvalues, components = (
            fit.spectrum.eigenvalues[:component_count],
            fit.spectrum.components[:, :component_count],
        )
        rotation_matrix = None if rotation is None else compute_rotation_matrix(eigenvalues, components, rotation)
    return ModelSelection(component_count, selection_rule, make_empty_limits(alpha), rotation_matrix, fit.solver)


def count_significant_components(evidence: ParallelAnalysis | CrossValidation, eigenvalues: Array) -> int:
    """Return the number of components that stand out from noise. It may be 0, although a model retains at least 1."""
    if isinstance(evidence, CrossValidation):
        return evidence.component_count
    return count_leading_above(eigenvalues, evidence.thresholds)


def _get_selection_rule(requested_components: ComponentsSetting) -> str:
    if requested_components is None:
        return "default"
    if isinstance(requested_components, str):
        return requested_components
    return "share" if isinstance(requested_components, float) else "count"
