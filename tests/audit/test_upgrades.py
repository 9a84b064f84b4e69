"""Results written by one release are audited by another."""

import re
import shutil
from argparse import Namespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcaflow as api
from pcaflow.audit import revisions
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.cli.audit import main
from tests.audit.tampering import (
    edit_json,
    find_first_invalid_artifact,
    iterate_artifacts,
    make_replacement,
    make_swap,
    perturb_number,
    simulate_other_platform,
    tamper_with_artifact,
)
from tests.support import ROOT, compute_reference_eigenvalues, make_example_frame, read_csv, run_cli, run_rules

STORED = ROOT / "tests/stored"
pytestmark = pytest.mark.usefixtures("cached_replay")


def make_json_edit(change):
    return lambda path: edit_json(path, change)


def reverse_labels(path):
    table = pq.read_table(path)
    pq.write_table(table.set_column(0, "site", pa.array(table["site"].to_pylist()[::-1])), path)


def edit_headline(path):
    path.write_text(re.sub(r"\d(?=\d\.\d% of the variance of)", "1", path.read_text()))


def edit_loading(path):
    path.write_text(re.sub(r"(>flow</t[dh]><td[^>]*>)0\.\d", r"\g<1>0.0", path.read_text()))


def set_transform(model):
    if "recipe" in model:
        model["recipe"]["steps"].insert(0, {"method": "logarithms", "learnt": {"kinds": {"load": "log"}}})
    else:
        model["cleaning"]["transform"] = {"load": "log"}


TAMPERING_CASES = [
    ("model.json", make_json_edit(lambda model: model["limits"].update(q_new=2 * model["limits"]["q_new"]))),
    ("model.json", make_json_edit(lambda model: model["limits"].update(t2=None))),
    ("model.json", make_json_edit(set_transform)),
    ("loadings.csv", make_swap("depth", "flow")),
    ("loadings.csv", make_swap("PC1", "PC2")),
    ("scores.parquet", reverse_labels),
    ("steps/interpretation.json", make_swap("depth", "flow")),
    ("steps/findings.json", edit_headline),
]


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(STORED / "format-1", tmp_path / "old") / "results/survey"


@pytest.mark.parametrize("fixture_name", ["results", "format_1"])
def test_tampered_digests_and_versions_do_not_hide_edits(fixture_name, request):
    results = request.getfixturevalue(fixture_name)
    simulate_other_platform(results, has_other_code=True)
    edit_json(results / "manifest.json", lambda manifest: manifest["versions"].update(pcaflow="0.0.1"))
    assert find_first_invalid_artifact(results) is None
    for name, edit in TAMPERING_CASES:
        for _ in iterate_artifacts(results, [name]):
            tamper_with_artifact(results, name, edit)
            assert find_first_invalid_artifact(results) == name
    for edit in (edit_headline, edit_loading):
        for name in iterate_artifacts(results, ["report.html"]):
            tamper_with_artifact(results, name, edit)
            coverage = run_audit(StoredResults(results, None))
            assert name in coverage.unconfirmed
            assert name not in coverage.identical | coverage.close | coverage.verified


def drop_first_row(path):
    pq.write_table(pq.read_table(path)[1:], path)


def make_label_of_flow(table):
    next(column for column in table["columns"] if column["name"] == "flow").update(role="label", reason="it holds text")


@pytest.mark.parametrize("directory", sorted(STORED.glob("format-[0-9]")), ids=lambda directory: directory.name)
def test_edited_reading_and_row_selection_of_older_results_fail(directory, tmp_path):
    results = shutil.copytree(directory, tmp_path / "old") / "results/survey"
    cases = [
        ("steps/read/all.parquet", perturb_number),
        ("steps/read/all.parquet", drop_first_row),
        ("steps/read/all.json", make_json_edit(lambda metadata: metadata.update(delimiter=";"))),
        ("steps/table.json", make_json_edit(lambda table: table["cleaning"].update(missing_values=["7"]))),
        ("steps/table.json", make_json_edit(make_label_of_flow)),
        ("dropped_rows.csv", make_replacement(",9,", ",10,")),
    ]
    if directory.name != "format-1":  # no step reads the scans of format 1
        names = ("steps/scan/all.json", "steps/scan/all.moments.npy", "steps/raw_moments.npy")
        cases += [(name, perturb_number) for name in names]
    for name, edit in cases:
        for _ in iterate_artifacts(results, [name]):
            tamper_with_artifact(results, name, edit)
            assert find_first_invalid_artifact(results) == name


def test_changed_code_digests_do_not_reduce_coverage(results):
    def change_code_digests(manifest):
        for job in manifest["jobs"].values():
            job["code"] = job["code"][::-1]

    edit_json(results / "manifest.json", change_code_digests)
    stored = StoredResults(results, None)
    assert run_audit(stored).identical == set(stored.manifest.artifacts)


def test_unconfirmed_artifacts_are_all_listed_and_change_summary(results, capsys):
    simulate_other_platform(results, has_other_code=True)
    figure_paths = [f"figures/{path.name}" for path in results.glob("figures/*.png")]
    for name in figure_paths:
        tamper_with_artifact(results, name)
    tamper_with_artifact(results, "report.html", make_replacement("of the variance of", "of the spread of"))
    coverage = run_audit(StoredResults(results, None))
    assert set(coverage.unconfirmed) == {*figure_paths, "report.html"}
    assert coverage.unconfirmed.keys().isdisjoint(coverage.identical | coverage.close | coverage.verified)
    assert main(Namespace(results=results, source=None, input=[], cores=1, deep=False)) == 0
    output = capsys.readouterr().out
    assert output.startswith(f"Audit found no fault, but could not confirm {len(figure_paths) + 1} of")
    assert len(figure_paths) > 8
    assert [name for name in coverage.unconfirmed if name not in output] == []


def test_rounding_differences_pass_only_on_another_platform(results):
    def add_rounding_error(path):
        frame = read_csv(path)
        frame.assign(PC1=frame["PC1"] * (1 + 1e-13)).to_csv(path, index=False)

    tamper_with_artifact(results, "cos2.csv", add_rounding_error)
    assert find_first_invalid_artifact(results) == "cos2.csv"
    simulate_other_platform(results, has_other_code=False)
    assert "cos2.csv" in run_audit(StoredResults(results, None)).close


def test_revision_exempts_only_its_fields_and_earlier_releases(results, monkeypatch):
    simulate_other_platform(results, has_other_code=True)
    tamper_with_artifact(
        results, "retention.csv", make_replacement(",1.0,", ",1.5,")
    )  # simulates a different Kaiser threshold
    assert find_first_invalid_artifact(results) == "retention.csv"
    revised = [
        revisions.Revision((3, 99), "it has been revised", ("retention.csv",), ("kaiser",)),
        revisions.Revision((3, 99), "it has been revised", ("report.html",)),
        revisions.Revision((3, 99), "it has been revised", ("results.xlsx",), ("Retention*: kaiser",)),
    ]
    monkeypatch.setattr(revisions, "REVISIONS", [*revisions.REVISIONS, *revised])
    assert run_audit(StoredResults(results, None)).unconfirmed["retention.csv"] == "it has been revised (kaiser)"
    for _ in iterate_artifacts(results, ["retention.csv"]):
        tamper_with_artifact(results, "retention.csv")
        assert find_first_invalid_artifact(results) == "retention.csv"
    edit_json(results / "manifest.json", lambda manifest: manifest["versions"].update(pcaflow="99.0"))
    assert find_first_invalid_artifact(results) == "retention.csv"


def test_older_scores_without_parquet_source_are_unconfirmed(tmp_path):
    def drop_row_numbers(path):
        table = pq.read_table(path).drop_columns("row")
        path.unlink()  # it is linked to its copy
        pq.write_table(table, path)

    make_example_frame().to_parquet(tmp_path / "t.parquet")
    results = run_rules(tmp_path, source="t.parquet", report=True, resamples=0, permutations=0)
    (tmp_path / "t.parquet").unlink()
    simulate_other_platform(results, has_other_code=True)
    for name in ("steps/scores/all.parquet", "scores.parquet"):
        tamper_with_artifact(results, name, drop_row_numbers)
    assert "only the source could supply" in run_audit(StoredResults(results, None)).unconfirmed["steps/places.json"]


@pytest.mark.parametrize("directory", sorted(STORED.glob("format-[0-9]")), ids=lambda directory: directory.name)
def test_results_of_every_stored_format_load_and_pass_audit(directory, tmp_path):
    """On any machine. If this fails after a change to what a step writes, REVISIONS lacks a line."""
    results, frame = directory / "results/survey", read_csv(directory / "survey.csv")
    stored = StoredResults(results, None)
    unconfirmed = run_audit(stored).unconfirmed
    main_results = {"model.json", "variance.csv", "eigenvectors.csv", "loadings.csv", "scores.parquet", "rows.parquet"}
    assert main_results <= stored.manifest.artifacts.keys() - unconfirmed.keys()
    assert "SVD" in run_deep_audit(stored)[0]
    np.testing.assert_allclose(
        api.load(results).eigenvalues, compute_reference_eigenvalues(frame.dropna())[:2], rtol=1e-12
    )
    run_cli(tmp_path, "apply", results, directory / "survey.csv", "-o", "scores.csv")
    np.testing.assert_allclose(
        read_csv(tmp_path / "scores.csv")["PC2"], pq.read_table(results / "scores.parquet")["PC2"], atol=1e-12
    )
    assert "→" not in run_cli(tmp_path, "diff", results, results)
