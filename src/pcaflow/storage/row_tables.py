"""Write the CSV tables that summarize the scores by row, label and variable."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pcaflow.pipeline.row_statistics import LabelStatistics
from pcaflow.statistics.top_rows import TopRow
from pcaflow.table.writing import write_csv, write_named_matrix


def write_top_rows(path: Path, top_rows: Sequence[TopRow]) -> None:
    write_csv(path, TopRow._fields, top_rows)


def write_label_tables(get_output_path: Callable[[str], Path], statistics: LabelStatistics) -> None:
    """Write those of the optional outputs `supplementary`, `groups` and `eta_squared` that `statistics` has."""
    names = statistics.component_names
    if variables := statistics.summary.variables:
        write_named_matrix(get_output_path("supplementary"), variables, statistics.correlations, names)
    if statistics.category_means:
        rows = (
            [name, category, int(row_count), *mean_scores.tolist()]
            for name, means in statistics.category_means.items()
            for category, row_count, mean_scores in zip(*means.compute_means(), strict=True)
        )
        write_csv(get_output_path("groups"), ["variable", "category", "rows", *names], rows)
    if statistics.variable_eta_squared:
        write_named_matrix(get_output_path("eta_squared"), *statistics.variable_eta_squared, names)
