"""Clean synthetic tables that could cause false positives in detectors, and in-memory schema inference."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from pcaflow.inference.schema_inference import infer_schema
from pcaflow.inference.screening import needs_scan
from pcaflow.numerics.moments import compute_row_block_moments
from pcaflow.questions import Questions, apply_answers
from pcaflow.settings.analysis import validate_settings
from pcaflow.table.shard_reader import open_memory_shard
from pcaflow.table.table import Table
from tests.support import make_example_frame

get_default_settings = cache(validate_settings)


def _make_correlated_values(rng, shape):
    return 0.7 * rng.normal(size=(shape[0], 1)) + 0.7 * rng.normal(size=shape)


def _make_slowly_changing_values(rng, shape):
    return (rng.lognormal(4, 1.2, (shape[0], 1)) * (1 + rng.normal(0, 0.004, shape)).cumprod(axis=1)).round()


def _make_values_with_sum_column(rng, shape):
    values = rng.integers(1, 500, shape).astype(float)
    values[:, -1] = values[:, :-1].sum(axis=1)
    return values


def _make_values_with_valid_minus_99(rng, shape):
    values = rng.integers(-400, 400, shape).astype(float)
    values[:2] = [[-400], [400]]
    values[2:5, 0] = -99
    return values


def _make_values_with_sorted_column(rng, shape):
    values = rng.normal(50, 10, shape).round(1)
    values[:, 0] = np.sort(rng.lognormal(11, 1, shape[0]).round())
    return values


CLEAN_GENERATORS = {
    "gaussian": lambda rng, shape: (_make_correlated_values(rng, shape) * 3 + 20).round(2),
    "signed": lambda rng, shape: _make_correlated_values(rng, shape).round(1),
    "skewed": lambda rng, shape: np.exp(1.5 * _make_correlated_values(rng, shape) + 3).round(2),
    "counts": lambda rng, shape: rng.poisson(np.exp(_make_correlated_values(rng, shape) + rng.uniform(0, 6))),
    "mostly zeros": lambda rng, shape: rng.geometric(0.3, shape) * (rng.random(shape) < 0.15),
    "likert": lambda rng, shape: (3 + _make_correlated_values(rng, shape)).round().clip(1, 5),
    "nine points": lambda rng, shape: (5 + 2 * _make_correlated_values(rng, shape)).round().clip(1, 9),
    "minus one to one": lambda rng, shape: rng.integers(-1, 2, shape),
    "top-coded": lambda rng, shape: (75 + 15 * _make_correlated_values(rng, shape)).round().clip(max=99),
    "slowly changing": _make_slowly_changing_values,
    "derived columns": _make_values_with_sum_column,
    "valid -99": _make_values_with_valid_minus_99,
    "sorted column": _make_values_with_sorted_column,
}


def make_clean_frame(distribution, seed, row_count=None):
    rng = np.random.default_rng(seed)
    shape = (row_count or int(rng.choice([12, 30, 100, 400])), int(rng.choice([3, 5, 12])))
    return pd.DataFrame(CLEAN_GENERATORS[distribution](rng, shape), dtype=float).add_prefix("m")


@dataclass
class InferredTable:
    table: Table
    values: np.ndarray
    dropped_rows: list
    settings: dict  # overrides of the defaults
    questions: list

    def get_role(self, name):
        return next(column.role for column in self.table.columns if column.name == name)


def make_reader(frame):
    return open_memory_shard(
        frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False)
    )


def infer_table(frame, **settings):
    reader = make_reader(frame)
    inference = infer_schema(reader, "t", get_default_settings().replace(**settings))
    table, _ = inference.build_table()
    values = np.vstack([batch.values for _, batch in table.iter_batches(lambda _: reader)])
    return InferredTable(
        table, values, [dropped_row[1:] for dropped_row in inference.iter_dropped_rows()], settings, []
    )


def infer_with_default_answers(frame, **settings):
    """Infer with the default answers, as `pcaflow run` does, and assert that each alternative resolves its question."""
    questions = []
    for _ in range(8):
        try:
            result = infer_table(frame, **settings)
        except Questions as error:
            questions += error.questions
            for question in error.questions:
                for alternative in question.alternatives:
                    validate_settings(
                        **(alternative_settings := apply_answers(settings, [type(question)("", alternative)]))
                    )
                    assert question.text not in get_question_texts(frame, **alternative_settings)
            settings = apply_answers(settings, error.questions)
            validate_settings(**settings)
        else:
            result.questions = questions
            return result
    raise AssertionError(f"Expected no questions after 8 iterations, got: {questions}")


def get_question_texts(frame, **settings):
    try:
        infer_table(frame, **settings)
    except Questions as error:
        return [question.text for question in error.questions]
    return []


SEEDS = range(6)
FRAME = make_example_frame()
VARIABLES = ["depth", "flow", "load", "ph"]


def requires_scan(frame):
    values = frame.to_numpy()
    return needs_scan(
        list(frame),
        values,
        compute_row_block_moments(values.astype(float), with_cross_products=False),
        get_default_settings(),
    )
