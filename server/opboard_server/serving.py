"""Serving an application on a port."""

import ctypes
import gc
import platform
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

import uvicorn
from fastapi import FastAPI

from opboard.errors import BadInput, OpboardError
from opboard_server.access.tokens import Role, Token, create_token, issue_ticket, list_tokens
from opboard_server.database import Database, lock

_M_ARENA_MAX = -8


def tune_memory() -> None:
    # An upload makes many objects that live for one request. Searching them for cycles is wasted.
    gc.freeze()
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":  # which would keep for each thread the most that it ever needed
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Server:
    """Holds its port from the start, so that its URL is known, and a port in use is reported, before it serves."""

    def __init__(self, app: FastAPI, host: str = "127.0.0.1", port: int = 0) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            raise BadInput(f"cannot listen on {host}, port {port}: {error.strerror}") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"
        self.database: Database = app.state.database
        # Its own access log would hold sign-in links.
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=10)
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until told to stop."""
        tune_memory()
        self._uvicorn.run([self._socket])

    @contextmanager
    def in_background(self) -> Iterator["Server"]:
        thread = threading.Thread(target=self.run, name="server", daemon=True)
        thread.start()
        try:
            while not self._uvicorn.started:
                if not thread.is_alive():
                    raise OpboardError("the server did not start")
                time.sleep(0.01)
            yield self
        finally:
            self._uvicorn.should_exit = True
            thread.join()

    def token(self, name: str, role: Role = "write") -> str:
        with self.database.write() as connection:
            return create_token(connection, name, role)[1]

    def sign_in_link(self, page: str = "/", name: str = "admin") -> str:
        """A link that is good once, and lands on `page`, signed in as the admin with this name."""
        with self.database.write() as connection:
            admins = (t for t in list_tokens(connection) if t.role == "admin" and not (t.revoked_at or t.project))
            token = next((t for t in admins if t.name == name), None) or create_token(connection, name, "admin")[0]
        return self._link(token, page)

    def welcome(self, admin_token: str | None) -> list[str]:
        """Take in `OPBOARD_ADMIN_TOKEN`, see to it that a new server has an admin, and say how to get in."""
        if admin_token and not (admin_token.isascii() and admin_token.isprintable()):
            raise BadInput("OPBOARD_ADMIN_TOKEN must be printable ASCII")
        with self.database.write() as connection:
            lock(connection, "first start")
            is_first = not any(token.role == "admin" for token in list_tokens(connection))
            if not (is_first or admin_token):
                return []
            token, secret = create_token(connection, "admin", "admin", secret=admin_token)
        if token.revoked_at:
            return ["OPBOARD_ADMIN_TOKEN was revoked, and stays so."]
        lines = [f"Sign in with this link, which is good once: {self._link(token, '/')}"] if is_first else []
        return lines if admin_token else [*lines, f"Keep the admin token, which is not shown again: {secret}"]

    def _link(self, token: Token, page: str) -> str:
        with self.database.write() as connection:
            query = {"link": issue_ticket(connection, token, "link"), **({"next": page} if page != "/" else {})}
        return f"{self.url}/login?{urlencode(query)}"
