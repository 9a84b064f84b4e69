"""The sensitivity analysis, from its setting to the report and the audit."""

import html
import pickle

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import spearmanr

import pcaflow
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.cli.sensitivity_summary import describe_sensitivity
from pcaflow.errors import PcaflowError
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.variants import list_variants
from pcaflow.storage.artifact_catalog import UNCATALOGED_ENTRY, describe_artifacts
from pcaflow.storage.manifest import load_manifest
from tests.support import (
    ROOT,
    JobTracker,
    hash_result_files,
    read_csv,
    read_json,
    read_page_text,
    run_cli,
    run_pcaflow,
    run_rules,
    write_config,
)
from tests.test_docs import extract_code_blocks

VARIABLES = ["benzene", "toluene", "xylene", "lead", "zinc", "nickel"]


def make_releases(row_count=200, skew=1.5):
    """Return lognormal values of two factors, with the label `county`."""
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(row_count, 2)) @ [[1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]]
    frame = pd.DataFrame(np.exp(4 + skew * (factors + rng.normal(size=(row_count, 6)) / 2)).round(3), columns=VARIABLES)
    frame.insert(0, "county", [f"county {index}" for index in range(row_count)])
    return frame


def read_failures(directory):
    return {item["label"]: item["failure"] for item in read_json(directory / "steps/sensitivity.json")["variants"]}


def read_report_text(directory):
    return " ".join(html.unescape(read_page_text(directory / "report.html")).split())


def audit_deeply(directory):
    return run_deep_audit(StoredResults(directory, None))


def test_documented_example_runs_under_snakemake_and_matches_numpy(tmp_path, monkeypatch):
    page, frame = ROOT / "docs/sensitivity.md", make_releases()
    frame.to_csv(tmp_path / "releases.csv", index=False)
    (tmp_path / "config.yaml").write_text(extract_code_blocks(page, "yaml")[0])
    (cache_directory := tmp_path / "cache").mkdir()
    environment = {"SNAKEMAKE_OUTPUT_CACHE": str(cache_directory)}
    assert "3 variants compared" in run_pcaflow(tmp_path, "run", "config.yaml", "--", "--cache", env=environment)
    directory, values = tmp_path / "results/releases", frame[VARIABLES]
    actual = read_csv(directory / "sensitivity.csv").query("component == 'PC1'").set_index("variant")

    def fit_first_component(data):
        vector = np.linalg.eigh(data.corr())[1][:, -1]
        vector *= np.sign(vector.sum())
        return vector, (data - data.mean()) / data.std() @ vector

    vector, scores = fit_first_component(values)
    for label, data in zip(
        actual.index, [np.log1p(values), values.rank(), values.query("benzene < 1000")], strict=True
    ):
        variant_vector, variant_scores = fit_first_component(data)
        shared, top_count = scores[data.index], len(data) // 10
        overlap = len(shared.nlargest(top_count).index.intersection(variant_scores.nlargest(top_count).index))
        expected = [vector @ variant_vector, spearmanr(shared, variant_scores).statistic, overlap / top_count]
        assert actual.loc[label].tolist() == pytest.approx(["PC1", "PC1", *expected])
    ranks = pd.read_parquet(directory / "rank_ranges.parquet")
    assert ranks["county"].tolist() == frame["county"].tolist()
    assert ranks["PC1_rank"].tolist() == scores.rank(ascending=False).tolist()
    top_row, text = ranks.set_index("PC1_rank").loc[1], read_report_text(directory)
    assert f"{top_row['county']} 1 1 {top_row['PC1_rank_max']}" in text
    assert "The analysis was compared with 3 variants" in text
    assert [path.name for path in directory.glob("logs/read*")] == ["read.all.log"]
    assert "Nothing to be done" in run_cli(tmp_path, "run", "config.yaml")
    assert "3 variants recomputed" in run_cli(tmp_path, "audit", directory, "--deep", "--cores", 1)

    monkeypatch.chdir(tmp_path)
    exec(extract_code_blocks(page, "python")[0], namespace := {})
    assert namespace["agreement"].iloc[0, 3:].tolist() == pytest.approx(actual.loc["transform: rank"][2:].tolist())
    is_always_top = (scores.rank(ascending=False) <= 10) & (fit_first_component(values.rank())[1].rank() > 190)
    assert namespace["always_in_top_10"]["county"].tolist() == frame["county"][is_always_top].tolist()


def test_automatic_variants_equal_ordinary_fits_across_files(tmp_path):
    frame = make_releases(skew=0.3).assign(area=np.random.default_rng(0).uniform(1, 2, 200))
    frame.loc[[3, 150], "lead"], frame.loc[120, VARIABLES[:4]] = None, 300
    frame["zinc"] = frame["zinc"].astype(object).mask(frame["zinc"] < 35, "<35")
    frame[:100].to_csv(tmp_path / "part1.csv", index=False)
    frame[100:].to_csv(tmp_path / "part2.csv", index=False)
    settings = {"nondetects": "half", "weights": "area", "components": 2}
    directory = run_rules(tmp_path, source="part*.csv", shard_mb=0.01, sensitivity="auto", **settings)
    assert (directory / "scores.parquet").is_dir()
    assert {label: failure for label, failure in read_failures(directory).items() if failure} == {
        "robust: true": "robust: cannot be combined with `weights`, as it counts each row once."
    }
    agreement = read_csv(directory / "sensitivity.csv", index_col=["variant", "component"])
    scores = pd.read_parquet(directory / "scores.parquet").set_index("county")["PC1"]
    variants = [
        item for item in list_variants(validate_settings(sensitivity="auto", **settings)) if not item.status.failure
    ]
    assert len(variants) == 10
    for variant in variants:
        variant_directory = directory / "steps/variants" / variant.name
        variant_scores = pd.read_parquet(variant_directory / "scores.parquet").set_index("county")
        rows = frame[frame["county"].isin(variant_scores.index)] if variant.drops_influential_rows else frame
        expected = pcaflow.fit(rows, **settings | variant.overrides).eigenvalues
        np.testing.assert_allclose(np.load(variant_directory / "eigenvalues.npy")[:2], expected, rtol=1e-7)
        match, spearman = agreement.loc[variant.status.label, "PC1"][["matched_component", "score_spearman"]]
        assert abs(spearman) == pytest.approx(abs(scores.corr(variant_scores[match], "spearman")))
    dropped = read_csv(directory / "steps/variants/without-influential-rows/dropped_rows.csv")
    influential = dropped[dropped["reason"].str.contains("influential")]
    assert ["part2.csv", 22, "county 120"] in influential[["file", "row", "label"]].to_numpy().tolist()
    contributions = pd.read_parquet(directory / "scores.parquet").set_index("county")[["PC1", "PC2"]] ** 2
    contributions = contributions.mul(frame.set_index("county")["area"], axis=0)
    assert set(influential["label"]) == {row for name in contributions for row in contributions[name].nlargest(5).index}
    assert "10 variants recomputed" in "".join(audit_deeply(directory))
    pca = pcaflow.fit(frame.set_index("county"), sensitivity="auto", **settings)
    pd.testing.assert_frame_equal(pca.sensitivity_summary, read_csv(directory / "sensitivity.csv"), check_dtype=False)
    expected_ranges = pd.read_parquet(directory / "rank_ranges.parquet").drop(columns="row")
    pd.testing.assert_frame_equal(pca.rank_ranges.drop(columns="row"), expected_ranges, check_dtype=False)
    assert "`robust: true` did not run: robust: cannot be combined" in pca.notes[-1]


def test_report_names_the_choice_and_lists_variants_that_cannot_run(tmp_path):
    frame = make_releases(skew=0.2)
    frame.loc[7, ["benzene", "zinc"]], frame.loc[9, "lead"] = [900, 5], 0
    frame.to_csv(tmp_path / "t.csv", index=False)
    directory = run_rules(tmp_path, source="t.csv", sensitivity="auto", report=True, resamples=0, permutations=20)
    text = read_report_text(directory)
    assert "transform: log t.csv, row 11, column 'lead': log requires values > 0" in text
    assert "missing: model No value is missing." in text
    congruences = read_csv(directory / "sensitivity.csv").groupby("component")["congruence"]
    assert congruences.count()["PC1"] == 5
    assert congruences.min()["PC1"] < 0.95
    sentence = text[text.index("PC1 depends on the choice") : text.index("PC2 depends")]
    assert "it differs without influential rows (congruence 0.94), under robust: true" in sentence
    assert "is the same under 2 other variants. It appears as PC2 under scaling: center" in sentence
    assert "repeated in 5 variants (transform: log1p; " in text
    assert "doi:10.1027/1614-2241.2.2.57" in (directory / "methods.md").read_text()
    assert UNCATALOGED_ENTRY not in describe_artifacts(load_manifest(directory)).values()
    top_rows = read_csv(directory / "top_rows.csv").query("component == 'PC1'")
    ranked_rows = read_json(directory / "steps/sensitivity.json")["top_rows"][0]
    assert {row["row_number"] for row in ranked_rows} == set(top_rows["row"])
    assert not (directory / "steps/variants/transform-log/scores.parquet").exists()
    assert describe_sensitivity(read_json(directory / "steps/sensitivity.json"))[::2] == [
        ("sensitivity", "5 variants compared (see sensitivity.csv)"),
        ("not run", "`missing: mean`, `missing: model`: No value is missing."),
    ]
    assert "Audit passed" in run_cli(tmp_path, "audit", directory, "--cores", 1)


def test_variants_are_cached_separately_and_deleted_with_their_setting(tmp_path):
    make_releases().to_csv(tmp_path / "t.csv", index=False)
    tracker, first, second = JobTracker(directory := tmp_path / "results/t"), {"transform": "log"}, {"top": 4}

    def run_and_list_jobs(**settings):
        """Return the variants whose jobs ran, and the other rules that ran."""
        write_config(tmp_path, t={"source": "t.csv"} | settings)
        run_cli(tmp_path, "run", "config.yaml", "--no-report")
        return {job.partition("_variant.")[2] or job.partition(".")[0] for job in tracker.poll_jobs()}

    run_and_list_jobs()
    original_hashes, final_rules = hash_result_files(directory), {"compare_variants", "manifest"}
    assert run_and_list_jobs(sensitivity=[first]) == {"transform-log", *final_rules}
    assert run_and_list_jobs(sensitivity=[second, first]) == {"top-4", *final_rules}
    (directory / "steps/variants/transform-log/gram.npy").write_bytes(b"damaged")
    assert run_and_list_jobs(sensitivity=[second, first]) == {"transform-log", *final_rules}
    assert run_and_list_jobs(sensitivity=[second, first], components=2).isdisjoint({"transform-log", "top-4"})
    run_and_list_jobs()
    assert hash_result_files(directory) == original_hashes


def test_deep_audit_rejects_altered_variant_and_altered_correlation(tmp_path):
    make_releases().to_csv(tmp_path / "t.csv", index=False)
    directory = run_rules(tmp_path, source="t.csv", sensitivity=[{"transform": "log"}])
    read_csv(directory / "sensitivity.csv").assign(score_spearman=0.5).to_csv(
        directory / "sensitivity.csv", index=False
    )
    with pytest.raises(BadArtifactError, match=r"sensitivity\.csv: the scores of PC1"):
        audit_deeply(directory)
    np.save(path := directory / "steps/variants/transform-log/eigenvalues.npy", np.load(path) * 1.01)
    with pytest.raises(BadArtifactError, match=r"steps/variants/transform-log .* eigenvalues"):
        audit_deeply(directory)


def test_variants_of_wide_table_with_categories_and_other_columns(tmp_path):
    rng = np.random.default_rng(0)
    values = np.exp((rng.normal(size=(24, 1)) * rng.normal(size=60) + rng.normal(size=(24, 60)) / 2) / 4)
    frame = pd.DataFrame(values).add_prefix("v").assign(soil=["clay", "sand", "loam"] * 8, mass=rng.uniform(1, 2, 24))
    frame.to_parquet(tmp_path / "t.parquet")
    overrides = [{"weights": None}, {"categories": []}, {"exclude": ["v0"]}, {"top": 20}, {"transform": {"v1": "log"}}]
    settings = {"categories": ["soil"], "weights": "mass", "varimax": True, "components": 2}
    directory = run_rules(tmp_path, source="t.parquet", sensitivity=overrides, **settings)
    assert read_csv(directory / "sensitivity.csv").query("component == 'PC1'")["congruence"].min() > 0.99
    variable_counts = sorted(len(read_csv(path)) for path in directory.glob("steps/variants/*/loadings.csv"))
    assert variable_counts == [23, 60, 62, 63, 63]
    assert "5 variants recomputed" in "".join(audit_deeply(directory))


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"sensitivity": [{"transform": "log"}]}, "`transform: log` cannot run. t.csv, row 2, column 'lead'"),
        ({"sensitivity": [{"robust": True}], "weights": "zinc"}, "`robust: true` cannot run. robust: cannot be"),
        ({"sensitivity": [{"sheet": 2}]}, "there is no setting 'sheet'"),
        ({"sensitivity": [{"transform": "ranks"}]}, "Did you mean 'rank'?"),
        ({"sensitivity": True}, "it must be auto, or a list of overrides"),
        ({"sensitivity": [{}]}, "expected at least one setting"),
        ({"sensitivity": [{"top": 3}, {"top": 3}]}, "`top: 3` is listed twice"),
        ({"sensitivity": [{"exclude": []}], "exclude": ["zinc"]}, "The analysis excludes 'zinc'"),
        ({"sensitivity": [{"drop_rows": [{"column": "zinc", "min": 9}]}], "exclude": ["zinc"]}, "excludes 'zinc'"),
        ({"sensitivity": [{"drop_rows": [{"column": "zinc", "matches": "0$"}]}]}, "needs the text of 'zinc'"),
        ({"sensitivity": [{"variables": ["a"]}], "samples": "columns"}, "selected while the source is read"),
    ],
)
def test_invalid_variant_is_an_error(tmp_path, settings, expected_message):
    frame = make_releases(40)
    frame.loc[0, "lead"] = 0
    frame.to_csv(tmp_path / "t.csv", index=False)
    write_config(tmp_path, t={"source": "t.csv"} | settings)
    assert expected_message in run_cli(tmp_path, "run", "config.yaml", "--no-report", expect_success=False)
    assert not (tmp_path / "results/t/manifest.json").exists()


def test_variant_with_other_rows_only_is_an_error(tmp_path):
    make_releases().to_csv(tmp_path / "t.csv", index=False)
    rules = [{"column": "county", "matches": "[0-4]$"}]
    with pytest.raises(PcaflowError, match="3 rows in common with the analysis, got 0"):
        run_rules(tmp_path, source="t.csv", drop_rows=rules, sensitivity=[{"drop_rows": [], "keep_rows": rules}])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"transform": "log2"}, [None, "log1p", "rank"]),
        ({"transform": "clr"}, ["log"]),
        ({"savgol": {"window": 5}}, ["snv"]),
    ],
)
def test_automatic_transforms_suit_the_analysis(settings, expected):
    variants = list_variants(validate_settings(sensitivity="auto", **settings))
    assert [variant.overrides["transform"] for variant in variants if "transform" in variant.overrides] == expected


@pytest.mark.parametrize("options", [{}, {"y": np.arange(200)}, {"sample_weight": np.arange(200) % 3 + 1}])
def test_estimator_compares_variants_of_an_array(options):
    values, variants = make_releases(skew=0.3)[VARIABLES].to_numpy(), [{"transform": "log"}, {"missing": "mean"}]
    pca = pcaflow.PCA(2, sensitivity=variants).fit(values, **options)
    logarithmic, original = (pcaflow.PCA(2, transform=name).fit(values, **options) for name in ("log", None))
    expected = abs(logarithmic.components_[0] @ original.components_[0])
    assert pca.sensitivity_summary["congruence"][[0, 2, 3]].tolist() == pytest.approx([expected, 1, 1])
    assert pca.rank_ranges["row"].tolist() == list(range(1, 201))
    for unavailable in (original, pickle.loads(pickle.dumps(pca))):
        with pytest.raises(PcaflowError, match="has no sensitivity analysis"):
            _ = unavailable.rank_ranges


def test_bundled_nata_analyses_request_variants():
    analyses = yaml.safe_load((ROOT / "config.yaml").read_text())["analyses"]
    assert [name for name in analyses if analyses[name].get("sensitivity")] == ["nata2014", "nata_synthetic"]
