"""The maps: one for each leading component, and one of the clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from pcaflow.figures.groups import Groups, group_by_cluster, group_by_quantile
from pcaflow.figures.maps import QUANTILES, plot_county_map, plot_point_map
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.county_sums import CountySums
from pcaflow.pipeline.row_statistics import merge_sums
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.report.locations import (
    CountyMeans,
    Locations,
    count_mapped_components,
    find_location_columns,
    get_nearby_borders,
    list_mapped_components,
    parse_coordinates,
)
from pcaflow.settings.report import Map
from pcaflow.storage.files import InputFiles
from pcaflow.storage.fit_results import load_interpretation
from pcaflow.storage.plot_points import PlotPoints


@dataclass(frozen=True)
class MapResult:
    locations: Locations
    figures: Iterable[tuple[str, Figure]] = ()  # with their output names; each is drawn on demand
    county_means: CountyMeans | None = None


def _load_county_sums(files: InputFiles) -> CountySums:
    batches = files.list_partitions("county_sums")
    return merge_sums(files.load_record(CountySums, "county_sums", batch) for batch in batches)


def find_county_column(files: InputFiles, points: PlotPoints, setting: Map | bool, is_synthetic: bool) -> str | None:
    """Return the label by which `plot_maps` maps the counties, if any."""
    if is_synthetic:
        return None
    return Locations(find_location_columns(points, setting, _load_county_sums(files).means_by_label)).county_column


def plot_maps(
    files: InputFiles, points: PlotPoints, axes: ComponentAxes, setting: Map | bool, is_synthetic: bool
) -> MapResult:
    """Map the scores if the labels have county codes or coordinates. Synthetic data get no map."""
    model, sums = axes.model, _load_county_sums(files)
    component_count = count_mapped_components(
        load_interpretation(files).recommended_component_count, model.component_count
    )
    columns = find_location_columns(points, setting, sums.means_by_label)
    if is_synthetic or not columns:
        return MapResult(Locations(is_suppressed=bool(columns)))
    labels = {name: axes.labels[axes.names.index(name)] for name in list_mapped_components(component_count, model)}
    if len(columns) == 1:
        means = CountyMeans.from_sums(columns[0], sums, model)
        return MapResult(means.summarize_locations(columns[0], component_count), _plot_counties(means, labels), means)
    latitudes, longitudes, is_located = parse_coordinates(points, *columns)
    latitudes, longitudes = latitudes[is_located], longitudes[is_located]
    scores = dict(zip(axes.names, axes.extend_scores(points.scores[is_located]).T, strict=True))
    clusters = None if points.clusters is None else points.clusters[is_located].astype(np.float64)
    borders = get_nearby_borders(latitudes, longitudes)
    figures = (
        (name, plot_point_map(longitudes, latitudes, groups, title, borders))
        for name, title, groups in _iter_map_groups(labels, scores, clusters, "Score", "Cluster", "")
    )
    return MapResult(Locations(columns, component_count, len(latitudes), len(is_located) - len(latitudes)), figures)


def _plot_counties(means: CountyMeans, labels: dict[str, str]) -> Iterator[tuple[str, Figure]]:
    polygons = load_county_boundaries().project_polygons()
    scores = dict(zip(means.component_names, means.align_to_boundaries(means.means).T, strict=True))
    clusters = None if means.clusters is None else means.align_to_boundaries(means.clusters[:, None])[:, 0]
    is_aggregated = any(count > 1 for count, name in zip(means.row_counts, means.names, strict=True) if name)
    legend_titles = ("Mean score", "Most frequent cluster") if is_aggregated else ("Score", "Cluster")
    for name, title, groups in _iter_map_groups(labels, scores, clusters, *legend_titles, " by county"):
        yield name, plot_county_map(polygons, groups, title)


def _iter_map_groups(
    labels: dict[str, str],
    scores: dict[str, Array],
    clusters: Array | None,
    score_title: str,
    cluster_title: str,
    title_suffix: str,
) -> Iterator[tuple[str, str, Groups]]:
    """Yield each map's output name, title and groups. `labels` has the axis label of each component to map."""
    for name, label in labels.items():
        groups = group_by_quantile(f"{score_title}, in quantile classes", scores[name], QUANTILES)
        yield f"map_{name}", f"{label} scores{title_suffix}", groups
    if clusters is not None:
        yield "map_cluster", f"Clusters{title_suffix}", group_by_cluster(clusters, cluster_title)
