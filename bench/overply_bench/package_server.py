"""Serves wheels and npm tarballs, with the headers that let pip and npm cache them as they do a real index's."""

import sys
from contextlib import AbstractContextManager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from . import network
from .process import serving


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "public, max-age=31536000, immutable")
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    # npm opens many connections at once, and one that is dropped waits a second.
    request_queue_size = 128


def running(directory: Path) -> AbstractContextManager[int]:
    return serving([sys.executable, "-B", "-m", __name__, directory], lambda log: "listening" in log)


if __name__ == "__main__":
    server = Server((network.ADDRESS, network.PACKAGE_PORT), partial(Handler, directory=sys.argv[1]))
    print("listening", flush=True)
    server.serve_forever()
