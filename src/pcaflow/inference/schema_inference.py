"""Combine the scans of all shards: infer roles, run the detectors, and merge the moments and dropped rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

from pcaflow.errors import PcaflowError, format_list
from pcaflow.inference import validation
from pcaflow.inference.column_subsets import SubsetReader
from pcaflow.inference.detectors import (
    aggregate_rows,
    code_columns,
    few_columns,
    long_format,
    missing_values,
    non_numeric_values,
    sentinel_values,
    symmetric_matrix,
    transposed_table,
)
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.detectors.literal_levels import describe_literal_levels, find_literal_levels
from pcaflow.inference.roles import infer_roles
from pcaflow.inference.row_names import DroppedRow, iter_dropped_rows, select_row_labels
from pcaflow.inference.scan import ScanOptions, scan_batches
from pcaflow.inference.shard_scans import ScannedShard, ShardCollection, sum_counts
from pcaflow.numerics.moments import Moments, merge_all_moments
from pcaflow.numerics.scaling import MAX_GRAM_SIZE, check_gram_size, is_wide
from pcaflow.questions import Question, Questions
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import InferenceSettings
from pcaflow.table.cleaning import CleaningOptions
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN, NameIndex
from pcaflow.table.columns import (
    REASON_CONFIGURED,
    REASON_EMPTY,
    ROLE_ANALYZED,
    ROLE_ANALYZED_CATEGORY,
    ROLE_EXCLUDED,
    ROLE_SUPPLEMENTARY,
    ROLE_WEIGHT,
    Column,
)
from pcaflow.table.row_rules import describe_applied_rules
from pcaflow.table.shard_reader import ShardReader
from pcaflow.table.table import SourceFormat, Table


class InferenceResult:
    """The inferred schema of a table, computed from the scans of its shards.

    `open_shard` opens a shard by its ID, for the detectors and for rescans.
    """

    def __init__(
        self, scanned_shards: list[ScannedShard], settings: InferenceSettings, open_shard: Callable[[str], ShardReader]
    ) -> None:
        # Several detectors read the first shard, which is slow to open if it is wide.
        self.settings, self.open_shard = settings, lru_cache(maxsize=1)(open_shard)
        self.shards = ShardCollection(scanned_shards, settings, self.open_shard)
        self.column_names, self.read_metadata = (
            scanned_shards[0].statistics.column_names,
            scanned_shards[0].statistics.read_metadata,
        )
        cleaning = CleaningOptions.from_settings(
            self.read_metadata.remove_applied_settings(settings), NameIndex(self.column_names)
        )
        self.cleaning = replace(cleaning, nondetects=bool(settings.nondetects))
        self.source_description = format_list([file_shards[0].file_name for file_shards in self.shards.file_groups], 2)
        self.row_label_column: str | None = None

    def build_table(self) -> tuple[Table, Moments | None]:
        """Return the table and the moments of its raw variables, which are None if they have missing values.

        Raises `Questions` if a detector needs a setting from the user.
        """
        self._preserve_literal_levels()
        context = self._build_context()
        symmetric_matrix.check_not_symmetric(context)
        self._raise_questions(
            transposed_table.detect_transposed_table(context) or long_format.detect_long_format(context)
        )
        aggregates = self._drop_aggregate_rows(context)
        if notes := aggregates.notes:
            context = self._build_context()
        context, code_questions = code_columns.resolve_code_columns(context)
        self._raise_questions(code_questions)
        self._raise_questions(
            [*sentinel_values.detect_sentinel_values(context), *non_numeric_values.detect_non_numeric_values(context)]
        )
        self._validate_values(context)
        self._raise_questions(aggregates.questions)
        validation.check_row_count(self.source_description, context.profile.row_count)
        self._raise_questions(few_columns.detect_too_few_columns(context))
        validation.check_column_count(self.source_description, context.columns)
        variables = context.get_column_names(ROLE_ANALYZED)
        self._rescan_stale_shards(variables, with_cross_products=False)
        shard_statistics = [shard.statistics for shard in self.shards]
        retained_row_count = sum(statistics.retained_row_count for statistics in shard_statistics)
        incomplete_row_count = sum(statistics.incomplete_row_count for statistics in shard_statistics)
        missing_counts = sum_counts(statistics.missing_counts for statistics in shard_statistics)
        self._raise_questions(
            missing_values.detect_excess_missing_values(
                context, missing_counts, retained_row_count, incomplete_row_count
            )
        )
        validation.check_row_count(self.source_description, retained_row_count)
        if not self.settings.top:
            check_gram_size(min(retained_row_count, len(variables)))
        with_cross_products = not is_wide(retained_row_count, len(variables)) and len(variables) <= MAX_GRAM_SIZE
        moments = self._merge_moments(variables, with_cross_products)
        return self._assemble_table(context, notes), moments

    def iter_dropped_rows(self) -> Iterator[DroppedRow]:
        """Yield the dropped rows of every shard. Their labels are available only after `build_table`."""
        for shard in self.shards:
            yield from iter_dropped_rows(shard, self.row_label_column, self.open_shard)

    @staticmethod
    def _raise_questions(questions: list[Question]) -> None:
        if questions:
            raise Questions(questions)

    def _preserve_literal_levels(self) -> None:
        if not self.cleaning.categories:
            return
        readers = (self.open_shard(shard.shard_id) for shard in self.shards)
        literal_levels = find_literal_levels(
            readers, self.shards.merge_profiles(), self.cleaning, self.read_metadata.value_labels
        )
        if literal_levels:
            self.cleaning = replace(self.cleaning, literal_levels=literal_levels)
            self.shards.literal_levels = literal_levels
            for shard in self.shards:
                self.shards.rescan_shard(shard, ScanOptions(len(self.shards.members) > 1))

    def _build_context(self) -> DetectorContext:
        profile = self.shards.merge_profiles()
        if not profile.row_count:
            raise PcaflowError(
                f"{self.source_description}: There is no row of data{describe_applied_rules(self.cleaning.drop_rows)}."
            )
        exact_dtypes = {name: dtype for shard in self.shards for name, dtype in shard.statistics.exact_dtypes.items()}
        columns = infer_roles(profile, self.cleaning, self.read_metadata, exact_dtypes)
        if len(columns) < len(self.column_names):
            inferred_columns, excluded_names = {column.name: column for column in columns}, set(self.cleaning.exclude)
            columns = [
                inferred_columns.get(name)
                or Column(
                    name,
                    ROLE_EXCLUDED,
                    REASON_CONFIGURED if name in excluded_names else "it holds nested or binary data",
                )
                for name in self.column_names
            ]
        columns = [
            column
            for column in columns
            if not (column.reason == REASON_EMPTY and UNNAMED_COLUMN_PATTERN.fullmatch(column.name))
        ]
        subset_reader = SubsetReader(self.open_shard, self.cleaning)
        return DetectorContext(
            self.settings, self.cleaning, self.read_metadata, profile, columns, self.shards, subset_reader
        )

    def _drop_aggregate_rows(self, context: DetectorContext) -> aggregate_rows.AggregateRows:
        """Rescan the shards that contain aggregate rows without those rows, and return the detector's result."""
        aggregates = aggregate_rows.find_aggregate_rows(context)
        for shard in self.shards:
            if rows_by_reason := aggregates.rows_by_shard.get(shard.shard_id):
                self.shards.rescan_shard(
                    shard, ScanOptions(len(self.shards.members) > 1, aggregate_rows=rows_by_reason)
                )
        return aggregates

    def _validate_values(self, context: DetectorContext) -> None:
        numeric_names = set(context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT))
        required_names = set(context.get_column_names(ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY, ROLE_WEIGHT))
        for shard in self.shards:
            validation.check_numeric_values(
                shard.display_name, shard.row_offset, shard.statistics.profile, numeric_names, self.cleaning
            )
            validation.check_weights(shard.display_name, shard.row_offset, shard.statistics, self.cleaning)
            validation.check_no_missing_values(
                shard.display_name, shard.row_offset, shard.statistics.profile, required_names, self.cleaning
            )

    def _rescan_stale_shards(self, variables: list[str], with_cross_products: bool) -> None:
        """Rescan each shard whose provisional variables gave other rows than `variables`, or no cross products."""
        required_names = set(variables)
        for shard in self.shards:
            statistics = shard.statistics
            if statistics.variables == variables and (statistics.has_cross_products or not with_cross_products):
                continue
            extra_names = set(statistics.variables) - required_names
            # If missing values are retained, a value in an extra column may have retained an otherwise empty row.
            affected_names = (
                statistics.missing_counts
                if self.cleaning.is_imputation_enabled
                else extra_names.intersection(statistics.missing_counts)
            )
            has_same_rows = required_names.issubset(statistics.variables) and not (extra_names and affected_names)
            if statistics.profile.row_count and (
                not has_same_rows or (with_cross_products and not statistics.has_cross_products)
            ):
                self.shards.rescan_shard(
                    shard,
                    ScanOptions(
                        len(self.shards.members) > 1, variables, with_cross_products or None, statistics.aggregate_rows
                    ),
                )

    def _merge_moments(self, variables: list[str], with_cross_products: bool) -> Moments | None:
        if not variables or any(
            shard.statistics.retained_missing_counts.keys() - self.cleaning.categories for shard in self.shards
        ):
            return None
        self._rescan_stale_shards(variables, with_cross_products)

        def iter_selected_moments() -> Iterator[Moments]:
            for shard in self.shards:
                if moments := shard.scan_result.load_moments():
                    if shard.statistics.variables != variables or moments.has_cross_products != with_cross_products:
                        variable_indices = {name: index for index, name in enumerate(shard.statistics.variables)}
                        moments = moments.select_columns(
                            [variable_indices[name] for name in variables], with_cross_products
                        )
                    yield moments

        return merge_all_moments(iter_selected_moments())

    def _assemble_table(self, context: DetectorContext, aggregate_notes: list[str]) -> Table:
        shard_statistics = [shard.statistics for shard in self.shards]
        analysed_names = context.get_column_names(ROLE_ANALYZED, ROLE_ANALYZED_CATEGORY)
        missing_counts = sum_counts(statistics.retained_missing_counts for statistics in shard_statistics)
        censored_counts = sum_counts(statistics.censored_counts for statistics in shard_statistics)
        reader_notes = dict.fromkeys(note for statistics in shard_statistics for note in statistics.read_metadata.notes)
        output_names = {column.name for column in context.columns if column.role != ROLE_EXCLUDED}
        table = Table(
            columns=context.columns,
            cleaning=self.cleaning,
            shards=[shard.metadata for shard in self.shards],
            source_row_count=sum(statistics.read_metadata.row_count for statistics in shard_statistics),
            header_row_count=sum(statistics.read_metadata.header_row > 0 for statistics in shard_statistics),
            source_format=SourceFormat.from_read_metadata(self.read_metadata),
            dropped_counts=dict(
                sum_counts(statistics.dropped_row_counts for statistics in shard_statistics).most_common()
            ),
            missing_counts={name: missing_counts[name] for name in analysed_names if name in missing_counts},
            censored_counts={name: censored_counts[name] for name in analysed_names if name in censored_counts},
            notes=[
                *reader_notes,
                *aggregate_notes,
                *non_numeric_values.describe_non_numeric_values(context),
                *describe_literal_levels(self.cleaning),
            ],
            units=self.read_metadata.units,
            descriptions=self.read_metadata.descriptions,
            value_labels={
                name: codes for name, codes in self.read_metadata.value_labels.items() if name in output_names
            },
        )
        key, caption = select_row_labels(table.labels, self.shards.members, self.open_shard)
        self.row_label_column = key or caption
        return replace(table, key_column=key, caption_column=caption)


def infer_schema(reader: ShardReader, file_name: str, settings: Settings) -> InferenceResult:
    """Scan a single-shard table, such as one in memory. `file_name` identifies it in messages."""
    inference_settings = InferenceSettings.from_settings(settings)
    shard = ScannedShard("", file_name, scan_batches(reader, inference_settings, ScanOptions()))
    return InferenceResult([shard], inference_settings, lambda _: reader)
