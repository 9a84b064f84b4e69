"""Helpers for the tests that open a page in a browser."""

import os
import shutil

import numpy as np
import pytest

CHROMIUM_PATH = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FIREFOX_PATH = os.environ.get("FIREFOX")  # overrides Chromium. Debian's build supports Playwright 1.58, not 1.66
requires_chromium = pytest.mark.skipif(
    bool(FIREFOX_PATH), reason="Playwright cannot control history, downloads or printing in stock Firefox"
)
PHONE_OPTIONS = {"viewport": {"width": 390, "height": 800}}


def evaluate_chart(page, expression):
    return page.evaluate(f"(chart => {expression})(Chart.getChart(document.querySelector('canvas')))")


def get_axis_limits(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return np.array(evaluate_chart(page, "['x', 'y'].map(axis => [chart.scales[axis].min, chart.scales[axis].max])"))
