"""Write the methods paragraph of a paper from the stored results, so that it describes what ran."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pcaflow.errors import format_count, format_list
from pcaflow.numerics.spectrum import DEFAULT_VARIANCE_RATIO, MAX_DEFAULT_COMPONENTS, MIN_DEFAULT_COMPONENTS
from pcaflow.preprocessing.categories import IndicatorEncoder, ValueLabelDecoder
from pcaflow.preprocessing.counts import VarianceStabilizer
from pcaflow.preprocessing.feature_selection import TopVarianceSelector
from pcaflow.preprocessing.imputation import LowRankImputer, MeanImputer
from pcaflow.preprocessing.nondetects import CensoredNormalImputer, SubstitutionImputer
from pcaflow.preprocessing.ranks import RankTransformer
from pcaflow.preprocessing.robust import COVERAGE, RobustOutlierDetector
from pcaflow.preprocessing.spectra import SavitzkyGolayFilter, StandardNormalVariate
from pcaflow.preprocessing.transformer import Transformer
from pcaflow.preprocessing.transforms import CenteredLogRatio, LogTransformer
from pcaflow.report.blocks import Section, TemplateBlock
from pcaflow.report.cluster_section import describe_cluster_method
from pcaflow.report.context import ReportContext
from pcaflow.report.display_names import DisplayNames
from pcaflow.report.markdown import escape_markdown, format_bullets
from pcaflow.report.references import list_references
from pcaflow.report.sensitivity_section import describe_sensitivity_method
from pcaflow.table import columns

METHODS_FILE = "methods.md"
_LOGARITHM_NAMES = {
    "log": "natural logarithms",
    "log10": "base-10 logarithms",
    "log2": "base-2 logarithms",
    "log1p": "log(1 + x)",
}
_SUBSTITUTES = {"half": "half of their limit", "limit": "their limit", "zero": "zero"}
_SCALING_SENTENCES = {
    "standardize": "were centred and scaled to unit variance",
    "center": "were centred but not scaled",
    "none": "were neither centred nor scaled",
}
_SOLVERS = {
    "repeated squaring": "power iteration with repeated squaring and deflation (Golub & Van Loan, 2013)",
    "block iteration": "Chebyshev-filtered subspace iteration (Zhou et al., 2006)",
    "LAPACK": "LAPACK (Anderson et al., 1999)",
}
_ROLE_PHRASES = {
    columns.ROLE_LABEL: "Used only as labels",
    columns.ROLE_EXCLUDED: "Excluded",
    columns.ROLE_SUPPLEMENTARY: "Supplementary variables, which did not enter the fit",
    columns.ROLE_SUPPLEMENTARY_CATEGORY: "Supplementary categories, which did not enter the fit",
}


@dataclass(frozen=True)
class MethodsText:
    paragraph: str
    references: list[str]

    def format_markdown(self) -> str:
        return f"# Methods\n\n{escape_markdown(self.paragraph)}\n\n## References\n\n{format_bullets(self.references)}"


def build_methods_text(context: ReportContext) -> MethodsText:
    stages = (
        _describe_table,
        _describe_preprocessing,
        _describe_fit,
        _describe_statistics,
        describe_cluster_method,
        describe_sensitivity_method,
        _describe_software,
    )
    paragraph = " ".join(sentence for describe_stage in stages for sentence in describe_stage(context))
    return MethodsText(paragraph, list_references(paragraph))


def write_methods(context: ReportContext, path: Path) -> MethodsText:
    """Write methods.md to `path`, and make it available to the page as a download."""
    methods = build_methods_text(context)
    path.write_text(methods.format_markdown(), encoding="utf-8")
    context.written_paths[METHODS_FILE] = path
    return methods


def build_methods_section() -> Section:
    """The page's template variable `methods` supplies the text."""
    return Section("methods", "Methods", [TemplateBlock("methods")])


def _describe_table(context: ReportContext) -> Iterator[str]:
    table, params, display_names = context.table, context.files.params, context.display_names
    files = list(dict.fromkeys(shard.file for shard in table.shards))
    source = files[0] if len(files) == 1 else format_count(len(files), "file")
    if table.source_format.sheet:
        source += f" (sheet {table.source_format.sheet})"
    yield f"The {'synthetic ' if params['synthetic'] else ''}data were read from {source}."
    if params["samples"] == "columns":
        yield "The table was transposed, as its samples were in columns."
    if pivot := params["pivot"]:
        repeats = f", taking the {pivot['repeats']} of repeated measurements" if pivot.get("repeats") else ""
        yield (
            f"The values of {pivot['values']} were pivoted to one row for each {format_list(pivot['by'])} and one"
            f" column for each {pivot['names']}{repeats}."
        )
    if params["has_metadata"]:
        yield "A table of sample metadata was joined to it."
    dropped_count, retained_count = sum(table.dropped_counts.values()), table.retained_row_count
    if dropped_count:
        reasons = format_list([f"{reason}: {count:,}" for reason, count in table.dropped_counts.items()], 12)
        yield (
            f"Of {format_count(retained_count + dropped_count, 'row')}, {retained_count:,} were retained and"
            f" {dropped_count:,} dropped ({reasons})."
        )
    else:
        yield f"All {format_count(retained_count, 'row')} were retained."
    analyzed_names = display_names.get_names([*table.variables, *table.categories])
    yield (
        f"Of {format_count(len(table.names), 'column')}, {len(analyzed_names):,} entered the analysis"
        f" ({format_list(analyzed_names, 12)})."
    )
    for role, phrase in _ROLE_PHRASES.items():
        names = [
            f"{context.get_display_name(column.name)} ({column.reason})".removesuffix(f" ({columns.REASON_CONFIGURED})")
            for column in table.non_variable_columns
            if column.role == role
        ]
        if names:
            yield f"{phrase}: {format_list(names, 12)}."
    for name in table.get_names_by_role(columns.ROLE_WEIGHT):
        yield f"Rows were weighted by {display_names.get_name(name)}."


def _describe_preprocessing(context: ReportContext) -> Iterator[str]:
    preprocessor, scaling = context.model.preprocessor, context.model.scaling
    for step in preprocessor.steps:
        yield from describe_step(step, preprocessor.input_names, context.display_names)
    for step in preprocessor.supplementary.steps if preprocessor.supplementary else ():
        yield from describe_step(step, [], context.display_names)
    if constant_names := [name for name in scaling.constant_columns if name not in scaling.variables]:
        yield f"Constant columns were removed: {format_list(context.display_names.get_names(constant_names))}."
    if not preprocessor.categories:
        yield f"The {format_count(len(scaling.variables), 'variable')} {_SCALING_SENTENCES[scaling.method]}."
    elif preprocessor.input_names:
        yield f"The numeric variables {_SCALING_SENTENCES[scaling.method]}."


def describe_step(step: Transformer, input_names: Sequence[str], display_names: DisplayNames) -> Iterator[str]:
    """Yield the sentences for one fitted `step` of a preprocessor whose numeric inputs are `input_names`."""

    def format_names(names: Sequence[str]) -> str:
        return (
            "all numeric variables" if set(names) == set(input_names) else format_list(display_names.get_names(names))
        )

    def format_value_count(counts: Mapping[str, int]) -> str:
        return f"{sum(counts.values()):,} in {format_count(sum(map(bool, counts.values())), 'column')}"

    match step:
        case SubstitutionImputer():
            yield (
                f"Censored values ({format_value_count(step.censoring_summary.censored_counts)}) were replaced by"
                f" {_SUBSTITUTES[step.rule]}"
                + ("." if step.rule == "limit" else " if they were below it, and by the limit if above.")
            )
        case CensoredNormalImputer():
            scale = " to the logarithms" if step.log_transformer.function_names else ""
            yield (
                f"Censored values ({format_value_count(step.censoring_summary.censored_counts)}) were replaced by their"
                f" conditional expectations under a multivariate normal distribution fitted{scale} by"
                " expectation–maximisation (Dempster et al., 1977)."
            )
        case LogTransformer():
            for function_name, description in _LOGARITHM_NAMES.items():
                if names := [name for name, function in step.function_names.items() if function == function_name]:
                    yield f"The values of {format_names(names)} were transformed to {description}."
        case RankTransformer():
            yield f"The values of {format_names(list(step.distributions))} were replaced by their average ranks."
        case CenteredLogRatio():
            yield f"The {step.part_count:,} parts were transformed to centred log-ratios (Aitchison, 1983)."
        case StandardNormalVariate():
            yield "Each row was transformed to its standard normal variate (Barnes et al., 1989)."
        case SavitzkyGolayFilter():
            yield (
                f"A Savitzky–Golay filter (Savitzky & Golay, 1964) was applied along each row, with a window of"
                f" {step.window} points, polynomial degree {step.degree} and derivative order {step.derivative}."
            )
        case VarianceStabilizer():
            yield (
                "Counts were normalised for depth and variance-stabilised as in DESeq2 (Love et al., 2014), blind to"
                " the design, with dispersions from PyDESeq2 (Muzellec et al., 2023) and the fitted trend"
                f" {step.asymptotic_dispersion:.3g} + {step.extra_poisson:.3g}/mean."
            )
        case TopVarianceSelector():
            yield (
                f"Of {step.input_column_count:,} variables, the {len(step.selected_names):,} with the largest variance"
                f" were kept ({step.variance_fraction:.1%} of the total)."
            )
        case IndicatorEncoder():
            method = (
                "factor analysis of mixed data (Pagès, 2014)"
                if step.numeric_column_count
                else "multiple correspondence analysis (Greenacre & Blasius, 2006)"
            )
            yield (
                f"The {sum(map(len, step.level_fractions.values())):,} levels of"
                f" {format_names(list(step.level_fractions))} were coded as indicators, centred and divided by the"
                f" square root of their frequency, as in {method}."
            )
        case MeanImputer() | LowRankImputer() if not any(step.missing_counts.values()):
            return
        case MeanImputer():
            yield f"Missing values ({format_value_count(step.missing_counts)}) were replaced by their column's mean."
        case LowRankImputer():
            yield (
                f"Missing values ({format_value_count(step.missing_counts)}) were imputed by regularised iterative PCA"
                f" with {format_count(step.model.loadings.shape[1], 'component')} (Josse & Husson, 2016)."
            )
        case RobustOutlierDetector():
            yield (
                "Outliers were identified by their score and orthogonal distances from a robust subspace of"
                f" {format_count(len(step.variances), 'component')}, following ROBPCA (Hubert et al., 2005), at"
                f" {COVERAGE:.1%} limits; this omitted {format_count(step.training_outlier_count, 'row')} from the"
                " fit, and all rows were scored."
            )
        case ValueLabelDecoder():
            yield "Category codes were replaced by their value labels."
        case _:
            yield from step.format_notes()
    if sample_size := getattr(step, "sample_size", None):
        yield f"That step was fitted to a random sample of {sample_size:,} rows."


def _describe_fit(context: ReportContext) -> Iterator[str]:
    model, requested = context.model, context.files.params["components"]
    matrix = "rows' cross-product matrix" if context.is_wide else "variables' cross-product matrix"
    if not (context.is_wide or model.preprocessor.categories or model.scaling.method == "none"):
        matrix = "correlation matrix" if model.scaling.method == "standardize" else "covariance matrix"
    yield (
        f"Principal components (Jolliffe & Cadima, 2016) of {format_count(model.row_count, 'row')} were computed from"
        f" the {matrix} by {_SOLVERS.get(model.solver, model.solver)}, and the eigenpairs were verified by their"
        " residuals and orthonormality."
    )
    if flipped_indices := context.convergence.flipped_indices:
        names = format_list([f"PC{index + 1}" for index in flipped_indices])
        yield f"Signs were aligned with a reference model, which reversed {names}."
    if requested is None:
        rule = (
            f"the number that explains {DEFAULT_VARIANCE_RATIO:.0%} of the variance, limited to between"
            f" {MIN_DEFAULT_COMPONENTS} and {MAX_DEFAULT_COMPONENTS} and to the rank"
        )
    elif isinstance(requested, float):
        rule = f"the smallest number that explains {100 * requested:g}% of the variance"
    elif model.selection_rule == "minimum":
        rule = f"the minimum, as {_describe_rule(context, requested)} found none"
    elif requested in ("parallel", "cv"):
        rule = f"the number chosen by {_describe_rule(context, requested)}"
    else:
        rule = "a number set by the analyst" if requested == model.component_count else "the rank of the table"
    ratio = sum(context.explained_variance_ratio[: model.component_count])
    yield f"We retained {format_count(model.component_count, 'component')} ({ratio:.1%} of the variance): {rule}."
    recommendation_rule = context.interpretation.recommendation_rule
    if recommendation_rule and requested not in ("parallel", "cv"):
        rule_count = context.interpretation.rule_counts[recommendation_rule]
        yield (
            f"For comparison, {_describe_rule(context, recommendation_rule)} supported"
            f" {'at least ' * rule_count.is_lower_bound}{format_count(rule_count.component_count, 'component')}."
        )
    if rotation := context.interpretation.rotation:
        yield "The retained components were rotated by " + (
            "varimax with Kaiser normalisation (Kaiser, 1958)."
            if rotation.method == "varimax"
            else "direct oblimin with γ = 0 and no normalisation (Jennrich & Sampson, 1966)."
        )


def _describe_rule(context: ReportContext, rule: str) -> str:
    if rule == "cv" and (validation := context.cross_validation):
        return (
            f"{validation.fold_count}-fold cross-validation of held-out values in"
            f" {format_count(validation.row_count, 'row')} (Bro et al., 2008)"
        )
    if rule == "parallel":
        parallel = context.parallel
        replicates = "simulated tables" if parallel.is_simulated else "permutations"
        return (
            f"parallel analysis (Horn, 1965; Buja & Eyuboglu, 1992) at the 95th percentile of"
            f" {parallel.replicate_count:,} {replicates}"
        )
    return "the broken-stick rule (Jackson, 1993)"


def _describe_statistics(context: ReportContext) -> Iterator[str]:
    bootstrap, limits = context.stability, context.model.limits
    if bootstrap.resample_count and not (bootstrap.absence_reasons and all(bootstrap.absence_reasons)):
        units = f"{bootstrap.group_count:,} random groups of rows" if bootstrap.group_count else "the rows"
        yield (
            f"The 95% intervals of the loadings and explained variance ratios come from {bootstrap.resample_count:,}"
            f" bootstrap resamples (Efron, 1979) of {units}, and span both the percentile and the basic interval."
        )
    if names := list(context.limited_statistics.values()):
        yield (
            f"Rows were flagged by {' and '.join(names)} (Jackson & Mudholkar, 1979), against limits estimated from the"
            f" table's own distances at α = {limits['alpha']:g}."
        )


def _describe_software(context: ReportContext) -> Iterator[str]:
    params = context.files.params
    versions = params["versions"]
    has_vst = any(isinstance(step, VarianceStabilizer) for step in context.model.preprocessor.steps)
    yield (
        f"The analysis used pcaflow {versions['pcaflow']} with Python {versions['python']},"
        f" {f'PyDESeq2 {versions["pydeseq2"]}, ' if has_vst else ''}NumPy {versions['numpy']} (Harris et al., 2020),"
        f" SciPy {versions['scipy']} (Virtanen et al., 2020) and Snakemake {versions['snakemake']}"
        f" (Mölder et al., 2021), and the random seed {params['seed']}."
    )
