"""The report section on labels and supplementary variables: η², correlations and group means."""

from itertools import groupby
from operator import itemgetter

import numpy as np

from pcaflow.figures.arrows import select_top_rows
from pcaflow.figures.groups import MAX_COLOR_COUNT
from pcaflow.report import summary
from pcaflow.report.blocks import Block, CollapsibleBlock, ReportTable, Section, TableCell, format_cell
from pcaflow.report.component_tables import MAX_LONG_TABLE_ROW_COUNT, build_variable_tables
from pcaflow.report.context import ReportContext
from pcaflow.report.county_labels import prepend_county_name
from pcaflow.table.writing import read_csv

MAX_OPEN_TABLE_COUNT, MAX_TABLE_COUNT = 3, 30
MAX_GROUP_COMPONENT_COUNT = 8


def build_group_sections(context: ReportContext) -> list[Section]:
    """Return the section in a list, which is empty if no label groups the rows and no variable is supplementary."""
    blocks: list[Block] = [_build_effect_table(context)] if context.label_effects else []
    if context.supplement.variables:
        caption = "Correlations of the supplementary variables, which were not fitted, with the components."
        blocks += build_variable_tables(context, caption, "supplementary.csv", "+.3f", context.described_prefix)
    if context.has_file("groups.csv"):
        blocks += _build_group_mean_blocks(context)
    return [Section("groups", "Groups and supplementary variables", blocks)] if blocks else []


def _build_effect_table(context: ReportContext) -> ReportTable:
    leading_count = max(context.described_component_count, 3)
    tests = [
        (effect, index)
        for effect in context.label_effects
        for index in range(context.component_count)
        if index < leading_count or index in effect.associated_components
    ]
    rows = [
        [
            context.get_display_name(effect.name),
            f"{context.described_prefix}{index + 1}",
            float(effect.eta_squared[index]),
            _format_p_value_cell(effect.p_values[index]),
            effect.group_count,
            index in effect.associated_components,
        ]
        for effect, index in sorted(tests, key=lambda test: -test[0].eta_squared[test[1]])
    ]
    caption = (
        "Association of the labels with the components. η² is the proportion of a component's variance between a"
        " label's groups. The p-values are Holm-adjusted over all labels and components. An association with a batch"
        " or a site may be a technical artefact."
    )
    header = ["Label", "Component", "η²", "Adjusted p", "Groups", "Associated"]
    return ReportTable(caption, header, rows, ["results.xlsx"], ".3f")


def _format_p_value_cell(p_value: float) -> TableCell:
    return TableCell("< 0.001", is_numeric=True) if p_value < 0.001 else format_cell(float(p_value), ".3f")


def _build_group_mean_blocks(context: ReportContext) -> list[Block]:
    """Return a table for each label. Those of the leading associated or supplementary labels are expanded."""
    header, records = read_csv(context.get_path("groups.csv"))
    records_by_label = {name: list(group) for name, group in groupby(records, itemgetter(0))}
    associated_labels = [effects[0].name for effects in summary.rank_label_effects(context)]
    leading_labels = list(dict.fromkeys([*associated_labels, *context.supplement.eta_squared]))
    open_labels = leading_labels[:MAX_OPEN_TABLE_COUNT]
    other_labels = [name for name in dict.fromkeys([*leading_labels, *records_by_label]) if name not in open_labels]
    blocks: list[Block] = [
        _build_group_mean_table(context, header, records_by_label[name], is_collapsed=False) for name in open_labels
    ]
    if other_labels:
        tables = [
            _build_group_mean_table(context, header, records_by_label[name], is_collapsed=True)
            for name in other_labels[:MAX_TABLE_COUNT]
        ]
        title = "Group means of the other labels" if open_labels else "Group means of the labels"
        if len(tables) < len(other_labels):
            title += f" ({len(tables)} of {len(other_labels):,}; groups.csv has all)"
        blocks.append(CollapsibleBlock(title, tables))
    return blocks


def _build_group_mean_table(
    context: ReportContext, header: list[str], records: list[list[str]], is_collapsed: bool
) -> ReportTable:
    label, component_names = records[0][0], context.list_leading_names(MAX_GROUP_COMPONENT_COUNT)
    column_indices = [header.index(name) for name in component_names]
    means = np.array([[record[index] for index in column_indices] for record in records], dtype=np.float64)
    row_indices = np.sort(select_top_rows(means, MAX_LONG_TABLE_ROW_COUNT))
    caption = f"Mean scores by {context.get_display_name(label)} ({len(records):,} groups)"
    if weight_column := context.table.cleaning.weights:
        caption += f", weighted by {context.get_display_name(weight_column)}"
    if len(records) > MAX_COLOR_COUNT:
        row_indices = row_indices[np.argsort(-means[row_indices, 0], kind="stable")]
        caption += f", in descending order of {component_names[0]}"
    categories = _format_categories(context, label, [record[1] for record in records])
    rows = [[categories[index], int(records[index][2]), *means[index].tolist()] for index in row_indices.tolist()]
    return ReportTable(
        f"{caption}.",
        [context.get_display_name(label), "Rows", *component_names],
        rows,
        ["groups.csv"],
        context.get_score_format_spec(context.described_prefix),
        len(records),
        is_collapsed,
        max_row_count=len(rows),
    )


def _format_categories(context: ReportContext, label: str, categories: list[str]) -> list[str]:
    if label == context.locations.county_column:
        categories = [prepend_county_name(category) or category for category in categories]
    return [category or "(missing)" for category in categories]
