"""Plot the residual spectra of outliers, with the responsible bands shaded."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

from pcaflow.figures import style
from pcaflow.numerics.arrays import Array

PANEL_HEIGHT = 1.2  # inches


@dataclass(frozen=True)
class ResidualSpectrum:
    title: str
    y_label: str
    values: Array
    bands: Sequence[tuple[int, int]]  # first and last index


@style.apply_style
def plot_residual_spectra(coordinates: Array, spectra: Sequence[ResidualSpectrum]) -> Figure:
    """Draw one panel for each of `spectra`, against the `coordinates` from `infer_variable_positions`."""
    panel_pitch, half_step = style.TOP_MARGIN + PANEL_HEIGHT + 0.15, (coordinates[1] - coordinates[0]) / 2
    figure = style.create_figure(len(spectra) * panel_pitch + style.BOTTOM_MARGIN - 0.15)
    for index, spectrum in enumerate(spectra):
        axes = style.add_panel(figure, style.TOP_MARGIN + index * panel_pitch, PANEL_HEIGHT)
        for first, last in spectrum.bands:
            edges = coordinates[first] - half_step, coordinates[last] + half_step
            axes.axvspan(*edges, color=style.RED, alpha=0.18, linewidth=0)
        axes.axhline(0, color=style.LIGHT_GRAY, linewidth=0.6)
        axes.plot(coordinates, spectrum.values, color=style.BLUE, linewidth=1)
        axes.set(xlim=(coordinates[0], coordinates[-1]), ylabel=spectrum.y_label)
        axes.locator_params(axis="y", nbins=3)
        axes.set_title(spectrum.title, loc="left", size=10)
    axes.set_xlabel("Variable")
    return figure
