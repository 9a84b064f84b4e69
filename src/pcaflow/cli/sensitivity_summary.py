"""The lines on the sensitivity analysis in the summary of a run."""

from typing import Any

from pcaflow.errors import format_count, format_list


def describe_sensitivity(stored: Any) -> list[tuple[str, str]]:
    """Return the (topic, text) lines for `stored`, the content of steps/sensitivity.json or None."""
    if stored is None:
        return []
    labels_by_failure: dict[str, list[str]] = {}
    for variant in stored["variants"]:
        labels_by_failure.setdefault(variant["failure"], []).append(f"`{variant['label']}`")
    compared_count = len(labels_by_failure.pop("", []))
    return [
        ("sensitivity", f"{format_count(compared_count, 'variant')} compared (see sensitivity.csv)"),
        *(("not run", f"{format_list(labels)}: {failure}") for failure, labels in labels_by_failure.items()),
    ]
