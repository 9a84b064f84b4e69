"""Render the HTML summary of a fitted model for notebooks."""

from html import escape

import numpy as np

from pcaflow.errors import format_count, format_list
from pcaflow.pipeline.in_memory.fitted_model import FittedModel
from pcaflow.statistics.outliers import find_largest_indices

MAX_COMPONENTS = 10
TOP_VARIABLE_COUNT = 3
MAX_NAME_LENGTH = 40


def render_summary(fitted: FittedModel) -> str:
    model = fitted.model
    variance_ratios, names = model.eigenvalues / model.total_variance, model.scaling.variables
    status = "verified" if fitted.verification else "loaded"
    headline = (
        f"{format_count(model.component_count, 'component')} of {format_count(len(names), 'variable')} "
        f"and {format_count(model.row_count, 'row')}, "
        f"explaining {variance_ratios.sum():.1%} of the variance "
        f"(scaling: {model.scaling.method}; {model.solver}, {status})"
    )
    rows = [_render_row("th", "", "Eigenvalue", "Explained variance", "Cumulative", "Largest eigenvector coefficients")]
    for index, component in enumerate(model.components.T[:MAX_COMPONENTS]):
        top_indices = find_largest_indices(np.abs(component).round(9), TOP_VARIABLE_COUNT).tolist()
        top_variables = [
            f"{_truncate_name(names[variable_index])} {component[variable_index]:+.2f}"
            for variable_index in top_indices
        ]
        statistics = (
            f"{model.eigenvalues[index]:.4g}",
            f"{variance_ratios[index]:.1%}",
            f"{variance_ratios[: index + 1].sum():.1%}",
        )
        rows.append(_render_row("td", f"PC{index + 1}", *statistics, ", ".join(top_variables)))
    items_by_title = {
        "Labels": model.labels,
        "Constant": model.scaling.constant_columns,
        "Excluded rows": [f"{count:,} ({reason})" for reason, count in fitted.dropped_counts.items()],
    }
    messages = [
        *(f"{title}: {format_list(items)}." for title, items in items_by_title.items() if items),
        *fitted.messages,
    ]
    if model.component_count > MAX_COMPONENTS:
        messages.insert(0, f"The first {MAX_COMPONENTS} components are shown.")
    paragraphs = "".join(f"<p>{_escape_text(message)}</p>" for message in messages)
    # These classes stop MathJax from typesetting a name such as $a$.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>PCA</b>: {_escape_text(headline)}</p>'
        f"<table>{''.join(rows)}</table>{paragraphs}</div>"
    )


def _render_row(tag: str, *cells: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{_escape_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _truncate_name(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH // 2]}…{name[-MAX_NAME_LENGTH // 2 :]}"


def _escape_text(text: str) -> str:
    """Escape `text`. JupyterLab pairs dollar signs regardless of the CSS class, but not across elements."""
    return escape(text).replace("$", "<span>$</span>")
