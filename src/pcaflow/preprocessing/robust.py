"""Separate inliers from outliers, after ROBPCA (Hubert, Rousseeuw and Vanden Branden 2005). PCA uses the inliers."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.numerics.arrays import Array, Mask, compute_squared_norms
from pcaflow.preprocessing.iteration import compute_leading_components
from pcaflow.preprocessing.rows import BatchStream, RowBatch
from pcaflow.preprocessing.transformer import Transformer, format_sampling_notes
from pcaflow.questions import Question, Questions
from pcaflow.settings.steps import PreprocessorSettings

SUPPORT_FRACTION = 0.75  # the minimum fraction of the rows that is assumed to be inliers
# The fraction of Gaussian inliers within each limit. ROBPCA's 0.975 would bias the eigenvalues down by a tenth.
COVERAGE = 0.995
# The degrees of freedom per inlier of the robust scatter and of the robust residual scale. Both were set by simulation.
SCATTER_EFFICIENCY, RESIDUAL_EFFICIENCY = 0.55, 0.25
DIRECTION_COUNT = 250  # for outlyingness
MAX_PROJECTED_ROWS = 2_000  # enough to estimate the location and scale along each direction
MAX_COMPONENTS, DEFAULT_EXPLAINED_VARIANCE_RATIO = 10, 0.8
MIN_ROWS, MAX_CONCENTRATION_STEPS = 10, 30
RANK_TOLERANCE = 1e-12  # a variance below this fraction of the largest is treated as zero


@dataclass(frozen=True)
class RobustOutlierDetector(Transformer):
    """Mark a row as an inlier if its score distance and its orthogonal distance are both within their limits."""

    name = "robust"
    has_joint_fit = True
    relative_fit_cost = 5

    center: Annotated[Array, Field(alias="centre")]
    scale: Array
    components: Annotated[Array, Field(alias="axes")]
    variances: Array  # along the components
    score_limit: float  # on Σ score² / variance
    residual_limit: float  # on the squared orthogonal distance from the subspace
    row_count: Annotated[int, Field(alias="rows")] = 0
    training_outlier_count: Annotated[int, Field(alias="outside")] = 0
    sample_size: Annotated[int | None, Field(alias="sampled")] = None

    @classmethod
    def fit(cls, stream: BatchStream, settings: PreprocessorSettings) -> Self | None:
        if not settings.robust:
            return None
        if stream.row_count < MIN_ROWS:
            raise PcaflowError(f"robust: expected at least {MIN_ROWS} rows to detect outliers, got {stream.row_count}.")
        sample = stream.load_range_checked_sample(settings.seed)
        location, robust_scale = _estimate_location_and_scale(sample.values.T)
        has_variance = np.ptp(sample.values, axis=0) > 0
        scale = np.where(has_variance, robust_scale, 1) if settings.scaling == "standardize" else np.ones(len(location))
        if not scale.all() or not robust_scale.any():
            tied_indices = np.flatnonzero(has_variance & (robust_scale == 0)).tolist()
            tied_names = [repr(stream.names[index]) for index in tied_indices]
            raise _make_zero_scale_question(
                f"at least {SUPPORT_FRACTION:.0%} of the values are equal in {format_list(tied_names, 5)}"
            )
        scaled = (sample.values - location) / scale
        support_mask = _select_support(_compute_outlyingness(scaled, np.random.default_rng(settings.seed)))
        subspace = _Subspace.from_inliers(
            scaled, support_mask, _choose_component_count(scaled[support_mask], settings.components)
        )
        for _ in range(2):  # the second pass readmits inliers outside the initial support
            subspace = _Subspace.from_inliers(scaled, subspace.compute_inlier_mask(), len(subspace.variances))
        center, limits = location + subspace.center * scale, (subspace.score_limit, subspace.residual_limit)
        detector = cls(center, scale, subspace.components, subspace.variances, *limits)
        outlier_count = sum(
            int(np.count_nonzero(~detector.compute_inlier_mask(batch.values))) for batch in stream.iter_batches()
        )
        return replace(
            detector,
            row_count=stream.row_count,
            training_outlier_count=outlier_count,
            sample_size=stream.get_sample_size(sample),
        )

    def compute_inlier_mask(self, values: Array) -> Mask:
        scores, residuals = _project_rows((values - self.center) / self.scale, self.components)
        return (scores**2 @ (1 / self.variances) <= self.score_limit) & (residuals <= self.residual_limit)

    def transform(self, batch: RowBatch, names: list[str]) -> RowBatch:
        return replace(batch, inlier_mask=self.compute_inlier_mask(batch.values))

    @property
    def outlier_count(self) -> int:
        return self.training_outlier_count

    @property
    def has_effect(self) -> bool:
        return self.outlier_count > 0

    def format_notes(self) -> list[str]:
        notes = [
            f"{self.outlier_count:,} of {self.row_count:,} rows "
            f"({self.outlier_count / self.row_count:.1%}) are outliers, based on "
            f"{format_count(len(self.variances), 'robust component')}. They are scored, but excluded from the fit; "
            "set_aside.csv lists them."
        ]
        if self.outlier_count > (1 - SUPPORT_FRACTION) * self.row_count:
            notes.append("That is too many to be outliers. If the data are skewed, try `transform: rank` instead.")
        return [*notes, *format_sampling_notes("The outlier limits were", self.sample_size)]


@dataclass(frozen=True)
class _Subspace:
    """The leading components of the inliers, with every row's squared distances and their limits."""

    center: Array
    components: Array
    variances: Array
    score_distances: Array
    residuals: Array
    score_limit: float
    residual_limit: float

    @staticmethod
    def from_inliers(scaled: Array, inlier_mask: Mask, component_count: int) -> _Subspace:
        """Fit at most `component_count` components to the rows of `scaled` in `inlier_mask`."""
        from scipy.special import stdtrit

        center, inlier_count = scaled[inlier_mask].mean(axis=0), np.count_nonzero(inlier_mask)
        sums_of_squares, components = compute_leading_components(scaled[inlier_mask] - center, component_count)
        if not sums_of_squares[0]:
            raise _make_zero_scale_question("most of the rows are identical")
        component_count = int(np.count_nonzero(sums_of_squares[:component_count] > RANK_TOLERANCE * sums_of_squares[0]))
        scores, residuals = _project_rows(scaled - center, components[:, :component_count])
        # An inlier attracts the subspace. Its leverage gives the residual that it would have if it were left out.
        leverage = 1 / inlier_count + scores[inlier_mask] ** 2 @ (1 / sums_of_squares[:component_count])
        leverage = np.minimum(leverage, 0.9)
        residuals[inlier_mask] /= (1 - leverage) ** 2
        # The cube roots of the residuals are approximately normal (Wilson–Hilferty).
        (root_location,), (root_scale,) = _estimate_location_and_scale(np.cbrt(residuals)[None])
        root_limit = root_location + root_scale * stdtrit(RESIDUAL_EFFICIENCY * len(scaled), COVERAGE)
        residual_limit = max(root_limit**3, RANK_TOLERANCE * sums_of_squares[0] / inlier_count)
        score_center, scatter = _fit_reweighted_mcd(scores, inlier_mask)
        variances, rotation_matrix = np.linalg.eigh(scatter)
        score_distances = ((scores - score_center) @ rotation_matrix) ** 2 @ (1 / variances)
        components, score_limit = components[:, :component_count], _compute_score_limit(component_count, len(scaled))
        return _Subspace(
            center + components @ score_center,
            components @ rotation_matrix,
            variances,
            score_distances,
            residuals,
            score_limit,
            float(residual_limit),
        )

    def compute_inlier_mask(self) -> Mask:
        return (self.score_distances <= self.score_limit) & (self.residuals <= self.residual_limit)


def _compute_score_limit(component_count: int, row_count: int) -> float:
    """Return Hotelling's limit for a scatter estimated robustly from `row_count` rows (after Hardin and Rocke 2005)."""
    from scipy.special import fdtri

    degrees_of_freedom = SCATTER_EFFICIENCY * row_count
    denominator = degrees_of_freedom - component_count + 1
    return float(component_count * degrees_of_freedom / denominator * fdtri(component_count, denominator, COVERAGE))


def _project_rows(centered: Array, components: Array) -> tuple[Array, Array]:
    """Return the scores on `components`, and the squared orthogonal distances from their subspace."""
    scores = centered @ components
    return scores, compute_squared_norms(centered - scores @ components.T)


def _compute_support_size(row_count: int) -> int:
    return int(np.ceil(SUPPORT_FRACTION * row_count))


def _select_support(distances: Array) -> Mask:
    """Return the mask of the smallest SUPPORT_FRACTION of `distances`, including ties."""
    support_size = _compute_support_size(len(distances))
    return distances <= np.partition(distances, support_size - 1)[support_size - 1]


def _estimate_location_and_scale(series: Array) -> tuple[Array, Array]:
    """Return a robust location and scale for each row of `series`.

    The initial estimates come from the shortest interval that contains SUPPORT_FRACTION of the values. They are then
    reweighted, using all values within the cutoff.
    """
    sorted_values = np.sort(series, axis=1)
    length, support_size = sorted_values.shape[1], _compute_support_size(sorted_values.shape[1])
    start = (sorted_values[:, support_size - 1 :] - sorted_values[:, : length - support_size + 1]).argmin(axis=1)
    shortest_interval = np.take_along_axis(sorted_values, start[:, None] + np.arange(support_size), axis=1)
    normal = NormalDist()
    center = (shortest_interval[:, :1] + shortest_interval[:, -1:]) / 2
    robust_scale = (
        (shortest_interval[:, -1:] - shortest_interval[:, :1]) / 2 / normal.inv_cdf((1 + SUPPORT_FRACTION) / 2)
    )
    cutoff = normal.inv_cdf(0.9875)
    inlier_mask = np.abs(sorted_values - center) <= cutoff * robust_scale
    consistency_factor = 1 - 2 * cutoff * normal.pdf(cutoff) / 0.975  # the variance of a normal truncated at ±cutoff
    offsets = sorted_values - center
    location = center[:, 0] + offsets.mean(axis=1, where=inlier_mask)
    return location, np.sqrt(offsets.var(axis=1, where=inlier_mask) / consistency_factor)


def _compute_outlyingness(scaled: Array, rng: np.random.Generator) -> Array:
    """Return each row's Stahel–Donoho outlyingness: its largest robust z-score along lines through random row pairs."""
    first_indices = rng.integers(len(scaled), size=DIRECTION_COUNT)
    second_indices = (first_indices + rng.integers(1, len(scaled), size=DIRECTION_COUNT)) % len(scaled)
    directions = scaled[first_indices] - scaled[second_indices]
    sample_indices = rng.permutation(len(scaled))[:MAX_PROJECTED_ROWS]
    center, robust_scale = _estimate_location_and_scale(directions @ scaled[sample_indices].T)
    has_scale = robust_scale > 0
    if not has_scale.any():
        raise _make_zero_scale_question("most of the rows are identical")
    directions = directions[has_scale] / robust_scale[has_scale, None]
    center = center[has_scale] / robust_scale[has_scale]
    blocks = np.array_split(scaled, len(scaled) // 1024 + 1)
    return np.concatenate([np.abs(block @ directions.T - center).max(axis=1) for block in blocks])


def _choose_component_count(support: Array, requested_count: object) -> int:
    """Return `requested_count` if it is an integer, or else enough components for the default variance ratio."""
    if not isinstance(requested_count, int):
        sums_of_squares = compute_leading_components(support - support.mean(axis=0), 0)[0]
        target = DEFAULT_EXPLAINED_VARIANCE_RATIO * sums_of_squares.sum()
        requested_count = int(np.searchsorted(sums_of_squares.cumsum(), target)) + 1
    return max(1, min(requested_count, MAX_COMPONENTS, support.shape[1], len(support) // 4))


def _fit_reweighted_mcd(scores: Array, inlier_mask: Mask) -> tuple[Array, Array]:
    """Return the reweighted minimum covariance determinant location and scatter of `scores`.

    The concentration steps (Rousseeuw and Van Driessen) start from `inlier_mask`.
    """
    from scipy.special import chdtr, chdtri

    component_count = scores.shape[1]
    for _ in range(MAX_CONCENTRATION_STEPS):
        distances = _compute_squared_mahalanobis(scores, inlier_mask)
        previous_mask, inlier_mask = inlier_mask, _select_support(distances)
        if np.array_equal(inlier_mask, previous_mask):
            break
    limit = chdtri(component_count, 1 - COVERAGE)
    cutoff = limit * np.quantile(distances, SUPPORT_FRACTION) / chdtri(component_count, 1 - SUPPORT_FRACTION)
    inlier_mask = distances <= cutoff
    consistency_factor = chdtr(component_count + 2, limit) / COVERAGE
    return scores[inlier_mask].mean(axis=0), np.atleast_2d(np.cov(scores[inlier_mask].T)) / consistency_factor


def _compute_squared_mahalanobis(scores: Array, inlier_mask: Mask) -> Array:
    variances, components = np.linalg.eigh(np.atleast_2d(np.cov(scores[inlier_mask].T)))
    if variances[0] <= RANK_TOLERANCE * variances[-1]:
        raise _make_zero_scale_question(f"at least {SUPPORT_FRACTION:.0%} of the rows are tied along one component")
    return ((scores - scores[inlier_mask].mean(axis=0)) @ components) ** 2 @ (1 / variances)


def _make_zero_scale_question(reason: str) -> Questions:
    text = (
        f"`robust` cannot detect outliers because of ties or zeros: {reason}, so the robust scale is zero. "
        "A rank transform needs no scale estimate."
    )
    return Questions([Question(text, {"robust": False, "transform": "rank"}, [{"robust": False}])])
