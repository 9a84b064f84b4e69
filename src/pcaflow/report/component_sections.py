"""The report sections on the loadings and the stability of the components."""

from collections.abc import Sequence
from itertools import groupby

from pcaflow.report import findings, summary
from pcaflow.report.blocks import (
    MAX_TABLE_ROW_COUNT,
    Block,
    CollapsibleBlock,
    FigureBlock,
    ListBlock,
    ReportTable,
    Section,
    TextBlock,
)
from pcaflow.report.component_tables import MAX_COMPONENT_COUNT, build_component_tables, build_variable_tables
from pcaflow.report.context import ReportContext
from pcaflow.report.main_variables import Loadings, define_main_variables, describe_component, load_loadings
from pcaflow.storage.result_tables import read_variance_intervals
from pcaflow.table.writing import make_component_names


def build_interpretation_section(context: ReportContext) -> Section:
    definitions = (
        f"A loading is the correlation between a variable and a component. {define_main_variables(context)}"
        " They are bold in the tables."
    )
    if context.model.scaling.method == "none":
        definitions += " In an uncentred analysis, correlations are taken about zero."
    if context.has_file("eta_squared.csv"):
        definitions += " Each category is an indicator variable, named variable=category."
    blocks: list[Block] = [TextBlock(definitions)]
    if context.interpretation.rotation:
        blocks += [*_build_rotation_blocks(context), TextBlock("Unrotated components", "heading")]
    blocks += [*_build_principal_blocks(context), _build_variable_statistics_block(context)]
    return Section("meaning", "Loadings", blocks)


def _describe_components(context: ReportContext, loadings: Loadings) -> list[str]:
    component_count = min(context.component_count, MAX_COMPONENT_COUNT)
    return [describe_component(context, loadings, index) for index in range(component_count)]


def _build_principal_blocks(context: ReportContext) -> list[Block]:
    loadings, recommended_count = load_loadings(context, "PC"), context.recommended_component_count
    sentences = _describe_components(context, loadings)
    blocks: list[Block] = [ListBlock(sentences[:recommended_count])] if recommended_count else []
    if recommended_count < len(sentences):
        title = f"Components that may be noise: {summary.format_component_range(recommended_count, len(sentences))}"
        blocks.append(CollapsibleBlock(title, [ListBlock(sentences[recommended_count:])]))
    if context.has_file("figures/curves.svg"):
        caption = "Loading curves: the leading eigenvectors along the ordered variables."
        alt_text = "Line charts of the eigenvectors along the variables."
        blocks.append(FigureBlock("curves", caption, alt_text, ["eigenvectors.csv"]))
    first_table_size = max(recommended_count, 3)
    if context.has_file("figures/categories.svg"):
        caption = (
            "Category map. Categories that lie close together tend to occur in the same rows. Those far from the origin"
            " are rare, or strongly associated with a component."
        )
        alt_text = "Scatter plot of the categories on two components."
        blocks.append(FigureBlock("categories", caption, alt_text, ["categories.csv"]))
    blocks += _build_eta_squared_tables(context, "PC", first_table_size)
    caption = "Loadings: the correlations of the variables with the components."
    return [
        *blocks,
        *build_variable_tables(context, caption, loadings.file, "+.3f", "PC", first_table_size, loadings.main_mask),
        _build_circle_figure(context),
    ]


def _build_circle_figure(context: ReportContext) -> FigureBlock:
    x_name, y_name = context.plotted_pairs[0]
    top_variable = context.get_display_name(context.interpretation.top_loadings[0][0].name)
    return FigureBlock(
        "circle",
        f"Correlation circle: the loadings on {x_name} and {y_name}. A variable near the circle is well represented in"
        " this plane, and long arrows in the same direction indicate correlated variables. Grey arrows are unlabelled.",
        f"Correlation circle of the variables. {top_variable} contributes most to PC1.",
        ["loadings.csv"],
    )


def _build_eta_squared_tables(context: ReportContext, prefix: str, first_table_size: int) -> list[Block]:
    if not context.has_file("eta_squared.csv"):
        return []
    caption = "η² of each variable: the proportion of a component's variance between its categories."
    if context.model.preprocessor.input_names:
        caption += " For a numeric variable, it is the squared correlation."
    return build_variable_tables(context, caption, "eta_squared.csv", ".3f", prefix, first_table_size)


def _build_variable_statistics_block(context: ReportContext) -> CollapsibleBlock:
    heat_map = FigureBlock(
        "eigenvectors",
        "Heat map of the eigenvectors of the retained components: red is positive, and blue negative.",
        f"Heat map of the coefficients of the variables in {context.component_count} components.",
        ["eigenvectors.csv"],
    )
    contributions_caption = "Contributions of the variables to each component, in per cent."
    cos2_caption = "Squared cosines (cos²): the proportion of each variable's variance that a component explains."
    eigenvectors_caption = "Eigenvectors: the coefficients from which the scores are computed. Each has length 1."
    return CollapsibleBlock(
        "Contributions, cos², communalities and eigenvectors",
        [
            *build_variable_tables(context, contributions_caption, "contributions.csv", ".2f"),
            *build_variable_tables(context, cos2_caption, "cos2.csv"),
            _build_communality_table(context),
            heat_map,
            *build_variable_tables(context, eigenvectors_caption, "eigenvectors.csv", ".4f"),
        ],
    )


def _build_rotation_blocks(context: ReportContext) -> list[Block]:
    rotation, loadings = context.interpretation.rotation, load_loadings(context, "RC")
    assert rotation is not None
    caption = f"{'Loadings' if rotation.method == 'varimax' else 'Pattern loadings'} after {rotation.method} rotation."
    blocks: list[Block] = [
        TextBlock("Rotated components", "heading"),
        ListBlock([summary.describe_rotation(context), *_describe_components(context, loadings)]),
        *_build_eta_squared_tables(context, "RC", context.component_count),
        *build_variable_tables(context, caption, loadings.file, "+.3f", "RC", emphasis_mask=loadings.main_mask),
    ]
    if rotation.method != "varimax":
        names = make_component_names(context.component_count, "RC")
        caption = "Correlations between the rotated components."
        blocks += build_component_tables(
            caption, "Component", names, rotation.correlations, ["results.xlsx"], prefix="RC"
        )
    return blocks


def _build_communality_table(context: ReportContext) -> ReportTable:
    names, matrix = context.load_matrix("communalities.csv")
    column_count = 2 if context.interpretation.adequacy else 1
    rows = [
        [context.format_variable_label(name), *row]
        for name, row in zip(names, matrix[:MAX_TABLE_ROW_COUNT, :column_count].tolist(), strict=False)
    ]
    caption = "Communalities: the proportion of each variable's variance that the retained components explain."
    header = ["Variable", "Communality", "KMO"][: 1 + column_count]
    return ReportTable(caption, header, rows, ["communalities.csv"], ".3f", len(names))


def build_stability_section(context: ReportContext) -> Section:
    bootstrap, title = context.stability, "Stability and confidence intervals"
    ties_text = findings.describe_tied_components(context, context.component_count)
    if not ties_text and bootstrap.resample_count and bootstrap.is_distinct:
        ties_text = "The eigenvalue of each retained component differs significantly from its neighbours'."
    blocks: list[Block] = [
        TextBlock(text)
        for text in (ties_text, findings.describe_influential_rows(context, context.component_count))
        if text
    ]
    blocks += [
        TextBlock(f"No confidence intervals are given for {components}: {reason}.")
        for reason, components in _group_components_by_reason(bootstrap.absence_reasons).items()
    ]
    if not bootstrap.resample_count:
        method_text = (
            "The bootstrap was not run: it is disabled, or above the default cost limit. Set `resamples` to run it."
        )
        return Section("stability", title, blocks if bootstrap.absence_reasons else [*blocks, TextBlock(method_text)])
    grouping_note = f" (randomly assigned to {bootstrap.group_count} groups)" if bootstrap.group_count else ""
    method_text = (
        f"The bootstrap used {bootstrap.resample_count} resamples of all"
        f" {context.row_count:,} rows{grouping_note}, with components matched to the original in order and sign."
        f" It accounts for the preprocessing, and assumes independent rows. {bootstrap.caveat}"
    ).strip()
    intervals = (100 * read_variance_intervals(context.get_path("variance_intervals.csv"))).tolist()
    is_distinct = bootstrap.is_distinct
    rows = [
        [index + 1, *bounds, is_distinct[index] if index < len(is_distinct) else None, float(sum(top_contributions))]
        for index, (bounds, top_contributions) in enumerate(
            zip(intervals, context.diagnosis.top_contributions, strict=True)
        )
    ]
    header = ["Component", "Explained variance (%)", "Lower", "Upper", "Distinct from the next", "Top 5 rows (%)"]
    blocks += [
        TextBlock(method_text),
        FigureBlock(
            "intervals",
            "Loadings with 95% bootstrap confidence intervals. If an interval includes zero, the sign is uncertain.",
            "Dot plot of each variable's loadings with horizontal intervals.",
            ["loadings_lower.csv", "loadings_upper.csv"],
        ),
        ReportTable(
            "Explained variance with 95% confidence intervals, and the contribution of the five most influential rows.",
            header,
            rows,
            ["variance_intervals.csv"],
            ".2f",
            is_collapsed=True,
        ),
    ]
    if bootstrap.absence_reasons and all(bootstrap.absence_reasons):
        blocks = [block for block in blocks if not isinstance(block, FigureBlock)]
    return Section("stability", title, blocks)


def _group_components_by_reason(reasons: Sequence[str]) -> dict[str, str]:
    """Return the ranges of components, as text, for each non-empty one of `reasons`."""
    ranges: dict[str, list[str]] = {}
    for reason, group in groupby(range(len(reasons)), reasons.__getitem__):
        if reason:
            indices = list(group)
            ranges.setdefault(reason, []).append(summary.format_component_range(indices[0], indices[-1] + 1))
    return {reason: "; ".join(names) for reason, names in ranges.items()}
