"""The plot rules: display names, county names, rotated components, clusters, and what each setting redraws."""

import numpy as np
import pandas as pd
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.figures.fonts import iter_texts
from pcaflow.figures.saving import RenderedFigure
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.settings.report import Plots
from tests.support import make_example_frame, read_csv, run_rules

FIGURES = ("figures/scores.svg", "figures/variance.svg")


@pytest.fixture(autouse=True)
def render_texts_only(monkeypatch):
    """Write each figure's texts in place of its image, which is slow to render."""

    def render_texts(figure, *_, **__):
        texts = [text.get_text() for text in iter_texts(figure)]
        return RenderedFigure("\n".join(texts).encode(), b"")

    monkeypatch.setattr("pcaflow.execution.figure_output.render_figure", render_texts)


def read_texts(results, name):
    return (results / f"figures/{name}.svg").read_text(encoding="utf-8")


def test_editing_display_names_or_plots_reruns_only_dependent_rules(tmp_path):
    make_example_frame().assign(soil=list("ab") * 20, zone=["x"] * 20 + ["y"] * 20).to_csv(
        tmp_path / "t.csv", index=False
    )
    settings = {"source": "t.csv", "categories": ["soil"], "display_names": "names.csv", "components": 3}

    def run_plot_rules(**changes):
        records = tmp_path / "results/.pcaflow/t/records"
        previous = {path: path.stat().st_mtime_ns for path in records.glob("*.json")}
        run_rules(tmp_path, *FIGURES, report=True, **settings | changes)
        return {path.stem for path in records.glob("*.json") if previous.get(path) != path.stat().st_mtime_ns}

    (tmp_path / "names.csv").write_text("flow,Runoff\n")
    run_plot_rules()
    (tmp_path / "names.csv").write_text("flow,Discharge\nsoil,Texture\nzone,Climate\n")
    assert run_plot_rules() == {"plot_components", "plot_rows"}
    results = tmp_path / "results/t"
    for name in ("eigenvectors", "circle", "biplot"):
        assert "Discharge" in read_texts(results, name)
        assert "flow" not in read_texts(results, name)
    assert "Texture=a" in read_texts(results, "categories")
    assert read_csv(results / "categories.csv")["variable"].tolist() == ["soil", "soil"]
    assert run_plot_rules(plots={"axes": [[2, "PC3"]], "colour": "zone"}) == {"plot_rows"}
    assert "PC3 (" in read_texts(results, "categories")
    assert "Climate" in read_texts(results, "scores")


def test_rotated_components_and_clusters_are_mapped_by_county(tmp_path):
    rng = np.random.default_rng(0)
    counties = [code for code in load_county_boundaries().codes if code.startswith("09")]
    frame = pd.DataFrame(rng.normal(size=(80, 12)) + 8 * rng.integers(0, 2, (80, 1))).add_prefix("x")
    frame["tract"] = [f"{county}{index:06d}" for county in counties for index in range(10)]
    frame["people"] = rng.uniform(1, 9, 80)
    frame.to_csv(tmp_path / "t.csv", index=False)
    # More components than the county sums store, so the rotated means cannot be derived from the stored ones.
    settings = {"source": "t.csv", "weights": "people", "components": 11, "varimax": True, "clusters": 2}
    results = run_rules(tmp_path, FIGURES[0], "counties.csv", report=True, **settings)
    scores = pd.read_parquet(results / "scores.parquet").assign(people=frame["people"], county=frame["tract"].str[:5])
    actual = read_csv(results / "counties.csv", dtype={"county": str}).set_index("county")
    for county, rows in scores.groupby("county"):
        assert actual.loc[county, "RC2"] == pytest.approx(np.average(rows["RC2"], weights=rows["people"]))
        assert actual.loc[county, "cluster"] == rows.groupby("cluster")["people"].sum().idxmax()
    assert "RC6 (" in read_texts(results, "map_RC6")
    assert read_texts(results, "map") == read_texts(results, "map_PC1")
    assert "Most frequent cluster" in read_texts(results, "map_cluster")
    assert all(
        text in read_texts(results, "scores")
        for text in ("PC1 (", "RC2 (", "Cluster", "data ellipses", "County, CT (09")
    )
    assert "County, CT (09" in read_texts(results, "outliers")
    run_rules(tmp_path, FIGURES[0], report=True, **settings, plots={"axes": [["RC3", "RC1"]], "colour": False})
    for name in ("scores", "biplot", "circle"):
        assert "RC3 (" in read_texts(results, name)
        assert not any(text in read_texts(results, name) for text in ("PC1", "Cluster"))


@pytest.mark.parametrize("pair", [[1, "PC1"], [1, "RC2"], ["RC0", "RC1"], ["x", "y"]])
def test_invalid_axes_are_rejected(pair):
    with pytest.raises(PcaflowError, match=r"axes\.0.* is not valid"):
        Plots.from_json({"axes": [pair]})
