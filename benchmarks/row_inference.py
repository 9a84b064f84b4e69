"""Measure the error rates of the detectors of aggregate rows on generated tables.

Usage: python -m benchmarks.row_inference [TABLES_PER_KIND]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.column_inference import (
    CLEAN_GENERATORS,
    COLUMN_COUNTS,
    MAX_QUESTION_ROUNDS,
    ROW_COUNTS,
    Generator,
    Shape,
    make_latent_values,
)
from pcaflow.inference.schema_inference import infer_schema
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Questions, apply_answers
from pcaflow.settings.analysis import validate_settings
from pcaflow.table.shard_reader import open_memory_shard


def make_mixtures(rng: Generator, shape: Shape) -> Array:
    """Return spectra of three components at a few amounts each, so that many are sums of others."""
    peaks = np.exp(-np.square(np.linspace(0, 1, 5 * shape[1]) - rng.random((3, 1))) * 20)
    noise = rng.normal(0, 10 ** rng.uniform(-5, -2), (shape[0], 5 * shape[1]))
    return (rng.integers(4, size=(shape[0], 3)) @ peaks + noise).round(rng.integers(3, 6))


def make_amounts(rng: Generator, shape: Shape) -> Array:
    return np.exp(make_latent_values(rng, shape) + rng.uniform(5, 12, shape[1])).round()


def sum_groups(values: Array, groups: Any) -> Array:
    return pd.DataFrame(values).groupby(groups).sum().to_numpy()


def make_subtotals(rng: Generator, values: Array) -> Array:
    return sum_groups(values, np.arange(len(values)) * 3 // len(values))


def make_total_among_rates(rng: Generator, values: Array) -> Array:
    values[:, 3:] = rng.normal(20, 4, values[:, 3:].shape).round(1)
    return np.r_[values[:, :3].sum(axis=0), values[:, 3:].mean(axis=0).round(1)][None]


def make_overlapping_sums(rng: Generator, values: Array) -> Array:
    return np.vstack([sum_groups(values, rng.permutation(len(values)) % count) for count in (1, 3, 4)])


def make_partial_total(rng: Generator, values: Array) -> Array:
    unlisted_rows = values[rng.integers(len(values), size=len(values) // 8)]
    return (values.sum(axis=0) + (unlisted_rows * rng.lognormal(0, 0.3, unlisted_rows.shape)).sum(axis=0)).round()[None]


# Each returns the rows to append to `values`, which it may modify.
AGGREGATE_GENERATORS: dict[str, Callable[[Generator, Array], Array]] = {
    "total": lambda _, values: values.sum(axis=0, keepdims=True),
    "subtotals": make_subtotals,
    "mean and SD": lambda _, values: np.array([values.mean(axis=0), values.std(axis=0, ddof=1)]).round(1),
    "total among rates": make_total_among_rates,
    "overlapping sums": make_overlapping_sums,
    "total of more rows": make_partial_total,
}


def infer_dropped_rows(values: Array) -> tuple[list[int], int]:
    """Return the row indices that the likeliest answers drop, and the number of questions. Labels are uninformative."""
    frame = pd.DataFrame(values).add_prefix("v")
    # Only the row detectors are measured.
    answers: dict[str, Any] = {"include": list(frame), "samples": "rows", "gap_codes": "keep"}
    frame.insert(0, "name", [f"unit {index}" for index in range(len(frame))])
    shard, question_count = open_memory_shard(pa.Table.from_pandas(frame, preserve_index=False)), 0
    for _ in range(MAX_QUESTION_ROUNDS):
        inference = infer_schema(shard, "table", validate_settings(**answers))
        try:
            inference.build_table()
        except Questions as error:
            answers, question_count = apply_answers(answers, error.questions), question_count + len(error.questions)
        else:
            return [row_number - 1 for _, row_number, *_ in inference.iter_dropped_rows()], question_count
    raise RuntimeError(f"Expected no question after {MAX_QUESTION_ROUNDS} rounds of answers.")


def has_false_alarm(generate_values: Callable[[Generator, Shape], Array], seed: int) -> bool:
    """Return whether a clean table raises a question or loses a row."""
    rng = np.random.default_rng(seed)
    return any(infer_dropped_rows(generate_values(rng, (rng.choice(ROW_COUNTS), rng.choice(COLUMN_COUNTS)))))


def is_missed(generate_aggregates: Callable[[Generator, Array], Array], seed: int) -> bool:
    """Return whether the likeliest answers drop other rows than exactly the aggregates."""
    rng = np.random.default_rng(seed)
    values = make_amounts(rng, (rng.choice(ROW_COUNTS), rng.choice(COLUMN_COUNTS)))
    aggregates = generate_aggregates(rng, values)
    table = np.vstack([values, aggregates])
    return infer_dropped_rows(table)[0] != list(range(len(values), len(table)))


def print_error_rates(table_count: int) -> None:
    print("False alarms")
    for kind, generate_values in (CLEAN_GENERATORS | {"mixture spectra": make_mixtures}).items():
        print(f"  {kind:<24}{sum(has_false_alarm(generate_values, s) for s in range(table_count))} of {table_count}")
    print("Misses")
    for kind, generate_aggregates in AGGREGATE_GENERATORS.items():
        print(f"  {kind:<24}{sum(is_missed(generate_aggregates, s) for s in range(table_count))} of {table_count}")


if __name__ == "__main__":
    print_error_rates(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
