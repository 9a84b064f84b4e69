"""Match the components of two fits by Tucker's congruence, allowing for sign, order and tied subspaces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from pcaflow.errors import PcaflowError
from pcaflow.numerics.angles import match_components
from pcaflow.numerics.arrays import Array, divide_or_zero

# By convention, components are equal from this congruence (Lorenzo-Seva and ten Berge 2006).
MIN_EQUAL_CONGRUENCE = 0.95
# Eigenvalues are tied if a test at this level cannot tell them apart. Few rows give the test no power, hence the ratio.
TIE_TEST_LEVEL, MIN_TIED_RATIO = 0.01, 0.75


@dataclass(frozen=True)
class Loadings:
    variables: Sequence[str]
    values: Array  # (variables, components): the correlation of each variable with each component
    eigenvalues: Array  # of the same components
    constant_columns: Sequence[str] = ()  # these load on no component

    def select_variables(self, names: Sequence[str]) -> Array:
        indices = {name: index for index, name in enumerate(self.variables)}
        padded = np.vstack([self.values, np.zeros(self.values.shape[1])])
        return padded[[indices.get(name, -1) for name in names]]


@dataclass(frozen=True)
class ComponentMatch:
    indices: list[int]  # the matched component, or those of a tied subspace
    score_weights: Array  # one for each of `indices`; the matched score is this combination of their scores
    congruence: float


def match_loadings(reference: Loadings, variant: Loadings, row_count: int) -> list[ComponentMatch | None]:
    """Return the match in `variant` for each component of `reference`, or None if `variant` has too few.

    Only the variables of both fits are compared. Tied components are first rotated to the reference, by orthogonal
    Procrustes, unless each already has an equal component.
    """
    variant_names = {*variant.variables, *variant.constant_columns}
    names = [name for name in (*reference.variables, *reference.constant_columns) if name in variant_names]
    if len(names) < 2:
        raise PcaflowError(f"Expected at least 2 variables in common with the analysis, got {len(names)}.")
    target, candidates = reference.select_variables(names), variant.select_variables(names)
    congruences = compute_congruences(target, candidates)
    pairs = _pair_components(congruences)
    matches: list[ComponentMatch | None] = [None] * target.shape[1]
    reference_groups, variant_groups = (_split_tied_groups(fit.eigenvalues, row_count) for fit in (reference, variant))
    # The last group may be the variant's noise, from which a rotation could rebuild a component that it has lost.
    variant_groups[-1:] = [1] * variant_groups[-1]
    for rows, columns in _group_tied_pairs(pairs, _label_groups(reference_groups), _label_groups(variant_groups)):
        if all(abs(congruences[row, pairs[row]]) >= MIN_EQUAL_CONGRUENCE for row in rows):
            blocks = [([row], [pairs[row]]) for row in rows]
        else:
            blocks = [(rows, columns)]
        for block_rows, block_columns in blocks:
            left, _, right = np.linalg.svd(candidates[:, block_columns].T @ target[:, block_rows], full_matrices=False)
            rotation = left @ right  # ±1 for a single pair
            rotated = compute_congruences(target[:, block_rows], candidates[:, block_columns] @ rotation).diagonal()
            # A rotation of the loadings is the same rotation of the standardized scores.
            weights = rotation / np.sqrt(variant.eigenvalues[block_columns])[:, None]
            for index, row in enumerate(block_rows):
                matches[row] = ComponentMatch(block_columns, weights[:, index], float(rotated[index]))
    return matches


def compute_congruences(first: Array, second: Array) -> Array:
    """Return Tucker's congruence of each column of `first` with each column of `second`."""
    norms = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    return np.clip(divide_or_zero(first.T @ second, norms), -1, 1)


def _pair_components(congruences: Array) -> dict[int, int]:
    if congruences.shape[0] <= congruences.shape[1]:
        return dict(enumerate(match_components(congruences).tolist()))
    return {row: column for column, row in enumerate(match_components(congruences.T).tolist())}


def _split_tied_groups(eigenvalues: Array, row_count: int) -> list[int]:
    """Return the sizes of the tied groups: split at the largest gap until Anderson's (1963) test of equality passes."""
    size, logs = len(eigenvalues), np.log(eigenvalues)
    statistic = row_count * size * (np.log(eigenvalues.mean()) - logs.mean())
    is_close = eigenvalues[-1] >= MIN_TIED_RATIO * eigenvalues[0]
    if size == 1 or (is_close and statistic <= chdtri((size - 1) * (size + 2) / 2, TIE_TEST_LEVEL)):
        return [size]
    index = int(np.diff(logs).argmin()) + 1
    return _split_tied_groups(eigenvalues[:index], row_count) + _split_tied_groups(eigenvalues[index:], row_count)


def _label_groups(group_sizes: list[int]) -> list[int]:
    return [label for label, size in enumerate(group_sizes) for _ in range(size)]


def _group_tied_pairs(
    pairs: dict[int, int], reference_labels: list[int], variant_labels: list[int]
) -> list[tuple[list[int], list[int]]]:
    """Return the reference and variant indices of each group of `pairs` that ties in either fit connect."""
    groups: list[list[int]] = []
    for row in sorted(pairs):
        tied_groups = [
            group
            for group in groups
            if reference_labels[row] in (reference_labels[other] for other in group)
            or variant_labels[pairs[row]] in (variant_labels[pairs[other]] for other in group)
        ]
        groups = [group for group in groups if group not in tied_groups]
        groups.append(sorted([row, *(other for group in tied_groups for other in group)]))
    return [
        (rows, [column for column, label in enumerate(variant_labels) if label in labels])
        for rows in groups
        for labels in [{variant_labels[pairs[row]] for row in rows}]
    ]
