"""The report section on the rows with the highest and the lowest scores."""

from itertools import groupby
from operator import itemgetter

from pcaflow.report.blocks import Block, CollapsibleBlock, ReportTable, Section
from pcaflow.report.component_tables import MAX_COMPONENT_COUNT
from pcaflow.report.context import ReportContext
from pcaflow.statistics.top_rows import END_SIGNS
from pcaflow.table.writing import make_component_names, read_csv

DISPLAYED_RANK_COUNT, MAX_OPEN_TABLE_COUNT = 10, 4


def build_top_row_section(context: ReportContext) -> Section:
    records = read_csv(context.get_path("top_rows.csv"))[1]
    rankings = {
        key: [(name, float(score)) for *_, name, score in group] for key, group in groupby(records, itemgetter(0, 1))
    }
    rank_count = min(DISPLAYED_RANK_COUNT, context.table.retained_row_count // 2)  # the ends must not overlap
    open_count = min(max(context.described_component_count, 1), MAX_OPEN_TABLE_COUNT)
    names = [
        name
        for prefix in dict.fromkeys([context.described_prefix, "PC"])
        for name in make_component_names(min(context.component_count, MAX_COMPONENT_COUNT), prefix)
    ]
    tables = [
        _build_top_row_table(context, name, [rankings[name, end] for end in END_SIGNS], rank_count, index >= open_count)
        for index, name in enumerate(names)
    ]
    blocks: list[Block] = [*tables[:open_count]]
    if other_tables := tables[open_count:]:
        blocks.append(CollapsibleBlock("Highest and lowest scores on the other components", other_tables))
    return Section("top-rows", "Highest and lowest scores", blocks)


def _build_top_row_table(
    context: ReportContext,
    component: str,
    rankings: list[list[tuple[str, float]]],
    rank_count: int,
    is_collapsed: bool,
) -> ReportTable:
    """`rankings` has the (name, score) pairs of each end."""
    caption = f"The rows with the highest and the lowest scores on {component}."
    for end, ranking in zip(END_SIGNS, rankings, strict=True):
        if len(ranking) > rank_count and f"{ranking[0][1]:.9g}" == f"{ranking[rank_count][1]:.9g}":
            caption += f" More than {rank_count} rows are tied for the {end} score; the first in the table are listed."
    rows = [
        [rank, *highest, *lowest] for rank, highest, lowest in zip(range(1, rank_count + 1), *rankings, strict=False)
    ]
    header = ["Rank", "Highest", "Score", "Lowest", "Score"]
    format_spec = context.get_score_format_spec(component[:2])
    return ReportTable(caption, header, rows, ["top_rows.csv"], format_spec, is_collapsed=is_collapsed)
