"""Collect all questions about a table, print them, and save a config with the most likely answers."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from pcaflow.cli.config_writer import save_answers
from pcaflow.cli.driver import RunResult
from pcaflow.cli.summary import replace_control_characters
from pcaflow.errors import ERROR_PREFIX, format_count
from pcaflow.provenance.files import read_json
from pcaflow.provenance.records import validate_record
from pcaflow.questions import Question, apply_answers, format_answer
from pcaflow.settings.config import Config
from pcaflow.storage.state import AnalysisState

LAST_CHECKED_TARGET = "steps/scaling.json"  # no later step raises questions or refuses the table
MAX_ITERATIONS = 12


def collect_questions(
    config: Config, results_directory: Path, run_workflow: Callable[[Config, Sequence[str]], RunResult]
) -> None:
    """Rerun the first steps with each new answer until no questions remain, as one answer can raise another.

    A config is saved only if those steps succeed with it.
    """
    states = {name: AnalysisState(results_directory, name) for name in config.build_names}
    questions_by_name: dict[str, list[Question]] = {name: [] for name in states}
    errors: list[str] = []
    for iteration in range(MAX_ITERATIONS + 1):
        open_questions = {name: _pop_questions(state) for name, state in states.items()}
        new_questions = {
            name: _select_new_questions(questions, questions_by_name[name])
            for name, questions in open_questions.items()
        }
        if not any(new_questions.values()) or iteration == MAX_ITERATIONS:
            break
        analyses = {
            name: apply_answers(settings.to_json(), new_questions.get(name, []))
            for name, settings in config.analyses.items()
        }
        config = config.replace(analyses=analyses)
        for name, questions in new_questions.items():
            questions_by_name[name] += questions
        targets = [f"{name}/{LAST_CHECKED_TARGET}" for name in states if new_questions[name]]
        errors += run_workflow(config, targets).errors
    for name, questions in questions_by_name.items():
        if not questions:
            continue
        if open_questions[name]:
            ending = [
                f"No config was saved, because the likeliest answers do not resolve this: {open_questions[name][0]}"
            ]
        elif any(error.startswith(f"{ERROR_PREFIX}{name}: ") for error in errors):
            ending = ["No config was saved, because the likeliest answers lead to the error above."]
        else:
            ending = [
                "The likeliest answers are saved, with the others in comments. Check them, then run:",
                f"  {save_answers(states[name], config, questions)}",
            ]
        _print_questions(name, questions, ending)


def _pop_questions(state: AnalysisState) -> list[Question]:
    """Read and delete the question files."""
    paths = sorted(state.question_directory.glob("*.json"))
    questions = [question for path in paths for question in validate_record(list[Question], read_json(path, []))]
    shutil.rmtree(state.question_directory, ignore_errors=True)
    return questions


def _select_new_questions(questions: list[Question], previous_questions: list[Question]) -> list[Question]:
    """Return the first of `questions` with each answer that is not in `previous_questions`."""
    answers, new_questions = [question.answer for question in previous_questions], []
    for question in questions:
        if question.answer not in answers:
            answers.append(question.answer)
            new_questions.append(question)
    return new_questions


def _print_questions(name: str, questions: list[Question], ending: list[str]) -> None:
    lines = [f"{name}: stopped with {format_count(len(questions), 'question')}."]
    for number, question in enumerate(questions, start=1):
        lines += ["", *textwrap.wrap(question.text, 110, initial_indent=f"{number:>3}. ", subsequent_indent=" " * 5)]
        lines += [f"     Likeliest: {format_answer(question.answer)}"]
        lines += [f"     Or: {format_answer(answer)}" for answer in question.alternatives]
    lines += ["", *ending]
    print(replace_control_characters("\n".join(lines)), file=sys.stderr)
