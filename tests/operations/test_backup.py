import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import opboard_migrations
from opboard.errors import OpboardError
from opboard_server.backup import back_up, restore
from opboard_server.database import Database
from tests.support.commands import opboard
from tests.support.databases import empty_database
from tests.support.restarts import Restartable
from tests.support.servers import result

FIRST_SCHEMA = Path(__file__).with_name("first_schema.sql")
LISTS = ("/runs", "/regressions", "/causes", "/jobs", "/matrix")
ODD = result(case="é 'odd'", status="fail", max_abs_error="inf", message="a\0b", evidence={"actual": "nan"})


def everything(board):
    lists = {path: board.items(path, project="kernels") for path in LISTS}
    return lists, [board.items(f"/runs/{run['id']}/results") for run in lists["/runs"]], board.items("/tokens")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def backup(tmp_path_factory, request):
    """A backup from a running server on each engine, and what that server said."""
    path = tmp_path_factory.mktemp("backup") / "board.backup"
    with empty_database(request) as url, Restartable(url) as board:
        board.run([result(), result(case=ODD["case"])])
        board.run([result(times_ns=[1.5, 2]), ODD])
        board.run([result()], finish=False, selection={"op": ["add"]})
        board.call("POST", "/jobs", {"project": "kernels", "suite": "core", "backends": ["eager:npu"]})
        assert opboard("backup", path, "--database", url).stdout.endswith(": 3\n")
        return path, everything(board)


def test_a_backup_restores_whole_into_either_engine_and_takes_new_runs(backup, database_url):
    path, expected = backup
    assert (stat.S_IMODE(path.stat().st_mode), list(path.parent.iterdir())) == (0o600, [path])
    assert restore(path, database_url) == 3
    with Restartable(database_url) as board:
        assert everything(board) == expected and expected[0]["/regressions"]
        board.run([result(), result(case=ODD["case"])], commit=9, backend="eager:cpu")
        board.run([result()], project="another")
        assert board.items("/regressions", project="kernels") == []
    with pytest.raises(OpboardError, match="is not empty"):
        restore(path, database_url)


@pytest.fixture
def first_schema(tmp_path):
    with closing(sqlite3.connect(tmp_path / "first.db")) as file:
        file.executescript(FIRST_SCHEMA.read_text())
    return tmp_path / "first.db"


def test_a_database_of_the_first_schema_opens_whole(first_schema, database_url, monkeypatch):
    with monkeypatch.context() as patch:
        upgrade = opboard_migrations.upgrade
        patch.setattr(opboard_migrations, "upgrade", lambda connection, revision="0001": upgrade(connection, revision))
        restore(first_schema, database_url)
    back_up(database_url, first_schema.with_name("copy"))
    with closing(Database(database_url, migrate=False)) as database, database.read() as connection:
        assert opboard_migrations.current(connection) == "0001"
    with Restartable(database_url) as board:
        assert board.items("/runs/old/results") == [result(times_ns=[1.5, 2], input_digest="9f2c41d07ab3e655"), ODD]
        assert board.items("/history", project="kernels", op="add", dtype="float32", case=ODD["case"])
        assert board.get("/runs/old")["environment"] == {"torch": "2.13.0"}
        assert board.finish("open")["counts"]["pass"] == 1
        board.run([result(status="crash"), ODD], commit=5)
        assert [one["before"] for one in board.items("/regressions", project="kernels")] == ["pass"]


def test_causes_from_before_the_tallies_are_counted(backup, tmp_path):
    path, (expected, *_) = backup
    with closing(sqlite3.connect(shutil.copy(path, tmp_path / "third.db"))) as file:
        file.executescript("""
            DROP TABLE tallies; DROP INDEX ix_changes_case_id; DROP INDEX ix_runs_project_order;
            ALTER TABLE runs DROP COLUMN highest_case; UPDATE alembic_version SET version_num = '0003'
        """)
    with Restartable(f"sqlite:///{tmp_path}/third.db") as board:
        assert board.items("/causes", project="kernels") == expected["/causes"] != []


def test_a_bad_backup_is_named_and_leaves_the_database_empty(first_schema, database_url):
    whole = first_schema.read_bytes()
    with closing(sqlite3.connect(first_schema)) as file:
        file.executescript("UPDATE alembic_version SET version_num = '9999'")
    later = first_schema.read_bytes()
    bad = [(whole[:-9000], "malformed"), (b"notes " * 99, "not a database"), (b"", "not an opboard"), (later, "later")]
    for content, named in bad:
        first_schema.write_bytes(content)
        with pytest.raises(OpboardError, match=named):
            restore(first_schema, database_url)
    first_schema.write_bytes(whole)
    Database(database_url).close()
    assert restore(first_schema, database_url) == 2


def test_a_backup_overwrites_nothing_and_invents_nothing(first_schema, tmp_path):
    with pytest.raises(OpboardError, match="overwrites nothing"):
        back_up(f"sqlite:///{first_schema}", first_schema)
    with pytest.raises(OpboardError, match="there is no database"):
        back_up(f"sqlite:///{tmp_path}/misspelt.db", tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [first_schema]
