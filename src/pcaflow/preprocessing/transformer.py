"""The base class of all preprocessing steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

from pcaflow.numerics.arrays import Array
from pcaflow.numerics.verification import VerificationCheck
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.settings.steps import PreprocessorSettings


@dataclass(frozen=True)
class Transformer(ABC):
    """A fitted preprocessing step. Its dataclass fields are its complete fitted state, and are stored."""

    name: ClassVar[str]  # identifies the class in a stored preprocessor
    is_columnwise: ClassVar[bool] = False  # whether each value is transformed independently of the rest of its row
    has_joint_fit: ClassVar[bool] = False  # whether it is fitted to the relations between columns, by iteration
    # The cost of a fit per value, relative to that of ranking. It is 0 if the mapping does not depend on the rows.
    relative_fit_cost: ClassVar[int] = 1
    accepts_censored: ClassVar[bool] = False  # whether it replaces censored values by estimates
    has_ordered_columns: ClassVar[bool] = False  # whether it treats the columns as points on a curve

    @classmethod
    @abstractmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        """Return the transformer fitted to `stream`, or None if `settings` do not enable it."""

    @abstractmethod
    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        """Return `batch`, whose columns are `names`, transformed row by row. `batch` is not modified."""

    @abstractmethod
    def format_notes(self) -> list[str]:
        """Return messages that describe the effect on the training data."""

    def get_output_names(self, names: list[str]) -> list[str]:
        """Return the output column names for the input column `names`."""
        return names

    def transform_stream(self, stream: BatchStream) -> BatchStream:
        """Return `stream` with this transformer applied lazily to each batch."""
        transformed = stream.map_batches(partial(self.transform, names=stream.names))
        return replace(
            transformed,
            names=self.get_output_names(stream.names),
            indicator_variables={**stream.indicator_variables, **self.indicator_variables},
        )

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array | None:
        """Return the columns `names` in their input units, or None if not invertible. Imputed values are kept."""
        return values

    def get_checks(self) -> list[VerificationCheck]:
        """Return the numerical verification checks of the fit."""
        return []

    @property
    def has_effect(self) -> bool:
        """Whether it changed the training data."""
        return True

    @property
    def couples_columns(self) -> bool:
        """Whether independent variables may be dependent after it, in the training data."""
        return self.has_effect and not self.is_columnwise

    @property
    def refit_cost(self) -> int:
        """`relative_fit_cost`, or 0 if a refit to a resample would transform the training rows identically."""
        return self.relative_fit_cost

    @property
    def outlier_count(self) -> int:
        """The number of training rows that it excludes from the PCA fit."""
        return 0

    @property
    def imputed_counts(self) -> dict[str, int]:
        """The number of imputed training values, by column."""
        return {}

    @property
    def indicator_variables(self) -> dict[str, str]:
        """The source variable of each indicator column that it creates."""
        return {}

    @property
    def fixed_scales(self) -> dict[str, float]:
        """The divisors that replace the standard deviation, by column."""
        return {}


@dataclass(frozen=True)
class Imputer(Transformer):
    """A transformer that replaces missing or censored values, and leaves observed values unchanged."""

    @property
    def has_effect(self) -> bool:
        return bool(self.imputed_counts)

    @property
    def refit_cost(self) -> int:
        return self.relative_fit_cost if self.has_effect else 0


def format_sampling_notes(subject: str, sample_size: int | None) -> list[str]:
    """Return a message that `subject` (with its verb) was fitted to a sample, or none if `sample_size` is None."""
    return [] if sample_size is None else [f"{subject} estimated from a seeded sample of {sample_size:,} rows."]
