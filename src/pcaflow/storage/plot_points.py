"""Load the rows to plot: all rows or, for a long table, the sample and the top outliers, which a sample may omit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.sampling import Sample
from pcaflow.statistics.outliers import compute_distances
from pcaflow.statistics.row_diagnostics import Outlier, RowDiagnostics
from pcaflow.statistics.sampling import MAX_SAMPLE_ROWS
from pcaflow.storage.files import InputFiles
from pcaflow.storage.fit_results import load_row_diagnostics
from pcaflow.storage.model import load_spectrum
from pcaflow.storage.sample import load_sample
from pcaflow.table.column_names import NameIndex
from pcaflow.table.table import Table
from pcaflow.table.writing import make_component_names


@dataclass(frozen=True)
class PlotPoints:
    table: Table
    scores: Array  # (points, components); includes the second component even if only one is retained
    t2: Array
    q: Array
    row_numbers: Indices  # one-based, in the source file
    labels: dict[str, pa.Array]
    weights: Array | None
    scaled: Array  # the scaled values of the first len(scaled) points; may be empty
    rotated_scores: Array | None = None
    clusters: Indices | None = None  # one-based

    @staticmethod
    def from_files(files: InputFiles, table: Table, model: Model) -> PlotPoints:
        points = PlotPoints._load_points(files, table, model)
        return (
            points if model.cluster_centers is None else replace(points, clusters=model.assign_clusters(points.scores))
        )

    @staticmethod
    def _load_points(files: InputFiles, table: Table, model: Model) -> PlotPoints:
        sample, diagnostics = load_sample(files), load_row_diagnostics(files)
        is_complete_sample = len(sample.values) == table.retained_row_count
        if (
            table.retained_row_count <= MAX_SAMPLE_ROWS
            and model.component_count > 1
            and (is_complete_sample or sample.weights is None)
        ):
            return _load_all_points(files, table, model, sample)
        sample_distances = compute_distances(sample.values, model.eigenvalues, model.components)
        outliers = _get_top_outliers(diagnostics)
        outlier_row_numbers = pa.array([row.row_number for row in outliers], pa.int64())
        sampled_outliers = sample.rows.filter(pc.is_in(sample.rows["row"], outlier_row_numbers))
        sampled_keys = set(zip(sampled_outliers["file"].to_pylist(), sampled_outliers["row"].to_pylist(), strict=True))
        extra_outliers = list(
            {
                (row.file, row.row_number): row for row in outliers if (row.file, row.row_number) not in sampled_keys
            }.values()
        )
        labels = {}
        for label_index, column in enumerate(table.labels):
            values = sample.rows.column(label_index)
            extra_texts = [None if (value := row.labels[label_index]) is None else str(value) for row in extra_outliers]
            # Casting from text loses no digits, whatever the label's type.
            extra_values = pa.array(extra_texts, pa.string()).cast(values.type)
            labels[column.name] = pa.concat_arrays([*values.chunks, extra_values])
        weights = np.ones(len(sample.values)) if sample.weights is None else sample.weights
        components = load_spectrum(files).components[:, : max(2, model.component_count)]
        return PlotPoints(
            table=table,
            scores=np.vstack([sample.values @ components, *(row.scores for row in extra_outliers)]),
            t2=np.append(sample_distances.t2, [row.t2 for row in extra_outliers]),
            q=np.append(sample_distances.q, [row.q for row in extra_outliers]),
            row_numbers=np.array([*sample.rows["row"].to_numpy(), *(row.row_number for row in extra_outliers)]),
            labels=labels,
            weights=np.append(weights, np.zeros(len(extra_outliers))),  # outliers are not a random sample
            scaled=sample.values,
        )

    def resolve_label(self, requested_name: str, setting: str) -> str:
        """Return the label that matches `requested_name`, ignoring case. Errors name `setting`."""
        analyzed_names = NameIndex([*self.table.variables, *self.table.categories])
        if analyzed_names.find_name(requested_name) and requested_name not in self.labels:
            raise PcaflowError(
                f"{setting}: {requested_name!r} is analysed. To use it here, list it under `supplementary`."
            )
        if not self.labels:
            raise PcaflowError(f"{setting}: there is no label {requested_name!r}, as the table has no labels.")
        return NameIndex(self.labels, "label").require_name(requested_name, setting)

    @cached_property
    def level_counts(self) -> dict[str, int]:
        """The number of distinct non-missing values of each label."""
        return {name: len(values.unique()) - min(values.null_count, 1) for name, values in self.labels.items()}


def _get_top_outliers(diagnostics: RowDiagnostics) -> list[Outlier]:
    return [*diagnostics.top_outliers["t2"], *diagnostics.top_outliers["q"]]


def _load_all_points(files: InputFiles, table: Table, model: Model, sample: Sample) -> PlotPoints:
    scores, distance_table = _read_partitions(files, "scores"), _read_partitions(files, "distances", ["T2", "Q"])
    numeric_columns = scores.select(range(len(table.labels), scores.num_columns))

    def stack_columns(prefix: str) -> Array:
        return np.array(
            [numeric_columns[name].to_numpy() for name in make_component_names(model.component_count, prefix)]
        ).T

    return PlotPoints(
        table=table,
        scores=stack_columns("PC"),
        t2=distance_table["T2"].to_numpy(),
        q=distance_table["Q"].to_numpy(),
        row_numbers=numeric_columns["row"].to_numpy(),
        labels={
            column.name: scores.column(label_index).combine_chunks() for label_index, column in enumerate(table.labels)
        },
        weights=sample.weights,
        scaled=sample.values if len(sample.values) == table.retained_row_count else sample.values[:0],
        rotated_scores=stack_columns("RC") if "RC1" in numeric_columns.column_names else None,
    )


def _read_partitions(files: InputFiles, name: str, columns: list[str] | None = None) -> pa.Table:
    return pa.concat_tables(
        pq.ParquetFile(pa.OSFile(str(partition))).read(columns) for partition in files.list_input_files(name)
    )


def cast_to_floats(values: pa.Array) -> Array | None:
    """Return `values` as float64 with NaN for null, or None if a value is not numeric."""
    try:
        return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
