import hashlib
import os

import pytest

from pcaflow.provenance.checksums import WINDOW_BYTES, ChecksumCache, compute_sha256


@pytest.mark.parametrize("size", [0, WINDOW_BYTES, WINDOW_BYTES + 1, 2 * WINDOW_BYTES])
def test_sha256_is_correct_at_window_boundaries(tmp_path, size):
    content = (bytes(range(251)) * (size // 251 + 1))[:size]
    (tmp_path / "file").write_bytes(content)
    assert compute_sha256(tmp_path / "file") == hashlib.sha256(content).hexdigest()


def test_cached_checksum_is_recomputed_only_after_write(tmp_path, monkeypatch):
    path, cache, hashed_paths = tmp_path / "file", ChecksumCache(tmp_path / "cache"), []
    monkeypatch.setattr(
        "pcaflow.provenance.checksums.compute_sha256", lambda path: hashed_paths.append(path) or compute_sha256(path)
    )
    path.write_bytes(b"a" * 2**24)
    original_stat = path.stat()
    assert cache.get_checksum(path) == cache.get_checksum(path)
    assert len(hashed_paths) == 1
    path.write_bytes(b"b" * 2**24)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert cache.get_checksum(path) == hashlib.sha256(b"b" * 2**24).hexdigest()
