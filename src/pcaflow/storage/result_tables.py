"""Write the results that are CSV tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.statistics.bootstrap import BootstrapIntervals
from pcaflow.statistics.component_description import ComponentDescription
from pcaflow.statistics.row_diagnostics import RowDiagnostics
from pcaflow.table.writing import read_csv, write_csv


def write_variance(path: Path, spectrum: Spectrum) -> None:
    values = np.column_stack(
        [
            spectrum.eigenvalues,
            spectrum.explained_variance_ratio,
            np.minimum(spectrum.explained_variance_ratio.cumsum(), 1),
        ]
    )
    write_csv(path, ["component", "eigenvalue", "proportion", "cumulative"], _prepend_component_numbers(values))


def write_variance_intervals(path: Path, spectrum: Spectrum, intervals: BootstrapIntervals) -> None:
    values = np.vstack(
        [
            spectrum.explained_variance_ratio[: intervals.explained_variance_ratio.shape[1]],
            intervals.explained_variance_ratio,
        ]
    ).T
    rows = [
        [*row[:2], *(["", ""] if reason else row[2:]), reason]
        for row, reason in zip(_prepend_component_numbers(values), intervals.absence_reasons, strict=True)
    ]
    write_csv(path, ["component", "proportion", "lower", "upper", "reason"], rows)


def read_variance_intervals(path: Path) -> Array:
    """Return each component's ratio and its lower and upper limits, which are NaN if they are absent."""
    return np.array([[float(cell or "nan") for cell in row[1:4]] for row in read_csv(path)[1]])


def write_reconstruction_errors(path: Path, errors: Array) -> None:
    write_csv(path, ["k", "mse_ours", "mse_sklearn", "mse_uncentred"], _prepend_component_numbers(errors))


def write_communalities(path: Path, variables: Sequence[str], description: ComponentDescription) -> None:
    adequacy = description.interpretation.adequacy
    kmo_values = [""] * len(variables) if adequacy is None else adequacy.kmo_by_variable.tolist()
    rows = list(zip(variables, description.communalities.tolist(), kmo_values, strict=True))
    write_csv(path, ["variable", "communality", "kmo"], rows)


def write_retention(path: Path, eigenvalues: Array, thresholds: Mapping[str, Array], recommended_count: int) -> None:
    """Write one column for each retention rule in `thresholds`. It is empty for a rule that was not run."""
    columns = [[*values.tolist(), *[""] * (len(eigenvalues) - len(values))] for values in thresholds.values()]
    signal_flags = [int(index < recommended_count) for index in range(len(eigenvalues))]
    rows = zip(range(1, len(eigenvalues) + 1), eigenvalues.tolist(), *columns, signal_flags, strict=False)
    write_csv(path, ["component", "eigenvalue", *thresholds, "is_signal"], rows)


def write_outliers(path: Path, diagnostics: RowDiagnostics) -> None:
    rows = [
        [statistic.upper(), rank, row.file, row.row_number, row.label, row.t2, row.q, row.top_contributors]
        for statistic, ranked_rows in diagnostics.top_outliers.items()
        for rank, row in enumerate(ranked_rows, start=1)
    ]
    write_csv(path, ["by", "rank", "file", "row", "label", "T2", "Q", "variables"], rows)


def _prepend_component_numbers(values: Array) -> list[list[Any]]:
    return [[number, *row] for number, row in enumerate(values.tolist(), start=1)]
