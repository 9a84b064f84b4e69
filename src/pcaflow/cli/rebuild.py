"""`pcaflow rebuild`: rerun an archived analysis from its source, and compare the results."""

import os
import shutil
import sys
from argparse import Namespace
from contextlib import chdir, redirect_stdout
from pathlib import Path

import yaml

from pcaflow.audit.rebuild_inputs import build_config, locate_inputs
from pcaflow.cli import run
from pcaflow.cli.topics import print_topics
from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.storage.archive import extract_archive
from pcaflow.storage.manifest import MANIFEST, Manifest, load_manifest

CONFIG_NAME = "config.yaml"
MAX_LISTED_DIFFERENCES = 30


def main(arguments: Namespace) -> int:
    output_directory = arguments.out.absolute()
    is_new = not os.path.lexists(output_directory)
    if not is_new and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise PcaflowError(f"--out: expected a new or empty directory, got {arguments.out}.")
    if not arguments.archive.exists():
        raise PcaflowError(f"{arguments.archive} does not exist.")
    output_directory.mkdir(parents=True, exist_ok=True)
    try:
        archived_directory, manifest = _stage_inputs(arguments, output_directory)
        exit_code = _run_analysis(output_directory, arguments.cores)
    except BaseException:  # so that the same command can run again
        for path in output_directory.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if is_new:
            output_directory.rmdir()
        raise
    if exit_code:
        raise PcaflowError(f"The rebuild failed. Its config is {arguments.out / CONFIG_NAME}.")
    return _print_comparison(archived_directory, arguments.out / "results" / manifest.name)


def _stage_inputs(arguments: Namespace, output_directory: Path) -> tuple[Path, Manifest]:
    """Unpack and verify the archive, link the inputs and write the config. Return the archived results."""
    archived_directory = arguments.archive
    if not archived_directory.is_dir():
        (archived_directory := output_directory / "archived").mkdir()
        extract_archive(arguments.archive, archived_directory)
    manifest = load_manifest(archived_directory)
    if not manifest.source.files:
        raise PcaflowError(f"{arguments.archive} holds a saved model, which records no source to rebuild from.")
    for name, artifact in manifest.artifacts.items():
        path = archived_directory / name
        if not path.is_file() or compute_sha256(path) != artifact.sha256:
            raise PcaflowError(f"{arguments.archive} is damaged: {name!r} is not the file that {MANIFEST} records.")
    config = build_config(manifest, output_directory)
    for staged_path, path in locate_inputs(manifest, arguments.source, arguments.input).items():
        (output_directory / staged_path).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / staged_path).symlink_to(path.absolute())
    (output_directory / CONFIG_NAME).write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return archived_directory, manifest


def _run_analysis(output_directory: Path, core_count: int | None) -> int:
    """Run in `output_directory`, so that Snakemake's state and the libraries' caches are written there too."""
    os.environ.update(dict.fromkeys(["XDG_CACHE_HOME", "MPLCONFIGDIR"], str(output_directory / ".cache")))
    run_arguments = Namespace(
        target=CONFIG_NAME, out=None, name=None, set=[], cores=core_count, no_report=False, verbose=False, snakemake=[]
    )
    with chdir(output_directory), redirect_stdout(sys.stderr):
        return run.main(run_arguments)


def _print_comparison(archived_directory: Path, rebuilt_directory: Path) -> int:
    # Imported after the run, which forks and so must precede the threads of these libraries.
    from pcaflow.audit.diff import describe_version_changes
    from pcaflow.audit.file_comparison import TOLERANCE
    from pcaflow.audit.rebuild_comparison import compare_results
    from pcaflow.audit.stored_results import StoredResults

    archived, rebuilt_manifest = (
        StoredResults(archived_directory, None, is_trusted=False),
        load_manifest(rebuilt_directory),
    )
    comparison = compare_results(archived, rebuilt_directory)
    version_changes = describe_version_changes(archived.manifest, rebuilt_manifest)
    platforms = [format_list(manifest.run.platform_signatures) for manifest in (archived.manifest, rebuilt_manifest)]
    differences = [f"{path}: {reason}" for path, reason in comparison.different.items()]
    if len(differences) > MAX_LISTED_DIFFERENCES:
        remaining_paths = list(comparison.different)[MAX_LISTED_DIFFERENCES:]
        differences[MAX_LISTED_DIFFERENCES:] = [f"also {format_list(remaining_paths, MAX_LISTED_DIFFERENCES)}"]
    paths_by_reason: dict[str, list[str]] = {}
    for path, reason in comparison.incomparable.items():
        paths_by_reason.setdefault(reason, []).append(path)
    print(f"The rebuilt results are {comparison.verdict}: {rebuilt_directory}")
    print_topics(
        {
            "source": ["has the recorded SHA-256"],
            "identical": [f"{format_count(len(comparison.identical), 'artifact')}, byte for byte"],
            "equal": [f"to {TOLERANCE:g}: {format_list(comparison.close, 30)}"] if comparison.close else [],
            "different": differences,
            "not compared": [f"{format_list(paths, 30)}: {reason}" for reason, paths in paths_by_reason.items()],
            "versions": version_changes or ["as recorded"],
            "platform": [" → ".join(platforms)] if platforms[0] != platforms[1] else [],
        }
    )
    return int(bool(comparison.different))
