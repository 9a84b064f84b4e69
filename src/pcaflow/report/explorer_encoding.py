"""Encode arrays, records and color groups for the explorer. page_assets/rows.js decodes them."""

import json
import zlib
from base64 import b64encode
from collections.abc import Sequence

import numpy as np

from pcaflow.figures.groups import Groups
from pcaflow.numerics.arrays import Array, Indices

MAX_GROUP_NAME_LENGTH = 60


def encode_json(content: object) -> str:
    """Return base64 of `content` as zlib-compressed JSON."""
    return b64encode(zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 1)).decode()


def encode_columns(columns: Sequence[Array], is_float64: bool) -> tuple[str, list[float]]:
    """Return base64 of `columns`, each divided by its unit, and the units. They keep values in the range of float32."""
    units = [1.0 if is_float64 else float(np.abs(values).max()) or 1.0 for values in columns]
    stored_values = np.array([values / unit for values, unit in zip(columns, units, strict=True)])
    return b64encode(stored_values.astype("<f8" if is_float64 else "<f4").tobytes()).decode(), units


def encode_grouping(key: str, groups: Groups, indices: Indices | slice) -> dict[str, object]:
    """Return `groups` with one character for each of `indices`. `key` identifies the grouping in the page's URL."""
    return {
        "key": key,
        "title": groups.title,
        "names": [name[:MAX_GROUP_NAME_LENGTH] for name in groups.names],
        "colors": groups.colors,
        "is_ordered": groups.is_ordered,
        "codes": (groups.codes[indices] + ord("A")).astype(np.uint8).tobytes().decode(),
    }
