"""Verification plots: orthogonality, convergence, and the comparison with other implementations."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from pcaflow.figures import style
from pcaflow.numerics.arrays import TOLERANCE, Array

MIN_DISPLAYED_RESIDUAL = 1e-18  # zero cannot be drawn on a logarithmic axis
ITERATION_LABELS = {
    "repeated squaring": "Squarings (each doubles the power)",
    "block iteration": "Block iteration",
}


@style.apply_style
def plot_orthogonality(error: Array) -> Figure:
    """Draw a heat map of `error`, the square matrix EᵀE − I for eigenvectors E."""
    max_error = np.abs(error).max()
    title = f"Orthogonality error EᵀE − I (maximum {max_error:.1e})"
    figure, axes = style.create_single_panel_figure(
        title, "Eigenvector", "Eigenvector", 2.6, right=style.FIGURE_WIDTH - style.LEFT_MARGIN - 2.6
    )
    style.draw_heat_map(axes, error / 1e-16, max(max_error / 1e-16, 1), "× 1e−16")
    style.set_integer_ticks(axes.yaxis)
    return figure


@style.apply_style
def plot_convergence(residual_histories: Sequence[Sequence[float]], method: str) -> Figure:
    """Plot the relative residual of each eigenpair against the iteration number of solver `method`."""
    xlabel = ITERATION_LABELS.get(method, f"Final residuals of {method}")
    figure, axes = style.create_single_panel_figure(
        "Convergence of each eigenpair", xlabel, "Relative residual ‖Ge − λe‖ / λ₁"
    )
    lines = [
        np.column_stack([np.arange(1, len(line) + 1), np.maximum(line, MIN_DISPLAYED_RESIDUAL)])
        for line in residual_histories
    ]
    axes.add_collection(LineCollection(lines, color=style.BLUE, linewidth=0.9, alpha=0.5))
    axes.plot(*np.array([line[-1] for line in lines]).T, "o", color=style.BLUE, markersize=3, label="Final residual")
    axes.axhline(TOLERANCE, color=style.RED, linestyle="--", linewidth=1, label="Tolerance")
    axes.set(yscale="log", ylim=(MIN_DISPLAYED_RESIDUAL / 3, 3), xlim=(0.5, max(map(len, lines)) + 0.5))
    style.set_fixed_ticks(axes.yaxis, np.logspace(-18, 0, 7).tolist())
    style.set_plain_tick_labels(axes.yaxis)
    style.set_integer_ticks(axes.xaxis)
    axes.legend(loc="upper right")
    return figure


@style.apply_style
def plot_comparison(
    component_counts: Sequence[int],
    pcaflow_errors: Array,
    sklearn_errors: Array,
    uncentered_errors: Array,
    title_note: str = "",
) -> Figure:
    """Plot each implementation's mean squared reconstruction error against `component_counts`."""
    figure, axes = style.create_single_panel_figure(
        f"Reconstruction error{title_note}", "Number of components", "Mean squared error per row"
    )
    axes.plot(
        component_counts,
        uncentered_errors,
        "s--",
        color=style.ORANGE,
        markersize=3.5,
        linewidth=1,
        label="Without centring",
    )
    axes.plot(component_counts, pcaflow_errors, "o-", color=style.BLUE, markersize=3.5, label="pcaflow")
    axes.plot(
        component_counts,
        sklearn_errors,
        "o",
        color=style.BLACK,
        fillstyle="none",
        markersize=7.5,
        markeredgewidth=0.7,
        label="scikit-learn",
    )
    # With all components, the error is only rounding error.
    nonzero_errors = pcaflow_errors[pcaflow_errors > 1e-12 * pcaflow_errors[0]]
    if len(nonzero_errors) > 1 and nonzero_errors[0] > 300 * nonzero_errors[-1]:
        axes.set(yscale="log", ylim=(nonzero_errors[-1] / 3, 3 * max(pcaflow_errors[0], uncentered_errors[0])))
        style.set_plain_tick_labels(axes.yaxis)
    style.set_integer_ticks(axes.xaxis)
    axes.legend(loc="upper right")
    return figure
