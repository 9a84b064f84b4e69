"""Normalize column names, and look them up regardless of letter case and whitespace."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError, format_list, format_suggestion
from pcaflow.settings.table import ColumnPattern, ColumnSelector

UNNAMED_COLUMN_PATTERN = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__|\.\.\.\d+")


def normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC, without NUL characters and with runs of whitespace collapsed."""
    if name.isascii() and name.isidentifier():
        return name
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def make_column_names(header: Sequence[str | None]) -> list[str]:
    """Return unique, normalized names: an empty third cell becomes `column 3`, and a second `depth` `depth (2)`."""
    base_names = [
        normalize_name(cell or "") or f"column {column_number}" for column_number, cell in enumerate(header, start=1)
    ]
    if len(reserved_names := set(base_names)) == len(base_names):
        return base_names
    occurrence_counts, names = dict.fromkeys(base_names, 0), []
    for name in base_names:
        occurrence_counts[name] += 1
        unique_name = name
        while occurrence_counts[name] > 1 and (unique_name := f"{name} ({occurrence_counts[name]})") in reserved_names:
            occurrence_counts[name] += 1
        names.append(unique_name)
    return names


class NameIndex:
    """Look up names by exact match first, then ignoring letter case and whitespace."""

    def __init__(self, names: Iterable[str], item_type: str = "column") -> None:
        self.item_type, self._name_list = item_type, list(names)

    @cached_property
    def names(self) -> dict[str, None]:
        return dict.fromkeys(self._name_list)

    @cached_property
    def names_by_casefold(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(normalize_name(name).casefold(), []).append(name)
        return groups

    def find_name(self, requested_name: str) -> str | None:
        """Return the indexed spelling of `requested_name`, or None. Raise PcaflowError if it is ambiguous."""
        if requested_name in self.names:
            return requested_name
        matches = self.names_by_casefold.get(normalize_name(requested_name).casefold(), [])
        if len(matches) > 1:
            candidates = format_list([repr(match) for match in matches])
            raise PcaflowError(
                f"The name {requested_name!r} is ambiguous: it matches {candidates}. Use the exact spelling."
            )
        return matches[0] if matches else None

    def require_name(self, requested_name: object, setting: str) -> str:
        """Return the indexed spelling of `requested_name`, or raise an error that names `setting`."""
        match = self.find_name(str(requested_name))
        if match is None:
            raise PcaflowError(
                f"{setting}: there is no {self.item_type} {str(requested_name)!r}. "
                f"{format_suggestion(str(requested_name), self.names)}"
            )
        return match

    def select_names(self, selector: ColumnSelector) -> list[str]:
        """Return the names that `selector`, a name or a pattern, matches. The list may be empty."""
        if not isinstance(selector, ColumnPattern):
            match = self.find_name(str(selector))
            return [] if match is None else [match]
        names = pa.array(list(self.names), pa.string())
        try:
            return names.filter(pc.match_substring_regex(names, selector.matches)).to_pylist()
        except pa.ArrowInvalid as error:
            raise PcaflowError(f"matches: expected a valid RE2 pattern, got {selector.matches!r} ({error}).") from error

    def require_names(self, selector: ColumnSelector, setting: str) -> list[str]:
        """Return the names that `selector` matches, or raise an error that names `setting` if there is none."""
        if not isinstance(selector, ColumnPattern):
            return [self.require_name(selector, setting)]
        if selected_names := self.select_names(selector):
            return selected_names
        raise PcaflowError(f"{setting}: no {self.item_type} matches {selector.matches!r}.")

    def match_names(self, requested_names: Iterable[str]) -> dict[str, str]:
        """Map each of `requested_names` that has a match to its indexed spelling.

        Exact matches take precedence, and no indexed name is matched twice.
        """
        requested_names = list(requested_names)
        matches = {name: name for name in requested_names if name in self.names}
        if unmatched_names := [name for name in requested_names if name not in matches]:
            available_index = NameIndex(name for name in self.names if name not in matches)
            unmatched_index = NameIndex(unmatched_names)
            for name in unmatched_names:
                if (match := available_index.find_name(name)) and unmatched_index.find_name(match):
                    matches[name] = match
        return matches
