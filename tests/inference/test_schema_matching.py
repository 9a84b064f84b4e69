"""Column selection settings, label values, and matching of new rows to a schema."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.inference.schema_matching import build_matched_table, iter_matched_batches, scan_matched_shard
from pcaflow.provenance.files import to_json
from pcaflow.provenance.records import validate_record
from pcaflow.readers.dispatch import read_source
from pcaflow.settings.steps import build_read_options
from pcaflow.storage.migrations import migrate_record
from pcaflow.storage.model import load_verified_model
from pcaflow.table.schema import TableSchema
from pcaflow.table.shard_reader import open_converted_shard
from pcaflow.table.table import Table
from tests.inference.synthetic import get_default_settings, infer_table, make_reader
from tests.support import ROOT, make_example_frame, read_and_clean_table, read_csv, read_json, run_rules

FRAME = make_example_frame()
VARIABLES = ["depth", "flow", "load", "ph"]
SHUFFLED = np.random.default_rng(0).permutation(40)


def match_schema(reader, schema, *arguments):
    shard, cleaning = scan_matched_shard(reader, schema, *arguments)
    return build_matched_table([shard], schema, cleaning)


def match_values(frame, schema):
    """Return the matched values, asserting that `match_schema` and `iter_matched_batches` agree."""
    reader = make_reader(frame)
    table = match_schema(reader, schema, "new")
    values = np.vstack([batch.values for _, batch in table.iter_batches(lambda _: reader)])
    np.testing.assert_array_equal(
        values, np.vstack([batch.values for batch in iter_matched_batches(reader, schema, "new")])
    )
    return values


def test_column_settings_accept_names_and_patterns():
    frame = FRAME.assign(**{"LFQ a": FRAME["flow"] ** 2, "LFQ b": FRAME["ph"] ** 2, "LFQ id": SHUFFLED})
    result = infer_table(frame, variables=[{"matches": "^LFQ "}, "DEPTH"], labels=["LFQ id"])
    assert result.table.variables == ["depth", "LFQ a", "LFQ b"]
    assert [result.get_role(name) for name in ("site", "flow", "LFQ id")] == ["label", "left out", "label"]
    assert infer_table(frame, exclude=[{"matches": "(?i)^lfq"}], include=["LFQ a"]).table.variables == [
        *VARIABLES,
        "LFQ a",
    ]
    with pytest.raises(PcaflowError, match="labels: no column matches 'lfq'"):
        infer_table(frame, labels=[{"matches": "lfq"}])
    with pytest.raises(PcaflowError, match="variables: column 'ph' cannot be analyzed"):
        infer_table(frame, variables=VARIABLES, exclude=["ph"])


def test_invalid_value_outside_variables_is_ignored():
    assert len(infer_table(FRAME.assign(ph=["#REF!", *["1.5"] * 39]), variables=["depth", "flow"]).values) == 40


def test_categories_are_read_as_nullable_text():
    reader = make_reader(FRAME.assign(soil=["clay", "none", "NA", None] * 10, grade=SHUFFLED % 3))
    table = infer_table(reader.source, categories=["soil", "grade"], missing="mean").table
    ((_, batch),) = table.iter_batches(lambda _: reader)
    assert batch.categories["soil"][:4].to_pylist() == ["clay", "none", None, None]
    assert (table.variables, table.missing_counts) == (VARIABLES, {"soil": 20})


@pytest.mark.parametrize("numeric_names", [[], ["ph"]])
def test_variables_may_include_categories(numeric_names):
    frame = FRAME.assign(soil=["clay", "sand"] * 20, grade=SHUFFLED % 3)
    table = infer_table(frame, variables=["soil", "grade", *numeric_names], categories=["soil", "grade"]).table
    assert (table.variables, table.categories, table.retained_row_count) == (numeric_names, ["soil", "grade"], 40)


def test_censoring_direction_is_preserved():
    reader = make_reader(FRAME.assign(flow=["<1", ">50", "NA", *["20.5"] * 37]))
    ((_, batch),) = infer_table(reader.source, nondetects="half").table.iter_batches(lambda _: reader)
    assert batch.censoring_direction[:3, 1].tolist() == [-1, 1, 0]
    assert np.count_nonzero(batch.censoring_direction) == 2


@pytest.mark.parametrize(
    "label_values",
    [
        pa.array([Decimal(10**17 + int(number)) for number in SHUFFLED], pa.decimal128(18, 0)),
        pa.array([Decimal(10**24 + int(number)) for number in SHUFFLED], pa.decimal128(30, 0)),
        pa.array([Decimal(f"1234567890123456.{number:03d}") for number in SHUFFLED], pa.decimal128(19, 3)),
        pa.array([2**64 - 1 - int(number) for number in SHUFFLED], pa.uint64()),
        pa.array([2**63 - 1 - int(number) for number in SHUFFLED], pa.int64()),
        pa.array(1e20 * (1 + SHUFFLED)),
    ],
    ids=lambda label_values: str(label_values.type),
)
def test_large_numeric_label_is_preserved_exactly(tmp_path, label_values):
    pq.write_table(pa.table(FRAME).append_column("id", label_values), tmp_path / "t.parquet")
    assert read_and_clean_table(tmp_path / "t.parquet").labels["id"] == label_values.to_pylist()


def test_declaring_inferred_labels_gives_same_table(tmp_path):
    coordinates = {"lat": [f"48.{number * 5:02d}" for number in SHUFFLED], "lon": (SHUFFLED / 8).astype(str)}
    frame = FRAME.assign(**coordinates, month=SHUFFLED % 12 + 1, county=[f"{number:05d}" for number in SHUFFLED])
    frame.to_csv(tmp_path / "t.csv", index=False)
    first = read_and_clean_table(tmp_path / "t.csv", supplementary=["ph"])
    second = read_and_clean_table(
        tmp_path / "t.csv", supplementary=["ph"], labels=first.table.get_names_by_role("label")
    )
    assert [(column.role, column.dtype) for column in second.table.columns] == [
        (column.role, column.dtype) for column in first.table.columns
    ]
    assert second.labels == first.labels
    assert second.labels["lat"] == list(map(float, coordinates["lat"]))


def test_measurement_declared_as_label_stays_numeric(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False, float_format="%.4f")
    assert read_and_clean_table(tmp_path / "t.csv", labels=["load"]).labels["load"] == FRAME["load"].tolist()


@pytest.mark.parametrize(
    ("labels", "expected_name"),
    [
        ({"gender": SHUFFLED % 2 + 1}, "row 1"),
        ({"arm": ["dose", "sham"] * 20}, "row 1"),
        ({"gender": SHUFFLED % 2 + 1, "id": np.arange(40) * 3 + 7}, "id 7"),
        ({"id": np.arange(40) * 3, "site": FRAME["site"]}, "Zürich 0"),
        ({"site": [*FRAME["site"][:39], "Zürich 0"]}, "Zürich 0 (row 1)"),
    ],
)
def test_row_name_is_unique_label_or_row_number(labels, expected_name):
    reader = make_reader(FRAME[VARIABLES].assign(**labels))
    table = infer_table(reader.source).table
    ((_, batch),) = table.iter_batches(lambda _: reader, with_labels=True)
    assert table.format_row_name(table.get_row_labels(batch, 0), 1) == expected_name


def test_dropped_rows_have_label_unless_excluded(tmp_path):
    FRAME.assign(flow=[1.5, None, *FRAME["flow"][2:]]).to_parquet(tmp_path / "t.parquet")
    for exclude, expected_label in (([], "Zürich 1"), (["site"], "")):
        results_directory = run_rules(tmp_path, "dropped_rows.csv", source="t.parquet", exclude=exclude)
        dropped = read_csv(results_directory / "dropped_rows.csv", keep_default_na=False)
        assert dropped.to_numpy().tolist() == [["t.parquet", 2, "missing value in flow", expected_label]]


def test_detectors_do_not_run_on_new_rows():
    schema = validate_record(TableSchema, json.loads(to_json(infer_table(FRAME).table.schema)))
    new_frame = FRAME[VARIABLES].assign(flow=np.arange(1.0, 41), ph=[-9999] * 5 + [2.5] * 35)
    new_frame = pd.concat([new_frame, new_frame.sum().to_frame().T])
    np.testing.assert_array_equal(match_values(new_frame.rename(columns=str.upper).iloc[:, ::-1], schema), new_frame)


def test_totals_are_dropped_only_from_training_data():
    frame = pd.concat([FRAME, FRAME[VARIABLES].sum().to_frame().T])
    schema = infer_table(frame).table.schema
    assert [
        match_schema(make_reader(frame), schema, "t", is_training_data).retained_row_count
        for is_training_data in (True, False)
    ] == [
        40,
        41,
    ]


@pytest.mark.parametrize("present_name", ["t", "T"])
def test_column_matches_at_most_one_variable(present_name):
    frame = FRAME.rename(columns={"depth": "t", "flow": "T"})
    schema, missing_name = infer_table(frame).table.schema, present_name.swapcase()
    np.testing.assert_array_equal(match_values(frame.iloc[:, ::-1], schema), FRAME[VARIABLES])
    with pytest.raises(PcaflowError, match=f"lacks columns that the model needs: '{missing_name}'"):
        match_values(frame.drop(columns=missing_name), schema)


def test_label_does_not_match_variable_differing_in_case():
    frame = FRAME.rename(columns={"site": "Depth"})
    with pytest.raises(PcaflowError, match="needs: 'depth'"):
        match_values(frame.drop(columns="depth"), infer_table(frame).table.schema)


def test_partition_column_matches_at_most_one_column_of_another(tmp_path):
    frame = FRAME.rename(columns={"depth": "t", "flow": "T"})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.drop(columns="t").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(PcaflowError, match=r"b\.csv lacks 't'"):
        run_rules(tmp_path, "steps/table.json", source="*.csv")


def test_duplicate_column_name_is_rejected_unless_in_training_data(tmp_path):
    FRAME.assign(extra=FRAME["ph"] ** 2).to_csv(tmp_path / "t.csv", index=False, header=[*FRAME, "flow"])
    read_metadata = read_source(
        tmp_path / "t.csv", "csv", tmp_path / "read", build_read_options(get_default_settings(), "csv")
    )
    reader = open_converted_shard(tmp_path / "read", read_metadata)
    with pytest.raises(PcaflowError, match="more than one column named 'flow'"):
        match_schema(reader, infer_table(FRAME).table.schema, "t.csv")
    assert match_schema(reader, read_and_clean_table(tmp_path / "t.csv").table.schema, "t.csv").retained_row_count == 40


@pytest.mark.parametrize(("text", "setting"), [("<5", {"nondetects": "half"}), ("5 p", {"flags": "strip"})])
def test_new_rows_are_parsed_with_fit_settings(text, setting):
    frame = FRAME.assign(flow=["7.5", text] * 20)
    assert match_values(frame, infer_table(FRAME, **setting).table.schema)[1, 1] == 5
    for match_function in (match_schema, lambda *arguments: list(iter_matched_batches(*arguments))):
        with pytest.raises(PcaflowError, match=f"new, row 2, column 'flow': '{text}'.*{next(iter(setting))}"):
            match_function(make_reader(frame), infer_table(FRAME).table.schema, "new")


def test_table_json_round_trip():
    table = infer_table(FRAME.assign(count=SHUFFLED, flow=[None, *FRAME["flow"][1:]]), supplementary=["ph"]).table
    loaded = Table.from_json(json.loads(to_json(table.to_json())))
    assert loaded == table
    assert (loaded.variables, loaded.labels) == (["depth", "flow", "load", "count"], table.labels)


def test_format_1_table_and_schema_load():
    results_directory = ROOT / "tests/stored/format-1/results/survey"
    stored = read_json(results_directory / "steps/table.json")

    def load_table():
        return Table.from_json(migrate_record(stored, "steps/table.json", 1, "table.json"))

    table = load_table()
    assert (table.variables, table.retained_row_count, table.source_format.delimiter) == (VARIABLES, 19, ",")
    np.testing.assert_array_equal(
        match_values(FRAME, load_verified_model(results_directory)[0].schema), FRAME[VARIABLES]
    )
    stored["segments"][0] |= {"opening_total": 2, "totals_row": 20}
    reader = make_reader(FRAME[:21])
    assert [batch.row_numbers.tolist() for _, batch in load_table().iter_batches(lambda _: reader)] == [
        [1, *range(3, 20)]
    ]
