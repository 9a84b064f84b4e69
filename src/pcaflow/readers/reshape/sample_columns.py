"""Distinguish the samples of a feature-by-sample matrix from its annotation columns, by their values.

Samples share a scale and are correlated, because a feature's magnitude is similar in all of them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from pcaflow.numerics.arrays import Array

SAMPLE_ROW_COUNT, MIN_FEATURE_COUNT, MIN_SAMPLE_COUNT = 1000, 10, 3
# Offsets and spreads are in log10 units.
MAX_SAMPLE_OFFSET, MIN_SAMPLE_CORRELATION = 0.7, 0.5  # between adjacent samples
MIN_ANNOTATION_OFFSET, MAX_ANNOTATION_CORRELATION = 2.5, 0.5


@dataclass(frozen=True)
class SampleBlock:
    """The longest range of adjacent columns that resemble each other."""

    columns: slice
    log_values: Array  # of all columns, in the rows where most of the block is positive; NaN if not positive

    @property
    def row_levels(self) -> Array:
        return np.nanmean(self.log_values[:, self.columns], axis=1)


def find_sample_block(values: Array) -> SampleBlock | None:
    """Return the block of samples in the first rows of `values`, of shape (feature_count, column_count), or None."""
    head = values[:SAMPLE_ROW_COUNT]
    if len(head) < MIN_FEATURE_COUNT:
        return None
    log_values = np.log10(np.where((head > 0) & np.isfinite(head), head, np.nan))
    offsets, correlations, _ = _compare_columns(log_values[:, 1:], log_values[:, :-1])
    is_similar = (offsets <= MAX_SAMPLE_OFFSET) & (correlations >= MIN_SAMPLE_CORRELATION)
    bounds = np.array([0, *(np.flatnonzero(~is_similar) + 1), head.shape[1]])
    index = len(bounds) - 2 - int(np.argmax(np.diff(bounds)[::-1]))  # the last of equals, as annotations come first
    columns = slice(int(bounds[index]), int(bounds[index + 1]))
    row_mask = np.isfinite(log_values[:, columns]).mean(axis=1) > 0.5
    if columns.stop - columns.start < MIN_SAMPLE_COUNT or row_mask.sum() < max(MIN_FEATURE_COUNT, len(head) / 4):
        return None
    return SampleBlock(columns, log_values[row_mask])


def find_annotation_columns(names: Sequence[str], values: Array) -> list[str]:
    """Return the `names` of the columns of `values` that are unlike the block of samples, in name and values."""
    block = find_sample_block(values)
    if block is None:
        return []
    offsets, correlations, spread_ratios = _compare_columns(block.log_values, block.row_levels[:, None])
    has_other_distribution = (offsets > block.row_levels.std()) | (spread_ratios < 0.6)
    is_annotation = (offsets > MIN_ANNOTATION_OFFSET) | (
        has_other_distribution & ~(correlations >= MAX_ANNOTATION_CORRELATION)
    )
    sample_stems = {remove_digits(name) for name in names[block.columns]}
    return [name for name in compress(names, is_annotation) if remove_digits(name) not in sample_stems]


def remove_digits(name: str) -> str:
    return re.sub(r"\d+", "", name)


def is_class_row(cells: Sequence[str | None]) -> bool:
    """Return whether the header `cells`, one for each sample, divide the samples into groups."""
    return all(cells) and 2 <= len(set(cells)) <= len(cells) / 2


def _compare_columns(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return the absolute mean difference, correlation and ratio of SDs of each column pair, over its complete rows."""
    is_complete = np.isfinite(first + second)

    def compute_means(values: Array) -> Array:
        return np.where(is_complete, values, 0).sum(axis=0) / is_complete.sum(axis=0)

    with np.errstate(all="ignore"):  # empty and constant columns give NaN
        first_deviations, second_deviations = first - compute_means(first), second - compute_means(second)
        first_sds, second_sds = np.sqrt([compute_means(first_deviations**2), compute_means(second_deviations**2)])
        correlations = compute_means(first_deviations * second_deviations) / (first_sds * second_sds)
        return np.abs(compute_means(first - second)), correlations, first_sds / second_sds
