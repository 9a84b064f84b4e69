"""Preprocessing in the workflow: fitted across partitions, stored, and reapplied by the model. Data are synthetic."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pcaflow.errors import PcaflowError
from pcaflow.preprocessing.rows import RowBatch
from pcaflow.storage.model import build_model, load_verified_model
from tests.preprocessing.support import REFERENCE, fit_transform, insert_missing_values, make_correlated_matrix
from tests.support import ROOT, read_eigenvalues, run_rules

COLUMN_NAMES = list("abcdef")
SKEWED_VALUES = np.exp(make_correlated_matrix(0, 120, 6) / 2).round(6)


def run_partitioned(directory, values, *output_files, partition_count=1, **settings):
    frame = values if isinstance(values, pd.DataFrame) else pd.DataFrame(values, columns=COLUMN_NAMES)
    directory.mkdir(exist_ok=True)
    for partition_index, row_indices in enumerate(np.array_split(np.arange(len(frame)), partition_count)):
        frame.iloc[row_indices].to_csv(directory / f"part{partition_index}.csv", index=False)
    return run_rules(directory, *output_files, source="part*.csv", **settings)


def read_scores(results):
    return pd.read_parquet(results / "scores.parquet").filter(regex=r"^PC\d").to_numpy()


def compute_spectrum(values):
    return np.linalg.eigvalsh(np.corrcoef(values.T))[::-1]


@pytest.mark.parametrize(
    ("missing_fraction", "settings"),
    [
        (0.1, {"transform": "log", "missing": "model", "components": 2}),
        (0.1, {"transform": "rank", "top": 5, "missing": "mean"}),
        (0, {"transform": "snv", "savgol": {"window": 3, "degree": 1}}),
    ],
)
def test_partitioned_fit_matches_in_memory_fit_and_single_row_scores(tmp_path, missing_fraction, settings):
    values = insert_missing_values(SKEWED_VALUES, missing_fraction)
    results = run_partitioned(tmp_path, values, partition_count=3, **settings)
    assert_allclose(read_eigenvalues(results), compute_spectrum(fit_transform(values, **settings)), atol=1e-9)
    model = load_verified_model(results)[0]
    input_values = values[:, [COLUMN_NAMES.index(name) for name in model.required_columns]]
    single_row_scores = np.vstack([model.score_rows(RowBatch(row[None])).scores for row in input_values])
    assert_allclose(single_row_scores, read_scores(results), atol=1e-12)


@pytest.mark.parametrize("missing", ["mean", "model"])
def test_imputation_without_missing_values_leaves_scores_identical(tmp_path, missing):
    default_results = run_partitioned(tmp_path / "default", SKEWED_VALUES)
    imputed_results = run_partitioned(tmp_path / "imputed", SKEWED_VALUES, missing=missing)
    assert (default_results / "scores.parquet").read_bytes() == (imputed_results / "scores.parquet").read_bytes()
    assert not (default_results / "steps/measure").exists()


def test_robust_fit_uses_inliers_lists_outliers_and_scores_all_rows(tmp_path):
    values = make_correlated_matrix(1, 120, 6).round(6)
    values[100:] += [9, -9, 9, 9, -9, 9]
    frame = pd.DataFrame(values, columns=COLUMN_NAMES).assign(site=[f"site {row}" for row in range(120)])
    results = run_partitioned(tmp_path, frame, partition_count=6, robust=True, components=2)
    outliers = pd.read_csv(results / "set_aside.csv")
    row_indices = outliers["name"].str.removeprefix("site ").astype(int)
    assert set(range(100, 120)) <= set(row_indices) and len(row_indices) < 25
    assert outliers.iloc[-1].tolist() == ["part5.csv", 21, "site 119"]
    assert_allclose(read_eigenvalues(results), compute_spectrum(np.delete(values, row_indices, axis=0)), atol=1e-12)
    assert len(read_scores(results)) == 120 and load_verified_model(results)[0].row_count == 120 - len(row_indices)


@pytest.mark.parametrize(("method", "exclude"), [("famd", []), ("mca", ["ph", "depth"])])
def test_categorical_eigenvalues_match_factominer(tmp_path, method, exclude):
    frame = pd.DataFrame(REFERENCE["categories"]["table"])
    results = run_partitioned(tmp_path, frame, partition_count=2, categories=["soil", "crop", "wet"], exclude=exclude)
    assert_allclose(read_eigenvalues(results)[:4], REFERENCE["categories"][method]["eigenvalues"], rtol=1e-9)


def test_nondetects_are_counted_per_column_and_exported_after_substitution(tmp_path):
    frame = pd.DataFrame(SKEWED_VALUES, columns=COLUMN_NAMES).astype(object)
    frame.loc[[3, 50], "b"], frame.loc[7, "c"] = ["<0.2", "< 0.4"], None
    results = run_partitioned(tmp_path, frame, "columns.csv", "cleaned.parquet", nondetects="half", missing="mean")
    columns = pd.read_csv(results / "columns.csv", index_col=0)
    assert columns["censored"].tolist() == [0, 2, 0, 0, 0, 0] and columns["imputed"].tolist() == [0, 0, 1, 0, 0, 0]
    assert pd.read_parquet(results / "cleaned.parquet").loc[[3, 50], "b"].tolist() == [0.1, 0.2]


def test_domain_error_reports_file_row_and_column(tmp_path):
    values = SKEWED_VALUES.copy()
    values[70, 2] = 0
    with pytest.raises(PcaflowError, match=r"part1.csv, row 12, column 'c': log2 requires values > 0, got 0"):
        run_partitioned(tmp_path, values, partition_count=2, transform={"C": "log2"})


def test_format_1_model_applies_log_transform_and_mean_imputation():
    model_json = json.loads((ROOT / "tests/stored/format-1/results/survey/model.json").read_text())
    model_json["cleaning"] |= {"transform": {"flow": "log10"}, "missing": "mean"}
    model_json["fill"] = {"depth": 5.0, "flow": 1.5, "load": 99.0, "ph": 2.0}
    model = build_model(model_json, np.eye(4))
    scored = model.score_rows(RowBatch(np.array([[np.nan, 100, 3, 4], [1, np.nan, 3, 4]])))
    assert scored.values.tolist() == [[5, 2, 3, 4], [1, 1.5, 3, 4]]
    assert_allclose(model.reconstruct_rows(scored.scores)[:, :2], [[5, 100], [1, 10**1.5]])
