"""The attributes of a fitted `PCA`, under the workflow's names and under scikit-learn's."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from pcaflow.api.frames import build_labeled_frame
from pcaflow.api.top_rows import build_top_row_frame
from pcaflow.api.validation_errors import convert_input_errors
from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array
from pcaflow.numerics.moments import Moments
from pcaflow.numerics.scaling import select_analyzed_moments
from pcaflow.numerics.verification import Verification
from pcaflow.pipeline.component_statistics import (
    compute_noise_variance,
    compute_rotated_loadings,
    compute_rotated_structure,
    compute_variable_eta_squared,
    compute_variable_statistics,
)
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.pipeline.model import Model
from pcaflow.pipeline.rotated_components import list_score_names
from pcaflow.readers.memory import adapt_table
from pcaflow.statistics.adequacy import SamplingAdequacy, compute_sampling_adequacy
from pcaflow.statistics.control_limits import ControlLimits
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.interpretation import VariableStatistics
from pcaflow.statistics.model_selection import MINIMUM_RULE
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.table.writing import make_component_names

NO_SIGNAL_MESSAGE = "No component stands out from noise. PC1 is retained only because a model needs one component."


class UnfittedError(NotFittedError, PcaflowError):  # type: ignore[misc]
    """Raised on access to a result before `fit`."""


class UnavailableResultError(PcaflowError, AttributeError):
    """An unavailable result. It is an `AttributeError` so that `hasattr` and tab completion work."""


class ResultsMixin:
    """Result properties. Tables use the training frame's library; pandas for an array or a loaded model."""

    _fitted_model: FittedModel | None = None

    @property
    def _fitted(self) -> FittedModel:
        if self._fitted_model is None:
            raise UnfittedError("This PCA is not fitted yet. Call `fit` first.")
        return self._fitted_model

    @property
    def model(self) -> Model:
        """Model: the underlying schema, preprocessor, scaling and components."""
        return self._fitted.model

    @property
    def variables(self) -> list[str]:
        """list of str: the analyzed variables, after preprocessing and without constant columns."""
        return self.model.scaling.variables

    @property
    def labels(self) -> list[str]:
        """list of str: the label columns, which are not analyzed."""
        return self.model.labels

    @property
    def dropped(self) -> dict[str, int]:
        """dict of str to int: the number of rows dropped before the fit, by reason."""
        return self._fitted.dropped_counts

    @property
    def notes(self) -> list[str]:
        """list of str: messages about schema inference, preprocessing and the number of components."""
        is_noise = self.model.selection_rule == MINIMUM_RULE
        return [*self._fitted.messages, NO_SIGNAL_MESSAGE] if is_noise else self._fitted.messages

    @property
    def verification(self) -> Verification | None:
        """Verification or None: each numerical check. None for a loaded model."""
        return self._fitted.verification

    @property
    def eigenvalues(self) -> Array:
        """ndarray of shape (n_components,): the variance of each retained component."""
        return self.model.eigenvalues

    @property
    def proportions(self) -> Array:
        """ndarray of shape (n_components,): each eigenvalue as a fraction of the total variance."""
        return self.model.eigenvalues / self.model.total_variance

    @property
    def eigenvectors(self) -> Any:
        """DataFrame of shape (n_variables, n_components): the unit-length principal axes."""
        return self._build_variable_frame(self.model.components)

    @property
    def loadings(self) -> Any:
        """DataFrame of shape (n_variables, n_components): the correlation of each variable with each component."""
        return self._build_variable_frame(compute_fitted_statistics(self._fitted).loadings)

    @property
    def contributions(self) -> Any:
        """DataFrame of shape (n_variables, n_components): each variable's percentage of each component."""
        return self._build_variable_frame(compute_fitted_statistics(self._fitted).contributions)

    @property
    def cos2(self) -> Any:
        """DataFrame of shape (n_variables, n_components): the squared loadings."""
        return self._build_variable_frame(compute_fitted_statistics(self._fitted).cos2)

    @property
    def communalities(self) -> Array:
        """ndarray of shape (n_variables,): the fraction of each variable's variance that is explained."""
        return np.asarray(compute_fitted_statistics(self._fitted).cos2.sum(axis=1))

    @property
    def eta_squared(self) -> Any:
        """DataFrame of shape (n_source_variables, n_components): η², or a numeric variable's squared correlation.

        The rotated components follow the principal ones.
        """
        variables, values = compute_variable_eta_squared(self.model, _get_analyzed_moments(self._fitted))
        return build_labeled_frame(values, variables, list_score_names(self.model), self._fitted.backend, "variable")

    def top_rows(self, X: Any) -> Any:
        """Find the 20 highest and the 20 lowest rows of each component, including any rotated ones.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.

        Returns
        -------
        DataFrame
            The columns of top_rows.csv. `row` is the position in `X`, from 1. `name` is the pandas index, or else the
            first label whose values are unique.
        """
        fitted = self._fitted
        with convert_input_errors():
            return build_top_row_frame(adapt_table(X), fitted)

    @property
    def adequacy(self) -> SamplingAdequacy | None:
        """Adequacy or None: the KMO measure and Bartlett's test, if they can be computed."""
        return compute_sampling_adequacy(_get_analyzed_moments(self._fitted))

    @property
    def limits(self) -> ControlLimits:
        """dict: control limits at "alpha": "t2" and "q" for training rows, "t2_new" and "q_new" for new rows.

        If the rows are too few for "alpha", the limits are None and "reason" says why.
        """
        return self.model.limits

    @property
    def evidence(self) -> ParallelAnalysis | CrossValidation | None:
        """The thresholds of ``components="parallel"``, the errors of ``components="cv"``, or None."""
        return self._fitted.evidence

    @property
    def rotated_loadings(self) -> Any:
        """DataFrame of shape (n_variables, n_components): the loadings after `varimax` or `oblimin`."""
        return self._build_variable_frame(
            compute_rotated_loadings(self._rotated_model, _get_analyzed_moments(self._fitted)), "RC"
        )

    @property
    def component_correlations(self) -> Any:
        """DataFrame of shape (n_components, n_components): the correlations of the rotated components."""
        names = make_component_names(self.model.component_count, "RC")
        correlations = compute_rotated_structure(self._rotated_model).correlations
        return build_labeled_frame(correlations, names, names, self._fitted.backend, "component")

    @property
    def components_(self) -> Array:
        """ndarray of shape (n_components, n_columns): the principal axes, with 0 for a constant column."""
        return self.model.insert_constants(self.model.components.T, 0.0)

    @property
    def mean_(self) -> Array:
        """ndarray of shape (n_columns,): the center of each preprocessed column, including constant ones."""
        fitted = self._fitted
        constants = np.nan if fitted.moments is None else fitted.moments.minimum
        return self.model.insert_constants(self.model.scaling.center, constants)

    @property
    def scale_(self) -> Array:
        """ndarray of shape (n_columns,): the divisor of each preprocessed column, with 1 for a constant one."""
        return self.model.insert_constants(self.model.scaling.scale, 1.0)

    @property
    def explained_variance_(self) -> Array:
        """ndarray of shape (n_components,): an alias of `eigenvalues`."""
        return self.eigenvalues

    @property
    def explained_variance_ratio_(self) -> Array:
        """ndarray of shape (n_components,): an alias of `proportions`."""
        return self.proportions

    @property
    def singular_values_(self) -> Array:
        """ndarray of shape (n_components,): the singular values of the scaled training data."""
        return np.sqrt(self.eigenvalues * (self.n_samples_ - 1))

    @property
    def noise_variance_(self) -> float:
        """float: the mean of the eigenvalues that were not retained."""
        return compute_noise_variance(self.model)

    @property
    def n_components_(self) -> int:
        """int: the number of retained components."""
        return self.model.component_count

    @property
    def n_samples_(self) -> int:
        """int: the number of training rows, without dropped rows and excluded outliers."""
        return self.model.row_count

    @property
    def n_features_in_(self) -> int:
        """int: the number of input columns."""
        return len(self._fitted.input_names)

    @property
    def feature_names_in_(self) -> Any:
        """ndarray of shape (n_features_in_,): the input column names, if all are strings."""
        fitted = self._fitted
        headers = self._get_headers(fitted.input_names)
        if fitted.is_array or not all(isinstance(header, str) for header in headers):
            raise UnavailableResultError("feature_names_in_ requires training data whose column names are all strings.")
        return np.array(headers, dtype=object)

    @property
    def _rotated_model(self) -> Model:
        if self.model.rotation is None:
            raise UnavailableResultError("The model has no rotation. Fit it with varimax=True or oblimin=True.")
        return self.model

    def _get_headers(self, names: Sequence[str]) -> list[Hashable]:
        """Return the training frame's original headers for `names`, such as numbers or tuples."""
        headers = self._fitted.headers
        return [headers.get(name, name) for name in names]

    def _build_variable_frame(self, values: Array, prefix: str = "PC") -> Any:
        headers = self._get_headers(self.variables)
        row_labels = headers if all(isinstance(header, tuple) for header in headers) else self.variables
        return build_labeled_frame(
            values,
            row_labels,
            make_component_names(self.model.component_count, prefix),
            self._fitted.backend,
            "variable",
        )


def compute_fitted_statistics(fitted: FittedModel) -> VariableStatistics:
    return compute_variable_statistics(fitted.model, _get_analyzed_moments(fitted))


def _get_analyzed_moments(fitted: FittedModel) -> Moments:
    if fitted.moments is None:
        raise UnavailableResultError(
            "This attribute requires steps/moments.npy, which is not in the model's directory."
        )
    return select_analyzed_moments(fitted.moments, fitted.model.preprocessor.output_names, fitted.model.scaling)
