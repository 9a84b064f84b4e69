"""Detect censored values such as `<0.5`, and traces. The `nondetects` setting resolves the question.

A column listed under `include` or `variables` is never proposed for exclusion.
"""

from pcaflow.errors import PcaflowError, format_count, format_list
from pcaflow.inference.detectors.context import DetectorContext, format_column_counts
from pcaflow.questions import Question
from pcaflow.table.columns import ROLE_ANALYZED, ROLE_SUPPLEMENTARY
from pcaflow.table.parsing import TRACE_PATTERN, ValueType

# Above this fraction, the imputed values dominate the measured ones.
MAX_CENSORED_FRACTION = 0.8

CENSORED_TYPES = (ValueType.LEFT_CENSORED, ValueType.RIGHT_CENSORED)


def detect_censored_values(context: DetectorContext) -> list[Question]:
    censored_counts = context.count_values(context.get_column_names(ROLE_ANALYZED, ROLE_SUPPLEMENTARY), *CENSORED_TYPES)
    if not censored_counts or context.settings.nondetects not in (None, "model"):
        return []
    first_values = [context.find_first_value(name, *CENSORED_TYPES) for name in censored_counts]
    traces = [(location, text) for location, text in first_values if TRACE_PATTERN.match(text)]
    if context.settings.nondetects:
        for location, text in traces:
            raise PcaflowError(
                f"{location}: {text!r} is a trace with no limit, which `nondetects: model` requires."
                " Write it with its limit, as in <0.1, or set `nondetects: zero`."
            )
        return []
    location, text = first_values[0]
    if len(traces) == len(first_values):
        message = (
            f"{location}: {text!r} looks like a trace, an amount too small to measure."
            f" Are such values ({format_list(format_column_counts(censored_counts))}) zero?"
        )
        spellings = list(dict.fromkeys(text for _, text in traces))
        return [Question(message, {"nondetects": "zero"}, [{"missing_values": spellings}])]
    return [
        Question(
            f"{location}: {text!r} is a limit, not a measurement. Which method should impute the"
            f" {format_count(sum(censored_counts.values()), 'non-detect')} "
            f"({format_list(format_column_counts(censored_counts))})?",
            {"nondetects": "half"},
            [{"nondetects": method} for method in ("model", "limit", "zero")],
        )
    ]


def detect_mostly_censored_columns(context: DetectorContext) -> list[Question]:
    variables, forced_numeric_columns = context.get_column_names(ROLE_ANALYZED), context.cleaning.forced_numeric_columns
    non_missing_counts = context.profile.row_count - context.profile.count_values(
        ValueType.MISSING, ValueType.NA_SYMBOL
    )
    fractions = {
        name: count / non_missing_counts[context.column_indices[name]]
        for name, count in context.count_values(variables, *CENSORED_TYPES).items()
    }
    censored_names = [
        name
        for name, fraction in fractions.items()
        if fraction > MAX_CENSORED_FRACTION and name not in forced_numeric_columns
    ]
    if not censored_names or len(variables) - len(censored_names) < 2:
        return []
    formatted_names = format_list([f"{name!r} ({fractions[name]:.0%})" for name in censored_names])
    message = (
        f"Over {MAX_CENSORED_FRACTION:.0%} of the values are non-detects in {formatted_names},"
        " which leaves little to analyse."
    )
    return [Question(message, {"exclude": censored_names}, [{"include": censored_names}, {"labels": censored_names}])]
