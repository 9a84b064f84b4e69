"""The software versions that the methods paragraph states."""

from functools import cache

from pcaflow.provenance.code import compute_fingerprint, get_library_version

CITED_DISTRIBUTIONS = ("pcaflow", "python", "snakemake", "numpy", "scipy", "pydeseq2")


@cache
def get_cited_versions() -> dict[str, str | None]:
    """Return the installed versions. A script's cached fingerprint has most, which avoids parsing their metadata."""
    libraries = compute_fingerprint("scripts/prepare.py").libraries
    return {name: libraries.get(name) or get_library_version(name) for name in CITED_DISTRIBUTIONS}
