"""Match new rows to a model's schema. No detector runs, so a row's result never depends on the other rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pcaflow.errors import PcaflowError, format_list, format_suggestion
from pcaflow.inference import validation
from pcaflow.inference.profile import ColumnProfile
from pcaflow.inference.roles import infer_roles
from pcaflow.inference.scan import ScanOptions, scan_columns
from pcaflow.inference.shard_scans import ScannedShard
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_EXCLUDED, Column
from pcaflow.table.row_filter import (
    CleanBatch,
    RowFilter,
    get_parse_options,
    get_value_labels,
    list_required_columns,
    make_clean_batch,
    parse_batch_columns,
)
from pcaflow.table.schema import TableSchema
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import Table


def scan_matched_shard(
    reader: ShardReader, schema: TableSchema, file_name: str, is_training_data: bool = False, row_offset: int = 0
) -> tuple[ScannedShard, CleaningOptions]:
    """Validate a shard that follows `row_offset` rows of its file. Return its scan, under the names of `schema`.

    If `is_training_data`, aggregate rows and rows without a weight are dropped, as they were in the fit.
    """
    source_names = _match_column_names(reader, schema, file_name)
    cleaning = _adapt_cleaning(schema, source_names, is_training_data)
    model_names = {source_name: name for name, source_name in source_names.items()}
    skipped_names = set(schema.excluded_columns) - {cleaning.weights}
    column_names = [
        name
        for source_name in reader.names
        if (name := model_names.get(source_name, source_name)) not in skipped_names
        and reader.has_scalar_dtype(source_name)
    ]
    aggregate_rows = {
        reason: [row_number - row_offset for row_number in row_numbers]
        for reason, row_numbers in (schema.aggregate_rows.get(file_name, {}) if is_training_data else {}).items()
    }
    options = ScanOptions(False, schema.variables, False, aggregate_rows)
    shard = ScannedShard("", file_name, scan_columns(reader, cleaning, column_names, options), row_offset)
    validation.check_structure(file_name, row_offset, shard.statistics)
    _validate_values(file_name, shard.statistics.profile, schema, cleaning, row_offset)
    return shard, cleaning


def build_matched_table(shards: Sequence[ScannedShard], schema: TableSchema, cleaning: CleaningOptions) -> Table:
    """Return the table of one file's `shards`, with the variables of `schema` in order."""
    read_metadata, variables = shards[0].statistics.read_metadata, set(schema.variables)
    profile = ColumnProfile.from_profiles([shard.statistics.profile for shard in shards])
    exact_dtypes = {name: dtype for shard in shards for name, dtype in shard.statistics.exact_dtypes.items()}
    # Columns unknown to the model are passed through if they are inferred to be labels.
    other_columns = [
        replace(column, role=ROLE_EXCLUDED) if column.role == ROLE_ANALYZED else column
        for column in infer_roles(profile, cleaning, read_metadata, exact_dtypes)
        if column.name not in variables
    ]
    return Table(
        columns=[*other_columns, *(Column(name, ROLE_ANALYZED) for name in schema.variables)],
        cleaning=cleaning,
        shards=[shard.metadata for shard in shards],
        source_row_count=sum(shard.statistics.read_metadata.row_count for shard in shards),
        value_labels=read_metadata.value_labels,
    )


def iter_matched_batches(reader: ShardReader, schema: TableSchema, file_name: str) -> Iterator[CleanBatch]:
    """Yield the rows that can be scored, in one pass and without their labels."""
    cleaning = _adapt_cleaning(schema, _match_column_names(reader, schema, file_name), is_training_data=False)
    parse_options, value_labels = get_parse_options(reader, cleaning), get_value_labels(reader, cleaning.categories)
    for batch in reader.iter_batches(list_required_columns(cleaning, *schema.variables)):
        parsed = parse_batch_columns(batch, schema.variables, cleaning, parse_options)
        if parsed.value_types is not None:
            row_filter = RowFilter(batch.row_numbers)
            row_filter.drop_by_rules(batch, cleaning, parse_options, {})
            row_mask = row_filter.row_mask
            profile = ColumnProfile.create_empty(schema.variables)
            profile.add_batch(
                batch.row_numbers[row_mask], parsed.filter_rows(row_mask), batch.columns, np.flatnonzero(row_mask)
            )
            _validate_values(file_name, profile, schema, cleaning)
        clean_batch = make_clean_batch(batch, parsed, cleaning, parse_options, schema.variables, {})
        if len(clean_batch.row_numbers):
            yield replace(clean_batch, value_labels=value_labels)


def _match_column_names(reader: ShardReader, schema: TableSchema, file_name: str) -> dict[str, str]:
    """Return the source name of each column of `schema` that `reader` has, keyed by the model's name."""
    required_names = [*schema.variables, *schema.categories]
    model_names = dict.fromkeys(
        [*required_names, *schema.labels, *schema.excluded_columns, *list_required_columns(schema.cleaning)]
    )
    source_names = reader.name_index.match_names(model_names)
    if missing_names := [name for name in required_names if name not in source_names]:
        unused_names = sorted(set(reader.names) - set(source_names.values()))
        hint = format_suggestion(missing_names[0], unused_names) if unused_names and len(missing_names) == 1 else ""
        formatted_names = format_list([repr(name) for name in missing_names], 30)
        raise PcaflowError(f"{file_name} lacks columns that the model needs: {formatted_names}. {hint}".strip())
    # A duplicate name is accepted if the training data had as many duplicates, which are matched in order.
    unmatched_names = set(reader.names) - set(source_names.values())
    for name in reader.read_metadata.duplicate_names:
        is_required = any(source_names[model_name] == name for model_name in required_names)
        if is_required and any(other_name.startswith(f"{name} (") for other_name in unmatched_names):
            raise PcaflowError(f"{file_name} has more than one column named {name!r}; the model expects exactly one.")
    return source_names


def _adapt_cleaning(schema: TableSchema, source_names: dict[str, str], is_training_data: bool) -> CleaningOptions:
    model_cleaning = schema.cleaning
    return replace(
        model_cleaning,
        labels=[name for name in schema.labels if name in source_names],
        include=schema.variables,
        exclude=[],
        variables=[],
        supplementary=[],
        weights=model_cleaning.weights if is_training_data else None,
        drop_rows=[rule for rule in model_cleaning.drop_rows if rule.column in source_names],
    )


def _validate_values(
    file_name: str, profile: ColumnProfile, schema: TableSchema, cleaning: CleaningOptions, row_offset: int = 0
) -> None:
    validation.check_numeric_values(file_name, row_offset, profile, set(schema.variables), cleaning)
    validation.check_no_missing_values(
        file_name, row_offset, profile, {*schema.variables, *schema.categories}, cleaning
    )
