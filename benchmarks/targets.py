"""Benchmark `pcaflow run` against each baseline, compare the results, and report each ratio against its target."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset
import yaml

from benchmarks import inputs
from benchmarks.measure import BIN_DIRECTORY, benchmark_commands, measure_command, print_ratio
from pcaflow.bundle import BUNDLED_CONFIG

BASELINES_SCRIPT = Path(__file__).with_name("baselines.py")
TEN_COMPONENTS = ("--components", 10)


def build_run_command(*arguments: object) -> list[object]:
    return [BIN_DIRECTORY / "pcaflow", "run", *arguments]


def build_baseline_command(name: str, source: object, component_count: int = 10) -> list[object]:
    return [sys.executable, BASELINES_SCRIPT, name, source, "out", component_count]


def assert_results_agree(
    pcaflow_directory: Path, baseline_directory: Path, tolerance: float = 1e-9, component_count: int | None = None
) -> None:
    """Compare variance ratios and scores. `component_count` limits the comparison for approximate solvers."""
    [scores_path] = pcaflow_directory.glob("results/*/scores.parquet")
    variance_ratios = np.load(baseline_directory / "out/variance_ratios.npy")[:component_count]
    stored = pd.read_csv(scores_path.with_name("variance.csv"))["proportion"][: len(variance_ratios)]
    np.testing.assert_allclose(variance_ratios, stored, rtol=0, atol=tolerance)
    tables = [pyarrow.dataset.dataset(path) for path in (scores_path, baseline_directory / "out/scores.parquet")]
    row_count, baseline_row_count = (table.count_rows() for table in tables)
    np.testing.assert_equal(baseline_row_count, row_count)
    actual, expected = (table.head(1000, columns=["PC1"])["PC1"].to_numpy() for table in tables)
    # The baselines divide by n, and signs are arbitrary.
    np.testing.assert_allclose(
        np.abs(expected) * np.sqrt(1 - 1 / row_count), np.abs(actual), rtol=0, atol=1e3 * tolerance
    )


def write_nata_config(directory: Path) -> Path:
    source = inputs.get_nata_workbook()
    settings = yaml.safe_load(BUNDLED_CONFIG.read_bytes())["analyses"]["nata_synthetic"] | {"sensitivity": None}
    path = directory / "nata.yaml"
    path.write_text(yaml.safe_dump({"analyses": {"nata": settings | {"source": str(source), "synthetic": True}}}))
    return path


def benchmark_nata(directory: Path) -> None:
    """A synthetic workbook of NATA's size, 76,727 × 50"""
    config, source = write_nata_config(directory), inputs.get_nata_workbook()
    measurements = benchmark_commands(
        directory,
        report=build_run_command(config),
        no_report=build_run_command(config, "--no-report"),
        tuned=build_baseline_command("tuned", source, 35),
    )
    typical = benchmark_commands(directory, 1, typical=build_baseline_command("typical", source, 35))["typical"]
    assert_results_agree(directory / "report", directory / "typical")
    assert_results_agree(directory / "no_report", directory / "tuned")
    print_ratio("as fast as the typical script", typical.seconds / measurements["report"].seconds, min_ratio=6)
    print_ratio(
        "the tuned script's time, without the report",
        measurements["no_report"].seconds / measurements["tuned"].seconds,
        max_ratio=1.25,
    )
    print(f"  the report is {(directory / 'report/results/nata/report.html').stat().st_size / 1e6:.1f} MB")


def benchmark_small_table(directory: Path) -> None:
    """150 × 4 CSV"""
    source = inputs.get_table(150, 4, "csv")
    measurements = benchmark_commands(
        directory, 5, report=build_run_command(source), bare=build_baseline_command("bare", source, 3)
    )
    assert_results_agree(directory / "report", directory / "bare")
    print_ratio(
        "the time of the bare script", measurements["report"].seconds / measurements["bare"].seconds, max_ratio=2.5
    )


def benchmark_noop(directory: Path) -> None:
    """A run with nothing to do, NATA-sized"""
    (directory / "Snakefile").write_text('rule one:\n    output: "one"\n    shell: "touch {output}"\n')
    commands = {
        "one rule": [BIN_DIRECTORY / "snakemake", "--cores", 2],
        "pcaflow run": build_run_command(write_nata_config(directory)),
        "snakemake": [
            BIN_DIRECTORY / "snakemake",
            "-s",
            BUNDLED_CONFIG.with_name("Snakefile"),
            "--configfile",
            "nata.yaml",
        ],
    }
    timings = [
        {name: measure_command(command, directory).seconds for name, command in commands.items()} for _ in range(6)
    ][1:]
    min_seconds = {name: min(seconds[name] for seconds in timings) for name in commands}
    print("  " + "; ".join(f"{name}: {seconds:.2f} s" for name, seconds in min_seconds.items()))
    for name in ("pcaflow run", "snakemake"):
        print_ratio(
            f"Snakemake's own no-op, through {name}", min_seconds[name] / min_seconds["one rule"], max_ratio=1.3
        )


def _compare_with_polars_and_pandas(
    directory: Path, source: Path, min_ratio: float, **extra_commands: list[object]
) -> dict[str, object]:
    baselines = {name: build_baseline_command(name, source) for name in ("polars", "pandas")}
    measurements = benchmark_commands(
        directory,
        track_memory=True,
        no_report=build_run_command(source, *TEN_COMPONENTS, "--no-report"),
        **baselines,
        **extra_commands,
    )
    for name in baselines:
        assert_results_agree(directory / "no_report", directory / name)
    print_ratio(
        "the time of Polars and NumPy",
        measurements["no_report"].seconds / measurements["polars"].seconds,
        max_ratio=1.15,
    )
    print_ratio(
        "as fast as pandas and scikit-learn",
        measurements["pandas"].seconds / measurements["no_report"].seconds,
        min_ratio=min_ratio,
    )
    return measurements


def benchmark_tall_table(directory: Path) -> None:
    """10M × 43 Parquet, k = 10"""
    source = inputs.get_table(10**7, 43, "parquet")
    measurements = _compare_with_polars_and_pandas(
        directory, source, 3, report=build_run_command(source, *TEN_COMPONENTS)
    )
    print_ratio(
        "the memory of Polars and NumPy",
        measurements["no_report"].megabytes / measurements["polars"].megabytes,
        max_ratio=0.1,
    )
    print_ratio(
        "the time, with the report", measurements["report"].seconds / measurements["no_report"].seconds, max_ratio=1.4
    )


def benchmark_csv(directory: Path) -> None:
    """5M × 43 CSV with six decimals, k = 10"""
    _compare_with_polars_and_pandas(directory, inputs.get_table(5 * 10**6, 43, "csv"), 2)


def benchmark_many_inputs(directory: Path) -> None:
    """1,000 parts of 100 × 10; twenty analyses of 150 rows"""
    partitions, sources = (
        inputs.get_partitions(1000, 100, 10),
        [inputs.get_table(150, column_count, "csv") for column_count in range(4, 24)],
    )
    measurements = benchmark_commands(
        directory,
        parts=build_run_command(partitions, "--no-report", "--components", 5),
        bare=build_baseline_command("bare", partitions, 5),
    )
    variance_ratios = pd.read_csv(next(directory.glob("parts/results/*/variance.csv")))["proportion"][:5]
    np.testing.assert_allclose(np.load(directory / "bare/out/variance_ratios.npy"), variance_ratios, rtol=0, atol=1e-9)
    print_ratio(
        "the time of the bare script", measurements["parts"].seconds / measurements["bare"].seconds, max_ratio=1
    )
    config = directory / "twenty.yaml"
    config.write_text(yaml.safe_dump({"analyses": {f"t{i}": {"source": str(s)} for i, s in enumerate(sources)}}))
    measurements = benchmark_commands(
        directory, 2, twenty=build_run_command(config), one=build_run_command(sources[10])
    )
    print_ratio("the time of one analysis", measurements["twenty"].seconds / measurements["one"].seconds, max_ratio=6)
