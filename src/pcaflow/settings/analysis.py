"""All the settings of one analysis."""

from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, model_validator

from pcaflow.errors import PcaflowError
from pcaflow.settings.base import make_setting_error
from pcaflow.settings.fit import FitSettings
from pcaflow.settings.preprocessing import PreprocessingSettings
from pcaflow.settings.reading import ReadingSettings
from pcaflow.settings.report import ReportSettings
from pcaflow.settings.sensitivity import SensitivitySettings
from pcaflow.settings.source import SourceLocation, SourceSettings
from pcaflow.settings.table import TableSettings


# Fields are stored in the reverse order of the base classes, followed by `source`.
class Settings(
    SensitivitySettings,
    ReportSettings,
    FitSettings,
    PreprocessingSettings,
    TableSettings,
    ReadingSettings,
    SourceSettings,
):
    """The settings of one analysis."""

    source: SourceLocation = Field(description="The table: a path, a glob, a URL or a list of mirror URLs.")

    @model_validator(mode="after")
    def _check_conflicts_between_stages(self) -> Self:
        if self.robust and self.weights is not None:
            raise make_setting_error("cannot be combined with `weights`, as it counts each row once.", "robust")
        if self.categories and self.robust:
            message = "cannot be combined with `categories`, as it would treat every rare level as an outlier."
            raise make_setting_error(message, "robust")
        if self.categories and self.scaling != "standardize":
            message = f"{self.scaling} cannot be combined with `categories`, which have a fixed scale."
            raise make_setting_error(message, "scaling")
        return self

    @property
    def needs_preprocessing(self) -> bool:
        """Whether any preprocessing method is requested. If none is, the moments of the raw values can be reused."""
        return self.has_preprocessing_method or bool(self.categories)

    def to_minimal_json(self) -> dict[str, Any]:
        """Return `source`, followed by the settings that differ from their defaults."""
        defaults = Settings(source=self.source).to_json()
        return {"source": self.source} | {key: value for key, value in self.to_json().items() if value != defaults[key]}


def validate_settings(**values: Any) -> Settings:
    """Validate the settings of a table that is not in a config. `source` is optional."""
    return Settings.from_json({"source": "memory"} | values)


def _validate_stored_settings(values: Any) -> Settings:
    if not isinstance(values, dict):
        raise ValueError("expected a mapping")
    if missing_keys := [key for key in Settings.model_fields if key not in values]:
        raise ValueError(f"the key {missing_keys[0]!r} is missing")
    try:
        return Settings.from_json(values)
    except PcaflowError as error:
        raise ValueError(str(error).removesuffix(".")) from None


# A field of a stored record. Unlike in a config, a missing key does not take its default.
StoredSettings = Annotated[Settings, PlainValidator(_validate_stored_settings)]
