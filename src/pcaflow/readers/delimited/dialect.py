"""Detect the encoding and dialect of a delimited text file from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import pyarrow as pa

from pcaflow.errors import PcaflowError
from pcaflow.questions import Question, Questions
from pcaflow.readers.formats import MAX_LINE_BYTES
from pcaflow.readers.header_detection import Header, HeaderDetector
from pcaflow.readers.stacked_tables import TableRange, select_table
from pcaflow.settings.reading import WHITESPACE
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.column_names import make_column_names
from pcaflow.table.limits import PREVIEW_ROW_COUNT, check_column_count
from pcaflow.table.parsing import match_regex

# Detection among all code pages misreads short Western text, so other encodings require `encoding`.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
DELIMITERS = ",;\t|"
DITTO_MARK = '"'
BYTE_ORDER_MARK = "\ufeff"
SAMPLE_BLOCK_BYTES = 2**20
MAX_STACKED_BYTES = 2**22  # a larger file is not searched for stacked tables
MIN_CONSISTENCY = 0.9  # fraction of lines with the same field count


@dataclass(frozen=True)
class FieldSplitter:
    """Splits lines into fields."""

    delimiter: str
    has_quoting: bool = True

    def parse_records(self, lines: Iterable[str]) -> Any:
        """Return a `csv.reader` over `lines`."""
        delimiter = self.delimiter
        if delimiter == WHITESPACE:
            lines, delimiter = (line.replace("\t", " ").strip() + "\n" for line in lines), " "
        return csv.reader(
            lines, delimiter=delimiter, skipinitialspace=True, quotechar='"' if self.has_quoting else None
        )

    def split_fields(self, line: str) -> list[str]:
        return next(self.parse_records([line.replace("\n", " ").replace("\r", " ").rstrip(" ")]), [])


@dataclass(frozen=True)
class Dialect:
    """The syntax and header of a delimited file, with the rows from which they were detected."""

    encoding: str
    splitter: FieldSplitter
    decimal: str
    header: Header
    header_line_count: int  # exceeds the header's row count if a quoted name contains a line break
    preview_rows: list[list[str]]
    source_names: list[str]  # before normalization
    column_names: list[str]
    max_line_length: int
    has_space_before_quotes: bool
    has_trailing_commas: bool  # appended by a spreadsheet program that did not recognize the delimiter
    token_count: int | None  # whitespace-separated tokens per line, if whitespace may be the delimiter
    is_quoting_assumed: bool
    table_range: TableRange | None  # None if the file is one table

    @property
    def preview_data_rows(self) -> list[list[str]]:
        return [row for row in self.preview_rows[self.header.last_row_number :] if len(row) == len(self.column_names)]


def warm_up() -> None:
    """Build the lazy lookup tables of both detectors once per worker pool, instead of once per shard."""
    text = "a,b\n1.5,é\n"
    chardet.detect(text.encode(), include_encodings=ENCODINGS)
    clevercsv.Detector().detect(text, delimiters=DELIMITERS)


def open_binary_stream(path: Path, is_compressed: bool) -> pa.NativeFile:
    return pa.input_stream(pa.OSFile(str(path)), compression="gzip" if is_compressed else None)


def _read_sample(path: Path, is_compressed: bool, byte_ranges: Sequence[tuple[int, float]]) -> bytes:
    """Return the file's first block, and the first non-ASCII block of `byte_ranges` with its successor.

    ASCII blocks are no evidence for an encoding. The successor completes a character that spans two blocks.
    """
    head, block = b"", bytearray(SAMPLE_BLOCK_BYTES)  # reused: allocating each block takes longer than reading it
    for offset, stop in byte_ranges:
        with open_binary_stream(path, is_compressed) as stream:
            if offset:
                stream.seek(offset)
            while offset < stop and (byte_count := stream.readinto(block)):
                content = block if byte_count == len(block) else block[:byte_count]
                if not content.isascii():
                    return head + content + stream.read(SAMPLE_BLOCK_BYTES)
                head, offset = head or bytes(content), offset + byte_count
    return head


def detect_encoding(path: Path, is_compressed: bool, byte_ranges: Sequence[tuple[int, float]]) -> str:
    """Return the encoding of the file's `byte_ranges`, which are (start, stop) offsets."""
    sample = _read_sample(path, is_compressed, byte_ranges)
    encoding = chardet.detect(sample, max_bytes=3 * SAMPLE_BLOCK_BYTES, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise PcaflowError(
            "Expected a text file, got binary data. If it is an archive, extract it; "
            "otherwise correct its file extension or set `format`."
        )
    return encoding


def detect_dialect(path: Path, is_compressed: bool, options: ReadOptions, encoding: str) -> Dialect:
    """Detect each property of the dialect that `options` does not specify."""
    lines = _read_first_lines(path, is_compressed, encoding, PREVIEW_ROW_COUNT + (options.header or 0))
    csv.field_size_limit(MAX_LINE_BYTES)
    delimiter = options.delimiter or _detect_delimiter(lines)
    has_quoting = not _has_ditto_marks(lines, delimiter) if options.quoting is None else options.quoting
    splitter = FieldSplitter(delimiter, has_quoting)
    all_lines = _read_lines_if_separated(path, is_compressed, encoding, delimiter)
    table_range = select_table(list(splitter.parse_records(all_lines)), options)
    reader = splitter.parse_records(all_lines if table_range else lines)
    numbered_rows = [(row, reader.line_num) for row in reader]
    grid = [row for row, _ in numbered_rows]
    if table_range:
        grid = table_range.mask_other_rows(grid)[: max(table_range.start, options.header or 0) + PREVIEW_ROW_COUNT]
    check_column_count(max(map(len, grid), default=0))
    has_trailing_commas = delimiter != "," and any(len(row) > 1 and row[-1].endswith(",,") for row in grid)
    if has_trailing_commas:
        grid = [[*row[:-1], row[-1].rstrip(",")] if row else row for row in grid]
    header_detector = HeaderDetector(grid, options.decimal, delimiter)
    if not options.delimiter:
        _check_alternative_delimiter(header_detector, delimiter, lines)
        _check_mixed_whitespace(header_detector, delimiter, lines)
    header = header_detector.detect_header(options.header, options.header_rows)
    if header.row_number > len(grid):
        raise PcaflowError(
            f"header: expected a row number of at most {len(grid)}, the row count; got {header.row_number}."
        )
    source_names = _extract_source_names(grid, header, delimiter)
    header_line_count = numbered_rows[header.last_row_number - 1][1] if header.row_number else 0
    may_use_whitespace = not options.delimiter and delimiter in "\t " and len(source_names) < 1000
    return Dialect(
        encoding=encoding,
        splitter=splitter,
        decimal=header_detector.decimal,
        header=header,
        header_line_count=header_line_count,
        preview_rows=grid,
        source_names=source_names,
        column_names=make_column_names(source_names),
        max_line_length=max(map(len, lines)),
        has_space_before_quotes=has_quoting and any(f'{delimiter} "' in line for line in lines),
        has_trailing_commas=has_trailing_commas,
        token_count=_find_common_token_count(lines[header_line_count:]) if may_use_whitespace else None,
        is_quoting_assumed=has_quoting and options.quoting is None,
        table_range=table_range,
    )


def build_whitespace_question(evidence: str) -> Questions:
    return Questions(
        [Question(f"{evidence} Are its columns delimited by runs of whitespace?", {"delimiter": WHITESPACE})]
    )


def _detect_delimiter(lines: list[str]) -> str:
    sample = _build_detector_sample(lines)
    # The detector takes ten times as long as reading a small file, and has no choice to make in these cases.
    occurring_delimiters = [delimiter for delimiter in DELIMITERS if delimiter in sample]
    if occurring_delimiters == [","]:
        return ","
    if len(occurring_delimiters) == 1 and _compute_consistency(sample, occurring_delimiters[0]) == 1:
        return occurring_delimiters[0]
    detected_dialect = clevercsv.Detector().detect(sample, delimiters=DELIMITERS)
    delimiter = (detected_dialect and detected_dialect.delimiter) or ("," if "," in sample else " ")
    if delimiter == " " and sum(bool(re.search(r"\d  +[-\d]|^ ", line)) for line in lines) > len(lines) / 2:
        raise build_whitespace_question("Its columns are aligned with runs of spaces.")
    if delimiter == " " or (consistency := _compute_consistency(sample, delimiter)) == 1:
        return str(delimiter)
    # The detector can prefer a character that separates the items of lists within fields. Commas may be decimal.
    candidates = DELIMITERS if consistency < 0.5 else DELIMITERS.replace(",", "")
    best_consistency, best_delimiter = max((_compute_consistency(sample, other), other) for other in candidates)
    return best_delimiter if best_consistency > max(consistency, MIN_CONSISTENCY) else str(delimiter)


def _compute_consistency(sample: str, delimiter: str) -> float:
    """Return the fraction of the non-empty records of `sample` that have the most common field count above 1."""
    records = FieldSplitter(delimiter).parse_records(io.StringIO(sample, newline=""))
    field_counts = Counter(len(record) for record in records if record)
    return max((count for length, count in field_counts.items() if length > 1), default=0) / (field_counts.total() or 1)


def _check_mixed_whitespace(header_detector: HeaderDetector, delimiter: str, lines: list[str]) -> None:
    """Raise Questions if most tab-delimited lines have a field that is several numbers separated by spaces."""
    if delimiter != "\t":
        return
    is_number_list = match_regex(header_detector.flat_values, r"^[-+]?[\d.]+( +[-+]?[\d.]+)+$")
    row_mask = (is_number_list.reshape(header_detector.text.shape) & header_detector.is_text).any(axis=1)
    if row_mask.mean() > 0.5 and _compute_consistency("".join(lines), WHITESPACE) == 1:
        text = "Spaces separate numbers within its tab-delimited fields. Do both delimit its columns?"
        raise Questions([Question(text, {"delimiter": WHITESPACE}, [{"delimiter": delimiter}])])


def _read_lines_if_separated(path: Path, is_compressed: bool, encoding: str, delimiter: str) -> list[str]:
    """Return all lines of a small file in which an empty line or a title follows a record, and otherwise []."""
    if path.stat().st_size > MAX_STACKED_BYTES:
        return []
    with open_binary_stream(path, is_compressed) as stream:
        content = stream.read(MAX_STACKED_BYTES + 1)
    if len(content) > MAX_STACKED_BYTES:
        return []
    # Only the layout matters here. Each shard decodes its own rows strictly.
    text = content.decode(encoding, errors="replace").removeprefix(BYTE_ORDER_MARK)
    separators = r" \t" if delimiter == WHITESPACE else re.escape(delimiter)
    has_separator_line = re.search(rf'\n("[^"\n]*+"|[^{separators}\n]*+)[{separators}\r]*+\n\s*\S', text)
    return list(io.StringIO(text, newline="")) if has_separator_line else []


def _check_alternative_delimiter(header_detector: HeaderDetector, delimiter: str, lines: list[str]) -> None:
    """Raise Questions if the commas may be decimal separators: splitting `1,5;2,5` on them yields the field `5;2`."""
    for alternative in ";\t" if delimiter == "," else "":
        if not any(alternative in line for line in lines):
            continue
        if match_regex(header_detector.flat_values, rf"^\d+{alternative}-?\d+$").sum() > len(header_detector.text) / 2:
            text = f"Its fields may be separated by {delimiter!r}, or by {alternative!r} with decimal commas."
            raise Questions([Question(text, {"delimiter": alternative}, [{"delimiter": delimiter}])])


def _has_ditto_marks(lines: list[str], delimiter: str) -> bool:
    """Return whether some field is a single quote character, in a line with the most common field count."""
    literal_splitter = FieldSplitter(delimiter, has_quoting=False)
    if not any(
        DITTO_MARK in row for row in literal_splitter.parse_records(line for line in lines if DITTO_MARK in line)
    ):
        return False
    rows = list(literal_splitter.parse_records(lines))
    ditto_field_counts = {len(row) for row in rows if DITTO_MARK in row}
    other_field_counts = Counter(len(row) for row in rows if DITTO_MARK not in row and len(row) > 1)
    has_balanced_quotes = all(field == DITTO_MARK or field.count(DITTO_MARK) % 2 == 0 for row in rows for field in row)
    return has_balanced_quotes and ditto_field_counts == {
        field_count for field_count, _ in other_field_counts.most_common(1)
    }


def _find_common_token_count(lines: list[str]) -> int | None:
    counts = {len(line.split()) for line in lines} - {0}
    return counts.pop() if len(counts) == 1 else None


def _build_detector_sample(lines: list[str]) -> str:
    """Return the first lines, truncated to 300 fields if very long, because the detector scores every field."""

    def truncate_line(line: str) -> str:
        prefixes = (re.match(rf"([^{delimiters}]*+[{delimiters}]){{300}}", line) for delimiters in (";\t|", ",", " "))
        return next((prefix[0][:-1] + "\n" for prefix in prefixes if prefix), line)

    if max(map(len, lines), default=0) > 2**14:
        lines = [truncate_line(line) for line in lines]
    return "".join(lines[: max(3, 2**15 // max(map(len, lines), default=1))]).replace("\0", "")


def _read_first_lines(path: Path, is_compressed: bool, encoding: str, max_line_count: int) -> list[str]:
    lines: list[str] = []
    character_count = 0
    with io.TextIOWrapper(open_binary_stream(path, is_compressed), encoding, newline="") as text_stream:
        for line in islice(iter(lambda: text_stream.readline(MAX_LINE_BYTES), ""), max_line_count):
            if len(line) == MAX_LINE_BYTES:
                raise PcaflowError(f"Line {len(lines) + 1} is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
            lines.append(line if lines else line.removeprefix(BYTE_ORDER_MARK))
            character_count += len(line)
            if character_count > 2**21 and len(lines) >= 12:
                break
    return lines


def _extract_source_names(grid: list[list[str]], header: Header, delimiter: str) -> list[str]:
    """Return the header's names, padded or trimmed if only the header or only the data have a trailing delimiter."""
    source_names = header.get_source_names(grid)
    data_rows = [row for row in grid[header.last_row_number :] if len(row) - row.count("") > 1]
    column_count = Counter(map(len, data_rows)).most_common(1)[0][0] if data_rows else len(source_names) or 1
    has_unnamed_data = header.row_number and any(
        field.strip() for row in data_rows if len(row) == column_count for field in row[len(source_names) :]
    )
    is_whitespace_delimited = delimiter in ("\t", " ", WHITESPACE)
    if (
        has_unnamed_data
        and is_whitespace_delimited
        and column_count == len(source_names) + 1
        and _are_row_names([row[0] for row in data_rows])
    ):
        return ["", *source_names]  # the output format of R's write.table
    if has_unnamed_data or any(field.strip() for field in source_names[column_count:]):
        return source_names  # the first data row then raises an error with both field counts
    return [*source_names[:column_count], *[""] * (column_count - len(source_names))]


def _are_row_names(values: list[str]) -> bool:
    return len(set(values)) == len(values) and not any(re.fullmatch(r"-?\d*[.,]\d+", value) for value in values)
