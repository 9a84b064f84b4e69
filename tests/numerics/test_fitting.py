"""Numerical accuracy of the in-memory fit under offsets, extreme scales and rank deficiency."""

from fractions import Fraction

import numpy as np
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.numerics.angles import find_tied_groups
from pcaflow.numerics.moments import compute_row_block_moments, merge_all_moments, pack_moments, unpack_moments
from pcaflow.pipeline.in_memory.decomposition import decompose_matrix
from tests.support import compute_reference_eigenvalues


def fit_values(values, method="standardize", components="all", weights=None):
    return decompose_matrix(values, weights, [f"c{index}" for index in range(values.shape[1])], method, components)


def make_correlated_rows(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 2)) @ rng.normal(
        size=(2, column_count)
    )


@pytest.mark.parametrize("block_count", [1, 2, 7, 64])
def test_merged_moments_are_exact_at_a_large_offset(block_count):
    values = 1e9 + make_correlated_rows(640, 2)
    merged = unpack_moments(
        pack_moments(merge_all_moments(map(compute_row_block_moments, np.array_split(values, block_count))))
    )
    exact = [Fraction(value) for value in values[:, 0]]
    mean = sum(exact) / len(exact)
    assert merged.scatter[0, 0] == pytest.approx(float(sum((value - mean) ** 2 for value in exact)), rel=1e-14)


@pytest.mark.parametrize("shape", [(5000, 4), (30, 200)])
@pytest.mark.parametrize("method", ["standardize", "center"])
def test_eigenvalues_are_invariant_to_offset_of_1e9(shape, method):
    shifted = make_correlated_rows(*shape) + 1e9
    np.testing.assert_allclose(
        fit_values(shifted, method).spectrum.eigenvalues,
        fit_values(shifted - 1e9, method).spectrum.eigenvalues,
        rtol=1e-12,
    )


@pytest.mark.parametrize("scale", [1e-130, 1e-9, 1e9, 1e130])
def test_eigenvalues_are_accurate_at_extreme_scales(scale):
    values = make_correlated_rows(50, 4)
    expected = np.linalg.eigvalsh(np.cov(values.T))[::-1] * scale**2
    np.testing.assert_allclose(fit_values(values * scale, "center").spectrum.eigenvalues, expected, rtol=1e-13)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_out_of_range_column_raises_with_its_name(scale):
    with pytest.raises(PcaflowError, match=r"'c1'.*units"):
        fit_values(make_correlated_rows(50, 3) * [1, scale, 1])


@pytest.mark.parametrize("constant", [np.full(97, 14.62), np.resize([0.1 + 0.2, 0.3], 97), np.zeros(97)])
def test_constant_column_is_dropped_or_reduces_rank(constant):
    values = np.column_stack([make_correlated_rows(97, 3), constant])
    fit = fit_values(values)
    assert (fit.scaling.constant_columns, fit.scaling.variables) == (["c3"], ["c0", "c1", "c2"])
    np.testing.assert_allclose(fit.spectrum.eigenvalues, compute_reference_eigenvalues(values[:, :3]), rtol=1e-13)
    assert fit_values(values, "center").spectrum.rank == 3


def test_linearly_dependent_column_reduces_rank():
    values = make_correlated_rows(200, 3)
    fit = fit_values(np.column_stack([values, values[:, 0] + values[:, 1]]))
    assert fit.verification.rank == 3
    assert fit.spectrum.eigenvalues[3] == 0
    assert np.isfinite(fit.spectrum.components).all()


@pytest.mark.parametrize(
    ("shape", "components"), [((20, 300), "all"), ((300, 900), 7), ((900, 300), 7), ((2, 5), "all")]
)
def test_wide_and_large_tables_match_svd(shape, components):
    values = make_correlated_rows(*shape)
    spectrum = fit_values(values, "center", components).spectrum
    _, singular_values, right_vectors = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    expected, rank = singular_values**2 / (shape[0] - 1), spectrum.rank
    assert rank == (shape[0] - 1 if components == "all" else components + 1)
    np.testing.assert_allclose(spectrum.explained_variance_ratio[:rank], expected[:rank] / expected.sum(), rtol=1e-12)
    np.testing.assert_allclose(np.abs(np.diag(right_vectors[:rank] @ spectrum.components)), 1, atol=1e-10)


def test_graded_wide_table_has_orthonormal_components():
    fit = fit_values(make_correlated_rows(30, 500) * np.logspace(0, -9, 30)[:, None], "none")
    assert fit.verification.passed
    assert 15 < fit.spectrum.rank < 30


def test_integer_weights_match_repeated_rows():
    values, weights = make_correlated_rows(40, 3), np.arange(40) % 3 + 1
    expected = fit_values(np.repeat(values, weights, axis=0)).spectrum
    np.testing.assert_allclose(
        fit_values(values, weights=weights * 1.0).spectrum.components, expected.components, atol=1e-12
    )


def test_components_tied_in_either_spectrum_are_grouped():
    assert find_tied_groups(2, np.array([4.0, 2, 2, 1]), np.array([4.0, 3, 2, 1])) == [range(1), range(1, 3)]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_weights_whose_squares_are_out_of_range_are_refused(unit):
    rng = np.random.default_rng(0)
    with pytest.raises(PcaflowError, match="weights: expected a sum between"):
        fit_values(rng.normal(size=(30, 3)), weights=unit * rng.uniform(1, 2, 30))
