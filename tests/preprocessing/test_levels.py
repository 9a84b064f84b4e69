"""A category level is the same through every format and entry point. Every table here is synthetic."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from matplotlib.text import Text

import pcaflow
from pcaflow.audit.recomputation import run_deep_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.preprocessing.levels import LevelIndex
from tests.cli.test_apply import run_apply
from tests.support import make_example_frame, read_csv, read_eigenvalues, run_rules

pytestmark = pytest.mark.filterwarnings("error:.*unknown level")

CATEGORIES = ["grade", "irrigated", "region", "dose"]
COMPONENTS = ["PC1", "PC2"]
RNG = np.random.default_rng(0)
FRAME = make_example_frame(60).assign(
    site=[f"s{index}" for index in range(60)],
    grade=RNG.integers(1, 4, 60),
    irrigated=RNG.random(60) < 0.5,
    region=RNG.choice(["EU", "NA", "SA"], 60),
    dose=RNG.choice([0.1, 1.0, 2.5], 60),
)
WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "padded.csv": lambda frame, path: frame.assign(
        grade=frame["grade"].astype(float),
        irrigated=frame["irrigated"].astype(str).str.upper(),
        dose=frame["dose"].map("{:.2f}".format),
    ).to_csv(path, index=False),
    "comma.csv": lambda frame, path: frame.astype({"grade": float}).to_csv(path, index=False, sep=";", decimal=","),
    "table.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "table.parquet": lambda frame, path: frame.astype({"dose": "float32", "region": "category"}).to_parquet(path),
    "table.sav": lambda frame, path: pyreadstat.write_sav(frame.astype({"irrigated": int}), path),
    "table.dta": lambda frame, path: frame.astype({"dose": "float32", "region": "category"}).to_stata(
        path, write_index=False
    ),
}


@pytest.fixture(scope="module")
def reference():
    return pcaflow.fit(FRAME, 2, categories=CATEGORIES)


def test_levels_have_normalized_names(reference):
    assert reference.n_samples_ == 60
    assert reference.variables[4:] == [
        *("grade=1", "grade=2", "grade=3", "irrigated=false", "irrigated=true"),
        *("region=EU", "region=NA", "region=SA", "dose=0.1", "dose=1", "dose=2.5"),
    ]


@pytest.mark.parametrize("file_name", WRITERS)
def test_levels_match_between_files_and_frames(file_name, reference, tmp_path):
    WRITERS[file_name](FRAME, tmp_path / file_name)
    expected = reference.transform(FRAME)
    saved_directory = reference.save(tmp_path / "models/saved")
    np.testing.assert_allclose(run_apply(saved_directory, tmp_path / file_name)[COMPONENTS], expected, atol=1e-10)

    results_directory = run_rules(tmp_path, source=file_name, categories=CATEGORIES, components=2)
    run_deep_audit(StoredResults(results_directory, None))
    model = pcaflow.load(results_directory)
    for frame in (FRAME, pl.from_pandas(FRAME)):
        np.testing.assert_allclose(np.asarray(model.transform(frame)), expected, atol=1e-10)
    north_america = FRAME[FRAME["region"] == "NA"]
    np.testing.assert_allclose(
        run_apply(results_directory, north_america)[COMPONENTS], expected.loc[north_america.index], atol=1e-10
    )


def test_glob_merges_spellings_across_files(reference, tmp_path):
    WRITERS["plain.csv"](FRAME[:30], tmp_path / "part_1.csv")
    WRITERS["padded.csv"](FRAME[30:], tmp_path / "part_2.csv")
    results_directory = run_rules(tmp_path, source="part_*.csv", categories=CATEGORIES, components=2)
    assert pcaflow.load(results_directory).variables == reference.variables
    np.testing.assert_allclose(read_eigenvalues(results_directory)[:2], reference.eigenvalues)
    run_deep_audit(StoredResults(results_directory, None))

    names = ["grade", "irrigated"]
    run_rules(tmp_path, "groups.csv", report=True, source="part_*.csv", supplementary=names, labels=names)
    groups = read_csv(results_directory / "groups.csv").query("variable in @names")
    assert groups["category"].tolist() == ["1", "2", "3", "false", "true"]
    assert groups["rows"].tolist() == [count for name in names for count in FRAME.groupby(name).size()]


def test_value_labels_identify_levels_across_differently_coded_files(tmp_path):
    frame = FRAME.drop(columns=CATEGORIES).assign(soil=FRAME["grade"].map({1: "clay", 2: "loam", 3: "sand"}))
    for index, (rows, levels) in enumerate([(frame[:30], "clay loam sand"), (frame[30:], "sand clay loam")]):
        coded = rows.assign(soil=pd.Categorical(rows["soil"], levels.split()))
        coded.to_stata(tmp_path / f"part_{index}.dta", write_index=False)
    results_directory = run_rules(tmp_path, source="part_*.dta", categories=["soil"], components=2)
    scores = pd.read_parquet(results_directory / "scores.parquet")
    assert scores["soil"].tolist() == frame["soil"].tolist()
    np.testing.assert_allclose(scores[COMPONENTS], pcaflow.fit(frame, 2, categories="soil").transform(frame))
    run_deep_audit(StoredResults(results_directory, None))


def test_model_fitted_on_value_labels_accepts_codes_and_labels(tmp_path):
    labels = {1: "clay", 2: "loam", 3: "sand"}
    frame = FRAME.drop(columns=CATEGORIES[1:])
    pyreadstat.write_sav(frame, tmp_path / "table.sav", variable_value_labels={"grade": labels})
    model = pcaflow.load(run_rules(tmp_path, source="table.sav", categories=["grade"], components=2))
    fitted_on_codes = pcaflow.fit(frame, 2, categories="grade")
    expected = fitted_on_codes.transform(frame)
    for new_rows in (frame, frame.assign(grade=frame["grade"].map(labels))):
        np.testing.assert_allclose(model.transform(new_rows), expected)
    saved_directory = fitted_on_codes.save(tmp_path / "models/saved")
    np.testing.assert_allclose(run_apply(saved_directory, tmp_path / "table.sav")[COMPONENTS], expected)


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["1.1", "1.10", "01", "1"], {}, ["01", "1", "1.1", "1.10"]),
        (["1", "1.0", "2.00", "2"], {}, ["1", "2"]),
        (["2020-01-01", "2020-01-01T00:00:00", "2021-01-01"], {}, ["2020-01-01", "2021-01-01"]),
        (["EMEA", "APAC", "NA"], {"missing": "error"}, ["APAC", "EMEA", "NA"]),
        (["Ca", "K", "Na", "NA"], {}, ["Ca", "K", "Na"]),
        (["none", "mild"], {"missing": "error"}, ["mild", "none"]),
        (["EU", "SA", "NA"], {"missing_values": ["NA"]}, ["EU", "SA"]),
        (["clay", "sand", "NA"], {}, ["clay", "sand"]),
        (["F", "M", "NA"], {}, ["F", "M"]),
        (["AA", "AG", "NA"], {}, ["AA", "AG"]),
        (["1", "2", "99.0"], {"missing_values": [99]}, ["1", "2"]),
    ],
)
def test_distinct_levels_and_missing_values(values, settings, expected):
    frame = make_example_frame(60).assign(code=np.resize(values, 60))
    model = pcaflow.fit(frame, 2, categories="code", max_dropped=0.5, **settings)
    assert model.variables[4:] == [f"code={level}" for level in expected]


def test_stored_levels_match_exact_text_first():
    index = LevelIndex(["1", "1.0", "2.0", "False", "1.1", "1.10"])
    actual = list(map(index.find_level, ["1", "1.0", "2", "false", "1.10", "1.100", "3"]))
    assert actual == ["1", "1.0", "2.0", "False", "1.10", None, None]


@pytest.mark.parametrize("dtype", ["category", "interval", object])
def test_interval_column_is_a_category(dtype, tmp_path):
    frame = FRAME.drop(columns=CATEGORIES)
    intervals = pd.cut(frame["depth"], [0, 4.5, 5.5, 10])
    frame["band"] = intervals.astype(dtype)
    model = pcaflow.fit(frame, 2, categories="band")
    assert model.variables[4:] == ["band=(0.0, 4.5]", "band=(4.5, 5.5]", "band=(5.5, 10.0]"]
    saved_directory = model.save(tmp_path / "models/saved")
    np.testing.assert_allclose(run_apply(saved_directory, frame)[COMPONENTS], model.transform(frame))
    assert pcaflow.fit(frame, 2).labels == ["site", "band"]
    for color in ("band", frame["band"], frame["band"].array):
        legend_texts = [text.get_text() for text in model.plot("scores", frame, colour=color).findobj(Text)]
        assert any(text.startswith("(4.5, 5.5]") for text in legend_texts)
