"""An ambiguous table raises all questions in one run, and the saved config runs without edits."""

import numpy as np
import pytest
import yaml

from tests.support import (
    compute_reference_eigenvalues,
    make_example_frame,
    read_eigenvalues,
    run_cli,
    run_pcaflow,
    run_snakemake,
    write_config,
)


@pytest.fixture
def ambiguous_table(tmp_path):
    """Write t.csv with non-detects and a sentinel value that masks a mostly missing column; return the clean frame."""
    frame = make_example_frame(60).assign(rare=[-999.0] * 55 + [1.5, 2.5, 2.0, 3.5, 1.0])
    frame.loc[[3, 20, 41], "flow"] = -999
    censored_mask = frame["load"] < 90
    frame.assign(load=frame["load"].astype(object).mask(censored_mask, "<90")).to_csv(tmp_path / "t.csv", index=False)
    return frame.assign(load=frame["load"].mask(censored_mask, 45.0)).drop(columns="rare", index=[3, 20, 41])


def test_all_questions_are_reported_in_one_run_and_saved_config_is_valid(tmp_path, ambiguous_table):
    output = run_pcaflow(tmp_path, "run", "t.csv", "--no-report", "--set", "components=2", expect_success=False)
    answers = ("`missing_values: [-999]`", '`exclude: ["rare"]`', "`nondetects: half`")
    assert [answer for answer in answers if f"Likeliest: {answer}" not in output] == []
    assert "verified" not in output
    assert not (tmp_path / "results/t/model.json").exists()
    assert output.split()[-3:] == ["pcaflow", "run", "results/t.yaml"]
    assert "#    Or: `gap_codes: keep`" in (tmp_path / "results/t.yaml").read_text()
    assert "components    2," in run_cli(tmp_path, "run", "results/t.yaml", "--no-report")
    np.testing.assert_allclose(
        read_eigenvalues(tmp_path / "results/t"), compute_reference_eigenvalues(ambiguous_table), rtol=1e-12
    )


def test_user_config_is_not_overwritten(tmp_path, ambiguous_table):
    config_path = write_config(
        tmp_path / "results", "t.yaml", t={"source": "../t.csv", "missing_values": [-999], "exclude": ["rare"]}
    )
    original_text = config_path.read_text()
    assert "`nondetects: half`" in run_snakemake(
        tmp_path, "--configfile", config_path, "--cores", 1, expect_success=False
    )
    assert run_cli(tmp_path, "run", config_path, expect_success=False).split()[-1] == "results/t.2.yaml"
    assert config_path.read_text() == original_text
    saved_config = yaml.safe_load((tmp_path / "results/t.2.yaml").read_text())
    assert saved_config["analyses"]["t"] == yaml.safe_load(original_text)["analyses"]["t"] | {"nondetects": "half"}
