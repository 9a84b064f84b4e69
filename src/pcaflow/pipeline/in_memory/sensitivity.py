"""The sensitivity analysis of rows in memory, in the order in which the workflow runs its rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.in_memory.decomposition import RawData, decompose_matrix, preprocess_rows
from pcaflow.pipeline.in_memory.fitting import FitResult
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.projection import project_table, verify_scores
from pcaflow.pipeline.sensitivity import (
    ScoredFit,
    VariantFit,
    compare_variants,
    compute_loadings,
    select_variant_model,
)
from pcaflow.pipeline.tables import RawTable
from pcaflow.pipeline.variant_tables import check_applicability, clean_variant, drop_influential_rows
from pcaflow.readers.memory import TableAdapter, extract_index_columns
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import build_preprocessor_settings
from pcaflow.settings.variants import Variant, build_cleaning_settings, list_variants
from pcaflow.statistics.rank_agreement import ArrayAllocator
from pcaflow.statistics.sensitivity import MAX_COMPARED_COMPONENTS, Sensitivity


def analyze_sensitivity(
    result: FitResult, frame: TableAdapter, data: RawData, settings: Settings, has_target: bool
) -> tuple[Sensitivity, pa.Table]:
    """Return the comparison of `result` with each variant, and the rank ranges. `data` is `frame` after cleaning."""
    assert data.source is not None
    # `sample_weight` and a target add to the settings that cleaned the data.
    cleaning = data.table.cleaning
    settings = settings.replace(weights=cleaning.weights, include=cleaning.include if has_target else settings.include)
    component_count = min(MAX_COMPARED_COMPONENTS, result.model.component_count)
    batches: list[pa.RecordBatch] = []
    with limit_blas_threads():
        reference = _score_fit(data.source, result.model, result.fit, component_count + 1)
        variants = (_try_variant(variant, data, result.model, settings) for variant in list_variants(settings))
        sensitivity = compare_variants(reference, variants, component_count, batches.append, ArrayAllocator())
    ranges = pa.Table.from_batches(batches)
    index_columns = {} if settings.needs_reshaping else extract_index_columns(frame)  # the table omits them
    for name, column in reversed(index_columns.items()):
        if name not in ranges.column_names:
            ranges = ranges.add_column(0, name, column.take(ranges["row"].to_numpy() - 1))
    return sensitivity, ranges


def _try_variant(variant: Variant, data: RawData, model: Model, settings: Settings) -> VariantFit:
    fits: list[ScoredFit] = []
    status = variant.status.run_step(lambda: fits.append(_fit_variant(variant, data, model, settings)))
    return VariantFit(status, fits[0] if fits else None)


def _fit_variant(variant: Variant, data: RawData, model: Model, settings: Settings) -> ScoredFit:
    assert data.source is not None
    table, moments = data.table, data.moments
    check_applicability(table, variant.automatic_keys)
    if variant.drops_influential_rows:
        table, moments, _ = drop_influential_rows(data.source, model)
    elif cleaning_settings := build_cleaning_settings(settings, variant.settings):
        table, moments, _ = clean_variant(data.source, cleaning_settings)
    rows = replace(data.source, table=table)
    preprocessor, inliers = preprocess_rows(
        RawData(table, rows.build_stream()), build_preprocessor_settings(variant.settings)
    )
    fit = decompose_matrix(
        inliers.values,
        inliers.weights,
        preprocessor.output_names,
        variant.settings.scaling,
        None,
        fixed_scales=preprocessor.fixed_scales,
        moments=None if preprocessor.has_effect or variant.settings.top else moments,
        preprocessing_checks=preprocessor.get_checks(),
    )
    variant_model = select_variant_model(table, preprocessor, fit)
    return _score_fit(rows, variant_model, fit, variant_model.component_count, verify=True)


def _score_fit(rows: RawTable, model: Model, fit: Fit, component_count: int, verify: bool = False) -> ScoredFit:
    batches: list[pa.RecordBatch] = []
    score_moments = project_table(model, rows, None, batches.append)
    if verify:
        verify_scores(model, filter(None, [score_moments]))

    def read_scores(names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return (batch.select(names) if names else batch for batch in batches)

    return ScoredFit(rows.table, compute_loadings(fit.spectrum, fit.scaling, fit.moments, component_count), read_scores)
