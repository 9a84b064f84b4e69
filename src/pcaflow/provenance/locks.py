"""File locks, which the operating system releases when the owning process exits."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_descriptor_by_path: dict[Path, int] = {}


def _open_and_lock(path: Path, wait: bool) -> int | None:
    """Return the file descriptor that owns the lock, or None if another process owns it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    except OSError:  # some cluster file systems have no locks
        pass
    return descriptor


@contextmanager
def acquire_lock(path: Path) -> Iterator[None]:
    descriptor = _open_and_lock(path, wait=True)
    assert descriptor is not None
    try:
        yield
    finally:
        os.close(descriptor)


def acquire_process_lock(path: Path) -> bool:
    """Lock `path` until this process and its forks exit. Return False if another process owns the lock."""
    path = path.resolve()
    for _ in range(20):  # a killed run may not have exited yet
        if path in _descriptor_by_path:
            return True
        if (descriptor := _open_and_lock(path, wait=False)) is None:
            time.sleep(0.05)
        else:
            _descriptor_by_path[path] = descriptor
    return path in _descriptor_by_path


def close_inherited_locks() -> None:
    """Close the lock descriptors in a fork, which may outlive the run and must not block the next one."""
    while _descriptor_by_path:
        os.close(_descriptor_by_path.popitem()[1])
