"""Time every entry point on inputs of several shapes and formats, against a minimal script."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import inputs
from benchmarks.measure import BIN_DIRECTORY, measure_cold_run, measure_command
from benchmarks.targets import BASELINES_SCRIPT
from pcaflow.bundle import ROOT

API_SCRIPT = f"""
import runpy, sys, numpy, pcaflow
frame = runpy.run_path({str(BASELINES_SCRIPT)!r})["read_table"](sys.argv[1])
pca = pcaflow.fit(frame)
pca.transform(frame)
numpy.save("api.npy", pca.proportions)
"""
ENTRY_POINTS = ("script", "--no-report", "snakemake", "run", "no-op", "apply", "audit", "diff", "API")
SHAPES = [
    (150, 4, ("csv", "parquet", "xlsx")),
    (50_000, 20, ("xlsx", "xls", "ods")),
    (10**6, 5, ("csv", "csv.gz", "parquet")),
    (50_000, 500, ("csv", "parquet")),
    (200, 50_000, ("csv", "parquet")),
]


def _time_entry_points(label: str, sources: list[object], directory: Path) -> None:
    config, work_directory, snakemake_directory = directory / "config.yaml", directory / "work", directory / "other"
    pcaflow, source = BIN_DIRECTORY / "pcaflow", sources[0]
    analyses = {f"t{index}": {"source": str(source), "synthetic": True} for index, source in enumerate(sources)}
    config.write_text(yaml.safe_dump({"analyses": analyses}))
    no_report_run = measure_cold_run([pcaflow, "run", config, "--no-report"], work_directory)
    snakemake_run = measure_cold_run(
        [BIN_DIRECTORY / "snakemake", "-s", ROOT / "Snakefile", "--configfile", config], snakemake_directory
    )
    full_run = measure_cold_run([pcaflow, "run", config], work_directory)
    subsequent_runs = [
        measure_command(command, work_directory)
        for command in (
            [pcaflow, "run", config],
            [pcaflow, "apply", "results/t0", source, "-o", "new.parquet"],
            [pcaflow, "audit", "results/t0"],
            [pcaflow, "diff", "results/t0", snakemake_directory / "results/t0"],
            [sys.executable, "-c", API_SCRIPT, source],
        )
    ]
    script = measure_command(
        [sys.executable, BASELINES_SCRIPT, "bare", source, "script", len(np.load(work_directory / "api.npy"))],
        work_directory,
    )
    _check_agreement(work_directory, snakemake_directory)
    seconds = "".join(
        f"{measurement.seconds:12.1f}"
        for measurement in (script, no_report_run, snakemake_run, full_run, *subsequent_runs)
    )
    print(f"  {label:<30}{seconds}", flush=True)


def _check_agreement(work_directory: Path, snakemake_directory: Path) -> None:
    np.testing.assert_equal(
        *((directory / "results/t0/report.html").read_bytes() for directory in (work_directory, snakemake_directory))
    )
    variance_ratios, api_ratios = (
        pd.read_csv(work_directory / "results/t0/variance.csv")["proportion"],
        np.load(work_directory / "api.npy"),
    )
    np.testing.assert_allclose(api_ratios, variance_ratios[: len(api_ratios)], rtol=0, atol=1e-12)
    # On a wide table scikit-learn's default solver is randomised, and accurate only for the first components.
    np.testing.assert_allclose(np.load(work_directory / "script/variance_ratios.npy")[0], variance_ratios[0], rtol=1e-6)
    applied, stored = (
        pd.read_parquet(work_directory / name)["PC1"] for name in ("new.parquet", "results/t0/scores.parquet")
    )
    np.testing.assert_allclose(applied, stored, rtol=0, atol=1e-10)


def benchmark_entry_points(directory: Path) -> None:
    """Seconds for each entry point, from one run each"""
    cases = {
        f"{row_count:,} × {column_count:,} {suffix}": [inputs.get_table(row_count, column_count, suffix)]
        for row_count, column_count, suffixes in SHAPES
        for suffix in suffixes
    }
    cases |= {
        f"1,000,000 × 19 mixed {suffix}": [inputs.get_mixed_table(10**6, suffix)] for suffix in ("csv", "parquet")
    }
    cases["1,000 parts of 100 × 10"] = [inputs.get_partitions(1000, 100, 10)]
    cases["20 analyses of 150 rows"] = [inputs.get_table(150, column_count, "csv") for column_count in range(4, 24)]
    print(f"  {'':<30}{''.join(f'{entry_point:>12}' for entry_point in ENTRY_POINTS)}")
    for label, sources in cases.items():
        _time_entry_points(label, sources, directory)


def benchmark_make(directory: Path) -> None:
    """The bundled analyses through make, in a copy of the workflow that shares this installation"""
    for name in ("Makefile", "config.yaml", "pyproject.toml"):
        shutil.copy2(ROOT / name, directory)
    for name in (".venv", "envs", "resources"):
        (directory / name).symlink_to(ROOT / name)
    for label in ("make", "make again"):
        print(f"  {label:<44}{measure_command(['make'], directory)}", flush=True)
