"""Verification accepts correct eigenpairs and identifies each type of error."""

import numpy as np
import pytest

from pcaflow.numerics.moments import compute_row_block_moments
from pcaflow.numerics.power_iteration import Eigenpairs, compute_all_eigenpairs
from pcaflow.numerics.spectrum import compute_spectrum
from pcaflow.numerics.textbook import compute_textbook_eigenpairs
from pcaflow.numerics.verification import check_scores, verify_eigenpairs
from tests.support import make_symmetric_matrix

GRAM = make_symmetric_matrix(np.linspace(2, 1, 20))
EIGENPAIRS = compute_all_eigenpairs(GRAM)


def run_verification(eigenvalues, eigenvectors, gram=GRAM):
    return verify_eigenpairs(
        gram, eigenvalues, eigenvectors, compute_spectrum(Eigenpairs(eigenvalues, eigenvectors, []), np.trace(gram))
    )


def get_failed_checks(eigenvalues, eigenvectors):
    result = run_verification(eigenvalues, eigenvectors)
    failed_checks = {check.name for check in result.checks if not check.passed}
    assert result.passed == (not failed_checks)
    return failed_checks


def test_correct_eigenpairs_pass_all_checks():
    assert get_failed_checks(EIGENPAIRS.eigenvalues, EIGENPAIRS.eigenvectors) == set()
    assert get_failed_checks(EIGENPAIRS.eigenvalues[:5], EIGENPAIRS.eigenvectors[:, :5]) == set()


def test_random_orthonormal_vectors_fail_residual_check():
    failed_checks = get_failed_checks(
        EIGENPAIRS.eigenvalues, np.linalg.qr(np.random.default_rng(1).normal(size=(20, 20)))[0]
    )
    assert "residual" in failed_checks
    assert "orthonormality" not in failed_checks


def test_swapped_pairs_fail_order_or_residual_check():
    order = [1, 0, *range(2, 20)]
    assert get_failed_checks(EIGENPAIRS.eigenvalues[order], EIGENPAIRS.eigenvectors[:, order]) == {"order"}
    assert "residual" in get_failed_checks(EIGENPAIRS.eigenvalues, EIGENPAIRS.eigenvectors[:, order])


@pytest.mark.parametrize("pair_indices", [[1, 2, 3], [0, 1, 3], list(range(1, 20))])
def test_skipped_pair_fails_none_missed_check(pair_indices):
    assert get_failed_checks(EIGENPAIRS.eigenvalues[pair_indices], EIGENPAIRS.eigenvectors[:, pair_indices]) == {
        "none_missed"
    }


def test_duplicate_pair_fails_orthonormality_and_trace_checks():
    order = [0, *range(19)]
    assert {"orthonormality", "trace"} <= get_failed_checks(
        EIGENPAIRS.eigenvalues[order], EIGENPAIRS.eigenvectors[:, order]
    )


def test_textbook_solver_fails_orthonormality_and_residual_checks():
    assert {"orthonormality", "residual"} <= get_failed_checks(*compute_textbook_eigenpairs(GRAM))


def test_textbook_solver_reproduces_published_defects():
    assert compute_textbook_eigenpairs(np.array([[1, -0.8], [-0.8, 1]]))[0][0] == pytest.approx(0.2)
    assert len(compute_textbook_eigenpairs(GRAM * 1e-9)[0]) == 0


def test_perturbed_eigenvalues_fail_residual_check():
    assert "residual" in get_failed_checks(EIGENPAIRS.eigenvalues * (1 + 1e-12), EIGENPAIRS.eigenvectors)


def test_nan_in_eigenvector_fails_checks():
    eigenvectors = EIGENPAIRS.eigenvectors.copy()
    eigenvectors[3, 3] = np.nan
    assert {"orthonormality", "residual", "none_missed"} <= get_failed_checks(EIGENPAIRS.eigenvalues, eigenvectors)


def test_rank_and_error_bounds_with_tied_and_zero_eigenvalues():
    gram = make_symmetric_matrix(np.array([5.0, 2, 2, 1, 0, 0]))
    eigenpairs = compute_all_eigenpairs(gram)
    result = run_verification(eigenpairs.eigenvalues, eigenpairs.eigenvectors, gram)
    assert result.rank == 4
    assert result.axis_error_bounds[1:3] == [1, 1]
    assert max(result.axis_error_bounds[0], result.axis_error_bounds[3]) < 1e-13


def test_component_error_bound_covers_actual_error():
    angle = 1e-6
    eigenvectors = EIGENPAIRS.eigenvectors.copy()
    eigenvectors[:, :2] = eigenvectors[:, :2] @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    assert angle <= run_verification(EIGENPAIRS.eigenvalues, eigenvectors).axis_error_bounds[0] <= 1.01 * angle


def test_score_checks_require_variances_equal_to_eigenvalues():
    rows = np.random.default_rng(2).normal(size=(200, 3))
    eigenpairs = compute_all_eigenpairs(np.cov(rows.T))
    assert all(
        check.passed
        for check in check_scores(
            compute_row_block_moments(rows @ eigenpairs.eigenvectors), eigenpairs.eigenvalues, True
        )
    )
    assert not any(
        check.passed for check in check_scores(compute_row_block_moments(rows), eigenpairs.eigenvalues, True)
    )
