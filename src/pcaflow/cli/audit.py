"""`pcaflow audit`: verify a results directory or its archive, and print the coverage of each verification method."""

from argparse import Namespace
from importlib import import_module

import pyarrow as pa

from pcaflow.audit.file_comparison import TOLERANCE
from pcaflow.audit.runner import Coverage, run_audit
from pcaflow.audit.stored_results import StoredResults
from pcaflow.cli.topics import print_topics
from pcaflow.errors import format_count
from pcaflow.storage.archive import open_results

MAX_DEFAULT_WORKERS = 8  # by default, as an audit is often run on a shared host


def main(arguments: Namespace) -> int:
    with open_results(arguments.results) as directory:
        is_trusted = directory == arguments.results
        return _audit_results(StoredResults(directory, arguments.source, arguments.input, is_trusted), arguments)


def _audit_results(stored_results: StoredResults, arguments: Namespace) -> int:
    coverage = run_audit(stored_results, arguments.cores or min(pa.cpu_count(), MAX_DEFAULT_WORKERS))
    artifact_count, unconfirmed_count = len(stored_results.manifest.artifacts), len(coverage.unconfirmed)
    topics = {
        "hashes": [f"all {artifact_count} artifacts are as recorded"],
        "confirmed": _format_confirmed(coverage),
        "unconfirmed": _format_unconfirmed(coverage),
        "source": list(stored_results.source_errors.values())[:1] or ["has the recorded SHA-256"],
        "deep": import_module("pcaflow.audit.recomputation").run_deep_audit(stored_results) if arguments.deep else [],
    }
    headline = (
        f"Audit found no fault, but could not confirm {unconfirmed_count} of {artifact_count} artifacts"
        if unconfirmed_count
        else "Audit passed"
    )
    synthetic_suffix = " (synthetic data)" if stored_results.plan.settings.synthetic else ""
    print(f"{headline}: {arguments.results}{synthetic_suffix}")
    print_topics(topics)
    return 0


def _format_confirmed(coverage: Coverage) -> list[str]:
    paths_by_method = {
        "reproduced byte for byte by the current code from the stored inputs": coverage.identical,
        f"reproduced with the same names and labels, and the same numbers to {TOLERANCE:g}": coverage.close,
        "verified against related artifacts": coverage.verified,
    }
    return [f"{format_count(len(paths), 'artifact')} {method}" for method, paths in paths_by_method.items() if paths]


def _format_unconfirmed(coverage: Coverage) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for path, reason in coverage.unconfirmed.items():
        by_reason.setdefault(reason, []).append(path)
    return [f"{', '.join(paths)}: {reason}" for reason, paths in by_reason.items()]
