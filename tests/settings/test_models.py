import json
import subprocess
import sys

import pytest
import yaml

from pcaflow.errors import PcaflowError
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.config import Config, generate_json_schema
from pcaflow.settings.steps import InferenceSettings
from tests.support import ROOT


def test_json_schema_is_current():
    stored_schema = (ROOT / "workflow/schemas/config.schema.json").read_text(encoding="utf-8")
    assert stored_schema == generate_json_schema(), "run `make schema`"


@pytest.mark.parametrize(
    ("key", "yaml_value", "expected_json"),
    [
        ("components", "1", "1"),
        ("components", "1.0", "1.0"),
        ("components", "2.0", "2"),
        ("max_dropped", "1", "1"),
        ("shard_mb", "2.0", "2.0"),
        ("labels", "[2020, 1.0, {matches: a}]", '[2020, 1.0, {"matches": "a"}]'),
        ("transform", "{2020: log}", '{"2020": "log"}'),
        ("metadata", "m.csv", '{"source": "m.csv", "on": null}'),
        ("metadata", "{source: m.csv, on: 7}", '{"source": "m.csv", "on": "7"}'),
        ("savgol", "{window: 5}", '{"window": 5}'),
        ("savgol", "{window: 5, degree: 2}", '{"window": 5, "degree": 2}'),
        ("plots", "{}", "{}"),
        ("encoding", "UTF8", '"utf-8"'),
        (
            "published",
            "{by: a, rows: 2, columns: 2, shares: [1, 0.0]}",
            '{"by": "a", "rows": 2, "columns": 2, "shares": [1, 0.0]}',
        ),
    ],
)
def test_stored_value(key, yaml_value, expected_json):
    settings = validate_settings(**{key: yaml.safe_load(yaml_value)})
    assert json.dumps(settings.to_json()[key]) == expected_json
    assert json.dumps(settings.replace(seed=1).to_json()[key]) == expected_json


def test_paths_that_are_not_utf8_are_valid():
    config = Config.from_json({"analyses": {"a": {"source": "caf\udce9.csv"}}, "results": "caf\udce9"})
    assert (config.analyses["a"].source, config.results) == ("caf\udce9.csv", "caf\udce9")


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"seed": "1"}, "seed: '1' is not valid; it must be an integer from 0."),
        ({"pivot": 0}, "pivot: 0 is not valid; it must be false, or a mapping"),
        ({"components": "paralel"}, "Did you mean 'parallel'?"),
        ({"plots": {"axes": [[1, 0]]}}, "plots.axes.0.1: 0 is not valid; it must be a component's number"),
        ({"savgol": {"degree": 1}}, "savgol: the required setting 'window' is missing."),
        ({"weights": "people"}, "robust: cannot be combined with `weights`"),
    ],
)
def test_replace_validates_the_changes(changes, expected_message):
    with pytest.raises(PcaflowError) as error:
        validate_settings(robust=True).replace(**changes)
    assert expected_message in str(error.value)


def test_step_settings_require_each_of_their_params():
    params = validate_settings(top=5).to_json()
    assert InferenceSettings.from_params(params).top == 5
    del params["top"]
    with pytest.raises(KeyError, match="top"):
        InferenceSettings.from_params(params)


def test_command_line_starts_without_numpy_or_pandas():
    code = "import sys, pcaflow.cli.main, pcaflow.cli.run; print(sorted({'numpy', 'pandas'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
