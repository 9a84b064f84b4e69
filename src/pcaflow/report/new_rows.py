"""The page that `pcaflow apply --report` writes: new rows compared with a stored model's control limits."""

import heapq
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib.figure import Figure

from pcaflow.errors import format_count
from pcaflow.figures.name_abbreviation import abbreviate_names
from pcaflow.figures.residual_spectra import ResidualSpectrum, plot_residual_spectra
from pcaflow.figures.row_diagnostics import ControlLimits, plot_control_chart, plot_new_scores
from pcaflow.figures.saving import render_figure
from pcaflow.figures.scatter import select_component_pair
from pcaflow.figures.variables import infer_variable_positions
from pcaflow.numerics.arrays import Array
from pcaflow.pipeline.model import Model
from pcaflow.report.blocks import MAX_TABLE_ROW_COUNT, Block, FigureBlock, ListBlock, ReportTable, Section, TextBlock
from pcaflow.report.component_axes import ComponentAxes
from pcaflow.report.new_row_names import find_new_county_column, format_row_label, load_variable_names
from pcaflow.report.page import Page, write_page
from pcaflow.report.row_sections import DISTANCE_EXPLANATION
from pcaflow.statistics.outliers import (
    compute_distances,
    compute_t2_contributions,
    exceeds_expected_count,
    find_largest_indices,
    format_top_contributors,
)
from pcaflow.statistics.spectral_bands import Band, find_bands, format_bands
from pcaflow.storage.manifest import Manifest
from pcaflow.table.writing import make_component_names, write_csv

MAX_POINT_COUNT, MAX_VIOLATION_COUNT, MAX_ROW_GROUP_COUNT, MAX_SPECTRUM_COUNT = 6000, 1000, 16, 5
STATISTIC_NAMES = {"t2": "Hotelling's T²", "q": "Q residual"}
# `position` counts the rows of all files from 1. `scores` has a pair of unrotated and a pair of rotated components.
POINT_DTYPE = np.dtype(
    [("position", int), ("row", int), ("t2", float), ("q", float), ("is_outlier", bool), ("scores", float, (2, 2))]
)


@dataclass(frozen=True, order=True)
class LimitViolation:
    """A new row that exceeds the T² or Q limit. Instances sort by `limit_ratio`."""

    limit_ratio: float  # max(T² / T² limit, Q / Q limit)
    position: int
    file: str = field(compare=False)
    point: np.void = field(compare=False)  # of POINT_DTYPE
    exceeded_statistics: tuple[str, ...] = field(compare=False)
    scaled_values: Array = field(compare=False)


class NewRowsPage:
    """Accumulates scored batches, keeping a strided sample of the rows and the largest limit violations."""

    def __init__(self, results_directory: Path, model: Model, manifest: Manifest, source_name: str) -> None:
        self.results_directory = results_directory
        self.model = model
        self.manifest = manifest
        self.source_name = source_name
        self.variable_names, self.messages = load_variable_names(results_directory, model, manifest)
        self.coordinates = infer_variable_positions(  # None unless the rows are spectra
            model.scaling.variables, model.components, model.preprocessor.has_ordered_columns
        )
        prefixes = ("PC",) if model.rotation is None or model.component_count < 2 else ("PC", "RC")
        self.planes = [make_component_names(min(model.component_count, 2), prefix) for prefix in prefixes]
        self.limits: ControlLimits = (None, None)
        self.row_count = self.labeled_row_count = self.violation_count = 0
        self.files: set[str] = set()
        self.exceedance_counts = dict.fromkeys(STATISTIC_NAMES, 0)
        self.violations: list[LimitViolation] = []  # a min-heap
        self.max_violation_count = int(
            np.clip(10**7 // len(model.components), MAX_TABLE_ROW_COUNT, MAX_VIOLATION_COUNT)
        )
        self.labels: dict[int, str] = {}  # of the violations, by position
        self.county_column: str | None = None
        self.stride, self.points = 1, np.empty(0, POINT_DTYPE)

    def add_batch(self, file: str, batch: pa.RecordBatch, scaled_rows: Array, limits: ControlLimits) -> None:
        """Add an output `batch` of `apply`. `scaled_rows` holds the same rows after preprocessing and scaling."""

        def get_column(name: str) -> Array:
            return np.asarray(batch[name].to_numpy(zero_copy_only=False))

        limit_masks = {key: get_column(f"{key.upper()}_beyond_limit").astype(bool) for key in STATISTIC_NAMES}
        points = np.zeros(len(batch), POINT_DTYPE)
        points["position"], points["row"] = self.row_count + 1 + np.arange(len(batch)), get_column("row")
        points["t2"], points["q"] = get_column("T2"), get_column("Q")
        points["is_outlier"] = limit_masks["t2"] | limit_masks["q"]
        for plane_index, names in enumerate(self.planes):
            points["scores"][:, plane_index, : len(names)] = np.column_stack([get_column(name) for name in names])
        self.limits = limits
        self.files.add(file)
        self.row_count += len(batch)
        self.violation_count += int(points["is_outlier"].sum())
        for key, mask in limit_masks.items():
            self.exceedance_counts[key] += int(mask.sum())
        self.points = np.concatenate([self.points, points[(points["position"] - 1) % self.stride == 0]])
        while len(self.points) > MAX_POINT_COUNT:
            self.stride, self.points = 2 * self.stride, self.points[::2]

        limit_ratios = np.maximum(points["t2"] / (limits[0] or np.inf), points["q"] / (limits[1] or np.inf))
        min_ratio = self.violations[0].limit_ratio if len(self.violations) == self.max_violation_count else 0
        candidates = np.flatnonzero(points["is_outlier"] & (limit_ratios > min_ratio))
        for index in candidates[find_largest_indices(limit_ratios[candidates], self.max_violation_count)].tolist():
            exceeded, point = tuple(key for key in STATISTIC_NAMES if limit_masks[key][index]), points[index].copy()
            violation = LimitViolation(
                limit_ratios[index], int(point["position"]), file, point, exceeded, scaled_rows[index].copy()
            )
            push = heapq.heappush if len(self.violations) < self.max_violation_count else heapq.heappushpop
            push(self.violations, violation)

    def add_labels(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Name the violations in `batch`, and return it. Labeled batches follow the last `add_batch`, in order."""
        labels = {name: batch[name] for name in batch.schema.names[: batch.schema.names.index("row")]}
        if not self.labeled_row_count:
            self.county_column = find_new_county_column(self.results_directory, self.manifest, labels)
        for violation in self.violations:
            if 0 <= (index := violation.position - 1 - self.labeled_row_count) < len(batch):
                self.labels[violation.position] = format_row_label(labels, index, self.county_column)
        self.labeled_row_count += len(batch)
        return batch

    def write_page(self, path: Path, messages: Sequence[str] = ()) -> None:
        """Write the page to `path`. `messages` are appended to the findings, such as which rows could not be scored."""
        settings, violations = self.manifest.settings, sorted(self.violations, reverse=True)
        points = np.concatenate([self.points, np.array([violation.point for violation in violations], POINT_DTYPE)])
        points = points[np.unique(points["position"], return_index=True)[1]]
        figures: dict[str, Figure] = {}
        findings = ListBlock([*self._build_findings(), *messages, *self.messages], "verdict")
        sections = [
            Section("findings", "Findings", [findings]),
            Section("limits", "Control charts", self._build_limit_blocks(points, figures)),
            Section("scores", "Score plot", self._build_score_blocks(points, figures)),
        ]
        records = [self._build_record(violation) for violation in violations]
        if violations:
            blocks = [*self._build_spectrum_blocks(violations, figures), self._build_table(violations, records)]
            sections.append(Section("alarms", "Outliers", blocks))
        files = {"alarms.csv": _encode_csv(["file", "row", "label", "T2", "Q", "variables"], records)}
        for name, figure in figures.items():
            rendered = render_figure(figure, settings.synthetic)
            files |= {f"figures/{name}.svg": rendered.svg, f"figures/{name}.png": rendered.png}
        title = f"{self.source_name} against {settings.title or self.manifest.name}"
        write_page(path, Page("New rows", title, settings.synthetic, None, sections), files.__getitem__)

    def _build_record(self, violation: LimitViolation) -> list[object]:
        row_number, t2, q = (violation.point[name].item() for name in ("row", "t2", "q"))
        label = self.labels.get(violation.position, "")
        return [violation.file, row_number, label, t2, q, self._describe_contributors(violation)]

    def _format_name(self, violation: LimitViolation) -> str:
        location = f"row {violation.point['row']:,}" + (f" of {violation.file}" if len(self.files) > 1 else "")
        return f"{label} ({location})" if (label := self.labels.get(violation.position)) else location

    def _find_bands(self, violation: LimitViolation, statistic: str) -> tuple[Array, list[Band]]:
        """Return the residual spectrum for Q, or the difference from the mean spectrum for T², and its bands."""
        scaled, model = violation.scaled_values, self.model
        if statistic == "t2":
            return scaled, find_bands(compute_t2_contributions(scaled, model.eigenvalues, model.components), scaled)
        residuals = compute_distances(scaled[None], model.eigenvalues, model.components).residuals[0]
        return residuals, find_bands(residuals**2, residuals)

    def _describe_contributors(self, violation: LimitViolation) -> str:
        def describe_statistic(key: str) -> str:
            if self.coordinates is not None:
                return format_bands(self._find_bands(violation, key)[1], self.variable_names, key)
            eigenvalues, components = self.model.eigenvalues, self.model.components
            return format_top_contributors(violation.scaled_values, eigenvalues, components, self.variable_names, key)

        return ". ".join(f"{STATISTIC_NAMES[key]}: {describe_statistic(key)}" for key in violation.exceeded_statistics)

    def _build_findings(self) -> list[str]:
        limited_statistics = [key for key, limit in zip(STATISTIC_NAMES, self.limits, strict=True) if limit is not None]
        if not limited_statistics:
            reason = self.model.limits["reason"] or "The model was fitted on too few rows to have control limits."
            return [f"{format_count(self.row_count, 'row')} scored. {reason}"]
        alpha = self.model.limits["alpha"]
        counts = [f"{self.exceedance_counts[key]:,} for {STATISTIC_NAMES[key]}" for key in limited_statistics]
        sentences = [
            f"{self.violation_count:,} of {format_count(self.row_count, 'row')}"
            f" {'is an outlier' if self.violation_count == 1 else 'are outliers'}, beyond a"
            f" {100 * (1 - alpha):g}% control limit: {' and '.join(counts)}.",
            f"Rows like the training rows would exceed each limit {100 * alpha:g}% of the time, which is"
            f" {alpha * self.row_count:,.1f} of these.",
        ]
        if excessive_statistics := [
            STATISTIC_NAMES[key]
            for key in limited_statistics
            if exceeds_expected_count(self.exceedance_counts[key], self.row_count, alpha)
        ]:
            sentences.append(
                f"There are more outliers by {' and by '.join(excessive_statistics)} than chance explains: the new"
                " rows differ from the training rows."
            )
        if self.violations:
            largest = max(self.violations)
            sentences.append(
                f"The largest outlier is {self._format_name(largest)}. {self._describe_contributors(largest)}."
            )
        return sentences

    def _build_limit_blocks(self, points: np.ndarray, figures: dict[str, Figure]) -> list[Block]:
        """Return the control charts' blocks, and add their figure to `figures`."""
        x_name = "row" if len(self.files) == 1 else "position"  # row numbers restart in each file
        x_values = points[x_name].astype(float)
        figures["limits"] = plot_control_chart(x_values, points["t2"], points["q"], self.limits, self.row_count)
        for axes in figures["limits"].axes:
            axes.set_xlabel(x_name.capitalize())
        caption = "Hotelling's T² and the Q residual of each new row, by its "
        caption += "row number in the source." if x_name == "row" else "position among the scored rows of all files."
        caption += " Outliers, beyond a dashed limit, are triangles. Far outliers compress the end of an axis."
        if self.stride > 1:
            caption += f" One row in {self.stride:,} is drawn, with the {len(self.violations):,} largest outliers."
        return [TextBlock(DISTANCE_EXPLANATION), FigureBlock("limits", caption, "Control charts of T² and Q.")]

    def _build_score_blocks(self, points: np.ndarray, figures: dict[str, Figure]) -> list[Block]:
        """Return a block for each score plot, and add its figure to `figures`."""
        variance_ratios, blocks = self.model.eigenvalues / self.model.total_variance, list[Block]()
        component_axes = ComponentAxes(self.model, variance_ratios)
        for plane_index, names in enumerate(self.planes):
            fitted_scores = _read_fitted_scores(self.results_directory / "scores.parquet", names)
            name = "rotated_scores" if plane_index else "scores"
            figures[name] = plot_new_scores(
                points["scores"][:, plane_index], points["is_outlier"], fitted_scores, variance_ratios
            )
            x_label, y_label = component_axes.labels[plane_index * component_axes.principal_count :][:2]
            for axes in figures[name].axes:
                axes.set(xlabel=x_label, ylabel=y_label)
            caption = f"The new rows on {' and '.join(names)}. The training rows are "
            caption += "grey." if len(fitted_scores) else "missing, as scores.parquet is."
            blocks.append(FigureBlock(name, caption, f"Score plot of {' and '.join(names)}."))
        return blocks

    def _build_spectrum_blocks(self, violations: Sequence[LimitViolation], figures: dict[str, Figure]) -> list[Block]:
        """Return the block of the largest outliers' residuals if the rows are spectra, and add its figure."""
        if self.coordinates is None:
            return []
        spectra = []
        for violation in violations[:MAX_SPECTRUM_COUNT]:
            statistic = violation.exceeded_statistics[-1]
            values, bands = self._find_bands(violation, statistic)
            title = f"{abbreviate_names([self._format_name(violation)], 45)[0]}: {STATISTIC_NAMES[statistic]}"
            y_label = "Residual" if statistic == "q" else "Difference"
            spectra.append(ResidualSpectrum(title, y_label, values, [(b.first_index, b.last_index) for b in bands]))
        figures["residuals"] = plot_residual_spectra(self.coordinates, spectra)
        caption = (
            "The residual spectrum of the largest outliers, in the analysed units, with the bands at fault shaded."
        )
        if any("q" not in violation.exceeded_statistics for violation in violations[:MAX_SPECTRUM_COUNT]):
            caption += " For an outlier by Hotelling's T² alone, the curve is its difference from the mean spectrum."
        return [FigureBlock("residuals", caption, "Residual spectra of the largest outliers.")]

    def _build_table(self, violations: Sequence[LimitViolation], records: Sequence[Sequence[object]]) -> ReportTable:
        contributor_title = "Variables responsible" if self.coordinates is None else "Bands responsible"
        header = ["Position", "File", "Row", "Label", *STATISTIC_NAMES.values(), contributor_title]
        is_redundant = dict.fromkeys(("Position", "File"), len(self.files) == 1)
        is_redundant["Label"] = not any(self.labels.values())
        column_indices = [index for index, title in enumerate(header) if not is_redundant.get(title)]
        caption = "The outliers, largest first, with each contribution as a percentage of the statistic."
        if len(records) < self.violation_count:
            caption += f" The file has the largest {len(records):,}."
        rows = [[violation.position, *record] for violation, record in zip(violations, records, strict=True)]
        return ReportTable(
            caption,
            [header[index] for index in column_indices],
            [[row[index] for index in column_indices] for row in rows[:MAX_TABLE_ROW_COUNT]],
            ["alarms.csv"],
            total_row_count=self.violation_count,
        )


def _read_fitted_scores(scores_path: Path, names: list[str]) -> Array:
    """Return a strided sample of the fitted scores `names`, or no rows if `scores_path` is missing or invalid."""
    partitions = sorted(scores_path.glob("[!._]*")) if scores_path.is_dir() else [scores_path]
    try:
        row_groups = [
            (partition, group)
            for partition in partitions
            for group in range(pq.read_metadata(partition).num_row_groups)
        ]
        sampled_groups = row_groups[:: 1 + len(row_groups) // MAX_ROW_GROUP_COUNT]
        tables = [pq.ParquetFile(partition).read_row_group(group, names) for partition, group in sampled_groups]
        fitted_scores = np.column_stack([column.to_numpy() for column in pa.concat_tables(tables).columns])
    except OSError, ValueError:
        return np.empty((0, 2))
    return select_component_pair(fitted_scores[:: 1 + len(fitted_scores) // MAX_POINT_COUNT], (0, 1))


def _encode_csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> bytes:
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_csv(csv_path := Path(temporary_directory) / "rows.csv", header, rows)
        return csv_path.read_bytes()
