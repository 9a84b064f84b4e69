"""`pcaflow inspect`: list the artifacts of a result, or print or export one with its labels."""

import csv
import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from itertools import accumulate, islice
from pathlib import Path

from pcaflow.audit.inspection import (
    EIGENVECTORS_PATH,
    ORTHOGONALITY,
    ORTHOGONALITY_MEANING,
    Inspector,
    LabeledTable,
)
from pcaflow.cli.summary import replace_control_characters
from pcaflow.errors import PcaflowError, format_count
from pcaflow.storage.archive import open_results
from pcaflow.storage.artifact_catalog import describe_artifacts
from pcaflow.storage.manifest import Manifest, load_manifest
from pcaflow.table.writing import write_csv

MAX_PRINTED_ROWS, MAX_PRINTED_COLUMNS, MAX_CELL_WIDTH = 60, 50, 32
DEFAULT_TERMINAL_SIZE = (160, 24)


def main(arguments: Namespace) -> int:
    if arguments.output and not arguments.artifact:
        raise PcaflowError("--output requires an ARTIFACT, such as steps/gram.npy.")
    with open_results(arguments.results) as directory:
        manifest = load_manifest(directory)
        if not arguments.artifact:
            _print_columns([("artifact", "rule", "shape", "meaning"), *_list_artifacts(manifest)])
            return 0
        inspector = Inspector(directory, manifest)
        name = inspector.resolve_name(arguments.artifact.removeprefix(f"{arguments.results}/"))
        try:
            _show_artifact(inspector, name, arguments)
        except (ValueError, LookupError, TypeError, StopIteration, csv.Error) as error:  # despite a matching checksum
            raise PcaflowError(f"{name!r} cannot be read ({type(error).__name__}: {error}).") from error
    return 0


def _show_artifact(inspector: Inspector, name: str, arguments: Namespace) -> None:
    table = inspector.load_table(name)
    if arguments.output:
        _export_artifact(table or inspector.get_path(name), arguments.output, arguments.force)
    elif table:
        meaning = next(row[-1] for row in _list_artifacts(inspector.manifest) if row[0] == name)
        print(replace_control_characters(f"{name}: {meaning}"))
        _print_table(table)
    elif name.endswith((".json", ".md")):
        print(replace_control_characters(inspector.get_path(name).read_text("utf-8", "replace")), end="")
    else:
        raise PcaflowError(f"{name!r} is neither a table nor text. Export it with --output, and open that file.")


def _list_artifacts(manifest: Manifest) -> list[tuple[str, str, str, str]]:
    rows = []
    for path, entry in describe_artifacts(manifest).items():
        artifact = manifest.artifacts[path]
        rows.append((path, artifact.rule, " × ".join(f"{size:,}" for size in artifact.shape or ()), entry.meaning))
        if path == EIGENVECTORS_PATH and artifact.shape:
            size = artifact.shape[-1]
            rows.append((ORTHOGONALITY, "", f"{size:,} × {size:,}", ORTHOGONALITY_MEANING))
    return rows


def _export_artifact(content: LabeledTable | Path, output_path: Path, is_forced: bool) -> None:
    """Write a table as CSV, or copy a file. `output_path` appears only when it is complete."""
    suffix = content.suffix if isinstance(content, Path) else ".csv"
    if output_path.suffix.lower() != suffix:
        raise PcaflowError(f"--output: expected a file name that ends in {suffix}, got {output_path}.")
    if os.path.lexists(output_path) and not is_forced:
        raise PcaflowError(f"{output_path} exists. Pass --force to replace it.")
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_path.parent, prefix=".pcaflow-") as temporary_directory:
        temporary_path = Path(temporary_directory, "export")
        if isinstance(content, Path):
            shutil.copyfile(content, temporary_path)
        else:
            write_csv(temporary_path, content.header, content.rows)
        temporary_path.replace(output_path)


def _print_table(table: LabeledTable) -> None:
    """Print the first rows of `table`, and as many columns as fit in the terminal."""
    rows = [
        list(map(_format_cell, row[:MAX_PRINTED_COLUMNS]))
        for row in (table.header, *islice(table.rows, MAX_PRINTED_ROWS))
    ]
    right_edges = accumulate(max(map(len, column)) + 2 for column in zip(*rows, strict=True))
    terminal_width = shutil.get_terminal_size(DEFAULT_TERMINAL_SIZE).columns
    column_count = max(2, sum(edge <= terminal_width for edge in right_edges))
    _print_columns([row[:column_count] for row in rows], is_right_aligned=True)
    if len(rows) - 1 < table.row_count or column_count < len(table.header):
        print(
            f"The table has {format_count(table.row_count, 'row')} and {format_count(len(table.header), 'column')}."
            " --output FILE.csv exports all of it."
        )


def _format_cell(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else " ".join(str(value).split())
    return text if len(text) <= MAX_CELL_WIDTH else text[: MAX_CELL_WIDTH - 1] + "…"


def _print_columns(rows: Sequence[Sequence[str]], is_right_aligned: bool = False) -> None:
    """Print `rows` in aligned columns. The first column is always left-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if index and is_right_aligned else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print(replace_control_characters("  ".join(cells).rstrip()))
