"""Distinguish the files that pcaflow wrote from user files, in any results directory."""

import hashlib
import re
from pathlib import Path

from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.files import read_json
from pcaflow.storage.manifest import MANIFEST, OUTDATED_REPORT
from pcaflow.storage.state import BACKUPS_DIRECTORY, INDEX_NAME, SOURCES_DIRECTORY, STATE_DIRECTORY, AnalysisState

INDEX_PAGE = "index.html"
MAX_OUTPUT_DEPTH = 4  # as in steps/scan/GROUP.json/SHARD.json
_CHECKSUM_PATTERN = re.compile(rb"<!-- pcaflow ([0-9a-f]{64}) -->\n$")


def append_checksum(page: bytes) -> bytes:
    """Return `page` with its SHA-256 appended, so that edits are detected even without the state directory."""
    return page + f"<!-- pcaflow {hashlib.sha256(page).hexdigest()} -->\n".encode()


def is_pcaflow_index(results_directory: Path) -> bool:
    """Return whether the index page is unmodified. Format 1 has a checksum record, not an embedded one."""
    path = results_directory / INDEX_PAGE
    if not path.is_file():
        return False
    page, record = (
        path.read_bytes(),
        read_json(results_directory / STATE_DIRECTORY / INDEX_NAME / "receipts/index.json", {}),
    )
    recorded = [output["sha256"] for output in record.get("outputs", {}).values()]
    return append_checksum(_CHECKSUM_PATTERN.sub(b"", page)) == page or compute_sha256(path) in recorded


class OutputRegistry:
    """Test `path in OutputRegistry()`. The recorded paths of each directory are cached."""

    def __init__(self) -> None:
        self._paths_by_directory: dict[Path, set[str]] = {}

    def __contains__(self, path: Path) -> bool:
        if path.name == INDEX_PAGE and is_pcaflow_index(path.parent):
            return True
        if path.parent.parent.name == BACKUPS_DIRECTORY:
            return True
        if path.parent.parent.name == SOURCES_DIRECTORY and re.fullmatch(r"[0-9a-f]{12}", path.parent.name):
            return True
        if path.suffix == ".yaml" and (path.parent / STATE_DIRECTORY / path.stem / "saved_config.json").exists():
            return True
        for directory in path.parents[:MAX_OUTPUT_DEPTH]:
            if recorded := self._get_recorded_paths(directory):
                relative_path = path.relative_to(directory).as_posix()
                if relative_path in recorded or re.fullmatch(r"logs/.*\.log", relative_path):
                    return True
        return False

    def _get_recorded_paths(self, directory: Path) -> set[str]:
        """Return the paths in the manifest of `directory` and, for an unfinished run, in its job records."""
        if directory not in self._paths_by_directory:
            manifest, state = read_json(directory / MANIFEST), AnalysisState(directory.parent, directory.name)
            is_pcaflow_manifest = isinstance(manifest, dict) and "format_version" in manifest
            paths = {*manifest.get("artifacts", ()), MANIFEST, OUTDATED_REPORT} if is_pcaflow_manifest else set()
            if directory.name and state.state_directory.is_dir():
                paths |= {path for record in state.read_records().values() if record for path in record.outputs}
            self._paths_by_directory[directory] = paths
        return self._paths_by_directory[directory]
