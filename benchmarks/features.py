"""Time each method and table layout through each entry point, on a table that no code was tuned for."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import inputs
from benchmarks.measure import BIN_DIRECTORY, measure_cold_run, measure_command

ROW_COUNT, COLUMN_COUNT = 30_000, 60
API_SCRIPT = """
import json, sys, pandas, pcaflow
frame = pandas.read_csv(sys.argv[1])
pcaflow.fit(frame, **json.loads(sys.argv[2])).transform(frame)
"""
ENTRY_POINTS = ("--no-report", "run", "apply", "--report", "audit", "--deep", "API")


def _make_cases() -> dict[str, tuple[pd.DataFrame, dict[str, object]]]:
    rng, values = np.random.default_rng(0), next(inputs.generate_matrices(ROW_COUNT, COLUMN_COUNT))
    base_frame = pd.DataFrame(np.exp((values - values.mean(axis=0)) / values.std(axis=0) / 2).round(5)).add_prefix("v")
    soils = pd.qcut(base_frame["v0"] + rng.normal(size=ROW_COUNT), 6, labels=list("abcdef"))
    long_frame = (
        base_frame[:5000].rename_axis("sample").rename(index="s{}".format).melt(ignore_index=False).reset_index()
    )
    counts = pd.DataFrame(rng.negative_binomial(8, 8 / (8 + rng.lognormal(4, 1.5, 20_000)), (24, 20_000)).T)
    counts = counts.add_prefix("s").rename(index="g{}".format).rename_axis("gene").reset_index()
    return {
        "plain": (base_frame, {}),
        "nondetects: half": (base_frame.astype(object).mask(base_frame < 0.6, "<0.6"), {"nondetects": "half"}),
        "nondetects: model": (base_frame.astype(object).mask(base_frame < 0.6, "<0.6"), {"nondetects": "model"}),
        "missing: model": (base_frame.mask(rng.random(base_frame.shape) < 0.1), {"missing": "model"}),
        "transform: rank": (base_frame, {"transform": "rank"}),
        "transform: clr": (base_frame, {"transform": "clr"}),
        "snv, savgol": (base_frame, {"transform": "snv", "savgol": {"window": 11, "degree": 2, "derivative": 1}}),
        "robust": (base_frame, {"robust": True}),
        "categories": (base_frame.assign(soil=soils), {"categories": ["soil"]}),
        "components: cv": (base_frame, {"components": "cv"}),
        "oblimin": (base_frame, {"oblimin": True}),
        "pivot, 300,000 rows": (long_frame, {"pivot": {"names": "variable", "values": "value", "by": ["sample"]}}),
        "vst, 20,000 × 24": (counts, {"samples": "columns", "transform": "vst", "top": 500, "scaling": "center"}),
    }


def benchmark_features(directory: Path) -> None:
    """Seconds for each entry point, from one run each, on 30,000 × 60 CSV"""
    pcaflow, source, config, work_directory = (
        BIN_DIRECTORY / "pcaflow",
        directory / "t.csv",
        directory / "config.yaml",
        directory / "work",
    )
    print(f"  {'':<24}{''.join(f'{entry_point:>12}' for entry_point in ENTRY_POINTS)}")
    for label, (frame, settings) in _make_cases().items():
        settings = {"components": 5} | settings
        frame.to_csv(source, index=False)
        config.write_text(yaml.safe_dump({"analyses": {"t": {"source": str(source), "synthetic": True, **settings}}}))
        measurements = [
            measure_cold_run([pcaflow, "run", config, *options], work_directory) for options in (["--no-report"], [])
        ]
        apply_command = [pcaflow, "apply", "results/t", source, "-o", "new.parquet"]
        commands = [apply_command, [*apply_command, "--report", "new.html"], [pcaflow, "audit", "results/t"]]
        commands += [[pcaflow, "audit", "results/t", "--deep"]]
        if not {"pivot", "samples"} & settings.keys():  # the API does not reshape frames
            commands += [[sys.executable, "-c", API_SCRIPT, source, json.dumps(settings)]]
        measurements += [measure_command(command, work_directory) for command in commands]
        print(f"  {label:<24}{''.join(f'{measurement.seconds:12.1f}' for measurement in measurements)}", flush=True)
