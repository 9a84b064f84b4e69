"""The content of the RO-Crate archive."""

import hashlib
import json
import os
import re
import shutil
import zipfile
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import yaml
from rocrate.rocrate import ROCrate

import pcaflow
from tests.support import ROOT, make_example_frame, read_json, run_cli, run_rules, run_subprocess, write_config

VALIDATOR_PYTHON = os.environ.get("PCAFLOW_TEST_VALIDATOR_PYTHON")


@pytest.mark.parametrize("is_locked", [True, False])
def test_crate_records_license_and_installed_versions(tmp_path, monkeypatch, is_locked):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    versions = read_json(run_rules(tmp_path, source="t.csv", license="CC0-1.0") / "manifest.json")["versions"]
    lock_text = "\n".join(f"{name}=={version}" for name, version in versions.items() if is_locked or name != "numpy")
    (tmp_path / "requirements.lock").write_text(lock_text)
    monkeypatch.setattr("pcaflow.report.crate.LOCK_FILE", tmp_path / "requirements.lock")
    crate = ROCrate(run_rules(tmp_path, "ro-crate.zip", source="t.csv", license="CC0-1.0") / "ro-crate.zip")
    assert crate.license == "CC0-1.0"
    assert f"numpy=={np.__version__}" in crate.get("requirements.txt").source.read_text()
    assert (crate.get("requirements.lock") is not None) == is_locked


@pytest.mark.parametrize("source", ["t.csv", "t.xlsx"])
def test_excluded_column_is_absent_from_report_and_archive(tmp_path, source):
    frame = make_example_frame().assign(email=[f"private{row}@example.org" for row in range(len(make_example_frame()))])
    frame = frame[["email", *frame.columns[:-1]]]
    frame.loc[3, "flow"] = None  # dropped_rows.csv identifies a dropped row by its label
    (frame.to_csv if source == "t.csv" else frame.to_excel)(tmp_path / source, index=False)
    run_cli(tmp_path, "run", source, "--set", "exclude=[email]", "--", "archive")
    shutil.unpack_archive(tmp_path / "results/t/ro-crate.zip", tmp_path / "results/crate")
    shutil.unpack_archive(tmp_path / "results/t/results.xlsx", tmp_path / "results/sheets", "zip")

    def read_content(path):
        return pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()

    output_paths = [path for path in (tmp_path / "results").rglob("*") if path.is_file()]
    assert any(frame["site"][0].encode() in read_content(path) for path in output_paths if path.suffix == ".parquet")
    assert [path for path in output_paths if b"@example.org" in read_content(path)] == []


@pytest.fixture(scope="module")
def ranked_project(tmp_path_factory):
    """Return the directory of an archived analysis, and the output of its run."""
    directory = tmp_path_factory.mktemp("ranked")
    frame = make_example_frame().assign(soil=["clay", "sand"] * 20, email="a@example.org")
    frame.to_csv(directory / "t.csv", index=False)
    settings = {"source": "t.csv", "transform": {"load": "rank"}, "categories": ["soil"], "exclude": ["email"]}
    write_config(directory, t=settings)
    return directory, run_cli(directory, "run", "config.yaml", "--no-report", "--", "archive")


def test_readme_and_run_list_the_disclosures(ranked_project):
    directory, output = ranked_project
    readme = zipfile.Path(directory / "results/t/ro-crate.zip", "README.md").read_text(encoding="utf-8")
    for text in (readme, output):
        assert "in dropped rows too (steps/read/): site, depth, flow, load, ph, soil.\n" in text
        assert "Every distinct value of the ranked columns, with its count (model.json): load.\n" in text
        assert "Every level of the categorical columns, with its frequency (model.json): soil.\n" in text
        assert "steps/factor.npy" in text
    assert "40 rows and 6 variables" in readme
    assert not re.search(r"pip install.* pcaflow(\W|$)", readme)


@pytest.mark.parametrize("transform", ["rank", None])
def test_saved_model_lists_its_disclosures(tmp_path, capsys, transform):
    pcaflow.PCA(transform=transform).fit(make_example_frame()).save(tmp_path / "model")
    for text in (capsys.readouterr().err, (tmp_path / "model/README.md").read_text()):
        assert ("ranked columns, with its count (model.json): depth, flow, load, ph." in text) == bool(transform)
        assert "minimum and maximum" in text


def test_source_checksum_is_in_readme_config_and_metadata(ranked_project):
    directory, _ = ranked_project
    expected = hashlib.sha256((directory / "t.csv").read_bytes()).hexdigest()
    with zipfile.ZipFile(directory / "results/t/ro-crate.zip") as archive:
        assert f"{expected}  t.csv" in archive.read("README.md").decode()
        assert yaml.safe_load(archive.read("config.yaml"))["analyses"]["t"]["sha256"] == expected
        entities = {entity["@id"]: entity for entity in json.loads(archive.read("ro-crate-metadata.json"))["@graph"]}
        assert {part["@id"] for part in entities["./"]["hasPart"]} == {*archive.namelist()} - {"ro-crate-metadata.json"}
    assert entities["#source"]["sha256"] == expected
    assert {"@id": "#source"} in entities["#run"]["object"]
    assert entities["#run"]["instrument"] == entities["./"]["mainEntity"] == {"@id": "workflow/Snakefile"}
    assert {"name", "url", "version"} <= entities["#pcaflow"].keys()


@pytest.mark.skipif(not VALIDATOR_PYTHON, reason="set PCAFLOW_TEST_VALIDATOR_PYTHON to a Python with roc-validator")
def test_crate_passes_the_community_validator(ranked_project, tmp_path):
    shutil.unpack_archive(ranked_project[0] / "results/t/ro-crate.zip", tmp_path / "crate")
    script_path, context_path = ROOT / "tests/report/crate_validation.py", files("rocrate") / "data/ro-crate.jsonld"
    output = run_subprocess([VALIDATOR_PYTHON, script_path, "crate", context_path], tmp_path)
    assert json.loads(output.splitlines()[-1]) == []
