import sys
import tempfile
from pathlib import Path

from benchmarks import clustering, entry_points, features, in_memory, inputs, ordinary_tables, sensitivity, targets

# The keys are the values of `make bench ONLY=`. Each function's docstring is printed as its heading.
SUITES = {
    "nata": targets.benchmark_nata,
    "small": targets.benchmark_small_table,
    "noop": targets.benchmark_noop,
    "tall": targets.benchmark_tall_table,
    "csv": targets.benchmark_csv,
    "ordinary": ordinary_tables.benchmark_ordinary_table,
    "wide": ordinary_tables.benchmark_wide_table,
    "many": targets.benchmark_many_inputs,
    "api": in_memory.benchmark_api,
    "small_fit": in_memory.benchmark_small_fits,
    "frames": in_memory.benchmark_frames,
    "wide_fit": in_memory.benchmark_wide_fit,
    "methods": in_memory.benchmark_methods,
    "sensitivity": sensitivity.benchmark_sensitivity,
    "clustering": clustering.benchmark_clustering,
    "make": entry_points.benchmark_make,
    "doors": entry_points.benchmark_entry_points,
    "features": features.benchmark_features,
}

if unknown_names := set(sys.argv[1:]) - set(SUITES):
    sys.exit(f"Unknown benchmark {unknown_names.pop()!r}; expected one of {', '.join(SUITES)}.")
print("All inputs are synthetic.")
inputs.DATA_DIRECTORY.mkdir(exist_ok=True)
for name in sys.argv[1:] or SUITES:
    print(f"\n{name}: {SUITES[name].__doc__}", flush=True)
    with tempfile.TemporaryDirectory(dir=inputs.DATA_DIRECTORY) as directory:
        SUITES[name](Path(directory))
