"""Results are independent of the thread count and memory layout, and signs can be aligned to a reference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from pcaflow.errors import PcaflowError
from pcaflow.numerics.angles import compute_alignment_signs
from pcaflow.numerics.fitting import compute_moments
from pcaflow.numerics.gram import compute_row_gram
from pcaflow.numerics.threads import limit_blas_threads
from pcaflow.pipeline.in_memory.decomposition import decompose_matrix
from tests.statistics.tables import make_column_names, make_frame, make_low_rank_matrix, run_workflow
from tests.support import read_csv, read_json


@pytest.mark.parametrize("shape", [(30_000, 13), (30, 9000), (1100, 1200)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_scores_are_bitwise_independent_of_thread_count(shape, order):
    values = np.asarray(make_low_rank_matrix(*shape, 3) + 100, order=order)
    original, scores = values.copy(), []
    for thread_count in (1, 3):
        with threadpool_limits(thread_count):
            fit = decompose_matrix(values, None, make_column_names(values), "standardize", 3, thread_count=thread_count)
            with limit_blas_threads():
                scores.append(fit.scaling.project_rows(values, fit.spectrum.components[:, :3]))
    left_vectors, singular_values, _ = np.linalg.svd(
        (values - values.mean(axis=0)) / values.std(axis=0, ddof=1), full_matrices=False
    )
    assert scores[0].tobytes() == scores[1].tobytes()
    np.testing.assert_allclose(np.abs(scores[0]), np.abs(left_vectors * singular_values)[:, :3], atol=1e-9)
    np.testing.assert_array_equal(values, original)


def test_blas_thread_limit_is_restored_after_concurrent_calls():
    values = make_low_rank_matrix(20_000, 20, 2)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as executor:
        list(executor.map(compute_moments, [values] * 12))
        assert {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"} == {2}


def test_tiled_row_gram_matches_full_product():
    factor = make_low_rank_matrix(1100, 7, 1)
    np.testing.assert_allclose(compute_row_gram(factor, 2), factor @ factor.T, atol=1e-12)


@pytest.mark.parametrize("row_index", [0, 4999, 5002])
def test_nan_propagates_to_minimum_and_maximum(row_index):
    values = make_low_rank_matrix(5003, 7, 1)
    values[row_index, 2] = np.nan
    moments = compute_moments(values)
    np.testing.assert_array_equal([moments.minimum, moments.maximum], [values.min(axis=0), values.max(axis=0)])


def test_alignment_matches_variables_by_name_and_components_by_cosine():
    components = np.linalg.qr(make_low_rank_matrix(5, 5, 1))[0]
    reference_components = (components * [1, -1, -1, 1, 1])[::-1, [1, 0, 2]]
    assert compute_alignment_signs(list("abcde"), components, list("edcba"), reference_components).tolist() == [
        1,
        -1,
        -1,
        1,
        1,
    ]
    with pytest.raises(PcaflowError, match="at least 2 variables in common"):
        compute_alignment_signs(list("abcde"), components, list("vwxya"), reference_components)


def test_aligned_refit_keeps_signs_of_reference_model(tmp_path):
    values = make_low_rank_matrix(200, 1, 0) * [3, -2.9, 0] + 0.3 * make_low_rank_matrix(200, 3, 0, seed=1)
    new_frame = make_frame(values * [1, 1.1, 1])[["c2", "c1", "c0"]]
    settings = {"scaling": "center", "components": 1}
    reference = run_workflow(tmp_path, make_frame(values), name="first", **settings)
    unaligned = run_workflow(tmp_path, new_frame, name="free", **settings)
    aligned = run_workflow(tmp_path, new_frame, name="aligned", align="results/first", **settings)
    components = [
        read_csv(results_directory / "eigenvectors.csv", index_col=0)["PC1"]
        for results_directory in (reference, unaligned, aligned)
    ]
    assert components[0] @ components[1] < -0.99
    assert components[2].equals(-components[1])
    assert read_json(aligned / "steps/convergence.json")["flipped"] == [0]
    assert read_json(aligned / "model.json")["solver"] == read_json(aligned / "verification.json")["solver"] != ""
