"""Tune the garbage collector and the allocator of a process that streams blocks of rows."""

import ctypes
import gc

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # parameters of mallopt


def configure_memory() -> None:
    gc.set_threshold(200_000)  # a wide table makes several objects per column, and none is garbage
    # glibc would return each block's arrays to the system, and page them in again.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_TRIM_THRESHOLD, 2**27)
        mallopt(_MMAP_THRESHOLD, 2**25)
