"""Print a Markdown table for each statistic. The exit status is 1 if a cell misses a bound."""

import argparse
import sys
import time

from calibration.grid import CELLS, load_statistics, run_cell
from calibration.markdown import count_failures, format_results
from calibration.tables import DISTRIBUTIONS, METHODS, SHAPES


def main() -> int:
    statistics = load_statistics()
    parser = argparse.ArgumentParser("python -m calibration", description=__doc__)
    parser.add_argument("statistics", nargs="*", choices=list(statistics), help="default: all")
    for option, choices in (("method", METHODS), ("shape", SHAPES), ("distribution", DISTRIBUTIONS)):
        parser.add_argument(f"--{option}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--replicates", type=int, help="per cell; default: the count that the statistic sets")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cells = [cell for cell in CELLS if all(value in getattr(arguments, key) for key, value in vars(cell).items())]
    failure_count = 0
    for name in arguments.statistics or statistics:
        results = []
        for cell in cells:
            start_time = time.process_time()
            results.append(result := run_cell(statistics[name], cell, arguments.replicates, arguments.seed))
            verdict = result.skip_reason or ("FAIL" if result.failed_metrics else "pass")
            rates = {metric: round(sum(values) / len(values), 3) for metric, values in result.values.items()}
            print(name, cell, verdict, rates, f"{time.process_time() - start_time:.1f} s", file=sys.stderr)
        print(format_results(statistics[name], results), end="\n\n", flush=True)
        failure_count += count_failures(results)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
