import io
import re
import struct
import warnings
from itertools import combinations

import matplotlib
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pcaflow.figures import fonts, style
from pcaflow.figures.arrows import select_top_rows
from pcaflow.figures.groups import group_by_category, group_by_cluster, group_by_quantile
from pcaflow.figures.name_abbreviation import abbreviate_names
from pcaflow.figures.row_diagnostics import plot_rotation
from pcaflow.figures.saving import render_figure
from pcaflow.figures.scatter import ScatterData, compute_full_range, compute_inlier_range, is_in_view
from pcaflow.figures.scores import plot_score_planes
from pcaflow.figures.variables import infer_variable_positions, plot_correlation_circle, plot_eigenvectors
from pcaflow.figures.variance import plot_variance
from pcaflow.statistics.ellipses import compute_ellipse

VARIANCE_RATIOS = np.array([0.5, 0.3, 0.2])
AXIS_LABELS = ["PC1 (50.0%)", "PC2 (30.0%)"]


def get_texts(figure):
    return [text.get_text() for text in fonts.iter_texts(figure)]


def test_plotting_ignores_and_preserves_user_rcparams():
    expected = render_figure(plot_variance(VARIANCE_RATIOS, 2))
    with matplotlib.rc_context({"font.size": 30, "axes.grid": True, "svg.fonttype": "path"}):
        original_params = dict(matplotlib.rcParams.copy())
        assert render_figure(plot_variance(VARIANCE_RATIOS, 2)) == expected
        assert dict(matplotlib.rcParams.copy()) == original_params


def test_png_is_300_dpi_and_matches_savefig():
    def make_figure():
        return plot_score_planes(ScatterData(np.random.default_rng(0).normal(size=(30, 2)), AXIS_LABELS, str))

    actual, expected_buffer = Image.open(io.BytesIO(render_figure(make_figure()).png)), io.BytesIO()
    with style.use_style():
        make_figure().savefig(expected_buffer, format="png", dpi=300)
    assert actual.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert np.array_equal(np.asarray(actual), np.asarray(Image.open(expected_buffer)))


def test_japanese_is_rendered_and_missing_glyphs_are_escaped():
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns about each missing glyph
        rendered = render_figure(plot_eigenvectors(["水温", "ひ素の濃度", "a\U0010fffd"], np.eye(3)))
    assert "ひ素の濃度" in rendered.svg.decode()
    assert fonts.escape_missing_glyphs("水温 a\U0010fffd") == "水温 a‹U+10FFFD›"
    assert struct.unpack(">I", rendered.png[16:20]) == (1620,)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["x" * 30, "y" * 7, "1", "2", "\n", "\t", "水"]), max_size=6), max_size=8))
def test_abbreviations_of_unique_names_are_unique(fragment_lists):
    names = list(dict.fromkeys("".join(fragments) for fragments in fragment_lists))
    abbreviations = abbreviate_names(names, 24)
    assert len(set(abbreviations)) == len(names)
    assert all(len(name) <= 30 for name in abbreviations)


def test_abbreviation_keeps_the_differing_substring():
    metals = ["arsenic", "cadmium", "lead"]
    names = [f"Concentration in filtered groundwater of {metal} measured by mass spectrometry" for metal in metals]
    assert all(metal in name for metal, name in zip(metals, abbreviate_names(names, 26), strict=True))


def test_top_rows_include_the_largest_of_every_column():
    matrix = np.random.default_rng(0).normal(size=(600, 5)) * [100, 10, 1, 1, 1]
    assert set(np.argsort(-np.abs(matrix), axis=0)[:10].ravel()) <= set(select_top_rows(matrix, 50))


def test_top_arrows_are_labeled_near_their_tips_without_overlap():
    rng = np.random.default_rng(1)
    angles, lengths = rng.uniform(0, 2 * np.pi, 43), rng.uniform(0.1, 0.95, 43)
    loadings = np.column_stack([np.cos(angles), np.sin(angles)]) * lengths[:, None]
    names = [f"POLLUTANT NUMBER {index}" for index in range(43)]
    figure = plot_correlation_circle(names, loadings, AXIS_LABELS)
    figure.canvas.draw()
    boxes = {names.index(text.get_text()): text.get_window_extent() for text in figure.axes[0].texts}
    assert set(np.abs(loadings).argmax(axis=0)) <= set(boxes)
    assert 6 <= len(boxes) <= 10
    assert not any(first.overlaps(second) for first, second in combinations(boxes.values(), 2))
    for index, box in boxes.items():
        tip = figure.axes[0].transData.transform(loadings[index])
        assert np.hypot(*(np.clip(tip, box.min, box.max) - tip)) / figure.dpi < 0.45


def test_small_score_plot_labels_every_point_and_shows_group_means():
    points = np.random.default_rng(2).normal(size=(40, 2)) + np.repeat([[0, 0], [5, 0]], 20, axis=0)
    groups = group_by_category("batch", pa.array(["old"] * 20 + ["new"] * 20))
    figure = plot_score_planes(ScatterData(points, AXIS_LABELS, "site {}".format, groups))
    assert {f"site {index}" for index in range(40)} <= set(get_texts(figure))
    [legend_label] = [text for text in get_texts(figure) if text.startswith("new")]
    actual = [float(number) for number in re.findall(r"-?[\d.]+", legend_label.replace("−", "-"))]
    assert actual == pytest.approx(points[20:].mean(axis=0), rel=0.05)
    assert len(figure.axes[0].patches) == 2


def test_small_group_gets_a_mean_but_no_ellipse():
    points = np.random.default_rng(2).normal(size=(11, 2))
    groups = group_by_category("batch", pa.array(["large"] * 6 + ["small"] * 5))
    [axes] = plot_score_planes(ScatterData(points, AXIS_LABELS, color_groups=groups)).axes
    [ellipse] = axes.patches
    assert ellipse.get_xy()[:72].mean(axis=0) == pytest.approx(points[:6].mean(axis=0))
    assert is_in_view(ellipse.get_xy(), [axes.get_xlim(), axes.get_ylim()]).all()
    assert sum(line.get_marker() == "X" for line in axes.lines) == 2


def test_cluster_keeps_its_color_if_another_has_no_rows():
    groups = group_by_cluster(np.full(8, 2))
    figure = plot_score_planes(ScatterData(np.random.default_rng(2).normal(size=(8, 2)), AXIS_LABELS, None, groups))
    [ellipse] = figure.axes[0].patches
    assert matplotlib.colors.same_color(ellipse.get_edgecolor(), style.PALETTE[1])


def test_many_clusters_have_distinct_colors():
    assert len(set(group_by_cluster(np.arange(1, 51)).colors)) == 50


def test_legend_entries_do_not_overlap_or_leave_the_figure():
    groups = group_by_category("site", pa.array([f"WWW station {'m' * (index % 9)}{index}" for index in range(14)]))
    figure = plot_score_planes(ScatterData(np.random.default_rng(2).normal(size=(14, 2)), AXIS_LABELS, None, groups))
    boxes = [text.get_window_extent() for text in figure.texts]
    assert len(boxes) == 16  # 13 entries, two lines of the legend's title, and the figure's title
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)


@pytest.mark.parametrize(("region", "row_count"), [("mean", 6), ("mean", 50), ("rows", 2000)])
def test_ellipse_has_95_percent_coverage(region, row_count):
    rng, is_covered = np.random.default_rng(3), []
    for _ in range(1000 if region == "mean" else 2):
        points = rng.normal(size=(row_count, 2)) @ [[2, 1], [0, 0.5]]
        outline = matplotlib.path.Path(compute_ellipse(points, np.ones(row_count), region).outline)
        is_covered += outline.contains_points([[0, 0]] if region == "mean" else points).tolist()
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.02)


def test_view_zooms_to_inliers_for_skewed_but_not_gaussian_scores():
    gaussian = np.random.default_rng(4).normal(size=(3000, 2))
    assert compute_inlier_range(gaussian[:, 0]) == compute_full_range(gaussian[:, 0])
    skewed = np.exp(2.5 * gaussian)
    inlier_axes, overview_axes = plot_score_planes(ScatterData(skewed, AXIS_LABELS)).axes
    assert np.ptp(inlier_axes.get_xlim()) < skewed[:, 0].max() / 20 < overview_axes.get_xlim()[1] / 20
    assert np.mean(skewed[:, 0] < inlier_axes.get_xlim()[1]) > 0.95


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1990.0, 2021),
        np.r_[np.zeros(950), np.geomspace(1e-9, 1, 50), np.nan],
        1e8 + np.arange(100) / 10,
        np.r_[-0.3 + 1e-16 * np.arange(60), np.arange(40.0)],
    ],
)
def test_quantile_bins_are_ordered_unique_and_nonempty(values):
    groups = group_by_quantile("x", values)
    assert len(set(groups.names)) == len(groups.names) >= 5
    assert (np.diff(groups.codes) >= 0).all()
    assert set(groups.codes) == set(range(len(groups.names)))


def test_positions_are_inferred_only_for_ordered_variables():
    wavelengths = np.arange(900, 1000, 2)
    smooth, noisy = np.sin(wavelengths / 20)[:, None], np.random.default_rng(5).normal(size=(50, 2))
    assert (
        infer_variable_positions([f"{wavelength} nm" for wavelength in wavelengths], smooth).tolist()
        == wavelengths.tolist()
    )
    assert infer_variable_positions([f"gene{number}" for number in wavelengths], noisy) is None
    assert infer_variable_positions([f"{number % 7}x" for number in wavelengths], smooth) is None


def test_regression_line_matches_least_squares_fit():
    points = np.random.default_rng(6).normal(size=(200, 2)) @ [[1.6, 1.0], [-0.45, 0.75]]
    _, line, *_ = plot_rotation(points, np.eye(2), np.ones(2), ["x", "y"]).axes[0].lines
    assert np.polyfit(*line.get_data(), 1) == pytest.approx(np.polyfit(*points.T, 1))
