"""The audit reports any edited artifact, even if the manifest was updated to match."""

import tempfile
import zipfile

import numpy as np
import pandas as pd
import pytest
from rocrate.rocrate import ROCrate

from pcaflow.audit.invariants import StagedFiles, verify_row_counts
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.replay import AuditResult, StagingArea
from pcaflow.audit.runner import run_audit, stage_results
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import PcaflowError
from tests.audit.tampering import (
    edit_json,
    find_first_invalid_artifact,
    iterate_artifacts,
    make_replacement,
    perturb_number,
    simulate_other_platform,
    tamper_with_artifact,
)
from tests.support import make_example_frame, run_cli, run_rules

pytestmark = pytest.mark.usefixtures("cached_replay")


def test_audit_reproduces_every_artifact_of_moved_directory(results):
    stored = StoredResults(results, None)
    assert run_audit(stored).identical == set(stored.manifest.artifacts)
    on_disk = {str(path.relative_to(results)) for path in results.rglob("*.*") if path.suffix != ".log"}
    assert on_disk - {"manifest.json"} == set(stored.manifest.artifacts)
    assert "SVD" in run_deep_audit(stored)[0]


@pytest.mark.parametrize("corrupt", [perturb_number, lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_audit_reports_each_corrupted_artifact(results, corrupt):
    for name in iterate_artifacts(results):
        corrupt(results / name)
        assert find_first_invalid_artifact(results) == name


def test_audit_reports_each_edited_artifact_despite_updated_hash(results):
    for name in iterate_artifacts(results):
        tamper_with_artifact(results, name)
        assert find_first_invalid_artifact(results) == name


def test_audit_checks_every_table_on_another_platform(results):
    simulate_other_platform(results, has_other_code=False)
    coverage = run_audit(StoredResults(results, None))
    assert not coverage.unconfirmed
    tables = sorted(name for name in coverage.identical if "/" not in name and name.endswith((".csv", ".parquet")))
    assert len(tables) >= 12
    for name in iterate_artifacts(
        results, [*tables, "model.json", "steps/diagnosis.json", "steps/interpretation.json"]
    ):
        tamper_with_artifact(results, name)
        assert find_first_invalid_artifact(results) == name


def test_invariants_detect_edits_without_replay(results, monkeypatch):
    monkeypatch.setattr(StagingArea, "replay_job", lambda *_: AuditResult())
    coverage = run_audit(StoredResults(results, None))
    assert not coverage.identical
    assert "model.json" in coverage.unconfirmed  # no invariant covers its control limits
    exact = ["steps/moments.npy", "steps/scaling.json", "steps/gram.npy", "steps/gram.json", "steps/eigenvalues.npy"]
    exact += ["steps/eigenvectors.npy", "steps/axes.npy", "model.json", "variance.csv", "eigenvectors.csv"]
    for name in iterate_artifacts(results, {*exact, *coverage.verified, "scores.parquet", "loadings.csv", "cos2.csv"}):
        tamper_with_artifact(results, name)
        assert find_first_invalid_artifact(results) == name
    for edit in (make_replacement(",9,", ",10,"), lambda path: path.write_text("file,row,reason\n")):
        tamper_with_artifact(results, "dropped_rows.csv", edit)
        with (
            stage_results(StoredResults(results, None)) as stage,
            pytest.raises(BadArtifactError, match="not those that were"),
        ):
            verify_row_counts(StagedFiles(stage))


def test_command_fails_and_reports_first_invalid_artifact(project):
    for name in ("variance.csv", "steps/parallel.json"):
        tamper_with_artifact(project / "results/survey", name)
    assert "Audit failed at variance.csv" in run_cli(
        project, "audit", "results/survey", "--cores", 3, expect_success=False
    )
    (project / "results/survey/manifest.json").write_text('{"format_version": 99}')
    assert "needs a newer pcaflow" in run_cli(project, "audit", "results/survey", expect_success=False)


def test_audit_rejects_path_traversal_in_shard_name(results, tmp_path, monkeypatch):
    """A shard's name is part of the paths that its jobs write."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    injected_path = "../../../../injected"

    def add_shard(manifest):
        manifest["shards"] = {injected_path: manifest["shards"]["all"]} | manifest["shards"]
        for job in manifest["jobs"].values():
            job["settings"] = {}  # otherwise the settings check fails first

    edit_json(results / "manifest.json", add_shard)
    with pytest.raises(PcaflowError) as error_info:
        run_audit(StoredResults(results, None))
    assert not list(tmp_path.glob("injected*"))
    assert "outside its directory" in str(error_info.value)


def test_audit_ignores_job_declared_only_in_manifest(results, project):
    injected_path = project / "injected.csv"

    def add_job(manifest):
        job_record = manifest["jobs"]["scale"] | {"rule": "generate", "settings": {}, "outputs": [str(injected_path)]}
        manifest["jobs"] = {"generate": job_record} | manifest["jobs"]

    edit_json(results / "manifest.json", add_job)
    assert "generate" not in (stored := StoredResults(results, None)).graph.jobs
    assert not run_audit(stored).unconfirmed
    assert not injected_path.exists()


def _unlist_report(manifest):
    del manifest["artifacts"]["report.html"]


def _list_report_as_source(manifest):
    manifest["source"]["companions"]["report.html"] = manifest["source"]["files"]["source"]


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (lambda m: m["settings"].update(alpha=0.05), "not those that model ran with"),
        (lambda m: m["settings"].update(exclude=["rain"]), "not those that read.all ran with"),
        (lambda m: m["artifacts"]["cos2.csv"].update(sha256="0"), "cos2.csv: its SHA-256 is not"),
        (lambda m: m["artifacts"]["cos2.csv"].update(shape=[1, 1]), "cos2.csv: its shape is"),
        (lambda m: m["jobs"]["eigen"]["inputs"].update({"steps/gram.npy": "0"}), "eigen read another version"),
        (lambda m: m["artifacts"].update({"../../survey.csv": m["artifacts"]["cos2.csv"]}), "outside its directory"),
        (_unlist_report, "report.html: the manifest does not list it"),
        (_list_report_as_source, "lists report.html as a source"),
        (lambda m: m["source"].update(files={}), "holds a saved model"),
    ],
)
def test_audit_rejects_inconsistent_manifest(results, change, expected_message):
    edit_json(results / "manifest.json", change)
    with pytest.raises(PcaflowError, match=expected_message):
        run_audit(StoredResults(results, None))


def test_audit_detects_artifact_deleted_with_its_manifest_entry(results):
    (results / "report.html").unlink()
    edit_json(results / "manifest.json", _unlist_report)
    with pytest.raises(BadArtifactError, match="html: write_report writes it, against the manifest"):
        run_audit(StoredResults(results, None))


def test_audit_checks_report_renamed_as_outdated(results):
    (results / "report.html").rename(outdated_path := results / "report.outdated.html")
    assert "report.html" in run_audit(StoredResults(results, None)).identical
    perturb_number(outdated_path)
    assert find_first_invalid_artifact(results) == "report.html"


def test_metadata_file_is_located_and_hashed(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    make_example_frame()[["site"]].assign(basin=["north", "south"] * 20).to_csv(
        metadata_path := tmp_path / "sites.csv", index=False
    )
    results = run_rules(tmp_path, source="t.csv", metadata="sites.csv")
    assert not run_audit(StoredResults(results, None)).unconfirmed
    (moved := tmp_path / "moved").mkdir()
    for name in ("t.csv", "sites.csv"):
        (moved / name).write_bytes((tmp_path / name).read_bytes())
    make_replacement("north", "east")(metadata_path)
    stored = StoredResults(results, None)
    assert "SHA-256 differs" in stored.source_errors["metadata"]
    assert set(run_audit(stored).unconfirmed) == {"steps/read/all.json", "steps/read/all.parquet"}
    assert not StoredResults(results, moved / "t.csv").source_errors


def test_scores_are_checked_but_unconfirmed_without_parquet_source(tmp_path):
    make_example_frame(200).to_parquet(tmp_path / "t.parquet")
    results = run_rules(tmp_path, source="t.parquet")
    (tmp_path / "t.parquet").unlink()
    coverage = run_audit(StoredResults(results, None))
    assert "source" in coverage.unconfirmed["scores.parquet"]
    assert "source" in coverage.unconfirmed["model.json"]  # its control limits are quantiles of the rows
    assert "steps/axes.npy" in coverage.identical and "eigenvectors.csv" not in coverage.unconfirmed
    (results / "scores.parquet").unlink()
    tamper_with_artifact(results, "steps/scores/all.parquet")
    (results / "scores.parquet").write_bytes((results / "steps/scores/all.parquet").read_bytes())
    edit_json(results / "manifest.json", _update_published_scores)
    assert find_first_invalid_artifact(results) == "scores.parquet"


def _update_published_scores(manifest):
    manifest["artifacts"]["scores.parquet"] = manifest["artifacts"]["steps/scores/all.parquet"]


def test_extracted_crate_passes_audit(project, tmp_path):
    run_cli(project, "run", "config.yaml", "--", "archive")
    with zipfile.ZipFile(project / "results/survey/ro-crate.zip") as archive:
        archive.extractall(tmp_path / "crate")
    assert {"config.yaml", "requirements.txt", "report.html"} <= {
        entity.id for entity in ROCrate(tmp_path / "crate").data_entities
    }
    stored = StoredResults(tmp_path / "crate", None)
    assert "name it with --source" in stored.source_errors["source"]
    assert set(run_audit(stored).unconfirmed) == {"steps/read/all.json", "steps/read/all.parquet"}
    output = run_cli(tmp_path, "audit", "crate", "--deep", "--source", project / "survey.csv")
    assert output.startswith("Audit passed")
    assert "SVD" in output


def test_audit_checks_exports_written_after_manifest(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    results = run_rules(tmp_path, source="t.csv")
    run_rules(tmp_path, "cleaned.parquet", "scaled.parquet", source="t.csv")
    assert {"cleaned.parquet", "scaled.parquet"} <= run_audit(StoredResults(results, None)).identical
    cleaned = pd.read_parquet(results / "cleaned.parquet")
    cleaned.assign(flow=np.roll(cleaned["flow"], 1)).to_parquet(results / "cleaned.parquet")
    with pytest.raises(BadArtifactError, match=r"cleaned\.parquet"):
        run_audit(StoredResults(results, None))
