"""Load the stored results from which the report is rendered."""

from itertools import islice
from pathlib import Path

import numpy as np

from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.rotated_components import list_score_names
from pcaflow.report.blocks import MAX_TABLE_ROW_COUNT, ReportTable
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.county_labels import prepend_county_name
from pcaflow.report.display_names import load_display_names
from pcaflow.report.locations import Locations
from pcaflow.report.plot_options import format_display_name
from pcaflow.report.text_relabeling import relabel_message
from pcaflow.settings.report import Plots
from pcaflow.storage import fit_results as stored
from pcaflow.storage.files import InputFiles
from pcaflow.storage.model import load_model, load_spectrum
from pcaflow.storage.rows import load_table
from pcaflow.table.writing import iter_csv_rows, make_component_names, read_matrix


class ReportContext:
    """The results of one analysis. A `file` argument is a path relative to the results directory."""

    def __init__(self, files: InputFiles) -> None:
        self.files = files
        self.written_paths: dict[str, Path] = {}  # by this job
        self.table, self.model, self.spectrum = load_table(files), load_model(files), load_spectrum(files)
        self.component_count, self.row_count = self.model.component_count, self.model.row_count
        self.variables, self.component_names = (
            self.model.scaling.variables,
            make_component_names(self.model.component_count),
        )
        self.explained_variance_ratio: list[float] = self.spectrum.explained_variance_ratio.tolist()
        self.display_names = load_display_names(files, self.table, self.model)
        self.axes = ComponentAxes(self.model, self.spectrum.explained_variance_ratio)
        pairs = self.axes.get_pairs(Plots.from_json(files.params["plots"]))
        self.plotted_pairs = [(self.axes.names[x], self.axes.names[y]) for x, y in pairs]
        self.is_wide = stored.load_gram_metadata(files).is_wide
        self.convergence = stored.load_convergence(files)
        self.verification = stored.load_verification(files)
        self.comparison = stored.load_comparison(files)
        self.interpretation = stored.load_interpretation(files)
        self.parallel = stored.load_parallel_analysis(files)
        self.cross_validation = stored.load_cross_validation(files)
        self.stability = stored.load_bootstrap_metadata(files)
        self.diagnosis = stored.load_row_diagnostics(files)
        self.supplement = stored.load_supplementary_statistics(files)
        self.recommendations = stored.load_recommendations(files)
        self.checks = [*self.verification.checks, *stored.load_score_checks(files), self.comparison.agreement]
        self.locations = files.load_record(Locations, "places")
        self.recommended_component_count = min(
            self.interpretation.recommended_component_count, self.component_count
        )  # at most the number stored
        self.score_names = list_score_names(self.model)
        # Sentences describe the rotated components if there are any, and otherwise the recommended ones.
        is_rotated = self.model.rotation is not None and self.component_count > 1
        self.described_prefix = "RC" if is_rotated else "PC"
        self.described_component_count = self.component_count if is_rotated else self.recommended_component_count
        self.label_effects = self.supplement.rotated_label_effects if is_rotated else self.supplement.label_effects
        limits = {"t2": ("T²", self.model.limits["t2"]), "q": ("Q", self.model.limits["q"])}
        self.limited_statistics = {key: name for key, (name, limit) in limits.items() if limit is not None}
        self._cached_matrices: dict[str, tuple[list[str], Array]] = {}
        self._input_names = {files.get_relative_path(name): name for name in files.input_paths if files.has_input(name)}

    def has_file(self, file: str) -> bool:
        return file in self._input_names or file in self.written_paths

    def get_path(self, file: str) -> Path:
        return self.written_paths.get(file) or self.files.get_input_path(self._input_names[file])

    def load_matrix(self, file: str) -> tuple[list[str], Array]:
        """Return the row names and values of the CSV file `file`, cached."""
        if file not in self._cached_matrices:
            self._cached_matrices[file] = read_matrix(self.get_path(file))
        return self._cached_matrices[file]

    def load_components(self, file: str, prefix: str) -> tuple[list[str], Array]:
        """Like `load_matrix`, for the components named `prefix`. In a file with both kinds, the rotated are last."""
        names, matrix = self.load_matrix(file)
        return names, matrix[:, -self.component_count :] if prefix == "RC" else matrix[:, : self.component_count]

    def get_variance_ratios(self, prefix: str) -> list[float]:
        """Return the explained variance ratios of the components named `prefix`."""
        rotation = self.interpretation.rotation
        return rotation.explained_variance_ratio if rotation and prefix == "RC" else self.explained_variance_ratio

    def list_leading_names(self, max_count: int) -> list[str]:
        """Return the names of the described components, or of the first three if fewer are described."""
        count = min(max(self.described_component_count, 3), self.component_count, max_count)
        return make_component_names(count, self.described_prefix)

    def get_score_format_spec(self, prefix: str) -> str:
        """Return fixed decimals if the components named `prefix` have scores near 1, or else significant digits."""
        deviations = np.sqrt(self.model.eigenvalues)
        return "+.2f" if prefix == "RC" or (deviations[-1] >= 0.1 and deviations[0] < 1e4) else "+.3g"

    def get_display_name(self, column: str) -> str:
        return format_display_name(self.display_names.get_name(column))

    def get_description(self, variable: str) -> str | None:
        """Return the source's description of `variable`, such as a survey question, unless it has a display name."""
        return None if variable in self.display_names.by_source_name else self.table.descriptions.get(variable)

    def format_variable_label(self, variable: str) -> str:
        """Return the display name of `variable`, followed by any description."""
        return ": ".join(filter(None, [self.get_display_name(variable), self.get_description(variable)]))

    def relabel_message(self, message: str) -> str:
        """Return `message`, from an earlier step, with display names."""
        return relabel_message(message, self.display_names.by_source_name)

    def build_row_table(self, caption: str, file: str, total_row_count: int | None = None) -> ReportTable:
        """Return a table of the first records of `file`, which lists source rows. By default, count all its records."""
        records = iter_csv_rows(self.get_path(file))
        header, displayed_records = next(records), list(islice(records, MAX_TABLE_ROW_COUNT))
        has_single_source = len({shard.file for shard in self.table.shards}) == 1
        column_indices = [index for index, name in enumerate(header) if not (name == "file" and has_single_source)]
        rows = [
            [
                int(record[i]) if header[i] == "row" else self._relabel_field(header[i], record[i])
                for i in column_indices
            ]
            for record in displayed_records
        ]
        total_row_count = (
            len(displayed_records) + sum(1 for _ in records) if total_row_count is None else total_row_count
        )
        return ReportTable(
            caption, [header[i].capitalize() for i in column_indices], rows, [file], total_row_count=total_row_count
        )

    def _relabel_field(self, column: str, text: str) -> str:
        county_column = self.locations.county_column
        is_named_by_county = county_column and county_column == (self.table.key_column or self.table.caption_column)
        if column in ("label", "name") and is_named_by_county:
            return prepend_county_name(text.removeprefix(f"{county_column} ").partition(" (row ")[0]) or text
        return self.relabel_message(text) if column == "reason" else text

    def compute_max_published_difference(self) -> float:
        """Return the largest absolute difference between the fitted and the published explained variance ratios."""
        published_ratios = self.files.params["published"]["shares"]
        common_count = min(len(published_ratios), len(self.explained_variance_ratio))
        return float(
            np.abs(np.subtract(self.explained_variance_ratio[:common_count], published_ratios[:common_count])).max()
        )
