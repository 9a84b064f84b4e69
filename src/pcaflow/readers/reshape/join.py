"""`metadata`: join the columns of a second table to the source as labels, by key and never by position."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.questions import Question, Questions
from pcaflow.readers.conversion import TableStream, find_redacted_columns
from pcaflow.readers.reshape.common import normalize_keys
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.batches import RawBatch
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN, NameIndex, make_column_names, normalize_name
from pcaflow.table.parsing import convert_to_text, match_regex
from pcaflow.table.read_metadata import JoinMetadata, ReadMetadata
from pcaflow.table.shard_reader import ShardReader

MAX_KEY_CANDIDATES = 50  # text columns per table that are tried as the join key


def join_metadata(
    shard_reader: ShardReader, metadata_reader: ShardReader, file_name: str, options: ReadOptions
) -> tuple[TableStream, ReadMetadata]:
    """Left-join the table of `metadata_reader` to that of `shard_reader`. `file_name` names the former in messages."""
    assert options.metadata
    metadata_columns = _read_columns(
        metadata_reader, [name for name in metadata_reader.names if metadata_reader.has_scalar_dtype(name)]
    )
    if not metadata_columns:
        raise PcaflowError(f"{file_name} has no data rows.")
    try:
        source_key, metadata_key = _find_key_columns(shard_reader, metadata_columns, file_name, options.metadata.on)
    except PcaflowError:
        header_keys = _convert_to_keys(pa.array(shard_reader.names))
        match_count = max(
            pc.is_in(header_keys, _convert_to_keys(column_values)).true_count
            for column_values in metadata_columns.values()
        )
        if options.samples or options.pivot or match_count < 2:
            raise
        text = (
            f"The keys in {file_name} match no row of the table, but match {match_count:,} of its column names. "
            "Is each column a sample?"
        )
        raise Questions([Question(text, {"samples": "columns"})]) from None
    remaining_options = shard_reader.read_metadata.remove_applied_settings(options)
    excluded_columns = find_redacted_columns(metadata_reader.name_index, options)
    # An excluded column is joined only if it keeps its name, so that `exclude` still matches and redacts it.
    redactable_columns = find_redacted_columns(metadata_reader.name_index, remaining_options) - set(shard_reader.names)
    empty_columns = {
        name
        for name in metadata_columns
        if UNNAMED_COLUMN_PATTERN.fullmatch(name) and not _convert_to_keys(metadata_columns[name]).drop_null()
    }
    joined_columns = [
        name
        for name in metadata_columns
        if name not in {metadata_key, *empty_columns, *(excluded_columns - redactable_columns)}
    ]
    names = make_column_names([*shard_reader.names, *joined_columns])
    original_names = dict(zip(names[len(shard_reader.names) :], joined_columns, strict=True))
    redacted_columns = find_redacted_columns(shard_reader.name_index, remaining_options)
    is_redacted = metadata_key in excluded_columns or source_key in redacted_columns
    metadata_keys = _convert_to_keys(metadata_columns[metadata_key])
    source_keys = _convert_to_keys(_read_columns(shard_reader, [source_key])[source_key])
    file_metadata = metadata_reader.read_metadata

    def rename_entries[T](entries: dict[str, T]) -> dict[str, T]:
        return {name: entries[original] for name, original in original_names.items() if original in entries}

    read_metadata = replace(
        shard_reader.read_metadata,
        join_metadata=JoinMetadata(file_name, source_key, metadata_key, original_names),
        label_reasons=shard_reader.read_metadata.label_reasons
        | {source_key: f"it names the rows of {file_name}"}
        | dict.fromkeys(original_names, f"it comes from {file_name}"),
        notes=[
            *shard_reader.read_metadata.notes,
            f"{format_count(len(original_names), 'label')} joined from {file_name} on its column {metadata_key!r}.",
            *_describe_unmatched_keys(source_keys, metadata_keys, file_name, is_redacted),
            *_check_duplicate_keys(
                metadata_keys, [metadata_columns[name] for name in joined_columns], file_name, is_redacted
            ),
        ],
        units=shard_reader.read_metadata.units | rename_entries(file_metadata.units),
        value_labels=shard_reader.read_metadata.value_labels | rename_entries(file_metadata.value_labels),
    )

    def iter_batches() -> Iterator[RawBatch]:
        for batch in shard_reader.iter_batches(shard_reader.names):
            match_indices = pc.index_in(_convert_to_keys(batch.columns[source_key]), metadata_keys, skip_nulls=True)
            for name, original_name in original_names.items():
                batch.columns[name] = metadata_columns[original_name].take(match_indices)
            yield batch

    first_batch = next(iter_batches())
    fields = [
        pa.field(name, first_batch.columns[name].type) for name in names if name not in shard_reader.matrix_columns
    ]
    return TableStream(names, fields, iter_batches(), list(shard_reader.matrix_columns)), read_metadata


def _read_columns(shard_reader: ShardReader, names: Sequence[str]) -> dict[str, pa.Array]:
    batches = list(shard_reader.iter_batches(names))
    return {name: pa.concat_arrays([batch.columns[name] for batch in batches]) for name in names} if batches else {}


def _convert_to_keys(column: pa.Array) -> pa.Array:
    """Return the normalized join keys, with null for an empty value so that it matches nothing."""
    text = normalize_keys(column)
    return pc.if_else(pc.equal(text, ""), None, text)


def _find_key_columns(
    shard_reader: ShardReader, metadata_columns: dict[str, pa.Array], file_name: str, on: str | None
) -> tuple[str, str]:
    """Return the source column and the metadata column that have the most keys in common.

    Numeric keys count only with `on` or equal column names, because two row counters would join by position.
    """
    metadata_lookup = NameIndex(metadata_columns)
    source_on, metadata_on = (
        (shard_reader.name_index.find_name(on), metadata_lookup.find_name(on)) if on else (None, None)
    )
    if on and not source_on and not metadata_on:
        metadata_lookup.require_name(on, "on")
    arrow_columns = [
        name
        for name in shard_reader.names
        if name not in shard_reader.matrix_columns and shard_reader.has_scalar_dtype(name)
    ]
    text_columns = [name for name in arrow_columns if not pa.types.is_floating(shard_reader.get_dtype(name))]
    common_columns = [
        name for name in arrow_columns if metadata_lookup.find_name(name) and not UNNAMED_COLUMN_PATTERN.fullmatch(name)
    ]
    candidates = (
        [source_on] if source_on else list(dict.fromkeys([*common_columns, *text_columns[:MAX_KEY_CANDIDATES]]))
    )
    first_batch = next(shard_reader.iter_batches(candidates), None) if candidates else None
    metadata_keys = {
        key: _convert_to_keys(metadata_columns[key])
        for key in ([metadata_on] if metadata_on else list(metadata_columns)[:MAX_KEY_CANDIDATES])
    }
    scores = {}
    for column in candidates if first_batch else []:
        source_keys = pc.unique(_convert_to_keys(first_batch.columns[column]).drop_null())  # type: ignore[union-attr]
        non_numeric_keys = source_keys.filter(~match_regex(source_keys, r"^[-+]?[\d.]+$"))
        for key, column_values in metadata_keys.items():
            has_same_name = column in common_columns and metadata_lookup.find_name(column) == key
            is_match = pc.is_in(source_keys if on or has_same_name else non_numeric_keys, column_values)
            scores[column, key] = (is_match.true_count, has_same_name)
    best_pair = max(scores, key=lambda pair: scores[pair], default=None)
    if best_pair is None or not scores[best_pair][0]:
        hint = "Use the same keys in both tables" + ("." if on else ", or set `on` to the key column.")
        raise PcaflowError(f"No key in {file_name} matches a row of the table. {hint}")
    return best_pair


def _format_keys(keys: pa.Array, is_redacted: bool) -> str:
    """Return the end of a sentence that lists up to 8 `keys`, or none if `is_redacted` is true."""
    suffix = f" and {len(keys) - 8:,} more" if len(keys) > 8 else ""
    return (
        "." if is_redacted else f": {format_list([repr(normalize_name(key)) for key in keys[:8].to_pylist()])}{suffix}."
    )


def _describe_unmatched_keys(
    source_keys: pa.Array, metadata_keys: pa.Array, file_name: str, is_redacted: bool
) -> Iterator[str]:
    for keys, other_keys, template in (
        (source_keys, metadata_keys, "{file} lacks {count} of the table, whose labels are missing"),
        (metadata_keys, source_keys, "The table lacks {count} of {file}"),
    ):
        unique_keys = pc.unique(keys.drop_null())
        if unmatched_keys := unique_keys.filter(pc.invert(pc.is_in(unique_keys, other_keys))):
            message = template.format(file=file_name, count=format_count(len(unmatched_keys), "key"))
            yield message + _format_keys(unmatched_keys, is_redacted)


def _check_duplicate_keys(
    metadata_keys: pa.Array, columns: list[pa.Array], file_name: str, is_redacted: bool
) -> Iterator[str]:
    """Yield a message about duplicate keys. Raise PcaflowError if their rows differ in any of `columns`."""
    first_indices = pc.index_in(metadata_keys, metadata_keys, skip_nulls=True)
    row_indices = np.where(metadata_keys.is_valid(), np.arange(len(metadata_keys)), -1)
    is_duplicate = first_indices.fill_null(-1).to_numpy() != row_indices
    if not is_duplicate.any():
        return
    texts = [convert_to_text(column).fill_null("") for column in columns]
    difference_masks = [
        pc.not_equal(text, text.take(first_indices)).fill_null(False).to_numpy(zero_copy_only=False) for text in texts
    ]
    if conflicting_keys := pc.unique(metadata_keys.filter(is_duplicate & np.any(difference_masks, axis=0))):
        raise PcaflowError(
            f"{file_name} repeats {format_count(len(conflicting_keys), 'key')} with different values"
            f"{_format_keys(conflicting_keys, is_redacted)} Keep one row for each."
        )
    duplicate_keys = pc.unique(metadata_keys.filter(is_duplicate))
    yield (
        f"{file_name} repeats {format_count(len(duplicate_keys), 'key')}, with identical values"
        f"{_format_keys(duplicate_keys, is_redacted)}"
    )
