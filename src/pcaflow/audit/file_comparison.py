"""Compare a stored file with its recomputation: names, labels and counts exactly, other numbers to a tolerance."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pcaflow.numerics.arrays import Array
from pcaflow.storage.compact_arrays import decode_arrays
from pcaflow.table.writing import iter_csv_rows

TOLERANCE = 1e-6  # relative to the largest magnitude in a column
# A column below this magnitude may consist of rounding error, so a relative tolerance does not apply.
NEGLIGIBLE_MAGNITUDE = 1e-11
NUMBER_PATTERN = re.compile(r"(?<![\w.])[-−+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-−+]?\d+)?")  # as formatted in a sentence

type Column = pa.ChunkedArray | list[Any] | Array
ColumnReaders = dict[str, Callable[[], Column]]  # read one at a time, as a table may be larger than memory


class DifferenceType(Enum):
    CONFLICT = auto()  # the values contradict each other
    INCONCLUSIVE = auto()  # neither agreement nor conflict
    ADDED = auto()  # only the recomputation has it


@dataclass(frozen=True)
class Difference:
    difference_type: DifferenceType
    field: str  # a column, a path of JSON keys such as limits.q, or "" for the whole file
    description: str


def compare_files(stored_path: Path, recomputed_path: Path) -> Iterator[Difference]:
    """Yield the differences between `stored_path` and `recomputed_path`, whose bytes are known to differ."""
    if recomputed_path.suffix == ".html":
        yield Difference(
            DifferenceType.INCONCLUSIVE, "", "is not reproduced byte for byte, so its content is unchecked"
        )
    elif recomputed_path.suffix == ".xlsx":
        yield from _compare_workbooks(stored_path, recomputed_path)
    elif read_columns := _READERS.get(recomputed_path.suffix):
        yield from compare_columns(read_columns(stored_path), read_columns(recomputed_path))
    else:
        yield Difference(DifferenceType.INCONCLUSIVE, "", "is rendered differently on this machine")


def compare_columns(stored: ColumnReaders, recomputed: ColumnReaders) -> Iterator[Difference]:
    for name, column in stored.items():
        if name not in recomputed:
            yield Difference(DifferenceType.CONFLICT, name, "is not recomputed")
        elif mismatch := _compare_column(column(), recomputed[name]()):
            yield Difference(mismatch[0], name, mismatch[1])
    yield from (Difference(DifferenceType.ADDED, name, "is missing") for name in recomputed if name not in stored)


def _compare_column(stored: Column, recomputed: Column) -> tuple[DifferenceType, str] | None:
    if len(stored) != len(recomputed):
        return DifferenceType.CONFLICT, f"has {len(stored):,} values, expected {len(recomputed):,}"
    if isinstance(stored, pa.ChunkedArray) and isinstance(recomputed, pa.ChunkedArray):
        if stored.equals(recomputed):
            return None
        if pa.types.is_floating(stored.type) and pa.types.is_floating(recomputed.type):
            return _compare_numbers(stored.to_numpy(), recomputed.to_numpy())
        stored, recomputed = stored.to_pylist(), recomputed.to_pylist()
    if isinstance(stored, np.ndarray) and isinstance(recomputed, np.ndarray):
        return _compare_numbers(stored, recomputed)
    return _compare_values(list(stored), list(recomputed))


def _compare_values(stored: Sequence[Any], recomputed: Sequence[Any]) -> tuple[DifferenceType, str] | None:
    number_pairs, is_reworded = [], False
    for stored_value, recomputed_value in zip(stored, recomputed, strict=True):
        if {type(stored_value), type(recomputed_value)} in ({float}, {float, int}):
            number_pairs.append((stored_value, recomputed_value))
        elif _is_reworded(stored_value, recomputed_value):
            is_reworded = True
        elif stored_value != recomputed_value:
            return (
                DifferenceType.CONFLICT,
                f"contains {_format_value(stored_value)}, expected {_format_value(recomputed_value)}",
            )
    mismatch = _compare_numbers(*np.array(number_pairs, dtype=np.float64).reshape(-1, 2).T)
    return mismatch or ((DifferenceType.INCONCLUSIVE, "is worded differently now") if is_reworded else None)


def _is_reworded(first: object, second: object) -> bool:
    """Return whether both values are sentences that differ in more than their numbers."""
    templates = [
        NUMBER_PATTERN.sub("#", value)
        for value in (first, second)
        if isinstance(value, str) and value.endswith(".") and value.count(" ") > 2
    ]
    return len(set(templates)) == 2


def _compare_numbers(stored: Array, recomputed: Array) -> tuple[DifferenceType, str] | None:
    magnitude = np.abs(recomputed[np.isfinite(recomputed)]).max(initial=0)
    mismatch_mask = ~np.isclose(stored, recomputed, rtol=0, atol=TOLERANCE * magnitude, equal_nan=True)
    if not mismatch_mask.any():
        return None
    if magnitude < NEGLIGIBLE_MAGNITUDE and (np.abs(stored[mismatch_mask]) < NEGLIGIBLE_MAGNITUDE).all():
        return DifferenceType.INCONCLUSIVE, "is as small as rounding error, and differs"
    return (
        DifferenceType.CONFLICT,
        f"contains {stored[mismatch_mask][0]:.9g}, expected {recomputed[mismatch_mask][0]:.9g}",
    )


def _format_value(value: Any) -> str:
    return repr(value)[:200]


def flatten_json(content: Any) -> ColumnReaders:
    """Group the values in `content` by key path. Lists are flattened, and their lengths are recorded as values."""
    columns: dict[str, list[Any]] = defaultdict(list)

    def collect_values(value: Any, path: str) -> None:
        if isinstance(value, dict):
            # A check's value is rounding error, so compare only whether it is within its bound.
            is_check = {"value", "bound"} <= value.keys()
            for key, item in (value | {"value": value["value"] <= value["bound"]} if is_check else value).items():
                collect_values(item, f"{path}.{key}" if path else key)
        elif isinstance(value, np.ndarray):
            collect_values(value.tolist(), path)
        elif isinstance(value, list):
            columns[path].append(f"a list of {len(value)}")
            for item in value:
                collect_values(item, path)
        else:
            columns[path].append(value)

    collect_values(content, "")
    return {path: partial(list, values) for path, values in columns.items()}


def _read_json_columns(path: Path) -> ColumnReaders:
    """Read a JSON file without `format_version`, so that earlier formats are compared by content."""
    columns = flatten_json(decode_arrays(json.loads(path.read_bytes()), path))
    columns.pop("format_version", None)
    return columns


def _read_array_columns(path: Path) -> ColumnReaders:
    values = np.load(path, allow_pickle=False)
    return {"its shape": lambda: [str(values.shape)], "": values.ravel}


def _read_parquet_columns(path: Path) -> ColumnReaders:
    """Read a Parquet file or a directory of partitions, as releases may store the same table either way."""
    files = [
        pq.ParquetFile(pa.OSFile(str(partition))) for partition in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]

    def read_column(index: int) -> pa.ChunkedArray:
        chunks = [chunk for file in files for chunk in file.reader.read_column(index).chunks]
        return pa.chunked_array(chunks, files[0].schema_arrow.field(index).type)

    return _create_column_readers(files[0].schema_arrow.names, read_column)


def _read_csv_columns(path: Path) -> ColumnReaders:
    header = next(iter_csv_rows(path))
    types = {str(index): pa.string() for index in range(len(header))}
    table = pyarrow.csv.read_csv(
        pa.OSFile(str(path)),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types),
    )
    return _create_column_readers(header, lambda index: list(map(_parse_value, table.column(index)[1:].to_pylist())))


def _parse_value(value: str) -> str | int | float:
    """Convert `value` only if it has pcaflow's number format, so that the label 007 stays a string."""
    if re.fullmatch(r"-?(0|[1-9]\d*)", value):
        return int(value)
    return float(value) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", value) else value


def _compare_workbooks(stored_path: Path, recomputed_path: Path) -> Iterator[Difference]:
    """Compare two workbooks. Truncated sheets are compared on common rows, as the limit depends on column count."""
    stored_sheets, recomputed_sheets = _read_sheets(stored_path), _read_sheets(recomputed_path)
    for title in stored_sheets.keys() & recomputed_sheets.keys():
        if any(str(sheets[title][-1][0]).startswith("Only the first") for sheets in (stored_sheets, recomputed_sheets)):
            row_count = min(len(stored_sheets[title]), len(recomputed_sheets[title])) - 1
            stored_sheets[title], recomputed_sheets[title] = (
                stored_sheets[title][:row_count],
                recomputed_sheets[title][:row_count],
            )
    return compare_columns(_get_sheet_columns(stored_sheets), _get_sheet_columns(recomputed_sheets))


def _read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        return {
            sheet.title: [[None if cell == "" else cell for cell in row] for row in sheet.values]
            for sheet in load_workbook(file)
        }


def _get_sheet_columns(sheets: dict[str, list[list[Any]]]) -> ColumnReaders:
    columns = [(title, column) for title, rows in sheets.items() for column in zip(*rows, strict=True)]
    return _create_column_readers(
        [f"{title}: {column[0]}" for title, column in columns], lambda index: list(columns[index][1][1:])
    )


def _create_column_readers(names: list[str], read_column: Callable[[int], Column]) -> ColumnReaders:
    """Map each of `names` to a lazy reader. Duplicate names get a suffix, so that no column is shadowed."""
    columns: ColumnReaders = {}
    for index, name in enumerate(names):
        columns[f"{name} (column {index + 1})" if name in columns else name] = partial(read_column, index)
    return columns


_READERS: dict[str, Callable[[Path], ColumnReaders]] = {
    ".json": _read_json_columns,
    ".npy": _read_array_columns,
    ".parquet": _read_parquet_columns,
    ".csv": _read_csv_columns,
}
