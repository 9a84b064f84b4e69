"""Write tables so that the same content gives the same bytes, and text stays text in a spreadsheet."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from pcaflow.numerics.arrays import Array

BatchWriter = Callable[[pa.RecordBatch], None]

_FORMULA_PATTERN = re.compile(r"[=@\t\r]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?$)")
_ZIP_TIMESTAMP = (1980, 1, 1, 0, 0, 0)


@contextmanager
def open_parquet_writer(path: Path, schema: pa.Schema) -> Iterator[BatchWriter]:
    """Yield a function that appends a batch to `path`. Floats barely compress, so compression is not worth its time."""
    text_columns = [field.name for field in schema if pa.types.is_string(field.type)]
    options = {
        "compression": "none",
        "use_dictionary": text_columns,
        "write_statistics": False,
        "write_batch_size": 2**16,
    }
    with pa.OSFile(str(path), "wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        yield writer.write_batch


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with open_parquet_writer(path, schema) as write_batch:
        for batch in filter(len, batches):
            write_batch(batch)


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to a `cell` that a spreadsheet would otherwise evaluate as a formula (CSV injection)."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA_PATTERN.match(cell, 1) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `header` and `rows` with formulas escaped, and floats at round-trip precision."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(escape_formula, header))
        writer.writerows([escape_formula(cell) if type(cell) is str else cell for cell in row] for row in rows)


def iter_csv_rows(path: Path) -> Iterator[list[str]]:
    """Yield the rows of a file from `write_csv`, with formulas unescaped."""
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.reader(file):
            yield [_unescape_formula(cell) for cell in row]


def read_csv(path: Path) -> tuple[list[str], list[list[str]]]:
    header, *rows = iter_csv_rows(path)
    return header, rows


def make_component_names(component_count: int, prefix: str = "PC") -> list[str]:
    return [f"{prefix}{number}" for number in range(1, component_count + 1)]


def write_batches_csv(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write `batches` like `write_csv`, but through Arrow, which formats numbers ten times as fast as Python."""
    write_csv(path, schema.names, [])
    with pa.OSFile(str(path), "ab") as file:
        for batch in batches:
            columns = [
                _escape_formula_column(column) if column.type == pa.string() else column for column in batch.columns
            ]
            pyarrow.csv.write_csv(
                pa.record_batch(columns, schema=schema), file, pyarrow.csv.WriteOptions(include_header=False)
            )


def _escape_formula_column(column: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(column, r"^[-+=@\t\r]")).as_py():
        return column
    return pa.array(map(escape_formula, column.to_pylist()), pa.string())


def write_matrix(path: Path, variables: Sequence[str], matrix: Array, prefix: str = "PC") -> None:
    """Write the (variable_count, component_count) `matrix` as CSV, with `variables` as the first column."""
    write_named_matrix(path, variables, matrix, make_component_names(matrix.shape[1], prefix))


def write_named_matrix(path: Path, variables: Sequence[str], matrix: Array, column_names: Sequence[str]) -> None:
    columns = [pa.array(variables, pa.string()), *(pa.array(column, from_pandas=True) for column in matrix.T)]
    batch = pa.record_batch(columns, ["variable", *column_names])
    write_batches_csv(path, batch.schema, [batch])


def read_matrix(path: Path) -> tuple[list[str], Array]:
    """Return the row names and the float matrix of a file from `write_matrix`."""
    column_count = len(next(iter_csv_rows(path)))
    column_types = {str(index): pa.float64() if index else pa.string() for index in range(column_count)}
    table = pyarrow.csv.read_csv(
        pa.OSFile(str(path)),
        pyarrow.csv.ReadOptions(column_names=list(column_types), skip_rows=1, use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=column_types),
    )
    values = np.column_stack([column.to_numpy() for column in table.columns[1:]])
    return [_unescape_formula(name) for name in table.column(0).to_pylist()], values


def save_workbook(workbook: Any, path: Path, transform_member: Callable[[bytes], bytes] = bytes) -> None:
    """Save an openpyxl `workbook` without timestamps. `transform_member` is applied to each ZIP member's bytes."""
    buffer = io.BytesIO()
    workbook.save(buffer)
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = transform_member(source.read(name))
            if name == "docProps/core.xml":
                content = re.sub(rb"<dcterms:(created|modified)\b.*?</dcterms:\1>", b"", content)
            target.writestr(zipfile.ZipInfo(name, _ZIP_TIMESTAMP), content, zipfile.ZIP_DEFLATED, compresslevel=3)
