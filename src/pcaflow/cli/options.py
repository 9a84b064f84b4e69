"""Parse settings from command-line arguments."""

from argparse import Namespace
from typing import Any

import yaml

from pcaflow.errors import PcaflowError

SHORTHAND_KEYS = ("scaling", "components", "sheet", "header", "delimiter", "encoding", "decimal")


def parse_user_settings(arguments: Namespace) -> dict[str, Any]:
    user_settings = {key: value for key in SHORTHAND_KEYS if (value := getattr(arguments, key, None)) is not None}
    return user_settings | dict(map(_parse_assignment, arguments.set))


def _parse_assignment(text: str) -> tuple[str, Any]:
    key, separator, value = text.partition("=")
    if not separator:
        raise PcaflowError(f"--set {text}: expected KEY=VALUE, such as nondetects=half or 'exclude=[Total]'.")
    try:  # a single punctuation character, as in decimal=, or delimiter=|, is YAML syntax
        return key.strip(), value if len(value) == 1 and not value.isalnum() else yaml.safe_load(value)
    except yaml.YAMLError:
        raise PcaflowError(f"--set {key}: {value!r} is not YAML. Quote text with special characters.") from None
