"""The dispersion trend of `transform: vst`. All counts are synthetic."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pcaflow.audit.runner import run_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.errors import PcaflowError
from pcaflow.execution.job import load_script
from pcaflow.preprocessing.dispersion import estimate_dispersions, fit_dispersion_trend
from pcaflow.statistics.gaussian_limits import compute_gaussian_limits
from tests.audit.tampering import edit_json, simulate_other_platform
from tests.preprocessing.support import fit_transform
from tests.support import run_rules

MEANS = np.geomspace(0.5, 5_000, 400)


def generate_low_counts():
    """Return 6 samples by 1,200 genes. NumPy freezes the stream of RandomState, so low_counts.json stays valid."""
    rng = np.random.RandomState(0)
    means = np.exp(rng.normal(0, 3, 1_200))
    effects = np.outer([0, 0, 0, 1, 1, 1], rng.normal(0, 2, 1_200) * (rng.uniform(size=1_200) < 0.3))
    expected = np.outer(rng.uniform(0.5, 2, 6), means) * np.exp(effects)
    sizes = 1 / (0.05 + 1 / means)
    return rng.negative_binomial(sizes, sizes / (sizes + expected))


def test_low_counts_match_deseq2():
    """PyDESeq2 fails to fit its own trend to these counts, and substitutes a constant dispersion."""
    pytest.importorskip("pydeseq2")
    counts, expected = generate_low_counts(), json.loads(Path(__file__).with_name("low_counts.json").read_text())
    assert counts.sum() == expected["total_count"]
    values = fit_transform(counts.astype(float), transform="vst", top=500)
    variances = np.linalg.svd(values - values.mean(axis=0), compute_uv=False) ** 2
    assert_allclose(variances / variances.sum(), expected["shares"], rtol=0, atol=0.001)


def test_dispersions_match_pydeseq2():
    dds = pytest.importorskip("pydeseq2.dds")
    counts, size_factors = generate_low_counts(), np.linspace(0.7, 1.4, 6)
    counts = counts[:, counts.any(axis=0)][:, :60]
    table = pd.DataFrame(counts).rename(index=str, columns=str)
    metadata = pd.DataFrame({"size_factors": size_factors}, table.index)
    dataset = dds.DeseqDataSet(counts=table, metadata=metadata, design="~1", n_cpus=1, quiet=True)
    dataset.layers["normed_counts"] = counts / size_factors[:, None]
    dataset.fit_genewise_dispersions()
    actual = estimate_dispersions(counts.astype(float), size_factors)
    assert_allclose(actual, dataset.var["genewise_dispersions"], rtol=1e-3, atol=1e-5)


def set_format_2_limits(model, fit, _):
    return replace(model, limits=compute_gaussian_limits(fit, model.component_count, 0.01))


def test_vst_with_constant_dispersion_from_version_0_2_is_unconfirmed(tmp_path, monkeypatch):
    pytest.importorskip("pydeseq2")
    pd.DataFrame(generate_low_counts()[:, :200]).add_prefix("g").to_csv(tmp_path / "t.csv", index=False)
    settings = {"transform": "vst", "top": 20, "samples": "rows", "variables": [{"matches": "^g"}]}
    with monkeypatch.context() as patch:
        patch.setattr("pcaflow.preprocessing.counts.fit_dispersion_trend", lambda *_: (2.0, 0.0))
        patch.setattr(load_script("scripts/model.py"), "calibrate_limits", set_format_2_limits)
        results_directory = run_rules(tmp_path, source="t.csv", **settings)
    simulate_other_platform(results_directory, has_other_code=True)
    edit_json(results_directory / "manifest.json", lambda manifest: manifest.update(format_version=2))
    reason = run_audit(StoredResults(results_directory, None)).unconfirmed["steps/recipe.json"]
    assert "vst dispersion trend" in reason and "kept" in reason


def test_vst_results_are_unconfirmed_without_pydeseq2(tmp_path, monkeypatch):
    pytest.importorskip("pydeseq2")
    pd.DataFrame(generate_low_counts()[:, :200]).add_prefix("g").to_csv(tmp_path / "t.csv", index=False)
    settings = {"transform": "vst", "top": 20, "samples": "rows", "variables": [{"matches": "^g"}]}
    results_directory = run_rules(tmp_path, source="t.csv", **settings)
    monkeypatch.setitem(sys.modules, "pydeseq2.distributions", None)
    assert "needs PyDESeq2" in run_audit(StoredResults(results_directory, None)).unconfirmed["steps/recipe.json"]


def test_counts_without_overdispersion_are_rejected():
    pytest.importorskip("pydeseq2")
    with pytest.raises(PcaflowError, match="cannot fit a dispersion trend: 0 of 20 columns"):
        fit_transform(np.outer([1.0, 2, 3, 4], np.arange(1, 21)), transform="vst")


def test_trend_ignores_outliers_and_estimates_at_the_lower_bound():
    dispersions = 0.05 + 3 / MEANS
    dispersions[::3] = 1e-8
    dispersions[1::30] *= 100
    assert_allclose(fit_dispersion_trend(MEANS, dispersions), [0.05, 3], rtol=1e-9)


def test_trend_is_constant_if_dispersions_rise_with_the_mean():
    dispersions = np.linspace(0.1, 0.3, len(MEANS))
    assert fit_dispersion_trend(MEANS, dispersions) == (pytest.approx(0.2), 0)


def test_trend_without_asymptotic_dispersion_is_rejected():
    with pytest.raises(PcaflowError, match="the asymptotic dispersion is 0"):
        fit_dispersion_trend(MEANS, 1 / MEANS**1.2)


if __name__ == "__main__":  # writes the input of low_counts.R
    np.savetxt("/dev/stdout", generate_low_counts(), fmt="%d")
