"""Reference implementation of preprocessing, using SciPy and pandas.

Results of iterative methods are taken from the stored preprocessor and checked against their defining property.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.polynomial import legendre
from scipy import stats

from pcaflow.audit.stored_results import BadArtifactError
from pcaflow.numerics.arrays import Array, Mask
from pcaflow.preprocessing.counts import VarianceStabilizer
from pcaflow.preprocessing.feature_selection import TopVarianceSelector
from pcaflow.preprocessing.imputation import LowRankImputer
from pcaflow.preprocessing.nondetects import CensoredNormalImputer
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.preprocessing.ranks import RankTransformer
from pcaflow.preprocessing.robust import RobustOutlierDetector
from pcaflow.preprocessing.rows import CensoringDirection, RowBatch
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.settings.analysis import Settings
from pcaflow.table.column_names import NameIndex

# In standard deviations; 10 to 100 times the convergence tolerance of each iteration.
IMPUTATION_TOLERANCE, CENSORED_TOLERANCE = 1e-6, 1e-4
_LIMIT_FRACTIONS = {"half": 0.5, "limit": 1.0, "zero": 0.0}


def _check_condition(condition: object, problem: str) -> None:
    if not condition:
        raise BadArtifactError("model.json", problem)


def fit_local_polynomials(values: Array, window: int, degree: int, derivative: int) -> Array:
    """Return the Savitzky–Golay filter of each row of `values`, from a Legendre series fitted to each window."""
    half_width, positions = window // 2, np.linspace(-1, 1, window)
    filtered = np.empty_like(values)
    for column in range(values.shape[1]):
        start = min(max(column - half_width, 0), values.shape[1] - window)
        series = legendre.legfit(positions, values[:, start : start + window].T, degree)
        series = legendre.legder(series, derivative, scl=1 / half_width)
        filtered[:, column] = legendre.legval(positions[column - start], series)
    return filtered


@dataclass
class ReferencePreprocessor:
    settings: Settings
    preprocessor: Preprocessor
    names: list[str]
    values: Array
    weights: Array
    scales: dict[str, float] = field(default_factory=dict)  # of the indicators
    reused_parameters: list[str] = field(default_factory=list)  # descriptions of values taken from the results

    def preprocess_values(self, censoring_direction: CensoringDirection, categories: pd.DataFrame) -> Mask:
        """Preprocess `self.values` in place, and return the mask of the rows to fit."""
        self._impute_censored(censoring_direction)
        self._transform_columns()
        self._transform_rows()
        self._select_features()
        self._encode_categories(categories)
        self._impute_missing()
        return self._find_inliers()

    def _get_fitted_step[TransformerT: Transformer](self, step_type: type[TransformerT]) -> TransformerT:
        steps = [step for step in self.preprocessor.steps if isinstance(step, step_type)]
        _check_condition(steps, f"its preprocessor lacks the step {step_type.name!r} that the settings require")
        return steps[0]

    def _compute_means(self, values: Array) -> Array:
        return self.weights @ np.nan_to_num(values) / (self.weights @ ~np.isnan(values))

    def _impute_censored(self, censoring_direction: CensoringDirection) -> None:
        rule = self.settings.nondetects
        _check_condition(rule or not censoring_direction.any(), "the source has non-detects, and no rule for them")
        if rule in _LIMIT_FRACTIONS:
            self.values = np.where(censoring_direction < 0, self.values * _LIMIT_FRACTIONS[rule], self.values)
        elif censoring_direction.any():
            self._impute_censored_by_model(self._get_fitted_step(CensoredNormalImputer), censoring_direction)

    def _impute_censored_by_model(self, step: CensoredNormalImputer, censoring_direction: CensoringDirection) -> None:
        limits = (step.log_transformer.transform(RowBatch(self.values), self.names).values - step.center) / step.scale
        imputed, precision = (
            step.distribution.compute_expectations(limits, censoring_direction),
            np.linalg.inv(step.distribution.covariance),
        )
        deviations = np.broadcast_to(np.diag(precision) ** -0.5, imputed.shape)
        conditional_mean, censored_mask = (
            imputed - (imputed - step.distribution.mean) @ precision * deviations**2,
            censoring_direction != 0,
        )
        # Right-censoring is left-censoring with the sign reversed.
        standardized_limit = (
            censoring_direction[censored_mask]
            * (conditional_mean[censored_mask] - limits[censored_mask])
            / deviations[censored_mask]
        )
        shift = np.exp(stats.norm.logpdf(standardized_limit) - stats.norm.logcdf(standardized_limit))
        error = np.abs(
            imputed[censored_mask]
            - conditional_mean[censored_mask]
            - censoring_direction[censored_mask] * shift * deviations[censored_mask]
        ).max()
        _check_condition(error <= CENSORED_TOLERANCE, "a non-detect is not at its expected value")
        if step.sample_size is None:
            covariance = np.atleast_2d(np.cov(imputed.T, aweights=self.weights, ddof=0))
            sample_covariances, model_covariances = (
                matrix[np.triu_indices_from(matrix, 1)] for matrix in (covariance, step.distribution.covariance)
            )
            shrinkage = np.clip(
                sample_covariances @ model_covariances / (sample_covariances @ sample_covariances or 1), 0.5, 1
            )
            errors = np.append(
                self._compute_means(imputed) - step.distribution.mean,
                shrinkage * sample_covariances - model_covariances,
            )
            _check_condition(
                np.abs(errors).max() <= CENSORED_TOLERANCE, "its normal distribution does not fit the imputed rows"
            )
        self.values = np.where(
            censored_mask,
            step.log_transformer.inverse_transform(imputed * step.scale + step.center, self.names),
            self.values,
        )
        fit_description = "it was fitted to a sample" if step.sample_size else "its moments match the imputed rows"
        self.reused_parameters.append(
            f"the distribution of the non-detects (each is at its expectation, and {fit_description})"
        )

    def _transform_columns(self) -> None:
        requested_transform, lookup = self.settings.transform, NameIndex(self.names)
        transform_by_column = (
            {lookup.find_name(name): transform_name for name, transform_name in requested_transform.items()}
            if isinstance(requested_transform, dict)
            else {}
        )
        rank_indices = []
        for index, name in enumerate(self.names):
            transform_name = (
                transform_by_column.get(name) if isinstance(requested_transform, dict) else requested_transform
            )
            if transform_name == "rank":
                rank_indices.append(index)
            elif transform_name and transform_name.startswith("log"):
                self.values[:, index] = getattr(np, transform_name)(self.values[:, index])
        if rank_indices and (step := self._get_fitted_step(RankTransformer)).sample_size:
            self.values = step.transform(RowBatch(self.values), self.names).values
            self.reused_parameters.append("the distributions behind the ranks, which come from a sample")
            return
        for index in rank_indices:
            weights = pd.Series(self.weights).groupby(self.values[:, index] + 0.0).sum()
            fractions = (weights.cumsum() - weights / 2) / weights.sum()
            self.values[:, index] = fractions.reindex(self.values[:, index] + 0.0).to_numpy() * len(self.values) + 0.5

    def _transform_rows(self) -> None:
        transform_name = self.settings.transform
        if transform_name == "clr":
            self.values = np.log(self.values / stats.gmean(self.values, axis=1, keepdims=True))
        elif transform_name == "snv":
            spectra = pd.DataFrame(self.values.T)
            self.values = ((spectra - spectra.mean()) / spectra.std()).to_numpy(copy=True).T
        elif transform_name == "vst":
            self._stabilize_variance(self._get_fitted_step(VarianceStabilizer))
        if savgol := self.settings.savgol:
            parameters = savgol.window, savgol.degree, savgol.derivative
            self.values = fit_local_polynomials(self.values, *map(int, parameters))

    def _stabilize_variance(self, step: VarianceStabilizer) -> None:
        if step.sample_size:
            self.values = step.transform(RowBatch(self.values), self.names).values
            self.reused_parameters.append("the depths and dispersions of the counts, which come from a sample")
            return
        logs = np.log(self.values[:, self.values.all(axis=0)])
        counts = self.values / np.exp(np.median(logs - logs.mean(axis=0), axis=1, keepdims=True))
        scaled_counts, base = step.asymptotic_dispersion * counts, 1 + step.extra_poisson
        self.values = np.log2(
            (base + 2 * scaled_counts + 2 * np.sqrt(scaled_counts * (base + scaled_counts)))
            / (4 * step.asymptotic_dispersion)
        )
        self.reused_parameters.append("the two coefficients of the dispersions' trend")

    def _select_features(self) -> None:
        """Apply the stored `top` selection, as ties make it ambiguous, and check that its variances are largest."""
        if (top := self.settings.top) and top < len(self.names):
            variances = self._compute_means((self.values - self._compute_means(self.values)) ** 2)
            selected_mask = np.isin(self.names, self._get_fitted_step(TopVarianceSelector).selected_names)
            are_largest = variances[selected_mask].min() >= np.nan_to_num(variances[~selected_mask]).max() * (1 - 1e-9)
            _check_condition(
                selected_mask.sum() == top and are_largest, "the selected columns are not the most variable"
            )
            self.names, self.values = np.array(self.names)[selected_mask].tolist(), self.values[:, selected_mask]

    def _encode_categories(self, categories: pd.DataFrame) -> None:
        row_count = len(self.values)
        factor = row_count / (row_count - 1) * (1 if self.names else categories.shape[1])
        for name, levels in categories.items():
            indicators = pd.get_dummies(levels, prefix=str(name), prefix_sep="=", dtype=float).mask(
                levels.isna(), axis=0
            )
            scales = np.sqrt(self._compute_means(indicators.to_numpy()) * factor)
            self.scales |= dict(zip(indicators.columns, scales.tolist(), strict=True))
            self.names, self.values = [*self.names, *indicators], np.hstack([self.values, indicators])

    def _impute_missing(self) -> None:
        missing_mask = np.isnan(self.values)
        if self.settings.missing == "mean":
            self.values = np.where(missing_mask, self._compute_means(self.values), self.values)
        elif self.settings.missing == "model" and missing_mask.any():
            step = self._get_fitted_step(LowRankImputer)
            self.values = step.transform(RowBatch(self.values), self.names).values
            if step.sample_size:
                self.reused_parameters.append("the components that impute missing values, which come from a sample")
            else:
                max_change = self._compute_imputation_change(missing_mask, step.model.loadings.shape[1])
                _check_condition(
                    max_change <= IMPUTATION_TOLERANCE, f"another iteration changes a value by {max_change:.1e} sd"
                )
                self.reused_parameters.append(
                    f"the imputed values (another iteration, by SVD, changes none by over {max_change:.0e} sd)"
                )

    def _compute_imputation_change(self, missing_mask: Mask, component_count: int) -> float:
        """Return the largest change, in standard deviations, from one regularized PCA iteration (Josse and Husson)."""
        centered = self.values - self._compute_means(self.values)
        deviations = np.sqrt(self._compute_means(centered**2))
        varying_mask = deviations > 1e-14 * np.abs(self.values).max(axis=0)
        scale = deviations[varying_mask] if self.settings.scaling == "standardize" else 1.0
        scaled = centered[:, varying_mask] / scale
        row_count, column_count = scaled.shape
        factor = scaled * np.sqrt(self.weights / self.weights.sum())[:, None]
        _, singular_values, right_vectors = np.linalg.svd(factor, full_matrices=False)
        retained_variances, residual_variances = (
            singular_values[:component_count] ** 2,
            singular_values[component_count:] ** 2,
        )
        degrees_of_freedom = max(
            (row_count - 1 - component_count) * (column_count - component_count) * min(column_count, row_count - 1), 1
        )
        noise = min(
            row_count * column_count * residual_variances.sum() / degrees_of_freedom, residual_variances.max(initial=0)
        )
        predicted = (
            scaled
            @ right_vectors[:component_count].T
            * (1 - noise / retained_variances)
            @ right_vectors[:component_count]
        )
        return float(
            np.abs((predicted - scaled) * scale / deviations[varying_mask])[missing_mask[:, varying_mask]].max(
                initial=0
            )
        )

    def _find_inliers(self) -> Mask:
        if not self.settings.robust:
            return np.ones(len(self.values), dtype=bool)
        step = self._get_fitted_step(RobustOutlierDetector)
        scaled = (self.values - step.center) / step.scale
        scores = np.linalg.lstsq(step.components, scaled.T)[0].T
        residuals = ((scaled - scores @ step.components.T) ** 2).sum(axis=1)
        self.reused_parameters.append("the subspace and limits of the inliers (only inliers were fitted)")
        return ((scores**2 / step.variances).sum(axis=1) <= step.score_limit) & (residuals <= step.residual_limit)
