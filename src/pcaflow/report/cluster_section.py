"""The report's finding and section on the clusters of rows."""

from collections.abc import Iterator

from pcaflow.errors import format_count, format_list
from pcaflow.pipeline.cluster_tables import format_contrasts, format_typical_row
from pcaflow.report.blocks import Block, ReportTable, Section, TextBlock, format_cell
from pcaflow.report.context import ReportContext
from pcaflow.report.row_names import format_row_name
from pcaflow.statistics.clustering.records import ClusterDescription, Clustering, TypicalRow

MIN_STABLE_JACCARD = 0.75
DISPLAYED_ROW_COUNT = 3
NO_CLUSTERS_EXPLANATION = (
    "Ward's method and k-means divided the rows into up to ten groups. In no division did every pair of groups have a"
    " region of clearly lower density between them. Groups that overlap, or that have fewer than about ten rows, can go"
    " undetected. To divide the rows anyway, set `clusters` to a count."
)


def list_cluster_findings(context: ReportContext) -> list[str]:
    """Return the sentence for the report's findings in a list, which is empty without `clusters`."""
    if not context.files.has_input("clustering"):
        return []
    clustering, descriptions = _load_results(context)
    if not descriptions:
        return ["The rows form no separate clusters."]
    sizes = "; ".join(f"{item.row_count:,}" for item in descriptions)
    if clustering.is_automatic:
        text = f"The rows form {len(descriptions)} separate clusters (sizes {sizes})."
    else:
        text = f"The rows were divided into {len(descriptions)} clusters as requested (sizes {sizes}). " + (
            "Regions of low density separate them."
            if clustering.is_separated
            else "Not all are clearly separated, so their boundaries may be arbitrary."
        )
    unstable = [index + 1 for index, value in enumerate(clustering.stability) if value < MIN_STABLE_JACCARD]
    if len(unstable) > 1:
        text += f" Clusters {format_list(unstable, 10)} are unstable under resampling."
    elif unstable:
        text += f" Cluster {unstable[0]} is unstable under resampling."
    return [text]


def build_cluster_sections(context: ReportContext) -> list[Section]:
    """Return the section in a list, which is empty without `clusters`."""
    if not (findings := list_cluster_findings(context)):
        return []
    clustering, descriptions = _load_results(context)
    blocks: list[Block] = [TextBlock(findings[0])]
    if descriptions:
        blocks += [*_build_tables(context, descriptions), TextBlock(_describe_method(context, clustering))]
    else:
        blocks.append(TextBlock(NO_CLUSTERS_EXPLANATION))
    return [Section("clusters", "Cluster analysis", blocks)]


def describe_cluster_method(context: ReportContext) -> Iterator[str]:
    """Yield the sentences of the methods paragraph."""
    if not context.files.has_input("clustering"):
        return
    clustering = context.files.load_record(Clustering, "clustering")
    sample = f"A random sample of {clustering.row_count:,} rows" if clustering.row_count < context.row_count else ""
    yield (
        f"{sample + ' was' if sample else 'The rows were'} clustered on the retained components by Ward's method"
        f" (Ward, 1963){', after pre-clustering by k-means' * clustering.is_preclustered}, and the partition was"
        " consolidated by k-means."
    )
    if clustering.is_automatic:
        yield (
            "We selected the largest number of clusters, up to 10, at which a region of low density separated every"
            f" pair; this gave {clustering.cluster_count or 'no'} clusters."
        )
    else:
        yield f"The number of clusters was set to {clustering.cluster_count}."
    if clustering.stability:
        yield (
            f"Each cluster's stability is its mean Jaccard index over {clustering.resample_count:,} bootstrap resamples"
            " (Hennig, 2007)."
        )


def _load_results(context: ReportContext) -> tuple[Clustering, list[ClusterDescription]]:
    load_record = context.files.load_record
    return load_record(Clustering, "clustering"), load_record(list[ClusterDescription], "cluster_descriptions")


def _build_tables(context: ReportContext, descriptions: list[ClusterDescription]) -> list[ReportTable]:
    table, get_name = context.table, context.display_names.get_name
    has_several_files = len({shard.file for shard in table.shards}) > 1

    def format_row(row: TypicalRow) -> str:
        name = format_row_name(table, context.locations.county_column, row.labels, row.row_number)
        return format_typical_row(row, has_several_files) if name == row.name else name

    size_columns: dict[str, list[object]] = {
        "Rows": [item.row_count for item in descriptions],
        "Per cent of weight" if table.cleaning.weights else "Per cent": [
            format_cell(100 * item.fraction, ".1f") for item in descriptions
        ],
        "Stability": [item.stability for item in descriptions],
        "Typical rows": ["; ".join(map(format_row, item.typical_rows[:DISPLAYED_ROW_COUNT])) for item in descriptions],
    }
    contrast_columns: dict[str, list[object]] = {
        "Distinguishing variables": [format_contrasts(item.variables, get_name) for item in descriptions],
        "Over-represented labels": [format_contrasts(item.levels, get_name) for item in descriptions],
    }
    tables = []
    for caption, file, columns in (
        ("The clusters. Typical rows are the nearest to the centre.", "clusters.csv", size_columns),
        ("Each cluster's means in source units, and its labels.", "cluster_variables.csv", contrast_columns),
    ):
        if columns := {header: values for header, values in columns.items() if any(values)}:
            rows = list(zip((item.number for item in descriptions), *columns.values(), strict=True))
            tables.append(ReportTable(caption, ["Cluster", *columns], rows, [file], ".2f"))
    return tables


def _describe_method(context: ReportContext, clustering: Clustering) -> str:
    text = f"Ward's method and k-means were applied to {format_count(context.component_count, 'component')}"
    if clustering.row_count < context.row_count:
        text += f" of a random sample of {clustering.row_count:,} rows"
    text += ". Every row belongs to the nearest centre."
    if context.model.preprocessor.outlier_count:
        text += " The rows that the robust fit set aside count only in the number of rows."
    if clustering.stability:
        text += (
            f" Stability is a cluster's mean overlap (Jaccard index) with its closest match in"
            f" {clustering.resample_count:,} bootstrap resamples. Below {MIN_STABLE_JACCARD} it is called unstable. A"
            " division of one continuous cloud can be stable too."
        )
    return text
