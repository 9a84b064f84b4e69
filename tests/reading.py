"""Read a file as the `read` rule does, and inspect the stored table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.questions import Questions, apply_answers
from pcaflow.readers.dispatch import read_source
from pcaflow.readers.formats import detect_format
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.steps import build_read_options
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.shard_reader import ShardReader, open_converted_shard
from tests.support import run_rules


@dataclass
class ReadResult:
    shard_reader: ShardReader
    read_metadata: ReadMetadata
    output_path: Path

    @property
    def frame(self):
        return convert_to_frame(self.shard_reader)


def convert_to_frame(shard_reader):
    """Return the table as a data frame, indexed by source row number."""
    batches = list(shard_reader.iter_batches(shard_reader.names))
    columns = {
        name: pa.concat_arrays([batch.columns[name] for batch in batches]).to_pylist() for name in shard_reader.names
    }
    return pd.DataFrame(columns, index=[row_number for batch in batches for row_number in batch.row_numbers.tolist()])


def write_file(directory, content, name="table.csv"):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


def read_table(path, shard_index=0, shard_count=1, **settings):
    """Read one shard of `path`, and assert that every source row is a header, data or skipped row exactly once."""
    validated_settings = validate_settings(**settings)
    file_format, output_path = detect_format(path.name), path.with_name(f"stored-{len(list(path.parent.iterdir()))}")
    metadata_path = validated_settings.metadata and path.parent / validated_settings.metadata.source
    read_metadata = read_source(
        path,
        file_format,
        output_path,
        build_read_options(validated_settings, file_format),
        shard_index,
        shard_count,
        metadata_path,
    )
    shard_reader = open_converted_shard(output_path, read_metadata)
    if shard_count == 1 and not read_metadata.malformed_row:
        row_numbers = [
            row_number for batch in shard_reader.iter_batches([]) for row_number in batch.row_numbers.tolist()
        ]
        header_rows = [read_metadata.header_row] if read_metadata.header_row else []
        assert sorted(
            [*row_numbers, *header_rows, *(row_number for row_number, _ in read_metadata.skipped_rows)]
        ) == list(range(1, read_metadata.row_count + 1))
    if reshape_metadata := read_metadata.reshape_metadata:
        assert reshape_metadata.row_count == reshape_metadata.used_row_count + len(reshape_metadata.skipped_rows) + min(
            reshape_metadata.header_row, 1
        )
    return ReadResult(shard_reader, read_metadata, output_path)


def read_with_answers(path, **settings):
    """Return the questions, and the table read with their default answers. Each alternative must also be readable."""
    with pytest.raises(Questions) as exception_info:
        read_table(path, **settings)
    questions = exception_info.value.questions
    default_answers = apply_answers(settings, questions)
    for question in questions:
        other_answers = apply_answers(settings, [other for other in questions if other is not question])
        for alternative in question.alternatives:
            read_table(path, **other_answers | alternative)
    return questions, read_table(path, **default_answers)


def build_and_audit(directory, **settings):
    """Build the results, and check that the deep audit's readers agree with the workflow's."""
    results = run_rules(directory, components="all", resamples=0, permutations=0, **settings)
    run_deep_audit(StoredResults(results, None))
    return results
