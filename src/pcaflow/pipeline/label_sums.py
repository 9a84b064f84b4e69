"""Score sums by label, and moments of the scores with each supplementary variable. Batches can be merged."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Mask, select_rows
from pcaflow.numerics.moments import pack_moments
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.levels import normalize_level
from pcaflow.statistics.label_association import MAX_GROUPS, compute_power_sums
from pcaflow.statistics.supplementary import GroupMeans, merge_packed_moments, update_variable_moments
from pcaflow.table.columns import ROLE_LABEL, ROLE_SUPPLEMENTARY, ROLE_SUPPLEMENTARY_CATEGORY
from pcaflow.table.parsing import convert_to_text
from pcaflow.table.table import Table

MAX_CATEGORIES = 10_000


@dataclass
class LabelSums:
    group_means: Annotated[dict[str, GroupMeans], Field(alias="groups")]  # by label, unless it has too many groups
    # the supplementary labels, which may have up to MAX_CATEGORIES groups
    category_columns: Annotated[list[str], Field(alias="categories")]
    # the packed moments of each supplementary variable with the scores
    variable_moments: Annotated[dict[str, Array], Field(alias="variables")]
    power_sums: Annotated[Array, Field(alias="powers")]  # (2, components), from `compute_power_sums`
    rotated_power_sums: Annotated[Array, Field(alias="rotated_powers")]  # likewise; no columns without a rotation

    @staticmethod
    def create_empty(table: Table, model: Model) -> LabelSums:
        # Analyzed categorical columns are excluded, because they contributed to the components.
        grouping_columns = table.get_names_by_role(ROLE_LABEL, ROLE_SUPPLEMENTARY_CATEGORY)
        variables = {name: pack_moments(None) for name in table.get_names_by_role(ROLE_SUPPLEMENTARY)}
        return LabelSums(
            {name: GroupMeans() for name in grouping_columns},
            table.get_names_by_role(ROLE_SUPPLEMENTARY_CATEGORY),
            variables,
            np.zeros((2, model.component_count)),
            np.zeros((2, 0 if model.rotation is None else model.component_count)),
        )

    def add_rows(
        self,
        labels: dict[str, pa.Array],
        inlier_mask: Mask,
        scores: Array,
        weights: Array | None,
        mean_scores: Array,
        model: Model,
    ) -> None:
        """Accumulate the rows in `inlier_mask`. `scores` has shape (rows, components)."""
        if not (self.group_means or self.variable_moments) or not inlier_mask.any():
            return
        scores, weights = select_rows(inlier_mask, scores, weights)
        for name, packed_moments in self.variable_moments.items():
            column_values = pc.cast(labels[name], pa.float64(), safe=False).to_numpy(zero_copy_only=False)[inlier_mask]
            self.variable_moments[name] = update_variable_moments(packed_moments, column_values, scores, weights)
        for name, means in list(self.group_means.items()):
            encoded = pc.dictionary_encode(
                labels[name] if inlier_mask.all() else labels[name].filter(inlier_mask), "encode"
            )
            if self._enforce_group_limit(name, len(encoded.dictionary)):
                categories = list(map(normalize_level, convert_to_text(encoded.dictionary).fill_null("").to_pylist()))
                means.add_rows(categories, encoded.indices.to_numpy().astype(np.int64), scores, weights)
                self._enforce_group_limit(name, len(means.sums))
        if self.group_means:
            self.power_sums += compute_power_sums(scores, weights, mean_scores, model.eigenvalues)
            if (rotation := model.rotation) is not None:
                self.rotated_power_sums += compute_power_sums(
                    scores @ rotation, weights, mean_scores @ rotation, np.ones(model.component_count)
                )

    def merge_sums(self, other: LabelSums) -> None:
        """Add `other` in place, and drop each label that it has dropped."""
        self.group_means = {name: means for name, means in self.group_means.items() if name in other.group_means}
        for name, means in list(self.group_means.items()):
            means.merge_sums(other.group_means[name].sums.items())
            self._enforce_group_limit(name, len(means.sums))
        self.variable_moments = {
            name: merge_packed_moments(packed_moments, other.variable_moments[name])
            for name, packed_moments in self.variable_moments.items()
        }
        self.power_sums += other.power_sums
        self.rotated_power_sums += other.rotated_power_sums

    def _enforce_group_limit(self, name: str, group_count: int) -> bool:
        """Return whether label `name` is retained: too many groups drop a label, and raise for a supplementary one."""
        if name in self.category_columns and group_count > MAX_CATEGORIES:
            raise PcaflowError(
                f"supplementary: {name!r} has over {MAX_CATEGORIES:,} categories. List it under `labels`."
            )
        if name not in self.category_columns and group_count > MAX_GROUPS:
            del self.group_means[name]
        return name in self.group_means
