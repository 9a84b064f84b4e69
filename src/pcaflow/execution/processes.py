"""Child processes that never outlive their parent."""

import os
import select
import threading
from collections.abc import Callable
from typing import NoReturn


def fork_process(function: Callable[[], int | None]) -> int:
    """Run `function` in a child that exits with its result, and return the child's process id."""
    if process_id := os.fork():
        return process_id
    status = 1
    try:
        status = function() or 0
    finally:
        os._exit(status)


def exit_when_closed(*descriptors: int, clean_up: Callable[[], None] = lambda: None) -> None:
    """Call `clean_up` and exit as soon as the process at the other end of one of `descriptors` has exited."""

    def wait_and_exit() -> NoReturn:
        select.select(descriptors, [], [])
        clean_up()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()
