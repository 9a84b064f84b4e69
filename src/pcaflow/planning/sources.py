"""Resolve a `source` setting to files: a path, a glob, mirror URLs, or a bundled example."""

import glob
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pcaflow.errors import PcaflowError, format_suggestion
from pcaflow.planning.outputs import OutputRegistry
from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.provenance.code import compute_fingerprint
from pcaflow.provenance.urls import is_url, store_url_in_environment
from pcaflow.readers.formats import FORMAT_BY_SUFFIX, split_suffix
from pcaflow.settings.analysis import Settings
from pcaflow.storage.state import SOURCES_DIRECTORY

EXAMPLES = {"example:rotation2d": "rotation2d_synthetic.csv", "example:nata": "nata_synthetic.xlsx"}


@dataclass(frozen=True)
class Source:
    files: dict[str, Path]  # by display name, in order
    identity: str  # the absolute path or pattern, or the first URL
    is_glob: bool = False
    rule: str | None = None  # the rule that downloads or generates the file
    key: str = ""  # its directory under results/_sources
    urls: list[str] = field(default_factory=list)  # redacted


def slugify(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("_.-")[:80]


def get_default_name(source: str) -> str:
    """Return the file name of `source` without its suffix; for a glob, the text before the first wildcard."""
    path = Path(unquote(urlsplit(source).path) if is_url(source) else os.path.abspath(source))  # noqa: PTH100
    parts = [split_suffix(path.name)[0], *(parent.name for parent in path.parents)]
    if not is_url(source) and not path.exists():
        parts = [re.split(r"[*?\[]", part)[0] for part in parts]
    return next(filter(None, map(slugify, parts)), "table")


def resolve_source(settings: Settings, base_directory: Path, results_directory: Path) -> Source:
    source = settings.source
    if isinstance(source, list) or is_url(source):
        urls = [store_url_in_environment(url) for url in (source if isinstance(source, list) else [source])]
        stem, suffix = split_suffix(unquote(urlsplit(urls[0]).path))
        return _make_fetched_source(
            "download", compute_json_digest(urls), (slugify(stem) or "download") + suffix, results_directory, urls
        )
    if source.startswith("example:"):
        if source not in EXAMPLES:
            raise PcaflowError(f"There is no source {source!r}. {format_suggestion(source, EXAMPLES)}")
        return _make_fetched_source(
            "generate",
            compute_json_digest([source, vars(compute_fingerprint("scripts/generate.py"))]),
            EXAMPLES[source],
            results_directory,
            [],
        )
    path = make_absolute_path(base_directory, source)
    if path.is_dir():
        return Source(_list_dataset_partitions(path, source), str(path), is_glob=True)
    if path.exists() or not glob.has_magic(source):
        return Source({path.name: path}, str(path))
    return Source(_list_glob_partitions(source, base_directory), str(path), is_glob=True)


def _make_fetched_source(rule: str, digest: str, file: str, results_directory: Path, urls: list[str]) -> Source:
    identity = urls[0] if urls else file
    return Source(
        {file: results_directory / SOURCES_DIRECTORY / digest[:12] / file},
        identity,
        rule=rule,
        key=digest[:12],
        urls=urls,
    )


def make_absolute_path(base_directory: Path, path: str | Path) -> Path:
    """Return `path` resolved against `base_directory`. Symlinks are not followed, so a source keeps its name."""
    return Path(os.path.abspath(base_directory / Path(path).expanduser()))  # noqa: PTH100


def get_auxiliary_inputs(settings: Settings, base_directory: Path) -> dict[str, Path]:
    """Return the paths of the metadata file, the `align` model and the `display_names` file, by key."""
    metadata, align = settings.metadata, settings.align
    files = {}
    if metadata:
        files["metadata"] = make_absolute_path(base_directory, metadata.source)
    if align:
        files["align"] = make_absolute_path(base_directory, align) / "eigenvectors.csv"
    if isinstance(settings.display_names, str):
        files["display_names"] = make_absolute_path(base_directory, settings.display_names)
    return files


def _list_glob_partitions(pattern: str, base_directory: Path) -> dict[str, Path]:
    expanded = Path(pattern).expanduser()
    static_prefix = next(
        parent for parent in expanded.parents if (base_directory / parent).is_dir() or not glob.has_magic(str(parent))
    )
    root, outputs = make_absolute_path(base_directory, static_prefix), OutputRegistry()
    matches = glob.glob(str(expanded.relative_to(static_prefix)), root_dir=root, recursive=True)  # noqa: PTH207
    files = [name for name in matches if (root / name).is_file() and not Path(name).name.startswith("~$")]
    names = [name for name in files if root / name not in outputs]
    if not names:
        qualifier = ", apart from pcaflow's own results" if files else ""
        raise PcaflowError(f"No file matches {pattern}{qualifier}.")
    return _sort_naturally(root, names)


def _list_dataset_partitions(directory: Path, source: str) -> dict[str, Path]:
    """Return the partitions of a Parquet dataset. As in Arrow, names starting with "." or "_" are ignored."""
    matches, outputs = glob.glob("**/*", root_dir=directory, recursive=True), OutputRegistry()  # noqa: PTH207
    visible = [name for name in matches if not any(part.startswith("_") for part in Path(name).parts)]
    files = [
        name
        for name in visible
        if FORMAT_BY_SUFFIX.get(split_suffix(name)[1]) == "parquet" and (directory / name).is_file()
    ]
    names = [name for name in files if directory / name not in outputs]
    if not names:
        raise PcaflowError(
            f"{source} is a directory with no Parquet files. Select its files with a pattern, such as '{source}/*.csv'."
        )
    return _sort_naturally(directory, names)


def _sort_naturally(root: Path, names: list[str]) -> dict[str, Path]:
    """Return the paths by name, with digits compared numerically: part-2 precedes part-10."""
    names.sort(
        key=lambda name: ([token.zfill(30) if token.isdigit() else token for token in re.split(r"(\d+)", name)], name)
    )
    return {name: root / name for name in names}


def make_missing_file_error(path: Path) -> PcaflowError:
    sibling_names = (
        [entry.name for entry in path.parent.iterdir() if split_suffix(entry.name)[1]] if path.parent.is_dir() else []
    )
    return PcaflowError(
        f"{path} does not exist. {format_suggestion(path.name, sorted(sibling_names)) if sibling_names else ''}".strip()
    )
