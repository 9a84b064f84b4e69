"""Evaluate the rules of `drop_rows` and `keep_rows` on a batch."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Mask
from pcaflow.settings.table import RowRule
from pcaflow.table.parsing import ParseOptions, ValueType, convert_to_text, match_regex, parse_annotated_columns
from pcaflow.table.sentinels import match_sentinels

ROW_RULE_SETTINGS = ("drop_rows", "keep_rows")  # in the order in which they apply

_TIME = r"(?:[ T](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)? ?(?:Z|[-+]\d\d:?\d\d)?)?"
# 03/04/2020 is absent, because its day and month cannot be told apart.
_DATE_PATTERNS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<year>\d{{4}})(?:(?:[-/]|-?M)(?P<month>\d\d?)(?:[-/](?P<day>\d\d?){_TIME})?)?",
        r"(?P<year>\d{4})(?P<month>\d\d)(?:(?P<day>\d\d)(?:(?P<hour>\d\d)(?:(?P<minute>\d\d)(?P<second>\d\d)?)?)?)?",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_TIME}",
        r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])",
    )
]
_FIRST_INSTANT = {"year": 0, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}
_LAST_INSTANT = {"year": 9999, "month": 12, "day": 31, "hour": 23, "minute": 59, "second": 59}


@dataclass(frozen=True)
class ResolvedRowRule:
    """A rule that drops rows, with `column` spelled as in the table. A rule of `keep_rows` is inverted."""

    column: str
    matches: str | None
    reason: str
    minimum: Annotated[int | float | str | None, Field(alias="min")] = None  # inclusive; a string is a date
    maximum: Annotated[int | float | str | None, Field(alias="max")] = None
    is_inverted: Annotated[bool, Field(alias="inverted")] = False

    @property
    def setting(self) -> str:
        return "keep_rows" if self.is_inverted else "drop_rows"

    @property
    def has_range(self) -> bool:
        return self.minimum is not None or self.maximum is not None

    @property
    def condition_key(self) -> str:
        """The name of the struct field in which a redacted column stores whether it meets the conditions."""
        return json.dumps([self.matches, self.minimum, self.maximum]) if self.has_range else str(self.matches)


@dataclass(frozen=True)
class RuleValueOptions:
    """How the values of a rule's column are parsed for `min` and `max`."""

    parse_options: ParseOptions
    sentinels: Sequence[float] = ()
    flags: str | None = None
    is_redacted: bool = False  # if so, an error must not quote a value


def resolve_row_rule(rule: RowRule, column: str, is_inverted: bool) -> ResolvedRowRule:
    conditions = []
    if rule.matches is not None:
        conditions.append(f"{'does not match' if is_inverted else 'matches'} {rule.matches}")
    if rule.has_range:
        bounds = f"from {rule.min} to {rule.max}"
        if rule.min is None or rule.max is None:
            bounds = f"at most {rule.max}" if rule.min is None else f"at least {rule.min}"
        conditions.append(f"{'is not' if is_inverted else 'is'} {bounds}")
    default_reason = f"{column} {(' or ' if is_inverted else ' and ').join(conditions)}"
    reason = default_reason if rule.reason is None else rule.reason
    return ResolvedRowRule(column, rule.matches, reason, rule.min, rule.max, is_inverted)


def describe_applied_rules(rules: Sequence[ResolvedRowRule]) -> str:
    """Return the end of a sentence which says that no row remains."""
    settings = " and ".join(dict.fromkeys(f"`{rule.setting}`" for rule in rules))
    hint = ", whose rules a row must all meet" if sum(rule.is_inverted for rule in rules) > 1 else ""
    return f" after applying {settings}{hint}" if rules else ""


def match_conditions(rule: ResolvedRowRule, column: pa.Array, row_mask: Mask, options: RuleValueOptions) -> Mask:
    """Return the mask of the rows in `row_mask` whose value in `column` meets all conditions of `rule`."""
    if isinstance(column, pa.StructArray) and rule.condition_key in column.type.names:
        return row_mask & column.field(rule.condition_key).to_numpy(zero_copy_only=False)
    is_match = row_mask.copy()
    if rule.matches is not None:
        try:
            is_match &= match_regex(convert_to_text(column).fill_null(""), rule.matches)
        except pa.ArrowInvalid as error:
            message = f"{rule.setting}: expected a valid RE2 pattern, got {rule.matches!r} ({error})."
            raise PcaflowError(message) from error
    if rule.has_range and is_match.any():
        is_match[is_match.copy()] = _match_range(rule, column.filter(is_match), options)
    return is_match


def _match_range(rule: ResolvedRowRule, column: pa.Array, options: RuleValueOptions) -> Mask:
    """A missing value, or a word such as Total, is outside every range."""
    values, is_text = _parse_numbers(column, options)
    bounds = [bound for bound in (rule.minimum, rule.maximum) if bound is not None]
    is_date_range = isinstance(bounds[0], str)
    if is_date_range:
        is_text |= ~np.isnan(values)  # such as 20200131
    minimum = -np.inf if rule.minimum is None else _encode_bound(rule.minimum, _FIRST_INSTANT)
    maximum = np.inf if rule.maximum is None else _encode_bound(rule.maximum, _LAST_INSTANT)
    if is_text.any():
        encoded = pc.dictionary_encode(convert_to_text(column.filter(is_text)))
        texts = encoded.dictionary.to_pylist()
        accepts_dates = is_date_range or all(bound in range(1000, 10_000) for bound in bounds)
        instants = np.array([_encode_date(text, _FIRST_INSTANT) if accepts_dates else np.nan for text in texts])
        for index in np.flatnonzero(np.isnan(instants) & match_regex(encoded.dictionary, r"\d")):
            raise PcaflowError(_format_comparison_error(rule, texts[index], is_date_range, options.is_redacted))
        values[is_text] = (instants if is_date_range else instants // 10**10)[encoded.indices.to_numpy()]
    return (values >= minimum) & (values <= maximum)


def _parse_numbers(column: pa.Array, options: RuleValueOptions) -> tuple[Array, Mask]:
    """Return the numbers in `column`, with NaN elsewhere, and the mask of values that are text."""
    if column.type in (pa.float16(), pa.float32()):  # widened, 0.1 would exceed `max: 0.1`
        column = convert_to_text(column).cast(pa.float64())
    parsed = parse_annotated_columns(np.empty((len(column), 1)), {0: column}, options.parse_options)
    values = parsed.values[:, 0]
    if options.sentinels:
        values[match_sentinels(parsed.values, list(options.sentinels), {0: column})[:, 0]] = np.nan
    if parsed.value_types is None:
        return values, np.zeros(len(values), dtype=bool)
    value_types = parsed.value_types[:, 0]
    if pa.types.is_floating(column.type):
        is_infinite = value_types == ValueType.INVALID_NUMBER
        values[is_infinite] = column.filter(is_infinite).to_numpy()
        return values, np.zeros(len(values), dtype=bool)
    for value_type, direction in ((ValueType.LEFT_CENSORED, -np.inf), (ValueType.RIGHT_CENSORED, np.inf)):
        values[value_types == value_type] = np.nextafter(values[value_types == value_type], direction)
    if options.flags == "missing":
        values[value_types == ValueType.FLAGGED] = np.nan
    return values, np.isin(value_types, (ValueType.INVALID_NUMBER, ValueType.TEXT))


def _encode_bound(bound: float | str, default_parts: dict[str, int]) -> float:
    return _encode_date(bound, default_parts) if isinstance(bound, str) else bound


def _encode_date(text: str, default_parts: dict[str, int]) -> float:
    """Return the date `text` as the number YYYYMMDDhhmmss, or NaN. `default_parts` has the parts that it omits."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None)
    if not match:
        return np.nan
    parts = default_parts | {key: int(digits) for key, digits in match.groupdict().items() if digits}
    if quarter := parts.pop("quarter", None):
        parts["month"] = 3 * quarter - 2
    if not all(_FIRST_INSTANT[key] <= part <= _LAST_INSTANT[key] for key, part in parts.items()):
        return np.nan
    return float("".join(f"{part:02}" for part in parts.values()))


def _format_comparison_error(rule: ResolvedRowRule, text: str, is_date_range: bool, is_redacted: bool) -> str:
    expected = "dates such as 2020-01-31 or 31.01.2020" if is_date_range else "numbers"
    return (
        f"{rule.setting}: `min` and `max` expect {expected} in column {rule.column!r}, but it has"
        f" {'another value' if is_redacted else repr(text)}. List that value under `missing_values`, or select the rows"
        " with `matches`."
    )
