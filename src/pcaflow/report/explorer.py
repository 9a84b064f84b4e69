"""Build the data that the explorer plots, searches and exports. page_assets/rows.js decodes it."""

from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import format_count
from pcaflow.figures.arrows import select_top_rows
from pcaflow.figures.groups import Groups, group_by_cluster, group_by_quantile
from pcaflow.figures.scatter import compute_full_range, compute_inlier_range
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.report import plot_options
from pcaflow.report.context import ReportContext
from pcaflow.report.explorer_encoding import encode_columns, encode_grouping, encode_json
from pcaflow.report.explorer_map import build_county_map, find_county_indices
from pcaflow.report.explorer_profile import Profile, build_profile, compute_variable_values, has_source_units
from pcaflow.report.locations import look_up_county_names
from pcaflow.settings.report import Plots
from pcaflow.statistics.clustering.records import CLUSTER_COLUMN
from pcaflow.statistics.sampling import MAX_SAMPLE_ROWS
from pcaflow.storage.plot_points import PlotPoints

# Sizes in the page, after compression and base64. The profile uses what the scores and labels leave.
MAX_SCORE_BYTES, MAX_LABEL_BYTES = 3_200_000, 2_400_000
BASE64_RATIO = 4 / 3
MIN_COMPONENT_COUNT, MAX_COMPONENT_COUNT = 4, 100
MAX_LABEL_COUNT, MAX_LABEL_LENGTH, MAX_CATEGORY_COUNT = 40, 500, 24
MAX_VARIABLE_COUNT, MAX_VARIABLE_ELEMENT_COUNT = 60, 300_000  # for the variables in the color menu
COUNTY_NAME_LABEL = "County name"
DISTANCE_NAMES = {"T2": ("T²", "Hotelling's T²"), "Q": ("Q", "Q residual")}  # short name and title, by header


class ExplorerColumn(TypedDict):
    header: str
    name: str
    title: str
    is_distance: bool  # true for T² and Q
    unit: float  # multiplies the stored values
    inlier_range: tuple[float, float]  # axis limits for the inliers
    full_range: tuple[float, float]  # axis limits for all rows


class ExplorerPayload(TypedDict):
    columns: list[ExplorerColumn]
    is_float64: bool  # whether `values` is float64 rather than float32
    values: str  # from `encode_columns`
    row_metadata: str  # from `encode_json`: row numbers, labels, color groups, weights and counties
    profile: Profile
    county_map: str  # from `encode_json`; empty if the rows have no counties
    axes: tuple[str, str]  # headers of the initial x and y
    color: str  # key of the initial color grouping; empty for none
    is_synthetic: bool


@dataclass(frozen=True)
class Explorer:
    payload: ExplorerPayload
    coverage_note: str  # states which rows and components `payload` includes
    profile_note: str


def build_explorer(context: ReportContext, size_fraction: float) -> Explorer:
    """Build the explorer's payload, reducing rows, precision and components as needed to fit the byte limits.

    `size_fraction` scales those limits down, for a page whose figures leave less space.
    """
    points, settings = PlotPoints.from_files(context.files, context.table, context.model), context.files.params
    plots, scores = Plots.from_json(settings["plots"]), _get_score_columns(context, points)
    axes = _get_initial_axes(context, scores)
    color_label = plot_options.select_plot_labels(points, plots)[0]
    groupings = _build_color_groupings(context, points, color_label)
    color_key = "cluster" if plot_options.is_colored_by_cluster(points, plots) else ""
    color_key = f"label:{color_label}" if color_label else color_key
    county_map = ""
    if context.locations.county_count:
        county_map = encode_json(build_county_map(context.get_path("counties.csv"), axes[0]))
    score_budget, label_budget = size_fraction * MAX_SCORE_BYTES, size_fraction * MAX_LABEL_BYTES
    row_indices = np.arange(len(points.row_numbers))
    if size_fraction < 1 and len(row_indices) > size_fraction * MAX_SAMPLE_ROWS:
        row_indices = _sample_row_indices(points, int(size_fraction * MAX_SAMPLE_ROWS))
    while len(row_metadata := _encode_row_metadata(context, points, groupings, row_indices)) > label_budget:
        row_indices = _sample_row_indices(points, int(0.9 * len(row_indices) * label_budget / len(row_metadata)))

    max_float32_columns = int(score_budget / BASE64_RATIO) // (4 * len(row_indices))
    is_float64 = 2 * (len(scores) + len(DISTANCE_NAMES)) <= max_float32_columns
    headers = _select_score_headers(list(scores), axes, max_float32_columns - len(DISTANCE_NAMES))
    columns = {header: scores[header][row_indices] for header in headers}
    columns |= {"T2": points.t2[row_indices], "Q": points.q[row_indices]}
    encoded_values, units = encode_columns(list(columns.values()), is_float64)
    components = [int(header[2:]) - 1 for header in headers if header.startswith("PC")]
    remaining_bytes = score_budget + label_budget - len(encoded_values) - len(row_metadata)
    profile, profile_note = build_profile(context, points, row_indices, components, int(remaining_bytes / BASE64_RATIO))
    payload = ExplorerPayload(
        columns=[
            _build_column_metadata(context, header, values, unit)
            for (header, values), unit in zip(columns.items(), units, strict=True)
        ],
        is_float64=is_float64,
        values=encoded_values,
        row_metadata=row_metadata,
        profile=profile,
        county_map=county_map,
        axes=axes,
        color=color_key,
        is_synthetic=settings["synthetic"],
    )
    coverage_note = _describe_coverage(context, points, len(row_indices), len(components), is_float64)
    return Explorer(payload, coverage_note, profile_note)


def _get_score_columns(context: ReportContext, points: PlotPoints) -> dict[str, Array]:
    """Return the scores by header: PC1, …, then RC1, … if the model is rotated."""
    columns = {f"PC{index + 1}": values for index, values in enumerate(points.scores.T)}
    if (rotation := context.model.rotation) is not None:
        rotated = (
            points.scores[:, : len(rotation)] @ rotation if points.rotated_scores is None else points.rotated_scores
        )
        columns |= {f"RC{index + 1}": values for index, values in enumerate(rotated.T)}
    return columns


def _get_initial_axes(context: ReportContext, scores: dict[str, Array]) -> tuple[str, str]:
    x_header, y_header = context.plotted_pairs[0]
    return (x_header if x_header in scores else "T2", y_header if y_header in scores else "T2")


def _select_score_headers(headers: list[str], axes: tuple[str, str], max_column_count: int) -> list[str]:
    """Return the leading `headers` that fit in `max_column_count`, as many rotated as unrotated, and `axes`."""
    prefix_count = len({header[:2] for header in headers})
    max_number = min(max(max_column_count, MIN_COMPONENT_COUNT) // prefix_count, MAX_COMPONENT_COUNT)
    return [header for header in headers if int(header[2:]) <= max_number or header in axes]


def _build_column_metadata(context: ReportContext, header: str, values: Array, unit: float) -> ExplorerColumn:
    name, title = DISTANCE_NAMES.get(header) or (header, context.axes.labels[context.axes.names.index(header)])
    return ExplorerColumn(
        header=header,
        name=name,
        title=title,
        is_distance=header in DISTANCE_NAMES,
        unit=unit,
        inlier_range=compute_inlier_range(values),
        full_range=compute_full_range(values),
    )


def _build_color_groupings(context: ReportContext, points: PlotPoints, color_label: str | None) -> dict[str, Groups]:
    """Return the color menu's groupings by key: the labels, then T², Q and the top variables."""
    model = context.model
    groupings = {} if points.clusters is None else {"cluster": group_by_cluster(points.clusters)}
    for index, (name, level_count) in enumerate(points.level_counts.items()):
        is_informative = 1 < level_count <= len(points.row_numbers) / 2 or (
            name != points.table.key_column and plot_options.is_continuous_label(points, name)
        )
        if name == color_label or (is_informative and index < MAX_LABEL_COUNT):
            groups = plot_options.group_by_label(points, name, MAX_CATEGORY_COUNT)
            groupings[f"label:{name}"] = replace(groups, title=_format_name(context, name))
    for header, values in {"T2": points.t2, "Q": points.q}.items():
        if values.any():
            groupings[header] = group_by_quantile(DISTANCE_NAMES[header][1], values)
    if len(points.scaled):
        max_variable_count = int(np.clip(MAX_VARIABLE_ELEMENT_COUNT // len(points.row_numbers), 1, MAX_VARIABLE_COUNT))
        indices = np.sort(select_top_rows(model.components[:, :MAX_VARIABLE_COUNT], max_variable_count))
        matrix = np.full((len(points.row_numbers), len(indices)), np.nan)
        matrix[: len(points.scaled)] = compute_variable_values(model, points.scaled, indices)
        title_suffix = "" if has_source_units(model) else " (preprocessed)"
        for index, values in zip(indices, matrix.T, strict=True):
            name = context.variables[index]
            groupings[f"variable:{name}"] = group_by_quantile(_format_name(context, name) + title_suffix, values)
    return groupings


def _format_name(context: ReportContext, name: str) -> str:
    return plot_options.format_display_name(context.display_names.get_name(name))


def _sample_row_indices(points: PlotPoints, sample_size: int) -> Indices:
    """Return the sorted indices of a seeded sample of `sample_size` points, plus those with the largest T² and Q."""
    outlier_indices = [np.argsort(-values, kind="stable")[: sample_size // 20] for values in (points.t2, points.q)]
    sampled_indices = np.random.default_rng(0).permutation(len(points.row_numbers))[: max(sample_size, 1)]
    return np.unique(np.concatenate([sampled_indices, *outlier_indices]))


def _encode_row_metadata(
    context: ReportContext, points: PlotPoints, groupings: dict[str, Groups], row_indices: Indices
) -> str:
    labels = {name: values.take(row_indices) for name, values in list(points.labels.items())[:MAX_LABEL_COUNT]}
    county_indices = None
    if context.locations.county_count:
        codes = points.labels[context.locations.columns[0]].take(row_indices)
        labels = {COUNTY_NAME_LABEL: look_up_county_names(codes)} | labels
        county_indices = find_county_indices(codes).tolist()
    result_headers = {"row", *context.axes.names, *DISTANCE_NAMES}
    if points.clusters is not None:
        result_headers.add(CLUSTER_COLUMN)
    # As in scores.parquet, a label that has the name of a result gets a suffix.
    columns = [
        (f"{name} (label)" if name in result_headers else name, _format_name(context, name), values)
        for name, values in labels.items()
    ]
    if points.clusters is not None:
        columns.insert(1, (CLUSTER_COLUMN, "Cluster", pa.array(points.clusters[row_indices])))
    weights = points.weights if context.table.cleaning.weights else None
    return encode_json(
        {
            "row_numbers": points.row_numbers[row_indices].tolist(),
            "labels": [
                {"header": header, "name": name, "values": _convert_to_truncated_strings(values)}
                for header, name, values in columns
            ],
            "groupings": [encode_grouping(key, groups, row_indices) for key, groups in groupings.items()],
            "weights": None if weights is None else weights[row_indices].tolist(),
            "county_indices": county_indices,
        }
    )


def _convert_to_truncated_strings(column_values: pa.Array) -> list[str | None]:
    return pc.utf8_slice_codeunits(pc.cast(column_values, pa.string()), 0, MAX_LABEL_LENGTH).to_pylist()


def _describe_coverage(
    context: ReportContext, points: PlotPoints, row_count: int, component_count: int, is_float64: bool
) -> str:
    truncations = []
    if row_count < context.table.retained_row_count:
        truncations.append(
            f"{row_count:,} of the {context.table.retained_row_count:,} rows (a "
            "seeded sample, with the largest outliers added)"
        )
    if component_count < context.component_count:
        truncations.append(f"{component_count} of the {context.component_count} components")
    if len(points.labels) > MAX_LABEL_COUNT:
        truncations.append(f"{MAX_LABEL_COUNT} of the {len(points.labels)} labels")
    text_columns = [column for column in points.labels.values() if pa.types.is_string(column.type)]
    if any((pc.max(pc.utf8_length(column)).as_py() or 0) > MAX_LABEL_LENGTH for column in text_columns):
        truncations.append(f"the first {MAX_LABEL_LENGTH} letters of a label")
    if not is_float64:
        truncations.append("seven digits of each number")
    if not truncations:
        return f"The page holds the scores of all {format_count(row_count, 'row')}, with their labels, T² and Q."
    qualifier = f"all {row_count:,} rows, but only" if row_count == context.table.retained_row_count else "only"
    coverage = f"{qualifier} {' and '.join(truncations)}"
    return f"The scores were cut to fit this page. It holds {coverage}; scores.parquet has all."
