"""Unpack an untrusted ZIP archive of results. Its table of contents is validated before anything is written."""

import shutil
import stat
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcaflow.errors import PcaflowError
from pcaflow.storage.manifest import MANIFEST

MAX_MEMBER_COUNT = 100_000
MAX_MANIFEST_BYTES = 2**26
# An archive may unpack to MIN_SIZE_LIMIT_BYTES, or to MAX_COMPRESSION_RATIO times its size if that is more.
MIN_SIZE_LIMIT_BYTES, MAX_COMPRESSION_RATIO = 2**29, 100
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError)


def is_plain_relative_path(path: str) -> bool:
    """Return whether `path` is normalized, and is inside the directory that it is joined to."""
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


@contextmanager
def open_results(path: Path) -> Iterator[Path]:
    """Yield `path` if it is not a file, and otherwise a temporary directory with the archive's contents."""
    if not path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="pcaflow-archive-") as temporary_directory:
        extract_archive(path, Path(temporary_directory))
        yield Path(temporary_directory)


def extract_archive(archive_path: Path, output_directory: Path) -> None:
    """Write the files of `archive_path` into `output_directory`, which must be empty."""
    try:
        with zipfile.ZipFile(archive_path) as archive:
            if problem := _find_problem(archive, archive_path.stat().st_size, shutil.disk_usage(output_directory).free):
                raise PcaflowError(f"{archive_path} is refused: {problem}.")
            archive.extractall(output_directory)  # reads at most each member's declared size, and checks its CRC
    except _READ_ERRORS as error:
        raise PcaflowError(f"{archive_path} is damaged, or is not a ZIP archive ({error}).") from error


def _find_problem(archive: zipfile.ZipFile, archive_bytes: int, free_bytes: int) -> str | None:
    members = archive.infolist()
    if len(members) > MAX_MEMBER_COUNT:
        return f"it has {len(members):,} members, and the limit is {MAX_MEMBER_COUNT:,}"
    for member in members:
        if problem := _find_member_problem(member):
            return f"its member {member.filename!r} {problem}"
    name_counts = Counter(member.filename for member in members)
    if duplicate_names := [name for name, count in name_counts.items() if count > 1]:
        return f"it has more than one member named {duplicate_names[0]!r}"
    if MANIFEST not in name_counts:
        return f"it has no {MANIFEST} at its top level, so it is not an archive of pcaflow"
    if (manifest_bytes := archive.getinfo(MANIFEST).file_size) > MAX_MANIFEST_BYTES:
        return f"its {MANIFEST} has {manifest_bytes:,} bytes, and the limit is {MAX_MANIFEST_BYTES:,}"
    unpacked_bytes = sum(member.file_size for member in members)
    if unpacked_bytes > (max_bytes := max(MIN_SIZE_LIMIT_BYTES, MAX_COMPRESSION_RATIO * archive_bytes)):
        return (
            f"it unpacks to {unpacked_bytes:,} bytes, and the limit for its size is {max_bytes:,}."
            " If you trust it, unpack it and pass the directory"
        )
    if unpacked_bytes > free_bytes:
        return f"it unpacks to {unpacked_bytes:,} bytes, and the disk has {free_bytes:,} free"
    return None


def _find_member_problem(member: zipfile.ZipInfo) -> str | None:
    if "\\" in member.filename or not is_plain_relative_path(member.filename.removesuffix("/")):
        return "is not a relative path inside the archive"
    if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "is a link or a special file"
    if member.flag_bits & 1:
        return "is encrypted"
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others decode in unbounded memory
        return "is compressed by a method other than deflate"
    return None
