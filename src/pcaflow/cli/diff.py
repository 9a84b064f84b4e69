"""`pcaflow diff`: print the differences in the inputs and the results of two runs."""

from argparse import Namespace

from pcaflow.audit.diff import StoredRun, describe_causes, describe_effects
from pcaflow.cli.summary import replace_control_characters


def main(arguments: Namespace) -> int:
    runs = StoredRun(arguments.first), StoredRun(arguments.second)
    for title, topics in (("What changed", describe_causes(*runs)), ("What it did", describe_effects(*runs))):
        print(title)
        for topic, lines in topics.items():
            for index, line in enumerate(lines or ["unchanged"]):
                print(replace_control_characters(f"  {'' if index else topic:<21}{line}"))
    return 0
