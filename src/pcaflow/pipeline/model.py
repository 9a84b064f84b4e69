"""The fitted model: the schema, preprocessing, scaling and components that score new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Indices
from pcaflow.numerics.scaling import Scaling, get_column_indexer
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.pipeline.scored_rows import ScoredRows
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import InputBatch, WarningCallback
from pcaflow.statistics.clustering.records import find_nearest_centers
from pcaflow.statistics.control_limits import ControlLimits
from pcaflow.statistics.model_selection import ModelSelection
from pcaflow.table.schema import TableSchema
from pcaflow.table.table import Table


@dataclass(frozen=True)
class Model:
    """The state needed to score rows. It is stored as model.json and eigenvectors.csv."""

    schema: TableSchema
    preprocessor: Annotated[Preprocessor, Field(alias="recipe")]
    scaling: Scaling
    eigenvalues: Array  # of the retained components
    components: Annotated[Array, Field(alias="axes")]  # (variables, components)
    total_variance: float
    row_count: Annotated[int, Field(alias="rows")]  # training rows, without excluded outliers
    limits: ControlLimits
    solver: str = "repeated squaring"
    selection_rule: Annotated[str, Field(alias="kept_by")] = ""  # the rule that selected the number of components
    rotation: Array | None = None  # the rotated scores are `scores @ rotation`
    cluster_centers: Array | None = None  # (clusters, components); None if there are no clusters

    @staticmethod
    def from_fit(
        table: Table, preprocessor: Preprocessor, scaling: Scaling, spectrum: Spectrum, selection: ModelSelection
    ) -> Model:
        return Model(
            schema=table.schema,
            preprocessor=preprocessor,
            scaling=scaling,
            eigenvalues=spectrum.eigenvalues[: selection.component_count],
            components=np.ascontiguousarray(spectrum.components[:, : selection.component_count]),
            total_variance=spectrum.total_variance,
            row_count=table.retained_row_count - preprocessor.outlier_count,
            limits=selection.limits,
            solver=selection.solver,
            selection_rule=selection.selection_rule,
            rotation=selection.rotation,
        )

    @property
    def component_count(self) -> int:
        return len(self.eigenvalues)

    @property
    def input_names(self) -> list[str]:
        return self.preprocessor.input_names

    @property
    def required_columns(self) -> list[str]:
        """The numeric columns that new rows must have. A column that affects no score is optional."""
        return self.scaling.variables if self.preprocessor.is_columnwise else self.input_names

    @property
    def labels(self) -> list[str]:
        return self.schema.labels

    @cached_property
    def _variable_indices(self) -> Indices | slice:
        return get_column_indexer(self.scaling.variables, self.preprocessor.output_names)

    def score_rows(
        self, raw_rows: InputBatch, file: str = "", is_new: bool = True, warn: WarningCallback | None = None
    ) -> ScoredRows:
        """Score `raw_rows`, whose columns are `input_names` or `required_columns`.

        `is_new` selects the control limits for new rows, instead of those for training rows.
        """
        if raw_rows.values.shape[1] == len(self.input_names):
            rows = self.preprocessor.transform(raw_rows, file, warn)
            values = rows.values[:, self._variable_indices]
        else:
            rows = self._required_column_preprocessor.transform(raw_rows, file, warn)
            values = rows.values
        limits = (self.limits["t2_new"], self.limits["q_new"]) if is_new else (self.limits["t2"], self.limits["q"])
        return ScoredRows(values, rows.fit_mask, self.scaling, self.eigenvalues, self.components, *limits)

    @cached_property
    def _required_column_preprocessor(self) -> Preprocessor:
        return replace(self.preprocessor, input_names=self.required_columns)

    def assign_clusters(self, scores: Array) -> Indices:
        """Return the one-based number of each row's nearest cluster. Columns beyond `component_count` are ignored."""
        assert self.cluster_centers is not None
        return find_nearest_centers(scores[:, : self.component_count], self.cluster_centers) + 1

    def reconstruct_rows(self, scores: Array, constants: Array | float = np.nan) -> Array:
        """Reconstruct `preprocessor.output_names` from `scores`, in the original units where that is invertible."""
        preprocessed = self.insert_constants(self.scaling.inverse_transform(scores @ self.components.T), constants)
        return self.preprocessor.inverse_transform(preprocessed, self.preprocessor.output_names)

    def insert_constants(self, values: Array, constants: Array | float) -> Array:
        """Expand `values` from `scaling.variables` to `preprocessor.output_names`, filling in `constants`."""
        expanded = np.full((*values.shape[:-1], len(self.preprocessor.output_names)), constants)
        expanded[..., self._variable_indices] = values
        return expanded
