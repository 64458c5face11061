"""A real Label Studio server on loopback. `make test-label-studio` installs it, and names it in LABEL_STUDIO."""

import json
import os
import secrets
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

OFFLINE_ENVIRONMENT = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
}
STARTUP_TIMEOUT_SECONDS = 300


class Server:
    def __init__(self, port, token):
        self.base_url, self.token = f"http://127.0.0.1:{port}", token

    def fetch(self, path, body=None):
        headers = {"Authorization": f"Token {self.token}", "Content-Type": "application/json"}
        request = Request(self.base_url + path, None if body is None else json.dumps(body).encode(), headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
                return response.read()
        except HTTPError as error:
            raise AssertionError(f"{path}: {error.read().decode()[:2000]}") from error

    def call_api(self, path, body=None):
        return json.loads(self.fetch(f"/api/{path}", body))

    def create_project(self, configuration, tasks):
        project = self.call_api("projects/", {"title": secrets.token_hex(4), "label_config": configuration})[
            "id"
        ]
        assert self.call_api(f"projects/{project}/import", tasks)["task_count"] == len(tasks)
        return project

    def list_tasks(self, project):
        path = f"projects/{project}/export?exportType=JSON&download_all_tasks=true"
        return sorted(self.call_api(path), key=lambda task: task["id"])

    def export_project(self, project, path, export_type="JSON"):
        Path(path).write_bytes(self.fetch(f"/api/projects/{project}/export?exportType={export_type}"))
        return path


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if "LABEL_STUDIO" not in os.environ:
        pytest.skip("Run `make test-label-studio`.")
    data_directory, token = tmp_path_factory.mktemp("label-studio"), secrets.token_hex(20)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        Path(os.environ["LABEL_STUDIO"]).absolute(),
        "start",
        "--no-browser",
        "--enable-legacy-api-token",
    ]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--user-token", token]
    command += ["--username", "first@example.com", "--password", secrets.token_hex(10)]
    # Nothing else is inherited, so no setting of the user's own server applies.
    environment = OFFLINE_ENVIRONMENT | {
        "HOME": str(data_directory),
        "LABEL_STUDIO_BASE_DATA_DIR": str(data_directory),
        "PATH": os.defpath,
    }
    with (
        (data_directory / "log").open("w") as log,
        subprocess.Popen(command, env=environment, cwd=data_directory, stdout=log, stderr=log) as process,
    ):
        try:
            yield _wait_until_ready(Server(port, token), process, data_directory / "log")
        finally:
            process.kill()


def _wait_until_ready(server, process, log):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            server.fetch("/health")
            return server
        time.sleep(0.5)
    pytest.fail(f"Label Studio did not start:\n{log.read_text()[-3000:]}")
