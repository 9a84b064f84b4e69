"""Centering and scaling of columns, and the resulting Gram matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.errors import PcaflowError, format_list
from pcaflow.numerics.arrays import EPSILON, Array, Indices, Mask
from pcaflow.numerics.moments import Moments

SCALING_METHODS = ("standardize", "center", "none")
# Outside this range, sums of squares over many rows underflow or overflow in double precision.
MIN_VALUE_RANGE, MAX_ABSOLUTE_VALUE = 1e-140, 1e140
MAX_GRAM_SIZE = 10_000


@dataclass(frozen=True)
class Scaling:
    """The transform z = (x − center − center_low) / scale, where `center_low` is the rounding error of the mean."""

    method: str
    variables: list[str]
    constant_columns: Annotated[list[str], Field(alias="constant")]
    center: Annotated[Array, Field(alias="centre")]
    center_low: Annotated[Array, Field(alias="centre_low")]
    scale: Array

    def transform(self, values: Array, out: Array | None = None) -> Array:
        scaled = np.subtract(values, self.center, out=out)
        scaled -= self.center_low
        scaled /= self.scale
        return scaled

    def project_rows(self, values: Array, components: Array) -> Array:
        """Return `transform(values) @ components`. Scaling `components` instead saves two passes over `values`."""
        scaled_components = components / self.scale[:, None]
        scores = scaled_components.T @ (values - self.center).T
        scores -= (self.center_low @ scaled_components)[:, None]
        return scores.T

    def inverse_transform(self, scaled: Array) -> Array:
        return scaled * self.scale + self.center_low + self.center


def find_constant_columns(moments: Moments) -> Mask:
    return _is_constant(moments.minimum, moments.maximum)


def _is_constant(minimum: Array, maximum: Array) -> Mask:
    """Test the range, because the computed variance of a constant column such as 14.62 can be nonzero."""
    return maximum - minimum <= 4 * EPSILON * np.maximum(np.abs(minimum), np.abs(maximum))


def check_value_range(minimum: Array, maximum: Array, column_names: Sequence[str]) -> None:
    """Raise `PcaflowError` if the squares of a column would overflow or underflow."""
    is_too_large = np.maximum(-minimum, maximum) > MAX_ABSOLUTE_VALUE
    is_out_of_range = is_too_large | (~_is_constant(minimum, maximum) & (maximum - minimum < MIN_VALUE_RANGE))
    if is_out_of_range.any():
        invalid_names = [repr(column_names[index]) for index in np.flatnonzero(is_out_of_range).tolist()]
        raise PcaflowError(
            f"The values of {format_list(invalid_names)} are outside the supported range "
            f"{MIN_VALUE_RANGE:g} to {MAX_ABSOLUTE_VALUE:g}, so their squares underflow or overflow. "
            "Change their units."
        )


def fit_scaling(
    moments: Moments, column_names: Sequence[str], method: str, fixed_scales: Mapping[str, float] | None = None
) -> Scaling:
    """Return the scaling for `method`. Only "standardize" drops constant columns.

    `fixed_scales` maps column names to scales that replace their standard deviations.
    """
    if method not in SCALING_METHODS:
        raise PcaflowError(f"scaling: expected one of {format_list(SCALING_METHODS)}, got {method!r}.")
    if not MIN_VALUE_RANGE < moments.total_weight < MAX_ABSOLUTE_VALUE:
        raise PcaflowError(
            f"weights: expected a sum between {MIN_VALUE_RANGE:g} and {MAX_ABSOLUTE_VALUE:g}, "
            f"got {moments.total_weight:g}. Change their units."
        )
    is_constant = find_constant_columns(moments)
    check_value_range(moments.minimum, moments.maximum, column_names)
    constant_names = [column_names[index] for index in np.flatnonzero(is_constant).tolist()]
    retained_indices = np.flatnonzero(~is_constant) if method == "standardize" else np.arange(len(column_names))
    if len(retained_indices) < 2 or is_constant.all():
        raise PcaflowError(
            f"PCA needs at least 2 non-constant columns, got {np.count_nonzero(~is_constant)}. "
            f"Constant columns: {format_list(constant_names)}."
        )
    center = np.where(is_constant, moments.minimum, moments.mean)[retained_indices]
    center_low = np.where(is_constant, 0, (moments.origin - moments.mean) + moments.offset)[retained_indices]
    if method == "none":
        center = center_low = np.zeros(len(retained_indices))
    scale = moments.standard_deviation[retained_indices] if method == "standardize" else np.ones(len(retained_indices))
    variables = [column_names[index] for index in retained_indices.tolist()]
    if fixed_scales:
        scale = np.array(
            [
                fixed_scales.get(name, default_scale)
                for name, default_scale in zip(variables, scale.tolist(), strict=True)
            ]
        )
    return Scaling(method, variables, constant_names, center, center_low, scale)


def is_wide(row_count: int, column_count: int) -> bool:
    return column_count > row_count


def check_gram_size(size: int) -> None:
    if size > MAX_GRAM_SIZE:
        raise PcaflowError(
            f"The table has at least {size:,} rows and at least {size:,} columns; "
            f"expected the row count or the column count to be at most {MAX_GRAM_SIZE:,}."
        )


def get_column_indexer(selected_names: Sequence[str], column_names: Sequence[str]) -> Indices | slice:
    """Return the ascending indices of `selected_names` in `column_names`, or a slice for all, which avoids a copy."""
    if len(selected_names) == len(column_names):
        return slice(None)
    selected = set(selected_names)
    return np.flatnonzero([name in selected for name in column_names])


def select_analyzed_moments(moments: Moments, column_names: Sequence[str], scaling: Scaling) -> Moments:
    """Return the moments of `scaling.variables`, given the `moments` of `column_names`."""
    column_indices = {name: index for index, name in enumerate(column_names)}
    return moments.select_columns([column_indices[name] for name in scaling.variables], moments.has_cross_products)


def compute_scaled_variances(moments: Moments, scaling: Scaling) -> Array:
    """Return the diagonal of ZᵀZ/(n − 1). Its sum is the total variance, for tall and wide tables alike."""
    return compute_column_gram(
        moments.select_columns(range(len(scaling.variables)), with_cross_products=False), scaling
    )


def compute_column_gram(moments: Moments, scaling: Scaling) -> Array:
    """Return ZᵀZ/(n − 1) from the `moments` of the analyzed columns, or its diagonal if they lack cross-products."""
    multiply = np.outer if moments.has_cross_products else np.multiply
    non_constant_mask = (~find_constant_columns(moments)).astype(np.float64)
    scatter = moments.scatter * multiply(non_constant_mask, non_constant_mask)
    if scaling.method == "none":
        scatter = scatter + moments.total_weight * multiply(moments.mean, moments.mean)
    return scatter / moments.variance_divisor / multiply(scaling.scale, scaling.scale)


def compute_row_factor(scaled: Array, weights: Array | None, divisor: float) -> Array:
    """Convert `scaled` in place to F with FᵀF = ZᵀZ/(n − 1), and return it. FFᵀ has the same nonzero eigenvalues."""
    scaled *= np.sqrt((1.0 if weights is None else weights[:, None]) / divisor)
    return scaled


def compute_relative_sum_of_squares(gram: Array, total_variance: float) -> float:
    """Return the sum of all squared explained variance ratios, from the Frobenius norm of `gram`."""
    return float(np.linalg.norm(gram / total_variance) ** 2)
