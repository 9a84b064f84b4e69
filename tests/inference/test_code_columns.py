"""Codes are found from their values, in any language, and no column is dropped for its name alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from benchmarks import column_inference
from pcaflow.questions import Questions
from tests.inference.synthetic import VARIABLES, infer_table, infer_with_default_answers, requires_scan
from tests.support import make_example_frame, run_rules

FRAME = make_example_frame(48)[VARIABLES]
ROWS, RNG = np.arange(48), np.random.default_rng(0)
SHUFFLED, IDS = RNG.permutation(48), RNG.choice(9000, 48, replace=False) + 1000
ELEMENTS = pd.DataFrame(RNG.integers(0, 13, (48, 4)), columns=["Cu", "Zn", "Pb", "Ni"])


def prepend_columns(columns, frame=FRAME):
    return pd.concat([pd.DataFrame(columns), frame], axis=1)


@pytest.mark.parametrize(
    "columns",
    [
        {"Sitzung": SHUFFLED % 2 + 1, "Prüfer": SHUFFLED // 2 % 6 + 1},
        {"東": SHUFFLED % 6 * 0.25, "北": SHUFFLED // 6 * 0.25},
        {"toma": np.concatenate([np.arange(size) + 1 for size in (7, 12, 4, 9, 16)])},
        {"hora": ROWS % 8 * 3},
        {"сорт": np.repeat([1, 2, 3], [20, 11, 17])},
        {"année": 2001 + ROWS // 4},
        {"ordre": SHUFFLED + 1},
        {"Jahr": np.random.default_rng(1).integers(2015, 2021, 48)},
        {"año": 1900 + 3 * ROWS},
        {"Kreis": 1000 * (ROWS // 8) ** 2 + 1001 + 3 * (ROWS % 8)},
        {"Breite": (47 + np.sin(ROWS) ** 2).round(6), "Länge": (9 + np.cos(SHUFFLED)).round(6)},
        {"Kennung": IDS, "Kopie": IDS},
        {"Rechtswert": 431_000 + RNG.random(48) * 9000, "Hochwert": 5_620_000 + RNG.random(48) * 7000},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_pattern_raises_question_that_either_setting_answers(columns):
    frame = prepend_columns(columns)
    result = infer_with_default_answers(frame)
    assert result.settings == {"labels": list(columns)}
    np.testing.assert_array_equal(result.values, FRAME)
    assert infer_table(frame, include=list(columns)).table.variables == list(frame)
    assert requires_scan(frame)


def test_factor_crossed_with_text_column_raises_question():
    frame = FRAME.assign(produit=[f"p{index % 12}" for index in SHUFFLED], séance=SHUFFLED // 24)
    assert infer_with_default_answers(frame).settings == {"labels": ["séance"]}


def test_grid_with_missing_rows_raises_question():
    frame = prepend_columns({"u": ROWS // 6 * 2.5, "v": ROWS % 6 * 2.5}).drop([3, 20, 41])
    assert infer_with_default_answers(frame).settings == {"labels": ["u", "v"]}


def test_nearly_balanced_target_is_label():
    frame = load_digits(as_frame=True).frame
    assert infer_table(frame).get_role("target") == "label"


def test_random_codes_beside_row_names_raise_question():
    frame = prepend_columns({"nom": [f"unit {index}" for index in ROWS], "matricule": IDS})
    assert infer_with_default_answers(frame).settings == {"labels": ["matricule"]}


def test_uniform_integers_that_correlate_with_the_variables_raise_no_question():
    frame = prepend_columns({"masse": np.sort(IDS)[FRAME["load"].rank().astype(int) - 1]})
    assert infer_table(frame).table.variables == list(frame)


def test_table_sorted_by_a_rare_species_raises_no_question():
    frame = prepend_columns({"rare": np.repeat([0, 1, 2], [34, 9, 5])}, ELEMENTS * 3)
    assert infer_table(frame).table.variables == list(frame)


@pytest.mark.parametrize("frame", [FRAME, ELEMENTS], ids=["floats", "integers"])
@pytest.mark.parametrize("copy_count", [2, 7, 130])
@pytest.mark.parametrize("repeat_rows", [np.tile, np.repeat])
def test_copies_of_whole_rows_raise_no_question(frame, copy_count, repeat_rows):
    copies = frame.iloc[repeat_rows(ROWS, copy_count)]
    assert infer_table(copies).values.shape == copies.shape
    assert not requires_scan(copies)


def test_design_is_found_among_copies_of_whole_rows():
    frame = prepend_columns({"a": ROWS % 4, "b": ROWS // 4 % 3}).iloc[np.tile(ROWS, 3)]
    assert infer_with_default_answers(frame).settings == {"labels": ["a", "b"]}


def test_table_of_ranks_raises_no_question():
    assert infer_table(FRAME.rank()).table.variables == VARIABLES


@pytest.mark.parametrize("name", ["Mo", "No", "arm", "run", "second", "index"])
@pytest.mark.parametrize("frame", [FRAME, ELEMENTS], ids=["floats", "integers"])
@pytest.mark.parametrize("mean", [4, 30, 300])
def test_measurement_named_like_code_is_analysed(name, frame, mean):
    values = np.random.default_rng(1).poisson(mean, 48)
    values[0] = 0 if mean == 4 else values[0]
    assert name in infer_with_default_answers(frame.assign(**{name: values})).table.variables


@pytest.mark.parametrize(
    "columns",
    [
        {"year": 2019 + RNG.integers(0, 3, 48), "Mo": RNG.integers(1, 13, 48)},
        {"No": 3 * ROWS + 7},
        {"arm": RNG.integers(1, 3, 48)},
        {"run": ROWS // 8 + 1},
        {"PatientID": IDS},
        {"survey month": RNG.integers(1, 13, 48)},
    ],
)
def test_column_whose_name_and_values_agree_is_label(columns):
    assert infer_table(prepend_columns(columns)).table.variables == VARIABLES


def test_question_is_independent_of_shard_count(tmp_path):
    frame = prepend_columns({"bloc": SHUFFLED % 4, "dose": SHUFFLED // 4 % 3 * 5})
    for index in range(4):
        frame[12 * index : 12 * index + 12].to_csv(tmp_path / f"part{index}.csv", index=False)
    with pytest.raises(Questions) as error_info:
        run_rules(tmp_path, "steps/table.json", source="part*.csv")
    assert [question.answer for question in error_info.value.questions] == [{"labels": ["bloc", "dose"]}]


@pytest.mark.parametrize("kind", column_inference.CLEAN_GENERATORS)
def test_generated_clean_tables_raise_no_question(kind):
    assert [seed for seed in range(10) if column_inference.has_false_alarm(kind, seed)] == []


@pytest.mark.parametrize("kind", [*column_inference.CODE_GENERATORS, column_inference.TRANSPOSED_KIND])
def test_generated_codes_and_orientation_are_inferred(kind):
    assert [seed for seed in range(10) if column_inference.is_missed(kind, seed)] == []
