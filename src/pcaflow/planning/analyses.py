"""Plan every analysis of a config, and the download of its source, from file names and sizes."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from pcaflow.bundle import BUNDLED_CONFIG
from pcaflow.errors import PcaflowError, print_message
from pcaflow.planning.outputs import is_pcaflow_index
from pcaflow.planning.ownership import check_directory, claim_directory, mark_report_outdated
from pcaflow.planning.shards import make_plan
from pcaflow.planning.sources import Source, make_absolute_path, make_missing_file_error, resolve_source
from pcaflow.settings.config import Config
from pcaflow.settings.variants import list_variants
from pcaflow.storage.plan import Plan, format_job_name
from pcaflow.storage.state import SOURCES_DIRECTORY, AnalysisState


class Analyses:
    def __init__(self, config: Mapping[str, Any], config_file: Path | None, is_module: bool = False) -> None:
        """If `is_module` is true, a source may be missing, because a rule of the enclosing workflow can write it."""
        self.config = Config.from_json(config)
        origin, base = self.config.origin, self.config.base  # set if `pcaflow run` has read the config
        self.config_file = (Path(origin) if origin else None) if base else config_file
        self.base_directory = Path(base) if base else config_file.parent if config_file else Path.cwd()
        self.results_directory, self.build_names = Path(self.config.results), self.config.build_names
        self.plans: dict[str, Plan] = {}
        self.sources: dict[str, Source] = {}
        self.errors: dict[str, PcaflowError] = {}  # by the name of a rejected analysis
        for name in sorted(self.config.analyses, key=lambda name: name not in self.build_names):
            try:
                self._plan_analysis(name, is_module)
            except PcaflowError as error:
                self.errors[name] = error
        self.writes_index = self.config.report or is_pcaflow_index(self.results_directory)

    def get_state(self, name: str) -> AnalysisState:
        return AnalysisState(self.results_directory, name)

    def _plan_analysis(self, name: str, is_module: bool) -> None:
        settings = self.config.analyses[name]
        source = self.sources[name] = resolve_source(settings, self.base_directory, self.results_directory)
        recorded_plan = self.config.recorded_plan
        planned_source = replace(source, rule="download") if recorded_plan and recorded_plan.was_fetched else source
        plan = make_plan(name, settings, planned_source, self.base_directory, is_module)
        list_variants(settings)  # refuses an invalid one before any job runs
        plan.report = self.config.report
        plan.runs_textbook_solver = bool(self.config_file and self.config_file.resolve() == BUNDLED_CONFIG)
        plan.runs_textbook_solver |= bool(recorded_plan and recorded_plan.runs_textbook_solver)
        analyses = {
            make_absolute_path(Path.cwd(), self.results_directory / other): other for other in self.config.analyses
        }
        for key, path in zip(plan.paths, map(Path, plan.paths.values()), strict=True):
            if key == "align" and analyses.get(path.parent) == name:
                raise PcaflowError(
                    "align names this analysis's own directory, which the run replaces. Align to a copy."
                )
            if not (is_module or (source.rule and key in plan.sizes) or path.parent in analyses or path.exists()):
                raise make_missing_file_error(path)
        self.plans[name], fetch_name = plan, f"{SOURCES_DIRECTORY}/{source.key}"
        needs_fetching = source.rule and (self._is_source_modified(source) or not Path(plan.paths["source"]).exists())
        if needs_fetching and (fetch_name not in self.plans or settings.sha256):
            self.plans[fetch_name], self.sources[fetch_name] = Plan(fetch_name, plan.settings, plan.shards), source

    def _is_source_modified(self, source: Source) -> bool:
        """Return whether a fetched file differs from its record. A file without a record is the user's own."""
        state, [(file, path)] = self.get_state(f"{SOURCES_DIRECTORY}/{source.key}"), source.files.items()
        record = state.read_record(format_job_name(source.rule or "", file))
        return bool(record and path.exists() and state.checksum_cache.get_checksum(path) != record.outputs[file].sha256)

    def is_fetched(self, name: str) -> bool:
        """Return whether this run is to download or generate the source of analysis `name`."""
        return name in self.sources and f"{SOURCES_DIRECTORY}/{self.sources[name].key}" in self.plans

    def check_ownership_and_checksum(self, name: str) -> None:
        """Raise unless pcaflow may write to the analysis directory, and the source has the configured SHA-256."""
        state, source, expected = self.get_state(name), self.sources[name], self.plans[name].settings.sha256
        check_directory(state, source, self.config_file)
        path = next(iter(source.files.values()))
        if (
            expected
            and not self.is_fetched(name)
            and (actual := state.checksum_cache.get_checksum(path)) not in (None, expected)
        ):
            raise PcaflowError(f"The SHA-256 of {path} is {actual}, not the configured {expected}.")

    def claim_directory(self, name: str) -> None:
        claim_directory(self.get_state(name), self.sources[name], self.config_file)

    def print_download_date(self, name: str) -> None:
        if self.sources[name].urls and not self.is_fetched(name):
            [path] = self.sources[name].files.values()
            download_date = date.fromtimestamp(path.stat().st_mtime)
            print_message(f"{name}: Using the download of {download_date}. To fetch it again, delete {path}.")

    def mark_refused_reports_outdated(self) -> None:
        for name in self.errors.keys() & self.build_names:
            identity = self.sources[name].identity if name in self.sources else None
            mark_report_outdated(self.get_state(name), identity, self.config_file)
