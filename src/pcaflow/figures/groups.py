"""Assign rows to a few groups, for encoding as color or marker shape."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.figures import style
from pcaflow.numerics.arrays import Array, Indices

MISSING_LABEL = "(missing)"
MAX_COLOR_COUNT, MAX_SHAPE_COUNT = len(style.PALETTE), len(style.MARKERS)
QUINTILES, FREQUENT_VALUE_FRACTION = (0.2, 0.4, 0.6, 0.8), 0.3


@dataclass(frozen=True)
class Groups:
    title: str
    names: list[str]
    codes: Indices  # for each row, an index into `names`
    is_ordered: bool = False  # numeric bins rather than categories
    has_other_group: bool = False  # the last group collects missing values and rare categories

    @property
    def regular_group_count(self) -> int:
        return len(self.names) - 1 if self.has_other_group else len(self.names)

    @property
    def colors(self) -> list[str]:
        extra_colors = style.get_color_palette(max(self.regular_group_count - MAX_COLOR_COUNT, 0), "turbo")
        categorical_colors = [*style.PALETTE, *extra_colors][: self.regular_group_count]
        return [
            *(style.get_color_palette(self.regular_group_count) if self.is_ordered else categorical_colors),
            style.LIGHT_GRAY,
        ][: len(self.names)]


def group_by_category(title: str, column_values: pa.Array, max_groups: int = MAX_COLOR_COUNT) -> Groups:
    """Return the `max_groups` most frequent categories in natural sort order, plus one group for all others."""
    encoded = pc.dictionary_encode(pc.cast(column_values, pa.string()).fill_null(""))
    indices = encoded.indices.to_numpy()
    counts = np.bincount(indices, minlength=len(encoded.dictionary))
    frequent_levels = np.argsort(-counts, kind="stable")[: max_groups + 1].tolist()
    named_levels = [(name, level) for level in frequent_levels if (name := encoded.dictionary[level].as_py())][
        :max_groups
    ]
    named_levels.sort(key=lambda pair: _get_natural_sort_key(pair[0]))
    code_by_level = np.full(len(counts), len(named_levels))
    code_by_level[[level for _, level in named_levels]] = np.arange(len(named_levels))
    names, other_count = [name for name, _ in named_levels], len(counts) - len(named_levels)
    if other_count:
        is_only_missing = other_count == 1 and pc.any(pc.equal(encoded.dictionary, "")).as_py()
        names.append(MISSING_LABEL if is_only_missing else f"{other_count:,} more")
    return Groups(title, names, code_by_level[indices], has_other_group=other_count > 0)


def group_by_cluster(cluster_numbers: Array | Indices, title: str = "Cluster") -> Groups:
    """Group by one-based `cluster_numbers`, with NaN for none. A cluster has the same color in every figure."""
    is_missing, cluster_count = np.isnan(cluster_numbers), int(np.nanmax(cluster_numbers))
    names = [*map(str, range(1, cluster_count + 1)), *([MISSING_LABEL] if is_missing.any() else [])]
    codes = np.where(is_missing, cluster_count, cluster_numbers - 1).astype(np.int64)
    return Groups(title, names, codes, has_other_group=bool(is_missing.any()))


def group_by_quantile(title: str, values: Array, quantiles: tuple[float, ...] = QUINTILES) -> Groups:
    """Bin `values` at `quantiles`, so that skewed data still use every color. Non-finite values form a last group."""
    is_finite = np.isfinite(values)
    rounded, digits = _round_for_legend(values[is_finite])
    levels, counts = np.unique(rounded, return_counts=True)
    first_indices = np.arange(len(levels))  # with few distinct values, each is its own bin
    if len(levels) > len(quantiles) + 3:
        # A frequent value, such as zero, gets its own bin.
        frequent = np.flatnonzero(counts > FREQUENT_VALUE_FRACTION * len(rounded))
        counts[frequent] = 0
        cuts = np.searchsorted(counts.cumsum(), np.multiply(quantiles, counts.sum()), side="right")
        first_indices = np.intersect1d([0, *cuts, *frequent, *(frequent + 1)], first_indices)
    last_indices = np.append(first_indices[1:], len(levels)) - 1
    ranges = [
        [style.format_number(levels[index], digits) for index in bounds]
        for bounds in zip(first_indices, last_indices, strict=False)
    ]
    names = [low if low == high else f"{low} to {high}" for low, high in ranges]
    codes = np.full(len(values), len(names))
    codes[is_finite] = np.searchsorted(levels[first_indices], rounded, side="right") - 1
    return Groups(
        title,
        names if is_finite.all() else [*names, MISSING_LABEL],
        codes,
        is_ordered=True,
        has_other_group=not is_finite.all(),
    )


def _round_for_legend(values: Array) -> tuple[Array, int]:
    """Return `values` rounded as the legend displays them, and the number of significant digits.

    That is 3, or more if the values share their leading digits, as years do.
    """
    if not len(values):
        return values, 3
    low, median, high = np.quantile(values, [0.02, 0.5, 0.98])
    value_range = high - low if high - low > 1e-12 * abs(median) else np.ptp(values)
    digits = 3 + int(np.clip(np.log10(abs(median) / value_range) + 0.5, 0, 12)) if median and value_range else 3
    unit = 10 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-290)) + 1 - digits)
    return np.round(values / unit) * unit, digits


def _get_natural_sort_key(name: str) -> list[tuple[int, str]]:
    """Return a key that sorts "Region 2" before "Region 10"."""
    return [(len(part), part) if part.isdigit() else (0, part.casefold()) for part in re.split(r"(\d+)", name)]
