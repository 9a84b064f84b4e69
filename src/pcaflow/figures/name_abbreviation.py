"""Abbreviate names so that they fit in a figure and remain unique."""

import re
from collections import defaultdict
from collections.abc import Sequence

from pcaflow.figures.style import SMALL_FONT_SIZE

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]+")
_MAX_NARROW_CHARACTER = "\u2e7f"  # higher code points are East Asian full-width characters


def abbreviate_text(text: str, max_length: int = 36) -> str:
    """Truncate `text` in the middle to `max_length`, and replace control characters, which are invalid in SVG."""
    text = _CONTROL_CHARACTERS.sub(" ", text)
    if not text.isascii() and max(text) > _MAX_NARROW_CHARACTER:
        max_length = max_length * 2 // 3
    if len(text) <= max_length:
        return text
    prefix_length = max_length // 2
    suffix_length = max_length - prefix_length - 1
    return f"{text[:prefix_length]}…{text[len(text) - suffix_length :]}"


def abbreviate_names(names: Sequence[str], max_length: int = 36) -> list[str]:
    """Abbreviate `names` to about `max_length` characters, keeping different names different."""
    is_displayable = (
        max(map(len, names), default=0) <= max_length and (joined := "".join(names)).isascii() and joined.isprintable()
    )
    # The fast path matters, as there may be 50,000 names.
    abbreviations = list(names) if is_displayable else [abbreviate_text(name, max_length) for name in names]
    for indices in _find_collisions(names, abbreviations):
        full_names = [names[index] for index in indices]
        prefix_length = _get_common_prefix_length(full_names)
        suffix_length = _get_common_prefix_length([name[prefix_length:][::-1] for name in full_names])
        for index, name in zip(indices, full_names, strict=True):
            abbreviations[index] = _abbreviate_around(name, prefix_length, len(name) - suffix_length, max_length)
    # The remaining names differ at several positions, or only in control characters.
    for indices in _find_collisions(names, abbreviations):
        for number, index in enumerate(indices, start=1):
            abbreviations[index] += f" #{number}"
    return abbreviations


def _get_common_prefix_length(names: Sequence[str]) -> int:
    first, last = min(names), max(names)
    return next((index for index, character in enumerate(first) if character != last[index]), len(first))


def _find_collisions(names: Sequence[str], abbreviations: Sequence[str]) -> list[list[int]]:
    """Return the groups of indices at which different `names` have the same abbreviation."""
    if len(set(abbreviations)) == len(abbreviations):
        return []
    indices_by_text = defaultdict(list)
    for index, text in enumerate(abbreviations):
        indices_by_text[text].append(index)
    return [indices for indices in indices_by_text.values() if len({names[index] for index in indices}) > 1]


def _abbreviate_around(name: str, start: int, stop: int, max_length: int) -> str:
    """Return a prefix of `name`, followed by `name[start:stop]` with as much context as `max_length` allows."""
    prefix_length = max_length // 4
    window_length = max_length - prefix_length - 2
    padding = max(window_length - (stop - start), 0)
    start = max(start - padding // 2, min(start, prefix_length))
    stop = max(stop, start + window_length)
    suffix = "…" if stop < len(name) else ""
    return (
        f"{abbreviate_text(name[: min(prefix_length, start)])}…"
        f"{abbreviate_text(name[start:stop], window_length)}{suffix}"
    )


def estimate_text_width(texts: Sequence[str], font_size: float = SMALL_FONT_SIZE) -> float:
    """Return an upper estimate, in inches, of the widest of `texts` at `font_size` points."""
    return max((sum(map(_estimate_character_width, text)) for text in texts), default=0) * font_size / 72


def _estimate_character_width(character: str) -> float:
    """Return the width as a fraction of the font size."""
    if character > _MAX_NARROW_CHARACTER or character in "MW@%mw…":
        return 1.0
    if character in "iljtfrI .,:;-()'":
        return 0.38
    return 0.72 if character.isupper() else 0.64
