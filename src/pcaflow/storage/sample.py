"""Read and write the seeded samples of scaled and of raw rows."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.numerics.arrays import WeightedRows
from pcaflow.pipeline.resampling import RawRows, concatenate_rows
from pcaflow.pipeline.sampling import Sample, ScaledRows
from pcaflow.pipeline.tables import ScaledTable
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.settings.steps import PreprocessorSettings
from pcaflow.storage.files import InputFiles
from pcaflow.storage.rows import open_raw_table
from pcaflow.table.writing import write_parquet

CATEGORY_PREFIX = "category:"  # a categorical column may itself be named "weight"


def load_sample(files: InputFiles) -> Sample:
    """Load the merged sample. If it `duplicates_factor`, its values are not stored, and come from the factor."""
    sample = load_stored_sample(files, "sample")
    if len(sample.values) == len(sample.rows):
        return sample
    return replace(sample, values=files.load_input("factor") * math.sqrt(len(sample.rows) - 1))


def load_stored_sample(files: InputFiles, name: str, batch: str = "") -> Sample:
    """Load the inputs `name` and `name`_rows."""
    with files.get_input_path(f"{name}_rows", batch).open("rb") as file:
        return Sample(files.load_input(name, batch), pq.ParquetFile(file).read())


def write_sample_rows(path: Path, sample: Sample) -> None:
    write_parquet(path, sample.rows.schema, sample.rows.combine_chunks().to_batches())


def open_scaled_rows(files: InputFiles, table: ScaledTable) -> ScaledRows:
    """Return lazy access to the scaled rows of `table`. Its shards are read only if the sample is incomplete."""

    def read_sample() -> WeightedRows:
        sample = load_sample(files)
        return sample.values, sample.weights

    def read_all() -> WeightedRows:
        values, weights = read_sample()
        return (values, weights) if len(values) == table.inlier_count else table.read_scaled_matrix()

    shape = table.inlier_count, len(table.scaling.variables)
    return ScaledRows(shape, read_all, read_sample, partial(files.load_input, "extremes"))


def write_raw_columns(path: Path, rows: RowBatch) -> None:
    """Write the weights of `rows`, which are null if it has none, and its categorical columns."""
    weights = pa.nulls(len(rows.values), pa.float64()) if rows.weights is None else pa.array(rows.weights)
    columns = {"weight": weights} | {CATEGORY_PREFIX + name: column for name, column in rows.categories.items()}
    batch = pa.record_batch(columns)
    write_parquet(path, batch.schema, [batch])


def open_raw_rows(files: InputFiles) -> RawRows:
    """Return lazy access to the raw rows. The rule declares RAW_SAMPLE_INPUTS, and the params `refit` and `layout`."""
    table = open_raw_table(files)
    raw_rows = RawRows.from_stream(
        table.table, table.build_stream(), PreprocessorSettings.from_json(files.params["refit"])
    )
    if not (batches := files.list_partitions("raw_values")):
        return raw_rows
    return replace(raw_rows, read_sample=lambda: concatenate_rows([_load_raw_batch(files, name) for name in batches]))


def _load_raw_batch(files: InputFiles, batch: str) -> RowBatch:
    with files.get_input_path("raw_columns", batch).open("rb") as file:
        columns = pq.ParquetFile(file).read()
    weights, censoring = columns["weight"], files.load_input("raw_censoring", batch)
    return RowBatch(
        files.load_input("raw_values", batch),
        None if weights.null_count == len(weights) else weights.to_numpy(),
        censoring if censoring.size else None,
        {name.removeprefix(CATEGORY_PREFIX): columns[name].combine_chunks() for name in columns.column_names[1:]},
    )
