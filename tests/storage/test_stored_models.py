"""Models stored by a released version reproduce the scores of that version. All data are synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

import pcaflow
from pcaflow.cli import apply as apply_command
from pcaflow.cli.main import build_parser
from pcaflow.preprocessing.preprocessor import TRANSFORMER_CLASSES
from tests.support import ROOT

STORED_DIRECTORY = ROOT / "tests/stored/format-2-models"
ANALYSES = yaml.safe_load((STORED_DIRECTORY / "config.yaml").read_text())["analyses"]
# Methods added after format 2 have no model here.
FORMAT_2_METHOD_COUNT = 13


def get_new_rows_path(name):
    source = ANALYSES[name]["source"] if name in ANALYSES else "complete.csv"
    return STORED_DIRECTORY / source.replace(".csv", "_new.csv")


def read_expected_scores(name):
    return pd.read_csv(STORED_DIRECTORY / f"expected/{name}.csv").filter(regex=r"^(PC\d|RC\d|T2|Q)$")


def test_stored_models_cover_every_format_2_method():
    preprocessors = [json.loads(path.read_text())["recipe"] for path in STORED_DIRECTORY.glob("models/*/model.json")]
    stored_methods = {step["method"] for preprocessor in preprocessors for step in preprocessor["steps"]}
    assert len(stored_methods) == FORMAT_2_METHOD_COUNT
    assert stored_methods <= {method.name for method in TRANSFORMER_CLASSES}


@pytest.mark.parametrize("name", [*ANALYSES, "saved_from_python"])
def test_apply_reproduces_released_scores(name, tmp_path):
    output_path = tmp_path / "scores.csv"
    arguments = ["apply", STORED_DIRECTORY / "models" / name, get_new_rows_path(name), "-o", output_path]
    assert apply_command.main(build_parser().parse_args(list(map(str, arguments)))) == 0
    expected = read_expected_scores(name)
    np.testing.assert_allclose(pd.read_csv(output_path)[expected.columns], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", [*ANALYSES, "saved_from_python"])
def test_load_reproduces_released_scores(name):
    model, new_rows = pcaflow.load(STORED_DIRECTORY / "models" / name), pd.read_csv(get_new_rows_path(name))
    actual = pd.concat([model.transform(new_rows), model.diagnose(new_rows)], axis=1)
    expected = read_expected_scores(name).filter(regex=r"^(PC\d|T2|Q)$")
    np.testing.assert_allclose(actual[expected.columns], expected, rtol=1e-9, atol=1e-12)
