"""Detectors find problems injected into synthetic tables, and leave the clean tables unchanged."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.questions import Questions
from tests.inference.synthetic import (
    CLEAN_GENERATORS,
    FRAME,
    SEEDS,
    VARIABLES,
    get_question_texts,
    infer_table,
    infer_with_default_answers,
    make_clean_frame,
    requires_scan,
)
from tests.support import make_example_frame, read_and_clean_table


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("distribution", CLEAN_GENERATORS)
def test_clean_table_is_unchanged(distribution, seed):
    frame = make_clean_frame(distribution, seed)
    np.testing.assert_array_equal(infer_table(frame).values, frame)
    assert not requires_scan(frame)
    assert not requires_scan(frame.astype(np.float32))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_screening_supports_integer_dtypes(dtype):
    frame = make_clean_frame("likert", 0, row_count=60).astype(dtype)
    assert not requires_scan(frame)
    assert requires_scan(frame.assign(m0=np.arange(60, 0, -1, dtype=dtype)))
    frame.iloc[:5] = 99
    assert requires_scan(frame)


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_wide_count_table_has_no_false_sentinels(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(3, 2.5, 5000) * rng.lognormal(0, 0.4, (8, 5000)))
    assert not requires_scan(pd.DataFrame(counts.astype(float)).add_prefix("g"))


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize(
    ("distribution", "sentinel"),
    [
        ("gaussian", -200),
        ("gaussian", -9.99),
        ("gaussian", 9999),
        ("gaussian", -1),
        ("gaussian", 12345),
        ("signed", -99.9),
        ("signed", 9.96921e36),
        ("skewed", -9),
        ("counts", -999),
        ("mostly zeros", -99),
        ("likert", 9),
        ("likert", 99),
        ("likert", -8),
        ("top-coded", 999),
    ],
)
def test_sentinel_value_raises_question(distribution, sentinel, seed):
    frame = make_clean_frame(distribution, seed, row_count=60)
    frame.iloc[[5, 17, 40], 1] = frame.iloc[[17, 22], 2] = sentinel
    result = infer_with_default_answers(frame)
    assert result.settings == {"missing_values": [sentinel]}
    np.testing.assert_array_equal(result.values, frame.drop([5, 17, 22, 40]))
    assert len(infer_table(frame, gap_codes="keep").values) == 60
    assert requires_scan(frame)


def test_sentinel_applies_only_to_columns_where_it_is_outlying():
    frame = make_clean_frame("valid -99", 0, row_count=60).assign(age=[-99, -99, *np.arange(58) ** 2 % 59 % 23 + 20])
    result = infer_with_default_answers(frame)
    assert result.settings == {"missing_values": [{"value": -99, "columns": ["age"]}]}
    np.testing.assert_array_equal(result.values, frame[2:])


def test_short_sentinel_occurring_once_per_column_is_detected():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"starch": rng.integers(5, 24, 70), "sugar": rng.integers(0, 16, 70), "salt": rng.integers(0, 9, 70) * 30}
    )
    frame.loc[7] = -1
    assert infer_with_default_answers(frame).settings == {"missing_values": [-1]}


def test_multiple_sentinels_in_one_column_are_detected():
    frame = make_clean_frame("likert", 0, row_count=200)
    frame.iloc[:12, 0] = [97, 98, 99] * 4
    assert infer_with_default_answers(frame).settings == {"missing_values": [97, 98, 99]}


def test_sentinel_in_later_batch_is_detected():
    frame = make_example_frame(250_000)[VARIABLES]
    frame.loc[[140_000, 141_000, 249_000], "flow"] = 54321
    with pytest.raises(Questions, match="54321 occurs in 3 cells of 'flow'"):
        infer_table(frame)


def test_sentinel_is_preserved_in_identifier_column(tmp_path):
    FRAME.assign(id=np.arange(40) * 111, flow=[999, *FRAME["flow"][1:]]).to_csv(tmp_path / "t.csv", index=False)
    assert 999 in read_and_clean_table(tmp_path / "t.csv", missing_values=[999]).labels["id"]


def replace_first_values(values, column="flow", frame=FRAME):
    return frame.assign(**{column: [*values, *frame[column][len(values) :].astype(str)]})


@pytest.mark.parametrize("na_value", [":", ": c", "***", "..", "#NULL!"])
def test_na_symbol_is_parsed_as_missing_and_reported(na_value):
    result = infer_table(replace_first_values([na_value, na_value]))
    np.testing.assert_array_equal(result.values, FRAME[VARIABLES][2:])
    assert result.table.notes == [f"Read {na_value!r} as missing, in 2 cells."]


def test_flags_are_stripped_and_counted_by_default_answer():
    frame = replace_first_values(["22.4 p", "19.8ep", "21 (e)", "20.5*"])
    result = infer_with_default_answers(frame)
    assert result.values[:4, 1].tolist() == [22.4, 19.8, 21, 20.5]
    assert "4 flagged cells" in result.table.notes[0]
    assert len(infer_table(frame, flags="missing").values) == 36


@pytest.mark.parametrize("labels", [["1st", "2nd", "3rd", "4th"], ["12a", "12b", "13a", "13b"], ["1b", "2b"] * 2])
def test_names_resembling_flagged_numbers_are_labels(labels):
    assert infer_table(FRAME.assign(grade=labels * 10)).get_role("grade") == "label"


def test_censored_values_are_parsed_as_their_limits():
    frame = replace_first_values(["<0.5", "< 2", "≤1", ">2400"])
    result = infer_with_default_answers(frame)
    assert result.settings == {"nondetects": "half"}
    assert result.table.censored_counts == {"flow": 4}
    assert result.values[:4, 1].tolist() == [0.5, 2, 1, 2400]


def test_mostly_censored_column_is_excluded_unless_in_variables():
    frame = replace_first_values(["<1"] * 36)
    assert infer_with_default_answers(frame).settings == {"nondetects": "half", "exclude": ["flow"]}
    assert infer_table(frame, nondetects="half", variables=VARIABLES).table.censored_counts == {"flow": 36}


@pytest.mark.parametrize("text", ["ND", "<LOD", "bdl"])
def test_nondetect_without_limit_is_not_proposed_as_missing_value(text):
    with pytest.raises(PcaflowError, match=r"row 1, column 'flow'.*gives no limit") as error_info:
        infer_table(replace_first_values([text]))
    assert "missing_values" not in str(error_info.value)


def test_text_in_numeric_column_is_proposed_as_missing_value():
    result = infer_with_default_answers(replace_first_values(["refused", "don't know", "refused"]))
    assert result.settings == {"missing_values": ["refused", "don't know"]}
    assert len(result.values) == 37


@pytest.mark.parametrize(
    ("missing_rows", "expected_settings"),
    [
        ({"flow": range(30)}, {"exclude": ["flow"]}),
        ({"flow": range(18)}, {"exclude": ["flow"]}),
        ({"flow": range(6), "ph": range(6, 11)}, {"max_dropped": 0.3}),
        ({name: range(6 * index, 6 * index + 6) for index, name in enumerate(VARIABLES)}, {"missing": "model"}),
        ({"flow": range(36), "ph": range(11)}, {"exclude": ["flow"], "max_dropped": 0.3}),
    ],
)
def test_default_answer_when_incomplete_rows_exceed_max_dropped(missing_rows, expected_settings):
    frame = FRAME.copy()
    for name, row_indices in missing_rows.items():
        frame.loc[row_indices, name] = None
    assert infer_with_default_answers(frame).settings == expected_settings


def test_repeated_header_is_dropped_by_default_answer():
    frame = FRAME.rename(columns={"depth": "depth (m)"}).astype(str)
    frame.loc[20] = list(frame)
    assert infer_with_default_answers(frame).dropped_rows == [(21, "a repeated header", "site")]


def test_included_text_column_raises_error_naming_value():
    with pytest.raises(PcaflowError, match="'wet' is not a number") as error_info:
        infer_table(FRAME.assign(state=["wet", "dry"] * 20), include=["state"])
    assert not isinstance(error_info.value, Questions)


def test_right_censored_limit_is_not_sentinel():
    assert infer_with_default_answers(replace_first_values([">999"] * 4)).settings == {"nondetects": "half"}


def test_huge_measurements_are_not_fill_values():
    assert not get_question_texts(FRAME.assign(mass=[1e33, *1e30 * FRAME["flow"][1:] / 20]))


def test_column_of_asterisks_is_label():
    assert infer_table(FRAME.assign(significance=["*", "", "***", "**"] * 10)).get_role("significance") == "label"
