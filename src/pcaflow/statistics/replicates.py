"""Refit a PCA to one bootstrap resample, and match its components to those of the original fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pcaflow.numerics.angles import match_components
from pcaflow.numerics.arrays import Array, divide_or_zero
from pcaflow.numerics.scaling import is_wide
from pcaflow.numerics.spectrum import compute_numerical_rank
from pcaflow.statistics.downdating import compute_refit_scale
from pcaflow.statistics.interpretation import compute_correlation_loadings

MIN_RELATIVE_EIGENGAP = 1e-10


@dataclass(frozen=True)
class Replicate:
    """The statistics of a resample, in the order and with the signs of the original components."""

    explained_variance_ratio: Array
    loadings: Array  # shape (variables, components); NaN for a variable that the refit lacks
    projected_gram: Array  # the Gram matrix over its trace, in the basis of the original components


# Takes how often each row or group is sampled, and returns None if the resample cannot be fitted.
type Refitter = Callable[[Array], Replicate | None]


def make_group_refitter(group_sums: Array, scaling_method: str, components: Array) -> Refitter:
    """Return a function that refits the PCA, given how often each group of `group_sums` is sampled."""
    full_sums = group_sums.sum(axis=0)
    target_variances = _normalize_by_max(np.diag(full_sums)[1:])

    def refit_resample(sample_counts: Array) -> Replicate:
        resampled_sums = np.tensordot(sample_counts, group_sums, axes=1)
        mean, gram = resampled_sums[0, 1:] / resampled_sums[0, 0], resampled_sums[1:, 1:] / resampled_sums[0, 0]
        mean_squares = np.diag(gram).copy()
        if scaling_method != "none":
            gram = gram - np.outer(mean, mean)
        scale = compute_refit_scale(np.diag(gram), mean_squares, scaling_method, target_variances)
        return _decompose_gram(gram * np.outer(scale, scale), components)

    return refit_resample


def make_subspace_refitter(group_sums: Array, gram: Array, scaling_method: str, components: Array) -> Refitter:
    """Return the function of `make_group_refitter`, from `group_sums` in the basis `components` of the table's `gram`.

    The sums give a resample's Gram matrix exactly on that subspace, and so its leading eigenpairs to second order.
    On the complement, `gram` stands in for it.
    """
    total_variance, component_count = float(np.trace(gram)), components.shape[1]
    gram = gram / total_variance
    trailing_gram = gram - components @ (components.T @ gram)
    trailing_eigenvalues, trailing_eigenvectors = np.linalg.eigh(trailing_gram)

    def refit_resample(sample_counts: Array) -> Replicate:
        sums = np.tensordot(sample_counts, group_sums, axes=1)
        sums /= sums[0, 0]
        mean = sums[1:, 0] * (scaling_method != "none")
        mean_squares = sums[1:, -1] / total_variance
        variances = mean_squares - mean**2 / total_variance
        scale = compute_refit_scale(variances, mean_squares, scaling_method, np.diag(gram))[:, None]
        # The rescaled Gram matrix maps components / scale to `products`.
        products = scale * (sums[1:, 1:-1] - np.outer(mean, sums[0, 1:-1])) / total_variance
        basis, products = _orthonormalize_basis(divide_or_zero(components, scale), products)
        ritz_values, rotation = np.linalg.eigh(basis.T @ products)
        basis = basis @ rotation
        residuals = products @ rotation - basis * ritz_values

        def project_gram(vectors: Array) -> Array:
            coordinates = basis.T @ vectors
            complement, coupling = vectors - basis @ coordinates, coordinates.T @ (residuals.T @ vectors)
            leading = (coordinates.T * ritz_values) @ coordinates
            return leading + coupling + coupling.T + complement.T @ (trailing_gram @ complement)

        # Rayleigh–Ritz on the basis and its first-order corrections.
        eigengaps = np.maximum(np.abs(ritz_values - trailing_eigenvalues[:, None]), MIN_RELATIVE_EIGENGAP)
        corrections = trailing_eigenvectors @ (trailing_eigenvectors.T @ residuals / eigengaps)
        extended_basis = np.linalg.qr(np.hstack([basis, corrections]))[0]
        eigenvalues, eigenvectors = _compute_candidate_eigenpairs(project_gram(extended_basis), component_count)
        variances *= scale[:, 0] ** 2
        return _match_eigenpairs(
            eigenvalues, extended_basis @ eigenvectors, variances, project_gram(components), components
        )

    return refit_resample


def _orthonormalize_basis(basis: Array, products: Array) -> tuple[Array, Array]:
    """Return an orthonormal basis of the numerical range of `basis`, and the same combinations of `products`."""
    squared_norms, rotation = np.linalg.eigh(basis.T @ basis)
    is_resolved = squared_norms > MIN_RELATIVE_EIGENGAP * squared_norms[-1]
    coefficients = rotation[:, is_resolved] / np.sqrt(squared_norms[is_resolved])
    return basis @ coefficients, products @ coefficients


def _normalize_by_max(mean_squares: Array) -> Array:
    """Rescale to a maximum of 1. Variance ratios and loadings are invariant to a common factor."""
    return divide_or_zero(mean_squares, float(mean_squares.max()))


def make_row_refitter(scaled: Array, weights: Array | None, scaling_method: str, components: Array) -> Refitter:
    """Return a function that refits the PCA, given how often each row of `scaled` is sampled."""
    target_variances = _normalize_by_max(np.average(scaled**2, axis=0, weights=weights))

    def refit_resample(sample_counts: Array) -> Replicate:
        sampled_rows = scaled[sample_counts > 0]
        weight_fractions = (sample_counts if weights is None else sample_counts * weights)[sample_counts > 0]
        weight_fractions = weight_fractions / weight_fractions.sum()
        mean_squares = weight_fractions @ sampled_rows**2
        centered = sampled_rows if scaling_method == "none" else sampled_rows - weight_fractions @ sampled_rows
        factor = centered * np.sqrt(weight_fractions)[:, None]
        factor *= compute_refit_scale(
            np.einsum("ij,ij->j", factor, factor), mean_squares, scaling_method, target_variances
        )
        return decompose_factor(factor, components)

    return refit_resample


def decompose_factor(factor: Array, components: Array) -> Replicate:
    """Return the replicate whose Gram matrix is `factor`ᵀ`factor`, matched to the original `components`."""
    if not is_wide(*factor.shape):
        return _decompose_gram(factor.T @ factor, components)
    eigenvalues, dual_eigenvectors = _compute_candidate_eigenpairs(factor @ factor.T, components.shape[1])
    eigenvectors, scores = divide_or_zero(factor.T @ dual_eigenvectors, np.sqrt(eigenvalues)), factor @ components
    variances = np.einsum("ij,ij->j", factor, factor)
    return _match_eigenpairs(eigenvalues, eigenvectors, variances, scores.T @ scores, components)


def _decompose_gram(gram: Array, components: Array) -> Replicate:
    eigenvalues, eigenvectors = _compute_candidate_eigenpairs(gram, components.shape[1])
    return _match_eigenpairs(eigenvalues, eigenvectors, np.diag(gram), components.T @ gram @ components, components)


def _compute_candidate_eigenpairs(gram: Array, component_count: int) -> tuple[Array, Array]:
    """Return up to 2·`component_count` eigenpairs, so that a component that drops in the order is still matched."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    # Eigenvectors beyond the numerical rank are arbitrary and must not be matched.
    candidate_count = min(2 * component_count, compute_numerical_rank(eigenvalues, len(gram)))
    eigenvalues, eigenvectors = eigenvalues[::-1][:candidate_count], eigenvectors[:, ::-1][:, :candidate_count]
    padding = max(0, component_count - len(eigenvalues))
    return np.pad(eigenvalues, (0, padding)), np.pad(eigenvectors, ((0, 0), (0, padding)))


def _match_eigenpairs(
    eigenvalues: Array, eigenvectors: Array, variances: Array, projected_gram: Array, components: Array
) -> Replicate:
    cosines, total_variance = components.T @ eigenvectors, float(variances.sum())
    matches = match_components(cosines)
    signs = np.where(cosines[np.arange(len(matches)), matches] < 0, -1.0, 1.0)
    return Replicate(
        divide_or_zero(eigenvalues[matches], total_variance),
        compute_correlation_loadings(eigenvalues[matches], eigenvectors[:, matches] * signs, variances),
        divide_or_zero(projected_gram, total_variance),
    )


def draw_sample_counts(rng: np.random.Generator, stratum_sizes: Sequence[int]) -> Array:
    """Return how often each unit is sampled, within strata because shard groups may differ in distribution."""
    if len(stratum_sizes) == 1:
        unit_count = stratum_sizes[0]
        return np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count).astype(np.float64)
    # Rao and Wu: drawing n − 1 units from a stratum of n gives an unbiased variance even for small n.
    sizes = np.array(stratum_sizes)
    draw_counts = np.maximum(sizes - 1, 1)
    sampled_indices = np.repeat(np.cumsum(sizes) - sizes, draw_counts) + rng.integers(np.repeat(sizes, draw_counts))
    return np.bincount(sampled_indices, minlength=sizes.sum()) * np.repeat(sizes / draw_counts, sizes)
