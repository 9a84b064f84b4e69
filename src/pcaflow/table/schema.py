"""The table schema that a model stores in order to match new rows to it."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from pcaflow.table.cleaning import CleaningOptions


@dataclass(frozen=True)
class TableSchema:
    cleaning: CleaningOptions
    variables: list[str]
    categories: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    # all other columns of the table
    excluded_columns: Annotated[list[str], Field(alias="left_out")] = field(default_factory=list)
    # file → reason → row numbers
    aggregate_rows: Annotated[dict[str, dict[str, list[int]]], Field(alias="summaries")] = field(default_factory=dict)
