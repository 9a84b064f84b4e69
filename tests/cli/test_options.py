"""Settings from `--set` and from answers, and the Snakemake options after `--`."""

import pytest

from pcaflow.cli.main import build_parser
from pcaflow.cli.options import parse_user_settings
from pcaflow.cli.snakemake_options import QUERY_OPTIONS, is_query_only
from pcaflow.errors import PcaflowError
from pcaflow.questions import Question, apply_answers


def test_answer_extends_lists_and_replaces_other_values():
    question = Question("?", {"exclude": ["a", "b"], "missing": "model"})
    assert apply_answers({"exclude": ["b"], "missing": "drop"}, [question]) == {
        "exclude": ["b", "a"],
        "missing": "model",
    }


def test_set_option_parses_yaml_and_bare_delimiters():
    assignments = ["exclude=[Total, 'a=b']", "robust=true", "decimal=,", "delimiter=|", "savgol={window: 5}"]
    user_settings = parse_user_settings(
        build_parser().parse_args(["run", "t.csv", *(f"--set={assignment}" for assignment in assignments)])
    )
    assert user_settings == {
        "exclude": ["Total", "a=b"],
        "robust": True,
        "decimal": ",",
        "delimiter": "|",
        "savgol": {"window": 5},
    }
    for assignment, expected_message in {"robust": "KEY=VALUE", "exclude=[a": "is not YAML"}.items():
        with pytest.raises(PcaflowError, match=expected_message):
            parse_user_settings(build_parser().parse_args(["run", "t.csv", "--set", assignment]))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        *((arguments, True) for arguments in ("-pn", "-np", "-e dryrun", "--lint", "-t", "--help", "--lc code")),
        *((arguments, False) for arguments in ("-p", "archive", "--latency-wait 5", "--default-resources", "--nolock")),
        ("--report r.html", True),
        ("--report r.html --report-after-run", False),
    ],
)
def test_queries_are_recognized_by_snakemakes_parser(arguments, expected):
    assert is_query_only(arguments.split()) == expected


def test_every_query_option_exists():
    from snakemake.cli import get_argument_parser

    assert set(QUERY_OPTIONS) <= vars(get_argument_parser().parse_args([])).keys()
