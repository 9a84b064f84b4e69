"""Samples in columns, their class row and their annotation columns are found from the values."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.questions import Questions, apply_answers
from tests.inference.synthetic import get_question_texts
from tests.reading import build_and_audit, write_file
from tests.support import read_and_clean_table

RNG = np.random.default_rng(0)
SAMPLES = ["Leber_1", "Leber_2", "Leber_3", "Niere_1", "Niere_2", "Niere_3"]
FEATURES = pd.Index([f"Stoff {index}" for index in range(40)], name="Name")
INTENSITIES = pd.DataFrame(RNG.lognormal(9, 2, (40, 1)) * RNG.lognormal(0, 0.4, (40, 6)), FEATURES, SAMPLES).round(1)


def clean_with_default_answers(path):
    settings = {}
    for _ in range(4):
        try:
            return read_and_clean_table(path, **settings), settings
        except Questions as error:
            settings = apply_answers(settings, error.questions)
    raise AssertionError(f"Expected no question with {settings}")


@pytest.mark.parametrize("classes", ["vor,vor,vor,nach,nach,nach", "A,C,A,C,A,C", "0,0,0,1,1,1"])
def test_class_row_becomes_label(tmp_path, classes):
    header, body = INTENSITIES.to_csv().split("\n", 1)
    cleaned, settings = clean_with_default_answers(write_file(tmp_path, f"{header}\nGruppe,{classes}\n{body}"))
    np.testing.assert_array_equal(cleaned.values, INTENSITIES.T)
    assert list(map(str, cleaned.labels["Gruppe"])) == classes.split(",")
    build_and_audit(tmp_path, source="table.csv", **settings)


def test_annotation_columns_are_not_samples(tmp_path):
    annotations = {"Masse": RNG.uniform(80, 900, 40), "Güte": RNG.random(40), "Treffer": INTENSITIES.iloc[:, 0] ** 0.2}
    frame = pd.concat([pd.DataFrame(annotations, FEATURES), INTENSITIES], axis=1).assign(Zeit=RNG.uniform(1, 9, 40))
    path = write_file(tmp_path, frame.to_csv())
    cleaned, settings = clean_with_default_answers(path)
    assert settings == {"samples": "columns", "exclude": [*annotations, "Zeit"]}
    np.testing.assert_array_equal(cleaned.values, INTENSITIES.T)
    assert len(read_and_clean_table(path, samples="columns", include=settings["exclude"]).values) == 10
    assert read_and_clean_table(path, samples="rows").values.shape == (40, 10)


def test_weak_sample_is_not_annotation(tmp_path):
    path = write_file(tmp_path, INTENSITIES.assign(Niere_4=RNG.random(40), Pool=INTENSITIES["Leber_1"] / 30).to_csv())
    assert len(read_and_clean_table(path, samples="columns").values) == 8


@pytest.mark.parametrize("name_format", ["{}", "cases_{}"])
def test_regions_by_year_raise_no_question(name_format):
    frame = INTENSITIES.set_axis([name_format.format(year) for year in range(2015, 2021)], axis=1)
    assert not get_question_texts(frame.reset_index())


def write_logarithms(directory, values):
    frame = pd.DataFrame(values, [f"Stoff {index}" for index in range(len(values))], SAMPLES)
    return write_file(directory, frame.round(3).to_csv(index_label="Name"))


@pytest.mark.parametrize(("mean", "spread", "noise"), [(8, 2, 0.3), (24, 2.5, 0.6), (2, 3, 0.7), (5, 0.8, 0.15)])
def test_log_scale_features_in_rows_are_transposed(tmp_path, mean, spread, noise):
    rng = np.random.default_rng(1)
    values = rng.normal(mean, spread, (200, 1)) + rng.normal(0, noise, (200, 6))
    cleaned, _ = clean_with_default_answers(write_logarithms(tmp_path, values))
    np.testing.assert_allclose(cleaned.values, values.round(3).T)


@pytest.mark.parametrize("is_growth_curve", [True, False])
def test_repeated_measurements_in_the_range_of_logarithms_raise_no_question(tmp_path, is_growth_curve):
    rng = np.random.default_rng(1)
    noise = rng.normal(0.2, 0.3, (200, 6)).cumsum(axis=1) if is_growth_curve else rng.normal(0, 1.8, (200, 6))
    path = write_logarithms(tmp_path, rng.normal(15, 2.5, (200, 1)) + noise)
    assert read_and_clean_table(path).values.shape == (200, 6)
