"""Headers, whitespace delimiters, stray quotes and wide tables. Every table here is synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcaflow.errors import PcaflowError
from tests.reading import read_table, read_with_answers, write_file
from tests.support import make_example_frame, read_and_clean_table

FRAME = make_example_frame()
NUMERIC_FRAME = FRAME.iloc[:, 1:]
CSV_TEXT = FRAME.to_csv(index=False)
HEADER_LINE, *DATA_LINES = CSV_TEXT.splitlines(keepends=True)
DATA_TEXT = "".join(DATA_LINES)
JOINED_NAMES = ["site", "water mean", "water top", "soil mean", "soil top"]


def assert_values_equal(table, expected=NUMERIC_FRAME):
    np.testing.assert_array_equal(table.frame[list(expected)].astype(float), expected)


@pytest.mark.parametrize(
    ("extra_lines", "expected_units", "expected_descriptions"),
    [
        (",m,l/s,kg,pH\n", {"depth": "m", "flow": "l/s", "load": "kg", "ph": "pH"}, {}),
        (",,(m³ s-1),,\n", {"flow": "m³ s-1"}, {}),
        (",%,%,%,%\n", dict.fromkeys(NUMERIC_FRAME, "%"), {}),
        (",How deep?,How fast?,How much?,\n{0},{1},{2},{3},{4}\n", {}, {"depth": "How deep?"}),
        (",Depth,Speed,Mass,Acidity\n,[m],[m/s],[g],\n", {"depth": "m", "flow": "m/s", "load": "g"}, {"ph": "Acidity"}),
    ],
)
def test_unit_and_description_rows_are_detected(tmp_path, extra_lines, expected_units, expected_descriptions):
    table = read_table(write_file(tmp_path, "A title\n" + HEADER_LINE + extra_lines + DATA_TEXT))
    assert table.read_metadata.units == expected_units
    assert table.read_metadata.descriptions.items() >= expected_descriptions.items()
    assert table.frame.index[0] == 3 + extra_lines.count("\n")
    assert_values_equal(table)


@pytest.mark.parametrize(
    "first_row", ["ND,ND,ND,ND", "<1,<2,<3,<4", "error,error,error,error", ",lost,,", "1 p,2 e,3 b,4 p"]
)
def test_first_row_of_censored_or_flagged_values_is_data(tmp_path, first_row):
    assert (
        read_table(write_file(tmp_path, f"{HEADER_LINE}upstream,{first_row}\n{DATA_TEXT}")).frame["site"][2]
        == "upstream"
    )


def test_header_rows_setting_overrides_detection(tmp_path):
    assert (
        read_table(write_file(tmp_path, f"{HEADER_LINE},m,m,m,m\n{DATA_TEXT}"), header_rows=1).frame["flow"][2] == "m"
    )
    assert_values_equal(read_table(write_file(tmp_path, f"{HEADER_LINE},1,2,3,4\n{DATA_TEXT}"), header_rows=2))


@pytest.mark.parametrize(
    ("header", "expected_names"),
    [
        ("site,water,water,soil,soil\n" + HEADER_LINE, list(FRAME)),
        ("site,water,,soil,\n,mean,top,mean,top\n", JOINED_NAMES),
        ("site,water,water,soil,soil\n,mean,top,mean,top\n", JOINED_NAMES),
    ],
)
def test_group_names_above_column_names_are_detected(tmp_path, header, expected_names):
    table = read_table(write_file(tmp_path, header + DATA_TEXT))
    assert table.shard_reader.names == expected_names
    np.testing.assert_array_equal(table.frame.iloc[:, 1:], NUMERIC_FRAME)


@pytest.mark.parametrize("first_line", [DATA_LINES[0], "x,1.5,ND,0.5,7.5\n"])
def test_missing_header_raises_a_question(tmp_path, first_line):
    questions, table = read_with_answers(write_file(tmp_path, first_line + DATA_TEXT))
    assert (questions[0].answer, questions[0].alternatives) == ({"header": 0}, [{"header": 1}])
    assert len(table.frame) == 41


@pytest.mark.parametrize("last_line", ["!table_end", "END", "# eof", "//", "```", "Source: an office, its survey"])
def test_trailing_comment_is_skipped(tmp_path, last_line):
    table = read_table(write_file(tmp_path, CSV_TEXT + last_line))
    assert table.read_metadata.skipped_rows == [(42, "a note, not a data row")]
    assert_values_equal(table)


@pytest.mark.parametrize("prefix_length", [3, 8, 12, 20])
def test_file_truncated_within_a_line_is_rejected(tmp_path, prefix_length):
    with pytest.raises(PcaflowError, match=r"row 42.*truncated"):
        read_and_clean_table(write_file(tmp_path, CSV_TEXT + DATA_LINES[20][:prefix_length]))


@pytest.mark.parametrize(
    "text",
    [
        NUMERIC_FRAME.to_string(index=False, float_format=str),
        NUMERIC_FRAME.to_string(float_format=str),
        NUMERIC_FRAME.to_csv(index=False, sep="\t").replace(
            f"{NUMERIC_FRAME['flow'][30]}\t", f"{NUMERIC_FRAME['flow'][30]}\t\t"
        ),
        NUMERIC_FRAME.to_csv(index=False, sep=" ").replace(
            f"{NUMERIC_FRAME['flow'][30]} ", f"{NUMERIC_FRAME['flow'][30]}  "
        ),
    ],
    ids=["aligned", "with row names", "a doubled tab", "a doubled space"],
)
def test_whitespace_runs_raise_a_delimiter_question(tmp_path, text):
    questions, table = read_with_answers(write_file(tmp_path, text, "table.out"))
    assert questions[0].answer == {"delimiter": "whitespace"}
    assert_values_equal(table)


@pytest.mark.parametrize("first_quoted_index", [0, 300])
def test_quotes_after_spaces_are_parsed(tmp_path, first_quoted_index):
    frame = make_example_frame(400).iloc[:, 1:]
    locations = [f"Ford {row}, East" if row >= first_quoted_index else "Ford" for row in range(400)]
    fields = [f'"{location}"' if "," in location else location for location in locations]
    lines = [
        f"{line}, {location}"
        for line, location in zip(frame.to_csv(index=False).split(), ["place", *fields], strict=True)
    ]
    table = read_table(write_file(tmp_path, "\n".join(lines)))
    assert table.frame["place"].tolist() == locations
    assert_values_equal(table, frame)


def test_trailing_commas_are_stripped(tmp_path):
    lines = FRAME.to_csv(index=False, sep=";", decimal=",").splitlines()
    path = write_file(tmp_path, "".join(line + "," * (number % 4) + "\n" for number, line in enumerate(lines, start=3)))
    np.testing.assert_array_equal(read_and_clean_table(path).values, NUMERIC_FRAME)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(1, 259), min_size=1, max_size=5), st.integers(0, 4), st.sampled_from("\t,;"))
def test_no_row_is_lost_between_ditto_marks(tmp_path_factory, ditto_indices, column_index, delimiter):
    """The ditto marks may be inside or beyond the lines used for dialect detection."""
    numeric_frame = make_example_frame(260).iloc[:, 1:]
    sites = pd.Series([None if row in ditto_indices else f"site{row}" for row in range(260)])
    frame = numeric_frame.copy()
    frame.insert(column_index, "site", sites.fillna("DITTO"))
    path = write_file(tmp_path_factory.mktemp("ditto"), frame.to_csv(index=False, sep=delimiter).replace("DITTO", '"'))
    try:
        table = read_table(path)
    except PcaflowError as error:
        assert error.questions[0].answer == {"quoting": False}
        table = read_table(path, quoting=False)
    assert table.frame["site"].tolist() == sites.ffill().tolist()
    assert_values_equal(table, numeric_frame)


def test_rows_between_stray_quotes_raise_a_question(tmp_path):
    text = CSV_TEXT.replace("Zürich 5,", '"Upper,').replace("Zürich 9,", 'Pipe 3",')
    assert_values_equal(read_with_answers(write_file(tmp_path, text))[1])


def make_wide_frame(row_count=20):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(row_count, 1200)).round(3)).add_prefix("g")
    frame.insert(0, "name", [f'say "{row}", twice' for row in range(row_count)])
    frame.insert(700, "count", rng.poisson(20, row_count))
    return frame.assign(group=["a", "two\nlines"] * (row_count // 2))


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ",")])
def test_a_wide_table_is_stored_as_one_matrix(tmp_path, delimiter, decimal):
    frame = make_wide_frame()
    frame.loc[7, "g9"] = np.nan
    table = read_table(write_file(tmp_path, frame.to_csv(index=False, sep=delimiter, decimal=decimal, na_rep="NA")))
    assert len(table.shard_reader.schema) == 4
    pd.testing.assert_frame_equal(table.frame.reset_index(drop=True), frame, check_dtype=False)
    batch = next(table.shard_reader.iter_batches(["G5", "name", "g2"]))
    values, arrow_columns = batch.split_columns(["G5", "name", "g2"])
    assert list(arrow_columns) == [1]
    np.testing.assert_array_equal(values[:, [0, 2]], frame[["g5", "g2"]])


def test_late_text_and_codes_remove_only_their_columns_from_the_matrix(tmp_path):
    frame = make_wide_frame(80).astype({"g3": object, "count": object})
    frame.loc[79, ["g3", "count"]] = "<0.5", "007"
    table = read_table(write_file(tmp_path, frame.to_csv(index=False)))
    assert len(table.shard_reader.matrix_columns) == 1199
    assert table.frame.loc[81, ["g3", "count"]].tolist() == ["<0.5", "007"]


def test_shards_of_a_wide_table_cover_each_row_once(tmp_path):
    frame = make_wide_frame(60).drop(columns="group")
    path = write_file(tmp_path, frame.to_csv(index=False))
    shards = [read_table(path, index, 3) for index in range(3)]
    assert sum(shard.read_metadata.row_count for shard in shards) == 61
    pd.testing.assert_frame_equal(
        pd.concat([shard.frame for shard in shards], ignore_index=True), frame, check_dtype=False
    )
