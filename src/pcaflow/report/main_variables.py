"""Select the main variables of a component, and describe them in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from textwrap import shorten

import numpy as np

from pcaflow.numerics.arrays import Array, Mask
from pcaflow.report.blocks import format_signed_number
from pcaflow.report.context import ReportContext

# The conventional cutoff for a salient loading. It is lowered for a component whose loadings are all small.
MIN_MAIN_LOADING, MIN_RELATIVE_LOADING = 0.4, 0.6
MIN_RELATIVE_CONTRIBUTION = 0.5  # without standardization, a variable with a small loading can dominate a component
# In an unstandardized spectrum, the flat baseline has large loadings too, so only contributions mark the peaks.
MIN_BAND_CONTRIBUTION = 0.05
# A sentence names up to MAX_NAMED_COUNT main variables. If there are more, it names TRUNCATED_COUNT of each sign.
MAX_NAMED_COUNT, TRUNCATED_COUNT = 50, 5
MAX_ETA_SQUARED_COUNT = 10
MAX_DESCRIBED_COUNT, MAX_DESCRIPTION_LENGTH = 4, 60  # of the source's descriptions, for each sign


@dataclass(frozen=True)
class Loadings:
    """The loadings of the principal or the rotated components. Arrays have shape (variables, components)."""

    prefix: str
    file: str
    variables: list[str]
    values: Array
    importance: Array  # orders the variables of a component
    main_mask: Mask
    explained_variance_ratio: list[float]


def find_main_mask(loadings: Array) -> Mask:
    magnitudes = np.abs(loadings)
    return np.asarray(magnitudes >= np.minimum(MIN_MAIN_LOADING, MIN_RELATIVE_LOADING * magnitudes.max(axis=0)))


def define_main_variables(context: ReportContext) -> str:
    """Return the sentence that states the criteria of `load_loadings`."""
    criterion = f"an absolute loading of at least {MIN_MAIN_LOADING}, or {MIN_RELATIVE_LOADING:.0%} of its largest"
    if _is_unscaled_spectrum(context):
        rotated_criterion = f" After rotation, they have {criterion}." if context.interpretation.rotation else ""
        return (
            f"A component's main variables have at least {MIN_BAND_CONTRIBUTION:.0%} of its largest contribution."
            + rotated_criterion
        )
    if context.model.scaling.method != "standardize":
        criterion += f", or at least {MIN_RELATIVE_CONTRIBUTION:.0%} of its largest contribution"
    return f"A component's main variables have {criterion}."


def _is_unscaled_spectrum(context: ReportContext) -> bool:
    return context.has_file("figures/curves.svg") and context.model.scaling.method != "standardize"


def load_loadings(context: ReportContext, prefix: str) -> Loadings:
    """Return the loadings of the components named `prefix`, which is "PC" or "RC"."""
    rotation = context.interpretation.rotation if prefix == "RC" else None
    file = f"{rotation.method}.csv" if rotation else "loadings.csv"
    variables, values = context.load_matrix(file)
    is_ordered_by_loading = rotation is not None or context.model.scaling.method == "standardize"
    importance = values**2 if is_ordered_by_loading else context.load_matrix("contributions.csv")[1]
    if _is_unscaled_spectrum(context) and not rotation:
        main_mask = importance >= MIN_BAND_CONTRIBUTION * importance.max(axis=0)
    else:
        main_mask = find_main_mask(values) | (importance >= MIN_RELATIVE_CONTRIBUTION * importance.max(axis=0))
    return Loadings(
        prefix, file, variables, values, importance.round(9), main_mask, context.get_variance_ratios(prefix)
    )


def describe_component(context: ReportContext, loadings: Loadings, index: int) -> str:
    """Return a sentence that names the main variables of component `index`, with their signed loadings."""
    component = f"{loadings.prefix}{index + 1}"
    has_bands = context.has_file("figures/curves.svg")
    signs = np.sign(loadings.values[:, index]) * loadings.main_mask[:, index]
    bands = _find_bands(signs) if has_bands else [range(row, row + 1) for row in np.flatnonzero(signs).tolist()]
    importance = loadings.importance[:, index]
    peaks = {band.start + int(importance[band.start : band.stop].argmax()): band for band in bands}
    clauses = []
    for adjective, sign in (("positive", 1), ("negative", -1)):
        rows = sorted((row for row in peaks if signs[row] == sign), key=lambda row: -importance[row])
        named_rows = rows if len(peaks) <= MAX_NAMED_COUNT else rows[:TRUNCATED_COUNT]
        named_rows = sorted(named_rows, key=None if has_bands else lambda row: -abs(loadings.values[row, index]))
        items = [
            _format_loading(context, loadings, peaks[row], row, index, rank < MAX_DESCRIBED_COUNT)
            for rank, row in enumerate(named_rows)
        ]
        if omitted_count := len(rows) - len(named_rows):
            items.append(f"{omitted_count:,} more with smaller contributions")
        if items:
            is_singular = len(rows) == 1 and len(peaks[rows[0]]) == 1
            noun = f"a {adjective} loading" if is_singular else f"{adjective} loadings"
            clauses.append(f"{noun} on {join_items(items)}")
    sentence = (
        f"{component} ({loadings.explained_variance_ratio[index]:.1%} of the variance) has {', and '.join(clauses)}."
    )
    if context.has_file("eta_squared.csv"):
        sentence += f" {_describe_eta_squared(context, component)}"
    return sentence


def join_items(items: Sequence[str]) -> str:
    """Join `items` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _find_bands(signs: Array) -> list[range]:
    """Return the runs of consecutive indices with the same nonzero sign."""
    runs = (list(run) for sign, run in groupby(range(len(signs)), signs.tolist().__getitem__) if sign)
    return [range(run[0], run[-1] + 1) for run in runs]


def _format_loading(
    context: ReportContext, loadings: Loadings, band: range, peak_row: int, index: int, with_description: bool
) -> str:
    first, peak, last = (context.get_display_name(loadings.variables[row]) for row in (band[0], peak_row, band[-1]))
    value = format_signed_number(loadings.values[peak_row, index], "+.2f")
    if len(band) > 1:
        return f"{first} to {last} ({value} at {peak})"
    description = context.get_description(loadings.variables[peak_row]) if with_description else None
    quotation = f"“{shorten(description, MAX_DESCRIPTION_LENGTH, placeholder='…')}”, " if description else ""
    return f"{peak} ({quotation}{value})"


def _describe_eta_squared(context: ReportContext, component: str) -> str:
    variables, matrix = context.load_matrix("eta_squared.csv")
    eta_squared = matrix[:, context.score_names.index(component)]
    main_rows = np.flatnonzero(find_main_mask(np.sqrt(eta_squared))).tolist()
    items = [
        f"{context.get_display_name(variables[row])} ({eta_squared[row]:.2f})"
        for row in sorted(main_rows, key=lambda row: -eta_squared[row])[:MAX_ETA_SQUARED_COUNT]
    ]
    return f"Its η² is largest for {join_items(items)}."
