"""The meaning of every artifact of every released format, and what it discloses about the source."""

import re
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from pcaflow.storage.manifest import Manifest


class ContentType(Enum):
    SOURCE_VALUES = auto()  # cells of the source
    ROW_VALUES = auto()  # rows before or after scaling, from which the analyzed values can be recovered
    ROW_RESULTS = auto()  # the labels or results of individual rows
    PROFILES = auto()  # statistics of columns and groups, which can equal individual values
    AGGREGATES = auto()


class CatalogEntry(NamedTuple):
    pattern: str
    content_type: ContentType
    meaning: str


_SOURCE, _VALUES, _ROWS, _PROFILES, _AGGREGATES = ContentType

# In pipeline order. The first matching pattern applies, and `*` also matches `/`.
CATALOG = [
    CatalogEntry(*fields)
    for fields in [
        ("steps/read/*.parquet", _SOURCE, "the source as Parquet, with its row numbers"),
        ("steps/read/*.json", _ROWS, "how the source was read: sheet, dialect, header and skipped lines"),
        ("steps/scan/*.moments.npy", _PROFILES, "the moments of one shard's retained rows"),
        ("steps/scan/*.parquet", _ROWS, "the rows dropped from one shard"),
        ("steps/scan/*.json", _PROFILES, "the profile of one shard's columns"),
        ("steps/table.json", _AGGREGATES, "the schema: each column's role, and the counts of dropped rows"),
        ("dropped_rows.csv", _ROWS, "each dropped row, with its reason"),
        ("steps/raw_moments.npy", _PROFILES, "the moments before preprocessing"),
        ("steps/recipe.json", _AGGREGATES, "the fitted parameters of each preprocessing step"),
        ("steps/preparation.json", _AGGREGATES, "the effect and the checks of the preprocessing"),
        ("steps/measure/*", _PROFILES, "the moments of one batch's preprocessed rows"),
        ("steps/raw_sample/*.censoring.npy", _VALUES, "which values of the raw sample are censored"),
        ("steps/raw_sample/*.npy", _VALUES, "a sample of the rows before preprocessing"),
        ("steps/raw_sample/*.parquet", _VALUES, "the weights and categories of the raw sample"),
        ("cleaned.parquet", _VALUES, "the retained rows after preprocessing"),
        ("set_aside.csv", _ROWS, "the outliers that the robust fit omitted"),
        ("steps/moments.npy", _PROFILES, "the moments: count, weight, mean, range and centred XᵀX"),
        ("columns.csv", _PROFILES, "each column's role, missing values and summary statistics"),
        ("steps/scaling.json", _AGGREGATES, "each variable's centre and scale"),
        ("scaled.parquet", _VALUES, "the scaled rows, Z"),
        ("steps/factor.npy", _VALUES, "the scaled rows over √(n − 1); empty unless the table is wide or short"),
        ("steps/row_weights.npy", _VALUES, "each row's fraction of the total weight, for the rows of factor.npy"),
        ("steps/gram.npy", _AGGREGATES, "the Gram matrix G = ZᵀZ/(n − 1), or ZZᵀ/(n − 1) for a wide table"),
        ("steps/gram.json", _AGGREGATES, "the trace of G, and whether the table is wide"),
        ("steps/eigenvalues.npy", _AGGREGATES, "the eigenvalues of G"),
        ("steps/eigenvectors.npy", _AGGREGATES, "the eigenvectors E of G, as the solver returned them"),
        ("steps/axes.npy", _AGGREGATES, "the principal axes: E with fixed signs, in terms of the variables"),
        ("steps/convergence.json", _AGGREGATES, "the solver's residual for each eigenpair and iteration"),
        ("verification.json", _AGGREGATES, "each check of the eigenpairs, with its value and bound"),
        ("steps/draw/*.extremes.npy", _VALUES, "the extreme scaled values of one batch"),
        ("steps/draw/*.npy", _VALUES, "one batch's part of the sample of scaled rows"),
        ("steps/draw/*.parquet", _ROWS, "the labels of one batch's sampled rows"),
        ("steps/survey/*.extremes.npy", _VALUES, "the extreme scaled values of one batch"),
        ("steps/survey/*.sample.npy", _VALUES, "one batch's part of the sample of scaled rows"),
        ("steps/survey/*.sample.parquet", _ROWS, "the labels of one batch's sampled rows"),
        ("steps/sample.npy", _VALUES, "a seeded sample of the scaled rows"),
        ("steps/sample_rows.parquet", _ROWS, "the labels and weights of the sampled rows"),
        ("steps/extremes.npy", _VALUES, "the extreme scaled values, for simulating a long table"),
        ("steps/parallel.json", _AGGREGATES, "the eigenvalue thresholds of parallel analysis"),
        ("steps/cross_validation.json", _AGGREGATES, "the held-out error for each number of components"),
        ("steps/clustering.json", _PROFILES, "the clusters' centres, stability and test of separation"),
        ("model.json", _AGGREGATES, "the model: schema, preprocessing, scaling, eigenvalues and control limits"),
        ("variance.csv", _AGGREGATES, "each component's eigenvalue and explained variance ratio"),
        ("eigenvectors.csv", _AGGREGATES, "the retained principal axes"),
        ("steps/advice.json", _AGGREGATES, "the settings recommended from the table's statistics"),
        ("steps/*scores/*.moments.npy", _PROFILES, "the moments of one batch's scores"),
        ("steps/*scores/*.parquet", _ROWS, "one batch's part of scores.parquet"),
        ("steps/score_moments*", _PROFILES, "the moments of the scores"),
        ("scores.parquet*", _ROWS, "each row's labels and scores"),
        ("steps/score_checks.json", _AGGREGATES, "the checks of the scores' covariance against the eigenvalues"),
        ("steps/rows/*", _ROWS, "one batch's part of rows.parquet"),
        ("steps/survey/*.labels.json", _PROFILES, "one batch's sums of scores by label"),
        ("steps/survey/*.counties.json", _PROFILES, "one batch's sums of scores by county"),
        ("steps/survey/*.sums.npy", _PROFILES, "cross-products of random groups of rows, for the bootstrap"),
        ("steps/survey/*.top.json", _ROWS, "one batch's highest and lowest rows on each component"),
        ("steps/survey/*.json", _ROWS, "one batch's outliers and influential rows"),
        ("rows.parquet*", _ROWS, "each row's T², Q, cos² and contributions"),
        ("outliers.csv", _ROWS, "the top rows by T² and by Q"),
        ("top_rows.csv", _ROWS, "the highest and lowest rows of each component"),
        ("steps/diagnosis.json", _ROWS, "the outliers, and the rows that determine a component"),
        ("steps/supplement.json", _AGGREGATES, "how much of each component a label explains"),
        ("supplementary.csv", _AGGREGATES, "the correlations of supplementary variables with the components"),
        ("clusters.csv", _ROWS, "each cluster's size, stability, distinguishing variables and typical rows"),
        ("cluster_variables.csv", _PROFILES, "the means of the variables in each cluster"),
        ("steps/cluster_descriptions.json", _ROWS, "each cluster's variables, labels and typical rows"),
        ("eta_squared.csv", _AGGREGATES, "the fraction of each component's variance that each variable explains"),
        ("groups.csv", _PROFILES, "the mean scores of each category"),
        ("counties.csv", _PROFILES, "the mean scores of each county"),
        ("loadings.csv", _AGGREGATES, "the correlations of the variables with the components"),
        ("contributions.csv", _AGGREGATES, "each variable's percentage of each component"),
        ("cos2.csv", _AGGREGATES, "the fraction of each variable's variance in each component"),
        ("communalities.csv", _AGGREGATES, "the fraction of each variable's variance in the retained components"),
        ("categories.csv", _PROFILES, "the position of each level of a categorical variable on the components"),
        ("retention.csv", _AGGREGATES, "each retention rule's threshold for each component"),
        ("steps/interpretation.json", _AGGREGATES, "the count by each retention rule, and the top loadings"),
        ("varimax.csv", _AGGREGATES, "the varimax-rotated loadings"),
        ("oblimin.csv", _AGGREGATES, "the oblimin-rotated pattern"),
        ("variance_intervals.csv", _AGGREGATES, "bootstrap intervals of the explained variance ratios"),
        ("loadings_lower.csv", _AGGREGATES, "the lower limits of the loadings' bootstrap intervals"),
        ("loadings_upper.csv", _AGGREGATES, "the upper limits of the loadings' bootstrap intervals"),
        ("steps/stability.json", _AGGREGATES, "how the bootstrap ran, and which components are distinct"),
        ("comparison.csv", _AGGREGATES, "the reconstruction error for each component count, with scikit-learn's"),
        ("steps/comparison.json", _AGGREGATES, "the agreement with scikit-learn and with the textbook solver"),
        ("steps/variants/*/status/*", _ROWS, "the variant's overrides, and why it failed if it did"),
        ("sensitivity.csv", _AGGREGATES, "the agreement of each component with its match in each variant"),
        ("rank_ranges.parquet", _ROWS, "each row's lowest and highest rank on each component, over the variants"),
        ("steps/sensitivity.json", _ROWS, "the comparison of the variants, and the rank ranges of the top rows"),
        ("steps/places.json", _PROFILES, "the labels that locate rows on the map, and the unmatched codes"),
        ("figures/variance.*", _AGGREGATES, "the scree plot"),
        ("figures/cumulative.*", _AGGREGATES, "the cumulative explained variance"),
        ("figures/cross_validation.*", _AGGREGATES, "the held-out error by number of components"),
        ("figures/eigenvectors.*", _AGGREGATES, "a plot of the eigenvectors"),
        ("figures/circle.*", _AGGREGATES, "the correlation circle"),
        ("figures/curves.*", _AGGREGATES, "the loadings as curves"),
        ("figures/intervals.*", _AGGREGATES, "the bootstrap intervals"),
        ("figures/categories.*", _PROFILES, "the map of categories"),
        ("figures/orthogonality.*", _AGGREGATES, "a plot of EᵀE − I"),
        ("figures/convergence.*", _AGGREGATES, "the solver's residuals"),
        ("figures/comparison.*", _AGGREGATES, "the reconstruction errors"),
        ("figures/sensitivity.*", _AGGREGATES, "the agreement of the components with those of the variants"),
        ("figures/scores.*", _ROWS, "the score plot"),
        ("figures/biplot.*", _ROWS, "the scores with the variables' arrows"),
        ("figures/outliers.*", _ROWS, "T² against Q"),
        ("figures/rotation.*", _VALUES, "the rows of a table of two variables, with the principal axes"),
        ("figures/map*", _ROWS, "the scores on a map"),
        ("figures/*", _ROWS, "a figure of the report"),
        ("results.xlsx", _ROWS, "the result tables as a workbook"),
        ("methods.md", _AGGREGATES, "a methods paragraph, with references"),
        ("report.html", _ROWS, "the report"),
        ("steps/findings.json", _ROWS, "the report's findings, for the index page"),
        ("estimator.json", _AGGREGATES, "the estimator's parameters that are not settings"),
        ("README.md", _AGGREGATES, "what the saved model discloses"),
    ]
]
# An artifact of a user's own rule may hold anything.
UNCATALOGED_ENTRY = CatalogEntry("*", _VALUES, "an output of a rule that is not part of this release")
_VARIANT_FILE_PATTERN = re.compile(r"steps/variants/[^/]+/(?P<name>[^/]+)")


def get_base_path(path: str) -> str:
    """Return the path of the artifact that corresponds to a variant's file in the analysis, or `path` for another."""
    if not (match := _VARIANT_FILE_PATTERN.fullmatch(path)):
        return path
    name = match["name"]
    if name == "measure.npy":
        return "steps/measure/all.npy"
    return name if name == "verification.json" or name.endswith((".csv", ".parquet")) else f"steps/{name}"


def find_catalog_index(path: str) -> int:
    """Return the index of the first entry that matches `path`, or `len(CATALOG)`."""
    base_path = get_base_path(path)
    return next((index for index, entry in enumerate(CATALOG) if fnmatchcase(base_path, entry.pattern)), len(CATALOG))


def describe_artifacts(manifest: Manifest) -> dict[str, CatalogEntry]:
    """Return the catalog entry of each artifact in `manifest` by path, in pipeline order."""
    entries, variants_index = [*CATALOG, UNCATALOGED_ENTRY], find_catalog_index("steps/variants/name/status/rule.json")
    indices = {path: find_catalog_index(path) for path in manifest.artifacts}

    def get_sort_key(path: str) -> tuple[int, str, int]:
        """The files of one variant stay together."""
        if path.startswith("steps/variants/"):
            return variants_index, path.split("/")[2], indices[path]
        return indices[path], "", 0

    return {path: entries[indices[path]] for path in sorted(indices, key=get_sort_key)}
