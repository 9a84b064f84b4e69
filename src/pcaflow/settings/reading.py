"""Settings for parsing a file and reshaping its table."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pcaflow.settings.base import (
    ACCEPT_INTEGRAL_FLOAT,
    Expected,
    FalseOnly,
    Integer,
    NestedSettings,
    NonEmptyText,
    SettingsModel,
    make_setting_error,
)
from pcaflow.settings.table import ColumnName

# The dialect describes one file, whereas the shape applies to every file that a model is used on.
DIALECT_KEYS = ("sheet", "table", "header", "header_rows", "delimiter", "quoting", "encoding", "decimal")
SHAPE_KEYS = ("samples", "pivot", "metadata")
WHITESPACE = "whitespace"


class Pivot(NestedSettings):
    names: ColumnName = Field(description="The column that names the variables.")
    values: ColumnName = Field(description="The column of values.")
    by: Annotated[list[ColumnName], Field(min_length=1), Expected("a list of at least one column")] = Field(
        description="The columns that identify a sample."
    )
    repeats: Annotated[Literal["mean", "first", "last"] | None, Expected()] = Field(
        default=None, description="How to aggregate duplicate measurements."
    )

    @model_validator(mode="after")
    def _check_distinct_columns(self) -> Self:
        columns = [self.names, self.values, *self.by]
        if len({str(column).casefold() for column in columns}) < len(columns):
            raise make_setting_error(f"`names`, `values` and `by` must name different columns, got {columns}.")
        return self


class Metadata(SettingsModel):
    source: Annotated[NonEmptyText, Expected("a path")] = Field(description="The path of the metadata table.")
    on: Annotated[
        str | None,
        BeforeValidator(
            lambda name: str(name) if type(name) in (int, float) else name, json_schema_input_type=str | float | None
        ),
        Expected("a column's name"),
    ] = Field(default=None, description="The column to join on.")


def _normalize_metadata(value: Any) -> Any:
    """Expand a path to a mapping, and restore the unquoted key `on`, which YAML parses as true."""
    if isinstance(value, str):
        return {"source": value}
    if isinstance(value, dict) and "True" in value:
        value = dict(value)
        column = value.pop("True")
        value["on"] = column if value.get("on") is None else value["on"]
    return value


def _normalize_encoding(encoding: str | None) -> str | None:
    if not encoding:
        return encoding
    try:
        "".encode(encoding)  # rejects codecs that are not text encodings, such as base64
        return codecs.lookup(encoding).name
    except LookupError, ValueError:
        raise make_setting_error(f"{encoding!r} is not a known encoding.") from None


FileFormat = Literal["xlsx", "xls", "ods", "csv", "csv.gz", "parquet", "sav", "por", "dta", "sas7bdat", "xpt"]
Sheet = Annotated[str | Integer | None, Expected("a sheet's name or position")]
SampleOrientation = Annotated[Literal["rows", "columns"] | None, Expected()]
PivotSetting = Annotated[
    Pivot | FalseOnly | None, Expected("false, or a mapping such as {names: analyte, values: result, by: [sample]}")
]


class ReadingSettings(SettingsModel):
    format: Annotated[FileFormat | None, Expected()] = Field(
        default=None, description="The file format, if the file's suffix does not give it."
    )
    sheet: Sheet = Field(default=None, description="The sheet to read, by name or by position from 1.")
    table: Annotated[
        Annotated[int, Field(ge=1), ACCEPT_INTEGRAL_FLOAT] | Literal["all"] | None,
        Expected("a position from 1, or all"),
    ] = Field(default=None, description="Which of several stacked tables to read, by position from 1, or all as one.")
    header: Annotated[
        Annotated[int, Field(ge=0, le=100_000), ACCEPT_INTEGRAL_FLOAT] | None, Expected("a row number or 0")
    ] = Field(default=None, description="The row number of the header, or 0 for none.")
    header_rows: Annotated[
        Annotated[int, Field(ge=1, le=100), ACCEPT_INTEGRAL_FLOAT] | None, Expected("a count from 1 to 100")
    ] = Field(default=None, description="The number of rows in the header.")
    delimiter: Annotated[
        Annotated[str, Field(pattern=rf"^([\t !#-~]|{WHITESPACE})$")] | None,
        Expected(rf'one character, such as ";" or "\t", or {WHITESPACE}'),
    ] = Field(default=None, description="The field delimiter of a text file.")
    quoting: Annotated[bool | None, Expected("true or false")] = Field(
        default=None, description="Whether double quotes enclose fields."
    )
    encoding: Annotated[str | None, Expected("an encoding's name"), AfterValidator(_normalize_encoding)] = Field(
        default=None, description="The text encoding."
    )
    decimal: Annotated[Literal[".", ","] | None, Expected()] = Field(default=None, description="The decimal separator.")
    samples: SampleOrientation = Field(default=None, description="Whether the samples are in rows or in columns.")
    pivot: PivotSetting = Field(default=None, description="How to pivot a long table.")
    metadata: Annotated[
        Metadata | None,
        BeforeValidator(_normalize_metadata, json_schema_input_type=NonEmptyText | Metadata | None),
        Expected("a path, or a mapping such as {source: samples.csv, on: id}"),
    ] = Field(default=None, description="A table of sample metadata to join.")

    @model_validator(mode="after")
    def _check_reading_conflicts(self) -> Self:
        if self.header == 0 and self.header_rows:
            message = f"{self.header_rows} cannot be combined with `header: 0`, which means that there is no header."
            raise make_setting_error(message, "header_rows")
        if self.pivot and self.samples == "columns":
            message = "cannot be combined with `samples: columns`, as both define the samples. Keep one of them."
            raise make_setting_error(message, "pivot")
        return self

    @property
    def needs_reshaping(self) -> bool:
        """Whether the table is transposed, pivoted or joined. If so, one job reads each file in full."""
        return bool(self.samples == "columns" or self.pivot or self.metadata)

    def needs_conversion(self, file_format: str) -> bool:
        """Return False for Parquet that needs no reshaping, which is read in place."""
        return file_format != "parquet" or self.needs_reshaping
