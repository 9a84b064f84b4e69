"""Save the inferred settings, or the answers to questions, as a runnable config."""

import os
import shlex
import textwrap
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from pcaflow.cli.summary import format_path, read_retained_components, replace_control_characters
from pcaflow.planning.sources import make_absolute_path
from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.provenance.files import read_json, write_json, write_text
from pcaflow.provenance.urls import get_url_variable, is_url
from pcaflow.questions import Question, format_answer
from pcaflow.settings.analysis import Settings
from pcaflow.settings.base import convert_to_json
from pcaflow.settings.config import Config
from pcaflow.storage.state import AnalysisState

INFERRED_SETTINGS_COMMENT = """\
What pcaflow decided for this table. Edit it, then run: {command}
To analyse a label after all, move it from `labels` to `include`. `exclude` drops a column altogether."""
QUESTIONS_COMMENT = (
    "pcaflow has questions about this table, and has filled in the likeliest answers. Check them, then run: {command}"
)
REDACTED_URL_COMMENT = """\
The login and the query of the URL are left out, as they may be secret. The copy that was downloaded is used
while it is there. To fetch it again, put the full URL in the environment variable {variable}."""


def save_decisions(state: AnalysisState, settings: Settings) -> str:
    """Write `results/NAME.yaml` unless the user has edited it. Return the text for the summary."""
    table = read_json(state.output_directory / "steps/table.json")
    path, sheet = state.results_directory / f"{state.name}.yaml", table["reading"]["sheet"]
    inferred_settings = _build_minimal_settings(settings, Path.cwd(), state.results_directory)
    if sheet and not settings.sheet and len(table["segments"]) == 1:
        inferred_settings["sheet"] = sheet
    label_names = [column["name"] for column in table["columns"] if column["role"] == "label"]
    inferred_settings |= {
        "labels": convert_to_json([*settings.labels, *(name for name in label_names if name not in settings.labels)]),
        **{key: convert_to_json(getattr(settings, key)) for key in ("include", "exclude", "missing", "scaling")},
        "components": settings.components or read_retained_components(state)[0],
    }
    if _write_config(
        state, path, INFERRED_SETTINGS_COMMENT.format(command=_format_run_command(path)), inferred_settings
    ):
        return format_path(path)
    return f"{format_path(path)} has your edits, so it was left alone; this run did not use it"


def save_answers(state: AnalysisState, config: Config, questions: Sequence[Question]) -> str:
    """Save `config` with `questions` as comments, and return the command that runs it."""
    settings = _build_minimal_settings(config.analyses[state.name], Path(config.base or ""), state.results_directory)
    comments = []
    for number, question in enumerate(questions, start=1):
        comments += [
            "",
            *textwrap.wrap(f"{number}. {question.text}", 116),
            f"   Chosen: {format_answer(question.answer)}",
        ]
        comments += [f"   Or: {format_answer(answer)}" for answer in question.alternatives]
    for number in count(1):
        path = state.results_directory / (f"{state.name}.yaml" if number == 1 else f"{state.name}.{number}.yaml")
        if _write_config(
            state, path, "\n".join([QUESTIONS_COMMENT.format(command=_format_run_command(path)), *comments]), settings
        ):
            break
    return _format_run_command(path)


def _format_run_command(path: Path) -> str:
    out_option = f" --out {shlex.quote(format_path(path.parent))}" if _has_braces(path.parent) else ""
    return f"pcaflow run {shlex.quote(format_path(path))}{out_option}"


def _has_braces(results_directory: Path) -> bool:
    return bool(set(format_path(results_directory)) & set("{}"))


def _build_minimal_settings(settings: Settings, base_directory: Path, results_directory: Path) -> dict[str, Any]:
    """Return the non-default `settings`, with paths relative to `results_directory`."""

    def make_relative(path: Any) -> Any:
        is_path = isinstance(path, str) and not is_url(path) and not path.startswith("example:")
        return (
            os.path.relpath(make_absolute_path(base_directory, path), results_directory.resolve()) if is_path else path
        )

    minimal_settings = settings.to_minimal_json()
    for key, nested_key in {"source": "", "align": "", "metadata": "source", "published": "shares"}.items():
        if isinstance(value := minimal_settings.get(key), dict):
            minimal_settings[key] = value | {nested_key: make_relative(value[nested_key])}
        elif value:
            minimal_settings[key] = make_relative(value)
    if isinstance(settings.display_names, str):
        minimal_settings["display_names"] = make_relative(settings.display_names)
    return minimal_settings


def _write_config(state: AnalysisState, path: Path, comment: str, settings: dict[str, Any]) -> bool:
    """Write the config to `path`. Return False, without writing, if an existing file was edited by the user."""
    sources = settings["source"] if isinstance(settings["source"], list) else [settings["source"]]
    comments = [
        comment,
        *(REDACTED_URL_COMMENT.format(variable=name) for name in map(get_url_variable, sources) if name),
    ]
    text = "".join(f"# {replace_control_characters(line)}".rstrip() + "\n" for line in "\n".join(comments).splitlines())
    omits_results_key = format_path(state.results_directory) == "results" or _has_braces(state.results_directory)
    results_setting = {} if omits_results_key else {"results": format_path(state.results_directory)}
    text += yaml.safe_dump(results_setting | {"analyses": {state.name: settings}}, sort_keys=False, allow_unicode=True)
    digest_path = AnalysisState(state.results_directory, path.stem).state_directory / "saved_config.json"
    existing_text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None
    if existing_text != text and os.path.lexists(path) and compute_json_digest(existing_text) != read_json(digest_path):
        return False
    if existing_text != text:
        write_text(path, text)
        write_json(digest_path, compute_json_digest(text))
    return True
