"""Turn an untrusted manifest into a config that reads only the files that the user named."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pcaflow.errors import PcaflowError
from pcaflow.planning.sources import get_auxiliary_inputs, make_absolute_path
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.urls import is_url
from pcaflow.settings.config import Config
from pcaflow.storage.archive import is_plain_relative_path
from pcaflow.storage.manifest import MANIFEST, REPORT, Manifest, SourceFile

INPUTS_DIRECTORY = "inputs"


def check_file_names(manifest: Manifest) -> None:
    """Raise unless each recorded name of an input stays inside the directory that it is joined to."""
    source = manifest.source
    for key, file in (source.files | source.auxiliary_inputs).items():
        may_be_nested = source.is_glob and key in source.files
        if not is_plain_relative_path(file.name) or ("/" in file.name and not may_be_nested):
            raise PcaflowError(f"{MANIFEST} names the input {file.name!r}, which is outside its directory.")


def locate_inputs(manifest: Manifest, source_path: Path, auxiliary_paths: Sequence[Path]) -> dict[str, Path]:
    """Return the user's file for each input, by its path in the rebuild's directory. Verify its SHA-256."""
    check_file_names(manifest)
    source, paths = manifest.source, {}
    if len(source.files) > 1 and not source_path.is_dir():
        raise PcaflowError(f"--source: expected the directory of {len(source.files):,} files, got {source_path}.")
    for file in source.files.values():
        path = source_path / file.name if source_path.is_dir() else source_path
        if not path.is_file():
            raise PcaflowError(f"--source: expected the file {file.name!r} at {str(path)!r}, which does not exist.")
        if (sha256 := compute_sha256(path)) != file.sha256:
            raise PcaflowError(
                f"{str(path)!r} is not the source that was analysed: its SHA-256 is {sha256}, expected {file.sha256!r}."
            )
        paths[_get_staged_path("source", file)] = path
    paths_by_checksum = {compute_sha256(path): path for path in auxiliary_paths}
    for key, file in source.auxiliary_inputs.items():
        if file.sha256 not in paths_by_checksum:
            raise PcaflowError(
                f"The setting {key!r} needs the file {file.name!r}, whose SHA-256 is {file.sha256!r}."
                " Name it with --input."
            )
        paths[_get_staged_path(key, file)] = paths_by_checksum[file.sha256]
    return paths


def build_config(manifest: Manifest, base_directory: Path) -> dict[str, Any]:
    """Return the recorded settings as a config, with each path and URL replaced by that of a staged input."""
    source, settings = manifest.source, manifest.settings
    if settings.published and isinstance(settings.published.shares, str):  # a run records the values
        raise PcaflowError(f"{MANIFEST} has a path for published.shares, expected the values.")
    staged_paths = {key: _get_staged_path(key, file) for key, file in source.auxiliary_inputs.items()}
    first_path = _get_staged_path("source", next(iter(source.files.values())))
    changes: dict[str, Any] = {"source": f"{INPUTS_DIRECTORY}/source/**/*" if source.is_glob else first_path}
    if settings.metadata:
        changes["metadata"] = settings.metadata.replace(source=staged_paths.get("metadata", INPUTS_DIRECTORY))
    if settings.align:
        changes["align"] = f"{INPUTS_DIRECTORY}/align"
    if isinstance(settings.display_names, str):
        changes["display_names"] = staged_paths.get("display_names", INPUTS_DIRECTORY)
    settings = settings.replace(**changes)
    expected_inputs = {key: make_absolute_path(base_directory, path) for key, path in staged_paths.items()}
    if get_auxiliary_inputs(settings, base_directory) != expected_inputs:
        raise PcaflowError(f"The inputs that {MANIFEST} records are not those that its settings name.")
    location = source.location
    config = {
        "analyses": {manifest.name: settings.to_minimal_json()},
        "report": REPORT in manifest.artifacts,
        "recorded_plan": {
            "was_fetched": isinstance(location, list) or is_url(location) or location.startswith("example:"),
            "runs_textbook_solver": manifest.runs_textbook_solver,
        },
    }
    Config.from_json(config)  # validates `manifest.name` before it is used in a path
    return config


def _get_staged_path(key: str, file: SourceFile) -> str:
    return f"{INPUTS_DIRECTORY}/{key}/{file.name}"
