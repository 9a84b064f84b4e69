"""The methods of a fitted `PCA` that compute rotated scores, distances and likelihoods of rows."""

from typing import Any

import numpy as np

from pcaflow.api.results import ResultsMixin
from pcaflow.api.validation_errors import convert_input_errors
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.in_memory import scoring
from pcaflow.readers.memory import adapt_table
from pcaflow.table.writing import make_component_names


class RowStatisticsMixin(ResultsMixin):
    def rotated_scores(self, X: Any) -> Any:
        """Project `X` onto the rotated components. Requires `varimax` or `oblimin`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_components)
            Scores RC1, RC2, ….
        """
        fitted, model = self._fitted, self._rotated_model
        with convert_input_errors():
            data = scoring.match_columns(adapt_table(X), fitted)
            rotated_scores = scoring.compute_scores(data, fitted, model.rotation)
            return data.wrap_matrix(rotated_scores, make_component_names(model.component_count, "RC"))

    def diagnose(self, X: Any, new: bool = True) -> Any:
        """Compute Hotelling's T² and the squared residual Q of each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.
        new : bool, default=True
            Whether to use the limits for new rows. Pass False for the training rows.

        Returns
        -------
        DataFrame of shape (n_samples, 4)
            Columns T2, Q, T2_beyond_limit and Q_beyond_limit.
        """
        fitted = self._fitted
        with convert_input_errors():
            data = scoring.match_columns(adapt_table(X), fitted)
            return data.wrap_columns(scoring.compute_diagnostics(data, fitted, new))

    def score_samples(self, X: Any) -> Array:
        """Compute each preprocessed row's log-likelihood under probabilistic PCA (Tipping and Bishop).

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.

        Returns
        -------
        ndarray of shape (n_samples,)
            Log-likelihoods. NaN for a row that cannot be scored.
        """
        fitted = self._fitted
        with convert_input_errors():
            return scoring.compute_log_likelihoods(scoring.match_columns(adapt_table(X), fitted), fitted)

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log-likelihood of `X`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.
        y : array-like, optional
            Ignored.

        Returns
        -------
        float
            Mean of `score_samples`, ignoring NaN.
        """
        return float(np.nanmean(self.score_samples(X)))
