import uuid

import pytest

from opboard.models import STATUSES, dumps
from tests.support.servers import result


@pytest.fixture
def id():
    return f"{uuid.uuid4()}-eager:cpu+ü %"


def path(id):
    return "/runs/" + id.replace("%", "%25")


def test_a_run_comes_back_as_described(board, id):
    info = board.info(
        branch="topic",
        suite="core",
        selection={"op": ["add*"], "dtype": ["bf16"]},
        shards=2,
        committed_at="2026-03-01T12:00:00+02:00",
        started_at="2026-03-01T11:00:00.250000Z",
        base_revision="r0",
        environment={"torch": "2.13", "flags": ["a\x00b"], "threads": 2},
        planned=2**40,
    )
    board.call("PUT", path(id), info)
    run = board.get(path(id))
    expected = {**info, "committed_at": "2026-03-01T10:00:00Z", "selection": {"op": ["add*"], "dtype": ["bfloat16"]}}
    assert {name: run[name] for name in info} == expected
    assert (run["id"], run["state"], run["counts"]) == (id, "open", dict.fromkeys(STATUSES, 0))


def test_repeating_a_run_is_harmless(board):
    id = board.run([result()], commit=1)
    before = board.get(f"/runs/{id}")
    assert board.call("PUT", f"/runs/{id}", board.info(1, branch="main", shards=1, environment={"a": 1})) == before
    assert board.call("POST", f"/runs/{id}/finish", {}) == before


@pytest.mark.parametrize("field", ["project", "backend", "hardware", "revision", "branch", "suite", "shards"])
def test_another_run_under_the_same_id_is_a_conflict(board, field):
    id = board.run(commit=1, finish=False)
    other = 2 if field == "shards" else f"other-{board.project}"
    response = board.http.put(f"/runs/{id}", content=dumps(board.info(1, **{field: other})))
    assert response.status_code == 409
    assert response.json()["detail"].startswith(f"{field}: ")
    assert other not in [project["name"] for project in board.items("/projects")]


def test_a_run_finishes_when_all_its_shards_have(board):
    id = board.run(shards=3, finish=False)
    for shard in (3, 1, 3):
        assert board.call("POST", f"/runs/{id}/finish", {"shard": shard})["state"] == "open"
    for body in ({}, {"shard": 4}, {"shard": 0}):
        response = board.http.post(f"/runs/{id}/finish", json=body)
        assert (response.status_code, response.json()["detail"][:6]) == (422, "shard:")
    assert board.finish(id, shard=2)["finished_shards"] == [1, 2, 3]


def test_runs_are_listed_newest_first_and_filtered(board):
    ids = [board.run(backend=backend) for backend in "abab"]
    assert [run["id"] for run in board.items("/runs", project=board.project, limit=3)] == ids[::-1]
    assert [run["id"] for run in board.items("/runs", project=board.project, backend="a")] == [ids[2], ids[0]]


@pytest.mark.parametrize(
    ("method", "path", "status", "named"),
    [
        ("GET", "/runs/absent", 404, "absent"),
        ("POST", "/runs/absent/finish", 404, "absent"),
        ("GET", "/runs/a%00b", 422, "id"),
        ("GET", "/matrix?project=absent", 404, "absent"),
        ("GET", "/matrix?project=a%00", 422, "project"),
        ("GET", "/matrix", 422, "project"),
        ("GET", "/runs/x/results?status=green", 422, "status"),
        ("GET", "/runs/x/results?cursor=x", 422, "cursor"),
        ("GET", "/runs/x/results?limit=0", 422, "limit"),
        ("PUT", "/runs/x", 422, "project"),
        ("GET", "/nothing", 404, "Not Found"),
    ],
)
def test_errors_are_one_line_that_names_the_cause(board, method, path, status, named):
    response = board.http.request(method, path)
    assert response.status_code == status
    assert named in response.json()["detail"]
