"""Identify a category level across the spellings that file formats and data frames give it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type LevelKey = str | Decimal

_BOOLEANS = {"false": Decimal(0), "true": Decimal(1)}
_INTEGER_AS_FLOAT = re.compile(r"([-+]?[0-9]+)\.0+")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+)?")
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def normalize_level(text: str) -> str:
    """Remove the differences that never distinguish levels: `True` and `true`, `1.0` and `1`, a time of midnight."""
    if text.lower() in _BOOLEANS:
        return text.lower()
    if match := _INTEGER_AS_FLOAT.fullmatch(text):
        return match[1]
    if match := _TIMESTAMP.fullmatch(text):
        return f"{match[1]} {match[2]}".removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", text)


def compute_level_key(text: str) -> LevelKey:
    """Return the value that a typed format would store for `text`: `01`, `1,0` and `true` all have the key 1."""
    level = normalize_level(text)
    if not _NUMBER.fullmatch(level) or _THOUSANDS.fullmatch(level):
        return _BOOLEANS.get(level, level)
    number = Decimal(level.replace(",", "."))
    # Stata's reader widens the float32 0.1 to 0.10000000149011612.
    if number != number.to_integral_value() and abs(number) < 2**24 and float(np.float32(number)) == float(number):
        return Decimal(str(np.float32(number)))
    return number


def merge_levels(levels_by_file: Collection[Collection[str]]) -> dict[str, str]:
    """Map each level to the first one with its key, unless one file has several with that key, like 1.1 and 1.10."""
    ambiguous_keys = {
        key for levels in levels_by_file for key, group in _group_by_key(levels).items() if len(group) > 1
    }
    groups = _group_by_key(level for levels in levels_by_file for level in levels)
    return {level: level if key in ambiguous_keys else group[0] for key, group in groups.items() for level in group}


class LevelIndex:
    """Look up levels by exact text, then by normalized text, then by key. Stored levels need not be normalized."""

    def __init__(self, levels: Collection[str]) -> None:
        self._by_text = {normalize_level(level): level for level in levels} | {level: level for level in levels}
        self._by_key = {key: group[0] for key, group in _group_by_key(levels).items() if len(group) == 1}

    def find_level(self, text: str) -> str | None:
        level = self._by_text.get(text) or self._by_text.get(normalize_level(text))
        return level or self._by_key.get(compute_level_key(text))

    def count_matches(self, texts: Iterable[str]) -> int:
        return sum(self.find_level(text) is not None for text in texts)


def map_levels(column: pa.Array, function: Callable[[str], str | None]) -> pa.Array:
    """Call `function` once per distinct value of a string column. Nulls stay null."""
    encoded = pc.dictionary_encode(column)
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def replace_levels(column: pa.Array, replacements: Mapping[str, str]) -> pa.Array:
    index = LevelIndex(replacements)
    return map_levels(column, lambda text: replacements[level] if (level := index.find_level(text)) else text)


def _group_by_key(levels: Iterable[str]) -> dict[LevelKey, list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[compute_level_key(level)].append(level)
    return groups
