"""The `display_names` setting, and county names as row names."""

from types import SimpleNamespace

import pandas as pd
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.report.display_names import load_display_names
from pcaflow.report.row_names import format_row_name
from pcaflow.storage.files import InputFiles
from tests.support import make_example_frame, read_and_clean_table


def resolve_names(directory, setting):
    table = SimpleNamespace(names=["007", "Flow", "soil"])
    model = SimpleNamespace(
        scaling=SimpleNamespace(variables=["007", "Flow", "soil=clay"]),
        preprocessor=SimpleNamespace(indicator_variables={"soil=clay": "soil"}),
    )
    files = InputFiles(directory, {"display_names": {"": "names.csv"}}, {}, {"display_names": setting})
    return load_display_names(files, table, model)


def test_mapping_ignores_case_and_renames_indicators(tmp_path):
    names = resolve_names(tmp_path, {"flow": "Discharge", "soil": "Soil type"})
    assert names.get_names(["007", "Flow", "soil=clay"]) == ["007", "Discharge", "Soil type=clay"]


def test_duplicate_display_names_get_the_source_name(tmp_path):
    assert resolve_names(tmp_path, {"007": "Flow"}).get_names(["007", "Flow"]) == ["Flow (007)", "Flow"]


@pytest.mark.parametrize("header", ["", "\ufeffcode,name\n"])
def test_file_has_optional_header_and_lists_unmatched_names(tmp_path, header):
    (tmp_path / "names.csv").write_text(header + '007,"1,3-Butadiene"\n\nFlow,\n008,Other\n', encoding="utf-8")
    names = resolve_names(tmp_path, "names.csv")
    assert (names.by_source_name, names.unmatched_names) == ({"007": "1,3-Butadiene"}, ["008"])
    assert names.describe_unmatched_names().endswith("match no column: '008'.")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"7,Acrolein\n", "no name in the first column .* has '7', and the table has '007'"),
        (b"", "no rows"),
        (b"007;Acrolein\n", "expected 2 fields .* in row 1 .* got 1"),
        (b"007,a\n007,b\n", "column '007' has two names"),
        (b"007,Z\xfcrich\n", "in UTF-8"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, content, expected_message):
    (tmp_path / "names.csv").write_bytes(content)
    with pytest.raises(PcaflowError, match=expected_message):
        resolve_names(tmp_path, "names.csv")


def test_unknown_name_in_mapping_gets_a_suggestion(tmp_path):
    with pytest.raises(PcaflowError, match=r"display_names: there is no column 'Flwo'\. Did you mean 'Flow'"):
        resolve_names(tmp_path, {"Flwo": "Discharge"})


def test_county_names_are_unique_and_have_their_area_type():
    names = load_county_boundaries().name_by_code
    assert len(set(names.values())) == len(names)
    assert [names[code] for code in ("48201", "22071", "24510", "24005", "32510", "32003", "02020")] == [
        "Harris County, TX",
        "Orleans Parish, LA",
        "Baltimore city, MD",
        "Baltimore County, MD",
        "Carson City, NV",
        "Clark County, NV",
        "Anchorage, AK",
    ]


@pytest.mark.parametrize(
    ("codes", "expected_name"),
    [
        (["06037", "48201", "22071", "01001"], "Los Angeles County, CA"),
        (["06037101110", "48201100000", "22071000100", "01001020100"], "Los Angeles County, CA (06037101110)"),
        (["06037", "06037", "22071", "22071"], "Los Angeles County, CA (row 2)"),
        (["99999", "48201", "22071", "01001"], "FIPS 99999"),
    ],
)
def test_row_is_named_by_its_county(tmp_path, codes, expected_name):
    frame = pd.concat([pd.Series(codes, name="FIPS"), make_example_frame(4).drop(columns="site")], axis=1)
    frame.to_csv(tmp_path / "t.csv", index=False)
    cleaned = read_and_clean_table(tmp_path / "t.csv", labels=["FIPS"])
    assert format_row_name(cleaned.table, "FIPS", [cleaned.labels["FIPS"][0]], 2) == expected_name
