import gzip
import hashlib
import shutil
import ssl
import subprocess
import time
from base64 import b64encode
from email.utils import formatdate

import pytest

from pcaflow.errors import PcaflowError
from pcaflow.readers import download as download_module
from tests.server import (
    MockServer,
    make_empty_response,
    make_html_response,
    make_ok_response,
    make_response,
    make_stalled_response,
    make_truncated_response,
    make_unframed_response,
)
from tests.support import make_example_frame, read_and_clean_table

BODY = make_example_frame(200).to_csv(index=False).encode()
GZIP_BODY = gzip.compress(BODY, mtime=0)


def compute_sha256(body):
    return hashlib.sha256(body).hexdigest()


def encode_basic_auth(credentials):
    return "Basic " + b64encode(credentials.encode()).decode()


@pytest.fixture
def download_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(download_module, "BACKOFF_FACTOR", 0)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")

    def download_bytes(urls, file_format="csv", sha256=None):
        download_module.download_file(urls, tmp_path / "download.tmp", file_format, sha256, tmp_path / "table.csv")
        return (tmp_path / "download.tmp").read_bytes()

    return download_bytes


def test_mirrors_are_tried_in_order_with_a_progress_bar(download_bytes, capsys):
    ok_responses = [make_ok_response(BODY)]
    with MockServer(a=[make_empty_response(404)], b=[make_html_response()], c=ok_responses, d=ok_responses) as server:
        assert download_bytes([server.get_url(route) for route in "abcd"], sha256=compute_sha256(BODY)) == BODY
    assert server.requested_routes == ["a", "b", "c"]
    assert "100%" in capsys.readouterr().err


def test_download_retries_after_http_503_and_truncated_body(download_bytes):
    responses = [make_empty_response(503, Retry_After="soon"), make_truncated_response(BODY), make_ok_response(BODY)]
    with MockServer(data=responses) as server:
        assert download_bytes([server.get_url("data")]) == BODY


def test_http_202_is_retried_and_http_203_is_accepted(download_bytes):
    with MockServer(data=[make_response(202, b"queued\n", 7), make_response(203, BODY, len(BODY))]) as server:
        assert download_bytes([server.get_url("data")]) == BODY


@pytest.mark.parametrize(
    ("response", "file_format", "request_count", "expected_message"),
    [
        (make_empty_response(500), "csv", 3, "HTTP 500"),
        (make_empty_response(403), "csv", 1, "HTTP 403"),
        (make_response(202, b"queued\n", 7), "csv", 3, "HTTP 202"),
        (make_response(206, BODY, len(BODY)), "csv", 1, "HTTP 206"),
        (make_truncated_response(BODY), "csv", 3, "truncated"),
        (make_unframed_response(b"PK\x03\x04" + BODY), "xlsx", 3, "truncated"),
        (make_html_response(), "csv", 1, "web page"),
        (make_html_response(), "csv.gz", 1, "web page"),
        (make_html_response(), "xlsx", 1, "web page"),
        (make_ok_response(b'{"error": 1}'), "parquet", 1, "not parquet"),
        (make_unframed_response(GZIP_BODY[:-9]), "csv.gz", 3, "truncated"),
        (make_unframed_response(GZIP_BODY[:-9], Content_Encoding="gzip"), "csv", 3, "truncated"),
        (make_unframed_response(GZIP_BODY[:-9], Content_Encoding="gzip"), "csv.gz", 3, "truncated"),
        (make_ok_response(BODY, Content_Encoding="gzip"), "csv", 1, "declared as gzip"),
        (make_empty_response(302, Location="/data"), "csv", 31, "redirect loop"),
        (make_empty_response(429, Retry_After="3600"), "csv", 1, "HTTP 429 with Retry-After: 3600"),
    ],
)
def test_invalid_response_is_rejected(download_bytes, response, file_format, request_count, expected_message):
    with MockServer(data=[response]) as server, pytest.raises(PcaflowError, match=expected_message):
        download_bytes([server.get_url("data")], file_format)
    assert len(server.requested_routes) == request_count


def test_read_timeout_is_retried(download_bytes, monkeypatch):
    monkeypatch.setattr(download_module, "READ_TIMEOUT_SECONDS", 0.3)
    with MockServer(data=[make_stalled_response(0.8)]) as server, pytest.raises(PcaflowError, match="timed out"):
        download_bytes([server.get_url("data")])
    assert len(server.requested_routes) == 3


def test_checksum_mismatch_reports_the_actual_checksum(download_bytes):
    with MockServer(data=[make_ok_response(BODY)]) as server, pytest.raises(PcaflowError, match=compute_sha256(BODY)):
        download_bytes([server.get_url("data")], sha256="0" * 64)


def test_connection_error_names_the_destination_and_omits_credentials(download_bytes, caplog):
    caplog.set_level("DEBUG")
    with MockServer() as server:
        closed_url = server.get_url("data").replace("//", "//user:secret@") + "?token=secret"
    with pytest.raises(PcaflowError, match=r"(?s)no connection.*manually and save it as .*table.csv") as raised:
        download_bytes([closed_url])
    assert "secret" not in str(raised.value) + caplog.text


@pytest.mark.parametrize(
    ("body", "file_format", "expected"),
    [(GZIP_BODY, "csv", BODY), (GZIP_BODY, "csv.gz", GZIP_BODY), (gzip.compress(GZIP_BODY), "csv.gz", GZIP_BODY)],
    ids=["in transit", "as stored", "both"],
)
def test_content_encoding_yields_the_published_file(download_bytes, body, file_format, expected):
    with MockServer(data=[make_ok_response(body, Content_Encoding="gzip")]) as server:
        assert download_bytes([server.get_url("data")], file_format) == expected


@pytest.mark.parametrize("headers", [{}, {"Content_Encoding": "gzip"}])
@pytest.mark.parametrize("make_body_response", [make_ok_response, make_unframed_response])
def test_gzip_file_decompressed_by_the_server_is_accepted(download_bytes, make_body_response, headers):
    with MockServer(data=[make_body_response(BODY, **headers)]) as server:
        assert gzip.decompress(download_bytes([server.get_url("data")], "csv.gz")) == BODY


def test_checksum_of_a_decompressed_gzip_file_needs_the_csv_format(download_bytes):
    with MockServer(data=[make_ok_response(BODY)]) as server:
        with pytest.raises(PcaflowError, match="set `format: csv`"):
            download_bytes([server.get_url("data")], "csv.gz", compute_sha256(GZIP_BODY))
        assert download_bytes([server.get_url("data")], "csv", compute_sha256(BODY)) == BODY


def test_gzip_file_is_requested_without_transcoding(download_bytes):
    def send_transcoded_response(handler):
        accepts_gzip = "gzip" in handler.headers["Accept-Encoding"]
        (make_ok_response(GZIP_BODY, Content_Encoding="gzip") if accepts_gzip else make_ok_response(BODY))(handler)

    with MockServer(data=[send_transcoded_response]) as server:
        assert download_bytes([server.get_url("data")], "csv.gz", compute_sha256(GZIP_BODY)) == GZIP_BODY


@pytest.fixture(params=["UTC0", "JST-9", "PST8"])
def local_timezone(request):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("local_timezone")
@pytest.mark.parametrize("status_code", [202, 503])
@pytest.mark.parametrize("header_format", ["seconds", "imf", "asctime"])
def test_retry_after_sets_the_delay(download_bytes, monkeypatch, header_format, status_code):
    delays, retry_time = [], time.time() + 30
    monkeypatch.setattr(time, "sleep", delays.append)
    values = {
        "seconds": "30",
        "imf": formatdate(retry_time, usegmt=True),
        "asctime": time.asctime(time.gmtime(retry_time)),
    }
    responses = [make_empty_response(status_code, Retry_After=values[header_format]), make_ok_response(BODY)]
    with MockServer(data=responses) as server:
        assert download_bytes([server.get_url("data")]) == BODY
    assert 25 < max(delays) <= 30


@pytest.mark.parametrize(("sha256", "request_count"), [(None, 2), (compute_sha256(BODY.rstrip()), 1)])
def test_unframed_csv_without_final_newline_is_accepted(download_bytes, sha256, request_count):
    with MockServer(data=[make_unframed_response(BODY.rstrip())]) as server:
        assert download_bytes([server.get_url("data")], sha256=sha256) == BODY.rstrip()
    assert len(server.requested_routes) == request_count


def test_unframed_csv_truncated_within_a_line_is_not_used(download_bytes, tmp_path):
    truncated = [make_unframed_response(BODY[:-byte_count]) for byte_count in (3, 9, 12)]
    with MockServer(a=[truncated[0], make_unframed_response(BODY)], b=truncated, c=[truncated[1]]) as server:
        assert download_bytes([server.get_url("a")]) == BODY
        with pytest.raises(PcaflowError, match="truncated"):
            download_bytes([server.get_url("b")])
        (tmp_path / "table.csv").write_bytes(download_bytes([server.get_url("c")]))
    with pytest.raises(PcaflowError, match="201"):  # the reader rejects the short last row
        read_and_clean_table(tmp_path / "table.csv")


def test_only_the_checksum_detects_unframed_truncation_between_lines(download_bytes):
    first_lines = BODY[: BODY.index(b"\n", 999) + 1]
    with MockServer(data=[make_unframed_response(first_lines)]) as server:
        assert download_bytes([server.get_url("data")]) == first_lines
        with pytest.raises(PcaflowError, match="SHA-256"):
            download_bytes([server.get_url("data")], sha256=compute_sha256(BODY))


@pytest.mark.parametrize(
    ("machine", "userinfo", "expected_credentials"),
    [
        ("unused", "", [None, None, None]),
        ("127.0.0.1", "", ["name:key", "name:key", None]),
        ("localhost", "", [None, None, "name:key"]),
        ("127.0.0.1", "user:p%40ss@", ["user:p@ss", "user:p@ss", None]),
    ],
)
def test_credentials_reach_only_their_own_host(download_bytes, tmp_path, machine, userinfo, expected_credentials):
    (tmp_path / "netrc").write_text(f"machine {machine} login name password key\ndefault login any password secret\n")
    with MockServer(data=[make_ok_response(BODY)]) as target:
        cross_host_redirect = make_empty_response(
            302, Location=target.get_url("data").replace("127.0.0.1", "localhost")
        )
        with MockServer(a=[make_empty_response(302, Location="/b")], b=[cross_host_redirect]) as origin:
            assert download_bytes([origin.get_url("a").replace("//", f"//{userinfo}")]) == BODY
    actual = [headers["Authorization"] for headers in origin.request_headers + target.request_headers]
    assert actual == [credentials and encode_basic_auth(credentials) for credentials in expected_credentials]


def test_proxy_is_read_from_the_environment(download_bytes, monkeypatch):
    responses = {"redirect": [make_empty_response(302, Location="/data")], "data": [make_ok_response(BODY)]}
    with MockServer(**responses) as proxy, MockServer() as origin:
        monkeypatch.setenv("http_proxy", proxy.get_url(""))
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY", raising=False)
        assert download_bytes([origin.get_url("redirect")]) == BODY
    assert (proxy.requested_routes, origin.requested_routes) == (["redirect", "data"], [])


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl generates the certificate")
def test_ca_bundle_is_read_from_the_environment(download_bytes, monkeypatch, tmp_path):
    arguments = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = ["openssl", *arguments.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    server = MockServer(data=[make_ok_response(BODY)])
    server.http_server.socket = context.wrap_socket(server.http_server.socket, server_side=True)
    with server:
        url = server.get_url("data").replace("http:", "https:")
        with pytest.raises(PcaflowError, match="certificate"):
            download_bytes([url])
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert.pem"))
        assert download_bytes([url]) == BODY
