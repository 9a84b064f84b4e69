"""Match sentinel values in data that are stored, or were once stored, with less than double precision."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from pcaflow.numerics.arrays import Array, Mask

MIN_FILL_VALUE = 1e19  # the fill values of gridded data lie above this
_NARROW_DTYPES = {pa.float16().id: np.float16, pa.float32().id: np.float32}


def round_sentinels(sentinels: Iterable[float], dtype: type[np.floating]) -> list[float]:
    """Return `sentinels` as `dtype` stores them, without those that overflow or underflow."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = np.array(list(sentinels), dtype=np.float64).astype(dtype)
    return rounded[np.isfinite(rounded) & (rounded != 0)].tolist()


def expand_sentinels(sentinels: Iterable[float]) -> list[float]:
    """Return `sentinels` and their 4-byte representations, such as -999.9000244140625 for -999.9.

    These identify the sentinel in a column of any type. An integer does not: 100000000 is also an ordinary value.
    """
    expanded = set(sentinels)
    for sentinel in list(filter(math.isfinite, expanded)):
        mantissa, exponent = math.frexp(sentinel)
        # SAS truncates the mantissa: to 21 bits in sas7bdat, and to 6 hexadecimal digits in xpt.
        truncated = [math.ldexp(int(mantissa * 2**bits), exponent - bits) for bits in (21, 24 - -exponent % 4)]
        candidates = [*round_sentinels([sentinel], np.float32), *truncated]
        expanded.update(value for value in candidates if not value.is_integer() or abs(value) >= MIN_FILL_VALUE)
    return sorted(expanded)


def shorten_sentinel(value: float) -> float:
    """Return the sentinel with the fewest significant digits that matches `value`."""
    candidates = (float(f"{value:.{digit_count}g}") for digit_count in range(1, 10))
    return next((sentinel for sentinel in candidates if value in expand_sentinels([sentinel])), value)


def match_sentinels(values: Array, sentinels: Sequence[float], source_columns: Mapping[int, pa.Array]) -> Mask:
    """Return the mask of `values` that match a sentinel. `source_columns` gives the storage types, by column index."""
    mask = np.zeros_like(values, dtype=bool)
    for sentinel in expand_sentinels(sentinels):
        mask |= values == sentinel
    for index, column in source_columns.items():
        if dtype := _NARROW_DTYPES.get(column.type.id):
            mask[:, index] |= np.isin(values[:, index], round_sentinels(sentinels, dtype))
    return mask
