"""Detect the labels that locate the rows: US county or tract codes, or coordinates."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pcaflow.errors import PcaflowError
from pcaflow.numerics.arrays import Array, Indices, Mask
from pcaflow.pipeline.county_sums import (
    MAX_COUNTY_CODES,
    CountySums,
    estimate_county_code_fraction,
    extract_county_codes,
    list_summed_components,
)
from pcaflow.pipeline.model import Model
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.settings.report import MAX_MAPPED_COMPONENT_COUNT, Map
from pcaflow.storage.plot_points import PlotPoints, cast_to_floats
from pcaflow.table.column_names import NameIndex
from pcaflow.table.writing import make_component_names, write_csv

_COUNTY_NAME = re.compile(r"(?i)fips|geo.?id|county|cnty|tract")
_LATITUDE, _LONGITUDE = (
    re.compile(rf"(?i)(?:.*[^a-z]|decimal)?(?:{words})(?:[^a-z].*|deg|dd)?")
    for words in ("lat|latitude", "lon|long|lng|longitude")
)
# At most half of a column of serial numbers or ZIP codes matches county codes. MIN_MATCH_COUNT applies if the column
# name does not match _COUNTY_NAME.
MIN_MATCH_FRACTION, MIN_MATCH_COUNT = 0.8, 30


@dataclass(frozen=True)
class Locations:
    """A summary of the map, for the report's text."""

    # [county code], [latitude, longitude], or empty if there is no map.
    columns: list[str] = field(default_factory=list)
    component_count: Annotated[int, Field(alias="components")] = 0
    mapped_row_count: Annotated[int, Field(alias="placed_rows")] = 0
    unmapped_row_count: Annotated[int, Field(alias="unplaced_rows")] = 0
    county_count: Annotated[int, Field(alias="counties")] = 0
    # codes with no county boundary
    unmatched_codes: Annotated[list[str], Field(alias="unmatched")] = field(default_factory=list)
    is_suppressed: Annotated[bool, Field(alias="withheld")] = False  # the table has locations, but is synthetic

    @property
    def county_column(self) -> str | None:
        return self.columns[0] if len(self.columns) == 1 else None


def find_location_columns(points: PlotPoints, setting: Map | bool, county_candidates: Collection[str]) -> list[str]:
    """Return [county code column], [latitude column, longitude column], or [] if there is nothing to map.

    `setting` is the `map` setting. `county_candidates` are the labels whose scores were summed by county code.
    """
    if isinstance(setting, Map):
        requested_names = (setting.county, setting.lat, setting.lon)
        names = [points.resolve_label(name, "map") for name in requested_names if name is not None]
        if len(names) == 2 and not parse_coordinates(points, *names)[2].any():
            raise PcaflowError(
                f"map: expected degrees in `lat` column {names[0]!r} (-90 to 90) and `lon` column {names[1]!r} "
                "(-180 to 360), but no row has both."
            )
        return names
    if not setting:
        return []
    county_columns = [name for name in county_candidates if _has_county_codes(name, points.labels[name])]
    latitude_columns, longitude_columns = (
        [name for name in points.labels if pattern.fullmatch(name)] for pattern in (_LATITUDE, _LONGITUDE)
    )
    if (
        latitude_columns
        and longitude_columns
        and parse_coordinates(points, latitude_columns[0], longitude_columns[0])[2].mean() >= MIN_MATCH_FRACTION
        and not county_columns
    ):
        return [latitude_columns[0], longitude_columns[0]]
    return county_columns[:1]


def find_county_column(labels: Mapping[str, pa.Array], county_label: str | bool) -> str | None:
    """Return the label with county codes, for a job that precedes the map. `labels` are those of the sample's rows.

    `county_label` is the param `get_county_label`: the label's name, or whether to detect one.
    """
    if isinstance(county_label, str):
        return NameIndex(labels).find_name(county_label)
    return next((name for name in labels if county_label and _has_county_codes(name, labels[name])), None)


def _has_county_codes(name: str, column_values: pa.Array) -> bool:
    if pa.types.is_floating(column_values.type) or (estimate_county_code_fraction(column_values) or 0) <= 0.5:
        return False
    codes = set(extract_county_codes(column_values.unique()).to_pylist()) - {""}
    match_count = len(codes.intersection(load_county_boundaries().codes))
    return match_count >= max(MIN_MATCH_FRACTION * len(codes), 2 if _COUNTY_NAME.search(name) else MIN_MATCH_COUNT)


def parse_coordinates(points: PlotPoints, latitude_column: str, longitude_column: str) -> tuple[Array, Array, Mask]:
    """Return the latitudes, the longitudes, and a mask of the rows where both are in range."""
    latitudes, longitudes = (cast_to_floats(points.labels[name]) for name in (latitude_column, longitude_column))
    if latitudes is None or longitudes is None:
        latitudes = longitudes = np.full(len(points.row_numbers), np.nan)
    return latitudes, longitudes, (np.abs(latitudes) <= 90) & (longitudes >= -180) & (longitudes <= 360)


@dataclass(frozen=True)
class CountyMeans:
    """Mean scores by county code. `means` has shape (code_count, component_count)."""

    codes: list[str]
    names: list[str]  # empty for a code with no county boundary
    row_counts: list[int]
    means: Array
    component_names: list[str]
    clusters: Indices | None  # each county's cluster with the largest weight, one-based

    @staticmethod
    def from_sums(column: str, sums: CountySums, model: Model) -> CountyMeans:
        if column not in sums.means_by_label:
            raise PcaflowError(
                f"map: expected at most {MAX_COUNTY_CODES:,} different codes in county column {column!r}, got more."
            )
        codes, row_counts, mean_scores = sums.means_by_label[column].compute_means()
        name_by_code = load_county_boundaries().name_by_code
        if not name_by_code.keys() & set(codes):
            raise PcaflowError(
                f"map: expected US county or tract codes, such as 06037, in column {column!r}, but no value matches."
            )
        names, component_names = [name_by_code.get(code, "") for code in codes], list_summed_components(model)
        means, cluster_fractions = np.split(mean_scores, [len(component_names)], axis=1)
        clusters = cluster_fractions.argmax(axis=1) + 1 if cluster_fractions.size else None
        return CountyMeans(codes, names, row_counts.tolist(), means, component_names, clusters)

    def write_csv(self, path: Path) -> None:
        cluster_column = {} if self.clusters is None else {"cluster": self.clusters.tolist()}
        columns = {"county": self.codes, "name": self.names, **cluster_column, "rows": self.row_counts}
        records = zip(*columns.values(), *self.means.T.tolist(), strict=True)
        write_csv(path, [*columns, *self.component_names], records)

    def align_to_boundaries(self, matrix: Array | Indices) -> Array:
        """Reorder the rows of `matrix` from `codes` to `CountyBoundaries.codes`, with NaN for counties without data."""
        index_by_code = {code: index for index, code in enumerate(self.codes)}
        padded = np.vstack([matrix, np.full(matrix.shape[1], np.nan)])
        return padded[[index_by_code.get(code, -1) for code in load_county_boundaries().codes]]

    def summarize_locations(self, column: str, component_count: int) -> Locations:
        mapped_counts = [row_count for row_count, name in zip(self.row_counts, self.names, strict=True) if name]
        unmatched_codes = [code or "(blank)" for code, name in zip(self.codes, self.names, strict=True) if not name]
        return Locations(
            [column],
            component_count,
            sum(mapped_counts),
            sum(self.row_counts) - sum(mapped_counts),
            len(mapped_counts),
            unmatched_codes,
        )


def count_mapped_components(recommended_count: int, component_count: int) -> int:
    return min(max(recommended_count, 2), MAX_MAPPED_COMPONENT_COUNT, component_count)


def list_mapped_components(principal_count: int, model: Model) -> list[str]:
    """Return the names of the first `principal_count` components, then those of the leading rotated ones."""
    rotated_count = 0 if model.rotation is None else min(model.component_count, MAX_MAPPED_COMPONENT_COUNT)
    return [*make_component_names(principal_count), *make_component_names(rotated_count, "RC")]


def look_up_county_names(column_values: pa.Array) -> pa.Array:
    return pa.array(load_county_boundaries().names).take(
        pc.index_in(extract_county_codes(column_values), pa.array(load_county_boundaries().codes))
    )


def get_nearby_borders(latitudes: Array, longitudes: Array) -> list[Array]:
    """Return the state borders if the median coordinate is in the contiguous United States, else an empty list."""
    return (
        load_county_boundaries().get_state_borders()
        if 24 < np.median(latitudes) < 50 and -125 < np.median(longitudes) < -66
        else []
    )
