"""pcaflow distinguishes its outputs from the user's files."""

import shutil

from pcaflow.planning.sources import resolve_source
from pcaflow.settings.analysis import validate_settings
from tests.support import make_example_frame, read_json, run_cli, run_rules


def test_user_edited_index_is_not_replaced_or_deleted(completed_project, tmp_path):
    project = shutil.copytree(completed_project, tmp_path / "copy")
    index_path = project / "results/index.html"
    index_path.write_text(edited_text := index_path.read_text().replace("PCA reports", "My reports"))
    assert "has been edited" in run_cli(project, "run", "config.yaml", expect_success=False)
    run_cli(project, "run", "config.yaml", "--scaling", "center", "--no-report")
    assert index_path.read_text() == edited_text


def test_source_glob_excludes_only_pcaflow_outputs(tmp_path):
    partitions = {
        name: make_example_frame(30, seed)
        for seed, name in enumerate(["a.csv", "results/mine/b.csv", "results/variance.csv"])
    }
    for name, frame in partitions.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(tmp_path / name, index=False)

    def list_matched_files():
        return list(resolve_source(validate_settings(source="**/*.csv"), tmp_path, tmp_path / "results").files)

    run_rules(tmp_path, "variance.csv", source="**/*.csv")  # a partial run, which writes no manifest
    assert list_matched_files() == list(partitions)
    run_cli(tmp_path, "run", "**/*.csv", "--out", ".", "--name", "here", "--no-report")
    assert "Nothing to be done" in run_cli(tmp_path, "run", "**/*.csv", "--out", ".", "--name", "here", "--no-report")
    assert read_json(tmp_path / "here/model.json")["rows"] == 90
    shutil.rmtree(tmp_path / ".pcaflow")
    assert list_matched_files() == list(partitions)
