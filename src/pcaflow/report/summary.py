"""The report's summary sentences: how many components are recommended, why, and what they represent."""

from pcaflow.errors import format_count
from pcaflow.numerics.spectrum import DEFAULT_VARIANCE_RATIO
from pcaflow.report.blocks import format_signed_number
from pcaflow.report.context import ReportContext
from pcaflow.report.main_variables import describe_component, join_items, load_loadings
from pcaflow.statistics.label_association import LabelEffect

SCALING_DESCRIPTIONS = {"standardize": "standardised", "center": "centred", "none": "neither centred nor scaled"}
RETENTION_RULE_NAMES = {
    "cv": "Cross-validation",
    "parallel": "Parallel analysis",
    "kaiser": "Kaiser's criterion",
    "broken_stick": "The broken-stick model",
    "share": "90% explained variance",
}
MAX_DESCRIBED_COMPONENT_COUNT, MAX_LISTED_COMPONENT_COUNT = 4, 3
MIN_STRONG_CORRELATION = 0.5


def describe_leading_components(context: ReportContext) -> list[str]:
    """Return a sentence for each leading recommended component, or for each rotated one if there is a rotation."""
    component_count, prefix = context.described_component_count, context.described_prefix
    displayed_count = (
        component_count if component_count <= MAX_DESCRIBED_COMPONENT_COUNT + 1 else MAX_DESCRIBED_COMPONENT_COUNT
    )
    loadings = load_loadings(context, prefix)
    sentences = [describe_rotation(context)] if prefix == "RC" else []
    sentences += [describe_component(context, loadings, index) for index in range(displayed_count)]
    if displayed_count < component_count:
        sentences.append(
            f"{format_component_range(displayed_count, component_count, prefix)} are described under “Loadings”."
        )
    return sentences


def get_method_name(context: ReportContext) -> str:
    preprocessor = context.model.preprocessor
    if not preprocessor.indicator_variables:
        return "Principal component analysis"
    return "Factor analysis of mixed data" if preprocessor.input_names else "Multiple correspondence analysis"


def _describe_table_size(context: ReportContext) -> str:
    indicator_variables = context.model.preprocessor.indicator_variables
    variable_count = len({indicator_variables.get(name, name) for name in context.variables})
    if indicator_variables:
        detail = f"{sum(name in indicator_variables for name in context.variables):,} categories"
    else:
        detail = SCALING_DESCRIPTIONS[context.model.scaling.method]
    return f"{format_count(variable_count, 'variable')} ({detail}) in {context.row_count:,} rows"


def build_headline(context: ReportContext) -> str:
    interpretation, ratios = context.interpretation, context.explained_variance_ratio
    recommended_count, rule = interpretation.recommended_component_count, interpretation.recommendation_rule
    rule_name, table_text = RETENTION_RULE_NAMES[rule], _describe_table_size(context)
    if not recommended_count:
        return (
            f"No component stands out from noise, according to {rule_name.lower()}. PC1 explains"
            f" {ratios[0]:.1%} of the variance of {table_text}."
        )
    bound = "at least " if interpretation.rule_counts[rule].is_lower_bound else ""
    if recommended_count > len(ratios):
        clause = f"of which the first {len(ratios)} explain"
    else:
        clause = "which explains" if recommended_count == 1 else "which explain"
    return (
        f"{rule_name} supports {bound}{format_count(recommended_count, 'component')}, {clause}"
        f" {sum(ratios[:recommended_count]):.1%} of the variance of {table_text}."
    )


def describe_retained_components(context: ReportContext) -> str:
    """Return a sentence on how many components are retained, and which rule determined that number."""
    retained_count = context.component_count
    recommended_count = context.interpretation.recommended_component_count
    requested = context.files.params["components"]
    cumulative_ratio, rule = (
        sum(context.explained_variance_ratio[:retained_count]),
        context.interpretation.selection_rule,
    )
    if rule != "default":
        reason = f"as set by `components: {requested}`"
        if rule == "count" and retained_count < requested:
            reason = f"as the rank of the data is below the {requested} requested"
        elif not recommended_count and requested in ("parallel", "cv"):
            reason = f"as `components: {requested}` retains at least one"
    elif cumulative_ratio < DEFAULT_VARIANCE_RATIO - 1e-9:
        reason = "the default maximum"
    elif sum(context.explained_variance_ratio[: retained_count - 1]) >= DEFAULT_VARIANCE_RATIO:
        reason = "the default minimum"
    else:
        reason = f"by default the fewest that explain {DEFAULT_VARIANCE_RATIO:.0%}"
    subject = "1 component is" if retained_count == 1 else f"{retained_count} components are"
    sentence = f"{subject} retained ({cumulative_ratio:.1%} of the variance), {reason}."
    if recommended_count > retained_count:
        return f"{sentence} Set `components: {recommended_count}` to retain all that are supported."
    if 0 < recommended_count < retained_count:
        return f"{sentence} {format_component_range(recommended_count, retained_count)} may be noise."
    return sentence


def format_component_range(start: int, stop: int, prefix: str = "PC") -> str:
    """Format the zero-based, half-open range [`start`, `stop`) as "PC1", "PC1 and PC2" or "PC1 to PC3"."""
    if stop - start == 1:
        return f"{prefix}{stop}"
    return f"{prefix}{start + 1} {'and' if stop - start == 2 else 'to'} {prefix}{stop}"


def describe_rotation(context: ReportContext) -> str:
    rotation = context.interpretation.rotation
    assert rotation is not None
    if context.component_count == 1:
        return "Only one component is retained, so the rotation has no effect."
    sentence = f"The {context.component_count} retained components were rotated by {rotation.method}"
    if rotation.method == "varimax":
        return f"{sentence}, and remain uncorrelated."
    pairs = [(first, second) for second in range(context.component_count) for first in range(second)]
    first, second = max(pairs, key=lambda pair: abs(rotation.correlations[pair]))
    max_correlation = _format_equation("r", format_signed_number(rotation.correlations[first, second], ".2f"))
    return f"{sentence}. The largest correlation is between RC{first + 1} and RC{second + 1} ({max_correlation})."


def _format_equation(symbol: str, value: str) -> str:
    """Return "symbol = value" with non-breaking spaces."""
    return f"{symbol}\u00a0=\u00a0{value}"


def format_p_value(p_value: float) -> str:
    return "p\u00a0<\u00a00.001" if p_value < 0.001 else _format_equation("p", f"{p_value:.2g}")


def rank_label_effects(context: ReportContext) -> list[list[LabelEffect]]:
    """Return the labels associated with a component, by decreasing explained variance.

    Labels that group the rows identically, such as a county's name and code, share a list.
    """
    ratios = context.get_variance_ratios(context.described_prefix)
    effects = [effect for effect in context.label_effects if effect.associated_components]
    effects.sort(key=lambda effect: -sum(effect.eta_squared[i] * ratios[i] for i in effect.associated_components))
    equivalent_effects: dict[tuple[float, ...], list[LabelEffect]] = {}
    for effect in effects:
        equivalent_effects.setdefault((effect.group_count, *effect.eta_squared.round(9)), []).append(effect)
    return list(equivalent_effects.values())


def describe_label_effects(context: ReportContext) -> list[str]:
    prefix, sentences = context.described_prefix, []
    ratios = context.get_variance_ratios(prefix)
    for effect, *equivalents in rank_label_effects(context):
        ranked_indices = sorted(effect.associated_components, key=lambda i: -effect.eta_squared[i] * ratios[i])
        items = [_format_effect(effect, prefix, i) for i in sorted(ranked_indices[:MAX_LISTED_COMPONENT_COUNT])]
        if omitted_count := len(ranked_indices) - len(items):
            items.append(format_count(omitted_count, "other component"))
        names = " or ".join(context.get_display_name(label.name) for label in (effect, *equivalents[:2]))
        sentences.append(f"{names} ({effect.group_count} groups) is associated with {join_items(items)}.")
    for effect in context.label_effects:
        if effect.name in context.supplement.eta_squared and not effect.associated_components:
            index = int(effect.eta_squared.argmax())
            sentences.append(
                f"The supplementary variable {context.get_display_name(effect.name)} ({effect.group_count} groups) has"
                f" no clear association with a component. Its largest is with {_format_effect(effect, prefix, index)}."
            )
    return sentences


def _format_effect(effect: LabelEffect, prefix: str, index: int) -> str:
    eta_squared = _format_equation("η²", f"{effect.eta_squared[index]:.2f}")
    return f"{prefix}{index + 1} ({eta_squared}, {format_p_value(effect.p_values[index])})"


def describe_supplementary_variables(context: ReportContext) -> list[str]:
    if not context.supplement.variables:
        return []
    prefix, sentences = context.described_prefix, []
    for name, correlations in zip(*context.load_components("supplementary.csv", prefix), strict=True):
        items = [
            f"{prefix}{index + 1} ({_format_equation('r', format_signed_number(correlation, '+.2f'))})"
            for index, correlation in enumerate(correlations)
            if abs(correlation) >= MIN_STRONG_CORRELATION
        ]
        if items:
            sentences.append(
                f"The supplementary variable {context.get_display_name(name)} is correlated with {join_items(items)}."
            )
    return sentences
