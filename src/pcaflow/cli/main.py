"""Parse the command line. Each command's module is imported only when it is used."""

import argparse
import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from pcaflow.errors import ERROR_PREFIX, INTERRUPTED_MESSAGE, PcaflowError
from pcaflow.execution.launcher import limit_blas_threads


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print("pcaflow", import_module("importlib.metadata").version("pcaflow"))
        parser.exit()


def _parse_number_or_string(text: str) -> int | float | str:
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return text


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of at least 1")
    return int(text)


def _add_setting_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="any setting, as YAML (repeatable)"
    )
    group = command.add_argument_group("reading a table, where it is ambiguous")
    group.add_argument(
        "--sheet", type=lambda text: int(text) if text.isdecimal() else text, help="a sheet's name or number"
    )
    group.add_argument("--header", type=int, metavar="ROW", help="the row of column names; 0 for none")
    group.add_argument("--delimiter", type=lambda text: text.replace("\\t", "\t"), help=r"such as ';' or '\t'")
    group.add_argument("--decimal", metavar="SEPARATOR", help="'.' or ','")
    group.add_argument("--encoding", help="such as cp1251")


def _add_input_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--input",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="another file that the analysis read, such as its metadata (repeatable)",
    )


def build_parser() -> argparse.ArgumentParser:
    root_parser = argparse.ArgumentParser(
        prog="pcaflow", description="Principal component analysis that proves its answer."
    )
    root_parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    commands = root_parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="analyse a table or a config", epilog="Arguments after -- go to Snakemake.")
    run.add_argument(
        "target",
        nargs="?",
        metavar="TABLE|CONFIG.yaml",
        help="a file, a quoted glob or a URL (default: the bundled analyses)",
    )
    run.add_argument("--out", type=Path, help="the results directory (default: results)")
    run.add_argument(
        "--name", action="append", help="the analysis name for a table; for a config, an analysis to build (repeatable)"
    )
    run.add_argument("--scaling", metavar="S", help="standardize (default), center or none")
    run.add_argument(
        "--components",
        type=_parse_number_or_string,
        metavar="K",
        help="a count, a variance ratio such as 0.9, all, parallel or cv",
    )
    run.add_argument("--cores", type=_parse_positive_integer, metavar="N", help="concurrent jobs (default: all cores)")
    run.add_argument("--no-report", action="store_true", help="stop at the verified model, its tables and the scores")
    run.add_argument("--verbose", action="store_true", help="show Snakemake's output")
    _add_setting_options(run)

    apply = commands.add_parser("apply", help="score new rows with a stored model")
    apply.add_argument("results", type=Path, metavar="results/NAME")
    apply.add_argument("table", metavar="NEW_TABLE", help="a file or a quoted glob")
    apply.add_argument("-o", "--output", type=Path, required=True, help="a .csv or .parquet file")
    apply.add_argument("--report", type=Path, metavar="PAGE.html", help="also write a report on the new rows")
    apply.add_argument("--force", action="store_true", help="replace the output if it exists")
    _add_setting_options(apply)

    audit = commands.add_parser("audit", help="check that every number follows from the input")
    audit.add_argument("results", type=Path, metavar="results/NAME|ro-crate.zip")
    audit.add_argument(
        "--deep", action="store_true", help="also recompute from the source with an independent implementation"
    )
    audit.add_argument("--source", type=Path, help="the source file, or the directory of a glob's files, if moved")
    _add_input_option(audit)
    audit.add_argument(
        "--cores", type=_parse_positive_integer, metavar="N", help="concurrent checks (default: up to 8)"
    )

    inspect = commands.add_parser("inspect", help="list the artifacts of a result, or show one with its labels")
    inspect.add_argument("results", type=Path, metavar="results/NAME|ro-crate.zip")
    inspect.add_argument("artifact", nargs="?", metavar="ARTIFACT", help="such as steps/gram.npy (default: list all)")
    inspect.add_argument("-o", "--output", type=Path, help="export the artifact: a table to .csv, any other as it is")
    inspect.add_argument("--force", action="store_true", help="replace the output if it exists")

    rebuild = commands.add_parser("rebuild", help="rerun an archived analysis from its source, and compare the results")
    rebuild.add_argument("archive", type=Path, metavar="ro-crate.zip", help="an archive, or a results directory")
    rebuild.add_argument(
        "--source", type=Path, required=True, help="the source file, or the directory of a glob's files"
    )
    _add_input_option(rebuild)
    rebuild.add_argument("--out", type=Path, required=True, help="a new or empty directory")
    rebuild.add_argument(
        "--cores", type=_parse_positive_integer, metavar="N", help="concurrent jobs (default: all cores)"
    )

    diff = commands.add_parser("diff", help="compare the inputs and results of two runs")
    diff.add_argument("first", type=Path, metavar="results/A")
    diff.add_argument("second", type=Path, metavar="results/B")
    return root_parser


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    command_line = sys.argv[1:]
    separator_index = (
        command_line.index("--") if "--" in command_line and command_line[:1] == ["run"] else len(command_line)
    )
    arguments = build_parser().parse_args(command_line[:separator_index])
    arguments.snakemake = command_line[separator_index + 1 :]
    limit_blas_threads()
    try:
        sys.exit(import_module(f"pcaflow.cli.{arguments.command}").main(arguments))
    except BrokenPipeError:  # as with `| head`
        os._exit(1)
    except (PcaflowError, OSError) as error:
        sys.exit(import_module("pcaflow.cli.summary").replace_control_characters(f"{ERROR_PREFIX}{error}"))
    except KeyboardInterrupt:
        print(f"{ERROR_PREFIX}{INTERRUPTED_MESSAGE}", file=sys.stderr)
        sys.exit(130)
