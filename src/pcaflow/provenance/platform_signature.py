"""Identify the hardware and native libraries that determine floating-point rounding."""

import os
import platform
from functools import cache
from pathlib import Path

import numpy as np

from pcaflow.provenance.checksums import compute_json_digest


@cache
def get_platform_signature() -> str:
    """Return a signature of the processor model, the BLAS build and the C library."""
    build = np.show_config(mode="dicts")
    blas = build["Build Dependencies"]["blas"]
    properties = [
        blas.get("name"),
        blas.get("version"),
        build["SIMD Extensions"],
        os.environ.get("OPENBLAS_CORETYPE"),
        _get_libc_version(),
    ]
    return f"{platform.system()}-{platform.machine()}-{compute_json_digest([properties, _describe_processor()])[:12]}"


def _get_libc_version() -> str | None:
    try:
        return os.confstr("CS_GNU_LIBC_VERSION")
    except ValueError, OSError:  # ValueError on macOS, OSError on musl
        return None


def _describe_processor() -> list[str]:
    try:
        with Path("/proc/cpuinfo").open() as file:
            first_processor = file.read(8192).partition("\n\n")[0]
    except OSError:
        return [platform.processor()]
    return [
        line
        for line in first_processor.splitlines()
        if line.startswith(("model", "cpu family", "cache size", "CPU part"))
    ]
