"""Read the US Census Bureau's 2017 county boundaries from the bundled TopoJSON file, and project them."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np

from pcaflow.bundle import ROOT
from pcaflow.figures.polygons import Polygons
from pcaflow.numerics.arrays import Array
from pcaflow.report.county_names import format_county_name

BOUNDARY_ATTRIBUTION = "Boundaries: US Census Bureau, 2017, as packaged in us-atlas."


@dataclass(frozen=True)
class Inset:
    """States drawn separately: their Albers projection, and a bounding box in units of the mainland's width."""

    state_codes: tuple[str, ...]
    central_meridian: float
    standard_parallels: tuple[float, float]
    box: tuple[float, float, float, float]  # left, bottom, width, height


MAINLAND = Inset((), -96, (29.5, 45.5), (0, 0, 1, 0.65))
INSETS = (
    Inset(("02",), -154, (55, 65), (0, -0.04, 0.27, 0.17)),  # Alaska
    Inset(("15",), -157, (8, 18), (0.25, -0.03, 0.12, 0.09)),  # Hawaii
    Inset(("66", "69"), 145, (13, 18), (0.55, -0.04, 0.03, 0.1)),  # Guam and the Northern Marianas
    Inset(("60",), -170, (-15, -13), (0.6, -0.03, 0.05, 0.05)),  # American Samoa
    Inset(("72", "78"), -66, (8, 18), (0.86, -0.03, 0.14, 0.06)),  # Puerto Rico and the Virgin Islands
)


class CountyBoundaries:
    """County FIPS `codes` in sorted order, with their `names` and geometry."""

    def __init__(self) -> None:
        self._topology = json.loads((ROOT / "resources" / "us_counties_2017.topo.json").read_bytes())
        objects = self._topology["objects"]
        self._counties = sorted(objects["counties"]["geometries"], key=lambda county: county["id"])
        self._states = objects["states"]["geometries"]
        self.codes: list[str] = [county["id"] for county in self._counties]
        self.names = [format_county_name(county["id"], county["properties"]["name"]) for county in self._counties]
        self.name_by_code = dict(zip(self.codes, self.names, strict=True))

    @cached_property
    def _arcs(self) -> list[Array]:
        """The arcs in degrees. TopoJSON stores them quantized and delta-encoded."""
        arcs, transform = self._topology["arcs"], self._topology["transform"]
        lengths = np.array([len(arc) for arc in arcs])
        cumulative_deltas = np.cumsum(np.array([[0, 0], *chain.from_iterable(arcs)]), axis=0)
        ends = np.cumsum(lengths)
        points = cumulative_deltas[1:] - np.repeat(cumulative_deltas[ends - lengths], lengths, axis=0)
        return np.split(points * transform["scale"] + transform["translate"], ends[:-1])

    def _get_rings(self, area: dict[str, Any]) -> list[Array]:
        """Return the rings of `area` in degrees. A negative arc index `i` means arc `~i` reversed."""
        rings = area["arcs"] if area["type"] == "Polygon" else chain.from_iterable(area["arcs"])
        return [np.concatenate([self._arcs[i] if i >= 0 else self._arcs[~i][::-1] for i in ring]) for ring in rings]

    def get_state_borders(self) -> list[Array]:
        """Return the state outlines in degrees, except for rings that cross the antimeridian."""
        return [ring for state in self._states for ring in self._get_rings(state) if np.ptp(ring[:, 0]) < 180]

    def project_polygons(self) -> Polygons:
        """Return the projected counties in the order of `codes`, with the state borders."""
        areas = [*self._counties, *self._states]
        rings = [(index, ring) for index, area in enumerate(areas) for ring in self._get_rings(area)]
        lengths = np.array([len(ring) for _, ring in rings])
        degrees = np.concatenate([ring for _, ring in rings])
        area_indices = np.repeat([index for index, _ in rings], lengths)
        inset_by_state = {
            state: inset_index for inset_index, inset in enumerate(INSETS, start=1) for state in inset.state_codes
        }
        inset_indices = np.array([inset_by_state.get(area["id"][:2], 0) for area in areas])[area_indices]
        vertices = np.empty_like(degrees)
        for inset_index, inset in enumerate((MAINLAND, *INSETS)):
            vertices[inset_indices == inset_index] = _scale_to_box(
                _project_albers(degrees[inset_indices == inset_index], inset), inset
            )
        is_ring_start = np.zeros(len(vertices), dtype=bool)
        is_ring_start[np.cumsum(lengths) - lengths] = True
        is_county = area_indices < len(self.codes)
        borders = np.split(vertices[~is_county], np.flatnonzero(is_ring_start[~is_county])[1:])
        return Polygons(vertices[is_county], is_ring_start[is_county], area_indices[is_county], borders)


def _project_albers(degrees: Array, inset: Inset) -> Array:
    """Apply the spherical Albers equal-area conic projection to `degrees`, an array of (longitude, latitude)."""
    first_sine, second_sine = np.sin(np.radians(inset.standard_parallels))
    cone_constant = (first_sine + second_sine) / 2
    radius = (
        np.sqrt(1 + first_sine * second_sine - 2 * cone_constant * np.sin(np.radians(degrees[:, 1]))) / cone_constant
    )
    angle = cone_constant * np.radians((degrees[:, 0] - inset.central_meridian + 180) % 360 - 180)
    return np.column_stack([radius * np.sin(angle), -radius * np.cos(angle)])


def _scale_to_box(points: Array, inset: Inset) -> Array:
    return inset.box[:2] + (points - points.min(axis=0)) * (inset.box[2:] / np.ptp(points, axis=0)).min()


@cache
def load_county_boundaries() -> CountyBoundaries:
    return CountyBoundaries()
