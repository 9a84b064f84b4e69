"""The steps that merge the row summaries of all batches into statistics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.moments import Moments
from pcaflow.pipeline.component_statistics import compute_variable_eta_squared
from pcaflow.pipeline.county_sums import CountySums
from pcaflow.pipeline.label_sums import LabelSums
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.rotated_components import append_rotated_scores, compute_score_deviations, list_score_names
from pcaflow.statistics.label_association import SupplementaryStatistics, compute_eta_squared, compute_label_effects
from pcaflow.statistics.row_diagnostics import (
    DiagnosticsAccumulator,
    RowDiagnostics,
    compute_row_diagnostics,
    is_detailed,
)
from pcaflow.statistics.supplementary import GroupMeans, compute_variable_correlations
from pcaflow.statistics.top_rows import RowIdentity, TopRow, TopRowAccumulator
from pcaflow.table.table import Table

type RowNamer = Callable[[Sequence[Any], int], str]  # takes the values of `Table.labels`, and the row number


@dataclass(frozen=True)
class LabelStatistics:
    summary: SupplementaryStatistics
    component_names: list[str]  # the principal, then any rotated components
    correlations: Array  # (supplementary variables, components)
    category_means: dict[str, GroupMeans]  # by supplementary category column, then by label that groups the rows
    variable_eta_squared: tuple[list[str], Array] | None  # of the analyzed variables, under MCA and FAMD


def diagnose_rows(
    batch_diagnostics: Iterable[DiagnosticsAccumulator],
    fit: Fit,
    model: Model,
    table: Table,
    name_row: RowNamer,
) -> RowDiagnostics:
    """Return the outliers, influential rows and limit violations among all scored rows of `table`."""
    diagnostics = DiagnosticsAccumulator.create_empty(model.component_count)
    for batch in batch_diagnostics:
        diagnostics.merge_accumulator(batch)
    diagnostics.top_outliers = {
        statistic: [replace(row, label=name_row(row.labels, row.row_number)) for row in rows]
        for statistic, rows in diagnostics.top_outliers.items()
    }
    diagnostics.influential_rows = [
        replace(row, name=_format_identity(row.identity, table, name_row)) if row.identity else row
        for row in diagnostics.influential_rows
    ]
    has_details = is_detailed(table.retained_row_count, model.component_count)
    return compute_row_diagnostics(diagnostics, fit, model.limits, has_details)


def compute_label_statistics(batch_sums: Iterable[LabelSums], model: Model, moments: Moments) -> LabelStatistics:
    """Return the association of each label and supplementary variable with the components of `model`."""
    sums = merge_sums(batch_sums)
    score_weights = append_rotated_scores(model, np.eye(model.component_count))
    correlations = np.array(
        [compute_variable_correlations(packed, score_weights) for packed in sums.variable_moments.values()]
    )
    grouping_labels = [name for name, means in sums.group_means.items() if means.has_replicates]
    category_means = {
        name: sums.group_means[name].transform_scores(score_weights)
        for name in dict.fromkeys([*sums.category_columns, *grouping_labels])
    }
    fractions = {
        name: compute_eta_squared(sums.group_means[name], sums.power_sums, model.eigenvalues)
        for name in sums.category_columns
    }
    effects = compute_label_effects(sums.group_means, sums.power_sums, model.eigenvalues)
    rotated_effects = []
    if model.rotation is not None and sums.rotated_power_sums.size:  # format 2 has no such sums
        rotated_means = {name: sums.group_means[name].transform_scores(model.rotation) for name in grouping_labels}
        rotated_effects = compute_label_effects(rotated_means, sums.rotated_power_sums, np.ones(model.component_count))
    summary = SupplementaryStatistics(list(sums.variable_moments), fractions, effects, rotated_effects)
    variable_eta_squared = (
        compute_variable_eta_squared(model, moments) if model.preprocessor.indicator_variables else None
    )
    return LabelStatistics(summary, list_score_names(model), correlations, category_means, variable_eta_squared)


def identify_rows(
    file: str, row_numbers: Indices, labels: Mapping[str, pa.Array], indices: Indices
) -> list[RowIdentity]:
    """Return the rows `indices` of a block of `file`."""
    label_values = [values.take(indices).to_pylist() for values in labels.values()]
    return [
        RowIdentity(file, row_number, dict(zip(labels, map(convert_label_value, values), strict=True)))
        for row_number, *values in zip(row_numbers[indices].tolist(), *label_values, strict=True)
    ]


def convert_label_value(value: object) -> str | int | float | None:
    """Return `value` in a type that JSON has."""
    return value if isinstance(value, int | float | None) else str(value)


def merge_top_rows(
    batch_top_rows: Iterable[TopRowAccumulator], model: Model, table: Table, name_row: RowNamer
) -> list[TopRow]:
    """Return the highest and lowest rows of each component. With several files, a name includes its file."""
    top_rows = TopRowAccumulator.create_empty(compute_score_deviations(model))
    for batch in batch_top_rows:
        top_rows.merge_accumulator(batch)
    has_several_files = len({shard.file for shard in table.shards}) > 1
    names = [
        _format_identity(row, table, name_row) + (f" in {row.file}" if has_several_files else "")
        for row in top_rows.rows
    ]
    return list(top_rows.iter_top_rows(list_score_names(model), names))


def _format_identity(row: RowIdentity, table: Table, name_row: RowNamer) -> str:
    return name_row([row.labels.get(column.name) for column in table.labels], row.row_number)


def merge_sums[Sums: (LabelSums, CountySums)](batch_sums: Iterable[Sums]) -> Sums:
    """Add the later items of `batch_sums` to the first, in place, and return it."""
    batches = iter(batch_sums)
    total = next(batches)
    for batch in batches:
        total.merge_sums(batch)
    return total
