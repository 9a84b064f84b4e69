"""Check, without a scan, whether a finite in-memory matrix could trigger any detector."""

from collections.abc import Sequence

import numpy as np

from pcaflow.inference.column_ranges import BatchRanges
from pcaflow.inference.column_subsets import HEAD_ROW_COUNT
from pcaflow.inference.detectors.aggregate_rows import may_contain_sum_rows
from pcaflow.inference.detectors.code_columns import may_contain_codes
from pcaflow.inference.detectors.label_columns import detect_label_columns
from pcaflow.inference.detectors.sentinel_values import build_sentinel_questions
from pcaflow.inference.detectors.symmetric_matrix import classify_symmetric_matrix
from pcaflow.inference.detectors.transposed_table import is_axis_name
from pcaflow.inference.profile import ColumnProfile
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.moments import Moments
from pcaflow.settings.analysis import Settings
from pcaflow.table.parsing import ParsedValues, ValueType

MAX_SAMPLE_ELEMENT_COUNT, MIN_SAMPLE_ROW_COUNT = 2**18, 64  # for detecting label columns


def needs_scan(column_names: Sequence[str], values: Array, moments: Moments, settings: Settings) -> bool:
    """Return False if every row and column of `values` can be analysed unchanged.

    `values` has shape (row_count, len(column_names)) and any real dtype. `moments` are its unweighted moments.
    """
    head, profile = values[:HEAD_ROW_COUNT], ColumnProfile.create_empty(column_names)
    # A smaller sample can only cause false positives, which the scan then corrects.
    sample = np.asarray(
        head[: max(MIN_SAMPLE_ROW_COUNT, MAX_SAMPLE_ELEMENT_COUNT // len(column_names))], dtype=np.float64
    )
    profile.add_batch(np.arange(len(sample)), ParsedValues(sample, None), {}, np.arange(len(sample)))
    profile.monotonicity.add_rows(sample, None, profile.has_fraction)
    profile.type_counts[:, ValueType.NUMBER] = profile.row_count = len(values)
    profile.ranges.add_batch(values, BatchRanges.from_moments(moments))
    return bool(
        detect_label_columns(profile)
        or may_contain_codes(head, profile)
        or any(map(is_axis_name, column_names[:2]))
        or (settings.gap_codes == "auto" and build_sentinel_questions(profile, list(column_names)))
        or (settings.summary_rows != "keep" and may_contain_sum_rows(head, profile))
        or (not settings.samples and classify_symmetric_matrix(values))
    )
