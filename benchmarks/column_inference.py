"""Measure the error rates of column and orientation inference on generated tables.

Usage: python -m benchmarks.column_inference [TABLES_PER_KIND]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pcaflow.inference.schema_inference import infer_schema
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.in_memory.reading import reshape_shard
from pcaflow.questions import Questions, apply_answers
from pcaflow.settings.analysis import validate_settings
from pcaflow.table.shard_reader import open_memory_shard

Generator = np.random.Generator
Shape = tuple[int, int]
ROW_COUNTS, COLUMN_COUNTS = (12, 24, 48, 120, 480), (4, 6, 12, 30)
MAX_QUESTION_ROUNDS = 5


def make_latent_values(rng: Generator, shape: Shape) -> Array:
    return 0.7 * rng.normal(size=(shape[0], 1)) + 0.7 * rng.normal(size=shape)


def make_measurements(rng: Generator, shape: Shape) -> Array:
    """Return columns on different scales, of which about a third are integers."""
    values = (make_latent_values(rng, shape) + rng.uniform(3, 8, shape[1])) * 10 ** rng.uniform(-0.5, 3, shape[1])
    return np.where(rng.random(shape[1]) < 1 / 3, values.round(), values.round(3))


def make_species_counts(rng: Generator, shape: Shape) -> Array:
    gradient = np.sort(rng.random((shape[0], 1)), axis=0)
    log_means = rng.normal(2, 1.5, shape[1]) - np.square(gradient - rng.random(shape[1])) * rng.uniform(0, 30)
    return rng.poisson(np.exp(log_means + 0.7 * make_latent_values(rng, shape))).astype(np.float64)


def make_likert_items(rng: Generator, shape: Shape) -> Array:
    return (3 + rng.normal(0, 0.4, shape[1]) + 1.2 * make_latent_values(rng, shape)).round().clip(1, 5)


def make_sorted_measurements(rng: Generator, shape: Shape) -> Array:
    values = (make_measurements, make_likert_items, make_species_counts)[rng.integers(3)](rng, shape)
    return values[np.argsort(values[:, rng.choice([0, -1])], kind="stable")]


def make_time_series(rng: Generator, shape: Shape) -> Array:
    season = np.sin(np.arange(shape[0])[:, None] * np.pi / 6 + rng.random(shape[1]))
    walks = rng.normal(0.1, 0.3, shape).cumsum(axis=0)
    return ((20 + season + walks) * 10 ** rng.uniform(0, 3, shape[1])).round(rng.integers(2))


def make_yearly_values(rng: Generator, shape: Shape) -> Array:
    return (rng.lognormal(12, 2, (shape[0], 1)) * rng.normal(1.01, 0.01, shape).cumprod(axis=1)).round()


def make_percentages(rng: Generator, shape: Shape) -> Array:
    return (100 * rng.dirichlet(rng.uniform(1, 8, shape[1]), shape[0])).round(rng.integers(2))


def make_spectra(rng: Generator, shape: Shape) -> Array:
    peaks = np.exp(-np.square(np.linspace(0, 1, 5 * shape[1]) - rng.random((3, 1))) * 20)
    return rng.lognormal(0, 1, (shape[0], 3)) @ peaks + rng.normal(0.1, 0.002, (shape[0], 5 * shape[1]))


def make_copied_rows(rng: Generator, shape: Shape) -> Array:
    values = (make_measurements, make_likert_items)[rng.integers(2)](rng, shape)
    return np.tile(values, (3, 1)) if rng.random() < 0.5 else np.repeat(values, 3, axis=0)


CLEAN_GENERATORS: dict[str, Callable[[Generator, Shape], Array]] = {
    "measurements": make_measurements,
    "ecological counts": make_species_counts,
    "Likert items": make_likert_items,
    "sorted measurements": make_sorted_measurements,
    "time series": make_time_series,
    "regions by year": make_yearly_values,
    "percentages": make_percentages,
    "spectra": make_spectra,
    "copied rows": make_copied_rows,
}


def make_design(rng: Generator, row_count: int) -> list[Any]:
    cells = rng.permutation(row_count) if rng.random() < 0.5 else np.arange(row_count)
    return [cells % 2 + 1, cells // 2 % 3 + 1, cells // 6 % 4 + 1]


def make_grid(rng: Generator, row_count: int) -> list[Any]:
    return [2.5 * index for index in np.divmod(rng.permutation(row_count), 6)]


def make_counter(rng: Generator, row_count: int) -> list[Any]:
    return [np.concatenate([np.arange(size) + 1 for size in rng.integers(3, 9, row_count)])[:row_count]]


def make_sorted_classes(rng: Generator, row_count: int) -> list[Any]:
    return [np.sort(rng.integers(1, rng.integers(3, 6), row_count))]


def make_identifiers(rng: Generator, row_count: int) -> list[Any]:
    return [rng.choice(9000, row_count, replace=False) + 1000]


def make_coordinates(rng: Generator, row_count: int) -> list[Any]:
    extent = 10 ** rng.uniform(2, 5)
    return [rng.uniform(*bounds) + extent * rng.random(row_count) for bounds in ((2e5, 7e5), (2e6, 9e6))]


CODE_GENERATORS: dict[str, Callable[[Generator, int], list[Any]]] = {
    "balanced design": make_design,
    "grid": make_grid,
    "restarting counter": make_counter,
    "sorted classes": make_sorted_classes,
    "unique integers": make_identifiers,
    "projected coordinates": make_coordinates,
}
TRANSPOSED_KIND, LOG_TRANSPOSED_KIND = "samples in columns", "the same, as logarithms"


def infer_variables(frame: pd.DataFrame) -> tuple[list[str], int, int]:
    """Return the variables and row count under the likeliest answers, and the number of questions."""
    answers: dict[str, Any] = {"summary_rows": "keep", "gap_codes": "keep"}  # only columns are measured
    question_count = 0
    for _ in range(MAX_QUESTION_ROUNDS):
        settings = validate_settings(**answers)
        shard = open_memory_shard(pa.Table.from_pandas(frame, preserve_index=False))
        try:
            table, _ = infer_schema(reshape_shard(shard, settings), "table", settings).build_table()
        except Questions as error:
            answers, question_count = apply_answers(answers, error.questions), question_count + len(error.questions)
        else:
            return table.variables, table.retained_row_count, question_count
    raise RuntimeError(f"Expected no question after {MAX_QUESTION_ROUNDS} rounds of answers.")


def has_false_alarm(kind: str, seed: int) -> bool:
    """Return whether a clean table of `kind` raises a question or loses a column."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(CLEAN_GENERATORS[kind](rng, (rng.choice(ROW_COUNTS), rng.choice(COLUMN_COUNTS))))
    frame = frame.add_prefix("v")
    expected_variables = list(frame)
    if seed % 2:
        frame.insert(0, "name", [f"unit {index}" for index in range(len(frame))])
    variables, _, question_count = infer_variables(frame)
    return question_count > 0 or variables != expected_variables


def is_missed(kind: str, seed: int) -> bool:
    """Return whether the likeliest answers give a wrong matrix for a table of `kind`, whose names are uninformative."""
    rng = np.random.default_rng(seed)
    row_count, column_count = int(rng.choice(ROW_COUNTS[1:])), int(rng.choice(COLUMN_COUNTS))
    if kind in (TRANSPOSED_KIND, LOG_TRANSPOSED_KIND):
        row_count *= 10 if kind == LOG_TRANSPOSED_KIND else 1
        log_values = rng.normal(9, rng.uniform(1.5, 3), (row_count, 1)) + rng.normal(0, 0.2, column_count)
        values = np.exp(log_values + rng.normal(0, rng.uniform(0.15, 0.8), log_values.shape))
        values = np.log2(values) if kind == LOG_TRANSPOSED_KIND else values
        frame, names = pd.DataFrame(values).add_prefix("v"), [f"f{index}" for index in range(row_count)]
        if seed % 2:
            frame.insert(0, "note", rng.uniform(20, 90, row_count))
        frame.insert(0, "name", names)
        return infer_variables(frame)[:2] != (names, column_count)
    measurements = pd.DataFrame(make_measurements(rng, (row_count, column_count))).add_prefix("v")
    codes = pd.DataFrame(dict(enumerate(CODE_GENERATORS[kind](rng, row_count)))).add_prefix("c")
    return infer_variables(pd.concat([codes, measurements], axis=1))[0] != list(measurements)


def print_error_rates(table_count: int) -> None:
    for title, has_error, kinds in (
        ("False alarms", has_false_alarm, CLEAN_GENERATORS),
        ("Misses", is_missed, [*CODE_GENERATORS, TRANSPOSED_KIND, LOG_TRANSPOSED_KIND]),
    ):
        print(title)
        for kind in kinds:
            print(f"  {kind:<24}{sum(has_error(kind, seed) for seed in range(table_count))} of {table_count}")


if __name__ == "__main__":
    print_error_rates(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
