"""Reference implementation of transposing, pivoting and joining, using pandas."""

from pathlib import Path

import pandas as pd

from pcaflow.audit.reference_parsing import ReferenceParser
from pcaflow.audit.reference_readers import format_value, read_with_reference_reader, read_with_workflow_reader
from pcaflow.audit.stored_results import BadArtifactError
from pcaflow.errors import PcaflowError
from pcaflow.readers.formats import detect_format
from pcaflow.settings.analysis import Settings, validate_settings
from pcaflow.table.column_names import normalize_name
from pcaflow.table.parsing import DEFAULT_NA_VALUES
from pcaflow.table.read_metadata import TRANSPOSED, JoinMetadata, ReadMetadata, ReshapeMetadata


def reshape_frame(
    frame: pd.DataFrame, read_metadata: ReadMetadata, names: list[str], settings: Settings, parser: ReferenceParser
) -> pd.DataFrame:
    """Transpose or pivot the retained rows in `frame`. `names` are the table's normalized, deduplicated names."""
    reshaping = read_metadata.reshape_metadata
    assert reshaping
    if reshaping.operation == TRANSPOSED:
        labels, wide = _transpose_frame(frame, reshaping)
    else:
        assert settings.pivot
        labels, wide = _pivot_frame(frame, read_metadata, settings.pivot.repeats, parser)
    unjoined_names = (
        names[: len(names) - len(read_metadata.join_metadata.added_columns)] if read_metadata.join_metadata else names
    )
    variables = unjoined_names[len(unjoined_names) - wide.shape[1] :]
    label_names = [
        name for name in unjoined_names[: len(unjoined_names) - len(variables)] if name in read_metadata.label_reasons
    ]
    if len(label_names) + wide.shape[1] != len(unjoined_names):
        raise BadArtifactError("dropped_rows.csv", f"the source has {wide.shape[1]:,} variables, unlike the table")
    for name, source_name in zip(variables, map(normalize_name, wide.columns), strict=True):
        if not (name.startswith(f"{source_name} (") or parser.is_same_value(name, source_name)):
            raise BadArtifactError("columns.csv", f"the source has {source_name!r} instead of {name!r}")
    frames = [labels.reset_index(drop=True), wide.set_axis(variables, axis=1).reset_index(drop=True)]
    return pd.concat(frames, axis=1).set_axis(range(1, len(wide) + 1))


def _transpose_frame(frame: pd.DataFrame, reshaping: ReshapeMetadata) -> tuple[pd.DataFrame, pd.DataFrame]:
    if not reshaping.sample_columns:
        raise PcaflowError("--deep cannot transpose the table again, as the names of its samples were excluded.")
    keys = frame[reshaping.key_columns[0]].map(format_value) if reshaping.key_columns else pd.Series("", frame.index)
    names = [key or f"row {row}" for row, key in keys.items()]
    return pd.DataFrame({"sample": reshaping.sample_columns}), pd.DataFrame(
        frame[reshaping.sample_columns].to_numpy().T, columns=names
    )


def _pivot_frame(
    frame: pd.DataFrame, read_metadata: ReadMetadata, repeats: str | None, parser: ReferenceParser
) -> tuple[pd.DataFrame, pd.DataFrame]:
    assert read_metadata.reshape_metadata
    names, results, *by = read_metadata.reshape_metadata.key_columns
    sample = frame[by].map(format_value).groupby(by, sort=False).ngroup()
    variable, variables = pd.factorize(frame[names].map(format_value))
    long = pd.DataFrame({"sample": sample, "variable": variable, "cell": frame[results].astype(object)})
    non_missing = long[~long["cell"].map(format_value).str.lower().isin(DEFAULT_NA_VALUES)]
    deduplicated = non_missing.drop_duplicates(["sample", "variable"], keep="last" if repeats == "last" else "first")
    pivot_values = deduplicated.set_index(["sample", "variable"])["cell"]
    if repeats == "mean":  # before sentinel values are applied, as in the workflow
        values, censoring_direction = parser.copy_without_settings().parse_frame(non_missing[["cell"]])
        uncensored = non_missing.assign(cell=values[:, 0])[censoring_direction[:, 0] == 0]
        pivot_values.update(uncensored.groupby(["sample", "variable"])["cell"].mean())
    wide = pivot_values.unstack().reindex(index=range(sample.max() + 1), columns=range(len(variables)))
    labels = frame.loc[~sample.duplicated(), [name for name in read_metadata.label_reasons if name in frame]]
    return labels, wide.set_axis(list(variables), axis=1)


def join_metadata(frame: pd.DataFrame, join: JoinMetadata, path: Path) -> pd.DataFrame:
    file_format, default_settings = detect_format(path.name), validate_settings()
    read_metadata = (
        ReadMetadata(file_format)
        if file_format == "parquet"
        else read_with_workflow_reader(path, file_format, default_settings)[1]
    )
    metadata = read_with_reference_reader(path, file_format, "", read_metadata, default_settings)
    metadata = metadata.drop(index=[row for row, _ in read_metadata.skipped_rows], errors="ignore")
    keys = metadata[join.metadata_key].map(format_value)
    metadata = metadata.set_axis(keys)[(keys != "").to_numpy() & ~keys.duplicated().to_numpy()]
    matched_rows = (
        metadata[list(join.added_columns.values())].astype(object).reindex(frame[join.table_key].map(format_value))
    )
    added = matched_rows.set_axis(list(join.added_columns), axis=1).set_axis(frame.index)
    return pd.concat([frame.drop(columns=list(join.added_columns), errors="ignore"), added], axis=1)
