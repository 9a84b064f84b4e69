"""The report sections on the input data and on explained variance."""

from pcaflow.errors import format_list
from pcaflow.preprocessing.units import derive_output_units
from pcaflow.questions import Answer, format_answer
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
    format_cell,
)
from pcaflow.report.context import ReportContext
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_EXCLUDED, Column
from pcaflow.table.restoration import CONSTANT_COLUMN_ANSWER, find_column_setting, find_row_answer
from pcaflow.table.writing import iter_csv_rows

# Kaiser's ratings of the KMO measure, as (lower bound, rating).
KMO_RATINGS = ((0.9, "marvellous"), (0.8, "meritorious"), (0.7, "middling"), (0.6, "mediocre"), (0.5, "miserable"))


def build_data_section(context: ReportContext) -> Section:
    table, scaling = context.table, context.model.scaling
    source_files = list(dict.fromkeys(shard.file for shard in table.shards))
    read_options = [
        f"{key} {value!r}" for key in ("sheet", "delimiter", "encoding") if (value := getattr(table.source_format, key))
    ]
    if table.source_format.decimal_separator == ",":
        read_options.append("decimal commas")
    source_text = (
        f"Read from {format_list(source_files, 3)}{f' ({format_list(read_options)})' if read_options else ''}."
    )
    blocks: list[Block] = [TextBlock(f"{source_text} {findings.describe_dropped_data(context)}".strip())]
    if messages := [*table.notes, *context.model.preprocessor.format_notes()]:
        blocks.append(ListBlock([context.relabel_message(message) for message in messages]))
    other_columns = [
        [context.get_display_name(column.name), column.role, column.reason, _format_column_setting(column)]
        for column in table.columns
        if column.role != ROLE_ANALYZED
    ]
    other_columns += [
        [context.get_display_name(name), ROLE_EXCLUDED, "it is constant", _format_settings(CONSTANT_COLUMN_ANSWER)]
        for name in scaling.constant_columns
        if scaling.method == "standardize"
    ]
    if other_columns:
        blocks.append(
            ReportTable(
                "The columns that are not analysed as numeric variables.",
                ["Column", "Role", "Reason", "Setting to analyse it"],
                other_columns,
                ["columns.csv"],
            )
        )
    if table.censored_counts:
        censored_counts = sorted(table.censored_counts.items(), key=lambda pair: -pair[1])
        censored_rows = [
            [context.get_display_name(name), count, 100 * count / table.retained_row_count]
            for name, count in censored_counts
            if count
        ]
        caption = "Censored values, such as the non-detect <0.5."
        blocks.append(
            ReportTable(caption, ["Variable", "Censored values", "Per cent"], censored_rows, ["columns.csv"], ".1f")
        )
    header_rows = {"Header": table.header_row_count} if table.header_row_count else {}
    aggregate_reasons = {reason for shard in table.shards for reason in shard.aggregate_rows}
    row_counts = [
        [context.relabel_message(reason), row_count, _format_settings(find_row_answer(reason, aggregate_reasons))]
        for reason, row_count in ({"Retained": table.retained_row_count} | header_rows | table.dropped_counts).items()
    ]
    caption = f"The source's {table.source_row_count:,} rows, by status."
    accounting_blocks: list[Block] = [
        ReportTable(caption, ["Status", "Rows", "Setting to restore them"], row_counts, ["dropped_rows.csv"])
    ]
    if table.dropped_counts:
        accounting_blocks.append(
            context.build_row_table("The excluded rows.", "dropped_rows.csv", sum(table.dropped_counts.values()))
        )
    blocks.append(
        CollapsibleBlock(
            "Excluded rows and descriptive statistics",
            [*accounting_blocks, _build_column_summary_table(context)] if table.variables else accounting_blocks,
        )
    )
    return Section("data", "Data and preprocessing", blocks)


def _format_column_setting(column: Column) -> str:
    setting = find_column_setting(column.role, column.reason, column.dtype)
    return _format_settings({setting: [column.name]} if setting else {})


def _format_settings(answer: Answer) -> str:
    return format_answer(answer).strip("`")


def _build_column_summary_table(context: ReportContext) -> ReportTable:
    table, records = context.table, iter_csv_rows(context.get_path("columns.csv"))
    csv_header = next(records)
    analyzed_records = [record for record in records if record[csv_header.index("mean")]]
    annotations = {
        title: by_column
        for title, by_column in (
            ("Source column", {name: name for name in context.display_names.by_source_name}),
            ("Unit", derive_output_units(context.model.preprocessor, table.units)),
            ("Description", table.descriptions),
        )
        if by_column
    }
    count_keys, statistic_keys = ["blanks", "imputed"], ["mean", "sd", "minimum", "maximum"]
    table_rows = []
    for record in analyzed_records[:MAX_TABLE_ROW_COUNT]:
        fields = dict(zip(csv_header, record, strict=True))
        table_rows.append(
            [
                context.get_display_name(fields["column"]),
                *(by_column.get(fields["column"], "") for by_column in annotations.values()),
                *(int(fields[key] or 0) for key in count_keys),
                *(format_cell(float(fields[key] or "nan"), ".6g") for key in statistic_keys),
            ]
        )
    caption = "Descriptive statistics of the numeric variables in the fitted rows"
    if context.model.preprocessor.has_effect:
        caption += ", after preprocessing"
    if table.cleaning.weights:
        caption += f", weighted by {context.get_display_name(table.cleaning.weights)}"
    header = ["Variable", *annotations, "Missing", "Imputed", "Mean", "SD", "Minimum", "Maximum"]
    return ReportTable(f"{caption}.", header, table_rows, ["columns.csv"], total_row_count=len(analyzed_records))


def build_variance_section(context: ReportContext) -> Section:
    eigenvalues, variance_ratios = context.spectrum.eigenvalues.tolist(), context.explained_variance_ratio
    cumulative = context.spectrum.explained_variance_ratio.cumsum().tolist()
    rows = [
        [
            index + 1,
            format_cell(eigenvalues[index], ".6g"),
            100 * variance_ratios[index],
            100 * cumulative[index],
            index < context.component_count,
        ]
        for index in range(min(len(eigenvalues), MAX_TABLE_ROW_COUNT))
    ]
    truncation_note = f" Only the leading {len(eigenvalues)} were computed; percentages are of the total variance."
    if context.verification.complete:
        truncation_note = ""
    parallel_note = (
        " The dashed line is the threshold of parallel analysis." if context.parallel.replicate_count else ""
    )
    rule_rows = [
        [
            summary.RETENTION_RULE_NAMES[name],
            findings.format_rule_count(rule),
            name == context.interpretation.recommendation_rule,
        ]
        for name, rule in context.interpretation.rule_counts.items()
    ]
    eigenvalue_table = ReportTable(
        f"Eigenvalues (divisor n − 1) and explained variance.{truncation_note}",
        ["Component", "Eigenvalue", "Explained variance (%)", "Cumulative (%)", "Retained"],
        rows,
        ["variance.csv"],
        ".2f",
        total_row_count=len(eigenvalues),
    )
    cumulative_figure = FigureBlock(
        "cumulative",
        "Cumulative explained variance.",
        f"Line chart of cumulative variance, reaching {cumulative[context.component_count - 1]:.1%}"
        f" at component {context.component_count}.",
        ["variance.csv"],
    )
    blocks: list[Block] = [
        TextBlock(
            f"{summary.describe_retained_components(context)} {findings.describe_rank_deficiency(context)}".strip()
        ),
        FigureBlock(
            "variance",
            f"Scree plot: the explained variance of each component.{parallel_note}{truncation_note}",
            f"Scree plot, falling from {variance_ratios[0]:.1%} to {variance_ratios[-1]:.1%}.",
            ["variance.csv", "retention.csv"],
        ),
        *_build_cross_validation_blocks(context),
        ReportTable(
            f"The number of components that each retention criterion supports. {_describe_parallel_analysis(context)}",
            ["Criterion", "Components", "Recommended"],
            rule_rows,
            ["retention.csv"],
        ),
        *_build_adequacy_blocks(context),
        CollapsibleBlock("Eigenvalues and cumulative explained variance", [eigenvalue_table, cumulative_figure]),
        *_build_published_comparison_blocks(context),
    ]
    return Section("variance", "Explained variance and scree plot", blocks)


def _describe_parallel_analysis(context: ReportContext) -> str:
    parallel = context.parallel
    if parallel.failure:
        return f"Parallel analysis could not be run: {parallel.failure}"
    if not parallel.replicate_count:
        return (
            "Parallel analysis was not run: it is disabled, or above the default cost limit. Set `permutations`"
            " to run it."
        )
    if context.model.preprocessor.couples_columns:
        is_sampled = parallel.row_count < context.row_count
        sample_text = f" of a seeded sample of {parallel.row_count:,} rows" if is_sampled else ""
        return (
            f"Parallel analysis permuted each raw column{sample_text} independently, {parallel.replicate_count} times,"
            " and preprocessed each permutation."
        )
    if parallel.is_simulated:
        return (
            f"Parallel analysis simulated {parallel.replicate_count} tables of this size, with independent variables"
            " that have the observed extreme values."
        )
    return f"Parallel analysis permuted each variable independently, {parallel.replicate_count} times."


def _build_cross_validation_blocks(context: ReportContext) -> list[Block]:
    validation = context.cross_validation
    if validation is None:
        return []
    sample_note = (
        f" of a seeded sample of {validation.row_count:,} rows" if validation.row_count < context.row_count else ""
    )
    caption = (
        f"Cross-validation error. Each value{sample_note} was predicted from the rest of its row, by a model fitted"
        f" without that row ({validation.fold_count} folds). The error is smallest with"
        f" {validation.component_count} components."
    )
    if context.model.preprocessor.couples_columns:
        caption += " Preprocessing makes noise predictable, so only components above permuted columns were tested."
    error_rows = list(enumerate((100 * validation.errors).tolist()))
    header = ["Components", "Error, % of the variance"]
    return [
        FigureBlock("cross_validation", caption, "Line chart of the error against the number of components."),
        ReportTable(
            "Cross-validation error on held-out values.", header, error_rows, ["results.xlsx"], ".2f", is_collapsed=True
        ),
    ]


def _build_adequacy_blocks(context: ReportContext) -> list[Block]:
    adequacy = context.interpretation.adequacy
    if adequacy is None:
        return []
    rating = next((rating for min_kmo, rating in KMO_RATINGS if adequacy.kmo >= min_kmo), "unacceptable")
    text = (
        f"The Kaiser–Meyer–Olkin (KMO) measure of sampling adequacy is {adequacy.kmo:.3f}"
        f" (“{rating}” on Kaiser's scale). Bartlett's test of sphericity gives"
        f" χ² = {adequacy.bartlett_statistic:,.1f} on {adequacy.degrees_of_freedom:,} degrees of freedom"
        f" ({summary.format_p_value(adequacy.p_value)})."
    )
    return [TextBlock(text)]


def _build_published_comparison_blocks(context: ReportContext) -> list[Block]:
    published = context.files.params["published"]
    if not published:
        return []
    shape_rows = [
        ["Rows", context.row_count, published["rows"]],
        ["Columns", len(context.variables), published["columns"]],
    ]
    ratio_rows = [
        [number, ratio, published_ratio, ratio - published_ratio]
        for number, (ratio, published_ratio) in enumerate(
            zip(context.explained_variance_ratio, published["shares"], strict=False), start=1
        )
    ]
    header = ["Component", "This analysis", "Published", "Difference"]
    return [
        TextBlock(findings.describe_published_comparison(context)),
        ReportTable(
            f"The table's dimensions, compared with those of {published['by']}.",
            ["", "This analysis", "Published"],
            shape_rows,
        ),
        ReportTable(
            "Explained variance ratios, compared with the published ones.", header, ratio_rows, ["variance.csv"], ".5f"
        ),
    ]
