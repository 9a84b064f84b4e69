"""The content of the report. All data are synthetic; map tests omit `synthetic: true`, which disables the map."""

import base64
import csv
import io
import re
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from pcaflow.errors import PcaflowError
from pcaflow.pipeline.county_sums import extract_county_codes
from pcaflow.report import explorer, new_rows, page
from pcaflow.report.county_boundaries import load_county_boundaries
from pcaflow.report.downloads import pack_downloads
from pcaflow.statistics.outliers import compute_distances
from pcaflow.storage import plot_points
from pcaflow.storage.model import load_verified_model
from tests.support import ROOT, make_example_frame, read_csv, read_json, read_page_text, run_rules

pytestmark = pytest.mark.xdist_group("pages")
FAST_SETTINGS = {"resamples": 0, "permutations": 20, "report": True}


def read_findings(results_directory):
    return read_json(results_directory / "steps/findings.json")["findings"]


def run_analysis(directory, frame, *output_files, **settings):
    frame.to_csv(directory / "t.csv", index=False)
    return run_rules(directory, *output_files, source="t.csv", **FAST_SETTINGS | settings)


def make_batch_effect_frame(row_count=120):
    """Return 12 columns whose only factor is `batch`. The label `colour` is independent of them."""
    rng = np.random.default_rng(0)
    batch_indices = np.arange(row_count) % 2
    frame = pd.DataFrame(rng.normal(size=(row_count, 12)) + 1.6 * batch_indices[:, None]).add_prefix("v")
    return frame.assign(
        batch=np.array(["early", "late"])[batch_indices], colour=rng.choice(list("abcdefgh"), row_count)
    )


def test_findings_start_with_summary_and_report_batch_effect(tmp_path):
    results_directory = run_analysis(tmp_path, make_batch_effect_frame())
    headline, component_sentence, label_sentence, retention_sentence, *remaining_sentences = read_findings(
        results_directory
    )
    cumulative_ratios = read_csv(results_directory / "variance.csv")["cumulative"]
    component_count = int((cumulative_ratios < 0.9).sum()) + 1
    assert headline.startswith("Parallel analysis supports 1 component, which explains")
    assert component_sentence.startswith(f"PC1 ({cumulative_ratios[0]:.1%} of the variance) has positive loadings on")
    assert len(set(re.findall(r"(v\d+) \(\+0", component_sentence))) == 12
    scores = pd.read_parquet(results_directory / "scores.parquet")
    eta_squared = scores.groupby("batch")["PC1"].transform("mean").var() / scores["PC1"].var()
    assert (
        label_sentence.replace("\u00a0", " ")
        == f"batch (2 groups) is associated with PC1 (η² = {eta_squared:.2f}, p < 0.001)."
    )
    assert (
        retention_sentence.startswith(f"{component_count} components are retained")
        and "fewest that explain 90%" in retention_sentence
    )
    assert not any("PC2 (" in sentence and "loading" in sentence for sentence in remaining_sentences)
    assert all(
        sentence.split("`")[0]
        in read_page_text(results_directory / "report.html").replace("&lt;", "<").replace("&#39;", "'")
        for sentence in read_findings(results_directory)
    )
    effects = list(openpyxl.load_workbook(results_directory / "results.xlsx")["Label effects"].values)
    assert effects[1][:4] == ("batch", 2, 1, pytest.approx(eta_squared))


def test_report_includes_rotation_and_cross_validation(tmp_path):
    rng = np.random.default_rng(1)
    factors = rng.normal(size=(200, 2)) @ [[1, 0.5], [0, 1]]
    frame = pd.DataFrame(np.repeat(factors, 4, axis=1) + 0.5 * rng.normal(size=(200, 8)), columns=list("abcdwxyz"))
    results_directory = run_analysis(tmp_path, frame, components="cv", oblimin=True)
    sentences = read_findings(results_directory)
    assert sentences[0].startswith("Cross-validation supports 2 components")
    rotated_variables = [set(re.findall(r"(\w) \(\+", sentence)) for sentence in sentences if sentence.startswith("RC")]
    assert sorted(map(sorted, rotated_variables)) == [list("abcd"), list("wxyz")]
    correlation = pd.read_parquet(results_directory / "scores.parquet")[["RC1", "RC2"]].corr().iloc[0, 1]
    assert f"RC1 and RC2 (r\u00a0=\u00a0{correlation:.2f})" in " ".join(sentences)
    assert "Minimum, at 2" in (results_directory / "figures/cross_validation.svg").read_text()
    sheet_names = openpyxl.load_workbook(results_directory / "results.xlsx").sheetnames
    assert {"Oblimin", "Rotated", "Cross-validation", "Adequacy", "Communalities"} <= set(sheet_names)


def test_plot_encodings_default_to_supplementary_order(tmp_path):
    def extract_axis_and_legend_titles(**settings):
        results_directory = run_analysis(
            tmp_path, make_batch_effect_frame(), "figures/scores.svg", supplementary=["colour", "batch"], **settings
        )
        texts = re.findall(r">([^<>]+)</text>", (results_directory / "figures/scores.svg").read_text())
        return [text.split(" (")[0] for text in texts if text in ("colour", "batch") or text.startswith("PC")]

    assert extract_axis_and_legend_titles() == ["PC1", "PC2", "colour", "batch"]
    plot_settings = {"colour": "BATCH", "shape": False, "axes": [[1, 2], [3, 2]]}
    assert extract_axis_and_legend_titles(plots=plot_settings) == ["PC1", "PC2", "PC3", "PC2", "batch", "batch"]
    for plots, expected_message in [
        ({"colour": "bach"}, "no label 'bach'. Did you mean 'batch'"),
        ({"shape": "v1"}, "'v1' is analysed"),
        ({"axes": [[1, 12]]}, "Set `components: 12`"),
    ]:
        with pytest.raises(PcaflowError, match=expected_message):
            extract_axis_and_legend_titles(plots=plots)


def make_tract_frame():
    counties = [code for code in load_county_boundaries().codes if code.startswith("09")] + ["09999"]
    frame = make_example_frame(45).drop(columns="site")
    return frame.assign(
        tract=[f"{county}{index:06d}" for county in counties for index in range(5)],
        people=np.random.default_rng(0).integers(1, 8, 45),
    )


@pytest.mark.parametrize(
    ("max_sample_rows", "shard_mb"), [(100_000, 1), (10, 0.001)], ids=["all rows", "sampled shards"]
)
def test_county_scores_are_weighted_means_of_tracts(tmp_path, monkeypatch, max_sample_rows, shard_mb):
    monkeypatch.setattr(plot_points, "MAX_SAMPLE_ROWS", max_sample_rows)
    monkeypatch.setattr("pcaflow.statistics.sampling.MAX_SAMPLE_ROWS", max(max_sample_rows, 20))
    frame = make_tract_frame()
    results_directory = run_analysis(tmp_path, frame, "steps/places.json", weights="people", shard_mb=shard_mb)
    assert (results_directory / "scores.parquet").is_dir() == (shard_mb < 1)
    scores = pd.read_parquet(results_directory / "scores.parquet").assign(people=frame["people"])
    expected = scores.groupby(scores["tract"].str[:5]).apply(
        lambda rows: np.average(rows["PC1"], weights=rows["people"])
    )
    counties = read_csv(results_directory / "counties.csv", dtype={"county": str}).set_index("county")
    assert counties["PC1"].to_dict() == pytest.approx(expected.to_dict(), rel=1e-10)
    assert counties.loc["09003", "name"] == "Hartford County, CT"
    locations = read_json(results_directory / "steps/places.json")
    assert (locations["counties"], locations["unmatched"], locations["unplaced_rows"]) == (8, ["09999"], 5)
    assert (results_directory / "figures/map.png").exists()


def test_county_column_is_detected_after_missing_values_and_code_count_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("pcaflow.table.shard_reader.compute_block_row_count", lambda _: 5)
    frame = make_tract_frame()
    frame.loc[:9, "tract"] = None
    locations = read_json(run_analysis(tmp_path, frame, "steps/places.json") / "steps/places.json")
    assert (locations["counties"], locations["unmatched"], locations["unplaced_rows"]) == (6, ["(blank)", "09999"], 15)
    monkeypatch.setattr("pcaflow.pipeline.county_sums.MAX_COUNTY_CODES", 5)
    with pytest.raises(PcaflowError, match="different codes"):
        run_analysis(tmp_path, frame, "steps/places.json", map={"county": "Tract"})


@pytest.mark.parametrize(
    ("column_overrides", "settings"),
    [
        ({}, {"synthetic": True, "map": {"county": "tract"}}),
        ({}, {"map": False}),
        ({"tract": [f"{number:05d}" for number in range(1001, 1046)]}, {}),
    ],
    ids=["synthetic", "disabled", "serial numbers"],
)
def test_map_is_omitted_if_synthetic_disabled_or_codes_are_serial(tmp_path, column_overrides, settings):
    results_directory = run_analysis(
        tmp_path, make_tract_frame().assign(**column_overrides), "steps/places.json", **settings
    )
    assert read_json(results_directory / "steps/places.json")["columns"] == []
    assert not list(results_directory.glob("figures/map.*"))


def test_coordinates_are_detected_and_out_of_range_rows_are_counted(tmp_path):
    rng = np.random.default_rng(2)
    frame = make_example_frame().assign(LAT_DEG=np.r_[rng.uniform(22, 26, 39), 123], LONG_DEG=rng.uniform(88, 92, 40))
    results_directory = run_analysis(tmp_path, frame, "steps/places.json", labels=["LAT_DEG", "LONG_DEG"])
    locations = read_json(results_directory / "steps/places.json")
    assert (locations["columns"], locations["placed_rows"], locations["unplaced_rows"]) == (
        ["LAT_DEG", "LONG_DEG"],
        39,
        1,
    )
    assert "Latitude" in (results_directory / "figures/map.svg").read_text()


def test_county_codes_are_extracted_from_unpadded_tract_and_block_codes():
    codes = [6037, 6037101110, 36061000100, 360610001001, 360610001001000, None]
    assert extract_county_codes(pa.array(codes)).to_pylist() == ["06037", "06037", "36061", "36061", "36061", ""]


def test_projected_counties_preserve_distances_and_orientation():
    polygons = load_county_boundaries().project_polygons()
    seattle, los_angeles, miami, boston = (
        polygons.vertices[polygons.area_indices == load_county_boundaries().codes.index(code)].mean(axis=0)
        for code in ("53033", "06037", "12086", "25025")
    )
    # Great-circle distances: Seattle to Los Angeles 1,500 km, to Boston 4,000 km; Miami to Boston 2,050 km.
    distances = np.hypot(*np.transpose([los_angeles - seattle, boston - seattle, boston - miami]))
    assert distances / distances[1] == pytest.approx([1500 / 4000, 1, 2050 / 4000], rel=0.04)
    assert seattle[0] < boston[0] and miami[1] < boston[1]


def test_oversized_download_is_truncated_at_record_boundary_with_note():
    csv_bytes = b"name,x\n" + b'"two\nlines",1\n' * 10_000
    small, truncated, omitted = pack_downloads({"a.json": b"{}", "b.csv": csv_bytes, "c.xlsx": bytes(200_000)}, 60_000)
    rows = list(csv.reader(io.StringIO(base64.b64decode(truncated.data_url.partition(",")[2]).decode())))
    assert rows[-1] == ["two\nlines", "1"]
    assert f"first {len(rows) - 1:,} rows" in truncated.note
    assert len(small.data_url + truncated.data_url) < 60_100
    assert (small.note, omitted.data_url) == ("", "")
    assert "Too large" in omitted.note


def test_page_respects_max_bytes_and_reports_truncation(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_PAGE_BYTES", 1_200_000)
    monkeypatch.setattr(explorer, "MAX_SCORE_BYTES", 1000)
    monkeypatch.setattr(explorer, "MAX_LABEL_BYTES", 5000)
    results_directory = run_analysis(tmp_path, make_batch_effect_frame(1500))
    text = read_page_text(results_directory / "report.html")
    assert (results_directory / "report.html").stat().st_size < 1_200_000
    assert re.search(
        r"cut to fit this page. It holds only [\d,]+ of the 1,500 rows .* and 4 of the \d+ components", text
    )
    assert "(made from the SVG)" in text


def test_plot_points_of_large_table_include_sample_and_outliers(tmp_path, monkeypatch):
    monkeypatch.setattr(plot_points, "MAX_SAMPLE_ROWS", 20)
    monkeypatch.setattr("pcaflow.statistics.sampling.MAX_SAMPLE_ROWS", 20)
    frame = (
        make_example_frame(400).drop(columns="site").assign(serial=np.arange(400, dtype=np.uint64) + np.uint64(2**63))
    )
    frame.loc[123, "flow"] += 200
    frame.to_parquet(tmp_path / "t.parquet")
    results_directory = run_rules(
        tmp_path, "figures/scores.svg", source="t.parquet", labels=["serial"], components=2, **FAST_SETTINGS
    )
    assert str(2**63 + 123) in (results_directory / "figures/outliers.svg").read_text()
    assert "of 400 rows" in (results_directory / "figures/outliers.svg").read_text()


def test_new_rows_page_keeps_largest_violations_and_requires_only_model(tmp_path, monkeypatch):
    monkeypatch.setattr(new_rows, "MAX_POINT_COUNT", 100)
    monkeypatch.setattr(new_rows, "MAX_VIOLATION_COUNT", 150)
    model_directory = next(ROOT.glob("tests/stored/format-1/**/model.json")).parent
    for file_name in ("model.json", "manifest.json", "eigenvectors.csv"):
        shutil.copy(model_directory / file_name, tmp_path)
    model, manifest = load_verified_model(tmp_path)
    limits, writer = (
        (model.limits["t2_new"], model.limits["q_new"]),
        new_rows.NewRowsPage(tmp_path, model, manifest, "n"),
    )
    scaled = 2 * np.random.default_rng(3).normal(size=(1000, len(model.components)))
    distances = compute_distances(scaled, model.eigenvalues, model.components)
    columns = {"row": np.arange(1000), **{f"PC{i}": scores for i, scores in enumerate(distances.scores.T, start=1)}}
    columns |= {
        "T2": distances.t2,
        "Q": distances.q,
        "T2_beyond_limit": distances.t2 > limits[0],
        "Q_beyond_limit": distances.q > limits[1],
    }
    for start in range(0, 1000, 70):
        writer.add_batch("n", pa.record_batch(columns).slice(start, 70), scaled[start : start + 70], limits)
    writer.write_page(tmp_path / "new.html")
    limit_ratios = np.maximum(distances.t2 / limits[0], distances.q / limits[1])
    encoded_csv = re.search(r'download="alarms.csv" href="[^,]*,([^"]*)', (tmp_path / "new.html").read_text())[1]
    assert (
        read_csv(io.BytesIO(base64.b64decode(encoded_csv)))["row"].tolist() == np.argsort(-limit_ratios)[:150].tolist()
    )
    text = read_page_text(tmp_path / "new.html")
    assert f"{(limit_ratios > 1).sum()} of 1,000 rows are outliers, beyond a" in text
    assert "One row in 16 is drawn" in text
    assert "The training rows are missing" in text
