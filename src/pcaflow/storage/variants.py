"""Load the stored fit of a variant, and the scores that the sensitivity analysis compares."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from pcaflow.numerics.scaling import Scaling
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.sensitivity import ScoredFit, VariantFit, compute_loadings, select_variant_model
from pcaflow.settings.variants import VariantStatus
from pcaflow.statistics.component_matching import Loadings
from pcaflow.storage.files import InputFiles
from pcaflow.storage.fit_results import load_fit
from pcaflow.storage.model import load_spectrum
from pcaflow.storage.rows import load_moments, load_preprocessor, load_table
from pcaflow.table.table import Table
from pcaflow.table.writing import read_matrix


def load_variant_model(files: InputFiles) -> Model:
    return select_variant_model(load_table(files), load_preprocessor(files), load_fit(files))


def load_loadings(files: InputFiles, component_count: int) -> Loadings:
    scaling = files.load_record(Scaling, "scaling")
    return compute_loadings(load_spectrum(files), scaling, load_moments(files), component_count)


def load_reference_fit(files: InputFiles, component_count: int) -> ScoredFit:
    read_scores = partial(_read_score_batches, files.list_input_files("scores"))
    return ScoredFit(load_table(files), load_loadings(files, component_count), read_scores)


def load_variant_fit(files: InputFiles, name: str) -> VariantFit:
    status = files.load_record(VariantStatus, "variant_status", name)
    if status.failure:
        return VariantFit(status, None)
    variables, values = read_matrix(files.get_input_path("variant_loadings", name))
    eigenvalues = files.load_input("variant_eigenvalues", name)[: values.shape[1]]
    constant_columns = files.load_record(Scaling, "variant_scaling", name).constant_columns
    fit = ScoredFit(
        Table.from_json(files.load_input("variant_table", name)),
        Loadings(variables, values, eigenvalues, constant_columns),
        partial(_read_score_batches, [files.get_input_path("variant_scores", name)]),
    )
    return VariantFit(status, fit)


def _read_score_batches(paths: list[Path], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Yield the columns `names`, or all columns if it is empty."""
    for path in paths:
        with pa.OSFile(str(path)) as file:
            parquet_file = pq.ParquetFile(file)
            for index in range(parquet_file.num_row_groups):  # `iter_batches` would buffer the whole file
                yield from parquet_file.read_row_group(index, list(names) or None, use_threads=False).to_batches()
