"""Run Snakemake in a child process, show its progress, and keep its output in a log."""

import errno
import gc
import json
import os
import re
import select
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, NoReturn

import psutil

from pcaflow.cli.summary import replace_control_characters
from pcaflow.errors import ERROR_PREFIX, MESSAGE_PREFIX, QUESTION_PREFIX
from pcaflow.execution.pool import start_pool
from pcaflow.execution.processes import exit_when_closed, fork_process

EVENT_PREFIX = "\x1e"  # precedes each event from the logger plugin
PROGRESS_INTERVAL_SECONDS = 5  # between progress lines if stderr is not a terminal


@dataclass
class RunResult:
    exit_code: int = 0
    is_up_to_date: bool = True
    has_questions: bool = False
    is_interrupted: bool = False
    first_failure: str = ""  # the first error that Snakemake itself reported
    errors: list[str] = field(default_factory=list)
    last_lines: list[str] = field(default_factory=list)


def run_snakemake(options: list[str], log_path: Path, *, verbose: bool, early_scripts: Sequence[str] = ()) -> RunResult:
    """Run Snakemake in a child process, which exits when this one does, however that ends.

    The worker pool imports `early_scripts` while Snakemake is loading.
    """
    parent_pipe, parent_write_end = os.pipe()
    output_pipe, output_write_end = os.pipe()

    def run_child() -> int:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # until there is something to clean up
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        os.close(parent_write_end)
        os.close(output_pipe)
        if not verbose:
            os.dup2(output_write_end, 1)
        os.dup2(output_write_end, 2)
        exit_when_closed(parent_pipe)
        return _call_snakemake_main(options, early_scripts)

    def forward_interrupt(*_: object) -> None:
        """A terminal signals the whole process group, but `kill` or a notebook only this process."""
        outcome.is_interrupted = True
        with suppress(psutil.Error):
            child = psutil.Process(child_pid)
            for process in [child, *child.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGINT)

    outcome = RunResult()
    with ExitStack() as stack:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # Python would discard it during a fork
        child_pid = fork_process(run_child)
        os.close(output_write_end)
        for descriptor in (parent_pipe, parent_write_end, output_pipe):
            stack.callback(os.close, descriptor)
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, forward_interrupt))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        _OutputMonitor(stack.enter_context(log_path.open("wb", buffering=0)), verbose, outcome).read_until_exit(
            output_pipe, child_pid
        )
    if outcome.exit_code and outcome.is_interrupted:
        raise KeyboardInterrupt
    if outcome.exit_code and not (outcome.errors or outcome.has_questions or verbose):
        print(f"{ERROR_PREFIX}{_format_failure(outcome)} Snakemake's output is in {log_path}.", file=sys.stderr)
    return outcome


def _raise_first_interrupt(*_: object) -> NoReturn:
    """Snakemake may get SIGINT from both the terminal and its parent, and the second must not stop its clean-up."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def _call_snakemake_main(options: list[str], early_scripts: Sequence[str]) -> int:
    gc.disable()  # importing makes no garbage
    import_module("pandas")  # before the fork, as Snakemake and the pool both need it
    if early_scripts and (pool := start_pool()):
        pool.preload_scripts(early_scripts)
    cli = import_module("snakemake.cli")
    options = [*options, "--logger", import_module("pcaflow.cli.progress").register_logger_plugin()]
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, _raise_first_interrupt)
    sys.argv = ["snakemake", *options]
    try:
        cli.main(options)
    except SystemExit as exit_request:
        return int(bool(exit_request.code))
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


def _format_failure(outcome: RunResult) -> str:
    """Return the message for a Snakemake failure. One before logging starts (a bad option) is its last line."""
    if any(os.strerror(errno.ENOSPC) in line for line in outcome.last_lines):
        return "The disk is full. Free some space and run again."
    return " ".join((outcome.first_failure or ["Snakemake failed.", *outcome.last_lines][-1]).split())[:400]


class _OutputMonitor:
    def __init__(self, log: BinaryIO, verbose: bool, outcome: RunResult) -> None:
        self.log, self.verbose, self.outcome = log, verbose, outcome
        self.is_terminal = sys.stderr.isatty()
        self.start_time = self.last_progress_time = time.monotonic()
        self.rule, self.step_progress, self.download_progress = "planning", "", ""

    def read_until_exit(self, output_pipe: int, child_pid: int) -> None:
        pending = b""
        while True:
            exited_pid, status = os.waitpid(child_pid, os.WNOHANG)
            while select.select([output_pipe], [], [], 0 if exited_pid else 0.01)[0] and (
                chunk := os.read(output_pipe, 2**16)
            ):
                *lines, pending = re.split(rb"[\r\n]", pending + chunk)
                for line in lines:
                    text, _, event = line.decode(errors="replace").partition(EVENT_PREFIX)
                    if event:
                        self._handle_event(json.loads(event))
                    if text or not event:
                        self._handle_line(text.rstrip())
                self._show_progress()
            if exited_pid:
                self._print_line("")
                self.outcome.exit_code = int(status != 0)
                return
            self._show_progress()

    def _handle_event(self, event: dict[str, str]) -> None:
        if "rule" in event:
            self.rule, self.download_progress, self.outcome.is_up_to_date = event["rule"], "", False
        elif "done" in event:
            self.step_progress = f"{event['done']} of {event['total']} steps done; "
        else:
            self.outcome.first_failure = self.outcome.first_failure or event["failure"]

    def _handle_line(self, line: str) -> None:
        outcome = self.outcome
        with suppress(OSError):  # a full disk must not hide the message that says so
            self.log.write(f"{line}\n".encode(errors="replace"))
        outcome.has_questions |= line.startswith(QUESTION_PREFIX)
        outcome.last_lines = [*outcome.last_lines[-40:], line.strip()] if line.strip() else outcome.last_lines
        is_new = line not in outcome.errors and len(outcome.errors) < 6  # shards often fail with the same message
        if line.startswith(ERROR_PREFIX):
            outcome.errors.append(line)
        if self.verbose:
            print(line, file=sys.stderr)
        elif line.startswith(ERROR_PREFIX):
            if is_new:
                self._print_line(replace_control_characters(line))
        elif line.startswith(MESSAGE_PREFIX + "downloading"):
            self.download_progress = line.removeprefix(MESSAGE_PREFIX)
        elif line.startswith(MESSAGE_PREFIX) and not line.startswith(QUESTION_PREFIX):
            self._print_line(line)

    def _show_progress(self) -> None:
        now = time.monotonic()
        if not self.verbose and now - self.last_progress_time > (
            0.2 if self.is_terminal else PROGRESS_INTERVAL_SECONDS
        ):
            self.last_progress_time = now
            text = f"[{now - self.start_time:.0f} s] {self.step_progress}{self.download_progress or self.rule}"
            print(
                f"\r\x1b[K{text[:79]}" if self.is_terminal else text,
                end="" if self.is_terminal else "\n",
                file=sys.stderr,
                flush=True,
            )

    def _print_line(self, line: str) -> None:
        print(f"\r\x1b[K{line}" if self.is_terminal else line, end="\n" if line else "", file=sys.stderr, flush=True)
