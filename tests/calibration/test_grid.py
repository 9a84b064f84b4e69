"""The calibration harness, and the quick subset of each statistic's grid."""

import pytest

from calibration.grid import Metric, Statistic, load_statistics, run_cell
from calibration.markdown import format_results
from calibration.tables import Cell

STATISTICS = load_statistics()
QUICK_CELLS = [(name, cell) for name, statistic in STATISTICS.items() for cell in statistic.quick_cells]


@pytest.mark.parametrize(("name", "cell"), QUICK_CELLS, ids=str)
def test_quick_cell_meets_its_bounds(name, cell):
    statistic = STATISTICS[name]
    result = run_cell(statistic, cell, statistic.quick_replicate_count)
    assert result.values and not result.errors
    assert not result.failed_metrics, result.values


def test_verdict_allows_for_simulation_error():
    false_rate, coverage = Metric("false", maximum=0.1), Metric("coverage", minimum=0.9)
    assert false_rate.is_met([1] * 4 + [0] * 16)
    assert not false_rate.is_met([1] * 8 + [0] * 12)
    assert coverage.is_met([0.8, 0.95, 0.85, 0.95])
    assert not coverage.is_met([0.8, 0.81, 0.79, 0.8])


def test_table_marks_failed_absent_and_skipped_cells():
    metrics = [Metric("false", maximum=0.1), Metric("power")]
    statistic = Statistic("Test", metrics, lambda cell, rng: {"false": 1}, lambda cell: 5, [])
    results = [run_cell(statistic, Cell("clr", "tall", name)) for name in ("gaussian", "zero_inflated")]
    text = format_results(statistic, results)
    assert "| clr | **100** / absent (5) | n/a |" in text
    assert "zero has no log-ratio" in text
