"""Impute missing values by the column mean, or by regularized iterative PCA (Josse and Husson 2012)."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.numerics.arrays import Array, divide_or_zero
from pcaflow.numerics.verification import VerificationCheck, make_check
from pcaflow.preprocessing.iteration import find_fixed_point
from pcaflow.preprocessing.low_rank import LowRankFitter, LowRankModel
from pcaflow.preprocessing.rows import BatchStream, RowBatch, compute_observed_means
from pcaflow.preprocessing.transformer import Imputer, format_sampling_notes
from pcaflow.settings.steps import PreprocessorSettings

# In standard deviations. The convergence tolerance is much tighter than the one that is verified.
TOLERANCE, VERIFICATION_TOLERANCE, MAX_ITERATIONS = 1e-10, 1e-8, 2_000


@dataclass(frozen=True)
class MeanImputer(Imputer):
    name = "mean"
    is_columnwise = True

    means: dict[str, float]
    missing_counts: Annotated[dict[str, int], Field(alias="gaps")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if settings.missing != "mean":
            return None
        means = _validate_means(compute_observed_means(stream.iter_batches()), stream.names)
        return cls(dict(zip(stream.names, means.tolist(), strict=True)), _get_missing_counts(stream))

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        missing_mask = np.isnan(batch.values)
        if not missing_mask.any():
            return batch
        return replace(batch, values=np.where(missing_mask, [self.means[name] for name in names], batch.values))

    @property
    def couples_columns(self) -> bool:
        """Columns that are missing in the same rows have larger chance correlations than others."""
        return self.has_effect

    @property
    def imputed_counts(self) -> dict[str, int]:
        return self.missing_counts

    def format_notes(self) -> list[str]:
        return (
            [f"{_format_missing_counts(self.missing_counts)}: imputed with the column mean."]
            if self.missing_counts
            else []
        )


@dataclass(frozen=True)
class LowRankImputer(Imputer):
    """Impute missing values from the observed values of their row, with a regularized low-rank model."""

    name = "low rank"
    has_joint_fit = True
    relative_fit_cost = 20

    model: LowRankModel
    missing_counts: Annotated[dict[str, int], Field(alias="gaps")]
    # the largest change of an imputed value in one more iteration, in standard deviations
    fixed_point_residual: Annotated[float, Field(alias="drift")]
    sample_size: Annotated[int | None, Field(alias="sampled")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if settings.missing != "model":
            return None
        sample = stream.load_range_checked_sample(settings.seed)
        means, missing_mask = _validate_means(compute_observed_means([sample]), stream.names), np.isnan(sample.values)
        # Centered once, so that a large offset cannot absorb the final updates in rounding error.
        values, flat_indices = np.where(missing_mask, 0, sample.values - means), np.flatnonzero(missing_mask)
        fitter = LowRankFitter.from_stream(stream, values, means, sample.row_weights, settings.scaling == "standardize")
        scales = np.sqrt(fitter.normalized_weights @ values**2)[flat_indices % len(means)]
        component_count = fitter.choose_component_count(values, settings.components)

        def fit_model(imputed: Array) -> LowRankModel:
            values.put(flat_indices, imputed * scales)
            return fitter.fit(values, component_count)

        def update_imputed(imputed: Array) -> Array:
            return divide_or_zero(fit_model(imputed).predict_missing(values, missing_mask), scales)

        failure_message = (
            f"missing: model did not converge with {format_count(component_count, 'component')}. "
            "Reduce `components`, or use `missing: mean`."
        )
        model = fit_model(
            find_fixed_point(update_imputed, np.zeros(len(flat_indices)), TOLERANCE, MAX_ITERATIONS, failure_message)
        )
        imputed = divide_or_zero(model.predict_missing(values, missing_mask), scales)
        residual = float(np.abs(update_imputed(imputed) - imputed).max(initial=0))
        return cls(
            replace(model, center=model.center + means),
            _get_missing_counts(stream),
            residual,
            stream.get_sample_size(sample),
        )

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        missing_mask = np.isnan(batch.values)
        if not missing_mask.any():
            return batch
        values, is_incomplete = batch.values.copy(order="K"), missing_mask.any(axis=1)
        values[missing_mask] = self.model.predict_missing(values[is_incomplete], missing_mask[is_incomplete])
        return replace(batch, values=values)

    @property
    def imputed_counts(self) -> dict[str, int]:
        return self.missing_counts

    def get_checks(self) -> list[VerificationCheck]:
        description = "largest move of a filled cell in one more round / sd"
        return [make_check("fill_fixed_point", description, self.fixed_point_residual, VERIFICATION_TOLERANCE)]

    def format_notes(self) -> list[str]:
        components = format_count(self.model.loadings.shape[1], "component")
        message = (
            f"{_format_missing_counts(self.missing_counts)}: imputed from the rest of the row, using {components}."
        )
        return (
            [message, *format_sampling_notes("Those components were", self.sample_size)] if self.missing_counts else []
        )


def _validate_means(means: Array, names: list[str]) -> Array:
    if empty_columns := [repr(names[index]) for index in np.flatnonzero(np.isnan(means)).tolist()]:
        raise PcaflowError(
            f"missing: cannot impute {format_list(empty_columns)}, as all values "
            "are missing. List them under `exclude`."
        )
    return means


def _get_missing_counts(stream: BatchStream) -> dict[str, int]:
    """Return the non-zero missing value counts of the columns that remain in `stream`."""
    remaining_names = {*stream.names, *stream.categories}
    return {name: count for name, count in stream.missing_counts.items() if count and name in remaining_names}


def _format_missing_counts(missing_counts: dict[str, int]) -> str:
    sorted_names = sorted(missing_counts, key=lambda name: -missing_counts[name])
    entries = [f"{name} {missing_counts[name]:,}" for name in sorted_names]
    return f"{format_count(sum(missing_counts.values()), 'missing value')} ({format_list(entries, 3)})"
