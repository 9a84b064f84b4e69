"""Atomic writes of small files, and deterministic JSON serialization."""

import json
import os
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pcaflow.provenance.records import get_stored_fields


def _convert_to_serializable(value: Any) -> Any:
    if is_dataclass(value):
        return get_stored_fields(value)
    return value.tolist() if hasattr(value, "tolist") else value.to_json()  # an array or a settings model


_encode_json = json.JSONEncoder(default=_convert_to_serializable, allow_nan=False).encode


def to_json(value: Any, depth: int = 0) -> str:
    """Serialize `value`, with dataclasses as objects and arrays as lists. Only two levels are indented.

    The `indent` option of the json module is too slow for wide tables and many partitions.
    """
    if depth < 2 and (is_dataclass(value) or isinstance(value, BaseModel)):
        value = _convert_to_serializable(value)
    if depth == 2 or not isinstance(value, dict) or not value:
        return _encode_json(value)
    lines = (f"{' ' * depth} {_encode_json(str(key))}: {to_json(item, depth + 1)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"


def convert_to_builtin(value: Any) -> Any:
    """Return `value` after a JSON round trip."""
    return json.loads(_encode_json(value))


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        temporary_path.write_text(text, encoding="utf-8")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")


def read_json(path: Path, default: Any = None) -> Any:
    """Return the parsed content of `path`, or `default` if the file is missing or invalid."""
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        return default
