"""Print the terminal summary of a run."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pcaflow.cli.sensitivity_summary import describe_sensitivity
from pcaflow.errors import format_count, format_list
from pcaflow.provenance.files import read_json
from pcaflow.questions import format_answer
from pcaflow.report.text_relabeling import relabel_message
from pcaflow.storage.manifest import MANIFEST, REPORT
from pcaflow.storage.state import AnalysisState
from pcaflow.table.restoration import CONSTANT_COLUMN_ANSWER, find_column_setting, find_row_answer

MAX_LISTED_COUNT = 100  # of the columns or rows in one line; columns.csv and dropped_rows.csv have all


def format_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def replace_control_characters(text: str) -> str:
    """Replace control characters in `text` with "?", so that table content cannot inject terminal escapes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def print_summary(state: AnalysisState, config: str | None) -> None:
    """Print the summary from raw JSON, as importing the record types takes longer than a no-op run."""
    manifest = read_json(state.output_directory / MANIFEST)

    def read_artifact(name: str, default: Any = None) -> Any:
        return read_json(state.output_directory / name) if name in manifest["artifacts"] else default

    table, scaling = read_artifact("steps/table.json"), read_artifact("steps/scaling.json")
    component_count, variance_ratio = read_retained_components(state)
    retained_row_count = sum(segment["kept"] for segment in table["segments"])
    dropped = format_list([f"{row_count:,} × {reason}" for reason, row_count in table["dropped"].items()], 4)
    constant_columns = [f"{name} (it is constant)" for name in scaling["constant"] if name not in scaling["variables"]]
    recommendations = [
        *read_artifact("steps/advice.json"),
        *read_artifact("steps/diagnosis.json", {}).get("advice", []),
    ]
    is_noise = read_artifact("steps/interpretation.json", {}).get("worth") == 0 or (
        manifest["settings"]["components"] in ("parallel", "cv") and read_artifact("model.json")["kept_by"] == "minimum"
    )
    report_summary = read_artifact("steps/findings.json", {"findings": [None]})
    headline, display_names = report_summary["findings"][0], report_summary.get("display_names", {})
    variables = [display_names.get(name, name) for name in scaling["variables"]]
    notes = [*table["notes"], *read_artifact("steps/preparation.json")["notes"]]
    lines = [
        ("sheet", table["reading"]["sheet"]),
        (
            "rows",
            f"{retained_row_count:,} retained" + (f"; dropped: {dropped} (see dropped_rows.csv)" if dropped else ""),
        ),
        (
            "analysed",
            f"{format_count(len(variables), 'column')} ({scaling['method']}): {format_list(variables)}",
        ),
        ("labels", format_list(_describe_columns(table, "label"), MAX_LISTED_COUNT)),
        ("supplementary", format_list(_describe_columns(table, "supplementary"))),
        ("weights", format_list(_describe_columns(table, "weight"))),
        ("excluded", format_list(_describe_columns(table, "left out") + constant_columns, MAX_LISTED_COUNT)),
        *(("to restore", text) for text in _describe_column_settings(table, bool(constant_columns))),
        *(("to restore", text) for text in _describe_row_settings(table, state.output_directory / "dropped_rows.csv")),
        *(("note", relabel_message(note, display_names)) for note in notes),
        ("components", f"{component_count}, explaining {variance_ratio:.1%} of the variance; verified"),
        ("finding", headline or ("No component stands out from noise." if is_noise else None)),
        ("clusters", _describe_clusters(read_artifact("steps/cluster_descriptions.json"))),
        *describe_sensitivity(read_artifact("steps/sensitivity.json")),
        *(("advice", relabel_message(item["text"], display_names)) for item in recommendations),
        ("report", format_path(state.output_directory / REPORT))
        if REPORT in manifest["artifacts"]
        else ("results", format_path(state.output_directory)),
        ("config", config),
    ]
    print(f"{state.name} (synthetic data)" if manifest["settings"]["synthetic"] else state.name)
    for topic, text in lines:
        if text:
            print(replace_control_characters(f"  {topic:<14}{text}"))


def read_retained_components(state: AnalysisState) -> tuple[int, float]:
    """Return the number of retained components and their cumulative explained variance ratio."""
    with (state.output_directory / "eigenvectors.csv").open(encoding="utf-8") as file:
        component_count = file.readline().count(",")
    variance_lines = (state.output_directory / "variance.csv").read_text(encoding="utf-8").splitlines()
    return component_count, float(variance_lines[component_count].rpartition(",")[2])


def _describe_clusters(descriptions: Any) -> str | None:
    if not descriptions:
        return None if descriptions is None else "none: no groups of rows are separated"
    sizes = "; ".join(f"{item['row_count']:,}" for item in descriptions)
    return f"{len(descriptions)} (sizes {sizes}; see clusters.csv)"


def _describe_column_settings(table: Any, has_constant_columns: bool) -> Iterator[str]:
    names_by_setting: dict[str, list[str]] = {}
    for column in table["columns"]:
        if setting := find_column_setting(column["role"], column["reason"], column["holds"]):
            names_by_setting.setdefault(setting, []).append(column["name"])
    if names_by_setting:
        answers = (format_answer({key: names[:MAX_LISTED_COUNT]}) for key, names in names_by_setting.items())
        yield f"columns: {' or '.join(answers)}"
    if has_constant_columns:
        yield f"constant columns: {format_answer(CONSTANT_COLUMN_ANSWER)}"


def _describe_row_settings(table: Any, dropped_rows_path: Path) -> Iterator[str]:
    """Yield the rows that inference dropped for each reason, with the setting that retains them."""
    aggregate_reasons = {reason for segment in table["segments"] for reason in segment["summaries"]}
    incomplete_answer = {}
    for reason, row_count in table["dropped"].items():
        answer = find_row_answer(reason, aggregate_reasons)
        if "missing" in answer:
            incomplete_answer = answer
        elif answer:
            with dropped_rows_path.open(encoding="utf-8", newline="") as file:
                records = (record for record in csv.DictReader(file) if record["reason"] == reason)
                rows = [
                    f"{record['row']} {record['label']!r}" if record["label"] else record["row"]
                    for record in islice(records, min(row_count, MAX_LISTED_COUNT))
                ]
            remainder = f" and {row_count - len(rows):,} more" if row_count > len(rows) else ""
            yield f"row{'s' * (row_count > 1)} {', '.join(rows)}{remainder} ({reason}): {format_answer(answer)}"
    if incomplete_answer:
        yield f"rows with a missing value: {format_answer(incomplete_answer)}"


def _describe_columns(table: Any, role: str) -> list[str]:
    columns = (column for column in table["columns"] if column["role"].startswith(role))
    return [f"{column['name']} ({column['reason']})".removesuffix(" (set in the config)") for column in columns]
