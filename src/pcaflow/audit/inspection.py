"""Present a stored artifact as a table with the names of its rows, variables and components."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from pcaflow.errors import PcaflowError, format_suggestion
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.provenance.files import read_json
from pcaflow.storage.artifact_catalog import get_base_path
from pcaflow.storage.manifest import MANIFEST, SCORES, Manifest, get_verified_path
from pcaflow.storage.model import load_verified_model
from pcaflow.storage.stored_tables import iter_parquet_rows, read_column_names
from pcaflow.table.table import Table
from pcaflow.table.writing import iter_csv_rows, make_component_names

ORTHOGONALITY, EIGENVECTORS_PATH = "orthogonality", "steps/eigenvectors.npy"
ORTHOGONALITY_MEANING = f"EᵀE − I, computed from {EIGENVECTORS_PATH}"
MOMENT_NAMES = ["row count", "Σw", "Σw²", "mean (leading term)", "mean (correction)", "minimum", "maximum"]


@dataclass(frozen=True)
class LabeledTable:
    header: list[str]
    rows: Iterable[Sequence[Any]]  # may be lazy, as a table can be larger than memory
    row_count: int


class Inspector:
    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory, self.manifest = directory, manifest

    @cached_property
    def model(self) -> Model:
        return load_verified_model(self.directory)[0]

    def resolve_name(self, name: str) -> str:
        """Return the artifact that `name` denotes. The prefix steps/ is optional."""
        names = [*self.manifest.artifacts, MANIFEST]
        if EIGENVECTORS_PATH in self.manifest.artifacts:
            names.append(ORTHOGONALITY)
        if match := next((path for path in (name, f"steps/{name}") if path in names), None):
            return match
        raise PcaflowError(f"There is no artifact {name!r}. {format_suggestion(name, names)}")

    def get_path(self, name: str) -> Path:
        return self.directory / name if name == MANIFEST else get_verified_path(self.directory, self.manifest, name)

    def load_table(self, name: str) -> LabeledTable | None:
        """Return the artifact `name` as a table, or None if it has no tabular form."""
        if name == ORTHOGONALITY:
            eigenvectors = self._load_array(EIGENVECTORS_PATH)
            names = make_component_names(eigenvectors.shape[1])
            return _label_matrix("component", names, names, eigenvectors.T @ eigenvectors - np.eye(len(names)))
        path = self.get_path(name)
        if path.suffix == ".npy":
            return self._label_array(name, self._load_array(name))
        if path.suffix == ".parquet":
            return LabeledTable(read_column_names(path), iter_parquet_rows(path), self._get_row_count(name))
        if path.suffix == ".csv":
            rows = iter_csv_rows(path)
            return LabeledTable(next(rows), rows, self._get_row_count(name))
        if get_base_path(name) == "steps/convergence.json":
            history = [
                (f"PC{number}", iteration, residual)
                for number, residuals in enumerate(read_json(path)["residuals"], 1)
                for iteration, residual in enumerate(residuals, 1)
            ]
            return LabeledTable(["component", "iteration", "residual"], history, len(history))
        if get_base_path(name) == "steps/scaling.json":
            scaling, keys = read_json(path), ["centre", "centre_low", "scale"]
            return _label_matrix("variable", scaling["variables"], keys, np.array([scaling[key] for key in keys]).T)
        return None

    def _get_row_count(self, name: str) -> int:
        return (self.manifest.artifacts[name].shape or [0])[0]

    def _load_array(self, name: str) -> Array:
        return np.load(self.get_path(name), mmap_mode="r", allow_pickle=False)

    def _load_json(self, name: str) -> Any:
        return read_json(self.get_path(name))

    def _label_array(self, name: str, values: Array) -> LabeledTable:
        def matches(*patterns: str) -> bool:
            return any(fnmatchcase(get_base_path(name), pattern) for pattern in patterns)

        if not values.size:
            return LabeledTable(["index"], [], 0)
        row_count = len(values)
        if matches("*moments.npy", "steps/score_moments*", "steps/measure/*") and values.ndim == 2:
            names = self._get_moment_variables(name, values.shape[1])
            is_full = row_count - len(MOMENT_NAMES) == len(names)
            scatter_names = [f"XᵀX: {variable}" for variable in names] if is_full else ["XᵀX: diagonal"]
            return _label_matrix("statistic", MOMENT_NAMES + scatter_names, names, values)
        if matches("steps/eigenvalues.npy"):
            return _label_matrix("component", make_component_names(row_count), ["eigenvalue"], values[:, None])
        variables = self._load_json(_get_related_path(name, "steps/scaling.json"))["variables"]
        scores_name = _get_related_path(name, SCORES)
        if matches("steps/axes.npy"):
            return _label_matrix("variable", variables, make_component_names(values.shape[1]), values)
        if matches("steps/gram.npy", EIGENVECTORS_PATH):
            is_wide = self._load_json(_get_related_path(name, "steps/gram.json"))["wide"]
            names = self._read_row_names(scores_name, row_count) if is_wide else variables
            column_names = names if matches("steps/gram.npy") else make_component_names(values.shape[1])
            return _label_matrix("row" if is_wide else "variable", names, column_names, values)
        if matches("steps/factor.npy"):
            return _label_matrix("row", self._read_row_names(scores_name, row_count), variables, values)
        if matches("steps/row_weights.npy"):
            return _label_matrix(
                "row", self._read_row_names(scores_name, row_count), ["weight fraction"], values[:, None]
            )
        if matches("*extremes.npy"):
            rows = ((variables[int(index)] if index >= 0 else "", *record) for index, *record in values.tolist())
            return LabeledTable(["variable", "z-score", "weight fraction"], rows, row_count)
        if matches("steps/raw_sample/*"):
            return _label_matrix("row", self._read_row_names("", row_count), self.model.input_names, values)
        if matches("steps/sample.npy", "steps/draw/*", "steps/survey/*.sample.npy"):
            labels_name = "steps/sample_rows.parquet" if name == "steps/sample.npy" else f"{name[:-4]}.parquet"
            return _label_matrix("row", self._read_row_names(labels_name, row_count), variables, values)
        values = np.atleast_1d(values)
        column_names = [",".join(map(str, index)) or "value" for index in np.ndindex(values.shape[1:])]
        return _label_matrix("index", range(row_count), column_names, values.reshape(row_count, -1))

    def _get_moment_variables(self, name: str, column_count: int) -> list[str]:
        if name.startswith("steps/scan/"):
            return self._load_json(name.replace(".moments.npy", ".json"))["variables"]
        if name.startswith("steps/variants/"):
            if name.endswith("/raw_moments.npy"):
                return Table.from_json(self._load_json(_get_related_path(name, "steps/table.json"))).variables
            recipe_name = _get_related_path(name, "steps/recipe.json")
            return Preprocessor.from_json(self._load_json(recipe_name), recipe_name).output_names
        if "score" in name.split("/")[1]:
            return make_component_names(column_count)
        return self.model.input_names if name == "steps/raw_moments.npy" else self.model.preprocessor.output_names

    def _read_row_names(self, labels_name: str, row_count: int) -> list[str]:
        """Return the naming label in the artifact `labels_name` if it has the same rows, else positions from 1."""
        if labels_name in self.manifest.artifacts and self._get_row_count(labels_name) == row_count:
            table, path = self._load_json("steps/table.json"), self.get_path(labels_name)
            if (label := table.get("key") or table.get("caption")) in read_column_names(path):
                with path.open("rb") as file:
                    return list(map(str, pq.ParquetFile(file).read([label])[label].to_pylist()))
        return [f"#{number}" for number in range(1, row_count + 1)]


def _get_related_path(name: str, base_path: str) -> str:
    """Return `base_path`, or its counterpart in the same variant if `name` is a variant's file."""
    return base_path if get_base_path(name) == name else f"{name.rpartition('/')[0]}/{base_path.rpartition('/')[2]}"


def _label_matrix(index_name: str, row_names: Sequence[Any], column_names: list[str], values: Array) -> LabeledTable:
    if values.shape != (len(row_names), len(column_names)):
        raise PcaflowError(
            f"The array has shape {values.shape}, but the model implies {(len(row_names), len(column_names))}."
        )
    rows = ([name, *row.tolist()] for name, row in zip(row_names, values, strict=True))
    return LabeledTable([index_name, *column_names], rows, len(values))
