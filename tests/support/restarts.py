"""Servers and databases that a test may kill and start again."""

import logging
import multiprocessing
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest
from sqlalchemy import make_url

from opboard_server.app import create_api
from opboard_server.database import Database
from opboard_server.serving import Server
from tests.support.commands import lacking
from tests.support.databases import postgres_programs, postgres_server
from tests.support.servers import Board

_TOKEN = "an-admin-token-for-tests"


def _serve(database_url, port, ready):
    logging.disable(logging.WARNING)
    server = Server(create_api(Database(database_url)), port=port)
    server.welcome(_TOKEN)
    ready.release()
    server.run()


class Restartable(Board):
    """Each server is forked from a process that has done the imports, which take most of a start."""

    def __init__(self, database_url):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{self._port}", _TOKEN)
        self._database_url = database_url
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["opboard_server.app", "opboard_server.serving", "psycopg", "pytest"])

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        ready = self._context.Semaphore(0)
        self.process = self._context.Process(target=_serve, args=(self._database_url, self._port, ready))
        self.process.start()
        assert ready.acquire(timeout=120), "the server did not start"

    def kill(self):
        self.process.kill()
        self.process.join()


@contextmanager
def own_postgres():
    """The URL of a durable cluster that no other test uses."""
    if not postgres_programs():
        lacking("PostgreSQL programs")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OPBOARD_TEST_POSTGRES", raising=False)
        with postgres_server(durable=True) as url:
            yield url


def crash_and_restart(url):
    folder = make_url(url).query["host"]
    command = [postgres_programs() / "pg_ctl", "-D", f"{folder}/data", "-l", f"{folder}/log", "-wm", "immediate"]
    user = "postgres" if os.geteuid() == 0 else None
    subprocess.run([*command, "restart"], user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
