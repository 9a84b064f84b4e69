"""Share the detection of a file's dialect among the threads that read its shards."""

import threading
from collections.abc import Callable
from typing import Any

from pcaflow.settings.steps import ReadOptions


class DetectionCache:
    """The last result of a detection on one file. Other threads wait for it, instead of repeating the detection."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry: tuple[ReadOptions, Any] | None = None

    def get_or_detect[T](self, options: ReadOptions, detect: Callable[[], T]) -> T:
        with self._lock:
            if self._entry is None or self._entry[0] != options:
                self._entry = options, detect()
            result: T = self._entry[1]
            return result
