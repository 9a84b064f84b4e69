"""The stored results of clustering, and the assignment of rows. This module imports neither SciPy nor scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcaflow.numerics.arrays import Array, Indices, compute_squared_norms

CLUSTER_COLUMN = "cluster"


@dataclass(frozen=True)
class Clustering:
    """The content of steps/clustering.json."""

    centers: Array | None  # (clusters, components), sorted by PC1; None if `auto` found no clusters
    stability: list[float]  # the mean Jaccard index of each cluster; empty without resamples
    resample_count: int
    row_count: int  # of the rows that the centers were fitted to
    is_automatic: bool
    is_preclustered: bool
    is_separated: bool  # whether the clusters pass the test that `auto` applies

    @property
    def cluster_count(self) -> int:
        return 0 if self.centers is None else len(self.centers)


@dataclass(frozen=True)
class Contrast:
    """A cluster's mean of a variable in source units, or its fraction of a label's `level`, beside that of all rows."""

    column: str
    level: str | None
    mean: float
    overall_mean: float
    v_test: float  # the difference in standard errors; for an analyzed variable, after preprocessing


@dataclass(frozen=True)
class TypicalRow:
    name: str
    file: str
    row_number: int
    labels: list[Any]


@dataclass(frozen=True)
class ClusterDescription:
    """An item of steps/cluster_descriptions.json."""

    number: int
    row_count: int  # with the outliers of `robust`, which no other field includes
    fraction: float  # of the total weight
    stability: float | None
    variables: list[Contrast]  # by decreasing |v_test|, as are `levels`
    levels: list[Contrast]
    typical_rows: list[TypicalRow]  # by increasing distance from the center


def compute_center_distances(scores: Array, centers: Array) -> Array:
    """Return the squared distances, of shape (centers, rows). Without BLAS, no value depends on the other rows."""
    return np.array([compute_squared_norms(scores - center) for center in centers])


def find_nearest_centers(scores: Array, centers: Array) -> Indices:
    """Return the index of the nearest of `centers` for each row of `scores`."""
    return compute_center_distances(scores, centers).argmin(axis=0)
