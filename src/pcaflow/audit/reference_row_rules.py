"""Check dropped_rows.csv against `drop_rows` and `keep_rows`, evaluated on the source with pandas."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pcaflow.audit.reference_parsing import ReferenceParser
from pcaflow.audit.reference_readers import format_value
from pcaflow.audit.stored_results import BadArtifactError
from pcaflow.numerics.arrays import Mask
from pcaflow.readers.conversion import resolve_source_rules
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import build_read_options
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.column_names import NameIndex
from pcaflow.table.parsing import WHITESPACE, match_regex
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.row_rules import ResolvedRowRule


def check_source_rules(
    frame: pd.DataFrame, dropped_rows: Mapping[int, str], settings: Settings, read_metadata: ReadMetadata, file: str
) -> None:
    """Check the rules that apply to the source `frame` before it is reshaped."""
    options = build_read_options(settings, read_metadata.file_format)
    resolved = list(resolve_source_rules(NameIndex(frame.columns), options, read_metadata))
    cleaning = CleaningOptions(
        missing_values=[na_value for _, item in resolved[:1] for na_value in item.parse_options.na_values],
        column_sentinels={rule.column: list(item.sentinels) for rule, item in resolved},
        flags=settings.flags,
    )
    parser = ReferenceParser(read_metadata.decimal_separator, cleaning)
    check_row_rules(frame, dropped_rows, [rule for rule, _ in resolved], parser, file)


def check_row_rules(
    frame: pd.DataFrame,
    dropped_rows: Mapping[int, str],
    rules: Sequence[ResolvedRowRule],
    parser: ReferenceParser,
    file: str,
) -> None:
    """Raise BadArtifactError if a rule rejects a retained row, or accepts a row that was dropped for its reason."""
    if not rules:
        return
    reasons, lookup = pd.Series(dropped_rows, dtype=object).reindex(frame.index), NameIndex(frame.columns)
    is_unexplained = {rule.reason: (reasons == rule.reason).to_numpy(copy=True) for rule in rules}
    for rule in rules:
        if (name := lookup.find_name(rule.column)) is None:  # an excluded column that was not reshaped
            is_unexplained[rule.reason][:] = False
            continue
        is_match, is_known = _evaluate_rule(rule, frame[name].rename(rule.column), parser)
        is_rejected = is_match != rule.is_inverted
        is_unexplained[rule.reason] &= is_known & ~is_rejected
        for row in frame.index[is_known & is_rejected & reasons.isna().to_numpy()]:
            raise BadArtifactError("dropped_rows.csv", f"row {row} of {file} is retained against `{rule.setting}`")
    for reason, row_mask in is_unexplained.items():
        for row in frame.index[row_mask]:
            raise BadArtifactError("dropped_rows.csv", f"no rule drops row {row} of {file} for the reason {reason!r}")


def _evaluate_rule(rule: ResolvedRowRule, column: pd.Series, parser: ReferenceParser) -> tuple[Mask, Mask]:
    """Return whether each value meets the conditions, and whether that is known.

    It is unknown for a pattern on a fraction, a boolean or a time, which readers format differently.
    """
    is_match, is_known = np.ones(len(column), dtype=bool), np.ones(len(column), dtype=bool)
    texts = [format_value(None if value is pd.NaT else value).strip(WHITESPACE) for value in column]
    if rule.matches is not None:
        is_match &= match_regex(pa.array(texts, pa.string()), rule.matches)
        is_known &= [
            isinstance(value, str) or text.isdigit() or not text for value, text in zip(column, texts, strict=True)
        ]
    if rule.has_range:
        is_match &= _match_range(rule, column, texts, parser)
    return is_match, is_known


def _match_range(rule: ResolvedRowRule, column: pd.Series, texts: list[str], parser: ReferenceParser) -> Mask:
    na_values = {na_value.strip().lower() for na_value in parser.cleaning.missing_values}
    sentinels = {format_value(value) for value in parser.cleaning.column_sentinels.get(rule.column, [])}

    def parse_dates(row_mask: Mask) -> pd.Series:
        selected = pd.Series(texts).where(row_mask, "")
        dates = {text: _parse_date(text) for text in selected.unique() if text.lower() not in na_values | sentinels}
        return pd.to_datetime(selected.map(dates))

    if isinstance(rule.minimum, str) or isinstance(rule.maximum, str):
        first = pd.Period(str(rule.minimum or "1000-01")).start_time
        last = pd.Period(str(rule.maximum or "9999-01")).end_time
        return parse_dates(np.ones(len(texts), dtype=bool)).between(first, last).to_numpy()
    if column.dtype in (np.float16, np.float32):
        column = column.astype(str).astype(np.float64)
    is_date = np.array([_is_date(value) for value in column], dtype=bool)
    values, direction = (array[:, 0] for array in parser.parse_frame(column.astype(object).mask(is_date).to_frame()))
    values = np.where(direction, np.nextafter(values, np.copysign(math.inf, direction)), values)
    values[is_date] = parse_dates(is_date).dt.year.to_numpy(dtype=np.float64)[is_date]
    minimum, maximum = rule.minimum, rule.maximum
    return (values >= (-math.inf if minimum is None else minimum)) & (
        values <= (math.inf if maximum is None else maximum)
    )


def _is_date(value: Any) -> bool:
    pattern = r"\s*(\d{4}([-/]|[- ]?[MQ])\d|\d\d?\.\d\d?\.\d{4})"
    return isinstance(value, date) or (isinstance(value, str) and bool(re.match(pattern, value)))


def _parse_date(text: str) -> Any:
    """Return the local time at which the date or period `text` starts, or NaT."""
    if not re.search(r"\d{4}", text):
        return pd.NaT
    text = re.sub(r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1", text)
    text = re.sub(r"^(\d{4})(?:-?M(\d\d?)|(\d\d))$", r"\1-\2\3", text)
    text = text.ljust(14, "0") if text.isdigit() and len(text) > 8 else text.replace(" Q", "Q")
    try:
        return pd.Timestamp(text).tz_localize(None)
    except ValueError:
        return pd.NaT
