"""The config: its model, its YAML loader and its JSON schema."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pcaflow.errors import PcaflowError, format_suggestion
from pcaflow.settings.analysis import Settings
from pcaflow.settings.base import Boolean, Expected, NonEmptyText, OptionalText, SettingsModel, make_setting_error

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _convert_integer_to_name(value: Any) -> Any:
    """YAML parses the name 2020 as an integer."""
    return str(int(value)) if type(value) in (int, float) and value.is_integer() else value


def _check_no_braces(path: str) -> str:
    if "{" in path or "}" in path:
        raise ValueError("Snakemake would parse the braces as a wildcard")
    return path


AnalysisName = Annotated[
    str,
    Field(pattern=r"^(?!.*\.(html|yaml)$)[^\W_][\w.-]{0,99}$"),
    Expected("a name of letters, digits, '_', '-' and '.', starting with a letter or digit"),
]
ResultsDirectory = Annotated[NonEmptyText, AfterValidator(_check_no_braces), Expected("a path that has no braces")]
BuildName = Annotated[str, BeforeValidator(_convert_integer_to_name, json_schema_input_type=str | int)]


class RecordedPlan(SettingsModel):
    """The inputs of planning that were lost when a local file replaced the source."""

    was_fetched: Boolean = Field(description="Whether the source was downloaded or generated, and so was not split.")
    runs_textbook_solver: Boolean = Field(description="Whether the comparison included the textbook solver.")


class Config(SettingsModel):
    """The pcaflow config. docs/configuration.md explains each setting."""

    analyses: Annotated[
        dict[AnalysisName, Annotated[Settings, Expected("a mapping of settings that includes `source`")]],
        Field(min_length=1, json_schema_extra={"additionalProperties": False}),
        Expected("a mapping from names to analyses"),
    ] = Field(description="The settings of each analysis, by name.")
    build: Annotated[list[BuildName], Expected("a list of analyses")] = Field(
        default=[], description="The analyses to build. An empty list means all of them."
    )
    results: ResultsDirectory = Field(default="results", description="The results directory.")
    report: Boolean = Field(default=True, description="Whether to write the reports.")
    base: OptionalText = Field(default=None, description="Set by `pcaflow run`: the base directory of relative paths.")
    origin: OptionalText = Field(default=None, description="Set by `pcaflow run`: the path of the user's config.")
    recorded_plan: Annotated[RecordedPlan | None, Expected("a mapping")] = Field(
        default=None, description="Set by `pcaflow rebuild`: how the archived run was planned."
    )

    @model_validator(mode="after")
    def _check_build_names(self) -> Self:
        for name in self.build:
            if name not in self.analyses:
                raise make_setting_error(f"there is no analysis {name!r}. {format_suggestion(name, self.analyses)}")
        return self

    @property
    def build_names(self) -> list[str]:
        return self.build or list(self.analyses)


class _UniqueKeyLoader(_SafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Reject a duplicate key, whose value PyYAML would silently use in place of the first."""
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value != "<<" and key.value in keys[:index] and not getattr(node, "merged", False):
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
        node.merged = True
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> dict[str, Any]:
    """Parse the YAML file at `path`. `Config.from_json` validates the result."""
    try:
        config = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}, line {mark.line + 1}" if mark else path
        raise PcaflowError(f"{location}: {getattr(error, 'problem', None) or 'it is not YAML'}.") from error
    if not isinstance(config, dict):
        raise PcaflowError(f"{path}: a config must hold `analyses:`.")
    return config


def generate_json_schema() -> str:
    """Return the content of workflow/schemas/config.schema.json."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Config.model_json_schema()
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
