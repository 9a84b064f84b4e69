"""Find aggregates whose members are scattered and overlap, such as regions and income groups among countries.

Testing every subset of rows is infeasible, so the search is limited to the largest rows.
"""

from collections.abc import Iterator

import numpy as np

from pcaflow.inference.detectors.sum_verification import SumVerifier
from pcaflow.numerics.arrays import Array, Indices

MAX_POOL_SIZE = 22  # rows whose subsets are all tested, as pairs of subsets of each half
MAX_EXTENDED_POOL_SIZE = 32  # once the table is known to have an aggregate
MAX_SUBSET_TARGET_COUNT, MAX_PAIR_TARGET_COUNT = 3, 64
MIN_UNION_RATIO = 8.0
MIN_SIZE_GAP = 2.0  # the ratio by which a group of aggregates exceeds all other rows


def find_overlapping_aggregates(values: Array, verified_indices: list[int]) -> list[int]:
    """Return the indices of the likely aggregates in `values`, apart from the known `verified_indices`."""
    verifier = SumVerifier(values, np.zeros(len(values), dtype=bool))
    # Several columns are added, so that a match in their sum is rarely a coincidence.
    sizes = verifier.values[:, verifier.search_columns].sum(axis=1)
    if values.shape[1] < 3 or sizes.min() < 0:
        return []
    order = np.argsort(-sizes, kind="stable")
    search = _SubsetSearch(verifier, sizes, order[~np.isin(order, verified_indices)])
    pairs = list(search.iter_pair_sums())
    # One row may be the sum of two others by definition, unless it adds a data row to a far larger union.
    has_union = any(
        sizes[members].max() > MIN_UNION_RATIO * max(sizes[members].min(), np.median(sizes)) for _, members in pairs
    )
    pair_sums = dict(pairs) if has_union or len({frozenset(members.tolist()) for _, members in pairs}) > 1 else {}
    pool_size = MAX_EXTENDED_POOL_SIZE if pair_sums or verified_indices else MAX_POOL_SIZE
    aggregate_indices = search.find_rows_outside_total(order[0], pool_size)
    if aggregate_indices and len(order) <= MAX_POOL_SIZE + 1:
        # In a short table, either side of a subtotal can be the rows outside the total, so each row is tested.
        aggregate_indices = list(dict(search.iter_subset_sums(pool_size, len(order), min_member_count=2)))
    elif not aggregate_indices and not (aggregate_indices := search.find_partitions(order[0], pool_size)):
        sums = pair_sums | dict(search.iter_subset_sums(pool_size, MAX_SUBSET_TARGET_COUNT, min_member_count=3))
        if order[0] in sums or verified_indices:
            aggregate_indices = _add_rows_above_gap(sums, sizes, search.order)
    if not aggregate_indices or verifier.has_few_components():
        return []
    return sorted(set(aggregate_indices) - set(verified_indices))


def _add_rows_above_gap(sums: dict[int, Indices], sizes: Array, order: Indices) -> list[int]:
    """Return the keys of `sums` with all rows above the next gap in size, if at least half of those occur in `sums`."""
    if not sums:
        return []
    related_indices = [*sums, *np.concatenate(list(sums.values()))]
    for count in range(np.flatnonzero(np.isin(order, list(sums)))[-1] + 1, len(order) // 3 + 1):
        if sizes[order[count - 1]] >= MIN_SIZE_GAP * sizes[order[count]]:
            if np.isin(order[:count], related_indices).mean() >= 0.5:
                return order[:count].tolist()
            break
    return list(sums)


class _SubsetSearch:
    """Searches the rows `order`, which are sorted by descending `sizes`."""

    def __init__(self, verifier: SumVerifier, sizes: Array, order: Indices) -> None:
        self.verifier, self.values, self.sizes, self.order = verifier, verifier.values, sizes, order

    def iter_pair_sums(self) -> Iterator[tuple[int, Indices]]:
        """Yield (row index, member indices) for each large row that is the sum of another large row and any row."""
        largest = self.order[:MAX_PAIR_TARGET_COUNT]
        totals, firsts = (largest[ranks] for ranks in np.triu_indices(len(largest), 1))
        trial_count = len(totals) * len(self.order)
        for column in self.verifier.search_columns:
            column_values = self.values[:, column]
            differences = column_values[totals] - column_values[firsts]
            seconds = self.order[_find_nearest(column_values[self.order], differences)]
            sums = self.values[firsts] + self.values[seconds]
            is_candidate = self.verifier.screen_candidates(totals, sums, np.full(len(totals), 2.0), trial_count)
            for index in np.flatnonzero(is_candidate & (seconds != firsts) & (seconds != totals)):
                members = np.array([firsts[index], seconds[index]])
                if self.verifier.verify_sum(totals[index], members, trial_count):
                    yield int(totals[index]), members

    def find_rows_outside_total(self, total_index: int, pool_size: int) -> list[int]:
        """Return `total_index` and the large rows that must be removed for it to be the sum of all remaining rows."""
        others = self.order[self.order != total_index]
        excess = self.values[others].sum(axis=0) - self.values[total_index]
        if (outside := self._find_subset(others[:pool_size], excess, len(others))) is None:
            return []
        members = np.setdiff1d(others, outside)
        # The members could also be the few regions, and the rows outside their countries.
        if len(members) < len(outside):
            members, outside = outside, members
        is_verified = self.verifier.verify_sum(total_index, members, 2.0**pool_size)
        # Small rows outside a total are data that it does not cover.
        outside = outside[self.sizes[outside] > np.median(self.sizes[members])] if is_verified else outside
        return [int(total_index), *self._select_aggregates(outside, members, total_index)] if is_verified else []

    def find_partitions(self, total_index: int, pool_size: int) -> list[int]:
        """Return `total_index` and each set of large rows that sums to it, while the other rows still cover it."""
        remaining, total_size = self.order[self.order != total_index], self.sizes[total_index]
        indices: list[int] = []
        while self.sizes[remaining].sum() >= 1.99 * total_size and len(remaining) > pool_size:
            members = self._find_subset(remaining[:pool_size], self.values[total_index], pool_size)
            if members is None or not self.verifier.verify_sum(total_index, members, 2.0**pool_size):
                break
            indices += members.tolist()
            remaining, pool_size = remaining[~np.isin(remaining, members)], MAX_EXTENDED_POOL_SIZE
        if not indices:
            return []
        search = _SubsetSearch(self.verifier, self.sizes, remaining)
        outside_indices = search.find_rows_outside_total(total_index, pool_size)
        # Unless the remaining rows add up to the total too, a set may be a smaller union and one data row.
        is_covered = outside_indices or abs(self.sizes[remaining].sum() / total_size - 1) < 0.01
        return [int(total_index), *indices, *outside_indices] if is_covered else []

    def _select_aggregates(self, outside: Indices, members: Indices, total_index: int) -> list[int]:
        """Return the rows of `outside` that are sums of `members`, or that together partition the total."""
        outside_sums, total = self.values[outside].sum(axis=0), self.values[total_index]
        multiple = np.rint(self.sizes[outside].sum() / self.sizes[total_index])
        if self.verifier.match_sums(multiple * total, outside_sums, np.array(float(len(self.order)))).mean() >= 0.5:
            return outside.tolist()
        if len(members) > MAX_EXTENDED_POOL_SIZE:  # too many to test
            return outside.tolist()
        subsets = {int(index): self._find_subset(members, self.values[index], len(members)) for index in outside}
        return [index for index, subset in subsets.items() if subset is not None]

    def iter_subset_sums(
        self, pool_size: int, max_failure_count: int, min_member_count: int
    ) -> Iterator[tuple[int, Indices]]:
        """Yield (row index, member indices) for each of the largest rows that is the sum of smaller ones."""
        failure_count = 0
        for rank, index in enumerate(self.order):
            members = self._find_subset(self.order[rank + 1 :][:pool_size], self.values[index], pool_size)
            if (
                members is not None
                and len(members) >= min_member_count
                and self.verifier.verify_sum(index, members, 2.0**pool_size)
            ):
                yield int(index), members
            elif (failure_count := failure_count + 1) == max_failure_count:
                return

    def _find_subset(self, pool: Indices, target: Array, term_count: int) -> Indices | None:
        """Return the rows of `pool` whose sum matches `target`, a sum of `term_count` rounded rows, or None."""
        halves, columns = np.array_split(pool, 2), self.verifier.search_columns
        target_size = target[columns].sum()
        if not 0 < target_size <= 1.001 * self.sizes[pool].sum():
            return None
        first_sums, second_sums = (_sum_all_subsets(self.values[np.ix_(half, columns)]) for half in halves)
        partners = _find_nearest(second_sums.sum(axis=1), target_size - first_sums.sum(axis=1))
        sums = first_sums + second_sums[partners]
        best = int(np.abs(sums - target[columns]).sum(axis=1).argmin())
        bit_masks = zip(halves, (best, int(partners[best])), strict=True)
        members = np.concatenate([half[(bits >> np.arange(len(half))) & 1 == 1] for half, bits in bit_masks])
        is_match = self.verifier.match_sums(target[columns], sums[best], np.array(float(term_count)), columns).all()
        return members if is_match else None


def _sum_all_subsets(rows: Array) -> Array:
    """Return the sums of all subsets of `rows`. Bit i of a sum's index is set if it includes row i."""
    sums = np.zeros((1, rows.shape[1]))
    for row in rows:
        sums = np.vstack([sums, sums + row])
    return sums


def _find_nearest(values: Array, targets: Array) -> Indices:
    """Return the index of the element of `values` that is closest to each of `targets`."""
    order = np.argsort(values)
    sorted_values = values[order]
    return order[np.searchsorted(sorted_values[:-1] / 2 + sorted_values[1:] / 2, targets)]
