"""The data of the explorer's county map: projected boundaries, names and mean scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.figures.groups import Groups, group_by_cluster, group_by_quantile
from pcaflow.figures.maps import QUANTILES, build_map_legend
from pcaflow.figures.scatter import compute_full_range
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.pipeline.county_sums import extract_county_codes
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.report.explorer_encoding import encode_grouping
from pcaflow.statistics.clustering.records import CLUSTER_COLUMN
from pcaflow.table.writing import read_csv

GRID_SIZE = 16_000  # integer steps across the mainland, about 300 m each


def find_county_indices(column_values: pa.Array) -> Indices:
    """Return the index in `CountyBoundaries.codes` of each FIPS code, or -1 if it has no boundary."""
    indices = pc.index_in(extract_county_codes(column_values), pa.array(load_county_boundaries().codes))
    return indices.fill_null(-1).to_numpy()


def build_county_map(counties_path: Path, initial_component: str) -> dict[str, object]:
    """Return the map's data. The scores are those of counties.csv, so they cover rows that the page may omit."""
    boundaries, (header, records) = load_county_boundaries(), read_csv(counties_path)
    first_score_index = header.index("rows") + 1
    component_names, record_by_code = header[first_score_index:], {record[0]: record for record in records}
    row_counts, mean_scores = (
        np.zeros(len(boundaries.codes), int),
        np.full((len(boundaries.codes), len(component_names)), np.nan),
    )
    for index, code in enumerate(boundaries.codes):
        if record := record_by_code.get(code):
            row_counts[index] = int(record[first_score_index - 1])
            mean_scores[index] = [float(text or "nan") for text in record[first_score_index:]]

    groupings = {
        name: group_by_quantile(name, scores, QUANTILES)
        for name, scores in zip(component_names, mean_scores.T, strict=True)
    }
    if CLUSTER_COLUMN in header:
        cluster_by_code = {record[0]: float(record[header.index(CLUSTER_COLUMN)]) for record in records}
        clusters = np.array([cluster_by_code.get(code, np.nan) for code in boundaries.codes])
        groupings[CLUSTER_COLUMN] = group_by_cluster(clusters)

    polygons = boundaries.project_polygons()
    vertices, ring_starts = _convert_to_grid(polygons.vertices), np.flatnonzero(polygons.is_ring_start)
    county_rings: list[list[Indices]] = [[] for _ in boundaries.codes]
    for county, ring in zip(polygons.area_indices[ring_starts], np.split(vertices, ring_starts[1:]), strict=True):
        county_rings[county].append(ring)
    counties = [
        {
            "code": code,
            "name": name,
            "row_count": row_count,
            "scores": [float(f"{score:.4g}") if np.isfinite(score) else None for score in scores] if row_count else [],
            "center": _compute_center(max(rings, key=len)),
            "rings": [_encode_ring(ring) for ring in rings],
        }
        for code, name, row_count, scores, rings in zip(
            boundaries.codes, boundaries.names, row_counts.tolist(), mean_scores.tolist(), county_rings, strict=True
        )
    ]
    return {
        "counties": counties,
        "borders": [_encode_ring(_convert_to_grid(border)) for border in polygons.borders],
        "viewport": [compute_full_range(values) for values in vertices[row_counts[polygons.area_indices] > 0].T],
        "components": component_names,
        "groupings": [_encode_county_grouping(key, groups) for key, groups in groupings.items()],
        "color": initial_component if initial_component in component_names else component_names[0],
    }


def _encode_county_grouping(key: str, groups: Groups) -> dict[str, object]:
    """Return `groups` with the names and colors of the printed maps."""
    legend = build_map_legend(groups, "s")
    return encode_grouping(key, replace(groups, names=list(legend.labels)), slice(None)) | {"colors": legend.colors}


def _convert_to_grid(points: Array) -> Indices:
    """Return integer coordinates whose y points down, as in SVG."""
    return np.rint(points * [GRID_SIZE, -GRID_SIZE]).astype(np.int64)


def _compute_center(ring: Indices) -> list[float]:
    return ((ring.min(axis=0) + ring.max(axis=0)) / 2).tolist()


def _encode_ring(ring: Indices) -> list[int]:
    """Return the first vertex, then the offset to each next one. Offsets compress better than coordinates."""
    return [*ring[0].tolist(), *(ring[1:] - ring[:-1]).ravel().tolist()]
