"""Questions raised when a table is ambiguous and a setting must resolve it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pcaflow.errors import PcaflowError

Answer = dict[str, Any]  # setting name → value


@dataclass(frozen=True)
class Question:
    text: str  # includes the evidence
    answer: Answer  # the most likely answer
    alternatives: list[Answer] = field(default_factory=list)

    def __str__(self) -> str:
        alternatives = "".join(f"; or {format_answer(answer)}" for answer in self.alternatives)
        return f"{self.text} Likeliest: {format_answer(self.answer)}{alternatives}."


class Questions(PcaflowError):
    def __init__(self, questions: Sequence[Question]) -> None:
        super().__init__(list(questions))
        self.questions = list(questions)

    def __str__(self) -> str:
        return "\n".join(map(str, self.questions))


def build_row_rule(column: str, texts: Sequence[str], reason: str) -> dict[str, str]:
    """Return a rule of `drop_rows` that matches the rows whose value in `column` is one of `texts`."""
    pattern = "|".join(re.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", text) for text in texts)
    return {"column": column, "matches": f"^({pattern})$" if len(texts) > 1 else f"^{pattern}$", "reason": reason}


def format_answer(answer: Answer) -> str:
    """Format `answer` as config entries. Values are JSON, which is valid YAML and fits on one line."""
    return ", ".join(f"`{key}: {_format_value(value)}`" for key, value in answer.items())


def _format_value(value: object) -> str:
    is_word = isinstance(value, str) and value.isalpha() and value.islower()
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)


def apply_answers(settings: Mapping[str, Any], questions: Sequence[Question]) -> dict[str, Any]:
    """Return `settings` updated with each question's most likely answer. Lists are extended, not replaced."""
    merged = dict(settings)
    for question in questions:
        for key, value in question.answer.items():
            current_value = merged.get(key)
            if isinstance(current_value, list) and isinstance(value, list):
                value = [*current_value, *(item for item in value if item not in current_value)]
            merged[key] = value
    return merged
