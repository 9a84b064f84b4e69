"""The scans of a shard group share three files, and give the same result as one scan for each shard."""

import numpy as np
import pytest

from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from tests.support import compute_reference_eigenvalues, make_example_frame, read_csv, read_eigenvalues, run_rules


def test_grouped_scans_keep_the_moments_and_dropped_rows_of_each_file(tmp_path):
    frame = make_example_frame(200)
    frame.loc[[3, 47, 48, *range(120, 130), 199], "flow"] = np.nan
    for index, part in frame.groupby(frame.index // 10):
        part.to_parquet(tmp_path / f"part{index:02}.parquet", index=False)
    results = run_rules(tmp_path, source="part*.parquet", components=2)
    assert len(list((results / "steps/scan").iterdir())) == 3 * 4
    assert read_eigenvalues(results) == pytest.approx(compute_reference_eigenvalues(frame.dropna()))
    dropped_rows = read_csv(results / "dropped_rows.csv")
    expected = [(f"part{index // 10:02}.parquet", index % 10 + 1) for index in frame.index[frame["flow"].isna()]]
    assert list(zip(dropped_rows["file"], dropped_rows["row"], strict=True)) == expected
    assert not run_audit(StoredResults(results, None)).unconfirmed
