"""The `nata2014` analyses on a synthetic workbook served over loopback and, with PCAFLOW_TEST_EPA, on EPA's."""

import os

import numpy as np
import pandas as pd
import pytest
import yaml

from pcaflow.readers.examples import NATA_FULL_SIZE, write_nata_workbook
from tests.server import MockServer, make_html_response, make_ok_response, make_truncated_response
from tests.support import (
    ROOT,
    JobTracker,
    compute_reference_eigenvalues,
    make_example_frame,
    read_csv,
    read_eigenvalues,
    read_json,
    read_page_text,
    run_cli,
    run_pcaflow,
    write_config,
)

NAME_OPTIONS = ("--name", "nata2014", "--name", "nata2014_published")
RANK_ANALYSIS_NAME = "nata2014_ranks"


def test_full_size_workbook_runs_end_to_end(tmp_path):
    write_nata_workbook(tmp_path / "served.xlsx", **NATA_FULL_SIZE)
    body = (tmp_path / "served.xlsx").read_bytes()
    config = yaml.safe_load((ROOT / "config.yaml").read_text())
    (tmp_path / "resources").symlink_to(ROOT / "resources")
    with MockServer(
        first=[make_html_response()], second=[make_truncated_response(body), make_ok_response(body)]
    ) as server:
        for name in (*NAME_OPTIONS[1::2], RANK_ANALYSIS_NAME):
            config["analyses"][name] |= {
                "source": [server.get_url("first/n.xlsx"), server.get_url("second/n.xlsx")],
                "synthetic": True,
            }
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        run_pcaflow(tmp_path, "run", "config.yaml", *NAME_OPTIONS, "--name", RANK_ANALYSIS_NAME)
    assert server.requested_routes == ["first", "second", "second"]
    tract_results, published_results = (tmp_path / "results" / name for name in NAME_OPTIONS[1::2])
    logs = [
        (directory / "logs/read.all.log").read_text()
        for directory in (tract_results, published_results, tract_results.with_name(RANK_ANALYSIS_NAME))
    ]
    assert [log.count("parsing") for log in logs] == [1, 1, 1]
    row_counts = [read_json(directory / "model.json")["rows"] for directory in (tract_results, published_results)]
    assert row_counts == [73_450, 76_673]
    assert (len(read_eigenvalues(tract_results)), len(read_csv(published_results / "dropped_rows.csv"))) == (43, 54)
    assert all(
        phrase in read_page_text(published_results / "report.html") for phrase in ("76,673 × 43", "0.09668", "Palya")
    )
    assert (tract_results / "report.html").stat().st_size < 10**7
    assert read_csv(tract_results / "sensitivity.csv")["variant"].unique().tolist() == [
        "transform: log1p",
        "transform: rank",
        "scaling: center",
        "without influential rows",
    ]
    source_frame = pd.read_parquet(tract_results / "steps/read/all.parquet")
    spearman_eigenvalues = compute_reference_eigenvalues(
        source_frame[~source_frame["Tract"].str.endswith("000000")].iloc[:, -43:].rank().to_numpy()
    )
    np.testing.assert_allclose(
        read_eigenvalues(tract_results.with_name(RANK_ANALYSIS_NAME)), spearman_eigenvalues, rtol=1e-11
    )
    variant_eigenvalues = np.load(tract_results / "steps/variants/transform-rank/eigenvalues.npy")
    np.testing.assert_allclose(variant_eigenvalues, spearman_eigenvalues, rtol=1e-11)
    job_tracker = JobTracker(tract_results)  # the server has stopped, so a download would fail
    run_cli(tmp_path, "run", "config.yaml", *NAME_OPTIONS, "--components", 3, "--no-report")
    assert "eigen" in (rules := job_tracker.poll_rules())
    assert "read" not in rules


def test_manually_downloaded_source_is_used(tmp_path):
    with MockServer() as server:
        write_config(tmp_path, t={"source": server.get_url("t.csv?token=secret")})
    output = run_pcaflow(tmp_path, "run", "config.yaml", "--no-report", expect_success=False)
    make_example_frame().to_csv(output.partition("save it as ")[2].partition(", or set")[0], index=False)
    run_pcaflow(tmp_path, "run", "config.yaml", "--no-report", "--", "--forceall")
    np.testing.assert_allclose(
        read_eigenvalues(tmp_path / "results/t"), compute_reference_eigenvalues(make_example_frame()), rtol=1e-13
    )
    written_paths = [
        path for directory in ("results", ".snakemake") for path in (tmp_path / directory).rglob("*") if path.is_file()
    ]
    assert [path for path in written_paths if b"secret" in path.read_bytes()] == []
    write_config(tmp_path, t={"source": server.get_url("t.csv?token=secret"), "sha256": "0" * 64})
    assert "not the configured" in run_cli(tmp_path, "run", "config.yaml", expect_success=False)


def test_modified_download_is_fetched_again(tmp_path):
    body = make_example_frame().to_csv(index=False).encode()
    with MockServer(data=[make_ok_response(body)]) as server:
        run_cli(tmp_path, "run", server.get_url("data/t.csv"), "--no-report")
        [download_path] = tmp_path.glob("results/_sources/*/t.csv")
        download_path.write_bytes(body[:500])
        assert "was altered" in run_pcaflow(tmp_path, "run", server.get_url("data/t.csv"), "--no-report")
    assert download_path.read_bytes() == body
    np.testing.assert_allclose(
        read_eigenvalues(tmp_path / "results/t"), compute_reference_eigenvalues(make_example_frame()), rtol=1e-13
    )
    assert "Nothing to be done" in run_cli(tmp_path, "run", server.get_url("data/t.csv"), "--no-report")


@pytest.mark.skipif(not os.environ.get("PCAFLOW_TEST_EPA"), reason="downloads EPA's workbook; set PCAFLOW_TEST_EPA=1")
def test_epa_workbook_reproduces_published_variance(tmp_path):
    run_pcaflow(tmp_path, "run", *NAME_OPTIONS, timeout=1800)
    models = [read_json(tmp_path / "results" / name / "model.json") for name in NAME_OPTIONS[1::2]]
    assert [(model["rows"], len(model["columns"])) for model in models] == [(73_450, 43), (76_673, 43)]
    actual = read_csv(tmp_path / "results/nata2014_published/variance.csv")["proportion"]
    expected = read_csv(ROOT / "resources/nata2014_published_variance.csv").iloc[:, 1]
    # One pixel of the published plot is 0.00017, and its solver left close pairs up to 0.0004 out of order.
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.0006)
    assert len(models[1]["eigenvalues"]) == 31
