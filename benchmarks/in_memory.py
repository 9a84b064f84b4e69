"""Benchmark the Python API against scikit-learn and R, on in-memory tables."""

import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pcaflow
from benchmarks import inputs
from benchmarks.measure import benchmark_calls, print_ratio


def _make_matrix(row_count: int, column_count: int) -> np.ndarray:
    return next(inputs.generate_matrices(row_count, column_count, row_count))


def _fit_and_score(data: object) -> tuple[np.ndarray, object]:
    fitted = pcaflow.fit(data, 10)
    return fitted.proportions, fitted.transform(data)


def _fit_and_score_with_sklearn(data: object) -> tuple[np.ndarray, object]:
    pipeline = make_pipeline(StandardScaler(), PCA(10, random_state=0))
    scores = pipeline.fit_transform(data)
    return pipeline[-1].explained_variance_ratio_, scores


def benchmark_api(_: Path) -> None:
    """A pandas frame to ten components and their scores, against StandardScaler and PCA"""
    for row_count, column_count, min_ratio in ((1_300_000, 31, 2), (40_000, 600, 1)):
        frame = pd.DataFrame(_make_matrix(row_count, column_count)).add_prefix("v")
        seconds, results = benchmark_calls(
            pcaflow=lambda frame=frame: _fit_and_score(frame),
            sklearn=lambda frame=frame: _fit_and_score_with_sklearn(frame),
        )
        np.testing.assert_allclose(results["pcaflow"][0], results["sklearn"][0], rtol=1e-9)
        print_ratio(
            f"as fast, {row_count:,} × {column_count}", seconds["sklearn"] / seconds["pcaflow"], min_ratio=min_ratio
        )


def benchmark_small_fits(_: Path) -> None:
    """`PCA.fit_transform` on a small frame, against StandardScaler and PCA"""
    for row_count, column_count, component_count, max_ratio in ((4000, 200, 10, 1.2), (150, 4, 2, 2)):
        frame = pd.DataFrame(_make_matrix(row_count, column_count)).add_prefix("v")
        seconds, results = benchmark_calls(
            20,
            pcaflow=partial(pcaflow.PCA(component_count).fit_transform, frame),
            sklearn=partial(make_pipeline(StandardScaler(), PCA(component_count)).fit_transform, frame),
        )
        actual, expected = (np.abs(np.asarray(results[name])[:, 0]) for name in ("pcaflow", "sklearn"))
        np.testing.assert_allclose(actual, expected * np.sqrt(1 - 1 / row_count), atol=1e-9)
        label = f"scikit-learn's time, {row_count:,} × {column_count}"
        print_ratio(label, seconds["pcaflow"] / seconds["sklearn"], max_ratio=max_ratio)


def benchmark_frames(_: Path) -> None:
    """A pandas frame against the same numbers as an array"""
    for row_count, column_count in ((70_000, 784), (2000, 20_000)):
        values = _make_matrix(row_count, column_count)
        frame = pd.DataFrame(values).add_prefix("v")
        seconds, results = benchmark_calls(
            3, frame=lambda frame=frame: _fit_and_score(frame), array=lambda values=values: _fit_and_score(values)
        )
        np.testing.assert_allclose(results["frame"][0], results["array"][0], rtol=1e-12)
        print_ratio(
            f"the array's time, {row_count:,} × {column_count:,}", seconds["frame"] / seconds["array"], max_ratio=1.3
        )


def benchmark_wide_fit(_: Path) -> None:
    """2,000 × 20,000, k = 10, the fit alone"""
    values = _make_matrix(2000, 20_000)
    values /= values.std(axis=0)
    seconds, results = benchmark_calls(
        3,
        pcaflow=lambda: pcaflow.fit(values, 10, scaling="center").eigenvalues,
        arpack=lambda: PCA(10, svd_solver="arpack", random_state=0).fit(values).explained_variance_,
    )
    np.testing.assert_allclose(results["pcaflow"], results["arpack"], rtol=1e-12)
    print_ratio("as fast as ARPACK", seconds["arpack"] / seconds["pcaflow"], min_ratio=3)


def time_r_call(directory: Path, values: np.ndarray, package: str, call: str) -> tuple[float, np.ndarray] | None:
    """Return the elapsed seconds and the values of the R expression `call`, or None if `package` is missing."""
    values.tofile(directory / "x.bin")
    script = f"""
        library({package}); x <- matrix(readBin("x.bin", "double", {values.size}), {len(values)}, byrow = TRUE)
        x[is.nan(x)] <- NA; seconds <- system.time(output <- {call})[["elapsed"]]
        writeBin(c(seconds, as.double(output)), "output.bin")
    """
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", script], cwd=directory, capture_output=True).returncode
    ):
        print(f"  not compared: Rscript with {package} is missing, or failed")
        return None
    output = np.fromfile(directory / "output.bin")
    print(f"  {package:<24}{output[0]:8.3f} s")
    return output[0], output[1:]


def benchmark_methods(directory: Path) -> None:
    """`missing: model` on 76,000 × 43 with 15% missing values, and `robust` on 20,000 × 43 with 10% outliers, k = 5"""
    rng, incomplete, contaminated = np.random.default_rng(0), _make_matrix(76_000, 43), _make_matrix(20_000, 43)
    incomplete[rng.random(incomplete.shape) < 0.15] = np.nan
    seconds, results = benchmark_calls(3, pcaflow=lambda: pcaflow.fit(incomplete, 5, missing="model").eigenvalues)
    if baseline := time_r_call(directory, incomplete, "missMDA", "imputePCA(x, ncp = 5)$completeObs"):
        expected = np.linalg.eigvalsh(np.corrcoef(baseline[1].reshape(43, -1)))[::-1][:5]
        np.testing.assert_allclose(results["pcaflow"], expected, rtol=1e-2)  # its default stops early
        print_ratio("as fast as imputePCA", baseline[0] / seconds["pcaflow"], min_ratio=10)
    contaminated /= contaminated.std(axis=0)
    contaminated[:2000] += 3 * rng.normal(size=43)
    seconds, results = benchmark_calls(
        3, pcaflow=lambda: pcaflow.fit(contaminated, 5, robust=True, scaling="center").eigenvalues
    )
    if baseline := time_r_call(directory, contaminated, "rrcov", "PcaHubert(x, k = 5)$eigenvalues"):
        np.testing.assert_allclose(
            results["pcaflow"], baseline[1], rtol=0.2
        )  # they weight the inliers' tails differently
        print_ratio("as fast as PcaHubert", baseline[0] / seconds["pcaflow"], min_ratio=2)
