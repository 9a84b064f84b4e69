"""Sampling adequacy: the Kaiser-Meyer-Olkin (KMO) measure and Bartlett's test of sphericity."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import chdtrc

from pcaflow.numerics.arrays import Array, compute_correlations, divide_or_zero
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import find_constant_columns
from pcaflow.numerics.spectrum import compute_numerical_rank

# Both need the full spectrum, which above this size takes longer than the fit.
MAX_COLUMNS = 1000


@dataclass(frozen=True)
class SamplingAdequacy:
    kmo: float
    bartlett_statistic: Annotated[float, Field(alias="bartlett")]  # χ²
    degrees_of_freedom: Annotated[int, Field(alias="degrees")]
    p_value: float
    kmo_by_variable: Array


def compute_sampling_adequacy(moments: Moments) -> SamplingAdequacy | None:
    """Return KMO and Bartlett's test, or None if the correlation matrix is singular or exceeds `MAX_COLUMNS`."""
    column_count = len(moments.origin)
    corrected_sample_size = moments.effective_sample_size - 1 - (2 * column_count + 5) / 6
    if (
        not moments.has_cross_products
        or column_count > MAX_COLUMNS
        or corrected_sample_size <= 0
        or find_constant_columns(moments).any()
    ):
        return None
    correlations = compute_correlations(moments.scatter)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    if compute_numerical_rank(eigenvalues, column_count) < column_count:
        return None
    marginal_sums, partial_sums = (
        ((matrix - np.diag(np.diag(matrix))) ** 2).sum(axis=0)
        for matrix in (correlations, compute_correlations((eigenvectors / eigenvalues) @ eigenvectors.T))
    )
    statistic = max(float(-corrected_sample_size * np.log(eigenvalues).sum()), 0.0)
    degrees_of_freedom = column_count * (column_count - 1) // 2
    kmo = float(marginal_sums.sum() / ((marginal_sums + partial_sums).sum() or 1.0))
    p_value = float(chdtrc(degrees_of_freedom, statistic))
    return SamplingAdequacy(
        kmo, statistic, degrees_of_freedom, p_value, divide_or_zero(marginal_sums, marginal_sums + partial_sums)
    )
