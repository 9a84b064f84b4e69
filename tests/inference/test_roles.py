"""Inference of label columns, and detection of transposed and long-format tables."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.questions import Questions
from tests.inference.synthetic import FRAME, VARIABLES, get_question_texts, infer_table, infer_with_default_answers

SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize(
    "columns",
    [
        {"month": SHUFFLED % 12 + 1, "Day": SHUFFLED % 28 + 1, "hour_of_day": SHUFFLED % 24},
        {"COUNTYGEOID": 1001 + 2 * SHUFFLED, "GEOID10": 7 * SHUFFLED, "statefp": SHUFFLED % 9},
        {"YEAR_BUILT": 1950 + SHUFFLED},
        {"batch": SHUFFLED % 3, "wine class": SHUFFLED % 4, "Sex": SHUFFLED % 2},
        {"LAT_DEG": 48 + SHUFFLED / 41, "lon": SHUFFLED / 7 - 120},
        {"easting": 4e5 + SHUFFLED / 3},
    ],
)
def test_numeric_label_columns_are_analysed_only_if_included(columns):
    frame = FRAME.assign(**columns)
    assert infer_table(frame).table.variables == VARIABLES
    assert infer_table(frame, include=list(columns)).table.variables == [*VARIABLES, *columns]


@pytest.mark.parametrize(
    "columns",
    [
        {"hours": SHUFFLED % 24, "days": SHUFFLED % 28, "cigs_per_day": SHUFFLED % 20, "years": SHUFFLED},
        {"hour": SHUFFLED * 3, "month": SHUFFLED / 4, "visits per year": 1900 + SHUFFLED},
        {"target": SHUFFLED * 9, "runs": SHUFFLED % 5},
        {"long": 20 + SHUFFLED / 7, "wide": 5 + SHUFFLED / 9},
        {"lat": 300 + SHUFFLED / 7, "long": SHUFFLED / 9},
    ],
)
def test_measurements_with_label_like_names_are_analysed(columns):
    assert infer_table(FRAME.assign(**columns)).table.variables == [*VARIABLES, *columns]


def test_increasing_serial_numbers_are_proposed_as_label():
    frame = FRAME.drop(columns="site")
    frame.insert(0, "ref", 1_000_000 + np.cumsum(SHUFFLED * 100 + 7))
    assert infer_with_default_answers(frame).settings == {"labels": ["ref"]}


def test_coordinates_are_proposed_if_there_are_no_variables():
    frame = FRAME[["site"]].assign(latitude=SHUFFLED / 3, longitude=FRAME["flow"])
    assert infer_with_default_answers(frame).table.variables == ["latitude", "longitude"]


def test_text_columns_are_proposed_as_categories():
    frame = FRAME[["site"]].assign(**{f"q{number}": np.where(SHUFFLED % number, "yes", "no") for number in (2, 3, 5)})
    assert infer_with_default_answers(frame).table.categories == ["q2", "q3", "q5"]


COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(200, (40, 4))).add_prefix("s")


@pytest.mark.parametrize(
    "frame",
    [
        COUNTS.assign(Geneid=[f"x{number}y" for number in SHUFFLED]),
        COUNTS.assign(name=[f"ENSMUSG{number:011d}" for number in SHUFFLED]),
        COUNTS.assign(name=["Actb", "Gapdh", *(f"Abc{number}" for number in range(38))]),
        COUNTS.add_suffix(".bam").assign(name=[f"x{number}y" for number in SHUFFLED]),
        pd.concat([pd.Series(400 + 2.5 * np.arange(40), name="Wavelength (nm)"), COUNTS], axis=1),
    ],
)
def test_transposed_table_raises_question(frame):
    with pytest.raises(Questions) as error_info:
        infer_table(frame)
    assert [question.answer for question in error_info.value.questions] == [{"samples": "columns"}]
    assert not get_question_texts(frame, samples="rows")


@pytest.mark.parametrize(
    "frame",
    [
        COUNTS.assign(gene=["wild", "mutant"] * 20),
        COUNTS.assign(protein=FRAME["flow"], food=FRAME["site"]),
        FRAME.rename(columns={"site": "gene", "ph": "padj"}),
        pd.concat([pd.Series(SHUFFLED * 2.5 + 400, name="wavelength"), COUNTS], axis=1),
    ],
)
def test_untransposed_table_with_feature_like_names_raises_no_question(frame):
    assert not get_question_texts(frame)


@pytest.mark.parametrize("variable_column", ["analyte", "what"])
def test_long_format_raises_pivot_question(variable_column):
    wide_frame = FRAME.assign(site=[f"w{row_index // 2}" for row_index in range(40)], visit=["spring", "autumn"] * 20)
    long_frame = (
        wide_frame.melt(["site", "visit"], var_name=variable_column, value_name="level")
        .assign(unit="mg/L")
        .sample(150, random_state=0)
    )
    with pytest.raises(Questions) as error_info:
        infer_table(long_frame)
    assert error_info.value.questions[0].answer == {
        "pivot": {"names": variable_column, "values": "level", "by": ["site", "visit"]}
    }


def test_panel_with_multiple_variables_is_not_long_format():
    frame = FRAME.assign(site=[f"w{row_index // 4}" for row_index in range(40)], season=list("abcd") * 10)
    assert not get_question_texts(frame.rename(columns={"flow": "value"}))


def test_long_format_with_numeric_sample_ids_is_detected():
    long_frame = FRAME.assign(site=SHUFFLED * 13).rename(columns={"site": "well"}).melt("well", var_name="parameter")
    with pytest.raises(Questions) as error_info:
        infer_table(long_frame)
    assert error_info.value.questions[0].answer == {"pivot": {"names": "parameter", "values": "value", "by": ["well"]}}
