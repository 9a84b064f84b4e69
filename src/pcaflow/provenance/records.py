"""Validate stored JSON against a dataclass, and convert a dataclass to its stored keys.

A field's stored key is its name, unless it declares one: `row_count: Annotated[int, Field(alias="rows")]`.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, SchemaValidator, core_schema

from pcaflow.errors import PcaflowError

type KeyPath = Sequence[str | int]

# An integer in a float field stays an integer, so that writing the record again gives the same bytes.
_NUMBER_SCHEMA = core_schema.union_schema(
    [core_schema.float_schema(strict=True), core_schema.int_schema(strict=True)], custom_error_type="float_type"
)


class RecordError(PcaflowError):
    """A stored JSON file does not match its record type."""


def make_record_error(path: Path | str, reason: str) -> RecordError:
    return RecordError(f"{path or 'A stored record'} is damaged: {reason}.")


def validate_record[T](record_type: type[T], stored: Any, path: Path | str = "", key_path: KeyPath = ()) -> T:
    """Build `record_type` from `stored`, which is the value at `key_path` in the file `path`.

    An unknown or missing key raises a RecordError, even if its field has a default.
    """
    try:
        return _build_validator(record_type).validate_python(stored, extra="forbid")  # type: ignore[arg-type]
    except ValidationError as error:
        raise make_record_error(path, _format_reason(error.errors()[0], key_path)) from None


def prebuild_validators(*record_types: Any) -> None:
    """Build the validators now, so that each process forked from this one does not."""
    for record_type in record_types:
        _build_validator(record_type)


def split_record(stored: Any, keys: Sequence[str], path: Path | str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the items of `stored` that have the required `keys`, and the remaining items."""
    remaining_items = validate_record(dict[str, Any], stored, path)
    if missing_keys := [key for key in keys if key not in remaining_items]:
        raise make_record_error(path, f"the key {missing_keys[0]!r} is missing")
    return {key: remaining_items.pop(key) for key in keys}, remaining_items


def get_stored_fields(record: Any) -> dict[str, Any]:
    """Return the field values of the dataclass instance `record`, by stored key."""
    return {key: getattr(record, name) for name, key in _get_stored_keys(type(record)).items()}  # type: ignore[arg-type]


@cache
def _get_stored_keys(record_type: type) -> dict[str, str]:
    annotations = get_type_hints(record_type, include_extras=True)
    return {field.name: _get_alias(annotations[field.name]) or field.name for field in fields(record_type)}


def _get_alias(annotation: Any) -> str | None:
    return FieldInfo.from_annotation(annotation).alias if get_origin(annotation) is Annotated else None


@cache
def _build_validator(record_type: Any) -> SchemaValidator:
    return SchemaValidator(_restrict_schema(TypeAdapter(record_type).core_schema))


def _restrict_schema(node: Any) -> Any:
    """Copy a core schema, with no defaults and no coercion of scalars.

    pydantic has no option to ignore defaults, and its strict mode would not build a tuple or a dataclass from JSON.
    """
    if isinstance(node, list):
        return [_restrict_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    match node.get("type"):
        case "default":
            return _restrict_schema(node["schema"])
        case "float":
            return _NUMBER_SCHEMA
        case "bool" | "int" | "str":
            return node | {"strict": True}
    return {key: _restrict_schema(value) for key, value in node.items()}


def _format_reason(details: ErrorDetails, key_path: KeyPath) -> str:
    key = ".".join(map(str, [*key_path, *details["loc"]]))
    match details["type"]:
        case "missing":
            return f"the key {key!r} is missing"
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"the key {key!r} is unknown"
    subject = f"the value of {key!r}" if key else "its content"
    return f"{subject} is not valid ({details['msg'].removeprefix('Value error, ')})"
