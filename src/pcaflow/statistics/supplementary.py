"""Project supplementary variables and categories, which are excluded from the fit, block by block."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pcaflow.numerics.arrays import Array, Indices, compute_correlations
from pcaflow.numerics.moments import compute_row_block_moments, merge_all_moments, pack_moments, unpack_moments
from pcaflow.numerics.scaling import find_constant_columns


def update_variable_moments(packed: Array, values: Array, scores: Array, weights: Array | None) -> Array:
    """Return `packed`, the joint moments of one variable and the scores, updated with the rows where it is observed."""
    is_observed = ~np.isnan(values)
    if not is_observed.any():
        return packed
    joint_values = np.column_stack([values, scores])[is_observed]
    return merge_packed_moments(
        packed, pack_moments(compute_row_block_moments(joint_values, None if weights is None else weights[is_observed]))
    )


def merge_packed_moments(first: Array, second: Array) -> Array:
    return pack_moments(merge_all_moments(unpack_moments(packed) for packed in (first, second) if packed.size))


def compute_variable_correlations(packed: Array, score_weights: Array) -> Array:
    """Return the variable's correlation with each column of `scores @ score_weights`.

    The correlations are NaN if the variable is constant or entirely missing.
    """
    if not packed.size or find_constant_columns(moments := unpack_moments(packed))[0]:
        return np.full(score_weights.shape[1], np.nan)
    joint_weights = np.pad(score_weights, ((1, 0), (1, 0)))
    joint_weights[0, 0] = 1
    return compute_correlations(joint_weights.T @ moments.scatter @ joint_weights)[0, 1:]


@dataclass
class GroupMeans:
    """The weighted mean score of each category."""

    sums: dict[str, Array] = field(default_factory=dict)  # row count, Σw, Σw², then Σw·score per component

    def add_rows(self, categories: list[str], codes: Indices, scores: Array, weights: Array | None) -> None:
        """Accumulate `scores` by category. `codes` gives each row's index into `categories`."""
        row_counts = np.bincount(codes, minlength=len(categories)).astype(np.float64)
        if weights is None:
            sums = [
                row_counts,
                row_counts,
                row_counts,
                *(np.bincount(codes, column, len(categories)) for column in scores.T),
            ]
        else:
            summands = [weights, weights**2, *(scores.T * weights)]
            sums = [row_counts, *(np.bincount(codes, summand, len(categories)) for summand in summands)]
        self.merge_sums(zip(categories, np.column_stack(sums), strict=True))

    def merge_sums(self, sums: Iterable[tuple[str, Array]]) -> None:
        for category, category_sums in sums:
            if category_sums[0]:
                self.sums[category] = self.sums.get(category, 0) + category_sums

    @property
    def has_replicates(self) -> bool:
        """Whether there are at least 2 categories, with at least 2 rows in each on average."""
        return 2 <= len(self.sums) <= sum(sums[0] for sums in self.sums.values()) / 2

    def transform_scores(self, score_weights: Array) -> GroupMeans:
        """Return the sums of `scores @ score_weights`."""
        return GroupMeans(
            {category: np.concatenate([sums[:3], sums[3:] @ score_weights]) for category, sums in self.sums.items()}
        )

    def compute_means(self) -> tuple[list[str], Indices, Array]:
        """Return the sorted categories, their row counts, and their mean scores with shape (categories, components)."""
        categories = sorted(self.sums)
        sums = np.array([self.sums[category] for category in categories])
        return categories, sums[:, 0].astype(np.int64), sums[:, 3:] / sums[:, 1:2]

    def get_weight_sums(self) -> tuple[Array, Array]:
        """Return Σw and Σw² per category, in sorted order."""
        sums = np.array([self.sums[category] for category in sorted(self.sums)])
        return sums[:, 1], sums[:, 2]

    def compute_between_sum_of_squares(self) -> Array:
        """Return the between-category sum of squares of each component."""
        weights, means = self.get_weight_sums()[0], self.compute_means()[2]
        return np.asarray(weights @ (means - weights @ means / weights.sum()) ** 2)
