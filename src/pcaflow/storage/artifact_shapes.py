"""Read the shape of a stored table or array."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pcaflow.table.writing import iter_csv_rows


def read_shape(path: Path) -> list[int] | None:
    if path.suffix == ".npy":
        with path.open("rb") as file:
            is_version_1 = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
            return list(read_header(file)[0])
    if path.suffix == ".parquet":
        with path.open("rb") as file:
            metadata = pq.read_metadata(file)
        return [metadata.num_rows, metadata.num_columns]
    if path.suffix == ".csv":
        with pa.OSFile(str(path)) as file:
            read_options = pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False)
            convert_options = pyarrow.csv.ConvertOptions(include_columns=["f0"], column_types={"f0": pa.binary()})
            batches = pyarrow.csv.open_csv(
                file, read_options, pyarrow.csv.ParseOptions(newlines_in_values=True), convert_options
            )
            return [sum(map(len, batches)) - 1, len(next(iter_csv_rows(path)))]
    return None
