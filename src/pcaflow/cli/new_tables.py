"""Read new files with the settings of a stored model, as shards that are parsed concurrently."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcaflow.errors import PcaflowError
from pcaflow.numerics.threads import get_default_thread_count
from pcaflow.questions import Questions
from pcaflow.readers.conversion import find_redacted_columns
from pcaflow.readers.detection_cache import DetectionCache
from pcaflow.readers.dispatch import MetadataError, read_source
from pcaflow.readers.formats import detect_format
from pcaflow.readers.parquet.reader import open_parquet_shard
from pcaflow.readers.table_buffer import TableBuffer
from pcaflow.settings.analysis import Settings
from pcaflow.settings.reading import DIALECT_KEYS
from pcaflow.settings.steps import build_read_options
from pcaflow.storage.manifest import Manifest
from pcaflow.table.shard_reader import ShardReader

# Shards depend only on the file, so the scores do not depend on the core count.
SHARD_BYTES = 2**25
# One thread scores the shards, and cannot keep up with more parsers than this.
MAX_PARSER_THREADS = 4


@dataclass(frozen=True)
class NewShard:
    file: str
    training_name: str | None  # the file's name in the fit, if the model was fitted on it
    reader: ShardReader
    redacted_columns: set[str]
    messages: list[str]


@dataclass(frozen=True)
class _NewFile:
    name: str
    path: Path
    training_name: str | None
    settings: Settings
    shard_count: int
    cache: DetectionCache = field(default_factory=DetectionCache)


class NewTableReader:
    """Read files with `user_settings` as overrides. A shard too large for memory spills to `temporary_directory`."""

    def __init__(
        self, results_directory: Path, manifest: Manifest, user_settings: Mapping[str, Any], temporary_directory: Path
    ) -> None:
        self._manifest, self._user_settings, self._temporary_directory = manifest, user_settings, temporary_directory
        self._stored_settings = manifest.settings.to_json()
        self._training_names = {file.sha256: file.name for file in manifest.source.files.values()}
        self._metadata_path = find_metadata_path(results_directory, manifest, user_settings)

    def iter_shards(self, files: Mapping[str, Path], checksums: Iterable[str]) -> Iterator[NewShard]:
        """Yield the shards of `files` in order. `checksums` are the files' SHA-256, which identify the training data.

        Each thread reads one shard ahead, which bounds the memory.
        """
        thread_count = min(get_default_thread_count(), MAX_PARSER_THREADS)
        pending: deque[Future[NewShard]] = deque()
        with ThreadPoolExecutor(thread_count) as executor:
            for file_index, ((name, path), checksum) in enumerate(zip(files.items(), checksums, strict=True)):
                file = self._plan_file(name, path, self._training_names.get(checksum))
                for index in range(file.shard_count):
                    spill_path = self._temporary_directory / f"{file_index}-{index}"
                    pending.append(executor.submit(self._read_shard, file, index, spill_path))
                    if len(pending) > thread_count:
                        yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _plan_file(self, name: str, path: Path, training_name: str | None) -> _NewFile:
        dialect_overrides = {} if training_name else dict.fromkeys(("format", *DIALECT_KEYS)) | {"summary_rows": "keep"}
        settings = Settings.from_json(
            {**self._stored_settings, **dialect_overrides, **self._user_settings}
            | ({} if self._metadata_path else {"metadata": None})
        )
        is_splittable = detect_format(path.name, settings.format) == "csv" and not settings.needs_reshaping
        shard_count = max(1, math.ceil(path.stat().st_size / SHARD_BYTES)) if is_splittable else 1
        return _NewFile(name, path, training_name, settings, shard_count)

    def _read_shard(self, file: _NewFile, index: int, spill_path: Path) -> NewShard:
        """Read shard `index` of `file`. The training file's dialect is used only to resolve ambiguity."""
        settings, messages = file.settings, []
        while True:
            try:
                reader, redacted_columns = self._open_shard(file, index, settings, spill_path)
                messages += reader.read_metadata.notes
                return NewShard(file.name, file.training_name, reader, redacted_columns, messages)
            except MetadataError as error:
                if "metadata" in self._user_settings or file.training_name:
                    raise
                messages.append(f"The model's metadata were not joined; `--set metadata=FILE` names others. {error}")
                settings = settings.replace(metadata=None)
            except Questions as error:
                keys, values = {key for question in error.questions for key in question.answer}, settings.to_json()
                answers = {key: self._stored_settings[key] for key in keys & set(DIALECT_KEYS) if values[key] is None}
                if all(value is None for value in answers.values()):
                    raise PcaflowError(f"{error}\nGive the answer as `--set KEY=VALUE`.") from None
                settings = Settings.from_json(values | answers)

    def _open_shard(
        self, file: _NewFile, index: int, settings: Settings, spill_path: Path
    ) -> tuple[ShardReader, set[str]]:
        """Return the shard's reader, and the columns that `settings` exclude."""
        file_format = detect_format(file.path.name, settings.format)
        options = build_read_options(settings, file_format).replace(default_sheet=self._manifest.settings.sheet)
        if settings.needs_conversion(file_format):
            buffer = TableBuffer(spill_path)
            reader = buffer.open_reader(
                read_source(
                    file.path,
                    file_format,
                    buffer,
                    options,
                    index,
                    file.shard_count,
                    self._metadata_path,
                    file.name,
                    file.cache,
                )
            )
        else:
            reader = open_parquet_shard(file.path, settings.decimal, relative_path=file.name)
        return reader, find_redacted_columns(reader.name_index, reader.read_metadata.remove_applied_settings(options))


def find_metadata_path(results_directory: Path, manifest: Manifest, user_settings: Mapping[str, Any]) -> Path | None:
    """Return the metadata path from `user_settings`, else the model's own if it still exists, else None."""
    if "metadata" in user_settings:
        return Path(user_settings["metadata"]["source"]).expanduser() if user_settings["metadata"] else None
    stored = manifest.run.source_paths.get("metadata")
    return results_directory / stored if stored and (results_directory / stored).is_file() else None
