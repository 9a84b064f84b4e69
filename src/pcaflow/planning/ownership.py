"""Track which source owns a directory, so that user files and other sources' results are not overwritten."""

import os
from pathlib import Path

from pcaflow.bundle import BUNDLED_CONFIG
from pcaflow.errors import PcaflowError, print_message
from pcaflow.planning.outputs import INDEX_PAGE, is_pcaflow_index
from pcaflow.planning.sources import Source
from pcaflow.provenance.files import read_json, write_json
from pcaflow.provenance.locks import acquire_process_lock
from pcaflow.storage.manifest import OUTDATED_REPORT, REPORT, load_manifest
from pcaflow.storage.state import STATE_DIRECTORY, AnalysisState


def lock_results(results_directory: Path) -> None:
    if not acquire_process_lock(results_directory / STATE_DIRECTORY / "lock"):
        raise PcaflowError(
            f"Another run is working in {results_directory}. Wait for it, or choose another results directory."
        )


def _build_owner_keys(state: AnalysisState, identity: str | None, config_file: Path | None) -> list[str]:
    """Return the owner keys. One matching key proves ownership; relative keys survive moving the project."""
    locations = {"source": identity, "config": config_file and str(config_file)}
    if config_file == BUNDLED_CONFIG:
        locations["config"] = "bundled"
    owner_keys = [f"{key_type} {location}" for key_type, location in locations.items() if location]
    absolute_locations = {
        key_type: location for key_type, location in locations.items() if location and location.startswith("/")
    }
    return owner_keys + [
        f"{key_type} {os.path.relpath(location, state.results_directory)}"
        for key_type, location in absolute_locations.items()
    ]


def _read_owner_keys(state: AnalysisState) -> list[str]:
    has_run = (state.output_directory / "logs").is_dir() or (state.output_directory / "steps").is_dir()
    return read_json(state.state_directory / "owner.json", []) if has_run else []


def check_directory(state: AnalysisState, source: Source, config_file: Path | None) -> None:
    """Raise unless the output directory is missing, empty, or owned by `source` or `config_file`."""
    directory, stored_keys = state.output_directory, _read_owner_keys(state)
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return
    if set(stored_keys) & set(_build_owner_keys(state, source.identity, config_file)):
        return
    try:
        stored = load_manifest(directory).source
        checksums = [file.sha256 for file in stored.files.values()]
        if source.urls == stored.location or checksums == [
            state.checksum_cache.get_checksum(path) for path in source.files.values()
        ]:
            return
        location = stored.location
    except PcaflowError:
        location = stored_keys[0].removeprefix("source ") if stored_keys else ""
    contents = f"the results of another source ({location})" if location else "files that pcaflow did not write"
    raise PcaflowError(f"{directory} contains {contents}. Choose another name or results directory, or delete it.")


def claim_directory(state: AnalysisState, source: Source, config_file: Path | None) -> None:
    owner_keys, path = _build_owner_keys(state, source.identity, config_file), state.state_directory / "owner.json"
    stored_keys = read_json(path, [])
    is_recorded = (
        owner_keys[0] in stored_keys if config_file is None else owner_keys == stored_keys
    )  # keep a recorded config key
    if not is_recorded:
        write_json(path, owner_keys)


def check_index(results_directory: Path) -> None:
    index = results_directory / INDEX_PAGE
    if os.path.lexists(index) and not is_pcaflow_index(results_directory):
        raise PcaflowError(
            f"{index} was not written by pcaflow, or has been edited. Move it, or choose another results directory."
        )


def delete_index(results_directory: Path) -> None:
    if is_pcaflow_index(results_directory):
        (results_directory / INDEX_PAGE).unlink()


def mark_report_outdated(state: AnalysisState, identity: str | None, config_file: Path | None) -> None:
    """After an error, rename the last report of this source or config, so that it does not look current."""
    report, outdated_report = state.output_directory / REPORT, state.output_directory / OUTDATED_REPORT
    is_owned = report.is_file() and set(_read_owner_keys(state)) & set(_build_owner_keys(state, identity, config_file))
    if is_owned and acquire_process_lock(state.results_directory / STATE_DIRECTORY / "lock"):
        delete_index(state.results_directory)
        print_message(f"The last report is no longer current, and is now {report.replace(outdated_report)}.")


def mark_reports_outdated(results_directory: Path, config_file: Path | None) -> None:
    """Mark the reports of `config_file` as outdated, after it failed to load."""
    for report in list(results_directory.glob(f"*/{REPORT}")):
        mark_report_outdated(AnalysisState(results_directory, report.parent.name), None, config_file)
