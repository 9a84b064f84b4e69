"""A changed setting makes only the rules that depend on it outdated."""

import pytest

from pcaflow.execution.project import Project
from pcaflow.execution.rule_functions import load_rule_declarations
from tests.support import make_example_frame, run_rules

SETTINGS = {"source": "synthetic.csv", "synthetic": True, "components": 3, "resamples": 20, "permutations": 20}
REPORT = {"write_report", "manifest"}
FIGURES = REPORT | {"plot_components", "plot_rows"}
TABLES = {"write_workbook", "plot_maps"}
MODEL = FIGURES | TABLES
MODEL |= {"model", "project", "check_scores", "summarize_rows", "merge_row_statistics"}
MODEL |= {"bootstrap_intervals", "interpret_components"}
EIGEN = MODEL | {"eigen", "verify", "compare"}
SCALE = EIGEN | {"scale", "gram", "draw_sample", "merge_sample", "run_parallel_analysis"}


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dependencies")
    make_example_frame(60).to_csv(directory / "synthetic.csv", index=False)
    run_rules(directory, report=True, **SETTINGS)
    return directory


@pytest.mark.parametrize(
    ("changed_settings", "expected_rules"),
    [
        ({}, set()),
        ({"title": "Rivers"}, REPORT | {"write_workbook"}),
        ({"description": "Synthetic rivers"}, REPORT),
        ({"plots": {"axes": [[1, 3]]}}, REPORT | {"plot_rows"}),
        ({"display_names": {"flow": "Discharge"}}, FIGURES),
        (
            {"permutations": 30},
            REPORT | {"run_parallel_analysis", "interpret_components", "plot_components"} | TABLES,
        ),
        ({"components": 2}, MODEL),
        ({"alpha": 0.05}, MODEL),
        ({"varimax": True}, MODEL | {"write_rotated_loadings"}),
        ({"components": 0.8}, EIGEN),
        ({"scaling": "center"}, SCALE),
        ({"transform": "rank"}, SCALE | {"prepare", "measure", "draw_raw_sample"}),
        ({"max_dropped": 0.9}, SCALE | {"clean", "prepare"}),
        ({"missing_values": ["none"]}, SCALE | {"scan", "clean", "prepare"}),
        ({"delimiter": ","}, SCALE | {"read", "scan", "clean", "prepare"}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_setting_outdates_only_dependent_rules(project_directory, changed_settings, expected_rules):
    config = {"analyses": {"t": SETTINGS | changed_settings}, "base": str(project_directory)}
    project = Project(config | {"results": str(project_directory / "results")}, None)
    project.check_jobs(load_rule_declarations())
    required_jobs = project.execution_plans["t"].graph.get_upstream("manifest")
    assert {job.rule for job in project.get_outdated_jobs("t") if job in required_jobs} == expected_rules
