"""`samples: columns`: transpose the source, so that each numeric column is a sample and each row a variable."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Question, Questions
from pcaflow.readers.conversion import TableStream, find_redacted_columns, select_columns
from pcaflow.readers.reshape.common import SourceRowFilter, WideTable
from pcaflow.readers.reshape.sample_columns import find_annotation_columns, is_class_row
from pcaflow.settings.steps import ReadOptions
from pcaflow.table.batches import RawBatch
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN, normalize_name
from pcaflow.table.limits import MAX_COLUMNS
from pcaflow.table.parsing import (
    ParseOptions,
    ValueType,
    ValueTypes,
    convert_to_text,
    is_number_type,
    match_regex,
    parse_columns,
)
from pcaflow.table.read_metadata import TRANSPOSED, ReadMetadata
from pcaflow.table.shard_reader import ShardReader

SAMPLE_COLUMN = "sample"
# Totals, and the rows that HTSeq and STAR add for reads that are assigned to no gene.
COUNTER_ROW_PATTERN = "^(__[A-Za-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?total))$"
_AXIS_PATTERN = re.compile(
    r"(?i)\W*(wave ?(length|number)s?|raman ?shift|(chemical )?shift|freq(uency)?"
    r"|energy|m/?z|ppm|nm|cm-1|time|x)\b.*"
)
_ANNOTATION_PATTERN = re.compile(
    r"(?i)(gene|tx|transcript|probe|feature|row|effective|eff)?[ _.]?"
    r"(chr|chrom|chromosome|start|end|stop|pos|position|strand|length|width|gc|entrez(gene)?( ?_?id)?|id|index|m/?z"
    r"|mass|rt|retention time|total|sum|mean|basemean|log2?f(old)?c(hange)?|p[ _.-]?(value|val|adj)|fdr)"
)
# Fewer values may be monotonic by chance.
MIN_AXIS_ROW_COUNT = 8


def transpose_table(shard_reader: ShardReader, options: ReadOptions) -> tuple[TableStream, ReadMetadata]:
    """Return the transposed table and its metadata. Raise Questions if a column or row may not be data."""
    if shard_reader.read_metadata.row_count > 1.1 * MAX_COLUMNS:
        raise PcaflowError(
            f"The transposed table would have {shard_reader.read_metadata.row_count:,} "
            f"columns; the limit is {MAX_COLUMNS:,}."
        )
    sample_columns, annotation_columns = _split_columns(shard_reader, options)
    row_filter, parse_options = (
        SourceRowFilter(shard_reader, options),
        ParseOptions(shard_reader.read_metadata.decimal_separator),
    )
    blocks: list[Array] = []
    row_numbers: list[int] = []
    annotation_chunks: dict[str, list[pa.Array]] = {name: [] for name in annotation_columns}
    wide_table = WideTable({}, [], np.empty((0, 0)))
    for batch, row_mask in row_filter.iter_batches([*sample_columns, *annotation_columns]):
        values, value_types = _parse_batch(batch, sample_columns, parse_options)
        if value_types is not None:
            row_filter.drop_rows(
                batch, row_mask, (value_types == ValueType.MISSING).all(axis=1), "no value for any sample"
            )
            variable_indices = len(row_numbers) + np.cumsum(row_mask) - 1
            is_non_numeric = (value_types > ValueType.MISSING) & row_mask[:, None]
            for sample_index in np.flatnonzero(is_non_numeric.any(axis=0)).tolist():
                texts = convert_to_text(
                    batch.columns[sample_columns[sample_index]].filter(is_non_numeric[:, sample_index])
                ).to_pylist()
                for index, text in zip(variable_indices[is_non_numeric[:, sample_index]].tolist(), texts, strict=True):
                    wide_table.text_values[index][sample_index] = text
        blocks.append(values if row_mask.all() else values[row_mask])
        row_numbers += batch.row_numbers[row_mask].tolist()
        for name in annotation_columns:
            annotation_chunks[name].append(convert_to_text(batch.columns[name].filter(row_mask)).cast(pa.string()))
    if not row_numbers:
        raise PcaflowError(f"The table has no data rows to transpose{row_filter.describe_rules()}.")
    annotation_values = {name: pa.concat_arrays(chunks) for name, chunks in annotation_chunks.items()}
    key_column = _select_key_column(annotation_values, select_columns(shard_reader.name_index, options.labels))
    wide_table.values = _transpose_blocks(blocks)
    if questions := _build_questions(
        shard_reader, sample_columns, key_column, annotation_values, wide_table.values, options
    ):
        raise Questions(questions)
    source_names = annotation_values[key_column].to_pylist() if key_column else [None] * len(row_numbers)
    wide_table.variable_names = [
        name or f"row {row_number}" for name, row_number in zip(source_names, row_numbers, strict=True)
    ]
    wide_table.labels = _build_sample_labels(shard_reader.read_metadata, sample_columns, key_column)
    read_metadata = row_filter.build_metadata(
        TRANSPOSED,
        len(row_numbers),
        len(sample_columns),
        [key_column] if key_column else [],
        lambda selector: bool(shard_reader.name_index.select_names(selector)),
    )
    used_columns = {key_column, *sample_columns}
    _update_metadata(
        read_metadata,
        wide_table,
        sample_columns,
        key_column,
        [name for name in shard_reader.names if name not in used_columns],
    )
    return wide_table.to_stream(read_metadata.decimal_separator), read_metadata


def _transpose_blocks(blocks: list[Array]) -> Array:
    """Return the row-major transpose of the stacked `blocks`. It removes them from the list, to free their memory."""
    transposed, stop = np.empty((blocks[0].shape[1], sum(map(len, blocks)))), sum(map(len, blocks))
    while blocks:
        block = blocks.pop()
        transposed[:, stop - len(block) : stop] = block.T
        stop -= len(block)
    return transposed


def _build_sample_labels(
    source_metadata: ReadMetadata, sample_columns: list[str], key_column: str | None
) -> dict[str, pa.Array]:
    """Return the sample names and the further header rows. A row of classes is named by its cell in `key_column`."""
    labels = {SAMPLE_COLUMN: pa.array(sample_columns, pa.string())}
    # Classes such as A and C are parsed as units.
    for header_row, default_name in ((source_metadata.descriptions, "description"), (source_metadata.units, "class")):
        cells = [header_row.get(name) for name in sample_columns]
        if is_class_row(cells):
            row_name = header_row.get(key_column or "", default_name)
            labels[default_name if row_name in labels else row_name] = pa.array(cells, pa.string())
        elif header_row is source_metadata.descriptions and header_row:
            labels[default_name] = pa.array(cells, pa.string())
    return labels


def _parse_batch(batch: RawBatch, names: list[str], parse_options: ParseOptions) -> tuple[Array, ValueTypes | None]:
    """Return values and value types of shape (row_count, len(names)). The types may be None if all are numbers."""
    values, arrow_columns = batch.split_columns(names)
    if len(arrow_columns) == len(names):
        return parse_columns(list(arrow_columns.values()), parse_options)
    if not arrow_columns and np.isfinite(values).all():
        return values, None
    value_types = np.isnan(values).view(np.uint8) * np.uint8(ValueType.MISSING)
    if arrow_columns:
        values[:, list(arrow_columns)], parsed_types = parse_columns(list(arrow_columns.values()), parse_options)
        value_types[:, list(arrow_columns)] = ValueType.NUMBER if parsed_types is None else parsed_types
    return values, value_types


def _split_columns(shard_reader: ShardReader, options: ReadOptions) -> tuple[list[str], list[str]]:
    """Return the sample columns, and the annotation columns that may contain the variable names."""
    selector_lists = (options.labels, options.include, options.variables)
    label_columns, included_columns, requested_columns = (
        set(select_columns(shard_reader.name_index, selectors)) for selectors in selector_lists
    )
    excluded_columns = find_redacted_columns(shard_reader.name_index, options)
    names = [
        name for name in shard_reader.names if shard_reader.has_scalar_dtype(name) and name not in excluded_columns
    ]
    first_batch = next(shard_reader.iter_batches(names), None) if names else None
    if first_batch is None:
        raise PcaflowError("The table has no data rows to transpose.")
    values, value_types = _parse_batch(first_batch, names, ParseOptions(shard_reader.read_metadata.decimal_separator))
    value_types = np.zeros(values.shape, np.uint8) if value_types is None else value_types
    text_counts, nonmissing_counts = (
        np.count_nonzero(mask, axis=0) for mask in (value_types == ValueType.TEXT, value_types != ValueType.MISSING)
    )
    is_code = (value_types == ValueType.CODE).any(axis=0) & ~(values % 1 > 0).any(axis=0)
    is_numeric = dict(zip(names, (2 * text_counts <= nonmissing_counts) & ~is_code, strict=True))
    empty_columns = {
        name
        for name, count in zip(names, nonmissing_counts, strict=True)
        if not count and UNNAMED_COLUMN_PATTERN.fullmatch(name)
    }
    if is_numeric[names[0]] and _is_axis(names[0], values[:, 0]):
        label_columns.add(names[0])
    label_columns |= set(shard_reader.read_metadata.label_reasons)
    selected_columns = included_columns | (
        requested_columns - label_columns
        if requested_columns
        else {name for name in names if is_numeric[name]} - label_columns - empty_columns
    )
    sample_columns = [name for name in names if name in selected_columns]
    if not sample_columns:
        raise PcaflowError("`samples: columns` requires numeric columns, but the table has none.")
    return sample_columns, [name for name in names if name not in selected_columns | empty_columns]


def _is_axis(name: str, values: Array) -> bool:
    differences = np.diff(values[~np.isnan(values)])
    is_monotonic = bool((differences > 0).all() or (differences < 0).all())
    return is_monotonic and (
        len(differences) + 1 >= MIN_AXIS_ROW_COUNT
        or bool(_AXIS_PATTERN.fullmatch(name) or UNNAMED_COLUMN_PATTERN.fullmatch(name))
    )


def _select_key_column(annotation_values: dict[str, pa.Array], label_columns: list[str]) -> str | None:
    """Return the column with the most distinct values, among `label_columns` if any of them is a candidate."""
    candidates = [name for name in label_columns if name in annotation_values] or list(annotation_values)
    return max(candidates, key=lambda name: pc.count_distinct(annotation_values[name]).as_py(), default=None)


def _build_questions(
    shard_reader: ShardReader,
    sample_columns: list[str],
    key_column: str | None,
    annotation_values: dict[str, pa.Array],
    values: Array,
    options: ReadOptions,
) -> list[Question]:
    questions = []
    configured_columns = set(select_columns(shard_reader.name_index, [*options.include, *options.variables]))
    dissimilar_columns = set(find_annotation_columns(sample_columns, values.T))
    ambiguous_columns = [
        name
        for name in sample_columns
        if name not in configured_columns and (name in dissimilar_columns or _ANNOTATION_PATTERN.fullmatch(name))
    ]
    first_column = sample_columns[0]
    if (
        key_column is None
        and first_column == shard_reader.names[0]
        and first_column not in configured_columns
        and _may_contain_row_names(shard_reader, first_column, values[0])
    ):
        text = f"No column of variable names was found, but the values of {first_column!r} are unique. Is it a sample?"
        questions.append(Question(text, {"labels": [first_column]}, [{"include": [first_column]}]))
        ambiguous_columns = [name for name in ambiguous_columns if name != first_column]
    if ambiguous_columns:
        formatted_names = format_list([repr(name) for name in ambiguous_columns])
        text = f"The names or values of {formatted_names} suggest row annotations, not samples."
        questions.append(Question(text, {"exclude": ambiguous_columns}, [{"include": ambiguous_columns}]))
    if (
        key_column
        and options.summary_rows != "keep"
        and (
            counter_names := annotation_values[key_column].filter(
                match_regex(annotation_values[key_column], COUNTER_ROW_PATTERN)
            )
        )
    ):
        text = (
            f"The rows {format_list([repr(name) for name in counter_names.to_pylist()])} "
            "look like counters, not variables."
        )
        rule = {"column": key_column, "matches": COUNTER_ROW_PATTERN, "reason": "a counter or a total"}
        questions.append(Question(text, {"drop_rows": [rule]}, [{"summary_rows": "keep"}]))
    return questions


def _may_contain_row_names(shard_reader: ShardReader, name: str, values: Array) -> bool:
    has_key_name = (
        _AXIS_PATTERN.fullmatch(name) or _ANNOTATION_PATTERN.fullmatch(name) or UNNAMED_COLUMN_PATTERN.fullmatch(name)
    )
    is_integer = is_number_type(shard_reader.get_dtype(name)) and (values % 1 == 0).all()
    return len(np.unique(values)) == len(values) and bool(
        (has_key_name and shard_reader.read_metadata.header_row) or (is_integer and len(values) > 50)
    )


def _update_metadata(
    read_metadata: ReadMetadata,
    wide_table: WideTable,
    sample_columns: list[str],
    key_column: str | None,
    unused_columns: list[str],
) -> None:
    assert read_metadata.reshape_metadata
    read_metadata.reshape_metadata.sample_columns = sample_columns
    read_metadata.label_reasons = dict.fromkeys(wide_table.labels, "it names the samples")
    counts = Counter(wide_table.variable_names)
    read_metadata.duplicate_names = [normalize_name(str(name)) for name, count in counts.items() if count > 1]
    dropped_count = len(read_metadata.reshape_metadata.skipped_rows)
    read_metadata.notes.append(
        f"The table was transposed: {format_count(len(sample_columns), 'column')} of the file became the rows, and"
        f" {len(wide_table.variable_names):,} of its rows the "
        f"variables{f', named by {key_column!r}' if key_column else ''}."
    )
    if dropped_count:
        read_metadata.notes.append(
            f"Before transposing, {format_count(dropped_count, 'row')} of the file had been dropped."
        )
    if unused_columns:
        read_metadata.notes.append(
            f"Non-sample columns were dropped: {format_list([repr(name) for name in unused_columns], 100)}."
            " `include` makes a numeric one a sample."
        )
    if read_metadata.duplicate_names:
        read_metadata.notes.append(
            f"Duplicate variable names were numbered: {format_list(read_metadata.duplicate_names)}."
        )
