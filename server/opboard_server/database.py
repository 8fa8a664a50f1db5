"""Connections and transactions, alike on SQLite and PostgreSQL. Feature code takes a connection and never commits."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import orjson
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Integer,
    Table,
    any_,
    cast,
    create_engine,
    event,
    exc,
    func,
    literal,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.types import NullType

import opboard_migrations
from opboard.errors import BadInput
from opboard.models import dumps
from opboard_server.errors import DiskFull, Unavailable

# The pages pass a `Connection` on, and import it from here.
__all__ = ["Connection", "Database", "among", "as_bad_input", "insert_if_absent", "insert_rows", "lock"]

_WAIT_S = 45  # for a lock or a connection: less than a client waits for its answer
MIGRATIONS_LOCK = "migrations"
_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # a commit survives a power cut
    "fullfsync = ON",  # on macOS too
    "foreign_keys = ON",
    "journal_size_limit = 67108864",
)


class Database:
    """Opens the database at `url`, creating or migrating it as needed."""

    def __init__(self, url: str, *, migrate: bool = True) -> None:
        self.url = _parse(url)
        self._is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(self.url) if self._is_sqlite else _postgres_engine(self.url)
        # SQLite has one writer. Queueing here is fair, which its own polling is not.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self._is_sqlite else nullcontext()
        if not migrate:
            return
        try:
            with as_bad_input(f"cannot open the database {self}"), self.write() as connection:
                lock(connection, MIGRATIONS_LOCK)
                opboard_migrations.upgrade(connection)
        except BadInput:
            self.close()
            raise

    def __str__(self) -> str:
        return str(self.url.set(query={}))  # without any password

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment of the database."""
        with _explained(), self.engine.connect() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. Never open one inside another."""
        with self._writer, _explained(), self.engine.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection


def lock(connection: Connection, name: str) -> None:
    """Exclude every other writer that takes this name, in any process, until the transaction ends."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(f"opboard {name}", 0))))


def insert_if_absent(connection: Connection, table: Table, **values: Any) -> None:
    insert = postgresql.insert if connection.dialect.name == "postgresql" else sqlite.insert
    connection.execute(insert(table).values(**values).on_conflict_do_nothing())


def among(connection: Connection, column: ColumnElement[int], ids: Iterable[int]) -> ColumnElement[bool]:
    """`column IN ids`, for any number of them, as one parameter."""
    listed = orjson.dumps(list(ids)).decode()
    if connection.dialect.name == "postgresql":
        return column == any_(cast(literal(f"{{{listed[1:-1]}}}", NullType()), postgresql.ARRAY(Integer)))
    return column.in_(select(func.json_each(listed).table_valued("value")))


def insert_rows(connection: Connection, table: Table, names: Sequence[str], rows: list[tuple[Any, ...]]) -> None:
    """Many rows of plain values, straight through the driver, which is several times as fast."""
    into = f"{table.name} ({', '.join(names)})"
    if rows and connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({', '.join('?' * len(names))})", rows)
    elif rows:
        columns = [list(column) for column in zip(*rows, strict=True)]
        arrays = ", ".join(f"%b::{table.c[name].type.compile(connection.dialect)}[]" for name in names)
        connection.exec_driver_sql(f"INSERT INTO {into} SELECT * FROM unnest({arrays})", tuple(columns))


@contextmanager
def as_bad_input(what: str) -> Iterator[None]:
    """For commands: a database's fault in one line, in the driver's own words."""
    try:
        yield
    except (Unavailable, exc.DBAPIError, opboard_migrations.UnknownSchema) as error:
        cause = error.__cause__ if isinstance(error, Unavailable) else error
        raise BadInput(f"{what}: {' '.join(str(getattr(cause, 'orig', cause)).split())}") from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
        cause = getattr(error, "orig", None)
        if getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL" or getattr(cause, "sqlstate", "") == "53100":
            raise DiskFull("the database's disk is full: nothing was stored") from error
        if getattr(cause, "sqlite_errorname", "") in ("SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
            raise DiskFull("the database's disk is full, over its quota or failing: nothing was stored") from error
        raise Unavailable("the database does not answer: try again") from error


def _parse(text: str) -> URL:
    examples = "write it like sqlite:///board.db or postgresql://user@host/name"
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise BadInput(f"--database is not a URL: {examples}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise BadInput(f"--database: {url.get_backend_name()} is not supported: {examples}")
    if url.host or url.database in (None, "", ":memory:"):
        raise BadInput(f"--database names no file: {examples}")
    return url.set(drivername="sqlite")


def _engine(url: URL, **connect_args: Any) -> Engine:
    return create_engine(
        url,
        connect_args=connect_args,
        pool_size=8,
        max_overflow=8,
        pool_timeout=_WAIT_S,
        pool_pre_ping=url.get_backend_name() != "sqlite",
        hide_parameters=True,
        json_serializer=lambda value: dumps(value).decode(),
        json_deserializer=orjson.loads,
    )


def _sqlite_engine(url: URL) -> Engine:
    engine = _engine(url, timeout=_WAIT_S, isolation_level=None)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: URL) -> Engine:
    # A prepared statement's one plan would not suit both a cause of one case and a cause of 50,000.
    engine = _engine(url, connect_timeout=10, client_encoding="utf8", prepare_threshold=None)

    @event.listens_for(engine, "before_cursor_execute", named=True)
    def choose_format(cursor: Any, context: Any, **_: Any) -> None:
        # As text, which is the driver's default, bytes travel in hexadecimal.
        if context.execution_options.get("binary"):
            cursor.format = type(cursor.format).BINARY

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Every other setting of it is durable already.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    return engine
