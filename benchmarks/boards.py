"""A server on each database that this machine has."""

import tempfile

from tests.support.databases import postgres_database, postgres_server
from tests.support.servers import serve


def each_board(*options):
    """The database's name, and a `Board` that lasts until the next one is asked for."""
    with tempfile.TemporaryDirectory() as folder, serve(f"sqlite:///{folder}/board.db", *options) as board:
        yield "SQLite", board
    with postgres_server(durable=True) as admin_url:
        if admin_url is None:
            print("This machine has no PostgreSQL.")
            return
        with postgres_database(admin_url) as url, serve(url, *options) as board:
            yield "PostgreSQL", board
