"""Accuracy of the eigensolvers, solver selection and the retained component count."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcaflow.errors import PcaflowError
from pcaflow.numerics.block_power import compute_leading_eigenpairs
from pcaflow.numerics.power_iteration import compute_all_eigenpairs
from pcaflow.numerics.spectrum import compute_spectrum, count_retained_components, normalize_signs, solve_eigenproblem
from pcaflow.numerics.verification import verify_eigenpairs
from tests.support import make_symmetric_matrix

SPECTRA = {
    "distinct": lambda n: np.linspace(10, 1, n),
    "all tied": lambda n: np.ones(n),
    "tied groups": lambda n: 1.0 + np.arange(n) // 5,
    "nearly tied 1e-8": lambda n: 1 + 1e-8 * np.arange(n),
    "nearly tied 1e-13": lambda n: 1 + 1e-13 * np.arange(n),
    "nearly tied 1e-15": lambda n: 1 + 1e-15 * np.arange(n),
    "graded": lambda n: np.logspace(0, -20, n),
    "singular": lambda n: np.where(np.arange(n) < (n + 2) // 3, np.linspace(3, 1, n), 0),
    "rank one": lambda n: np.eye(n)[0],
    "one dominant": lambda n: np.append(1e12, np.linspace(2, 1, n - 1)),
}


def assert_accurate(gram, eigenpairs):
    pair_count = len(eigenpairs.eigenvalues)
    expected = np.linalg.eigvalsh(gram)[::-1]
    gram, eigenvalues = gram / expected[0], eigenpairs.eigenvalues / expected[0]
    assert np.abs(eigenpairs.eigenvectors.T @ eigenpairs.eigenvectors - np.eye(pair_count)).max() <= 1e-13
    assert np.linalg.norm(gram @ eigenpairs.eigenvectors - eigenpairs.eigenvectors * eigenvalues, axis=0).max() <= 1e-13
    assert np.abs(eigenvalues - expected[:pair_count] / expected[0]).max() <= 1e-13


def assert_verified(gram, eigenpairs):
    spectrum = compute_spectrum(eigenpairs, np.trace(gram))
    assert [
        check
        for check in verify_eigenpairs(gram, eigenpairs.eigenvalues, eigenpairs.eigenvectors, spectrum).checks
        if not check.passed
    ] == []


@pytest.mark.parametrize("size", [2, 3, 43, 200])
@pytest.mark.parametrize("spectrum_name", SPECTRA)
def test_repeated_squaring_meets_tolerance(spectrum_name, size):
    gram = make_symmetric_matrix(SPECTRA[spectrum_name](size))
    eigenpairs = compute_all_eigenpairs(gram)
    assert_accurate(gram, eigenpairs)
    assert_verified(gram, eigenpairs)


@pytest.mark.parametrize("pair_count", [1, 11, 60])
@pytest.mark.parametrize("spectrum_name", SPECTRA)
def test_block_iteration_meets_tolerance(spectrum_name, pair_count):
    gram = make_symmetric_matrix(SPECTRA[spectrum_name](400))
    eigenpairs = compute_leading_eigenpairs(gram, pair_count)
    assert_accurate(gram, eigenpairs)
    assert_verified(gram, eigenpairs)


def test_block_iteration_converges_within_eigenvalue_cluster():
    gram = make_symmetric_matrix(np.append(1 + 1e-7 * np.arange(80), np.linspace(0.9, 0.1, 320)))
    assert_accurate(gram, compute_leading_eigenpairs(gram, 5))


@pytest.mark.parametrize("scale", [1e-290, 1e-12, 1e12, 1e290])
@pytest.mark.parametrize("solver", [compute_all_eigenpairs, lambda gram: compute_leading_eigenpairs(gram, 5)])
def test_solvers_are_scale_invariant(solver, scale):
    gram = make_symmetric_matrix(np.linspace(5, 1, 40)) * scale
    assert_accurate(gram, solver(gram))
    assert_verified(gram, solver(gram))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 12), st.integers(2, 12), st.integers(0, 10**6), st.integers(0, 8))
def test_repeated_squaring_is_accurate_for_random_gram_matrices(row_count, column_count, seed, max_exponent):
    rng = np.random.default_rng(seed)
    table = rng.integers(-2, 3, (row_count, column_count)) * 10.0 ** rng.integers(
        -max_exponent, max_exponent + 1, column_count
    )
    table[0, 0] = 1
    assert_accurate(table.T @ table, compute_all_eigenpairs(table.T @ table))


def test_repeated_squaring_finds_eigenvector_orthogonal_to_ones():
    assert compute_all_eigenpairs(np.array([[1, -0.8], [-0.8, 1]])).eigenvalues == pytest.approx([1.8, 0.2], abs=1e-15)


def test_repeated_squaring_is_deterministic_and_records_residuals():
    gram = make_symmetric_matrix(np.linspace(2, 1, 20))
    first, second = compute_all_eigenpairs(gram), compute_all_eigenpairs(gram)
    assert first.eigenvectors.tobytes() == second.eigenvectors.tobytes()
    assert len(first.residual_history) == 20
    assert first.residual_history[0][0] > 1e-3 > 1e-13 > first.residual_history[0][-1]


def test_solvers_raise_at_iteration_limit():
    gram = make_symmetric_matrix(np.linspace(1.1, 1, 300))
    with pytest.raises(PcaflowError, match="did not converge"):
        compute_all_eigenpairs(gram[:30, :30], max_squarings=3)
    with pytest.raises(PcaflowError, match="did not converge"):
        compute_leading_eigenpairs(gram, 5, max_iterations=2)


def test_power_iteration_never_passes_full_matrix_to_lapack(monkeypatch):
    small_gram, large_gram = make_symmetric_matrix(np.linspace(2, 1, 30)), make_symmetric_matrix(0.95 ** np.arange(400))
    sizes, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))
    solve_eigenproblem(small_gram, "all")
    assert sizes == []
    solve_eigenproblem(large_gram, 10)
    assert max(sizes) < 50


def test_sign_normalization_breaks_ties_by_first_index():
    components = normalize_signs(np.array([[-0.5, 0.1], [0.5 + 1e-16, -0.9]]))
    assert np.sign(components).tolist() == [[1, -1], [-1, 1]]


@pytest.mark.parametrize(
    ("eigenvalues", "components", "expected_count"),
    [
        ([97, 2, 1], None, 2),
        ([97, 2, 1], 0.9, 1),
        ([1] * 100, None, 50),
        ([1] * 100, 0.9, 90),
        ([3, 2, 0], "all", 2),
        ([3, 2, 0], 3, 2),
        ([1] * 700, 0.1, 70),
    ],
)
def test_retained_count_follows_components_setting(eigenvalues, components, expected_count):
    gram = make_symmetric_matrix(np.array(eigenvalues, dtype=float))
    assert (
        count_retained_components(compute_spectrum(solve_eigenproblem(gram, components), sum(eigenvalues)), components)
        == expected_count
    )


@pytest.mark.parametrize(
    ("size", "components", "expected_method", "expected_count"),
    [
        (43, 2, "repeated squaring", 43),
        (200, 2, "LAPACK", 200),
        (500, "all", "LAPACK", 500),
        (500, 130, "LAPACK", 500),
        (700, 5, "block iteration", 6),
        (700, 0.1, "block iteration", 51),
        (700, 400, "LAPACK", 401),
        (700, 0.99, "LAPACK", 688),  # the last 13 eigenvalues explain under 1%, the last 14 over 1%
        (700, "all", "LAPACK", 700),
    ],
)
def test_solver_selection_by_size_and_components_setting(size, components, expected_method, expected_count):
    gram = make_symmetric_matrix(np.linspace(3, 1, size))
    eigenpairs = solve_eigenproblem(gram, components)
    assert (eigenpairs.method, len(eigenpairs.eigenvalues), len(eigenpairs.residual_history)) == (
        expected_method,
        expected_count,
        expected_count,
    )
    assert_verified(gram, eigenpairs)


@pytest.mark.parametrize("scale", [1e-290, 1, 1e290])
@pytest.mark.parametrize("spectrum_name", SPECTRA)
def test_lapack_meets_tolerance(spectrum_name, scale):
    gram = make_symmetric_matrix(SPECTRA[spectrum_name](150)) * scale
    eigenpairs = solve_eigenproblem(gram, "all")
    assert_accurate(gram, eigenpairs)
    assert_verified(gram, eigenpairs)


def test_solver_falls_back_to_lapack_without_convergence(monkeypatch):
    monkeypatch.setattr(
        "pcaflow.numerics.spectrum.compute_leading_eigenpairs", partial(compute_leading_eigenpairs, max_iterations=1)
    )
    gram = make_symmetric_matrix(np.linspace(1.1, 1, 300))
    eigenpairs = solve_eigenproblem(gram, 5)
    assert eigenpairs.method == "LAPACK"
    assert_accurate(gram, eigenpairs)
