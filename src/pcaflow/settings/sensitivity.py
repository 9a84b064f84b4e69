"""The setting of the sensitivity analysis."""

from typing import Annotated, Literal

from pydantic import Field

from pcaflow.settings.base import Expected, NestedSettings, SettingsModel
from pcaflow.settings.preprocessing import PreprocessingSettings
from pcaflow.settings.table import TableSettings


class VariantOverrides(NestedSettings, PreprocessingSettings, TableSettings):
    """The settings that one variant replaces. It shares the reading of the source, and so has no reading setting."""


SensitivitySetting = Annotated[
    Literal["auto"] | list[VariantOverrides] | None,
    Expected("auto, or a list of overrides such as [{transform: log1p}, {robust: true}]"),
]


class SensitivitySettings(SettingsModel):
    sensitivity: SensitivitySetting = Field(
        default=None, description="The variants to compare the components with: auto, or the overrides of each."
    )
