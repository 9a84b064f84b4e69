"""Attribute a spectrum's T² or Q to bands of adjacent variables. One wavelength of hundreds explains little."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcaflow.numerics.arrays import Array, divide_or_zero

MAX_BAND_COUNT, MIN_BAND_FRACTION = 3, 0.15
# A band's variables contribute, on average, more than this multiple of an equal share.
MIN_CONCENTRATION = 1.5
# A band has one direction if this fraction of its squared deviations has the same sign.
MIN_SIGN_FRACTION = 0.8


@dataclass(frozen=True)
class Band:
    first_index: int
    last_index: int
    fraction: float  # of the statistic
    direction: int  # 1 or -1, or 0 if the deviations have both signs, as when a peak shifts


def find_bands(contributions: Array, deviations: Array) -> list[Band]:
    """Return the bands that concentrate `contributions`, largest first. `deviations` give their directions."""
    fractions = divide_or_zero(contributions, float(contributions.sum()))
    excess, bands = fractions - MIN_CONCENTRATION / len(fractions), []
    for _ in range(MAX_BAND_COUNT):
        # The maximum subarray of `excess`.
        prefix_sums = np.concatenate([[0], excess.cumsum()])
        stop = int(np.argmax(prefix_sums - np.minimum.accumulate(prefix_sums)))
        start = int(np.argmin(prefix_sums[: stop + 1]))
        if (fraction := float(fractions[start:stop].sum())) >= MIN_BAND_FRACTION:
            bands.append(Band(start, stop - 1, fraction, _get_direction(deviations[start:stop])))
        excess[start:stop] = -1  # no later band can span this one
    return sorted(bands, key=lambda band: -band.fraction)


def _get_direction(deviations: Array) -> int:
    squares = deviations**2
    for sign in (1, -1):
        if squares[sign * deviations > 0].sum() >= MIN_SIGN_FRACTION * squares.sum():
            return sign
    return 0


def format_bands(bands: Sequence[Band], variable_names: Sequence[str], statistic: str) -> str:
    """Return text that names the `bands` of `statistic`, which is "t2" or "q"."""
    reference = "the components predict" if statistic == "q" else "the mean spectrum"
    comparisons = {1: "higher than", -1: "lower than", 0: "shaped differently than"}
    descriptions = []
    for band in bands:
        first_name, last_name = variable_names[band.first_index], variable_names[band.last_index]
        name = first_name if band.first_index == band.last_index else f"the band {first_name} to {last_name}"
        descriptions.append(f"{name} {comparisons[band.direction]} {reference} ({band.fraction:.0%})")
    return "; ".join(descriptions) or "spread over the spectrum, with no dominant band"
