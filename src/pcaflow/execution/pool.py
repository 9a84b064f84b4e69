"""The worker pool: one server that imports the scripts, and forks a worker for each job.

Most jobs on a small table take milliseconds, and their imports take a second. A fork keeps each job a separate
process, with no state from another job.
"""

import gc
import marshal
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module

from pcaflow.execution.launcher import RETRY_STATUS, limit_blas_threads
from pcaflow.execution.processes import exit_when_closed, fork_process
from pcaflow.provenance.code import find_transitive_imports
from pcaflow.provenance.locks import close_inherited_locks


@dataclass
class Pool:
    socket_path: str
    request_pipe: int  # to the server: one script to preload on each line
    requested_scripts: set[str] = field(default_factory=set)

    def preload_scripts(self, scripts: Iterable[str]) -> None:
        """Have the server import `scripts`, in order. This does not wait for it."""
        new_scripts = [script for script in dict.fromkeys(scripts) if script not in self.requested_scripts]
        self.requested_scripts.update(new_scripts)
        os.write(self.request_pipe, "".join(f"{script}\n" for script in new_scripts).encode())


@cache
def start_pool() -> Pool | None:
    """Fork the server on the first call. It exits with this process. Return None if there can be no pool.

    Forking after the libraries are loaded is safe only on Linux. Elsewhere each job starts its own interpreter.
    """
    if sys.platform != "linux":
        return None
    socket_directory = tempfile.mkdtemp(prefix="pcaflow-")  # private to this user
    socket_path, listener = f"{socket_directory}/pool", socket.socket(socket.AF_UNIX)
    with listener:
        try:
            listener.bind(socket_path)
        except OSError:  # the path is too long for a socket
            shutil.rmtree(socket_directory)
            return None
        listener.listen(512)
        listener.setblocking(False)
        (parent_pipe, parent_write_end), (request_pipe, request_write_end) = os.pipe(), os.pipe()

        def run_child() -> None:
            os.close(parent_write_end)
            exit_when_closed(parent_pipe, clean_up=partial(shutil.rmtree, socket_directory, ignore_errors=True))
            _Server(listener, parent_pipe).serve(request_pipe)

        fork_process(run_child)
    os.close(parent_pipe)
    os.close(request_pipe)
    return Pool(socket_path, request_write_end)


@dataclass
class _Server:
    listener: socket.socket
    parent_pipe: int  # closed when the scheduling process exits

    def serve(self, request_pipe: int) -> None:
        close_inherited_locks()
        limit_blas_threads()
        import_module("threadpoolctl").threadpool_limits(1)  # Snakemake has loaded NumPy already
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_DFL)
        gc.disable()  # importing makes no garbage, and a collection would copy every page into each worker
        import_module("pcaflow.execution.runner").warm_up()
        while True:
            self._accept_jobs(request_pipe)
            self._preload_scripts(os.read(request_pipe, 2**16).decode().split())

    def _preload_scripts(self, scripts: list[str]) -> None:
        """Import `scripts`, those with slow imports last. Meanwhile a fork of the server accepts the other jobs."""
        slow_scripts = [script for script in scripts if _has_slow_imports(script)]
        for script in (script for script in scripts if script not in slow_scripts):
            _preload_script(script)
            self._accept_waiting_jobs()
        for index, script in enumerate(slow_scripts):
            with self._accept_in_fork(deferred_scripts=slow_scripts[index:]):
                _preload_script(script)

    @contextmanager
    def _accept_in_fork(self, deferred_scripts: Collection[str]) -> Iterator[None]:
        stop_pipe, write_end = os.pipe()

        def run_child() -> None:
            os.close(write_end)
            self._accept_jobs(stop_pipe, deferred_scripts)

        fork_process(run_child)
        os.close(stop_pipe)
        yield
        os.close(write_end)

    def _accept_jobs(self, stop_pipe: int, deferred_scripts: Collection[str] = ()) -> None:
        """Fork a worker for each connection, until `stop_pipe` is readable or closed."""
        while stop_pipe not in select.select([self.listener.fileno(), stop_pipe], [], [])[0]:
            self._accept_waiting_jobs(deferred_scripts, stop_pipe)

    def _accept_waiting_jobs(self, deferred_scripts: Collection[str] = (), stop_pipe: int = -1) -> None:
        gc.freeze()
        with suppress(BlockingIOError):
            while True:
                with self.listener.accept()[0] as connection:
                    fork_process(partial(self._run_worker, connection, deferred_scripts, stop_pipe))

    def _run_worker(self, connection: socket.socket, deferred_scripts: Collection[str], stop_pipe: int) -> None:
        with connection.makefile("rb") as stream:
            arguments, working_directory, environment = marshal.loads(stream.read(int.from_bytes(stream.read(4))))
        if arguments[0] in deferred_scripts:  # waiting for the server is cheaper than repeating its imports
            os.read(stop_pipe, 1)
            connection.sendall(bytes([RETRY_STATUS]))
            return
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.enable()
        exit_when_closed(connection.fileno(), self.parent_pipe)
        os.chdir(working_directory)
        os.environ.update(environment)
        limit_blas_threads()  # Snakemake sets these variables to the job's threads
        connection.sendall(bytes([import_module("pcaflow.execution.runner").run_job(*arguments)]))


def _has_slow_imports(script: str) -> bool:
    names = find_transitive_imports(script, include_lazy=False)
    return any(name.startswith(("matplotlib", "sklearn")) for name in names)


def _preload_script(script: str) -> None:
    with suppress(Exception):  # the job loads it again, and reports the error
        getattr(import_module("pcaflow.execution.job").load_script(script), "warm_up", lambda: None)()
