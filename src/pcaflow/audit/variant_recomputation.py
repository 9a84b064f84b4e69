"""The deep audit of a sensitivity analysis: each variant from the source, and its rank correlations by pandas."""

from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.audit.stored_results import BadArtifactError, StoredResults
from pcaflow.errors import format_count
from pcaflow.pipeline.model import Model
from pcaflow.settings.analysis import Settings
from pcaflow.statistics.top_rows import TIE_DECIMALS
from pcaflow.storage.files import InputFiles
from pcaflow.storage.rows import load_table
from pcaflow.storage.variants import load_variant_model
from pcaflow.table.writing import read_csv

CORRELATION_TOLERANCE = 1e-4  # rounding error can separate a few rows that are almost tied
SENSITIVITY_FILE = "sensitivity.csv"

type FitAuditor = Callable[[InputFiles, Settings, Model], list[str]]


def audit_variants(stored: StoredResults, audit_fit: FitAuditor) -> list[str]:
    """Pass each compared variant to `audit_fit`, and return lines on what was compared and what was reused."""
    if not stored.plan.settings.sensitivity:
        return []
    records = read_csv(stored.path / SENSITIVITY_FILE)[1]
    reference_scores, lines, count = _read_scores(stored.create_files(stored.path)), [], 0
    for name, variant in stored.plan.variants.items():
        label = variant.status.label
        if not (variant_records := [record for record in records if record[0] == label]):
            continue
        files = _create_variant_files(stored, name)
        model = load_variant_model(files)
        try:
            descriptions = audit_fit(files, variant.settings, model)
        except BadArtifactError as error:
            directory = PurePosixPath(files.get_relative_path("table")).parent
            raise BadArtifactError(f"{directory} ({error.artifact})", error.problem) from None
        _check_rank_correlations(variant_records, reference_scores, _read_scores(files))
        lines += [f"{text} ({label})" for text in descriptions if text.startswith("taken from")]
        count += 1
    return [f"{format_count(count, 'variant')} recomputed in the same way, with the rank correlations", *lines]


def _create_variant_files(stored: StoredResults, name: str) -> InputFiles:
    """Return the files of the analysis, with those of variant `name` in place of their namesakes."""
    files = stored.create_files(stored.path)
    for job in stored.graph.jobs.values():
        if job.is_variant and job.wildcard_value == name:
            files.input_paths |= {key.removeprefix("variant_"): {"": path} for key, path in job.outputs.items()}
    return files


def _read_scores(files: InputFiles) -> pd.DataFrame:
    """Return the standardized and rounded scores, indexed by file and row number."""
    table = load_table(files)
    parts = [pq.ParquetFile(pa.OSFile(str(path))).read() for path in files.list_input_files("scores")]
    frame = pa.concat_tables(parts).to_pandas().iloc[:, len(table.labels) :]
    file_names = np.repeat([shard.file for shard in table.shards], [shard.retained_row_count for shard in table.shards])
    scores = frame.set_index([file_names, "row"]).filter(regex=r"^PC\d+$")
    return (scores / np.sqrt(files.load_input("eigenvalues")[: scores.shape[1]])).round(TIE_DECIMALS)


def _check_rank_correlations(records: list[list[str]], reference: pd.DataFrame, variant: pd.DataFrame) -> None:
    """Check the magnitudes in `records`, the rows of sensitivity.csv, unless the match is a tied subspace."""
    reference, variant = reference.align(variant, join="inner", axis=0)
    for label, component, matched_component, _, spearman, _ in records:
        if matched_component in variant and spearman:
            expected = abs(reference[component].rank().corr(variant[matched_component].rank()))
            if not abs(abs(float(spearman)) - expected) <= CORRELATION_TOLERANCE:
                problem = f"the scores of {component} under `{label}` have a rank correlation of ±{expected:.6f}"
                raise BadArtifactError(SENSITIVITY_FILE, problem)
