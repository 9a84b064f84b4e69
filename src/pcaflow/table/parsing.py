"""Parse column values, and classify each as a number, a code, a missing value, an invalid number or text."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pcaflow.numerics.arrays import Array, Mask
from pcaflow.table.sentinels import match_sentinels

ValueTypes = NDArray[np.uint8]


class ValueType(IntEnum):
    NUMBER = 0
    CODE = 1  # digits that a float would not preserve: leading zeros, or more than 15 digits
    MISSING = 2
    INVALID_NUMBER = 3  # intended as a number but unusable, such as <0.5, #REF! or infinity
    TEXT = 4
    # Only `parse_annotated_columns` distinguishes the following from INVALID_NUMBER and TEXT.
    NA_SYMBOL = 5  # a publisher's symbol for a missing value, such as : or ***
    LEFT_CENSORED = 6  # <0.5
    RIGHT_CENSORED = 7  # >2400
    FLAGGED = 8  # 22.4 p


DEFAULT_NA_VALUES = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "missing",
    "?",
    ".",
    "-",
    "--",
    "–",
    "—",
    "\\n",
)
UNCACHED_FORMULA = "#FORMULA WITH NO STORED VALUE"
UNKNOWN_DECIMAL_SEPARATOR = "?"  # the file gives no evidence for either separator
WHITESPACE = " \t\r\n\0\u00a0\u202f"

_EXPONENT = r"([eE][-+]?\d+)?"
_THOUSANDS_SEPARATORS = {".": ",' \u00a0\u202f’", ",": ".' \u00a0\u202f’"}
_PLAIN_NUMBER_PATTERN = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"  # most values, which need no other pattern
_DECIMAL_COMMA_HINT = r",|\.\d{3}[.' \x{a0}\x{202f}’]\d"  # a comma, or a point that can only separate thousands
_CODE_PATTERN = r"^(0\d+|\d{16,})$"
_AMBIGUOUS_NUMBER_TEMPLATE = r"^[-+]?[1-9]\d{0,2}[%s]\d{3}$"
_DIGITS = r"(\pN{1,3}([.,' ]\pN{3})+|\pN+)([.,．]\pN+)?|[.,]\pN+"
_INVALID_NUMBER_PATTERN = (
    rf"(?i)^([<>≤≥~≈±$€£¥%(-]*=?\s*[-+]?({_DIGITS}){_EXPONENT}[\s\x{{a0}}\x{{202f}}]*[%％‰€£$)*]*|[-+]?(inf|infinity|∞)"
    rf"|#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)|###+|Err:\d+|{UNCACHED_FORMULA})$"
)
_NA_SYMBOL_PATTERN = r"^(:( ?[a-z]{1,3})?|\*+|\.{2,}|…|-{3,}|#NULL!)$"
_LEFT_CENSORED_PREFIX, _RIGHT_CENSORED_PREFIX = r"^(<=?|≤)\s*", r"^(>=?|≥)\s*"
# Statistical offices' letters (break, estimate, provisional, …) and laboratories' qualifiers. Not U, a non-detect.
_FLAG_SUFFIX = r"\s*([bcdefnprsuz]{1,3}|[JBE]{1,2}|[(\[][a-z]{1,3}[)\]]|[*†‡]{1,3})$"
NONDETECT_WITHOUT_LIMIT_PATTERN = re.compile(
    r"(?i)n[./]?d\.?|b[dq]l|bloq|[<>≤≥]\s*[a-z]+|lo[dq]|(not|non|un).?detect\w*|below .*"
)
TRACE_PATTERN = re.compile(r"(?i)^(t|tr\.?|traces?)$")  # parsed as left-censored, with a limit of 0
INFINITY_PATTERN = re.compile(r"(?i)[-+−]?(inf|infinity|∞)")
_PERCENT_SIGN = r"(\d)[\s\x{a0}\x{202f}]*[%％]\s*$|^\s*% ?([-\d])"  # Turkish writes it first
DATE_PATTERN = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}\b")


@dataclass(frozen=True)
class ParseOptions:
    decimal_separator: str = "."
    na_values: tuple[str, ...] = ()  # from `missing_values`, in addition to DEFAULT_NA_VALUES


@dataclass(frozen=True)
class ParsedValues:
    values: Array  # (row_count, column_count); NaN if not numeric, and the limit if censored
    value_types: ValueTypes | None  # same shape; None if all are ValueType.NUMBER

    def filter_rows(self, row_mask: Mask) -> ParsedValues:
        return ParsedValues(
            select_rows(self.values, row_mask),
            None if self.value_types is None else select_rows(self.value_types, row_mask),
        )


def select_rows(matrix: NDArray[Any], row_mask: Mask) -> NDArray[Any]:
    """Return the rows of `matrix` where `row_mask` is True, preserving column-major order."""
    return matrix if row_mask.all() else np.compress(row_mask, matrix.T, axis=1).T


def match_regex(text: pa.Array, pattern: str) -> Mask:
    """Return the mask of `text` values that contain a match of the RE2 `pattern`. Nulls do not match."""
    if not len(text):  # compiling `pattern` can take longer than matching thousands of values
        return np.zeros(0, dtype=bool)
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def is_number_type(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_decimal(dtype))


def convert_to_text(column: pa.Array) -> pa.Array:
    """Return `column` as trimmed strings. Integers have no decimal point or exponent, and NaN becomes null."""
    if pa.types.is_float16(column.type):  # Arrow's functions reject float16; NumPy gives its shortest decimal
        column = pa.array(column.to_numpy(zero_copy_only=False).astype(str).astype(np.float64))
    text = pc.cast(column, pa.string())
    if pa.types.is_floating(column.type):
        is_integer = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        integers = pc.cast(pc.if_else(is_integer, column, None), pa.int64(), safe=False)
        return pc.if_else(pc.is_nan(column), None, pc.coalesce(pc.cast(integers, pa.string()), text))
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$| 00:00:00$", "")
    return pc.utf8_trim(text, WHITESPACE)


def infer_decimal_separator(column_values: pa.Array, delimiter: str | None = None) -> str:
    """Return the decimal separator that most of `column_values` require, or UNKNOWN_DECIMAL_SEPARATOR.

    Values such as 1,234 and 1.234 are evidence for neither separator.
    """
    column_values = convert_to_text(column_values)
    if (
        delimiter != ";"
        and not match_regex(column_values, r",|\.\d{3}[.' \x{a0}\x{202f}’]|[' \x{a0}\x{202f}’]\d{3}\.").any()
    ):
        return "."
    column_values = _strip_percent_signs(column_values)
    is_ambiguous = {separator: match_regex(column_values, _AMBIGUOUS_NUMBER_TEMPLATE % separator) for separator in ".,"}
    is_parsable = {separator: match_regex(column_values, _build_number_pattern(separator)) for separator in ".,"}
    point_count = np.count_nonzero(is_parsable["."] & ~is_parsable[","])
    comma_count = np.count_nonzero(is_parsable[","] & ~is_parsable["."])
    if point_count or comma_count:
        return "," if comma_count > point_count else "."
    if delimiter == ";":  # semicolon delimiters come from locales with decimal commas
        return "," if is_ambiguous[","].any() and not is_ambiguous["."].any() else UNKNOWN_DECIMAL_SEPARATOR
    return UNKNOWN_DECIMAL_SEPARATOR if is_ambiguous[","].any() else "."


def parse_columns(columns: Sequence[pa.Array], options: ParseOptions) -> tuple[Array, ValueTypes | None]:
    """Return the (row_count, column_count) values, NaN where not numeric, and their types (None if all are numbers)."""
    values = np.empty((len(columns[0]), len(columns)), order="F")
    return values, _parse_into_matrix(values, dict(enumerate(columns)), options, _parse_numbers)


def parse_annotated_columns(
    values: Array, arrow_columns: Mapping[int, pa.Array], options: ParseOptions
) -> ParsedValues:
    """Parse `arrow_columns` into `values` in place, by column index, recognizing NA symbols, limits and flags."""
    return ParsedValues(values, _parse_into_matrix(values, arrow_columns, options, _parse_annotated_numbers))


def parse_text(column_values: pa.Array, options: ParseOptions) -> tuple[Array, ValueTypes]:
    """Return the numeric value (or NaN) and the ValueType of each string in `column_values`."""
    return _parse_unique_values(column_values, options, _parse_numbers)


Parser = Callable[[pa.Array, ParseOptions], tuple[Array, ValueTypes]]


def _parse_into_matrix(
    values: Array, arrow_columns: Mapping[int, pa.Array], options: ParseOptions, parse: Parser
) -> ValueTypes | None:
    """Write `arrow_columns` into `values`, and return the value types, or None if all are numbers."""
    text_indices: list[int] = []
    temporal_indices: list[int] = []
    float64 = pa.float64()
    for index, column in arrow_columns.items():
        if column.type == float64:
            values[:, index] = column.to_numpy(zero_copy_only=False)
        elif is_number_type(column.type):
            values[:, index] = pc.cast(column, float64, safe=False).to_numpy(zero_copy_only=False)
        else:
            values[:, index] = np.nan
            (temporal_indices if pa.types.is_temporal(column.type) else text_indices).append(index)
    if not text_indices and not options.na_values and np.isfinite(values).all():
        return None
    value_types = np.isnan(values).view(np.uint8)
    value_types *= np.uint8(ValueType.MISSING)
    for index in temporal_indices:
        value_types[arrow_columns[index].is_valid().to_numpy(zero_copy_only=False), index] = ValueType.TEXT

    def parse_text_columns(indices: list[int], as_percentages: bool) -> None:
        # Concatenated, because one call per column is too slow for thousands of columns.
        text = pa.concat_arrays([arrow_columns[index].cast(pa.large_string()) for index in indices])
        parsed = _parse_unique_values(_strip_percent_signs(text) if as_percentages else text, options, parse)
        values[:, indices], value_types[:, indices] = (array.reshape(len(indices), len(values)).T for array in parsed)

    if text_indices:
        parse_text_columns(text_indices, as_percentages=False)
        if percentage_indices := _find_percentage_candidates(values, value_types, text_indices):
            parse_text_columns(percentage_indices, as_percentages=True)
    if (is_infinite := np.isinf(values)).any():
        na_infinities = [
            -np.inf if na_value.startswith("-") else np.inf
            for na_value in map(normalize_na_value, options.na_values)
            if INFINITY_PATTERN.fullmatch(na_value)
        ]
        is_missing = np.isin(values[is_infinite], na_infinities)
        value_types[is_infinite] = np.where(is_missing, ValueType.MISSING, ValueType.INVALID_NUMBER)
        values[is_infinite] = np.nan
    if sentinels := parse_sentinel_values(options.na_values):
        is_sentinel = match_sentinels(values, sentinels, arrow_columns)
        is_sentinel &= (value_types != int(ValueType.LEFT_CENSORED)) & (value_types != int(ValueType.RIGHT_CENSORED))
        value_types[is_sentinel], values[is_sentinel] = ValueType.MISSING, np.nan
    return value_types


def _find_percentage_candidates(values: Array, value_types: ValueTypes, text_indices: list[int]) -> list[int]:
    """Return the `text_indices` with invalid numbers and no nonzero plain one, beside which 5% could be 5 or 0.05."""
    indices = np.array(text_indices)[(value_types[:, text_indices] == int(ValueType.INVALID_NUMBER)).any(axis=0)]
    is_plain_number = (value_types[:, indices] <= int(ValueType.CODE)) & (values[:, indices] != 0)
    return indices[~is_plain_number.any(axis=0)].tolist()


def _strip_percent_signs(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, _PERCENT_SIGN, r"\1\2")


def normalize_na_value(na_value: str) -> str:
    """Return `na_value` normalized in the same way as the values that it is compared with."""
    return na_value.strip(WHITESPACE + '"').replace("−", "-").lower()


@cache
def parse_sentinel_values(na_values: tuple[str, ...]) -> list[float]:
    """Return those `na_values` that are numbers, as floats."""
    values = parse_text(pa.array(na_values), ParseOptions())[0] if na_values else np.empty(0)
    return values[~np.isnan(values)].tolist()


def _parse_unique_values(column_values: pa.Array, options: ParseOptions, parse: Parser) -> tuple[Array, ValueTypes]:
    """Call `parse` on the unique values only, and expand its results to all of `column_values`."""
    column_values = column_values.fill_null("") if column_values.null_count else column_values
    values, value_types = (
        np.full(len(column_values), np.nan),
        np.full(len(column_values), ValueType.TEXT, dtype=np.uint8),
    )
    needs_parsing = match_regex(column_values, _build_prefilter_pattern(options.na_values))
    if options.decimal_separator == "." and not options.na_values and needs_parsing.any():
        is_plain = needs_parsing.copy()
        is_plain[needs_parsing] = match_regex(column_values.filter(needs_parsing), _PLAIN_NUMBER_PATTERN)
        values[is_plain] = column_values.filter(is_plain).cast(pa.float64()).to_numpy()
        value_types[is_plain], needs_parsing = ValueType.NUMBER, needs_parsing & ~is_plain
    if needs_parsing.any():
        encoded = pc.dictionary_encode(column_values if needs_parsing.all() else column_values.filter(needs_parsing))
        text = pc.replace_substring(pc.utf8_trim(encoded.dictionary, WHITESPACE + '"'), "−", "-")
        parsed, indices = parse(text, options), encoded.indices.to_numpy()
        values[needs_parsing], value_types[needs_parsing] = parsed[0][indices], parsed[1][indices]
    return values, value_types


@cache
def _build_prefilter_pattern(na_values: tuple[str, ...]) -> str:
    """Return a regex for the values that need parsing. Most labels fail it on their first letters, which is fast."""
    words = (normalize_na_value(na_value) for na_value in (*DEFAULT_NA_VALUES, "inf", "err:", *na_values))
    prefixes = sorted({match[0] for word in words if (match := re.match(r"[a-z]{1,3}", word))})
    return rf"(?i)^([^a-z]|$|t\s*$|tr\b|trace|{'|'.join(prefixes)})"


def _parse_numbers(text: pa.Array, options: ParseOptions) -> tuple[Array, ValueTypes]:
    separator = "," if options.decimal_separator == "," else "."
    is_number = match_regex(text, _build_number_pattern(separator))
    if options.decimal_separator == UNKNOWN_DECIMAL_SEPARATOR:
        is_number &= ~match_regex(text, _AMBIGUOUS_NUMBER_TEMPLATE % ".,")
    na_values = pa.array(
        [normalize_na_value(na_value) for na_value in DEFAULT_NA_VALUES + options.na_values], text.type
    )
    is_missing = pc.is_in(pc.utf8_lower(text), na_values).to_numpy(zero_copy_only=False)
    is_number &= ~is_missing
    values = np.full(len(text), np.nan)
    if is_number.any():
        digits = pc.replace_substring_regex(text.filter(is_number), f"[{_THOUSANDS_SEPARATORS[separator]}]", "")
        values[is_number] = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy()
    value_types = np.where(is_missing, ValueType.MISSING, ValueType.TEXT).astype(np.uint8)
    value_types[is_number] = match_regex(text.filter(is_number), _CODE_PATTERN)
    is_remaining = value_types == ValueType.TEXT
    is_remaining[is_remaining] = match_regex(text.filter(is_remaining), r"(?i)^([^a-z]|inf|err:)")  # compiles faster
    remaining_text = text.filter(is_remaining)
    is_invalid = match_regex(remaining_text, _INVALID_NUMBER_PATTERN) & ~match_regex(
        remaining_text, f"^{DATE_PATTERN.pattern}"
    )
    value_types[is_remaining] = np.where(is_invalid, ValueType.INVALID_NUMBER, ValueType.TEXT)
    return values, value_types


def _parse_annotated_numbers(text: pa.Array, options: ParseOptions) -> tuple[Array, ValueTypes]:
    values, value_types = _parse_numbers(text, options)
    indices = np.flatnonzero(value_types >= ValueType.INVALID_NUMBER)
    trace_indices = indices[match_regex(text.take(indices), TRACE_PATTERN.pattern)]
    values[trace_indices], value_types[trace_indices] = 0, ValueType.LEFT_CENSORED
    indices = indices[match_regex(text.take(indices), r"^[-+.,:*#<>≤≥…\d]")]  # words skip the remaining patterns
    if len(indices):
        candidates = text.take(indices)
        value_types[indices[match_regex(candidates, _NA_SYMBOL_PATTERN)]] = ValueType.NA_SYMBOL
        for value_type, affix in (
            (ValueType.LEFT_CENSORED, _LEFT_CENSORED_PREFIX),
            (ValueType.RIGHT_CENSORED, _RIGHT_CENSORED_PREFIX),
            (ValueType.FLAGGED, _FLAG_SUFFIX),
        ):
            if (has_affix := match_regex(candidates, affix)).any():
                stripped = pc.replace_substring_regex(candidates.filter(has_affix), affix, "")
                numbers, stripped_types = _parse_numbers(stripped, ParseOptions(options.decimal_separator))
                is_number = stripped_types == ValueType.NUMBER
                matched_indices = indices[has_affix][is_number]
                values[matched_indices], value_types[matched_indices] = numbers[is_number], value_type
    return values, value_types


def _build_number_pattern(separator: str) -> str:
    integer_part = rf"(\d+|[1-9]\d{{0,2}}([{_THOUSANDS_SEPARATORS[separator]}]\d{{3}})+)"
    return rf"^[-+]?({integer_part}([{separator}]\d*)?|[{separator}]\d+){_EXPONENT}$"
