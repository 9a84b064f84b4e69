"""The highest and lowest rows of each component, and the mean scores of groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pcaflow
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.statistics.top_rows import RowIdentity, TopRowAccumulator
from tests.support import make_example_frame, read_csv, read_json, run_rules

OUTPUTS = ("top_rows.csv", "scores.parquet")
COMPONENT_NAMES = ["PC1", "PC2", "RC1", "RC2"]


def accumulate_rows(scores, block_size):
    total = TopRowAccumulator.create_empty(np.ones(scores.shape[1]))
    for start in range(0, len(scores), block_size):
        total.add_rows(
            scores[start : start + block_size],
            lambda indices, start=start: [RowIdentity("", start + index, {}) for index in indices.tolist()],
        )
    return pd.DataFrame(total.iter_top_rows(["a", "b"], [""] * len(total.rows)))


@pytest.mark.parametrize("row_count", [3, 20, 500])
@pytest.mark.parametrize("block_size", [1, 7, 1000])
def test_ranking_is_independent_of_blocks_and_of_rounding_error_in_ties(row_count, block_size):
    rng = np.random.default_rng(0)
    exact_scores = rng.integers(-9, 9, (row_count, 2)).astype(float)
    actual = accumulate_rows(exact_scores + 1e-14 * rng.normal(size=(row_count, 2)), block_size)
    expected = [np.argsort(sign * column, kind="stable")[:20] for column in exact_scores.T for sign in (-1, 1)]
    assert actual["row"].tolist() == np.concatenate(expected).tolist()


def test_top_rows_and_group_means_cover_rotated_components_and_labels_with_many_levels(tmp_path):
    frame = make_example_frame(305)
    frame["district"] = [f"d{rank // 5:02d}" for rank in frame["depth"].argsort().argsort()]
    frame = frame.assign(people=np.arange(305) % 7 + 1, rain=frame["flow"] ** 2)
    frame.to_csv(tmp_path / "t.csv", index=False)
    settings = {"components": 2, "oblimin": True, "weights": "people", "supplementary": ["rain"]}
    results_directory = run_rules(tmp_path, *OUTPUTS, report=True, source="t.csv", shard_mb=0.008, **settings)
    assert (results_directory / "scores.parquet").is_dir()
    scores, actual = pd.read_parquet(results_directory / "scores.parquet"), read_csv(results_directory / "top_rows.csv")
    assert list(actual) == ["component", "end", "rank", "row", "name", "score"]
    assert actual["component"].unique().tolist() == COMPONENT_NAMES
    for (component, end), rows in actual.groupby(["component", "end"]):
        expected = scores.sort_values(component, ascending=end == "lowest")[:20]
        assert rows[["row", "name"]].to_numpy().tolist() == expected[["row", "site"]].to_numpy().tolist()
        assert rows["rank"].tolist() == list(range(1, 21))
        np.testing.assert_allclose(rows["score"], expected[component])
    for data in (frame, frame.set_index("site"), pl.from_pandas(frame)):
        in_memory = pcaflow.fit(data, **settings).top_rows(data)
        assert list(in_memory["name"]) == actual["name"].tolist()
        assert list(in_memory["row"] + 1) == actual["row"].tolist()  # the file has a header row

    def compute_weighted_means(rows):
        return pd.Series(np.average(rows[COMPONENT_NAMES], 0, frame["people"][rows.index]))

    groups, expected = read_csv(results_directory / "groups.csv"), scores.groupby("district")
    assert groups["variable"].tolist() == ["district"] * 61
    np.testing.assert_allclose(groups[COMPONENT_NAMES], expected.apply(compute_weighted_means), atol=1e-12)
    covariances = np.cov(scores[["rain", *COMPONENT_NAMES]].T, aweights=frame["people"])
    np.testing.assert_allclose(
        read_csv(results_directory / "supplementary.csv").loc[0, COMPONENT_NAMES].astype(float),
        (covariances[0] / np.sqrt(covariances[0, 0] * np.diag(covariances)))[1:],
    )
    between = np.cov(groups[["RC1", "RC2"]].T, aweights=frame.groupby("district")["people"].sum(), ddof=0)
    total = np.cov(scores[["RC1", "RC2"]].T, aweights=frame["people"], ddof=0)
    (effect,) = read_json(results_directory / "steps/supplement.json")["rotated_labels"]
    np.testing.assert_allclose(effect["eta_squared"], np.diag(between) / np.diag(total))


@pytest.mark.parametrize(("is_synthetic", "expected_name"), [(False, "Baldwin County, AL"), (True, "FIPS 01003")])
def test_rows_are_named_by_county_unless_synthetic(tmp_path, is_synthetic, expected_name):
    frame = make_example_frame(160).drop(columns="site").assign(FIPS=load_county_boundaries().codes[:160])
    frame.loc[1, ["depth", "ph"]] = 900, -900
    frame.to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, *OUTPUTS, report=True, source="t.csv", synthetic=is_synthetic)
    assert read_csv(results_directory / "top_rows.csv").query("row == 3")["name"].unique().tolist() == [expected_name]
    assert read_csv(results_directory / "outliers.csv")["label"][0] == expected_name
    assert read_json(results_directory / "steps/diagnosis.json")["fragile"][0]["rows"][0] == expected_name


def test_name_includes_file_if_there_are_several(tmp_path):
    for seed in (0, 1):
        make_example_frame(5, seed).drop(columns="site").to_csv(tmp_path / f"part{seed}.csv", index=False)
    top_rows = read_csv(run_rules(tmp_path, *OUTPUTS, report=True, source="part*.csv") / "top_rows.csv")
    assert set(top_rows["name"]) == {f"row {row} in part{seed}.csv" for row in range(2, 7) for seed in (0, 1)}


def test_rows_without_scores_are_not_ranked():
    values = make_example_frame(6).drop(columns="site").to_numpy(copy=True)
    pca = pcaflow.fit(values, 1)
    values[2, 0] = np.nan
    assert set(pca.top_rows(values)["name"]) == {f"row {row}" for row in (1, 2, 4, 5, 6)}
    with pytest.raises(pcaflow.PcaflowError, match="at least 1 row with scores"):
        pca.top_rows(values[2:3])
