"""Seeded row sampling. A table within the size limits is sampled in full."""

import numpy as np

from pcaflow.numerics.arrays import Indices

MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS, MIN_SAMPLE_ROWS = 100_000, 4_000_000, 200
# The raw sample is smaller, as the pipeline is refitted to it many times.
MAX_RAW_SAMPLE_ROWS, MAX_RAW_SAMPLE_ELEMENTS = 20_000, 1_000_000


def compute_sample_size(row_count: int, column_count: int) -> int:
    return min(row_count, MAX_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS // column_count))


def sample_row_indices(row_count: int, column_count: int, seed: int) -> Indices:
    """Return unsorted indices in [0, row_count), sampled without replacement using `seed`."""
    return np.random.default_rng(seed).choice(row_count, compute_sample_size(row_count, column_count), replace=False)


def compute_raw_sample_size(row_count: int, column_count: int) -> int:
    return min(row_count, MAX_RAW_SAMPLE_ROWS, max(MIN_SAMPLE_ROWS, MAX_RAW_SAMPLE_ELEMENTS // column_count))


def sample_sorted_indices(row_count: int, sample_size: int, seed: int) -> Indices:
    """Return min(`sample_size`, `row_count`) sorted indices in [0, row_count), sampled without replacement."""
    return np.sort(np.random.default_rng(seed).choice(row_count, min(sample_size, row_count), replace=False))
