"""Each database that this machine has, and a server on it."""

import tempfile

from tests.support.databases import postgres_database, postgres_server
from tests.support.servers import serve


def each_database():
    """Its name, and the URL of an empty one that lasts until the next is asked for."""
    with tempfile.TemporaryDirectory() as folder:
        yield "SQLite", f"sqlite:///{folder}/board.db"
    with postgres_server(durable=True) as admin_url:
        if admin_url is None:
            print("This machine has no PostgreSQL.")
            return
        with postgres_database(admin_url) as url:
            yield "PostgreSQL", url


def each_board(*options):
    for name, url in each_database():
        with serve(url, *options) as board:
            yield name, board
