"""Measure the wall time of a command and the peak memory of its process tree."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

BIN_DIRECTORY = Path(sys.executable).parent


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float  # zero if memory was not tracked

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s" + (f" {self.megabytes:6.0f} MB" if self.megabytes else "")


def _get_resident_bytes(process: psutil.Process) -> int:
    """Return the resident bytes of the process tree, counting shared pages once where PSS is available."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                resident = member.memory_info().rss
                # Computing PSS would slow a large process, which shares few pages anyway.
                total += resident if resident > 2**30 else getattr(member.memory_full_info(), "pss", resident)
    return total


def measure_command(command: list[object], directory: Path, track_memory: bool = False) -> Measurement:
    peak_bytes, exit_event = [0], threading.Event()

    def poll_memory() -> None:
        while track_memory and not exit_event.wait(0.25):
            peak_bytes[0] = max(peak_bytes[0], _get_resident_bytes(monitored_process))

    with tempfile.TemporaryFile() as output:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            [str(argument) for argument in command], cwd=directory, stdout=output, stderr=subprocess.STDOUT
        )
        monitored_process = psutil.Process(process.pid)
        monitor_thread = threading.Thread(target=poll_memory)
        monitor_thread.start()
        exit_code = process.wait()
        seconds = time.perf_counter() - start_time
        exit_event.set()
        monitor_thread.join()
        if exit_code:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read().decode()[-2000:]}")
    return Measurement(seconds, peak_bytes[0] / 2**20)


def measure_cold_run(command: list[object], directory: Path, track_memory: bool = False) -> Measurement:
    """Measure `command` in an empty `directory`. The input remains in the page cache."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    os.sync()  # otherwise this run's time includes flushing the previous run's files
    return measure_command(command, directory, track_memory)


def benchmark_commands(
    directory: Path, repeat_count: int = 3, track_memory: bool = False, **commands: list[object]
) -> dict[str, Measurement]:
    """Return each command's minimum time. Runs are interleaved, as machine speed drifts.

    Each command runs in a subdirectory of its name. Memory tracking costs CPU time, so it uses a separate run.
    """
    peaks = {
        name: measure_cold_run(command, directory / name, True).megabytes if track_memory else 0
        for name, command in commands.items()
    }
    times = [
        {name: measure_cold_run(command, directory / name).seconds for name, command in commands.items()}
        for _ in range(repeat_count)
    ]
    measurements = {name: Measurement(min(seconds[name] for seconds in times), peaks[name]) for name in commands}
    for name, measurement in measurements.items():
        print(f"  {name:<24}{measurement}", flush=True)
    return measurements


def benchmark_calls(repeat_count: int = 5, **calls: Callable[[], Any]) -> tuple[dict[str, float], dict[str, Any]]:
    """Time `calls` in this process, interleaved. Return the minimum seconds and the results, by name."""
    seconds, results = dict.fromkeys(calls, float("inf")), {}
    for name in [*calls] * repeat_count:
        time.sleep(0.15)  # idle BLAS threads from the previous call busy-wait briefly
        start_time = time.perf_counter()
        results[name] = calls[name]()
        seconds[name] = min(seconds[name], time.perf_counter() - start_time)
    for name, min_seconds in seconds.items():
        print(f"  {name:<24}{min_seconds:8.4f} s", flush=True)
    return seconds, results


def print_ratio(label: str, ratio: float, min_ratio: float | None = None, max_ratio: float | None = None) -> None:
    target = f"at least {min_ratio}" if min_ratio else f"at most {max_ratio}"
    is_met = ratio >= min_ratio if min_ratio else ratio <= max_ratio
    print(f"  => {label}: {ratio:.2f}× ({target}: {'met' if is_met else 'MISSED'})", flush=True)
