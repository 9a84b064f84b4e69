"""Assemble the sheets of results.xlsx from the result files."""

from itertools import chain

import pyarrow.parquet as pq

from pcaflow.report.spreadsheet import Spreadsheet, compute_displayed_row_count
from pcaflow.storage import fit_results
from pcaflow.storage.artifact_shapes import read_shape
from pcaflow.storage.files import InputFiles
from pcaflow.table.writing import iter_csv_rows, make_component_names

TEXT_COLUMNS = {
    *("variable", "category", "column", "role", "reason", "file", "label", "by", "variables"),
    *("county", "name", "units", "summary_units", "description", "end", "labels", "typical_rows"),
    *("variant", "matched_component"),
}
# Sheet title, name of the rule's input, description.
CSV_SHEETS = [
    ("Variance", "variance", "Eigenvalues (divisor n − 1), and the explained and cumulative variance ratios."),
    ("Eigenvectors", "eigenvectors", "The coefficients from which the scores are computed; each column has length 1."),
    ("Loadings", "loadings", "Correlations of the variables with the components."),
    ("Contributions", "contributions", "Contributions of the variables to each component, in per cent."),
    ("Cos2", "cos2", "Squared cosines: the proportion of each variable's variance that a component explains."),
    ("Communalities", "communalities", "Communality and KMO measure of each variable."),
    ("Eta squared", "eta_squared", "η² of each categorical variable, and squared correlation of each numeric one."),
    ("Varimax", "varimax", "Loadings after varimax rotation."),
    ("Oblimin", "oblimin", "Pattern loadings after oblimin rotation."),
    ("Top rows", "top_rows", "The rows with the highest and the lowest scores on each component."),
    ("Supplementary", "supplementary", "Correlations of the supplementary variables with the components."),
    ("Groups", "groups", "Mean scores by supplementary category and by label."),
    ("Counties", "counties", "Mean scores by county. A code without a name matches no county boundary."),
    ("Clusters", "cluster_summary", "Each cluster's size, bootstrap stability and description."),
    ("Cluster variables", "cluster_variables", "Means in source units, and label shares, that distinguish a cluster."),
    ("Sensitivity", "sensitivity", "The agreement of each component with its match in each variant."),
    ("Retention", "retention", "Eigenvalue thresholds of the retention criteria."),
    ("Variance intervals", "share_intervals", "95% bootstrap confidence intervals of the explained variance ratios."),
    ("Loadings lower", "loadings_lower", "Lower limits of the loadings' 95% bootstrap confidence intervals."),
    ("Loadings upper", "loadings_upper", "Upper limits of the loadings' 95% bootstrap confidence intervals."),
    ("Outliers", "outliers", "The rows with the largest Hotelling's T² and Q residual, and the top contributions."),
    ("Set aside", "set_aside", "The outliers that the robust fit excluded."),
    ("Comparison", "comparison", "Mean squared reconstruction error by implementation."),
    ("Columns", "columns", "Each column's role, and its statistics after preprocessing, in summary_units."),
    ("Dropped rows", "dropped", "Each excluded source row, with the reason."),
]


def build_workbook(files: InputFiles) -> Spreadsheet:
    """Return a spreadsheet with one sheet for each result table in `files`."""
    spreadsheet = Spreadsheet(files.params["synthetic"])
    spreadsheet.add_note("PCA of", files.params["title"] or files.params["name"])
    if files.params["synthetic"]:
        spreadsheet.add_note("Synthetic data", "Every value was generated, and none describes the real world.")
    for title, input_name, description in CSV_SHEETS:
        if files.has_input(input_name):
            _add_csv_sheet(spreadsheet, files, title, description, input_name)
    _add_json_sheets(spreadsheet, files)
    _add_parquet_sheet(spreadsheet, files, "Scores", "The scores of each row on the retained components.", "scores")
    _add_parquet_sheet(
        spreadsheet,
        files,
        "Rows",
        "Hotelling's T², Q residual, cos² and contributions (per cent) of each row.",
        "distances",
    )
    return spreadsheet


def _parse_value(column_name: str, text: str) -> str | float | None:
    if column_name in TEXT_COLUMNS or (column_name == "component" and not text.isdigit()):
        return text
    return float(text) if text else None


def _add_csv_sheet(spreadsheet: Spreadsheet, files: InputFiles, title: str, description: str, input_name: str) -> None:
    records = iter_csv_rows(files.get_input_path(input_name))
    header = next(records)
    rows = (list(map(_parse_value, header, record, strict=False)) for record in records)
    row_count = (read_shape(files.get_input_path(input_name)) or [0])[0]
    spreadsheet.add_table(title, description, files.get_relative_path(input_name), header, rows, row_count)


def _add_json_sheets(spreadsheet: Spreadsheet, files: InputFiles) -> None:
    """Add the tables that are stored only as JSON."""
    interpretation = fit_results.load_interpretation(files)

    def add_sheet(title: str, description: str, input_name: str, header: list[str], rows: list[list[object]]) -> None:
        if rows:
            spreadsheet.add_table(title, description, files.get_relative_path(input_name), header, rows, len(rows))

    supplement = fit_results.load_supplementary_statistics(files)
    for title, noun, effects in (
        ("Label effects", "principal", supplement.label_effects),
        ("Rotated effects", "rotated", supplement.rotated_label_effects),
    ):
        add_sheet(
            title,
            f"η² of each label on each {noun} component, with Holm-adjusted p-values.",
            "supplement",
            ["label", "groups", "component", "eta_squared", "p_value"],
            [
                [effect.name, effect.group_count, component_number, eta_squared, p_value]
                for effect in effects
                for component_number, (eta_squared, p_value) in enumerate(
                    zip(effect.eta_squared.tolist(), effect.p_values.tolist(), strict=True), start=1
                )
            ],
        )
    if rotation := interpretation.rotation:
        names = make_component_names(len(rotation.explained_variance_ratio), "RC")
        components = zip(names, rotation.explained_variance_ratio, rotation.correlations.tolist(), strict=True)
        add_sheet(
            "Rotated",
            "Explained variance ratios and correlations of the rotated components.",
            "interpretation",
            ["component", "proportion", *names],
            [[name, variance_ratio, *correlations] for name, variance_ratio, correlations in components],
        )
    if adequacy := interpretation.adequacy:
        add_sheet(
            "Adequacy",
            "The KMO measure of sampling adequacy, and Bartlett's test of sphericity.",
            "interpretation",
            ["kmo", "bartlett_chi_squared", "degrees", "p_value"],
            [[adequacy.kmo, adequacy.bartlett_statistic, adequacy.degrees_of_freedom, adequacy.p_value]],
        )
    if cross_validation := fit_results.load_cross_validation(files):
        add_sheet(
            "Cross-validation",
            "Cross-validation error, as a proportion of the held-out values' variance.",
            "cross_validation",
            ["components", "error"],
            [[component_count, error] for component_count, error in enumerate(cross_validation.errors.tolist())],
        )


def _add_parquet_sheet(
    spreadsheet: Spreadsheet, files: InputFiles, title: str, description: str, input_name: str
) -> None:
    partitions = files.list_input_files(input_name)
    header = pq.read_schema(partitions[0]).names
    row_count = sum(pq.read_metadata(partition).num_rows for partition in partitions)
    batch_size = max(1, compute_displayed_row_count(row_count, len(header)))
    batches = chain.from_iterable(pq.ParquetFile(partition).iter_batches(batch_size) for partition in partitions)
    rows = (row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
    spreadsheet.add_table(title, description, files.get_relative_path(input_name), header, rows, row_count)
