"""Write arbitrary text into Markdown so that it is displayed literally."""

import re
from collections.abc import Iterable

_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>~$|#]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with a backslash before each character that Markdown would interpret."""
    return _SPECIAL_PATTERN.sub(r"\\\g<0>", " ".join(text.split()))


def format_bullets(items: Iterable[str]) -> str:
    return "".join(f"- {escape_markdown(item)}\n" for item in items)


def format_code_block(lines: Iterable[str], language: str) -> str:
    """Return `lines` in a fence that is longer than any run of backticks in them."""
    code = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", code))])
    return f"{fence}{language}\n{code}\n{fence}\n"
