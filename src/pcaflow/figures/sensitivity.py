"""Plot the agreement of each component with its match in each variant."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from pcaflow.figures import style
from pcaflow.figures.name_abbreviation import abbreviate_names, estimate_text_width
from pcaflow.statistics.component_matching import MIN_EQUAL_CONGRUENCE
from pcaflow.statistics.sensitivity import ComponentAgreement, Sensitivity, format_agreement
from pcaflow.table.writing import make_component_names

ROW_HEIGHT, AXIS_HEIGHT, MAX_CELL_WIDTH = 0.2, 0.25, 0.7  # inches
PANELS: dict[str, Callable[[ComponentAgreement], float | None]] = {
    f"Congruence of the loadings (bold: below {MIN_EQUAL_CONGRUENCE})": lambda item: item.congruence,
    "Rank correlation of the scores": lambda item: item.ranks.spearman,
    "Overlap of the highest-scoring rows": lambda item: item.ranks.top_overlap,
}


@style.apply_style
def plot_sensitivity(sensitivity: Sensitivity) -> Figure:
    """Draw one annotated heat map for each statistic, with a row for each variant and a column for each component."""
    variants, names = sensitivity.completed_variants, make_component_names(len(sensitivity.top_rows))
    if not variants:
        figure = style.create_figure(0.6)
        figure.text(0.5, 0.5, "No variant could run", size=10, ha="center", va="center")
        return figure
    labels = abbreviate_names([variant.label for variant in variants], 34 if len(names) <= 7 else 24)
    left, height = min(estimate_text_width(labels) + 0.15, 2.6), ROW_HEIGHT * len(variants)
    right = max(style.RIGHT_MARGIN, style.FIGURE_WIDTH - left - MAX_CELL_WIDTH * len(names))
    panel_height = style.TOP_MARGIN + height + AXIS_HEIGHT
    figure = style.create_figure(len(PANELS) * panel_height + 0.05)
    for index, (title, get_value) in enumerate(PANELS.items()):
        top = style.TOP_MARGIN + index * panel_height
        values = np.array([[item and get_value(item) for item in variant.components] for variant in variants], float)
        axes = style.add_panel(figure, top, height, left, right)
        intensities = 0.8 * np.clip(1 - np.nan_to_num(values), 0, 1)
        extent = (0.5, len(names) + 0.5, len(variants) + 0.5, 0.5)
        axes.imshow(style.apply_colormap(intensities, "Oranges"), extent=extent, aspect="auto", interpolation="none")
        for (row, column), value in np.ndenumerate(values):
            axes.text(
                column + 1,
                row + 1,
                "none" if np.isnan(value) else format_agreement(value),
                color="white" if intensities[row, column] > 0.7 else style.TEXT_COLOR,
                weight="bold" if index == 0 and not value >= MIN_EQUAL_CONGRUENCE else "normal",
                size=style.SMALL_FONT_SIZE if len(names) <= 7 else 8,
                ha="center",
                va="center",
            )
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0, labelsize=style.SMALL_FONT_SIZE)
        style.set_fixed_ticks(axes.xaxis, range(1, len(names) + 1), names)
        style.draw_row_labels(axes, labels)
        style.draw_title(axes, title)
    return figure
