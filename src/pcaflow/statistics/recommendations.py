"""Recommend a setting if a trial shows that it removes a problem of the table, and state the evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.errors import format_count, format_list
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.moments import Moments
from pcaflow.settings.preprocessing import ROW_TRANSFORMS
from pcaflow.settings.steps import RecommendationSettings
from pcaflow.statistics.influential_rows import UnstableComponent

MIN_DROPPED_FRACTION = 0.1
MIN_IDENTICAL_FRACTION, MIN_IDENTICAL_ROWS = 0.1, 10
# Counts that span orders of magnitude are overdispersed relative to Poisson; ratings are underdispersed.
MIN_DISPERSION_INDEX, MIN_PEAK_COUNT = 2, 100
# A wide table with at least this many columns is assumed to contain features, such as genes, counted per sample.
MIN_FEATURES = 200
# A non-negative column with this ratio of standard deviation to mean has a long right tail.
MIN_COEFFICIENT_OF_VARIATION = 0.8
# A setting must stabilize this many leading components, or all up to the first unstable one if that is later.
LEADING_COMPONENT_COUNT = 3


@dataclass(frozen=True)
class SettingChange:
    key: str
    value: str | bool
    effect: str

    def __str__(self) -> str:
        return f"{self.key}: {str(self.value).lower()}"


VST = SettingChange(
    "transform", "vst", "normalizes library size and stabilizes the variance, if they are sequencing counts"
)
LOG1P = SettingChange("transform", "log1p", "reduces the influence of the largest counts and accepts zeros")
LOG = SettingChange("transform", "log", "compresses the columns' tails")
RANK = SettingChange("transform", "rank", "limits the influence of outliers")
ROBUST = SettingChange("robust", True, "fits the inliers and still scores every row")


@dataclass(frozen=True)
class Recommendation:
    category: Annotated[str, Field(alias="kind")]  # "gaps", "counts", "few rows" or "identical rows"
    setting: str  # empty if no setting helps
    text: str


@dataclass(frozen=True)
class Trial:
    """The result of fitting a sample with one setting changed."""

    moments: Moments  # of the preprocessed columns
    row_count: int  # outliers included
    stable_count: int  # the number of leading components before the first unstable one


# Returns None if the change is invalid for the table.
type TrialRunner = Callable[[SettingChange], Trial | None]


def recommend_for_missing_values(
    dropped_counts: Mapping[str, int], retained_count: int, settings: RecommendationSettings
) -> list[Recommendation]:
    """Recommend imputation if many rows were dropped. `dropped_counts` is keyed by a row's first missing column."""
    dropped_count = sum(dropped_counts.values())
    row_count = dropped_count + retained_count
    requires_complete_rows = settings.transform in ROW_TRANSFORMS or settings.savgol
    if requires_complete_rows or dropped_count < max(2, MIN_DROPPED_FRACTION * row_count):
        return []
    columns = [f"{name} {count:,}" for name, count in sorted(dropped_counts.items(), key=lambda item: -item[1])]
    text = (
        f"{dropped_count:,} of {row_count:,} rows ({dropped_count / row_count:.0%}) were dropped for missing values "
        f"({format_list(columns, 3)}). Try `missing: model`, which retains them and imputes each missing value from "
        "the rest of its row."
    )
    return [Recommendation("gaps", "missing: model", text)]


def describe_identical_rows(
    values: Array, row_count: int, is_zero_row: Callable[[Array], bool]
) -> list[Recommendation]:
    """Report the most frequent row of `values`, a sample of `row_count` scaled rows, if it is a large fraction."""
    # One projection per row is much faster to sort than the rows, and the candidate is then compared exactly.
    keys = np.einsum("ij,j->i", values, np.random.default_rng(0).random(values.shape[1]))
    _, indices, counts = np.unique(keys, return_index=True, return_counts=True)
    row = values[indices[counts.argmax()]]
    count = int((values == row).all(axis=1).sum())
    if count < max(MIN_IDENTICAL_ROWS, MIN_IDENTICAL_FRACTION * len(values)):
        return []
    subject = "rows" if len(values) == row_count else "sampled rows"
    text = (
        f"{count:,} of {len(values):,} {subject} ({count / len(values):.0%}) are identical"
        f"{', with zero in every analysed column' if is_zero_row(row) else ''}. They have the same scores, "
        "and the components partly contrast them with the other rows."
    )
    return [Recommendation("identical rows", "", text)]


def recommend_for_counts(
    fit: Fit, is_integer: bool, settings: RecommendationSettings, run_trial: TrialRunner
) -> list[Recommendation]:
    """Recommend a transform that removes the skew of counts. `is_integer` is whether all values are integers."""
    moments = fit.moments
    if not is_integer or settings.transform or settings.savgol or settings.categories or moments.minimum.min() < 0:
        return []
    mean, standard_deviation = moments.mean, moments.standard_deviation
    mean, standard_deviation = mean[standard_deviation > 0], standard_deviation[standard_deviation > 0]
    if moments.maximum.max() < MIN_PEAK_COUNT or np.median(standard_deviation**2 / mean) < MIN_DISPERSION_INDEX:
        return []
    # Intensities are integers too, but their minimum is above zero.
    has_features = len(mean) >= max(moments.row_count, MIN_FEATURES) and not moments.minimum.min()
    candidates = [VST] * has_features + [LOG1P] * _is_skewed(moments)
    for change in candidates:
        if (trial := run_trial(change)) and not _is_skewed(trial.moments):
            text = (
                f"The values look like counts: overdispersed integers, up to {moments.maximum.max():,.0f} in "
                f"{fit.scaling.variables[moments.maximum.argmax()]}. {_format_suggestion(change)}"
            )
            return [Recommendation("counts", str(change), text)]
    return []


def recommend_for_influential_rows(
    unstable_components: Sequence[UnstableComponent],
    fit: Fit,
    component_count: int,
    settings: RecommendationSettings,
    run_trial: TrialRunner,
) -> list[Recommendation]:
    """Recommend the first setting that stabilizes the leading `unstable_components`, or state that none does."""
    if not unstable_components:
        return []
    first = unstable_components[0]
    required_count = max(first.component_index + 1, min(LEADING_COMPONENT_COUNT, component_count))
    names = [f"PC{item.component_index + 1}" for item in unstable_components if item.component_index < required_count]
    # The fewest columns that contribute half of the component.
    contributions = fit.spectrum.components[:, first.component_index] ** 2
    order = np.argsort(-contributions, kind="stable")
    column_count = np.searchsorted(contributions[order].cumsum(), 0.5) + 1
    columns = [fit.scaling.variables[index] for index in order[:column_count]]
    reason = (
        f"A few influential rows determine {format_list(names)}. For {names[0]}, they are "
        f"{'; '.join(first.row_names)}, mostly through {format_list(columns, 3)}."
    )
    for change in _list_candidate_settings(fit.moments, settings):
        if (trial := run_trial(change)) and trial.stable_count >= required_count:
            scope = "PC1" if required_count == 1 else f"the first {required_count} components"
            evidence = f"In a trial on {format_count(trial.row_count, 'row')}, it stabilized {scope}."
            return [Recommendation("few rows", str(change), f"{reason} {_format_suggestion(change)} {evidence}")]
    conclusion = "No setting removed this in a trial. Check those rows, or list those columns under `exclude`."
    return [Recommendation("few rows", "", f"{reason} {conclusion}")]


def _list_candidate_settings(moments: Moments, settings: RecommendationSettings) -> list[SettingChange]:
    """Return the settings to try against influential rows, in order of preference."""
    # `robust` supports neither weights nor categories.
    robust = [] if settings.robust or settings.weights is not None or settings.categories else [ROBUST]
    # Ranks would replace a transform that defines the analysis, such as clr.
    rank = [] if settings.transform in ("rank", *ROW_TRANSFORMS) or settings.savgol else [RANK]
    if settings.transform or settings.savgol or not _is_skewed(moments):
        return robust + rank
    return [LOG] * bool(moments.minimum.min() > 0) + rank + robust


def _is_skewed(moments: Moments) -> bool:
    """Return whether at least half of the columns are right-skewed, judged by dispersion and range about the mean."""
    mean, minimum, maximum = moments.mean, moments.minimum, moments.maximum
    is_dispersed = moments.standard_deviation >= MIN_COEFFICIENT_OF_VARIATION * (mean - np.minimum(minimum, 0))
    return bool(np.mean(is_dispersed & (maximum - mean > 2 * (mean - minimum))) >= 0.5)


def _format_suggestion(change: SettingChange) -> str:
    return f"Try `{change}`, which {change.effect}."
