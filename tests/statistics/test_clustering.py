"""Ward's method, k-means, `auto`, stability and the descriptions, against FactoMineR's HCPC and planted clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from threadpoolctl import threadpool_limits

import pcaflow
from calibration.grid import load_statistics, run_cell
from pcaflow.errors import PcaflowError
from pcaflow.statistics.clustering import partition
from pcaflow.statistics.clustering.fitting import cluster_scores
from pcaflow.statistics.clustering.records import find_nearest_centers
from pcaflow.statistics.clustering.ward import cut_ward_tree
from tests.support import ROOT, read_json

WINE = pd.read_csv(ROOT / "tests/oracle/wine.csv")
WINE_COLUMNS = WINE.drop(columns=["proline", "weight"])
HCPC = read_json(ROOT / "tests/oracle/hcpc.json")


def make_planted_scores(sizes, distance=10, seed=0):
    """Return unit Gaussian clusters whose centers are all `distance` apart, and each row's cluster index."""
    cluster_indices = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(cluster_indices), len(sizes)))
    return np.eye(len(sizes))[cluster_indices] * distance / 2**0.5 + noise, cluster_indices


def fit_scores(scores, clusters="auto", resample_count=0, weights=None, **options):
    weights = np.ones(len(scores)) if weights is None else weights
    return cluster_scores(scores, weights, clusters, resample_count, **options)


def format_case(case):
    return f"{case['components']}-components-{max(case['clusters'])}-clusters"


@pytest.mark.parametrize("case", HCPC["consolidated"], ids=format_case)
def test_partition_equals_hcpc(case):
    scores = pcaflow.fit(WINE_COLUMNS, case["components"]).transform(WINE_COLUMNS).to_numpy()
    centers = fit_scores(scores, max(case["clusters"])).centers
    assert adjusted_rand_score(case["clusters"], find_nearest_centers(scores, centers)) == 1
    assert (np.diff(centers[:, 0]) > 0).all()


@pytest.mark.parametrize("case", HCPC["weighted_ward"], ids=format_case)
def test_weighted_ward_tree_equals_hcpc(case):
    weights, cluster_count = WINE["weight"].to_numpy(), max(case["clusters"])
    scores = pcaflow.fit(WINE_COLUMNS, case["components"], weights=weights).transform(WINE_COLUMNS).to_numpy()
    assert adjusted_rand_score(case["clusters"], cut_ward_tree(scores, weights, [cluster_count])[cluster_count]) == 1


def test_descriptions_equal_hcpc():
    descriptions = pcaflow.fit(WINE_COLUMNS, 4, clusters=3)._fitted.cluster_descriptions
    by_typical_rows = {tuple(row.row_number for row in item.typical_rows): item for item in descriptions}
    for expected in HCPC["descriptions"]:
        actual = by_typical_rows[tuple(expected["typical_rows"])]
        contrasts = sorted(actual.variables, key=lambda contrast: -contrast.v_test)
        assert [contrast.column for contrast in contrasts] == expected["variables"]
        for field in ("v_test", "mean", "overall_mean"):
            np.testing.assert_allclose([getattr(item, field) for item in contrasts], expected[f"{field}s"], rtol=1e-9)
    assert sorted(contrast.level for item in descriptions for contrast in item.levels) == ["A", "B", "C"]


def test_integer_weights_equal_repeated_rows():
    rng = np.random.default_rng(0)
    scores, counts = rng.normal(size=(80, 3)), rng.integers(1, 5, 80)
    repeated = np.repeat(scores, counts, axis=0)
    weighted_cuts, scipy_cuts = (
        cut_ward_tree(*data, range(2, 12)) for data in ((scores, counts * 1.0), (repeated, np.ones(len(repeated))))
    )
    for count, cluster_indices in weighted_cuts.items():
        assert adjusted_rand_score(np.repeat(cluster_indices, counts), scipy_cuts[count]) == 1
    expected = fit_scores(repeated, 4).centers
    np.testing.assert_allclose(fit_scores(scores, 4, weights=counts * 1e-200).centers, expected, atol=1e-8)


@pytest.mark.parametrize("sizes", [(15, 15), (40, 40, 40), (300, 25), (30,) * 8, (4000, 1500, 60)], ids=str)
def test_auto_finds_planted_clusters_and_they_are_stable(sizes):
    scores, expected = make_planted_scores(sizes)
    clustering = fit_scores(scores, resample_count=10)
    assert adjusted_rand_score(expected, find_nearest_centers(scores, clustering.centers)) == 1
    assert clustering.is_separated and min(clustering.stability) > 0.95


def test_auto_finds_planted_clusters_in_the_calibration_tables():
    statistic = load_statistics()["clusters"]
    found = run_cell(statistic, statistic.quick_cells[0], 5).values["planted clusters found"]
    assert found == [1] * 5


def test_outlier_does_not_hide_clusters_or_make_any():
    scores, expected = make_planted_scores((50, 50))
    centers = fit_scores(np.vstack([scores, [300, 300]])).centers
    assert adjusted_rand_score(expected, find_nearest_centers(scores, centers)) == 1
    assert fit_scores(np.vstack([scores[:50], [300, 300]])).centers is None


CLOUDS = {
    "gaussian": lambda latent: latent,
    "lognormal": lambda latent: np.exp(1.5 * latent),
    "zero-inflated": lambda latent: np.exp(latent) * (latent > 0),
    "rounded": lambda latent: np.round(latent[:, :1]),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_auto_finds_no_clusters_in_a_long_single_cloud(name):
    rng = np.random.default_rng(0)
    latent = 0.8 * rng.normal(size=(3000, 1)) + 0.6 * rng.normal(size=(3000, 4))
    assert fit_scores(CLOUDS[name](latent)).centers is None


def test_identical_rows_are_clusters_only_of_categories():
    scores = np.repeat(np.eye(3), 30, axis=0)
    assert [fit_scores(scores, is_categorical=flag).cluster_count for flag in (False, True)] == [0, 3]


def compute_reference_stability(scores, cluster_indices, resample_count):
    """Hennig's bootstrap with SciPy's tree and scikit-learn's k-means, on rows that are repeated and not weighted."""
    rng, cluster_count, jaccard_indices = np.random.default_rng(1), cluster_indices.max() + 1, []
    for _ in range(resample_count):
        rows = scores[drawn := rng.integers(len(scores), size=len(scores))]
        centers = pd.DataFrame(rows).groupby(fcluster(linkage(rows, "ward"), cluster_count, "maxclust")).mean()
        resampled = KMeans(cluster_count, init=centers.to_numpy(), tol=0).fit_predict(rows)
        overlaps = contingency_matrix(cluster_indices[drawn], resampled)
        jaccard_indices.append((overlaps / (overlaps.sum(1, keepdims=True) + overlaps.sum(0) - overlaps)).max(axis=1))
    return np.mean(jaccard_indices, axis=0)


def test_stability_of_a_divided_cloud_equals_an_ordinary_bootstrap():
    scores = np.random.default_rng(2).normal(size=(100, 3))
    clustering = fit_scores(scores, 4, 100)
    expected = compute_reference_stability(scores, find_nearest_centers(scores, clustering.centers), 100)
    np.testing.assert_allclose(clustering.stability, expected, atol=0.08)  # three standard errors
    assert not clustering.is_separated and min(clustering.stability) < 0.75


def test_ward_receives_only_preclusters_and_threads_change_nothing(monkeypatch):
    scores, point_counts = np.random.default_rng(0).lognormal(size=(5000, 3)), []

    def record_point_count(points, *arguments):
        point_counts.append(len(points))
        return cut_ward_tree(points, *arguments)

    monkeypatch.setattr(partition, "cut_ward_tree", record_point_count)
    results = []
    for thread_count in (1, 3):
        with threadpool_limits(thread_count):
            results.append(fit_scores(scores, 4, 2, seed=2**40))
    assert max(point_counts) == partition.PRECLUSTER_COUNT
    assert np.array_equal(results[0].centers, results[1].centers) and results[0].stability == results[1].stability


@pytest.mark.parametrize(("scale", "offset"), [(1e-120, 0), (1e120, 0), (1, 1e10)])
def test_units_and_offset_do_not_change_the_clusters(scale, offset):
    scores, expected = make_planted_scores((20, 20, 20))
    scores = scores * scale + offset
    assert adjusted_rand_score(expected, find_nearest_centers(scores, fit_scores(scores).centers)) == 1


def test_few_distinct_rows():
    scores = np.array([[0.0], [0.0], [1.0], [5.0]])
    assert fit_scores(scores).centers is None
    clustering = fit_scores(scores, 3, 20)
    np.testing.assert_allclose(clustering.centers, [[0], [1], [5]], atol=1e-8)
    assert 0 < min(clustering.stability) < 1
    with pytest.raises(PcaflowError, match="clusters: expected at most 3, the number of rows with distinct"):
        fit_scores(scores, 4)
