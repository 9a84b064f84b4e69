"""Transformers for rows that are curves, such as spectra."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.settings.steps import PreprocessorSettings


@dataclass(frozen=True)
class StandardNormalVariate(Transformer):
    """Center and scale each row by its own mean and standard deviation."""

    name = "snv"
    relative_fit_cost = 0
    has_ordered_columns = True

    point_count: Annotated[int, Field(alias="points")]

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if settings.transform != "snv":
            return None
        if len(stream.names) < 3:
            raise PcaflowError(f"transform: snv requires at least 3 numeric columns, got {len(stream.names)}.")
        return cls(len(stream.names))

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        from scipy.stats import zscore  # slow to import

        values = np.ascontiguousarray(batch.values)  # the memory layout determines the order of summation
        ranges = np.ptp(values, axis=1, keepdims=True)
        if (is_constant := ranges == 0).any():
            raise batch.make_error(int(is_constant.argmax()), None, "snv cannot scale a row with zero variance.")
        # Rescaled first, as zscore overflows on large values and returns NaN for a small range at a large offset.
        rescaled = (values - values.mean(axis=1, keepdims=True)) / ranges
        return replace(batch, values=zscore(rescaled, axis=1, ddof=1))

    def inverse_transform(self, values: Array, names: Sequence[str]) -> None:
        return None

    def format_notes(self) -> list[str]:
        return [
            f"Each row of {self.point_count:,} values was standardized by its own mean and standard deviation (SNV)."
        ]


@dataclass(frozen=True)
class SavitzkyGolayFilter(Transformer):
    """Fit a polynomial in a window around each column. Columns near either end share the first or last window."""

    name = "savgol"
    relative_fit_cost = 0
    has_ordered_columns = True

    window: int
    degree: int
    derivative: int  # per column, as the columns are assumed to be evenly spaced

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if not (options := settings.savgol):
            return None
        if options.window > len(stream.names):
            raise PcaflowError(
                f"savgol: expected window <= {len(stream.names)} (the number of columns), got {options.window}."
            )
        return cls(options.window, options.degree, options.derivative)

    @cached_property
    def _coefficients(self) -> Array:
        """Row i maps the values of a window to the result at its index i.

        SciPy's savgol_filter does not scale the positions to [-1, 1], and so loses all accuracy within our parameter
        range: with window 101 and degree 10, it smooths a constant 1 to 0.0001.
        """
        half_width = self.window // 2
        powers = np.vander(np.linspace(-1, 1, self.window), self.degree + 1, increasing=True)
        factors = [math.perm(power, self.derivative) for power in range(self.derivative, self.degree + 1)]
        derivatives = powers[:, : len(factors)] * factors / float(half_width) ** self.derivative
        return derivatives @ np.linalg.pinv(powers)[self.derivative :]

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        half_width, coefficients = self.window // 2, self._coefficients
        windows = sliding_window_view(np.ascontiguousarray(batch.values), self.window, axis=1)
        # Unlike a BLAS product, einsum rounds a row identically whatever other rows the batch has.
        left = np.einsum("ik,jk->ij", windows[:, 0], coefficients[:half_width])
        interior = np.einsum("ijk,k->ij", windows, coefficients[half_width])
        right = np.einsum("ik,jk->ij", windows[:, -1], coefficients[half_width + 1 :])
        return replace(batch, values=np.hstack([left, interior, right]))

    def inverse_transform(self, values: Array, names: Sequence[str]) -> Array | None:
        return None if self.derivative else values

    def format_notes(self) -> list[str]:
        result = f"replaced by its derivative of order {self.derivative}" if self.derivative else "smoothed"
        return [f"Each row was {result} (Savitzky–Golay, {self.window} points, degree {self.degree})."]
