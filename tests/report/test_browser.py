import base64
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.report.browser import PHONE_OPTIONS, evaluate_chart, get_axis_limits, requires_chromium
from tests.support import make_example_frame, read_csv, run_cli, run_rules

pytestmark = pytest.mark.xdist_group("bundled")
FAST_SETTINGS = {"resamples": 0, "permutations": 20, "report": True}
MARKUP = "</script><img src=x onerror=alert(1)>"
LONG_HEADER_TEMPLATE = "Concentration in filtered groundwater of {} measured by mass spectrometry"


@pytest.fixture(scope="module")
def skewed_results(tmp_path_factory):
    """Return results for log-normal rows with long, HTML and CJK headers. The largest `flow` is isolated."""
    directory, rng = tmp_path_factory.mktemp("skewed"), np.random.default_rng(0)
    factors = np.repeat(rng.normal(size=(1500, 2)), 3, axis=1)
    columns = [
        LONG_HEADER_TEMPLATE.format("arsenic"),
        LONG_HEADER_TEMPLATE.format("lead"),
        "<script>alert(2)</script>",
        "水温",
        "depth",
        "flow",
    ]
    frame = pd.DataFrame(np.exp(3 * factors + 0.3 * rng.normal(size=factors.shape)).round(4), columns=columns)
    frame.insert(0, "", [f"well {index}" for index in range(1500)])
    frame[MARKUP] = [MARKUP, "=1+1", 'a "b", c'] * 500
    frame.to_csv(directory / "t.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pcaflow.report.page.MAX_PAGE_BYTES", 2_600_000)  # too small to embed every PNG
        return run_rules(directory, source="t.csv", components=3, **FAST_SETTINGS)


def hover_first_point(page):
    page.locator("canvas").scroll_into_view_if_needed()
    page.locator("canvas").hover(position=evaluate_chart(page, "chart.getDatasetMeta(0).data[0].getCenterPoint()"))
    page.wait_for_selector("#explorer-row:has-text('Row ')")
    return page.inner_text("#explorer-row")


def extract_figure_texts(page, name):
    data_url = page.get_attribute(f"#figure-{name} img", "src")
    return re.findall(r">([^<>]+)</text>", base64.b64decode(data_url.partition(",")[2]).decode())


def test_explorer_switches_axes_and_color_variable(open_page, bundled_results):
    page = open_page(bundled_results / "nata_synthetic/report.html")
    scores = pd.read_parquet(bundled_results / "nata_synthetic/scores.parquet").set_index("row")
    page.select_option("#explorer-x", "PC3")
    point = evaluate_chart(page, "chart.data.datasets[0].data[0]")
    assert [point["x"], point["y"]] == scores.iloc[point["row"]][["PC3", "PC2"]].tolist()
    assert evaluate_chart(page, "chart.options.scales.x.title.text").startswith("PC3")
    page.select_option("#explorer-color", label="EPA Region")
    assert page.locator("#explorer-legend button").all_inner_texts()[:2] == ["●Region 1", "■Region 2"]
    page.click("#explorer-all")
    for numeric_column in ("Population", "Hotelling's T²", "ACROLEIN"):
        page.select_option("#explorer-color", label=numeric_column)
        dataset_sizes = evaluate_chart(page, "chart.data.datasets.map(set => set.data.length)")
        assert sum(dataset_sizes) == 3000
        assert np.count_nonzero(dataset_sizes) >= 5
    row_description = hover_first_point(page)
    row = scores.loc[int(re.match(r"Row (\d+)", row_description)[1])]
    assert f"Tract: {row['Tract']}" in row_description
    assert f"PC3: {row['PC3']:.4g}" in row_description.replace("−", "-")
    assert set(page.locator(".chart .tooltip div").all_inner_texts()) < set(row_description.split(" · "))
    assert f"Row {row.name}" in page.inner_text(".chart .tooltip")


def test_explorer_initial_view_fits_inliers_and_supports_zoom_and_pan(open_page, skewed_results):
    page, scores = open_page(skewed_results / "report.html"), pd.read_parquet(skewed_results / "scores.parquet")
    initial_limits = get_axis_limits(page)
    assert np.ptp(initial_limits[0]) < np.ptp(scores["PC1"]) / 10
    assert scores["PC1"].between(*initial_limits[0]).mean() > 0.9
    page.locator("canvas").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.keyboard.up("Control")
    page.wait_for_function(
        f"() => Chart.getChart(document.querySelector('canvas')).scales.x.max < {initial_limits[0, 1]}"
    )
    zoomed_limits, box = get_axis_limits(page), page.locator("canvas").bounding_box()
    assert (np.ptp(zoomed_limits, axis=1) < 0.9 * np.ptp(initial_limits, axis=1)).all()
    page.keyboard.down("Shift")
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + 100, box["y"] + box["height"] / 2)
    page.mouse.up()
    shift_pixels = (
        (zoomed_limits - get_axis_limits(page))[0]
        / np.ptp(zoomed_limits[0])
        * evaluate_chart(page, "chart.chartArea.width")
    )
    assert shift_pixels == pytest.approx([100, 100], abs=3)
    page.click("#explorer-all")
    expect(page.locator("#explorer-view")).to_have_text("In view: 1,500 of 1,500 rows.")


def test_explorer_supports_row_search_and_keyboard_navigation(open_page, skewed_results):
    page, scores = open_page(skewed_results / "report.html"), pd.read_parquet(skewed_results / "scores.parquet")
    initial_limits, outlier = get_axis_limits(page), scores.loc[scores["PC1"].idxmax()]
    page.fill("#explorer-search", outlier.iloc[0].upper())
    assert f"Row {outlier['row']} · Row name: {outlier.iloc[0]} " in page.inner_text("#explorer-row")
    assert get_axis_limits(page)[0, 0] < outlier["PC1"] < get_axis_limits(page)[0, 1]
    page.fill("#explorer-search", "")
    for _ in range(7):
        page.keyboard.press("Tab")
    expect(page.locator("canvas")).to_be_focused()
    page.keyboard.press("a")
    for row in scores.nlargest(2, "PC1")["row"]:
        page.keyboard.press("ArrowLeft")
        assert page.inner_text("#explorer-row").startswith(f"Row {row} ")
    page.keyboard.press("0")
    assert (get_axis_limits(page) == initial_limits).all()
    page.keyboard.press("+")
    assert np.ptp(get_axis_limits(page), axis=1) == pytest.approx(np.ptp(initial_limits, axis=1) / 1.6)
    previous_limits = get_axis_limits(page)
    page.keyboard.press("Shift+ArrowUp")
    assert (get_axis_limits(page)[1] > previous_limits[1]).all()


@requires_chromium
def test_axis_selection_matches_chart_after_history_back(open_page, bundled_results):
    page = open_page(bundled_results / "nata_synthetic/report.html")
    page.select_option("#explorer-x", "PC3")
    page.get_by_role("link", name="All reports").click()
    page.wait_for_selector("h1:has-text('PCA reports')")
    page.go_back(wait_until="commit")
    page.wait_for_selector("#explorer-view:has-text('In view')")
    assert page.input_value("#explorer-x") == "PC3"
    assert evaluate_chart(page, "chart.options.scales.x.title.text").startswith("PC3")


@requires_chromium
def test_standalone_page_embeds_figure_table_and_score_downloads(open_page, skewed_results, tmp_path):
    page = open_page(shutil.copy(skewed_results / "report.html", tmp_path / "report.html"))
    count_broken_links_script = (
        "links => links.filter(a => !a.href.startsWith('data:') && !document.getElementById(a.hash.slice(1))).length"
    )
    assert page.eval_on_selector_all("a", count_broken_links_script) == 0
    downloaded_paths = {}
    for file_name in ("figures/scores.svg", "figures/variance.png", "loadings.csv", "scores.csv"):
        with page.expect_download() as download:
            page.locator(".files a", has_text=file_name).first.click()
        assert download.value.suggested_filename == file_name.removeprefix("figures/")
        downloaded_paths[file_name] = download.value.path()
    actual, expected = (
        read_csv(downloaded_paths.pop("scores.csv")),
        pd.read_parquet(skewed_results / "scores.parquet"),
    )
    pd.testing.assert_frame_equal(actual[expected.columns], expected.replace("=1+1", "'=1+1"), check_exact=True)
    assert all(
        path.read_bytes() == (skewed_results / file_name).read_bytes() for file_name, path in downloaded_paths.items()
    )
    with page.expect_download() as download:
        page.locator("a[data-redrawn]").first.click()
    redrawn, original = (
        Image.open(path).convert("L").resize((40, 40), Image.Resampling.BOX)
        for path in (download.value.path(), skewed_results / "figures" / download.value.suggested_filename)
    )
    assert np.corrcoef(np.ravel(redrawn), np.ravel(original))[0, 1] > 0.95


def test_report_explains_outliers_and_escapes_markup(open_page, skewed_results):
    page = open_page(skewed_results / "report.html")
    text = page.text_content("main")
    assert "control limits are set at α = 0.01" in text
    # The placeholder for an empty header appears only in the setting that refers to that column.
    assert "column 1" not in page.inner_text("main").replace('categories: ["column 1"]', "")
    top_contributors = page.locator("details:has(> summary:has-text('largest Q')) td:last-child").all_inner_texts()
    assert len(top_contributors) == 10
    assert all(re.search("(high|low)er than the components predict", contributor) for contributor in top_contributors)
    for figure in ("circle", "eigenvectors"):
        figure_text = " ".join(extract_figure_texts(page, figure))
        assert all(word in figure_text for word in ("arsenic", "lead", "水温"))
    assert "<script>alert(2)</script>" in page.inner_text("#meaning")
    page.fill("#explorer-search", "onerror")
    assert f"{MARKUP}: {MARKUP}" in page.inner_text("#explorer-row")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_wide_table_shows_top_loadings_per_component_and_row_numbers(open_page, tmp_path):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(40, 600))
    for factor, (start, stop) in zip(rng.normal(size=(3, 40, 1)), [(0, 300), (300, 420), (420, 480)], strict=True):
        values[:, start:stop] += 1.5 * factor
    pd.DataFrame(values).add_prefix("gene ").assign(sex=[1, 2] * 20).to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, source="t.csv", labels=["sex"], components=3, **FAST_SETTINGS)
    page, loadings = (
        open_page(results_directory / "report.html"),
        read_csv(results_directory / "loadings.csv", index_col="variable"),
    )
    table = page.locator("details:has(> summary:has-text('Loadings: the correlations')) table")
    for is_descending in (False, True):
        table.get_by_role("button", name="PC3").click()
        displayed_loadings = [
            float(text.replace("−", "-")) for text in table.locator("td:nth-child(4)").all_inner_texts()
        ]
        assert displayed_loadings == sorted(displayed_loadings, reverse=is_descending)
    assert table.locator("td").first.inner_text() == loadings["PC3"].idxmax()
    assert set(loadings[["PC1", "PC2"]].abs().idxmax()) <= set(extract_figure_texts(page, "circle"))
    assert re.search(r"The largest T² is that of row \d+\.", page.inner_text("#findings"))


@pytest.mark.parametrize("name", ["boston/report.html", "rotation2d/report.html", "index.html"])
def test_page_does_not_overflow_360_pixel_viewport(open_page, bundled_results, name):
    page = open_page(bundled_results / name, viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_phone_viewport_has_legible_figures_and_table_scroll_hints(open_page, bundled_results):
    page = open_page(bundled_results / "nata_synthetic/report.html", **PHONE_OPTIONS)
    page.eval_on_selector_all("details", "all => all.forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for image in page.locator("figure img").all():
        svg = base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()
        min_font_size = min(map(float, re.findall(r"font(?:-size)?: (?:\d+ )?([\d.]+)px", svg)))
        assert min_font_size * image.bounding_box()["width"] / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1]) >= 8
    table_block = page.locator("details.grid:has(> summary:has-text('Contributions'))").first
    expect(table_block.locator(".cue")).to_contain_text("sideways")
    initial_offsets = [table_block.locator("td").nth(index).bounding_box()["x"] for index in (0, 5)]
    table_block.locator(".scroll").evaluate("box => box.scrollLeft = 150")
    scrolled_offsets = [table_block.locator("td").nth(index).bounding_box()["x"] for index in (0, 5)]
    assert np.subtract(initial_offsets, scrolled_offsets) == pytest.approx([0, 150], abs=1)
    assert "↕" in table_block.locator("th button").first.evaluate(
        "button => getComputedStyle(button, '::after').content"
    )


@requires_chromium
def test_print_layout_is_complete_without_javascript(open_page, bundled_results):
    print_options = {"viewport": {"width": 700, "height": 1000}, "java_script_enabled": False}
    page = open_page(bundled_results / "nata_synthetic/report.html", **print_options)
    assert not page.locator("#explorer").is_visible()
    assert not page.locator("#figure-comparison").is_visible()
    page.emulate_media(media="print")
    assert not page.locator("nav").is_visible()
    text = page.inner_text("main")
    for caption_prefix, selector in (("Table", ".scroll table"), ("Figure", "figure img")):
        numbers = [int(number) for number in re.findall(rf"^{caption_prefix} (\d+)\.", text, re.MULTILINE)]
        assert numbers == list(range(1, page.locator(selector).count() + 1))
    assert page.eval_on_selector_all("td, img", "all => all.every(part => part.checkVisibility())")
    assert (
        page.eval_on_selector_all("table", "all => Math.max(...all.map(t => t.getBoundingClientRect().right))") <= 700
    )
    # A browser repeats a header on each printed page only if it is a header group outside any scroll container.
    header_style_script = (
        "head => [getComputedStyle(head).display, getComputedStyle(head.closest('.scroll')).overflowY]"
    )
    assert page.locator(".scroll thead").first.evaluate(header_style_script) == ["table-header-group", "visible"]


def test_new_rows_page_lists_top_contributors_per_limit_violation(open_page, tmp_path):
    make_example_frame(300).to_csv(tmp_path / "t.csv", index=False)
    results_directory = run_rules(tmp_path, source="t.csv", components=2)
    new_rows = make_example_frame(50, seed=1)
    new_rows.loc[17, "ph"] -= 8
    new_rows.to_csv(tmp_path / "new.csv", index=False)
    run_cli(tmp_path, "apply", results_directory, "new.csv", "-o", "scored.csv", "--report", "new.html")
    scores, page = read_csv(tmp_path / "scored.csv"), open_page(tmp_path / "new.html", **PHONE_OPTIONS)
    violations = scores[scores["T2_beyond_limit"] | scores["Q_beyond_limit"]]
    assert page.inner_text(".verdict li").startswith(f"{len(violations)} of 50 rows")
    rows = [row.split("\t") for row in page.locator("#alarms tbody tr").all_inner_texts()]
    assert sorted(row[1] for row in rows) == sorted(violations["site"])
    assert rows[0][:2] == ["19", "Zürich 17"]
    assert "ph lower than the components predict" in rows[0][-1]
    assert {"Training rows", "New rows", "New outliers"} <= set(extract_figure_texts(page, "scores"))
    assert sum(", control limit" in text for text in extract_figure_texts(page, "limits")) == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
