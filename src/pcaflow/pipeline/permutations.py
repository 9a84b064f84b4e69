"""Parallel analysis through preprocessing that would correlate independent columns."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, divide_or_zero
from pcaflow.numerics.fitting import compute_moments
from pcaflow.numerics.gram import Gram
from pcaflow.numerics.scaling import select_analyzed_moments
from pcaflow.numerics.spectrum import compute_numerical_rank, estimate_leading_eigenpairs
from pcaflow.pipeline.decomposition import compute_gram, scale_columns
from pcaflow.pipeline.in_memory.decomposition import scale_matrix
from pcaflow.pipeline.resampling import RawRows, ignore_warning, permute_columns
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.statistics.retention import (
    MIN_PERMUTATIONS,
    ParallelAnalysis,
    compute_rank_thresholds,
    count_leading_above,
    estimate_decomposition_cost,
    make_replicate_rng,
    raise_thresholds_above_row_noise,
    select_replicate_count,
)
from pcaflow.statistics.sampling import MIN_SAMPLE_ROWS

# In the operations of `estimate_decomposition_cost`: to permute and transform one value, or to rank it.
TRANSFORM_COST = 1_000
# The limits on the sample of a joint fit: its values, and their product with `Preprocessor.refit_cost`.
MAX_JOINT_FIT_ELEMENTS, JOINT_FIT_BUDGET = 100_000, 2_000_000
MAX_ATTEMPTS_PER_PERMUTATION = 5  # preprocessing may reject a permutation, as `snv` rejects a constant row


@dataclass(frozen=True)
class PermutationTest:
    """The explained variance ratios of a sample, and those that its permutations exceed at the 5% level."""

    replicate_count: int
    row_count: int
    ratios: Array
    thresholds: Array  # empty if there are no replicates
    failure: str = ""

    @property
    def component_count(self) -> int:
        return count_leading_above(self.ratios, self.thresholds)

    def to_parallel_analysis(self, gram: Array) -> ParallelAnalysis:
        """Return thresholds that the eigenvalues of the table's `gram` exceed by the same factor as `ratios` do.

        A sample's own thresholds would not apply to the table, whose extreme values and sampling error differ.
        """
        count = min(len(gram), len(self.thresholds))
        eigenvalues = estimate_leading_eigenpairs(gram, count)[0] if count else np.empty(0)
        factors = np.where(self.ratios[:count] > 0, divide_or_zero(self.thresholds[:count], self.ratios[:count]), 1)
        thresholds = np.maximum(eigenvalues, 0) * factors
        return ParallelAnalysis(self.replicate_count, self.row_count, thresholds, failure=self.failure)


def run_permutation_test(
    raw_rows: RawRows, preprocessor: Preprocessor, permutations: int | None, is_required: bool
) -> PermutationTest:
    """Permute the columns of the raw sample, and preprocess each permutation as the sample itself is preprocessed.

    Ratios are compared, as permuting changes the total variance that a row transform leaves. `permutations` and
    `is_required` are as in `select_replicate_count`. If `permutations` is None, a joint fit gets a smaller sample.
    """
    rows = select_refit_rows(raw_rows, preprocessor) if permutations is None else raw_rows.sample
    row_count = len(rows.values)
    transform_count = row_count * _count_columns(preprocessor)
    if preprocessor.has_joint_fit:  # a small table still pays the overhead of each iteration
        transform_count = max(transform_count * preprocessor.refit_cost, JOINT_FIT_BUDGET)
    cost = estimate_decomposition_cost(row_count, len(preprocessor.output_names)) + TRANSFORM_COST * transform_count
    replicate_count = select_replicate_count(permutations, cost, is_required)
    errors: list[PcaflowError] = []

    def build_gram(sample: RowBatch) -> Gram | None:
        try:
            return _build_preprocessed_gram(raw_rows, preprocessor, sample)
        except PcaflowError as error:
            errors.append(error)
            return None

    if replicate_count and (gram := build_gram(rows)) is not None:
        seed, ratios = raw_rows.settings.seed, _compute_variance_ratios(gram)
        attempts = (
            build_gram(permute_columns(rows, make_replicate_rng(seed, 1, index)))
            for index in range(MAX_ATTEMPTS_PER_PERMUTATION * replicate_count)
        )
        spectra = list(islice(map(_compute_variance_ratios, filter(None, attempts)), replicate_count))
        if len(spectra) >= MIN_PERMUTATIONS:
            padded = [np.pad(spectrum, (0, len(ratios)))[: len(ratios)] for spectrum in spectra]
            thresholds = compute_rank_thresholds(np.array(padded))
            if preprocessor.imputed_counts and gram.dual_factor is not None:
                factor = gram.dual_factor / np.sqrt(gram.metadata.total_variance)
                thresholds = raise_thresholds_above_row_noise(factor, thresholds, seed)
            return PermutationTest(len(spectra), row_count, ratios, thresholds)
    failure = f"preprocessing rejects the sampled or permuted rows. {str(errors[0]).splitlines()[0]}" if errors else ""
    return PermutationTest(0, row_count, np.empty(0), np.empty(0), failure)


def select_refit_rows(raw_rows: RawRows, preprocessor: Preprocessor) -> RowBatch:
    """Return the raw sample, or as much of it as a joint fit can be repeated on."""
    if not preprocessor.has_joint_fit:
        return raw_rows.sample
    element_count = min(MAX_JOINT_FIT_ELEMENTS, JOINT_FIT_BUDGET // preprocessor.refit_cost)
    return raw_rows.draw_subsample(max(MIN_SAMPLE_ROWS, element_count // _count_columns(preprocessor)))


def _count_columns(preprocessor: Preprocessor) -> int:
    return max(len(preprocessor.input_names), len(preprocessor.output_names))


def _build_preprocessed_gram(raw_rows: RawRows, preprocessor: Preprocessor, rows: RowBatch) -> Gram:
    """Preprocess and scale `rows`. Only a joint fit is repeated, as a permutation leaves every marginal unchanged."""
    if preprocessor.has_joint_fit:
        preprocessor, rows = raw_rows.fit_preprocessor(rows)
    else:
        rows = preprocessor.transform(rows, "A permutation", ignore_warning)
    names, moments = preprocessor.output_names, compute_moments(rows.values, rows.weights, 1)
    scaling = scale_columns(moments, names, raw_rows.settings.scaling, preprocessor.fixed_scales)
    return compute_gram(
        select_analyzed_moments(moments, names, scaling),
        scaling,
        lambda: (scale_matrix(rows.values, names, scaling, 1), rows.weights),
    )


def _compute_variance_ratios(gram: Gram) -> Array:
    eigenvalues = np.linalg.eigvalsh(gram.matrix)[::-1]
    eigenvalues[compute_numerical_rank(eigenvalues, len(eigenvalues)) :] = 0
    return eigenvalues / gram.metadata.total_variance
