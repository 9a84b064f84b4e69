"""The steps that recommend settings, which they first try on a sample of the raw rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.fitting import Fit
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.resampling import RawRows
from pcaflow.settings.steps import RecommendationSettings
from pcaflow.statistics import recommendations
from pcaflow.statistics.influential_rows import find_unstable_components, list_influential_rows
from pcaflow.statistics.recommendations import Recommendation, SettingChange, Trial
from pcaflow.statistics.row_diagnostics import RowDiagnostics
from pcaflow.table.columns import DTYPE_INTEGER, ROLE_ANALYZED
from pcaflow.table.table import Table

MAX_TRIAL_ELEMENTS, MIN_TRIAL_ROWS = 200_000, 200


def recommend_imputation(table: Table, settings: RecommendationSettings) -> list[Recommendation]:
    """Return the recommendation on missing values. Rows without a weight are ignored, as none is imputed."""
    dropped_counts = {
        name: count
        for name in (*table.variables, *table.categories)
        if (count := table.dropped_counts.get(f"missing value in {name}"))
    }
    return recommendations.recommend_for_missing_values(dropped_counts, table.retained_row_count, settings)


def add_recommendations(
    diagnostics: RowDiagnostics,
    fit: Fit,
    model: Model,
    scaled_sample: Array,
    raw_rows: RawRows,
    settings: RecommendationSettings,
) -> RowDiagnostics:
    """Return `diagnostics` with recommendations on counts, influential rows and identical rows."""
    run_trial = partial(_run_trial, raw_rows, model.component_count)
    is_integer = all(column.dtype == DTYPE_INTEGER for column in raw_rows.table.columns if column.role == ROLE_ANALYZED)
    entries = [
        *recommendations.recommend_for_counts(fit, is_integer, settings, run_trial),
        *recommendations.recommend_for_influential_rows(
            diagnostics.unstable_components, fit, model.component_count, settings, run_trial
        ),
    ]
    if not settings.categories:  # a few levels have few combinations
        is_zero_row = partial(_is_zero_row, model)
        entries += recommendations.describe_identical_rows(scaled_sample, model.row_count, is_zero_row)
    return replace(diagnostics, recommendations=entries)


def _run_trial(raw_rows: RawRows, component_count: int, change: SettingChange) -> Trial | None:
    """Fit a sample with `change` applied, or return None if it is invalid for these settings or values."""
    column_count = len(raw_rows.table.variables) + len(raw_rows.table.categories)
    rows = raw_rows.draw_subsample(max(MIN_TRIAL_ROWS, MAX_TRIAL_ELEMENTS // column_count))
    try:
        settings = raw_rows.settings.replace(**{change.key: change.value})
        refit = replace(raw_rows, settings=settings).refit_model(rows, component_count)
    except PcaflowError:
        return None
    scored, component_count = refit.score_rows(rows), refit.model.component_count
    scaled, weights = scored.scaled[scored.inlier_mask], rows.row_weights[scored.inlier_mask]
    unstable = find_unstable_components(refit.fit, list_influential_rows(refit.fit, scaled, weights, component_count))
    return Trial(refit.fit.moments, len(rows.values), unstable[0].component_index if unstable else component_count)


def _is_zero_row(model: Model, scaled_row: Array) -> bool:
    """Return whether `scaled_row` is zero in the source's units, up to the rounding error of scaling."""
    preprocessed = model.scaling.inverse_transform(scaled_row[None])
    raw_row = model.preprocessor.inverse_transform(preprocessed, model.scaling.variables)
    return bool((np.abs(raw_row) <= 1e-12 * np.abs(model.scaling.center)).all())
