from pcaflow.execution.launcher import limit_blas_threads

limit_blas_threads()  # as in the workflow, and before NumPy loads, so that recomputed steps round identically

import os  # noqa: E402
import shutil  # noqa: E402

import pytest  # noqa: E402

from pcaflow.provenance.locks import acquire_lock  # noqa: E402
from tests.support import BIN_DIRECTORY, make_example_frame, run_pcaflow, run_subprocess, write_config  # noqa: E402


def create_shared_directory(tmp_path_factory, name, populate_directory):
    """Call `populate_directory(directory)` once for all xdist workers, and return the directory."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    directory, marker_path = base_directory / name, base_directory / f"{name}.complete"
    with acquire_lock(base_directory / f"{name}.lock"):
        if not marker_path.exists():
            shutil.rmtree(directory, ignore_errors=True)  # left by a worker that failed
            directory.mkdir()
            populate_directory(directory)
            marker_path.touch()
    return directory


@pytest.fixture(scope="session")
def bundled_results(tmp_path_factory):
    """The results directory of `pcaflow run` without arguments, run in a new interpreter. Read-only."""

    def populate_directory(directory):
        run_subprocess([BIN_DIRECTORY / "pcaflow", "run"], directory)

    return create_shared_directory(tmp_path_factory, "bundled", populate_directory) / "results"


@pytest.fixture(scope="session")
def completed_project(tmp_path_factory):
    """The directory of a completed project with every optional statistic enabled. Copy it before modifying it."""

    def populate_directory(directory):
        frame = make_example_frame(60).assign(
            basin=["north", "south", "east"] * 20, people=range(100, 700, 10), rain=make_example_frame(60, 1)["flow"]
        )
        frame.loc[7, "flow"] = None
        frame.to_csv(directory / "survey.csv", index=False)
        settings = {"source": "survey.csv", "components": 2, "varimax": True, "weights": "people", "synthetic": True}
        settings |= {"supplementary": ["basin", "rain"], "resamples": 20, "permutations": 20}
        write_config(directory, survey=settings)
        run_pcaflow(directory, "run", "config.yaml")

    return create_shared_directory(tmp_path_factory, "finished", populate_directory)


@pytest.fixture(scope="session")
def project_without_report(completed_project, tmp_path_factory):
    """The config and data of `completed_project`, run with `--no-report`."""

    def populate_directory(directory):
        for name in ("config.yaml", "survey.csv"):
            shutil.copy(completed_project / name, directory)
        run_pcaflow(directory, "run", "config.yaml", "--no-report")

    return create_shared_directory(tmp_path_factory, "unreported", populate_directory)
