"""Build result data frames in the library of the input data."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from pcaflow.readers.memory import Backend, Matrix, build_native_frame


def build_labeled_frame(
    values: Matrix, row_labels: Sequence[Hashable], column_names: Sequence[str], backend: Backend, index_name: str
) -> Any:
    """Return `values` as a frame. `row_labels` are the index in pandas, and otherwise the first column."""
    if backend is Backend.PANDAS:
        index = pd.Index(list(row_labels))
        return pd.DataFrame(
            values, index if index.nlevels > 1 else index.rename(index_name), pd.Index(column_names), copy=True
        )
    columns = {index_name: list(map(str, row_labels)), **dict(zip(column_names, values.T.copy(), strict=True))}
    return build_native_frame(columns, backend)
