"""The scikit-learn transformer `PCA`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin

from pcaflow.api.arguments import (
    build_settings,
    disable_row_inference,
    get_sample_weights,
    resolve_component_request,
    validate_whiten,
)
from pcaflow.api.clustering import ClustersMixin
from pcaflow.api.pickling import decode_fitted_model, encode_fitted_model
from pcaflow.api.row_statistics import RowStatisticsMixin
from pcaflow.api.scoring import extract_scores
from pcaflow.api.sensitivity import SensitivityMixin
from pcaflow.api.serialization import save_fitted_model
from pcaflow.api.summary import render_summary
from pcaflow.api.validation_errors import convert_input_errors
from pcaflow.errors import PcaflowError
from pcaflow.pipeline.in_memory import scoring
from pcaflow.pipeline.in_memory.fitted_model import FittedModel, fit_data
from pcaflow.pipeline.model import Model
from pcaflow.readers.memory import TableAdapter, adapt_table
from pcaflow.statistics.minka import estimate_component_count
from pcaflow.storage.model import load_verified_model
from pcaflow.table.writing import make_component_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Components = int | float | Literal["all", "parallel", "cv"] | None
ColumnSelection = Any  # a column header, a pattern, or a list of those


class PCA(ClustersMixin, SensitivityMixin, RowStatisticsMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Principal component analysis with a numerically verified decomposition.

    Each parameter means the same as the config setting of that name. Unlike scikit-learn's PCA, columns are
    standardized by default. Column roles of a data frame (pandas, Polars, Arrow) are inferred as for a file, and
    results are frames of the same library. Every column of an array is analyzed, under the names x1, x2, ….

    A column selection is a name, a header (a number or a MultiIndex tuple), ``{"matches": PATTERN}``, or a list.

    Parameters
    ----------
    components : int, float, {"all", "parallel", "cv"} or None, default=None
        Components to retain: a count, a fraction of the variance in (0, 1], all, or the count selected by
        parallel analysis or cross-validation. None applies the same default as a config.
    n_components : int, float, "mle", "auto" or None, default="auto"
        As in scikit-learn: a count, a fraction of the variance, Minka's estimate, or None for all. It also accepts
        the values of `components`, which it overrides unless it is "auto".
    whiten : bool, default=False
        Whether `transform` divides the scores by their standard deviations, which `inverse_transform` undoes.
    scaling : {"standardize", "center", "none"}, default="standardize"
        Whether to center the columns and scale them to unit variance, only center them, or do neither.
    weights : column name, default=None
        Column of relative row weights. For an array of weights, see `sample_weight` of `fit`.
    labels : column selection, default=()
        Columns that identify or group rows, and are not analyzed.
    include : column selection, default=()
        Columns to analyze even if they resemble labels.
    exclude : column selection, default=()
        Columns to ignore.
    variables : column selection, default=()
        The only numeric columns to analyze.
    categories : column selection, default=()
        Categorical columns to analyze.
    supplementary : column selection, default=()
        Columns to relate to the components, but not to fit.
    drop_rows : sequence of dict, default=()
        Rules that drop rows by the value in a `column`, with `matches`, `min` and `max`.
    keep_rows : sequence of dict, default=()
        Rules of the same form that a row must all meet to be kept.
    summary_rows : {"auto", "verified", "keep"}, default="auto"
        Whether to drop totals and subtotals. "verified" does not ask about rows that only resemble them.
    missing_values : scalar, dict or list, default=()
        Additional values that mean a missing value.
    gap_codes : {"auto", "keep"}, default="auto"
        Whether to detect sentinel values such as -999.
    flags : {"strip", "missing"} or None, default=None
        Whether a number with a quality flag is parsed without the flag, or is missing.
    decimal : {".", ","} or None, default=None
        Decimal separator of numbers given as text.
    samples : {"rows", "columns"} or None, default=None
        Orientation of the samples. "columns" transposes the frame.
    pivot : dict, False or None, default=None
        How to pivot a long-format frame. False disables the detection of long format.
    missing : {"auto", "drop", "mean", "model", "error"}, default="auto"
        Whether to drop incomplete rows, impute column means, impute from a low-rank model, or raise. "auto" is
        "drop", or "error" with a target `y`, where the NaN scores of dropped rows would reach the next estimator.
    max_dropped : float, default=0.2
        Fraction of rows that missing values may drop without raising `Questions`.
    nondetects : {"half", "limit", "zero", "model"} or None, default=None
        Replacement for censored values such as ``<0.5``.
    transform : str, dict or None, default=None
        "log", "log10", "log2", "log1p", "rank", "clr", "snv" or "vst" for every column, or a dict from column
        to a logarithm or "rank".
    savgol : dict or None, default=None
        Savitzky-Golay filter along each row, with the keys "window", "degree" and "derivative".
    top : int or None, default=None
        Number of columns to retain, by highest variance.
    robust : bool, default=False
        Whether to exclude outliers from the fit.
    varimax : bool, default=False
        Whether to apply an orthogonal varimax rotation.
    oblimin : bool, default=False
        Whether to apply an oblique oblimin rotation. It cannot be combined with `varimax`.
    align : PCA, path-like or None, default=None
        Fitted model, or its directory, whose signs the components follow.
    alpha : float, default=0.01
        Significance level of the T² and Q limits, in (0, 0.5].
    clusters : int, "auto" or None, default=None
        Number of clusters of rows, or "auto" for as many as are separated. See `assign_clusters`.
    sensitivity : "auto", sequence of dict or None, default=None
        Variants to compare the components with. Each dict overrides parameters, such as ``{"transform": "rank"}``.
    permutations : int or None, default=None
        Number of permutations in parallel analysis. None selects it automatically.
    seed : int, default=0
        Seed of every random number generator.

    Attributes
    ----------
    eigenvalues, proportions : ndarray of shape (n_components,)
        Variance of each retained component, and its fraction of the total.
    eigenvectors, loadings, contributions, cos2 : DataFrame of shape (n_variables, n_components)
        Relation of each variable to each component.
    communalities, adequacy
        Explained fraction of each variable; KMO measure and Bartlett's test.
    rotated_loadings, component_correlations : DataFrame
        Available with `varimax` or `oblimin`.
    cluster_summary, cluster_variables, cluster_centers_, n_clusters_
        Available with `clusters`.
    sensitivity_summary, rank_ranges : DataFrame
        Available with `sensitivity`.
    limits, evidence, verification
        Control limits, result of the component selection, and numerical checks.
    variables, labels, dropped, notes, model
        Analyzed columns, label columns, dropped row counts, messages, and the underlying model.
    components_, mean_, scale_, explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        As in scikit-learn.
    noise_variance_, n_components_, n_samples_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Notes
    -----
    `transform`, `labels` and `variables` are also a method and two attributes. Use `get_params` to read the
    parameters of those names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from pcaflow import PCA
    >>> PCA(components=2).fit_transform(load_iris().data).shape
    (150, 2)
    """

    __module__ = "pcaflow"  # so that a pickle depends only on the public name

    def __init__(
        self,
        components: Components = None,
        *,
        n_components: Components | Literal["auto", "mle"] = "auto",
        whiten: bool = False,
        scaling: Literal["standardize", "center", "none"] = "standardize",
        weights: Any = None,
        labels: ColumnSelection = (),
        include: ColumnSelection = (),
        exclude: ColumnSelection = (),
        variables: ColumnSelection = (),
        categories: ColumnSelection = (),
        supplementary: ColumnSelection = (),
        drop_rows: Sequence[Mapping[str, Any]] = (),
        keep_rows: Sequence[Mapping[str, Any]] = (),
        summary_rows: Literal["auto", "verified", "keep"] = "auto",
        missing_values: Any = (),
        gap_codes: Literal["auto", "keep"] = "auto",
        flags: Literal["strip", "missing"] | None = None,
        decimal: str | None = None,
        samples: Literal["rows", "columns"] | None = None,
        pivot: Mapping[str, Any] | Literal[False] | None = None,
        missing: Literal["auto", "drop", "mean", "model", "error"] = "auto",
        max_dropped: float = 0.2,
        nondetects: Literal["half", "limit", "zero", "model"] | None = None,
        transform: str | Mapping[Any, str] | None = None,
        savgol: Mapping[str, int] | None = None,
        top: int | None = None,
        robust: bool = False,
        varimax: bool = False,
        oblimin: bool = False,
        align: PCA | str | PathLike[str] | None = None,
        alpha: float = 0.01,
        clusters: int | Literal["auto"] | None = None,
        sensitivity: Literal["auto"] | Sequence[Mapping[str, Any]] | None = None,
        permutations: int | None = None,
        seed: int = 0,
    ) -> None:
        # Stored in one dict, because `transform` is also a method and `labels` and `variables` are also properties.
        self._arguments: dict[str, Any] = {key: value for key, value in locals().items() if key != "self"}

    def __getattr__(self, name: str) -> Any:
        arguments = vars(self).get("_arguments", {})
        if name in arguments:
            return arguments[name]
        return object.__getattribute__(self, name)  # re-raises a property's own AttributeError

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_arguments", {}):
            self._arguments = self._arguments | {name: value}
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name not in ("_arguments", "_fitted_model")}
        fitted_state = self._fitted_model and encode_fitted_model(self._fitted_model)
        return {"arguments": self._arguments, "attributes": attributes, "fitted": fitted_state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state["attributes"])
        self._arguments = PCA()._arguments | state["arguments"]  # an argument added since then takes its default
        if state["fitted"] is not None:
            self._fitted_model = decode_fitted_model(state["fitted"])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor parameters.

        Parameters
        ----------
        deep : bool, default=True
            Ignored: the parameters of an `align` estimator are not expanded.

        Returns
        -------
        dict
            Values by parameter name.
        """
        return dict(sorted(self._arguments.items()))

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy whose `align` estimator remains fitted."""
        return super().__sklearn_clone__().set_params(align=self.align)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_model is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not (isinstance(self.missing, str) and self.missing in ("auto", "error"))
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to `X` and verify the decomposition.

        If `components` exceeds the number available, warn and retain all.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Training data.
        y : array-like, optional
            Its values are ignored. If it is given, every numeric column is analyzed unless a parameter gives it
            another role, no row is dropped as a total, a question is a warning, and NaN needs a value for `missing`.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights if all are integers, otherwise relative weights like `weights`.

        Returns
        -------
        PCA
            This estimator, fitted.

        Raises
        ------
        Questions
            If the data are ambiguous. Its `answers` are the most likely arguments.
        PcaflowError
            If the data or an argument is invalid, or verification fails.
        """
        with convert_input_errors():
            return self._fit_data(adapt_table(X, min_size=2), y is not None, sample_weight)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the model to `X` and return the scores of `X`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Training data.
        y : array-like, optional
            Its values are ignored. If it is given, every numeric column is analyzed unless a parameter gives it
            another role, no row is dropped as a total, a question is a warning, and NaN needs a value for `missing`.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights if all are integers, otherwise relative weights like `weights`.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_components)
            Scores, as from `transform`.
        """
        with convert_input_errors():
            data = adapt_table(X, min_size=2)
            return self._fit_data(data, y is not None, sample_weight)._transform_data(data)

    def transform(self, X: Any) -> Any:
        """Project `X` onto the retained components.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Data frame columns are matched by name, and array columns by position.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_components)
            Scores PC1, PC2, …. NaN where a row rule drops the row, or a value is missing and not imputed.
        """
        with convert_input_errors():
            return self._transform_data(adapt_table(X))

    def inverse_transform(self, X: Any) -> Any:
        """Reconstruct rows from scores.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_components)
            Columns PC1, PC2, … or RC1, RC2, …. An array is interpreted as unrotated scores.

        Returns
        -------
        DataFrame or ndarray of shape (n_samples, n_columns)
            Values in the original units where preprocessing is invertible, including constant columns.
        """
        model = self.model
        with convert_input_errors():
            scores = adapt_table(X)
            reconstructed = model.reconstruct_rows(extract_scores(scores, model, self._is_whitened), self.mean_)
        return scores.wrap_matrix(reconstructed, self._get_headers(model.preprocessor.output_names))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the column names of the output of `transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only validated against the training columns.

        Returns
        -------
        ndarray of str of shape (n_components,)
            PC1, PC2, ….
        """
        feature_count, fitted_names = self.n_features_in_, getattr(self, "feature_names_in_", None)
        if input_features is not None and fitted_names is not None and not np.array_equal(input_features, fitted_names):
            raise ValueError("input_features is not equal to feature_names_in_")
        if input_features is not None and len(input_features) != feature_count:
            raise ValueError(f"input_features should have length equal to number of features ({feature_count})")
        return np.array(make_component_names(self.model.component_count), dtype=object)

    def plot(
        self,
        kind: str,
        X: Any = None,
        *,
        axes: tuple[int | str, int | str] = (1, 2),
        color: Any = None,
        colour: Any = None,
        shape: Any = None,
        ax: Any = None,
    ) -> Figure:
        """Draw one of the report's figures.

        Parameters
        ----------
        kind : str
            "scree" or "variance", "cumulative", "cross_validation", "loadings", "eigenvectors", "circle", "curves" or
            "categories"; with `X`, also "scores", "biplot", "outliers" (training rows) or "control" (new rows).
        X : DataFrame or array-like of shape (n_samples, n_features), optional
            Rows to plot.
        axes : tuple of two int or str, default=(1, 2)
            One-based component numbers, or names such as "RC1", for "circle", "categories", "scores" and "biplot".
        color, colour, shape : column name or array-like of shape (n_samples,), optional
            Values that set the marker color and shape in "scores" and "biplot". A matplotlib color is accepted too.
        ax : matplotlib.axes.Axes, optional
            Where to draw. "control" takes two, for T² and Q. By default, a new figure is created.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from pcaflow.api import plots  # matplotlib is slow to import

        if color is not None and colour is not None:
            raise PcaflowError("`color` and `colour` are the same argument. Pass only one.")
        fitted, color = self._fitted, colour if color is None else color
        with convert_input_errors():
            return plots.draw_figure(kind, fitted, None if X is None else adapt_table(X), axes, color, shape, ax)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the model for use by `load`, `pcaflow apply` and `align`.

        Parameters
        ----------
        folder : str or path-like
            Output directory. If it exists, it must be empty or contain an unmodified saved model.

        Returns
        -------
        Path
            The output directory.
        """
        save_fitted_model(self._fitted, Path(folder), {"whiten": True} if self._is_whitened else {})
        return Path(folder)

    def _html_repr(self) -> str:
        return super()._html_repr() if self._fitted_model is None else render_summary(self._fitted_model)

    def __str__(self) -> str:
        if self._fitted_model is None:
            return repr(self)
        variance_text = f"{self.proportions.sum():.1%} of the variance"
        return f"<PCA: {self.model.component_count} components of {len(self.variables)} variables, {variance_text}>"

    def _fit_data(
        self, data: TableAdapter, has_target: bool, sample_weight: Any, use_config_semantics: bool = False
    ) -> Self:
        """Fit `data`. `use_config_semantics` disables frequency weights and the clamping of `components`."""
        self._fitted_model = None  # a refit that fails must not leave the previous model fitted
        defaults = PCA()._arguments
        user_arguments = {
            key: value
            for key, value in self._arguments.items()
            if value is not defaults[key] and key not in ("align", "n_components", "whiten")
        }
        validate_whiten(self.whiten)
        if isinstance(self.missing, str) and self.missing == "auto":
            user_arguments["missing"] = "error" if has_target else "drop"
        components = resolve_component_request(self.components, self.n_components)
        uses_mle = isinstance(self.n_components, str) and self.n_components == "mle"
        user_arguments["components"] = "all" if uses_mle else components
        settings = build_settings(user_arguments, data)
        if sample_weight is not None and settings.weights is not None:
            raise PcaflowError("Expected either `weights` or `sample_weight`, got both. Remove one of them.")
        if sample_weight is not None and settings.robust:
            build_settings(user_arguments | {"weights": "sample_weight"}, data)  # raises: `robust` accepts no weights
        row_settings = disable_row_inference(settings) if has_target else settings
        weights = None if sample_weight is None else get_sample_weights(sample_weight, data, row_settings)
        has_integer_weights = weights is not None and bool((np.floor(weights) == weights).all())

        def fit_components(**overrides: Any) -> FittedModel:
            return fit_data(
                data,
                weights,
                settings.replace(**overrides) if overrides else settings,
                cleaning_settings=row_settings,
                has_target=has_target,
                reference=self._load_reference_model(),
                has_frequency_weights=has_integer_weights and not use_config_semantics,
                clamp_components=not use_config_semantics,
            )

        if uses_mle:
            model = fit_components(varimax=False, oblimin=False).model
            component_count = estimate_component_count(model.eigenvalues, model.row_count, len(model.components))
            self._fitted_model = fit_components(components=component_count)
        else:
            self._fitted_model = fit_components()
        return self

    @property
    def _is_whitened(self) -> bool:
        return validate_whiten(self.whiten)

    def _transform_data(self, data: TableAdapter) -> Any:
        data = scoring.match_columns(data, self._fitted)
        scores = scoring.compute_scores(data, self._fitted)
        if self._is_whitened:
            scores /= np.sqrt(self.eigenvalues)
        # scikit-learn converts an array to the `set_output` format, but not a data frame of another library.
        output_format = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return (
            data.wrap_matrix(scores, make_component_names(scores.shape[1]))
            if output_format in ("default", data.backend.value)
            else scores
        )

    def _load_reference_model(self) -> Model | None:
        if self.align is None or isinstance(self.align, PCA):
            return self.align and self.align.model
        if not isinstance(self.align, str | PathLike):
            raise PcaflowError(f"align: expected a fitted PCA or a model directory, got {self.align!r}.")
        return load_verified_model(Path(self.align))[0]
