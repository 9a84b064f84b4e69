"""The report section on the sensitivity analysis."""

from pcaflow.errors import format_count, format_list
from pcaflow.report.blocks import Block, CollapsibleBlock, FigureBlock, ListBlock, ReportTable, Section, TextBlock
from pcaflow.report.context import ReportContext
from pcaflow.report.row_names import format_row_name
from pcaflow.settings.variants import INFLUENTIAL_ROWS_LABEL
from pcaflow.statistics.component_matching import MIN_EQUAL_CONGRUENCE
from pcaflow.statistics.sensitivity import ComponentAgreement, Sensitivity, format_agreement

MAX_LISTED_VARIANTS = 12


def load_sensitivity(context: ReportContext) -> Sensitivity | None:
    files = context.files
    return files.load_record(Sensitivity, "sensitivity_summary") if files.has_input("sensitivity_summary") else None


def build_sensitivity_sections(context: ReportContext) -> list[Section]:
    """Return the section in a list, which is empty without `sensitivity`."""
    if (sensitivity := load_sensitivity(context)) is None:
        return []
    blocks: list[Block] = _build_result_blocks(context, sensitivity) if sensitivity.completed_variants else []
    if failures := [[variant.label, variant.failure] for variant in sensitivity.variants if variant.failure]:
        blocks.append(ReportTable("The automatic variants that did not run.", ["Variant", "Reason"], failures))
    return [Section("sensitivity", "Sensitivity analysis", blocks)]


def summarize_sensitivity(context: ReportContext) -> list[str]:
    """Return the finding on the components worth reading in a list, which is empty if no variant was compared."""
    sensitivity = load_sensitivity(context)
    if sensitivity is None or not sensitivity.completed_variants:
        return []
    count = _count_leading_components(context, sensitivity)
    is_stable = {f"PC{index + 1}": not _list_differing_variants(sensitivity, index) for index in range(count)}
    clauses = []
    if names := [name for name in is_stable if is_stable[name]]:
        clauses.append(f"{format_list(names, count)} {'is' if len(names) == 1 else 'are'} the same under every one")
    if names := [name for name in is_stable if not is_stable[name]]:
        clauses.append(f"{format_list(names, count)} {'depends' if len(names) == 1 else 'depend'} on the settings")
    variant_count = format_count(len(sensitivity.completed_variants), "variant")
    return [f"The analysis was compared with {variant_count}: {'; '.join(clauses)}."]


def describe_sensitivity_method(context: ReportContext) -> list[str]:
    """Return the sentence for the methods paragraph in a list, which is empty if no variant was compared."""
    sensitivity = load_sensitivity(context)
    if sensitivity is None or not (labels := [variant.label for variant in sensitivity.completed_variants]):
        return []
    return [
        f"As a sensitivity analysis, the fit was repeated in {format_count(len(labels), 'variant')}"
        f" ({'; '.join(labels)}), and components were taken as equal if Tucker's congruence of their loadings was at"
        f" least {MIN_EQUAL_CONGRUENCE} (Lorenzo-Seva & ten Berge, 2006)."
    ]


def describe_component(sensitivity: Sensitivity, index: int) -> str:
    """Return the sentences on component `index`: the variants that change it, and its least stable top rows."""
    name, variants = f"PC{index + 1}", sensitivity.completed_variants
    matches = {variant.label: item for variant in variants if (item := variant.components[index])}
    if differing_labels := _list_differing_variants(sensitivity, index):
        choices = [f"{_format_choice(label)} ({_describe_match(matches.get(label))})" for label in differing_labels]
        text = f"{name} depends on the choice: it differs {format_list(choices, MAX_LISTED_VARIANTS)}"
        equal_count = len(variants) - len(differing_labels)
        text += f", and is the same under {format_count(equal_count, 'other variant')}." if equal_count else "."
    else:
        min_congruence = format_agreement(min(item.congruence for item in matches.values()))
        text = f"{name} is the same under every variant (lowest congruence {min_congruence})."
    moves = [
        f"{'a mix of the tied ' * (len(item.matched_indices) > 1)}{item.matched_name} {_format_choice(label)}"
        for label, item in matches.items()
        if item.matched_indices != [index] and label not in differing_labels
    ]
    if moves:
        text += f" It appears as {format_list(moves, MAX_LISTED_VARIANTS)}."
    if matches:
        label, item = min(matches.items(), key=lambda entry: entry[1].ranks.top_overlap)
        if (overlap := item.ranks.top_overlap) < 1:
            top_rows = format_count(item.ranks.top_row_count, "row")
            text += f" Its top changes most {_format_choice(label)}: {overlap:.0%} of the highest {top_rows} stay."
    return text


def _list_differing_variants(sensitivity: Sensitivity, index: int) -> list[str]:
    """Return the labels of the variants that have no component equal to `index`, from the lowest congruence."""
    congruences = {
        variant.label: item.congruence if (item := variant.components[index]) else -1
        for variant in sensitivity.completed_variants
    }
    return sorted(
        (label for label in congruences if congruences[label] < MIN_EQUAL_CONGRUENCE), key=congruences.__getitem__
    )


def _describe_match(match: ComponentAgreement | None) -> str:
    return f"congruence {format_agreement(match.congruence)}" if match else "no component left to match"


def _format_choice(label: str) -> str:
    """The page formats one setting with a one-word value as code."""
    if label == INFLUENTIAL_ROWS_LABEL:
        return label
    return f"under `{label}`" if label.partition(": ")[2].isalnum() else f"under “{label}”"


def _build_result_blocks(context: ReportContext, sensitivity: Sensitivity) -> list[Block]:
    indices, count = range(len(sensitivity.top_rows)), _count_leading_components(context, sensitivity)
    sentences = [describe_component(sensitivity, index) for index in indices]
    explanation = (
        f"The analysis was fitted and verified again in {format_count(len(sensitivity.completed_variants), 'variant')}."
        " Components are matched whatever their sign and order, and tied ones as a subspace. Two count as the same if"
        f" Tucker's congruence of their loadings is at least {MIN_EQUAL_CONGRUENCE}."
    )
    if context.model.rotation is not None:
        explanation += " The comparison is of the components before rotation."
    figure = FigureBlock(
        "sensitivity",
        "Each component against its match in each variant, on the variables and rows that both have. 1 is full"
        " agreement, and darker cells agree less.",
        "Three heat maps of variants by components: congruence, rank correlation and overlap of the highest rows.",
        ["sensitivity.csv"],
    )
    tables = [_build_rank_table(context, sensitivity, index) for index in indices]
    blocks: list[Block] = [TextBlock(explanation), ListBlock(sentences[:count]), figure, *tables[:count]]
    if sentences[count:]:
        blocks.append(
            CollapsibleBlock("Later components, which may be noise", [ListBlock(sentences[count:]), *tables[count:]])
        )
    return blocks


def _count_leading_components(context: ReportContext, sensitivity: Sensitivity) -> int:
    return max(1, min(context.recommended_component_count, len(sensitivity.top_rows)))


def _build_rank_table(context: ReportContext, sensitivity: Sensitivity, index: int) -> ReportTable:
    table, county_column = context.table, context.locations.county_column
    rows = [
        [format_row_name(table, county_column, row.labels, row.row_number), row.rank, row.min_rank, row.max_rank]
        for row in sensitivity.top_rows[index]
    ]
    caption = (
        f"The highest and lowest rows on PC{index + 1}, and the range of their ranks over the variants. Rank 1 is the"
        f" highest score of {format_count(table.retained_row_count, 'row')}. rank_ranges.parquet has every row."
    )
    return ReportTable(caption, ["Row", "Rank", "From rank", "To rank"], rows, is_collapsed=index > 0)
