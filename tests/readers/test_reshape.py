"""Transposing, pivoting and joining metadata. Every table here is synthetic."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pcaflow.errors import PcaflowError
from pcaflow.settings.analysis import validate_settings
from tests.reading import read_table, read_with_answers, write_file
from tests.support import make_example_frame

FRAME = make_example_frame(12)
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(80, (30, 4)), columns=["c1", "c2", "t1", "t2"])
GENES = [f"gene{number}" for number in range(30)]
LONG_FRAME = FRAME.melt("site", var_name="analyte", value_name="result")
PIVOT = {"names": "analyte", "values": "result", "by": ["site"]}


def write_csv(tmp_path, frame, name="table.csv", **options):
    return write_file(tmp_path, frame.to_csv(index=False, **options), name)


def make_gene_frame(**annotations):
    return pd.concat([pd.DataFrame({"gene": GENES, **annotations}), COUNTS], axis=1)


def assert_transposed(table, expected_names=GENES):
    assert table.shard_reader.names == ["sample", *expected_names]
    assert table.frame["sample"].tolist() == list(COUNTS)
    np.testing.assert_array_equal(table.frame[expected_names], COUNTS.T)


@pytest.mark.parametrize("file_format", ["csv", "parquet", "xlsx"])
def test_samples_in_columns_are_transposed(tmp_path, file_format):
    frame, path = make_gene_frame(strand=["+", "-"] * 15), tmp_path / f"table.{file_format}"
    getattr(frame, {"xlsx": "to_excel"}.get(file_format, f"to_{file_format}"))(path, index=False)
    table = read_table(path, samples="columns")
    assert_transposed(table)
    assert len(table.shard_reader.schema) == 3


def test_annotation_and_counter_questions_are_raised_together(tmp_path):
    text = make_gene_frame(Start=range(30), Length=range(99, 129)).to_csv(index=False) + "__too_low_aQual,,,1,2,3,4\n"
    questions, table = read_with_answers(write_file(tmp_path, "A title\n" + text), samples="columns")
    assert questions[0].answer == {"exclude": ["Start", "Length"]}
    assert_transposed(table)
    assert list(table.read_metadata.iter_source_dropped_rows("t")) == [
        ("t (before it was turned)", 1, "above the header"),
        ("t (before it was turned)", 33, "a counter or a total"),
    ]


def test_numeric_key_column_supplies_the_variable_names(tmp_path):
    axis = np.arange(4000, 3880, -4)
    assert_transposed(
        read_table(write_csv(tmp_path, make_gene_frame(gene=axis)), samples="columns"), list(map(str, axis))
    )
    gene_ids = np.random.default_rng(0).permutation(axis)
    table = read_with_answers(
        write_csv(tmp_path, make_gene_frame(gene=gene_ids).rename(columns={"gene": "GeneID"})), samples="columns"
    )[1]
    assert_transposed(table, list(map(str, gene_ids)))


def test_selector_of_a_source_column_applies_before_transposing(tmp_path):
    user_settings = {"samples": "columns", "exclude": ["t2", "gene3"]}
    table = read_table(write_csv(tmp_path, make_gene_frame()), **user_settings)
    assert table.frame["sample"].tolist() == ["c1", "c2", "t1"]
    assert table.frame["gene3"].isna().all()
    assert table.read_metadata.remove_applied_settings(validate_settings(**user_settings)).exclude == ["gene3"]


@pytest.mark.parametrize("decimal", ".,")
def test_transposing_preserves_censored_values_and_precision(tmp_path, decimal):
    frame = make_gene_frame().assign(c1=[1 / 3] * 30, t1=[1.234] * 30, c2=["<5", *COUNTS["c2"][1:]])
    actual = read_table(write_csv(tmp_path, frame, sep=";", decimal=decimal), samples="columns").frame["gene0"]
    assert actual[2] == "<5"
    assert [float(actual[row].replace(decimal, ".")) for row in (1, 3)] == [1 / 3, 1.234]


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.permutations(range(len(LONG_FRAME))), st.integers(0, 8))
def test_pivot_matches_pandas_for_any_row_order_and_missing_pairs(tmp_path_factory, order, missing_count):
    long_frame = LONG_FRAME.iloc[order[missing_count:]]
    table = read_table(write_csv(tmp_path_factory.mktemp("long"), long_frame), pivot=PIVOT)
    expected = long_frame.pivot(index="site", columns="analyte", values="result")
    assert table.frame["site"].tolist() == long_frame["site"].unique().tolist()
    np.testing.assert_array_equal(table.frame.set_index("site").loc[expected.index, expected.columns], expected)
    assert any("is a missing value" in note for note in table.read_metadata.notes) == expected.isna().any(axis=None)


def test_pivot_preserves_censored_values_units_and_sample_labels(tmp_path):
    long_frame = LONG_FRAME.assign(
        unit=LONG_FRAME["analyte"].map({"depth": "m"}), bank=["left", "right"] * 24, run=range(48)
    )
    long_frame = long_frame.astype({"result": object})
    long_frame.loc[13, ["site", "result"]] = unicodedata.normalize("NFD", "Zürich\u00a01"), "<0.5"
    table = read_table(write_csv(tmp_path, long_frame), pivot=PIVOT)
    assert table.shard_reader.names == ["site", "bank", "depth", "flow", "load", "ph"]
    assert table.frame["flow"].tolist()[:2] == [str(FRAME["flow"][0]), "<0.5"]
    assert table.read_metadata.units == {"depth": "m"}
    assert "'run'" in table.read_metadata.notes[-1]
    long_frame.loc[5, "unit"] = "cm"
    with pytest.raises(PcaflowError, match="row 7 has 'depth' in cm, but an earlier row has it in m"):
        read_table(write_csv(tmp_path, long_frame), pivot=PIVOT)


def test_names_that_differ_in_case_are_reported_and_not_merged(tmp_path):
    table = read_table(write_csv(tmp_path, LONG_FRAME.replace({"depth": "Co", "flow": "CO"})), pivot=PIVOT)
    assert table.shard_reader.names[1:3] == ["Co", "CO"]
    assert table.read_metadata.notes[-1].endswith("not merged: 'Co', 'CO'.")


def test_duplicate_pairs_are_reported_and_aggregated(tmp_path):
    path = write_file(tmp_path, LONG_FRAME.to_csv(index=False) + "Zürich 2,ph,9\n")
    questions, table = read_with_answers(path, pivot=PIVOT)
    assert "Zürich 2 · ph (rows 40, 50)" in questions[0].text
    assert table.frame["ph"][3] == (FRAME["ph"][2] + 9) / 2
    actual = [read_table(path, pivot=PIVOT | {"repeats": method}).frame["ph"][3] for method in ("first", "last")]
    assert actual == [FRAME["ph"][2], 9]


def test_metadata_is_joined_by_key(tmp_path):
    metadata_frame = pd.DataFrame({"id": ["t2", "x", "c2", "c1", "c1"], "dose": [2.5, 9, 0.5, 0, 0]})
    write_csv(tmp_path, metadata_frame, "metadata.csv")
    table = read_table(write_csv(tmp_path, make_gene_frame()), samples="columns", metadata="metadata.csv")
    np.testing.assert_array_equal(table.frame["dose"], [0, 0.5, np.nan, 2.5])
    assert table.read_metadata.label_reasons["dose"] == "it comes from metadata.csv"
    assert [note.rpartition(": ")[2] for note in table.read_metadata.notes[-3:]] == ["'t1'.", "'x'.", "'c1'."]
    write_csv(tmp_path, metadata_frame.assign(dose=range(5)), "metadata.csv")
    with pytest.raises(PcaflowError, match="repeats 1 key with different values: 'c1'"):
        read_table(tmp_path / "table.csv", samples="columns", metadata="metadata.csv")


def test_metadata_keys_that_match_column_names_suggest_transposing(tmp_path):
    write_csv(tmp_path, pd.DataFrame({"id": list(COUNTS), "group": list("cctt")}), "metadata.csv")
    assert read_with_answers(write_csv(tmp_path, make_gene_frame()), metadata="metadata.csv")[1].frame[
        "group"
    ].tolist() == list("cctt")


def test_row_counters_do_not_join_by_position(tmp_path):
    path = write_csv(tmp_path, FRAME.assign(number=range(12)))
    write_csv(tmp_path, pd.DataFrame({"line": range(12)[::-1], "group": list("abcdefghijkl")}), "metadata.csv")
    with pytest.raises(PcaflowError, match="set `on` to the key column"):
        read_table(path, metadata="metadata.csv")
    assert read_table(path, metadata=yaml.safe_load("{source: metadata.csv, on: number}")).frame["group"][2] == "l"


@pytest.mark.parametrize(
    ("user_settings", "expected_message"),
    [
        ({"samples": "columns", "pivot": PIVOT}, "Keep one"),
        ({"pivot": PIVOT | {"by": ["Result"]}}, "different columns"),
        ({"header": 0, "header_rows": 2}, "there is no header"),
        ({"metadata": {"source": "a.csv", "by": "id"}}, "metadata"),
    ],
)
def test_inconsistent_settings_are_rejected(user_settings, expected_message):
    with pytest.raises(PcaflowError, match=expected_message):
        validate_settings(**user_settings)
