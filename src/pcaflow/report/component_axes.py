"""The components that a plot can have as its axes: PC1, PC2, …, then RC1, … if the model is rotated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcaflow.errors import PcaflowError, format_count
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.model import Model
from pcaflow.settings.report import Plots
from pcaflow.statistics.rotation import RotatedStructure
from pcaflow.table.writing import make_component_names


@dataclass(frozen=True)
class ComponentAxes:
    """Each matrix that a method returns has one column for each of `names`, and a pair indexes those columns."""

    model: Model
    explained_variance_ratio: Array  # of all computed components

    @property
    def principal_count(self) -> int:
        """A plot needs PC2 even if one component is retained."""
        return max(self.model.component_count, 2)

    @cached_property
    def names(self) -> list[str]:
        rotated_count = 0 if self.model.rotation is None else self.model.component_count
        return [*make_component_names(self.principal_count), *make_component_names(rotated_count, "RC")]

    @cached_property
    def labels(self) -> list[str]:
        """The names with their explained variance, such as "RC1 (23.4%)"."""
        ratios = self._pad_columns(self.explained_variance_ratio[None])[0]
        if self._structure:
            ratios = np.append(ratios, self._structure.variances / self.model.total_variance)
        return [f"{name} ({ratio:.1%})" for name, ratio in zip(self.names, ratios, strict=True)]

    @cached_property
    def _structure(self) -> RotatedStructure | None:
        model = self.model
        if model.rotation is None:
            return None
        return RotatedStructure.from_rotation(model.eigenvalues, model.components, model.rotation)

    def get_pairs(self, plots: Plots) -> list[tuple[int, int]]:
        """Return `plots.axes` as indices into `names`. By default, RC1 and RC2 follow PC1 and PC2 if they exist."""
        if "axes" not in plots.model_fields_set and "RC2" in self.names:
            return [(0, 1), (self.principal_count, self.principal_count + 1)]
        return [self.resolve_pair(pair, "plots: axes") for pair in plots.axes]

    def resolve_pair(self, pair: Sequence[int | str], setting: str) -> tuple[int, int]:
        """Return the indices of two components, given by name or one-based number. Errors name `setting`."""
        requested_names = [name.upper() if isinstance(name, str) else f"PC{name}" for name in pair]
        for name in requested_names:
            if name.startswith("RC") and self.model.rotation is None:
                raise PcaflowError(f"{setting}: {name} is a rotated component. Set `varimax: true` or `oblimin: true`.")
            if name not in self.names:
                max_number = self.model.component_count if name.startswith("RC") else self.principal_count
                raise PcaflowError(
                    f"{setting}: expected component numbers up to {max_number}, got {name.removeprefix('PC')}. "
                    f"The analysis stores {format_count(self.model.component_count, 'component')}. "
                    f"Set `components: {name[2:]}`, or choose other axes."
                )
        return self.names.index(requested_names[0]), self.names.index(requested_names[1])

    def are_correlated(self, pair: tuple[int, int]) -> bool:
        """Return whether `pair` are components of an oblique rotation."""
        x, y = (index - self.principal_count for index in pair)
        return bool(self._structure and min(x, y) >= 0 and abs(self._structure.correlations[x, y]) > 1e-6)

    def extend_scores(self, scores: Array) -> Array:
        """Return `scores` on the principal components, followed by the rotated scores."""
        return self._append_rotated(scores, self.model.rotation)

    def extend_correlations(self, correlations: Array) -> Array:
        """Return `correlations` with the principal components, followed by those with the rotated components."""
        rotation = self.model.rotation
        return self._append_rotated(
            correlations, None if rotation is None else rotation * np.sqrt(self.model.eigenvalues)[:, None]
        )

    def extend_arrows(self, covariance_loadings: Array) -> Array:
        """Return the biplot's arrows: `covariance_loadings`, followed by the rotation's pattern matrix."""
        principal = self._pad_columns(covariance_loadings)
        return np.hstack([principal, self._structure.pattern]) if self._structure else principal

    def _append_rotated(self, matrix: Array, rotation: Array | None) -> Array:
        principal = self._pad_columns(matrix)
        return principal if rotation is None else np.hstack([principal, matrix[:, : len(rotation)] @ rotation])

    def _pad_columns(self, matrix: Array) -> Array:
        """Return `principal_count` columns of `matrix`. An absent one, as at rank 1, is zero."""
        missing_count = self.principal_count - matrix.shape[1]
        return np.pad(matrix, ((0, 0), (0, missing_count))) if missing_count > 0 else matrix[:, : self.principal_count]
