"""Download a source from the first mirror that returns the complete file."""

import gzip
import logging
import netrc
import os
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from tqdm import tqdm

from pcaflow.errors import PcaflowError
from pcaflow.provenance.checksums import compute_sha256
from pcaflow.provenance.urls import redact_url

CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 15.0, 60.0
MAX_ATTEMPTS = 3
BACKOFF_FACTOR = 1.0
MAX_RETRY_AFTER_SECONDS = 120
_SUCCESS_STATUSES = (200, 203)  # 203: relayed by a proxy
_RETRY_STATUSES = (202, 408, 425, 429, *range(500, 600))  # 202: the server is still generating the file
_GZIP_SIGNATURE = b"\x1f\x8b"
_SIGNATURES = {"xlsx": b"PK", "ods": b"PK", "xls": b"\xd0\xcf\x11\xe0", "parquet": b"PAR1"}
_HTML_PREFIXES = (b"<!", b"<html", b"<head", b"<body", b"<?xml", b"<h1", b"<title", b"<div", b"<meta")


class MirrorError(Exception):
    """The mirror did not return the file. The message excludes the URL, which may contain credentials."""


class TruncatedBodyError(MirrorError):
    """The response body is or may be incomplete, so another request can succeed."""

    def __init__(self, message: str = "the response body was truncated") -> None:
        super().__init__(message)


class _BoundedRetry(urllib3.Retry):
    """Ignores a malformed Retry-After header, and fails on one above MAX_RETRY_AFTER_SECONDS."""

    def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
        try:
            delay_seconds = super().get_retry_after(response)
        except urllib3.exceptions.InvalidHeader:
            return None
        if delay_seconds and delay_seconds > MAX_RETRY_AFTER_SECONDS:
            raise MirrorError(
                f"HTTP {response.status} with Retry-After: {response.headers['Retry-After']}, "
                f"above the limit of {MAX_RETRY_AFTER_SECONDS} seconds"
            )
        return delay_seconds


class _DownloadSession(requests.Session):
    """Never sends the `default` entry of .netrc. `trust_env` stays on, for proxies and CA bundles."""

    def __init__(self) -> None:
        super().__init__()
        self.auth = _add_credentials  # disables the .netrc lookup of requests for the first request
        retry = _BoundedRetry(
            MAX_ATTEMPTS - 1, status_forcelist=_RETRY_STATUSES, backoff_factor=BACKOFF_FACTOR, raise_on_status=False
        )
        for prefix in ("http://", "https://"):
            self.mount(prefix, HTTPAdapter(max_retries=retry))

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        if self.should_strip_auth(str(response.request.url), str(prepared_request.url)):
            prepared_request.headers.pop("Authorization", None)
        if "Authorization" not in prepared_request.headers:
            _add_credentials(prepared_request)


def download_file(
    urls: Sequence[str], temporary_path: Path, file_format: str, sha256: str | None, destination_path: Path
) -> str:
    """Write the file to `temporary_path` and return the URL that served it.

    `destination_path` appears only in the error message, as the location for a manual download.
    """
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # its retry warnings contain the query string
    failures = []
    with _DownloadSession() as session:
        for url in urls:
            try:
                _download_from_mirror(session, url, temporary_path, file_format, sha256)
                return url
            except (MirrorError, requests.RequestException, urllib3.exceptions.HTTPError) as error:
                failures.append(f"{redact_url(url)}: {_describe_error(error)}")
    raise PcaflowError(
        f"The download failed ({'; '.join(failures)}).\n"
        f"Download the file manually and save it as {destination_path}, or set `source` to your copy; then run again."
    )


def _add_credentials(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Authenticate with the credentials in the URL, or else with the .netrc `machine` entry of its host."""
    url = str(request.url)
    credentials = requests.utils.get_auth_from_url(url)
    if not any(credentials):
        credentials = _read_netrc_credentials(urlsplit(url).hostname or "")
    return HTTPBasicAuth(*credentials)(request) if any(credentials) else request


def _read_netrc_credentials(hostname: str) -> tuple[str, str]:
    """Return the login and password for `hostname`, or empty strings."""
    for netrc_path in [os.environ["NETRC"]] if "NETRC" in os.environ else ["~/.netrc", "~/_netrc"]:
        with suppress(OSError, RuntimeError, UnicodeError, netrc.NetrcParseError):
            entries = netrc.netrc(Path(netrc_path).expanduser()).hosts
            entries.pop("default", None)
            login, account, password = entries.get(hostname, ("", "", ""))
            return login or account, password
    return "", ""


def _describe_error(error: Exception) -> str:
    """The messages of requests and urllib3 are not shown, because they contain the URL's query string."""
    match error:
        case MirrorError():
            return str(error)
        case requests.TooManyRedirects():
            return "redirect loop, possibly to a login page"
        case requests.exceptions.SSLError():
            return "TLS handshake or certificate verification failed"
    return "timed out" if isinstance(error, requests.Timeout) or "timed out" in str(error) else "no connection"


def _download_from_mirror(
    session: requests.Session, url: str, path: Path, file_format: str, sha256: str | None
) -> None:
    """Repeat the request while the body is truncated: urllib3.Retry does not cover a streamed body."""
    previous_sizes: set[int] = set()
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            is_framed = _save_response(session, url, path, file_format)
            _validate_file(path, file_format, sha256, is_framed, previous_sizes)
            break
        except TruncatedBodyError:
            if attempt == MAX_ATTEMPTS:
                raise
    if file_format == "csv.gz" and not _is_gzip(path):  # the server decompressed it, and the reader expects gzip
        with (
            _replace_file(path) as new_path,
            path.open("rb") as source,
            new_path.open("wb") as target,
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=target, mtime=0) as compressor,
        ):
            shutil.copyfileobj(source, compressor)


def _save_response(session: requests.Session, url: str, path: Path, file_format: str) -> bool:
    """Write the decoded body to `path`. Return whether its end was marked, by a length, chunks or a gzip trailer."""
    # Object stores decompress a stored .gz file unless the client accepts gzip.
    headers = {"Accept-Encoding": "gzip" if file_format == "csv.gz" else "identity"}
    timeout = (CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
    with session.get(url, headers=headers, stream=True, timeout=timeout) as response:
        if response.status_code not in _SUCCESS_STATUSES:
            raise MirrorError(f"HTTP {response.status_code}")
        is_gzip_encoded = response.headers.get("Content-Encoding", "").strip().lower() in ("gzip", "x-gzip")
        size = response.raw.length_remaining
        progress_bar = tqdm(
            desc="pcaflow: downloading", total=size, unit="B", unit_scale=True, mininterval=0.5, file=sys.stderr
        )
        with path.open("wb") as file, progress_bar:
            try:
                for chunk in response.raw.stream(2**18, decode_content=not is_gzip_encoded):
                    progress_bar.update(file.write(chunk))
            except urllib3.exceptions.ReadTimeoutError:
                raise TruncatedBodyError("the response body timed out") from None
            except urllib3.exceptions.ProtocolError, urllib3.exceptions.SSLError:
                raise TruncatedBodyError from None
    if is_gzip_encoded and (file_format != "csv.gz" or _is_gzip(path)):
        _decode_gzip(path, file_format)
        return True
    return size is not None or response.raw.chunked


def _decode_gzip(path: Path, file_format: str) -> None:
    """Remove the Content-Encoding, unless it describes a stored .gz file, which must keep its published checksum."""
    with _open_gzip(path) as source:
        if file_format == "csv.gz" and source.read(2) != _GZIP_SIGNATURE:
            source.seek(0, os.SEEK_END)  # verifies the trailer
            return
    with _replace_file(path) as new_path, _open_gzip(path) as source, new_path.open("wb") as target:
        shutil.copyfileobj(source, target)


def _validate_file(path: Path, file_format: str, sha256: str | None, is_framed: bool, previous_sizes: set[int]) -> None:
    prefix = _read_prefix(path)
    if prefix.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(_HTML_PREFIXES):
        raise MirrorError("the response is a web page")
    if not prefix or not prefix.startswith(_SIGNATURES.get(file_format, b"")):
        raise MirrorError(f"the response is not {file_format}")
    if sha256:
        if file_format == "csv.gz" and not _is_gzip(path):  # later runs compare `sha256` with the stored gzip file
            raise MirrorError("the server decompressed the file; set `format: csv` to check `sha256` against the text")
        if (actual_sha256 := compute_sha256(path)) != sha256:
            error_type = MirrorError if is_framed else TruncatedBodyError
            raise error_type(f"its SHA-256 is {actual_sha256}, not the configured {sha256}")
    elif not _is_complete(path, file_format, is_framed, previous_sizes):
        previous_sizes.add(path.stat().st_size)
        raise TruncatedBodyError


def _is_complete(path: Path, file_format: str, is_framed: bool, previous_sizes: set[int]) -> bool:
    """Check the content for truncation. `previous_sizes` are the body sizes of earlier attempts."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(max(0, size - 4))
        suffix = file.read()
    match file_format:
        case "xlsx" | "ods":
            return zipfile.is_zipfile(path)
        case "parquet":
            return suffix == _SIGNATURES["parquet"]
        case "xls":
            return is_framed or size % 512 == 0
        case "csv.gz" if not is_framed and _is_gzip(path):
            with _open_gzip(path) as source:
                return source.seek(0, os.SEEK_END) > 0
        case "csv" | "csv.gz":
            # The final newline is optional. Without it, a second response of the same size confirms the end.
            return is_framed or suffix.rstrip(b"\0").endswith((b"\n", b"\r")) or size in previous_sizes
    return True  # the readers of the other formats detect truncation


def _read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _is_gzip(path: Path) -> bool:
    return _read_prefix(path).startswith(_GZIP_SIGNATURE)


@contextmanager
def _open_gzip(path: Path) -> Iterator[gzip.GzipFile]:
    try:
        with gzip.GzipFile(path) as file:
            yield file
    except EOFError:
        raise TruncatedBodyError from None
    except gzip.BadGzipFile, zlib.error:
        raise MirrorError("the response is declared as gzip, but is not valid gzip") from None


@contextmanager
def _replace_file(path: Path) -> Iterator[Path]:
    """Yield a sibling path, which replaces `path` if no exception is raised."""
    new_path = path.with_name(f"{path.name}.new")
    try:
        yield new_path
        new_path.replace(path)
    finally:
        new_path.unlink(missing_ok=True)
