"""Format the results of one statistic as the Markdown table of docs/method.md."""

from collections.abc import Sequence

import numpy as np

from calibration.grid import CellResult, Metric, Statistic


def format_results(statistic: Statistic, results: Sequence[CellResult]) -> str:
    """Return a table with a row per method and a column per shape and distribution, then the pooled rates."""
    by_key = {(result.cell.method, result.cell.shape, result.cell.distribution): result for result in results}
    columns = list(dict.fromkeys(key[1:] for key in by_key))
    header = ["Method", *(f"{shape}, {distribution.replace('_', '-')}" for shape, distribution in columns)]
    rows = [header, ["---"] * len(header)]
    for method in dict.fromkeys(key[0] for key in by_key):
        rows.append([method, *(_format_cell(statistic, by_key[method, *column]) for column in columns)])
    simulated = [result for result in results if not result.skip_reason]
    pooled = (
        f"{metric.name} {100 * np.mean(values):.1f}%"
        for metric in statistic.metrics
        if (values := [np.mean(result.values[metric.name]) for result in simulated if metric.name in result.values])
    )
    lines = [
        f"{statistic.title}, in percent: {' / '.join(map(_format_metric, statistic.metrics))}.",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
        "",
        f"The replicate count is in parentheses. Mean over the cells: {', '.join(pooled)}.",
        f"Cells that miss a bound beyond simulation error (bold): {count_failures(results)} of {len(simulated)}.",
    ]
    if reasons := dict.fromkeys(result.skip_reason for result in results if result.skip_reason):
        lines.append(f"Not simulated (n/a): {'; '.join(reasons)}.")
    if rejected := [f"{result.cell} ({len(result.errors)})" for result in simulated if result.errors]:
        lines.append(f"Replicates that the fit rejected with an error: {', '.join(rejected)}.")
    return "\n".join(lines)


def count_failures(results: Sequence[CellResult]) -> int:
    return sum(bool(result.failed_metrics) for result in results)


def _format_metric(metric: Metric) -> str:
    if metric.maximum is not None:
        return f"{metric.name} (at most {100 * metric.maximum:g})"
    return metric.name if metric.minimum is None else f"{metric.name} (at least {100 * metric.minimum:g})"


def _format_cell(statistic: Statistic, result: CellResult) -> str:
    if result.skip_reason:
        return "n/a"
    if not result.values:
        return "rejected" if len(result.errors) == result.replicate_count else "absent"
    rates = " / ".join(_format_rate(result, metric.name) for metric in statistic.metrics)
    return f"{rates} ({result.replicate_count})"


def _format_rate(result: CellResult, name: str) -> str:
    if name not in result.values:
        return "absent"
    percent = 100 * np.mean(result.values[name])
    text = f"{round(percent, 1 if percent < 10 else 0):g}"
    return f"**{text}**" if name in result.failed_metrics else text
