"""Draw variables as arrows, and label the most important ones."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from pcaflow.figures import style
from pcaflow.figures.label_placement import label_arrows
from pcaflow.figures.name_abbreviation import abbreviate_names
from pcaflow.numerics.arrays import Array, Indices

MAX_ARROW_COUNT, TOP_LABEL_COUNT, MAX_FULLY_LABELED_COUNT = 50, 10, 24


def select_top_rows(matrix: Array, max_count: int) -> Indices:
    """Return up to `max_count` row indices, taking the largest magnitudes of each column in round-robin order."""
    magnitudes = np.abs(np.nan_to_num(matrix))
    rankings = []
    for column in magnitudes.T:
        threshold = np.partition(column, -max_count)[-max_count] if len(column) > max_count else 0
        row_indices = np.flatnonzero(column >= threshold)
        rankings.append(row_indices[np.argsort(-column[row_indices], kind="stable")[:max_count]])
    interleaved = np.column_stack(rankings).ravel()
    return interleaved[np.sort(np.unique(interleaved, return_index=True)[1])][:max_count]


def draw_arrows(
    axes: Axes,
    names: Sequence[str],
    tips: Array,
    color: str,
    supplementary: tuple[Sequence[str], Array] | None = None,
) -> str:
    """Draw arrows to `tips`, of shape (variable_count, 2), and return a title suffix if any is unlabeled.

    `supplementary` holds the names and tips of the supplementary variables. The limits of `axes` must be final.
    """
    supplementary_names, supplementary_tips = supplementary or ([], np.empty((0, 2)))
    indices, supplementary_indices = select_top_rows(tips, MAX_ARROW_COUNT), select_top_rows(supplementary_tips, 6)
    requested_label_count = len(indices) if len(indices) <= MAX_FULLY_LABELED_COUNT else TOP_LABEL_COUNT
    labels, supplementary_labels = abbreviate_names(names, 26), abbreviate_names(supplementary_names, 26)
    # Labels are positioned in this order: the top two variables, the supplementary ones, the rest.
    arrows = [(labels[index], tips[index], color) for index in indices]
    arrows[2:2] = [
        (supplementary_labels[index], np.nan_to_num(supplementary_tips[index]), style.RED)
        for index in supplementary_indices
    ]
    texts, endpoints, colors = zip(*arrows, strict=True)
    label_count = requested_label_count + len(supplementary_indices)
    is_labeled = label_arrows(
        axes, np.array(endpoints[:label_count]), texts[:label_count], colors[:label_count], has_background=True
    )
    arrow_colors = [
        colors[position] if position < label_count and is_labeled[position] else "#A9B0B7"
        for position in range(len(arrows))
    ]
    x, y = np.array(endpoints[::-1]).T  # reversed, so that unlabeled arrows are drawn underneath
    origin = np.zeros(len(x))
    axes.quiver(
        origin, origin, x, y, color=arrow_colors[::-1], angles="xy", scale_units="xy", scale=1, width=0.004, zorder=3
    )
    labeled_count = sum(is_labeled[:2]) + sum(is_labeled[2 + len(supplementary_indices) :])
    drawn_note = f"{len(indices)} drawn, " if len(indices) < len(names) else ""
    return f" ({len(names):,} variables: {drawn_note}{labeled_count} labelled)" if labeled_count < len(names) else ""
