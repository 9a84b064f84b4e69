"""The coordinates of the categories under MCA and FAMD, as FactoMineR defines them."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.preprocessing.categories import IndicatorEncoder
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.display_names import DisplayNames
from pcaflow.table.writing import write_csv

_VAGUE_LEVEL = re.compile(r"(?i).{0,2}|[\W\d]+|yes|true|false|low|high")


@dataclass(frozen=True)
class CategoryCoordinates:
    method: str  # "MCA" or "FAMD"
    variables: list[str]  # of each category
    levels: list[str]
    fractions: Array  # of the rows, in each category
    coordinates: Array  # shape (categories, len(ComponentAxes.names))

    @staticmethod
    def from_components(axes: ComponentAxes, eigenvalues: Array, components: Array) -> CategoryCoordinates | None:
        """Return the coordinates on `components`, of shape (variables, count), or None if there is no category.

        Under FAMD a category is at the mean score of its rows. Under MCA that mean is divided by √eigenvalue, which
        gives principal coordinates. Rotated scores have unit variance, so both definitions agree on them.
        """
        model = axes.model
        encoder = next((step for step in model.preprocessor.steps if isinstance(step, IndicatorEncoder)), None)
        indicator_variables = model.preprocessor.indicator_variables
        indices = [index for index, name in enumerate(model.scaling.variables) if name in indicator_variables]
        if encoder is None or not indices:
            return None
        names = [model.scaling.variables[index] for index in indices]
        variables = [indicator_variables[name] for name in names]
        levels = [name.removeprefix(f"{variable}=") for name, variable in zip(names, variables, strict=True)]
        fractions = np.array(
            [encoder.level_fractions[key][level] for key, level in zip(variables, levels, strict=True)]
        )
        is_mca, eigenvalues = not encoder.numeric_column_count, eigenvalues[: components.shape[1]]
        variable_weight = len(encoder.level_fractions) if is_mca else 1
        mean_scores = components[indices] * eigenvalues * np.sqrt(variable_weight / fractions)[:, None]
        coordinates = axes.extend_scores(mean_scores).copy()
        if is_mca:
            count = min(axes.principal_count, len(eigenvalues))
            coordinates[:, :count] /= np.sqrt(eigenvalues[:count])
        return CategoryCoordinates("MCA" if is_mca else "FAMD", variables, levels, fractions, coordinates)

    def format_labels(self, display_names: DisplayNames) -> list[str]:
        """Return the level of each category, or `variable=level` if the variable is renamed or its levels are vague."""
        level_counts = Counter(self.levels)
        categories = list(zip(self.variables, self.levels, strict=True))
        qualified_variables = {
            variable
            for variable, level in categories
            if level_counts[level] > 1
            or _VAGUE_LEVEL.fullmatch(level)
            or f"{variable}={level}" in display_names.by_source_name
        }
        return [
            display_names.get_name(f"{variable}={level}") if variable in qualified_variables else level
            for variable, level in categories
        ]

    def write_csv(self, path: Path, component_names: list[str]) -> None:
        rows = zip(self.variables, self.levels, self.coordinates.tolist(), strict=True)
        write_csv(path, ["variable", "category", *component_names], ([*row[:2], *row[2]] for row in rows))
