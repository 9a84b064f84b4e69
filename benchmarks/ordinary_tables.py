"""Benchmark the ordinary table, its reruns and the size of its results against a script with three plots."""

from pathlib import Path

from benchmarks import inputs
from benchmarks.measure import BIN_DIRECTORY, benchmark_commands, measure_command, print_ratio
from benchmarks.targets import TEN_COMPONENTS, assert_results_agree, build_baseline_command, build_run_command

REPEAT_COUNT = 3


def print_size_ratio(results_directory: Path, element_count: int, max_ratio: float) -> None:
    """A file with several hard links counts once, as in `du`."""
    sizes = {stat.st_ino: stat.st_size for stat in map(Path.stat, results_directory.rglob("*"))}
    print_ratio("the size of the float64 matrix", sum(sizes.values()) / (8 * element_count), max_ratio=max_ratio)


def benchmark_ordinary_table(directory: Path) -> None:
    """50,000 × 500 CSV, k = 10, then `apply` and two changes of the settings"""
    source, work_directory = inputs.get_table(50_000, 500, "csv"), directory / "report"
    run_command = build_run_command(source, "--name", "t")
    apply_command = [BIN_DIRECTORY / "pcaflow", "apply", "results/t", source, "-o", "new.parquet", "--force"]
    later_commands = {
        "apply": apply_command,
        "components": [*run_command, "--components", 5],
        "plots": [*run_command, "--components", 5, "--set", "plots={axes: [[1, 3]]}"],
    }
    seconds: dict[str, list[float]] = {}
    for repeat_index in range(REPEAT_COUNT):
        measurements = benchmark_commands(
            directory,
            1,
            script=build_baseline_command("bare", source),
            no_report=[*run_command, *TEN_COMPONENTS, "--no-report"],
            report=[*run_command, *TEN_COMPONENTS],
        )
        if repeat_index == 0:
            assert_results_agree(work_directory, directory / "script")
            print_size_ratio(work_directory / "results", 50_000 * 500, 1.3)
        measurements |= {name: measure_command(command, work_directory) for name, command in later_commands.items()}
        for name, measurement in measurements.items():
            seconds.setdefault(name, []).append(measurement.seconds)
    for name, max_ratio in {"no_report": 0.7, "report": 1.25, "components": 0.7, "plots": 0.45, "apply": 0.5}.items():
        label = f"the script's time, {name} ({min(seconds[name]):.2f} s)"
        print_ratio(label, min(seconds[name]) / min(seconds["script"]), max_ratio=max_ratio)


def benchmark_wide_table(directory: Path) -> None:
    """50,000 genes × 200 samples CSV, k = 10, with its samples in columns and in rows"""
    layouts = {
        "columns": (inputs.get_transposed_table(200, 50_000), "transposed"),
        "rows": (inputs.get_table(200, 50_000, "csv"), "bare"),
    }
    for layout, (source, baseline) in layouts.items():
        run_command = build_run_command(source, *TEN_COMPONENTS, "--set", f"samples={layout}")
        measurements = benchmark_commands(
            directory,
            script=build_baseline_command(baseline, source),
            no_report=[*run_command, "--no-report"],
            report=run_command,
        )
        # scikit-learn's default solver is randomized here, so only the first component is compared.
        assert_results_agree(directory / "report", directory / "script", 1e-6, component_count=1)
        for name, max_ratio in {"no_report": 0.7, "report": 1.4}.items():
            ratio = measurements[name].seconds / measurements["script"].seconds
            print_ratio(f"the script's time, samples in {layout}, {name}", ratio, max_ratio=max_ratio)
        print_size_ratio(directory / "report/results", 200 * 50_000, 2.3)
