"""SHA-256 checksums of files, cached for large files so that a no-op run reads no data."""

import hashlib
import json
import mmap
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pcaflow.provenance.files import read_json, write_json
from pcaflow.provenance.locks import acquire_lock

MAX_UNCACHED_BYTES = 2**20
WINDOW_BYTES = 2**24
HASHING_THREAD_COUNT = 4


def compute_sha256(path: Path) -> str:
    """Return the hex SHA-256 of `path`. Large files are memory-mapped, which is a third faster than reading."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_UNCACHED_BYTES:
            return hashlib.sha256(file.read()).hexdigest()
        digest = hashlib.sha256()
        for offset in range(0, size, WINDOW_BYTES):
            length = min(WINDOW_BYTES, size - offset)
            with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=offset) as window:
                digest.update(window)
        return digest.hexdigest()


def map_concurrently(
    function: Callable[[Path], str | None], paths: Iterable[Path], thread_count: int = HASHING_THREAD_COUNT
) -> list[str | None]:
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, paths))


def compute_json_digest(value: Any) -> str:
    """Return the hex SHA-256 of `value` serialized as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _format_stat_key(stat_result: os.stat_result) -> str | None:
    """Return a cache key from the inode, size, mtime and ctime, or None if the file must be hashed.

    Programs cannot set ctime, so a change is detected even if mtime is restored. Small files have no key, nor do recent
    files with one-second timestamps, where a second write could go undetected.
    """
    is_coarse = stat_result.st_ctime_ns % 10**9 == 0 and time.time() - stat_result.st_ctime < 2
    if stat_result.st_size <= MAX_UNCACHED_BYTES or is_coarse:
        return None
    return f"{stat_result.st_ino}-{stat_result.st_size}-{stat_result.st_mtime_ns}-{stat_result.st_ctime_ns}"


class ChecksumCache:
    """File checksums, cached in `cache_directory`. A file signature is a SHA-256 or a stat key with hyphens."""

    def __init__(self, cache_directory: Path) -> None:
        self.cache_directory = cache_directory

    def get_checksum(self, path: Path) -> str | None:
        """Return the SHA-256 of `path`, or None if the file does not exist."""
        signature = self.get_file_signature(path)
        if signature is None or "-" not in signature:
            return signature
        with acquire_lock(
            self.cache_directory / f"{signature}.lock"
        ):  # waiting for another process is faster than hashing again
            if (sha256 := self.resolve_signature(signature)) == signature:
                sha256 = compute_sha256(path)
                if _format_stat_key(path.stat()) == signature:
                    self.store_checksum(path, sha256)
        return sha256

    def get_file_signature(self, path: Path) -> str | None:
        """Return the SHA-256 of `path` if it is cached or cheap, else its stat key, so that jobs need not wait."""
        try:
            signature = _format_stat_key(path.stat())
            return self.resolve_signature(signature) if signature else compute_sha256(path)
        except FileNotFoundError, IsADirectoryError, NotADirectoryError:
            return None

    def resolve_signature(self, signature: str) -> str:
        """Return the cached SHA-256 for `signature`, or `signature` itself if none is cached."""
        return read_json(self.cache_directory / f"{signature}.json", signature) if "-" in signature else signature

    def matches_signature(self, path: Path, signature: str) -> bool:
        actual, expected = self.get_file_signature(path), self.resolve_signature(signature)
        if actual is None or "-" in expected:
            return actual == expected or (actual is not None and _format_stat_key(path.stat()) == expected)
        return (self.get_checksum(path) if "-" in actual else actual) == expected

    def store_checksum(self, path: Path, sha256: str) -> None:
        if signature := _format_stat_key(path.stat()):
            write_json(self.cache_directory / f"{signature}.json", sha256)
