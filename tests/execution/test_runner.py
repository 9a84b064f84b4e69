"""A job verifies its inputs."""

import numpy as np
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.execution.job import load_script
from tests.support import make_example_frame, read_eigenvalues, run_rules


def test_source_modified_during_run_is_rejected(tmp_path):
    """The source exceeds 1 MiB, so the first jobs identify it by size and timestamps instead of by hash."""
    make_example_frame(40_000).to_parquet(tmp_path / "t.parquet")
    assert (tmp_path / "t.parquet").stat().st_size > 2**20
    expected = read_eigenvalues(run_rules(tmp_path, source="t.parquet"))
    script = load_script("scripts/eigen.py")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(PcaflowError, match="all had read it"):
        original_run = script.run
        patch.setattr(
            script,
            "run",
            lambda job: (
                original_run(job),
                make_example_frame(40_000).assign(site="x").to_parquet(tmp_path / "t.parquet"),
            ),
        )
        run_rules(tmp_path, source="t.parquet", components=3)
    np.testing.assert_array_equal(read_eigenvalues(run_rules(tmp_path, source="t.parquet")), expected)
