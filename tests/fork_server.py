"""Run a console script in a fork of a process that has imported the libraries, which saves seconds per launch.

The server imports no pcaflow module, so PYTHONPATH can select an edited copy. A test of the interpreter's start-up
(import times, `sitecustomize`, an installation) must use a new interpreter.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile

PRELOADED_MODULES = [
    *("pytest", "snakemake.cli", "snakemake.api", "snakemake.workflow", "jsonschema", "jinja2", "psutil"),
    *("pandas", "pyarrow.parquet", "pyarrow.compute", "pyarrow.csv", "scipy.stats", "sklearn.decomposition"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "matplotlib.backends.backend_svg"),
    *("requests", "smart_open", "yte", "docutils.core", "openpyxl", "xlsxwriter", "clevercsv", "rocrate.rocrate"),
]
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(PRELOADED_MODULES)


def start_script(command, directory, env=None, output_path=os.devnull):
    """Return the started `multiprocessing.Process`, which leads a new session and writes to `output_path`."""
    arguments = [str(argument) for argument in command], directory, os.environ | (env or {}), output_path
    process = CONTEXT.Process(target=_run_script, args=arguments)
    process.start()
    return process


def wait_for_exit(process, timeout=120):
    """Return the exit code of `process`. Kill it if it is still running after `timeout` seconds."""
    try:
        process.join(timeout)
        assert process.exitcode is not None, f"Process {process.pid} exceeded the timeout of {timeout} s."
        return process.exitcode
    finally:
        process.kill()


def _run_script(command, directory, environment, output_path):
    os.setsid()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    descriptor = os.open(output_path, os.O_WRONLY | os.O_APPEND)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(descriptor, stream.fileno())
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
