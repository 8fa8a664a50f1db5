from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from opboard_server.database import Database
from opboard_server.retention.policy import apply_retention
from opboard_server.schema import runs
from tests.support.agents import eventually
from tests.support.commands import opboard
from tests.support.servers import result


def history(board, *statuses, **fields):
    return [board.run([result(status=status), result(case="other")], **fields) for status in statuses]


def left(board):
    return [run["id"] for run in reversed(board.items("/runs", project=board.project))]


def delete(board, **body):
    answer = board.call("POST", f"/projects/{board.project}/delete-runs", body)
    eventually(lambda: not board.items("/runs", project=board.project, state="analysing"))
    return answer


def test_the_command_counts_first_and_spares_what_regressions_refer_to(board):
    ids = history(board, "pass", "pass", "fail", "fail")
    others = history(board, "pass", backend="eager:npu")
    command = ("delete", "--server", board.url, "--project", board.project, "--backend", "eager:cpu")
    assert "would delete: 2" in opboard(*command, env=board.env).stdout
    assert left(board) == [*ids, *others]
    assert "refer to them: 2" in opboard(*command, "--yes", env=board.env).stdout
    assert left(board) == [*ids[1:3], *others]


@pytest.mark.parametrize("body", [{}, {"force": True}, {"backend": "eager:cpu", "branhc": "old"}, {"ids": []}])
def test_an_absent_or_misspelt_filter_deletes_nothing(board, body):
    ids = history(board, "pass")
    assert board.http.post(f"/projects/{board.project}/delete-runs", json=body).status_code == 422
    assert left(board) == ids


@pytest.mark.parametrize(
    ("statuses", "gone", "expected"),
    [
        (("pass", "fail", "fail"), 1, [(2, "open")]),
        (("pass", "fail", "pass"), 1, []),
        (("pass", "fail", "pass"), 2, [(1, "open")]),
        (("pass", "fail", "pass", "pass"), 2, [(1, "fixed")]),
        (("pass", "pass", "fail"), 1, [(2, "open")]),
    ],
)
def test_after_a_forced_deletion_regressions_are_those_of_the_runs_that_stay(board, statuses, gone, expected):
    ids = history(board, *statuses)
    assert delete(board, ids=[ids[gone]], force=True) == {"deleted": 1, "kept": 0}
    found = board.items("/regressions", project=board.project, state=["open", "fixed"])
    assert [(ids.index(one["run"]), one["state"]) for one in found] == expected
    assert board.http.get(f"{board.url}/p/{board.project}/regressions").status_code == 200


def test_retention_is_off_until_set_and_keeps_the_latest_and_what_regressions_refer_to(board):
    ids = history(board, "pass", "pass", "fail", "fail", "fail")
    old_branch, young = history(board, "pass", branch="old"), history(board, "pass", branch="young")
    with closing(Database(board.database_url)) as database:
        with database.write() as connection:
            aged = update(runs).where(runs.c.id.in_(ids + old_branch))
            connection.execute(aged.values(updated_at=datetime.now(UTC) - timedelta(days=31)))
        apply_retention(database)
        assert left(board) == ids + old_branch + young
        board.call("PUT", f"/projects/{board.project}/retention", {"days": 30})
        apply_retention(database)
    assert left(board) == [ids[1], ids[2], ids[4], *young]
    assert len(board.items("/regressions", project=board.project)) == 1
