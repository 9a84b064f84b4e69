"""Column roles and row filters from the settings, with names and patterns resolved against a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.settings.steps import ScanSettings
from pcaflow.settings.table import ColumnPattern, ColumnSentinel, MissingValue
from pcaflow.table.column_names import NameIndex
from pcaflow.table.row_rules import ROW_RULE_SETTINGS, ResolvedRowRule, resolve_row_rule

_ANALYZED_SETTINGS = ("categories", "variables", "include")
# A pattern skips the columns that a conflicting setting names, or that an earlier conflicting setting has matched.
_CONFLICTING_SETTINGS = {
    "exclude": ("supplementary", "categories", "include"),
    "supplementary": ("exclude", "categories", "variables", "include"),
    "labels": ("exclude", "variables", "include"),
    "categories": ("exclude", "supplementary", "variables", "include"),
    "variables": ("exclude", "supplementary", "labels"),
    "include": ("exclude", "supplementary", "labels"),
}


@dataclass(frozen=True)
class CleaningOptions:
    labels: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # if empty, all columns that are inferred to be measurements
    categories: list[str] = field(default_factory=list)
    supplementary: list[str] = field(default_factory=list)
    weights: str | None = None
    drop_rows: list[ResolvedRowRule] = field(default_factory=list)  # followed by the inverted rules of `keep_rows`
    missing: str = "drop"
    missing_values: list[str] = field(default_factory=list)
    # sentinel values, by column
    column_sentinels: Annotated[dict[str, list[float]], Field(alias="column_codes")] = field(default_factory=dict)
    flags: str | None = None
    nondetects: bool = False  # whether censored values such as <0.5 are accepted
    # By category column, levels such as NA that would otherwise be missing values. Detected, not configured.
    literal_levels: dict[str, list[str]] = field(default_factory=dict)

    @staticmethod
    def from_settings(
        settings: ScanSettings, name_index: NameIndex, literal_levels: Mapping[str, list[str]] | None = None
    ) -> CleaningOptions:
        """Return the options for `settings`, with each column name spelled as in `name_index`."""
        weights = None if settings.weights is None else name_index.require_name(settings.weights, "weights")
        column_lists = _resolve_column_lists(settings, name_index, weights)
        if settings.variables and not column_lists["variables"]:
            raise PcaflowError(
                "variables: expected at least 1 column to analyze, but other settings give each another role."
            )
        rules = [
            resolve_row_rule(rule, name_index.require_name(rule.column, key), is_inverted=key == "keep_rows")
            for key in ROW_RULE_SETTINGS
            for rule in getattr(settings, key)
        ]
        na_values, column_sentinels = _resolve_missing_values(settings.missing_values, name_index)
        return CleaningOptions(
            **column_lists,
            weights=weights,
            drop_rows=rules,
            missing=settings.missing,
            missing_values=na_values,
            column_sentinels=column_sentinels,
            flags=settings.flags,
            nondetects=False,  # a scan does not depend on it; schema inference sets it
            literal_levels={
                name_index.require_name(name, "categories"): levels for name, levels in (literal_levels or {}).items()
            },
        )

    @property
    def is_imputation_enabled(self) -> bool:
        return self.missing in ("mean", "model")

    @property
    def forced_numeric_columns(self) -> set[str]:
        """The columns that are analyzed as numeric, regardless of type inference."""
        return {*self.include, *self.variables}.difference(self.categories)

    @property
    def skipped_columns(self) -> set[str]:
        return set(self.exclude) - {self.weights, *self.supplementary}


def _resolve_column_lists(settings: ScanSettings, name_index: NameIndex, weights: str | None) -> dict[str, list[str]]:
    """Return the column names of each list setting. Explicit names take precedence over patterns."""

    def select_columns(key: str, is_pattern: bool) -> list[str]:
        entries = (entry for entry in getattr(settings, key) if isinstance(entry, ColumnPattern) == is_pattern)
        return [name for entry in entries for name in name_index.require_names(entry, key)]

    column_lists = {key: select_columns(key, is_pattern=False) for key in _CONFLICTING_SETTINGS}
    for key, conflicting_keys in _CONFLICTING_SETTINGS.items():
        assigned_names = {weights}.union(*(column_lists[other_key] for other_key in conflicting_keys))
        matched_names = [name for name in select_columns(key, is_pattern=True) if name not in assigned_names]
        column_lists[key] = list(dict.fromkeys([*column_lists[key], *matched_names]))
    for key in _ANALYZED_SETTINGS:
        assigned_names = {weights}.union(
            *(
                column_lists[other_key]
                for other_key in _CONFLICTING_SETTINGS[key]
                if other_key not in _ANALYZED_SETTINGS
            )
        )
        if name := next((name for name in column_lists[key] if name in assigned_names), None):
            raise PcaflowError(f"{key}: column {name!r} cannot be analyzed, as another setting gives it another role.")
    return column_lists


def _resolve_missing_values(
    entries: Sequence[MissingValue], name_index: NameIndex
) -> tuple[list[str], dict[str, list[float]]]:
    """Split the `missing_values` entries into table-wide NA values and per-column sentinel values."""
    column_sentinels: dict[str, list[float]] = {}
    for sentinel in (entry for entry in entries if isinstance(entry, ColumnSentinel)):
        for entry in sentinel.columns:
            for name in name_index.require_names(entry, "missing_values"):
                column_sentinels.setdefault(name, []).append(float(sentinel.value))
    return [str(entry) for entry in entries if not isinstance(entry, ColumnSentinel)], column_sentinels
