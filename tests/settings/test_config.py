import pytest

from pcaflow.errors import PcaflowError
from pcaflow.settings.analysis import Settings, validate_settings
from pcaflow.settings.config import Config, read_config
from tests.support import ROOT


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"compnents": 2}, "no setting 'compnents'. Did you mean 'components'"),
        ({"components": 0}, "components: 0 is not valid; it must be a count"),
        ({"components": 1.5}, "components: 1.5"),
        ({"components": True}, "components: True"),
        ({"scaling": "standardise"}, "Did you mean 'standardize'"),
        ({"labels": "Site"}, "labels: 'Site' is not valid; it must be a list"),
        ({"labels": [False]}, "put quotes"),
        ({"sha256": "abc"}, "64 hexadecimal"),
        ({"drop_rows": [{"column": "a", "match": "x"}]}, "Did you mean 'matches'"),
        ({"drop_rows": [{"column": "a", "matches": "(total"}]}, "is not a pattern"),
        ({"encoding": "klingon"}, "not a known encoding"),
        ({"source": ["a.csv", "b.csv"]}, "a list of URLs"),
        ({"resamples": 3}, "from 20"),
    ],
)
def test_invalid_setting_error_names_the_key(settings, expected_message):
    with pytest.raises(PcaflowError, match=expected_message):
        Config.from_json({"analyses": {"survey": {"source": "a.csv"} | settings}})


@pytest.mark.parametrize("name", ["../up", "a/b", "_index", ".hidden", "index.html", "{x}"])
def test_analysis_name_cannot_escape_results_directory(name):
    with pytest.raises(PcaflowError, match="a name of letters"):
        Config.from_json({"analyses": {name: {"source": "a.csv"}}})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("analyses:\n  a: {source: x}\n  a: {source: y}\n", "line 3: 'a' is set twice"),
        ("a: [\n", "line 2"),
        ("", "must hold"),
    ],
)
def test_invalid_yaml_raises(tmp_path, text, expected_message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(PcaflowError, match=expected_message):
        read_config(tmp_path / "c.yaml")


def test_defaults_pass_the_schema_and_every_setting_is_typed_and_documented():
    defaults = validate_settings().to_json()
    assert validate_settings(**defaults).to_json() == defaults
    assert all(field.description for field in Settings.model_fields.values())
    documentation = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [key for key in defaults if f"`{key}`" not in documentation] == []


def test_integral_floats_are_cast_where_the_schema_requires_integers():
    def make_settings(number_type):
        scalars = {"header": 1, "header_rows": 2, "sheet": 2, "top": 5, "seed": 3, "components": 2, "resamples": 0}
        nested = {
            "savgol": {"window": number_type(5), "degree": number_type(2)},
            "plots": {"axes": [[number_type(1), number_type(2)]]},
        }
        return validate_settings(**{key: number_type(value) for key, value in scalars.items()}, **nested)

    assert repr(make_settings(float)) == repr(make_settings(int))
    assert repr(validate_settings(components=1.0).components) == "1.0"
