"""The variables of the mean profile that the explorer shows for a selection of rows."""

from typing import TypedDict

import numpy as np

from pcaflow.figures.arrows import select_top_rows
from pcaflow.numerics.arrays import Array, Indices, compute_binary_scale
from pcaflow.pipeline.model import Model
from pcaflow.report.context import ReportContext
from pcaflow.report.explorer_encoding import encode_columns
from pcaflow.report.plot_options import format_display_name
from pcaflow.storage.plot_points import PlotPoints

MAX_PROFILE_BYTES = 1_200_000
MIN_VARIABLE_COUNT, MAX_VARIABLE_COUNT = 40, 500
# The steps whose inverse does not return source values.
LOSSY_STEP_NAMES = ("clr", "snv", "savgol", "vst")


class ProfileVariable(TypedDict):
    name: str
    unit: float  # multiplies the stored values
    offset: float  # is then added to them
    mean: float
    standard_deviation: float
    coefficients: list[float]  # without stored values: standard deviations of the variable per unit of each score


class Profile(TypedDict):
    variables: list[ProfileVariable]
    values: str  # base64 of float32, variable by variable; empty if the profile is estimated from the scores


def build_profile(
    context: ReportContext, points: PlotPoints, row_indices: Indices, components: list[int], byte_budget: int
) -> tuple[Profile, str]:
    """Return the profile's data and its caption.

    It holds the variables' values if they fit in `byte_budget`, and otherwise their regression on `components`.
    """
    model, variable_count = context.model, len(context.variables)
    max_stored_count = min(byte_budget, MAX_PROFILE_BYTES) // (4 * len(row_indices))
    has_values = len(points.scaled) == len(points.row_numbers) and max_stored_count >= min(
        variable_count, MIN_VARIABLE_COUNT
    )
    max_count = min(max_stored_count, MAX_VARIABLE_COUNT) if has_values else MAX_VARIABLE_COUNT
    indices = np.sort(select_top_rows(model.components, max_count))
    names = [format_display_name(context.display_names.get_name(context.variables[index])) for index in indices]
    weights = context.table.cleaning.weights
    note = f"Means are weighted by {context.display_names.get_name(weights)}. " if weights else ""
    if has_values:
        values = compute_variable_values(model, points.scaled, indices)
        profile = _store_values(names, values, row_indices, points.weights)
        units = "in source units" if has_source_units(model) else "after preprocessing"
        note += f"Values are {units}. The difference is from all rows, in standard deviations (SD), largest first."
        if model.preprocessor.indicator_variables:
            note += " The mean of a category is the fraction of rows that have it."
    elif model.scaling.method == "none":  # uncentered scores are correlated, so loadings are not coefficients
        return Profile(variables=[], values=""), note.strip()
    else:
        profile = _store_coefficients(context, names, indices, [i for i in components if i < model.component_count])
        note += (
            "The variables' values do not fit in this page. The differences from all rows, in standard deviations (SD)"
            " of the analysed values, are estimated from the mean scores and the loadings."
        )
    if len(indices) < variable_count:
        note += f" Only the {len(indices):,} of {variable_count:,} variables with the largest loadings are compared."
    return profile, note


def has_source_units(model: Model) -> bool:
    return not any(step.name in LOSSY_STEP_NAMES for step in model.preprocessor.steps)


def compute_variable_values(model: Model, scaled: Array, variable_indices: Indices) -> Array:
    """Return the columns `variable_indices` of `scaled`, in source units if `has_source_units`, else only unscaled."""
    center = model.scaling.center[variable_indices]
    values = scaled[:, variable_indices] * model.scaling.scale[variable_indices] + center
    values[np.abs(values) < 1e-13 * np.abs(center)] = 0  # restore zeros lost to rounding error
    names = [model.scaling.variables[index] for index in variable_indices]
    return model.preprocessor.inverse_transform(values, names) if has_source_units(model) else values


def _store_values(names: list[str], values: Array, row_indices: Indices, weights: Array | None) -> Profile:
    means = np.average(values, axis=0, weights=weights)
    scale = compute_binary_scale(values)  # the squares of extreme values would overflow
    deviations = scale * np.sqrt(np.average(((values - means) / scale) ** 2, axis=0, weights=weights))
    deviations *= np.sqrt(len(values) / (len(values) - 1))
    offsets = np.clip(0, values.min(axis=0), values.max(axis=0))  # float32 would lose a small range far from zero
    encoded_values, units = encode_columns(list((values[row_indices] - offsets).T), is_float64=False)
    variables = [
        ProfileVariable(name=name, unit=unit, offset=offset, mean=mean, standard_deviation=deviation, coefficients=[])
        for name, unit, offset, mean, deviation in zip(
            names, units, offsets.tolist(), means.tolist(), deviations.tolist(), strict=True
        )
    ]
    return Profile(variables=variables, values=encoded_values)


def _store_coefficients(context: ReportContext, names: list[str], indices: Indices, components: list[int]) -> Profile:
    loadings = np.nan_to_num(context.load_matrix("loadings.csv")[1][np.ix_(indices, components)])
    coefficients = (loadings / np.sqrt(context.model.eigenvalues[components])).tolist()
    variables = [
        ProfileVariable(
            name=name,
            unit=1,
            offset=0,
            mean=0,
            standard_deviation=1,
            coefficients=[float(f"{value:.4g}") for value in row],
        )
        for name, row in zip(names, coefficients, strict=True)
    ]
    return Profile(variables=variables, values="")
