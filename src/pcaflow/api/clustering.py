"""The clusters of a `PCA` that was fitted with `clusters`."""

from typing import Any

import numpy as np

from pcaflow.api.results import ResultsMixin, UnavailableResultError
from pcaflow.api.validation_errors import convert_input_errors
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.pipeline.cluster_tables import build_contrast_columns, build_summary_columns
from pcaflow.pipeline.in_memory import scoring
from pcaflow.readers.memory import adapt_table, build_native_frame
from pcaflow.statistics.clustering.records import ClusterDescription


class ClustersMixin(ResultsMixin):
    @property
    def n_clusters_(self) -> int:
        """int: the number of clusters. 0 without `clusters`, or if "auto" found none."""
        return 0 if self.model.cluster_centers is None else len(self.model.cluster_centers)

    @property
    def cluster_centers_(self) -> Array:
        """ndarray of shape (n_clusters, n_components): the mean scores of each cluster."""
        if self.model.cluster_centers is None:
            raise UnavailableResultError(
                'The model has no clusters, as clusters="auto" found none. Pass a count to divide the rows anyway.'
                if self._fitted.settings.clusters
                else 'The model has no clusters. Fit it with clusters="auto" or a count.'
            )
        return self.model.cluster_centers

    @property
    def cluster_summary(self) -> Any:
        """DataFrame: each cluster's size, stability, distinguishing variables and labels, and typical rows."""
        descriptions = self._get_cluster_descriptions()
        has_several_files = len({row.file for item in descriptions for row in item.typical_rows}) > 1
        return build_native_frame(build_summary_columns(descriptions, has_several_files), self._fitted.backend)

    @property
    def cluster_variables(self) -> Any:
        """DataFrame: the mean in source units of each distinguishing variable or label level, by cluster."""
        return build_native_frame(build_contrast_columns(self._get_cluster_descriptions()), self._fitted.backend)

    def assign_clusters(self, X: Any) -> Indices:
        """Return the cluster of each row of `X`, which is that of the nearest center. Requires `clusters`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.

        Returns
        -------
        ndarray of shape (n_samples,)
            Cluster numbers from 1, as in scores.parquet. 0 for a row that cannot be scored.
        """
        fitted, _ = self._fitted, self.cluster_centers_  # raises if there are no clusters
        with convert_input_errors():
            scores = scoring.compute_scores(scoring.match_columns(adapt_table(X), fitted), fitted)
        return np.where(np.isnan(scores).any(axis=1), 0, fitted.model.assign_clusters(scores))

    def _get_cluster_descriptions(self) -> list[ClusterDescription]:
        fitted = self._fitted
        if fitted.settings.clusters is None or (self.n_clusters_ and not fitted.cluster_descriptions):
            raise UnavailableResultError(
                "A saved model has no cluster descriptions, as they name rows. Load a results directory, or fit again."
                if self.n_clusters_
                else 'The model has no clusters. Fit it with clusters="auto" or a count.'
            )
        return fitted.cluster_descriptions
