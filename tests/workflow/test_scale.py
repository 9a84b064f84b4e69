"""Snakemake schedules shards and partitions, and reruns only those that changed."""

import numpy as np
import pandas as pd
import pytest

from tests.planning.test_shards import assert_audit_passes, run_analysis
from tests.support import (
    JobTracker,
    compute_reference_eigenvalues,
    hash_result_files,
    make_example_frame,
    read_csv,
    read_eigenvalues,
    run_pcaflow,
)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_single_file_is_processed_in_shards(tmp_path, suffix):
    frame, results = make_example_frame(3000), tmp_path / "results/t"
    frame["depth"] += 1e9
    frame.loc[2500, "flow"] = None
    options = {"row_group_size": 500} if suffix == "parquet" else {}
    getattr(frame, f"to_{suffix}")(tmp_path / f"t.{suffix}", index=False, **options)
    run_analysis(tmp_path, "--cores", 2, runner=run_pcaflow, source=f"t.{suffix}", shard_mb=0.04)
    retained_frame = frame.dropna().assign(depth=frame["depth"] - 1e9)
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(retained_frame), rtol=1e-12)
    assert len(list((results / "scores.parquet").glob("*.parquet"))) >= 3
    assert pd.read_parquet(results / "scores.parquet")["site"].tolist() == retained_frame["site"].tolist()
    assert read_csv(results / "dropped_rows.csv")["row"].tolist() == [2502 if suffix == "csv" else 2501]
    assert (results / "steps/read").exists() == (suffix == "csv")
    assert_audit_passes(results, deep=True)
    run_analysis(tmp_path, "--cores", 1, "--out", "serial", source=f"t.{suffix}", shard_mb=0.04)
    assert hash_result_files(tmp_path / "serial/t") == hash_result_files(results)
    run_analysis(tmp_path, runner=run_pcaflow, source=f"t.{suffix}")
    assert (results / "scores.parquet").is_file()
    assert_audit_passes(results)


def test_adding_or_removing_partition_does_not_reread_others(tmp_path):
    partitions, results = {index: make_example_frame(30, index) for index in (2, 10, 1)}, tmp_path / "results/t"
    for index in (2, 10):
        partitions[index].to_csv(tmp_path / f"part-{index}.csv", index=False)
    run_analysis(tmp_path, source="part-*.csv")
    job_tracker = JobTracker(results)
    partitions[1].to_csv(tmp_path / "part-1.csv", index=False)
    run_analysis(tmp_path, runner=run_pcaflow, source="part-*.csv")
    assert [job.split(".csv")[0] for job in sorted(job_tracker.poll_jobs()) if ".csv" in job] == [
        "read.part-1",
        "scan.part-1",
    ]
    full_frame = pd.concat([partitions[1], partitions[2], partitions[10]])
    np.testing.assert_allclose(read_eigenvalues(results), compute_reference_eigenvalues(full_frame), rtol=1e-13)
    scores = pd.read_parquet(results / "scores.parquet")
    assert abs(np.corrcoef(scores["PC1"], full_frame["load"])[0, 1]) > 0.8  # partitions are in natural sort order
    (tmp_path / "part-2.csv").unlink()
    run_analysis(tmp_path, source="part-*.csv")
    run_analysis(tmp_path, "--out", "fresh", source="part-*.csv")
    assert hash_result_files(results) == hash_result_files(tmp_path / "fresh/t")


def test_small_partitions_are_grouped_and_only_changed_group_is_reread(tmp_path):
    partitions, results = [make_example_frame(5, index) for index in range(41)], tmp_path / "results/t"
    for index in range(1, 41):
        partitions[index].to_csv(tmp_path / f"part-{index}.csv", index=False)
    run_analysis(tmp_path, source="part-*.csv")
    assert len(list(results.glob("logs/scan*"))) == 4
    job_tracker = JobTracker(results)
    partitions[7] = make_example_frame(5, 99)
    partitions[7].to_csv(tmp_path / "part-7.csv", index=False)
    run_analysis(tmp_path, runner=run_pcaflow, source="part-*.csv")
    assert {job for job in job_tracker.poll_jobs() if "group" in job} == {"read._group-00000", "scan._group-00000"}
    partitions[0].to_csv(tmp_path / "part-0.csv", index=False)
    run_analysis(tmp_path, runner=run_pcaflow, source="part-*.csv")
    np.testing.assert_allclose(
        read_eigenvalues(results), compute_reference_eigenvalues(pd.concat(partitions)), rtol=1e-13
    )
    assert "Nothing to be done" in run_analysis(tmp_path, runner=run_pcaflow, source="part-*.csv")
    assert_audit_passes(results)
