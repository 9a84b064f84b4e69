"""Impute censored values, which are known only to lie below or above a limit."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.verification import VerificationCheck, make_check
from pcaflow.preprocessing.censored_normal import VERIFICATION_TOLERANCE, MultivariateNormal, fit_censored_normal
from pcaflow.preprocessing.rows import BatchStream, CensoringDirection, RowBatch, compute_observed_means
from pcaflow.preprocessing.transformer import Imputer, format_sampling_notes
from pcaflow.preprocessing.transforms import LogTransformer, format_clr_domain_error
from pcaflow.questions import Question, Questions
from pcaflow.settings.steps import PreprocessorSettings

SUBSTITUTION_RULES = {"half": (0.5, "half their limit"), "limit": (1.0, "their limit"), "zero": (0.0, "zero")}
# Above this censored fraction, a column carries little information besides its limits (Helsel).
MAX_INFORMATIVE_CENSORED_FRACTION = 0.8
MAX_MODELED_COLUMNS = 1_000
COLUMNS_PER_COST_UNIT = 30


@dataclass(frozen=True)
class CensoringSummary:
    row_count: Annotated[int, Field(alias="rows")]
    censored_counts: Annotated[dict[str, int], Field(alias="cells")]  # by column

    @staticmethod
    def from_stream(stream: BatchStream) -> CensoringSummary:
        return CensoringSummary(
            stream.row_count, {name: count for name, count in stream.censored_counts.items() if count}
        )

    def format_notes(self, treatment: str) -> list[str]:
        """Return messages with the censored fraction of each column. `treatment` describes the imputation."""
        if not self.censored_counts:
            return []
        sorted_names = sorted(self.censored_counts, key=lambda name: -self.censored_counts[name])
        percentages = [f"{name} {self.censored_counts[name] / self.row_count:.1%}" for name in sorted_names]
        notes = [
            f"{format_count(sum(self.censored_counts.values()), 'censored value')}: {treatment}. "
            f"Censored fraction by column: {format_list(percentages, 30)}."
        ]
        if uninformative_names := [
            name
            for name in sorted_names
            if self.censored_counts[name] > MAX_INFORMATIVE_CENSORED_FRACTION * self.row_count
        ]:
            notes.append(
                f"Over {MAX_INFORMATIVE_CENSORED_FRACTION:.0%} censored, and so uninformative apart from the limits: "
                f"{format_list(uninformative_names, 30)}. "
                "Consider listing them under `exclude`."
            )
        return notes


@dataclass(frozen=True)
class SubstitutionImputer(Imputer):
    """Replace `<x` by a fixed multiple of x. `>x` always becomes x, as any smaller value would contradict it."""

    name = "substitution"
    relative_fit_cost = 0
    is_columnwise = accepts_censored = True

    rule: str
    censoring_summary: Annotated[CensoringSummary, Field(alias="tally")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        rule = settings.nondetects or ""
        return cls(rule, CensoringSummary.from_stream(stream)) if rule in SUBSTITUTION_RULES else None

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        if batch.censoring_direction is None:
            return batch
        is_left_censored = batch.censoring_direction < 0
        if self.rule != "limit":
            batch.reject_invalid(is_left_censored & (batch.values < 0), names, self._format_negative_limit_error)
        values = np.where(is_left_censored, batch.values * SUBSTITUTION_RULES[self.rule][0], batch.values)
        return replace(batch, values=values, censoring_direction=None)

    @property
    def imputed_counts(self) -> dict[str, int]:
        return self.censoring_summary.censored_counts

    def format_notes(self) -> list[str]:
        substitute = SUBSTITUTION_RULES[self.rule][1]
        return self.censoring_summary.format_notes(
            f"non-detects were replaced by {substitute}, and any `>x` by its limit"
        )

    def _format_negative_limit_error(self, column: str, limit: float) -> str:
        return f"`nondetects: {self.rule}` would put <{limit:g} above its limit. Set `nondetects` to limit or model."


@dataclass(frozen=True)
class CensoredNormalImputer(Imputer):
    """Impute each censored value by its conditional mean given its limit and its row, on the analyzed scale."""

    name = "censored normal"
    has_joint_fit = accepts_censored = True
    relative_fit_cost = 50

    log_transformer: Annotated[LogTransformer, Field(alias="logarithms")]
    center: Annotated[Array, Field(alias="origin")]
    scale: Annotated[Array, Field(alias="unit")]  # `distribution` describes (logarithm − center) / scale
    distribution: Annotated[MultivariateNormal, Field(alias="normal")]
    censoring_summary: Annotated[CensoringSummary, Field(alias="tally")]
    # the largest change of an imputed value in one more iteration, in standard deviations
    fixed_point_residual: Annotated[float, Field(alias="drift")]
    sample_size: Annotated[int | None, Field(alias="sampled")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if settings.nondetects != "model":
            return None
        names = stream.names
        if len(names) > MAX_MODELED_COLUMNS:
            raise PcaflowError(
                f"nondetects: model supports at most {MAX_MODELED_COLUMNS:,} columns, got {len(names):,}. "
                "Use `nondetects: half`."
            )
        log_transformer = LogTransformer.fit(stream, settings) or LogTransformer({})
        if settings.transform == "clr":
            stream = stream.map_batches(lambda batch: _validate_positive(batch, names))
            log_transformer = LogTransformer(dict.fromkeys(names, "log"))
        sample = log_transformer.transform_stream(stream).load_range_checked_sample(settings.seed)
        direction = (
            np.zeros(sample.values.shape, dtype=np.int8)
            if sample.censoring_direction is None
            else sample.censoring_direction
        )
        _check_observed_values(np.where(direction == 0, sample.values, np.nan), direction, names)
        center = compute_observed_means([sample])
        standard_deviation = np.sqrt(np.nanmean((sample.values - center) ** 2, axis=0))
        scale = np.where(standard_deviation > 0, standard_deviation, 1)
        distribution, residual = fit_censored_normal((sample.values - center) / scale, direction, sample.row_weights)
        return cls(
            log_transformer,
            center,
            scale,
            distribution,
            CensoringSummary.from_stream(stream),
            residual,
            stream.get_sample_size(sample),
        )

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        if batch.censoring_direction is None:
            return batch
        direction, limits = batch.censoring_direction, batch.values
        scaled = (self.log_transformer.transform(batch, names).values - self.center) / self.scale
        expectations = self.log_transformer.inverse_transform(
            self.distribution.compute_expectations(scaled, direction) * self.scale + self.center, names
        )
        # Rounding must not move a value from the far tail onto its limit.
        upper_bounds, lower_bounds = np.nextafter(limits, -np.inf), np.nextafter(limits, np.inf)
        clipped = [np.minimum(expectations, upper_bounds), np.maximum(expectations, lower_bounds)]
        values = np.select([direction < 0, direction > 0], clipped, limits)
        return replace(batch, values=values, censoring_direction=None)

    @property
    def imputed_counts(self) -> dict[str, int]:
        return self.censoring_summary.censored_counts

    @property
    def refit_cost(self) -> int:
        """The update of each censored value reads its whole row."""
        return super().refit_cost * max(1, len(self.center) // COLUMNS_PER_COST_UNIT)

    def get_checks(self) -> list[VerificationCheck]:
        description = "largest move of a non-detect in one more round / sd"
        return [make_check("censored_fixed_point", description, self.fixed_point_residual, VERIFICATION_TOLERANCE)]

    def format_notes(self) -> list[str]:
        notes = self.censoring_summary.format_notes(
            "imputed with the conditional mean, given the limit and the rest of the row"
        )
        return [*notes, *format_sampling_notes("The model of the non-detects was", self.sample_size)] if notes else []


def _validate_positive(batch: RowBatch, names: list[str]) -> RowBatch:
    batch.reject_invalid(batch.values <= 0, names, format_clr_domain_error)
    return batch


def _check_observed_values(observed: Array, direction: CensoringDirection, names: list[str]) -> None:
    """Raise Questions if a column of `observed` is empty, or is censored and has fewer than 2 distinct values."""
    minima, maxima = np.fmin.reduce(observed), np.fmax.reduce(observed)
    is_unusable = np.where(direction.any(axis=0), ~(maxima > minima), np.isnan(maxima))
    if unusable_names := [names[index] for index in np.flatnonzero(is_unusable).tolist()]:
        text = (
            "`nondetects: model` requires two distinct uncensored values per column, "
            f"but there are fewer in {format_list(unusable_names)}."
        )
        raise Questions([Question(text, {"exclude": unusable_names}, [{"nondetects": "half"}])])
