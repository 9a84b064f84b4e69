"""Refits of resampled raw rows."""

import numpy as np
import pytest

from calibration.tables import METHODS, Cell, Population
from pcaflow.pipeline.in_memory.fitting import fit_model, open_raw_rows
from pcaflow.pipeline.in_memory.inference import clean_data
from pcaflow.pipeline.resampling import permute_columns, take_rows
from pcaflow.readers.memory import adapt_table
from pcaflow.settings.analysis import validate_settings
from pcaflow.settings.steps import build_refit_settings
from pcaflow.storage import sample
from pcaflow.storage.files import InputFiles
from tests.support import make_example_frame, run_rules


@pytest.mark.parametrize("method", [method for method in METHODS if method != "vst"])
def test_refit_of_the_sample_equals_the_fit(method):
    population = Population(Cell(method, "tall", "gaussian"), 2)
    data = population.wrap_rows(population.draw_rows(np.random.default_rng(0)))
    settings = population.build_settings(components=2)
    raw_rows = open_raw_rows(data, settings)
    refit = raw_rows.refit_model(raw_rows.sample, 2)
    expected = fit_model(data, settings, compute_limits=False).model
    np.testing.assert_allclose(refit.model.eigenvalues, expected.eigenvalues, rtol=1e-9)
    assert refit.score_rows(take_rows(raw_rows.sample, np.array([3, 3, 0]))).scores.shape == (3, 2)


def test_permutation_moves_censoring_with_its_value():
    rng = np.random.default_rng(0)
    rows = Population(Cell("nondetects_half", "tall", "lognormal"), 2).draw_rows(rng)
    permuted = permute_columns(rows, rng)
    np.testing.assert_array_equal(np.sort(permuted.values, axis=0), np.sort(rows.values, axis=0))
    np.testing.assert_array_equal(permuted.censoring_direction != 0, permuted.values == rows.values.min())
    assert abs(np.corrcoef(permuted.values[:, 0], permuted.values[:, 4])[0, 1]) < 0.2


def test_stored_sample_equals_the_sample_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("pcaflow.statistics.sampling.MAX_RAW_SAMPLE_ROWS", 50)
    frame = make_example_frame(120).assign(weight=list("abc") * 40, size=np.arange(1.0, 121))
    frame["ph"] = frame["ph"].astype(str).mask(frame.index % 7 == 0, "<0.5")
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = {"categories": ["weight"], "weights": "size", "nondetects": "half"}
    directory = run_rules(tmp_path, "steps/raw_sample/all.npy", source="t.csv", **options)
    paths = {
        name: {"all": f"steps/raw_sample/all.{suffix}"}
        for name, suffix in (("raw_values", "npy"), ("raw_censoring", "censoring.npy"), ("raw_columns", "parquet"))
    }
    settings = validate_settings(**options)
    params = {"refit": build_refit_settings(settings).to_json()}
    actual = sample.open_raw_rows(InputFiles(directory, paths | {"table": {"": "steps/table.json"}}, {}, params)).sample
    expected = open_raw_rows(clean_data(adapt_table(frame), None, settings, False)[0], settings).sample
    assert len(actual.values) == 50 and actual.censoring_direction.any()
    for name in ("values", "weights", "censoring_direction"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
    assert actual.categories["weight"].to_pylist() == expected.categories["weight"].to_pylist()
