"""`pcaflow apply`, run in process. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.cli import apply as apply_command
from pcaflow.cli.main import build_parser
from pcaflow.errors import PcaflowError
from tests.support import make_example_frame, run_rules

FRAME = make_example_frame()
SCORE_COLUMNS = ["PC1", "PC2"]


def fit_frame(directory, frame, **settings):
    frame.to_csv(directory / "old.csv", index=False)
    return run_rules(directory, source="old.csv", components=2, **settings)


def run_apply(results_directory, table, *options, **csv_options):
    """Return the scores of `table`: a path, or a frame that is first written with `csv_options`."""
    directory = results_directory.parents[1]
    if isinstance(table, pd.DataFrame):
        table.to_csv(directory / "new.csv", index=False, **csv_options)
        table = directory / "new.csv"
    arguments = ["apply", results_directory, table, "-o", directory / "out.parquet", "--force", *options]
    assert apply_command.main(build_parser().parse_args(list(map(str, arguments)))) == 0
    return pd.read_parquet(directory / "out.parquet")


def assert_same_scores(scores, results_directory, key_column):
    expected = pd.read_parquet(results_directory / "scores.parquet").set_index(key_column).loc[scores[key_column]]
    np.testing.assert_allclose(scores[SCORE_COLUMNS], expected[SCORE_COLUMNS], atol=1e-12)


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory):
    return fit_frame(tmp_path_factory.mktemp("apply"), FRAME.assign(email="a@b"), exclude=[{"matches": "^email"}])


def test_aggregate_row_in_new_data_is_scored(results_directory):
    total = pd.DataFrame([["Total", *FRAME.iloc[:9, 1:].sum()]], columns=FRAME.columns)
    scores = run_apply(results_directory, pd.concat([FRAME[:9], total]).assign(email2="c@d"))
    assert list(scores) == ["site", "row", *SCORE_COLUMNS, "T2", "Q", "T2_beyond_limit", "Q_beyond_limit"]
    assert scores["row"].tolist() == list(range(2, 12))
    assert_same_scores(scores[:9], results_directory, "site")


def test_duplicate_column_name_raises(results_directory):
    with pytest.raises(PcaflowError, match="more than one column named 'flow'"):
        run_apply(results_directory, pd.concat([FRAME, FRAME["flow"] * 2], axis=1))


def test_one_column_cannot_match_two_variables(tmp_path):
    frame = FRAME.rename(columns={"depth": "t", "flow": "T"})
    with pytest.raises(PcaflowError, match="lacks columns that the model needs: 't'"):
        run_apply(fit_frame(tmp_path, frame), frame.drop(columns="t"))


def test_partitions_with_different_column_orders_keep_their_labels(results_directory):
    directory, frame = results_directory.parents[1], FRAME.assign(bank="left")
    frame[:5].to_csv(directory / "part-1.csv", index=False)
    frame[5:9].iloc[:, ::-1].to_csv(directory / "part-2.csv", index=False)
    scores = run_apply(results_directory, directory / "part-*.csv")
    assert scores["site"].tolist() == FRAME["site"][:9].tolist()
    assert scores.loc[5, ["bank", "row", "file"]].tolist() == ["left", 2, "part-2.csv"]


def test_set_option_answers_question_about_new_file(results_directory):
    path = results_directory.parents[1] / "aligned.txt"
    path.write_text(FRAME.iloc[:, 1:].to_string(index=False))
    with pytest.raises(PcaflowError, match=r"(?s)delimiter: whitespace.*--set"):
        run_apply(results_directory, path)
    assert len(run_apply(results_directory, path, "--set", "delimiter=whitespace")) == 40
    with pytest.raises(PcaflowError, match="scaling: the model fixes this"):
        run_apply(results_directory, path, "--set", "scaling=center")


def test_model_header_setting_applies_to_new_file(tmp_path):
    FRAME.iloc[:, 1:].to_csv(tmp_path / "old.csv", index=False, header=False)
    results_directory = run_rules(tmp_path, source="old.csv", components=2, header=0)
    assert_same_scores(run_apply(results_directory, FRAME.iloc[:7, 1:], header=False), results_directory, "row")


def test_new_long_tables_are_pivoted(tmp_path):
    long_frame = FRAME.melt("site", var_name="analyte")
    results_directory = fit_frame(tmp_path, long_frame, pivot={"names": "analyte", "values": "value", "by": ["site"]})
    assert_same_scores(
        run_apply(results_directory, long_frame[long_frame["site"] < "Zürich 2"][::-1]), results_directory, "site"
    )


def test_new_samples_in_columns_are_transposed_and_joined_with_metadata(tmp_path, capsys):
    transposed = FRAME.set_index("site").T.rename_axis("measure").reset_index()
    FRAME[["site"]].assign(bank=["left", "right"] * 20).to_csv(tmp_path / "details.csv", index=False)
    results_directory = fit_frame(tmp_path, transposed, samples="columns", metadata="details.csv")
    scores = run_apply(results_directory, transposed.iloc[::-1, [0, 4, 1]])
    assert scores["bank"].tolist() == ["right", "left"]
    assert_same_scores(scores, results_directory, "sample")
    unknown_samples = transposed.iloc[:, :3].set_axis(["measure", "x", "y"], axis=1)
    assert "bank" not in run_apply(results_directory, unknown_samples)
    assert "metadata were not joined" in capsys.readouterr().err
    (tmp_path / "more.csv").write_text("site,bank\ny,north\nx,south\n")
    assert run_apply(results_directory, unknown_samples, "--set", f"metadata={tmp_path / 'more.csv'}")[
        "bank"
    ].tolist() == [
        "south",
        "north",
    ]


def test_existing_report_is_overwritten_only_with_force(results_directory):
    directory = results_directory.parents[1]
    (directory / "page.html").write_text("mine")
    arguments = [
        "apply",
        results_directory,
        directory / "old.csv",
        "-o",
        directory / "fresh.csv",
        "--report",
        directory / "page.html",
    ]
    with pytest.raises(PcaflowError, match=r"page\.html exists"):
        apply_command.main(build_parser().parse_args(list(map(str, arguments))))
    assert (directory / "page.html").read_text() == "mine"
    assert not (directory / "fresh.csv").exists()
    apply_command.main(build_parser().parse_args([*map(str, arguments), "--force"]))
    assert "old.csv against" in (directory / "page.html").read_text()
