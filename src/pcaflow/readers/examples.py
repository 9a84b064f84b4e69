"""Synthetic data for the bundled examples, the tests and the benchmarks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from openpyxl import Workbook
from openpyxl.utils import get_column_letter

from pcaflow.bundle import ROOT
from pcaflow.numerics.arrays import Array, Indices
from pcaflow.table.writing import save_workbook, write_csv

NATA_FULL_SIZE = {"states": 53, "counties": 3223, "tracts": 73_450}  # with the US total, EPA's 76,727 rows
_STATE_PREFIXES = ("Alder", "Brack", "Cinder", "Dun", "Ember", "Fallow", "Gorse", "Harrow", "Isen")
_STATE_SUFFIXES = ("mark", "holm", "reach", "fell", "wold", "mere")


def write_correlated_gaussian(path: Path) -> None:
    """Write 1,000 samples of a correlated bivariate normal distribution as CSV."""
    points = np.random.default_rng(1).standard_normal((1000, 2)) @ np.array([[1.6, 1.0], [-0.45, 0.75]])
    write_csv(path, ["x", "y"], points.tolist())


def write_nata_workbook(path: Path, states: int = 12, counties: int = 150, tracts: int = 3000) -> None:
    """Write a workbook with EPA's header, and with US, state and county aggregate rows among the tracts.

    `states`, `counties` and `tracts` are the number of each to generate.
    """
    header = (ROOT / "resources" / "nata2014_header.txt").read_text(encoding="utf-8").splitlines()
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("SYNTHETIC")
    sheet.append(header)
    # Rows are inserted as XML, which takes seconds at full size; openpyxl takes over a minute.
    rows = enumerate(_iter_nata_rows(len(header) - 7, states, counties, tracts), start=2)
    column_letters = [get_column_letter(number) for number in range(1, len(header) + 1)]
    xml = "".join(
        f'<row r="{number}">'
        + "".join(map(_format_cell_xml, (f"{letter}{number}" for letter in column_letters), row, strict=False))
        + "</row>"
        for number, row in rows
    ).encode()
    save_workbook(workbook, path, lambda sheet_xml: sheet_xml.replace(b"</sheetData>", xml + b"</sheetData>"))


def _format_cell_xml(reference: str, value: object) -> str:
    if isinstance(value, str):
        return f'<c r="{reference}" t="inlineStr"><is><t>{value}</t></is></c>'
    return f'<c r="{reference}"><v>{value:.16g}</v></c>'


def simulate_hazards(rng: np.random.Generator, state_indices: Indices, pollutant_count: int) -> Array:
    """Return zero-inflated log-normal values of shape (row_count, pollutant_count).

    They span nine orders of magnitude, and share a few weak latent factors.
    """
    row_count = len(state_indices)
    factors = (
        rng.standard_normal((row_count, 5))
        + 0.6 * rng.standard_normal((int(state_indices.max()) + 1, 5))[state_indices]
    )
    factor_indices = np.arange(pollutant_count) % 9  # the last four groups are independent
    loadings = np.array([0.85, 0.7, 0.6, 0.5, 0.4, 0, 0, 0, 0])[factor_indices]
    latent = loadings * factors[:, factor_indices % 5] + np.sqrt(1 - loadings**2) * rng.standard_normal(
        (row_count, pollutant_count)
    )
    values = np.exp(latent * rng.uniform(0.6, 1.5, pollutant_count)) * 10 ** rng.uniform(-9, -1.5, pollutant_count)
    values[latent < np.where(rng.random(pollutant_count) < 0.55, rng.uniform(-0.3, 1.2, pollutant_count), -9)] = 0
    return values


def _iter_nata_rows(
    pollutant_count: int, state_count: int, county_count: int, tract_count: int
) -> Iterator[list[object]]:
    rng = np.random.default_rng(2014)
    county_indices = np.sort(
        np.concatenate([np.arange(county_count), rng.integers(county_count, size=tract_count - county_count)])
    )
    state_indices = county_indices * state_count // county_count
    populations = rng.integers(800, 9000, tract_count)
    values = simulate_hazards(rng, state_indices, pollutant_count)

    def build_row(location: list[str], fips: str, tract: int, row_selector: Any) -> list[object]:
        mean = np.average(values[row_selector], axis=0, weights=populations[row_selector])
        return [*location, fips, f"{fips}{tract:06d}", int(populations[row_selector].sum()), mean.sum(), *mean.tolist()]

    yield build_row(["US", "Entire US", "Entire US"], "00000", 0, slice(None))
    for state in range(state_count):
        name, region = _STATE_PREFIXES[state % 9] + _STATE_SUFFIXES[state // 9], f"Region {state % 10 + 1}"
        yield build_row([name, region, "Entire State"], f"{state + 1:02d}000", 0, state_indices == state)
        for county_offset, county in enumerate(np.unique(county_indices[state_indices == state])):
            location, fips = (
                [name, region, f"Synthetic County {county + 1}"],
                f"{state + 1:02d}{2 * county_offset + 1:03d}",
            )
            yield build_row(location, fips, 0, county_indices == county)
            for tract, row_index in enumerate(np.flatnonzero(county_indices == county), start=1):
                yield build_row(location, fips, 100 * tract, [row_index])
