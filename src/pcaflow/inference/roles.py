"""Infer each column's role (variable, label, weight and so on) and dtype, with the reason."""

from collections.abc import Mapping

import numpy as np

from pcaflow.inference.detectors.label_columns import detect_label_columns
from pcaflow.inference.profile import ColumnProfile
from pcaflow.numerics.arrays import Mask
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.columns import (
    DTYPE_FLOAT,
    DTYPE_INTEGER,
    DTYPE_TEXT,
    MIN_LONG_CODE,
    REASON_CODES,
    REASON_CONFIGURED,
    REASON_DATES,
    REASON_EMPTY,
    ROLE_ANALYZED,
    ROLE_ANALYZED_CATEGORY,
    ROLE_EXCLUDED,
    ROLE_LABEL,
    ROLE_SUPPLEMENTARY,
    ROLE_SUPPLEMENTARY_CATEGORY,
    ROLE_WEIGHT,
    Column,
)
from pcaflow.table.parsing import DATE_PATTERN, TRACE_PATTERN, ValueType
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.temporal import REASON_DURATIONS, REASON_TIMES

# A column with fractional values is numeric down to this ratio of numbers to text, as when most values are "ND".
MIN_NUMERIC_FRACTION = 0.05


def detect_numeric_columns(profile: ColumnProfile) -> Mask:
    """Return a mask of the columns that contain mostly numbers.

    Invalid numbers count as numbers, so that they raise an error instead of silently excluding their column.
    """
    plain_counts, flagged_counts, text_counts = (
        profile.count_values(value_type) for value_type in (ValueType.NUMBER, ValueType.FLAGGED, ValueType.TEXT)
    )
    # Among text, 12b is a name. A column of only such values is numeric if another column has flags too.
    has_flags = bool(((flagged_counts > 0) & (plain_counts > 0) & (text_counts == 0)).any())
    flags_are_numeric = profile.has_fraction | ((text_counts == 0) & ((plain_counts > 0) | has_flags))
    number_counts = (
        plain_counts
        + profile.count_values(
            ValueType.CODE, ValueType.INVALID_NUMBER, ValueType.LEFT_CENSORED, ValueType.RIGHT_CENSORED
        )
        + np.where(flags_are_numeric, flagged_counts, 0)
    )
    # A trace is no evidence of a numeric column, because T is also a common label.
    for index in np.flatnonzero(left_censored_counts := profile.count_values(ValueType.LEFT_CENSORED)):
        example = profile.find_example(profile.column_names[index], ValueType.LEFT_CENSORED)
        if example and TRACE_PATTERN.match(example.text):
            number_counts[index] -= left_censored_counts[index]
    text_counts = np.maximum(text_counts + np.where(flags_are_numeric, 0, flagged_counts), 1)
    has_enough_numbers = number_counts >= text_counts * np.where(profile.has_fraction, MIN_NUMERIC_FRACTION, 1)
    return has_enough_numbers & (profile.has_fraction | (profile.type_counts[:, ValueType.CODE] == 0))


def infer_roles(
    profile: ColumnProfile, cleaning: CleaningOptions, read_metadata: ReadMetadata, exact_dtypes: Mapping[str, str]
) -> list[Column]:
    """Return one `Column` per column of `profile`. `exact_dtypes` has the Arrow types of integers and decimals."""
    is_numeric = detect_numeric_columns(profile).tolist()
    missing_counts = profile.count_values(ValueType.MISSING, ValueType.NA_SYMBOL).tolist()
    has_fraction = profile.has_fraction.tolist()
    na_value_counts = profile.type_counts[:, ValueType.NA_SYMBOL].tolist()  # a column of only asterisks is a label
    # After reshaping, column names are genes or analytes, so ID2 and MAX are measurements.
    label_reasons_by_name = (
        read_metadata.label_reasons
        if read_metadata.reshape_metadata
        else detect_label_columns(profile) | read_metadata.label_reasons
    )
    declared_roles = (
        dict.fromkeys(cleaning.labels, ROLE_LABEL)
        | dict.fromkeys(cleaning.forced_numeric_columns, ROLE_ANALYZED)
        | dict.fromkeys(cleaning.categories, ROLE_ANALYZED_CATEGORY)
    )
    supplementary_names = set(cleaning.supplementary)
    named_columns = {cleaning.weights, *declared_roles, *supplementary_names, *label_reasons_by_name, *exact_dtypes}
    columns = []
    for index, name in enumerate(profile.column_names):
        if is_numeric[index] and not (name in named_columns or cleaning.variables):  # most columns of a wide table
            dtype = DTYPE_FLOAT if has_fraction[index] else DTYPE_INTEGER
            columns.append(Column(name, ROLE_ANALYZED, "", missing_counts[index], dtype))
            continue
        is_temporal = read_metadata.label_reasons.get(name) in (REASON_DATES, REASON_DURATIONS, REASON_TIMES)
        reason = (
            label_reasons_by_name.get(name, "")
            if is_numeric[index] or is_temporal
            else _describe_non_numeric_column(profile, index)
        )
        if (
            name in exact_dtypes
            and not (reason or has_fraction[index])
            and profile.ranges.minimum[index] >= MIN_LONG_CODE
        ):
            reason = REASON_CODES
        if name == cleaning.weights:
            role, reason = ROLE_WEIGHT, REASON_CONFIGURED
        elif name in supplementary_names:
            role, reason = (
                ROLE_SUPPLEMENTARY if is_numeric[index] and name not in declared_roles else ROLE_SUPPLEMENTARY_CATEGORY,
                REASON_CONFIGURED,
            )
        elif (
            missing_counts[index] == profile.row_count
            and declared_roles.get(name) != ROLE_LABEL
            and (name in declared_roles or not na_value_counts[index])
        ):
            role, reason = ROLE_EXCLUDED, REASON_EMPTY
        elif name in declared_roles:
            role, reason = declared_roles[name], REASON_CONFIGURED
        elif reason:
            role = ROLE_LABEL
        elif cleaning.variables:
            role, reason = ROLE_EXCLUDED, "it is not among `variables`"
        else:
            role = ROLE_ANALYZED
        if role == ROLE_ANALYZED:
            dtype = DTYPE_FLOAT if has_fraction[index] else DTYPE_INTEGER
        elif role == ROLE_SUPPLEMENTARY:
            dtype = _select_numeric_dtype(profile, index, None)
        elif (
            not is_numeric[index]
            or name in read_metadata.value_labels
            or _requires_text_dtype(profile, index, name in label_reasons_by_name)
        ):
            dtype = DTYPE_TEXT
        else:
            dtype = _select_numeric_dtype(profile, index, exact_dtypes.get(name))
        columns.append(Column(name, role, reason, missing_counts[index], dtype))
    return columns


def _describe_non_numeric_column(profile: ColumnProfile, index: int) -> str:
    type_counts = profile.type_counts[index].tolist()
    number_count = type_counts[ValueType.NUMBER] + type_counts[ValueType.CODE]
    if type_counts[ValueType.CODE] and number_count >= type_counts[ValueType.TEXT]:
        return REASON_CODES
    example = profile.find_example(profile.column_names[index], ValueType.TEXT)
    if example and DATE_PATTERN.match(example.text):
        return REASON_DATES
    if number_count:
        return f"it holds text, with numbers in only {number_count:,} of {profile.row_count:,} cells"
    return "it holds text"


def _requires_text_dtype(profile: ColumnProfile, index: int, is_quantity: bool) -> bool:
    """Return whether converting the label column at `index` to numbers would lose information.

    For example, 1.1 and 1.10 are distinct labels, unless the column `is_quantity`, such as a coordinate.
    """
    if profile.type_counts[
        index,
        [
            ValueType.CODE,
            ValueType.INVALID_NUMBER,
            ValueType.TEXT,
            ValueType.LEFT_CENSORED,
            ValueType.RIGHT_CENSORED,
            ValueType.FLAGGED,
        ],
    ].any():
        return True
    min_places, max_places, has_trailing_zero = profile.decimal_formats.get(profile.column_names[index], (0, 0, False))
    return bool(profile.has_fraction[index]) and has_trailing_zero and min_places < max_places and not is_quantity


def _select_numeric_dtype(profile: ColumnProfile, index: int, exact_dtype: str | None) -> str:
    max_magnitude = max(-profile.ranges.minimum[index], profile.ranges.maximum[index])
    if exact_dtype and exact_dtype.startswith("decimal"):
        return DTYPE_INTEGER if exact_dtype.endswith(", 0)") and max_magnitude < 2.0**63 else exact_dtype
    if profile.has_fraction[index]:
        return DTYPE_FLOAT
    if max_magnitude < 2.0**63 or exact_dtype == "int64":
        return DTYPE_INTEGER
    return exact_dtype or DTYPE_FLOAT
