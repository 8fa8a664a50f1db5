"""Real servers on loopback, and a short way to fill them.

`board` is a project of the test's own on a server that tests share, once for each database engine.
`server` is an `opboard serve` process of the test's own, on SQLite; `serve` starts one on any database.
"""

import math
import os
import subprocess
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from opboard.models import dumps
from tests.support.commands import OPBOARD

EPOCH = datetime(2026, 1, 1, tzinfo=UTC)


def result(op="add", dtype="float32", case="plain", status="pass", **fields):
    return {"op": op, "dtype": dtype, "case": case, "status": status, **fields}


class Board:
    """A server's API, with an admin's token. Runs go to `project` unless they say otherwise."""

    def __init__(self, url, token, project="kernels"):
        self.url, self.token, self.project = url, token, project
        self.env = {"OPBOARD_TOKEN": token}
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=60)
        self._commits = 0

    def call(self, method, path, body=None, **params):
        response = self.http.request(method, path, content=None if body is None else dumps(body), params=params)
        assert response.is_success, response.text
        return response.json()

    def get(self, path, **params):
        return self.call("GET", path, **params)

    def items(self, path, **params):
        page = self.get(path, **params)
        items = page["items"]
        while page["next"] is not None:
            page = self.get(path, **params, cursor=page["next"])
            items += page["items"]
        return items

    def info(self, commit=None, **fields):
        """A run's description. Commit N is revision `rN`, N hours after EPOCH; by default, the next one."""
        commit = self._commits + 1 if commit is None else commit
        self._commits = max(commit, self._commits)
        place = {"project": self.project, "backend": "eager:cpu", "hardware": "Xeon"}
        return {**place, "revision": f"r{commit}", "committed_at": EPOCH + timedelta(hours=commit), **fields}

    def run(self, results=(), *, id=None, finish=True, **fields):
        """Report a run, wait for its analysis, and return its id. `fields` are those of `info`."""
        id = id or str(uuid.uuid4())
        self.call("PUT", f"/runs/{id}", self.info(**fields))
        self.post(id, results)
        if finish:
            self.finish(id)
        return id

    def post(self, id, results):
        return self.call("POST", f"/runs/{id}/results", {"results": list(results)})

    def finish(self, id, **body):
        self.call("POST", f"/runs/{id}/finish", body)
        return self.wait(id)

    def wait(self, id, state="finished"):
        deadline = time.monotonic() + 60
        while (run := self.get(f"/runs/{id}"))["state"] != state:
            assert time.monotonic() < deadline, f"the run is still {run['state']}"
            time.sleep(0.005)
        return run

    def new_token(self, role, project=None, name="test"):
        return self.call("POST", "/tokens", {"name": name, "role": role, "project": project})["token"]


@contextmanager
def serve(database_url, *options, token="an-admin-token-for-tests"):
    """A `Board` on a new `opboard serve` process, which is its `process`."""
    command = [OPBOARD, "serve", "--database", database_url, "--port", "0", *map(str, options)]
    env = {**os.environ, "OPBOARD_ADMIN_TOKEN": token}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            first = process.stdout.readline()
            assert first.startswith("opboard is at "), "the server did not start"
            board = Board(first.split()[-1], token)
            board.process, board.database_url = process, database_url
            with board.http:
                board.http.get(f"{board.url}/healthz")
                yield board
        finally:
            process.terminate()


def peak_megabytes(process):
    """The most memory that it has held so far, or NaN where the system does not say."""
    status = Path(f"/proc/{process.pid}/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6 if status.exists() else math.nan


@pytest.fixture
def server(tmp_path):
    with serve(f"sqlite:///{tmp_path}/board.db") as board:
        yield board


@pytest.fixture(scope="session")
def shared_server(shared_database_url):
    with serve(shared_database_url) as board:
        yield board


@pytest.fixture
def board(shared_server):
    board = Board(shared_server.url, shared_server.token, f"project-{uuid.uuid4().hex[:8]}")
    board.database_url = shared_server.database_url
    with board.http:
        yield board
