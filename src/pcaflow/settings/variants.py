"""List the variants that the `sensitivity` setting requests. The list depends on the settings only."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pcaflow.errors import DamagedInputError, PcaflowError
from pcaflow.questions import Questions
from pcaflow.settings.analysis import Settings
from pcaflow.settings.steps import InferenceSettings, build_read_options

INFLUENTIAL_ROWS_VARIANT, INFLUENTIAL_ROWS_LABEL = "without-influential-rows", "without influential rows"
# A transform that defines the analysis has one alternative.
_ALTERNATIVE_TRANSFORMS = {"clr": "log", "vst": "log1p", "snv": None}


@dataclass(frozen=True)
class VariantStatus:
    label: str
    is_automatic: bool
    failure: str = ""  # the reason that an automatic variant cannot run

    def add_failure(self, reason: str) -> VariantStatus:
        """Return the status of an automatic variant that cannot run. For one that the user wrote, raise."""
        if not self.is_automatic:
            raise PcaflowError(f"sensitivity: the variant `{self.label}` cannot run. {reason}") from None
        return replace(self, failure=reason)

    def run_step(self, step: Callable[[], object]) -> VariantStatus:
        """Call `step`, unless the variant has failed already, and return the status after it."""
        try:
            if not self.failure:
                step()
        except DamagedInputError:
            raise
        except Questions as error:  # the answers are settings, which only a variant that the user wrote can take
            return self.add_failure(" ".join(item.text if self.is_automatic else str(item) for item in error.questions))
        except PcaflowError as error:
            return self.add_failure(str(error))
        return self


@dataclass(frozen=True)
class Variant:
    name: str  # the value of the wildcard
    status: VariantStatus  # it has a failure if the overrides conflict with the other settings
    overrides: dict[str, Any]
    settings: Settings

    @property
    def automatic_keys(self) -> list[str]:
        """The overridden settings, if the table decides whether the variant applies."""
        return list(self.overrides) if self.status.is_automatic else []

    @property
    def drops_influential_rows(self) -> bool:
        return self.name == INFLUENTIAL_ROWS_VARIANT


def list_variants(settings: Settings) -> list[Variant]:
    """Return the variants of `settings`. Raises if one that the user wrote is invalid."""
    if settings.sensitivity == "auto":
        variants = [_build_variant(settings, overrides, True) for overrides in _list_automatic_overrides(settings)]
        status = VariantStatus(INFLUENTIAL_ROWS_LABEL, True)
        return [*variants, Variant(INFLUENTIAL_ROWS_VARIANT, status, {}, _apply_overrides(settings, {}))]
    variants = [_build_variant(settings, overrides.to_json(), False) for overrides in settings.sensitivity or []]
    for index, variant in enumerate(variants):
        if not variant.overrides:
            raise PcaflowError(f"sensitivity.{index}: expected at least one setting, such as {{transform: log1p}}.")
        if any(other.name == variant.name for other in variants[:index]):
            raise PcaflowError(f"sensitivity: the variant `{variant.status.label}` is listed twice.")
    return variants


def build_cleaning_settings(settings: Settings, variant_settings: Settings) -> InferenceSettings | None:
    """Return the settings that select a variant's rows and columns, or None if they are those of the analysis."""
    original, cleaning = InferenceSettings.from_settings(settings), InferenceSettings.from_settings(variant_settings)
    if original.nondetects and cleaning.nondetects:  # only its presence affects the table
        cleaning = cleaning.replace(nondetects=original.nondetects)
    return None if cleaning.to_json() == original.to_json() else cleaning


def _list_automatic_overrides(settings: Settings) -> list[dict[str, Any]]:
    """Return one override for each alternative. The table decides later which of them apply."""
    transform = settings.transform
    transforms: list[str | None] = [None, "log", "log1p", "rank"]
    if isinstance(transform, str) and transform in _ALTERNATIVE_TRANSFORMS:
        transforms = [_ALTERNATIVE_TRANSFORMS[transform]]
    elif settings.savgol:
        transforms = [None, "snv"]
    elif transform in ("log2", "log10"):  # the base of a logarithm changes no component
        transforms.remove("log")
    alternatives: dict[str, list[Any]] = {
        "transform": transforms,
        "savgol": [None],
        "scaling": ["standardize", "center"],
        "missing": [] if settings.missing == "error" else ["drop", "mean", "model"],
        "nondetects": ["half", "limit", "zero", "model"] if settings.nondetects else [],
        "robust": [False, True],
    }
    return [{key: value} for key, values in alternatives.items() for value in values if value != getattr(settings, key)]


def _build_variant(settings: Settings, overrides: dict[str, Any], is_automatic: bool) -> Variant:
    values = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in overrides.items()
    }
    label = ", ".join(f"{key}: {value}" for key, value in values.items())
    name = "-".join(f"{key}-{value}" for key, value in values.items())
    if not re.fullmatch(r"[a-z0-9_-]{1,60}", name):
        name = f"{next(iter(values), '')}-{hashlib.sha256(ascii(label).encode()).hexdigest()[:8]}"
    status = VariantStatus(label, is_automatic)
    try:
        return Variant(name, status, overrides, _apply_overrides(settings, overrides))
    except PcaflowError as error:
        return Variant(name, status.add_failure(str(error)), overrides, settings)


def _apply_overrides(settings: Settings, overrides: dict[str, Any]) -> Settings:
    """Signs come from the comparison, so a variant needs no `align`."""
    variant = settings.replace(sensitivity=None, align=None, clusters=None, **overrides)
    if settings.needs_reshaping and build_read_options(variant, "csv") != build_read_options(settings, "csv"):
        raise PcaflowError("Under `samples` or `pivot`, rows and columns are selected while the source is read.")
    if "missing" in overrides and "max_dropped" not in overrides:  # the override answers that question
        variant = variant.replace(max_dropped=1)
    if settings.weights not in (None, variant.weights):  # otherwise the former weights would be analyzed
        variant = variant.replace(labels=[*variant.labels, settings.weights])
    return variant
