"""Read, scan and clean a data frame or an array. The scan is skipped if it could not change the table."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from pcaflow.errors import PcaflowError
from pcaflow.inference.screening import needs_scan
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.fitting import compute_moments
from pcaflow.numerics.scaling import MAX_GRAM_SIZE, check_gram_size
from pcaflow.pipeline.cleaning import clean_table, scan_shard
from pcaflow.pipeline.in_memory.decomposition import SOURCE_NAME, RawData
from pcaflow.pipeline.in_memory.reading import WEIGHT_COLUMN, append_weights, convert_to_shard, reshape_shard
from pcaflow.pipeline.tables import RawTable
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.questions import Answer, Question, Questions, apply_answers
from pcaflow.readers.memory import ArrayAdapter, TableAdapter, extract_index_columns
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import InferenceSettings
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.parsing import is_number_type
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import make_numeric_table

MAX_QUESTION_ROUNDS = 12
# The settings that assign a role or a meaning to particular columns or values.
_COLUMN_SETTINGS = (
    "labels",
    "exclude",
    "variables",
    "categories",
    "supplementary",
    "drop_rows",
    "keep_rows",
    "missing_values",
)
_MISSING_VALUE_SETTINGS = {"missing_values", "exclude", "missing", "max_dropped"}


class FrameQuestions(Questions, ValueError):
    """Questions about data in memory. `answers` has the likeliest answers, as arguments of `PCA`."""

    def __init__(self, questions: Sequence[Question], answers: Answer) -> None:
        super().__init__(questions)
        self.answers = answers
        self.args = (self.questions, answers)  # for pickling between processes

    @staticmethod
    def from_settings(questions: Sequence[Question], settings: Settings, answered_settings: Answer) -> FrameQuestions:
        """Take as answers the items of `answered_settings` that differ from `settings`."""
        current_values = settings.to_json()
        answers = {key: value for key, value in answered_settings.items() if value != current_values[key]}
        return FrameQuestions(questions, answers)

    def __str__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.answers.items())
        return f"{super().__str__()}\nTo take the likeliest answers, pass {arguments}"


def clean_data(data: TableAdapter, weights: Array | None, settings: Settings, has_target: bool) -> tuple[RawData, str]:
    """Return the cleaned rows of `data`, and the decimal separator of its text. `weights` has one value per sample.

    Raises FrameQuestions if the schema is ambiguous. With `has_target`, the rows may be a cross-validation fold, so
    every numeric column is analysed, and a question about missing values is only a warning.
    """
    if raw_data := _clean_without_scan(data, weights, settings):
        return raw_data, settings.decimal or "."
    row_weights, reshaped_weights = (None, weights) if settings.needs_reshaping else (weights, None)
    shard = convert_to_shard(data, settings.decimal, row_weights)
    if weights is not None:
        settings = settings.replace(weights=WEIGHT_COLUMN)
    if has_target:
        settings = _include_numeric_columns(shard, settings)
    clean_shard = partial(_clean_shard, shard, set(extract_index_columns(data)), reshaped_weights)
    while True:
        try:
            return clean_shard(settings), shard.read_metadata.decimal_separator
        except Questions as error:
            questions = error.questions
        lenient_settings = _accept_missing_values(settings, questions) if has_target else settings
        if lenient_settings == settings:
            raise _collect_questions(clean_shard, settings, questions)
        for question in questions:
            warnings.warn(f"{question} As there is a target, the data are taken as they stand.", stacklevel=2)
        settings = lenient_settings


def _clean_without_scan(data: TableAdapter, weights: Array | None, settings: Settings) -> RawData | None:
    """Return `data` without a copy if it is a matrix of finite numbers on which no setting or detector acts."""
    is_array = isinstance(data, ArrayAdapter)
    included = settings.include[:-1] if is_array else settings.include  # an array's last entry matches every column
    has_column_settings = any(getattr(settings, key) for key in _COLUMN_SETTINGS) or settings.weights is not None
    if included or has_column_settings or settings.needs_reshaping or settings.sensitivity:
        return None
    gram_size = min(data.row_count, len(data.names))
    if gram_size < 2 or not (weights is None or (np.isfinite(weights) & (weights > 0)).all()):
        return None
    if data.has_named_rows:  # the names may identify an aggregate row, or a transposed table
        return None
    if not settings.top:
        check_gram_size(gram_size)
    if (values := data.matrix) is None:
        return None
    moments = compute_moments(values, weights, with_cross_products=gram_size <= MAX_GRAM_SIZE and not settings.top)
    if not (np.isfinite(moments.minimum).all() and np.isfinite(moments.maximum).all()):
        return None
    if not is_array:
        unweighted_moments = moments if weights is None else compute_moments(values, with_cross_products=False)
        if needs_scan(data.names, values, unweighted_moments, settings):
            return None
    cleaning = CleaningOptions(missing=settings.missing, flags=settings.flags, nondetects=bool(settings.nondetects))
    table = replace(make_numeric_table(data.names, data.row_count), cleaning=cleaning)
    return RawData(table, RowBatch(values, weights, file=SOURCE_NAME), moments)


def _clean_shard(
    source: ShardReader, index_names: set[str], reshaped_weights: Array | None, settings: Settings
) -> RawData:
    shard = reshape_shard(source, settings)
    if reshaped_weights is not None:
        shard = append_weights(shard, reshaped_weights)
    inference_settings = InferenceSettings.from_settings(settings)
    scan = ScannedShard("", SOURCE_NAME, scan_shard(shard, inference_settings))
    table, moments, _ = clean_table([scan], inference_settings, lambda _: shard)
    if not shard.read_metadata.reshape_metadata:
        table = replace(table, columns=[column for column in table.columns if column.name not in index_names])
    rows = RawTable(table, lambda _: shard)
    return RawData(table, rows.build_stream(), moments, rows)


def _include_numeric_columns(shard: ShardReader, settings: Settings) -> Settings:
    """Return `settings` with each numeric or boolean column of `shard` under `include`, unless it has a role."""
    if settings.variables:
        return settings
    cleaning = CleaningOptions.from_settings(InferenceSettings.from_settings(settings), shard.name_index)
    assigned_names = {cleaning.weights, *shard.read_metadata.label_reasons}.union(
        cleaning.labels, cleaning.exclude, cleaning.include, cleaning.categories, cleaning.supplementary
    )
    dtypes = {name: shard.get_dtype(name) for name in shard.names if name not in assigned_names}
    names = [name for name, dtype in dtypes.items() if is_number_type(dtype) or dtype == pa.bool_()]
    return settings.replace(include=[*settings.include, *names])


def _accept_missing_values(settings: Settings, questions: list[Question]) -> Settings:
    """Return settings that answer `questions` and change no value, if all are about missing values."""
    if not all(question.answer.keys() <= _MISSING_VALUE_SETTINGS for question in questions):
        return settings
    sparse_columns = [name for question in questions for name in question.answer.get("exclude", [])]
    include = [*settings.include, *(name for name in sparse_columns if name not in settings.include)]
    return settings.replace(gap_codes="keep", max_dropped=1.0, include=include)


def _collect_questions(
    clean_shard: Callable[[Settings], RawData], settings: Settings, first_questions: list[Question]
) -> FrameQuestions:
    """Repeat `clean_shard` with the likeliest answers until it raises no further question."""
    questions, answered_settings = list(first_questions), apply_answers(settings.to_json(), first_questions)
    for _ in range(MAX_QUESTION_ROUNDS):
        try:
            clean_shard(Settings.from_json(answered_settings))
            break
        except Questions as error:
            questions += error.questions
            answered_settings = apply_answers(answered_settings, error.questions)
        except PcaflowError:  # the cause may be an answer that the user would not give
            break
    return FrameQuestions.from_settings(questions, settings, answered_settings)
