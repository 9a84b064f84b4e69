"""Embed result files in a page as data URLs, within a byte budget."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".json": "application/json",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
MIN_TRUNCATED_BYTES, MAX_TRUNCATED_BYTES = 20_000, 1_000_000  # size of a truncated CSV file


@dataclass(frozen=True)
class Download:
    file: str  # relative to the results directory
    download_name: str = ""
    data_url: str = ""  # empty if the file is not embedded
    note: str = ""
    rasterized_figure: str = ""  # the figure whose SVG the browser rasterizes instead


def encode_data_url(file: str, content: bytes) -> str:
    media_type = MEDIA_TYPES.get(PurePosixPath(file).suffix, "application/octet-stream")
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def pack_downloads(files: Mapping[str, Path | bytes], byte_budget: int) -> list[Download]:
    """Return a Download for each of `files`, embedding as many as fit in `byte_budget` bytes of base64.

    Files are added by increasing size, with PNGs last. A CSV file that does not fit is truncated to its first rows.
    """
    sizes = {
        file: len(source) if isinstance(source, bytes) else source.stat().st_size for file, source in files.items()
    }
    sorted_files = sorted(files, key=lambda file: (file.endswith(".png"), sizes[file]))
    remaining_bytes, downloads = byte_budget * 3 // 4, {}  # base64 encodes 3 bytes as 4
    for index, file in enumerate(sorted_files):
        name, content = PurePosixPath(file).name, b""
        bytes_per_csv = remaining_bytes // max(sum(other.endswith(".csv") for other in sorted_files[index:]), 1)
        if sizes[file] <= remaining_bytes:
            content = _read_prefix(files[file], sizes[file])
            downloads[file] = Download(file, name, encode_data_url(file, content))
        elif file.endswith(".csv") and bytes_per_csv >= MIN_TRUNCATED_BYTES:
            content, row_count = _truncate_to_complete_records(
                _read_prefix(files[file], min(bytes_per_csv, MAX_TRUNCATED_BYTES))
            )
            note = f"Cut to fit this page: only its first {row_count:,} rows. The results directory has all."
            downloads[file] = Download(
                file, name.replace(".csv", "_first_rows.csv"), encode_data_url(file, content), note
            )
        elif file.endswith(".png"):
            downloads[file] = Download(file, name, rasterized_figure=PurePosixPath(file).stem)
        else:
            note = f"Too large for this page ({sizes[file] / 1e6:,.1f} MB). It is in the results directory."
            downloads[file] = Download(file, note=note)
        remaining_bytes -= len(content)
    return [downloads[file] for file in files]


def _read_prefix(source: Path | bytes, byte_count: int) -> bytes:
    if isinstance(source, bytes):
        return source[:byte_count]
    with source.open("rb") as file:
        return file.read(byte_count)


def _truncate_to_complete_records(csv_prefix: bytes) -> tuple[bytes, int]:
    """Return `csv_prefix` up to its last newline outside quotes, and its number of rows excluding the header."""
    end = position = quote_count = record_count = 0
    for line in csv_prefix.split(b"\n")[:-1]:
        position, quote_count = position + len(line) + 1, quote_count + line.count(b'"')
        if quote_count % 2 == 0:
            end, record_count = position, record_count + 1
    return csv_prefix[:end], max(record_count - 1, 0)
