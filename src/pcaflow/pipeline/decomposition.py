"""The steps from moments to verified principal components: scale, gram, eigen and verify."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcaflow.numerics.angles import compute_alignment_signs
from pcaflow.numerics.arrays import Array, WeightedRows
from pcaflow.numerics.gram import Gram, build_gram
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.power_iteration import Eigenpairs
from pcaflow.numerics.scaling import Scaling, fit_scaling
from pcaflow.numerics.spectrum import ComponentsSetting, Spectrum, compute_spectrum, solve_eigenproblem
from pcaflow.numerics.verification import Verification, VerificationCheck, require_passed, verify_eigenpairs


class Alignment(NamedTuple):
    """A reference model, from whose components the new ones take their signs."""

    variables: Sequence[str]  # of the model being fitted
    reference_variables: Sequence[str]
    reference_components: Array  # (reference variables, components)


class Eigendecomposition(NamedTuple):
    pairs: Eigenpairs  # of the Gram matrix
    spectrum: Spectrum  # with the components in the space of the variables
    flipped_indices: list[int]  # the components whose sign the alignment reversed


def scale_columns(
    moments: Moments, names: Sequence[str], method: str, fixed_scales: Mapping[str, float] | None = None
) -> Scaling:
    """Return the center and scale of the columns `names`. Standardizing omits the constant ones.

    `fixed_scales` replaces the standard deviation of the columns that it names.
    """
    return fit_scaling(moments, names, method, fixed_scales)


def compute_gram(
    moments: Moments, scaling: Scaling, read_scaled_matrix: Callable[[], WeightedRows], thread_count: int | None = 1
) -> Gram:
    """Return ZᵀZ/(n − 1) from `moments` or, for a wide table, ZZᵀ/(n − 1).

    `read_scaled_matrix` returns Z and its row weights. It is called only for a wide or short table; Z is overwritten.
    """
    return build_gram(moments, scaling, read_scaled_matrix, thread_count)


def decompose_gram(
    gram: Array,
    total_variance: float,
    factor: Array | None,
    components: ComponentsSetting,
    alignment: Alignment | None = None,
    thread_count: int | None = 1,
) -> Eigendecomposition:
    """Compute at least `components` eigenpairs of `gram`. `factor` is F if `gram` is FFᵀ, and otherwise None."""
    pairs = solve_eigenproblem(gram, components, thread_count)
    spectrum = compute_spectrum(pairs, total_variance, factor, components)
    if alignment is None:
        return Eigendecomposition(pairs, spectrum, [])
    variables, reference_variables, reference_components = alignment
    signs = compute_alignment_signs(variables, spectrum.components, reference_variables, reference_components)
    return Eigendecomposition(pairs, spectrum.apply_signs(signs), np.flatnonzero(signs < 0).tolist())


def verify_decomposition(
    gram: Array,
    factor: Array | None,
    pairs: Eigenpairs,
    spectrum: Spectrum,
    preprocessing_checks: Sequence[VerificationCheck] = (),
    thread_count: int | None = 1,
) -> Verification:
    """Check `pairs` and `spectrum` against `gram`, and append `preprocessing_checks`. Raises if any check fails."""
    verification = verify_eigenpairs(
        gram, pairs.eigenvalues, pairs.eigenvectors, spectrum, factor, pairs.method, thread_count
    )
    checks = [*verification.checks, *preprocessing_checks]
    require_passed(checks)
    return replace(verification, checks=checks)
