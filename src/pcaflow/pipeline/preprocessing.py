"""The steps that fit the preprocessor and compute the moments of its output."""

from pcaflow.errors import PcaflowError
from pcaflow.numerics.moments import Moments, compute_row_block_moments, merge_all_moments
from pcaflow.numerics.scaling import check_gram_size, is_wide
from pcaflow.pipeline.tables import PreprocessedTable, ShardNames
from pcaflow.preprocessing.preprocessor import Preprocessor, fit_transformers
from pcaflow.preprocessing.rows import BatchStream
from pcaflow.settings.steps import PreprocessorSettings
from pcaflow.table.column_names import NameIndex
from pcaflow.table.columns import ROLE_EXCLUDED, ROLE_SUPPLEMENTARY
from pcaflow.table.table import Table


def fit_preprocessor(table: Table, stream: BatchStream, settings: PreprocessorSettings) -> Preprocessor:
    """Fit the methods that `settings` request to `stream`, the raw rows of `table`."""
    preprocessor = fit_transformers(stream, _resolve_transform_columns(table, settings))
    check_gram_size(min(table.retained_row_count, len(preprocessor.output_names)))
    return preprocessor


def compute_preprocessed_moments(rows: PreprocessedTable, shards: ShardNames = None) -> Moments | None:
    """Return the moments of the inliers in `shards`. None if there are none, or if the raw moments still apply."""
    if not rows.preprocessor.has_effect:
        return None
    with_cross_products = not is_wide(rows.inlier_count, len(rows.preprocessor.output_names))
    blocks = rows.read_inlier_blocks(shards=shards)
    return merge_all_moments(
        compute_row_block_moments(block.values, block.weights, with_cross_products) for _, block in blocks
    )


def _resolve_transform_columns(table: Table, settings: PreprocessorSettings) -> PreprocessorSettings:
    """Return `settings` with the column names in `transform` spelled as in `table`."""
    if not isinstance(settings.transform, dict):
        return settings
    names = NameIndex(column.name for column in table.columns)
    transforms = {names.require_name(name, "transform"): method for name, method in settings.transform.items()}
    for column in table.non_variable_columns:
        if column.name in transforms and column.role not in (ROLE_SUPPLEMENTARY, ROLE_EXCLUDED):
            raise PcaflowError(
                f"transform: column {column.name!r} has the role {column.role!r}. "
                "Only analysed and supplementary numeric columns can be transformed."
            )
    return settings.replace(transform=transforms)
