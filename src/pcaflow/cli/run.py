"""`pcaflow run`: build a config from the arguments, run the Snakefile, and print the summary."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from pcaflow.bundle import BUNDLED_CONFIG, ROOT, SNAKEFILE
from pcaflow.cli.config_writer import save_decisions
from pcaflow.cli.driver import RunResult, run_snakemake
from pcaflow.cli.options import parse_user_settings
from pcaflow.cli.questions import collect_questions
from pcaflow.cli.snakemake_options import is_query_only
from pcaflow.cli.summary import format_path, print_summary
from pcaflow.errors import PcaflowError, print_message
from pcaflow.execution.cleanup import describe_outdated_model
from pcaflow.execution.job_graph import get_script_path
from pcaflow.planning.ownership import check_directory, lock_results, mark_reports_outdated
from pcaflow.planning.sources import (
    get_default_name,
    make_absolute_path,
    make_missing_file_error,
    resolve_source,
    slugify,
)
from pcaflow.provenance.files import write_json
from pcaflow.provenance.urls import store_url_in_environment
from pcaflow.settings.analysis import Settings, validate_settings
from pcaflow.settings.config import Config, read_config
from pcaflow.storage.manifest import MANIFEST
from pcaflow.storage.state import STATE_DIRECTORY, AnalysisState

# Their imports cover most of those of the other rules, and take about as long as Snakemake's own.
EARLY_RULES, EARLY_REPORT_RULES = ("read", "scan", "clean", "scale", "model", "project"), ("plot_components",)


def main(arguments: Namespace) -> int:
    user_settings = parse_user_settings(arguments)
    is_table = arguments.target is not None and not arguments.target.lower().endswith((".yaml", ".yml", ".json"))
    is_query = is_query_only(arguments.snakemake)
    config = (
        _build_table_config(arguments, user_settings)
        if is_table
        else _load_user_config(arguments, user_settings, is_query)
    )
    analyses = {name: _move_secrets_to_environment(settings) for name, settings in config.analyses.items()}
    config = config.replace(analyses=analyses, report=config.report and not arguments.no_report)
    results_directory = make_absolute_path(Path.cwd(), arguments.out or config.results)
    if not is_query:
        lock_results(results_directory)
        for name in config.analyses:
            shutil.rmtree(AnalysisState(results_directory, name).question_directory, ignore_errors=True)
    run_workflow = partial(_run_workflow, results_directory=results_directory, arguments=arguments, is_query=is_query)
    outcome = run_workflow(config)
    if outcome.has_questions:
        collect_questions(config, results_directory, run_workflow)
    for name in () if is_query else config.build_names:
        if message := describe_outdated_model(AnalysisState(Path(format_path(results_directory)), name)):
            print_message(message)
    if outcome.exit_code or is_query:
        return outcome.exit_code
    if outcome.is_up_to_date:
        print("Nothing to be done: the results are up to date.", file=sys.stderr)
    for name in config.build_names:
        state = AnalysisState(results_directory, name)
        if (state.output_directory / MANIFEST).exists():
            print_summary(state, save_decisions(state, config.analyses[name]) if is_table else None)
    return 0


def _move_secrets_to_environment(settings: Settings) -> Settings:
    if isinstance(settings.source, list):
        return settings.replace(source=list(map(store_url_in_environment, settings.source)))
    return settings.replace(source=store_url_in_environment(settings.source))


def _run_workflow(
    config: Config, targets: Sequence[str] = (), *, results_directory: Path, arguments: Namespace, is_query: bool
) -> RunResult:
    """Run Snakemake. If `targets` are given, relative to `results_directory`, build only those."""
    # Snakemake parses braces in a path as wildcards, so such a directory becomes the working directory.
    relative_path = os.path.relpath(results_directory)
    is_safe_path = results_directory.is_relative_to(Path.cwd()) and all(
        slugify(part) == part for part in Path(relative_path).parts
    )
    results_path, working_directory = (relative_path, Path.cwd()) if is_safe_path else (".", results_directory)
    state_directory = results_directory / STATE_DIRECTORY
    config_file = state_directory / f"config-{os.getpid()}.json"  # a query may run concurrently with a build
    options = (
        [*(str(Path(results_path, target)) for target in targets), "--keep-going"]
        if targets
        else [*arguments.snakemake]
    )
    options += ["--snakefile", str(SNAKEFILE), "--directory", str(working_directory), "--configfile", str(config_file)]
    if "--workflow-profile" not in options:
        options += ["--workflow-profile", str(ROOT / "profiles" / "default")]
    if arguments.cores is not None:
        options += ["--cores", str(arguments.cores)]
    try:
        write_json(config_file, config.to_json() | {"results": results_path})
        log_path = state_directory / ("query.log" if is_query else "snakemake.log")
        early_rules = () if is_query else (*EARLY_RULES, *(EARLY_REPORT_RULES if config.report else ()))
        early_scripts = [get_script_path(rule) for rule in early_rules]
        return run_snakemake(options, log_path, verbose=arguments.verbose or is_query, early_scripts=early_scripts)
    finally:
        config_file.unlink(missing_ok=True)


def _load_user_config(arguments: Namespace, user_settings: dict[str, Any], is_query: bool) -> Config:
    path = BUNDLED_CONFIG if arguments.target is None else make_absolute_path(Path.cwd(), arguments.target)
    if not path.exists():
        raise PcaflowError(f"{arguments.target} does not exist.")
    raw_config: dict[str, Any] = {}
    try:
        config = Config.from_json(raw_config := read_config(path))
    except PcaflowError:
        results_directory = Path(arguments.out or str(raw_config.get("results", "results")))
        if not is_query:
            mark_reports_outdated(results_directory, path)
        raise
    config = config.replace(build=arguments.name or config.build)
    overridden_analyses = {name: config.analyses[name].to_json() | user_settings for name in config.build_names}
    return config.replace(analyses=config.analyses | overridden_analyses, base=str(path.parent), origin=str(path))


def _build_table_config(arguments: Namespace, user_settings: dict[str, Any]) -> Config:
    results_directory, base_directory = arguments.out or Path("results"), Path.cwd()
    settings = validate_settings(**{"source": arguments.target} | user_settings)
    source = resolve_source(settings, base_directory, results_directory)
    if arguments.name and len(arguments.name) > 1:
        raise PcaflowError("A table makes one analysis, so give --name once.")
    name = arguments.name[0] if arguments.name else ""
    for number in () if name else count(1):  # another survey.csv becomes survey-2
        name = get_default_name(arguments.target) + (f"-{number}" if number > 1 else "")
        try:
            check_directory(AnalysisState(results_directory.absolute(), name), source, None)
            break
        except PcaflowError:
            continue
    has_results = (results_directory / name).is_dir()  # the workflow then fails and marks the report outdated
    for path in () if source.rule or has_results else source.files.values():
        if not path.exists():
            raise make_missing_file_error(path)
    return Config.from_json({"analyses": {name: settings}, "base": str(base_directory)})
