"""Verify each artifact's recorded hash and shape, and the manifest's internal consistency."""

from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.provenance.checksums import compute_sha256, map_concurrently
from pcaflow.storage.artifact_shapes import read_shape
from pcaflow.storage.manifest import MANIFEST


def check_hashes(stored: StoredResults) -> None:
    artifacts = stored.manifest.artifacts
    paths = [stored.get_artifact_path(name) for name in artifacts]
    actual_hashes = map_concurrently(lambda path: compute_sha256(path) if path.is_file() else None, paths)
    for (name, recorded), path, sha256 in zip(artifacts.items(), paths, actual_hashes, strict=True):
        if sha256 is None:
            raise BadArtifactError(name, "the file is missing")
        if sha256 != recorded.sha256:
            raise BadArtifactError(name, "its SHA-256 is not the recorded one")
        try:
            shape = read_shape(path)
        except (ValueError, OSError, StopIteration) as error:
            raise BadArtifactError(name, f"it cannot be read ({error})") from error
        if shape != recorded.shape:
            raise BadArtifactError(name, f"its shape is {shape}, not the recorded {recorded.shape}")
    recorded_hashes = {name: entry.sha256 for name, entry in (artifacts | stored.sources).items()}
    for job, job_record in stored.manifest.jobs.items():
        for name, sha256 in job_record.inputs.items():
            if recorded_hashes.get(name) != sha256:
                raise BadArtifactError(name, f"{job} read another version of it")


def check_unlisted_files(stored: StoredResults) -> None:
    """Reject output files that the manifest does not list, which would otherwise go unchecked."""
    outputs = [path for job in stored.graph.jobs.values() for path in job.outputs.values()]
    if misclassified_paths := sorted(stored.sources.keys() & outputs):
        raise BadArtifactError(MANIFEST, f"it lists {misclassified_paths[0]} as a source")
    for path in map(stored.path.joinpath, outputs):
        for file in sorted(path.glob("[!._]*")) if path.is_dir() else [path]:
            name = file.relative_to(stored.path).as_posix()
            if name not in stored.manifest.artifacts and file.is_file():
                raise BadArtifactError(name, "the manifest does not list it")


def check_settings(stored: StoredResults) -> None:
    """Check each job's recorded settings against the manifest.

    Another release may have passed a setting unchanged where the current rule derives a parameter from it.
    """
    settings = stored.manifest.settings.to_json()
    for name, job_record in stored.manifest.jobs.items():
        current_job = stored.graph.jobs.get(name)
        params = current_job.params if current_job else {}
        for key, value in job_record.settings.items():
            is_comparable = key in settings or (current_job and current_job.code == job_record.code and key in params)
            if is_comparable and all(mapping[key] != value for mapping in (params, settings) if key in mapping):
                raise BadArtifactError(MANIFEST, f"its settings are not those that {name} ran with ({key})")
