"""Dispatch a source to the reader for its format, and reshape the table. Readers are imported lazily."""

import tempfile
from dataclasses import replace
from pathlib import Path

from pcaflow.errors import PcaflowError
from pcaflow.questions import Questions
from pcaflow.readers.conversion import find_redacted_columns, write_table_stream
from pcaflow.readers.detection_cache import DetectionCache
from pcaflow.readers.formats import READSTAT_FORMATS, WORKBOOK_FORMATS, detect_format
from pcaflow.readers.parquet.packing import repack_shard
from pcaflow.readers.parquet.reader import open_parquet_shard
from pcaflow.readers.table_buffer import Destination
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.steps import ReadOptions, build_read_options
from pcaflow.table.column_names import NameIndex
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import ShardReader, open_converted_shard


class MetadataError(PcaflowError):
    """The `metadata` table could not be read or joined; the source itself was read."""


def read_source(
    path: Path,
    file_format: str,
    output_path: Destination,
    options: ReadOptions,
    shard_index: int = 0,
    shard_count: int = 1,
    metadata_path: Path | None = None,
    relative_path: str = "",
    cache: DetectionCache | None = None,
) -> ReadMetadata:
    """Convert one shard of the source at `path` to Parquet at `output_path`.

    `metadata_path` is the table to join. `relative_path` is the file's path within a directory or glob.
    """
    try:
        if file_format == "parquet" and not options.needs_reshaping:
            shard_reader = open_parquet_shard(path, options.decimal, shard_index, shard_count, relative_path)
            write_table_stream(output_path, repack_shard(shard_reader, options), shard_reader.read_metadata, options)
            return shard_reader.read_metadata
        if not options.needs_reshaping:
            return _convert_file(path, file_format, output_path, options, shard_index, shard_count, cache)
        # Intermediate files contain the excluded columns, so they are not written to the results directory.
        with tempfile.TemporaryDirectory(prefix="pcaflow-") as temporary_directory:
            shard_reader = _open_full_table(
                path, file_format, Path(temporary_directory) / "source", options, relative_path
            )
            return _reshape_table(shard_reader, output_path, options, metadata_path, Path(temporary_directory))
    except Questions as error:
        questions = [replace(question, text=f"{path.name}: {question.text}") for question in error.questions]
        raise Questions(questions) from None
    except MetadataError:
        raise
    except PcaflowError as error:
        raise PcaflowError(f"{path.name}: {error}") from error


def reshape_in_memory(
    shard_reader: ShardReader, options: ReadOptions, metadata_path: Path | None = None
) -> ShardReader:
    """Transpose, pivot or join an in-memory table in the same way as a file."""
    if not options.needs_reshaping:
        return shard_reader
    with tempfile.TemporaryDirectory(prefix="pcaflow-") as temporary_directory:
        output_path = Path(temporary_directory) / "table"
        read_metadata = _reshape_table(shard_reader, output_path, options, metadata_path, Path(temporary_directory))
        return open_converted_shard(output_path, read_metadata)  # the memory map outlives the file


def _reshape_table(
    shard_reader: ShardReader,
    output_path: Destination,
    options: ReadOptions,
    metadata_path: Path | None,
    temporary_directory: Path,
) -> ReadMetadata:
    from pcaflow.readers.reshape import join, pivot, transpose

    if options.samples == "columns" or options.pivot:
        table_stream, read_metadata = (pivot.pivot_table if options.pivot else transpose.transpose_table)(
            shard_reader, options
        )
        if options.metadata:
            write_table_stream(
                temporary_directory / "reshaped", table_stream, read_metadata, _clear_exclusions(options)
            )
            shard_reader = open_converted_shard(temporary_directory / "reshaped", read_metadata)
    if options.metadata:
        assert metadata_path is not None
        try:
            metadata_reader = _open_metadata_table(metadata_path, temporary_directory / "metadata", options)
            table_stream, read_metadata = join.join_metadata(shard_reader, metadata_reader, metadata_path.name, options)
        except Questions:
            raise
        except PcaflowError as error:
            raise MetadataError(f"metadata: {error}") from error
    remaining_options = read_metadata.remove_applied_settings(options)
    if read_metadata.reshape_metadata and table_stream.column_names[0] in find_redacted_columns(
        NameIndex(table_stream.column_names), remaining_options
    ):
        read_metadata.reshape_metadata.sample_columns = []
    write_table_stream(output_path, table_stream, read_metadata, remaining_options)
    return read_metadata


def _convert_file(
    path: Path,
    file_format: str,
    output_path: Destination,
    options: ReadOptions,
    shard_index: int = 0,
    shard_count: int = 1,
    cache: DetectionCache | None = None,
) -> ReadMetadata:
    if path.stat().st_size == 0:
        raise PcaflowError("The file is empty.")
    if file_format in WORKBOOK_FORMATS:
        from pcaflow.readers.excel.reader import read_workbook

        return read_workbook(path, output_path, options, file_format)
    if file_format in READSTAT_FORMATS:
        from pcaflow.readers.readstat.reader import read_readstat_file

        return read_readstat_file(path, output_path, options, file_format)
    from pcaflow.readers.delimited.reader import read_delimited

    return read_delimited(path, output_path, options, file_format == "csv.gz", shard_index, shard_count, cache)


def _clear_exclusions(options: ReadOptions) -> ReadOptions:
    return options.replace(exclude=[])


def _open_full_table(
    path: Path, file_format: str, output_path: Path, options: ReadOptions, relative_path: str = ""
) -> ShardReader:
    """Open the file as one shard that includes the excluded columns. Only a non-Parquet file is converted."""
    if file_format == "parquet":
        return open_parquet_shard(path, options.decimal, relative_path=relative_path)
    read_metadata = _convert_file(path, file_format, output_path, _clear_exclusions(options))
    if read_metadata.malformed_row:
        raise PcaflowError("In row {}, {}.".format(*read_metadata.malformed_row))
    return open_converted_shard(output_path, read_metadata)


def _open_metadata_table(path: Path, output_path: Path, options: ReadOptions) -> ShardReader:
    """Read the `metadata` table with default options.

    The dialect settings apply only to the source, so a question about this file is raised as an error.
    """
    file_format = detect_format(path.name)
    try:
        return _open_full_table(
            path,
            file_format,
            output_path,
            build_read_options(validate_settings(), file_format).replace(text_columns=options.text_columns),
        )
    except Questions as error:
        message = f"{error.questions[0].text} Save it as a single table with a header row."
        raise PcaflowError(f"{path.name}: {message}") from None
    except PcaflowError as error:
        raise PcaflowError(f"{path.name}: {error}") from error
