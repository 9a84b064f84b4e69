"""Refuse a correlation, covariance or distance matrix given as data. `samples: rows` overrules the refusal."""

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.numerics.arrays import Array
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_EXCLUDED

MAX_EXAMINED_SIZE = 40  # rows and columns


def check_not_symmetric(context: DetectorContext) -> None:
    variables = context.get_column_names(ROLE_ANALYZED)
    # A triangle without its diagonal has an empty row and an empty column.
    size_difference = context.profile.row_count - len(variables)
    has_empty_column = size_difference == 1 and bool(context.get_column_names(ROLE_EXCLUDED))
    if context.settings.samples or context.settings.pivot or (size_difference and not has_empty_column):
        return
    shards, names = [shard.metadata for shard in context.shards], variables[:MAX_EXAMINED_SIZE]
    values = context.subset_reader.read_head(shards, names, [], len(names)).values
    if matrix_type := classify_symmetric_matrix(values):
        raise PcaflowError(
            f"{context.shards.members[0].file_name} is a {matrix_type} matrix, so its rows are not observations."
            " Give the table from which it was computed, or set `samples: rows` to analyse its rows as they are."
        )


def classify_symmetric_matrix(values: Array) -> str | None:
    """Return the type of a symmetric or triangular matrix `values`, or None for any other table."""
    if len(values) < 3 or values.shape[0] != values.shape[1]:
        return None
    values = values[:MAX_EXAMINED_SIZE, :MAX_EXAMINED_SIZE]
    upper_indices = np.triu_indices(len(values), 1)
    upper, lower, diagonal = values[upper_indices], values.T[upper_indices], np.diag(values)
    is_triangular = np.isnan(upper).all() or np.isnan(lower).all()
    off_diagonal = np.fmax(upper, lower)
    if not (is_triangular or np.allclose(upper, lower, rtol=1e-6, atol=0, equal_nan=True)):
        return None
    if len(np.unique(off_diagonal[np.isfinite(off_diagonal)])) < 3:
        return None
    if np.allclose(diagonal, 1) and np.nanmax(np.abs(off_diagonal)) <= 1:
        return "correlation"
    if not diagonal.any():
        return "distance"
    return None if is_triangular else "covariance or similarity"
