"""Settings of the report and its figures."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pcaflow.settings.base import (
    ACCEPT_INTEGRAL_FLOAT,
    Expected,
    FalseOnly,
    Fraction,
    Integer,
    NestedSettings,
    NonEmptyText,
    OptionalText,
    SettingsModel,
    make_setting_error,
)

MAX_MAPPED_COMPONENT_COUNT = 6  # principal, and as many rotated


class Published(NestedSettings):
    by: Annotated[str, Expected("text")] = Field(description="The citation.")
    rows: Annotated[Integer, Expected("an integer")] = Field(description="The published row count.")
    columns: Annotated[Integer, Expected("an integer")] = Field(description="The published column count.")
    # Planning replaces a path with the values in that file.
    shares: Annotated[
        str | Annotated[list[Fraction], Field(min_length=1)],
        Expected("a list of explained variance ratios, or a CSV file whose last column holds them"),
    ] = Field(description="The published explained variance ratios, or the path of a CSV file of them.")


def _check_component_pair(pair: list[int | str]) -> list[int | str]:
    x_name, y_name = (name if isinstance(name, str) else f"PC{name}" for name in pair)
    if x_name == y_name or x_name[:2] != y_name[:2]:
        raise ValueError("expected different components of one type")
    return pair


Component = Annotated[
    Annotated[int, Field(ge=1), ACCEPT_INTEGRAL_FLOAT] | Annotated[str, Field(pattern=r"^[PR]C[1-9][0-9]*$")],
    Expected("a component's number, from 1, or a name such as PC1 or RC1"),
]
ComponentPair = Annotated[
    list[Component],
    Field(min_length=2, max_length=2, json_schema_extra={"uniqueItems": True}),
    AfterValidator(_check_component_pair),
    Expected("two different components, both principal or both rotated, such as [1, 2] or [RC1, RC2]"),
]
PlotLabel = Annotated[str | FalseOnly | None, Expected("a label's name in quotes, or false")]
MapLabel = Annotated[str | None, Expected("a label's name in quotes")]


class Plots(NestedSettings):
    colour: PlotLabel = Field(default=None, description="The label that sets each point's color.")
    shape: PlotLabel = Field(default=None, description="The label that sets each point's marker.")
    axes: Annotated[
        list[ComponentPair],
        Field(min_length=1, max_length=6),
        Expected("one to six pairs of components, such as [[1, 2], [2, 3]]"),
    ] = Field(default=[[1, 2]], description="The pairs of components to plot: numbers from 1, or names such as RC1.")
    ellipses: Annotated[Literal["mean", "rows", "none"], Expected()] = Field(
        default="mean", description="What each group's ellipse covers."
    )


class Map(NestedSettings):
    county: MapLabel = Field(default=None, description="The label of US county FIPS codes.")
    lat: MapLabel = Field(default=None, description="The label of latitudes.")
    lon: MapLabel = Field(default=None, description="The label of longitudes.")

    @model_validator(mode="after")
    def _check_location_keys(self) -> Self:
        keys = [key for key, label in self if label is not None]
        if keys not in (["county"], ["lat", "lon"]):
            raise make_setting_error(f"give either {{county: COLUMN}} or {{lat: COLUMN, lon: COLUMN}}, got {keys}.")
        return self


MapSetting = Annotated[Map | bool, Expected("{county: COLUMN}, {lat: COLUMN, lon: COLUMN} or false")]


class ReportSettings(SettingsModel):
    title: OptionalText = Field(default=None, description="The title of the report.")
    description: OptionalText = Field(default=None, description="A paragraph below the title.")
    published: Annotated[Published | None, Expected("a mapping with `by`, `rows`, `columns` and `shares`")] = Field(
        default=None, description="A published result to compare with."
    )
    plots: Annotated[
        Plots, Expected("a mapping, such as {colour: condition, shape: batch, axes: [[1, 2], [2, 3]]}")
    ] = Field(default_factory=Plots, description="Options of the score plots.")
    display_names: Annotated[
        dict[str, NonEmptyText] | NonEmptyText | None,
        Expected('a mapping of quoted names, such as {"000107028": Acrolein}, or the path of a two-column file'),
    ] = Field(default=None, description="The names of columns in figures and text, or a two-column file of them.")
    map: MapSetting = Field(default=True, description="The labels that locate the rows, or whether to detect them.")
