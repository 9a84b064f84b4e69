"""Read the files of one analysis by their input names in the rules."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcaflow.provenance.records import validate_record
from pcaflow.storage.migrations import FORMAT_VERSION, migrate_record

MAX_UNMAPPED_BYTES = 2**24  # larger arrays are memory-mapped copy-on-write, which avoids a copy
PathsByName = dict[str, dict[str, str]]  # input name → partition or "" → relative path or source key


class UndeclaredFileError(LookupError):
    """A script requested a file that its rule does not declare."""


class InputFiles:
    format_version = FORMAT_VERSION  # the audit sets that of the manifest, as steps/*.json have none

    def __init__(
        self, directory: Path, input_paths: PathsByName, source_paths: Mapping[str, str], params: Mapping[str, Any]
    ) -> None:
        self.directory, self.input_paths, self.source_paths, self.params = directory, input_paths, source_paths, params

    def list_partitions(self, name: str) -> list[str]:
        """Return the shards or batches for which input `name` is declared."""
        if name not in self.input_paths:
            raise UndeclaredFileError(f"the rule declares no input {name!r}")
        return list(self.input_paths[name])

    def get_relative_path(self, name: str, partition: str = "") -> str:
        """Return the relative path or source key of input `name`. A sole `partition` may be omitted."""
        paths = self.input_paths.get(name, {})
        if partition not in paths and (partition or len(paths) != 1):
            raise UndeclaredFileError(f"the rule declares no input {name!r} {partition}".strip())
        return paths[partition] if partition in paths else next(iter(paths.values()))

    def resolve_path(self, relative_path: str) -> Path:
        return (
            Path(self.source_paths[relative_path])
            if relative_path in self.source_paths
            else self.directory / relative_path
        )

    def has_input(self, name: str, partition: str = "") -> bool:
        """Return whether the optional input `name` exists."""
        if (partition and partition not in self.input_paths.get(name, {partition: ""})) or (
            not partition and not self.list_partitions(name)
        ):
            return False
        return self.resolve_path(self.get_relative_path(name, partition)).exists()

    def get_input_path(self, name: str, partition: str = "") -> Path:
        return self.resolve_path(self.get_relative_path(name, partition))

    def list_input_files(self, name: str) -> list[Path]:
        """Return the path of input `name` or, if it is a directory, its sorted files."""
        path = self.get_input_path(name)
        return sorted(path.glob("[!._]*")) if path.is_dir() else [path]

    def load_input(self, name: str, partition: str = "") -> Any:
        """Return the content of the JSON or NumPy input `name`."""
        path = self.get_input_path(name, partition)
        if path.suffix != ".npy":
            return json.loads(path.read_bytes())
        return np.asarray(np.load(path, "c" if path.stat().st_size > MAX_UNMAPPED_BYTES else None, allow_pickle=False))

    def load_migrated_input(self, name: str, partition: str = "") -> Any:
        """Return the content of a JSON file in the current format."""
        stored = self.load_input(name, partition)
        if self.format_version == FORMAT_VERSION:
            return stored
        return migrate_record(
            stored, self.get_relative_path(name, partition), self.format_version, self.get_input_path(name, partition)
        )

    def load_record[T](self, record_type: type[T], name: str, partition: str = "") -> T:
        return validate_record(
            record_type, self.load_migrated_input(name, partition), self.get_relative_path(name, partition)
        )
