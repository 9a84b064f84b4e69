"""The terminal summary and the report give the setting that restores each column and row that was left out."""

import re
from collections import ChainMap

import pandas as pd
import yaml

from tests.support import make_example_frame, read_and_clean_table, read_page_text, run_cli, write_config


def test_summary_has_headline_and_display_names(tmp_path):
    make_example_frame().to_csv(tmp_path / "t.csv", index=False)
    settings = {"source": "t.csv", "transform": {"load": "log"}, "resamples": 0, "permutations": 20}
    write_config(tmp_path, t=settings | {"display_names": {"load": "Sediment load"}})
    output = run_cli(tmp_path, "run", "config.yaml")
    assert "depth, flow, Sediment load, ph" in output
    assert "1 column: Sediment load." in output
    assert "Parallel analysis supports 1 component, which explains" in output


def test_listed_settings_restore_columns_and_rows(tmp_path):
    frame = make_example_frame().assign(batch=[1, 2] * 20, level=3.5)
    total = frame.drop(columns="batch").sum(numeric_only=True).to_frame().T.assign(site="Total", batch=1)
    pd.concat([frame, total]).to_csv(tmp_path / "t.csv", index=False)
    output = run_cli(tmp_path, "run", "t.csv")
    expected_settings = ['categories: ["site"]', 'include: ["batch"]', "scaling: center", "summary_rows: keep"]
    assert re.findall(r"`(.*?)`", "".join(re.findall(r"to restore.*", output))) == expected_settings
    assert "row 42 'Total'" in output
    page_text = read_page_text(tmp_path / "results/t/report.html").replace("&#34;", '"').replace("&quot;", '"')
    assert [setting for setting in expected_settings if setting not in page_text] == []
    categories, *numeric_settings = map(yaml.safe_load, expected_settings)
    assert read_and_clean_table(tmp_path / "t.csv", **categories).table.categories == ["site"]
    restored = read_and_clean_table(tmp_path / "t.csv", **ChainMap(*numeric_settings))
    assert restored.values.shape == (41, 6)
