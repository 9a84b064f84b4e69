"""Resolve the `display_names` setting: the names of the columns in figures and text. Data files keep the source's."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pcaflow.errors import PcaflowError, format_list
from pcaflow.pipeline.model import Model
from pcaflow.storage.files import InputFiles
from pcaflow.table.column_names import NameIndex, normalize_name
from pcaflow.table.table import Table


@dataclass(frozen=True)
class DisplayNames:
    by_source_name: dict[str, str] = field(default_factory=dict)
    unmatched_names: list[str] = field(default_factory=list)  # entries of the file that match no column

    def get_name(self, source_name: str) -> str:
        """Return the display name of a column or of an indicator `variable=level`. The default is `source_name`."""
        return self.by_source_name.get(source_name, source_name)

    def get_names(self, source_names: Iterable[str]) -> list[str]:
        return [self.get_name(name) for name in source_names]

    def describe_unmatched_names(self) -> str:
        names = format_list([repr(name) for name in self.unmatched_names], 5)
        return names and f"These names in the `display_names` file match no column: {names}."


def load_display_names(files: InputFiles, table: Table, model: Model) -> DisplayNames:
    """Return the display names of a job whose rule has the input and the param `display_names`."""
    setting = files.params["display_names"]
    path = files.get_input_path("display_names") if isinstance(setting, str) else None
    return resolve_display_names(path or setting, table.names, model)


def resolve_display_names(setting: Path | Mapping[str, str] | None, columns: list[str], model: Model) -> DisplayNames:
    if not setting:
        return DisplayNames()
    indicator_variables = model.preprocessor.indicator_variables
    index = NameIndex([*columns, *model.scaling.variables])
    if isinstance(setting, Path):
        entries, unmatched_names = _match_file_entries(setting, index)
    else:
        entries, unmatched_names = [(index.require_name(key, "display_names"), setting[key]) for key in setting], []
    names: dict[str, str] = {}
    for source_name, display_name in entries:
        if names.setdefault(source_name, normalize_name(display_name)) != normalize_name(display_name):
            raise PcaflowError(
                f"display_names: column {source_name!r} has two names, {names[source_name]!r} and {display_name!r}."
            )
    names = _disambiguate_names({key: name for key, name in names.items() if name}, index.names)
    for indicator, variable in indicator_variables.items():
        if variable in names:
            names.setdefault(indicator, names[variable] + indicator.removeprefix(variable))
    return DisplayNames(names, unmatched_names)


def _match_file_entries(path: Path, index: NameIndex) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the (column, display name) pairs, and the unmatched names. An unmatched first row is the header.

    One file may serve several tables, so only a file without any match is an error.
    """
    rows = _read_rows(path)
    matches = [index.find_name(name) for name, _ in rows]
    if not any(matches):
        raise PcaflowError(
            f"display_names: no name in the first column of {path} matches a column. The file has "
            f"{format_list([repr(name) for name, _ in rows], 3) or 'no rows'}, and the table has "
            f"{format_list([repr(name) for name in index.names], 3)}."
        )
    entries = [(match, row[1]) for match, row in zip(matches, rows, strict=True) if match]
    return entries, [row[0] for match, row in zip(matches[1:], rows[1:], strict=True) if not match]


def _read_rows(path: Path) -> list[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ","))
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise PcaflowError(f"display_names: expected a CSV or TSV file in UTF-8 at {path} ({error}).") from error
    for row_number, row in enumerate(rows, start=1):
        if any(row) and len(row) != 2:
            raise PcaflowError(
                f"display_names: expected 2 fields (column name, display name) in row {row_number} of {path}, "
                f"got {len(row)}. Fields are separated by commas, or by tabs in a .tsv file."
            )
    return [row for row in rows if any(row)]


def _disambiguate_names(names: Mapping[str, str], source_names: Iterable[str]) -> dict[str, str]:
    """Append the source name to each display name that several columns have, as gene symbols may."""
    counts = Counter(names.get(source_name, source_name) for source_name in source_names)
    return {key: name if counts[name] == 1 or name == key else f"{name} ({key})" for key, name in names.items()}
