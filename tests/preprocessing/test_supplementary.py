"""`transform` applies to the supplementary variables that it names. Every table here is synthetic."""

import numpy as np
import pandas as pd
import pytest

import pcaflow
from pcaflow.errors import PcaflowError
from tests.support import make_example_frame, read_csv, run_rules

FRAME = make_example_frame(60).assign(
    income=lambda frame: np.exp(frame["depth"]).mask(frame.index == 3),
    price=lambda frame: np.exp(frame["ph"]),
    cost=lambda frame: frame["load"] ** 2,
)
SUPPLEMENTARY = ["income", "price", "cost"]


def test_correlations_use_transformed_values(tmp_path):
    FRAME[:30].to_csv(tmp_path / "part_1.csv", index=False)
    FRAME[30:].to_csv(tmp_path / "part_2.csv", index=False)
    transform = {"Income": "log", "price": "rank", "load": "log"}
    results_directory = run_rules(
        tmp_path, report=True, source="part_*.csv", supplementary=SUPPLEMENTARY, transform=transform
    )
    scores = pd.read_parquet(results_directory / "scores.parquet")
    transformed = FRAME[SUPPLEMENTARY].assign(income=np.log(FRAME["income"]), price=FRAME["price"].rank())
    actual = read_csv(results_directory / "supplementary.csv", index_col=0)["PC1"]
    np.testing.assert_allclose(actual[SUPPLEMENTARY], transformed.corrwith(scores["PC1"]), rtol=1e-10)
    np.testing.assert_allclose(scores[SUPPLEMENTARY], FRAME[SUPPLEMENTARY])
    new_scores = pcaflow.load(results_directory).transform(FRAME.drop(columns=SUPPLEMENTARY))
    np.testing.assert_allclose(new_scores["PC1"], scores["PC1"])


def test_value_outside_logarithm_domain_is_an_error():
    frame = FRAME.assign(price=FRAME["price"].mask(FRAME.index == 4, 0))
    with pytest.raises(PcaflowError, match="row 5, column 'price': log requires values > 0"):
        pcaflow.fit(frame, supplementary=SUPPLEMENTARY, transform={"price": "log"})


@pytest.mark.parametrize("settings", [{"labels": "cost"}, {"weights": "cost"}, {"categories": "cost"}])
def test_transform_of_column_with_another_role_is_an_error(settings):
    with pytest.raises(PcaflowError, match="transform: column 'cost' has the role"):
        pcaflow.fit(FRAME, transform={"cost": "log"}, **settings)
