"""Store the long arrays of a JSON record in Base64, which is written and parsed 20 times as fast as a list."""

from base64 import b64decode, b64encode
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pcaflow.provenance.records import get_stored_fields, make_record_error

MIN_ENCODED_LENGTH = 1000  # a shorter array stays a readable list
_ENCODED_KEYS = {"dtype", "shape", "base64"}


def encode_arrays(value: Any) -> Any:
    """Return the dataclass `value` as a mapping of its stored keys, in which each long array is encoded."""
    if is_dataclass(value):
        return {key: encode_arrays(item) for key, item in get_stored_fields(value).items()}
    if not isinstance(value, np.ndarray) or len(value) < MIN_ENCODED_LENGTH:
        return value
    is_count = value.dtype.kind == "i" and value.min() >= 0
    dtype = (np.min_scalar_type(value.max()) if is_count else value.dtype).newbyteorder("<")
    return {"dtype": dtype.str, "shape": value.shape, "base64": b64encode(value.astype(dtype).tobytes()).decode()}


def decode_arrays(stored: Any, path: Path | str) -> Any:
    """Return the parsed JSON `stored` with each encoded array as an array. Errors name `path`."""
    if not isinstance(stored, dict):
        return stored
    if stored.keys() != _ENCODED_KEYS or not isinstance(stored["base64"], str) or not isinstance(stored["shape"], list):
        return {key: decode_arrays(item, path) for key, item in stored.items()}
    try:
        return np.frombuffer(b64decode(stored["base64"]), stored["dtype"]).reshape(stored["shape"]).copy()
    except (TypeError, ValueError) as error:
        raise make_record_error(path, f"an encoded array is not valid ({error})") from None
