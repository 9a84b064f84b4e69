"""Reference parser for numbers and labels, using Python's built-in conversions."""

import math
import numbers
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pcaflow.audit.reference_readers import format_value
from pcaflow.numerics.arrays import Array
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.sentinels import expand_sentinels, round_sentinels

_VALUE_PATTERN = re.compile(r"(?P<side>[<>≤≥]=?)?(?P<number>[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)(?P<flag>[^\d]*)")
_CENSORING_DIRECTIONS = {"<": -1, "≤": -1, ">": 1, "≥": 1, "": 0}


@dataclass(frozen=True)
class ReferenceParser:
    decimal_separator: str
    cleaning: CleaningOptions

    def copy_without_settings(self) -> ReferenceParser:
        return ReferenceParser(self.decimal_separator, CleaningOptions())

    def _normalize_number(self, text: str) -> str:
        grouping = "[.'’\"\\s\0]" if self.decimal_separator == "," else "[,'’\"\\s\0]"
        return re.sub(grouping, "", text).strip("%％").replace(",", ".").replace("−", "-")

    def _parse_value(self, value: Any) -> tuple[float, int]:
        """Return the number or censoring limit in `value`, and its direction: −1 for `<x`, 1 for `>x`, else 0."""
        if not isinstance(value, str):
            return (float(value), 0) if isinstance(value, numbers.Real | Decimal) else (math.nan, 0)
        match = _VALUE_PATTERN.fullmatch(self._normalize_number(value))
        is_na_value = value.strip().lower() in (na_value.strip().lower() for na_value in self.cleaning.missing_values)
        if not is_na_value and value.strip().lower() in ("t", "tr", "tr.", "trace", "traces"):
            return 0.0, -1
        if not match or is_na_value or (match["flag"] and self.cleaning.flags != "strip"):
            return math.nan, 0
        return float(match["number"]), _CENSORING_DIRECTIONS[(match["side"] or "")[:1]]

    def parse_frame(self, frame: pd.DataFrame) -> tuple[Array, NDArray[np.int8]]:
        """Return the values of `frame`, with NaN where missing, and their censoring directions."""
        values, censoring_direction = self._parse_values(frame)
        sentinels = pd.to_numeric(pd.Series(self.cleaning.missing_values, dtype=object), errors="coerce").dropna()
        values[np.isin(values, expand_sentinels(sentinels.tolist())) & (censoring_direction == 0)] = np.nan
        for index, (name, dtype) in enumerate(zip(frame.columns, frame.dtypes, strict=True)):
            column_sentinels = self.cleaning.column_sentinels.get(name, [])
            stored_sentinels = expand_sentinels(column_sentinels)
            if dtype in (np.float16, np.float32):
                stored_sentinels += round_sentinels([*sentinels, *column_sentinels], dtype.type)
            if stored_sentinels:
                values[np.isin(values[:, index], stored_sentinels), index] = np.nan
        return values, np.where(np.isnan(values), 0, censoring_direction)

    def _parse_values(self, frame: pd.DataFrame) -> tuple[Array, NDArray[np.int8]]:
        with suppress(ValueError, TypeError):
            if self.decimal_separator != ",":
                return frame.to_numpy(dtype=np.float64, copy=True), np.zeros(frame.shape, dtype=np.int8)
        indices, unique_values = pd.factorize(frame.to_numpy(dtype=object).ravel(), use_na_sentinel=False)
        parsed = np.array([self._parse_value(value) for value in unique_values]).reshape(-1, 2)
        return parsed[indices, 0].reshape(frame.shape), parsed[indices, 1].astype(np.int8).reshape(frame.shape)

    def is_same_value(self, label: Any, value: Any) -> bool:
        """Return whether the stored `label` equals the source `value`. Dates, times and booleans always match."""
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real | Decimal | None):
            return True
        if format_value(label).strip("\0") == format_value(value).strip("\0"):
            return True
        if label is None:
            return bool(np.isnan(self.parse_frame(pd.DataFrame([[value]]))[0]).all())
        try:
            label_number = Decimal(str(label))
            source_number = Decimal(self._normalize_number(value) if isinstance(value, str) else str(value))
        except InvalidOperation:
            return False
        is_integer = source_number.is_finite() and source_number == source_number.to_integral_value()
        is_exact = isinstance(value, Decimal) or (is_integer and not isinstance(value, float))
        return label_number == source_number or (not is_exact and float(label_number) == float(source_number))

    def find_first_mismatch(self, labels: Sequence[Any], values: Sequence[Any]) -> int | None:
        pairs = enumerate(zip(labels, values, strict=True))
        return next(
            (
                index
                for index, (label, value) in pairs
                if not ((type(label), label) == (type(value), value) or self.is_same_value(label, value))
            ),
            None,
        )
