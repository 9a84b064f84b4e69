import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests.support import compute_reference_eigenvalues, read_csv, read_eigenvalues, read_json, read_page_text

pytestmark = pytest.mark.xdist_group("bundled")


def test_boston_reconstruction_errors_match_published_values(bundled_results):
    errors = read_csv(bundled_results / "boston/comparison.csv", index_col="k").loc[1:3]
    for column in ("mse_ours", "mse_sklearn"):
        assert errors[column].tolist() == pytest.approx([7428.740088, 1190.762457, 374.015819], abs=5e-7)
    assert errors["mse_uncentred"].tolist() == pytest.approx([24729.004292, 1261.144176, 437.029068], abs=5e-7)
    text = read_page_text(bundled_results / "boston/report.html")
    assert all(phrase in text for phrase in ("1190.762457", "1261.144176", "racist"))
    assert "ynthetic" not in text


def test_output_file_names_and_columns_are_stable(bundled_results):
    directory = bundled_results / "boston"
    assert read_csv(directory / "variance.csv").columns.tolist() == [
        "component",
        "eigenvalue",
        "proportion",
        "cumulative",
    ]
    eigenvectors = read_csv(directory / "eigenvectors.csv", index_col="variable")
    assert eigenvectors.shape == (13, 2)
    assert (eigenvectors.max() == eigenvectors.abs().max()).all()
    scores = pd.read_parquet(directory / "scores.parquet")
    np.testing.assert_allclose(scores[["PC1", "PC2"]].var(), read_eigenvalues(directory)[:2], rtol=1e-12)
    verification = read_json(directory / "verification.json")
    assert verification["passed"]
    assert all(check["value"] <= check["bound"] for check in verification["checks"])
    assert all(path.stat().st_size for path in (directory / "logs").iterdir())


def test_synthetic_nata_excludes_aggregate_rows(bundled_results):
    [workbook] = bundled_results.glob("_sources/*/nata_synthetic.xlsx")
    frame = pd.read_excel(workbook, dtype={"FIPS": str, "Tract": str})
    tracts = frame[~frame["Tract"].str.endswith("000000")]
    assert (frame.shape, len(tracts)) == ((3163, 50), 3000)
    np.testing.assert_allclose(
        read_eigenvalues(bundled_results / "nata_synthetic"),
        compute_reference_eigenvalues(tracts.iloc[:, 7:].to_numpy()),
        rtol=1e-12,
    )
    assert (
        pd.read_parquet(bundled_results / "nata_synthetic/scores.parquet")["Tract"].tolist() == tracts["Tract"].tolist()
    )
    assert len(read_csv(bundled_results / "nata_synthetic/groups.csv").query("variable == 'State'")) == 12


@pytest.mark.parametrize("name", ["nata_synthetic", "rotation2d"])
def test_synthetic_data_are_labeled_in_all_outputs(bundled_results, name):
    figures = list((bundled_results / name).glob("figures/*.svg"))
    assert len(figures) >= 11
    assert all("Synthetic data" in figure.read_text() for figure in figures)
    assert "Synthetic data" in read_page_text(bundled_results / name / "report.html")
    assert all(
        "synthetic" in title for title in openpyxl.load_workbook(bundled_results / name / "results.xlsx").sheetnames[1:]
    )


def test_textbook_solver_loses_orthonormality_on_flat_spectrum(bundled_results):
    solvers = read_json(bundled_results / "nata_synthetic/steps/comparison.json")["solvers"]
    assert solvers["textbook"]["orthonormality"] > 1e-4 > 1e-13 > solvers["pcaflow"]["orthonormality"]


def test_findings_describe_generated_structure(bundled_results):
    findings = " ".join(read_json(bundled_results / "nata_synthetic/steps/findings.json")["findings"])
    expected_phrases = ("supports 5 components", "State (12 groups)", "expected by chance")
    assert [phrase for phrase in expected_phrases if phrase not in findings] == []
    assert "not significantly different: PC6" in read_page_text(bundled_results / "nata_synthetic/report.html")


def test_leading_components_of_synthetic_nata_survive_a_logarithm(bundled_results):
    agreement = read_csv(bundled_results / "nata_synthetic/sensitivity.csv").set_index(["variant", "component"])
    assert agreement.index.unique("variant").tolist() == ["transform: log1p", "transform: rank", "scaling: center"]
    assert (agreement.loc["transform: log1p"].loc[["PC1", "PC2"], "congruence"] > 0.95).all()
    assert "compared with 3 variants" in read_page_text(bundled_results / "nata_synthetic/report.html")


def test_rotation_figure_shows_data_before_and_after_rotation(bundled_results):
    figure = (bundled_results / "rotation2d/figures/rotation.svg").read_text()
    assert all(phrase in figure for phrase in ("Before rotation", "After rotation", "Regression line", "PC2"))


def test_index_and_reports_link_only_to_each_other(bundled_results):
    def extract_links(page):
        return {(page.parent / link).resolve() for link in re.findall(r'href="(?!#|data:)([^"]+)"', page.read_text())}

    reports = set(bundled_results.resolve().glob("*/report.html"))
    assert len(reports) == 3
    assert extract_links(bundled_results / "index.html") == reports
    assert all(extract_links(report) == {bundled_results.resolve() / "index.html"} for report in reports)


def test_synthetic_locations_produce_no_map(bundled_results):
    assert not list(bundled_results.glob("*/figures/map.*"))
