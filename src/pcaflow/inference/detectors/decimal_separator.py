"""Detect an ambiguous decimal separator, as in `1,234`. The `decimal` setting resolves the question."""

import re

from pcaflow.inference.detectors.context import DetectorContext
from pcaflow.questions import Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT
from pcaflow.table.parsing import UNKNOWN_DECIMAL_SEPARATOR, ValueType


def detect_ambiguous_decimal_separator(context: DetectorContext) -> list[Question]:
    if all(shard.statistics.read_metadata.decimal_separator != UNKNOWN_DECIMAL_SEPARATOR for shard in context.shards):
        return []
    for name in context.count_values(
        context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY, ROLE_WEIGHT), ValueType.INVALID_NUMBER
    ):
        location, text = context.find_first_value(name, ValueType.INVALID_NUMBER)
        if re.fullmatch(r"[-+]?\d{1,3}[.,]\d{3}", text):
            default_separator, alternative_separator = ",." if context.read_metadata.delimiter == ";" else ".,"
            message = f"{location}: {text!r} is ambiguous, and no other value determines the decimal separator."
            return [Question(message, {"decimal": default_separator}, [{"decimal": alternative_separator}])]
    return []
