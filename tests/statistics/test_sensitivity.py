"""Component matching and rank agreement, against constructed cases and SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import rankdata, spearmanr

from pcaflow.errors import PcaflowError
from pcaflow.statistics import rank_agreement
from pcaflow.statistics.component_matching import Loadings, match_loadings
from pcaflow.statistics.rank_agreement import RankRanges, compute_sort_keys
from pcaflow.statistics.sensitivity import format_agreement
from pcaflow.storage import mapped_arrays

NAMES = list("abcdefgh")
BASIS = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]


def make_loadings(components, eigenvalues, names=NAMES, constant_columns=()):
    return Loadings(names, components * np.sqrt(eigenvalues), np.array(eigenvalues, float), constant_columns)


def rotate_columns(matrix, first, second, angle):
    rotated, (cosine, sine) = matrix.copy(), (np.cos(angle), np.sin(angle))
    rotated[:, [first, second]] = matrix[:, [first, second]] @ [[cosine, -sine], [sine, cosine]]
    return rotated


def test_match_ignores_sign_component_order_and_variable_order():
    reference = make_loadings(BASIS[:, :3], [4, 2, 1])
    variant = make_loadings((BASIS[:, [1, 0, 3, 2]] * [1, -1, 1, 1])[::-1], [9, 4, 2, 1], NAMES[::-1])
    matches = match_loadings(reference, variant, 1000)
    assert [match.indices for match in matches] == [[1], [0], [3]]
    assert [match.congruence for match in matches] == pytest.approx([1, 1, 1])
    assert [match.score_weights[0] for match in matches] == pytest.approx([-1 / 2, 1 / 3, 1])


@pytest.mark.parametrize(
    ("eigenvalues", "variant_eigenvalues", "is_tied"),
    [
        ([4, 3.9, 1], [4, 3.9, 1], True),
        ([4, 3.9, 1], [4, 3, 1], True),
        ([4, 2, 1], [4, 3.9, 1], True),
        ([4, 2, 1], [4, 2, 1], False),
    ],
)
def test_rotation_is_allowed_only_within_a_tied_subspace(eigenvalues, variant_eigenvalues, is_tied):
    variant = make_loadings(rotate_columns(BASIS, 0, 1, 0.7)[:, :3], variant_eigenvalues)
    first, _, third = match_loadings(make_loadings(BASIS[:, :3], eigenvalues), variant, 1000)
    assert (first.indices, third.indices) == ([0, 1] if is_tied else [0], [2])
    assert first.congruence == (pytest.approx(1, abs=0.005) if is_tied else pytest.approx(np.cos(0.7)))
    if is_tied:
        assert np.abs(first.score_weights * np.sqrt(variant.eigenvalues[:2])) == pytest.approx(
            [np.cos(0.7), np.sin(0.7)], abs=0.03
        )


def test_tied_components_that_already_match_are_not_mixed():
    loadings = make_loadings(BASIS[:, :3], [4, 3.9, 1])
    assert [match.indices for match in match_loadings(loadings, loadings, 1000)] == [[0], [1], [2]]


def test_lost_component_is_not_rebuilt_from_tied_noise():
    components = rotate_columns(rotate_columns(BASIS, 1, 2, 0.7), 1, 3, 0.6)[:, :4]
    matches = match_loadings(make_loadings(BASIS[:, :2], [4, 2]), make_loadings(components, [4, 1.02, 1, 0.98]), 1000)
    assert matches[1].congruence < 0.7


def test_constant_column_has_zero_loading_but_an_omitted_one_is_ignored():
    reference = make_loadings(np.array([[0.8], [0.36], [0.48]]), [2], list("abc"))
    make_variant = partial(make_loadings, np.array([[0.6], [0.8]]), [2], list("bc"))
    assert match_loadings(reference, make_variant(), 100)[0].congruence == pytest.approx(1)
    assert match_loadings(reference, make_variant(["a"]), 100)[0].congruence == pytest.approx(0.6)
    with pytest.raises(PcaflowError, match="2 variables in common with the analysis, got 1"):
        match_loadings(reference, make_loadings(np.array([[0.6], [0.8]]), [2], list("cd")), 100)


def test_component_without_a_candidate_has_no_match():
    matches = match_loadings(make_loadings(BASIS[:, :3], [4, 2, 1]), make_loadings(BASIS[:, [2, 0]], [4, 2]), 1000)
    assert [match and match.indices for match in matches] == [[1], None, [0]]


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_rank_statistics_equal_scipys_with_ties_and_missing_rows(is_on_disk, tmp_path, monkeypatch):
    if is_on_disk:
        monkeypatch.setattr(rank_agreement, "BLOCK_ROW_COUNT", 300)
        monkeypatch.setattr(mapped_arrays, "MAX_IN_MEMORY_ROWS", 300)
    rng = np.random.default_rng(0)
    scores = rng.normal(size=2000).clip(-0.5)
    complete, partial_scores = (scores + rng.normal(size=2000) / 2).clip(0), scores + rng.normal(size=2000)
    is_shared = rng.random(2000) < 0.8
    rounding_error = rng.normal(size=2000) * 1e-15
    ranges = RankRanges(compute_sort_keys(scores + rounding_error), mapped_arrays.MappedArrayAllocator(tmp_path))
    expected_ranks = [rankdata(-scores, "min")]
    for variant, mask in ((complete, np.ones(2000, bool)), (partial_scores, is_shared)):
        agreement = ranges.add_variant(compute_sort_keys(np.where(mask, variant, np.nan)))
        assert agreement.spearman == pytest.approx(spearmanr(scores[mask], variant[mask]).statistic, abs=1e-12)
        top_rows = [set(np.argsort(-values[mask])[:100]) for values in (scores, variant)]
        assert agreement.top_overlap == len(top_rows[0] & top_rows[1]) / 100
        ranks, variant_ranks = expected_ranks[0].copy(), rankdata(-variant[mask], "min").astype(int)
        ranks[mask] = variant_ranks if mask.all() else np.sort(ranks[mask])[variant_ranks - 1]
        expected_ranks.append(ranks)
    np.testing.assert_array_equal(ranges.ranks, expected_ranks[0])
    np.testing.assert_array_equal(ranges.min_ranks, np.min(expected_ranks, axis=0))
    np.testing.assert_array_equal(ranges.max_ranks, np.max(expected_ranks, axis=0))
    assert list(tmp_path.iterdir()) == []


def test_dropping_rows_moves_no_other_row():
    keys = np.array([1.0, 2, 2, 3, 4, 5])
    ranges = RankRanges(keys, rank_agreement.ArrayAllocator())
    assert ranges.add_variant(np.where([1, 0, 1, 0, 0, 0], np.nan, keys)).spearman == pytest.approx(1)
    assert ranges.min_ranks.tolist() == ranges.max_ranks.tolist() == [1, 2, 2, 4, 5, 6]
    assert ranges.add_variant(np.zeros(6)).spearman is None


def test_congruence_below_the_threshold_is_not_shown_as_reaching_it():
    assert [format_agreement(value) for value in (0.9499, 0.95, 0.786, -0.001)] == ["0.94", "0.95", "0.79", "0.00"]
