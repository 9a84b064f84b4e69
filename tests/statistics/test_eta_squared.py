"""η² of each analyzed variable under MCA and FAMD, against FactoMineR and against its definition."""

import numpy as np
import pandas as pd
import pytest

import pcaflow
from tests.support import ROOT, read_csv, read_json, run_rules

TABLE_PATH = ROOT / "tests/oracle/categories.csv"
REFERENCE = read_json(TABLE_PATH.with_suffix(".json"))["eta2"]
CATEGORIES = ["soil", "crop", "irrigation", "slope"]


@pytest.mark.parametrize("case", REFERENCE)
def test_eta_squared_matches_factominer(case):
    expected, frame = pd.DataFrame(REFERENCE[case]).T, read_csv(TABLE_PATH)
    weights = frame["weight"].to_numpy() if "weighted" in case else None
    actual = pcaflow.fit(frame[expected.index], 3, categories=CATEGORIES, weights=weights).eta_squared
    assert set(actual.index) == set(expected.index)
    np.testing.assert_allclose(actual.loc[expected.index], expected, atol=1e-9)


def test_stored_eta_squared_is_between_level_variance_of_principal_and_rotated_scores(tmp_path):
    settings = {"categories": CATEGORIES, "exclude": ["weight"], "components": 3, "oblimin": True}
    results_directory = run_rules(
        tmp_path, "top_rows.csv", "scores.parquet", report=True, source=str(TABLE_PATH), **settings
    )
    actual, frame = read_csv(results_directory / "eta_squared.csv", index_col=0), read_csv(TABLE_PATH)
    assert list(actual) == ["PC1", "PC2", "PC3", "RC1", "RC2", "RC3"]
    scores = pd.read_parquet(results_directory / "scores.parquet")[actual.columns]
    for name in CATEGORIES:
        np.testing.assert_allclose(actual.loc[name], scores.groupby(frame[name]).transform("mean").var() / scores.var())
    np.testing.assert_allclose(actual.loc["rain"], scores.corrwith(frame["rain"]) ** 2)
