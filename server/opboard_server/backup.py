"""Backing up and restoring. A backup is an opboard database in one SQLite file, whichever engine it came from."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import JSON, Connection, MetaData, NullPool, Table, create_engine, func, insert, literal, select

import opboard_migrations
from opboard.errors import BadInput
from opboard_server.database import MIGRATIONS_LOCK, Database, as_bad_input, lock

_ROWS_AT_ONCE = 500


def back_up(url: str, path: Path) -> int:
    """Copy one moment of a database, which may be in use and is not changed. The answer is the number of runs."""
    if path.exists():
        raise BadInput(f"{path} exists, and a backup overwrites nothing")
    if not path.parent.is_dir():
        raise BadInput(f"cannot write {path}: its folder does not exist")
    with closing(Database(url, migrate=False)) as database, as_bad_input(f"cannot back up {database} to {path}"):
        if database.url.get_backend_name() == "sqlite" and not Path(database.url.database or "").is_file():
            raise BadInput(f"there is no database {database}")
        # Only its owner can read it, and it gets its name once it is whole and on disk.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            (partial := Path(folder, "partial")).touch(0o600)
            with database.read() as source, _file(partial, "rw") as target:
                runs = _copy(source, target, str(database))
            partial.rename(path)
    return runs


def restore(path: Path, url: str) -> int:
    """Fill an empty database, all or nothing, and migrate it. The answer is the number of runs."""
    if not path.is_file():
        raise BadInput(f"there is no file {path}")
    with (
        closing(Database(url, migrate=False)) as database,
        as_bad_input(f"cannot restore {path} to {database}"),
        _file(path, "ro") as source,
    ):
        if (damage := source.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
            raise BadInput(f"{path} is damaged: {' '.join(str(damage).split())}")
        with database.write() as target:
            lock(target, MIGRATIONS_LOCK)
            _clear(target, str(database))
            runs = _copy(source, target, str(path))
            opboard_migrations.upgrade(target)
    return runs


@contextmanager
def _file(path: Path, mode: str) -> Iterator[Connection]:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True, isolation_level=None)

    with create_engine("sqlite://", creator=connect, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("BEGIN")
        yield connection


def _tables(connection: Connection) -> list[Table]:
    """As the database has them, which may be an earlier schema. Those that others refer to come first."""
    found = MetaData()
    found.reflect(connection)
    for column in (column for table in found.tables.values() for column in table.c):
        if isinstance(column.type, JSON):
            column.type = JSON(none_as_null=column.nullable is True)
    return [table for table in found.sorted_tables if table.name != "alembic_version"]


def _clear(target: Connection, name: str) -> None:
    tables = _tables(target)
    is_ours = opboard_migrations.current(target) is not None
    if (tables and not is_ours) or any(target.scalar(select(literal(1)).select_from(one).limit(1)) for one in tables):
        raise BadInput(f"{name} is not empty, and restoring overwrites nothing: restore to a new database")
    if tables:
        tables[0].metadata.drop_all(target)


def _copy(source: Connection, target: Connection, name: str) -> int:
    revision = opboard_migrations.current(source)
    if revision is None:
        raise BadInput(f"{name} is not an opboard database")
    opboard_migrations.upgrade(target, revision)
    originals = {table.name: table for table in _tables(source)}
    for table in _tables(target):
        if table.name not in originals:
            raise BadInput(f"{name} is damaged: it lacks the table {table.name}")
        rows = source.execute(select(originals[table.name]).execution_options(yield_per=_ROWS_AT_ONCE))
        for part in rows.mappings().partitions():
            target.execute(insert(table), [dict(row) for row in part])
        if target.dialect.name == "postgresql" and (id := table.autoincrement_column) is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, id.name), func.max(id))))
    return source.execute(select(func.count()).select_from(originals["runs"])).scalar_one()
