"""Mathematical invariants between related artifacts, which hold for any release on any machine.

Each check returns the paths of the artifacts that it has verified completely.
"""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.clustering import verify_clusters
from pcaflow.audit.replay import InputUnavailableError, StagingArea
from pcaflow.audit.stored_results import BadArtifactError
from pcaflow.numerics.angles import compute_alignment_signs
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.moments import compute_row_block_moments, merge_all_moments, unpack_moments
from pcaflow.numerics.scaling import (
    compute_column_gram,
    compute_relative_sum_of_squares,
    compute_row_factor,
    compute_scaled_variances,
    fit_scaling,
)
from pcaflow.numerics.spectrum import normalize_signs
from pcaflow.numerics.verification import check_scores, verify_eigenpairs
from pcaflow.statistics.interpretation import describe_variables
from pcaflow.storage.files import InputFiles
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.rows import load_moments, load_table, open_raw_table, open_scaled_table
from pcaflow.storage.shards import open_stored_shard
from pcaflow.table.writing import iter_csv_rows, make_component_names, read_matrix

RELATIVE_TOLERANCE = 1e-11


class StagedFiles(InputFiles):
    """Access to the staged files by name, with assertions that raise BadArtifactError."""

    def __init__(self, stage: StagingArea) -> None:
        files = stage.stored.create_files(stage.directory)
        super().__init__(files.directory, files.input_paths, files.source_paths, files.params)
        self.format_version = files.format_version
        self.stage, self.settings = stage, stage.stored.plan.settings

    def get_input_path(self, name: str, partition: str = "") -> Path:
        if reason := self.stage.unavailable_reasons.get(self.get_relative_path(name, partition)):
            raise InputUnavailableError(reason)
        return super().get_input_path(name, partition)

    @property
    def has_rows(self) -> bool:
        """Whether the rows are available: converted rows are stored, but Parquet rows require the source."""
        return self.stage.unavailable_reasons.keys().isdisjoint(self.input_paths["rows"].values())

    def check_condition(self, condition: Any, name: str, problem: str) -> None:
        if not condition:
            raise BadArtifactError(self.get_relative_path(name) if name in self.input_paths else name, problem)

    def require_close(self, actual: Any, expected: Any, scale: Any, name: str, problem: str) -> None:
        has_same_shape = np.shape(actual) == np.shape(expected)
        self.check_condition(
            has_same_shape and (np.abs(np.subtract(actual, expected)) <= RELATIVE_TOLERANCE * scale).all(),
            name,
            problem,
        )

    def require_matrix(self, name: str, variables: list[str], expected: Array, problem: str) -> None:
        names, values = read_matrix(self.get_input_path(name))
        header = ["variable", *make_component_names(expected.shape[1])]
        self.check_condition(
            (names, next(iter_csv_rows(self.get_input_path(name)))) == (variables, header),
            name,
            "its row or column names are wrong",
        )
        self.require_close(values, expected, np.abs(expected).max(), name, problem)

    def read_stored_json(self, name: str) -> Any:
        """Read `name` from the results directory, bypassing the stage, which may have a recomputed file or none."""
        is_listed = self.get_relative_path(name) in self.stage.stored.manifest.artifacts
        self.check_condition(is_listed, name, "the manifest does not list it")
        return json.loads(self.stage.stored.get_artifact_path(self.get_relative_path(name)).read_bytes())

    def get_relative_paths(self, *names: str) -> list[str]:
        return [self.get_relative_path(name) for name in names]


def verify_row_counts(files: StagedFiles) -> list[str]:
    table = load_table(files)
    accounted_count = table.retained_row_count + table.header_row_count + sum(table.dropped_counts.values())
    files.check_condition(
        accounted_count == table.source_row_count,
        "table",
        f"it accounts for {accounted_count} of {table.source_row_count} rows",
    )
    reason_counts: Counter[str] = Counter()
    dropped_rows: dict[str, list[int]] = {segment.file: [] for segment in table.shards}
    for file, row, reason, *_ in islice(iter_csv_rows(files.get_input_path("dropped")), 1, None):
        if file in dropped_rows:  # other rows were dropped before the table was transposed or pivoted
            reason_counts[reason] += 1
            dropped_rows[file].append(int(row))
    problem = "its rows are not those that were dropped"
    files.check_condition(reason_counts == Counter(table.dropped_counts), "dropped", problem)
    for segment, block in (
        table.iter_batches(partial(open_stored_shard, files)) if reason_counts and files.has_rows else []
    ):
        files.check_condition(not np.isin(block.row_numbers, dropped_rows[segment.file]).any(), "dropped", problem)
    return []


def verify_scaling(files: StagedFiles) -> list[str]:
    stored, method = open_scaled_table(files), files.settings.scaling
    moments, preprocessor = unpack_moments(files.load_input("moments")), stored.preprocessor
    files.check_condition(
        moments.row_count == stored.table.retained_row_count - preprocessor.outlier_count,
        "moments",
        f"it covers {moments.row_count} rows",
    )
    if files.has_rows:
        recomputed = merge_all_moments(
            compute_row_block_moments(b.values, b.weights, moments.has_cross_products)
            for _, b in stored.read_inlier_blocks()
        )
        assert recomputed is not None
        magnitude = np.maximum(np.abs(recomputed.minimum), np.abs(recomputed.maximum))
        column_norms = np.sqrt(np.abs(recomputed.sum_of_squares)) + 1e-14 * magnitude
        scale = np.outer(column_norms, column_norms) if moments.has_cross_products else column_norms**2
        problem = "it does not contain the moments of the rows"
        counts = [moments.row_count, moments.total_weight], [recomputed.row_count, recomputed.total_weight]
        files.require_close(*counts, recomputed.total_weight, "moments", problem)
        files.require_close(moments.mean, recomputed.mean, magnitude, "moments", problem)
        files.require_close(moments.scatter, recomputed.scatter, scale, "moments", problem)
    deviations = load_moments(files).standard_deviation
    actual, expected = (
        stored.scaling,
        fit_scaling(moments, preprocessor.output_names, method, preprocessor.fixed_scales),
    )
    problem = "it does not follow from the moments"
    descriptors = [(scaling.method, scaling.variables, scaling.constant_columns) for scaling in (actual, expected)]
    files.check_condition(descriptors[0] == descriptors[1], "scaling", problem)
    for field in ("center", "center_low", "scale"):
        files.require_close(getattr(actual, field), getattr(expected, field), deviations, "scaling", problem)
    return files.get_relative_paths("scaling")


def verify_gram_matrix(files: StagedFiles) -> list[str]:
    stored, gram_metadata, gram = open_scaled_table(files), files.load_input("gram_facts"), files.load_input("gram")
    moments = load_moments(files)
    sum_of_squares = compute_scaled_variances(moments, stored.scaling)
    files.require_close(
        gram_metadata["total"],
        sum_of_squares.sum(),
        sum_of_squares.sum(),
        "gram_facts",
        "its total is not the moments'",
    )
    factor, problem = files.load_input("factor"), "it does not contain the scaled rows"
    if gram_metadata["wide"] or factor.size:
        files.require_close((factor**2).sum(axis=0), sum_of_squares, sum_of_squares.max(), "factor", problem)
        if files.has_rows:
            rows = np.vstack(
                [
                    compute_row_factor(b.values, b.weights, moments.variance_divisor)
                    for _, b in stored.read_scaled_blocks()
                ]
            )
            files.require_close(factor, rows, np.sqrt(sum_of_squares.max()), "factor", problem)
    if gram_metadata["wide"]:
        files.require_close(gram, factor @ factor.T, gram.max(), "gram", "it is not the product of the scaled rows")
    else:
        expected, scale = (
            compute_column_gram(moments, stored.scaling),
            np.sqrt(np.outer(sum_of_squares, sum_of_squares)),
        )
        files.require_close(gram, expected, scale, "gram", "it does not follow from the moments")
    relative = compute_relative_sum_of_squares(gram, gram_metadata["total"])
    files.require_close(
        gram_metadata["relative_squares"], relative, 1, "gram_facts", "it does not describe the Gram matrix"
    )
    return (
        files.get_relative_paths("gram", "factor")
        if files.has_rows or not factor.size
        else files.get_relative_paths("gram")
    )


def verify_stored_eigenpairs(files: StagedFiles) -> list[str]:
    gram, values, vectors, components = map(files.load_input, ("gram", "eigenvalues", "vectors", "axes"))
    factor = files.load_input("factor") if files.load_input("gram_facts")["wide"] else None
    failed_checks = [
        check.name
        for check in verify_eigenpairs(gram, values, vectors, load_spectrum(files), factor).checks
        if not check.passed
    ]
    if failed_checks:
        invalid_artifact = "axes" if failed_checks[0].startswith(("axes", "rank")) else "vectors"
        invalid_artifact = "eigenvalues" if {"trace", "order"} & set(failed_checks) else invalid_artifact
        files.check_condition(
            False, invalid_artifact, f"the eigenpairs do not fit the Gram matrix ({', '.join(failed_checks)})"
        )
    expected = normalize_signs(components)
    if files.settings.align:  # requires the reference model, which may be unavailable
        expected *= compute_alignment_signs(
            files.load_input("scaling")["variables"], expected, *read_matrix(files.get_input_path("align"))
        )
    files.check_condition((components == expected).all(), "axes", "a component violates the sign convention")
    if factor is None:
        cosines = np.abs((components * vectors[:, : components.shape[1]]).sum(axis=0))
        files.require_close(cosines, np.ones(components.shape[1]), 1, "vectors", "they are not the components")
    return files.get_relative_paths("eigenvalues", "vectors", "axes")


def verify_model_tables(files: StagedFiles) -> list[str]:
    moments, spectrum, model = load_moments(files), load_spectrum(files), load_model(files)
    has_same_scaling = files.load_input("model")["scaling"] == files.load_input("scaling")
    has_same_values = np.array_equal(model.eigenvalues, spectrum.eigenvalues[: model.component_count])
    has_same_sizes = (model.total_variance, model.row_count) == (spectrum.total_variance, moments.row_count)
    files.check_condition(
        has_same_scaling and has_same_values and has_same_sizes, "model", "it is not the verified fit"
    )
    if "recipe" in files.load_input("model"):
        files.check_condition(
            files.load_input("model")["recipe"] == files.load_input("recipe"), "model", "its preprocessor differs"
        )
    numbers, variance = read_matrix(files.get_input_path("variance"))
    expected = np.column_stack(
        [spectrum.eigenvalues, spectrum.explained_variance_ratio, spectrum.explained_variance_ratio.cumsum()]
    )
    files.check_condition(
        numbers == make_component_names(len(expected), ""), "variance", "its components are misnumbered"
    )
    header = ["component", "eigenvalue", "proportion", "cumulative"]
    files.check_condition(
        next(iter_csv_rows(files.get_input_path("variance"))) == header, "variance", "its row or column names are wrong"
    )
    files.require_close(variance, expected, expected, "variance", "it does not contain the verified eigenvalues")
    files.require_matrix(
        "eigenvectors", model.scaling.variables, model.components, "it does not contain the verified components"
    )
    return files.get_relative_paths("variance", "eigenvectors")


def verify_scores(files: StagedFiles) -> list[str]:
    stored, model = open_raw_table(files), load_model(files)
    names, partitions = make_component_names(model.component_count), files.list_input_files("scores")
    tables = [pq.ParquetFile(pa.OSFile(str(partition))) for partition in partitions]
    groups = (table.read_row_group(index) for table in tables for index in range(table.num_row_groups))
    if not files.has_rows:
        moments = merge_all_moments(compute_row_block_moments(_stack_columns(group, names)) for group in groups)
        files.check_condition(
            moments and moments.row_count == stored.table.retained_row_count, "scores", "its rows are not the table's"
        )
        # Without the rows there are no weights, and so no variances to compare.
        if moments and not stored.table.cleaning.weights and not model.preprocessor.outlier_count:
            checks = check_scores(moments, model.eigenvalues, model.scaling.method != "none")
            files.check_condition(
                all(check.passed for check in checks), "scores", "its variances are not the eigenvalues"
            )
        return []
    buffer = tables[0].schema_arrow.empty_table()
    for _, block in stored.read_raw_blocks(with_labels=True):
        while len(buffer) < len(block.row_numbers) and (group := next(groups, None)) is not None:
            buffer = pa.concat_tables([buffer, group])
        actual, buffer = buffer[: len(block.row_numbers)], buffer[len(block.row_numbers) :]
        expected = model.score_rows(block).scores
        scale = np.abs(expected).max() + np.sqrt(model.eigenvalues[0])
        files.require_close(_stack_columns(actual, names), expected, scale, "scores", "they are not the projected rows")
        if model.rotation is not None:
            rotated, rotation_norms = (
                _stack_columns(actual, make_component_names(model.component_count, "RC")),
                np.abs(model.rotation).sum(axis=0),
            )
            files.require_close(
                rotated, expected @ model.rotation, scale * rotation_norms, "scores", "they are wrongly rotated"
            )
        labels = zip(actual.columns, stored.table.get_label_arrays(block), strict=False)
        files.check_condition(
            all(a.combine_chunks().equals(b) for a, b in labels), "scores", "its labels are not the rows'"
        )
    files.check_condition(not len(buffer) and next(groups, None) is None, "scores", "it has more rows than the table")
    return []


def _stack_columns(table: pa.Table, names: list[str]) -> Array:
    return np.column_stack([table[name].to_numpy() for name in names])


def verify_loadings(files: StagedFiles) -> list[str]:
    model = load_model(files)
    variances = compute_scaled_variances(load_moments(files), model.scaling)
    expected = describe_variables(model.eigenvalues, model.components, variances)
    names = ("loadings", "contributions", "cos2")
    for name in names:
        files.require_matrix(
            name, model.scaling.variables, getattr(expected, name), "it does not follow from the model"
        )
    return files.get_relative_paths(*names)


# Keyed by output name; each check runs after the job that writes that output.
INVARIANT_CHECKS: dict[str, Callable[[StagedFiles], list[str]]] = {
    "table": verify_row_counts,
    "scaling": verify_scaling,
    "gram": verify_gram_matrix,
    "axes": verify_stored_eigenpairs,
    "model": verify_model_tables,
    "scores": verify_scores,
    "loadings": verify_loadings,
    "cluster_summary": verify_clusters,
}
