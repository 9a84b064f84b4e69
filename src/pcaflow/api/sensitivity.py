"""The sensitivity analysis of a `PCA` that was fitted with `sensitivity`."""

from typing import TYPE_CHECKING, Any

from pcaflow.api.results import ResultsMixin, UnavailableResultError
from pcaflow.readers.memory import build_native_frame

if TYPE_CHECKING:
    import pyarrow as pa

    from pcaflow.statistics.sensitivity import Sensitivity


class SensitivityMixin(ResultsMixin):
    @property
    def sensitivity_summary(self) -> Any:
        """DataFrame: the agreement of each leading component with each variant, as in sensitivity.csv."""
        return build_native_frame(self._get_sensitivity()[0].build_columns(), self._fitted.backend)

    @property
    def rank_ranges(self) -> Any:
        """DataFrame: each fitted row's rank on each leading component, and its range over the variants.

        `row` is the position in the data, from 1.
        """
        return build_native_frame(self._get_sensitivity()[1].to_pydict(), self._fitted.backend)

    def _get_sensitivity(self) -> tuple[Sensitivity, pa.Table]:
        if self._fitted.sensitivity is None:
            raise UnavailableResultError(
                "A saved or pickled model has no sensitivity analysis, as it names rows. Fit again, or read"
                " sensitivity.csv in the results directory."
                if self._fitted.settings.sensitivity
                else 'The model has no sensitivity analysis. Fit it with sensitivity="auto" or a list of overrides.'
            )
        return self._fitted.sensitivity
