import re
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from opboard_server.database import Database
from opboard_server.errors import DiskFull
from opboard_server.results.ingest import add_results
from opboard_server.results.uploads import Batch
from opboard_server.runs.lifecycle import finish_shard, open_run
from opboard_server.runs.store import get_run
from opboard_server.schema import metadata
from tests.support.commands import opboard
from tests.support.servers import result, serve

INFO = {"project": "kernels", "backend": "eager:cpu", "hardware": "Xeon", "revision": "r1"}


def test_the_migrations_make_the_schema_and_commits_are_durable(database_url):
    with closing(Database(database_url)) as database, database.write() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        question, durable = ("PRAGMA synchronous", 2) if "sqlite" in database_url else ("SHOW synchronous_commit", "on")
        assert connection.exec_driver_sql(question).scalar() == durable


def test_a_killed_server_keeps_what_it_acknowledged_and_resumes_its_analysis(database_url):
    with serve(database_url) as board:
        id = board.run([result(case="a")], finish=False)
        board.post(id, [result(case="b")])
        board.process.kill()
    with closing(Database(database_url)) as database, database.write() as connection:
        finish_shard(connection, get_run(connection, id), None)
    with serve(database_url) as board:
        board.wait(id)
        assert board.items(f"/runs/{id}/results") == [result(case="a"), result(case="b")]


def test_a_stopped_server_leaves_everything_in_one_file(tmp_path):
    with serve(f"sqlite:///{tmp_path}/board.db") as board:
        board.run([result()])
    assert [file.name for file in tmp_path.iterdir()] == ["board.db"]


def test_two_servers_take_overlapping_uploads_while_being_read(database_url):
    def upload(number):
        board, id = boards[number % 2], f"run{number // 4}"
        board.call("PUT", f"/runs/{id}", board.info(number // 4, shards=4))
        for start in range(number, 400, 80):
            board.post(id, [result(case=str(n), max_ulp_error=n) for n in range(start, start + 100)])
            board.get("/matrix", project=board.project)
        board.call("POST", f"/runs/{id}/finish", {"shard": number % 4 + 1})

    with serve(database_url) as first, serve(database_url) as second, ThreadPoolExecutor(32) as pool:
        boards = (first, second)
        list(pool.map(upload, range(32)))
        for run in range(8):
            assert first.wait(f"run{run}")["counts"]["pass"] == 423
            found = second.items(f"/runs/run{run}/results")
            expected = [result(case=str(n), max_ulp_error=n) for n in range(4 * run, 4 * run + 423)]
            assert sorted(found, key=lambda one: one["max_ulp_error"]) == expected


def test_a_silent_run_is_abandoned_until_it_is_heard_from(tmp_path):
    with serve(f"sqlite:///{tmp_path}/board.db", "--abandon-after", 0.0001) as board:
        id = board.run([result()], finish=False)
        board.wait(id, "abandoned")
        board.post(id, [result(case="late")])
        assert board.finish(id)["counts"]["pass"] == 2


def test_a_full_disk_is_named_and_stores_nothing(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/board.db")) as database:
        with database.write() as connection:
            run = open_run(connection, "run", INFO)
            connection.exec_driver_sql("PRAGMA max_page_count = 1")  # SQLite then fails as on a full disk
        with pytest.raises(DiskFull), database.write() as connection:
            add_results(connection, run, [Batch.of([result(case=str(n)) for n in range(5000)])])
        with database.write() as connection:
            assert add_results(connection, run, [Batch.of([result(case="0")])]) == {"stored": 1, "repeated": 0}
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("board.db", "not a URL"),
        ("mysql://localhost/board", "mysql is not supported"),
        ("sqlite://", "names no file"),
        ("sqlite:///absent/board.db", "unable to open"),
        ("sqlite:///notes.txt", "not a database"),
        ("sqlite:///later.db", "later opboard"),
        ("postgresql://me:hidden@/board?host={folder}", "cannot open the database"),
    ],
)
def test_a_bad_database_gets_one_line(tmp_path, url, named):
    (tmp_path / "notes.txt").write_text("notes " * 100)
    with closing(sqlite3.connect(tmp_path / "later.db")) as later:
        later.executescript("CREATE TABLE alembic_version(version_num); INSERT INTO alembic_version VALUES ('9999')")
    done = opboard("token", "list", "--database", url.format(folder=tmp_path), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert named in done.stderr
    assert "hidden" not in done.stderr


def test_a_port_in_use_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = opboard("serve", "--port", taken.getsockname()[1], cwd=tmp_path)
    assert done.returncode == 2
    assert "already in use" in done.stderr


def test_the_api_docs_need_no_other_host(board):
    links = re.findall(r'(?:src|href)="(.*?)"', httpx.get(f"{board.url}/docs").text)
    assert links
    assert all(link.startswith("/") and httpx.get(board.url + link).status_code == 200 for link in links)
    document = httpx.get(f"{board.url}/openapi.json").json()
    body = document["paths"]["/api/v1/runs/{id}/results"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"]["properties"]["results"]["items"]["required"] == ["op", "dtype", "case", "status"]
