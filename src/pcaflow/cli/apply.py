"""`pcaflow apply`: score a new table with a stored model, and compare its rows with the control limits."""

import filecmp
import sys
import tempfile
from argparse import Namespace
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from pcaflow.cli.batch_scoring import BatchScorer
from pcaflow.cli.new_tables import NewTableReader, find_metadata_path
from pcaflow.cli.options import parse_user_settings
from pcaflow.cli.summary import replace_control_characters
from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.execution.memory import configure_memory
from pcaflow.planning.sources import make_missing_file_error, resolve_source
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.reading import DIALECT_KEYS, SHAPE_KEYS
from pcaflow.storage.manifest import MANIFEST
from pcaflow.storage.model import load_verified_model
from pcaflow.table.writing import write_batches_csv, write_parquet

# Settings that may differ for a new file. The lists select sample columns and passthrough columns.
OVERRIDABLE_SETTINGS = ("format", *DIALECT_KEYS, *SHAPE_KEYS, "labels", "exclude", "include")
MAX_SPOOL_MEMORY_BYTES = 2**26


def main(arguments: Namespace) -> int:
    configure_memory()
    results_directory, output, report = arguments.results, arguments.output, arguments.report
    user_settings = _validate_overrides(parse_user_settings(arguments))
    source = resolve_source(validate_settings(source=arguments.table), Path.cwd(), results_directory)
    if source.rule:
        raise PcaflowError("apply reads local files. Download the table first.")
    with ThreadPoolExecutor(1) as executor:  # hashing releases the GIL, so it overlaps with loading the model
        checksums = executor.map(compute_sha256, source.files.values())
        model, manifest = load_verified_model(results_directory)
    inputs = [*source.files.values(), *filter(None, [find_metadata_path(results_directory, manifest, user_settings)])]
    for path in inputs:
        if not path.is_file():
            raise make_missing_file_error(path)
    protected_paths = {
        path.resolve() for path in [*inputs, *(results_directory / name for name in [MANIFEST, *manifest.artifacts])]
    }
    _check_output(output, (".csv", ".parquet"), protected_paths)
    page = None
    if report:
        _check_output(report, (".html", ".htm"), protected_paths)
        name = Path(arguments.table).name
        page = import_module("pcaflow.report.new_rows").NewRowsPage(
            results_directory, model, manifest, name
        )  # loads matplotlib

    with (
        _make_temporary_directory(output) as temporary_directory,
        _make_temporary_directory(report or output) as page_directory,
        tempfile.SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES, dir=temporary_directory) as spool,
    ):
        reader = NewTableReader(results_directory, manifest, user_settings, Path(temporary_directory))
        rows = BatchScorer(model, spool)
        for shard in reader.iter_shards(source.files, checksums):
            for batch, scored in rows.score_shard(shard):
                if page:
                    page.add_batch(shard.file, batch, scored.scaled, (scored.t2_limit, scored.q_limit))
        if not rows.scored_row_count:
            raise PcaflowError(
                f"No row of {arguments.table} can be scored: {format_list(rows.dropped_row_messages) or 'it has none'}."
            )
        write = write_parquet if output.suffix.lower() == ".parquet" else write_batches_csv
        temporary_paths = {output: Path(temporary_directory) / output.name}
        schema, batches = rows.read_labeled_batches()
        write(temporary_paths[output], schema, map(page.add_labels, batches) if page else batches)
        messages = [*rows.messages, *(f"Dropped: {line}" for line in rows.dropped_row_messages)]
        if page:
            temporary_paths[report] = Path(page_directory) / report.name
            page.write_page(temporary_paths[report], messages)
        _move_outputs(temporary_paths, arguments.force)
    outcome = model.limits["reason"] or f"{rows.outlier_count:,} beyond a limit of the model."
    print(f"Scored {format_count(rows.scored_row_count, 'row')} into {output}; {outcome}")
    if report:
        print(f"Report: {report}")
    for message in messages:
        print(replace_control_characters(message), file=sys.stderr)
    return 0


def _validate_overrides(user_settings: dict[str, Any]) -> dict[str, Any]:
    validated = validate_settings(**user_settings).to_json()
    if fixed_keys := [key for key in user_settings if key not in OVERRIDABLE_SETTINGS]:
        raise PcaflowError(
            f"{format_list(fixed_keys)}: the model fixes this. For new rows, set "
            f"only {format_list(OVERRIDABLE_SETTINGS, 20)}."
        )
    return {key: validated[key] for key in user_settings}


def _check_output(path: Path, suffixes: tuple[str, ...], protected_paths: set[Path]) -> None:
    if path.suffix.lower() not in suffixes:
        raise PcaflowError(f"The output {path} must end in {' or '.join(suffixes)}.")
    if path.resolve() in protected_paths:
        raise PcaflowError(f"{path} is the input or one of the stored results. Choose another name.")
    if path.is_dir():
        raise PcaflowError(f"{path} is a directory. Choose another name.")


def _make_temporary_directory(path: Path) -> tempfile.TemporaryDirectory[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=path.parent, prefix=".pcaflow-")


def _move_outputs(temporary_paths: Mapping[Path, Path], force: bool) -> None:
    """Move each temporary file to its destination, after checking that no destination conflicts."""
    for path, temporary_path in temporary_paths.items():
        if path.exists() and not force and not filecmp.cmp(temporary_path, path, shallow=False):
            raise PcaflowError(f"{path} exists. Choose another name, or pass --force to replace it.")
    for path, temporary_path in temporary_paths.items():
        temporary_path.replace(path)
