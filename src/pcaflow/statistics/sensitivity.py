"""The records of a sensitivity analysis."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pcaflow.statistics.component_matching import MIN_EQUAL_CONGRUENCE
from pcaflow.statistics.rank_agreement import RankAgreement

MAX_COMPARED_COMPONENTS = 10
CANDIDATE_COMPONENT_COUNT = 13  # of a variant, in which a component can be later in the order
SENSITIVITY_COLUMNS = ("variant", "component", "matched_component", "congruence", "score_spearman", "top_overlap")


@dataclass(frozen=True)
class ComponentAgreement:
    matched_indices: list[int]  # several for a tied subspace
    congruence: float
    ranks: RankAgreement

    @property
    def matched_name(self) -> str:
        return "+".join(f"PC{index + 1}" for index in self.matched_indices)


@dataclass(frozen=True)
class VariantComparison:
    label: str
    failure: str
    shared_row_count: int
    components: list[ComponentAgreement | None]  # None if the variant has no component left to match; [] on failure


@dataclass(frozen=True)
class RankedRow:
    row_number: int
    labels: list[str | None]  # in the order of `Table.labels`
    rank: int
    min_rank: int
    max_rank: int


@dataclass(frozen=True)
class Sensitivity:
    variants: list[VariantComparison]
    top_rows: list[list[RankedRow]]  # for each compared component: its highest and lowest rows, by rank

    @property
    def completed_variants(self) -> list[VariantComparison]:
        return [variant for variant in self.variants if not variant.failure]

    def iter_table_rows(self) -> Iterator[tuple[str, str, str | None, float | None, float | None, float | None]]:
        """Yield the values of SENSITIVITY_COLUMNS for each completed variant and each component."""
        for variant in self.completed_variants:
            for number, item in enumerate(variant.components, start=1):
                if item is None:
                    yield variant.label, f"PC{number}", None, None, None, None
                else:
                    statistics = item.congruence, item.ranks.spearman, item.ranks.top_overlap
                    yield variant.label, f"PC{number}", item.matched_name, *statistics

    def build_columns(self) -> dict[str, list[Any]]:
        rows = list(self.iter_table_rows())
        return {name: [row[index] for row in rows] for index, name in enumerate(SENSITIVITY_COLUMNS)}

    def describe_failures(self) -> list[str]:
        return [f"The variant `{item.label}` did not run: {item.failure}" for item in self.variants if item.failure]


def format_agreement(value: float) -> str:
    """Format `value` to two decimals, without rounding it up to MIN_EQUAL_CONGRUENCE."""
    rounded = min(value, MIN_EQUAL_CONGRUENCE - 0.01) if value < MIN_EQUAL_CONGRUENCE else value
    return f"{rounded:z.2f}".replace("-", "−")
