"""Metadata that a reader collects about a source: its header, its dialect and the rows that were skipped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from pcaflow.settings.base import SettingsModel, convert_to_json

TextGrid = Sequence[Sequence[str | None]]
ROW_NUMBER_COLUMN = " row"  # no normalized column name starts with a space, so this cannot collide
TRANSPOSED, PIVOTED = "turned", "pivoted"


@dataclass
class ReshapeMetadata:
    """The source file of a transposed or pivoted table. Each of its rows is the header, is used, or is skipped."""

    operation: Annotated[str, Field(alias="how")]
    row_count: Annotated[int, Field(alias="rows")]
    header_row: Annotated[int, Field(alias="header")]
    used_row_count: Annotated[int, Field(alias="used")]
    skipped_rows: Annotated[list[tuple[int, str]], Field(alias="skipped")]
    # by setting, the entries that named columns of the source file
    applied_settings: Annotated[dict[str, list[Any]], Field(alias="spent")]
    # the column of variable names, if any; or a pivot's `names`, `values` and `by`
    key_columns: Annotated[list[str], Field(alias="keys")]
    # the columns that became rows, unless redacted
    sample_columns: Annotated[list[str], Field(alias="samples")] = field(default_factory=list)


@dataclass
class JoinMetadata:
    """The metadata file that was joined to the table."""

    file: str
    table_key: Annotated[str, Field(alias="column")]  # the join column of the table
    metadata_key: Annotated[str, Field(alias="key")]  # the join column of the metadata file
    added_columns: Annotated[dict[str, str], Field(alias="added")]  # name in the table → name in the metadata file


@dataclass
class ReadMetadata:
    """How a source was parsed, and which of its rows were skipped."""

    file_format: Annotated[str, Field(alias="format")]
    row_count: Annotated[int, Field(alias="rows")] = 0  # all rows of this shard, including the header and skipped rows
    header_row: Annotated[int, Field(alias="header")] = 0  # 1-based; 0 if this shard has no header
    decimal_separator: Annotated[str, Field(alias="decimal")] = "."
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    has_quoting: Annotated[bool, Field(alias="quoting")] = True  # if False, a single " is literal text (a ditto mark)
    # (row number, reason)
    skipped_rows: Annotated[list[tuple[int, str]], Field(alias="skipped")] = field(default_factory=list)
    # raised once the shard's row offset is known
    malformed_row: Annotated[tuple[int, str] | None, Field(alias="malformed")] = None
    units: dict[str, str] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # column → code → label
    # column → why the file declares it a label
    label_reasons: Annotated[dict[str, str], Field(alias="labels")] = field(default_factory=dict)
    # names that occur more than once in the header
    duplicate_names: Annotated[list[str], Field(alias="repeated")] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences for the report
    # if set, `row_count` refers to the reshaped table
    reshape_metadata: Annotated[ReshapeMetadata | None, Field(alias="reshaped")] = None
    join_metadata: Annotated[JoinMetadata | None, Field(alias="joined")] = None

    def set_header(self, header_row: int, grid: TextGrid) -> None:
        """Set the 1-based `header_row`, and record the rows of `grid` above it as skipped."""
        self.header_row = header_row
        for row_number in range(1, header_row):
            has_content = row_number <= len(grid) and any((cell or "").strip() for cell in grid[row_number - 1])
            self.skipped_rows.append((row_number, "above the header" if has_content else "empty row"))

    def remove_applied_settings[T: SettingsModel](self, settings: T) -> T:
        """Return `settings` without the entries that were already applied during reshaping."""
        if not self.reshape_metadata:
            return settings
        remaining_entries = {
            key: [entry for entry in getattr(settings, key) if convert_to_json(entry) not in applied_entries]
            for key, applied_entries in self.reshape_metadata.applied_settings.items()
        }
        return settings.replace(**remaining_entries)

    def iter_source_dropped_rows(self, file: str) -> Iterator[tuple[str, int, str]]:
        """Yield (file description, row number in the source, reason) for each row skipped before reshaping."""
        if self.reshape_metadata:
            for row_number, reason in self.reshape_metadata.skipped_rows:
                yield f"{file} (before it was {self.reshape_metadata.operation})", row_number, reason
