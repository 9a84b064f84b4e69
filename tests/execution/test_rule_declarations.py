"""The rules declare exactly the files that their scripts use."""

from collections import defaultdict

import pandas as pd
import pytest

from pcaflow.execution.job import Job
from pcaflow.execution.rule_declarations import GraphBuilder
from pcaflow.execution.rule_functions import load_rule_declarations
from pcaflow.storage.files import UndeclaredFileError
from pcaflow.storage.manifest import load_manifest
from tests.support import USED_INPUTS_BY_RULE, hash_result_files, make_example_frame, run_rules


def load_manifest_and_graph(results):
    manifest = load_manifest(results)
    plan = manifest.build_plan()
    plan.paths = manifest.run.source_paths
    return manifest, GraphBuilder(load_rule_declarations(), plan).build_graph()


def test_recorded_reads_equal_declared_inputs(completed_project):
    manifest, graph = load_manifest_and_graph(completed_project / "results/survey")
    existing_files = [*manifest.artifacts, *manifest.source.files]
    assert len(manifest.jobs) >= 20
    for name, job_record in manifest.jobs.items():
        assert set(job_record.inputs) == set(graph.jobs[name].filter_inputs(existing_files)), name
        assert job_record.settings == graph.jobs[name].params


def test_undeclared_file_access_raises(completed_project, tmp_path):
    _, graph = load_manifest_and_graph(results := completed_project / "results/survey")
    job = Job(results, graph.jobs["eigen"], graph, {}, tmp_path, lambda _: None)
    assert job.load_input("gram").shape == (4, 4)
    for accessor in (job.load_input, job.has_input, job.get_output_path):
        with pytest.raises(UndeclaredFileError, match="'model'"):
            accessor("model")
    assert "alpha" not in job.params


def test_each_path_has_one_name_across_rules():
    names, paths = defaultdict(set), defaultdict(set)
    for rule in (rule for rule in load_rule_declarations() if rule.wildcard_name != "variant"):
        for name, path in (rule.inputs | rule.outputs | rule.optional_outputs).items():
            if isinstance(path, str):
                names[path].add(name)
                paths[name].add(path)
    assert [aliases for aliases in (*names.values(), *paths.values()) if len(aliases) > 1] == []


def test_every_declared_input_is_used(tmp_path, monkeypatch):
    """Together, these analyses cover every branch that reads a file."""
    monkeypatch.setattr("pcaflow.pipeline.sampling.MAX_DUPLICATED_ELEMENTS", 0)
    tall_frame = make_example_frame(60).assign(basin=["north", "south"] * 30, rain=make_example_frame(60, 1)["flow"])
    tall_frame.loc[7, "flow"] = None
    wide_frame = pd.concat(
        [make_example_frame(24, seed).iloc[:, 1:].abs().add_suffix(f" {seed}") for seed in range(8)], axis=1
    )
    tall_frame.to_csv(tmp_path / "tall.csv", index=False)
    wide_frame.to_csv(tmp_path / "wide.csv", index=False)
    make_example_frame(120_000).to_parquet(tmp_path / "long.parquet")
    spill_frame = tall_frame.iloc[:, 1:-2].assign(spill=[90.5, 70.5, *[0.0] * 58], leak=[50.5, 60.5, *[0.0] * 58])
    spill_frame.to_csv(tmp_path / "spill.csv", index=False)
    common_settings = {"resamples": 20, "permutations": 20, "report": True}
    cases = {
        "tall": {"source": "tall.csv", "supplementary": ["basin", "rain"], "varimax": True, "components": 2},
        "wide": {"source": "wide.csv", "transform": "snv", "components": "parallel"},
        "plain_wide": {"source": "wide.csv", "display_names": {"flow 0": "Discharge"}},
        "long": {"source": "long.parquet"},
        # The intervals refit the imputation, and the influential rows cause a trial of other settings.
        "spill": {"source": "spill.csv", "missing": "mean", "gap_codes": "keep"},
    }
    declared_inputs = defaultdict(set)
    for name, settings in cases.items():
        manifest, graph = load_manifest_and_graph(run_rules(tmp_path, name=name, **settings, **common_settings))
        # Optional outputs are declared per directory, and a script may read only a subset.
        optional_paths = {path for job in graph.jobs.values() for path in job.optional_outputs}
        for job in map(graph.jobs.get, manifest.jobs):
            declared_inputs[job.rule] |= {
                key for key, paths in job.inputs.items() if set(paths.values()) - optional_paths
            }
    unused_inputs = {rule: names - USED_INPUTS_BY_RULE[rule] for rule, names in declared_inputs.items()}
    # Rows are reread only if the table is too large to test here, or if its first rows are unrepresentative.
    rescan_inputs = {"rows", "reading", "table"}
    assert {
        rule: names
        for rule, names in unused_inputs.items()
        if names and not ("rows" in names and names <= rescan_inputs)
    } == {}


def test_report_adds_thirteen_jobs_and_changes_no_other_result(completed_project, project_without_report):
    with_report, without_report = (
        directory / "results/survey" for directory in (completed_project, project_without_report)
    )
    job_counts = [len(load_manifest(results).jobs) + 1 for results in (with_report, without_report)]
    assert job_counts == [25 + 1, 12]  # varimax adds one
    assert hash_result_files(without_report).items() < hash_result_files(with_report).items()
