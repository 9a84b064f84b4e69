"""Projected map areas. This module does not import matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass

from pcaflow.numerics.arrays import Array, Indices, Mask


@dataclass(frozen=True)
class Polygons:
    """Projected areas, stored as concatenated closed rings."""

    vertices: Array  # shape (vertex_count, 2)
    is_ring_start: Mask  # whether each vertex is the first of its ring
    area_indices: Indices  # the area of each vertex
    borders: Sequence[Array]  # polylines drawn over the areas
