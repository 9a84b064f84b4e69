"""Batches of unparsed rows. Wide numeric data are stored in one matrix, so that no code loops over their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Indices

# From this many numeric columns on, Arrow's per-column overhead exceeds the cost of the values.
MIN_MATRIX_COLUMNS = 1000


class MatrixColumns(dict[str, pa.Array]):
    """Arrow columns by name. A column of `matrix` is converted to an Arrow array on lookup."""

    def __init__(self, arrow_columns: Mapping[str, pa.Array], matrix_indices: Mapping[str, int], matrix: Array) -> None:
        super().__init__(arrow_columns)
        self.matrix_indices, self.matrix = matrix_indices, matrix

    def __missing__(self, name: str) -> pa.Array:
        return pa.array(self.matrix[:, self.matrix_indices[name]])


@dataclass(frozen=True)
class RawBatch:
    row_numbers: Indices  # relative to the start of the shard
    columns: dict[str, pa.Array] = field(default_factory=dict)

    def get_columns(self, names: Sequence[str]) -> list[pa.Array]:
        return [self.columns[name] for name in names]

    def split_columns(self, names: Sequence[str]) -> tuple[Array, dict[int, pa.Array]]:
        """Return a new (row_count, len(names)) matrix, and the Arrow columns that still need parsing, by index.

        Only the entries of matrix columns are initialized.
        """
        if not isinstance(self.columns, MatrixColumns):
            return np.empty((len(self.row_numbers), len(names)), order="F"), dict(enumerate(self.get_columns(names)))
        matrix_indices = np.fromiter(map(self.columns.matrix_indices.get, names, repeat(-1)), np.int64, len(names))
        arrow_columns = {index: self.columns[names[index]] for index in np.flatnonzero(matrix_indices < 0).tolist()}
        return self.columns.matrix.take(matrix_indices, axis=1), arrow_columns
