"""Known differences between valid stored files and their recomputation. These are unconfirmed; any other fails.

A release that changes what a step writes adds a line to REVISIONS. tests/stored/ shows when one is missing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase

import numpy as np

from pcaflow.audit.inference_changes import InferenceChanges
from pcaflow.audit.stored_results import StoredResults
from pcaflow.storage.artifact_catalog import get_base_path

Release = tuple[int, ...]  # the format, then pcaflow's version: (3, 0, 4) stands for 0.4.0
EVERY_RELEASE: Release = (2**31,)
FORMAT_2: Release = (2,)
FORMAT_3: Release = (3,)
SPARSE_VALUE_COUNT = 15  # a resample omits this many values with probability e⁻¹⁵


class Effect(Enum):
    CHANGED = auto()  # the fields may differ
    ADDED = auto()  # the fields are new, and all stored fields must still match
    UNREADABLE = auto()  # the fields may differ, and later steps read the recomputed file
    EQUIVALENT = auto()  # the fields may differ, but the evidence shows that the content is the same
    RETIRED = auto()  # the file is no longer written


@dataclass(frozen=True)
class Revision:
    before: Release  # applies to results written before this release
    reason: str
    file_patterns: tuple[str, ...]
    field_patterns: tuple[str, ...] = ("*",)  # patterns of columns, or of paths of JSON keys
    effect: Effect = Effect.CHANGED
    condition: Callable[[StoredResults], bool] | None = None
    evidence: str | None = None  # a property of InferenceChanges that must hold for the replayed job

    def covers_file(self, path: str) -> bool:
        return any(fnmatchcase(get_base_path(path), pattern) for pattern in self.file_patterns)

    def has_evidence(self, changes: InferenceChanges) -> bool:
        return self.evidence is None or bool(getattr(changes, self.evidence))

    def covers_field(self, path: str, field: str) -> bool:
        return self.covers_file(path) and any(fnmatchcase(field, pattern) for pattern in self.field_patterns)


def _count_rows(stored: StoredResults, prefix: str) -> int:
    return sum(
        artifact.shape[0]
        for path, artifact in stored.manifest.artifacts.items()
        if path.startswith(prefix) and artifact.shape
    )


def _selects_by_rule(stored: StoredResults) -> bool:
    return stored.plan.settings.components in ("parallel", "cv")


def _was_grouped(stored: StoredResults) -> bool:
    return _count_rows(stored, "scores.parquet") > 1000


def _has_projected_groups(stored: StoredResults) -> bool:
    shape = stored.manifest.artifacts["steps/axes.npy"].shape
    return bool(shape and shape[0] > 100) and _was_grouped(stored)


def _has_rank_deficient_resamples(stored: StoredResults) -> bool:
    """Return whether a resample's rank may be below the number of components to match."""
    eigenvalues_shape, components_shape = (
        stored.manifest.artifacts[f"steps/{name}.npy"].shape for name in ("eigenvalues", "axes")
    )
    retained_shape = stored.manifest.artifacts["eigenvectors.csv"].shape
    assert eigenvalues_shape and components_shape and retained_shape
    matched_count = min(2 * retained_shape[1], components_shape[0])
    return (
        components_shape[1] < min(matched_count, eigenvalues_shape[0])
        or _count_rows(stored, "scores.parquet") < 2 * matched_count
    )


def _has_sparse_column(stored: StoredResults) -> bool:
    """Return whether a column has so few non-median values that a resample may contain none."""
    if "steps/sample.npy" not in stored.manifest.artifacts:
        return False
    sample = np.load(stored.get_artifact_path("steps/sample.npy"))
    return bool((np.count_nonzero(sample != np.median(sample, axis=0), axis=0) < SPARSE_VALUE_COUNT).any())


def _is_uncentered(stored: StoredResults) -> bool:
    return stored.plan.settings.scaling == "none"


def _uses_vst(stored: StoredResults) -> bool:
    return stored.plan.settings.transform == "vst"


def _uses_robust(stored: StoredResults) -> bool:
    return stored.plan.settings.robust


def _uses_categories(stored: StoredResults) -> bool:
    return bool(stored.plan.settings.categories)


def _has_county_map(stored: StoredResults) -> bool:
    return "counties.csv" in stored.manifest.artifacts


def _transforms_supplementary(stored: StoredResults) -> bool:
    return isinstance(stored.plan.settings.transform, dict) and bool(stored.plan.settings.supplementary)


_GROUPS = "the group means now cover the labels and the rotated components"
_COUNTY_NAMES = "rows are now named by their county"
_LEVELS = "category levels are now normalized, and may be value labels or NA; run the analysis again"
_SUPPLEMENTARY_TRANSFORM = "`transform` now applies to supplementary variables; run the analysis again"
_ROBUST_LIMITS = "the limits of `robust` now allow for the sample size; run the analysis again"
_LABEL_SUMS_FILE = "steps/survey/*.labels.json"
_PREPROCESSOR_FILES = ("steps/recipe.json", "steps/preparation.json")
_ROW_SELECTION_FILES = ("steps/table.json", "dropped_rows.csv", "steps/scan/*", "steps/*moments.npy")
_ROUNDING = "it depends on the solver and on rounding"
_CLEANING_FILES = ("steps/table.json", "dropped_rows.csv", "steps/raw_moments.npy")
_SENTINEL_FIELDS = ("profile.extremes.low", "profile.extremes.high", "profile.extremes.apart")
_FORMAT_1_TABLE_FIELDS = (
    "columns*",
    "cleaning.transform*",
    "fill",
    "imputed*",
    "segments.totals_row",
    "segments.opening_total",
)
_LAYOUT = "it is stored differently now"
_READING = "its cells are the source's, which the current reader reads differently"
_VALUES = (
    "the table has percentages, traces, infinities, typed dates or single precision, which are parsed differently now"
)
_SENTINELS = "more sentinel values are recognized now"
_ROLES = "the current detectors choose other label columns"
_AGGREGATES = "the current detectors choose other aggregate rows"
_WORDING = "it is worded differently now"
_RETENTION = "the retention rules have been recalibrated"
_BOOTSTRAP = "long tables are now resampled in other groups"
_CALIBRATED_INTERVALS = "the intervals now allow for bias and preprocessing, or are absent"
_ADVICE = "a setting is now recommended only after a trial, and the columns at fault are named"
_NO_VARIANCE = "a resample's zero-variance components are no longer matched"
_VST_TREND = "the vst dispersion trend is now fitted as in DESeq2; run the analysis again"
_BOUNDS = ("lower", "upper", "PC*")
_EIGENPAIRS = ("steps/eigenvalues.npy", "steps/eigenvectors.npy", "steps/axes.npy", "steps/convergence.json")
_INTERVALS = ("variance_intervals.csv", "loadings_lower.csv", "loadings_upper.csv", "steps/stability.json")

REVISIONS = [
    Revision(FORMAT_3, _LAYOUT, ("steps/read/*.parquet",), effect=Effect.EQUIVALENT, evidence="has_same_cells"),
    Revision(FORMAT_3, _READING, ("steps/read/*",), evidence="has_revised_reading"),
    Revision(FORMAT_3, _VALUES, _ROW_SELECTION_FILES, evidence="has_reinterpreted_values"),
    Revision(FORMAT_3, _SENTINELS, ("steps/scan/*.json",), _SENTINEL_FIELDS, evidence="has_sentinel_candidate"),
    Revision(FORMAT_3, _ROLES, _CLEANING_FILES, evidence="has_revised_roles"),
    Revision(FORMAT_3, _WORDING, ("steps/table.json",), ("columns.reason",), evidence="has_named_label"),
    Revision(FORMAT_3, _AGGREGATES, _CLEANING_FILES, evidence="has_revised_aggregates"),
    Revision(FORMAT_3, _AGGREGATES, ("steps/scan/*.json",), ("names_summaries",)),
    Revision(FORMAT_3, _WORDING, ("steps/read/*.json", "steps/scan/*.json", "steps/table.json"), ("*notes",)),
    Revision(
        FORMAT_3, "it is new", ("steps/table.json", "model.json"), ("*literal_levels*", "*drop_rows*"), Effect.ADDED
    ),
    Revision(FORMAT_3, "it is new", ("model.json",), ("recipe.supplementary*", "limits.reason"), Effect.ADDED),
    Revision(FORMAT_3, "it is new", ("model.json",), ("cluster_centers",), Effect.ADDED),
    Revision(FORMAT_3, "it is new", ("steps/gram.json",), ("size",), Effect.ADDED),
    Revision(FORMAT_3, _LEVELS, (*_ROW_SELECTION_FILES, *_PREPROCESSOR_FILES), condition=_uses_categories),
    Revision(FORMAT_3, _LEVELS, (_LABEL_SUMS_FILE,), ("groups.*",)),
    Revision(
        FORMAT_3,
        _SUPPLEMENTARY_TRANSFORM,
        (*_PREPROCESSOR_FILES, _LABEL_SUMS_FILE, "steps/findings.json"),
        condition=_transforms_supplementary,
    ),
    Revision(EVERY_RELEASE, _ROUNDING, _EIGENPAIRS),
    Revision(EVERY_RELEASE, "k-means depends on rounding and on the libraries", ("steps/clustering.json",)),
    Revision(EVERY_RELEASE, _ROUNDING, ("verification.json",), ("axis_error_bounds",)),
    Revision(EVERY_RELEASE, _ROUNDING, ("steps/comparison.json",), ("solvers.*",)),
    Revision(EVERY_RELEASE, _ROUNDING, ("steps/scaling.json",), ("centre_low",)),
    Revision(EVERY_RELEASE, _ROUNDING, ("steps/recipe.json",), ("*.drift", "*.learnt.axes", "*.model.loadings")),
    Revision(EVERY_RELEASE, _ROUNDING, _INTERVALS, _BOUNDS, condition=_has_rank_deficient_resamples),
    Revision(FORMAT_2, "it is new", ("*",), effect=Effect.ADDED),
    Revision(FORMAT_3, "the figures have been redrawn", ("figures/*",), effect=Effect.RETIRED),
    Revision(
        FORMAT_2,
        "the report has been rewritten, so only the numbers in the first entries of steps/findings.json are checked",
        ("report.html", "steps/findings.json"),
        effect=Effect.RETIRED,
    ),
    Revision(FORMAT_2, "no step reads it any more", ("steps/scan/*", "steps/score_moments*"), effect=Effect.RETIRED),
    Revision(FORMAT_2, _LAYOUT, ("steps/table.json",), _FORMAT_1_TABLE_FIELDS, evidence="has_explicable_columns"),
    Revision(FORMAT_2, "the model is stored differently", ("model.json", "eigenvectors.csv", "steps/factor.npy")),
    Revision(FORMAT_2, _WORDING, ("outliers.csv",), ("label", "variables")),
    Revision(FORMAT_2, _WORDING, ("steps/diagnosis.json",), ("top.*.label", "top.q.variables")),
    Revision(FORMAT_2, "η² is now centred", ("steps/supplement.json",), ("eta_squared.*",), condition=_is_uncentered),
    Revision(FORMAT_2, _NO_VARIANCE, _INTERVALS, _BOUNDS, condition=_has_sparse_column),
    Revision(FORMAT_3, _RETENTION, ("steps/parallel.json", "steps/cross_validation.json")),
    Revision(
        FORMAT_3, _RETENTION, ("model.json", "steps/interpretation.json"), ("kept_by",), condition=_selects_by_rule
    ),
    Revision(
        FORMAT_3,
        _RETENTION,
        ("retention.csv", "steps/interpretation.json", "results.xlsx"),
        ("*kaiser*", "*broken_stick*", "worth"),
        condition=_uses_categories,
    ),
    Revision(FORMAT_3, "it is new", ("retention.csv", "results.xlsx"), ("*is_signal",), Effect.ADDED),
    Revision(
        FORMAT_2,
        _BOOTSTRAP,
        _INTERVALS,
        (*_BOUNDS, "distinct", "groups", "resamples"),
        condition=_was_grouped,
    ),
    Revision(FORMAT_3, _CALIBRATED_INTERVALS, _INTERVALS[:3], (*_BOUNDS, "reason")),
    Revision(FORMAT_3, _CALIBRATED_INTERVALS, ("steps/stability.json",)),
    Revision(FORMAT_3, _BOOTSTRAP, ("steps/survey/*.sums.npy",), condition=_has_projected_groups),
    Revision(FORMAT_3, _ADVICE, ("steps/advice.json",)),
    Revision(FORMAT_3, _ADVICE, ("steps/diagnosis.json",), ("advice*",)),
    # The entire preprocessor, as later steps such as `top` are fitted to the transformed counts.
    Revision(FORMAT_3, _VST_TREND, ("steps/recipe.json", "steps/preparation.json"), condition=_uses_vst),
    Revision(FORMAT_3, "counties have their full names", ("counties.csv", "results.xlsx"), ("name", "Counties: name")),
    Revision(FORMAT_3, "it is new", ("counties.csv", "results.xlsx"), ("RC*", "Counties: RC*"), Effect.ADDED),
    Revision(FORMAT_3, "more components are mapped", ("steps/places.json",), ("components",)),
    Revision(
        FORMAT_3,
        "rotated scores are now summed by county",
        ("steps/survey/*.counties.json",),
        effect=Effect.UNREADABLE,
        condition=lambda stored: bool(stored.plan.settings.rotation_method),
    ),
    Revision(FORMAT_3, _ROBUST_LIMITS, _PREPROCESSOR_FILES, condition=_uses_robust),
    Revision(FORMAT_3, _WORDING, ("results.xlsx",), ("About: *",)),
    Revision(FORMAT_3, _WORDING, ("steps/findings.json",), ("findings",)),
    Revision(FORMAT_3, "it is new", ("columns.csv", "results.xlsx"), ("*summary_units",), Effect.ADDED),
    Revision(FORMAT_3, "it is new", ("supplementary.csv", "results.xlsx"), ("*RC*",), Effect.ADDED),
    Revision(
        FORMAT_3, "it is new", ("steps/survey/*", "steps/supplement.json"), ("*.identity*", "rotated_*"), Effect.ADDED
    ),
    Revision(FORMAT_3, "it is new", ("results.xlsx",), ("Top rows*", "Eta squared*", "Rotated effects*"), Effect.ADDED),
    Revision(FORMAT_3, _GROUPS, ("groups.csv",), effect=Effect.UNREADABLE),
    Revision(FORMAT_3, _GROUPS, ("results.xlsx",), ("Groups*",)),
    Revision(
        FORMAT_3,
        _COUNTY_NAMES,
        ("outliers.csv", "steps/diagnosis.json"),
        ("*label", "fragile.rows"),
        condition=_has_county_map,
    ),
]


def find_revisions(stored: StoredResults) -> list[Revision]:
    earlier = (revision for revision in REVISIONS if stored.release < revision.before)
    return [revision for revision in earlier if revision.condition is None or revision.condition(stored)]
