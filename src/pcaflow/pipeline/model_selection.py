"""The step from a decomposition to a model."""

from pcaflow.numerics.fitting import Fit
from pcaflow.numerics.spectrum import ComponentsSetting, check_problem_size
from pcaflow.pipeline.model import Model
from pcaflow.preprocessing.preprocessor import Preprocessor
from pcaflow.statistics.cross_validation import CrossValidation
from pcaflow.statistics.model_selection import select_model_parameters
from pcaflow.statistics.retention import ParallelAnalysis
from pcaflow.table.table import Table


def select_model(
    table: Table,
    preprocessor: Preprocessor,
    fit: Fit,
    components: ComponentsSetting,
    alpha: float,
    rotation_method: str | None = None,
    evidence: ParallelAnalysis | CrossValidation | None = None,
) -> Model:
    """Select the components of `fit` to retain, and compute their rotation.

    `evidence` is required if `components` is "parallel" or "cv". `calibrate_limits` sets the limits for `alpha`.
    """
    check_problem_size(len(fit.gram.matrix), components)
    selection = select_model_parameters(fit, components, alpha, rotation_method, evidence)
    return Model.from_fit(table, preprocessor, fit.scaling, fit.spectrum, selection)
