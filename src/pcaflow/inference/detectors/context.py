"""The input of the detectors, and their shared helpers."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from pcaflow.inference.column_subsets import SubsetReader
from pcaflow.inference.profile import ColumnProfile
from pcaflow.inference.shard_scans import ShardCollection
from pcaflow.inference.validation import format_location
from pcaflow.settings.steps import InferenceSettings
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.columns import Column
from pcaflow.table.parsing import ValueType
from pcaflow.table.read_metadata import ReadMetadata


@dataclass(frozen=True)
class DetectorContext:
    settings: InferenceSettings
    cleaning: CleaningOptions
    read_metadata: ReadMetadata  # of the first shard
    profile: ColumnProfile  # of all shards
    columns: list[Column]
    shards: ShardCollection
    subset_reader: SubsetReader

    @cached_property
    def column_indices(self) -> dict[str, int]:
        """The index of each column in `profile`, by name."""
        return dict(zip(self.profile.column_names, range(len(self.profile.column_names)), strict=True))

    @cached_property
    def _names_by_role(self) -> dict[str, list[str]]:
        names_by_role = defaultdict(list)
        for column in self.columns:
            names_by_role[column.role].append(column.name)
        return names_by_role

    def get_column_names(self, *roles: str) -> list[str]:
        present_roles = self._names_by_role.keys() & roles
        if len(present_roles) == 1:
            return list(self._names_by_role[present_roles.pop()])
        return [column.name for column in self.columns if column.role in roles] if present_roles else []

    def count_values(self, column_names: list[str], *value_types: ValueType) -> dict[str, int]:
        """Return the nonzero counts of `value_types` in the columns `column_names`, in descending order."""
        counts = self.profile.count_values(*value_types)
        counts_by_name = (
            {name: int(count) for name in column_names if (count := counts[self.column_indices[name]])}
            if counts.any()
            else {}
        )
        return dict(sorted(counts_by_name.items(), key=lambda item: -item[1]))

    def find_first_value(self, name: str, *value_types: ValueType) -> tuple[str, str]:
        """Return the location and text of the first value of `value_types` in column `name`, which must exist."""
        examples = ((shard, shard.statistics.profile.find_example(name, *value_types)) for shard in self.shards)
        return next(
            (format_location(shard.display_name, shard.row_offset + example.row_number, name), example.text)
            for shard, example in examples
            if example
        )


def format_column_counts(counts_by_name: dict[str, int]) -> list[str]:
    return [f"{name!r} {count:,}" for name, count in counts_by_name.items()]


def can_reshape_table(context: DetectorContext) -> bool:
    """Return whether reshaping may be proposed. The `weights` setting implies that the rows are the samples."""
    is_layout_fixed = context.read_metadata.reshape_metadata or context.settings.pivot or context.cleaning.weights
    return not is_layout_fixed and len(context.shards.file_groups) == 1
