"""Multithreading whose results are bitwise independent of the thread count.

BLAS partitions a product by its thread count, which changes the rounding. BLAS is therefore limited to one thread, and
work is split into tasks that depend only on the shape of the data.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The tasks are memory-bound, so additional threads only contend for bandwidth.
MAX_THREADS = 8
CACHE_ELEMENT_COUNT = 2**17

_lock = threading.Lock()
_limit_stack = ExitStack()
_active_tokens: set[object] = set()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide: the first caller sets it and the last restores it."""
    token = object()
    with _lock:
        if not _active_tokens:
            _limit_stack.enter_context(_get_threadpool_controller().limit(limits=1, user_api="blas"))
        _active_tokens.add(token)
    try:
        yield
    finally:
        with _lock:
            _active_tokens.remove(token)
            if not _active_tokens:
                _limit_stack.close()


def get_default_thread_count() -> int:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(core_count, MAX_THREADS)


def make_slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def make_cache_sized_slices(length: int, width: int, min_slice_length: int = 8) -> list[slice]:
    """Return slices over `length` rows of `width` elements, each small enough to fit in the CPU cache."""
    return make_slices(length, max(min_slice_length, CACHE_ELEMENT_COUNT // max(width, 1)))


def map_in_threads[T, R](
    function: Callable[[T], R], items: Sequence[T], thread_count: int | None = None
) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order, with BLAS limited to one thread."""
    thread_count = min(thread_count or get_default_thread_count(), len(items))
    with limit_blas_threads():
        if thread_count <= 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(thread_count) as executor:
            yield from executor.map(function, items)
