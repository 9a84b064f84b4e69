import shutil

import pytest

from pcaflow.audit import hashes
from pcaflow.execution.job import Job
from pcaflow.provenance.checksums import compute_sha256


@pytest.fixture
def project(completed_project, tmp_path):
    return shutil.copytree(completed_project, tmp_path / "moved")


@pytest.fixture
def results(project):
    return project / "results/survey"


@pytest.fixture(scope="session")
def replay_cache():
    return {}


@pytest.fixture
def cached_replay(monkeypatch, replay_cache):
    """Cache job outputs and shapes by input content. Every comparison still runs."""
    run, shape_of = Job.run, hashes.read_shape

    def run_cached(job):
        paths = [job.resolve_path(relative) for relative in sorted(job.spec.input_paths)]
        files = [file for path in paths for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
        key = job.spec.fingerprint, *(file.is_file() and hash(file.read_bytes()) for file in files)
        if key not in replay_cache:
            run(job)
            replay_cache[key] = (
                {path: (job.temporary_directory / path).read_bytes() for path in job.written_paths},
                job.published_paths,
            )
            return
        outputs, job.published_paths = replay_cache[key]
        for path, content in outputs.items():
            job.reserve_output(path).write_bytes(content)

    def read_shape_cached(path):
        if (key := compute_sha256(path)) not in replay_cache:
            replay_cache[key] = shape_of(path)
        return replay_cache[key]

    monkeypatch.setattr(Job, "run", run_cached)
    monkeypatch.setattr(hashes, "read_shape", read_shape_cached)
