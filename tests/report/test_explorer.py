"""Selection, the county map and the URL state of the explorer, in a browser. All data are synthetic."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from pcaflow.report.county_boundaries import load_county_boundaries
from tests.report.browser import PHONE_OPTIONS, evaluate_chart, get_axis_limits, requires_chromium
from tests.support import make_example_frame, read_csv, read_page_text, run_rules

pytestmark = pytest.mark.xdist_group("explorer")
VARIABLES = ["depth", "flow", "load", "ph"]
DISPLAY_NAMES = {"flow": "<b>Flow</b>", "sex": "Sex"}
LARGE_VIEWPORT = {"viewport": {"width": 1400, "height": 1000}}


def make_county_frame():
    """Return three rows for each of the 254 counties of Texas. `depth` is far from zero, and `load` is skewed."""
    codes = [code for code in load_county_boundaries().codes if code.startswith("48")]
    frame = make_example_frame(3 * len(codes))
    return frame.assign(
        depth=frame["depth"] + 1e6,
        load=np.exp(frame["load"] / 10).round(3),
        fips=np.repeat(codes, 3),
        sex=["male", "female", "female"] * len(codes),
        remark=["=1+1", 'a "b", c', "-2+3"] * len(codes),
        people=1.5 + np.arange(len(frame)) % 7,
    )


FRAME = make_county_frame()


def run_report(directory, **settings):
    FRAME.to_csv(directory / "t.csv", index=False)
    settings |= {"labels": ["fips"], "weights": "people", "resamples": 0, "permutations": 20}
    return run_rules(directory, source="t.csv", report=True, **settings)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    settings = {"components": 3, "varimax": True, "transform": {"load": "log"}, "clusters": 3}
    return run_report(tmp_path_factory.mktemp("counties"), display_names=DISPLAY_NAMES, **settings)


@pytest.fixture(scope="module")
def scores(results):
    return pd.read_parquet(results / "scores.parquet")


def get_page_position(page, point):
    """Return the viewport coordinates of `point`, which is in the units of the chart's axes."""
    box = page.locator("canvas").bounding_box()
    x, y = (
        evaluate_chart(page, f"chart.scales.{axis}.getPixelForValue({value})")
        for axis, value in zip("xy", point, strict=True)
    )
    return box["x"] + x, box["y"] + y


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def download_selection(page):
    with page.expect_download() as download:
        page.click("#explorer-download")
    assert download.value.suggested_filename == "selection.csv"
    return read_csv(download.value.path())


def read_profile(page):
    rows = [
        text.replace("−", "-").replace(",", "").split("\t")
        for text in page.locator(".profile tbody tr").all_inner_texts()
    ]
    return {name: [float(text) for text in numbers] for name, *numbers in rows}


def compute_weighted_means(frame, columns):
    return np.average(frame[columns], axis=0, weights=FRAME["people"][frame.index])


def compute_differences(frame, mask):
    deviations = np.sqrt(
        np.diag(np.cov(frame[VARIABLES].T, aweights=frame["people"], ddof=0)) * len(frame) / (len(frame) - 1)
    )
    return (compute_weighted_means(frame[mask], VARIABLES) - compute_weighted_means(frame, VARIABLES)) / deviations


@requires_chromium
def test_dragging_selects_rows_with_their_profile_and_download(open_page, results, scores):
    page = open_page(results / "report.html", **LARGE_VIEWPORT)
    page.select_option("#explorer-x", "RC1")
    page.locator("canvas").scroll_into_view_if_needed()
    drag_mouse(page, get_page_position(page, (0.5, 1.5)), get_page_position(page, (2, -1)))
    selection = download_selection(page)
    mask = scores["row"].isin(selection["row"])
    for margin, is_superset in ((0.02, True), (-0.02, False)):  # the pointer's position is rounded to a pixel
        in_box = scores["RC1"].between(0.5 - margin, 2 + margin) & scores["PC2"].between(-1 - margin, 1.5 + margin)
        assert (in_box >= mask).all() if is_superset else (in_box <= mask).all()
    assert page.inner_text("#explorer-count") == f"Selected: {mask.sum()} of 762 rows."
    expected = scores[mask].replace({"=1+1": "'=1+1", "-2+3": "'-2+3"}).reset_index(drop=True)
    pd.testing.assert_frame_equal(selection[expected.columns].astype(expected.dtypes), expected, check_exact=True)
    assert selection["County name"].str.endswith(" County, TX").all()

    profile = read_profile(page)
    actual = np.array([profile[DISPLAY_NAMES.get(name, name)] for name in VARIABLES])
    np.testing.assert_allclose(actual[:, 0], compute_differences(FRAME, mask), atol=0.0051)
    for column, frame in ((1, FRAME[mask]), (2, FRAME)):
        offset = [1e6, 0, 0, 0]
        np.testing.assert_allclose(actual[:, column] - offset, compute_weighted_means(frame, VARIABLES) - offset, 2e-3)
    mean_text = re.search(r"RC1\s(\S+)", page.inner_text("#explorer-means"))[1]
    assert float(mean_text) == pytest.approx(compute_weighted_means(scores[mask], "RC1"), rel=1e-3)


def test_profile_is_estimated_from_scores_if_values_do_not_fit(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr("pcaflow.report.explorer_profile.MAX_PROFILE_BYTES", 100)
    page = open_page(run_report(tmp_path, components="all", map=False) / "report.html")
    page.fill("#explorer-search", "Zürich 70")
    profile = read_profile(page)  # with every component, the estimate is exact
    expected = compute_differences(FRAME, FRAME.index == 70)
    np.testing.assert_allclose([profile[name] for name in VARIABLES], expected[:, None], atol=0.007)
    assert "estimated from the mean scores" in page.inner_text("#explorer-profile")
    assert page.locator("#explorer-map").count() == 0


def test_explorer_shrinks_until_the_page_fits(tmp_path, monkeypatch):
    monkeypatch.setattr("pcaflow.report.page.MAX_PAGE_BYTES", 2_400_000)  # the full explorer alone needs 1.8 MB
    make_example_frame(20_000).to_csv(tmp_path / "t.csv", index=False)
    path = run_rules(tmp_path, source="t.csv", components=3, report=True, resamples=0, permutations=20) / "report.html"
    assert path.stat().st_size <= 2_400_000
    assert "The scores were cut to fit this page" in read_page_text(path)


def test_find_marks_every_match_and_prefers_exact_labels(open_page, results, scores):
    page = open_page(results / "report.html", **LARGE_VIEWPORT)
    page.click("#explorer-all")
    page.fill("#explorer-search", "MALE")
    assert page.inner_text("#explorer-count") == "Selected: 254 of 762 rows."
    page.fill("#explorer-search", "female")
    points = scores.loc[scores["sex"] == "female", ["PC1", "PC2"]].to_numpy().tolist()
    page.select_option("#explorer-color", "")
    read_red_channels = """points => {
        const { ctx, scales, width, height } = Chart.getChart(document.querySelector("canvas"));
        const { data } = ctx.getImageData(0, 0, width, height);
        const getPixel = (axis, value) => Math.floor(scales[axis].getPixelForValue(value));
        return points.map(([x, y]) => data[4 * (getPixel("y", y) * width + getPixel("x", x))]);
    }"""
    red_channels = page.evaluate(read_red_channels, points)
    assert len(red_channels) == 508
    assert max(red_channels) < 50  # an unselected point is faded to more than 170
    page.select_option("#explorer-color", label="Sex")
    page.locator("#explorer-legend button").last.click()
    expect(page.locator("#explorer-count")).to_have_text("Selected: 254 of 762 rows.")
    assert page.input_value("#explorer-search") == ""


def test_readout_follows_find_keys_and_axes_while_pointer_rests_on_plot(open_page, results, scores):
    page = open_page(results / "report.html", **LARGE_VIEWPORT)
    page.click("#explorer-all")
    page.mouse.move(*get_page_position(page, (0, 0)))
    expect(page.locator("#explorer-row")).to_contain_text("Row ")
    first, second = (row for _, row in scores.nlargest(2, "PC1").iterrows())

    def assert_displayed_row(row, x_name):
        page.wait_for_timeout(120)  # for the pointer events that the browser fires after a layout
        for selector in ("#explorer-row", ".chart .tooltip"):
            text = page.inner_text(selector).replace("−", "-")
            assert re.match(rf"Row {row['row']}\s", text)
            assert f"{x_name}: {row[x_name]:.4g}" in text
        expected_position = get_page_position(page, row[[x_name, "PC2"]])
        assert get_center(page.locator(".chart .ring")) == pytest.approx(expected_position, abs=1)

    page.fill("#explorer-search", first["site"])
    assert_displayed_row(first, "PC1")
    page.locator("canvas").press("ArrowLeft")
    assert_displayed_row(second, "PC1")
    page.select_option("#explorer-x", "RC3")
    assert_displayed_row(second, "RC3")


def test_keyboard_row_stays_on_screen_and_keys_select_rows(open_page, results):
    page = open_page(results / "report.html", viewport={"width": 390, "height": 500})
    page.locator("canvas").focus()
    page.evaluate("scrollBy(0, document.querySelector('canvas').getBoundingClientRect().top - 450)")
    page.keyboard.press("ArrowUp")
    expect(page.locator(".chart .ring")).to_be_in_viewport(ratio=1)
    expect(page.locator(".chart .tooltip")).to_be_in_viewport(ratio=0.99)
    page.keyboard.press("+")
    page.keyboard.press("s")
    expect(page.locator("#explorer-count")).to_contain_text("Selected")
    visible_count = re.search(r"In view: (\d+)", page.inner_text("#explorer-view"))[1]
    assert page.inner_text("#explorer-count") == f"Selected: {visible_count} of 762 rows."
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.keyboard.press("Escape")
    expect(page.locator("#explorer-profile")).to_be_hidden()


def test_wheel_scrolls_the_page_over_plot_and_map(open_page, results):
    page = open_page(results / "report.html")
    limits = get_axis_limits(page)
    for selector in ("canvas", ".map svg"):
        page.hover(selector)
        scroll_offset = page.evaluate("scrollY")
        page.mouse.wheel(0, 100)
        page.wait_for_function(f"() => scrollY >= {scroll_offset + 99}")
    assert (get_axis_limits(page) == limits).all()


@requires_chromium
def test_touch_scrolls_vertically_and_selects_sideways(open_page, results):
    page = open_page(results / "report.html", has_touch=True, **PHONE_OPTIONS)
    session = page.context.new_cdp_session(page)

    def swipe(dx, dy):
        page.locator("canvas").scroll_into_view_if_needed()
        x, y = get_center(page.locator("canvas"))
        path = [(x, y), (x + dx / 2, y), (x + dx, y + dy / 2), (x + dx, y + dy)]
        for event_type, (x, y) in zip(["touchStart", *["touchMove"] * 3], path, strict=True):
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [{"x": x, "y": y}]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe(80, 60)
    expect(page.locator("#explorer-count")).to_contain_text("Selected")
    scroll_offset, count_text = page.evaluate("scrollY"), page.inner_text("#explorer-count")
    swipe(0, -120)
    page.wait_for_function(f"() => scrollY > {scroll_offset + 50}")
    assert page.inner_text("#explorer-count") == count_text


def test_map_locates_identifies_and_selects_counties(open_page, results):
    page = open_page(results / "report.html", **LARGE_VIEWPORT)
    harris = read_csv(results / "counties.csv", dtype={"county": str}).set_index("county").loc["48201"]
    page.fill("#explorer-search", "harris county")
    page.locator(".map").scroll_into_view_if_needed()
    harris_position = get_center(page.locator(".map .ring"))
    assert harris_position == pytest.approx(get_center(page.locator(".county.selected")), abs=2)
    page.fill("#explorer-search", "el paso")
    el_paso_position = get_center(page.locator(".map .ring"))
    assert (np.array(el_paso_position) < np.subtract(harris_position, [300, 50])).all()  # west and north
    page.mouse.move(*harris_position)
    readout = page.locator("#explorer-county")
    expect(readout).to_contain_text("Harris County, TX (48201) · Mean of 3 rows")
    for name in ("PC1", "RC3"):
        assert f"{name}: {harris[name]:.4g}" in readout.inner_text().replace("−", "-")
    page.mouse.click(*harris_position)
    expect(page.locator("#explorer-search")).to_have_value("")
    assert page.inner_text("#explorer-count") == "Selected: 3 of 762 rows."
    page.select_option("#explorer-map_color", label="Sex")
    assert "Sex: female" in readout.inner_text()
    page.locator(".map svg").press("ArrowLeft")
    expect(readout).to_contain_text(re.compile("^(Waller|Fort Bend|Austin) County, TX"))
    page.fill("#explorer-search", "orleans parish")
    assert readout.inner_text() == "Orleans Parish, LA (22071) · No data"
    expect(page.locator(".map .ring")).to_be_visible()


def test_plot_and_map_are_colored_by_cluster(open_page, results, scores):
    page = open_page(results / "report.html")
    page.click("#explorer-all")
    page.locator("#explorer-legend button", has_text="2").click()
    expect(page.locator("#explorer-count")).to_have_text(f"Selected: {(scores['cluster'] == 2).sum()} of 762 rows.")
    page.select_option("#explorer-map_color", label="Cluster")
    fills = page.eval_on_selector_all(".county", "paths => paths.map(path => path.getAttribute('fill'))")
    fill_by_code = dict(zip(load_county_boundaries().codes, fills, strict=True))
    colors = evaluate_chart(page, "chart.data.datasets.map(dataset => dataset.backgroundColor.slice(0, 7))")
    counties = read_csv(results / "counties.csv", dtype={"county": str})
    assert [fill_by_code[code] for code in counties["county"]] == [colors[number - 1] for number in counties["cluster"]]


@requires_chromium
def test_reload_restores_view_and_selection_after_following_a_section_link(open_page, results):
    page = open_page(results / "report.html")
    assert "#" not in page.url
    page.select_option("#explorer-y", "RC2")
    page.select_option("#explorer-color", label="<b>Flow</b>")
    page.fill("#explorer-search", 'a "b", c')
    page.click("#explorer-in")
    page.click("#explorer-map-in")

    def read_state():
        limits = get_axis_limits(page).tolist()
        texts = [page.inner_text(f"#explorer-{name}") for name in ("count", "row", "found", "legend", "county")]
        return limits, texts, page.input_value("#explorer-search"), page.get_attribute(".map svg", "viewBox")

    expected = read_state()
    page.click("nav a[href='#downloads']")
    page.wait_for_url(re.compile(r"#downloads\?.*map_view"))
    page.reload()
    page.wait_for_selector("#explorer-view:has-text('In view')")
    assert read_state() == expected


def test_invalid_fragment_values_are_ignored(open_page, results):
    page = open_page(
        results / "report.html", '#explorer?x=PC9&y=RC1&view=[[1,&point=9999&selection=["box",1]&county=-1'
    )
    assert [page.input_value(f"#explorer-{axis}") for axis in "xy"] == ["PC1", "RC1"]
    expect(page.locator("#explorer-count")).to_contain_text("No rows")
    expect(page.locator("canvas")).to_be_in_viewport()
