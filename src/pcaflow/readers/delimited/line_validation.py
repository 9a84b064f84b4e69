"""Classify every line of a text file as a record, a comment or a malformed record."""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.questions import Question, Questions
from pcaflow.readers.delimited.dialect import DITTO_MARK, Dialect, FieldSplitter, build_whitespace_question
from pcaflow.table.batches import RawBatch
from pcaflow.table.read_metadata import ReadMetadata

NUMBER_LIKE_PATTERN = re.compile(r"[-+\d\s.,'eE]*")
_COMMENT_PATTERN = re.compile(r"(?i)[#!*/%<=`\[\x1a]|-{2,}|\W*(end|eof|eod)(\b|_)")
_FOOTNOTE_PATTERN = re.compile(r"(?i)[#*†]|(sources?|notes?|quelle|exported|generated|printed|copyright)\b|©")


def handle_invalid_record(
    row_number: int, text: str, field_count: int, dialect: Dialect, read_metadata: ReadMetadata
) -> None:
    """Record a row with an unexpected `field_count` in `read_metadata`: as skipped (empty or a comment) or malformed.

    Messages never quote `text`, which may contain the value of an excluded column.
    """
    nonempty_fields = [field.strip() for field in dialect.splitter.split_fields(text) if field.strip(" \t,\0")]
    if not nonempty_fields:
        read_metadata.skipped_rows.append((row_number, "empty row"))
    elif "\n" not in text and "\r" not in text and _is_comment(nonempty_fields, dialect):
        read_metadata.skipped_rows.append((row_number, "a note, not a data row"))
    elif read_metadata.malformed_row is None:
        message = f"expected {len(dialect.column_names)} fields as in the header, got {field_count}"
        if dialect.token_count == len(text.split()):
            raise build_whitespace_question(
                f"A line has {dialect.token_count} values like the others, but is malformed: {message}."
            )
        literal_fields = FieldSplitter(dialect.splitter.delimiter, has_quoting=False).split_fields(text.splitlines()[0])
        if (
            dialect.is_quoting_assumed
            and DITTO_MARK in literal_fields
            and len(literal_fields) == len(dialect.column_names)
        ):
            raise _build_quoting_question('A line has a field that consists of one " character.')
        message += ". The file may be truncated, or have a stray quote or delimiter"
        read_metadata.malformed_row = (row_number, message)


def _is_comment(nonempty_fields: list[str], dialect: Dialect) -> bool:
    if len(nonempty_fields) > 1:  # a sentence that contains the delimiter
        return (
            bool(_FOOTNOTE_PATTERN.match(nonempty_fields[0]))
            and not NUMBER_LIKE_PATTERN.fullmatch(nonempty_fields[-1])
            and not _is_row_prefix(nonempty_fields[0], dialect)
        )
    text = nonempty_fields[0]
    return bool(" " in text or _COMMENT_PATTERN.match(text)) and not _is_row_prefix(text, dialect)


def _is_row_prefix(text: str, dialect: Dialect) -> bool:
    """Return whether `text`, ignoring digits, is a prefix of a data row's first field, which indicates truncation."""
    prefix = re.sub(r"\d+", "0", text)
    return any(re.sub(r"\d+", "0", row[0].strip()).startswith(prefix) for row in dialect.preview_data_rows)


def _build_quoting_question(evidence: str) -> Questions:
    text = f"{evidence} Are its quotes literal characters, such as ditto marks?"
    return Questions([Question(text, {"quoting": False}, [{"quoting": True}])])


def repair_batches(
    batches: Iterable[RawBatch], dialect: Dialect, numeric_indices: Collection[int]
) -> Iterator[RawBatch]:
    """Yield `batches` with ditto marks forward-filled and trailing commas stripped.

    Raise Questions if a quoted field appears to contain entire rows.
    """
    previous_values: dict[str, str] = {}
    for batch in batches:
        for name, column in list(batch.columns.items()):
            if column.type != pa.string():
                continue
            if dialect.is_quoting_assumed and _may_contain_line_breaks(column):
                _check_no_embedded_rows(column, name, dialect, numeric_indices)
            if dialect.has_trailing_commas and name == dialect.column_names[-1]:
                column = pc.utf8_rtrim(column, ",")
            if not dialect.splitter.has_quoting:
                is_ditto = pc.equal(pc.utf8_trim_whitespace(column), DITTO_MARK)
                column = pc.fill_null_forward(pc.if_else(is_ditto, None, column)).fill_null(
                    previous_values.get(name, "")
                )
                previous_values[name] = column[-1].as_py()
            batch.columns[name] = column
        yield batch


def _may_contain_line_breaks(column: pa.Array) -> bool:
    character_codes = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    return bool(character_codes.size and character_codes.min() <= ord("\r"))


def _check_no_embedded_rows(column: pa.Array, name: str, dialect: Dialect, numeric_indices: Collection[int]) -> None:
    """Raise Questions if the rows between two stray quotes were parsed as one field."""
    literal_splitter = FieldSplitter(dialect.splitter.delimiter, has_quoting=False)
    delimiter = literal_splitter.delimiter if len(literal_splitter.delimiter) == 1 else " "
    multiline_values = column.filter(
        pc.and_(pc.match_substring_regex(column, r"[\r\n]"), pc.match_substring(column, delimiter))
    )
    column_count, column_index = (
        len(dialect.column_names),
        dialect.column_names.index(name) if len(multiline_values) else 0,
    )
    for value in multiline_values.to_pylist():
        raw_text = (
            f"0{delimiter}" * column_index
            + DITTO_MARK
            + value
            + DITTO_MARK
            + f"{delimiter}0" * (column_count - 1 - column_index)
        )
        rows = list(literal_splitter.parse_records(re.split(r"\r\n?|\n", raw_text)))
        complete_rows = [row for row in rows if len(row) == column_count]
        numeric_fields = [row[index].strip(DITTO_MARK) for row in complete_rows for index in numeric_indices]
        number_count = sum(map(bool, map(NUMBER_LIKE_PATTERN.fullmatch, numeric_fields)))
        if len(complete_rows) > max(1, 0.8 * len(rows)) and number_count >= 0.8 * len(numeric_fields):
            raise _build_quoting_question(
                f"In column {name!r}, a quoted field spans {len(rows):,} lines that look like rows."
            )
