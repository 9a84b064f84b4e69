"""Fingerprint the code and libraries of a script by following its imports."""

import ast
import hashlib
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path

from pcaflow.bundle import PACKAGE_DIRECTORY, ROOT
from pcaflow.provenance.checksums import compute_json_digest
from pcaflow.provenance.files import read_json, write_json
from pcaflow.provenance.records import RecordError, validate_record

# Parsing every module and all package metadata takes longer than a no-op run.
_CACHE_PATH = PACKAGE_DIRECTORY / "__pycache__" / "fingerprints.json"


@dataclass(frozen=True)
class Imports:
    eager: list[str]
    lazy: list[str]  # inside functions


@dataclass
class _Cache:
    environment_digest: str = ""  # digest of the installed distributions for which `libraries` is valid
    imports: dict[str, Imports] = field(default_factory=dict)  # by the digest of a module
    libraries: dict[str, dict[str, str]] = field(default_factory=dict)  # by import name


@dataclass(frozen=True)
class Fingerprint:
    code: str
    libraries: dict[str, str]


@cache
def get_library_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


@cache
def _load_cache() -> _Cache:
    directories = [directory for directory in sys.path if os.path.isdir(directory)]  # noqa: PTH112
    names = [name for directory in directories for name in sorted(os.listdir(directory))]  # noqa: PTH208
    installed = compute_json_digest([name for name in names if name.endswith("-info")])
    try:
        cached = validate_record(_Cache, read_json(_CACHE_PATH))
    except RecordError:  # the cache is missing, or another version wrote it
        cached = _Cache()
    return cached if cached.environment_digest == installed else _Cache(installed, cached.imports)


def _iter_imports(node: ast.AST, is_lazy: bool) -> Iterator[tuple[str, bool]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from ((alias.name, is_lazy) for alias in child.names)
        elif isinstance(child, ast.ImportFrom) and child.module:
            yield child.module, is_lazy
            yield from ((f"{child.module}.{alias.name}", is_lazy) for alias in child.names)
        elif not isinstance(child, ast.expr):
            yield from _iter_imports(child, is_lazy or isinstance(child, ast.FunctionDef))


@cache
def _find_module_path(name: str) -> Path | None:
    """Return the path of a pcaflow module or of a script such as scripts/eigen.py, or None for other names."""
    if name.endswith(".py"):
        return ROOT / name
    path = PACKAGE_DIRECTORY.joinpath(*name.split(".")[1:])
    candidates = (path.with_suffix(".py"), path / "__init__.py") if name.startswith("pcaflow.") else ()
    return next((candidate for candidate in candidates if candidate.is_file()), None)


@cache
def _parse_module(path: Path) -> tuple[str, Imports]:
    """Return the digest and imports of the module at `path`. The digest includes its MODULE_assets directory."""
    source = path.read_bytes()
    digest, cached_imports = hashlib.sha256(source), _load_cache().imports
    if (key := digest.hexdigest()) not in cached_imports:
        imports = set(_iter_imports(ast.parse(source), is_lazy=False))
        cached_imports[key] = Imports(
            *(sorted(name for name, lazy in imports if lazy == expected) for expected in (False, True))
        )
    for asset in sorted(path.with_name(f"{path.stem}_assets").glob("[!._]*")):
        digest.update(asset.read_bytes())
    return digest.hexdigest(), cached_imports[key]


def find_transitive_imports(script: str, include_lazy: bool = True) -> set[str]:
    """Return `script` and every name that it imports, directly or through pcaflow modules."""
    visited, pending = {script}, [script]
    while pending:
        if path := _find_module_path(pending.pop()):
            imports = _parse_module(path)[1]
            new_names = set(imports.eager + imports.lazy if include_lazy else imports.eager) - visited
            pending += new_names
            visited |= new_names
    return visited


@cache
def _get_distributions_by_package() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


@cache
def _describe_distribution(distribution: str) -> tuple[str, str, list[str]] | None:
    """Return the normalized name, version and requirements of `distribution`, or None if it is not installed."""
    try:
        package_metadata = metadata.metadata(distribution)
    except metadata.PackageNotFoundError:
        return None
    requirements = [
        re.split(r"[^\w.-]", line)[0] for line in package_metadata.get_all("Requires-Dist") or [] if "extra" not in line
    ]
    return re.sub(r"[_.]", "-", package_metadata["Name"].lower()), package_metadata["Version"], requirements


def _get_library_versions(package: str) -> dict[str, str]:
    """Return the versions of the distribution that provides `package` (first) and of its requirements."""
    cached_versions = _load_cache().libraries
    if package not in cached_versions:
        versions: dict[str, str] = {}
        pending = (
            [package] if _describe_distribution(package) else list(_get_distributions_by_package().get(package, []))
        )
        while pending:
            if (description := _describe_distribution(pending.pop())) and description[0] not in versions:
                versions[description[0]] = description[1]
                pending += description[2]
        cached_versions[package] = versions
    return cached_versions[package]


def _get_third_party_packages(names: set[str]) -> set[str]:
    return {name.partition(".")[0] for name in names if "/" not in name} - sys.stdlib_module_names - {"pcaflow"}


@cache
def compute_fingerprint(script: str) -> Fingerprint:
    """Return the digest of all pcaflow code reachable from `script`, and the versions of its libraries."""
    cached = _load_cache()
    cached_count = len(cached.imports) + len(cached.libraries)
    imported_names = find_transitive_imports(script)
    code = compute_json_digest(
        {name: _parse_module(path)[0] for name in imported_names if (path := _find_module_path(name))}
    )
    versions = {
        name: version
        for package in _get_third_party_packages(find_transitive_imports(script, False))
        for name, version in _get_library_versions(package).items()
    }
    # A lazily imported library counts without its requirements, or most upgrades would invalidate the fit.
    versions |= dict(
        next(iter(libraries.items()))
        for libraries in map(_get_library_versions, _get_third_party_packages(imported_names))
        if libraries
    )
    if len(cached.imports) + len(cached.libraries) > cached_count:
        with suppress(OSError):  # the installation may be read-only
            write_json(_CACHE_PATH, cached)
    return Fingerprint(code, {"python": platform.python_version(), **dict(sorted(versions.items()))})
