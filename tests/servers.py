"""Real servers on loopback, and a relay in front of them that counts bytes and can drop connections."""

import math
import os
import re
import select
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

KEY, SECRET = "made-up-key", "made-up-secret"


@contextmanager
def rclone(protocol, folder, listings_last="0"):
    """Serves a folder as `s3` or `http`, and gives the port. For S3, each subfolder is a bucket."""
    if not shutil.which("rclone"):
        pytest.skip("rclone is not installed")
    command = ["rclone", "serve", protocol, folder, "--addr=127.0.0.1:0", "--config", os.devnull]
    command += ["--dir-cache-time", listings_last]  # Tests write to the folder behind its back.
    keys = [f"--auth-key={KEY},{SECRET}"] if protocol == "s3" else []
    with subprocess.Popen([*command, *keys], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(found for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))[1]
            threading.Thread(target=server.stderr.read, daemon=True).start()  # Or a full pipe would stop it.
            yield int(port)
        finally:
            server.kill()


@contextmanager
def using_s3(port):
    """Points this process and its children at the S3 server at this port."""
    fsspec, s3fs = pytest.importorskip("fsspec"), pytest.importorskip("s3fs")
    settings = {
        "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        # fsspec reads its variables once, when it is imported.
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": settings["FSSPEC_S3_ENDPOINT_URL"]})
        s3fs.S3FileSystem.clear_instance_cache()
        yield
        s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def running(server):
    """Runs a server of the standard library on a thread."""
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield server
        server.shutdown()


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port. After `budget` bytes in all, either way, each one is dropped."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.port = target, self.server_address[1]
        self.reset()

    def reset(self, budget=math.inf):
        self.passed, self.budget = 0, budget


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as far:
            other = {self.request: far, far: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select(list(other), [], [])[0][0]).recv(2**14):
                relay.passed += len(data)
                if relay.passed > relay.budget:
                    return
                other[end].sendall(data)


class Served(NamedTuple):
    """A local folder, its URL, and the relay that the URL leads through."""

    folder: Path
    url: str
    relay: Relay

    def fresh(self):
        """A new folder inside it, with the relay reset."""
        self.relay.reset()
        folder = Path(tempfile.mkdtemp(prefix="case", dir=self.folder))
        return Served(folder, f"{self.url}/{folder.name}", self.relay)


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    """A bucket on a real S3 server."""
    (folder := tmp_path_factory.mktemp("s3") / "bucket").mkdir()
    with rclone("s3", folder.parent) as port, running(Relay(port)) as relay, using_s3(relay.port):
        yield Served(folder, "s3://bucket", relay)


@pytest.fixture(scope="session")
def website(tmp_path_factory):
    """A web server that can send a part of a file."""
    folder = tmp_path_factory.mktemp("website")
    with rclone("http", folder) as port, running(Relay(port)) as relay:
        yield Served(folder, f"http://127.0.0.1:{relay.port}", relay)


class _Files(SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(403) if "refused" in self.path else super().send_head()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def plain_website(tmp_path_factory):
    """Python's own web server, which sends only whole files. It refuses a URL with the word refused."""
    folder = tmp_path_factory.mktemp("plain_website")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder))
    server.handle_error = lambda *_: None  # A client may hang up.
    with running(server), running(Relay(server.server_port)) as relay:
        yield Served(folder, f"http://127.0.0.1:{relay.port}", relay)
