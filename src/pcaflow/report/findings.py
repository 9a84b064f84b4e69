"""The report's findings: the summary, then caveats and preprocessing.

Each `describe_*` function returns an empty string if it has nothing to report.
"""

from itertools import groupby

from pcaflow.errors import format_count, format_list
from pcaflow.report import summary
from pcaflow.report.context import ReportContext
from pcaflow.report.main_variables import join_items
from pcaflow.statistics.component_description import RuleCount
from pcaflow.statistics.influential_rows import INFLUENTIAL_ROW_COUNT

STATISTIC_NAMES = {"t2": "Hotelling's T²", "q": "the Q residual"}
MIN_DOMINANT_PERCENT, MAX_LABEL_COUNT = 80, 4


def build_main_findings(context: ReportContext) -> list[str]:
    has_row_advice = any(item.category == "few rows" for item in context.recommendations)  # it names the rows
    sentences = [
        summary.build_headline(context),
        describe_influential_rows(context, max(context.recommended_component_count, 2), not has_row_advice),
        *summary.describe_leading_components(context),
        *summary.describe_label_effects(context)[:MAX_LABEL_COUNT],
        *summary.describe_supplementary_variables(context)[:MAX_LABEL_COUNT],
        summary.describe_retained_components(context),
        *(context.relabel_message(recommendation.text) for recommendation in context.recommendations),
    ]
    return [sentence for sentence in sentences if sentence]


def build_additional_findings(context: ReportContext) -> list[str]:
    sentences = [
        describe_dominant_variable(context),
        # One-hot encoded columns never have full rank.
        "" if context.model.preprocessor.indicator_variables else describe_rank_deficiency(context),
        describe_tied_components(context, context.recommended_component_count),
        describe_outliers(context),
        describe_dropped_data(context),
        *map(context.relabel_message, context.model.preprocessor.format_notes()),
        describe_unmapped_rows(context),
        context.display_names.describe_unmatched_names(),
        describe_published_comparison(context),
        f"All {len(context.checks)} numerical checks passed, including agreement with scikit-learn.",
    ]
    return [sentence for sentence in sentences if sentence]


def describe_dominant_variable(context: ReportContext) -> str:
    top_loading = context.interpretation.top_loadings[0][0]
    if (
        context.model.scaling.method == "standardize"
        or top_loading.contribution < MIN_DOMINANT_PERCENT
        or len(context.variables) < 3
    ):
        return ""
    return (
        "Without standardisation, the variables with the largest variance dominate:"
        f" {context.get_display_name(top_loading.name)} contributes {top_loading.contribution:.0f}% of PC1."
    )


def format_rule_count(rule: RuleCount) -> str:
    return f"at least {rule.component_count}" if rule.is_lower_bound else str(rule.component_count)


def describe_rank_deficiency(context: ReportContext) -> str:
    numerical_rank, requested = context.spectrum.rank, context.files.params["components"]
    max_rank = context.row_count if context.model.scaling.method == "none" else context.row_count - 1
    if numerical_rank >= min(len(context.spectrum.eigenvalues), max_rank) and not (
        isinstance(requested, int) and requested > numerical_rank
    ):
        return ""
    return (
        f"The numerical rank is {numerical_rank}, so no more components can be retained. The other eigenvalues lie"
        f" below {context.verification.resolution:.1e}, cannot be resolved, and are shown as 0."
    )


def describe_tied_components(context: ReportContext, leading_count: int) -> str:
    """Describe the runs of indistinguishable components that start within the first `leading_count`."""
    runs, start = [], 0
    for is_distinct, pairs in groupby(context.stability.is_distinct):
        run_length = len(list(pairs))
        if not is_distinct and start < leading_count:
            runs.append(summary.format_component_range(start, start + run_length + 1))
        start += run_length
    if not runs:
        return ""
    return (
        f"The eigenvalues of these components are not significantly different: {'; '.join(runs)}. "
        "Interpret each set as one subspace, as its components may rotate or change order in another sample."
    )


def describe_influential_rows(context: ReportContext, leading_count: int, with_names: bool = True) -> str:
    """Describe those of the first `leading_count` components that depend on a few influential rows."""
    unstable = [entry for entry in context.diagnosis.unstable_components if entry.component_index < leading_count]
    if not unstable:
        return ""
    first = unstable[0]
    items = [f"PC{entry.component_index + 1} ({entry.contribution_percent:.0f}%)" for entry in unstable]
    removed_rows = "; ".join(first.row_names) if with_names else "its influential rows"
    return (
        f"Up to {INFLUENTIAL_ROW_COUNT} influential rows contribute most of the variance of {join_items(items)}."
        f" PC{first.component_index + 1} rotates by {first.angle_degrees:.0f}° without {removed_rows}."
        " Such a component describes those rows rather than the whole sample."
    )


def describe_outliers(context: ReportContext) -> str:
    diagnosis, alpha = context.diagnosis, context.model.limits["alpha"]
    counts = [f"{diagnosis.exceedance_counts[key]:,} for {STATISTIC_NAMES[key]}" for key in context.limited_statistics]
    if not counts or not diagnosis.top_outliers["t2"]:
        return ""
    top_outlier, expected_count = diagnosis.top_outliers["t2"][0], context.table.retained_row_count * alpha
    sentence = (
        f"Outliers above the {100 * (1 - alpha):g}% control limit: {' and '.join(counts)}, with"
        f" {expected_count:,.{1 if expected_count < 10 else 0}f} expected by chance."
    )
    if any(diagnosis.is_limit_invalid.values()):
        sentence += " The excess is significant."
    return (
        f"{sentence} The largest T² is that of {top_outlier.label}. Its main contributions:"
        f" {context.relabel_message(top_outlier.top_contributors)}."
    )


def describe_dropped_data(context: ReportContext) -> str:
    table, scaling = context.table, context.model.scaling
    sentences = []
    if dropped_count := sum(table.dropped_counts.values()):
        reasons = format_list(
            [f"{context.relabel_message(reason)} ({count:,})" for reason, count in table.dropped_counts.items()]
        )
        sentences.append(
            f"{format_count(dropped_count, 'row')} {'was' if dropped_count == 1 else 'were'} excluded: {reasons}."
        )
    if scaling.constant_columns:
        outcome = "excluded" if scaling.method == "standardize" else "retained"
        names = context.display_names.get_names(scaling.constant_columns)
        sentences.append(f"Constant variables were {outcome}: {format_list(names)}.")
    return " ".join(sentences)


def describe_unmapped_rows(context: ReportContext) -> str:
    locations = context.locations
    if locations.unmatched_codes:
        verb = "matches" if len(locations.unmatched_codes) == 1 else "match"
        return (
            f"The map omits {format_count(locations.unmapped_row_count, 'row')}, as"
            f" {format_count(len(locations.unmatched_codes), 'code')} {verb} no county of 2017:"
            f" {format_list(locations.unmatched_codes)}."
        )
    if locations.unmapped_row_count:
        return f"The map omits {format_count(locations.unmapped_row_count, 'row')} with no valid coordinates."
    return ""


def describe_published_comparison(context: ReportContext) -> str:
    reference = context.files.params["published"]
    if not reference:
        return ""
    return (
        f"This table is {context.row_count:,} × {len(context.variables):,} and the published one"
        f" {reference['rows']:,} × {reference['columns']:,}. The explained variances differ by at most"
        f" {100 * context.compute_max_published_difference():.2f} percentage points."
    )
