"""Settings of the preprocessing methods."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pcaflow.settings.base import (
    ACCEPT_INTEGRAL_FLOAT,
    Boolean,
    Expected,
    NestedSettings,
    SettingsModel,
    make_setting_error,
)

ROW_TRANSFORMS = ("clr", "snv", "vst")  # each value depends on the other values in its row
IMPUTATION_METHODS = ("mean", "model")

PolynomialOrder = Annotated[int, Field(ge=0, le=10), ACCEPT_INTEGRAL_FLOAT, Expected("an integer from 0 to 10")]


class Savgol(NestedSettings):
    window: Annotated[int, Field(ge=3, le=1001), ACCEPT_INTEGRAL_FLOAT, Expected("an odd number from 3 to 1001")] = (
        Field(description="The window length, in columns.")
    )
    degree: PolynomialOrder = Field(default=2, description="The degree of the polynomial.")
    derivative: PolynomialOrder = Field(default=0, description="The order of the derivative.")

    @model_validator(mode="after")
    def _check_orders(self) -> Self:
        if self.window % 2 == 0:
            raise make_setting_error(f"the window must be odd, got {self.window}.")
        if self.degree >= self.window:
            raise make_setting_error(f"the degree must be below the window, got {self.degree} and {self.window}.")
        if self.derivative > self.degree:
            raise make_setting_error(
                f"derivative {self.derivative} of a polynomial of degree {self.degree} is zero. Raise the degree."
            )
        return self


ColumnTransform = Literal["log", "log10", "log2", "log1p", "rank"]
Transform = Annotated[
    Literal[ColumnTransform, "clr", "snv", "vst"] | dict[str, ColumnTransform] | None,
    Expected("log, log10, log2, log1p, rank, clr, snv or vst, or a mapping from columns to a logarithm or rank"),
]
NondetectMethod = Annotated[Literal["half", "limit", "zero", "model"] | None, Expected()]
SavgolSetting = Annotated[Savgol | None, Expected("a mapping such as {window: 11, degree: 2, derivative: 1}")]
TopColumnCount = Annotated[
    Annotated[int, Field(ge=2), ACCEPT_INTEGRAL_FLOAT] | None, Expected("a number of columns from 2")
]
MissingMethod = Annotated[Literal["drop", "mean", "model", "error"], Expected()]


class PreprocessingSettings(SettingsModel):
    nondetects: NondetectMethod = Field(default=None, description="How to replace censored values such as <0.5.")
    transform: Transform = Field(default=None, description="The transform of every column, or of each named column.")
    savgol: SavgolSetting = Field(default=None, description="A Savitzky-Golay filter to apply along each row.")
    top: TopColumnCount = Field(default=None, description="The number of columns to retain, by highest variance.")
    missing: MissingMethod = Field(default="drop", description="How to handle a row that has a missing value.")
    robust: Boolean = Field(default=False, description="Whether to exclude outliers from the fit.")
    scaling: Annotated[Literal["standardize", "center", "none"], Expected()] = Field(
        default="standardize", description="How to center and scale the columns."
    )

    @model_validator(mode="after")
    def _check_preprocessing_conflicts(self) -> Self:
        transform, nondetects = self.transform, self.nondetects
        transforms = list(transform.values()) if isinstance(transform, dict) else [transform]
        if nondetects == "zero" and transform in ("log", "log10", "log2", "clr"):
            message = f"zero cannot be combined with `transform: {transform}`, as zero has no logarithm."
            raise make_setting_error(f"{message} Use half or model.", "nondetects")
        if nondetects and transform == "vst":
            message = f"{nondetects} cannot be combined with `transform: vst`, which requires raw counts."
            raise make_setting_error(message, "nondetects")
        if nondetects == "model" and "rank" in transforms:
            message = "model cannot be combined with `transform: rank`, as it requires a numeric scale. Use half."
            raise make_setting_error(message, "nondetects")
        if self.missing in IMPUTATION_METHODS and (transform in ROW_TRANSFORMS or self.savgol):
            method = "savgol" if self.savgol else f"transform: {transform}"
            message = f"{self.missing} cannot be combined with `{method}`, which requires complete rows."
            raise make_setting_error(f"{message} Use `missing: drop`.", "missing")
        return self

    @property
    def has_preprocessing_method(self) -> bool:
        methods = (self.nondetects, self.transform, self.savgol, self.top, self.robust)
        return any(methods) or self.missing in IMPUTATION_METHODS

    def get_column_transform(self, column: str) -> str | None:
        return self.transform.get(column) if isinstance(self.transform, dict) else self.transform
