"""Settings that select the rows and columns to analyze."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pcaflow.settings.base import Expected, Fraction, NestedSettings, OptionalText, SettingsModel, make_setting_error

_COLUMN_NAME = "a column's name (put quotes around one that YAML would parse as a date or a boolean)"


def _check_regex(pattern: str) -> str:
    try:  # Python's syntax approximates RE2's, except for the escapes that only RE2 has
        re.compile(re.sub(r"\\[pPzQEx]", "", pattern))
    except re.error as error:
        raise make_setting_error(f"{pattern!r} is not a pattern ({error}).") from None
    return pattern


RegexText = Annotated[str, Expected("a regular expression in quotes")]
Regex = Annotated[RegexText, AfterValidator(_check_regex)]
ColumnName = Annotated[str | int | float, Expected(_COLUMN_NAME)]


class ColumnPattern(NestedSettings):
    matches: Regex = Field(description="A regular expression that selects columns by name.")


ColumnSelector = Annotated[
    str | int | float | ColumnPattern, Expected(f'{_COLUMN_NAME}, or a pattern such as {{matches: "^LFQ "}}')
]
ColumnList = Annotated[list[ColumnSelector], Expected("a list of columns, such as [Site, Region]")]


def _normalize_bound(value: Any) -> Any:
    """Convert a date to ISO text, and a quoted number to a number."""
    if isinstance(value, date):
        return str(value)[: len("2020-01-31 12:00:00")]
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return int(value) if value.lstrip("-+").isdigit() else float(value)
    return value


def _check_bound(value: float | str | None) -> float | str | None:
    if isinstance(value, str):
        if not re.fullmatch(r"\d{4}-\d\d(-\d\d([ T]\d\d:\d\d(:\d\d)?)?)?", value):
            raise ValueError("expected an ISO date")
        datetime.fromisoformat(value if len(value) > len("2020-01") else f"{value}-01")
        return value.replace("T", " ")
    if value is not None and not abs(value) < 1e308:
        raise ValueError("expected a finite number")
    return value


Bound = Annotated[
    int | float | str | None,
    BeforeValidator(_normalize_bound),
    AfterValidator(_check_bound),
    Expected("a number, or a date such as 2020-01-31"),
]


class RowRule(NestedSettings):
    """A row meets the rule if its value in `column` meets all of `matches`, `min` and `max` that are given."""

    column: ColumnName = Field(description="The column to test.")
    matches: Regex | None = Field(default=None, description="A regular expression that the value must match.")
    min: Bound = Field(default=None, description="The lowest number or earliest date, inclusive.")
    max: Bound = Field(default=None, description="The highest number or latest date, inclusive.")
    reason: OptionalText = Field(default=None, description="The reason to record in dropped_rows.csv.")

    @model_validator(mode="after")
    def _check_conditions(self) -> Self:
        minimum: Any = self.min
        if self.matches is None and not self.has_range:
            raise make_setting_error("a rule needs `matches`, `min` or `max`.")
        if minimum is None or self.max is None:
            return self
        if isinstance(minimum, str) != isinstance(self.max, str):
            raise make_setting_error(f"`min` and `max` must be two numbers or two dates, got {minimum} and {self.max}.")
        if (minimum[: len(self.max)] if isinstance(self.max, str) else minimum) > self.max:
            raise make_setting_error(f"`min` must not exceed `max`, got {minimum} and {self.max}.")
        return self

    @property
    def has_range(self) -> bool:
        return self.min is not None or self.max is not None


class ColumnSentinel(NestedSettings):
    value: Annotated[int | float, Expected("a number")] = Field(description="A number that means a missing value.")
    columns: Annotated[list[ColumnSelector], Field(min_length=1), Expected("a list of at least one column")] = Field(
        description="The columns in which it has that meaning."
    )


MissingValue = Annotated[
    str | int | float | ColumnSentinel,
    Expected("text, a number, or a number and its columns, such as {value: 99, columns: [age]}"),
]
MissingValues = Annotated[list[MissingValue], Expected("a list of values, such as [NA, -999]")]
RowRules = Annotated[
    list[Annotated[RowRule, Expected('a rule such as {column: Site, matches: "^Total"}')]], Expected("a list of rules")
]
WeightColumn = Annotated[str | int | float | None, Expected("a column's name")]
DetectionMode = Annotated[Literal["auto", "keep"], Expected()]
AggregateRowMode = Annotated[Literal["auto", "verified", "keep"], Expected()]
FlagHandling = Annotated[Literal["strip", "missing"] | None, Expected()]


class TableSettings(SettingsModel):
    labels: ColumnList = Field(default=[], description="Columns that are output with the scores, but not analyzed.")
    exclude: ColumnList = Field(default=[], description="Columns that are neither analyzed nor output.")
    include: ColumnList = Field(default=[], description="Columns to analyze even if they resemble labels.")
    variables: ColumnList = Field(default=[], description="The only numeric columns to analyze.")
    supplementary: ColumnList = Field(default=[], description="Columns to relate to the components, but not to fit.")
    categories: ColumnList = Field(default=[], description="Categorical columns to analyze.")
    weights: WeightColumn = Field(default=None, description="The column of row weights.")
    drop_rows: RowRules = Field(default=[], description="Rules that drop rows.")
    keep_rows: RowRules = Field(default=[], description="Rules that a row must all meet to be kept.")
    summary_rows: AggregateRowMode = Field(
        default="auto", description="Whether to drop totals and subtotals, and to ask about unverified ones."
    )
    missing_values: MissingValues = Field(default=[], description="Additional values that mean a missing value.")
    gap_codes: DetectionMode = Field(default="auto", description="Whether to detect sentinel values such as -999.")
    flags: FlagHandling = Field(default=None, description="How to parse a number that has a quality flag.")
    max_dropped: Fraction = Field(
        default=0.2, description="The fraction of rows that missing values may drop without a question."
    )
