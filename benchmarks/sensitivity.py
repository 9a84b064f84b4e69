"""Time the variants of a sensitivity analysis against one run without them."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.measure import benchmark_commands, print_ratio
from benchmarks.targets import build_run_command, write_nata_config

# `robust` refuses this table, in which several columns are mostly zero.
VARIANTS = [
    {"transform": "log1p"},
    {"transform": "rank"},
    {"scaling": "center"},
    {"exclude": ["DIESEL PM"]},
    {"weights": "Population"},
]


def benchmark_sensitivity(directory: Path) -> None:
    """Five variants of the synthetic workbook of NATA's size"""
    default_path, variants_path = write_nata_config(directory), directory / "variants.yaml"
    config = yaml.safe_load(default_path.read_text())
    config["analyses"]["nata"]["sensitivity"] = VARIANTS
    variants_path.write_text(yaml.safe_dump(config))
    measurements = benchmark_commands(
        directory,
        track_memory=True,
        default=build_run_command(default_path),
        five_variants=build_run_command(variants_path),
    )
    agreement = pd.read_csv(directory / "five_variants/results/nata/sensitivity.csv")
    np.testing.assert_equal(agreement["variant"].nunique(), len(VARIANTS))
    default_seconds = measurements["default"].seconds
    added_seconds = measurements["five_variants"].seconds - default_seconds
    print_ratio("the default run's time, added by five variants", added_seconds / default_seconds, max_ratio=1)
