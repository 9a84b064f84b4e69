"""The columns of clusters.csv and cluster_variables.csv, which the Python API also returns."""

from collections.abc import Callable, Sequence
from typing import Any

from pcaflow.statistics.clustering.records import CLUSTER_COLUMN, ClusterDescription, Contrast, TypicalRow

MAX_SUMMARY_CONTRASTS = 5


def format_number(value: float) -> str:
    """Return four significant digits, or all the digits of an integer part below 10¹⁵."""
    return f"{value:,.0f}" if 1e3 <= abs(round(value)) < 1e15 else f"{value:.4g}"


def format_contrasts(contrasts: Sequence[Contrast], get_name: Callable[[str], str] = str) -> str:
    """Return the first `contrasts` as text. `get_name` gives the name to show for a column.

    After a transform, a variable can be high in a cluster although its mean in source units is low. It is omitted.
    """
    contrasts = [item for item in contrasts if (item.mean > item.overall_mean) == (item.v_test > 0)]
    return "; ".join(
        f"{get_name(item.column)}: {format_number(item.mean)} (overall {format_number(item.overall_mean)})"
        if item.level is None
        else f"{get_name(item.column)} = {item.level}: {item.mean:.0%} (overall {item.overall_mean:.0%})"
        for item in contrasts[:MAX_SUMMARY_CONTRASTS]
    )


def format_typical_row(row: TypicalRow, has_several_files: bool) -> str:
    return f"{row.name} in {row.file}" if has_several_files else row.name


def build_summary_columns(
    descriptions: Sequence[ClusterDescription], has_several_files: bool = False
) -> dict[str, list[Any]]:
    """Return one row for each cluster."""
    return {
        CLUSTER_COLUMN: [item.number for item in descriptions],
        "size": [item.row_count for item in descriptions],
        "proportion": [item.fraction for item in descriptions],
        "stability": [item.stability for item in descriptions],
        "variables": [format_contrasts(item.variables) for item in descriptions],
        "labels": [format_contrasts(item.levels) for item in descriptions],
        "typical_rows": [
            "; ".join(format_typical_row(row, has_several_files) for row in item.typical_rows) for item in descriptions
        ],
    }


def build_contrast_columns(descriptions: Sequence[ClusterDescription]) -> dict[str, list[Any]]:
    """Return one row for each distinguishing variable or label level of each cluster."""
    pairs = [(item.number, contrast) for item in descriptions for contrast in (*item.variables, *item.levels)]
    return {
        CLUSTER_COLUMN: [number for number, _ in pairs],
        "variable": [contrast.column for _, contrast in pairs],
        "category": [contrast.level or "" for _, contrast in pairs],
        **{
            name: [float(getattr(contrast, name)) for _, contrast in pairs]
            for name in ("mean", "overall_mean", "v_test")
        },
    }
