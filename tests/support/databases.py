"""Empty databases on both engines."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.commands import lacking


def postgres_programs():
    """The folder that holds PostgreSQL's `initdb`, or None."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(program).parent for program in found if program), None)


@contextmanager
def postgres_server(*, durable=False):
    """An admin URL: OPBOARD_TEST_POSTGRES, else that of a throwaway cluster, else None."""
    programs = postgres_programs()
    if os.environ.get("OPBOARD_TEST_POSTGRES") or not programs:
        yield os.environ.get("OPBOARD_TEST_POSTGRES") or None
        return
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="opboard-pg-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        settings = f"-k {folder} -c listen_addresses='' -c fsync={'on' if durable else 'off'}"
        run("pg_ctl", "--wait", "--log", f"{folder}/log", "-o", settings, "start")
        try:
            yield f"postgresql://postgres@/postgres?host={folder}"
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


@contextmanager
def postgres_database(admin_url):
    """The URL of a new database, dropped afterwards."""
    from sqlalchemy import NullPool, create_engine, make_url

    url = make_url(admin_url)
    admin = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    name = f"opboard_test_{uuid.uuid4().hex}"
    with admin.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE template0")
    try:
        yield url.set(database=name).render_as_string(hide_password=False)
    finally:
        with admin.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres_admin_url():
    with postgres_server() as url:
        if url is None:
            lacking("PostgreSQL")
        yield url


@contextmanager
def empty_database(request):
    if request.param == "sqlite":
        yield f"sqlite:///{request.getfixturevalue('tmp_path_factory').mktemp('database')}/board.db"
    else:
        with postgres_database(request.getfixturevalue("postgres_admin_url")) as url:
            yield url


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database of the test's own, on each engine."""
    with empty_database(request) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgres"], scope="session")
def shared_database_url(request):
    with empty_database(request) as url:
        yield url
