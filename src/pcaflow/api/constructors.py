"""The functions `fit` and `load`, which return a fitted `PCA`."""

from os import PathLike
from pathlib import Path
from typing import Any

from pcaflow.api.arguments import is_header
from pcaflow.api.estimator import PCA, Components
from pcaflow.api.serialization import load_fitted_model, load_output_options
from pcaflow.api.validation_errors import convert_input_errors
from pcaflow.errors import PcaflowError, format_suggestion
from pcaflow.readers.memory import adapt_table


def fit(data: Any, components: Components = None, **settings: Any) -> PCA:
    """Fit a `PCA` to `data` and verify the decomposition.

    Unlike `PCA.fit`, and as in a config, weights are always relative and too many `components` are an error.

    Parameters
    ----------
    data : DataFrame or array-like of shape (n_samples, n_features)
        Training data.
    components : int, float, {"all", "parallel", "cv"} or None, default=None
        Components to retain; see `PCA`.
    **settings
        Any other parameter of `PCA`. `weights` may also be array-like of shape (n_samples,).

    Returns
    -------
    PCA
        The fitted estimator.

    Raises
    ------
    Questions
        If the data are ambiguous. Its `answers` are the most likely arguments.
    PcaflowError
        If the data or an argument is invalid, or verification fails.
    """
    valid_params, weights = PCA().get_params(), settings.get("weights")
    with convert_input_errors():
        for key in settings.keys() - valid_params.keys():
            raise PcaflowError(f"There is no argument {key!r}. {format_suggestion(key, valid_params)}")
        row_weights = None if weights is None or is_header(weights) else settings.pop("weights")
        return PCA(components, **settings)._fit_data(
            adapt_table(data, min_size=2), False, row_weights, use_config_semantics=True
        )


def load(folder: str | PathLike[str]) -> PCA:
    """Load a stored model.

    Parameters
    ----------
    folder : str or path-like
        A results directory such as ``results/NAME``, or a directory written by `PCA.save`.

    Returns
    -------
    PCA
        A fitted estimator whose parameters are the stored settings.

    Raises
    ------
    PcaflowError
        If a required file is missing or does not match its checksum.
    """
    fitted = load_fitted_model(Path(folder))
    defaults = PCA(missing="drop").get_params()  # "auto" is stored as the value that it resolved to
    stored_settings: dict[str, Any] = {
        key: value for key, value in fitted.settings.to_json().items() if key in defaults and key != "align"
    }
    estimator = PCA(**{key: value for key, value in stored_settings.items() if value not in ([], defaults[key])})
    estimator.set_params(**load_output_options(Path(folder)))
    estimator._fitted_model = fitted
    return estimator
