"""Run the full workflow on in-memory data."""

import subprocess
import sys
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from pcaflow.api.arguments import build_settings, is_header, validate_row_weights
from pcaflow.errors import ERROR_PREFIX, PcaflowError, format_list
from pcaflow.pipeline.in_memory.reading import WEIGHT_COLUMN
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.files import write_text
from pcaflow.provenance.urls import is_url
from pcaflow.readers.conversion import find_redacted_columns
from pcaflow.readers.memory import adapt_table, extract_index_columns
from pcaflow.settings.analysis import Settings
from pcaflow.settings.config import Config
from pcaflow.settings.steps import build_read_options
from pcaflow.table.column_names import NameIndex, make_column_names

FRAMES_DIRECTORY = "_frames"  # no analysis can have this name


def run(data: Any, folder: str | PathLike[str], *, report: bool = True, **settings: Any) -> Path:
    """Run the workflow on a data frame or an array, and audit the results.

    The audit requires a source file, so a Parquet copy of `data`, without the values of excluded columns, is
    stored beside the results, in ``_frames/NAME/``.

    Parameters
    ----------
    data : DataFrame or array-like of shape (n_samples, n_features)
        Data to analyze. A pandas index becomes a label.
    folder : str or path-like
        Results directory, such as ``results/survey``. Its last component is the analysis name.
    report : bool, default=True
        Whether to build the report. If False, stop after the scores.
    **settings
        Any analysis setting of a config except `source`. `weights` may also be array-like of shape (n_samples,).

    Returns
    -------
    Path
        The results directory.

    Raises
    ------
    PcaflowError
        If a setting is invalid, the data are ambiguous, or the workflow or the audit fails.
    """
    results_directory, name = Path(folder).absolute().parent, Path(folder).name
    if "source" in settings:
        raise PcaflowError("source: the data are the source. For a file, use the command `pcaflow run`.")
    table, validated_settings = _build_source_table(data, settings)
    Config.from_json({"analyses": {name: validated_settings}})  # validate `name` before it is used in a path
    frame_directory = results_directory / FRAMES_DIRECTORY / name
    source_path = _write_source_table(_redact_excluded_columns(table, validated_settings), frame_directory)
    analysis_config = _resolve_setting_paths(validated_settings)
    config = {"report": report, "analyses": {name: analysis_config | {"source": source_path.name}}}
    write_text(frame_directory / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    _run_command("run", frame_directory / "config.yaml", "--out", results_directory)
    for stale_path in set(frame_directory.glob(f"{'[0-9a-f]' * 16}.parquet")) - {source_path}:
        stale_path.unlink()
    _run_command("audit", results_directory / name)
    return Path(folder)


def _build_source_table(input_data: Any, arguments: dict[str, Any]) -> tuple[pa.Table, Settings]:
    """Return the source table and its settings. The index becomes label columns, and per-row weights a column."""
    data, weights = adapt_table(input_data, min_size=2), arguments.get("weights")
    index = extract_index_columns(data)
    extra_columns = dict(index)
    if weights is not None and not is_header(weights):
        if arguments.get("samples") == "columns" or arguments.get("pivot"):
            raise PcaflowError("weights: with `samples` or `pivot`, `run` needs the name of a column of `metadata`.")
        extra_columns[WEIGHT_COLUMN] = pa.array(validate_row_weights(weights, data))
        arguments = arguments | {"weights": WEIGHT_COLUMN}
    settings = build_settings(arguments, data)
    labels = [*settings.labels, *(name for name in index if name not in settings.exclude)]
    return data.to_arrow_with_columns(extra_columns), settings.replace(labels=labels)


def _redact_excluded_columns(table: pa.Table, settings: Settings) -> pa.Table:
    """Replace excluded columns with nulls, because the copy is stored in the results directory."""
    names = NameIndex(make_column_names(table.column_names))
    redacted_names = find_redacted_columns(names, build_read_options(settings, "parquet"))
    rules = [*settings.drop_rows, *settings.keep_rows]
    rule_columns = {name for rule in rules for name in names.select_names(rule.column)}
    if required_names := redacted_names.intersection(rule_columns):
        raise PcaflowError(
            f"A row rule needs {format_list(sorted(map(repr, required_names)))}, but an excluded column is not stored. "
            "Drop those rows from the frame first."
        )
    null_column = pa.nulls(len(table), pa.string())
    columns = [
        null_column if name in redacted_names else column
        for name, column in zip(names.names, table.columns, strict=True)
    ]
    return pa.table(columns, table.column_names, metadata=table.schema.metadata)


def _write_source_table(table: pa.Table, directory: Path) -> Path:
    """Write `table` under its content hash, so that a failed run preserves the previous results' source."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".pcaflow-") as temporary_directory:
        temporary_path = Path(temporary_directory, "frame")
        try:
            pq.write_table(table, temporary_path)
        except pa.ArrowException as error:
            raise PcaflowError(f"The frame cannot be stored as Parquet ({error}).") from None
        destination_path = directory / f"{compute_sha256(temporary_path)[:16]}.parquet"
        return temporary_path.replace(destination_path)


def _resolve_setting_paths(settings: Settings) -> dict[str, Any]:
    """Return `settings` with absolute paths: a config resolves paths against its own directory."""
    resolved = settings.to_minimal_json()
    for key, path_key in {"align": "", "metadata": "source", "published": "shares"}.items():
        if isinstance(value := resolved.get(key), dict):
            resolved[key] = value | {path_key: _make_absolute(value[path_key])}
        elif value:
            resolved[key] = _make_absolute(value)
    if isinstance(settings.display_names, str):
        resolved["display_names"] = _make_absolute(settings.display_names)
    return resolved


def _make_absolute(path: Any) -> Any:
    return str(Path(path).absolute()) if isinstance(path, str) and not is_url(path) else path


def _run_command(*arguments: str | Path) -> None:
    """Run pcaflow in a subprocess, because Snakemake reconfigures signals, logging and the event loop."""
    command = [sys.executable, "-P", "-m", "pcaflow", *map(str, arguments)]
    process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if process.returncode:
        lines = (process.stdout + process.stderr).strip().splitlines()
        raise PcaflowError("\n".join(line.removeprefix(ERROR_PREFIX) for line in lines if not line.startswith("[")))
