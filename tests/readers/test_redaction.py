"""The values of an excluded column appear in no result file. Every table here is synthetic."""

import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pcaflow.errors import PcaflowError
from tests.support import make_example_frame, read_csv, run_rules

SECRET, SALARY = "confidential-value", 73519.625
FRAME = make_example_frame().assign(
    email=[f"{SECRET}{row}@{'test' if row == 4 else 'example'}.org" for row in range(40)]
)
FRAME = FRAME.assign(salary=SALARY + np.arange(40))
LONG_FRAME = FRAME.drop(columns="salary").melt(["site", "email"], var_name="analyte")
EXCLUDE = ["email", {"matches": "^sal"}]


def assert_redacted(directory):
    files = [path for path in (directory / "results").rglob("*") if path.is_file()]
    assert len(files) > 5
    for path in files:
        content = path.read_bytes()
        assert not any(
            secret_bytes in content for secret_bytes in (SECRET.encode(), b"73519.", struct.pack("<d", SALARY))
        ), path


def write_wide_csv(frame, path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1000)).round(2)).add_prefix("g")
    pd.concat([frame, noise], axis=1).to_csv(path, index=False)


WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "wide.csv": write_wide_csv,
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.sav": lambda frame, path: pyreadstat.write_sav(frame, path, variable_value_labels={"salary": {SALARY: SECRET}}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_columns_used_by_drop_rows_are_redacted(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    rules = [{"column": "email", "matches": "@test"}, {"column": "salary", "matches": r"28\.6"}]
    results = run_rules(tmp_path, source=name, exclude=EXCLUDE, drop_rows=rules, components=2)
    assert read_csv(results / "dropped_rows.csv")["label"].tolist() == ["Zürich 4", "Zürich 9"]
    assert_redacted(tmp_path)


def test_pivot_key_column_is_redacted(tmp_path):
    pd.concat([LONG_FRAME, LONG_FRAME[:1]]).to_csv(tmp_path / "t.csv", index=False)
    pivot = {"names": "analyte", "values": "value", "by": ["email"], "repeats": "mean"}
    results = run_rules(tmp_path, source="t.csv", exclude=["email"], pivot=pivot)
    assert pd.read_parquet(results / "scores.parquet")["site"].tolist() == FRAME["site"].tolist()
    assert_redacted(tmp_path)


@pytest.mark.parametrize("on", ["email", "site"])
def test_metadata_columns_are_redacted(tmp_path, on):
    FRAME.drop(columns="salary").to_csv(tmp_path / "t.csv", index=False)
    FRAME[["site", "email", "salary"]][3:].assign(bank="left").to_csv(tmp_path / "more.csv", index=False)
    results = run_rules(tmp_path, source="t.csv", exclude=EXCLUDE, metadata={"source": "more.csv", "on": on})
    assert pd.read_parquet(results / "scores.parquet")["bank"].count() == 37
    assert_redacted(tmp_path)


def test_malformed_line_is_not_quoted_in_the_error(tmp_path):
    (tmp_path / "t.csv").write_text(FRAME.to_csv(index=False) + f"{SECRET},1,2\n")
    with pytest.raises(PcaflowError, match="row 42") as exception_info:
        run_rules(tmp_path, source="t.csv", exclude=EXCLUDE)
    assert SECRET not in str(exception_info.value)
    assert_redacted(tmp_path)
