"""The subsets of the settings that single steps depend on, so that changing another setting does not rerun them."""

from pcaflow.settings.analysis import Settings
from pcaflow.settings.base import Boolean, Fraction, SettingsModel
from pcaflow.settings.fit import ComponentSettings, Seed
from pcaflow.settings.preprocessing import (
    MissingMethod,
    NondetectMethod,
    PreprocessingSettings,
    SavgolSetting,
    TopColumnCount,
    Transform,
)
from pcaflow.settings.reading import PivotSetting, ReadingSettings, SampleOrientation, Sheet
from pcaflow.settings.report import MapSetting
from pcaflow.settings.table import (
    AggregateRowMode,
    ColumnList,
    ColumnPattern,
    ColumnSelector,
    DetectionMode,
    FlagHandling,
    MissingValues,
    RowRules,
    WeightColumn,
)


class ReadOptions(ReadingSettings):
    """The settings of `read` for one file format. A list that cannot affect the result is empty."""

    text_columns: ColumnList  # not parsed as numbers: the label 1.10 is not the number 1.1
    exclude: ColumnList
    required_columns: ColumnList  # named by another setting, and so stored even if `exclude` matches them
    drop_rows: RowRules
    keep_rows: RowRules
    missing_values: MissingValues  # like `flags`, only for the `min` and `max` of these rules
    flags: FlagHandling
    summary_rows: AggregateRowMode | None
    labels: ColumnList
    include: ColumnList
    variables: ColumnList
    default_sheet: Sheet = None  # the sheet that a model was fitted on, which a new workbook need not have


def build_read_options(settings: Settings, file_format: str) -> ReadOptions:
    row_rules = [*settings.drop_rows, *settings.keep_rows]
    pattern_columns = [rule.column for rule in row_rules if rule.matches is not None]
    text_columns = [*settings.labels, *settings.categories, *pattern_columns]
    if settings.pivot:
        text_columns += [settings.pivot.names, *settings.pivot.by]
    if settings.metadata and settings.metadata.on:
        text_columns.append(settings.metadata.on)
    weights: list[ColumnSelector] = [] if settings.weights is None else [settings.weights]
    selectors = [*weights, *settings.supplementary, *settings.categories, *settings.include]
    required_columns: list[ColumnSelector] = [
        selector for selector in selectors if not isinstance(selector, ColumnPattern)
    ]
    needs_reshaping = settings.needs_reshaping
    applies_rules = bool(settings.exclude or needs_reshaping)
    applies_ranges = applies_rules and any(rule.has_range for rule in row_rules)
    return ReadOptions(
        **dict(ReadingSettings.from_settings(settings)),
        text_columns=text_columns if file_format in ("csv", "csv.gz", "parquet") or settings.metadata else [],
        exclude=settings.exclude,
        required_columns=required_columns if settings.exclude else [],
        drop_rows=settings.drop_rows if applies_rules else [],
        keep_rows=settings.keep_rows if applies_rules else [],
        missing_values=settings.missing_values if applies_ranges else [],
        flags=settings.flags if applies_ranges else None,
        summary_rows=settings.summary_rows if needs_reshaping else None,
        labels=settings.labels if needs_reshaping else [],
        include=settings.include if needs_reshaping else [],
        variables=settings.variables if needs_reshaping else [],
    )


class ScanSettings(SettingsModel):
    """The settings of `scan`."""

    labels: ColumnList
    exclude: ColumnList
    include: ColumnList
    variables: ColumnList
    categories: ColumnList
    supplementary: ColumnList
    weights: WeightColumn
    drop_rows: RowRules
    keep_rows: RowRules
    missing: MissingMethod
    missing_values: MissingValues
    flags: FlagHandling
    top: TopColumnCount


class InferenceSettings(ScanSettings):
    """The settings of `clean`."""

    nondetects: NondetectMethod
    summary_rows: AggregateRowMode
    gap_codes: DetectionMode
    samples: SampleOrientation
    pivot: PivotSetting
    max_dropped: Fraction


class PreprocessorSettings(ComponentSettings, PreprocessingSettings):
    """The settings of `prepare`."""

    seed: Seed


def build_preprocessor_settings(settings: Settings) -> PreprocessorSettings:
    """Select the settings of `prepare`, with constants for those that no requested method reads."""
    fits_model = settings.robust or "model" in (settings.missing, settings.nondetects)
    return PreprocessorSettings.from_settings(settings).replace(
        scaling=settings.scaling if fits_model else "standardize",
        components=settings.components if fits_model and isinstance(settings.components, int) else None,
        seed=settings.seed if fits_model or settings.transform else 0,
    )


def build_refit_settings(settings: Settings) -> PreprocessorSettings:
    """Select the settings that preprocess and scale resampled rows."""
    return build_preprocessor_settings(settings).replace(scaling=settings.scaling, seed=settings.seed)


class RecommendationSettings(SettingsModel):
    """The settings that a recommendation must be compatible with."""

    transform: Transform
    savgol: SavgolSetting
    robust: Boolean
    categories: ColumnList
    weights: WeightColumn


class MapSettings(SettingsModel):
    """The settings of `plot_maps`."""

    map: MapSetting
