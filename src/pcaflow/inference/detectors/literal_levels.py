"""Detect category levels that are spelled like a missing value: `NA` among region codes, `Na` among elements."""

import re
from collections.abc import Collection, Iterable

from pcaflow.inference.profile import ColumnProfile
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.parsing import ValueType, convert_to_text, normalize_na_value
from pcaflow.table.row_filter import get_value_labels, is_missing_level
from pcaflow.table.shard_reader import ShardReader

# By candidate level, the pattern that most of the column's other levels must match.
_SIBLING_PATTERNS = {
    "NA": re.compile(r"[A-Z]{2}|EMEA|APAC|APJ|LATAM|MENA|MEA|ANZ|ROW"),
    "Na": re.compile(r"[A-Z][a-z]|K"),
}
_GENOTYPE_OR_ANSWER = re.compile(r"[ABCGT]{2}|YES|NO|Yes|No")


def find_literal_levels(
    readers: Iterable[ShardReader], profile: ColumnProfile, cleaning: CleaningOptions, labelled_columns: Collection[str]
) -> dict[str, list[str]]:
    """Return the literal levels by column.

    `readers` is consumed only if a category column has missing values or value labels.
    """
    missing_counts = dict(zip(profile.column_names, profile.count_values(ValueType.MISSING).tolist(), strict=True))
    levels: dict[str, set[str]] = {
        name: set() for name in cleaning.categories if missing_counts.get(name) or name in labelled_columns
    }
    if not levels or "na" in map(normalize_na_value, cleaning.missing_values):
        return {}
    for reader in readers:
        value_labels = get_value_labels(reader, list(levels))
        for batch in reader.iter_batches(list(levels)):
            for name, column_levels in levels.items():
                texts = convert_to_text(batch.columns[name]).unique().drop_null().to_pylist()
                column_levels.update(value_labels.get(name, {}).get(text, text) for text in texts)
    return {name: literals for name, column_levels in levels.items() if (literals := _select_literals(column_levels))}


def describe_literal_levels(cleaning: CleaningOptions) -> list[str]:
    return [
        f"{level!r} is a level of {name!r}, whose other levels are similar codes. "
        "If it is a missing value, list it under `missing_values`."
        for name, levels in cleaning.literal_levels.items()
        for level in levels
    ]


def _select_literals(levels: Collection[str]) -> list[str]:
    siblings = [level for level in levels if not is_missing_level(level)]
    if all(map(_GENOTYPE_OR_ANSWER.fullmatch, siblings)):
        return []
    return [
        candidate
        for candidate, pattern in _SIBLING_PATTERNS.items()
        if candidate in levels and 2 * sum(bool(pattern.fullmatch(level)) for level in siblings) > len(siblings)
    ]
