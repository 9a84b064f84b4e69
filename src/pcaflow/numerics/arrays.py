"""Array type aliases, floating-point constants and array utilities."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import CoreSchema, core_schema


@dataclass(frozen=True)
class _StoredAsList:
    """An annotation that makes pydantic build an array of `dtype` from nested lists."""

    dtype: type[np.generic]

    def __get_pydantic_core_schema__(self, source_type: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._build_array)

    def _build_array(self, values: Any) -> NDArray[Any]:
        if not isinstance(values, list | np.ndarray):
            raise ValueError(f"expected a list, got {type(values).__name__}")
        try:
            return np.asarray(values, dtype=self.dtype)
        except (OverflowError, TypeError) as error:
            raise ValueError(str(error)) from None


Array = Annotated[NDArray[np.float64], _StoredAsList(np.float64)]
Indices = Annotated[NDArray[np.int64], _StoredAsList(np.int64)]
Mask = Annotated[NDArray[np.bool_], _StoredAsList(np.bool_)]
WeightedRows = tuple[Array, Array | None]  # values, and optional row weights

EPSILON = float(np.finfo(np.float64).eps)

# Guaranteed accuracy of eigenpairs: max|EᵀE − I| ≤ TOLERANCE and ‖Ge − λe‖ ≤ TOLERANCE·λ₁.
TOLERANCE = 1e-13


def compute_binary_scale(matrix: Array) -> float:
    """Return a power of two near max|`matrix`|. Division by it is exact and prevents overflow and underflow."""
    return float(np.ldexp(1.0, int(np.frexp(max(matrix.max(), -matrix.min()))[1]) - 1))


def divide_or_zero(numerator: Array, denominator: Array | float) -> Array:
    """Return `numerator / denominator`, with zero where `denominator` is zero."""
    quotient = np.zeros(np.broadcast_shapes(numerator.shape, np.shape(denominator)))
    return np.divide(numerator, denominator, out=quotient, where=np.not_equal(denominator, 0))


def compute_correlations(cross_products: Array) -> Array:
    """Return the correlation matrix of centered `cross_products`. A constant column has zero correlations."""
    norms = np.sqrt(np.maximum(np.diag(cross_products), 0))
    correlations = divide_or_zero(cross_products, np.outer(norms, norms))
    np.fill_diagonal(correlations, 1)
    return correlations


def compute_squared_norms(rows: Array) -> Array:
    """Return the squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", rows, rows)


def compute_block_row_count(column_count: int) -> int:
    """Return the rows per block. It depends only on `column_count`, so the summation order is reproducible."""
    return max(512, 2**19 // max(column_count, 1))


def select_rows(row_mask: Mask, values: Array, weights: Array | None) -> WeightedRows:
    """Return the `values` and `weights` where `row_mask` is true, without a copy if it selects every row."""
    if row_mask.all():
        return values, weights
    return values[row_mask], None if weights is None else weights[row_mask]
