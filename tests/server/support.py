"""Runs `labelkit review` in a process that a test can kill, and calls its routes on loopback."""

import http.client
import json
import multiprocessing
import os
import sys
import time
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from labelkit.cli.app import app
from labelkit.data.registry import get_kinds

TIMEOUT_SECONDS = 60
# Forking from a process that has these saves each server several seconds of imports.
PRELOADED_MODULES = [
    __name__,
    "labelkit.server.serving",
    "labelkit.confident.find",
    "labelkit.models.out_of_sample",
    *(f"labelkit.kinds.{kind}.auditor" for kind in get_kinds()),
    *(f"labelkit.kinds.{name}.target" for name, kind in get_kinds().items() if kind.load_target),
]


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


def wait_until(get_value):
    """Return the first truthy result of `get_value`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


class Client:
    def __init__(self, url):
        self.url = url

    def send_request(self, path, body=None, headers=()):
        """Send a GET, or a POST of `body`. `path` is relative to the page unless it starts with a slash."""
        url = urlsplit(self.url)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(
            http.client.HTTPConnection("127.0.0.1", url.port, timeout=TIMEOUT_SECONDS)
        ) as connection:
            target = path if path.startswith("/") else url.path + path
            connection.request("GET" if body is None else "POST", target, data, dict(headers))
            response = connection.getresponse()
            return Reply(response.status, response.read(), response.headers)

    def get_state(self):
        return self.send_request("api/state").json

    def get_queue(self):
        return self.get_state()["queue"]["items"]

    def get_decisions(self):
        return {item: (label, draw) for item, label, draw in self.get_state()["decisions"]}

    def post_decision(self, item, label, is_draw=False):
        return self.send_request("api/decisions", {"item": item, "label": label, "isDraw": is_draw})

    def wait_for_outputs(self):
        """Wait for the refit, and return the status."""

        def get_settled_status():
            status = self.get_state()["status"]
            return None if status["isRefitting"] else status

        return wait_until(get_settled_status)


class Server(Client):
    def __init__(self, directory):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED_MODULES)
        receiver, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run_server, args=(str(directory), sender))
        self._process.start()
        sender.close()
        self._output = os.fdopen(os.dup(receiver.fileno()))
        first_line = self._output.readline()
        assert first_line.startswith("http://127.0.0.1:"), first_line + self._output.read()
        super().__init__(first_line.strip())

    def kill(self):
        self._process.kill()
        self._process.join()
        with suppress(ValueError), self._output:  # the pipe closes once the worker has exited too
            assert "Traceback" not in (output := self._output.read()), output


@pytest.fixture
def start_server():
    """Yield a function that starts a `Server` on an output directory."""
    servers = []
    yield lambda directory: servers.append(Server(directory)) or servers[-1]
    for server in servers:
        server.kill()


def _run_server(directory, sender):
    sys.stdout = sys.stderr = os.fdopen(os.dup(sender.fileno()), "w", buffering=1)
    multiprocessing.set_start_method("fork", force=True)
    app(["review", directory, "--no-browser"])
