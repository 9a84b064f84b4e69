"""`clusters` through the rules, `apply`, the audit and the estimator, and with the other settings."""

import pickle
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import pcaflow
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import PcaflowError
from pcaflow.pipeline import clustering
from tests.audit.tampering import make_replacement, perturb_number, tamper_with_artifact
from tests.support import (
    make_example_frame,
    read_csv,
    read_json,
    read_page_text,
    run_cli,
    run_pcaflow,
    run_rules,
    write_config,
)

VARIABLES = ["lead", "zinc", "iron", "tin"]
SETTINGS = {"source": "t.csv", "clusters": "auto", "resamples": 20, "permutations": 20}


def make_clustered_frame(row_count=90, seed=0):
    """Return three clusters, one for each `soil`, each of which is high in one of the first three VARIABLES."""
    rng, cluster_indices = np.random.default_rng(seed), np.arange(row_count) % 3
    values = 20 + 9 * np.eye(4)[cluster_indices] + rng.normal(size=(row_count, 4))
    frame = pd.DataFrame((values * [1, 10, 100, 1]).round(3), columns=VARIABLES)
    return frame.assign(
        site=[f"site {index}" for index in range(row_count)],
        soil=np.array(["=clay", "peat", "sand"])[cluster_indices],
        shift=rng.choice(["day", "night"], row_count),
    )


def read_clusters(results):
    return pd.read_parquet(results / "scores.parquet")["cluster"].to_numpy()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clusters")
    make_clustered_frame().to_csv(directory / "t.csv", index=False)
    return run_rules(directory, report=True, display_names={"lead": "Pb <b>"}, transform="log", **SETTINGS)


def test_tables_describe_each_cluster_in_source_units(results):
    frame, summary = make_clustered_frame().assign(cluster=read_clusters(results)), read_csv(results / "clusters.csv")
    assert adjusted_rand_score(frame["soil"], frame["cluster"]) == 1
    assert summary["size"].tolist() == [30] * 3 and summary["stability"].min() > 0.95
    contrasts = read_csv(results / "cluster_variables.csv")
    for row in contrasts[contrasts["category"].isna()].itertuples():
        expected = frame.groupby("cluster")[row.variable].mean()[row.cluster], frame[row.variable].mean()
        assert (row.mean, row.overall_mean) == pytest.approx(expected, rel=1e-12)
    assert sorted(contrasts.groupby("cluster")["variable"].first()) == ["iron", "lead", "zinc"]
    assert sorted(contrasts["category"].dropna()) == ["'=clay", "peat", "sand"]  # `shift` is unrelated
    for row in summary.itertuples():
        assert frame.set_index("site")["cluster"][row.typical_rows.split("; ")].tolist() == [row.cluster] * 5


def test_report_and_workbook_show_the_clusters(results):
    text = read_page_text(results / "report.html")
    assert "The rows form 3 separate clusters (sizes 30; 30; 30)." in text
    assert "Pb &lt;b&gt;: 29" in text and "soil = peat: 100% (overall 33%)" in text
    assert "this gave 3 clusters" in (methods := (results / "methods.md").read_text()) and "Ward, J. H." in methods
    assert "Cluster" in (results / "figures/scores.svg").read_text()
    assert pd.read_excel(results / "results.xlsx", "Clusters")["size"].tolist() == [30] * 3


def test_apply_and_estimators_assign_fitted_and_new_rows(results, tmp_path):
    frame, expected = make_clustered_frame(), read_clusters(results)
    rows = pd.concat([frame, make_clustered_frame(9, seed=1)], ignore_index=True)
    rows.to_csv(tmp_path / "new.csv", index=False)
    run_cli(tmp_path, "apply", results, "new.csv", "-o", "out.csv")
    fitted = pcaflow.fit(frame, clusters="auto", transform="log")
    estimators = [fitted, pickle.loads(pickle.dumps(fitted)), pcaflow.load(results)]
    for estimator in estimators:
        columns = ["cluster", "size", "variables", "labels", "typical_rows"]
        pd.testing.assert_frame_equal(estimator.cluster_summary[columns], read_csv(results / "clusters.csv")[columns])
    saved = pcaflow.load(fitted.save(tmp_path / "model"))
    assignments = [estimator.assign_clusters(rows) for estimator in (*estimators, saved)]
    for actual in (read_csv(tmp_path / "out.csv")["cluster"], *assignments):
        assert actual.tolist() == [*expected, *expected[:9]]
    assert not any("site 1" in path.read_text() for path in (tmp_path / "model").rglob("*.json"))
    assert fitted.assign_clusters(rows[:2].assign(lead=[np.nan, 20])).tolist() == [0, expected[1]]


def test_audit_passes(results):
    assert "each centre is the mean of its rows" in run_cli(results, "audit", results, "--deep", "--cores", 1)


def swap_cluster_numbers(path):
    table = pq.read_table(path)
    numbers = table["cluster"].to_numpy()[[1, 0, *range(2, len(table))]]
    pq.write_table(table.set_column(table.num_columns - 1, table.field("cluster"), pa.array(numbers)), path)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("scores.parquet", swap_cluster_numbers),
        ("cluster_variables.csv", perturb_number),
        ("steps/clustering.json", perturb_number),
    ],
)
def test_deep_audit_detects_altered_clusters(results, tmp_path, name, edit):
    copy = shutil.copytree(results.parents[1], tmp_path / "copy") / "results/t"
    tamper_with_artifact(copy, name, edit)
    with pytest.raises(BadArtifactError, match="cluster"):
        run_deep_audit(StoredResults(copy, None))


def test_audit_detects_altered_size(results, tmp_path):
    copy = shutil.copytree(results.parents[1], tmp_path / "copy") / "results/t"
    tamper_with_artifact(copy, "clusters.csv", make_replacement("1,30,", "1,31,"))
    assert "clusters.csv" in run_cli(copy, "audit", copy, "--cores", 1, expect_success=False)


def test_single_cloud_has_no_cluster_column(tmp_path):
    frame = make_example_frame(80)
    frame.to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, report=True, **SETTINGS)
    assert "cluster" not in pd.read_parquet(results / "scores.parquet") and read_csv(results / "clusters.csv").empty
    assert "The rows form no separate clusters." in read_page_text(results / "report.html")
    for estimator in (pcaflow.load(results), pcaflow.fit(frame, clusters="auto")):
        assert estimator.n_clusters_ == 0 and estimator.cluster_summary.empty
        with pytest.raises(PcaflowError, match="found none"):
            estimator.assign_clusters(frame)


def test_only_relevant_settings_rerun_the_clustering(tmp_path):
    make_clustered_frame().to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, **SETTINGS)

    def list_rewritten_files(**settings):
        paths = [results / name for name in ("steps/axes.npy", "steps/clustering.json", "model.json")]
        mtimes = [path.stat().st_mtime_ns for path in paths]
        run_rules(tmp_path, **SETTINGS | settings)
        return [path.name for path, mtime in zip(paths, mtimes, strict=True) if path.stat().st_mtime_ns != mtime]

    assert list_rewritten_files(alpha=0.05, varimax=True) == ["model.json"]
    assert list_rewritten_files(clusters=2) == ["clustering.json", "model.json"]
    assert set(read_clusters(results)) == {1, 2}
    run_rules(tmp_path, **SETTINGS | {"clusters": None})
    assert "cluster" not in pd.read_parquet(results / "scores.parquet") and not list(results.rglob("*cluster*.csv"))


def add_outliers(frame):
    return frame.assign(tin=np.where(frame.index < 4, 500.5 + frame.index, frame["tin"]))


def add_missing_values(frame):
    return frame.assign(tin=frame["tin"].mask(frame.index % 9 == 0), cluster=frame["shift"])


def add_wide_columns(frame):
    noise = np.random.default_rng(1).normal(size=(len(frame), 120))
    return frame.join(pd.DataFrame(noise + np.tile(frame[VARIABLES] / [3, 30, 300, 3], 30)).add_prefix("v"))


COMBINATIONS = {
    "weights": (lambda frame: frame.assign(mass=1.5 + frame.index % 7), {"weights": "mass", "supplementary": ["tin"]}),
    "robust": (add_outliers, {"robust": True, "gap_codes": "keep"}),
    "categories": (lambda frame: frame, {"categories": ["soil"], "oblimin": True}),
    "missing": (add_missing_values, {"missing": "mean", "components": "parallel"}),
    "wide": (add_wide_columns, {"top": 100}),
}


@pytest.mark.parametrize("name", COMBINATIONS)
def test_workflow_and_estimator_agree_with_other_settings(tmp_path, name):
    change_frame, settings = COMBINATIONS[name]
    frame = change_frame(make_clustered_frame())
    frame.to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, **SETTINGS, **settings)
    assert adjusted_rand_score(frame["soil"][4:], read_clusters(results)[4:]) == 1
    assert any("each centre is the mean" in line for line in run_deep_audit(StoredResults(results, None)))
    estimator = pcaflow.fit(frame, clusters="auto", permutations=20, **settings)
    assert np.array_equal(estimator.assign_clusters(frame), read_clusters(results))
    pd.testing.assert_frame_equal(estimator.cluster_variables, pcaflow.load(results).cluster_variables)
    assert estimator.cluster_summary["size"].sum() == len(frame)


def test_shards_do_not_change_a_sampled_and_preclustered_result(tmp_path, monkeypatch):
    monkeypatch.setattr(clustering, "MAX_SAMPLE_ROWS", 1500)
    frame = make_example_frame(2400)
    frame.to_parquet(tmp_path / "t.parquet")
    for index in range(3):
        frame[800 * index : 800 * (index + 1)].to_parquet(tmp_path / f"part{index}.parquet")
    whole, parts = (
        run_rules(tmp_path, name=name, source=source, clusters=5, resamples=20)
        for name, source in (("whole", "t.parquet"), ("parts", "part*.parquet"))
    )
    assert read_json(whole / "steps/clustering.json")["row_count"] == 1500
    assert np.array_equal(read_clusters(whole), read_clusters(parts))
    expected, actual = (read_csv(results / "clusters.csv") for results in (whole, parts))
    actual["typical_rows"] = actual["typical_rows"].str.replace(r" in part\d\.parquet", "", regex=True)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9)


def test_estimator_names_rows_by_index_and_accepts_arrays_and_polars():
    frame = make_clustered_frame()
    expected = pcaflow.fit(frame, clusters=3)
    indexed = pcaflow.fit(frame.set_index("site"), clusters=3)
    assert indexed.cluster_summary["typical_rows"].equals(expected.cluster_summary["typical_rows"])
    for data in (frame[VARIABLES].to_numpy(), pl.from_pandas(frame)):
        estimator = pcaflow.PCA(clusters=3).fit(data)
        assert np.array_equal(estimator.assign_clusters(data), expected.assign_clusters(frame))
        assert list(estimator.cluster_summary["size"]) == [30] * 3


@pytest.mark.parametrize("clusters", [0, 1, 2.5, 51, True, "many"])
def test_invalid_setting_is_an_error(clusters):
    with pytest.raises(PcaflowError, match=r"clusters.*auto, or a count from 2 to 50"):
        pcaflow.fit(make_example_frame(), clusters=clusters)


def test_snakemake_schedules_the_rules_with_job_groups(results, tmp_path):
    shutil.copy(results.parents[1] / "t.csv", tmp_path)
    write_config(tmp_path, t=SETTINGS | {"transform": "log"})
    assert "fit_clusters" in run_pcaflow(tmp_path, "run", "config.yaml", "--", "-n", "--executor", "slurm", "--jobs", 2)
    assert "3 (sizes 30; 30; 30;" in run_pcaflow(tmp_path, "run", "config.yaml", "--no-report", "--cores", 2)
    assert (tmp_path / "results/t/clusters.csv").read_bytes() == (results / "clusters.csv").read_bytes()
