"""The scores and distances of a block of rows, each computed on first access."""

import math
from dataclasses import dataclass

from pcaflow.numerics.arrays import Array, Mask
from pcaflow.numerics.scaling import Scaling
from pcaflow.statistics.outliers import Distances, compute_distances


@dataclass
class ScoredRows:
    values: Array  # (rows, variables), preprocessed but not scaled
    inlier_mask: Mask  # the rows that the preprocessor would not exclude from a fit
    scaling: Scaling
    eigenvalues: Array
    components: Array
    t2_limit: float | None
    q_limit: float | None
    # Caches of the properties of the same names.
    _scores: Array | None = None
    _scaled: Array | None = None
    _distances: Distances | None = None

    @property
    def scores(self) -> Array:
        if self._scores is None:
            self._scores = self.scaling.project_rows(self.values, self.components)
        return self._scores

    @property
    def scaled(self) -> Array:
        if self._scaled is None:
            self._scaled = self.scaling.transform(self.values)
        return self._scaled

    @property
    def distances(self) -> Distances:
        if self._distances is None:
            self._distances = compute_distances(self.scaled, self.eigenvalues, self.components, self.scores)
        return self._distances

    @property
    def residuals(self) -> Array:
        return self.distances.residuals

    @property
    def t2(self) -> Array:
        return self.distances.t2

    @property
    def q(self) -> Array:
        return self.distances.q

    @property
    def t2_exceeds_limit(self) -> Mask:
        return _exceeds_limit(self.t2, self.t2_limit)

    @property
    def q_exceeds_limit(self) -> Mask:
        return _exceeds_limit(self.q, self.q_limit)


def _exceeds_limit(values: Array, limit: float | None) -> Mask:
    return values > (math.inf if limit is None else limit)
