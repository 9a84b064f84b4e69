"""Element-wise logarithms, and the centered log-ratio of compositions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from pcaflow.errors import format_count, format_list
from pcaflow.numerics.arrays import Array
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.settings.steps import PreprocessorSettings


class Logarithm(NamedTuple):
    function: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    lower_bound: float  # of the domain, exclusive


LOGARITHMS = {
    "log": Logarithm(np.log, np.exp, 0),
    "log10": Logarithm(np.log10, lambda logs: 10.0**logs, 0),
    "log2": Logarithm(np.log2, np.exp2, 0),
    "log1p": Logarithm(np.log1p, np.expm1, -1),
}


@dataclass(frozen=True)
class LogTransformer(Transformer):
    name = "logarithms"
    relative_fit_cost = 0
    is_columnwise = True

    function_names: Annotated[dict[str, str], Field(alias="kinds")]  # keys of LOGARITHMS, by column

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        function_names = {
            name: function_name
            for name in stream.names
            if (function_name := settings.get_column_transform(name) or "") in LOGARITHMS
        }
        return cls(function_names) if function_names else None

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        lower_bounds = np.full(len(names), -np.inf)
        for logarithm, column_indices in self._iter_column_groups(names):
            lower_bounds[column_indices] = logarithm.lower_bound
        batch.reject_invalid(batch.values <= lower_bounds, names, self._format_domain_error)
        values = batch.values.copy(order="K")
        for logarithm, column_indices in self._iter_column_groups(names):
            values[:, column_indices] = logarithm.function(values[:, column_indices])
        return replace(batch, values=values)

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array:
        values = values.copy(order="K")
        for logarithm, column_indices in self._iter_column_groups(names):
            values[:, column_indices] = logarithm.inverse(values[:, column_indices])
        return values

    def format_notes(self) -> list[str]:
        names_by_function = {
            function_name: [
                name for name, column_function in self.function_names.items() if column_function == function_name
            ]
            for function_name in LOGARITHMS
        }
        return [
            f"{function_name} was taken of every value in {format_count(len(names), 'column')}: "
            f"{format_list(names, 5)}."
            for function_name, names in names_by_function.items()
            if names
        ]

    def _iter_column_groups(self, names: Sequence[str]) -> Iterator[tuple[Logarithm, slice | list[int]]]:
        for function_name in set(self.function_names.values()):
            column_indices = [
                index for index, name in enumerate(names) if self.function_names.get(name) == function_name
            ]
            yield LOGARITHMS[function_name], slice(None) if len(column_indices) == len(names) else column_indices

    def _format_domain_error(self, column: str, value: float) -> str:
        function_name = self.function_names[column]
        hint = " log1p accepts zeros." if value == 0 else ""
        return f"{function_name} requires values > {LOGARITHMS[function_name].lower_bound}, got {value:g}.{hint}"


@dataclass(frozen=True)
class CenteredLogRatio(Transformer):
    """Aitchison's centered log-ratio: the logarithm of each part divided by its row's geometric mean."""

    name = "clr"
    relative_fit_cost = 0

    part_count: Annotated[int, Field(alias="parts")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        return cls(len(stream.names)) if settings.transform == "clr" else None

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        batch.reject_invalid(batch.values <= 0, names, format_clr_domain_error)
        logs = np.log(batch.values)
        return replace(batch, values=logs - logs.mean(axis=1, keepdims=True))

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array | None:
        """Return proportions that sum to 1, as the row totals are not stored, or None if `names` lacks any part."""
        if len(names) != self.part_count:
            return None
        parts = np.exp(values - values.max(axis=1, keepdims=True))
        return parts / parts.sum(axis=1, keepdims=True)

    def format_notes(self) -> list[str]:
        return [f"Each row is a composition of {self.part_count:,} parts, analyzed as centered log-ratios."]


def format_clr_domain_error(column: str, value: float) -> str:
    hint = " Write a part below the detection limit as <LIMIT, and set `nondetects`." if value == 0 else ""
    return f"clr requires values > 0, got {value:g}.{hint}"
