"""The step that compares an analysis with its variants."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import Scaling, compute_scaled_variances
from pcaflow.numerics.spectrum import Spectrum
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.model_selection import select_model
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.settings.variants import VariantStatus
from pcaflow.statistics.component_matching import ComponentMatch, Loadings, match_loadings
from pcaflow.statistics.interpretation import compute_correlation_loadings
from pcaflow.statistics.rank_agreement import ArrayAllocator, RankRanges, compute_sort_keys, iter_row_slices
from pcaflow.statistics.sensitivity import (
    CANDIDATE_COMPONENT_COUNT,
    ComponentAgreement,
    RankedRow,
    Sensitivity,
    VariantComparison,
)
from pcaflow.statistics.top_rows import TOP_ROW_COUNT
from pcaflow.table.table import Table
from pcaflow.table.writing import make_component_names

MIN_SHARED_ROWS = 3
ROW_NUMBER_BITS = 40


@dataclass(frozen=True)
class ScoredFit:
    """What the comparison needs of the analysis, and of each variant."""

    table: Table
    loadings: Loadings
    read_scores: Callable[[Sequence[str]], Iterable[pa.RecordBatch]]  # the named columns of scores.parquet

    def iter_score_blocks(self, indices: Sequence[int]) -> Iterator[tuple[Indices, Array]]:
        """Yield ascending identifiers of the rows, which every fit of the source shares, and the scores `indices`."""
        names, start = [f"PC{index + 1}" for index in indices], 0
        shard_stops = np.cumsum([shard.retained_row_count for shard in self.table.shards])
        for batch in self.read_scores(["row", *names]):
            shard_indices = np.searchsorted(shard_stops, np.arange(start, start + len(batch)), "right")
            start += len(batch)
            scores = np.array([batch[name].to_numpy() for name in names]).T
            yield (shard_indices << ROW_NUMBER_BITS) + batch["row"].to_numpy(), scores


class VariantFit(NamedTuple):
    status: VariantStatus
    fit: ScoredFit | None  # None if `status` has a failure


def select_variant_model(table: Table, preprocessor: Preprocessor, fit: Fit) -> Model:
    """Return the model of a variant's candidate components. It has no control limits, so `alpha` has no effect."""
    component_count = min(CANDIDATE_COMPONENT_COUNT, fit.spectrum.components.shape[1])
    return select_model(table, preprocessor, fit, component_count, alpha=0.01)


def compute_loadings(spectrum: Spectrum, scaling: Scaling, moments: Moments, component_count: int) -> Loadings:
    """Return the loadings of the first `component_count` components, or of all if there are fewer."""
    count = min(component_count, spectrum.components.shape[1])
    eigenvalues, components = spectrum.eigenvalues[:count], spectrum.components[:, :count]
    values = compute_correlation_loadings(eigenvalues, components, compute_scaled_variances(moments, scaling))
    return Loadings(scaling.variables, values, eigenvalues, scaling.constant_columns)


def compare_variants(
    reference: ScoredFit,
    variants: Iterable[VariantFit],
    component_count: int,
    consume_batch: Callable[[pa.RecordBatch], object],
    allocator: ArrayAllocator,
) -> Sensitivity:
    """Compare the first `component_count` components of `reference` with each of `variants`.

    The rank ranges go to `consume_batch`, with the schema of `build_rank_schema`. `allocator` provides the arrays that
    have one element for each row.
    """
    comparer = _VariantComparer(reference, component_count, allocator)
    comparisons = [comparer.compare_variant(variant) for variant in variants]
    return Sensitivity(comparisons, comparer.write_rank_ranges(consume_batch))


def build_rank_schema(table: Table, component_count: int) -> pa.Schema:
    """Return the schema: labels, `row`, then PC1_rank, PC1_rank_min, PC1_rank_max, and so on."""
    names = [
        f"{name}_rank{suffix}" for name in make_component_names(component_count) for suffix in ("", "_min", "_max")
    ]
    return table.make_labeled_schema([pa.field(name, pa.int64()) for name in ("row", *names)])


class _VariantComparer:
    def __init__(self, reference: ScoredFit, component_count: int, allocator: ArrayAllocator) -> None:
        self.reference, self.allocator, self.row_count = reference, allocator, reference.table.retained_row_count
        self.row_ids, start = allocator.allocate_array(self.row_count, np.int64), 0
        keys = [allocator.allocate_array(self.row_count, np.float64) for _ in range(component_count)]
        for row_ids, scores in reference.iter_score_blocks(range(component_count)):
            rows = slice(start, start := start + len(row_ids))
            self.row_ids[rows] = row_ids
            for column, values, eigenvalue in zip(keys, scores.T, reference.loadings.eigenvalues, strict=False):
                column[rows] = compute_sort_keys(values / np.sqrt(eigenvalue))
            allocator.release_pages()
        self.ranges = [RankRanges(column, allocator) for column in keys]

    def compare_variant(self, variant: VariantFit) -> VariantComparison:
        status, fit = variant
        if fit is None:
            return VariantComparison(status.label, status.failure, 0, [])
        try:
            matches = match_loadings(self.reference.loadings, fit.loadings, self.row_count)[: len(self.ranges)]
            keys, shared_count = self._align_scores(fit, matches)
        except PcaflowError as error:
            return VariantComparison(status.label, status.add_failure(str(error)).failure, 0, [])
        agreements = [
            ComponentAgreement(match.indices, match.congruence, ranges.add_variant(keys[index])) if match else None
            for index, (match, ranges) in enumerate(zip(matches, self.ranges, strict=True))
        ]
        return VariantComparison(status.label, "", shared_count, agreements)

    def _align_scores(self, fit: ScoredFit, matches: list[ComponentMatch | None]) -> tuple[dict[int, Array], int]:
        """Return the sort keys of each match for the reference's rows, NaN if `fit` lacks one, and the shared count."""
        keys = {
            index: self.allocator.allocate_array(self.row_count, np.float64)
            for index, match in enumerate(matches)
            if match
        }
        for column in keys.values():
            column.fill(np.nan)
            self.allocator.release_pages()
        component_indices, shared_count = sorted({0}.union(*(match.indices for match in matches if match))), 0
        for row_ids, scores in fit.iter_score_blocks(component_indices):
            row_indices = np.minimum(np.searchsorted(self.row_ids, row_ids), self.row_count - 1)
            is_shared = self.row_ids[row_indices] == row_ids
            shared_count += int(is_shared.sum())
            for index, match in enumerate(matches):
                if match:
                    matched_scores = scores[:, np.searchsorted(component_indices, match.indices)] @ match.score_weights
                    keys[index][row_indices[is_shared]] = compute_sort_keys(matched_scores[is_shared])
            self.allocator.release_pages()
        if shared_count < MIN_SHARED_ROWS:
            raise PcaflowError(
                f"Expected at least {MIN_SHARED_ROWS} rows in common with the analysis, got {shared_count}."
            )
        return keys, shared_count

    def write_rank_ranges(self, consume_batch: Callable[[pa.RecordBatch], object]) -> list[list[RankedRow]]:
        """Return the highest and the lowest rows of each component, in the order of their ranks."""
        table, start = self.reference.table, 0
        schema = build_rank_schema(table, len(self.ranges))
        top_indices = [_find_extreme_indices(ranges.ranks) for ranges in self.ranges]
        named_indices, identities = np.unique(np.concatenate(top_indices)), {}
        for batch in self.reference.read_scores([]):
            rows, labels = slice(start, start := start + len(batch)), batch.columns[: len(table.labels)]
            columns = [ranks[rows] for item in self.ranges for ranks in (item.ranks, item.min_ranks, item.max_ranks)]
            consume_batch(pa.record_batch([*labels, batch["row"], *columns], schema=schema))
            self.allocator.release_pages()
            for index in named_indices[(named_indices >= rows.start) & (named_indices < rows.stop)].tolist():
                *label_values, number = (column[index - rows.start].as_py() for column in (*labels, batch["row"]))
                identities[index] = (number, [None if value is None else str(value) for value in label_values])
        return [
            [
                RankedRow(
                    *identities[index], int(item.ranks[index]), int(item.min_ranks[index]), int(item.max_ranks[index])
                )
                for index in indices.tolist()
            ]
            for item, indices in zip(self.ranges, top_indices, strict=True)
        ]


def _find_extreme_indices(ranks: Indices) -> Indices:
    """Return the indices of the first and the last TOP_ROW_COUNT `ranks`, by rank. Of tied rows, the earliest count."""
    ends = []
    for sign in (1, -1):
        indices = np.empty(0, np.int64)
        for rows in iter_row_slices(len(ranks)):
            block = sign * ranks[rows]
            threshold = np.partition(block, min(TOP_ROW_COUNT, len(block)) - 1)[:TOP_ROW_COUNT].max()
            indices = np.concatenate([indices, rows.start + np.flatnonzero(block <= threshold)])
            indices = indices[np.argsort(sign * ranks[indices], kind="stable")[:TOP_ROW_COUNT]]
        ends.append(indices)
    indices = np.union1d(*ends)
    return indices[np.argsort(ranks[indices], kind="stable")]
