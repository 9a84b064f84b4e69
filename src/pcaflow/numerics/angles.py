"""Compare two sets of components, up to sign and to rotation within tied eigenspaces."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pcaflow.errors import PcaflowError, format_list
from pcaflow.numerics.arrays import Array, Indices


def find_tied_groups(component_count: int, *spectra: Array, tolerance: float = 1e-8) -> list[range]:
    """Return the index ranges of tied components that cover the first `component_count`.

    Adjacent eigenvalues are tied if they differ by at most `tolerance`·λ₁ in any of `spectra`. The last range may
    extend past `component_count`.
    """
    length = min(len(eigenvalues) for eigenvalues in spectra)
    is_tied = np.any([-np.diff(eigenvalues[:length]) <= tolerance * eigenvalues[0] for eigenvalues in spectra], axis=0)
    boundaries = [0, *(np.flatnonzero(~is_tied) + 1).tolist(), length]
    return [range(start, stop) for start, stop in pairwise(boundaries) if start < component_count]


def match_components(cosines: Array) -> Indices:
    """Return a distinct column index for each row of `cosines`, assigned greedily by largest absolute value.

    `cosines` must have at least as many columns as rows.
    """
    similarities = np.abs(cosines)
    matches = similarities.argmax(axis=1)
    if len(set(matches.tolist())) == len(matches):
        return matches
    for _ in range(len(matches)):
        row_index, column_index = np.unravel_index(np.argmax(similarities), similarities.shape)
        matches[row_index] = column_index
        similarities[row_index, :] = similarities[:, column_index] = -1
    return matches


def compute_alignment_signs(
    variables: Sequence[str], components: Array, reference_variables: Sequence[str], reference_components: Array
) -> Array:
    """Return ±1 per column of `components` to align it with its match in `reference_components`.

    Both have shape (variables, components), and only their common variables are compared. Components are matched by
    cosine, because their order may differ. An unmatched component gets +1.
    """
    reference_indices = {name: index for index, name in enumerate(reference_variables)}
    common_indices = [index for index, name in enumerate(variables) if name in reference_indices]
    if len(common_indices) < 2:
        raise PcaflowError(
            f"align: expected at least 2 variables in common with the reference model, got {len(common_indices)}. "
            f"Reference variables: {format_list(reference_variables)}. Fitted variables: {format_list(variables)}."
        )
    reference_rows = [reference_indices[variables[index]] for index in common_indices]
    cosines = reference_components[reference_rows, : components.shape[1]].T @ components[common_indices]
    matches = match_components(cosines)
    signs = np.ones(components.shape[1])
    signs[matches] = np.where(cosines[np.arange(len(matches)), matches] < 0, -1.0, 1.0)
    return signs
