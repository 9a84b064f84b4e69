from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import compute_block_row_count
from pcaflow.readers.examples import write_nata_workbook
from tests.support import ROOT, compute_reference_eigenvalues, make_example_frame, read_and_clean_table

FRAME = make_example_frame()
VARIABLES = ["depth", "flow", "load", "ph"]
PERMUTATION = np.random.default_rng(0).permutation(40)


@pytest.fixture(params=["csv", "parquet"])
def save_frame(request, tmp_path):
    def write_frame(frame):
        path = tmp_path / f"table.{request.param}"
        getattr(frame, f"to_{request.param}")(path, index=False)
        return path

    return write_frame


def replace_value(value, row=5, column="flow", frame=FRAME):
    frame = frame.astype({column: str}) if isinstance(value, str) else frame.copy()
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("county", [f"{number * 1001:05d}" for number in PERMUTATION], "it holds codes"),
        ("account", [f"{10**17 + number}" for number in PERMUTATION], "it holds codes"),
        ("n", range(1, 41), "it counts the rows"),
        ("n", range(40, 0, -1), "it counts the rows"),
        ("n", np.delete(np.arange(1, 45), [3, 17, 18, 30]), "it counts the rows"),
        ("Subject", PERMUTATION * 7, "its name marks an identifier or a date"),
        ("Sample No.", PERMUTATION * 7, "its name marks an identifier or a date"),
        ("customerid", PERMUTATION * 7, "its name marks an identifier or a date"),
        ("id", PERMUTATION * 7 + 100, "its name marks an identifier or a date"),
        ("PatientID", PERMUTATION * 7, "its name marks an identifier or a date"),
        ("sample_id", PERMUTATION // 2, "its name marks an identifier or a date"),
        ("sample date", 46000 + PERMUTATION * 3, "its name marks an identifier or a date"),
        ("day", 20260100 + PERMUTATION % 28 + 1, "it holds dates"),
        ("day", pd.array([None, *(19991231 + 10_000 * PERMUTATION[1:])], "Int64"), "it holds dates"),
        ("month", 202601 + PERMUTATION % 12, "it holds dates"),
        ("taken", 20261231235900 + PERMUTATION, "it holds dates"),
        ("Timestamp", 1.79e9 + PERMUTATION / 8, "it holds dates"),
        ("day", pd.date_range("2026-01-01", periods=40), "it holds dates"),
        ("day", pd.date_range("2026-01-01", periods=40).strftime("%d.%m.%Y"), "it holds dates"),
        ("day", pd.date_range("2026-01-01", periods=40).strftime("%m/%d/%y"), "it holds dates"),
        ("wet", PERMUTATION % 2 == 0, "it holds text"),
    ],
)
def test_label_columns_are_inferred(save_frame, name, values, reason):
    cleaned = read_and_clean_table(save_frame(FRAME.assign(**{name: values})))
    assert cleaned.table.variables == VARIABLES
    assert (cleaned.get_column(name).role, cleaned.get_column(name).reason) == ("label", reason)
    if reason == "it holds codes":
        assert cleaned.labels[name] == values


@pytest.mark.parametrize("name", ["count", "acid", "Price index", "lines of code", "NO", "cases", "Cell number"])
def test_integer_column_is_a_variable(save_frame, name):
    assert name in read_and_clean_table(save_frame(FRAME.assign(**{name: PERMUTATION * 3}))).table.variables


@pytest.mark.parametrize("values", [20260110 + PERMUTATION, 200_000 + 100 * PERMUTATION, 2026011 + PERMUTATION % 9])
def test_integers_that_only_resemble_dates_are_a_variable(save_frame, values):
    assert "people" in read_and_clean_table(save_frame(FRAME.assign(people=values))).table.variables


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_unnamed_index_is_a_label(tmp_path, suffix):
    getattr(FRAME.set_axis(PERMUTATION * 5), f"to_{suffix}")(tmp_path / f"t.{suffix}")
    cleaned = read_and_clean_table(tmp_path / f"t.{suffix}")
    assert cleaned.table.variables == VARIABLES
    assert sum(column.reason.endswith(" index") for column in cleaned.table.labels) == 1


def test_settings_override_inference_case_insensitively(save_frame):
    path = save_frame(FRAME.assign(id=PERMUTATION, version=["1.10", "1.1"] * 20))
    cleaned = read_and_clean_table(path, include=["ID"], labels=["VERSION", " Ph"], exclude=["Load"])
    assert cleaned.table.variables == ["depth", "flow", "id"]
    assert cleaned.labels["version"][:2] == ["1.10", "1.1"]


def test_code_beyond_preview_keeps_leading_zero(save_frame):
    frame = make_example_frame(60_000).assign(area=[str(10_000 + index % 999) for index in range(60_000)])
    assert (
        read_and_clean_table(save_frame(replace_value("01001", 59_000, "area", frame))).labels["area"][59_000]
        == "01001"
    )


@pytest.mark.parametrize("setting", ["labels", "exclude", "include", "supplementary"])
def test_misspelled_column_error_suggests_closest_name(save_frame, setting):
    with pytest.raises(PcaflowError, match=f"{setting}: there is no column 'dpeth'. Did you mean 'depth'"):
        read_and_clean_table(save_frame(FRAME), **{setting: ["dpeth"]})


@pytest.mark.parametrize("value", ["<0.5", "ND", "12 kg", "5%", "#DIV/0!", "1e999", "-Infinity", "1.2.3", np.inf])
def test_invalid_value_beyond_preview_is_reported_with_location(save_frame, value):
    path = save_frame(replace_value(value, 4998, frame=make_example_frame(5200)))
    row = 5000 if path.suffix == ".csv" else 4999
    with pytest.raises(PcaflowError, match=f"row {row}, column 'flow': '(-?inf|{value})'"):
        read_and_clean_table(path)


@pytest.mark.parametrize("nondetect", ["<0.5", "ND"])
def test_mostly_censored_column_raises_error(save_frame, nondetect):
    with pytest.raises(PcaflowError, match=f"column 'flow': '{nondetect}'"):
        read_and_clean_table(save_frame(FRAME.assign(flow=[nondetect] * 35 + ["1.5"] * 5)))


@pytest.mark.parametrize(
    ("value", "na_values"),
    [(np.nan, []), ("NA", []), (" n/a ", []), ("NULL", []), ("-", []), ("<0.5", ["<0.5"]), (-999.0, [-999])],
)
def test_missing_values_are_dropped_and_listed(save_frame, value, na_values):
    cleaned = read_and_clean_table(save_frame(replace_value(value)), missing_values=na_values)
    assert [reason for _, reason in cleaned.dropped_rows] == ["missing value in flow"]
    np.testing.assert_allclose(
        cleaned.fit_pca().spectrum.eigenvalues, compute_reference_eigenvalues(FRAME.drop(5)), rtol=1e-13
    )


def test_label_may_be_null_or_equal_an_na_value(save_frame):
    cleaned = read_and_clean_table(save_frame(FRAME.assign(land=["NA", "US"] * 20, id=[None, *range(7, 280, 7)])))
    assert len(cleaned.values) == 40
    assert (cleaned.labels["land"][0], cleaned.labels["id"][:2]) == ("NA", [None, 7])


def test_dropping_over_20_percent_of_rows_raises_error(save_frame):
    frame = FRAME.copy()
    frame.loc[:7, "flow"] = None
    assert len(read_and_clean_table(save_frame(frame)).values) == 32
    frame.loc[8, "ph"] = None
    with pytest.raises(PcaflowError, match=r"9 of 40 rows.*'flow' 8, 'ph' 1"):
        read_and_clean_table(save_frame(frame))
    assert len(read_and_clean_table(save_frame(frame), max_dropped=0.3).values) == 31
    with pytest.raises(PcaflowError, match="column 'flow': the value is missing"):
        read_and_clean_table(save_frame(frame), missing="error")


def test_missing_values_to_impute_are_retained_and_counted(save_frame):
    frame = FRAME.copy()
    frame.loc[:14, "flow"] = None
    frame.loc[20, VARIABLES] = None
    cleaned = read_and_clean_table(save_frame(frame), missing="mean")
    assert cleaned.table.missing_counts == {"flow": 15}
    assert [reason for _, reason in cleaned.dropped_rows] == ["no value in any analysed column"]


def test_fully_censored_column_raises_error(save_frame):
    with pytest.raises(PcaflowError, match="column 'flow': '<1'"):
        read_and_clean_table(save_frame(FRAME.assign(flow="<1")))


def append_aggregate_rows(frame, labels, decimals=12):
    aggregations = {
        "Total": "sum",
        "Average": "mean",
        "Mean:": "mean",
        "SD": "std",
        "Min": "min",
        "Max": "max",
        "n": "count",
    }
    rows = [{"site": label, **frame[VARIABLES].agg(aggregations[label]).round(decimals)} for label in labels]
    return pd.concat([frame, pd.DataFrame(rows)])


@pytest.mark.parametrize("decimals", [2, 12])
@pytest.mark.parametrize("labels", ["Total", "Mean: SD", "Total Average", "n Min Max Average SD", "Average Total Max"])
def test_trailing_aggregate_rows_are_dropped(save_frame, labels, decimals):
    cleaned = read_and_clean_table(save_frame(append_aggregate_rows(FRAME, labels.split(), decimals)))
    np.testing.assert_array_equal(cleaned.values, FRAME[VARIABLES])
    assert [reason for _, reason in cleaned.dropped_rows] == ["a summary of the rows above"] * len(labels.split())


def test_leading_total_row_is_dropped(save_frame):
    total = {"site": "Whole country", **FRAME[VARIABLES].sum(), "ph": FRAME["ph"].mean()}
    cleaned = read_and_clean_table(save_frame(pd.concat([pd.DataFrame([total]), FRAME])))
    np.testing.assert_array_equal(cleaned.values, FRAME[VARIABLES])
    assert [reason for _, reason in cleaned.dropped_rows] == ["a total of the rows below"]


@pytest.mark.parametrize(("column_count", "count"), [(6, 1), (20, 3)])
def test_duplicate_first_row_of_sparse_counts_is_not_a_total(save_frame, column_count, count):
    counts = np.random.default_rng(0).integers(3, size=(40, column_count))
    counts[:, :3] = counts[:2] = 0
    counts[:2, :3] = count
    assert len(read_and_clean_table(save_frame(pd.DataFrame(counts).add_prefix("term "))).values) == 40


def test_sorted_integer_column_is_a_variable(save_frame):
    assert "age" in read_and_clean_table(save_frame(FRAME.assign(age=np.sort(PERMUTATION // 2 + 20)))).table.variables


def test_aggregate_rows_across_batch_boundary_are_dropped(tmp_path):
    row_count = compute_block_row_count(5) - 1
    append_aggregate_rows(make_example_frame(row_count), ["Total", "SD", "Max"]).to_parquet(
        tmp_path / "t.parquet", index=False
    )
    assert len(read_and_clean_table(tmp_path / "t.parquet").values) == row_count


@pytest.mark.parametrize("label", ["Total", "Average", "Max", "SD"])
def test_data_row_with_aggregate_label_is_retained(save_frame, label):
    assert len(read_and_clean_table(save_frame(replace_value(label, 39, "site"))).values) == 40


@pytest.mark.parametrize("row_count", [40, 5000])
@pytest.mark.parametrize("aggregate_label", ["Total", "Average"])
def test_data_rows_with_aggregate_label_are_retained_above_aggregate_row(save_frame, row_count, aggregate_label):
    assert (
        len(
            read_and_clean_table(
                save_frame(append_aggregate_rows(make_example_frame(row_count).assign(site="SD"), [aggregate_label], 2))
            ).values
        )
        == row_count
    )


def test_zero_and_missing_weights_are_dropped_and_negative_rejected(save_frame):
    frame = FRAME.assign(people=[0, None, *range(10, 390, 10)])
    assert [reason for _, reason in read_and_clean_table(save_frame(frame), weights="people").dropped_rows] == [
        "its weight is zero",
        "missing value in people",
    ]
    with pytest.raises(PcaflowError, match="column 'people': the weight -1 is negative"):
        read_and_clean_table(save_frame(replace_value(-1, column="people", frame=frame)), weights="people")


def test_parquet_dtypes_are_converted_or_excluded(tmp_path):
    frame = FRAME.assign(
        site=FRAME["site"].astype("category"),
        flow=[Decimal(str(value)) for value in FRAME["flow"]],
        ph=FRAME["ph"].astype("float32"),
        id=2**62 + PERMUTATION,
        tags=[["a"]] * 40,
    )
    frame.to_parquet(tmp_path / "t.parquet")
    cleaned = read_and_clean_table(tmp_path / "t.parquet")
    np.testing.assert_allclose(cleaned.values, FRAME[VARIABLES], rtol=1e-6)
    assert cleaned.labels["id"] == frame["id"].tolist()
    assert cleaned.get_column("tags").role == "left out"


def test_parquet_views_read_as_text_and_bytes(tmp_path):
    categories = ["lake", "river"] * 20
    table = pa.table(replace_value(np.nan))
    table = table.append_column("kind", pa.array(categories, pa.string_view()))
    table = table.append_column("raw", pa.array([b"\xff"] * 40, pa.binary_view()))
    pq.write_table(table, tmp_path / "t.parquet")
    cleaned = read_and_clean_table(tmp_path / "t.parquet")
    assert cleaned.labels["kind"] == categories[:5] + categories[6:]
    assert cleaned.get_column("raw").role == "left out"


@pytest.mark.parametrize("code_type", [str, int])
@pytest.mark.parametrize(("analysis", "expected_row_count"), [("nata2014", 60), ("nata2014_published", 70)])
def test_nata_filters_match_text_and_numeric_codes(tmp_path, code_type, analysis, expected_row_count):
    path = tmp_path / "nata.xlsx"
    write_nata_workbook(path, states=3, counties=10, tracts=60)
    pd.read_excel(path, dtype={"FIPS": code_type, "Tract": code_type}).to_excel(path, index=False)
    settings = yaml.safe_load((ROOT / "config.yaml").read_text())["analyses"][analysis]
    assert read_and_clean_table(path, **settings).values.shape == (expected_row_count, 43)


@pytest.mark.parametrize("missing_value", [None, np.nan])
def test_row_filter_treats_nan_and_null_as_empty(tmp_path, missing_value):
    batch = pa.array([missing_value, *[7.0] * (len(FRAME) - 1)])
    pq.write_table(pa.table(FRAME).append_column("batch", batch), tmp_path / "t.parquet")
    rule = {"column": "batch", "matches": "^$", "reason": "no batch"}
    assert read_and_clean_table(tmp_path / "t.parquet", labels=["batch"], drop_rows=[rule]).dropped_rows == [
        (1, "no batch")
    ]
