"""`keep_rows`, and `min` and `max` in row rules, from the reader to `apply` and `audit --deep`."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from pcaflow import PCA
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import PcaflowError
from pcaflow.settings.analysis import validate_settings
from tests.audit.test_deep import replace_source
from tests.support import (
    compute_reference_eigenvalues,
    make_example_frame,
    read_and_clean_table,
    read_csv,
    read_eigenvalues,
    run_cli,
    run_rules,
)

DATES = pd.date_range("2020-01-20 15:30", periods=40)


def make_frame():
    return make_example_frame().assign(state=["TX", "LA", "NY", "TX"] * 10, day=DATES.strftime("%Y-%m-%d"))


def write_table(frame, path):
    getattr(frame, {".csv": "to_csv", ".parquet": "to_parquet", ".xlsx": "to_excel"}[path.suffix])(path, index=False)
    return path


def list_kept_indices(path, **settings):
    return [int(site.split()[1]) for site in read_and_clean_table(path, **settings).labels["site"]]


def test_row_must_meet_every_keep_rule_and_no_drop_rule(tmp_path):
    frame = make_frame()
    cleaned = read_and_clean_table(
        write_table(frame, tmp_path / "t.csv"),
        keep_rows=[{"column": "STATE", "matches": "^(TX|LA)$"}, {"column": "day", "min": date(2020, 1, 25)}],
        drop_rows=[{"column": "depth", "min": 5.5, "max": 6}],
        max_dropped=0,
    )
    expected = frame[(frame.state != "NY") & (frame.day >= "2020-01-25") & ~frame.depth.between(5.5, 6)]
    np.testing.assert_array_equal(cleaned.values, expected.select_dtypes("float"))
    assert {reason for _, reason in cleaned.dropped_rows} == {
        "depth is from 5.5 to 6",
        "state does not match ^(TX|LA)$",
        "day is not at least 2020-01-25",
    }


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(("t.csv", DATES.strftime(template)) for template in ("%Y-%m-%dT%H:%M", "%Y/%m/%d", "%d.%m.%Y", "%Y%m%d")),
        ("t.csv", DATES.strftime("%YM%m")),
        ("t.parquet", DATES.tz_localize("Pacific/Honolulu")),
        ("t.parquet", DATES.date),
        ("t.xlsx", DATES),
    ],
)
def test_maximum_includes_its_whole_month(tmp_path, name, values):
    write_table(make_frame().assign(day=values)[::-1], tmp_path / name)
    rule = {"column": "day", "max": "2020-01"}
    results = run_rules(tmp_path, source=name, keep_rows=[rule, {"column": "day", "min": "2020-01"}], components=2)
    assert read_eigenvalues(results) == pytest.approx(compute_reference_eigenvalues(make_frame()[:12]))
    assert run_deep_audit(StoredResults(results, None))


def test_year_bounds_apply_to_dates(tmp_path):
    path = write_table(make_frame().assign(day=[f"{2000 + n // 4}Q{n % 4 + 1}" for n in range(40)]), tmp_path / "t.csv")
    assert list_kept_indices(path, keep_rows=[{"column": "day", "min": 2001, "max": "2002"}]) == list(range(4, 12))


@pytest.mark.parametrize("exclude", [[], ["dose"]])
def test_bounds_use_parsed_values(tmp_path, exclude):
    doses = ["-999", "", "Total", "<1", "1", "0.5", "2 p", ">2", *["3.5"] * 32]
    path = write_table(make_frame().assign(dose=doses), tmp_path / "t.csv")
    settings = {"missing_values": [-999], "exclude": exclude, "labels": [] if exclude else ["dose"]}
    kept_indices = list_kept_indices(path, keep_rows=[{"column": "dose", "max": 2}], **settings)
    assert kept_indices == [3, 4, 5, 6]
    assert list_kept_indices(path, drop_rows=[{"column": "dose", "min": 1}], **settings) == [0, 1, 2, 3, 5]


def test_single_precision_value_equals_its_bound(tmp_path):
    path = write_table(make_frame().assign(dose=np.float32([0.1, 0.3] * 20)), tmp_path / "t.parquet")
    assert list_kept_indices(path, labels=["dose"], keep_rows=[{"column": "dose", "max": 0.1}]) == list(range(0, 40, 2))


@pytest.mark.parametrize(("exclude", "expected_text"), [([], "'01/20/2020'"), (["day"], "another value")])
def test_ambiguous_date_is_an_error_that_quotes_no_excluded_value(tmp_path, exclude, expected_text):
    path = write_table(make_frame().assign(day=DATES.strftime("%m/%d/%Y")), tmp_path / "t.csv")
    with pytest.raises(PcaflowError, match=f"drop_rows: `min` and `max` expect dates .* has {expected_text}"):
        read_and_clean_table(path, exclude=exclude, drop_rows=[{"column": "day", "max": "2020-02-01"}])


def test_empty_selection_names_the_setting(tmp_path):
    rules = [{"column": "state", "matches": "TX"}, {"column": "state", "matches": "LA"}]
    with pytest.raises(PcaflowError, match="after applying `keep_rows`, whose rules a row must all meet"):
        read_and_clean_table(write_table(make_frame(), tmp_path / "t.csv"), keep_rows=rules)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({}, "needs `matches`, `min` or `max`"),
        ({"min": 3, "max": 2}, "must not exceed"),
        ({"min": 3, "max": "2020-01"}, "two numbers or two dates"),
        *(({"min": bound}, "a number, or a date") for bound in ("2020-02-30", "3/4/2020", True, float("nan"))),
    ],
)
def test_invalid_rule_is_rejected(conditions, message):
    with pytest.raises(PcaflowError, match=message):
        validate_settings(keep_rows=[{"column": "a"} | conditions])


def test_cli_apply_and_python_select_the_same_rows(tmp_path):
    frame = make_frame()
    write_table(frame, tmp_path / "t.csv")
    rules = "keep_rows=[{column: day, min: 2020-02-01}, {column: state, matches: TX}]"
    run_cli(tmp_path, "run", "t.csv", "--no-report", "--components", "2", "--set", rules, "--set", "exclude=[day]")
    run_cli(tmp_path, "audit", "results/t", "--deep")
    output = run_cli(tmp_path, "apply", "results/t", "t.csv", "-o", "new.csv")
    assert "day is not at least 2020-02-01" in output
    scores = pd.read_parquet(tmp_path / "results/t/scores.parquet")["PC1"]
    assert read_csv(tmp_path / "new.csv")["PC1"].to_numpy() == pytest.approx(scores)
    pca = PCA(2, keep_rows=[{"column": "day", "min": DATES[12].date()}, {"column": "state", "matches": "TX"}])
    python_scores = np.asarray(pca.fit(frame).transform(frame))[:, 0]
    is_kept = (frame.day >= "2020-02-01") & (frame.state == "TX")
    assert python_scores[is_kept] == pytest.approx(scores) and np.isnan(python_scores[~is_kept]).all()


def test_rules_select_features_and_samples_of_a_transposed_table(tmp_path):
    frame = make_example_frame().set_index("site")
    features = frame.T.rename_axis("feature").assign(quality=[0.9, 0.8, 0.1, 0.7]).reset_index()
    write_table(features, tmp_path / "t.csv")
    write_table(make_frame()[["site", "day"]], tmp_path / "samples.csv")
    rules = [{"column": "quality", "min": 0.5}, {"column": "day", "max": "2020-02-08"}]
    settings = {"samples": "columns", "metadata": "samples.csv", "exclude": ["quality"], "keep_rows": rules}
    results = run_rules(tmp_path, source="t.csv", components=2, **settings)
    assert read_eigenvalues(results) == pytest.approx(compute_reference_eigenvalues(frame[:20].drop(columns="load")))
    assert run_deep_audit(StoredResults(results, None))


def test_rules_select_long_rows_before_a_pivot(tmp_path):
    long_frame = make_frame().drop(columns="state").melt(["site", "day"], var_name="analyte")
    write_table(long_frame, tmp_path / "t.csv")
    rules = [{"column": "analyte", "matches": "o|ph"}, {"column": "day", "max": "2020-02-08"}]
    rules.append({"column": "ph", "min": 1.5})
    pivot = {"names": "analyte", "values": "value", "by": ["site"]}
    results = run_rules(tmp_path, source="t.csv", components=2, pivot=pivot, keep_rows=rules)
    expected = make_frame()[:20].query("ph >= 1.5").drop(columns="depth")
    assert read_eigenvalues(results) == pytest.approx(compute_reference_eigenvalues(expected))
    assert run_deep_audit(StoredResults(results, None))


@pytest.mark.parametrize(
    ("old_day", "new_day", "message"),
    [("2020-01-21", "2020-03-01", "no rule drops row 3"), ("2020-02-21", "2019-03-01", "retained against `keep_rows`")],
)
def test_deep_audit_detects_rows_that_contradict_a_rule(tmp_path, old_day, new_day, message):
    path = write_table(make_frame(), tmp_path / "t.csv")
    results = run_rules(tmp_path, source="t.csv", components=2, keep_rows=[{"column": "day", "min": "2020-02"}])
    replace_source(results, path, lambda _: path.write_text(path.read_text().replace(old_day, new_day)))
    with pytest.raises(BadArtifactError, match=message):
        run_deep_audit(StoredResults(results, None))


def test_subtotals_are_dropped_although_a_rule_drops_some_of_their_members(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(100, 9000, (30, 4)), columns=list("abcd"))
    groups = [pd.concat([group, group.sum().to_frame().T]) for _, group in frame.groupby(frame.index // 10)]
    table = pd.concat(groups).assign(site=[f"site {index}" for index in range(33)])
    cleaned = read_and_clean_table(write_table(table, tmp_path / "t.csv"), keep_rows=[{"column": "a", "min": 3000}])
    np.testing.assert_array_equal(cleaned.values, frame[frame["a"] >= 3000])
