"""The page that `pcaflow apply --report` writes. All data are synthetic."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest

from pcaflow.report import new_rows
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.statistics.spectral_bands import find_bands, format_bands
from tests.support import make_example_frame, read_csv, read_page_text, run_cli, run_rules

WAVELENGTHS = np.arange(900, 1300, 2)


def make_peak(center, width):
    return np.exp(-(((WAVELENGTHS - center) / width) ** 2) / 2)


def make_spectra(row_count, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, 2)) @ [make_peak(960, 20), make_peak(1060, 25)]
    return pd.DataFrame(values + 0.01 * rng.normal(size=values.shape), columns=[f"{nm} nm" for nm in WAVELENGTHS])


@pytest.fixture
def write_new_rows_page(tmp_path, monkeypatch):
    """Return a function that applies a model to `table`, and returns the page's text, outliers and figures."""
    figures, render_figure = [], new_rows.render_figure
    monkeypatch.setattr(new_rows, "render_figure", lambda *args: figures.append(args[0]) or render_figure(*args))

    def write_new_rows_page(results_directory, table="new.csv"):
        figures.clear()
        run_cli(tmp_path, "apply", results_directory, table, "-o", "scored.csv", "--report", "new.html", "--force")
        encoded_csv = re.search(r'download="alarms.csv" href="[^,]*,([^"]*)', (tmp_path / "new.html").read_text())[1]
        text = " ".join(read_page_text(tmp_path / "new.html").replace("&#39;", "'").split())
        return text, read_csv(io.BytesIO(base64.b64decode(encoded_csv))), figures

    return write_new_rows_page


def find_highest_x(axes):
    x_values, y_values = axes.lines[0].get_data()
    return x_values[np.argmax(y_values)]


def test_spectral_outlier_gets_its_band_and_residual(tmp_path, write_new_rows_page):
    make_spectra(150, 0).to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, source="t.csv", components=2, scaling="center")
    spectra = make_spectra(20, 1)
    spectra.loc[7] += 0.3 * make_peak(1200, 10)
    spectra.loc[12] -= 8 * make_peak(960, 20)
    spectra.to_csv(tmp_path / "new.csv", index=False)
    text, outliers, figures = write_new_rows_page(results_directory)
    descriptions = outliers.set_index("row")["variables"]
    for row, center, prefix, suffix in ((9, 1200, "Q residual", "higher"), (14, 960, "Hotelling's T²", "lower")):
        first, last = re.match(rf"{prefix}: the band (\d+) nm to (\d+) nm {suffix} than", descriptions[row]).groups()
        assert center - 50 < int(first) < center - 10 < center + 10 < int(last) < center + 50
    assert "Bands responsible" in text
    residuals = figures[-1].axes[outliers["row"].tolist().index(9)].lines[-1]
    np.testing.assert_array_equal(residuals.get_xdata(), WAVELENGTHS)
    assert (residuals.get_ydata() ** 2).sum() == pytest.approx(outliers.set_index("row")["Q"][9])


def test_bands_distinguish_noise_two_peaks_and_a_shifted_peak():
    def describe_residuals(residuals):
        return format_bands(find_bands(residuals**2, residuals), WAVELENGTHS.astype(str), "q")

    assert "no dominant band" in describe_residuals(np.random.default_rng(0).normal(size=len(WAVELENGTHS)))
    assert "no dominant band" in describe_residuals(np.zeros(len(WAVELENGTHS)))
    assert re.fullmatch(
        r"the band 11\d\d to 12\d\d lower .*; the band 9\d\d to 10\d\d higher [^;]*",
        describe_residuals(make_peak(1000, 8) - 1.5 * make_peak(1200, 8)),
    )
    assert "shaped differently" in describe_residuals(make_peak(1102, 8) - make_peak(1100, 8))


def test_chart_and_table_share_row_numbers_and_use_names(tmp_path, write_new_rows_page):
    frame = make_example_frame(300).drop(columns="site").assign(fips=load_county_boundaries().codes[:300])
    frame.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "names.csv").write_text("ph,Acidity\n")
    results_directory = run_rules(tmp_path, source="t.csv", components=2, varimax=True, display_names="names.csv")
    frame = frame[:30].copy()
    frame.loc[17, "ph"] -= 8
    frame.loc[3, "flow"] = None
    frame.to_csv(tmp_path / "new.csv", index=False)
    text, outliers, figures = write_new_rows_page(results_directory)
    assert find_highest_x(figures[0].axes[1]) == outliers["row"][0] == 19
    assert "The largest outlier is Conecuh County, AL · 01035 (row 19)." in text
    assert "Acidity lower than the components predict" in outliers["variables"][0]
    assert "alarm " not in text
    scores, rotated_axes = read_csv(tmp_path / "scored.csv"), figures[2].axes[0]
    assert (rotated_axes.get_xlabel()[:5], rotated_axes.get_ylabel()[:5]) == ("RC1 (", "RC2 (")
    is_outlier = scores["T2_beyond_limit"] | scores["Q_beyond_limit"]
    np.testing.assert_allclose(rotated_axes.lines[-1].get_xydata(), scores.loc[is_outlier, ["RC1", "RC2"]])

    (tmp_path / "names.csv").unlink()
    frame[:10].to_csv(tmp_path / "part-1.csv", index=False)
    frame[10:].to_csv(tmp_path / "part-2.csv", index=False)
    text, outliers, figures = write_new_rows_page(results_directory, "part-*.csv")
    assert (figures[0].axes[1].get_xlabel(), find_highest_x(figures[0].axes[1])) == ("Position", 17)
    assert "17 part-2.csv 9 Conecuh County, AL" in text
    assert "Variables have their source names" in text
