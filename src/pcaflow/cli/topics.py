"""Print lines of text under topics, as `audit` and `rebuild` do."""

from collections.abc import Mapping, Sequence

from pcaflow.cli.summary import replace_control_characters


def print_topics(lines_by_topic: Mapping[str, Sequence[str]]) -> None:
    for topic, lines in lines_by_topic.items():
        for index, line in enumerate(lines):
            print(replace_control_characters(f"  {'' if index else topic:<13}{line}"))
