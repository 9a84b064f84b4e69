"""Load the stored table, its preprocessor and its moments, and open its shards for reading."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from pcaflow.numerics.moments import Moments, unpack_moments
from pcaflow.numerics.scaling import Scaling, select_analyzed_moments
from pcaflow.pipeline.tables import CleanBatches, PreprocessedTable, RawTable, ScaledTable
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.storage.files import InputFiles
from pcaflow.storage.migrations import derive_format_1_preprocessor
from pcaflow.storage.shards import open_stored_shard
from pcaflow.table.table import Table, make_float_fields
from pcaflow.table.writing import write_parquet


def load_table(files: InputFiles) -> Table:
    return Table.from_json(files.load_migrated_input("table"), files.get_input_path("table"))


def load_preprocessor(files: InputFiles) -> Preprocessor:
    """Load the preprocessor. Format 1 has no steps/recipe.json, and stored its logarithms and means with the table."""
    if files.has_input("recipe"):
        return Preprocessor.from_json(files.load_migrated_input("recipe"), files.get_input_path("recipe"))
    table_path = files.get_input_path("table")
    return Preprocessor.from_json(derive_format_1_preprocessor(files.load_input("table"), table_path), table_path)


def load_moments(files: InputFiles) -> Moments:
    """Return the moments of the fitted rows, for the columns that scaling retains."""
    moments = unpack_moments(files.load_input("moments"))
    return select_analyzed_moments(
        moments, load_preprocessor(files).output_names, files.load_record(Scaling, "scaling")
    )


def load_batch_moments(files: InputFiles, name: str) -> Iterator[Moments]:
    """Yield the moments in the input `name` of each batch that has rows."""
    batches = (files.load_input(name, batch) for batch in files.list_partitions(name))
    return (unpack_moments(packed_moments) for packed_moments in batches if packed_moments.size)


def open_raw_table(files: InputFiles) -> RawTable:
    return RawTable(load_table(files), partial(open_stored_shard, files))


def open_preprocessed_table(files: InputFiles) -> PreprocessedTable:
    return PreprocessedTable(load_table(files), partial(open_stored_shard, files), load_preprocessor(files))


def open_scaled_table(files: InputFiles) -> ScaledTable:
    scaling = files.load_record(Scaling, "scaling")
    return ScaledTable(load_table(files), partial(open_stored_shard, files), load_preprocessor(files), scaling)


def write_rows(path: Path, table: Table, names: Sequence[str], blocks: CleanBatches) -> None:
    """Write the labels and the columns `names` of `blocks` as Parquet."""
    schema = table.make_labeled_schema(make_float_fields(names))
    write_parquet(path, schema, (table.make_labeled_batch(schema, block, *block.values.T) for _, block in blocks))
