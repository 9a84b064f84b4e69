"""A common interface to in-memory arrays and data frames of the supported libraries."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import check_array

from pcaflow.errors import PcaflowError, format_list
from pcaflow.numerics.threads import make_slices, map_in_threads
from pcaflow.preprocessing.levels import normalize_level
from pcaflow.table.column_names import make_column_names, normalize_name
from pcaflow.table.shard_reader import ShardReader

Matrix = NDArray[Any]  # real numbers, in the input's dtype and memory layout
Backend = nw.Implementation


class TableAdapter(ABC):
    """Read-only access to the user's table. The input is never modified, but `to_matrix` may return a view of it."""

    backend = Backend.PANDAS  # the data frame library of the result tables

    def __init__(self, headers: Sequence[Hashable], row_count: int) -> None:
        self.headers, self.row_count = headers, row_count

    @cached_property
    def source_names(self) -> list[str]:
        source_names = list(map(str, self.headers))
        if len(set(source_names)) < len(source_names):
            duplicates = [repr(name) for name, count in Counter(source_names).items() if count > 1]
            raise PcaflowError(f"More than one column is named {format_list(duplicates)}.")
        return source_names

    @cached_property
    def names(self) -> list[str]:
        """The normalized column names, as stored in a model."""
        return make_column_names(self.source_names)

    @cached_property
    def matrix(self) -> Matrix | None:
        """All columns as a matrix. Cached, so that a frame is copied at most once for both the fit and the scores."""
        return self.to_matrix()

    @abstractmethod
    def to_matrix(self, indices: Sequence[int] | None = None) -> Matrix | None:
        """Return the columns at `indices` (default: all) with NaN for missing values, or None if any is not numeric."""

    @abstractmethod
    def get_column(self, index: int) -> pa.Array: ...

    def to_arrow(self) -> pa.Table:
        return pa.table([self.get_column(index) for index in range(len(self.headers))], self.source_names)

    def to_arrow_with_columns(self, extra_columns: Mapping[str, pa.Array]) -> pa.Table:
        table = self.to_arrow()
        for name, column_values in extra_columns.items():
            table = table.append_column(name, column_values)
        return table

    @property
    def row_names(self) -> pd.Index | None:
        return None

    @property
    def has_named_rows(self) -> bool:
        return self.row_names is not None and self.row_names.dtype.kind == "O"

    def align_series(self, series: pd.Series[Any], argument: str) -> pd.Series[Any]:
        """Match `series` to the rows by its index, or by position if the rows have no index."""
        return series

    @abstractmethod
    def rename_columns(self, names: list[str]) -> TableAdapter: ...

    def wrap_matrix(self, values: Matrix, headers: Sequence[Hashable]) -> Any:
        """Return `values`, of shape (row_count, len(headers)), in the input's container type."""
        return self.wrap_columns(dict(zip(map(str, headers), values.T, strict=True)))

    def wrap_columns(self, columns: Mapping[str, Any]) -> Any:
        """Return `columns` as a data frame of `backend`, with the input's row names."""
        if self.backend is Backend.PANDAS:
            return pd.DataFrame(columns, self.row_names)
        return build_native_frame(columns, self.backend)


class ArrayAdapter(TableAdapter):
    def __init__(self, values: Matrix, headers: Sequence[Hashable] | None = None) -> None:
        super().__init__(headers or [f"x{number}" for number in range(1, values.shape[1] + 1)], len(values))
        self.values = values

    @cached_property
    def names(self) -> list[str]:
        return self.source_names

    def to_matrix(self, indices: Sequence[int] | None = None) -> Matrix:
        return self.values if indices is None else self.values[:, indices]

    def rename_columns(self, names: list[str]) -> TableAdapter:
        return ArrayAdapter(self.values, names)

    def get_column(self, index: int) -> pa.Array:
        return pa.array(self.values[:, index].astype(np.float64))

    def wrap_matrix(self, values: Matrix, headers: Sequence[Hashable]) -> Matrix:
        return values


class PandasAdapter(TableAdapter):
    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(frame.columns.tolist(), len(frame))
        self.frame = frame

    def to_matrix(self, indices: Sequence[int] | None = None) -> Matrix | None:
        frame = self.frame if indices is None else self.frame.take(indices, axis=1)
        dtypes = set(frame.dtypes.tolist())
        if not all(dtype.kind in ("f", "i", "u") for dtype in dtypes):
            return None
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return _ensure_numeric_dtype(frame.to_numpy())
        return frame.to_numpy(np.float64, na_value=np.nan)

    def get_column(self, index: int) -> pa.Array:
        return convert_to_arrow_column(self.frame.iloc[:, index])

    def to_arrow(self) -> pa.Table:
        # float64 columns are converted together: one Series per column of a wide frame takes longer than the fit.
        float_mask = (self.frame.dtypes == np.float64).to_numpy()
        float_columns = iter(np.ascontiguousarray(self.frame.iloc[:, float_mask].to_numpy(np.float64).T))
        columns = [
            pa.array(next(float_columns)) if is_float else self.get_column(index)
            for index, is_float in enumerate(float_mask)
        ]
        return pa.table(columns, self.source_names)

    @property
    def row_names(self) -> pd.Index | None:
        return None if self.frame.index.equals(pd.RangeIndex(self.row_count)) else self.frame.index

    def align_series(self, series: pd.Series[Any], argument: str) -> pd.Series[Any]:
        return _align_series(series, self.frame.index, argument)

    def rename_columns(self, names: list[str]) -> TableAdapter:
        return PandasAdapter(self.frame.set_axis(names, axis=1))

    def wrap_matrix(self, values: Matrix, headers: Sequence[Hashable]) -> pd.DataFrame:
        return pd.DataFrame(values, self.frame.index, pd.Index(list(headers)), copy=False)


class ArrowAdapter(TableAdapter):
    backend = Backend.PYARROW

    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.column_names, len(table))
        self.table = table

    def to_matrix(self, indices: Sequence[int] | None = None) -> Matrix | None:
        table = self.table if indices is None else self.table.select(indices)
        if not all(pa.types.is_floating(dtype) or pa.types.is_integer(dtype) for dtype in set(table.schema.types)):
            return None
        values, columns = np.empty(table.shape, order="F"), table.columns

        def copy_columns(block: slice) -> None:
            for destination, column in zip(values.T[block], columns[block], strict=True):
                destination[:] = column.to_numpy()

        list(map_in_threads(copy_columns, make_slices(len(columns), 1 + 2**20 // max(len(table), 1))))
        return values

    def get_column(self, index: int) -> pa.Array:
        return self.table.column(index).combine_chunks()

    def to_arrow(self) -> pa.Table:
        return self.table

    def rename_columns(self, names: list[str]) -> TableAdapter:
        return ArrowAdapter(self.table.rename_columns(names))

    @property
    def has_named_rows(self) -> bool:
        """Whether a pandas index was stored as a column."""
        return any(
            isinstance(level, str) for level in (self.table.schema.pandas_metadata or {}).get("index_columns", [])
        )


class NarwhalsAdapter(TableAdapter):
    """Polars, and any other data frame that Narwhals supports."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        super().__init__(frame.columns, len(frame))
        self.frame, self.backend = frame, frame.implementation

    def to_matrix(self, indices: Sequence[int] | None = None) -> Matrix | None:
        frame = self.frame if indices is None else self.frame[:, list(indices)]
        is_numeric = all(dtype.is_float() or dtype.is_integer() for dtype in set(frame.schema.dtypes()))
        return _ensure_numeric_dtype(frame.to_numpy()) if is_numeric else None

    def get_column(self, index: int) -> pa.Array:
        return self._convert_to_arrow(self.frame[:, [index]]).column(0).combine_chunks()

    def to_arrow(self) -> pa.Table:
        return self._convert_to_arrow(self.frame)

    def rename_columns(self, names: list[str]) -> TableAdapter:
        return NarwhalsAdapter(self.frame.rename(dict(zip(self.frame.columns, names, strict=True))))

    @staticmethod
    def _convert_to_arrow(frame: nw.DataFrame[Any]) -> pa.Table:
        """Convert `frame`. Arrow has no 128-bit integers, so they become text, which is parsed as in a file."""
        int128_columns = [name for name, dtype in frame.schema.items() if dtype in (nw.Int128, nw.UInt128)]
        return frame.with_columns(frame[name].cast(nw.String) for name in int128_columns).to_arrow()


class ReshapedAdapter(TableAdapter):
    """A transposed or pivoted frame. Its rows differ from the input's, so results are labeled by the `keys` columns."""

    def __init__(self, shard_reader: ShardReader, keys: Sequence[str], backend: Backend) -> None:
        super().__init__(shard_reader.names, shard_reader.read_metadata.row_count)
        self.part, self.backend = shard_reader, backend
        self.keys = {key: self.get_column(shard_reader.names.index(key)).to_pylist() for key in keys}

    def to_matrix(self, indices: Sequence[int] | None = None) -> None:
        return None

    def get_column(self, index: int) -> pa.Array:
        name = self.part.names[index]
        return pa.concat_arrays([batch.columns[name] for batch in self.part.iter_batches([name])])

    @property
    def row_names(self) -> pd.Index:
        return pd.DataFrame(self.keys).set_index(list(self.keys)).index

    def wrap_columns(self, columns: Mapping[str, Any]) -> Any:
        return super().wrap_columns(columns if self.backend is Backend.PANDAS else {**self.keys, **columns})

    def align_series(self, series: pd.Series[Any], argument: str) -> pd.Series[Any]:
        """Reshaping converts keys to text, so both indexes are compared as text."""
        keys, row_keys = (_format_index(index, len(self.keys)) for index in (series.index, self.row_names))
        return _align_series(series.set_axis(keys), row_keys, argument)

    def rename_columns(self, names: list[str]) -> TableAdapter:
        return ArrowAdapter(self.to_arrow()).rename_columns(names)


def _format_index(index: pd.Index, key_count: int) -> pd.Index:
    entries = (entry if key_count > 1 and isinstance(entry, tuple) else (entry,) for entry in index)
    return pd.Index([repr([normalize_level(normalize_name(str(key))) for key in entry]) for entry in entries])


def _align_series(series: pd.Series[Any], index: pd.Index, argument: str) -> pd.Series[Any]:
    if series.index.equals(index):
        return series
    if not (series.index.is_unique and index.isin(series.index).all()):
        raise PcaflowError(
            f"The index of {argument} is not the data's: it must contain each row's index value or sample name once. "
            "Pass an array to match them by position."
        )
    return series.reindex(index)


def adapt_table(data: Any, min_size: int = 0) -> TableAdapter:
    """Return the adapter for `data`. An array must have at least `min_size` rows and `min_size` columns."""
    if isinstance(data, pd.DataFrame):
        return PandasAdapter(data)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowAdapter(pa.table(data))
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return NarwhalsAdapter(frame.collect() if isinstance(frame, nw.LazyFrame) else frame)
    return ArrayAdapter(_validate_array(data, min_size))


def _validate_array(data: Any, min_size: int) -> Matrix:
    try:
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(np.result_type(data, np.float64)), np.nan)
        if isinstance(data, np.matrix):
            data = np.asarray(data)
        values = check_array(data, ensure_all_finite=False, ensure_min_samples=min_size, ensure_min_features=min_size)
        return _ensure_numeric_dtype(np.asarray(values))
    except (TypeError, ValueError) as error:
        expected_shape = "at least two rows and columns" if min_size else "rows and columns"
        raise PcaflowError(
            f"Expected a data frame, or an array of real numbers with {expected_shape}. {error}"
        ) from None


def _ensure_numeric_dtype(values: Matrix) -> Matrix:
    """Convert to float64, except for integers and float32, which are upcast block by block when used."""
    if values.dtype.kind in "mM":
        raise TypeError("Got datetime or timedelta values.")
    return values if values.dtype.kind in "iu" or values.dtype == np.float32 else np.asarray(values, np.float64)


def convert_to_arrow_column(values: pd.Series[Any] | pd.Index) -> pa.Array:
    # Arrow stores intervals and periods as extension types, which have no text form.
    value_dtype = values.dtype.categories.dtype if isinstance(values.dtype, pd.CategoricalDtype) else values.dtype
    if isinstance(value_dtype, pd.IntervalDtype | pd.PeriodDtype):
        values = pd.Series(pd.Categorical(values).rename_categories(str))
    try:
        column = pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # numbers mixed with text, or a dtype that Arrow lacks
        column = pa.array(values.astype("string"), from_pandas=True)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def extract_index_columns(data: TableAdapter) -> dict[str, pa.Array]:
    """Return the levels of a non-default pandas index, under names that differ from all column names."""
    index = data.row_names
    if index is None:
        return {}
    columns: dict[str, pa.Array] = {}
    for level, level_name in enumerate(index.names):
        name = "index" if level_name is None else make_column_names([str(level_name)])[0]
        while name in columns or name in data.names:
            name += "_"
        columns[name] = convert_to_arrow_column(index.get_level_values(level))
    return columns


def build_native_frame(columns: Mapping[str, Any], backend: Backend) -> Any:
    return nw.from_dict(columns, backend=backend.to_native_namespace()).to_native()
