"""Detect a transposed table, with the samples in columns. The `samples` setting resolves the question."""

import re

import numpy as np
import pyarrow.compute as pc

from pcaflow.errors import format_list
from pcaflow.inference.detectors.context import DetectorContext, can_reshape_table
from pcaflow.inference.detectors.label_columns import normalize_column_name
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Question
from pcaflow.readers.reshape.sample_columns import (
    MIN_FEATURE_COUNT,
    MIN_SAMPLE_COUNT,
    SAMPLE_ROW_COUNT,
    SampleBlock,
    find_sample_block,
    is_class_row,
    remove_digits,
)
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_LABEL
from pcaflow.table.parsing import match_regex

MAX_SCALE_RATIO = 30  # most samples' largest magnitudes are within this factor of the median
MAX_STEP_RATIO = 3  # over ten consecutive steps of a spectral axis
MAX_COLUMN_COUNT = 100  # of the variables whose values are compared
# Standard deviations of log10 values. With 0.4, the rows span about 1.5 orders of magnitude.
MIN_ROW_SPREAD = 0.4
MIN_NOISE = 0.03  # a time series or a spectrum changes less between adjacent columns
MIN_UNNUMBERED_COUNT, MAX_UNNUMBERED_SPREAD = 6, 0.1  # of samples whose names do not indicate replicates
MIN_LOGARITHM, MAX_LOGARITHM = -15, 45  # in any base
MIN_LOG_ROW_SPREAD = 0.15  # values are taken to be in base 2, so this is a standard deviation of 0.5
MIN_LOG_ROW_COUNT, MIN_LOG_ROWS_PER_SAMPLE = 50, 5
MIN_REVERSAL_FRACTION = 0.57  # of the steps between columns: 2/3 among replicates, and 1/2 in a random walk

# A year or a plain number names a point of a series.
_SERIES_NAME = re.compile(r"(.*\D)?(19|20)\d\d(\D.*)?|[\d.,]+ ?\D{0,4}")
_FEATURE_COLUMN = re.compile(
    r"#? ?(\w+ )?(ens)?(gene|probe|probeset|transcript|ensembl|entrez|protein|peptide|otu|asv|taxon|mirna|metabolite)s?"
    r"( ?(id|ids|name|names|symbol|set id))?|id ref|feature id|target id|tracking id|symbol id"
)
_FEATURE_ID = (
    r"^(ENS[A-Z]*[GTP]\d{6,}|\d+(_[a-z])?_at$|ILMN_\d|cg\d{8}|(?i:otu|asv)[_ ]?\d|AT[1-5]G\d{5}|FBgn\d|WBGene\d"
    r"|[NX][MR]_\d{6}|Y[A-P][LR]\d{3}[WC]|hsa-(miR|let)|(?i:gene|probe)[_ ]?\d)"
)
_COMMON_GENES = r"(?i)^(A1BG|A2M|AAAS|ACTB|GAPDH|TP53|BRCA1|EGFR|MYC|DDX11L1|WASH7P|TSPAN6|DPM1|XKR4|SOX17|GNAI3)$"
_SEQUENCING_SAMPLE = re.compile(r"(?i).*\.(bam|sam|cel)(\.gz)?|([SED]RR|GSM)\d{5,}.*|(lfq intensity|ibaq) .+")
_SPECTRAL_AXIS = re.compile(
    r"(wave ?(number|length)s?|raman ?shift|chemical shift|lambda|2 ?theta|two theta|(binding )?energy|frequency)\b.*"
    r"|wl|wn|nm|1/cm|cm ?1|cm\^ ?1|cm⁻¹|ppm|m/z|mz|2θ|λ.*"
)


def detect_transposed_table(context: DetectorContext) -> list[Question]:
    variables, row_count = context.get_column_names(ROLE_ANALYZED), context.profile.row_count
    if (
        context.settings.samples
        or not can_reshape_table(context)
        or len(variables) < 2
        or row_count < MIN_FEATURE_COUNT
    ):
        return []
    reason = (
        _describe_spectral_axis(context)
        or (_describe_feature_rows(context) if _have_similar_scales(context, variables) else "")
        or _describe_row_magnitudes(context, variables[:MAX_COLUMN_COUNT])
    )
    if not reason:
        return []
    example_names = format_list([repr(name) for name in variables[-3:]])
    message = f"{reason}, so the table seems to be transposed, with the samples in the columns ({example_names}, …)."
    return [Question(message, {"samples": "columns"}, [{"samples": "rows"}])]


def _have_similar_scales(context: DetectorContext, variables: list[str]) -> bool:
    """Return whether `variables` share a scale, as samples do and the statistics in a per-gene table do not."""
    indices = [context.column_indices[name] for name in variables]
    ranges = context.profile.ranges
    magnitudes = np.maximum(np.abs(ranges.minimum[indices]), np.abs(ranges.maximum[indices]))
    median = np.median(magnitudes[len(indices) // 2 :])  # annotation columns come first
    return bool(
        np.mean((magnitudes / MAX_SCALE_RATIO <= median) & (magnitudes >= median / MAX_SCALE_RATIO)) > 0.5
    ) and not any(
        re.fullmatch(r"p ?val(ue)?|padj|fdr|log2? ?(fc|fold change)", normalize_column_name(name))
        for name in variables[:20]
    )


def _describe_feature_rows(context: DetectorContext) -> str:
    """Return the reason why the rows appear to be features such as genes, or ""."""
    variables, label_names = context.get_column_names(ROLE_ANALYZED), context.get_column_names(ROLE_LABEL)[:3]
    if not label_names:
        return ""
    head = context.subset_reader.read_head([shard.metadata for shard in context.shards], [], label_names)
    for name, column in head.labels.items():
        if pc.count_distinct(column).as_py() < 0.8 * len(column):
            continue
        has_feature_ids = (
            match_regex(column, _FEATURE_ID).mean() > 0.5 or np.count_nonzero(match_regex(column, _COMMON_GENES)) >= 2
        )
        if has_feature_ids or _FEATURE_COLUMN.fullmatch(normalize_column_name(name)):
            return f"The rows are named like genes or other features ({name!r}: {column[0].as_py()!r}, …)"
    if np.mean([bool(_SEQUENCING_SAMPLE.fullmatch(name)) for name in variables[-20:]]) >= 0.5:
        return "The columns are named like sequenced samples"
    return ""


def _describe_row_magnitudes(context: DetectorContext, variables: list[str]) -> str:
    """Return the evidence that `variables` are on one scale while named rows differ by orders of magnitude, or ""."""
    label_names = context.get_column_names(ROLE_LABEL)[:3]
    if not label_names or len(context.columns) > 10 * context.profile.row_count:
        return ""
    head = context.subset_reader.read_head(
        [shard.metadata for shard in context.shards], variables, label_names, SAMPLE_ROW_COUNT
    )
    if reason := _compare_rows(context, variables, head.values) or _compare_log_rows(context, variables, head.values):
        has_row_names = any(pc.count_distinct(column).as_py() >= 0.8 * len(column) for column in head.labels.values())
        return reason if has_row_names else ""
    return ""


def _compare_rows(context: DetectorContext, variables: list[str], values: Array) -> str:
    block = find_sample_block(values)
    if block is None or (values[:, block.columns] < 0).any():
        return ""
    row_spread, column_offsets, residuals = _decompose_block(block)
    if (
        row_spread < max(MIN_ROW_SPREAD, 1.5 * np.nanstd(residuals), 2.5 * column_offsets.std())
        or _compute_median_step(residuals) < MIN_NOISE
        or not _are_sample_names(context, variables, block, column_offsets)
    ):
        return ""
    return (
        f"{len(column_offsets)} columns share one scale, while the rows differ by a factor of"
        f" {10 ** np.ptp(block.row_levels):,.0f}, as features do"
    )


def _compare_log_rows(context: DetectorContext, variables: list[str], values: Array) -> str:
    """Like `_compare_rows`, for logarithms. Many measurements have their range, so more evidence is required."""
    is_logarithm = (values > MIN_LOGARITHM) & (values < MAX_LOGARITHM)
    is_eligible = (is_logarithm | np.isnan(values)).all(axis=0) & (np.floor(values) < values).any(axis=0)
    if context.profile.row_count < MIN_LOG_ROW_COUNT or is_eligible.sum() < MIN_SAMPLE_COUNT:
        return ""
    block = find_sample_block(np.exp2(np.where(is_eligible, values, np.nan)))
    if block is None:
        return ""
    row_spread, column_offsets, residuals = _decompose_block(block)
    sample_count = len(column_offsets)
    if (
        row_spread < max(MIN_LOG_ROW_SPREAD, 2.2 * np.nanstd(residuals), 3 * column_offsets.std())
        or context.profile.row_count < MIN_LOG_ROWS_PER_SAMPLE * min(sample_count, 40)
        or _compute_median_step(residuals) < MIN_NOISE / 3
        or _is_smooth(residuals)
        or not _are_sample_names(context, variables, block, column_offsets)
    ):
        return ""
    return (
        f"{sample_count} columns have nearly the same value in each row, while the rows differ by up to"
        f" {np.ptp(block.row_levels) / np.log10(2):.1f}, as features do on a log scale"
    )


def _decompose_block(block: SampleBlock) -> tuple[float, Array, Array]:
    """Return the standard deviation of the row levels, the offset of each column, and the residuals."""
    row_levels = block.row_levels
    residuals = block.log_values[:, block.columns] - row_levels[:, None]
    column_offsets = np.nanmean(residuals, axis=0)
    # Estimated from the central 80% of the rows, so that a total does not inflate it.
    return np.ptp(np.quantile(row_levels, [0.1, 0.9])) / 2.56, column_offsets, residuals - column_offsets


def _compute_median_step(residuals: Array) -> float:
    return float(np.nanmedian(np.abs(np.diff(residuals, axis=1))))


def _is_smooth(residuals: Array) -> bool:
    """Return whether the columns change gradually, as those of a time series or a spectrum do."""
    directions = np.sign(np.nan_to_num(np.diff(residuals, axis=1)))
    products = directions[:, 1:] * directions[:, :-1]
    return bool(np.count_nonzero(products < 0) < MIN_REVERSAL_FRACTION * np.count_nonzero(products))


def _are_sample_names(context: DetectorContext, variables: list[str], block: SampleBlock, offsets: Array) -> bool:
    """Return whether the columns of `block` are replicates, have classes, or are many and equally large."""
    names = variables[block.columns]
    if all(map(_SERIES_NAME.fullmatch, names)):
        return False
    has_replicates = len(names) >= 4 and 2 * len(set(map(remove_digits, names))) <= len(names)
    has_classes = is_class_row([context.read_metadata.descriptions.get(name) for name in names])
    is_uniform = len(names) >= max(MIN_UNNUMBERED_COUNT, len(variables) / 2) and offsets.std() <= MAX_UNNUMBERED_SPREAD
    return bool(has_replicates or has_classes or is_uniform)


def is_axis_name(name: str) -> bool:
    return bool(_SPECTRAL_AXIS.fullmatch(normalize_column_name(name)))


def _describe_spectral_axis(context: DetectorContext) -> str:
    """Return the reason why one of the first two columns appears to be the axis of a spectrum, or ""."""
    axis_name = next((name for name in context.profile.column_names[:2] if is_axis_name(name)), None)
    if axis_name is None:
        return ""
    values = context.subset_reader.read_head([shard.metadata for shard in context.shards], [axis_name], []).values[:, 0]
    steps = np.diff(values)
    is_monotonic = len(values) >= MIN_FEATURE_COUNT and ((steps > 0).all() or (steps < 0).all())
    # Adjacent steps are compared, because uniform steps in wavelength are nonuniform in wavenumber.
    if is_monotonic and np.median(np.abs(np.log(steps[1:] / steps[:-1]))) <= np.log(MAX_STEP_RATIO) / 10:
        return f"{axis_name!r} is evenly spaced from {values[0]:g} to {values[-1]:g}, like the axis of a spectrum"
    return ""
