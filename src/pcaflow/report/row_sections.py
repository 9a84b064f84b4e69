"""The report sections on the rows: score plots, maps and outliers."""

from pcaflow.errors import format_count
from pcaflow.report import findings
from pcaflow.report.blocks import Block, FigureBlock, ReportTable, Section, TemplateBlock, TextBlock, format_cell
from pcaflow.report.context import ReportContext
from pcaflow.report.county_boundaries import BOUNDARY_ATTRIBUTION
from pcaflow.report.map_blocks import build_map_blocks

DISTANCE_EXPLANATION = (
    "Hotelling's T² is a row's squared Mahalanobis distance from the centre, within the retained components. The Q"
    " residual (squared prediction error) is its squared distance from them."
)


def build_score_figure(context: ReportContext) -> FigureBlock:
    pair_names = "; ".join(f"{x} and {y}" for x, y in context.plotted_pairs)
    caption = f"Score plot of {pair_names}."
    principal_numbers = {int(name[2:]) for pair in context.plotted_pairs for name in pair if name.startswith("PC")}
    recommended_count = context.interpretation.recommended_component_count
    if noise_names := [f"PC{number}" for number in sorted(principal_numbers) if number > recommended_count]:
        caption += f" {' and '.join(noise_names)} may be noise."
    return FigureBlock("scores", caption, f"Scatter plot of the scores on {pair_names}.", ["scores.csv"])


def build_map_sections(context: ReportContext) -> list[Section]:
    """Return the map section in a list, which is empty if the rows have no locations."""
    locations, title = context.locations, "Maps of the scores"
    if locations.is_suppressed:
        text = "No map is drawn, because the data are synthetic."
        return [Section("map", title, [TextBlock(text)])]
    if not locations.columns:
        return []
    note, weight_column = "The colour classes are quantiles of the scores.", context.table.cleaning.weights
    if locations.county_count:
        county_text = "one county" if locations.county_count == 1 else f"{locations.county_count:,} counties"
        if locations.mapped_row_count > locations.county_count:
            weighting = f", weighted by {context.get_display_name(weight_column)}" if weight_column else ""
            note += f" A county shows the mean of its rows{weighting}."
        note += f" Outlying states and territories are insets, not to scale. {BOUNDARY_ATTRIBUTION}"
        subject = f"in {county_text}, by {context.get_display_name(locations.columns[0])}"
        blocks = build_map_blocks(context, subject, note, ["counties.csv"])
        coverage_note = findings.describe_unmapped_rows(context) or "Every code matches a county."
    else:
        subject = f"of {format_count(locations.mapped_row_count, 'row')}, at {' and '.join(locations.columns)}"
        blocks = build_map_blocks(context, subject, note, ["scores.csv"])
        coverage_note = findings.describe_unmapped_rows(context) or "Every row has coordinates."
    return [Section("map", title, [*blocks, TextBlock(coverage_note)])]


def build_scores_section(context: ReportContext) -> Section:
    blocks: list[Block] = [
        TemplateBlock("explorer"),
        FigureBlock(
            "biplot",
            "Biplot of the scores (points) and the loadings (arrows). A row far along an arrow has a high value of"
            " that variable. The arrows share one arbitrary scale, and grey ones are unlabelled.",
            "Biplot: the scores as points, and the variables as arrows.",
            ["scores.csv", "eigenvectors.csv"],
        ),
    ]
    if context.has_file("figures/rotation.svg"):
        caption = (
            "The data before and after rotation onto the principal axes. PC1 is the direction of maximum variance. It"
            " minimises perpendicular distances, whereas the regression line minimises vertical ones."
        )
        alt_text = (
            "Two scatter plots on equal scales, before and after rotation, with both axes and the regression line."
        )
        blocks.insert(0, FigureBlock("rotation", caption, alt_text, ["eigenvectors.csv"]))
    return Section("scores", "Score plot and biplot", blocks)


def build_outlier_section(context: ReportContext) -> Section:
    limits, diagnosis = context.model.limits, context.diagnosis
    explanation = DISTANCE_EXPLANATION
    caption = f"Hotelling's T² {'and the Q residual' if limits['q'] is not None else 'by row'}."
    if context.limited_statistics:
        explanation += f" The control limits are set at α = {limits['alpha']:g}."
        caption += " Dashed lines are the control limits, and triangles are outliers."
    if context.component_count == context.spectrum.rank:
        explanation += " Q is zero here, as the retained components explain all the variance."
    blocks: list[Block] = [
        TextBlock(
            findings.describe_outliers(context) or limits["reason"] or "There are too few rows to set control limits."
        ),
        TextBlock(explanation),
        FigureBlock(
            "outliers",
            f"{caption} An axis with extreme outliers is compressed towards its end.",
            "Scatter plot of the rows' distances, with the limits as dashed lines and the largest outliers named.",
            ["scores.csv"],
        ),
    ]
    for key, name, title in (("t2", "T²", "Hotelling's T²"), ("q", "Q", "Q residual")):
        if top_rows := diagnosis.top_outliers[key]:
            rows = [
                [row.label, row.row_number, row.t2, row.q, context.relabel_message(row.top_contributors)]
                for row in top_rows[:10]
            ]
            header = ["Name", "Row", "T²", "Q", f"Largest contributions to {name}"]
            blocks.append(ReportTable(f"The rows with the largest {title}.", header, rows, ["outliers.csv"]))
    if context.has_file("set_aside.csv"):
        blocks.append(
            context.build_row_table(
                "The outliers that the robust fit excluded. They are still scored.", "set_aside.csv"
            )
        )
    if context.limited_statistics:
        bounds = {"t2": (limits["t2"], limits["t2_new"]), "q": (limits["q"], limits["q_new"])}
        limit_rows = [
            [
                name,
                *bounds[key],
                exceedance_count,
                format_cell(100 * exceedance_count / context.table.retained_row_count, ".2f"),
            ]
            for key, name in context.limited_statistics.items()
            for exceedance_count in [diagnosis.exceedance_counts[key]]
        ]
        header = ["Statistic", "Control limit", "Limit for new rows", "Outliers", "Per cent"]
        blocks.append(
            ReportTable(
                "The control limits, and the number of outliers.", header, limit_rows, ["model.json"], is_collapsed=True
            )
        )
    return Section("unusual", "Outliers: Hotelling's T² and Q residuals", blocks)
