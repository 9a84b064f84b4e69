"""The fingerprint file of each job, through which Snakemake learns that the job is outdated."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pcaflow.execution.freshness import Freshness
from pcaflow.execution.job_graph import JobSpec
from pcaflow.provenance.files import write_json


def update_fingerprint_file(job: JobSpec, freshness: Freshness, uses_cache: bool) -> Path:
    """Rewrite the fingerprint file of `job` if the job is outdated or the file is missing, and return its path."""
    state = freshness.state
    path = state.get_fingerprint_path(job.name)
    if job.name in freshness.reasons or not path.exists():
        write_json(path, {"fingerprint": job.fingerprint, "revision": _choose_revision(job, freshness, uses_cache)})
        with suppress(FileNotFoundError):  # outputs from a machine with a clock ahead must not hide the change
            if (record_path := state.get_record_path(job.name)).lstat().st_mtime >= path.stat().st_mtime:
                os.utime(record_path, (1, 1), follow_symlinks=False)
    return path


def _choose_revision(job: JobSpec, freshness: Freshness, uses_cache: bool) -> int:
    """Return a unique number, since Snakemake ignores a newer input with the checksum that it last saw.

    The file is also part of the key of a shared cache entry, so 0 is used there wherever the content differs anyway.
    A job with damaged outputs gets a unique number, and so bypasses the entry that they came from.
    """
    if record := freshness.records.get(job.name):
        is_new_content = record.fingerprint != job.fingerprint
    else:
        is_new_content = not any((freshness.state.output_directory / path).exists() for path in job.outputs.values())
    return 0 if uses_cache and is_new_content else time.time_ns()


def accept_fingerprint(job: JobSpec, freshness: Freshness) -> None:
    """For `--touch`: mark changed code, libraries or params as up to date. The checksums stay as recorded."""
    if (record := freshness.records.get(job.name)) and record.fingerprint != job.fingerprint:
        write_json(freshness.state.get_record_path(job.name), replace(record, fingerprint=job.fingerprint))
