"""The program that every rule starts: `python -S -P launcher.py SCRIPT RECORD LOG THREADS`.

It sends the job to the worker pool if there is one (see pool.py), and otherwise runs it. It is started for every
job, so it imports almost nothing.
"""

import _socket
import marshal
import os
import sys

POOL_VARIABLE = "PCAFLOW_POOL"
RETRY_STATUS = 255  # from the pool: it was still importing the job's script
# The number of BLAS threads can change the rounding, so it is one. Shards supply the parallelism.
BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "BLIS_NUM_THREADS")


def limit_blas_threads() -> None:
    """Limit the BLAS libraries that are loaded after this call to one thread."""
    os.environ.update(dict.fromkeys(BLAS_VARIABLES, "1"))


def _run_in_pool(socket_path: str) -> int:
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(socket_path)
    request = marshal.dumps((sys.argv[1:], os.getcwd(), dict(os.environ)))  # noqa: PTH109
    connection.sendall(len(request).to_bytes(4) + request)
    status = connection.recv(1)
    if not status:
        sys.stderr.write(f"pcaflow: error: The job of {sys.argv[3]} was killed; it may have run out of memory.\n")
        return 1
    return _run_in_pool(socket_path) if status[0] == RETRY_STATUS else status[0]


def _run_in_process() -> int:
    import site

    site.main()
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))  # noqa: PTH120
    limit_blas_threads()
    from pcaflow.execution.runner import run_job

    return run_job(*sys.argv[1:])


if __name__ == "__main__":
    pool_socket = os.environ.get(POOL_VARIABLE)
    # The interpreter's finalization would take longer than most jobs.
    os._exit(_run_in_pool(pool_socket) if pool_socket else _run_in_process())
