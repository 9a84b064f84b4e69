"""The report's sentences and tables. All data are synthetic."""

import html
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pcaflow
from pcaflow.preprocessing.units import derive_output_units
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.report.text_relabeling import relabel_message
from tests.report.test_pages import read_findings, run_analysis
from tests.support import make_example_frame, read_csv


def read_table(results_directory, caption):
    """Return the HTML of each cell, by row, of the first table whose caption starts with `caption`."""
    page = (results_directory / "report.html").read_text()
    table = re.search(rf"</b> {re.escape(caption)}.*?<tbody>(.*?)</tbody>", page, re.DOTALL)[1]
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in re.findall(r"<tr>.*", table)]


def test_report_names_every_main_variable_with_its_sign_and_display_name(tmp_path):
    rng = np.random.default_rng(0)
    factors, names = rng.normal(size=(244, 2)), [f"code{index:02d}" for index in range(14)]
    coefficients = np.array([[1] * 7 + [-1] * 2 + [0] * 5, [0] * 9 + [1] * 5])
    frame = pd.DataFrame(np.exp(factors @ coefficients + 0.6 * rng.normal(size=(244, 14))), columns=names)
    frame["district"] = [f"d{rank // 4:02d}" for rank in factors[:, 1].argsort().argsort()]
    frame["well"] = [f"<i>w{index}" for index in range(244)]
    frame.loc[0, "code03"] = np.nan
    display_names = {name: f"Metal <{name[4:]}>" for name in names}
    results_directory = run_analysis(
        tmp_path, frame, samples="rows", transform="log", components=2, varimax=True, display_names=display_names
    )
    sentences, loadings = read_findings(results_directory), read_csv(results_directory / "varimax.csv", index_col=0)
    main_loadings = loadings["RC1"][:9].rename(display_names).map(lambda value: f"{value:+.2f}".replace("-", "−"))
    assert dict(re.findall(r"(Metal <\d+>) \((.*?)\)", sentences[2])) == main_loadings.to_dict()
    assert any(sentence.startswith("district (61 groups) is associated with RC2") for sentence in sentences)
    assert not re.search(r"code\d", " ".join(sentences))
    rows = read_table(results_directory, "Loadings after varimax")
    assert [html.unescape(row[0]) for row in rows if "<b>" in row[1]] == list(main_loadings.index)
    top_rows = read_csv(results_directory / "top_rows.csv").query("component == 'RC2' and rank == 1")
    first_row = read_table(results_directory, "The rows with the highest and the lowest scores on RC2")[0]
    assert first_row[1::2] == [html.escape(name) for name in top_rows["name"]]
    assert len(read_table(results_directory, "Mean scores by district")) == 61
    assert read_table(results_directory, "Descriptive statistics")[0][1:3] == ["code00", "log"]
    sheet_rows = list(openpyxl.load_workbook(results_directory / "results.xlsx")["Top rows"].values)
    assert (len(sheet_rows), sheet_rows[-20]) == (161, pytest.approx(tuple(top_rows.iloc[1])))
    page = (results_directory / "report.html").read_text()
    assert not any(title.endswith("?") for title in re.findall(r"<h2>(.*?)</h2>", page))
    assert re.search(r'<details class="fold"><summary>Solver diagnostics(?:(?!"fold").)*figure-convergence', page, re.S)


def test_excluded_rows_are_named_by_county_and_unassociated_category_is_reported(tmp_path):
    codes = load_county_boundaries().codes[:60]
    frame = make_example_frame(60).drop(columns="site").assign(FIPS=codes, season=["wet", "dry"] * 30)
    frame.loc[1, "depth"], frame.loc[2, ["flow", "ph"]] = np.nan, [900, -900]
    results_directory = run_analysis(tmp_path, frame, robust=True, components=2, supplementary=["season"])
    assert read_table(results_directory, "The excluded rows")[0][-1] == "Baldwin County, AL (01003)"
    assert ["4", "Barbour County, AL (01005)"] in read_table(results_directory, "The outliers that the robust fit")
    assert "season (2 groups) has no clear association" in " ".join(read_findings(results_directory))


def test_sentence_on_spectra_names_bands(tmp_path):
    rng, wavelengths = np.random.default_rng(0), np.arange(900, 1100, 2)
    profile = np.exp(-(((wavelengths - 950) / 12) ** 2)) - 0.8 * np.exp(-(((wavelengths - 1050) / 12) ** 2))
    values = np.outer(rng.normal(size=200), profile) + 0.01 * rng.normal(size=(200, 100))
    results_directory = run_analysis(tmp_path, pd.DataFrame(values, columns=wavelengths), scaling="center")
    assert re.fullmatch(
        r"PC1 .* positive loadings on 936 to 964 \(\+1.00 at 950\), and negative loadings on 1038 to 1062"
        r" \(−1.00 at 1050\)\.",
        read_findings(results_directory)[1],
    )


@pytest.mark.parametrize(
    ("settings", "expected_units"),
    [
        ({}, {"depth": "m", "flow": "L/s"}),
        ({"transform": {"depth": "log10", "ph": "log"}}, {"depth": "log10(m)", "flow": "L/s", "ph": "log"}),
        ({"transform": {"flow": "rank"}}, {"depth": "m", "flow": "rank"}),
        ({"transform": "clr"}, dict.fromkeys(["depth", "flow", "load", "ph"], "clr")),
    ],
)
def test_units_of_summary_follow_transform(settings, expected_units):
    frame = make_example_frame().drop(columns="site").abs()
    preprocessor = pcaflow.fit(frame, 2, **settings).model.preprocessor
    assert derive_output_units(preprocessor, {"depth": "m", "flow": "L/s"}) == expected_units


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("a high (50%); 2 low (2%)", "Arsenic high (50%); \\1 low (2%)"),
        ("Values in 2 columns became a rank: a, 2.", "Values in 2 columns became a rank: Arsenic, \\1."),
        ("Dropped (a 2, ab 1). Set `exclude: a`.", "Dropped (Arsenic 2, ab 1). Set `exclude: a`."),
    ],
)
def test_only_listed_column_names_are_relabeled(message, expected):
    assert relabel_message(message, {"a": "Arsenic", "2": "\\1"}) == expected
