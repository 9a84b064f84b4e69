"""The synthetic inputs. Each is written once into benchmarks/data/."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pcaflow.readers.examples import NATA_FULL_SIZE, write_nata_workbook
from tests.workbooks import WRITERS

DATA_DIRECTORY = Path(__file__).resolve().parent / "data"


def get_cached_file(name: str, write_file: Callable[[Path], object]) -> Path:
    path = DATA_DIRECTORY / name
    if not path.exists():
        print(f"(writing {name})", flush=True)
        DATA_DIRECTORY.mkdir(exist_ok=True)
        write_file(temporary_path := path.with_name(f"unfinished-{name}"))
        temporary_path.rename(path)
    return path


def get_nata_workbook() -> Path:
    return get_cached_file("nata_full_synthetic.xlsx", lambda path: write_nata_workbook(path, **NATA_FULL_SIZE))


def generate_matrices(row_count: int, column_count: int, chunk_size: int = 2**20) -> Iterator[np.ndarray]:
    """Yield chunks of a five-factor matrix with noise, whose leading ten eigenvalues are mostly clustered."""
    rng = np.random.default_rng([row_count, column_count])
    factors = rng.normal(size=(5, column_count)) * np.array([1.0, 0.7, 0.5, 0.3, 0.2])[:, None]
    units = 10 ** rng.uniform(-1, 2, column_count)
    for start in range(0, row_count, chunk_size):
        chunk_row_count = min(chunk_size, row_count - start)
        yield (
            rng.normal(size=(chunk_row_count, 5)) @ factors + rng.normal(size=(chunk_row_count, column_count)) + 3
        ) * units


def _generate_tables(
    row_count: int, column_count: int, chunk_size: int = 2**20, decimals: int | None = None
) -> Iterator[pa.Table]:
    for values in generate_matrices(row_count, column_count, chunk_size):
        values = np.asfortranarray(values if decimals is None else values.round(decimals))
        yield pa.table(list(values.T), [f"v{index}" for index in range(column_count)])


def _write_tables(path: Path, tables: Iterator[pa.Table]) -> None:
    suffix, first_table = path.suffix[1:], next(tables)
    if suffix in WRITERS:
        rows = [list(row.values()) for table in (first_table, *tables) for row in table.to_pylist()]
        WRITERS[suffix](path, {"Synthetic": [first_table.column_names, *rows]})
        return
    opener = pq.ParquetWriter if suffix == "parquet" else pyarrow.csv.CSVWriter
    with pa.output_stream(path) as sink, opener(sink, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def get_table(row_count: int, column_count: int, suffix: str, full_precision: bool = False) -> Path:
    """Return the path of a numeric table. Values have six decimals, except in Parquet or with `full_precision`."""
    decimals = None if full_precision or suffix == "parquet" else 6
    name = f"synthetic_{row_count}x{column_count}{'_every_digit' * full_precision}.{suffix}"
    return get_cached_file(
        name, lambda path: _write_tables(path, _generate_tables(row_count, column_count, decimals=decimals))
    )


def get_transposed_table(sample_count: int, gene_count: int) -> Path:
    """The table of `get_table(sample_count, gene_count, "csv")`, with its samples in columns."""

    def write_file(path: Path) -> None:
        values = next(generate_matrices(sample_count, gene_count)).round(6)
        columns = {"gene": [f"v{index}" for index in range(gene_count)]} | {
            f"s{i}": row for i, row in enumerate(values)
        }
        _write_tables(path, iter([pa.table(columns)]))

    return get_cached_file(f"synthetic_{gene_count}_genes_x{sample_count}.csv", write_file)


def get_mixed_table(row_count: int, suffix: str) -> Path:
    """Return the path of a table with 3 label, 8 integer and 8 float columns, and some missing values."""

    def write_file(path: Path) -> None:
        rng, values = np.random.default_rng(0), next(generate_matrices(row_count, 16, row_count)).T
        columns = {
            "site": [f"site {index}" for index in range(row_count)],
            "region": rng.choice(["north", "south", "east", "west"], row_count),
            "date": (np.datetime64("2020-01-01") + rng.integers(2000, size=row_count)).astype(str),
        }
        for index, column in enumerate(values):
            column_values = (100 * column).astype(np.int64) if index < 8 else column.round(3)
            columns[f"v{index}"] = pa.array(column_values, mask=rng.random(row_count) < 0.001)
        _write_tables(path, iter([pa.table(columns)]))

    return get_cached_file(f"synthetic_{row_count}_mixed.{suffix}", write_file)


def get_partitions(partition_count: int, row_count: int, column_count: int) -> str:
    def write_file(directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        for index, table in enumerate(_generate_tables(partition_count * row_count, column_count, row_count)):
            pq.write_table(table, directory / f"part-{index}.parquet")

    return str(get_cached_file(f"synthetic_{partition_count}_parts", write_file) / "*.parquet")
