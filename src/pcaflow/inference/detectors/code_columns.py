"""Decide from their values whether numeric columns are codes. The `labels` or `include` setting resolves a question.

A column whose name and values both indicate codes is a label. A pattern in the values alone raises a question. With
the name alone, the column is analysed, or raises a question if its values could be either.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np
import pyarrow.compute as pc

from pcaflow.errors import format_list
from pcaflow.inference.column_subsets import HEAD_ROW_COUNT
from pcaflow.inference.detectors.code_patterns import (
    MIN_ID_VALUE,
    UNIQUE_INTEGERS,
    ColumnSample,
    describe_pattern,
    find_crossed_columns,
    find_geographic_pair,
    find_original_rows,
    is_hierarchical_code,
    is_random_code,
)
from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.inference.detectors.label_columns import (
    CLASS_CODE,
    DATE_PART,
    IDENTIFIER,
    classify_code_column,
    has_identifier_suffix,
    is_ambiguous_date_part,
)
from pcaflow.inference.profile import ColumnProfile
from pcaflow.numerics.arrays import Array
from pcaflow.questions import Answer, Question
from pcaflow.table.column_names import UNNAMED_COLUMN_PATTERN
from pcaflow.table.columns import DTYPE_INTEGER, DTYPE_TEXT, ROLE_ANALYZED, ROLE_LABEL
from pcaflow.table.read_metadata import TRANSPOSED

# Codes come first or last: this many integer columns are sampled at each end, and this many of any type.
INTEGER_COLUMN_COUNT, ANY_COLUMN_COUNT = 16, 4
MAX_ELEMENT_COUNT, MIN_SAMPLE_ROW_COUNT = 2**20, 100  # a wide table is read by whole rows
MAX_CLASS_COUNT = 4  # a column with more levels may be a count or a score
CLASS_ROW_COUNT = 3  # the first rows of a transposed file, which may be class codes
MIN_SERIAL_ROW_COUNT = 10
MIN_SERIAL_NUMBER = 100_000  # an increasing column of smaller numbers is more likely a sorted measurement
MAX_SERIAL_RATIO = 1.25  # so is a column with a larger ratio of maximum to minimum
MIN_PROJECTED, MAX_PROJECTED = 1e5, 2e7  # metres


class Decision(Enum):
    LABEL = auto()
    LIKELY_LABEL = auto()
    LIKELY_VARIABLE = auto()
    VARIABLE = auto()


def resolve_code_columns(context: DetectorContext) -> tuple[DetectorContext, list[Question]]:
    """Return `context` without the labels that only a name supports, and the questions about possible codes."""
    if context.cleaning.variables:
        return context, []
    variables = [column.name for column in context.columns if column.role == ROLE_ANALYZED and not column.reason]
    if reshape_metadata := context.read_metadata.reshape_metadata:
        return context, _detect_class_rows(context, variables) if reshape_metadata.operation == TRANSPOSED else []
    name_reasons = {
        column.name: column.reason
        for column in context.columns
        if column.reason in (IDENTIFIER, DATE_PART, CLASS_CODE)
        and column.name not in context.read_metadata.value_labels
    }
    text_names = [column.name for column in context.columns if column.role == ROLE_LABEL and column.dtype == DTYPE_TEXT]
    numeric_names = [*name_reasons, *_select_candidates(context.profile, variables)]
    if not numeric_names:
        return context, []
    columns, factors = _read_columns(context, numeric_names, text_names[:INTEGER_COLUMN_COUNT])
    samples = _build_samples(context.profile, columns, variables)
    patterns = _find_patterns(context.profile, samples, columns, factors, variables)
    decisions = {
        name: _decide_named_column(context, name, name_reasons, samples[name], variables)
        for name in name_reasons
        if name in samples and name not in patterns
    }
    restored_names = [name for name, decision in decisions.items() if decision != Decision.LABEL]
    restored_columns = [
        replace(column, role=ROLE_ANALYZED, reason="", dtype=DTYPE_INTEGER) if column.name in restored_names else column
        for column in context.columns
    ]
    context = replace(context, columns=restored_columns)
    evidence = {name: pattern for name, pattern in patterns.items() if name not in name_reasons}
    if len(context.get_column_names(ROLE_ANALYZED)) - len(evidence) < 2:  # the patterns are the data
        evidence = {}
    named_evidence = {
        decision: {name: "is named like a code" for name in restored_names if decisions[name] == decision}
        for decision in (Decision.LIKELY_LABEL, Decision.LIKELY_VARIABLE)
    }
    return context, [
        *_build_questions(evidence | named_evidence[Decision.LIKELY_LABEL], is_likely_label=True),
        *_build_questions(named_evidence[Decision.LIKELY_VARIABLE], is_likely_label=False),
    ]


def may_contain_codes(head: Array, profile: ColumnProfile) -> bool:
    """Return whether a column of an all-numeric table, whose first rows are `head`, has a pattern of codes."""
    names, row_count = profile.column_names, _compute_sample_row_count(len(profile.column_names))
    columns = {
        name: head[:row_count, names.index(name)].astype(np.float64) for name in _select_candidates(profile, names)
    }
    return bool(_find_patterns(profile, _build_samples(profile, columns, names), columns, {}, names))


def _select_candidates(profile: ColumnProfile, variables: Sequence[str]) -> list[str]:
    """Return a bounded subset of `variables` whose values are searched for patterns."""
    integer_names = {profile.column_names[index] for index in np.flatnonzero(~profile.has_fraction).tolist()}
    integer_variables = [name for name in variables if name in integer_names]
    selected_names = {
        *variables[:ANY_COLUMN_COUNT],
        *variables[-ANY_COLUMN_COUNT:],
        *integer_variables[:INTEGER_COLUMN_COUNT],
        *integer_variables[-INTEGER_COLUMN_COUNT:],
        *_find_projected_pair(profile),
    }
    return [name for name in variables if name in selected_names]


def _compute_sample_row_count(column_count: int) -> int:
    return min(HEAD_ROW_COUNT, max(MIN_SAMPLE_ROW_COUNT, MAX_ELEMENT_COUNT // column_count))


def _build_samples(
    profile: ColumnProfile, columns: Mapping[str, Array], variables: Collection[str]
) -> dict[str, ColumnSample]:
    """Return a sample of each of the `columns` that has a value. Peers are sought among the integer `variables`."""
    minima, maxima = profile.ranges.inlier_minimum, profile.ranges.inlier_maximum
    variable_names = set(variables)
    is_candidate = ~profile.has_fraction & np.array([name in variable_names for name in profile.column_names])
    is_count_table = int((is_candidate & (minima >= 0)).sum()) == len(variable_names)
    samples = {}
    for index, name in enumerate(profile.column_names):
        if name not in columns or not len(values := columns[name][np.isfinite(columns[name])]):
            continue
        has_peers = False
        if is_candidate.any():
            with np.errstate(all="ignore"):  # the bounds of an empty column overflow
                overlaps = np.minimum(maxima, maxima[index]) - np.maximum(minima, minima[index])
                is_peer = is_candidate & (2 * overlaps >= np.maximum(maxima - minima, maxima[index] - minima[index]))
            has_peers = int(is_peer.sum()) - int(is_peer[index]) >= 2
        samples[name] = ColumnSample(values, index, has_peers, is_count_table)
    return samples


def _find_patterns(
    profile: ColumnProfile,
    samples: Mapping[str, ColumnSample],
    columns: Mapping[str, Array],
    text_factors: Mapping[str, Array],
    variables: Collection[str],
) -> dict[str, str]:
    """Return a description of each pattern in the `samples` of `columns`. `text_factors` may be part of a design."""
    factors = {**text_factors, **columns}
    # Copies of whole rows would give every column a pattern.
    may_have_copies = all(2 * len(sample.levels) <= len(columns[name]) + 1 for name, sample in samples.items())
    if samples and may_have_copies and (row_indices := find_original_rows(list(columns.values()))) is not None:
        factors = {name: values[row_indices] for name, values in factors.items()}
        samples = _build_samples(profile, {name: factors[name] for name in columns}, variables)
    # A column with many levels is no factor.
    crossed_names = find_crossed_columns(
        {
            name: values
            for name, values in factors.items()
            if name not in samples or 2 * len(samples[name].levels) <= len(values)
        }
    )
    patterns = {
        name: "is a factor of a balanced design or a grid" if name in crossed_names else describe_pattern(sample)
        for name, sample in samples.items()
    }
    if (name := next((name for name in samples if name in variables), None)) and not patterns[name]:
        other_columns = [factors[other_name] for other_name in samples]
        if is_random_code(samples[name], factors[name], other_columns) or is_hierarchical_code(samples[name]):
            patterns[name] = UNIQUE_INTEGERS
    patterns |= dict.fromkeys(find_geographic_pair(samples), "has the range and precision of a coordinate in degrees")
    first_name = profile.column_names[0]
    if first_sample := samples.get(first_name):
        if _has_serial_numbers(profile, first_sample):
            patterns[first_name] = "has serial numbers"
        if patterns[first_name]:
            for name, sample in samples.items():
                if not patterns[name] and np.array_equal(sample.values, first_sample.values):
                    patterns[name] = f"equals {first_name!r}"
    if (pair := _find_projected_pair(profile)) and all(name in samples for name in pair):
        coordinates = np.array([factors[name] for name in pair])
        coordinates = coordinates[:, np.isfinite(coordinates).all(axis=0)]
        # Two large quantities that grow together are correlated.
        if coordinates.size and np.ptp(coordinates, axis=1).all() and abs(np.corrcoef(coordinates).min()) < 0.8:
            patterns |= dict.fromkeys(pair, "has the range of a projected coordinate")
    return {name: pattern for name, pattern in patterns.items() if pattern}


def _read_columns(
    context: DetectorContext, numeric_names: list[str], text_names: list[str]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return the first values of the columns `numeric_names`, and the level codes of the columns `text_names`."""
    head = context.subset_reader.read_head(
        [shard.metadata for shard in context.shards],
        numeric_names,
        text_names,
        _compute_sample_row_count(len(context.columns)),
    )
    level_codes = {
        name: pc.dictionary_encode(column.fill_null("")).indices.to_numpy() for name, column in head.labels.items()
    }
    return dict(zip(numeric_names, head.values.T, strict=True)), level_codes


def _has_serial_numbers(profile: ColumnProfile, sample: ColumnSample) -> bool:
    """Return whether the first column has large integers that increase slowly or, if unnamed, exceed all others."""
    minimum, maxima = profile.ranges.minimum[0], profile.ranges.maximum
    if profile.has_fraction[0] or profile.row_count < MIN_SERIAL_ROW_COUNT or sample.has_peers:
        return False
    is_unnamed = bool(UNNAMED_COLUMN_PATTERN.fullmatch(profile.column_names[0]))
    is_increasing = minimum >= MIN_SERIAL_NUMBER and (np.diff(sample.values) > 0).all()
    if is_increasing and (is_unnamed or maxima[0] / minimum <= MAX_SERIAL_RATIO):
        return True
    return is_unnamed and minimum >= MIN_SERIAL_NUMBER / 10 and minimum / 100 >= maxima[1:].max(initial=0)


def _find_projected_pair(profile: ColumnProfile) -> list[str]:
    """Return the only two columns far from zero, if they are adjacent and have similar extents and distinct ranges."""
    minima, maxima = profile.ranges.inlier_minimum, profile.ranges.inlier_maximum
    indices = np.flatnonzero((minima >= MIN_PROJECTED) & (maxima <= MAX_PROJECTED) & (maxima / 4 <= minima))
    indices = indices[np.isfinite(minima[indices]) & ~profile.is_date_like[indices]]
    if len(indices) == 3 and indices[0] == 0:  # an identifier
        indices = indices[1:]
    if len(indices) != 2 or indices[1] - indices[0] != 1 or profile.row_count < MIN_SERIAL_ROW_COUNT:
        return []
    extents = maxima[indices] - minima[indices]
    is_projected = extents.max() <= 10 * extents.min() and (extents / minima[indices]).min() <= 0.1
    is_disjoint = minima[indices].max() > maxima[indices].min()
    return [profile.column_names[index] for index in indices] if is_projected and is_disjoint else []


def _decide_named_column(
    context: DetectorContext, name: str, name_reasons: Mapping[str, str], sample: ColumnSample, variables: list[str]
) -> Decision:
    """Decide on a column that is named like a code, but whose values have no pattern."""
    if len(sample.levels) == 1:
        return Decision.LABEL
    if name_reasons[name] == DATE_PART:
        return _decide_date_part(name, sample, has_other_part=list(name_reasons.values()).count(DATE_PART) > 1)
    is_leading = not variables or context.column_indices[name] < context.column_indices[variables[0]]
    if has_identifier_suffix(name):
        is_numbering = sample.is_dense and sample.levels[0] in (0, 1) and not sample.has_peers
        is_long_code = sample.is_fixed_width and sample.levels[0] >= 100
        is_code = sample.is_unique or sample.is_sorted or is_numbering or is_long_code
        return Decision.LABEL if is_code else Decision.LIKELY_LABEL
    return _decide_class_code(sample, is_leading)


def _decide_date_part(name: str, sample: ColumnSample, has_other_part: bool) -> Decision:
    if not is_ambiguous_date_part(name):
        return Decision.LIKELY_VARIABLE if sample.has_peers and not has_other_part else Decision.LABEL
    if not has_other_part:
        return Decision.VARIABLE
    return Decision.LIKELY_LABEL if sample.has_peers else Decision.LABEL


def _decide_class_code(sample: ColumnSample, is_leading: bool) -> Decision:
    """Decide on a column named by a word that may also name a quantity. `is_leading`: it precedes all variables."""
    level_count, minimum = len(sample.levels), sample.levels[0]
    if sample.is_unique and level_count >= MIN_SERIAL_ROW_COUNT and np.ptp(np.diff(sample.levels)) == 0:
        return Decision.LABEL
    if sample.is_unique and (is_leading or (sample.is_fixed_width and minimum >= MIN_ID_VALUE)):
        if sample.has_peers:
            return Decision.LIKELY_VARIABLE
        return Decision.LABEL if sample.is_sorted or sample.is_dense else Decision.LIKELY_LABEL
    if 2 * level_count > len(sample.values):
        return Decision.LIKELY_VARIABLE if sample.is_unique or minimum == 1 else Decision.VARIABLE
    if sample.has_peers:
        return Decision.LIKELY_LABEL if level_count == 2 else Decision.LIKELY_VARIABLE
    is_numbering = sample.is_dense and minimum % 100 == 1
    if level_count <= MAX_CLASS_COUNT or (is_numbering and is_leading):
        return Decision.LABEL
    # A count or a rounded measurement has rare values in its tails.
    is_uniform = 3 * sample.counts.min() >= sample.counts.mean()
    if is_numbering or (minimum == 0 and is_uniform) or (minimum > 0 and not sample.is_dense):
        return Decision.LIKELY_LABEL
    return Decision.LIKELY_VARIABLE if minimum <= 0 else Decision.VARIABLE


def _detect_class_rows(context: DetectorContext, variables: list[str]) -> list[Question]:
    """Ask about the first variables of a transposed table, if they have a few repeated codes unlike the others."""
    names = [
        name for name in variables[:CLASS_ROW_COUNT] if not context.profile.has_fraction[context.column_indices[name]]
    ]
    if not names or len(variables) - len(names) < 2:
        return []
    evidence = {}
    for name, sample in _build_samples(context.profile, _read_columns(context, names, [])[0], variables).items():
        minimum, maximum = sample.levels[[0, -1]]
        is_class = len(sample.levels) >= 2 and sample.counts.min() >= 2 and sample.is_dense and minimum in (0, 1)
        if is_class and (not sample.has_peers or classify_code_column(name, minimum, maximum)):
            evidence[name] = f"divides the samples into {len(sample.levels)} groups"
    return _build_questions(evidence, is_likely_label=True)


def _build_questions(evidence: Mapping[str, str], is_likely_label: bool) -> list[Question]:
    """Return one question about all the columns of `evidence`, or none if it is empty."""
    if not evidence:
        return []
    label_answer: Answer = {"labels": list(evidence)}
    include_answer: Answer = {"include": list(evidence)}
    findings = format_list([f"{name!r} {pattern}" for name, pattern in evidence.items()])
    text = f"{findings}. {'Is it a code or a measurement' if len(evidence) == 1 else 'Are they codes or measurements'}?"
    answer, alternative = (label_answer, include_answer) if is_likely_label else (include_answer, label_answer)
    return [Question(text, answer, [alternative])]
