"""An analysis as resolved before any job starts: its settings, its source files and how they are split."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from pcaflow.settings.analysis import StoredSettings
from pcaflow.settings.variants import Variant, list_variants

SINGLE_PARTITION = "all"  # the name of the only shard or batch


def format_job_name(rule: str, wildcard_value: str = "") -> str:
    return f"{rule}.{wildcard_value}" if wildcard_value else rule


@dataclass(frozen=True)
class Shard:
    source_key: Annotated[str, Field(alias="key")]  # the key of its file in `Plan.paths`
    file_name: Annotated[str, Field(alias="file")]  # the file's display name
    format: str
    index: int
    shard_count: Annotated[int, Field(alias="count")]
    # Parquet with column chunks too small to be read in place
    needs_repacking: Annotated[bool, Field(alias="packs")] = False


@dataclass
class Plan:
    name: str
    settings: StoredSettings
    shards: dict[str, Shard] = field(default_factory=dict)
    batches: dict[str, list[str]] = field(default_factory=dict)  # the shards in each file of scores
    shard_groups: dict[str, list[str]] = field(default_factory=dict)  # small files that one job reads or scans
    paths: dict[str, str] = field(default_factory=dict)  # of the source files, by key
    sizes: dict[str, int] = field(default_factory=dict)  # in bytes, by key
    is_glob: bool = False
    runs_textbook_solver: bool = False  # for comparison, in the bundled analyses
    report: bool = True
    artifacts: list[str] = field(default_factory=list)  # the paths that the manifest lists

    @cached_property
    def variants(self) -> dict[str, Variant]:
        return {variant.name: variant for variant in list_variants(self.settings)}

    def get_wildcard_values(self, wildcard_name: str) -> list[str]:
        """Return the values of a rule's second wildcard, or [""] for a rule that has none."""
        match wildcard_name:
            case "shard":
                return list(dict.fromkeys(self._group_by_shard.get(shard, shard) for shard in self.shards))
            case "batch":
                return list(self.batches)
            case "rotation":
                return list(filter(None, [self.settings.rotation_method]))
            case "variant":
                return [name for name, variant in self.variants.items() if not variant.status.failure]
            case "file":
                return [shard.file_name for shard in self.shards.values()]
        return [""]

    def expand_shard_path(self, pattern: str, shard: str) -> str:
        """Return the path of `shard` for a `pattern` with {shard}. For a shard group, `pattern` is a directory."""
        if group := self._group_by_shard.get(shard):
            return f"{pattern.replace('{shard}', group)}/{shard}{PurePosixPath(pattern).suffix}"
        return pattern.replace("{shard}", shard)

    @cached_property
    def _group_by_shard(self) -> dict[str, str]:
        return {shard: group for group, shards in self.shard_groups.items() for shard in shards}

    def get_shard_size(self, name: str) -> int:
        return self.sizes[self.shards[name].source_key] // self.shards[name].shard_count
