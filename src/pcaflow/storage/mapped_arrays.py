"""Hold long arrays in unnamed temporary files, so that a job's memory does not grow with their number and length."""

import mmap
import tempfile
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pcaflow.statistics.rank_agreement import ArrayAllocator

MAX_IN_MEMORY_ROWS = 2**18


class MappedArrayAllocator(ArrayAllocator):
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._maps: WeakSet[mmap.mmap] = WeakSet()  # a map and its file last as long as its array

    def allocate_array(self, row_count: int, dtype: DTypeLike) -> NDArray[Any]:
        if row_count <= MAX_IN_MEMORY_ROWS:
            return super().allocate_array(row_count, dtype)
        self.release_pages()
        with tempfile.TemporaryFile(dir=self._directory) as file:
            # Written in full, as a write through the map to a full disk would kill the process with SIGBUS.
            for start in range(0, row_count, MAX_IN_MEMORY_ROWS):
                file.write(np.zeros(min(MAX_IN_MEMORY_ROWS, row_count - start), dtype).tobytes())
            file.flush()
            self._maps.add(memory_map := mmap.mmap(file.fileno(), 0))
        return np.frombuffer(memory_map, dtype)

    def release_pages(self) -> None:
        for memory_map in self._maps:
            memory_map.madvise(mmap.MADV_DONTNEED)  # the map is shared, so the file retains the content
