"""Detect a table in long format, with one row per sample and variable. The `pivot` setting resolves the question."""

import re
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import format_list
from pcaflow.inference.detectors.context import DetectorContext, can_reshape_table
from pcaflow.inference.detectors.label_columns import normalize_column_name
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Question
from pcaflow.table.columns import DTYPE_FLOAT, DTYPE_TEXT, ROLE_ANALYZED, ROLE_LABEL
from pcaflow.table.parsing import ValueType

KEY_SEARCH_ROW_COUNT = 100_000  # rows read to find the keys
MAX_KEY_COUNT = 8
MIN_DENSITY = 0.3  # the fraction of the pivoted table that must be non-missing
MAX_DUPLICATE_FRACTION = 0.05  # of (sample, variable) pairs

_VARIABLE_COLUMN = re.compile(
    r"(analyte|parameter|param|variable|determinand|characteristic|compound|element|indicator|measure|metric|series"
    r"|pollutant|chemical|substance|constituent|gene|feature|item|question|trait|key|attribute)( ?(name|code|id))?"
)
_VALUE_COLUMN = re.compile(
    r"(obs |result |measured? )?(value|result|concentration|conc|measurement|reading)( ?\(.*\))?"
)
_ANNOTATION_COLUMN = re.compile(r"(.* )?(units?|flag|qualifier|method|cas|status|comment|limit)( .*)?")


def detect_long_format(context: DetectorContext) -> list[Question]:
    if context.settings.pivot is not None or not can_reshape_table(context) or context.cleaning.categories:
        return []
    variables = context.get_column_names(ROLE_ANALYZED)
    key_columns = [
        column
        for column in context.columns
        if column.role == ROLE_LABEL and not _ANNOTATION_COLUMN.fullmatch(normalize_column_name(column.name))
    ]
    variable_columns = [
        column.name for column in key_columns if _VARIABLE_COLUMN.fullmatch(normalize_column_name(column.name))
    ]
    # A table with several numeric columns is valid as is, so both column names must indicate long format.
    value_columns = (
        variables
        if len(variables) == 1
        else [name for name in variables[:20] if variable_columns and _is_value_column_name(name)]
    )
    if value_columns:  # a numeric sample ID may have been inferred as a variable
        key_columns += [
            column
            for column in context.columns[:20]
            if column.name in variables[:20] and column.name not in value_columns and column.dtype != DTYPE_FLOAT
        ]
    if (
        not value_columns
        or len(key_columns) < 2
        or context.profile.count_values(ValueType.NUMBER)[context.column_indices[value_columns[0]]] < 4
    ):
        return []
    discrete_names = [column.name for column in key_columns if column.dtype != DTYPE_FLOAT]
    key_names = list(dict.fromkeys([*variable_columns, *discrete_names]))[:MAX_KEY_COUNT]
    shard_metadata = [shard.metadata for shard in context.shards]
    head = context.subset_reader.read_head(shard_metadata, value_columns[:1], key_names, KEY_SEARCH_ROW_COUNT)
    key_table = pa.table(head.labels)
    ranks = np.argsort(np.argsort(head.values[:, 0])).astype(np.float64)
    text_names = [column.name for column in key_columns if column.dtype == DTYPE_TEXT and column.name in key_names]
    candidates = variable_columns or sorted(
        text_names or key_names, key=lambda name: _rank_variable_column(head.labels[name], ranks)
    )
    for name in candidates:
        if sample_keys := _find_sample_keys(key_table, name):
            levels = pc.unique(key_table[name]).to_pylist()
            message = (
                f"The table seems to be in long format: each row has one {value_columns[0]!r},"
                f" for one {' and '.join(map(repr, sample_keys))} and one {name!r}"
                f" ({format_list([repr(level) for level in levels], 4)}). Should each of these become a column?"
            )
            pivot = {"names": name, "values": value_columns[0], "by": sample_keys}
            return [Question(message, {"pivot": pivot}, [{"pivot": False}])]
    return []


def _rank_variable_column(column_values: pa.Array, ranks: Array) -> tuple[bool, int]:
    """Return a sort key that is lowest for the column most likely to contain variable names.

    Variables are few, and usually differ in scale far more than samples do. `ranks` are the ranks of the values.
    """
    level_codes = pc.dictionary_encode(column_values.fill_null("")).indices.to_numpy()
    group_sizes = np.bincount(level_codes)
    explains_variance = np.var((np.bincount(level_codes, ranks) / group_sizes)[level_codes]) > np.var(ranks) / 2
    return not (explains_variance and len(group_sizes) ** 2 <= 4 * len(ranks)), len(group_sizes)


def _is_value_column_name(name: str) -> bool:
    return bool(_VALUE_COLUMN.fullmatch(normalize_column_name(name)))


def _count_distinct_rows(key_table: pa.Table, *column_names: str) -> int:
    return key_table.group_by(list(column_names), use_threads=False).aggregate([]).num_rows


def _find_sample_keys(key_table: pa.Table, variable_column: str) -> list[str]:
    """Return the fewest columns that identify rows together with `variable_column` and give a dense pivot, or []."""
    variable_count, row_count = _count_distinct_rows(key_table, variable_column), len(key_table)
    other_names = [name for name in key_table.column_names if name != variable_column]
    min_pair_count = (1 - MAX_DUPLICATE_FRACTION) * row_count
    for key_count in range(1, 4) if 2 <= variable_count <= row_count / 2 else ():
        candidates = [
            (pair_count, list(sample_keys))
            for sample_keys in combinations(other_names, key_count)
            if (pair_count := _count_distinct_rows(key_table, variable_column, *sample_keys)) >= min_pair_count
            and (sample_count := _count_distinct_rows(key_table, *sample_keys)) <= 0.75 * row_count
            and pair_count >= MIN_DENSITY * variable_count * sample_count
        ]
        if candidates:
            return max(candidates, key=lambda candidate: candidate[0])[1]
    return []
