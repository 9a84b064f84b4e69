"""`pcaflow inspect`: the list of artifacts, and their labels."""

import re

import numpy as np
import pandas as pd
import pytest

from pcaflow.audit.inspection import Inspector
from pcaflow.execution.rule_functions import load_rule_declarations
from pcaflow.storage.artifact_catalog import CATALOG, UNCATALOGED_ENTRY, describe_artifacts, find_catalog_index
from pcaflow.storage.manifest import load_manifest
from tests.support import ROOT, make_example_frame, read_json, run_cli, run_rules

VARIABLES = ["depth", "flow", "load", "ph"]
STORED_DIRECTORIES = [ROOT / f"tests/stored/format-{version}/results/survey" for version in (1, 2)]


def export_table(directory, results_directory, name):
    run_cli(directory, "inspect", results_directory, name, "-o", "export.csv", "--force")
    return pd.read_csv(directory / "export.csv", index_col=0)


def check_every_artifact(results_directory):
    """Assert that each artifact has a meaning, and that each table has its stated shape and no positional labels."""
    manifest = load_manifest(results_directory)
    inspector = Inspector(results_directory, manifest)
    for path, entry in describe_artifacts(manifest).items():
        assert entry is not UNCATALOGED_ENTRY, path
        if table := inspector.load_table(path):
            assert [len(row) for row in table.rows] == [len(table.header)] * table.row_count, path
            assert table.header[0] != "index" or not table.row_count or path.endswith(".sums.npy"), path


def test_every_declared_output_has_a_meaning():
    rules = [rule for rule in load_rule_declarations() if rule.scope == "analysis"]
    patterns = {pattern for rule in rules for pattern in (*rule.outputs.values(), *rule.optional_outputs.values())}
    paths = {re.sub(r"\{\w+\}", "all", pattern.replace("{rotation}", "varimax")) for pattern in patterns}
    assert {path for path in paths if find_catalog_index(path) == len(CATALOG)} == {"manifest.json", "ro-crate.zip"}


def test_every_artifact_of_a_run_is_labeled(completed_project):
    check_every_artifact(completed_project / "results/survey")


@pytest.mark.parametrize("results_directory", STORED_DIRECTORIES, ids=["format-1", "format-2"])
def test_released_formats_are_listed_and_labeled(tmp_path, results_directory):
    check_every_artifact(results_directory)
    rows = [re.split(r"  +", line) for line in run_cli(tmp_path, "inspect", results_directory).splitlines()[1:]]
    names = [row[0] for row in rows]
    assert set(names) == {*read_json(results_directory / "manifest.json")["artifacts"], "orthogonality"}
    stages = ["steps/read/all.parquet", "steps/moments.npy", "steps/gram.npy", "model.json", "scores.parquet"]
    assert [name for name in names if name in stages] == stages
    assert rows[names.index("steps/gram.npy")][1:3] == ["gram", "4 × 4"]

    frame = pd.read_csv(results_directory.parents[1] / "survey.csv")[VARIABLES].dropna()
    pd.testing.assert_frame_equal(
        export_table(tmp_path, results_directory, "gram.npy"), frame.corr(), check_names=False
    )
    moments = export_table(tmp_path, results_directory, "steps/moments.npy")
    assert moments.loc["maximum", "load"] == frame["load"].max()
    assert moments.loc["XᵀX: depth", "ph"] == pytest.approx(frame.cov().loc["depth", "ph"] * (len(frame) - 1))
    eigenvectors = export_table(tmp_path, results_directory, "steps/eigenvectors.npy")
    assert (list(eigenvectors.index), list(eigenvectors)) == (VARIABLES, ["PC1", "PC2", "PC3", "PC4"])
    errors = export_table(tmp_path, results_directory, "orthogonality")
    np.testing.assert_allclose(errors, eigenvectors.T @ eigenvectors - np.eye(4), atol=3e-16)
    history = export_table(tmp_path, results_directory, "steps/convergence.json")
    expected = read_json(results_directory / "steps/convergence.json")["residuals"][0]
    assert list(history.loc[["PC1"], "residual"]) == expected


def test_wide_table_is_labeled_by_its_rows_and_selected_columns(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 600)).round(3)).add_prefix("gene")
    frame.insert(0, "sample", [f"={letter}" for letter in "abcdefgh"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, source="t.csv", top=300, scaling="center")
    check_every_artifact(results_directory)
    gram = export_table(tmp_path, results_directory, "steps/gram.npy")
    assert list(gram.index) == list(gram) == [f"'{name}" for name in frame["sample"]]
    axes = export_table(tmp_path, results_directory, "steps/axes.npy")
    assert set(axes.index) == set(frame.var(numeric_only=True).nlargest(300).index)
    source = export_table(tmp_path, results_directory, "steps/read/all.parquet")
    np.testing.assert_array_equal(source[frame.columns[1:]], frame.iloc[:, 1:])
    assert "300 rows" in run_cli(tmp_path, "inspect", results_directory, "steps/axes.npy")


def test_moments_name_constant_and_indicator_columns(tmp_path):
    make_example_frame().assign(flow=2.5, soil=["clay", "sand"] * 20).to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, source="t.csv", categories=["soil"])
    check_every_artifact(results_directory)
    assert export_table(tmp_path, results_directory, "moments.npy").loc["mean (leading term)", "soil=clay"] == 0.5
    assert "flow" not in export_table(tmp_path, results_directory, "gram.npy")


def test_variant_is_labeled_by_its_own_variables(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    variants = [{"exclude": ["flow"], "transform": "rank"}, {"top": 2, "scaling": "center"}]
    results_directory = run_rules(tmp_path, source="t.csv", sensitivity=variants, clusters=2, resamples=0)
    check_every_artifact(results_directory)
    names = [
        path.relative_to(results_directory) for path in sorted(results_directory.glob("steps/variants/*/gram.npy"))
    ]
    ranked, selected = (export_table(tmp_path, results_directory, name) for name in names)
    expected = make_example_frame()[["depth", "load", "ph"]].corr("spearman")
    pd.testing.assert_frame_equal(ranked, expected, check_names=False)
    assert list(selected) == ["flow", "load"]


def test_invalid_requests_are_rejected(results, tmp_path):
    def get_error(*arguments):
        return run_cli(tmp_path, "inspect", results, *arguments, expect_success=False)

    assert "Did you mean 'steps/gram.npy'?" in get_error("steps/grm.npy")
    assert "There is no artifact" in get_error("../../survey.csv")
    assert "ends in .csv" in get_error("steps/gram.npy", "-o", "gram.xlsx")
    (tmp_path / "gram.csv").write_text("mine")
    assert "--force" in get_error("steps/gram.npy", "-o", "gram.csv")
    assert (tmp_path / "gram.csv").read_text() == "mine"
    np.save(results / "steps/gram.npy", np.eye(4))
    assert "not the file that the manifest records" in get_error("steps/gram.npy")
