"""A mock HTTP server on the loopback interface."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def make_response(status_code, body, content_length, **headers):
    def send_response(handler):
        handler.send_response(status_code)
        if content_length is not None:
            handler.send_header("Content-Length", str(content_length))
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body)

    return send_response


def make_ok_response(body, **headers):
    return make_response(200, body, len(body), **headers)


def make_truncated_response(body):
    return make_response(200, body[: len(body) // 2], len(body))


def make_unframed_response(body, **headers):
    """The response has no Content-Length, and ends when the connection closes."""
    return make_response(200, body, None, **headers)


def make_empty_response(status_code, **headers):
    return make_response(status_code, b"", 0, **headers)


def make_html_response():
    return make_ok_response(b"\n<!DOCTYPE html><html><body>Page not found</body></html>\n")


def make_stalled_response(delay_seconds):
    return lambda _: time.sleep(delay_seconds)


class MockServer:
    """Each keyword maps a route (the first path segment) to its responses, in order. The last response repeats."""

    def __init__(self, **responses):
        self.requested_routes = requested_routes = []
        self.request_headers = request_headers = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                route = urlsplit(self.path).path.split("/")[1]
                requested_routes.append(route)
                request_headers.append(self.headers)
                responses[route][min(requested_routes.count(route), len(responses[route])) - 1](self)

            def log_message(self, *_):
                pass

        self.http_server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def get_url(self, path):
        return f"http://127.0.0.1:{self.http_server.server_port}/{path}"

    def __enter__(self):
        threading.Thread(target=self.http_server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.http_server.shutdown()
        self.http_server.server_close()
