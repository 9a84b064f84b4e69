"""The report's appendix: verification checks, solver diagnostics, method and provenance."""

from dataclasses import astuple

from pcaflow.report.blocks import (
    Block,
    CollapsibleBlock,
    FigureBlock,
    ListBlock,
    ReportTable,
    Section,
    TextBlock,
    format_cell,
)
from pcaflow.report.context import ReportContext
from pcaflow.report.summary import SCALING_DESCRIPTIONS

SOLVER_DESCRIPTIONS = {
    "repeated squaring": (
        "Power iteration found every eigenpair. It squares G repeatedly until the residual is at rounding level, and"
        " removes each found direction with a Householder reflection."
    ),
    "block iteration": "Block power iteration with a Chebyshev filter found the leading eigenpairs.",
    "LAPACK": "LAPACK found the eigenpairs, as power iteration would be slow for so many. The same checks apply.",
}


def build_verification_section(context: ReportContext) -> Section:
    is_rank_exact = context.verification.complete or context.spectrum.rank < len(context.explained_variance_ratio)
    text = (
        f"The eigensolver was {context.convergence.method}, and the numerical rank is"
        f" {'' if is_rank_exact else 'at least '}{context.spectrum.rank}."
    )
    blocks: list[Block] = [
        TextBlock(f"All {len(context.checks)} numerical checks passed. A failed check would have stopped the run."),
        CollapsibleBlock("Solver diagnostics and numerical checks", [TextBlock(text), *_build_check_blocks(context)]),
        CollapsibleBlock("Comparison with other implementations", _build_comparison_blocks(context)),
        CollapsibleBlock("Method and provenance", _build_method_blocks(context)),
    ]
    return Section("proof", "Appendix: numerical verification", blocks)


def _build_check_blocks(context: ReportContext) -> list[Block]:
    check_rows = [
        [check.name.replace("_", " "), check.meaning, check.value, check.bound, check.passed]
        for check in context.checks
    ]
    error_bounds = enumerate(context.verification.axis_error_bounds[: context.component_count], start=1)
    return [
        ReportTable(
            "Numerical checks, recomputed from the stored arrays. G is the Gram matrix, E its eigenvectors, and"
            " λ₁ its largest eigenvalue.",
            ["Check", "Measures", "Value", "Bound", "Passed"],
            check_rows,
            ["verification.json"],
            ".1e",
        ),
        ReportTable(
            "Error bounds of the eigenvectors. An eigenvector of a repeated eigenvalue is not unique.",
            ["Component", "Maximum sine of the angle", "Unique"],
            [[f"PC{number}", bound, bound < 1] for number, bound in error_bounds],
            ["verification.json"],
            ".1e",
            is_collapsed=True,
        ),
        FigureBlock(
            "orthogonality",
            "Orthogonality error EᵀE − I, which is zero in exact arithmetic.",
            f"Heat map of EᵀE − I, whose largest entry is {context.checks[0].value:.1e}.",
        ),
        FigureBlock(
            "convergence",
            "Convergence: the residual of each eigenpair by iteration. A small eigengap needs more iterations.",
            "Line chart of residuals falling to rounding level.",
        ),
    ]


def _build_comparison_blocks(context: ReportContext) -> list[Block]:
    component_counts, errors = context.load_matrix("comparison.csv")
    rows = [
        [int(component_count), *(format_cell(error, ".6f" if 1e-3 <= error < 1e9 else ".6e") for error in row)]
        for component_count, row in zip(component_counts, errors.tolist(), strict=True)
    ]
    text = (
        "The reconstruction error is the mean squared distance of the rows from their reconstruction with k components,"
        " in the analysed units. pcaflow and scikit-learn (full SVD) must agree to rounding error. The uncentred"
        " original uses the eigenvectors of XᵀX without centring, so its first component may represent the mean."
    )
    if context.comparison.row_count < context.row_count:
        text += (
            f" All three were refitted to a seeded sample of {context.comparison.row_count:,}"
            f" of the {context.row_count:,} rows."
        )
    if context.model.scaling.method == "none" or context.table.cleaning.weights:
        text += (
            " scikit-learn always centres and takes no weights, so it was given the rows and their negations,"
            " which is an equivalent problem."
        )
    header = ["k", "pcaflow", "scikit-learn", "Uncentred original"]
    blocks: list[Block] = [
        TextBlock(text),
        FigureBlock(
            "comparison",
            "Reconstruction error against the number of components.",
            "Line chart in which pcaflow's and scikit-learn's errors coincide, beside the uncentred original's.",
            ["comparison.csv"],
        ),
        ReportTable("Mean squared reconstruction error.", header, rows, ["comparison.csv"]),
    ]
    if solvers := context.comparison.solver_accuracies:
        caption = (
            "The solver compared with textbook power iteration. The textbook solver starts from all ones, stops after"
            " 100 iterations or a change below 1e-5, and discards eigenvalues below 1e-5."
        )
        header = ["Solver", "Pairs found", "max |EᵀE − I|", "max ‖Ge − λe‖ / λ₁", "Pairs out of order"]
        blocks.append(
            ReportTable(caption, header, [[name, *astuple(row)] for name, row in solvers.items()], format_spec=".1e")
        )
    return blocks


def _build_method_blocks(context: ReportContext) -> list[Block]:
    matrix_text = f"The fitted rows form Z, whose columns are {SCALING_DESCRIPTIONS[context.model.scaling.method]}."
    if weight_column := context.table.cleaning.weights:
        matrix_text += f" Each row is weighted by {context.get_display_name(weight_column)}, scaled to average 1."
    gram_text = (
        "G = ZᵀZ/(n − 1) was summed over blocks of rows, each centred first, so that large offsets cost no accuracy."
    )
    if context.is_wide:
        gram_text = (
            "With more columns than rows, G = ZZᵀ/(n − 1) was decomposed, and its eigenvectors were mapped back by Zᵀ."
        )
    scores_text = "The scores are Z times the eigenvectors, and their variances are the eigenvalues."
    return [
        ListBlock([matrix_text, gram_text, SOLVER_DESCRIPTIONS[context.convergence.method], scores_text]),
        TextBlock(
            "Each step is a Snakemake rule with stored inputs and outputs; “snakemake --rulegraph” draws their graph."
            " In the results directory, manifest.json records every file's hash, settings and library versions, and"
            " “pcaflow audit” checks them all."
        ),
    ]
