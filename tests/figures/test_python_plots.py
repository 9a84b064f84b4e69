"""`PCA.plot`: standard names, the caller's Axes, colors, rotated components and the category map."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

import pcaflow
from pcaflow.errors import PcaflowError
from pcaflow.figures.fonts import iter_texts
from tests.support import make_example_frame, read_json

FRAME = make_example_frame().assign(red=list("ab") * 20).rename(columns={"flow": "$a_b_c$"})
ORACLE = read_json(Path(__file__).with_name("category_map.json"))


@pytest.fixture(scope="module")
def model():
    return pcaflow.fit(FRAME, 2)


def get_texts(figure):
    return [text.get_text() for text in iter_texts(figure)]


def get_markers(axes):
    return [line for line in axes.lines if line.get_linestyle() == "None"]


def get_arrows(axes):
    [quiver] = [collection for collection in axes.collections if isinstance(collection, Quiver)]
    return np.column_stack([quiver.U, quiver.V])


def sort_rows(matrix):
    return matrix[np.argsort(matrix[:, 0])]


@pytest.mark.parametrize(
    ("kind", "expected_title"),
    [
        ("scree", "Scree plot"),
        ("cumulative_variance", "Cumulative explained variance"),
        ("loadings", "Loadings: correlation circle"),
        ("heatmap", "Eigenvectors"),
        ("curves", "Loading curves (eigenvector coefficients)"),
        ("scores", "Score plot"),
        ("biplot", "Biplot"),
        ("outliers", "Outliers by Hotelling's T² and Q residual"),
    ],
)
def test_plot_draws_only_on_the_given_axes(model, kind, expected_title):
    figure = Figure(figsize=(8, 3))
    other_axes, axes = figure.subplots(1, 2)
    assert model.plot(kind, FRAME, ax=axes) is figure
    assert axes.get_title() == expected_title
    assert axes.has_data()
    assert figure.axes == [other_axes, axes]
    assert not (other_axes.has_data() or figure.texts or figure.artists)
    figure.savefig(io.BytesIO(), format="raw", dpi=30)  # the column name $a_b_c$ is invalid mathtext


def test_control_chart_needs_one_axes_for_each_statistic(model):
    panels = Figure().subplots(2)
    with pytest.raises(PcaflowError, match="expected two matplotlib Axes"):
        model.plot("control", FRAME, ax=panels[0])
    model.plot("control", FRAME, ax=panels)
    assert [axes.get_ylabel() for axes in panels] == ["Hotelling's T²", "Q residual"]


def test_color_is_a_column_or_else_a_matplotlib_color(model):
    axes = Figure().subplots()
    model.plot("scores", FRAME, color="red", ax=axes)
    assert [text.get_text()[0] for text in axes.get_legend().texts] == ["a", "b"]
    for color in ("tab:green", (0.0, 1.0, 0.0)):
        [markers] = get_markers(model.plot("scores", FRAME, color=color).axes[0])
        assert same_color(markers.get_color(), color)
    assert same_color(model.plot("scree", color="C3").axes[0].patches[0].get_facecolor(), "C3")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"kind": "scree", "color": "rde"}, "expected a matplotlib color"),
        ({"kind": "scree", "ax": 1}, "expected one matplotlib Axes"),
        ({"kind": "scree", "axes": Figure().subplots()}, "Pass that as `ax`"),
        ({"kind": "circle", "axes": ("RC1", "RC2")}, "Set `varimax: true`"),
        ({"kind": "categories"}, "requires a fit with `categories`"),
        ({"kind": "scores", "X": FRAME, "color": "red", "colour": "red"}, "only one"),
    ],
)
def test_invalid_plot_arguments_are_rejected(model, arguments, expected_message):
    with pytest.raises(PcaflowError, match=expected_message):
        model.plot(**arguments)


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
def test_rotated_plots_show_rotated_scores_and_their_correlations(method):
    values = FRAME.select_dtypes("float")
    rotated = pcaflow.fit(values, 3, **{method: True})
    scores = np.asarray(rotated.transform(values))[:, :3] @ rotated.model.rotation[:, [2, 0]]
    [score_axes] = rotated.plot("scores", values, axes=("RC3", "RC1")).axes
    assert score_axes.get_xlabel().startswith("RC3 (")
    assert get_markers(score_axes)[0].get_xydata() == pytest.approx(scores)
    [circle_axes] = rotated.plot("circle", axes=("RC3", "RC1")).axes
    correlations = np.corrcoef(values.T, scores.T)[:4, 4:]
    assert sort_rows(get_arrows(circle_axes)) == pytest.approx(sort_rows(correlations))
    assert len(circle_axes.patches) == (method == "varimax")  # the unit circle bounds only orthogonal components
    all_scores = np.asarray(rotated.transform(values))[:, :3] @ rotated.model.rotation
    pattern = np.linalg.lstsq(all_scores, (values - values.mean()) / values.std())[0].T[:, [2, 0]]
    arrows = get_arrows(rotated.plot("biplot", values, axes=("RC3", "RC1")).axes[0])
    assert sort_rows(arrows) / np.abs(arrows).max() == pytest.approx(sort_rows(pattern) / np.abs(pattern).max())


@pytest.mark.parametrize("case", ["mca", "weighted_mca", "famd"])
def test_category_map_matches_factominer(case):
    categories, frame = ["soil", "slope", "cover"], pd.DataFrame(ORACLE["table"])
    options = {"weights": ORACLE["weights"]} if case == "weighted_mca" else {}
    fitted = pcaflow.fit(frame if case == "famd" else frame[categories], 3, categories=categories, **options)
    expected = pd.DataFrame(ORACLE[case]["coordinates"], ORACLE[case]["levels"])
    expected = expected.loc[[level for name in categories for level in sorted(set(frame[name]))], [0, 2]].to_numpy()
    figure = fitted.plot("categories", axes=(1, 3), color="black")
    actual = get_markers(figure.axes[0])[0].get_xydata()
    assert actual * np.sign((actual * expected).sum(axis=0)) == pytest.approx(expected, abs=1e-10)
    assert {f"{case[-4:].strip('_').upper()} category map", *ORACLE[case]["levels"]} <= set(get_texts(figure))


def test_rows_are_named_by_county():
    frame = (
        make_example_frame(4).drop(columns="site").set_axis(pd.Index(["48201", "22071", "06037", "01001"], name="fips"))
    )
    assert "Harris County, TX" in get_texts(pcaflow.fit(frame, 2).plot("scores", frame))
