"""Apply `display_names` to messages that an earlier step wrote with the source's column names."""

import re
from collections.abc import Mapping

# A message has a column name only as a list item: after one of these, and before the item's end or its value.
_ITEM_START = r"(?P<start>^|[:;,] |\(|\b(?:in|through) )"
_ITEM_END = r"(?=[,.;] |[.)]?$|\)| and \d| \(?\d| high\b| low\b| (?:higher|lower) than)"
_SETTING = r"`[^`]*`"  # it must keep the source's names


def relabel_message(message: str, display_names: Mapping[str, str]) -> str:
    """Return `message` with each listed column name replaced by its value in `display_names`."""
    names = sorted((name for name in display_names if name in message), key=len, reverse=True)
    if not names:
        return message
    pattern = f"{_SETTING}|{_ITEM_START}(?P<name>{'|'.join(map(re.escape, names))}){_ITEM_END}"
    return re.sub(
        pattern, lambda match: match["start"] + display_names[match["name"]] if match["name"] else match[0], message
    )
