"""Settings of the fit and its statistics."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pcaflow.settings.base import (
    ACCEPT_INTEGRAL_FLOAT,
    Boolean,
    Expected,
    NonEmptyText,
    SettingsModel,
    make_setting_error,
)

# The float comes first, so that 1.0 is all of the variance, while 1 and 2.0 are counts.
Components = Annotated[
    Annotated[float, Field(gt=0, le=1)]
    | Annotated[int, Field(ge=1), ACCEPT_INTEGRAL_FLOAT]
    | Literal["all", "parallel", "cv"]
    | None,
    Expected("a count, a fraction above 0 and up to 1, all, parallel, or cv"),
]
ReplicateCount = Annotated[
    Annotated[int, Field(ge=0, le=0), ACCEPT_INTEGRAL_FLOAT]
    | Annotated[int, Field(ge=20, le=100_000), ACCEPT_INTEGRAL_FLOAT]
    | None,
    Expected("0, or a count from 20 to 100000"),
]
Clusters = Annotated[
    Annotated[int, Field(ge=2, le=50), ACCEPT_INTEGRAL_FLOAT] | Literal["auto"] | None,
    Expected("auto, or a count from 2 to 50"),
]
Seed = Annotated[int, Field(ge=0), ACCEPT_INTEGRAL_FLOAT, Expected("an integer from 0")]


class RotationSettings(SettingsModel):
    varimax: Boolean = Field(default=False, description="Whether to apply an orthogonal varimax rotation.")
    oblimin: Boolean = Field(default=False, description="Whether to apply an oblique oblimin rotation.")

    @model_validator(mode="after")
    def _check_single_rotation(self) -> Self:
        if self.varimax and self.oblimin:
            message = "cannot be combined with `varimax`, as a model has one rotation. Turn one of them off."
            raise make_setting_error(message, "oblimin")
        return self

    @property
    def rotation_method(self) -> str | None:
        return "varimax" if self.varimax else "oblimin" if self.oblimin else None


class ComponentSettings(SettingsModel):
    components: Components = Field(
        default=None, description="The components to retain: a count, a fraction of the variance, or a rule."
    )


class FitSettings(RotationSettings, ComponentSettings):
    align: Annotated[NonEmptyText | None, Expected("the results directory of another analysis")] = Field(
        default=None, description="The results directory of a model whose signs the components follow."
    )
    alpha: Annotated[float, Field(gt=0, le=0.5), Expected("a fraction above 0 and up to 0.5")] = Field(
        default=0.01, description="The significance level of the T² and Q limits."
    )
    clusters: Clusters = Field(default=None, description="The number of clusters of rows, or auto to test for any.")
    resamples: ReplicateCount = Field(default=None, description="The number of bootstrap resamples.")
    permutations: ReplicateCount = Field(default=None, description="The number of permutations in parallel analysis.")
    seed: Seed = Field(default=0, description="The seed of every random number generator.")
