"""The base classes and scalar types of the settings, and their one-line error messages."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, PydanticCustomError, core_schema

from pcaflow.errors import PcaflowError, format_suggestion

_SETTING_ERROR = "invalid_setting"


def make_setting_error(message: str, key: str = "") -> PydanticCustomError:
    """Return the error for a validator to raise. A model's validator names the setting in `key`."""
    return PydanticCustomError(_SETTING_ERROR, "Invalid setting", {"message": message, "key": key})


@dataclass(frozen=True)
class Expected:
    """An annotation that replaces pydantic's errors, one for each member of a union, with one that has `description`.

    The default `description` lists the type's literals. Annotate a whole union, never one of its members.
    """

    description: str = ""

    def __get_pydantic_core_schema__(self, source_type: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        def validate_value(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
            try:
                return validate(value)
            except ValidationError as error:
                if _find_specific_error(error):
                    raise
                raise make_setting_error(self._format_message(value, list(_iterate_literals(source_type)))) from None

        return core_schema.no_info_wrap_validator_function(validate_value, handler(source_type))

    def _format_message(self, value: Any, choices: list[str]) -> str:
        description = self.description or f"{', '.join(map(repr, choices[:-1]))} or {choices[-1]!r}"
        has_close_match = isinstance(value, str) and get_close_matches(value.lower(), choices)
        hint = f" {format_suggestion(value, choices)}" if has_close_match else ""
        return f"{value!r} is not valid; it must be {description}.{hint}"


def _iterate_literals(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        if get_origin(annotation) is not Literal:
            yield from _iterate_literals(argument)
        elif isinstance(argument, str):
            yield argument


def _cast_integral_float(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _preserve_integer(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    validate(value)
    return value


def _check_boolean(value: Any) -> Any:
    if not isinstance(value, bool):  # `Literal[False]` alone accepts 0
        raise ValueError("expected a boolean")
    return value


def _check_not_empty(text: str) -> str:
    if not text:
        raise ValueError("expected at least one character")
    return text


# In `Annotated`, these follow the limits, which the JSON schema would otherwise omit.
ACCEPT_INTEGRAL_FLOAT = BeforeValidator(_cast_integral_float)  # as in JSON Schema, 2.0 is the integer 2
PRESERVE_INTEGER = WrapValidator(_preserve_integer)  # `max_dropped: 1` is stored as 1, not as 1.0

Integer = Annotated[int, ACCEPT_INTEGRAL_FLOAT]
Fraction = Annotated[float, Field(ge=0, le=1), PRESERVE_INTEGER, Expected("a fraction from 0 to 1")]
Boolean = Annotated[bool, Expected("true or false")]
FalseOnly = Annotated[Literal[False], BeforeValidator(_check_boolean)]
# pydantic's own string constraints reject the surrogates in a path that is not UTF-8.
NonEmptyText = Annotated[str, AfterValidator(_check_not_empty), WithJsonSchema({"type": "string", "minLength": 1})]
OptionalText = Annotated[str | None, Expected("text")]


class SettingsModel(BaseModel):
    # With `defer_build`, a process builds the validators of only those models that it uses.
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True, regex_engine="python-re")

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, and raise a PcaflowError for the first invalid one."""
        normalized_values = _normalize_containers(dict(values))
        try:
            return cls.model_validate(normalized_values)
        except ValidationError as error:
            details = _find_specific_error(error) or error.errors()[0]
            raise PcaflowError(_format_error(details, normalized_values)) from None

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self:
        """Validate this model's fields in a job's `params`, which may have other keys too."""
        return cls.from_json({key: params[key] for key in cls.model_fields})

    @classmethod
    def from_settings(cls, settings: SettingsModel) -> Self:
        """Select this model's fields from `settings`."""
        return cls.from_params(dict(settings))

    def replace(self, /, **changes: Any) -> Self:
        """Return a validated copy with `changes`."""
        return self.from_json({key: getattr(self, key) for key in self.model_fields_set} | changes)

    def to_json(self) -> dict[str, Any]:
        return {key: convert_to_json(value) for key, value in self}

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        """`extra="forbid"` alone would not suggest a valid key."""
        valid_keys = cls.model_fields
        for key in values if isinstance(values, dict) else ():
            if key not in valid_keys:
                raise make_setting_error(f"there is no setting {key!r}. {format_suggestion(key, valid_keys)}")
        return values


class NestedSettings(SettingsModel):
    """The value of a setting that is a mapping. It is stored with only the keys that were set."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_json().items() if key in self.model_fields_set}


def convert_to_json(value: Any) -> Any:
    """Return the value of a setting in built-in types. `model_dump` would write an integer Fraction as a float."""
    if isinstance(value, list):
        return [convert_to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: convert_to_json(item) for key, item in value.items()}
    return value.to_json() if isinstance(value, SettingsModel) else value


def _normalize_containers(value: Any) -> Any:
    """Convert tuples to lists, and keys to strings: YAML parses the column name 2020 as an integer."""
    if isinstance(value, dict):
        return {str(key): _normalize_containers(item) for key, item in value.items()}
    return [_normalize_containers(item) for item in value] if isinstance(value, list | tuple) else value


def _find_specific_error(error: ValidationError) -> ErrorDetails | None:
    """Return the first of our own errors, or else the first missing key. A misspelled key would cause both."""
    errors = error.errors()
    return next(
        (item for error_type in (_SETTING_ERROR, "missing") for item in errors if item["type"] == error_type), None
    )


def _format_error(details: ErrorDetails, values: Any) -> str:
    path = []
    for key in details["loc"]:  # it also has the names of union members, which are not in `values`
        if (isinstance(values, dict) and key in values) or (isinstance(values, list) and isinstance(key, int)):
            path.append(str(key))
            values = values[key]  # type: ignore[index]
    context = details.get("ctx", {})
    location = ".".join(filter(None, [*path, context.get("key")]))
    if details["type"] == "missing":
        message = f"the required setting {details['loc'][-1]!r} is missing."
    else:
        message = context.get("message") or f"{details['input']!r} is not valid. {details['msg']}."
    return f"{location}: {message}" if location else message[0].upper() + message[1:]
