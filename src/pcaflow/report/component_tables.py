"""Tables with one column per component, split so that each fits a printed page."""

from collections.abc import Sequence

import numpy as np

from pcaflow.figures.arrows import select_top_rows
from pcaflow.numerics.arrays import Array, Mask
from pcaflow.report.blocks import MAX_TABLE_ROW_COUNT, Block, CollapsibleBlock, ReportTable, format_cell
from pcaflow.report.context import ReportContext
from pcaflow.report.summary import format_component_range
from pcaflow.table.writing import make_component_names

MAX_COMPONENT_COUNT = 50
COMPONENTS_PER_TABLE = 10  # with one column of names
MAX_LONG_TABLE_ROW_COUNT = 500


def build_component_tables(
    caption: str,
    name_header: str,
    names: Sequence[str],
    matrix: Array,
    files: Sequence[str],
    format_spec: str = ".3f",
    prefix: str = "PC",
    first_table_size: int = COMPONENTS_PER_TABLE,
    emphasis_mask: Mask | None = None,
) -> list[Block]:
    """Return a table of the first `first_table_size` columns of `matrix`, then collapsed tables of the others.

    A truncated table keeps each component's largest rows. The first table grows to hold those in `emphasis_mask`.
    """
    component_count, tables = min(matrix.shape[1], MAX_COMPONENT_COUNT), []
    emphasis_mask = np.zeros(matrix.shape, bool) if emphasis_mask is None else emphasis_mask
    starts = [0, *range(min(first_table_size, COMPONENTS_PER_TABLE), component_count, COMPONENTS_PER_TABLE)]
    for start, stop in zip(starts, [*starts[1:], component_count], strict=True):
        submatrix, submask = matrix[:, start:stop], emphasis_mask[:, start:stop]
        row_indices = select_top_rows(submatrix, MAX_TABLE_ROW_COUNT)
        if start == 0 and len(row_indices) < len(names) and submask.any():
            candidates = np.flatnonzero(submask.any(axis=1) | (len(names) <= MAX_LONG_TABLE_ROW_COUNT))
            row_indices = candidates[select_top_rows(submatrix[candidates], MAX_LONG_TABLE_ROW_COUNT)]
        caption_parts = [caption]
        if len(starts) > 1:
            caption_parts.append(f"For {format_component_range(start, stop, prefix)}.")
        if len(row_indices) < len(names):
            caption_parts.append("The largest absolute values of each component were selected.")
        if stop == component_count < matrix.shape[1]:
            caption_parts.append("The file has the remaining components.")
        rows = [
            [
                names[index],
                *(
                    format_cell(value, format_spec, is_emphasized)
                    for value, is_emphasized in zip(submatrix[index].tolist(), submask[index].tolist(), strict=True)
                ),
            ]
            for index in np.sort(row_indices).tolist()
        ]
        header = [name_header, *make_component_names(stop, prefix)[start:]]
        tables.append(
            ReportTable(
                " ".join(caption_parts), header, rows, files, total_row_count=len(names), max_row_count=len(rows)
            )
        )
    if len(tables) == 1:
        return [tables[0]]
    summary = f"Continued for {format_component_range(starts[1], component_count, prefix)}"
    return [tables[0], CollapsibleBlock(summary, tables[1:])]


def build_variable_tables(
    context: ReportContext,
    caption: str,
    file: str,
    format_spec: str = ".3f",
    prefix: str = "PC",
    first_table_size: int = COMPONENTS_PER_TABLE,
    emphasis_mask: Mask | None = None,
) -> list[Block]:
    """Return the tables of the components named `prefix` in `file`, a CSV file with one row per variable."""
    names, matrix = context.load_components(file, prefix)
    labels = [context.format_variable_label(name) for name in names]
    return build_component_tables(
        caption, "Variable", labels, matrix, [file], format_spec, prefix, first_table_size, emphasis_mask
    )
