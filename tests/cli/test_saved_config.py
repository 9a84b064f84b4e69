"""For any messy table, the run succeeds, or its saved config does, or it gives one error and saves no config."""

import numpy as np
import pytest

from pcaflow.errors import ERROR_PREFIX
from tests.support import make_example_frame, run_cli

CELL_TEXTS = ["", "-999", "<0.5", "T", "-Inf", "Inf", "refused", "12.5 p", ":", "1,234", "ND", "5%", "#REF!"]


def make_messy_text(seed):
    """Return a delimited table with several randomly chosen problems in its cells, its rows and its layout."""
    rng = np.random.default_rng(seed)
    frame = make_example_frame(int(rng.choice([6, 30])), seed)
    if rng.random() < 0.3:
        frame.loc[len(frame)] = ["Gesamt", *(frame.iloc[:, 1:].sum() * rng.choice([1, 1.2])).round(4)]
    frame = frame.astype(str)
    for text in rng.choice(CELL_TEXTS, rng.integers(1, 4), p=[0.094] * 10 + [0.02] * 3):
        frame.iloc[rng.random(len(frame)) < rng.choice([0.1, 0.3, 0.9]), rng.integers(1, 5)] = text
    header, *lines = frame.to_csv(index=False, sep=str(rng.choice([",", ";", "\t"]))).splitlines()
    layouts = [
        [header, *lines],
        lines,
        ["A title", "", header, *lines, "Source: generated"],
        [header, *lines[:3], header, *lines[3:]],
        [header, *lines, "", "Second table", header, *lines[:4]],
    ]
    return "\n".join(layouts[rng.integers(len(layouts))]) + "\n"


def check_outcome(directory, text):
    """Return "success", "config" or "error", after asserting that the outcome is consistent."""
    (directory / "t.csv").write_text(text)
    options = ["--no-report", "--set", "resamples=0", "--set", "permutations=0"]
    output = run_cli(directory, "run", "t.csv", *options, expect_success=None)
    if (directory / "results/t/manifest.json").exists():
        return "success"
    assert "unexpectedly" not in output
    if (directory / "results/t.yaml").exists():
        assert ERROR_PREFIX not in output
        run_cli(directory, "run", "results/t.yaml", "--no-report")
        return "config"
    assert output.count(ERROR_PREFIX) == 1, output
    assert "pcaflow run" not in output
    return "error"


@pytest.mark.parametrize("seed", range(10))
def test_saved_config_of_a_messy_table_runs(tmp_path, seed):
    check_outcome(tmp_path, make_messy_text(seed))


@pytest.mark.parametrize(
    "text",
    ["1.5,2.5\n3.5,0.5\n2.5,#REF!\n4.5,1.5\n", "a,b\n" + "2.5,1.5\n" * 9 + "2.5,refused\n"],
    ids=["invalid value", "constant columns"],
)
def test_no_config_is_saved_if_the_answers_lead_to_an_error(tmp_path, text):
    assert check_outcome(tmp_path, text) == "error"
