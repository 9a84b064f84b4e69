"""Select the eigensolver, and convert its eigenpairs to principal components with deterministic signs."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import EPSILON, Array, compute_binary_scale
from pcaflow.numerics.block_power import compute_leading_eigenpairs
from pcaflow.numerics.power_iteration import ConvergenceError, Eigenpairs, compute_all_eigenpairs
from pcaflow.numerics.scaling import check_gram_size

ComponentsSetting = int | float | str | None  # a count, a variance ratio, "all", "parallel", "cv", or None (default)

DEFAULT_VARIANCE_RATIO, MIN_DEFAULT_COMPONENTS, MAX_DEFAULT_COMPONENTS = 0.9, 2, 50
# Repeated squaring is O(size⁴): 0.05 s at this size, and 10 s at five times this size.
MAX_SQUARING_SIZE = 100
# Up to the first size, all eigenpairs are computed. Up to the second, LAPACK's result is not truncated.
MAX_FULL_SOLVE_SIZE, MAX_UNTRUNCATED_SIZE = 256, 600
# With fewer matrix rows per requested pair, block iteration is slower than a full LAPACK decomposition.
MIN_ROWS_PER_ITERATED_PAIR = 25
# The sampling error between a refit and the fit is far larger than this.
REFIT_TOLERANCE = 1e-4
# All components of a wide table are as large as the table. Above this size, only the leading ones are mapped back:
# those retained, and enough spare ones to detect a tie with the last of them.
MAX_MAPPED_ELEMENTS, SPARE_COMPONENT_COUNT = 2**20, 10


@dataclass(frozen=True)
class Spectrum:
    eigenvalues: Array  # all computed eigenvalues; those below the rank tolerance are zero
    components: Array  # shape (variables, rank); only the leading ones of a large wide table
    total_variance: float  # the trace, so that ratios are correct for a partial spectrum too

    @property
    def explained_variance_ratio(self) -> Array:
        return self.eigenvalues / self.total_variance

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.eigenvalues))

    @property
    def component_variances(self) -> Array:
        """The eigenvalue of each column of `components`."""
        return self.eigenvalues[: self.components.shape[1]]

    def apply_signs(self, component_signs: Array) -> Spectrum:
        return replace(self, components=self.components * component_signs + 0.0)


@dataclass(frozen=True)
class Convergence:
    method: str
    residual_history: Annotated[list[list[float]], Field(alias="residuals")]  # per eigenpair and iteration
    # components whose sign `align` reversed
    flipped_indices: Annotated[list[int], Field(alias="flipped")] = field(default_factory=list)


def compute_rank_tolerance(size: int) -> float:
    """Return the fraction of λ₁ below which an eigenvalue of a Gram matrix of order `size` is rounding error."""
    return max(size, 64) * EPSILON


def compute_numerical_rank(eigenvalues: Array, size: int) -> int:
    """Return the number of `eigenvalues` above the rank tolerance for a matrix of order `size`."""
    return int(np.count_nonzero(eigenvalues > compute_rank_tolerance(size) * eigenvalues.max()))


def check_problem_size(size: int, requested_components: ComponentsSetting) -> None:
    """Raise `PcaflowError` if `size`, which is min(rows, columns), is too large or below `requested_components`."""
    check_gram_size(size)
    if isinstance(requested_components, int) and requested_components > size:
        raise PcaflowError(f"components: expected at most {size} for this table, got {requested_components}.")


def solve_eigenproblem(
    gram: Array, requested_components: ComponentsSetting, thread_count: int | None = 1
) -> Eigenpairs:
    """Return the eigenpairs of `gram` in descending order.

    A small matrix yields all pairs. A large one yields at least `requested_components` and one more, which determines
    the last eigengap.
    """
    size, total_variance = len(gram), float(np.trace(gram))
    check_problem_size(size, requested_components)
    if size <= MAX_SQUARING_SIZE:
        return compute_all_eigenpairs(gram)
    default_count = size if requested_components == "all" else MAX_DEFAULT_COMPONENTS
    component_count = requested_components if isinstance(requested_components, int) else default_count
    if _should_iterate(size, component_count):
        with suppress(ConvergenceError):  # LAPACK is slower, but unaffected by clustered eigenvalues
            eigenpairs = compute_leading_eigenpairs(gram, component_count + 1, thread_count=thread_count)
            if not isinstance(requested_components, float) or reaches_variance_ratio(
                eigenpairs.eigenvalues[:component_count], total_variance, requested_components
            ):
                return eigenpairs
    eigenvalues, eigenvectors = compute_lapack_eigenpairs(gram)
    if isinstance(requested_components, float):
        component_count = _count_eigenvalues_for_ratio(eigenvalues, total_variance, requested_components)
    pair_count = size if size <= MAX_UNTRUNCATED_SIZE else component_count + 1
    eigenvalues, eigenvectors = eigenvalues[:pair_count], np.ascontiguousarray(eigenvectors[:, :pair_count])
    scale = compute_binary_scale(gram)
    residual_norms = np.linalg.norm((gram @ eigenvectors - eigenvectors * eigenvalues) / scale, axis=0)
    residuals = residual_norms / (eigenvalues[0] / scale or 1.0)
    return Eigenpairs(eigenvalues, eigenvectors, residuals[:, None].tolist(), "LAPACK")


def estimate_leading_eigenpairs(gram: Array, component_count: int) -> tuple[Array, Array]:
    """Return up to `component_count` eigenvalues and eigenvectors, unverified: for refits only, never for results."""
    if len(gram) > MAX_UNTRUNCATED_SIZE and _should_iterate(len(gram), component_count):
        with suppress(ConvergenceError):
            eigenpairs = compute_leading_eigenpairs(gram, component_count, relative_tolerance=REFIT_TOLERANCE)
            return eigenpairs.eigenvalues, eigenpairs.eigenvectors
    eigenvalues, eigenvectors = compute_lapack_eigenpairs(gram)
    return eigenvalues[:component_count], np.ascontiguousarray(eigenvectors[:, :component_count])


def _should_iterate(size: int, component_count: int) -> bool:
    return size > MAX_FULL_SOLVE_SIZE and component_count <= max(
        MAX_DEFAULT_COMPONENTS, size // MIN_ROWS_PER_ITERATED_PAIR
    )


def compute_lapack_eigenpairs(gram: Array) -> tuple[Array, Array]:
    """Return all eigenvalues and eigenvectors of `gram` in descending order."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    return eigenvalues[::-1].copy(), eigenvectors[:, ::-1]


def reaches_variance_ratio(eigenvalues: Array, total_variance: float, variance_ratio: float) -> bool:
    """Return whether `eigenvalues` sum to at least `variance_ratio` of `total_variance`, allowing for rounding."""
    return bool(eigenvalues.sum() >= variance_ratio * total_variance * (1 - 1e-12))


def count_mapped_components(rank: int, variable_count: int, retained_count: int) -> int:
    """Return how many components of a wide table are mapped back to the variables."""
    return min(rank, max(MAX_MAPPED_ELEMENTS // variable_count, retained_count + SPARE_COMPONENT_COUNT))


def zero_unresolved_eigenvalues(eigenvalues: Array, rank: int) -> Array:
    return np.where(np.arange(len(eigenvalues)) < rank, eigenvalues, 0.0)


def compute_spectrum(
    eigenpairs: Eigenpairs,
    total_variance: float,
    factor: Array | None = None,
    requested_components: ComponentsSetting = "all",
) -> Spectrum:
    """Return the spectrum of `eigenpairs`, with components up to the numerical rank and normalized signs.

    If `factor` F is given, `eigenpairs` are those of FFᵀ and are mapped back to the variables through Fᵀ, at
    least as many as `requested_components` retains.
    """
    rank = compute_numerical_rank(eigenpairs.eigenvalues, len(eigenpairs.eigenvectors))
    eigenvalues = zero_unresolved_eigenvalues(eigenpairs.eigenvalues, rank)
    components = eigenpairs.eigenvectors[:, :rank].copy()
    if factor is not None:
        retained_count = count_retained_components(
            Spectrum(eigenvalues, components, total_variance), requested_components
        )
        mapped = components[:, : count_mapped_components(rank, factor.shape[1], retained_count)].T @ factor
        cross_products = mapped @ mapped.T
        norms = np.sqrt(np.diag(cross_products))
        # The mapping amplifies the error of small components along large ones. The components are already nearly
        # orthogonal, so Cholesky QR removes it stably.
        cholesky_factor = np.linalg.cholesky(cross_products / np.outer(norms, norms))
        components = mapped.T @ (np.linalg.inv(cholesky_factor) / norms).T
    return Spectrum(eigenvalues, normalize_signs(components, out=components), total_variance)


def compute_signs(components: Array) -> Array:
    """Return ±1 per column to make its largest absolute entry positive. Of entries tied to rounding, use the first."""
    maxima, minima = components.max(axis=0), components.min(axis=0)
    tie_threshold = np.maximum(maxima, -minima) * (1 - 1e-10)
    column_signs = np.where(maxima >= tie_threshold, 1.0, -1.0)
    for column_index in np.flatnonzero((maxima >= tie_threshold) & (-minima >= tie_threshold)).tolist():
        row_index = np.argmax(np.abs(components[:, column_index]) >= tie_threshold[column_index])
        column_signs[column_index] = np.copysign(1.0, components[row_index, column_index])
    return column_signs


def normalize_signs(components: Array, out: Array | None = None) -> Array:
    """Return `components` multiplied by `compute_signs(components)`, written to `out` if given."""
    signed = np.multiply(components, compute_signs(components), out=out)
    signed += 0.0  # converts −0.0 to 0.0
    return signed


def count_components_for_ratio(spectrum: Spectrum, variance_ratio: float) -> int:
    """Return the smallest component count that explains `variance_ratio`, or the rank if none does."""
    return _count_eigenvalues_for_ratio(spectrum.eigenvalues[: spectrum.rank], spectrum.total_variance, variance_ratio)


def _count_eigenvalues_for_ratio(eigenvalues: Array, total_variance: float, variance_ratio: float) -> int:
    return next(
        (
            k
            for k in range(1, len(eigenvalues))
            if reaches_variance_ratio(eigenvalues[:k], total_variance, variance_ratio)
        ),
        len(eigenvalues),
    )


def count_retained_components(spectrum: Spectrum, requested_components: ComponentsSetting) -> int:
    """Return the number of components to retain, at most the numerical rank."""
    if requested_components is None:
        component_count = int(
            np.clip(
                count_components_for_ratio(spectrum, DEFAULT_VARIANCE_RATIO),
                MIN_DEFAULT_COMPONENTS,
                MAX_DEFAULT_COMPONENTS,
            )
        )
    elif isinstance(requested_components, float):
        component_count = count_components_for_ratio(spectrum, requested_components)
    else:
        component_count = requested_components if isinstance(requested_components, int) else spectrum.rank
    return min(component_count, spectrum.rank)
