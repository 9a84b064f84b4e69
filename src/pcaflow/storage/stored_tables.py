"""Read a stored Parquet file by column name, including the columns that a converted file packs into a matrix."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from pcaflow.table.shard_reader import LAYOUT_METADATA_KEY, MATRIX_COLUMN

ELEMENTS_PER_BATCH = 2**18


def read_column_names(path: Path) -> list[str]:
    """Return the names of the columns whose values are in `path`, with the packed ones last."""
    with path.open("rb") as file:
        schema = pq.read_schema(file)
    layout = json.loads((schema.metadata or {}).get(LAYOUT_METADATA_KEY, b"{}"))
    return [name for name in schema.names if name != MATRIX_COLUMN] + layout.get("packed", [])


def iter_parquet_rows(path: Path) -> Iterator[list[Any]]:
    """Yield the rows of `path`, in the order of `read_column_names`."""
    batch_size = max(1, ELEMENTS_PER_BATCH // max(1, len(read_column_names(path))))
    with path.open("rb") as file:
        for batch in pq.ParquetFile(file).iter_batches(batch_size):
            for row in batch.to_pylist():
                packed_values = row.pop(MATRIX_COLUMN, b"")
                yield [*row.values(), *np.frombuffer(packed_values).tolist()]
