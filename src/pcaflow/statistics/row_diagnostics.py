"""Outliers and influential rows. Each shard group has an accumulator of bounded size, and these are merged."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.numerics.arrays import Array, Mask
from pcaflow.numerics.fitting import Fit
from pcaflow.statistics.control_limits import ControlLimits
from pcaflow.statistics.influential_rows import (
    INFLUENTIAL_ROW_COUNT,
    MAX_TRACKED_COMPONENTS,
    InfluentialRow,
    UnstableComponent,
    find_influential_indices,
    find_unstable_components,
)
from pcaflow.statistics.outliers import exceeds_expected_count, find_largest_indices
from pcaflow.statistics.recommendations import Recommendation

TOP_OUTLIER_COUNT = 20
OUTLIER_STATISTICS = ("t2", "q")
# Above this many scores, per-row cos² and contributions are not stored: they would triple the size of the output.
MAX_DETAILED_ELEMENTS = 10**7


@dataclass(frozen=True)
class Outlier:
    file: str
    row_number: Annotated[int, Field(alias="row")]
    label: str
    labels: list[str | int | float | None]
    t2: float
    q: float
    top_contributors: Annotated[str, Field(alias="variables")]  # the variables that contribute most, as text
    scores: Array  # on the retained components, plus the second if only one is retained

    def get_statistic(self, statistic: str) -> float:
        return self.t2 if statistic == "t2" else self.q


@dataclass(frozen=True)
class RowDiagnostics:
    # keyed by statistic, like the next two fields
    top_outliers: Annotated[dict[str, list[Outlier]], Field(alias="top")]
    exceedance_counts: Annotated[dict[str, int], Field(alias="beyond")]  # the number of rows above the control limit
    # more training rows exceed the limit than chance explains
    is_limit_invalid: Annotated[dict[str, bool], Field(alias="void")]
    # shape (components, 5): the largest row contributions, descending
    top_contributions: Annotated[Array, Field(alias="handful")]
    is_detailed: Annotated[bool, Field(alias="detailed")]  # whether rows.parquet contains cos² and contributions
    unstable_components: Annotated[list[UnstableComponent], Field(alias="fragile")] = field(default_factory=list)
    recommendations: Annotated[list[Recommendation], Field(alias="advice")] = field(default_factory=list)


@dataclass
class DiagnosticsAccumulator:
    """Running diagnostics over consecutive blocks of rows."""

    # shape (5, components): the largest row contributions, ascending
    top_contributions: Annotated[Array, Field(alias="handful")]
    training_row_count: Annotated[int, Field(alias="fitted")] = 0
    top_outliers: Annotated[dict[str, list[Outlier]], Field(alias="top")] = field(
        default_factory=lambda: {name: [] for name in OUTLIER_STATISTICS}
    )
    exceedance_counts: Annotated[dict[str, int], Field(alias="beyond")] = field(
        default_factory=lambda: dict.fromkeys(OUTLIER_STATISTICS, 0)
    )
    training_exceedance_counts: Annotated[dict[str, int], Field(alias="fitted_beyond")] = field(
        default_factory=lambda: dict.fromkeys(OUTLIER_STATISTICS, 0)
    )
    influential_rows: Annotated[list[InfluentialRow], Field(alias="contributors")] = field(default_factory=list)

    @staticmethod
    def create_empty(component_count: int) -> DiagnosticsAccumulator:
        return DiagnosticsAccumulator(np.zeros((INFLUENTIAL_ROW_COUNT, component_count)))

    def update_outliers(self, statistic: str, values: Array, describe_row: Callable[[int], Outlier]) -> None:
        """Update the top outliers by `statistic`. `describe_row` builds the record for an index into `values`."""
        top_outliers = self.top_outliers[statistic]
        candidates = np.flatnonzero(
            values > (top_outliers[-1].get_statistic(statistic) if len(top_outliers) == TOP_OUTLIER_COUNT else 0)
        )
        self._merge_outliers(
            statistic,
            map(describe_row, candidates[find_largest_indices(values[candidates], TOP_OUTLIER_COUNT)].tolist()),
        )

    def count_exceedances(self, statistic: str, exceeds_limit: Mask, training_mask: Mask) -> None:
        self.exceedance_counts[statistic] += int(np.count_nonzero(exceeds_limit))
        self.training_exceedance_counts[statistic] += int(np.count_nonzero(exceeds_limit & training_mask))

    def update_contributions(self, contributions: Array, describe_row: Callable[[int], InfluentialRow]) -> None:
        """Add the `contributions` of the next training rows. `describe_row` takes an index relative to this block."""
        candidates = np.flatnonzero((contributions > self.top_contributions[0]).any(axis=1))
        influential_rows = [
            describe_row(int(candidates[index]))
            for index in find_influential_indices(contributions[candidates, :MAX_TRACKED_COMPONENTS])
        ]
        self._merge_contributions(contributions[candidates], influential_rows, len(contributions))

    def merge_accumulator(self, other: DiagnosticsAccumulator) -> None:
        """Merge `other`, whose rows must follow the rows already accumulated."""
        for statistic in OUTLIER_STATISTICS:
            self._merge_outliers(statistic, other.top_outliers[statistic])
            self.exceedance_counts[statistic] += other.exceedance_counts[statistic]
            self.training_exceedance_counts[statistic] += other.training_exceedance_counts[statistic]
        self._merge_contributions(other.top_contributions, other.influential_rows, other.training_row_count)

    def _merge_outliers(self, statistic: str, outliers: Iterable[Outlier]) -> None:
        self.top_outliers[statistic] = sorted(
            [*self.top_outliers[statistic], *outliers], key=lambda row: -row.get_statistic(statistic)
        )[:TOP_OUTLIER_COUNT]

    def _merge_contributions(
        self, contributions: Array, influential_rows: list[InfluentialRow], row_count: int
    ) -> None:
        combined = np.vstack([self.top_contributions, contributions])
        self.top_contributions = np.sort(
            np.partition(combined, -INFLUENTIAL_ROW_COUNT, axis=0)[-INFLUENTIAL_ROW_COUNT:], 0
        )
        if influential_rows:
            candidates = self.influential_rows + [
                replace(row, row_index=row.row_index + self.training_row_count) for row in influential_rows
            ]
            self.influential_rows = [
                candidates[index]
                for index in find_influential_indices(np.array([row.contributions for row in candidates]))
            ]
        self.training_row_count += row_count


def is_detailed(row_count: int, component_count: int) -> bool:
    return row_count * component_count <= MAX_DETAILED_ELEMENTS


def compute_row_diagnostics(
    accumulator: DiagnosticsAccumulator,
    fit: Fit,
    limits: ControlLimits,
    has_details: bool,
) -> RowDiagnostics:
    """Return the final diagnostics from an `accumulator` that covers all rows."""
    top_outliers = accumulator.top_outliers if limits["q"] is not None else accumulator.top_outliers | {"q": []}
    is_limit_invalid = {
        name: exceeds_expected_count(count, accumulator.training_row_count, limits["alpha"])
        for name, count in accumulator.training_exceedance_counts.items()
    }
    unstable_components = find_unstable_components(fit, accumulator.influential_rows)
    return RowDiagnostics(
        top_outliers,
        accumulator.exceedance_counts,
        is_limit_invalid,
        accumulator.top_contributions[::-1].T,
        has_details,
        unstable_components,
    )
