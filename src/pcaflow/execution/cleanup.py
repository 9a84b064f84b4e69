"""Delete outdated results, and back up first what a user would otherwise lose."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from pcaflow.errors import print_message
from pcaflow.execution.freshness import Freshness
from pcaflow.execution.job_graph import ExecutionPlan
from pcaflow.planning.ownership import delete_index
from pcaflow.provenance.files import read_json
from pcaflow.storage.manifest import MANIFEST, OUTDATED_REPORT, REPORT, is_contained_path
from pcaflow.storage.state import AnalysisState

type Checksums = Mapping[str, list[str]]  # path → the SHA-256 values that pcaflow has recorded for it

INTERMEDIATE_DIRECTORY = "steps/"  # holds no user files, so a damaged file there is deleted like an intact one
# What `apply` and `load` read.
MODEL_FILES = ("model.json", "eigenvectors.csv", "steps/moments.npy", "steps/eigenvalues.npy")


def read_written_checksums(freshness: Freshness) -> dict[str, list[str]]:
    """Return the checksums that the manifest and the records list for the files outside steps/."""
    checksums = defaultdict(list)
    for path, checksum in _read_manifest_checksums(freshness.state).items():
        checksums[path].append(checksum)
    for record in filter(None, freshness.records.values()):
        for path, output in record.outputs.items():
            checksums[path].append(output.sha256)
    return {path: values for path, values in checksums.items() if not path.startswith(INTERMEDIATE_DIRECTORY)}


def _read_manifest_checksums(state: AnalysisState) -> dict[str, str]:
    """Read the JSON alone, so that a manifest of any version, or a damaged one, raises no error."""
    try:
        artifacts = read_json(state.output_directory / MANIFEST)["artifacts"]
        return {path: artifact["sha256"] for path, artifact in artifacts.items() if is_contained_path(path)}
    except TypeError, KeyError, AttributeError:
        return {}


def is_user_file(state: AnalysisState, path: str, written_checksums: Checksums) -> bool:
    """Return whether `path` is a file that pcaflow did not write, or one that was edited since."""
    file = state.output_directory / path
    if path.startswith(INTERMEDIATE_DIRECTORY) or path == MANIFEST or not file.is_file():
        return False
    return state.checksum_cache.get_checksum(file) not in written_checksums.get(path, [])


def back_up_user_files(state: AnalysisState, paths: Iterable[str], written_checksums: Checksums) -> None:
    """Copy the user files among `paths`, which a job is about to replace, to `state.backup_directory`."""
    for path in paths:
        if not is_user_file(state, path, written_checksums):
            continue
        file = state.output_directory / path
        candidates = (state.backup_directory / f"{number}-{file.name}" for number in count(1))
        checksum = state.checksum_cache.get_checksum(file)
        backup = next(
            candidate for candidate in candidates if state.checksum_cache.get_checksum(candidate) in (None, checksum)
        )
        backup.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, backup)
        print_message(
            f"{file} was altered or was not written by pcaflow, and this run replaces it. A copy is in {backup}."
        )


def back_up_verified_model(state: AnalysisState) -> None:
    """Copy the model of the last complete run to `state.outdated_model_directory`, if it is intact."""
    listed, directory = _read_manifest_checksums(state), state.output_directory
    intact = [
        path
        for path in MODEL_FILES
        if path in listed and state.checksum_cache.get_checksum(directory / path) == listed[path]
    ]
    if not set(MODEL_FILES[:2]) <= set(intact):
        return
    delete_outdated_model(state)
    for path in [*intact, MANIFEST]:
        (state.outdated_model_directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(directory / path, state.outdated_model_directory / path)


def delete_outdated_model(state: AnalysisState) -> None:
    directory = state.outdated_model_directory
    for path in (MANIFEST, *MODEL_FILES):
        (directory / path).unlink(missing_ok=True)
    with suppress(OSError):  # absent, or a user has put files there
        (directory / INTERMEDIATE_DIRECTORY).rmdir()
        directory.rmdir()
        directory.parent.rmdir()


def describe_outdated_model(state: AnalysisState) -> str | None:
    """Return the message that locates the backed-up model, if there is one."""
    if not (state.outdated_model_directory / MANIFEST).exists():
        return None
    return (
        f"{state.name}: The last verified model is now in {state.outdated_model_directory}, where `pcaflow apply` and"
        " `pcaflow.load` can read it. It is deleted when a new model is complete."
    )


def delete_outdated_results(freshness: Freshness, written_checksums: Checksums) -> None:
    """Delete the outputs and records of every job that is not up to date, so that a failure leaves no old result."""
    state = freshness.state
    outdated_records = {name: record for name, record in freshness.records.items() if name not in freshness.up_to_date}
    current_paths = {path for record in freshness.up_to_date.values() for path in record.outputs}
    paths = {path for record in outdated_records.values() if record for path in record.outputs}
    if MANIFEST not in current_paths and (listed := _read_manifest_checksums(state)):
        paths |= {*listed, MANIFEST, OUTDATED_REPORT}
    paths -= current_paths
    if REPORT in paths:
        delete_index(state.results_directory)
    checksums = {**written_checksums, OUTDATED_REPORT: written_checksums.get(REPORT, [])}
    _delete_files(
        state, [path for path in paths if is_contained_path(path) and not is_user_file(state, path, checksums)]
    )
    for name in outdated_records:
        state.get_record_path(name).unlink(missing_ok=True)


def _delete_files(state: AnalysisState, paths: list[str]) -> None:
    """The manifest is deleted last, so that after a crash it still tells the other files from a user's."""
    files = [state.output_directory / path for path in sorted(paths, key=lambda path: path == MANIFEST)]
    for file in files:
        if file.is_file() or file.is_symlink():
            file.unlink()
    for directory in {file.parent for file in files if file.parent.suffix} - {state.output_directory}:
        with suppress(OSError):  # a directory of parts, whose path a single file may take
            (directory / ".snakemake_timestamp").unlink(missing_ok=True)
            directory.rmdir()


def clean_up_after_jobs(state: AnalysisState, execution_plan: ExecutionPlan) -> None:
    """Delete what the jobs that have run made outdated, and the converted copy of a table that was refused."""
    graph = execution_plan.graph
    if state.refusal_marker.exists():
        graph = graph.exclude_downstream(*(name for name, job in graph.jobs.items() if job.rule in ("read", "scan")))
        state.refusal_marker.unlink()
    freshness = Freshness(state, execution_plan.plan.paths).check_jobs(graph.jobs.values())
    if "manifest" not in freshness.up_to_date:
        back_up_verified_model(state)
    delete_outdated_results(freshness, read_written_checksums(freshness))


def delete_path(path: Path) -> None:
    """Delete a file, a link or a directory tree, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
