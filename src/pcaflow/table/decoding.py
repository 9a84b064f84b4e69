"""Decode the Arrow columns whose stored integers are not their values: periods, intervals and durations."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pcaflow.errors import PcaflowError
from pcaflow.table.columns import REASON_DATES
from pcaflow.table.temporal import REASON_DURATIONS, format_duration

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Decoder:
    reason: str  # why the column is a label
    format_values: Callable[[pa.Array], list[str]]  # receives storage values without nulls

    def decode_column(self, column: pa.Array) -> pa.Array:
        if isinstance(column, pa.DictionaryArray):
            return self.decode_column(column.dictionary).take(column.indices)
        storage = column.storage if isinstance(column, pa.ExtensionArray) else column
        values = storage.drop_null()
        values = values if isinstance(values, pa.StructArray) else values.unique()
        text = pa.array(self.format_values(values), pa.string())
        if isinstance(values, pa.StructArray):  # Arrow cannot look up a struct
            return pc.replace_with_mask(pa.nulls(len(storage), pa.string()), storage.is_valid(), text)
        return text.take(pc.index_in(storage, values))


def find_decoders(schema: pa.Schema) -> dict[str, Decoder]:
    """Return the decoder of each field that needs one, by field name."""
    return {field.name: decoder for field in schema if (decoder := _find_decoder(field))}


def _find_decoder(field: pa.Field) -> Decoder | None:
    data_type = field.type.value_type if isinstance(field.type, pa.DictionaryType) else field.type
    if isinstance(data_type, pa.BaseExtensionType):
        name, storage_type = data_type.extension_name, data_type.storage_type
        parameters = data_type.__arrow_ext_serialize__() if isinstance(data_type, pa.ExtensionType) else b""
    else:  # an extension that is not registered in this process is only named in the field's metadata
        metadata, storage_type = field.metadata or {}, data_type
        name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
        parameters = metadata.get(b"ARROW:extension:metadata", b"")
    if name == "pandas.period":
        return Decoder(REASON_DATES, partial(_format_periods, field.name, parameters))
    if name == "pandas.interval":
        return Decoder("it holds intervals", partial(_format_intervals, parameters))
    if isinstance(storage_type, pa.DurationType):
        return Decoder(REASON_DURATIONS, _format_durations)
    if name == "arrow.bool8":
        return Decoder("it holds booleans", lambda values: values.cast(pa.bool_()).cast(pa.string()).to_pylist())
    if name and pa.types.is_integer(storage_type):
        return Decoder(f"it has the extension type {name}", lambda values: values.cast(pa.string()).to_pylist())
    return None


def _format_periods(column_name: str, parameters: bytes, ordinals: pa.Array) -> list[str]:
    import pandas as pd  # slow to import, and needed by few tables

    try:
        periods = pd.PeriodIndex.from_ordinals(ordinals.to_numpy(), freq=json.loads(parameters)["freq"])
    except (ValueError, KeyError) as error:
        raise PcaflowError(f"Column {column_name!r} contains periods that pandas cannot decode ({error}).") from error
    return list(map(str, periods))


def _format_intervals(parameters: bytes, bounds: pa.Array) -> list[str]:
    closed = json.loads(parameters)["closed"]
    brackets = {"left": "[)", "right": "(]", "both": "[]", "neither": "()"}[closed]
    return [f"{brackets[0]}{pair['left']}, {pair['right']}{brackets[1]}" for pair in bounds.to_pylist()]


def _format_durations(durations: pa.Array) -> list[str]:
    ticks_per_second = _TICKS_PER_SECOND[durations.type.unit]
    return [format_duration(ticks / ticks_per_second) for ticks in durations.cast(pa.int64()).to_pylist()]
