"""Write columns.csv: each source column's role, and its statistics after preprocessing."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from pcaflow.numerics.moments import Moments
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.units import derive_output_units
from pcaflow.table.table import Table
from pcaflow.table.writing import write_batches_csv


def write_columns(path: Path, table: Table, preprocessor: Preprocessor, moments: Moments) -> None:
    """Write one row per column of `table`. `moments` are those of `preprocessor.output_names`."""
    names, removed_names = table.names, set(preprocessor.input_names) - set(preprocessor.output_names)
    index_by_name = {name: index for index, name in enumerate(preprocessor.output_names)}
    moment_indices = pa.array(list(map(index_by_name.get, names)), pa.int64())
    standard_deviation = np.where(moments.minimum == moments.maximum, 0, moments.standard_deviation)
    statistics = {
        "mean": moments.mean,
        "sd": standard_deviation,
        "minimum": moments.minimum,
        "maximum": moments.maximum,
    }
    reasons = [
        "the preparation did not keep it" if column.name in removed_names else column.reason for column in table.columns
    ]
    output_units = derive_output_units(preprocessor, table.units)
    batch = pa.record_batch(
        {
            "column": names,
            "role": [column.role for column in table.columns],
            "reason": pa.array([reason or None for reason in reasons], pa.string()),
            "blanks": [column.missing_count for column in table.columns],
            "imputed": [0 if name in removed_names else table.missing_counts.get(name, 0) for name in names],
            **{name: pa.array(values).take(moment_indices) for name, values in statistics.items()},
            "summary_units": pa.array([output_units.get(name) for name in names], pa.string()),
            "units": pa.array(list(map(table.units.get, names)), pa.string()),
            "censored": [table.censored_counts.get(name, 0) for name in names],
        }
    )
    write_batches_csv(path, batch.schema, [batch])
