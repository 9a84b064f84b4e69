"""The metadata of one column, and the constants for its role, reason and data type."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

ROLE_ANALYZED, ROLE_LABEL, ROLE_WEIGHT, ROLE_EXCLUDED = "analysed", "label", "weight", "left out"
ROLE_ANALYZED_CATEGORY = "analysed as categories"
ROLE_SUPPLEMENTARY, ROLE_SUPPLEMENTARY_CATEGORY = "supplementary variable", "supplementary category"
REASON_CONFIGURED, REASON_EMPTY, REASON_CODES = "set in the config", "it is empty", "it holds codes"
REASON_DATES, REASON_COORDINATES = "it holds dates", "it holds coordinates"
DTYPE_TEXT, DTYPE_FLOAT, DTYPE_INTEGER = "text", "numbers", "whole numbers"

MIN_LONG_CODE = 1e15  # 16 digits, more than float64 is guaranteed to preserve


@dataclass(slots=True)  # not frozen, which would make construction four times slower for a wide table
class Column:
    name: str
    role: str
    reason: str = ""
    missing_count: Annotated[int, Field(alias="blanks")] = 0
    # a DTYPE_* constant, or the Arrow type of numbers that fit neither float64 nor int64
    dtype: Annotated[str, Field(alias="holds")] = DTYPE_FLOAT
