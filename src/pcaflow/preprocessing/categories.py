"""Encode categorical columns as scaled indicators: FAMD (Pagès) with numeric columns, and MCA without."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.numerics.scaling import MAX_GRAM_SIZE
from pcaflow.preprocessing.levels import LevelIndex, map_levels, merge_levels, normalize_level, replace_levels
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.settings.steps import PreprocessorSettings

MAX_LEVELS = 1_000  # per variable


@dataclass(frozen=True)
class ValueLabelDecoder(Transformer):
    """Replace the codes of SPSS and Stata files by their labels, because two files may code one level differently."""

    name = "value_labels"

    labels: dict[str, dict[str, str]]  # by variable and code; without the codes on which the fitted files disagree

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        pairs: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for batch in stream.iter_batches() if stream.categories else []:
            for name in stream.categories:
                if file_labels := _get_unique_labels(batch, name):
                    pairs[name].update(file_labels.items())
        labels = {}
        for name, column_pairs in pairs.items():
            code_counts = Counter(code for code, _ in column_pairs)
            labels[name] = {code: label for code, label in sorted(column_pairs) if code_counts[code] == 1}
        return cls(labels) if labels else None

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        categories = dict(batch.categories)
        for name, labels in self.labels.items():
            # A file without value labels may contain either the codes or the labels.
            replacements = _get_unique_labels(batch, name) or labels | {label: label for label in labels.values()}
            categories[name] = replace_levels(categories[name], replacements)
        remaining_labels = {name: labels for name, labels in batch.value_labels.items() if name not in self.labels}
        return replace(batch, categories=categories, value_labels=remaining_labels)

    @property
    def couples_columns(self) -> bool:
        return False

    def format_notes(self) -> list[str]:
        return [f"The levels of {format_list(list(self.labels), 5)} are the source's value labels."]


@dataclass(frozen=True)
class IndicatorEncoder(Transformer):
    """One-hot encode each categorical column, as columns named `variable=level` after the numeric ones."""

    name = "categories"

    # by variable and level, among the non-missing rows
    level_fractions: Annotated[dict[str, dict[str, float]], Field(alias="shares")]
    row_count: Annotated[int, Field(alias="rows")]
    numeric_column_count: Annotated[int, Field(alias="numbers")]  # 0 for MCA

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if not stream.categories:
            return None
        weights_by_variable: dict[str, dict[str, float]] = {name: defaultdict(float) for name in stream.categories}
        levels_by_file: dict[str, dict[str, set[str]]] = {name: defaultdict(set) for name in stream.categories}
        for batch in stream.iter_batches():
            for name, level_weights in weights_by_variable.items():
                for level, weight in _sum_weights_by_level(batch, name):
                    level_weights[level] += weight
                    levels_by_file[name][batch.file].add(level)
                if len(level_weights) > MAX_LEVELS:
                    raise PcaflowError(
                        f"categories: expected at most {MAX_LEVELS:,} levels in column {name!r}, "
                        f"got at least {len(level_weights):,}. List it under `labels` instead."
                    )
        level_fractions = {
            name: _compute_level_fractions(level_weights, merge_levels(levels_by_file[name].values()))
            for name, level_weights in weights_by_variable.items()
        }
        encoder = cls(level_fractions, stream.row_count, len(stream.names))
        output_names = encoder.get_output_names(stream.names)
        if duplicate_names := [name for name, count in Counter(output_names).items() if count > 1]:
            raise PcaflowError(f"categories: two output columns would be named {duplicate_names[0]!r}. Rename one.")
        if (level_count := len(output_names) - len(stream.names)) > MAX_GRAM_SIZE:
            raise PcaflowError(f"categories: expected at most {MAX_GRAM_SIZE:,} levels in total, got {level_count:,}.")
        return encoder

    def get_output_names(self, names: list[str]) -> list[str]:
        return [*names, *(column for column, _, _ in self._iter_indicators())]

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        columns = [batch.values]
        for name, levels in self.level_fractions.items():
            column = _resolve_levels(batch, name, levels)
            level_indices = pc.index_in(column, pa.array(list(levels), column.type)).fill_null(-1).to_numpy()
            is_missing = column.is_null().to_numpy(zero_copy_only=False)
            indicators = np.where(is_missing[:, None], np.nan, level_indices[:, None] == np.arange(len(levels)))
            if (unseen_indices := np.flatnonzero((level_indices < 0) & ~is_missing)).size:
                unseen_level = column[unseen_indices[0]].as_py()
                known_levels = format_list([repr(level) for level in levels])
                message = f"unknown level {unseen_level!r}; expected one of {known_levels}."
                fallback_message = (
                    f"The mean indicator values were imputed in {format_count(len(unseen_indices), 'row')}."
                )
                batch.warn_or_raise(int(unseen_indices[0]), name, message, fallback_message)
                indicators[unseen_indices] = list(levels.values())
            columns.append(indicators)
        return replace(batch, values=np.hstack(columns), categories={}, value_labels={})

    @property
    def indicator_variables(self) -> dict[str, str]:
        return {column: variable for column, variable, _ in self._iter_indicators()}

    @property
    def fixed_scales(self) -> dict[str, float]:
        """√(level fraction), corrected for the divisor n − 1. MCA also averages over the variables."""
        factor = self.row_count / (self.row_count - 1) * (1 if self.numeric_column_count else len(self.level_fractions))
        return {column: (fraction * factor) ** 0.5 for column, _, fraction in self._iter_indicators()}

    @property
    def couples_columns(self) -> bool:
        return False

    def format_notes(self) -> list[str]:
        analysis = (
            "factor analysis of mixed data (FAMD)"
            if self.numeric_column_count
            else "multiple correspondence analysis (MCA)"
        )
        return [
            f"The levels of {format_count(len(self.level_fractions), 'variable')} "
            f"({format_list(list(self.level_fractions), 5)}) became "
            f"{len(self.indicator_variables):,} indicator columns, which makes this a {analysis}."
        ]

    def _iter_indicators(self) -> Iterator[tuple[str, str, float]]:
        for variable, levels in self.level_fractions.items():
            for level, fraction in levels.items():
                yield f"{variable}={level}", variable, fraction


def decode_value_labels(batch: RowBatch) -> dict[str, pa.Array]:
    """Return the categorical columns of `batch`, with each code replaced by its value label in the batch's file."""
    return {name: replace_levels(column, _get_unique_labels(batch, name)) for name, column in batch.categories.items()}


def _get_unique_labels(batch: RowBatch, name: str) -> dict[str, str]:
    """Return the file's value labels by code. A label that is empty or has several codes identifies no level."""
    labels = {code: label.strip() for code, label in batch.value_labels.get(name, {}).items()}
    label_counts = Counter(labels.values())
    return {code: label for code, label in labels.items() if label and label_counts[label] == 1}


def _resolve_levels(batch: RowBatch, name: str, levels: Collection[str]) -> pa.Array:
    """Return column `name` with each known level spelled as in `levels`."""
    column, index, labels = batch.categories[name], LevelIndex(levels), _get_unique_labels(batch, name)
    # The model was fitted without value labels, so its levels may be this file's labels or its codes.
    if index.count_matches(labels.values()) > index.count_matches(labels):
        column = replace_levels(column, labels)
    return map_levels(column, lambda text: index.find_level(text) or text)


def _sum_weights_by_level(batch: RowBatch, name: str) -> Iterator[tuple[str, float]]:
    encoded = pc.dictionary_encode(map_levels(batch.categories[name], normalize_level))
    levels = encoded.dictionary.to_pylist()
    weights = np.bincount(encoded.indices.fill_null(len(levels)).to_numpy(), batch.row_weights, len(levels))
    return zip(levels, weights[: len(levels)].tolist(), strict=True)


def _compute_level_fractions(weights: dict[str, float], merged_levels: Mapping[str, str]) -> dict[str, float]:
    total = sum(weights.values())
    merged_weights: dict[str, float] = defaultdict(float)
    for level, weight in weights.items():
        merged_weights[merged_levels[level]] += weight
    return {level: merged_weights[level] / total for level in sorted(merged_weights)}
