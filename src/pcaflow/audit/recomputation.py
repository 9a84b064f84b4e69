"""Recompute from the source independently: other readers, pandas and SciPy to preprocess, and LAPACK's SVD.

The sheet, header, rows and columns are taken from the results. Any number taken from them is reported.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.clustering import check_source_clusters
from pcaflow.audit.reference_parsing import ReferenceParser
from pcaflow.audit.reference_preprocessing import ReferencePreprocessor
from pcaflow.audit.reference_readers import READER_NAMES, format_value, read_with_reference_reader
from pcaflow.audit.reference_reshaping import join_metadata, reshape_frame
from pcaflow.audit.reference_row_rules import check_row_rules, check_source_rules
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.audit.variant_recomputation import audit_variants
from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Mask
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.categories import IndicatorEncoder, ValueLabelDecoder
from pcaflow.preprocessing.levels import LevelIndex, map_levels
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.settings.analysis import Settings
from pcaflow.statistics.clustering.records import CLUSTER_COLUMN
from pcaflow.storage.files import InputFiles
from pcaflow.storage.manifest import SCORES
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.rows import load_table
from pcaflow.storage.shards import open_stored_shard
from pcaflow.table.column_names import NameIndex
from pcaflow.table.columns import ROLE_SUPPLEMENTARY
from pcaflow.table.read_metadata import ReadMetadata
from pcaflow.table.row_filter import get_value_labels
from pcaflow.table.writing import iter_csv_rows, make_component_names

MAX_ELEMENT_COUNT = 500_000_000
TOLERANCE = 1e-9
DROPPED_ROWS_FILE = "dropped_rows.csv"
MISSING_VALUE_PREFIX = "missing value in "


@dataclass(frozen=True)
class SourceRows:
    """The retained rows of one source file."""

    file: str
    frame: pd.DataFrame  # the columns that the table uses, under the table's names
    parser: ReferenceParser
    value_labels: dict[str, dict[str, str]]


def run_deep_audit(stored: StoredResults) -> list[str]:
    """Recompute the results from the source, and return lines on what was compared and what was reused."""
    for key, problem in stored.source_errors.items():
        if key not in ("align", "display_names"):
            raise PcaflowError(f"--deep needs the source. {problem}")
    frames: dict[str, pd.DataFrame] = {}  # by shard; the variants share the reading

    def audit_fit(files: InputFiles, settings: Settings, model: Model) -> list[str]:
        return _DeepAudit(stored, files, settings, model, frames).run_checks()

    files = stored.create_files(stored.path)
    return [*audit_fit(files, stored.plan.settings, load_model(files)), *audit_variants(stored, audit_fit)]


class _DeepAudit:
    def __init__(
        self,
        stored: StoredResults,
        files: InputFiles,
        settings: Settings,
        model: Model,
        frames: dict[str, pd.DataFrame],
    ) -> None:
        self.stored, self.files, self.settings, self.frames = stored, files, settings, frames
        self.table, self.model = load_table(files), model
        self.dropped_rows: dict[str, dict[int, str]] = defaultdict(dict)
        for file, row, reason, *_ in islice(iter_csv_rows(self.files.get_input_path("dropped")), 1, None):
            self.dropped_rows[file][int(row)] = reason

    def run_checks(self) -> list[str]:
        table, shards = self.table, self.stored.plan.shards
        if table.retained_row_count * len(table.variables) > MAX_ELEMENT_COUNT:
            raise PcaflowError(f"--deep holds the table in memory, and is limited to {MAX_ELEMENT_COUNT:,} cells.")
        sources = [self._read_source(name) for name, shard in shards.items() if shard.index == 0]
        if (row_count := sum(len(source.frame) for source in sources)) != table.retained_row_count:
            raise BadArtifactError(
                DROPPED_ROWS_FILE, f"the source leaves {row_count} rows, not {table.retained_row_count}"
            )
        reference, inlier_mask = self._preprocess_rows(sources)
        scaled = self._scale_values(reference, inlier_mask)
        error = self._check_spectrum(scaled[inlier_mask], reference.weights[inlier_mask])
        scores = pa.concat_tables(
            pq.ParquetFile(pa.OSFile(str(partition))).read() for partition in self.files.list_input_files("scores")
        )
        stored_scores = np.column_stack(
            [scores[name].to_numpy() for name in make_component_names(self.model.component_count)]
        )
        if (
            not np.abs(stored_scores - scaled @ self.model.components).max()
            <= 100 * TOLERANCE * np.abs(stored_scores).max()
        ):
            raise BadArtifactError(SCORES, "they are not the source's projected rows")
        self._check_labels(sources, scores)
        cluster_lines = []
        if self.model.cluster_centers is not None:
            values = np.vstack([source.parser.parse_frame(source.frame[table.variables])[0] for source in sources])
            rows = scores[CLUSTER_COLUMN].to_numpy(), scaled @ self.model.components, reference.weights, inlier_mask
            cluster_lines.append(check_source_clusters(self.files, *rows, table.variables, values))
        readers = " and ".join(sorted({READER_NAMES[shard.format] for shard in shards.values()}))
        return [
            (
                f"read by {readers} and solved by SVD, the eigenvalues agree to {error:.1e}·λ₁;"
                " so do the eigenvectors and scores"
            ),
            "every row of the source is scored under its own labels, or is in dropped_rows.csv",
            *cluster_lines,
            *(f"taken from the results: {description}" for description in reference.reused_parameters),
        ]

    def _read_source(self, name: str) -> SourceRows:
        shard, table, paths = self.stored.plan.shards[name], self.table, self.stored.plan.paths
        shard_reader = open_stored_shard(self.files, name)
        read_metadata, dropped_rows = shard_reader.read_metadata, self.dropped_rows[shard.file_name]
        if read_metadata.encoding == "utf-8":  # also reported by an ASCII shard of a file in another encoding
            siblings = (
                other for other, entry in self.stored.plan.shards.items() if entry.source_key == shard.source_key
            )
            encodings = {open_stored_shard(self.files, other).read_metadata.encoding for other in siblings} - {"utf-8"}
            read_metadata = replace(read_metadata, encoding=next(iter(encodings), "utf-8"))
        parser = ReferenceParser(read_metadata.decimal_separator, table.cleaning)
        if name not in self.frames:
            path, layout = Path(paths[shard.source_key]), _get_original_layout(read_metadata)
            self.frames[name] = read_with_reference_reader(path, shard.format, shard.file_name, layout, self.settings)
        frame = self.frames[name] if self.stored.plan.settings.sensitivity else self.frames.pop(name)
        if reshaping := read_metadata.reshape_metadata:
            source_dropped_rows = self.dropped_rows[f"{shard.file_name} (before it was {reshaping.operation})"]
            check_source_rules(frame, source_dropped_rows, self.settings, read_metadata, shard.file_name)
            frame = frame.loc[~frame.index.isin(source_dropped_rows)]
            frame = reshape_frame(frame, read_metadata, shard_reader.names, self.settings, parser)
        if read_metadata.join_metadata:
            frame = join_metadata(frame, read_metadata.join_metadata, Path(paths["metadata"]))
        check_row_rules(frame, dropped_rows, table.cleaning.drop_rows, parser, shard.file_name)
        lookup = NameIndex(frame.columns)
        numeric_columns = [*table.variables, *filter(None, [table.cleaning.weights])]
        source_names = {
            name: lookup.require_name(name, shard.file_name) for name in [*numeric_columns, *table.categories]
        }
        source_names |= {
            column.name: source_name for column in table.labels if (source_name := lookup.find_name(column.name))
        }
        frame = frame[list(source_names.values())].set_axis(list(source_names), axis=1)
        missing_columns = pd.Series(
            {
                row: reason.removeprefix(MISSING_VALUE_PREFIX)
                for row, reason in dropped_rows.items()
                if reason.startswith(MISSING_VALUE_PREFIX)
            },
            dtype=object,
        )
        for column, row_numbers in (
            missing_columns[missing_columns.isin(numeric_columns)].groupby(missing_columns).groups.items()
        ):
            if (has_value := ~np.isnan(parser.parse_frame(frame.reindex(row_numbers)[[column]])[0][:, 0])).any():
                raise BadArtifactError(
                    DROPPED_ROWS_FILE,
                    f"row {row_numbers[has_value][0]} of {shard.file_name} does have a value in {column!r}",
                )
        return SourceRows(
            shard.file_name,
            frame.loc[~frame.index.isin(dropped_rows)],
            parser,
            get_value_labels(shard_reader, list(source_names)),
        )

    def _preprocess_rows(self, sources: list[SourceRows]) -> tuple[ReferencePreprocessor, Mask]:
        table, weight_column = self.table, self.table.cleaning.weights
        parsed = [source.parser.parse_frame(source.frame[table.variables]) for source in sources]
        values, censoring_direction = (np.vstack(arrays) for arrays in zip(*parsed, strict=True))
        weights = np.ones(len(values))
        if weight_column is not None:
            weights = np.concatenate([s.parser.parse_frame(s.frame[[weight_column]])[0][:, 0] for s in sources])
        levels = pd.concat([self._read_levels(source) for source in sources], ignore_index=True)
        reference = ReferencePreprocessor(self.settings, self.model.preprocessor, table.variables, values, weights)
        with np.errstate(all="ignore"):
            inlier_mask = reference.preprocess_values(censoring_direction, levels)
        if not (np.isfinite(reference.values).all() and (weights > 0).all()):
            raise BadArtifactError(DROPPED_ROWS_FILE, "a retained row has no usable number in the source")
        return reference, inlier_mask

    def _read_levels(self, source: SourceRows) -> pd.DataFrame:
        """Return the categorical columns with the model's level names, using the stored level normalization."""
        columns = {}
        for name in self.table.categories:
            column = source.frame[name]
            if column.dtype in (np.float16, np.float32):  # widened, its 0.1 would be 0.10000000149
                column = column.astype(str).astype(np.float64)
            columns[name] = pa.array(map(format_value, column), pa.string())
        rows = RowBatch(np.empty((len(source.frame), 0)), categories=columns, value_labels=source.value_labels)
        levels = {}
        for step in self.model.preprocessor.steps:
            if isinstance(step, ValueLabelDecoder):
                rows = step.transform(rows, [])
            elif isinstance(step, IndicatorEncoder):
                for name, level_fractions in step.level_fractions.items():
                    levels[name] = map_levels(rows.categories[name], LevelIndex(level_fractions).find_level).to_pylist()
        return pd.DataFrame(levels, dtype=object)

    def _scale_values(self, reference: ReferencePreprocessor, inlier_mask: Mask) -> Array:
        method, variables = self.settings.scaling, self.model.scaling.variables
        index_by_name = {name: index for index, name in enumerate(reference.names)}
        for name in (name for name in variables if name not in index_by_name):
            raise BadArtifactError("model.json", f"the source gives no variable {name!r}")
        excluded_values = np.delete(reference.values[inlier_mask], [index_by_name[name] for name in variables], axis=1)
        if (np.ptp(excluded_values, axis=0) > TOLERANCE * np.abs(excluded_values).max(axis=0, initial=0)).any():
            raise BadArtifactError("model.json", "it omits a column that varies in the source")
        values = reference.values[:, [index_by_name[name] for name in variables]]
        weights = reference.weights * inlier_mask / reference.weights[inlier_mask].sum()
        if method != "none":
            for _ in range(2):  # the second pass removes what rounding left of a large offset
                values -= weights @ values
        if method != "standardize":
            return values
        deviations = np.sqrt(weights @ values**2 * inlier_mask.sum() / (inlier_mask.sum() - 1))
        return values / [reference.scales.get(n, deviation) for n, deviation in zip(variables, deviations, strict=True)]

    def _check_spectrum(self, scaled: Array, weights: Array) -> float:
        model, stored_eigenvalues = self.model, load_spectrum(self.files).eigenvalues
        factor = scaled * np.sqrt(weights / weights.mean() / (len(scaled) - 1))[:, None]
        _, singular_values, right_vectors = np.linalg.svd(factor, full_matrices=False)
        eigenvalues, common_count = singular_values**2, min(len(singular_values), len(stored_eigenvalues))
        error = float(np.abs(eigenvalues[:common_count] - stored_eigenvalues[:common_count]).max() / eigenvalues[0])
        if not error <= TOLERANCE:
            raise BadArtifactError("variance.csv", f"the source's SVD gives eigenvalues that differ by {error:.1e}·λ₁")
        # The residual tests the stored components without matching signs or ties.
        residual = (
            right_vectors.T @ (eigenvalues[:, None] * (right_vectors @ model.components))
            - model.components * model.eigenvalues
        )
        if not np.linalg.norm(residual, axis=0).max() <= TOLERANCE * eigenvalues[0]:
            raise BadArtifactError("eigenvectors.csv", "they are not singular vectors of the source")
        return error

    def _check_labels(self, sources: list[SourceRows], scores: pa.Table) -> None:
        start = 0
        for source in sources:
            frame, source_scores = source.frame, scores[start : start + len(source.frame)]
            start += len(frame)
            value_labels = self.table.value_labels | source.value_labels
            if "row" in source_scores.column_names[len(self.table.labels) :] and not np.array_equal(
                source_scores["row"], frame.index
            ):
                raise BadArtifactError(SCORES, f"its row numbers are not those of {source.file}")
            for column, stored_labels in zip(self.table.labels, source_scores.columns, strict=False):
                if column.name not in frame:
                    continue
                source_values, labels = frame[column.name].tolist(), stored_labels.to_pylist()
                if (
                    column.role == ROLE_SUPPLEMENTARY
                ):  # numeric, so it may have missing values, flags and censoring limits
                    source_values = source.parser.parse_frame(frame[[column.name]])[0][:, 0].tolist()
                elif pa.types.is_string(stored_labels.type) and (label_by_code := value_labels.get(column.name)):
                    source_values = [label_by_code.get(format_value(value), value) for value in source_values]
                if (index := source.parser.find_first_mismatch(labels, source_values)) is not None:
                    location = f"row {frame.index[index]} of {source.file}"
                    problem = (
                        f"its label {column.name!r} is {labels[index]!r}, but {location} has {source_values[index]!r}"
                    )
                    raise BadArtifactError(SCORES, problem)


def _get_original_layout(read_metadata: ReadMetadata) -> ReadMetadata:
    reshaping = read_metadata.reshape_metadata
    return (
        replace(read_metadata, header_row=reshaping.header_row, skipped_rows=reshaping.skipped_rows)
        if reshaping
        else read_metadata
    )
