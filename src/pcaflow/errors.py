"""The user-facing exception, and helpers that format messages."""

import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MESSAGE_PREFIX = "pcaflow: "  # distinguishes user-facing lines from Snakemake's output
ERROR_PREFIX, QUESTION_PREFIX = MESSAGE_PREFIX + "error: ", MESSAGE_PREFIX + "question: "
INTERRUPTED_MESSAGE = "Interrupted. Run the same command to resume."


def print_message(message: str) -> None:
    print(MESSAGE_PREFIX + message, file=sys.stderr, flush=True)


class PcaflowError(Exception):
    """An error in the input, the settings or the result. The CLI prints it without a traceback."""


class DamagedInputError(PcaflowError):
    """An input does not have the checksum that its job recorded."""


def format_list(items: Sequence[object], limit: int = 8) -> str:
    """Join the first `limit` items with commas, followed by the count of the remaining items."""
    displayed_items = ", ".join(str(item) for item in items[:limit])
    return displayed_items if len(items) <= limit else f"{displayed_items} and {len(items) - limit:,} more"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence with the closest match to `name` in `valid_names`, or with all choices if none matches."""
    by_lowercase = {choice.lower(): choice for choice in valid_names}
    matches = get_close_matches(name.lower(), by_lowercase, n=1)
    if matches:
        return f"Did you mean {by_lowercase[matches[0]]!r}?"
    return f"The choices are {format_list([repr(choice) for choice in by_lowercase.values()], 12)}."
