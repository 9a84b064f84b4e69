"""Compare workflow outputs with FactoMineR, prcomp, varimax and psych, converted as in docs/other-tools.md."""

import numpy as np
import pandas as pd
import pytest

from tests.statistics.tables import STATISTICS_OUTPUTS, assert_limits_close
from tests.support import ROOT, read_csv, read_eigenvalues, read_json, run_rules

pytestmark = pytest.mark.xdist_group("r")
WINE_PATH = ROOT / "tests" / "oracle" / "wine.csv"
REFERENCE = read_json(WINE_PATH.with_name("reference.json"))
PSYCH_REFERENCE = read_json(WINE_PATH.with_name("psych.json"))
COMPONENT_NAMES, ROW_COUNT = ["PC1", "PC2", "PC3"], 60


def make_settings(case):
    supplementary = ["hue", "proline", "cultivar"] if "supplementary" in case else []
    weights = "weight" if "weighted" in case else None
    exclude = [name for name in ("hue", "proline", "cultivar", "weight") if name not in (*supplementary, weights)]
    case_settings = {
        "supplementary": supplementary,
        "weights": weights,
        "exclude": exclude,
        "scaling": case.split("_")[0],
    }
    return {"source": str(WINE_PATH), "components": 3, "varimax": True, **case_settings}


@pytest.fixture(scope="module")
def results_root(tmp_path_factory):
    project_directory = tmp_path_factory.mktemp("r")
    read_csv(WINE_PATH).assign(weight=7.5).to_csv(project_directory / "equal.csv", index=False)
    cases = {case: make_settings(case) for case in [*REFERENCE["factominer"], "none"]}
    cases["equal"] = make_settings("standardize_weighted_supplementary") | {"source": "equal.csv"}
    cases["oblimin"] = make_settings("standardize") | {"varimax": False, "oblimin": True}
    for name, case_settings in cases.items():
        rotation_file = "varimax.csv" if case_settings["varimax"] else "oblimin.csv"
        run_rules(project_directory, *STATISTICS_OUTPUTS, rotation_file, report=True, name=name, **case_settings)
    return project_directory / "results"


def assert_close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)


def compute_alignment_signs(actual, expected):
    return np.sign((np.asarray(actual) * expected).sum(axis=0))


@pytest.mark.parametrize("case", REFERENCE["factominer"])
def test_outputs_match_factominer(results_root, case):
    expected, results_directory = REFERENCE["factominer"][case], results_root / case
    actual = {
        name: read_csv(results_directory / f"{name}.csv")[COMPONENT_NAMES]
        for name in ("loadings", "contributions", "cos2")
    }
    signs = compute_alignment_signs(actual["loadings"], expected["loadings"])
    is_standardized = case.startswith("standardize")
    score_scale = np.sqrt(ROW_COUNT / (ROW_COUNT - 1)) if is_standardized else 1
    rows = pd.read_parquet(results_directory / "rows.parquet")
    assert_close(
        read_eigenvalues(results_directory) * (1 if is_standardized else (ROW_COUNT - 1) / ROW_COUNT),
        expected["eigenvalues"],
    )
    assert_close(actual["loadings"] * signs, expected["loadings"])
    assert_close(actual["contributions"], expected["contributions"])
    assert_close(actual["cos2"], expected["cos2"])
    assert_close(
        pd.read_parquet(results_directory / "scores.parquet")[COMPONENT_NAMES] * signs * score_scale, expected["scores"]
    )
    assert_close(rows[[f"cos2_{name}" for name in COMPONENT_NAMES]], expected["row_cos2"])
    assert_close(rows[[f"contribution_{name}" for name in COMPONENT_NAMES]], expected["row_contributions"])
    if "supplementary" in case:
        assert_close(
            read_csv(results_directory / "supplementary.csv")[COMPONENT_NAMES] * signs, expected["supplementary"]
        )
        assert_close(
            read_csv(results_directory / "groups.csv")[COMPONENT_NAMES] * signs * score_scale, expected["groups"]
        )
        assert_close(
            [read_json(results_directory / "steps/supplement.json")["eta_squared"]["cultivar"]], expected["eta2"]
        )


@pytest.mark.parametrize("scaling", REFERENCE["prcomp"])
def test_outputs_match_prcomp(results_root, scaling):
    expected = REFERENCE["prcomp"][scaling]
    vectors = read_csv(results_root / scaling / "eigenvectors.csv")[COMPONENT_NAMES]
    signs = compute_alignment_signs(vectors, expected["rotation"])
    assert_close(np.sqrt(read_eigenvalues(results_root / scaling)), expected["sdev"])
    assert_close(vectors * signs, expected["rotation"])
    assert_close(pd.read_parquet(results_root / scaling / "scores.parquet")[COMPONENT_NAMES] * signs, expected["x"])


@pytest.mark.parametrize("scaling", REFERENCE["varimax"])
@pytest.mark.parametrize(("convergence", "eps"), [("default", 1e-5), ("converged", 1e-15)])
def test_varimax_loadings_match_r(results_root, scaling, convergence, eps):
    expected = np.array(REFERENCE["varimax"][scaling][convergence])
    expected = expected[:, np.argsort(-(expected**2).sum(axis=0))]
    expected /= read_csv(WINE_PATH).iloc[:, :6].std().to_numpy()[:, None] if scaling == "center" else 1
    actual = read_csv(results_root / scaling / "varimax.csv", index_col=0)
    # R stops when its criterion improves by less than eps, which leaves an angular error of order √eps.
    assert_close(actual * compute_alignment_signs(actual, expected), expected, 10 * np.sqrt(eps))


def test_equal_weights_match_unweighted_statistics(results_root):
    table_names = [
        path.name
        for path in (results_root / "equal").glob("*.csv")
        if path.name not in ("columns.csv", "dropped_rows.csv")
    ]
    assert len(table_names) >= 13
    for name in table_names:
        weighted, unweighted = (
            read_csv(results_root / case / name).select_dtypes("number")
            for case in ("equal", "standardize_supplementary")
        )
        assert_close(weighted, unweighted, 1e-6 if "loadings_" in name else 1e-11)  # interval limits are float32
    limits = [
        read_json(results_root / case / "model.json")["limits"] for case in ("equal", "standardize_supplementary")
    ]
    assert_limits_close(*limits, 1e-12)


def test_kmo_and_bartlett_match_psych(results_root):
    expected, results_directory = PSYCH_REFERENCE["adequacy"], results_root / "standardize"
    actual = read_json(results_directory / "steps/interpretation.json")["adequacy"]
    for name, expected_value in expected.items():
        np.testing.assert_allclose(actual[name], expected_value, rtol=1e-9)
    assert_close(read_csv(results_directory / "communalities.csv")["kmo"], expected["kmo_by_variable"])


@pytest.mark.parametrize(("method", "case"), [("varimax", "standardize"), ("oblimin", "oblimin")])
def test_rotations_match_psych(results_root, method, case):
    expected, results_directory = PSYCH_REFERENCE[method], results_root / case
    loadings = read_csv(results_directory / f"{method}.csv", index_col=0)
    rotation = read_json(results_directory / "steps/interpretation.json")["rotation"]
    signs = compute_alignment_signs(loadings, expected["loadings"])
    tolerance = 1e-6  # 10 times the gradient tolerance of R's optimizer
    assert_close(loadings * signs, expected["loadings"], tolerance)
    assert_close(
        pd.read_parquet(results_directory / "scores.parquet")[["RC1", "RC2", "RC3"]] * signs,
        expected["scores"],
        tolerance,
    )
    assert_close(rotation["correlations"] * np.outer(signs, signs), expected["correlations"], tolerance)
    assert_close(rotation["shares"], expected["shares"], tolerance)
    assert_close(read_csv(results_directory / "communalities.csv")["communality"], expected["communalities"])
    assert [top_loadings[0]["name"] for top_loadings in rotation["drivers"]] == loadings.abs().idxmax().tolist()
