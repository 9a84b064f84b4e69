"""Plots of explained variance and of cross-validation error."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pcaflow.figures import style
from pcaflow.numerics.arrays import Array

MAX_BAR_COUNT = 60


@style.apply_style
def plot_variance(
    variance_ratios: Array,
    component_count: int,
    intervals: Array | None = None,
    parallel_thresholds: Array | None = None,
    published_ratios: Array | None = None,
    *,
    color: str | None = None,
    axes: Axes | None = None,
) -> Figure:
    """Draw a scree plot that highlights the first `component_count` bars.

    `intervals` has shape (component_count, 2), with lower and upper bounds, and `parallel_thresholds` are those of
    parallel analysis. All arrays are fractions of the total variance.
    """
    variance_ratios = variance_ratios[: max(np.count_nonzero(variance_ratios), component_count)]
    percentages = 100 * variance_ratios[:MAX_BAR_COUNT]
    component_numbers = np.arange(1, len(percentages) + 1)
    title = "Scree plot" + (f" (first {MAX_BAR_COUNT} components)" if len(variance_ratios) > MAX_BAR_COUNT else "")
    figure, axes = style.create_single_panel_figure(title, "Principal component", "Explained variance (%)", axes=axes)
    for bars, bar_color, label in (
        (slice(component_count), color or style.BLUE, "Retained"),
        (slice(component_count, None), style.LIGHT_GRAY, "Not retained"),
    ):
        if len(percentages[bars]):  # One step patch is much faster to draw than one patch per bar.
            edges = np.column_stack([component_numbers[bars] - 0.4, component_numbers[bars] + 0.4]).ravel()
            heights = np.column_stack([percentages[bars], np.zeros(len(percentages[bars]))]).ravel()[:-1]
            axes.stairs(heights, edges, fill=True, color=bar_color, label=label)
    if intervals is not None:
        lower, upper = 100 * intervals[:MAX_BAR_COUNT].T
        axes.vlines(
            component_numbers[: len(lower)],
            lower,
            upper,
            color=style.BLACK,
            linewidth=1.2,
            label="95% bootstrap interval",
        )
    if parallel_thresholds is not None and len(parallel_thresholds):
        thresholds = 100 * parallel_thresholds[: len(percentages)]
        axes.plot(
            component_numbers[: len(thresholds)],
            thresholds,
            "--",
            color=style.RED,
            linewidth=1.3,
            label="Parallel analysis (95th percentile)",
        )
    if published_ratios is not None and len(published_ratios):
        published_percentages = 100 * published_ratios[: len(percentages)]
        axes.plot(
            component_numbers[: len(published_percentages)],
            published_percentages,
            "D",
            color=style.ORANGE,
            markersize=3.5,
            label="Published",
        )
    axes.set_xlim(0.3, len(percentages) + 0.7)
    # A flat spectrum leaves no empty corner for the legend.
    is_flat = percentages[len(percentages) // 2 :].max() > 0.6 * percentages[0]
    axes.set_ylim(0, axes.get_ylim()[1] * (1.45 if is_flat else 1))
    style.set_integer_ticks(axes.xaxis)
    axes.legend(loc="upper right")
    return figure


@style.apply_style
def plot_cumulative_variance(
    variance_ratios: Array, component_count: int, *, color: str | None = None, axes: Axes | None = None
) -> Figure:
    """Plot the cumulative explained variance, with a marker at `component_count`."""
    figure, axes = style.create_single_panel_figure(
        "Cumulative explained variance", "Number of components", "Explained variance (%)", axes=axes
    )
    percentages = 100 * variance_ratios.cumsum()
    marker = "o" if len(percentages) <= MAX_BAR_COUNT else ""
    axes.plot(
        np.arange(1, len(percentages) + 1),
        percentages,
        marker=marker,
        color=color or style.BLUE,
        markersize=3.5,
        clip_on=False,
    )
    axes.plot(
        component_count,
        percentages[component_count - 1],
        "D",
        color=style.RED,
        label=f"{component_count} retained: {percentages[component_count - 1]:.1f}%",
        clip_on=False,
    )
    axes.set(xlim=(0.3, len(percentages) + 0.7), ylim=(0, 100 if percentages[-1] > 40 else 1.3 * percentages[-1]))
    axes.grid(axis="y", color="#E5E5E5")
    style.set_integer_ticks(axes.xaxis)
    axes.legend(loc="lower right")
    return figure


@style.apply_style
def plot_cross_validation(
    errors: Array, best_count: int, *, color: str | None = None, axes: Axes | None = None
) -> Figure:
    """Plot `errors[k]`, the error of k components on held-out values as a fraction of their variance."""
    component_counts, errors = np.arange(len(errors)), 100 * errors
    figure, axes = style.create_single_panel_figure(
        "Cross-validation", "Number of components", "Prediction error (% of variance)", axes=axes
    )
    marker = "o" if len(errors) <= MAX_BAR_COUNT else ""
    axes.plot(component_counts, errors, marker=marker, color=color or style.BLUE, markersize=3.5)
    axes.plot(best_count, errors[best_count], "D", color=style.RED, label=f"Minimum, at {best_count}")
    # Overfitted models can have very large errors, which would flatten the rest of the curve.
    if errors.max() > 1.5 * errors[0]:
        axes.set_ylim(0, 1.5 * errors[0])
    style.set_integer_ticks(axes.xaxis)
    axes.legend(loc="upper center")
    return figure
