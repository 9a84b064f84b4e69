"""DESeq2's variance-stabilizing transformation of sequencing counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.preprocessing.dispersion import estimate_dispersions, fit_dispersion_trend
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.preprocessing.transformer import Transformer, format_sampling_notes
from pcaflow.settings.steps import PreprocessorSettings

# Genes at evenly spaced quantiles of the mean determine the two trend coefficients in a tenth of the time.
MAX_TREND_GENES = 3_000
MIN_SAMPLES = 3


@dataclass(frozen=True)
class VarianceStabilizer(Transformer):
    """Transform counts whose dispersion is `asymptotic_dispersion + extra_poisson / mean`."""

    name = "vst"
    relative_fit_cost = 20

    reference_indices: Annotated[Indices, Field(alias="reference")]  # the columns without zeros
    log_means: Array  # of the reference columns
    asymptotic_dispersion: Annotated[float, Field(alias="asymptote")]
    extra_poisson: Annotated[float, Field(alias="extra")]
    sample_size: Annotated[int | None, Field(alias="sampled")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if settings.transform != "vst":
            return None
        if stream.row_count < MIN_SAMPLES:
            raise PcaflowError(
                f"transform: vst requires at least {MIN_SAMPLES} rows to estimate dispersions, got {stream.row_count}."
            )
        sample = stream.map_batches(lambda batch: _validate_counts(batch, stream.names)).load_sample(settings.seed)
        counts = sample.values
        reference_indices = np.flatnonzero((counts > 0).all(axis=0))
        if not reference_indices.size:
            raise PcaflowError(
                "transform: vst requires at least 1 column without zeros to estimate size factors, got 0. "
                "Drop the rows with the lowest sequencing depth, or use `transform: log1p`."
            )
        log_means = np.log(counts[:, reference_indices]).mean(axis=0)
        size_factors = _compute_size_factors(counts[:, reference_indices], log_means)
        means = (counts / size_factors).mean(axis=0)
        gene_indices = _select_trend_genes(means)
        dispersions = estimate_dispersions(counts[:, gene_indices], size_factors.ravel())
        trend = fit_dispersion_trend(means[gene_indices], dispersions)
        return cls(reference_indices, log_means, *trend, stream.get_sample_size(sample))

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        reference_counts = _validate_counts(batch, names).values[:, self.reference_indices]
        if (is_all_zero := (reference_counts == 0).all(axis=1)).any():
            raise batch.make_error(
                int(is_all_zero.argmax()), None, "vst cannot normalize a row whose reference columns are all 0."
            )
        scaled_counts = (
            self.asymptotic_dispersion * batch.values / _compute_size_factors(reference_counts, self.log_means)
        )
        sum_of_roots = np.sqrt(scaled_counts) + np.sqrt(scaled_counts + 1 + self.extra_poisson)
        return replace(batch, values=np.log2(sum_of_roots**2 / (4 * self.asymptotic_dispersion)))

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array:
        """Return normalized counts (size factor 1), because each row's size factor is not stored."""
        squared = 4 * self.asymptotic_dispersion * np.exp2(values)
        return np.maximum(squared - 1 - self.extra_poisson, 0) ** 2 / (4 * squared * self.asymptotic_dispersion)

    def format_notes(self) -> list[str]:
        return [
            f"Counts were normalized by size factors from {len(self.reference_indices):,} "
            "columns without zeros, and their "
            "variance was stabilized for a dispersion of "
            f"{self.asymptotic_dispersion:.3g} + {self.extra_poisson:.3g}/mean (DESeq2's VST).",
            *format_sampling_notes("Size factors and dispersions were", self.sample_size),
        ]


def _validate_counts(batch: RowBatch, names: list[str]) -> RowBatch:
    invalid_mask = (batch.values < 0) | (batch.values > np.floor(batch.values))
    batch.reject_invalid(
        invalid_mask, names, lambda _, value: f"vst requires raw counts (non-negative integers), got {value}."
    )
    return batch


def _compute_size_factors(counts: Array, log_means: Array) -> Array:
    """Return each row's median ratio to exp(`log_means`), with shape (row_count, 1). Zeros in new rows are ignored."""
    ratios = np.log(np.where(counts > 0, counts, np.nan)) - log_means
    compute_median = np.median if (counts > 0).all() else np.nanmedian  # the latter is several times slower
    return np.exp(compute_median(ratios, axis=1, keepdims=True))


def _select_trend_genes(means: Array) -> Indices:
    """Return at most MAX_TREND_GENES indices, at evenly spaced quantiles of the positive `means`."""
    order = np.argsort(means, kind="stable")
    expressed = order[means[order] > 0]
    positions = np.linspace(0, len(expressed) - 1, min(len(expressed), MAX_TREND_GENES))
    return expressed[positions.round().astype(np.int64)]
