"""The whole sequence for a data frame or an array, and the state that an estimator keeps from it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.verification import Verification
from pcaflow.pipeline.in_memory.fitting import fit_model
from pcaflow.pipeline.in_memory.inference import clean_data
from pcaflow.pipeline.model import Model
from pcaflow.readers.memory import ArrayAdapter, Backend, TableAdapter
from pcaflow.settings.analysis import Settings
from pcaflow.statistics.adequacy import MAX_COLUMNS
from pcaflow.statistics.clustering.records import ClusterDescription
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.retention import ParallelAnalysis

if TYPE_CHECKING:
    from pcaflow.statistics.sensitivity import Sensitivity


@dataclass(frozen=True)
class FittedModel:
    """A model with what its statistics and its input handling need. It holds no rows."""

    model: Model
    settings: Settings
    moments: Moments | None  # of the preprocessed columns; None if the model's directory lacked them
    all_eigenvalues: Array  # including those not retained
    verification: Verification | None = None
    evidence: ParallelAnalysis | CrossValidation | None = None
    dropped_counts: dict[str, int] = field(default_factory=dict)  # rows, by reason
    messages: list[str] = field(default_factory=list)
    decimal_separator: str = "."  # of numbers given as text
    headers: dict[str, Hashable] = field(default_factory=dict)  # each input column's header, by normalized name
    is_array: bool = False
    backend: Backend = Backend.PANDAS
    cluster_descriptions: list[ClusterDescription] = field(default_factory=list)
    sensitivity: tuple[Sensitivity, pa.Table] | None = None  # with the rank ranges; neither saved nor pickled

    @property
    def input_names(self) -> list[str]:
        return list(self.headers) or [*self.model.input_names, *self.model.schema.categories]


def fit_data(
    data: TableAdapter,
    weights: Array | None,
    settings: Settings,
    *,
    cleaning_settings: Settings,
    has_target: bool,
    reference: Model | None,
    has_frequency_weights: bool,
    clamp_components: bool,
) -> FittedModel:
    """Clean `data` by `cleaning_settings`, and fit it by `settings`. See `clean_data` and `fit_model` for the rest."""
    raw_data, decimal_separator = clean_data(data, weights, cleaning_settings, has_target)
    result = fit_model(
        raw_data,
        settings,
        reference=reference,
        has_frequency_weights=has_frequency_weights,
        clamp_components=clamp_components,
    )
    preprocessor = result.model.preprocessor
    column_count = len(preprocessor.output_names)
    moments = result.moments.select_columns(
        range(column_count), result.moments.has_cross_products and column_count <= MAX_COLUMNS
    )
    model, cluster_descriptions = result.model, list[ClusterDescription]()
    if settings.clusters:
        from pcaflow.pipeline.in_memory.clustering import add_clusters  # sklearn.cluster is slow to import

        model, cluster_descriptions = add_clusters(model, data, raw_data, settings)
    sensitivity = None
    if settings.sensitivity:
        from pcaflow.pipeline.in_memory.sensitivity import analyze_sensitivity

        sensitivity = analyze_sensitivity(result, data, raw_data, cleaning_settings, has_target)
    return FittedModel(
        model=model,
        settings=settings,
        moments=replace(moments, row_count=round(moments.total_weight)) if has_frequency_weights else moments,
        all_eigenvalues=result.fit.spectrum.eigenvalues,
        verification=result.fit.verification,
        evidence=result.evidence,
        dropped_counts=raw_data.table.dropped_counts,
        messages=[
            *raw_data.table.notes,
            *preprocessor.format_notes(),
            *(sensitivity[0].describe_failures() if sensitivity else []),
        ],
        decimal_separator=decimal_separator,
        headers=dict(zip(data.names, data.headers, strict=True)),
        is_array=isinstance(data, ArrayAdapter),
        backend=data.backend,
        cluster_descriptions=cluster_descriptions,
        sensitivity=sensitivity,
    )
