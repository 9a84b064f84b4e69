"""Select the columns with the highest variance."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pcaflow.numerics.scaling import MAX_ABSOLUTE_VALUE
from pcaflow.preprocessing.rows import BatchStream, RowBatch, compute_observed_means
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.settings.steps import PreprocessorSettings


@dataclass(frozen=True)
class TopVarianceSelector(Transformer):
    name = "top"
    is_columnwise = True

    selected_names: Annotated[list[str], Field(alias="kept")]  # in table order
    input_column_count: Annotated[int, Field(alias="among")]
    variance_fraction: Annotated[float, Field(alias="share")]  # of the total variance, in the selected columns

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if not settings.top or settings.top >= len(stream.names):
            return None
        means = compute_observed_means(stream.iter_batches())
        squared_deviations = (
            replace(batch, values=np.minimum(abs(batch.values - means), MAX_ABSOLUTE_VALUE) ** 2)
            for batch in stream.iter_batches()
        )
        variances = np.nan_to_num(compute_observed_means(squared_deviations))
        selected_indices = np.sort(np.argsort(-variances, kind="stable")[: settings.top])
        variance_fraction = float(variances[selected_indices].sum() / (variances.sum() or 1))
        return cls([stream.names[index] for index in selected_indices.tolist()], len(stream.names), variance_fraction)

    def get_output_names(self, names: list[str]) -> list[str]:
        return self.selected_names

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        selected_names = set(self.selected_names)
        return replace(batch, values=batch.values[:, [name in selected_names for name in names]])

    def format_notes(self) -> list[str]:
        return [
            f"The {len(self.selected_names):,} most variable of {self.input_column_count:,} columns were selected; "
            f"they account for {self.variance_fraction:.0%} of the variance."
        ]
