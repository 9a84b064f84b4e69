"""Choose how `merge_row_statistics` names rows. It precedes the map, so it detects the county label itself."""

from functools import partial

import pyarrow.parquet as pq

from pcaflow.pipeline.row_statistics import RowNamer
from pcaflow.report.locations import find_county_column
from pcaflow.report.row_names import format_row_name
from pcaflow.storage.files import InputFiles
from pcaflow.table.table import Table


def load_row_namer(files: InputFiles, table: Table) -> RowNamer:
    """The rule has the input `sample_rows`, and the params `counties` and `synthetic`.

    Synthetic rows are never attributed to real counties.
    """
    if files.params["synthetic"] or not files.params["counties"] or not table.labels:
        return table.format_row_name
    with files.get_input_path("sample_rows").open("rb") as file:
        sample_rows = pq.ParquetFile(file).read()
    labels = {column.name: sample_rows[index].combine_chunks() for index, column in enumerate(table.labels)}
    return partial(format_row_name, table, find_county_column(labels, files.params["counties"]))
