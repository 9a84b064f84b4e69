"""The chain of transformers that the settings enable, fitted in order: a pure function from a row to a vector."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.numerics.verification import VerificationCheck, require_passed
from pcaflow.preprocessing.categories import IndicatorEncoder, ValueLabelDecoder
from pcaflow.preprocessing.counts import VarianceStabilizer
from pcaflow.preprocessing.feature_selection import TopVarianceSelector
from pcaflow.preprocessing.imputation import LowRankImputer, MeanImputer
from pcaflow.preprocessing.nondetects import CensoredNormalImputer, SubstitutionImputer
from pcaflow.preprocessing.ranks import RankTransformer
from pcaflow.preprocessing.robust import RobustOutlierDetector
from pcaflow.preprocessing.rows import BatchStream, InputBatch, RowBatch, WarningCallback
from pcaflow.preprocessing.spectra import SavitzkyGolayFilter, StandardNormalVariate
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.preprocessing.transforms import CenteredLogRatio, LogTransformer
from pcaflow.provenance.records import KeyPath, validate_record
from pcaflow.settings.steps import PreprocessorSettings

TRANSFORMER_CLASSES: tuple[type[Transformer], ...] = (
    SubstitutionImputer,
    CensoredNormalImputer,
    LogTransformer,
    RankTransformer,
    CenteredLogRatio,
    StandardNormalVariate,
    VarianceStabilizer,
    SavitzkyGolayFilter,
    TopVarianceSelector,
    ValueLabelDecoder,
    IndicatorEncoder,
    MeanImputer,
    LowRankImputer,
    RobustOutlierDetector,
)


@dataclass(frozen=True)
class PreprocessingSummary:
    """What a preprocessor did, for consumers that describe it without applying it."""

    notes: list[str]
    checks: list[VerificationCheck]
    imputed_counts: Annotated[dict[str, int], Field(alias="filled")]
    outlier_count: Annotated[int, Field(alias="aside")]


class _StoredStep(TypedDict):
    method: str
    learnt: dict[str, Any]


class _StoredPreprocessor(TypedDict):
    inputs: list[str]
    categories: list[str]
    steps: list[_StoredStep]
    supplementary: NotRequired[dict[str, Any]]


@dataclass(frozen=True)
class Preprocessor:
    """A sequence of fitted transformers. Its properties aggregate those of `steps`; see Transformer."""

    input_names: Annotated[list[str], Field(alias="inputs")]  # the numeric input columns
    categories: list[str] = field(default_factory=list)
    steps: list[Transformer] = field(default_factory=list)
    supplementary: Preprocessor | None = None  # for the supplementary variables, if `transform` names any

    @cached_property
    def _names_by_step(self) -> list[list[str]]:
        names = [self.input_names]
        for step in self.steps:
            names.append(step.get_output_names(names[-1]))
        return names

    @property
    def output_names(self) -> list[str]:
        """The names of the output columns."""
        return self._names_by_step[-1]

    def transform(self, input_batch: InputBatch, file: str = "", warn: WarningCallback | None = None) -> RowBatch:
        """Return `input_batch` transformed by every step.

        Errors name `file`. If `warn` is given, an unknown category level is reported to it instead of raising an error.
        """
        batch = RowBatch.from_input(input_batch, file, warn)
        if batch.censoring_direction is not None and not self.accepts_censored:
            batch.reject_invalid(batch.censoring_direction != 0, self.input_names, _format_unexpected_censoring_error)
        for step, names in zip(self.steps, self._names_by_step, strict=False):
            batch = step.transform(batch, names)
        return batch

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array:
        """Invert the steps on the columns `names` in reverse order, stopping at the first that is not invertible."""
        for step in reversed(self.steps):
            inverted = step.inverse_transform(values, names)
            if inverted is None:
                break
            values = inverted
        return values

    def format_notes(self) -> list[str]:
        notes = [note for step in self.steps for note in step.format_notes()]
        return notes + (self.supplementary.format_notes() if self.supplementary else [])

    def get_checks(self) -> list[VerificationCheck]:
        return [check for step in self.steps for check in step.get_checks()]

    @property
    def has_effect(self) -> bool:
        return any(step.has_effect for step in self.steps)

    @property
    def refit_cost(self) -> int:
        return sum(step.refit_cost for step in self.steps)

    @property
    def is_columnwise(self) -> bool:
        return all(step.is_columnwise for step in self.steps)

    @property
    def couples_columns(self) -> bool:
        return any(step.couples_columns for step in self.steps)

    @property
    def has_joint_fit(self) -> bool:
        return any(step.has_joint_fit and step.has_effect for step in self.steps)

    @property
    def accepts_censored(self) -> bool:
        return any(step.accepts_censored for step in self.steps)

    @property
    def has_ordered_columns(self) -> bool:
        return any(step.has_ordered_columns for step in self.steps)

    @property
    def outlier_count(self) -> int:
        return sum(step.outlier_count for step in self.steps)

    @property
    def imputed_counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for step in self.steps:
            counts |= {name: counts.get(name, 0) + count for name, count in step.imputed_counts.items()}
        return counts

    @property
    def indicator_variables(self) -> dict[str, str]:
        return {column: variable for step in self.steps for column, variable in step.indicator_variables.items()}

    @property
    def fixed_scales(self) -> dict[str, float]:
        return {column: scale for step in self.steps for column, scale in step.fixed_scales.items()}

    def get_summary(self) -> PreprocessingSummary:
        return PreprocessingSummary(self.format_notes(), self.get_checks(), self.imputed_counts, self.outlier_count)

    def to_json(self) -> dict[str, Any]:
        steps = [{"method": step.name, "learnt": step} for step in self.steps]
        optional = {"supplementary": self.supplementary.to_json()} if self.supplementary else {}
        return {"inputs": self.input_names, "categories": self.categories, "steps": steps} | optional

    @staticmethod
    def from_json(stored: Any, path: Path | str = "", key_path: KeyPath = ()) -> Preprocessor:
        """Validate `stored`, which is the value at `key_path` in the file `path`."""
        record = validate_record(_StoredPreprocessor, stored, path, key_path)
        classes_by_name = {transformer_class.name: transformer_class for transformer_class in TRANSFORMER_CLASSES}
        steps = []
        for index, step in enumerate(record["steps"]):
            if step["method"] not in classes_by_name:
                raise PcaflowError(
                    f"This version of pcaflow lacks the model's preprocessing method {step['method']!r}."
                )
            step_key_path = [*key_path, "steps", index, "learnt"]
            steps.append(validate_record(classes_by_name[step["method"]], step["learnt"], path, step_key_path))
        supplementary = None
        if "supplementary" in record:
            supplementary = Preprocessor.from_json(record["supplementary"], path, [*key_path, "supplementary"])
        return Preprocessor(record["inputs"], record["categories"], steps, supplementary)


def fit_transformers(stream: BatchStream, settings: PreprocessorSettings) -> Preprocessor:
    """Return the preprocessor fitted to `stream`. Each transformer is fitted to the output of the previous ones."""
    input_names, steps, supplementary = stream.names, [], _fit_supplementary(stream.supplementary, settings)
    with limit_blas_threads():
        for transformer_class in TRANSFORMER_CLASSES:
            if step := transformer_class.fit(stream, settings):
                require_passed(step.get_checks())
                steps.append(step)
                stream = step.transform_stream(stream)
    return Preprocessor(input_names, stream.categories, steps, supplementary)


def _fit_supplementary(stream: BatchStream | None, settings: PreprocessorSettings) -> Preprocessor | None:
    """Return the supplementary variables' preprocessor, if any. Only a per-column `transform` applies to them."""
    if stream is None or not isinstance(settings.transform, dict):
        return None
    steps: list[Transformer] = [
        step
        for transformer_class in (LogTransformer, RankTransformer)
        if (step := transformer_class.fit(stream, settings))
    ]
    if not steps:
        return None
    preprocessor = Preprocessor(stream.names, steps=steps)
    for batch in stream.iter_batches():  # reports a value outside a logarithm's domain before the fit
        preprocessor.transform(batch, batch.file)
    return preprocessor


def _format_unexpected_censoring_error(column: str, limit: float) -> str:
    return f"the value is censored at {limit:g}, but the model was fitted without `nondetects`."
